import numpy as np

from explorer.baselines.random_forest.inputs import fill_gaps


def test_fill_gaps_matches_numpy_interp():
    rng = np.random.default_rng(0)
    series = np.where(rng.random((6, 200)) < 0.6, np.nan, rng.random((6, 200))).astype(np.float32)
    filled = series.copy()
    means = fill_gaps(filled)
    for before, after, mean in zip(series.T, filled.T, means, strict=True):
        finite_dates = np.flatnonzero(np.isfinite(before))
        expected = (
            np.interp(range(6), finite_dates, before[finite_dates]) if finite_dates.size else before
        )
        np.testing.assert_allclose(after, expected, atol=1e-6)
        np.testing.assert_allclose(
            mean, before[finite_dates].mean() if finite_dates.size else np.nan, atol=1e-6
        )
