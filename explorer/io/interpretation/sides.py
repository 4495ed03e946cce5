"""Decides whether one truth or prediction holds class codes, colours or class scores."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from explorer.core.errors import InterpretationError
from explorer.core.scene import Raster
from explorer.io.backends.native import check_axis_length
from explorer.io.interpretation import colours, scores
from explorer.io.interpretation.codes import Side
from explorer.io.interpretation.decoder import order_bands
from explorer.io.interpretation.scanning import CodeExtractor, ScoreExtractor, TileSet
from explorer.io.interpretation.scores import BandScale, ScoreDecoder
from explorer.io.value_scan import ValueScan

_LABEL_BAND_NAMES = ("label", "labels", "class", "classification", "prediction", "pred")


class RasterSide(Side):
    """`type` is "labels", "colours", "scores", or "undecided" between the last two."""

    def __init__(self, tiles: TileSet, role: str) -> None:
        self.tiles, config, is_native = tiles, tiles.config, tiles.scene_set.is_native
        self.rasters = [raster for reader in tiles.sample for raster in reader.get_rasters(role)]
        self.raster = find_representative_raster(self.rasters) if self.rasters else None
        origin = self.raster.origin if self.raster else ""
        super().__init__(role, tiles.scene_set.model, config, origin, is_native=is_native)
        self.type: str | None = getattr(config, f"{role}_type")
        band_number = None if is_native else getattr(config, f"{role}_band")
        self.band: int | None = band_number and band_number - 1
        self.is_inferred = self.type is None and self.band is None
        key = f"{role}_band" if band_number else f"{role}_type"
        self.type_origin = config.origins.get(key, "values")
        self.scores: ScoreDecoder | None = None
        self.colour_table: dict[int, int] = {}
        self.colour_scan = tiles.scan(role, colours.ColourExtractor())
        if self.raster is None or self.raster.vector_layer:
            self.type, self.band = "labels", 0
        elif self.raster.count > 1:
            self._classify_bands(self.raster)
        else:
            self._classify_single_band(self.raster)

    def create_scan(self, use_scale_tags: bool = False) -> ValueScan:
        nodata = None if self.mapping.ignore is None else "none"
        return self.tiles.scan(self.role, CodeExtractor(self.band or 0, nodata, use_scale_tags))

    def get_palette(self) -> tuple[dict[int, int], str]:
        """Return the longest palette among the sampled files, and its file."""
        rasters = [r for r in self.rasters if r.dtype == np.uint8] or self.rasters[:1]
        palettes = [(dict(colours.get_class_palette(r)), r.origin) for r in rasters]
        return max(palettes, key=lambda pair: len(set(pair[0].values())), default=({}, ""))

    def _classify_single_band(self, raster: Raster) -> None:
        self.grey_level_count = raster.grey_level_count
        if self.type is None and any(map(_is_byte_rgb, self.rasters)):
            self.type = "colours"
        if self.type == "scores" or (self.type is None and self._holds_probabilities(raster)):
            self.type, self.band, self.plane_count = "scores", None, 2
            self.scores = create_score_decoder(self.tiles, self.role, raster, (0,))

    def _holds_probabilities(self, raster: Raster) -> bool:
        def are_binary(values: Collection[float]) -> bool:
            return all(value in (0, 1, 255) or (value < 0 and value % 1 == 0) for value in values)

        if self.role != "pred" or not (raster.dtype.kind == "f" or set(raster.scales) - {1}):
            return False
        if are_binary(values := self.create_scan(use_scale_tags=True).collect_while(are_binary)):
            return False
        if any(0 < value < 1 for value in values):  # one odd file must not decide for the others
            extract = CodeExtractor(use_scale_tags=True)
            values.update(*(extract(*pair) for pair in self.tiles.sample_blocks(self.role)))
        return scores.are_probabilities(np.array([v for v in values if not are_binary([v])]))

    def _classify_bands(self, raster: Raster) -> None:
        names = [(name or "").strip().lower() for name in raster.band_names]
        described = [index for index, name in enumerate(names) if name in _LABEL_BAND_NAMES]
        if self.band is None and len(described) == 1 and self.type != "colours":
            self.band, self.type_origin, self.is_inferred = described[0], "metadata", False
        if self.type == "colours" or (self.type == "labels" and self.band is None):
            return
        planes = tuple(index for index in range(raster.count) if index != self.band)
        sample = read_score_sample(self.tiles, self.role, raster, planes)
        if self.band is not None:
            self.type = "labels"
            has_scores = (
                self.role == "pred" and len(planes) > 1 and scores.find_constant_sum(sample)
            )
        else:
            self.type = self.type or self._infer_type(raster, sample)
            has_scores = self.type in ("scores", "undecided")
            self.plane_count = len(planes) * has_scores
        if has_scores:
            check_axis_length("classes", len(planes), raster.origin)
            self.scores = create_score_decoder(self.tiles, self.role, raster, planes, sample)

    def _infer_type(self, raster: Raster, sample: np.ndarray) -> str:
        values = sample[:, np.isfinite(sample).all(axis=0)]
        total = scores.find_constant_sum(values)
        if _is_byte_rgb(raster):
            if total == 1 or (total and raster.has_alpha and values[:3].any()):
                return "scores"
            return "undecided" if total and not raster.has_alpha else "colours"
        # Binary labels beside an empty band also add up to 1 wherever they are not 0.
        if total and (len(values) > 2 or values.size == sample.size or values.any(axis=1).all()):
            return "scores"
        has_fractions = (values % 1 != 0).any(axis=1)
        has_codes = ~has_fractions & (values > 1).any(axis=1)
        has_code_band = has_codes.any() and scores.are_probabilities(values[~has_codes])
        is_constant = values.size and not np.ptp(values.sum(axis=0)) and np.ptp(values.argmax(0))
        if (has_fractions[0] and not has_code_band) or is_constant:
            return "scores"
        is_binary = len(values) > 2 and set(np.unique(values)) == {0, 1}
        if has_fractions[0] or (is_binary and np.ptp(values, axis=0).any()):
            raise InterpretationError(
                f"{raster.origin}: its {raster.count} bands allow two readings. If each holds the "
                f"score of one class, give --{self.role}-type scores. If one holds the class "
                f"codes, give its number, such as --{self.role}-band {has_codes.argmax() + 1}."
            )
        return "labels"


def find_representative_raster(rasters: list[Raster]) -> Raster:
    """Return the first raster with the most common band count, so that an odd file stays odd."""
    counts = Counter(raster.count for raster in rasters)
    return max(rasters, key=lambda raster: counts[raster.count])


def read_score_sample(
    tiles: TileSet, role: str, raster: Raster, planes: tuple[int, ...]
) -> np.ndarray:
    """Return (planes, pixels) from a few tiles, with NaN at a pixel without scores."""
    decoder, names = ScoreDecoder(planes, raster.count), tuple(raster.band_names)
    samples = [np.zeros((len(planes), 0), np.float32)]
    for other, block in tiles.sample_blocks(role, 3 if raster.dtype.kind == "f" else 9):
        if other.count == raster.count:
            values = decoder.read_scores(other, order_bands(other, block, names))
            samples.append(values.reshape(len(planes), -1)[:, :: 1 + values.size // 2**20])
    return np.concatenate(samples, axis=1)


def create_score_decoder(
    tiles: TileSet,
    role: str,
    raster: Raster,
    planes: tuple[int, ...],
    sample: np.ndarray | None = None,
) -> ScoreDecoder:
    config = tiles.config
    if len(planes) > 1:
        sample = read_score_sample(tiles, role, raster, planes) if sample is None else sample
        scale = scores.infer_scale(sample, raster.dtype.kind != "f", config.score_type)
        is_inferred = config.score_type is None
        return ScoreDecoder(planes, raster.count, BandScale(scale, raster.origin * is_inferred))
    ignored = tuple(value for value in config.ignore or () if not 0 <= value <= 1)
    extractor = ScoreExtractor(0, ignored[-1] if ignored else None, use_scale_tags=True)
    band_scale, untagged = BandScale(config.score_scale or scores.LOGITS), None
    if not (config.score_scale or config.score_type == scores.LOGITS):
        band_scale, untagged = scores.infer_band_scale(tiles, role, extractor)
    nodata = ignored if untagged is None else (*ignored, untagged)
    return ScoreDecoder(planes, raster.count, band_scale, None, config.score_threshold, nodata)


def _is_byte_rgb(raster: Raster) -> bool:
    return raster.is_rgb and raster.dtype == np.uint8 and raster.count <= 3 + raster.has_alpha
