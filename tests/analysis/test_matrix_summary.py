import numpy as np
from support.simulation import build_engine

from explorer.analysis.accuracy.matrix_summary import summarize_matrix


def summarize_counts(matrix):
    """Summarize a one-tile dataset whose 4 x 4 confusion matrix is `matrix`."""
    truth, pred = np.divmod(np.repeat(np.arange(16), np.ravel(matrix)), 4)
    return summarize_matrix(build_engine({"truth": truth[None, None], "pred": pred[None, None]}))


def test_summary_excludes_rare_class():
    summary = summarize_counts([[90, 5, 0, 9], [8, 40, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0]])
    assert (summary.best_class, summary.worst_class, summary.rare_classes) == (0, 1, [3])
    assert summary.confusions == [(1, 0), (0, 3)]
    assert summary.over_predicted_class is None


def test_summary_includes_largest_class():
    summary = summarize_counts([[3, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
    assert (summary.best_class, summary.confusions, summary.rare_classes) == (0, [(0, 1)], [1])
