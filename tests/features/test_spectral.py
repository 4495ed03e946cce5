import numpy as np
import pytest
from support.oracle import compute_tile_features, write_tiles

import explorer


def test_bands_and_indices_match_oracle(tmp_path):
    directory = write_tiles(tmp_path / "model", 1)
    engine = explorer.open_dataset(directory).model()
    expected = compute_tile_features(directory / "tile_000.npz")
    index_bands = {
        "ndvi": ("nir", "red"),
        "ndmi": ("nir", "swir1"),
        "nbr": ("nir", "swir2"),
        "mndwi": ("green", "swir1"),
    }
    for index, bands in index_bands.items():
        first, second = (expected[band] for band in bands)
        np.testing.assert_array_equal(
            engine.tile_reader.read_feature_values("tile_000", index),
            (first - second) / (first + second),
        )
    april = np.load(directory / "tile_000.npz")["spectral"][3, 3]
    np.testing.assert_array_equal(
        engine.tile_reader.read_feature_values("tile_000", "nir_apr"), april
    )


def test_always_cloudy_pixel_is_nan_and_matches_no_comparison(open_single_tile):
    dataset = open_single_tile(clarity=np.ones((7, 4, 4)))
    assert dataset.count(where="red != 5") == dataset.count(where="red < 5") == 0
    counts = dataset.count(by="red")
    assert np.isnan(counts["red"][-1]) and counts[-1] == 16


def test_indices_are_unavailable_for_standardized_bands(open_single_tile):
    dataset = open_single_tile(spectral=np.random.default_rng(0).normal(size=(6, 7, 4, 4)))
    assert "red" in dataset.features and "ndvi" not in dataset.features
    with pytest.raises(explorer.InputError, match="not reflectance"):
        dataset.count(where="ndvi > 0")
