"""The arguments that say what to open, shared by every command that reads data."""

from annotationlib import Format
from collections.abc import Callable, Collection
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

import typer

from explorer.core.errors import InputError
from explorer.io.config.options import Options

if TYPE_CHECKING:
    from explorer.dataset import Dataset

ModelOption = Annotated[str | None, typer.Option("--model", metavar="M", help="The model's name.")]
WhereOption = Annotated[
    str, typer.Option("--where", metavar="TEXT", help="A selection: 'cloud_fraction >= 0.5'.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_DATA_HELP = "A directory of models, one model's directory, a table, a dataset.toml or a URL."
_INPUTS = {
    "truth": ("PATH", "Labels: a raster, vectors, a table of points or a directory of masks."),
    "pred": ("[NAME=]PATH", "A model's predictions. Repeatable."),
    "image": ("PATHS", "Imagery, or the directory of a table's images. Repeatable."),
    "clouds": ("PATHS", "Cloud masks, one for each date."),
    "prob": ("[NAME=]PATH", "A model's class probabilities."),
    "confidence": ("[NAME=]PATH", "A model's confidence, 0 to 1."),
    "layers": ("[NAME=]PATH", "Any other raster, as a feature to brush."),
    "config": ("FILE", "A dataset.toml, in place of any beside the data."),
    "scheduler": ("ADDRESS", "Index on this Dask cluster."),
}
_OPTIONS = _INPUTS | {
    field.name: (field.metadata["title"], field.metadata["description"])
    for field in fields(Options)
    if field.metadata
}
MAP_OPTIONS = (
    *("pred", "config", "classes", "ignore", "ignore_colours", "recode", "pred_type", "pred_band"),
    *("score_type", "score_threshold", "score_scale", "prob_classes"),
)
"""The options that say how to read a map on its own."""
_PREFIX = "input_"  # keeps them apart from the parameters of a command
_FLAGS = {"clouds": "--cloud-masks", "layers": "--layer", "cloud_mask": "--cloud-mask-type"}


def _parse_number(text: str) -> int | float | str:
    """Text that is no number is left for the options model to accept ("none") or reject."""
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text


def _parse_list(texts: list[str], convert: Callable[[str], Any] = str) -> Any:
    """Parse `a,b` as a list, and `key=a,key=b` as a table."""
    items = [item.strip() for text in texts for item in text.split(",")]
    if not all("=" in item for item in items):
        return list(map(convert, items))
    return {key.strip(): convert(value) for key, value in (item.split("=", 1) for item in items)}


def parse_number_table(text: str) -> Any:
    """Parse a number, or `key=a,key=b` as a table of numbers."""
    values = _parse_list([text], _parse_number)
    return values if isinstance(values, dict) else _parse_number(text)


def _parse_codes(texts: list[str]) -> list[Any]:
    codes = " ".join(texts).replace(",", " ").split()
    return [_parse_number(code) for code in codes if code != "none"]


def _parse_recoding(texts: list[str]) -> dict[str, dict[str, str]]:
    sides: dict[str, dict[str, str]] = {}
    for text in texts:
        side, _, changes = text.rpartition(":")
        for change in changes.replace(",", " ").split():
            old, separator, new = change.partition("=")
            if not (side and separator):
                raise InputError(f"--recode takes SIDE:OLD=NEW, such as pred:1=0, not {text!r}.")
            sides.setdefault(side, {})[old] = new
    return sides


def _parse_groups(texts: list[str]) -> dict[str, list[str]] | str:
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    return {text.partition("=")[0]: text.partition("=")[2].split(",") for text in texts}


_LIST_PARSERS: dict[str, Callable[[list[str]], Any]] = {
    "[NAME=]PATH": list,
    "PATHS": lambda paths: paths[0] if len(paths) == 1 else list(paths),
    "NAMES": _parse_list,
    "NUMBERS": lambda texts: _parse_list(texts, _parse_number),
    "CODES": _parse_codes,
    "SIDE:OLD=NEW": _parse_recoding,
    "GROUP=TILES": _parse_groups,
}
"""The repeatable options, by their metavar."""


def _create_parameters() -> list[Parameter]:
    annotations: dict[str, Any] = {}
    for name, (metavar, description) in _OPTIONS.items():
        flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
        option = typer.Option(flag, metavar=metavar, help=description, rich_help_panel="Input")
        annotations[name] = Annotated[
            list[str] | None if metavar in _LIST_PARSERS else str | None, option
        ]
    scl = typer.Option("--scl", help="Short for --cloud-mask-type scl.", rich_help_panel="Input")
    return [
        Parameter(_PREFIX + name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in (annotations | {"scl": Annotated[bool | None, scl]}).items()
    ]


def parse_input_options(**arguments: Any) -> dict[str, Any]:
    """Return the keywords of `open_dataset` for the command-line arguments that were given."""
    options: dict[str, Any] = {"cloud_mask": "scl"} if arguments.pop("scl", None) else {}
    for name, value in arguments.items():
        metavar = _OPTIONS[name][0] if name in _OPTIONS else "DATA"
        if value and metavar in _LIST_PARSERS:
            options[name] = _LIST_PARSERS[metavar](value)
        elif value:
            options[name] = _parse_number(value) if metavar in ("N", "X") else value
    return options


def open_from_options(options: dict[str, Any]) -> Dataset:
    from explorer.dataset import open_dataset

    if not options.keys() & {"data", "truth", "pred", "config"}:
        raise InputError("Say what to open: DATA, or --truth and --pred.")
    return open_dataset(**options)


def add_input_options(
    command: Callable[..., None],
    opener: Callable[[dict[str, Any]], Any] = open_from_options,
    names: Collection[str] | None = None,
) -> Callable[..., None]:
    """Give a command the input arguments, in place of its first parameter: the open Dataset.

    With `names`, the command takes only those options, and no DATA.
    """
    argument = Annotated[str | None, typer.Argument(metavar="[DATA]", help=_DATA_HELP)]
    data = Parameter("data", Parameter.KEYWORD_ONLY, default=None, annotation=argument)
    inputs = [data, *_create_parameters()]
    if names is not None:
        inputs = [p for p in inputs if p.name.removeprefix(_PREFIX) in names]
    # The first parameter's type is imported only for type checking.
    parameters = list(signature(command, annotation_format=Format.FORWARDREF).parameters.values())
    parameters = [*(p.replace(kind=Parameter.KEYWORD_ONLY) for p in parameters[1:]), *inputs]

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        input_arguments = {p.name.removeprefix(_PREFIX): arguments.pop(p.name) for p in inputs}
        command(opener(parse_input_options(**input_arguments)), **arguments)

    run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {each.name: each.annotation for each in parameters}
    return run_command
