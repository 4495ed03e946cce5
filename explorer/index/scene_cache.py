"""Cached summaries of whole scenes, from which a feature computes any one tile."""

from collections.abc import Callable, Hashable, Iterable
from math import isinf
from pathlib import Path
from threading import Lock

import numpy as np
from cachetools import LRUCache

from explorer.core.files import compute_digest
from explorer.core.scene_layout import TiledScene
from explorer.core.scene_reader import SceneReader
from explorer.index.storage import load_arrays, lock_directory, save_arrays

_MEMORY_ENTRY_COUNT = 128

type Arrays = dict[str, np.ndarray]


class SceneCache:
    """A `SceneStore` in `directory`, which threads, processes and cluster workers share."""

    def __init__(self, reader: SceneReader, directory: Path) -> None:
        self.reader, self._directory = reader, directory
        self._digests: dict[TiledScene, str] = {}
        self._entries: LRUCache[Hashable, Arrays] = LRUCache(_MEMORY_ENTRY_COUNT)
        self._lock = Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.reader, self._directory)

    def get_or_compute(self, scene: TiledScene, key: str, compute: Callable[[], Arrays]) -> Arrays:
        with self._lock:
            arrays = self._entries.get((scene, key))
        if arrays is None:
            digest = self._get_scene_digest(scene)
            path = self._directory / f"scene-{compute_digest(scene.name, key)}" / "summary.npz"
            with lock_directory(path.parent):
                arrays = load_arrays(path)
                if arrays is None or arrays.pop("scene_digest") != digest:
                    arrays = compute()
                    save_arrays(path, arrays | {"scene_digest": np.array(digest)})
            with self._lock:
                self._entries[scene, key] = arrays
        return arrays

    def compute_halo_key(self, tiles: Iterable[str], halo: float) -> list[str]:
        """Return digests of the windows and fingerprints of all tiles within `halo` of `tiles`."""
        layout = self.reader.layout
        tiles = [tile for tile in tiles if len(layout.get_scene(tile).windows) > 1]
        if isinf(halo):
            return list(map(self._get_scene_digest, dict.fromkeys(map(layout.get_scene, tiles))))
        return [self._digest_tiles(layout.find_neighbours(tile, int(halo))) for tile in tiles]

    def _get_scene_digest(self, scene: TiledScene) -> str:
        if scene not in self._digests:
            self._digests[scene] = self._digest_tiles(scene.tiles)
        return self._digests[scene]

    def _digest_tiles(self, tiles: list[str]) -> str:
        layout, fingerprints = self.reader.layout, self.reader.fingerprints
        return compute_digest([(layout.get_window(tile), fingerprints[tile]) for tile in tiles])
