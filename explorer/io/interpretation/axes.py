"""Resolves a dataset's bands and dates."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from explorer.core import presets
from explorer.core.errors import InputError, InterpretationError, format_unknown_name
from explorer.core.scene import Raster
from explorer.core.source import Fact
from explorer.io.backends.native import check_axis_length
from explorer.io.config.options import ALL_DATES, Config
from explorer.io.interpretation import stacks
from explorer.io.interpretation.clouds import interpret_clouds
from explorer.io.interpretation.imagery import Imagery
from explorer.io.interpretation.ranges import RangeCheck
from explorer.io.interpretation.scanning import TileSet, WindowReader
from explorer.io.interpretation.sensors import identify_sensor, to_common_names
from explorer.io.interpretation.stacks import RGB, Stack, match_dates
from explorer.io.interpretation.values import has_scale_tags
from explorer.io.names import find_date_gaps, parse_date

type Examples = list[tuple[WindowReader, Stack]]


def interpret_imagery(tiles: TileSet) -> tuple[Imagery, dict[str, list[Fact]]]:
    scene_set = tiles.scene_set
    config = scene_set.imagery_config or scene_set.config
    imagery = Imagery(config, scene_set.is_native, has_rgb=bool(tiles.open_examples("rgb")))
    examples = {
        role: pairs
        for role in ("image", "clouds")
        if (pairs := _arrange_examples(tiles, imagery, role))
    }
    facts: dict[str, list[Fact]] = {role: [] for role in examples}
    if "image" in examples:
        imagery = _resolve_bands(imagery, *examples["image"][0], facts["image"])
    if examples:
        imagery = _resolve_dates(imagery, tiles, examples, facts[next(iter(examples))])
    if "clouds" in examples:
        reader = examples["clouds"][0][0]
        rasters = [
            raster for example, _ in examples["clouds"] for raster in example.get_rasters("clouds")
        ]
        decoder, cloud_facts = interpret_clouds(tiles, config, rasters[0])
        facts["clouds"] += cloud_facts
        # Any file may have a nodata tag or a smaller extent, and any scene may lack a date.
        has_files = not scene_set.is_native and scene_set.identity is not None
        has_nodata = decoder.mask_type != "binary" or decoder.nodata is not None
        may_be_unobserved = has_files or has_nodata or any(map(_may_hold_nodata, rasters))
        may_be_unobserved |= any(raster.count != len(imagery.dates) for raster in rasters)
        imagery = replace(imagery, clouds=decoder, may_be_unobserved=may_be_unobserved)
        if not scene_set.is_native:
            imagery.locate_masks(reader)
    if "image" in examples and not scene_set.is_native:
        is_bytes = all(
            raster.dtype == np.uint8 for raster in examples["image"][0][0].get_rasters("image")
        )
        imagery = replace(
            imagery, has_rgb=is_bytes and len(imagery.dates) == 1 and {*RGB} <= {*imagery.bands}
        )
    if "image" in examples:
        names = {reader.scene.name for reader, _ in examples["image"]}
        windows = [tile for tile in tiles.windows.values() if tile[0].name in names][:3]
        imagery = replace(imagery, ranges=RangeCheck(windows * (len(tiles.scenes) > 1)))
    return imagery, facts


def _may_hold_nodata(raster: Raster) -> bool:
    return raster.dtype.kind == "f" or raster.nodata is not None or raster.has_mask


def _arrange_examples(tiles: TileSet, imagery: Imagery, role: str) -> Examples:
    """Return sampled scenes, first those of the usual size, so that one odd scene stays odd."""
    examples, errors = [], []
    for reader in tiles.open_examples(role):
        try:
            examples.append((reader, imagery.arrange(reader, role)))
        except InputError as error:
            errors.append(error)
    if errors and not examples:
        raise errors[0]
    sizes = Counter(np.shape(stack.planes) for _, stack in examples)
    return sorted(
        examples, key=lambda pair: (-sizes[np.shape(pair[1].planes)], -np.size(pair[1].planes))
    )


def _resolve_bands(
    imagery: Imagery, reader: WindowReader, stack: Stack, facts: list[Fact]
) -> Imagery:
    config, count, raster = imagery.config, len(stack.planes[0]), reader.get_rasters("image")[0]
    bands, stored, sensor, origin = stack.bands, stack.bands, stack.sensor, "metadata"
    if config.bands:
        if len(config.bands) != count:
            raise config.create_error(
                "bands", f"names {len(config.bands)} bands, but {raster.origin} has {count}."
            )
        sensor = sensor or (None if imagery.is_native else identify_sensor(config.bands, ""))
        bands = to_common_names(config.bands, sensor) if sensor else config.bands
        origin = config.origins["bands"]
        stored = common if set(common := to_common_names(bands, sensor)) == set(stored) else stored
    elif not bands:
        is_preset = imagery.is_native and count == len(presets.DEFAULT_BANDS)
        bands = (
            presets.DEFAULT_BANDS if is_preset else tuple(f"band_{n}" for n in range(1, count + 1))
        )
        origin = "default"
    facts.append(Fact("bands", ", ".join(bands), origin, {} if config.bands else {"bands": bands}))
    if sensor:
        facts.append(
            Fact("sensor", sensor, config.origins.get("sensor", "metadata"), {"sensor": sensor})
        )
    facts += _describe_calibration(raster, config, count)
    return replace(imagery, bands=bands, stored_bands=stored)


def _describe_calibration(raster: Raster, config: Config, band_count: int) -> Iterator[Fact]:
    nodata = raster.nodata if config.image_nodata is None else config.image_nodata
    if nodata is not None:
        origin = config.origins.get("image_nodata", "metadata")
        yield Fact("nodata", str(nodata).removesuffix(".0"), origin)
    elif raster.dtype.kind in "iu":
        yield Fact("nodata", "0 in every band", "default")
    for key, tags in (("offset", raster.offsets), ("scale", raster.scales)):
        for date, values in getattr(config, key).items():
            if len(values) not in (1, band_count):
                problem = f"has {len(values)} values, but {raster.origin} has {band_count} bands."
                raise config.create_error(key, problem)
            name = key if date == ALL_DATES else f"{key} on {date}"
            yield Fact(name, ", ".join(f"{value:g}" for value in values), config.origins[key])
        if has_scale_tags(raster) and not (config.scale or config.offset):
            yield Fact(f"{key} tag", ", ".join(f"{t:g}" for t in dict.fromkeys(tags)), "metadata")


def _collect_dates(
    tiles: TileSet, config: Config, role: str, examples: Examples
) -> tuple[str, ...]:
    """Return the dates of all scenes; none if they are unnamed, or the scenes share few of them."""
    if not examples[0][1].dates:
        return ()
    date_sets = {frozenset(stack.dates) for _, stack in examples}
    by_path = {
        scene.name: frozenset(
            stacks.find_path_date(path, scene.name, config)[0] or "" for path in paths
        )
        for scene in tiles.scenes
        if (paths := scene.get_paths(role))
    }
    if by_path.get(examples[0][0].scene.name) == set(examples[0][1].dates):
        date_sets |= set(by_path.values())
    dates = set[str]().union(*date_sets)
    is_shared = all(dates) and len(dates) < 2 * max(map(len, date_sets))
    return stacks.sort_dates(dates, config) if is_shared else ()


def _resolve_dates(
    imagery: Imagery, tiles: TileSet, examples: dict[str, Examples], facts: list[Fact]
) -> Imagery:
    config, stacks_by_role = imagery.config, {role: pairs[0][1] for role, pairs in examples.items()}
    role = next(iter(examples))
    file, count = examples[role][0][0].get_rasters(role)[0].origin, len(stacks_by_role[role].planes)
    dated_roles = [name for name, stack in stacks_by_role.items() if stack.dates]
    if len(examples) == 2 and len(dated_roles) == 1:
        for reader, stack in examples[dated_roles[0]]:
            _check_stored_order(reader, stack, dated_roles[0], config)
        role = dated_roles[0] if len(stacks_by_role[dated_roles[0]].dates) == count else role
    dates, origin = _collect_dates(tiles, config, role, examples[role]), "metadata"
    stored = dates or stacks_by_role[role].dates
    count = len(dates) or count
    is_matched = bool(dates)
    if config.dates:
        is_matched = bool(stored) and match_dates(stored, config.dates) is not None
        # Without an origin they are a saved model's, and new imagery has other dates.
        origin = config.origins.get("dates", "default")
        is_contradicted = len(stored) > 1 and not is_matched and all(map(parse_date, config.dates))
        if origin != "default" and (is_contradicted or len(config.dates) != count):
            listed = f" ({', '.join(stored)})" * bool(stored)
            problem = (
                f"names {len(config.dates)} dates, which are not the {count} of {file}{listed}."
            )
            raise config.create_error("dates", problem)
        dates = config.dates if len(config.dates) == count else dates
    if not dates:
        dates, origin = tuple(f"t{number}" for number in range(1, count + 1)), "default"
        is_preset = imagery.is_native and imagery.bands == presets.DEFAULT_BANDS
        dates = (
            presets.DEFAULT_DATES if is_preset and count == len(presets.DEFAULT_DATES) else dates
        )
    check_axis_length("dates", count, file)
    gaps = _find_gaps(dates, config)
    facts.append(Fact("dates", ", ".join(dates), origin, {"dates": dates}))
    if gaps:
        text = ", ".join(dates[index] for index in gaps)
        facts.append(Fact("gaps before", text, config.origins.get("gaps", origin)))
    return replace(imagery, dates=dates, gaps=gaps, are_dates_matched=is_matched)


def _check_stored_order(reader: WindowReader, stack: Stack, role: str, config: Config) -> None:
    """Raise unless the other role, which is undated, can only be in the time order of `stack`."""
    rasters = reader.get_rasters(role)
    others = reader.get_rasters("clouds" if role == "image" else "image")
    planes = stacks.list_planes(rasters, reader.scene.name, config, use_paths=True)
    # Words such as S2A and S2B, beside the date, may set the order of the undated files too.
    name_sets = {frozenset(p.file_name for p in planes if p.date == date) for date in stack.dates}
    may_follow_stored_order = len(rasters) == 1 or (len(others) > 1 and len(name_sets) > 1)
    if may_follow_stored_order and stack.planes != sorted(stack.planes):
        raise InterpretationError(
            f"{rasters[0].origin}: its dates are not stored in time order, and only one of the "
            "imagery and the cloud masks names its dates. Name those of both, or sort them."
        )
    other_planes = stacks.list_planes(others, reader.scene.name, config, use_paths=True)
    for plane, date in zip(other_planes, stack.dates, strict=False) if role == "image" else ():
        if len(others) > 1 and plane.date and match_dates([plane.date], [date]) is None:
            raise InterpretationError(
                f"{plane.raster.origin}: would be the cloud mask of {date}, because the masks do "
                "not all name different dates. Name each mask after the date of its image."
            )


def _find_gaps(dates: tuple[str, ...], config: Config) -> tuple[int, ...]:
    if config.gaps is None:
        return find_date_gaps(dates)
    indices = set()
    for date in config.gaps:
        if (matches := match_dates([date], dates)) is None:
            raise config.create_error(
                "gaps", f"is wrong. {format_unknown_name('date', date, dates)}"
            )
        indices.update(matches)
    return tuple(sorted(indices - {0}))
