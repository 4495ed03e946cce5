"""Synthetic tiles of square fields, whose noise makes segments easier to classify than pixels."""

import numpy as np

from explorer.io.writers.native import save_tile

CODES = np.array([1, 4, 9])
TILE_SIZE, FIELD_SIZE = 36, 12
SPECTRA = np.array(
    [
        [0.03, 0.06, 0.04, 0.40, 0.18, 0.08],
        [0.05, 0.12, 0.07, 0.30, 0.30, 0.12],
        [0.14, 0.17, 0.20, 0.24, 0.34, 0.30],
    ]
)


def make_field_tile(seed, noise=0.1):
    rng = np.random.default_rng(seed)
    fields_per_side = TILE_SIZE // FIELD_SIZE
    field_classes = rng.permutation(np.arange(fields_per_side**2) % 3).reshape(fields_per_side, -1)
    classes = np.kron(field_classes, np.ones((FIELD_SIZE, FIELD_SIZE), int))
    spectral = (
        SPECTRA.T[:, None, classes] + 0.1 + rng.normal(0, noise, (6, 3, TILE_SIZE, TILE_SIZE))
    )
    cloud_mask = rng.random((3, TILE_SIZE, TILE_SIZE)) < 0.3
    spectral[:, cloud_mask] = 0.9
    spectral[..., 0, :2] = np.nan
    truth = CODES[classes]
    pred = np.where(rng.random(truth.shape) < 0.2, rng.choice(CODES, truth.shape), truth)
    truth[-2:, -5:] = -1
    return {"gt": truth, "pred": pred, "spectral": spectral.astype("f4"), "clarity": cloud_mask}


def write_fields(root, tile_count=4, modify_arrays=lambda index, arrays: None, noise=0.1):
    """Write `root/mine/t<index>.npz`, after `modify_arrays(index, arrays)` edits each tile."""
    for index in range(tile_count):
        arrays = make_field_tile(index, noise)
        modify_arrays(index, arrays)
        save_tile(root / "mine", f"t{index}", **arrays)
    return root
