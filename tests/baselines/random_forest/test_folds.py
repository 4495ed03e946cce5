from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import maximum_filter
from support.fields import write_fields

import explorer
from explorer.baselines.random_forest.folds import plan_folds
from explorer.baselines.random_forest.settings import ForestSettings
from explorer.core.schema import Footprint


def test_group_members_share_a_fold(tmp_path):
    (write_fields(tmp_path) / "dataset.toml").write_text(
        '[groups]\na = ["t0", "t3"]\nb = ["t[12]"]'
    )
    folds = plan_folds(
        explorer.open_dataset(tmp_path).model(), ForestSettings("forest")
    ).fold_by_tile
    assert folds["t0"] == folds["t3"] != folds["t1"] == folds["t2"]


@pytest.mark.parametrize("buffer", [0, 3, 7])
def test_buffer_crosses_edges_of_georeferenced_tiles(buffer):
    shape, names = (20, 30), [["a", "b"], ["c", "d"]]
    footprints = {
        name: Footprint("EPSG:32630", (10, 0, 5 + 300 * column, 0, -10, 9005 - 200 * row), shape)
        for row, row_names in enumerate(names)
        for column, name in enumerate(row_names)
    }
    engine = SimpleNamespace(
        tiles=list(footprints),
        source=SimpleNamespace(get_position=footprints.get),
        label_counts=SimpleNamespace(shapes=np.array([shape] * 4)),
    )
    folds = plan_folds(engine, ForestSettings("forest", block_size=7, buffer=buffer))
    fold_indices = np.block(
        [[folds.get_fold_indices(name, shape) for name in row_names] for row_names in names]
    )
    np.testing.assert_array_equal(
        fold_indices, np.kron(fold_indices[::7, ::7], np.ones((7, 7)))[:40, :60]
    )
    for fold in range(folds.count):
        training_mask = np.block(
            [
                [folds.get_training_mask(name, shape, fold) for name in row_names]
                for row_names in names
            ]
        )
        np.testing.assert_array_equal(
            training_mask, ~maximum_filter(fold_indices == fold, 2 * buffer + 1)
        )


def test_buffer_crosses_edges_of_array_tiles():
    labels, shape = np.indices((40, 60)).sum(axis=0) % 2, (20, 20)
    engine = explorer.open_dataset(truth=labels, pred=labels, tile_size=20).model()
    folds = plan_folds(engine, ForestSettings("forest", block_size=10, buffer=3))
    names = np.reshape(engine.tiles, (2, 3))
    fold_indices = np.block(
        [[folds.get_fold_indices(name, shape) for name in row_names] for row_names in names]
    )
    training_mask = np.block(
        [[folds.get_training_mask(name, shape, 0) for name in row_names] for row_names in names]
    )
    np.testing.assert_array_equal(training_mask, ~maximum_filter(fold_indices == 0, 7))
