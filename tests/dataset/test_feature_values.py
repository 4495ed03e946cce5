"""`add_feature` with values in place of a function."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import formats as f

from explorer import InputError, open_dataset

_random = np.random.default_rng(0)
TRUTH, PRED = _random.integers(0, 3, (2, 2, 32, 48), np.uint8)
HEIGHT = _random.random(TRUTH.shape).astype(np.float32)


def assert_feature_matches(data, values, index=...):
    data.add_feature("height", values)
    is_high = HEIGHT[index] > 0.5
    expected = f.count_pairs(TRUTH[index][is_high], PRED[index][is_high], [0, 1, 2])
    assert f.get_matrix(data, where="height > 0.5") == expected


def to_dict(values):
    return dict(zip("ab", values, strict=True))


def to_data_array(values):
    return xr.DataArray(values, dims=("tile", "y", "x"), coords={"y": np.arange(32)})


@pytest.mark.parametrize("tile_size", [None, 16])
@pytest.mark.parametrize("convert", [np.asarray, list, to_dict, to_data_array])
def test_values_shaped_like_the_truth(convert, tile_size):
    values = convert(HEIGHT)
    if convert is to_data_array:
        values = values.isel(y=slice(None, None, -1)).T
    assert_feature_matches(
        open_dataset(truth=convert(TRUTH), pred=convert(PRED), tile_size=tile_size), values
    )


@pytest.mark.parametrize("tile_size", [None, 16])
def test_one_scene_in_memory_or_in_files(tile_size, tmp_path):
    arrays = {"truth": TRUTH[0], "pred": PRED[0]}
    assert_feature_matches(open_dataset(**arrays, tile_size=tile_size), HEIGHT[0], 0)
    files = {role: f.write_tif(tmp_path / f"{role}.tif", array) for role, array in arrays.items()}
    data = open_dataset(**files, tile_size=tile_size)
    assert_feature_matches(data, np.ma.masked_less(HEIGHT[0], 0.2), 0)
    assert data.count(where="height < 0.2") == 0
    with pytest.raises(
        InputError, match=r"'slope' has shape \(48, 32\), but 'truth' is \(32, 48\)"
    ):
        data.add_feature("slope", HEIGHT[0].T)


def test_file_tiles_require_values_by_name(tmp_path):
    for name, truth, pred in zip("ab", TRUTH, PRED, strict=True):
        f.write_npz(tmp_path / f"{name}.npz", gt=truth, pred=pred)
    data = open_dataset(tmp_path)
    assert_feature_matches(data, to_dict(HEIGHT))
    assert_feature_matches(data, {"b": HEIGHT[1]}, 1)
    for values, message in ((HEIGHT, "give a dict"), ({"c": HEIGHT[0]}, "Unknown tile 'c'")):
        with pytest.raises(InputError, match=message):
            data.add_feature("slope", values)


def test_one_value_per_image():
    data = open_dataset(truth=TRUTH.ravel(), pred=PRED.ravel())
    assert_feature_matches(data, HEIGHT.ravel())
    assert_feature_matches(data, pd.Series(HEIGHT.ravel(), data.model().tiles).iloc[::-1])
    with pytest.raises(InputError, match="must hold 3,072 numbers"):
        data.add_feature("slope", HEIGHT)


@pytest.mark.parametrize("form", ["integers", "floats", "rows", "function", "float function"])
def test_integers_above_float32_precision_are_exact(form):
    parcel = 2**24 + _random.integers(0, 4, TRUTH.shape)
    shape = -1 if form == "rows" else TRUTH.shape
    data = open_dataset(truth=TRUTH.reshape(shape), pred=PRED.reshape(shape))
    if form == "function":
        parcel = 2**40 + TRUTH.astype(np.int64)
        data.add_feature("parcel", lambda truth: 2**40 + truth.astype(np.int64))
    elif form == "float function":
        data.add_feature("original", parcel - 1)
        data.add_feature("parcel", lambda original: original + 1)
    else:
        if form == "floats":
            parcel = np.where(HEIGHT < 0.1, np.nan, parcel)
            parcel[0] = 7  # only the second tile has wide integers
        data.add_feature("parcel", parcel.reshape(shape))
    for value in np.unique(parcel[np.isfinite(parcel)]):
        assert data.count(where=f"parcel == {int(value)}") == (parcel == value).sum()


@pytest.mark.parametrize("dtype", ["int64", "float64"])
@pytest.mark.parametrize("usual", [None, np.nan, 7.0, 0.5, np.uint8(7)])
def test_wide_integers_outside_the_sampled_tiles_are_never_rounded(usual, dtype):
    def get_parcel(tile):
        if tile.name == "tile_0001":
            return np.full((8, 8), 2**24 + 1, dtype)
        return None if usual is None else np.full((8, 8), usual)

    data = open_dataset(truth=np.zeros((9, 8, 8), int), pred=np.zeros((9, 8, 8), int))
    data.add_feature("parcel", get_parcel)
    if usual == 0.5 or isinstance(usual, np.uint8):
        with pytest.raises(InputError, match="Return an int64 array for every tile"):
            data.count(where="parcel > 0")
    else:
        assert data.count(where=f"parcel == {2**24 + 1}") == 64
        assert data.count(where=f"parcel == {2**24}") == 0
