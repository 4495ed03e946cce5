"""Reads the truth and the prediction in any window of a scene, across tile seams."""

from collections.abc import Mapping
from threading import Lock

import numpy as np
from cachetools import LRUCache

from explorer.core.errors import SourceChangedError
from explorer.core.labels import NO_LABEL
from explorer.core.scene import Window
from explorer.core.scene_layout import SceneLayout, TiledScene
from explorer.core.source import Source

_CACHE_BYTES = 96 << 20
_NARROW_NO_LABEL = np.iinfo(np.int8).min


class SceneReader:
    """Thread-safe and picklable. Recently read tiles are cached, within `_CACHE_BYTES`.

    `fingerprints` has that of each tile when it was indexed. Reading a tile that has changed
    since raises `SourceChangedError`.
    """

    def __init__(
        self, source: Source, layout: SceneLayout, fingerprints: Mapping[str, str]
    ) -> None:
        self.source, self.layout, self.fingerprints = source, layout, fingerprints
        self._cache: LRUCache[str, np.ndarray] = LRUCache(_CACHE_BYTES, lambda array: array.nbytes)
        self._lock = Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.source, self.layout, self.fingerprints)

    def read_with_halo(self, tile: str, halo: int) -> np.ndarray:
        """Like `read_window`, for `tile` and `halo` more pixels on each of its four sides."""
        return self.read_window(self.layout.get_scene(tile), self.layout.get_window(tile).pad(halo))

    def read_window(self, scene: TiledScene, window: Window) -> np.ndarray:
        """Return the truth and the prediction as (2, H, W) int32; NO_LABEL outside the tiles.

        Where tiles overlap, the one that labels a pixel also gives its prediction.
        """
        labels = np.full((2, *window.shape), NO_LABEL, np.int32)
        filled: list[Window] = []
        for tile in scene.find_tiles(window):
            common = window.intersect(scene.windows[tile])
            target = labels[:, *common.relative_to(window).slices]
            part = self._read_tile(tile)[:, *common.relative_to(scene.windows[tile]).slices]
            if any(common.intersects(*other.box) for other in filled):
                part = _widen_labels(part, np.empty_like(target))
                is_empty = (target == NO_LABEL).all(axis=0)
                np.copyto(target, part, where=(part[0] != NO_LABEL) | is_empty)
            else:
                _widen_labels(part, target)
            filled.append(common)
        return labels

    def _read_tile(self, name: str) -> np.ndarray:
        with self._lock:
            labels = self._cache.get(name)
        if labels is None:
            tile = self.source.open_tile(name)
            labels = _narrow_labels(tile.truth, tile.pred)
            if self.source.get_fingerprint(name) != self.fingerprints[name]:
                raise SourceChangedError(
                    f"{self.source.location}: the tile {name!r} changed after it was opened."
                )
            if labels.nbytes <= _CACHE_BYTES:
                with self._lock:
                    self._cache[name] = labels
        return labels


def _narrow_labels(*sides: np.ndarray) -> np.ndarray:
    """Stack `sides`, as int8 if that is lossless, so that four times as many tiles are cached."""
    narrow = np.empty((len(sides), *sides[0].shape), np.int8)
    for side, target in zip(sides, narrow, strict=True):
        if side.max() > np.iinfo(np.int8).max:
            return np.stack(sides)
        np.maximum(side, _NARROW_NO_LABEL, out=target, casting="unsafe")
        if np.count_nonzero(target == _NARROW_NO_LABEL) != np.count_nonzero(side == NO_LABEL):
            return np.stack(sides)
    return narrow


def _widen_labels(labels: np.ndarray, out: np.ndarray) -> np.ndarray:
    out[...] = labels
    if labels.dtype == np.int8:
        np.copyto(out, NO_LABEL, where=labels == _NARROW_NO_LABEL)
    return out
