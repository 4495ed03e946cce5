"""A date without an observation in the cloud mask is neither clear nor cloudy."""

import numpy as np
import pytest
from support import simulation as sim
from support.views import render_view

import explorer
from explorer.analysis import unmixing
from explorer.analysis.clouds import search_cloud_conditions
from explorer.analysis.search.findings import search_error_slices
from explorer.analysis.temporal_profiles import compute_temporal_profile
from explorer.baselines.random_forest import persistence
from explorer.baselines.random_forest.inputs import build_inputs
from explorer.baselines.random_forest.settings import ForestSettings
from explorer.dataset.custom_features import create_custom_feature
from explorer.features.superpixels import compute_segments
from explorer.imaging.rendering import render_rgb
from explorer.imaging.superpixels import Superpixels
from explorer.state import State
from explorer.views.base import get_view_types
from explorer.views.tile.panes import TilePanes
from explorer.views.tile.pixel import Pixel


@pytest.fixture(scope="module")
def tiles():
    """Tiles whose imagery is finite but invalid on every cloudy or unobserved date."""
    rng = np.random.default_rng(0)
    tiles = sim.simulate_tiles(0, 6)
    unobserved = rng.random(tiles["clouds"].shape) < 0.25
    unobserved[:, :, 0, :3] = True
    unobserved[-1] = False
    clouds = tiles["clouds"] & ~unobserved
    values = rng.uniform(0.1, 0.5, (len(clouds), len(sim.BANDS), *clouds.shape[1:]))
    spectral = np.where((clouds | unobserved)[:, None], 9, values).astype(np.float32)
    return tiles | {"clouds": clouds, "unobserved": unobserved, "spectral": spectral}


@pytest.fixture(scope="module")
def engine(tiles):
    return sim.build_engine(tiles)


@pytest.fixture(scope="module")
def reference_engine(tiles):
    """The same tiles with the unobserved dates marked as cloudy, and so also not clear."""
    arrays = tiles | {"clouds": tiles["clouds"] | tiles["unobserved"]}
    del arrays["unobserved"]
    return sim.build_engine(arrays)


def find_longest_run(states):
    """Return the longest run in one pixel's states: 1 is cloudy, 0 clear and NaN unobserved."""
    if np.isnan(states).all():
        return np.nan
    periods = np.split(states, [sim.DATES.index("nov")])
    texts = ["".join(str(int(state)) for state in period[~np.isnan(period)]) for period in periods]
    return float(max(len(run) for text in texts for run in text.split("0")))


@pytest.fixture(scope="module")
def expected_features(tiles):
    states = np.where(tiles["unobserved"], np.nan, tiles["clouds"])
    is_clear = states == 0
    with np.errstate(invalid="ignore"):
        return {
            "cloudy_dates": np.where(np.isnan(states).all(axis=1), np.nan, np.nansum(states, 1)),
            "unobserved_dates": np.isnan(states).sum(axis=1),
            "cloud_fraction": (states == 1).sum(axis=1) / np.isfinite(states).sum(axis=1),
            "cloudy_apr": states[:, sim.APRIL],
            "cloudy_mar_to_may": states[:, 2:5].sum(axis=1),
            "longest_cloud_run": np.apply_along_axis(find_longest_run, 1, states),
            "nir": (tiles["spectral"][:, -1] * is_clear).sum(axis=1) / is_clear.sum(axis=1),
        }


def test_feature_values_match_numpy(engine, expected_features):
    for name, expected in expected_features.items():
        actual = [engine.tile_reader.read_feature_values(tile, name) for tile in engine.tiles]
        np.testing.assert_allclose(actual, expected, rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("use_patterns", [True, False])
def test_counts_match_numpy(tiles, expected_features, monkeypatch, use_patterns):
    if not use_patterns:
        monkeypatch.setattr("explorer.index.layout._MAX_PATTERN_COUNT", 0)
    engine = sim.build_engine(tiles)
    for name in expected_features.keys() - {"nir"}:
        axis, values = engine.get_axis(name), expected_features[name]
        bins = np.where(np.isnan(values), axis.bin_count, np.digitize(values, axis.values[1:]))
        expected = [np.bincount(tile_bins.ravel(), minlength=axis.size) for tile_bins in bins]
        np.testing.assert_array_equal(engine.count(["tile", name]), expected, err_msg=name)
    fraction, april = expected_features["cloud_fraction"], expected_features["cloudy_apr"]
    for where, expected in {
        "not cloudy_apr": april == 0,
        "cloud_fraction == 1/2": fraction == 0.5,
        "cloud_fraction < 3/7 and cloudy_apr": (fraction < 3 / 7) & (april == 1),
    }.items():
        assert expected.any()
        np.testing.assert_array_equal(engine.build_masks(engine.tiles, where), expected)


def test_unobserved_dates_feature_requires_may_be_unobserved(reference_engine):
    assert "unobserved_dates" not in reference_engine.registry.features


@pytest.mark.parametrize(
    "compute",
    [
        pytest.param(render_rgb, id="composite"),
        pytest.param(lambda tile: compute_segments(tile, Superpixels()), id="superpixels"),
        pytest.param(lambda tile: build_inputs(tile, ForestSettings("forest")).rows, id="forest"),
    ],
)
def test_imagery_of_unobserved_dates_is_excluded(engine, reference_engine, compute):
    actual = compute(engine.tile_reader.read_tile("0"))
    assert actual.size
    np.testing.assert_array_equal(actual, compute(reference_engine.tile_reader.read_tile("0")))


def test_endmembers_and_temporal_profiles_exclude_unobserved_dates(engine, reference_engine):
    spectra = unmixing.get_endmembers(engine).spectra
    np.testing.assert_array_equal(spectra, unmixing.get_endmembers(reference_engine).spectra)
    quartile = compute_temporal_profile(engine, sim.RUBBER).upper_quartile
    expected = compute_temporal_profile(reference_engine, sim.RUBBER).upper_quartile
    np.testing.assert_array_equal(quartile, expected)
    assert spectra.max() < 0.5 and quartile.max() < 0.5


def test_custom_features_receive_masked_clouds_and_unobserved(engine, tiles):
    def compute_feature(function):
        options = dict.fromkeys(("label", "unit", "family", "focus"))
        feature = create_custom_feature(engine.registry, "custom", function, **options)
        return feature.compute(engine.tile_reader.read_tile("0"))

    unobserved = tiles["unobserved"][0]
    clear_counts = (~tiles["clouds"][0] & ~unobserved).sum(axis=0)
    np.testing.assert_array_equal(
        compute_feature(lambda clouds: (~clouds).sum(axis=0)),
        np.where(unobserved.all(axis=0), np.nan, clear_counts),
    )
    np.testing.assert_array_equal(compute_feature(lambda unobserved: unobserved[2]), unobserved[2])


def test_save_prediction_passes_nan_for_unobserved_dates(engine, tiles, tmp_path, monkeypatch):
    saved = {}
    monkeypatch.setattr(persistence, "save_tile", lambda *_, **arrays: saved.update(arrays))
    tile = engine.tile_reader.read_tile("0")
    persistence.save_prediction(tmp_path, tile, prediction=tile)
    expected = np.where(tiles["unobserved"][0], np.nan, tiles["clouds"][0])
    np.testing.assert_array_equal(saved["clarity"], expected)


@pytest.fixture(scope="module")
def tiles_with_errors_where_unobserved():
    """Clouds have no effect, but half of the pixels that are unobserved in April are errors."""
    rng = np.random.default_rng(1)
    tiles = sim.generate_landscape(rng, 60)
    unobserved = np.zeros_like(tiles["clouds"])
    unobserved[:, sim.APRIL] = sim.generate_smooth_noise(rng, 60, 3) > 0.5
    pred = sim.simulate_predictions(rng, tiles["truth"], unobserved[:, sim.APRIL], strength=0.5)
    return tiles | {"pred": pred, "clouds": tiles["clouds"] & ~unobserved, "unobserved": unobserved}


def test_cloud_search_compares_cloudy_with_clear_pixels(tiles_with_errors_where_unobserved):
    tiles = tiles_with_errors_where_unobserved
    table = search_cloud_conditions(sim.build_engine(tiles))
    april = table[table.date == "apr"].set_index("truth")
    assert len(april) == len(sim.NAMES) and not april.significant.any()
    is_cloudy = tiles["clouds"][:, sim.APRIL]
    is_clear = ~is_cloudy & ~tiles["unobserved"][:, sim.APRIL]
    for code, row in april.iterrows():
        in_class = tiles["truth"] == code
        expected = [
            (tiles["pred"][in_class & mask] == code).mean() for mask in (is_cloudy, is_clear)
        ]
        assert [row.inside, row.outside] == pytest.approx(expected)
        assert "elsewhere, excluding unobserved pixels" in row.sentence
    assert "at least 3/7 of the observed dates are cloudy" in set(table.condition)
    assert not table["where"].str.contains("unobserved_dates").any()


def test_findings_attribute_errors_to_unobserved_dates(tiles_with_errors_where_unobserved):
    table = search_error_slices(sim.build_engine(tiles_with_errors_where_unobserved))
    assert table["where"][table.role == "stands"].tolist() == ["unobserved_dates >= 1"] * 4


@pytest.mark.parametrize("search", [search_cloud_conditions, search_error_slices])
def test_search_results_are_unchanged_if_every_date_is_observed(search):
    tiles = sim.simulate_tiles(0, 40, lambda tiles: tiles["clouds"].sum(axis=1) >= 3)
    expected = search(sim.build_engine(tiles))
    actual = search(sim.build_engine(tiles | {"unobserved": np.zeros_like(tiles["clouds"])}))
    assert actual.attrs["tests"] == expected.attrs["tests"] > 0
    columns = [*expected.select_dtypes(exclude="str"), "role"]
    assert actual[columns].equals(expected[columns])


@pytest.fixture
def dataset(engine, tiles, monkeypatch):
    monkeypatch.setattr("explorer.dataset.dataset.open_sources", lambda request: [engine.source])
    return explorer.open_dataset(truth=tiles["truth"], pred=tiles["pred"])


def test_pixel_view_marks_unobserved_dates(dataset, tiles):
    view = Pixel(State(dataset, tile="0", pixel=("0", 5, 5)))
    chart = render_view(view)[1]
    suffixes = [tip.partition(" (")[2] for tip in chart.element.Values.I["description"]]
    masks = [tiles[key][0, :, 5, 5] for key in ("clouds", "unobserved")]
    assert masks[1].any()
    assert suffixes == np.select(masks, ["cloudy)", "not observed)"], "").tolist()


def test_tile_view_outlines_unobserved_pixels(dataset, tiles):
    view = TilePanes(State(dataset, tile="0"), date=sim.APRIL)
    render_view(view)
    fraction = tiles["unobserved"][0, sim.APRIL].mean()
    assert view.result.panes[0].entries[-1].label == f"Not observed, {fraction:.0%} of tile"


@pytest.mark.parametrize("where", ["cloud_fraction >= 3/7", "unobserved_dates == 0"])
def test_cloud_views_render(dataset, where):
    state = State(dataset, where=where, x="cloud_fraction", y="unobserved_dates")
    views = {view_type.slug: view_type for view_type in get_view_types(dataset)}
    for slug in ("histogram", "scatter", "recall_curves", "cloud_grid", "cloud_search"):
        render_view(views[slug](state))
