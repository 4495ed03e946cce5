"""A `Source` whose predictions are those of another, corrected as each tile is read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING

import numpy as np

from explorer.analysis.improvement.corrections.definition import (
    Correction,
    get_class_planes,
    validate_correction,
)
from explorer.analysis.improvement.corrections.object_filter import ObjectFilter
from explorer.analysis.improvement.corrections.steps import (
    ClassWeighting,
    MajorityFilter,
    Step,
    Thresholding,
)
from explorer.core.scene_reader import SceneReader
from explorer.core.schema import Footprint
from explorer.core.source import Source, TileLocation
from explorer.core.tile import Tile

if TYPE_CHECKING:
    from explorer.engine.query_engine import QueryEngine

_CACHE_VERSION = 1


def create_derived_source(engine: QueryEngine, name: str, correction: Correction) -> DerivedSource:
    """Return the source of the model `name`. Raises InputError if `correction` does not apply."""
    validate_correction(engine, correction)
    base, codes = engine.source, np.array(engine.legend.codes, np.int32)
    key = f"derived {_CACHE_VERSION}:{engine.legend.codes}"
    attributes = {item.name: getattr(base, item.name) for item in fields(Source)}
    attributes |= {"model": name, "tiles": engine.tiles, "skipped": dict(engine.skipped)}
    attributes["identity"] = base.identity and f"{base.identity}:{key}:{correction}"
    source = DerivedSource(**attributes, base=base)

    def append_step(step: Step) -> DerivedSource:
        return replace(source, steps=(*source.steps, step))

    def create_reader() -> SceneReader:
        reader = engine.scene_reader
        return SceneReader(source, reader.layout, reader.fingerprints) if source.steps else reader

    if correction.class_weights:
        planes, weights = get_class_planes(engine), dict(correction.class_weights)
        plane_weights = np.array([weights.get(code, 1.0) for code in planes])
        plane_codes, indices = np.array(list(planes), np.int32), np.array(list(planes.values()))
        source = append_step(ClassWeighting(plane_codes, indices, plane_weights))
    if threshold := correction.score_threshold:
        (negative_code, _), (positive_code, plane) = get_class_planes(engine).items()
        source = append_step(Thresholding(negative_code, positive_code, plane, threshold))
    halo: float = 0
    if window_size := correction.majority_window_size:
        source = append_step(MajorityFilter(create_reader(), codes, window_size))
        halo = window_size // 2
    if min_size := correction.min_object_size:
        input_key = f"{key}:{replace(correction, min_object_size=None)}"
        step = ObjectFilter(create_reader(), engine.scene_cache, input_key, engine.legend, min_size)
        source, halo = append_step(step), math.inf
    if not halo:
        return source
    compute_key = engine.scene_cache.compute_halo_key
    return replace(
        source, halo_keys={tile: "".join(compute_key([tile], halo)) for tile in engine.tiles}
    )


@dataclass(eq=False, kw_only=True)
class DerivedSource(Source):
    base: Source
    steps: tuple[Step, ...] = ()
    halo_keys: dict[str, str] = field(default_factory=dict)
    """A digest, for each tile, of the other tiles that its prediction depends on."""

    @property
    def follows_probabilities(self) -> bool:
        """Whether no step has made the prediction differ from the most probable class."""
        if isinstance(self.base, DerivedSource) and not self.base.follows_probabilities:
            return False
        return all(isinstance(step, ClassWeighting) for step in self.steps)

    @property
    def original(self) -> Source:
        return self.base.original

    def correct_tile(self, tile: Tile) -> Tile:
        """Return the corrected version of a tile or batch of `base`."""
        for step in self.steps:
            tile = _DerivedTile(tile, step)
        return tile

    def open_tile(self, tile: str) -> Tile:
        return self.correct_tile(self.base.open_tile(tile))

    def open_batch(self, tiles: tuple[str, ...]) -> Tile:
        return self.correct_tile(self.base.open_batch(tiles))

    def iter_batches(self, tiles: Sequence[str]) -> Iterator[tuple[str, ...]]:
        return self.base.iter_batches(tiles)

    def get_fingerprint(self, tile: str) -> str:
        return self.get_fingerprints([tile])[0]

    def get_fingerprints(self, tiles: Sequence[str]) -> list[str]:
        pairs = zip(tiles, self.base.get_fingerprints(tiles), strict=True)
        return [fingerprint + self.halo_keys.get(tile, "") for tile, fingerprint in pairs]

    def get_tile_shape(self, tile: str) -> tuple[int, ...] | None:
        return self.base.get_tile_shape(tile)

    def get_footprint(self, tile: str) -> Footprint | None:
        return self.base.get_footprint(tile)

    def locate_tile(self, tile: str) -> TileLocation:
        return self.base.locate_tile(tile)

    def get_position(self, tile: str) -> Footprint | None:
        return self.base.get_position(tile)


class _DerivedTile(Tile):
    def __init__(self, base: Tile, step: Step) -> None:
        super().__init__(base.names, base.schema)
        self._base, self._step = base, step

    @property
    def origin(self) -> str:
        return self._base.origin

    @property
    def shape(self) -> tuple[int, ...]:
        return self._base.shape

    @property
    def footprint(self) -> Footprint | None:
        return self._base.footprint

    @property
    def outside_count(self) -> int:  # type: ignore[override]
        return self._base.outside_count

    def read_truth(self) -> np.ndarray:
        return self._base.truth

    def read_pred(self) -> np.ndarray:
        return self._step.predict(self._base)

    def read_spectral(self) -> np.ndarray | None:
        return self._base.spectral

    def read_clouds(self) -> np.ndarray | None:
        return self._base.clouds

    def read_unobserved(self) -> np.ndarray | None:
        return self._base.unobserved

    def read_rgb(self) -> np.ndarray | None:
        return self._base.rgb

    def read_prob(self) -> np.ndarray | None:
        prob = self._base.prob
        if prob is not None and isinstance(self._step, ClassWeighting):
            return self._step.weight_probabilities(prob)
        return prob

    def read_confidence(self) -> np.ndarray | None:
        if isinstance(self._step, ClassWeighting):
            return super().read_confidence()
        return self._base.confidence

    def read_layer(self, name: str) -> np.ndarray | None:
        return self._base.get_layer(name)
