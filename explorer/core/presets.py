"""The band, date and class names of the native layout, where nothing else names them."""

from collections.abc import Iterable

from explorer.core.legend import ClassStyle
from explorer.core.schema import Schema

DEFAULT_BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
DEFAULT_DATES = ("jan", "feb", "mar", "apr", "may", "nov", "dec")
DEFAULT_TILE_SHAPE = (224, 224)
WEST_AFRICAN_CLASSES = {
    0: ClassStyle("Everything else", "#8a9099"),
    1: ClassStyle("Oil palm", "#3f9b57"),
    2: ClassStyle("Rubber", "#e3b92e"),
    3: ClassStyle("Mining", "#d1493f"),
}
WEST_AFRICAN_NOTE = (
    "Class names are assumed to be the West African ones, because the tiles are 224×224 with "
    "6 bands, 7 dates and codes -1 to 3. Name your own in dataset.toml."
)


def matches_west_african_preset(
    schema: Schema, shapes: Iterable[tuple[int, int]], codes: set[int]
) -> bool:
    return (
        (schema.bands, schema.dates) == (DEFAULT_BANDS, DEFAULT_DATES)
        and set(shapes) == {DEFAULT_TILE_SHAPE}
        and codes <= WEST_AFRICAN_CLASSES.keys()
    )
