import numpy as np
from support.views import render_view

import explorer
from explorer.plotting import theme
from explorer.state import State
from explorer.views.tile.pixel import Pixel


def test_values_beyond_axis_are_marked_and_labelled(tmp_path):
    spectral = np.random.default_rng(0).uniform(0.1, 0.15, (6, 7, 8, 8)).astype(np.float32)
    clouds, labels = np.zeros((7, 8, 8), np.uint8), np.zeros((8, 8), int)
    spectral[0, [1, 3, 5], 2, 2] = 0.63, 0.12, 0.01
    clouds[[1, 3, 5], 2, 2] = 1
    np.savez(tmp_path / "t.npz", gt=labels, pred=labels, spectral=spectral, clarity=clouds)
    state = State(explorer.open_dataset(tmp_path), tile="t", pixel=("t", 2, 2))
    plot = render_view(Pixel(state))[1].element
    points, arrows = plot.Values.I, plot.Clipped.I
    visible = np.flatnonzero(points["outline"] == theme.INK)
    assert visible.tolist() == [0, 2, 3, 4, 6]
    np.testing.assert_array_equal(points["value"][visible], spectral[0, visible, 2, 2])
    assert arrows["position"].tolist() == [1, 5]
    assert [text.split() for text in arrows["text"]] == [["△", "0.63"], ["0.01", "▽"]]
