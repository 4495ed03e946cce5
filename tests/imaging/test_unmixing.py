import numpy as np
import pytest
from support.unmixing_oracle import solve_pixel

from explorer.imaging.unmixing import unmix_spectra


@pytest.mark.parametrize(
    ("endmember_count", "band_count"), [(2, 1), (3, 6), (4, 6), (7, 6), (12, 20)]
)
def test_fractions_match_slsqp(endmember_count, band_count):
    rng = np.random.default_rng(endmember_count)
    endmembers = rng.random((endmember_count, band_count))
    spectra = rng.dirichlet(np.ones(endmember_count), 40) @ endmembers
    spectra += rng.normal(size=spectra.shape) * np.geomspace(1e-3, 1, 40)[:, None]
    expected = np.array([solve_pixel(spectrum, endmembers) for spectrum in spectra])
    fractions, residual = unmix_spectra(spectra.T, endmembers)
    np.testing.assert_allclose(fractions.T, expected, atol=1e-4)
    expected_residual = np.sqrt(((expected @ endmembers - spectra) ** 2).mean(axis=1))
    np.testing.assert_allclose(residual, expected_residual, atol=1e-5)
    assert fractions.min() >= 0
    np.testing.assert_allclose(fractions.sum(axis=0), 1, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_recovers_exact_mixtures_in_any_units(scale):
    rng = np.random.default_rng(0)
    endmembers = (5 + rng.random((4, 6))) * scale
    expected = np.vstack([np.eye(4), rng.dirichlet(np.ones(4), 20)])
    np.testing.assert_allclose(
        unmix_spectra((expected @ endmembers).T, endmembers)[0].T, expected, atol=1e-6
    )


def test_duplicate_endmembers_give_optimal_mixture():
    fractions, residual = unmix_spectra(
        np.array([[0.5], [1.0]]), np.array([[0, 0], [1, 0], [1, 0], [0, 0]])
    )
    assert fractions[1:3].sum() == pytest.approx(0.5)
    assert residual[0] == pytest.approx(0.5**0.5)


def test_non_finite_band_gives_nan():
    spectra = np.array([[[np.nan, np.inf, 1]], [[0, 0, 0]]])
    fractions, residual = unmix_spectra(spectra, np.eye(2))
    np.testing.assert_array_equal(fractions[:, 0], [[np.nan, np.nan, 1], [np.nan, np.nan, 0]])
    np.testing.assert_array_equal(residual, [[np.nan, np.nan, 0]])
