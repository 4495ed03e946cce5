"""The types of the options, with the conversions that pydantic applies around its own checks."""

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema

from explorer.core.labels import NO_LABEL
from explorer.core.legend import ClassStyle
from explorer.core.limits import MAX_BANDS, MAX_CLASSES, MAX_DATES
from explorer.io.config.options import ALL_DATES
from explorer.io.names import number_duplicates, to_date_name, to_identifier

type Text = Annotated[str, Field(strict=True, min_length=1)]
type Integer = Annotated[int, Field(strict=True, ge=-(2**32), le=2**32)]
type Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
type Positive = Annotated[float, Field(strict=True, allow_inf_nan=False, gt=0)]
type Fraction = Annotated[float, Field(strict=True, ge=0, le=1)]
type Flag = Annotated[bool, Field(strict=True)]
type BoundaryWidth = Annotated[int, Field(strict=True, ge=1, le=256)]
type TileSize = Annotated[int, Field(strict=True, ge=16, le=2048)]
type BandNumber = Annotated[int, Field(strict=True, ge=1)]
type Code = Annotated[
    int,
    Field(strict=True, gt=NO_LABEL, lt=-NO_LABEL),
    BeforeValidator(parse_code),
]
type NewCode = Annotated[
    int,
    Field(strict=True, ge=NO_LABEL, lt=-NO_LABEL),
    BeforeValidator(parse_new_code),
]
type Colour = Annotated[str, BeforeValidator(parse_colour)]
type Nodata = Annotated[Any, BeforeValidator(parse_nodata)]
type PathText = Annotated[Text, AfterValidator(check_path)]
type Band = Annotated[Text, AfterValidator(lambda name: to_identifier(name, "band"))]
type Date = Annotated[Text, BeforeValidator(to_date_text), AfterValidator(to_date_name)]
type FeatureName = Annotated[Text, AfterValidator(lambda name: to_identifier(name, "column"))]
type Categories = Annotated[
    dict[FeatureName, dict[Code, Text]],
    BeforeValidator(
        lambda value: value if isinstance(value, Mapping) else {k: {} for k in to_sequence(value)}
    ),
]
type Choice[Value] = Annotated[Value, BeforeValidator(to_lower_case)]
type Several[Item] = Annotated[tuple[Item, ...], BeforeValidator(to_sequence)]
type Unique[Item] = Annotated[
    Several[Item], Field(max_length=MAX_BANDS), AfterValidator(check_unique)
]
type Dates = Annotated[
    Several[Date], Field(max_length=MAX_DATES), AfterValidator(number_duplicates)
]
type ByDate[Item] = Annotated[
    dict[Date, Several[Item]],
    BeforeValidator(lambda value: value if isinstance(value, Mapping) else {ALL_DATES: value}),
]
type LabelType = Choice[Literal["labels", "scores", "colours"]]
type CloudMaskType = Choice[
    Literal["binary", "scl", "qa60", "landsat_qa", "hls_fmask", "probability"]
]
type Sensor = Choice[Literal["sentinel2", "landsat457", "landsat89", "hls_l30", "hls_s30"]]


class _ClassEntry(TypedDict, total=False):
    name: Text
    colour: Colour


type Classes = Annotated[
    dict[int, ClassStyle],
    GetPydanticSchema(lambda _, handler: handler(dict[Code, _ClassEntry])),
    Field(max_length=MAX_CLASSES),
    BeforeValidator(to_class_table),
    AfterValidator(to_class_styles),
]


class Paths(TypedDict, total=False):
    truth: PathText | list[PathText]
    pred: PathText | list[PathText] | dict[str, PathText]
    image: PathText | list[PathText]
    clouds: PathText | list[PathText]
    prob: PathText | list[PathText] | dict[str, PathText]
    confidence: PathText | list[PathText] | dict[str, PathText]
    layers: PathText | list[PathText] | dict[str, PathText]


def to_builtin(value: Any) -> Any:
    """Convert NumPy values, at any depth, to those of Python, which strict validation requires."""
    if isinstance(value, Mapping):
        return {to_builtin(key): to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(to_builtin, value))
    return value.tolist() if hasattr(value, "tolist") else value


def to_sequence(value: Any) -> Any:
    """One value stands for a list of one."""
    return tuple(value) if isinstance(value, list | tuple | range | set) else (value,)


def to_lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def to_date_text(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat()[:10]
    return str(value) if type(value) is int else value


def parse_code(value: Any) -> Any:
    """The keys of a TOML table are always text."""
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?\d{1,10}", value) else value


def parse_new_code(value: Any) -> Any:
    return NO_LABEL if value == "ignore" else parse_code(value)


def parse_nodata(value: Any) -> float | str:
    if to_lower_case(value) == "none":
        return "none"
    if type(value) not in (int, float):
        raise ValueError(f'must be a number or "none", not {value!r}')
    return value


def parse_colour(value: Any) -> str:
    from PIL import ImageColor

    try:
        red, green, blue = ImageColor.getrgb(value)[:3] if isinstance(value, str) else value
        return "#" + bytes([red, green, blue]).hex()
    except ValueError, TypeError:
        raise ValueError(
            f'must be a colour such as "#3f9b57", "green" or [63, 155, 87], not {value!r}'
        ) from None


def check_unique[Items: Sequence[Any]](items: Items) -> Items:
    for index, item in enumerate(items):
        if item in items[:index]:
            raise ValueError(f"holds {item!r} twice")
    return items


def check_path(path: str) -> str:
    if re.search(r"[\x00-\x1f]", path):  # TOML reads the backslash in "runs\new" as an escape
        raise ValueError(f"holds a control character: {path!r}. Write its backslashes as /")
    return path


def to_class_table(value: Any) -> Any:
    """Expand a list of names, a bare name and the spelling `color`."""
    table = dict(enumerate(value)) if isinstance(value, list | tuple) else value
    if not isinstance(table, Mapping):
        return table
    check_unique(list(map(parse_code, table)))
    return {
        code: {"colour" if key == "color" else key: item for key, item in style.items()}
        if isinstance(style, Mapping)
        else {"name": style}
        for code, style in table.items()
    }


def to_class_styles(table: Mapping[int, Mapping[str, str]]) -> dict[int, ClassStyle]:
    check_unique([style["name"] for style in table.values() if "name" in style])
    return {code: ClassStyle(**table[code]) for code in sorted(table)}
