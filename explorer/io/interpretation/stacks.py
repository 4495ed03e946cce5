"""Which band and date each plane of a scene's imagery or cloud masks is."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from explorer.core import presets
from explorer.core.errors import InputError, InterpretationError
from explorer.core.scene import Raster
from explorer.io.backends.native import check_axis_length
from explorer.io.config.options import Config
from explorer.io.interpretation.sensors import BAND_NUMBER, identify_sensor, to_common_names
from explorer.io.interpretation.values import count_data_planes
from explorer.io.names import parse_date, split_date, split_words, to_identifier

RGB = ("red", "green", "blue")


class Plane(NamedTuple):
    position: int
    """Among the planes of all the role's rasters."""
    date: str | None
    description: str
    file_name: str
    raster: Raster


class Stack(NamedTuple):
    planes: list[list[int]]
    """For each date, the position of each band."""
    bands: tuple[str, ...]
    """As the files name them; empty if they do not."""
    dates: tuple[str, ...]
    """In time order; empty unless the files name them all."""
    sensor: str | None = None


def find_path_date(path: str, scene_name: str, config: Config) -> tuple[str | None, str]:
    """Return the date in a file's name or else its directory's, and the remainder of the name."""
    directory, name = path.replace(os.sep, "/").rsplit("/", 2)[-2:]
    stem = name.rpartition(".")[0]
    # The number in `chip_2001_march` is not a year.
    date, remainder = _find_date(stem.removeprefix(f"{scene_name}_"), config)
    if date is None:
        date, remainder = _find_date(stem, config)
    return date or _find_date(directory, config)[0], remainder


def _find_date(text: str, config: Config) -> tuple[str | None, str]:
    """Declared dates may be any words, such as `wet` and `dry`."""
    if config.dates and text:
        padded = f"_{'_'.join(split_words(text))}_"
        words = [
            d
            for d in config.dates
            if f"_{d}_" in padded and not (parse_date(d) or (d.isdigit() and len(d) < 4))
        ]
        if len(words) == 1 or (words and all(word in max(words, key=len) for word in words)):
            return (word := max(words, key=len)), padded.replace(f"_{word}_", "_")
    return split_date(text)


def sort_dates(dates: set[str], config: Config) -> tuple[str, ...]:
    declared = {name: index for index, name in enumerate(config.dates)}
    return tuple(sorted(dates, key=lambda d: (parse_date(d) or (0, 0, 0), declared.get(d, 0), d)))


def match_dates(stored: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Return the index among `names` of each stored date, if they match one to one.

    A name that omits the year or the day, such as `nov`, matches whatever the other states.
    """

    def is_compatible(first: str, second: str) -> bool:
        a, b = parse_date(first), parse_date(second)
        return bool(a and b and all(x == y or not (x and y) for x, y in zip(a, b, strict=True)))

    indices = []
    for date in stored:
        matches = (
            [names.index(date)]
            if date in names
            else [i for i, n in enumerate(names) if is_compatible(date, n)]
        )
        if len(matches) != 1 or matches[0] in indices:
            return None
        indices += matches
    return indices


def list_planes(
    rasters: Sequence[Raster], scene_name: str, config: Config, use_paths: bool
) -> list[Plane]:
    planes, start = [], 0
    for raster in rasters:
        has_path = use_paths and (os.sep in raster.origin or "/" in raster.origin)
        file_date, file_name = (
            find_path_date(raster.origin, scene_name, config) if has_path else (None, "")
        )
        count = raster.count if len(config.bands) == raster.count else count_data_planes(raster)
        for index in range(count):
            description = (raster.band_names[index] if raster.band_names else None) or ""
            if raster.date_names or raster.date_count > 1:
                date = raster.date_names[index % raster.date_count] if raster.date_names else None
            else:
                date, description = _find_date(description, config)
                date = date or file_date
            planes.append(Plane(start + index, date, description, file_name, raster))
        start += raster.count
    return planes


def arrange_masks(planes: list[Plane], config: Config) -> Stack:
    """Cloud masks have one plane for each date."""
    dates = [plane.date or "" for plane in planes]
    if all(dates):
        ordered = sort_dates(set(dates), config)
        planes = sorted(planes, key=lambda plane: ordered.index(plane.date))
        if len(ordered) == len(planes):
            return Stack([[plane.position] for plane in planes], (), ordered)
    return Stack([[plane.position] for plane in planes], (), ())


def arrange_imagery(planes: list[Plane], config: Config) -> Stack:
    first = planes[0].raster
    dates = sort_dates({plane.date or "" for plane in planes}, config)
    dates = dates if all(dates) else ()
    if len(dates) > 1:
        rows = [[plane for plane in planes if plane.date == date] for date in dates]
    else:
        rows = _split_undated(planes, config)
        dates = dates if len(rows) == 1 else ()
    if len({len(row) for row in rows}) > 1:
        counts = ", ".join(str(len(row)) for row in rows)
        raise InputError(f"{first.origin}: the dates have different numbers of bands: {counts}.")
    check_axis_length("bands", len(rows[0]), first.origin)
    check_axis_length("dates", len(rows), first.origin)
    stored = [_get_band_names(row) for row in rows]
    sensors = [
        config.sensor or row[0].raster.sensor or identify_sensor(names, row[0].raster.origin)
        for names, row in zip(stored, rows, strict=True)
    ]
    names = list(map(to_common_names, stored, sensors, strict=True))
    bands = names[0]
    if bands and all(set(row_names) == set(bands) for row_names in names):
        rows = [
            [row[row_names.index(band)] for band in bands]
            for row, row_names in zip(rows, names, strict=True)
        ]
    elif bands and all(names):
        raise InterpretationError(f"{first.origin}: the dates do not all have the same bands.")
    if not bands and first.is_rgb and len(rows[0]) in (3, 4):
        bands = (*RGB, "band_4")[: len(rows[0])]
    return Stack([[plane.position for plane in row] for row in rows], bands, dates, sensors[0])


def _split_undated(planes: list[Plane], config: Config) -> list[list[Plane]]:
    first, total = planes[0].raster, len(planes)
    per_file = sum(plane.raster is first for plane in planes)
    descriptions = [plane.description for plane in planes]
    if 1 < per_file < total and all(plane.raster.count == first.count for plane in planes):
        names = _normalise_names(
            _drop_shared_words([plane.file_name for plane in planes[::per_file]])
        )
        band_names = {*presets.DEFAULT_BANDS, *config.bands}
        if names and all(
            name in band_names or BAND_NUMBER.fullmatch(name)
            for name in to_common_names(names, None)
        ):
            return [planes[date::per_file] for date in range(per_file)]  # one file for each band
        band_count = per_file
    elif first.date_count > 1:
        return [planes[date :: first.date_count] for date in range(first.date_count)]
    elif config.bands and total % len(config.bands) == 0:
        band_count = len(config.bands)
    elif config.dates and total % len(config.dates) == 0:
        band_count = total // len(config.dates)
    else:
        band_count = total
    step = total // band_count
    if (
        step > 1
        and band_count > 1
        and descriptions[0]
        and descriptions[:step] == descriptions[:1] * step != descriptions[step : 2 * step]
    ):
        return [planes[date::step] for date in range(step)]  # all the dates of each band in turn
    return [planes[start : start + band_count] for start in range(0, total, band_count)]


def _get_band_names(row: list[Plane]) -> tuple[str, ...]:
    if not any(plane.description or plane.file_name for plane in row):
        return ()
    names = _normalise_names([plane.description for plane in row])
    return names or _normalise_names(_drop_shared_words([plane.file_name for plane in row]))


def _drop_shared_words(names: list[str]) -> list[str]:
    """Return the words that are not in every name, or else only the band number among them."""
    split_names = [split_words(name) for name in names]
    shared = set.intersection(*map(set, split_names))
    parts = [[word for word in words if word not in shared] for words in split_names]
    numbers = [[word for word in words if BAND_NUMBER.fullmatch(word)] for words in parts]
    return ["_".join(words) for words in (numbers if all(numbers) else parts)]


def _normalise_names(names: list[str]) -> tuple[str, ...]:
    if not all(re.search(r"[^\W\d_]", name) for name in names):
        return ()
    identifiers = tuple(to_identifier(name, "band") for name in names)
    return identifiers if len(set(identifiers)) == len(identifiers) else ()
