"""Decides whether a raster layer or a table column is a category or a quantity."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.formatting import format_truncated_list
from explorer.core.limits import MAX_CATEGORIES
from explorer.core.scene import Block, Raster
from explorer.core.source import Fact
from explorer.io.config.options import Config
from explorer.io.interpretation.scanning import TileSet, WindowReader
from explorer.io.interpretation.values import to_measurements
from explorer.io.names import fold_name, split_words

_IDENTIFIER_WORDS = (
    "id fid code class category type group cluster fold split stratum strata zone region ecoregion "
    "biome district county province state country municipality commune ward admin basin watershed "
    "site parcel orbit landcover landuse lulc"
)
_QUANTITY_WORDS = "n num count total distance dist to per mean size area age"


@dataclass(frozen=True)
class FeatureType:
    """How the values of one layer or column are interpreted."""

    keywords: dict[str, Any]
    """Keywords of `Feature`."""
    fact: Fact
    notes: list[str] = field(default_factory=list)


def get_declared_type(config: Config, name: str) -> str | None:
    """Return the option that lists the feature `name`: "categories", "quantities" or None."""
    keys = [key for key in ("categories", "quantities") if name in getattr(config, key)]
    if len(keys) > 1:
        raise config.create_error("quantities", f"lists '{name}', which 'categories' also lists.")
    return keys[0] if keys else None


def is_identifier_name(title: str) -> bool:
    """Return whether `title` names ids, as `district` and `SiteID` do and `n_sites` does not."""
    words = split_words(title.replace("ID", " ID").replace("Id", " Id"))
    words = [word.rstrip("0123456789") for word in words if not word.isdigit()]
    if not words or set(words[:-1]) & set(_QUANTITY_WORDS.split()):
        return False
    last = words[-1]
    singulars = {last, last.removesuffix("s"), last.removesuffix("es"), last[:-3] + "y"}
    return not singulars.isdisjoint(_IDENTIFIER_WORDS.split())


def describe_categories(
    name: str, names_by_level: Mapping[int, str], category_type: str, origin: str
) -> FeatureType:
    """Return the type of a category. Names that several levels share get the level as a suffix."""
    counts = Counter(names_by_level.values())
    names = tuple(
        text if counts[text] == 1 else f"{text} ({level})" for level, text in names_by_level.items()
    )
    keywords = {"levels": tuple(names_by_level), "level_names": names}
    fact = Fact(name, f"categories: {format_truncated_list(names, 8)}", origin)
    return FeatureType(keywords | {"category_type": category_type}, fact)


def interpret_numbers(
    name: str,
    values: Collection[float],
    config: Config,
    path: str,
    evidence: str | None,
    stored_names: Mapping[int, str] | None = None,
) -> FeatureType:
    """Return the type of the numeric feature `name`, which is read from `path`.

    `values` are its distinct values. `evidence` is the origin of a reason to read them as
    categories, such as "metadata", or None if there is no reason.
    """
    declared = get_declared_type(config, name)
    if declared == "quantities" or not (declared or evidence) or not values:
        origin = config.origins[declared] if declared else "default"
        return FeatureType({}, Fact(name, "a quantity", origin))
    if problem := _find_code_problem(values):
        if declared:
            raise config.create_error("categories", f"lists '{name}', but {path} {problem}.")
        # Thresholds on ids mean nothing, so by default they are not searched.
        keywords = {"on_demand": True} if all(map(_is_code, values)) else {}
        return FeatureType(keywords, Fact(name, f"a quantity: it {problem}", "values"))
    names = {**(stored_names or {}), **config.categories.get(name, {})}
    names_by_level = {code: names.get(code) or str(code) for code in sorted(map(int, values))}
    origin = config.origins["categories"] if declared else str(evidence)
    return describe_categories(name, names_by_level, "codes", origin)


def _is_code(value: float) -> bool:
    return value % 1 == 0 and abs(value) <= 2**53


def _find_code_problem(values: Collection[float]) -> str | None:
    if (value := next((value for value in values if not _is_code(value)), None)) is not None:
        return f"holds {value:g}, which is not an integer code"
    if len(values) > MAX_CATEGORIES:
        return f"holds more than {MAX_CATEGORIES:,} distinct values, the limit for categories"
    return None


@dataclass(frozen=True)
class _DistinctValues:
    """Extracts the distinct values of one plane. Its repr is part of the scan's cache key."""

    plane: int

    def __call__(self, raster: Raster, block: Block) -> list[float]:
        values = np.unique(to_measurements(raster, block, np.float64)[self.plane : self.plane + 1])
        return values[~np.isnan(values)][: MAX_CATEGORIES + 1].tolist()


def interpret_layer(
    tiles: TileSet, name: str, role: str, plane: int, example: Raster
) -> FeatureType:
    """Return the type of a raster layer. Every tile is scanned for the codes of a category."""
    declared = get_declared_type(tiles.config, name)
    # Class names and palettes describe the first band only.
    has_own_metadata = role.startswith("layer:") and plane == 0 and declared != "quantities"
    has_names = has_own_metadata and bool(example.class_names)
    has_palette = has_own_metadata and any(
        colour != (colour & 0xFF) * 0x010101 for colour in example.palette.values()
    )
    evidence = "name" if is_identifier_name(name) else None
    evidence = "metadata" if has_names or has_palette else evidence
    values: Collection[float] = ()
    if declared == "categories" or (evidence and not declared):
        scan = tiles.scan(role, _DistinctValues(plane))
        values = scan.collect_while(lambda seen: _find_code_problem(seen) is None)
    names = _read_class_names(tiles, name, role) if has_names else {}
    return interpret_numbers(name, values, tiles.config, example.origin, evidence, names)


def _read_class_names(tiles: TileSet, name: str, role: str) -> dict[int, str]:
    tables = []
    for scene in tiles.scenes:
        with suppress(InputError):  # reported when the tile is indexed
            tables += [(r.origin, r.class_names) for r in WindowReader(scene).get_rasters(role)]
    return merge_code_names(tables, tiles.config.categories.get(name, {}), f"categories.{name}")


def merge_code_names(
    tables: Iterable[tuple[str, Mapping[int, str]]], declared_codes: Collection[int], section: str
) -> dict[int, str]:
    """Merge the (path, names) of a role's files, because each may list only the codes it holds."""
    entries: dict[int, tuple[str, str]] = {}
    for path, names in tables:
        for code, text in names.items():
            other_text, other_path = entries.setdefault(code, (text, path))
            if code not in declared_codes and fold_name(other_text) != fold_name(text):
                raise InterpretationError(
                    f"{path} names the code {code} {text!r}, but {other_path} names it "
                    f"{other_text!r}. Recode one file, or if they are the same category, name "
                    f"it under [{section}] in dataset.toml."
                )
    return {code: text for code, (text, _) in entries.items()}
