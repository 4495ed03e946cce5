import numpy as np
import pytest
from support.native_datasets import open_models
from support.views import render_texts

from explorer.state import State
from explorer.views.explore.scores import Scores

UNNAMED = {}
BACKGROUND_LAST = {"classes": ["Water", "Background"]}
NO_BACKGROUND = {"classes": ["Water", "Forest"]}


@pytest.mark.parametrize(
    ("matrices", "options", "expected"),
    [
        (
            [[[40, 0, 0], [10, 50, 0]]] * 8,
            UNNAMED,
            "Biased toward the background: Class 0 is over-predicted by 25.0%",
        ),
        ([[[40, 0, 0], [10, 50, 0]]], UNNAMED, "Biased toward the background (untested): Class 0"),
        (
            [[[40, 0, 0], [10, 50, 0]]] * 8,
            BACKGROUND_LAST,
            "Not biased toward the background: Background is under-predicted by 16.7%",
        ),
        (
            [[[30, 10, 0], [0, 60, 0]]] * 8,
            NO_BACKGROUND,
            "Biased toward the majority class: Forest is over-predicted by 16.7%",
        ),
        (
            [[[40, 0, 0], [20, 40, 0]], [[22, 18, 0], [0, 60, 0]]] * 4,
            UNNAMED,
            "No significant bias toward the background: Class 0 is over-predicted by 2.5%",
        ),
        (
            [[[20, 0, 20], [10, 50, 0]]] * 8,
            UNNAMED,
            "Biased toward the background: Class 0 is over-predicted by 50.0%",
        ),
        ([[[0, 0, 0], [10, 90, 0]]], UNNAMED, "Bias toward the background is undefined"),
    ],
)
def test_scores_state_bias_toward_background(tmp_path, matrices, options, expected):
    """Each of `matrices` is one tile's confusion matrix; its last column is unpredicted."""
    tiles = [
        (
            np.repeat([0, 0, 0, 1, 1, 1], np.ravel(matrix)),
            np.repeat([0, 1, -1] * 2, np.ravel(matrix)),
        )
        for matrix in matrices
    ]
    texts = render_texts(Scores(State(open_models(tmp_path, options, a=tiles))))
    assert any(text.startswith(expected) for text in texts), texts
