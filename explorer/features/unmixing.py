"""Linear spectral unmixing: endmember fractions, purity (the largest fraction) and residual."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from math import ceil
from threading import Lock

import numpy as np

from explorer.core.cloud_masks import get_not_clear_mask
from explorer.core.errors import InputError
from explorer.core.feature import Feature, FeatureContext, UnavailableFeature
from explorer.core.tile import Tile
from explorer.features._spectra import compute_mean_spectra
from explorer.features.probability import FRACTION_BIN_EDGES
from explorer.features.spectral import get_non_reflectance_reason

DEFAULT_PREFIX = "unmixing"
_SAMPLE_TILE_COUNT = 16
_MAX_PIXELS_PER_TILE = 2_000
_INTERIOR_DEPTH = 2
_MIN_PIXEL_COUNT = 20
_CUSTOM_NAME_PATTERN = re.compile(r"mix_[0-9a-f]{6}_(purity|residual|fraction_\d+)")


@dataclass(frozen=True, eq=False)
class Endmembers:
    """Named spectra of shape (endmembers, bands), in data units. Rows with NaN are unused."""

    names: tuple[str, ...]
    spectra: np.ndarray

    @property
    def valid_mask(self) -> np.ndarray:
        return np.isfinite(self.spectra).all(axis=1)

    @property
    def validation_error(self) -> str | None:
        """The reason that the fractions are not identifiable, or None."""
        spectra = self.spectra[self.valid_mask]
        if reason := _check_endmember_count(*spectra.shape):
            return reason
        if np.linalg.matrix_rank(spectra[1:] - spectra[0], rtol=1e-6) < len(spectra) - 1:
            return "one endmember repeats or is a mixture of others, so fractions are not unique"
        return None

    def unmix_tile(self, tile: Tile) -> tuple[np.ndarray, np.ndarray] | None:
        """Return fractions (endmembers, H, W) and the residual (H, W) of the clear-sky means."""
        from explorer.imaging.unmixing import unmix_spectra

        if self.validation_error or (spectra := compute_mean_spectra(tile)) is None:
            return None
        fractions = np.full((len(self.names), *spectra.shape[1:]), np.nan, np.float32)
        fractions[self.valid_mask], residual = unmix_spectra(spectra, self.spectra[self.valid_mask])
        return fractions, residual


def create_features(context: FeatureContext) -> Iterator[Feature | UnavailableFeature]:
    legend, source = context.legend, context.source
    band_count = len(source.schema.bands)
    if reason := get_unavailable_reason(context) or _check_endmember_count(len(legend), band_count):
        yield UnavailableFeature((f"{DEFAULT_PREFIX}_purity", f"{DEFAULT_PREFIX}_residual"), reason)
        return
    # Every tile's values depend on the endmembers, and so on the other tiles.
    version = compute_sha256(legend.codes, source.get_fingerprints(context.tiles))
    labels = dict(zip(legend.codes, legend.labels, strict=True))
    yield from create_unmixing_features(DEFAULT_PREFIX, labels, _LazyEndmembers(context), version)


def create_features_from_name(name: str, context: FeatureContext) -> Iterator[UnavailableFeature]:
    if _CUSTOM_NAME_PATTERN.fullmatch(name):
        yield UnavailableFeature(
            (name,),
            "its endmembers were chosen in another session, or for another model. Choose the same "
            "CSV or selection on the Context tab, and the name works again",
        )


def get_unavailable_reason(context: FeatureContext) -> str | None:
    schema = context.source.schema
    if not (schema.spatial and schema.bands):
        return "the tiles have no spectral bands"
    return get_non_reflectance_reason(context)


def _check_endmember_count(endmember_count: int, band_count: int) -> str | None:
    if endmember_count < 2:
        return "unmixing needs at least two endmembers"
    if endmember_count > band_count + 1:
        return (
            f"{band_count} band(s) can tell at most {band_count + 1} endmembers apart, "
            f"not {endmember_count}"
        )
    return None


def compute_sha256(*tile_samples: object) -> str:
    return sha256(repr(tile_samples).encode()).hexdigest()


@dataclass(frozen=True)
class UnmixingFunction:
    """A `Feature.compute` callable that also exposes its endmembers."""

    get_endmembers: Callable[[], Endmembers]
    select_output: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def __call__(self, tile: Tile) -> np.ndarray | None:
        endmembers = self.get_endmembers()
        result = tile.get_or_compute(endmembers, lambda: endmembers.unmix_tile(tile))
        return None if result is None else self.select_output(*result)


def create_unmixing_features(
    prefix: str, labels: dict[int, str], get_endmembers: Callable[[], Endmembers], version: str
) -> Iterator[Feature]:
    """Yield `<prefix>_purity`, `<prefix>_residual` and a `<prefix>_fraction_<key>` per label."""
    is_default = prefix == DEFAULT_PREFIX

    def create_feature(name: str, label: str, select_output: Callable[..., np.ndarray]) -> Feature:
        return Feature(
            f"{prefix}_{name}",
            label if is_default else f"{label}, {prefix}",
            "Context",
            UnmixingFunction(get_endmembers, select_output),
            edges=None if name == "residual" else FRACTION_BIN_EDGES,
            on_demand=not is_default or name.startswith("fraction"),
            version=f"1:{version}",
        )

    yield create_feature(
        "purity", "Unmixing purity", lambda fractions, _: np.fmax.reduce(fractions)
    )
    yield create_feature("residual", "Unmixing residual", lambda _, residual: residual)
    for index, (key, label) in enumerate(labels.items()):
        name = f"fraction_{key}".replace("-", "minus_")
        yield create_feature(
            name, f"Fraction of {label}", lambda fractions, _, index=index: fractions[index]
        )


class _LazyEndmembers:
    """Estimates the class endmembers once, on first use or when pickled. Thread-safe."""

    def __init__(self, context: FeatureContext) -> None:
        self._context, self._lock = context, Lock()
        self._endmembers: Endmembers | None = None

    def __call__(self) -> Endmembers:
        with self._lock:
            self._endmembers = self._endmembers or estimate_interior_endmembers(self._context)
            return self._endmembers

    def __getstate__(self) -> Endmembers:
        return self()

    def __setstate__(self, endmembers: Endmembers) -> None:
        self._endmembers, self._lock = endmembers, Lock()


def estimate_interior_endmembers(context: FeatureContext) -> Endmembers:
    """Estimate each class's median spectrum over the less cloudy half of its interior pixels.

    A sample of tiles is read first, then further tiles only for classes with no pixels yet. A
    class too thin to have an interior uses its innermost pixels.
    """
    samples: dict[int, list[np.ndarray]] = {code: [] for code in context.legend.codes}
    sampled_tiles = context.sample_tiles(_SAMPLE_TILE_COUNT)
    for index, name in enumerate(dict.fromkeys(sampled_tiles + context.tiles)):
        codes = [code for code, rows in samples.items() if index < len(sampled_tiles) or not rows]
        if not codes:
            break
        with suppress(InputError):
            tile = context.source.open_tile(name)
            for code in codes:
                if (rows := _sample_class_pixels(tile, code)) is not None:
                    samples[code].append(rows)
    spectra = np.full((len(samples), len(context.source.schema.bands)), np.nan)
    for index, tile_samples in enumerate(samples.values()):
        if tile_samples:
            rows = np.concatenate(tile_samples)
            min_depth = np.sort(rows[:, 0])[-min(_MIN_PIXEL_COUNT, len(rows))]
            rows = rows[rows[:, 0] >= min_depth]
            is_clear = rows[:, 1] <= np.median(rows[:, 1])
            spectra[index] = np.median(rows[is_clear, 2:], axis=0)
    return Endmembers(context.legend.labels, spectra)


def _sample_class_pixels(tile: Tile, code: int) -> np.ndarray | None:
    """Sample class `code` as rows of (depth, dates not clear, *spectrum), deepest first."""
    from scipy.ndimage import minimum_filter

    in_class = tile.truth == code
    if not in_class.any() or (spectra := compute_mean_spectra(tile)) is None:
        return None
    depth = np.sum(
        [minimum_filter(in_class, 2 * step + 3) for step in range(_INTERIOR_DEPTH)], axis=0
    )
    not_clear = get_not_clear_mask(tile)
    not_clear_counts = np.zeros(tile.shape) if not_clear is None else not_clear.sum(axis=0)
    is_valid = in_class & np.isfinite(spectra).all(axis=0)
    rows = np.column_stack([depth[is_valid], not_clear_counts[is_valid], spectra[:, is_valid].T])
    rows = rows[np.argsort(-rows[:, 0], kind="stable")]
    return rows[:: ceil(len(rows) / _MAX_PIXELS_PER_TILE)].copy() if len(rows) else None
