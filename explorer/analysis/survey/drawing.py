"""Draws a stratified random sample of a map's pixels."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.analysis.accuracy.area import SQUARE_METRES_PER_HECTARE, select_area_format
from explorer.analysis.reporting import BaseReport, ReportTable, to_jsonable
from explorer.analysis.survey.map_scan import MapScan, get_class_names, map_tiles, scan_map
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.formatting import format_count
from explorer.core.schema import locate_pixel_centres
from explorer.io.interpretation.codebook import Codebook
from explorer.io.sources.points import open_map
from explorer.io.sources.scenes import SceneSource, SceneTile
from explorer.io.writers.points import WGS84, transform_points, write_points
from explorer.stats import stratified_sampling

if TYPE_CHECKING:
    import pandas as pd

MAX_SAMPLE_SIZE = 100_000
DEFAULT_EXPECTED_ACCURACY = 0.7
DEFAULT_MIN_PER_STRATUM = 50


@dataclass(frozen=True, repr=False)
class PointSample(BaseReport):
    """The result of `draw_sample`.

    Attributes
    ----------
    points : pandas.DataFrame
        ``id``, ``stratum`` (the map's class code), and the pixel's centre ``x`` and ``y``. The
        order is random, so the first rows are a random sample too.
    crs : str
        The CRS of ``x`` and ``y``: the map's, or WGS 84 if its files have several.
    strata : pandas.DataFrame
        Indexed by class code: ``name``, ``pixels``, ``area_ha``, ``share`` and ``samples``.
    expected_standard_error : float
        The standard error of overall accuracy, if the map has the expected accuracy.
    seed : int
        The seed of the random generator.
    """

    points: pd.DataFrame
    crs: str
    strata: pd.DataFrame
    expected_standard_error: float
    seed: int

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the points with the fields ``id``, ``stratum`` and an empty ``truth``.

        Parameters
        ----------
        path : str or path
            A ``.gpkg`` or ``.fgb`` file, in `crs`; or a ``.geojson`` or ``.csv`` file, in WGS 84.
        overwrite : bool
            Whether to replace an existing file.
        """
        write_points(Path(path), self.points, self.crs, overwrite)

    def format_sentences(self) -> list[str]:
        return [
            f"Drew {format_count(len(self.points), 'point')} with seed {self.seed}. The standard "
            f"error of overall accuracy is expected to be {self.expected_standard_error:.4f}."
        ]

    def build_tables(self) -> list[ReportTable]:
        table = self.strata.dropna(axis="columns")
        formats = {
            "name": ("Class", ""),
            "pixels": ("Pixels", ","),
            "area_ha": ("Mapped area, ha", select_area_format(self.strata["area_ha"].to_numpy())),
            "share": ("Share", ".4f"),
            "samples": ("Points", ","),
        }
        rows = [
            [format(value, formats[name][1]) for name, value in row.items()]
            for row in table.to_dict("records")
        ]
        return [ReportTable("Strata", [formats[name][0] for name in table], rows)]

    def as_json(self) -> dict[str, Any]:
        return to_jsonable(
            {
                "samples": len(self.points),
                "seed": self.seed,
                "expected_standard_error": self.expected_standard_error,
                "strata": self.strata.reset_index().to_dict("records"),
            }
        )


def draw_sample(
    pred: str | PathLike[str],
    sample_size: int | None = None,
    *,
    target_standard_error: float | None = None,
    expected_accuracy: float | Mapping[Any, float] = DEFAULT_EXPECTED_ACCURACY,
    min_per_stratum: int = DEFAULT_MIN_PER_STRATUM,
    seed: int = 0,
    **options: Any,
) -> PointSample:
    """Draw a random sample of a map's pixels, stratified by its classes, to be labelled.

    The design follows Olofsson et al. (2014): each class gets a minimum number of points, and the
    others are allocated in proportion to area. Pixels are drawn without replacement.

    Parameters
    ----------
    pred : str or path
        A georeferenced raster, or a directory of them.
    sample_size : int, optional
        The number of points, at most 100,000. Give either this or `target_standard_error`.
    target_standard_error : float, optional
        The standard error of overall accuracy that the sample is sized for, such as 0.01.
    expected_accuracy : float or dict, default 0.7
        The anticipated user's accuracy: one value, or values by class code or name.
    min_per_stratum : int, default 50
        The minimum number of points in a class, unless `sample_size` or the class is too small.
    seed : int, default 0
        The same map, arguments and seed give the same points.
    **options
        Keywords of `open_dataset` that say how to read the map, such as `ignore` or `classes`.

    Returns
    -------
    PointSample
        Its `save` method writes the points. `estimate_map_area` takes them once labelled.

    Raises
    ------
    InputError
        If an argument is out of range, or the map is unreadable or not georeferenced.
    """
    import pandas as pd

    _check_arguments(sample_size, target_standard_error, min_per_stratum, seed)
    source = open_map(pred, **options)
    scan = scan_map(source, has_points=False)
    pixel_counts, proportions = scan.pixel_counts.sum(axis=0), scan.proportions
    names = dict(
        zip(scan.codes.tolist(), get_class_names(source, scan.codes.tolist()), strict=True)
    )
    accuracies = _parse_expected_accuracy(expected_accuracy, names)
    limits = proportions, pixel_counts, min_per_stratum
    if target_standard_error:
        sample_size = stratified_sampling.find_sample_size(
            target_standard_error, accuracies, *limits
        )
    # A stratum needs two points for its variance.
    min_size = int(np.minimum(pixel_counts, 2).sum())
    max_size = min(int(pixel_counts.sum()), MAX_SAMPLE_SIZE)
    if sample_size is None or not min_size <= sample_size <= max_size:
        cause = f" for target_standard_error={target_standard_error}" * bool(target_standard_error)
        raise InputError(
            f"Invalid sample size{cause}: expected {min_size:,} to {max_size:,} for the "
            f"{len(names)} classes and {pixel_counts.sum():,} pixels of {source.location}, got "
            f"{sample_size:,}."
        )
    sample_counts = stratified_sampling.allocate_sample(sample_size, *limits)
    rng = np.random.default_rng(seed)
    coordinates, crs = _draw_pixels(source, scan, sample_counts, rng)
    order = rng.permutation(sample_size)
    points = {"id": np.arange(sample_size) + 1, "stratum": scan.codes.repeat(sample_counts)[order]}
    strata = {
        "name": list(names.values()),
        "pixels": pixel_counts,
        "area_ha": scan.areas / SQUARE_METRES_PER_HECTARE,
        "share": proportions,
        "samples": sample_counts,
    }
    return PointSample(
        pd.DataFrame(points | {"x": coordinates[order, 0], "y": coordinates[order, 1]}),
        crs,
        pd.DataFrame(strata, index=pd.Index(scan.codes, name="stratum")),
        stratified_sampling.compute_expected_standard_error(sample_counts, proportions, accuracies),
        seed,
    )


def _check_arguments(
    sample_size: int | None, standard_error: float | None, min_per_stratum: int, seed: int
) -> None:
    if (sample_size is None) == (standard_error is None):
        raise InputError("Give either --sample-size or --target-standard-error.")
    if standard_error is not None and not 1e-4 <= standard_error < 0.5:
        raise InputError(
            "Invalid target_standard_error: expected a proportion from 0.0001 to 0.5, such as "
            f"0.01, got {standard_error}."
        )
    minima = {"sample_size": 1, "min_per_stratum": 2, "seed": 0}
    for name, value in zip(minima, (sample_size, min_per_stratum, seed), strict=True):
        if value is not None and not (
            isinstance(value, int | np.integer) and value >= minima[name]
        ):
            raise InputError(
                f"Invalid {name}: expected an integer of at least {minima[name]}, got {value!r}."
            )


def _parse_expected_accuracy(
    expected: float | Mapping[Any, float], names: dict[int, str]
) -> np.ndarray:
    """Return the expected user's accuracy of each class in `names`."""
    by_class = expected if isinstance(expected, Mapping) else dict.fromkeys(names, expected)
    accuracies = dict.fromkeys(map(float, names), DEFAULT_EXPECTED_ACCURACY)
    for key, value in by_class.items():
        if (code := Codebook(names).find_code(str(key))) is None or code not in accuracies:
            problem = format_unknown_name("class", key, names.values())
            raise InputError(f"Invalid expected_accuracy. {problem}")
        if isinstance(value, str) or not 0 < value < 1:
            raise InputError(
                f"Invalid expected_accuracy: expected a number between 0 and 1, got {value!r}."
            )
        accuracies[code] = value
    return np.array(list(accuracies.values()))


def _draw_pixels(
    source: SceneSource, scan: MapScan, sample_counts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """Return the (x, y) of the drawn pixels, ordered by stratum, and their CRS."""
    tile_parts, rank_parts = [], []
    for tile_counts, count in zip(scan.pixel_counts.T, sample_counts, strict=True):
        stops = tile_counts.cumsum()
        class_ranks = rng.choice(stops[-1], count, replace=False)
        tile_parts.append(np.searchsorted(stops, class_ranks, "right"))
        rank_parts.append(class_ranks - (stops - tile_counts)[tile_parts[-1]])
    # A point is the pixel of a given rank among those of its class in its tile.
    codes, ranks = scan.codes.repeat(sample_counts), np.concatenate(rank_parts)
    points_by_tile: dict[str, list[int]] = {}
    for point, tile_index in enumerate(np.concatenate(tile_parts).tolist()):
        points_by_tile.setdefault(source.tiles[tile_index], []).append(point)
    crs, *other_crs = {grid.crs for grid in source.grids.values()}
    crs = WGS84 if other_crs else crs

    def locate_points(tile: SceneTile) -> np.ndarray:
        points, pred = np.array(points_by_tile[tile.name]), tile.read_exclusive_pred()
        pixels, grid = np.empty_like(points), tile.footprint
        assert grid is not None
        for code in np.unique(codes[points]).tolist():
            is_class = codes[points] == code
            pixels[is_class] = np.flatnonzero(pred == code)[ranks[points[is_class]]]
        rows, columns = np.divmod(pixels, pred.shape[1])
        centres = np.column_stack(locate_pixel_centres(grid.transform, rows, columns))
        return transform_points(centres, grid.crs, crs) if other_crs else centres

    coordinates = np.empty((len(codes), 2))
    results = map_tiles("Locating the points", locate_points, source, list(points_by_tile))
    for points, centres in zip(points_by_tile.values(), results, strict=True):
        coordinates[points] = centres
    return coordinates, crs
