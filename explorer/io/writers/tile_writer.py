"""`TileWriter`, which saves a validation loop's batches in the native layout."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np

from explorer.core.errors import InputError
from explorer.core.limits import MAX_CLASSES, create_class_limit_error
from explorer.core.scene import Block
from explorer.io.backends.native import LAYER_PREFIX, check_shapes
from explorer.io.config.loading import validate_options
from explorer.io.config.options import Config
from explorer.io.formats.batch import BatchSplitter, BatchTile
from explorer.io.formats.georeferencing import encode_georeferencing
from explorer.io.formats.ndarray import ArrayRaster
from explorer.io.interpretation import codes
from explorer.io.interpretation.scores import LOGITS, BandScale, ScoreDecoder, are_probabilities
from explorer.io.interpretation.stacks import RGB
from explorer.io.interpretation.values import find_distinct
from explorer.io.storage import is_url
from explorer.io.value_scan import ValueScan
from explorer.io.writers.native import to_stored_codes
from explorer.io.writers.run_directory import RunDirectory

_UNSUPPORTED_OPTIONS = {"truth_type", "pred_type", "truth_band", "pred_band", "paths"}


class TileWriter:
    """Save the batches of a validation loop as native tiles, with one batch in memory at a time.

    Each tile is written atomically, so an interrupted loop leaves only whole tiles. Use it in a
    ``with`` statement, or call `close`.

    Parameters
    ----------
    directory : str or Path
        The model's directory, which is created if necessary. One writer at a time may use it.
    overwrite : bool
        By default, a directory that holds tiles is refused. If True, all of them are replaced when
        the writer closes; if the loop fails, they are kept. Other files are never deleted.
    compress : bool
        Whether to deflate the arrays.
    **options
        Keywords of `open_dataset` that describe the values, such as `classes`, `ignore`,
        `prob_classes`, `score_type`, `bands` and `dates`. They are saved in ``dataset.toml``.

    Examples
    --------
    >>> import explorer
    >>> labels = np.array([[[0, 1], [1, 1]]])
    >>> logits = np.array([[[[2.5, -1], [0.5, -3]], [[-1, 4], [-2, 1]]]], np.float16)
    >>> with explorer.TileWriter("runs/epoch_10", classes=["Dry", "Flooded"]) as writer:
    ...     writer.write_batch(truth=labels, scores=logits, channel_axis=1)
    >>> explorer.open_dataset("runs/epoch_10").confusion().accuracy
    0.75
    """

    def __init__(
        self,
        directory: str | PathLike[str],
        *,
        overwrite: bool = False,
        compress: bool = False,
        **options: Any,
    ) -> None:
        if is_url(directory):
            raise InputError("TileWriter: 'directory' must be on a local or mounted disk.")
        options = {key: value for key, value in options.items() if value is not None}
        for key in options.keys() & _UNSUPPORTED_OPTIONS:
            raise InputError(f"TileWriter: '{key}' does not apply to native tiles.")
        self.directory = Path(directory).expanduser().absolute()
        self._run = RunDirectory(self.directory, validate_options(options, "TileWriter"), overwrite)
        self._splitter, self._lock, self._compress = BatchSplitter(), Lock(), compress
        self._decoder: ScoreDecoder | None = None
        self._is_started = self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        if error and (staging_directory := self._run.staging_directory):
            error.add_note(
                f"{self.directory} keeps the previous run. This run's tiles are in "
                f"{staging_directory} until the next run with overwrite=True."
            )
        self._close(should_commit=error is None)

    def close(self) -> None:
        """Finish the run. With ``overwrite=True``, its tiles now replace the previous run's."""
        self._close(should_commit=True)

    def write_batch(
        self,
        truth: Any,
        pred: Any = None,
        *,
        scores: Any = None,
        image: Any = None,
        clouds: Any = None,
        layers: Mapping[str, Any] | None = None,
        tile_names: Sequence[Any] | None = None,
        crs: Any = None,
        transforms: Any = None,
        channel_axis: int | None = None,
    ) -> None:
        """Save each of a batch's N images as a tile. An invalid batch writes nothing.

        Arrays may be NumPy arrays, or tensors on any device, with gradients or in half precision.
        An axis of classes, bands or dates may precede or follow (H, W). Every batch must have the
        same inputs, but N, H and W may vary.

        Parameters
        ----------
        truth, pred : array or tensor
            (N, H, W) class codes. Without `pred`, the prediction is the top class of `scores`.
        scores : array or tensor, optional
            (N, classes, H, W) logits or probabilities. One plane scores the second of two classes.
        image : array or tensor, optional
            (N, bands, H, W) or (N, bands, dates, H, W).
        clouds : array or tensor, optional
            (N, H, W) or (N, dates, H, W): 1 is cloudy, and NaN is not observed.
        layers : dict, optional
            (N, H, W) values by name, each of which becomes a feature.
        tile_names : sequence, optional
            N names that are unique in the run. By default ``tile_0000``, ``tile_0001``, ...
        crs : str, int, CRS or list of them, optional
            The coordinate reference system of all tiles, or of each.
        transforms : sequence or array, optional
            N `Affine` objects, or (N, 6) numbers in their order.
        channel_axis : {1, -1}, optional
            The axis of classes or bands; needed only if its length equals both H and W.

        Raises
        ------
        InputError
            If the inputs do not fit one another or the earlier batches, or cannot be written.
        """
        if pred is None and scores is None:
            raise InputError("Give the predictions too, as 'pred' or 'scores'.")
        inputs = {"truth": truth, "pred": pred, "scores": scores, "image": image, "clouds": clouds}
        with self._lock:
            if self._is_closed:
                raise InputError(f"{self.directory}: the TileWriter is closed.")
            tiles = self._splitter.split(inputs, layers, tile_names, crs, transforms, channel_axis)
            if not tiles:
                return
            config, decoder = self._run.config, None
            if scores is not None:
                decoder = _resolve_scores(tiles, config, self.directory.name, self._decoder)
            encoded_tiles = [_encode_tile(tile, config, decoder) for tile in tiles]
            for tile in tiles:
                self._run.check_name(tile.name)
            if not self._is_started:
                self._run.write_settings(_infer_options(tiles[0], config, decoder))
            for tile, arrays in zip(tiles, encoded_tiles, strict=True):
                self._run.write_tile(tile.name, arrays, self._compress)
                self._splitter.commit(tile)
                self._decoder, self._is_started = decoder, True

    def _close(self, should_commit: bool) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                try:
                    if should_commit:
                        self._run.commit()
                finally:
                    self._run.release()


def _resolve_scores(
    tiles: list[BatchTile], config: Config, model: str, decoder: ScoreDecoder | None
) -> ScoreDecoder:
    """Create the decoder from the first batch, and verify `decoder` on each later one."""
    first, origin = tiles[0].arrays["scores"], "'scores'"
    plane_count = len(first)
    if first.shape[1] > 1:
        raise InputError(f"A tile of 'scores' has shape {first.shape}, not (classes, H, W).")
    # Of several planes only the order matters here, so their scale is resolved on opening.
    has_logits = config.score_type == LOGITS
    if plane_count == 1 and not (has_logits or config.score_scale):
        has_logits = not all(are_probabilities(tile.arrays["scores"]) for tile in tiles)
        is_contradicted = config.score_type or (decoder and decoder.scale.value != LOGITS)
        if has_logits and (is_contradicted or first.dtype.kind != "f"):
            raise InputError(
                "'scores' holds values outside 0 to 1. If every batch holds logits, give "
                "TileWriter score_type='logits'. Otherwise scale them to probabilities."
            )
    values = {value for tile in tiles for value in find_distinct(tile.arrays["truth"])}
    to_stored_codes(np.array(list(values)), "'truth'")  # raises for fractions
    truth = codes.Side("truth", model, config, "'truth'", ValueScan(dict.fromkeys(values, "")))
    pred, class_count = codes.Side("pred", model, config, origin), max(plane_count, 2)
    declared_codes = codes.get_declared_plane_codes(config, class_count, origin)
    if decoder is None:
        candidates = [declared_codes] if declared_codes else []
        candidates = candidates or codes.resolve_plane_codes(class_count, pred, truth)
        if plane_count > 1:
            labels = (truth.mapping.to_class_codes(t.arrays["truth"], "'truth'") for t in tiles)
            top_planes = (tile.arrays["scores"][:, 0].argmax(axis=0) for tile in tiles)
            codes.check_plane_agreement(candidates, zip(labels, top_planes, strict=True), pred)
        scale = BandScale(LOGITS if has_logits else config.score_scale or 1)
        planes = tuple(range(plane_count))
        decoder = ScoreDecoder(planes, plane_count, scale, candidates[0], config.score_threshold)
    scored_codes = {pred.mapping.recode.get(code, code) for code in decoder.codes or ()}
    if not (declared_codes or truth.get_codes(values) <= scored_codes):
        raise InputError(
            f"'scores' has planes for the classes {sorted(scored_codes)}, but 'truth' holds "
            f"{min(truth.get_codes(values) - scored_codes):g}. Give TileWriter the code of each "
            "plane as 'prob_classes', or the values that are no class as 'ignore'."
        )
    return decoder


def _infer_options(tile: BatchTile, config: Config, decoder: ScoreDecoder | None) -> dict[str, Any]:
    """Return what the tiles' values alone would not tell a reader."""
    options: dict[str, Any] = {"bands": RGB} if tile.is_rgb else {}
    if decoder:
        options["prob_classes"] = decoder.codes
        options |= {"score_type": LOGITS} if decoder.scale.value == LOGITS else {}
    options = {key: value for key, value in options.items() if key not in config.origins}
    # The parent directory's dataset.toml may declare other types, for other files.
    return options | {key: "labels" for key in ("truth_type", "pred_type") if getattr(config, key)}


def _encode_tile(
    tile: BatchTile, config: Config, decoder: ScoreDecoder | None
) -> dict[str, np.ndarray]:
    """Return the arrays by native key. Values keep their dtype, except that float64 is narrowed."""
    inputs, origin = tile.arrays, f"Tile {tile.name!r}"
    arrays = {"gt": _encode_labels(inputs["truth"], config, f"{origin}: 'truth'")}
    if decoder:
        arrays["prob"] = _narrow_floats(inputs["scores"][:, 0])
    if decoder and "pred" not in inputs:
        raster = ArrayRaster(inputs["scores"], "'scores'", arrays["gt"].shape)
        scores = decoder.read_scores(raster, Block(inputs["scores"][:, 0]))
        pred, is_void = decoder.to_stored_codes(scores, raster.origin)
        pred = np.where(is_void, np.nan, pred) if is_void.any() else pred
    elif (pred := inputs["pred"][0, 0]).size < inputs["pred"].size:
        raise InputError(f"{origin}: 'pred' has several planes. Pass class scores as 'scores'.")
    arrays["pred"] = _encode_labels(pred, config, f"{origin}: 'pred'")
    if "image" in inputs:
        arrays["spectral"] = _narrow_floats(inputs["image"])
    if tile.is_rgb and config.bands in ((), RGB) and inputs["image"].shape[1] == 1:
        arrays["rgb"] = np.moveaxis(inputs["image"][:, 0], 0, 2)
    if "clouds" in inputs:
        arrays["clarity"] = _narrow_floats(inputs["clouds"].reshape(-1, *arrays["gt"].shape))
    for name in (name for name in inputs if name.startswith("layer:")):
        arrays[LAYER_PREFIX + name.removeprefix("layer:")] = inputs[name][0, 0]
    check_shapes({key: array.shape for key, array in arrays.items()}, origin)
    _check_axes(arrays, config, origin)
    if tile.transform:
        arrays |= encode_georeferencing(tile.crs, tile.transform, origin)
    return arrays


def _check_axes(arrays: Mapping[str, np.ndarray], config: Config, origin: str) -> None:
    """Raise now for what would otherwise fail only on opening, after the whole loop."""
    band_counts = {"'bands'": len(config.bands)}
    date_counts = {"'dates'": len(config.dates), "'clouds'": len(arrays.get("clarity", ()))}
    if "spectral" in arrays:
        band_counts["'image'"], date_counts["'image'"] = arrays["spectral"].shape[:2]
    for axis, counts in (("bands", band_counts), ("dates", date_counts)):
        if len(set(counts.values()) - {0}) > 1:
            listed = " and ".join(f"{name} has {count}" for name, count in counts.items() if count)
            raise InputError(f"{origin}: the numbers of {axis} differ: {listed}.")


def _encode_labels(labels: np.ndarray, config: Config, origin: str) -> np.ndarray:
    stored = to_stored_codes(labels, origin)
    if int(stored.max()) - int(stored.min()) > MAX_CLASSES:
        code_count = len(find_distinct(stored))
        if code_count > MAX_CLASSES + 2:
            raise create_class_limit_error(origin, code_count)
    is_fill_a_class = labels.dtype.kind == "f" and config.get_label_mapping().map_values([-1])
    return labels if is_fill_a_class and np.isnan(labels).any() else stored


def _narrow_floats(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32) if values.dtype == np.float64 else values
