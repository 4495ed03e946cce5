"""Assembles the predictions for a source's tiles as GeoTIFFs on each scene's grid."""

from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from explorer.core.errors import import_optional_dependency
from explorer.core.labels import NO_LABEL
from explorer.core.legend import Legend
from explorer.core.scene import Scene, Window
from explorer.core.source import Source
from explorer.io.sources.scenes import SceneSource

_BYTE_NODATA = 255
# Blocks that are never written take no space, and read as nodata.
_LAYOUT = {"tiled": True, "sparse_ok": True, "compress": "deflate", "bigtiff": "if_safer"}


def is_georeferenced(source: Source) -> bool:
    return isinstance(source, SceneSource) and bool(source.grids)


class MapWriter:
    """Writes `<directory>/pred/<scene>.tif` and `<directory>/prob/<scene>.tif`, from any thread."""

    def __init__(self, directory: Path, source: Source, legend: Legend) -> None:
        assert isinstance(source, SceneSource)
        self._directory, self._source, self._legend = directory, source, legend
        self._rasterio, self._lock = import_optional_dependency("rasterio", "geo"), Lock()

    def write(self, tile: str, pred: np.ndarray, prob: np.ndarray | None = None) -> None:
        """`pred` is (H, W) codes or NO_LABEL, and `prob` has a plane for each class."""
        scene, window = self._source.windows[tile]
        row, column, height, width = window or Window(0, 0, *pred.shape)
        area = self._rasterio.windows.Window(column, row, width, height)
        legend, codes = self._legend, pred[None]
        if fits_byte := min(legend.codes) >= 0 and max(legend.codes) < _BYTE_NODATA:
            codes = np.where(codes == NO_LABEL, _BYTE_NODATA, codes).astype(np.uint8)
        with self._lock:
            with self._open("pred", scene, codes, _BYTE_NODATA if fits_byte else NO_LABEL) as file:
                if fits_byte and file.mode == "w":
                    colours = (tuple(bytes.fromhex(colour[1:])) for colour in legend.colours)
                    file.write_colormap(1, dict(zip(legend.codes, colours, strict=True)))
                file.write(codes, window=area)
            if prob is None:
                return
            with self._open("prob", scene, prob, np.nan) as file:
                if file.mode == "w":
                    file.descriptions = legend.names
                file.write(prob, window=area)

    def _open(self, role: str, scene: Scene, planes: np.ndarray, nodata: float) -> Any:
        if (path := self._directory / role / f"{scene.name}.tif").exists():
            return self._rasterio.open(path, "r+")
        path.parent.mkdir(parents=True, exist_ok=True)
        base = scene.open_base()
        profile = {"count": len(planes), "dtype": planes.dtype, "nodata": nodata}
        if base.grid:
            profile |= {
                "crs": base.grid.crs or None,
                "transform": self._rasterio.Affine(*base.grid.transform),
            }
        return self._rasterio.open(path, "w", "GTiff", *base.shape[::-1], **profile, **_LAYOUT)
