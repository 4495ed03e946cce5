"""The size and class composition of each pixel's superpixel."""

import re
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

from explorer.core.feature import Feature, FeatureContext, UnavailableFeature
from explorer.core.legend import Legend
from explorer.core.schema import Schema
from explorer.core.tile import Tile
from explorer.features._spectra import compute_mean_spectra
from explorer.features.probability import FRACTION_BIN_EDGES
from explorer.imaging.superpixels import ALGORITHMS, Superpixels
from explorer.stats.metrics import compute_ratio
from explorer.stats.segment_statistics import compute_class_histograms, find_majority_class

_MEASURES = ("purity", "size", "agreement", "vote", "best")
_NAME_PATTERN = re.compile(r"([a-z]+)_(\d{1,3})_(\d+)p(\d+)_[a-z]+", re.ASCII)


def create_features(context: FeatureContext) -> Iterator[Feature | UnavailableFeature]:
    if reason := get_unavailable_reason(context.source.schema):
        yield UnavailableFeature(tuple(get_feature_names(Superpixels()).values()), reason)
        return
    yield from create_superpixel_features(Superpixels(), context.legend)
    slic = Superpixels("slic")
    if find_spec("skimage"):
        yield from create_superpixel_features(slic, context.legend)
    else:
        yield UnavailableFeature(
            tuple(get_feature_names(slic).values()), "SLIC needs the 'baselines' extra"
        )


def create_features_from_name(
    name: str, context: FeatureContext
) -> Iterator[Feature | UnavailableFeature]:
    """Recreate features from the settings that `get_feature_names` encoded in `name`."""
    if not (match := _NAME_PATTERN.fullmatch(name)) or match[1] not in ALGORITHMS:
        return
    settings = Superpixels(match[1], int(match[2]), float(f"{match[3]}.{match[4]}"))
    if name not in get_feature_names(settings).values():
        return
    if reason := get_unavailable_reason(context.source.schema):
        yield UnavailableFeature((name,), reason)
    else:
        yield from create_superpixel_features(settings, context.legend)


def get_unavailable_reason(schema: Schema) -> str | None:
    if not schema.spatial:
        return "each image has one label, so there is nothing to segment"
    return None if schema.bands or schema.rgb else "the tiles have no imagery to segment"


def get_feature_names(settings: Superpixels) -> dict[str, str]:
    """Map each measure to its feature name.

    Examples are `superpixel_purity` (default settings), `slic_purity` and `snic_20_0p5_purity`.
    """
    prefix = "superpixel" if settings == Superpixels() else settings.algorithm
    if settings != Superpixels(settings.algorithm):
        prefix += f"_{settings.size}_{float(settings.compactness)}".replace(".", "p")
    return {measure: f"{prefix}_{measure}" for measure in _MEASURES}


def compute_segments(tile: Tile, settings: Superpixels) -> np.ndarray | None:
    """Segment the clear-sky means, or else the RGB image. Labels are not used."""

    def segment_tile() -> np.ndarray | None:
        channels = compute_mean_spectra(tile)
        if channels is None and tile.rgb is not None:
            channels = np.moveaxis(tile.rgb, -1, 0)
        return None if channels is None else settings.segment_image(channels)

    return tile.get_or_compute(settings, segment_tile)


def create_superpixel_features(settings: Superpixels, legend: Legend) -> list[Feature]:
    names, is_default = get_feature_names(settings), settings == Superpixels()

    def create_feature(measure: str, label: str, **kwargs: object) -> Feature:
        def compute_values(tile: Tile) -> np.ndarray | None:
            segments = compute_segments(tile, settings)
            return None if segments is None else _compute_measure(measure, tile, segments, legend)

        return Feature(
            names[measure],
            label if is_default else f"{label}, {settings}",
            "Context",
            compute_values,
            on_demand=not is_default or measure == "agreement",
            version=f"1:{settings!r}:{legend.codes}",
            **kwargs,  # type: ignore[arg-type]
        )

    class_kwargs = {"levels": legend.codes, "level_names": legend.labels, "focus": True}
    return [
        create_feature("purity", "Superpixel purity", edges=FRACTION_BIN_EDGES),
        create_feature("size", "Superpixel size", unit="px"),
        create_feature(
            "agreement", "Share of the superpixel predicted alike", edges=FRACTION_BIN_EDGES
        ),
        create_feature("vote", "Superpixel's commonest prediction", **class_kwargs),
        create_feature("best", "Superpixel's commonest true class", **class_kwargs),
    ]


def _compute_measure(measure: str, tile: Tile, segments: np.ndarray, legend: Legend) -> np.ndarray:
    if measure == "size":
        return np.bincount(segments.ravel())[segments]
    class_indices = legend.get_indices(tile.truth if measure in ("purity", "best") else tile.pred)
    counts = compute_class_histograms(segments, class_indices, len(legend))
    if measure == "purity":
        return compute_ratio(counts.max(axis=1), counts.sum(axis=1))[segments]
    if measure == "agreement":
        fractions = compute_ratio(counts, counts.sum(axis=1, keepdims=True))
        return np.pad(fractions, ((0, 0), (0, 1)), constant_values=np.nan)[segments, class_indices]
    return np.array([*legend.codes, np.nan])[find_majority_class(counts)][segments]
