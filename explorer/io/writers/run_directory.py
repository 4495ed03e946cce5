"""The directory of one run's tiles: locked, written atomically, and never shared by two runs."""

import re
import shutil
import tomllib
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from explorer.core.errors import InputError, WriteError
from explorer.core.files import compute_digest, is_ignored_filename, write_atomically
from explorer.io.config.loading import load_config, validate_options
from explorer.io.config.options import FILENAME, Config
from explorer.io.storage import LOCAL
from explorer.io.writers.toml import format_toml

_LOCK_NAME, _PARTIAL_NAME, _STAGING_NAME = ".writer.lock", ".writer.part", ".new_run"
_SECTION = re.compile(r"# Begin TileWriter \w+\n(.*?)\n# End TileWriter\n", re.DOTALL)


class RunDirectory:
    """A run that replaces another is staged in a hidden subdirectory until `commit`."""

    def __init__(self, path: Path, options: Mapping[str, Any], overwrite: bool) -> None:
        self.path, self._options, self._has_new_tiles = path, options, False
        self._lock = FileLock(path / _LOCK_NAME, blocking=False, thread_local=False)
        with self._translate_errors():
            path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            try:
                self._previous_tiles = set(filter(_is_tile, path.iterdir()))
                if self._previous_tiles and not overwrite:
                    raise InputError(
                        f"{path}: already holds {len(self._previous_tiles):,} tile(s) of another "
                        "run. Choose a new directory, or pass overwrite=True to replace that run."
                    )
                self._user_settings = _read_user_settings(path / FILENAME)
                self.config = self._load_config()
            except BaseException:
                self.release()
                raise
        self._target = path / _STAGING_NAME if self._previous_tiles else path

    @property
    def staging_directory(self) -> Path | None:
        """The directory of the tiles that await `commit`, if there are any."""
        return self._target if self._has_new_tiles and self._target != self.path else None

    def check_name(self, name: str) -> None:
        if (path := self.path / f"{name}.npz") not in self._previous_tiles and path.exists():
            raise InputError(f"{path}: already exists, and is not a tile of the previous run.")

    def write_settings(self, inferred_options: Mapping[str, Any]) -> None:
        """Start the run with its dataset.toml. The text of a user's own file is preserved."""
        text, declared = self._user_settings, tomllib.loads(self._user_settings)
        options = {**inferred_options, **self._options}
        if options.keys() - declared.keys():
            # In TOML, top-level keys must precede every table.
            content = f"\n{format_toml(options | dict.fromkeys(declared))}"
            keys, bracket, tables = content.partition("\n[")
            text += "\n" * (text[-1:] not in ("", "\n"))
            text = _format_section(keys) + text + _format_section(bracket + tables)
        with self._translate_errors():
            if self._target != self.path:
                shutil.rmtree(self._target, ignore_errors=True)  # an interrupted replacement
                self._target.mkdir()
            if not text:
                (self._target / FILENAME).unlink(missing_ok=True)
                return
        with write_atomically(self._target / FILENAME) as temporary:
            temporary.write_text(text, encoding="utf-8")

    def write_tile(self, name: str, arrays: Mapping[str, np.ndarray], compress: bool) -> None:
        # The directory's lock reserves the temporary name, so `write_atomically` need not lock it.
        temporary = self.path / _PARTIAL_NAME
        method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        with self._translate_errors():
            # `np.savez_compressed` has no parameter for the compression level.
            with zipfile.ZipFile(temporary, "w", method, compresslevel=1) as archive:
                for key, array in arrays.items():
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            temporary.replace(self._target / f"{name}.npz")
        self._has_new_tiles = True

    def commit(self) -> None:
        """Replace the previous run. Its tiles go first, so an interruption cannot mix the two."""
        if staging_directory := self.staging_directory:
            with self._translate_errors():
                for path in (*self._previous_tiles, self.path / FILENAME):
                    if not (path.name == FILENAME and self._user_settings):
                        path.unlink(missing_ok=True)
                for path in sorted(staging_directory.iterdir(), key=lambda p: p.name != FILENAME):
                    path.replace(self.path / path.name)
                staging_directory.rmdir()
            self._target = self.path

    def release(self) -> None:
        for name in (_PARTIAL_NAME, _LOCK_NAME):
            with suppress(OSError):  # on Windows, `release` deletes the lock file
                (self.path / name).unlink()
        self._lock.release()

    def _load_config(self) -> Config:
        """Return the options that will apply when the tiles are opened."""
        path = self.path / FILENAME
        try:
            declared = validate_options(tomllib.loads(self._user_settings), str(path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path}: not valid TOML: {error}.") from error
        for key, value in declared.items():
            if self._options.get(key, value) != value:
                raise InputError(
                    f"{path}: declares another value of '{key}'. Edit that file, or omit "
                    "the argument."
                )
        paths = filter(LOCAL.is_file, [str(self.path.parent / FILENAME)])
        return load_config(LOCAL, paths, declared | dict(self._options))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise InputError(
                f"{self.path}: another TileWriter is writing to it. Close that one, or choose "
                "another directory."
            ) from None
        except OSError as error:
            message = f"{self.path}: cannot be written ({error.strerror or error})."
            raise WriteError(message) from error


def _is_tile(path: Path) -> bool:
    """Other .npz files, such as weights, are never deleted."""
    if path.suffix.lower() == ".npz" and not is_ignored_filename(path.name) and path.is_file():
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return {"gt.npy", "pred.npy"} <= set(archive.namelist())
    return False


def _format_section(content: str) -> str:
    content = content.strip()
    return (
        content and f"# Begin TileWriter {compute_digest(content)}\n{content}\n# End TileWriter\n"
    )


def _read_user_settings(path: Path) -> str:
    """Return the text at `path` without a previous run's sections, unless they were edited."""
    text = LOCAL.read_text(str(path), 16 << 20).replace("\r\n", "\n") if path.exists() else ""
    return _SECTION.sub(lambda match: match[0] * (match[0] != _format_section(match[1])), text)
