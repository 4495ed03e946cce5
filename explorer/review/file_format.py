"""Schema of the review list's JSON file. Imported on demand, because pydantic takes 0.1 s."""

import reprlib
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, PositiveInt, ValidationError

from explorer.core.limits import MAX_TILE_PIXELS


def _validate_runs(runs: str) -> str:
    try:
        lengths = list(map(int, runs.split()))
    except ValueError:
        lengths = []
    is_paired = bool(lengths) and len(lengths) % 2 == 0 and min(lengths[1::2]) > 0
    if runs and not (is_paired and 0 <= min(lengths) <= max(lengths) <= MAX_TILE_PIXELS):
        raise ValueError(f"must be pairs of run lengths of at most {MAX_TILE_PIXELS:,} pixels")
    return runs


class _Record(BaseModel):
    model_config = ConfigDict(strict=True)


class AnnotationRecord(_Record):
    tile: str
    labels: int
    runs: Annotated[str, AfterValidator(_validate_runs)]
    verdict: str
    note: str
    model: str
    time: str


class SelectionRecord(_Record):
    name: str
    where: str
    dataset: str
    labels: str


class Header(_Record):
    """The part that is validated first, because a newer version may change the rest."""

    version: PositiveInt


class Entries(_Record):
    marks: list[AnnotationRecord]
    selections: list[SelectionRecord]


def parse_record[R: BaseModel](record_type: type[R], document: Any) -> R:
    """Validate `document`, raising a `ValueError` that names the first invalid key and value."""
    try:
        return record_type.model_validate(document)
    except ValidationError as error:
        detail = error.errors()[0]
        key = "".join(
            f"[{part}]" if isinstance(part, int) else f".{part}" for part in detail["loc"]
        )
        match detail["type"]:
            case "missing":
                raise ValueError(f"{key[1:]} is missing") from error
            case "model_type":
                reason = "must be an object"
            case _:
                reason = detail["msg"].replace("Input should be", "must be")
                reason = reason.removeprefix("Value error, ")
        raise ValueError(f"{key[1:]}: {reason}, got {reprlib.repr(detail['input'])}") from error
