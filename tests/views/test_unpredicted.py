"""A prediction that does not cover the border of its tiles."""

import numpy as np
import pytest
from support.native_datasets import open_models
from support.views import render_texts

from explorer.state import State
from explorer.views.accuracy.report import Accuracy
from explorer.views.edges.error_types import ErrorTypes
from explorer.views.explore.matrix import Matrix
from explorer.views.findings.findings import Findings


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Twelve 16 x 16 tiles with 10% random errors, whose outer 2 pixels are unpredicted."""
    rng, tiles = np.random.default_rng(0), []
    for _ in range(12):
        truth = rng.integers(2, size=(16, 16))
        pred = np.where(rng.random(truth.shape) < 0.1, 1 - truth, truth)
        tiles.append((truth, np.pad(pred[2:-2, 2:-2], 2, constant_values=-1)))
    return open_models(tmp_path_factory.mktemp("border"), a=tiles)


def test_border_is_reported_as_unpredicted_and_not_as_finding(data):
    table = data.findings(features="edge_distance")
    assert not table.significant.any()
    assert table.attrs["summary"][-1] == (
        "No prediction for 1,344 of 3,072 pixels (43.8%): excluded from this search."
    )
    for row in table.itertuples():
        matrix = data.confusion(where=f"truth == {row.truth} and {row.where}").matrix
        assert (matrix.sum(), matrix[:, -1].sum()) == (row.support, 0)


def test_disagreement_excludes_unpredicted_pixels(tmp_path):
    # The matrix is [[3, 2, 4], [1, 5, 5]]; its last column is unpredicted.
    truth = [0] * 9 + [1] * 11
    pred = np.repeat([0, 1, -1, 0, 1, -1], [3, 2, 4, 1, 5, 5])
    report = open_models(tmp_path, a=[(truth, pred)]).accuracy()
    values = [report.overall[name].value for name in ("quantity", "allocation", "unpredicted")]
    assert values == pytest.approx([1 / 20, 2 / 20, 9 / 20])
    assert report.scores()["quantity"].tolist() == pytest.approx([1 / 20, 1 / 20])
    assert (
        "60.0% is 5.0% quantity disagreement + 10.0% allocation disagreement + 45.0% unpredicted"
        in repr(report)
    )


@pytest.mark.parametrize("view_type", [Matrix, Findings, ErrorTypes, Accuracy])
def test_action_removes_unpredicted_pixels_from_scope(data, view_type):
    view = view_type(State(data))
    assert "1,344 of" in " ".join(render_texts(view))
    view.on_action("exclude_unpredicted")
    snapshot = view.state.get_snapshot()
    matrix = snapshot.engine.count_matrix(snapshot.scope)
    assert (matrix.sum(), matrix[:, -1].sum()) == (12 * 12 * 12, 0)
    assert snapshot.ranking.match_counts.sum() == matrix.sum() - np.trace(matrix)
    assert "Exclude unpredicted" not in repr(view.get_controls(snapshot, None))
