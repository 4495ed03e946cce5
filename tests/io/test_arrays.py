import numpy as np
import pytest
import xarray as xr
from support import formats

from explorer import InputError, open_dataset

TRUTH = np.random.default_rng(0).integers(0, 3, (2, 5, 6))
PRED = np.roll(TRUTH, 1, axis=2)
EXPECTED = formats.count_pairs(TRUTH, PRED, range(3))
SCORES = np.where(np.eye(3, dtype=bool)[PRED], 0.8, 0.1)


class Tensor:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize(
    ("truth", "pred"),
    [
        (TRUTH, SCORES),
        (TRUTH, np.moveaxis(SCORES, 3, 1)),
        (TRUTH, np.log(SCORES) + 7),
        (TRUTH[:, None], PRED[:, None]),
        (np.vstack(TRUTH), np.vstack(SCORES)),
        (Tensor(TRUTH), Tensor(SCORES)),
        (list(TRUTH), list(PRED)),
        (TRUTH.tolist(), PRED.tolist()),
        (np.vstack(TRUTH).tolist(), np.vstack(PRED).tolist()),
        (TRUTH.ravel().tolist(), SCORES.reshape(-1, 3)),
        (np.array(list("abc"))[TRUTH.ravel()], SCORES.reshape(-1, 3)),
        (["abc"[code] for code in TRUTH.flat], ["abc"[code] for code in PRED.flat]),
    ],
)
def test_array_forms_give_same_matrix(truth, pred):
    data = open_dataset(truth=truth, pred=pred)
    assert formats.get_matrix(data) == EXPECTED
    if data.sources[0].schema.prob:
        np.testing.assert_allclose(formats.read_first_tile(data).confidence, 0.8, rtol=1e-5)


def test_npy_stacks_are_tiles(tmp_path):
    truth, pred = (
        formats.write_npy(tmp_path / "y.npy", TRUTH),
        formats.write_npy(tmp_path / "net.npy", SCORES),
    )
    assert formats.get_matrix(open_dataset(truth=truth, pred=pred), "net") == EXPECTED


def test_xarray_is_matched_by_names_and_coordinates():
    axes = {"tile": ["a", "b"], "y": np.arange(5.0), "x": np.arange(6.0)}
    truth = xr.DataArray(TRUTH, axes)
    pred = xr.DataArray(SCORES, axes | {"class": [0, 1, 2]})
    shuffled = pred.transpose("x", "class", "tile", "y")[:, :, ::-1, ::-1]
    data = open_dataset(truth=truth, pred=shuffled)
    assert data.tiles == ["a", "b"] and formats.get_matrix(data) == EXPECTED
    with pytest.raises(InputError, match="different 'x' coordinates"):
        open_dataset(truth=truth, pred=pred.assign_coords(x=pred.x + 0.5))


def test_all_roles_accept_arrays():
    spectral = np.random.default_rng(1).random((2, 6, 7, 5, 6), np.float32)
    clouds, slope = spectral[:, 0] > 0.5, spectral[:, 1, 0]
    data = open_dataset(
        truth=np.ma.masked_equal(TRUTH, 2),
        pred={"rolled": PRED, "perfect": TRUTH},
        image=spectral,
        clouds=clouds,
        layers={"slope": slope},
    )
    is_selected = (clouds[:, 3] == 1) & (slope > 0.3) & (TRUTH != 2)
    result = formats.get_matrix(data, "rolled", "cloudy_t4 == 1 and slope > 0.3")
    assert result == formats.count_pairs(TRUTH[is_selected], PRED[is_selected], range(3))
    np.testing.assert_array_equal(formats.read_first_tile(data).spectral, spectral[0])


def test_image_array_gives_image_statistics():
    images = np.arange(2, dtype=np.float32)[:, None, None, None] * np.ones((3, 4, 4), np.float32)
    data = open_dataset(truth=[0, 1], pred=[0, 0], image=images)
    assert formats.get_matrix(data, where="brightness > 0.5") == [[0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("truth", "pred", "cause"),
    [
        (TRUTH, PRED[:1], "1 tiles"),
        (TRUTH, PRED[:, :4], "4×6"),
        (TRUTH, None, "predictions too"),
        (TRUTH, PRED + 0.5, "fractions"),
        (TRUTH + TRUTH.T.reshape(TRUTH.shape), SCORES, "prob_classes"),
        (np.zeros((3, 3), int), np.ones((3, 3, 3)), "could both be"),
        (TRUTH.astype(str), PRED, "not numbers"),
        ({"a": TRUTH[0], "b": TRUTH[1]}, {"a": PRED[0]}, "the tile 'b'"),
        ([0, 1], [0], "2 labels"),
    ],
)
def test_mismatched_arrays_raise_input_error(truth, pred, cause):
    with pytest.raises(InputError, match=cause):
        open_dataset(truth=truth, pred=pred)
