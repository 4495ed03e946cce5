"""The demo that opens when the user has no data yet."""

import shutil
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from explorer import demo
from explorer.dataset.dataset import Dataset
from explorer.dataset.opening import open_dataset
from explorer.index.cache import get_demo_directory
from explorer.index.storage import lock_directory


def open_demo(**options: Any) -> Dataset:
    """Open the synthetic demo, which is generated on first use and kept in the cache.

    Parameters
    ----------
    **options
        Keywords of `open_dataset`.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> open_demo().models
    ['forest', 'unet']
    """
    directory = get_demo_directory(demo.DEMO_VERSION)
    with lock_directory(directory.parent):
        if not _is_complete(directory):
            shutil.rmtree(directory, ignore_errors=True)
            demo.write_demo(directory)
    return open_dataset(directory, **options)


def _is_complete(directory: Path) -> bool:
    tile_paths = list(directory.glob("[!.]*/*.npz"))
    return len(tile_paths) == demo.DEFAULT_FILE_COUNT and all(map(is_zipfile, tile_paths))
