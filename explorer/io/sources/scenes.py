"""A model's tiles as windows of scenes."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from explorer.core.errors import InputError, InterpretationError
from explorer.core.labels import NO_LABEL, FractionalLabelsError
from explorer.core.scene import Block, Raster, Scene
from explorer.core.schema import Footprint
from explorer.core.source import POLYGON_LAYER, Source, TileLocation
from explorer.core.tile import Tile
from explorer.io.backends.base import SceneSet
from explorer.io.backends.native import NativeScene, check_shapes
from explorer.io.config.loading import assign_groups, check_config_usage
from explorer.io.formats.sidecars import sign_file
from explorer.io.interpretation import codes, scores
from explorer.io.interpretation.binary_labels import verify_binary_encoding
from explorer.io.interpretation.decoder import LabelDecoder, order_bands
from explorer.io.interpretation.scanning import TileSet, TileWindows, WindowReader
from explorer.io.interpretation.scenes import (
    Interpretation,
    InterpretedModel,
    check_scene_overlap,
    interpret_scenes,
)
from explorer.io.interpretation.values import has_wide_integers, to_measurements
from explorer.io.pairing.alignment import read_aligned
from explorer.io.pairing.mosaic import Mosaic, assign_series, find_overlaps


def build_scene_sources(scene_sets: Sequence[SceneSet]) -> list[SceneSource]:
    models = interpret_scenes([TileSet(scene_set) for scene_set in scene_sets])
    return [_build_source(model, [scene_set.model for scene_set in scene_sets]) for model in models]


def _build_source(model: InterpretedModel, model_names: Sequence[str]) -> SceneSource:
    tiles, interpretation, labels = model.tiles, model.interpretation, model.labels
    scene_set, config, probabilities = tiles.scene_set, tiles.config, interpretation.probabilities
    facts = [
        (fact.name, fact.value) for description in model.descriptions for fact in description.facts
    ]
    has_separate_predictions = (
        scene_set.has_separate_predictions or "pred" not in interpretation.shared_roles
    )
    series = assign_series(model.grids, has_separate_predictions)
    overlaps = find_overlaps(model.grids, series) if len(model.grids) > 1 else {}
    ranks = {name: rank for rank, name in enumerate(scene_set.scenes)}
    layer_metadata = model.layer_metadata
    polygon_metadata = {
        "label": "Polygon id",
        "on_demand": True,
        **layer_metadata.get(POLYGON_LAYER, {}),
    }
    source = SceneSource(
        model=scene_set.model,
        tiles=list(tiles.windows),
        schema=interpretation.schema,
        identity=scene_set.identity
        and f"{scene_set.identity}:{config.cache_key}:{interpretation}:{facts}",
        location=scene_set.location,
        classes=labels.classes | config.classes,
        class_names=labels.class_names,
        colours=labels.class_colours,
        prob_classes=scores.get_merged_codes(probabilities.codes)
        if probabilities and probabilities.codes
        else None,
        descriptions=model.descriptions,
        declared_options=config.declared_options,
        notes=[
            *scene_set.notes,
            *model.notes,
            *check_config_usage(config, interpretation.schema, model_names),
        ],
        skipped=tiles.skipped,
        groups=assign_groups(config, list(tiles.windows)),
        layer_metadata={**layer_metadata, POLYGON_LAYER: polygon_metadata},
        synthetic=scene_set.is_synthetic,
        tiled_from_scenes=not scene_set.is_native,
        scenes=dict(scene_set.scenes),
        windows=tiles.windows,
        grids=model.grids,
        series=series,
        overlaps={
            name: [(other, ranks[other] < ranks[name]) for other in others]
            for name, others in overlaps.items()
        },
        interpretation=interpretation,
    )
    if overlaps:
        source.notes.append(
            f"{len(overlaps):,} chips overlap others. Each ground pixel is counted in one chip, "
            "and ignored in the rest."
        )
    return source


@dataclass(eq=False, kw_only=True)
class SceneSource(Source):
    scenes: dict[str, Scene]
    """Those of skipped tiles included."""
    windows: TileWindows
    interpretation: Interpretation
    grids: dict[str, Footprint] = field(default_factory=dict)
    """The grid of each georeferenced scene."""
    series: dict[str, Hashable] = field(default_factory=dict)
    """The `TileLocation.series` of each georeferenced scene."""
    overlaps: dict[str, list[tuple[str, bool]]] = field(default_factory=dict)
    """The scenes that overlap each scene, each with whether it comes earlier."""

    def open_tile(self, tile: str) -> SceneTile:
        reader = WindowReader(*self.windows[tile])
        check_shapes({"gt": reader.window.shape}, reader.base.origin)
        if reader.window.clip(reader.base.shape) != reader.window:
            raise InputError(f"{reader.base.origin}: has changed size since it was opened.")
        if isinstance(reader.scene, NativeScene) and reader.scene.imagery_scene is None:
            self._check_native_shapes(reader)
        return SceneTile(tile, self, reader)

    def _check_native_shapes(self, reader: WindowReader) -> None:
        band_count, date_count = len(self.schema.bands), len(self.schema.dates)
        for role, count in (("image", band_count * date_count), ("clouds", date_count)):
            for raster in reader.get_rasters(role) if count else ():
                if (raster.count, raster.date_count) != (count, date_count):
                    raise InputError(
                        f"{raster.origin} has {raster.count // raster.date_count} bands and "
                        f"{raster.date_count} dates, but the other arrays have {band_count} bands "
                        f"and {date_count} dates."
                    )

    def get_fingerprint(self, tile: str) -> str:
        return self.get_fingerprints([tile])[0]

    def get_fingerprints(self, tiles: Sequence[str]) -> list[str]:
        sign, fingerprints = cache(sign_file), []  # the tiles of a scene share its files
        for scene, window in map(self.windows.__getitem__, tiles):
            fingerprint = f"{window and tuple(window)};{scene.get_signature(window, sign)}"
            for name, _ in self.overlaps.get(scene.name, ()):
                fingerprint += f"|{self.scenes[name].get_signature(None, sign)}"
            fingerprints.append(fingerprint)
        return fingerprints

    def get_footprint(self, tile: str) -> Footprint | None:
        scene, window = self.windows[tile]
        grid = self.grids.get(scene.name)
        return grid.crop(*window) if grid and window else grid

    def locate_tile(self, tile: str) -> TileLocation:
        scene, window = self.windows[tile]
        offset = (window.row, window.column) if window else (0, 0)
        name = scene.name
        return TileLocation(name, self.grids.get(name), offset, self.series.get(name))

    def get_position(self, tile: str) -> Footprint | None:
        scene, window = self.windows[tile]
        if (footprint := self.get_footprint(tile)) or window is None:
            return footprint
        return Footprint(scene.name, (1, 0, window.column, 0, -1, -window.row), window.shape)

    def get_tile_shape(self, tile: str) -> tuple[int, ...] | None:
        scene, window = self.windows.get(tile) or (self.scenes[tile], None)
        with suppress(InputError):
            return (window or scene.open_base()).shape
        return None

    def verify_codes(self, tiles: Sequence[str], cells: np.ndarray, ignored: np.ndarray) -> None:
        truth_codes, pred_codes = (set(cells[:, side].tolist()) - {NO_LABEL} for side in (1, 2))
        if truth_codes | pred_codes <= {0, 1}:
            verify_binary_encoding(self.interpretation, self.windows, tiles, cells, ignored)
        pred, probabilities = self.interpretation.pred, self.interpretation.probabilities
        origin = next(
            (description.path for description in self.descriptions if description.role == "pred"),
            self.location,
        )
        if pred.band is None and probabilities and probabilities.codes and pred.scores:
            scored = {pred.mapping.recode.get(code, code) for code in pred.scores.codes or ()}
            if not ("prob_classes" in self.declared_options or scored.issuperset(truth_codes)):
                raise codes.create_plane_error(origin, len(pred.scores.codes or ()), truth_codes)
        elif pred.is_inferred and not pred.colours:
            classes = {*truth_codes, *self.classes, *self.class_names}
            if codes.is_implausible_as_labels(classes, pred_codes):
                origin = self._find_file(max(set(pred_codes) - classes)) or origin
                raise codes.create_pred_type_error(origin, len(classes), len(pred_codes))

    def _find_file(self, pred_code: int) -> str | None:
        for name in self.tiles:
            with suppress(InputError):
                if pred_code in (tile := self.open_tile(name)).pred:
                    return tile.reader.get_rasters("pred")[0].origin
        return None


class SceneTile(Tile):
    def __init__(self, name: str, source: SceneSource, reader: WindowReader) -> None:
        super().__init__((name,), source.schema)
        self.reader, self._source, self._interpretation = reader, source, source.interpretation

    @property
    def origin(self) -> str:
        return getattr(self.reader.scene, "path", self.reader.base.origin)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.reader.window.shape

    @property
    def footprint(self) -> Footprint | None:
        return self._source.get_footprint(self.name)

    @property
    def outside_count(self) -> int:  # type: ignore[override]
        return self._truth_and_outside_count[1]

    def read_truth(self) -> np.ndarray:
        return self._truth_and_outside_count[0]

    def read_pred(self) -> np.ndarray:
        if not self.reader.get_rasters("pred"):
            return np.full(self.shape, NO_LABEL, np.int32)
        if self._interpretation.pred.scores:
            self._verify_scale(self._interpretation.pred.scores, "pred")
        return self._decode(self._interpretation.pred)

    def read_exclusive_pred(self) -> np.ndarray:
        """Return `pred` without the pixels that an earlier, overlapping chip also predicts."""
        pred, decoder = self.pred, self._interpretation.pred
        for name, is_earlier in self._source.overlaps.get(self.reader.scene.name, ()):
            if is_earlier:
                rasters = self._source.scenes[name].open_layers().get("pred", ())
                pred = np.where(self._has_code(rasters, decoder), NO_LABEL, pred)
        return pred

    def read_spectral(self) -> np.ndarray | None:
        has_imagery = self.schema.bands and self._has_rasters("image")
        return self._interpretation.imagery.read_spectral(self.reader) if has_imagery else None

    def read_rgb(self) -> np.ndarray | None:
        imagery = self._interpretation.imagery
        return imagery.read_rgb(self.reader) if self.schema.rgb or imagery.is_native else None

    def read_clouds(self) -> np.ndarray | None:
        return self._cloud_masks[0]

    def read_unobserved(self) -> np.ndarray | None:
        return self._cloud_masks[1] if self.schema.may_be_unobserved else None

    def read_prob(self) -> np.ndarray | None:
        probabilities = self._interpretation.probabilities
        if not self.schema.prob or probabilities is None or (prob := self._probabilities) is None:
            return None
        if probabilities.codes:
            return scores.merge_planes(prob, probabilities.codes)
        origin = self.reader.get_rasters(probabilities.role)[0].origin
        scores.check_plane_order(prob, None, self.pred, origin, min_count=10)
        return prob

    def read_confidence(self) -> np.ndarray | None:
        if not self._has_rasters("confidence"):
            prob = self.prob if self.schema.prob else self._probabilities
            return None if prob is None else prob.max(axis=0)
        raster, block = self._read_first("confidence")
        if not scores.are_probabilities(values := to_measurements(raster, block)[0]):
            raise InterpretationError(
                f"{raster.origin}: holds confidences that are not between 0 and 1. Tag the file "
                "with its scale, or give it as a --layer."
            )
        return values

    def read_layer(self, name: str) -> np.ndarray | None:
        layer = self._interpretation.layers[name]
        if not self._has_rasters(layer.role):
            return None
        raster, block = self._read_first(layer.role)
        values = to_measurements(
            raster, block, np.float64 if layer.has_wide_integers else np.float32
        )
        is_unexpected = not layer.has_wide_integers and raster.dtype.name != layer.dtype
        if is_unexpected and has_wide_integers(to_measurements(raster, block, np.float64)):
            raise InterpretationError(
                f"{raster.origin}: holds integers above 2**24, but the other files of '{name}' are "
                f"{layer.dtype}. Save them all as {raster.dtype}."
            )
        values = order_bands(raster, Block(values), layer.band_names).values
        return values[layer.plane] if layer.plane < raster.count else None

    @cached_property
    def _truth_and_outside_count(self) -> tuple[np.ndarray, int]:
        truth = self._decode(self._interpretation.truth)
        outside = self._read_first("pred")[1].outside if self.reader.get_rasters("pred") else None
        if self.reader.scene.name in self._source.overlaps:
            truth[self._find_duplicates(truth, outside)] = NO_LABEL
        if outside is None:
            return truth, 0
        outside_count = int(np.count_nonzero(truth[outside] != NO_LABEL))
        truth[outside] = NO_LABEL
        return truth, outside_count

    def _find_duplicates(self, truth: np.ndarray, outside: np.ndarray | None) -> np.ndarray:
        """A ground pixel belongs to the first chip that labels and predicts it, else to the first
        that labels it."""
        is_duplicate, is_predicted = np.zeros(self.shape, bool), self.pred != NO_LABEL
        is_complete = is_predicted[truth != NO_LABEL].all()
        for name, is_earlier in self._source.overlaps[self.reader.scene.name]:
            if is_earlier or not is_complete:
                with suppress(InputError):  # an unreadable chip is skipped, so it owns no pixel
                    layers = self._source.scenes[name].open_layers()
                    has_label, has_pred = (
                        self._has_code(layers.get(decoder.role, ()), decoder)
                        for decoder in (self._interpretation.truth, self._interpretation.pred)
                    )
                    is_better = has_pred | ~is_predicted if is_earlier else has_pred & ~is_predicted
                    is_duplicate |= has_label & is_better
        return is_duplicate

    def _has_code(self, rasters: Sequence[Raster], decoder: LabelDecoder) -> np.ndarray:
        for raster in rasters:
            return (
                decoder.decode(raster, read_aligned(raster, self.reader.base, self.reader.window))
                != NO_LABEL
            )
        return np.zeros(self.shape, bool)

    @cached_property
    def _cloud_masks(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        imagery = self._interpretation.imagery
        if not self.schema.clouds or not (self._has_rasters("clouds") or not imagery.is_native):
            return None, None
        clouds, unobserved = imagery.read_clouds(self.reader)
        # QA60 has no fill value: beyond the swath it is 0, as for a clear pixel.
        is_qa60 = imagery.clouds is not None and imagery.clouds.mask_type == "qa60"
        if is_qa60 and unobserved is not None and self.spectral is not None:
            unobserved = unobserved | (np.isnan(self.spectral).all(axis=0) & ~clouds)
        return clouds, unobserved

    @cached_property
    def _probabilities(self) -> np.ndarray | None:
        probabilities = self._interpretation.probabilities
        if probabilities is None or not self._has_rasters(probabilities.role):
            return None
        self._verify_scale(probabilities.decoder, probabilities.role)
        raster, block = self._read_first(probabilities.role)
        stored = probabilities.decoder.read_scores(
            raster, order_bands(raster, block, probabilities.band_names)
        )
        prob = probabilities.decoder.to_probabilities(stored, raster.origin)
        return prob[1:] if probabilities.is_confidence_only and len(stored) == 1 else prob

    def _verify_scale(self, decoder: scores.ScoreDecoder, role: str) -> None:
        if decoder.scale.others:
            raster, block = self._read_first(role)
            values = decoder.read_scores(raster, block)[0]
            truth = self._decode(self._interpretation.truth)
            is_valid = np.isfinite(values) & (truth != NO_LABEL)
            is_positive = truth[is_valid] > truth[is_valid].min(initial=-(NO_LABEL + 1))
            decoder.scale.verify(values[is_valid], raster.origin, "score", is_positive)

    def _has_rasters(self, role: str) -> bool:
        if role not in self._interpretation.shared_roles and role not in ("truth", "pred"):
            check_scene_overlap(self.reader, role)
        return bool(self.reader.get_rasters(role))

    def _decode(self, decoder: LabelDecoder) -> np.ndarray:
        raster, block = self._read_first(decoder.role)
        try:
            if not (decoder.colours and isinstance(raster, Mosaic)):
                return decoder.decode(raster, block)
            labels = np.full(self.shape, NO_LABEL, np.int32)  # each chip has its own palette
            for chip, block, slices in raster.iter_blocks(self.reader.window):
                chip_labels = decoder.decode(chip, block)
                np.copyto(labels[slices], chip_labels, where=chip_labels != NO_LABEL)
            return labels
        except FractionalLabelsError as error:
            if self._interpretation.imagery.is_native:
                raise
            raise InterpretationError(
                f"{error} The other files hold class codes. If they all hold scores, give "
                f"--{decoder.role}-type scores."
            ) from None

    def _read_first(self, role: str) -> tuple[Raster, Block]:
        def is_valid(raster: Raster, block: Block) -> np.ndarray:
            if role == "pred":
                return self._interpretation.pred.decode(raster, block) != NO_LABEL
            return np.nan_to_num(to_measurements(raster, block)).any(axis=0)

        raster = self.reader.get_rasters(role)[0]
        test = is_valid if role in ("pred", "prob") else None
        return raster, self.get_or_compute(("block", role), lambda: self.reader.read(raster, test))
