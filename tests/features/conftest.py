import numpy as np
import pytest
from support.oracle import make_random_tile

import explorer


@pytest.fixture
def open_single_tile(tmp_path):
    """Return a function that opens a 4 × 4 tile with arrays overridden, or omitted if None."""

    def open_dataset(**overrides):
        tile = make_random_tile(np.random.default_rng(0), shape=(4, 4))
        tile |= {"gt": np.zeros((4, 4), int)} | overrides
        arrays = {key: array for key, array in tile.items() if array is not None}
        np.savez(tmp_path / "a.npz", **arrays)
        return explorer.open_dataset(tmp_path)

    return open_dataset
