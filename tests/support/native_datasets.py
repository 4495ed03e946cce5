"""Writers of small datasets in the native layout, and a reader that does not use `explorer`."""

import numpy as np

import explorer


def write_models(directory, **models):
    """Write one subdirectory per model, and return `directory`.

    Each model is a list of tiles, which are named t0, t1, ..., or a dict of tiles by name. A tile
    is (truth, pred) or (truth, pred, prob).
    """
    for model, tiles in models.items():
        (directory / model).mkdir(parents=True, exist_ok=True)
        if not isinstance(tiles, dict):
            tiles = {f"t{index}": tile for index, tile in enumerate(tiles)}
        for name, tile in tiles.items():
            arrays = dict(zip(("gt", "pred", "prob"), map(np.asarray, tile), strict=False))
            for key in ("gt", "pred"):
                arrays[key] = np.atleast_2d(arrays[key]).clip(min=-1)
            np.savez(directory / model / f"{name}.npz", **arrays)
    return directory


def open_models(directory, options=None, **models):
    """Write `models`, and open them with `options` as the keywords of `open_dataset`."""
    return explorer.open_dataset(write_models(directory, **models), **options or {})


def read_labelled_pixels(directory, key):
    """Read the array `key` of every tile, with the labelled pixels along the last axis."""
    arrays = []
    for path in sorted(directory.glob("*.npz")):
        with np.load(path) as tile:
            arrays.append(tile[key][..., tile["gt"] >= 0])
    return np.concatenate(arrays, axis=-1)
