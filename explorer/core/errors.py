"""Exceptions whose message is shown to the user."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """Invalid input, or another problem that the user can correct.

    A command prints the message without a traceback and exits with status 2.

    Examples
    --------
    >>> import explorer
    >>> try:
    ...     explorer.open_dataset(truth=[[0, 1]], pred=[[0, 1]]).count(where="truth == 9")
    ... except explorer.InputError as error:
    ...     print(str(error).split(".")[0])
    Unknown class 9
    """


class SelectionError(InputError):
    """A selection has invalid syntax or refers to an unknown name."""


class UnavailableError(InputError):
    """The data does not support a feature or result; the message gives the reason."""


class SourceChangedError(InputError):
    """A source file changed after it was indexed."""


class WriteError(InputError):
    """A file or directory cannot be written. `__cause__` is the `OSError`."""


class InterpretationError(InputError):
    """Stored values allow several readings, or contradict the reading of the other files."""


class UnrecognisedLayoutError(InputError):
    """An input is not in a backend's layout. It is raised only if no other backend opens it."""


def is_corrupt_data_error(error: InputError) -> bool:
    """Return whether `error` is due to a file's content, and so may be cached.

    An I/O error or a changed file may be transient, and a doubtful reading is never skipped.
    """
    is_io_error = getattr(error.__cause__, "errno", None) is not None
    return not is_io_error and not isinstance(error, SourceChangedError | InterpretationError)


def import_optional_dependency(module: str, extra: str) -> Any:
    """Import `module`, or raise `InputError` with the command that installs `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        from explorer.core.extras import format_install_command

        command = format_install_command(extra)
        raise InputError(f"This needs the '{extra}' extra. Install it with: {command}") from error


def format_unknown_name(kind: str, name: object, candidates: Iterable[object]) -> str:
    """Return the error message for an unknown `name`, listing the most similar `candidates`."""
    by_casefold = {str(candidate).casefold(): str(candidate) for candidate in candidates}
    query = str(name).casefold()
    matches = get_close_matches(query, by_casefold, n=3, cutoff=0.5)
    matches = matches or get_close_matches(query, by_casefold, n=5, cutoff=0)
    suggestions = ", ".join(by_casefold[match] for match in matches)
    return f"Unknown {kind} {name!r}." + (f" Nearest: {suggestions}." if suggestions else "")
