import numpy as np
import pytest
from support import simulation as sim

from explorer.analysis.clouds import by_divergence, estimate_recall_by_bin, search_cloud_conditions
from explorer.core.errors import InputError
from explorer.core.feature import Feature
from explorer.stats.metrics import compute_recall


@pytest.fixture(scope="module")
def tiles():
    return sim.simulate_tiles(1, 80, sim.is_rubber_cloudy_in_april)


@pytest.fixture(scope="module")
def engine(tiles):
    return sim.build_engine(tiles)


@pytest.fixture(scope="module")
def table(engine):
    return search_cloud_conditions(engine)


def test_causal_month_ranks_first_with_exact_recalls(table, tiles):
    first, correct = table.iloc[0], tiles["truth"] == tiles["pred"]
    assert (first["where"], first.truth, first.significant) == ("cloudy_apr == 1", sim.RUBBER, True)
    inside = sim.is_rubber_cloudy_in_april(tiles)
    outside = (tiles["truth"] == sim.RUBBER) & ~inside
    assert (first.inside, first.outside) == pytest.approx(
        (correct[inside].mean(), correct[outside].mean())
    )
    assert first.low < first.inside - first.outside < first.high < 0
    assert set(table.truth[table.significant]) == {sim.RUBBER}


def test_each_row_selection_reproduces_its_recall(table, engine):
    assert len(table) == 4 * (7 + 5 + 7 + 32)
    for row in table.itertuples():
        assert compute_recall(engine.count_matrix(row.where))[row.truth] == pytest.approx(
            row.inside, nan_ok=True
        )


def test_correlated_month_is_marked_as_confounded(table):
    assert table["where"][table.role == "stands"].tolist() == ["cloudy_apr == 1"]
    march = table[(table.date == "mar") & (table.truth == sim.RUBBER)].iloc[0]
    assert (march.significant, march.role, march.goes_with) == (
        True,
        "explained",
        "April is cloudy",
    )


def test_divergence_is_largest_in_causal_month(table):
    first = by_divergence(table).iloc[0]
    assert (first["where"], first.most_hurt, first.diverges) == ("cloudy_apr == 1", "Rubber", True)


def test_equally_affected_classes_do_not_diverge():
    table = search_cloud_conditions(
        sim.build_engine(sim.simulate_tiles(2, 60, lambda tiles: tiles["clouds"][:, sim.APRIL]))
    )
    assert table["where"][table.role == "stands"].tolist() == ["cloudy_apr == 1"] * 4
    assert not table.diverges.any()
    assert "no clear difference between the classes" in table.attrs["summary"][0]


def test_two_causal_months_outrank_summaries_that_combine_them():
    def is_error_prone(tiles):
        return (tiles["truth"] == sim.RUBBER) & tiles["clouds"][:, [1, 5]].any(axis=1)

    table = search_cloud_conditions(sim.build_engine(sim.simulate_tiles(1, 80, is_error_prone)))
    assert set(table["where"][table.role == "stands"]) == {"cloudy_feb == 1", "cloudy_nov == 1"}


def test_months_with_identical_clouds_are_tied(tiles):
    clouds = tiles["clouds"].copy()
    clouds[:, 4] = clouds[:, sim.APRIL]
    table = search_cloud_conditions(sim.build_engine(tiles | {"clouds": clouds}))
    assert table.role[(table.date == "may") & (table.truth == sim.RUBBER)].tolist() == ["tied"]
    assert any("cannot tell" in sentence for sentence in table.attrs["summary"])


def test_search_includes_user_defined_cloud_summary():
    def is_error_prone(tiles):
        return (tiles["truth"] == 1) & (tiles["clouds"][:, 0] != tiles["clouds"][:, 6])

    engine = sim.build_engine(sim.simulate_tiles(3, 60, is_error_prone))
    engine.registry.add_features(
        Feature("changed", "Changed", "Clouds", lambda tile: tile.clouds[0] != tile.clouds[6])
    )
    assert search_cloud_conditions(engine)["where"][0] == "changed == 1"


def test_false_positive_rate_and_power():
    seeds = range(20)
    false_positives = [
        search_cloud_conditions(sim.build_engine(sim.simulate_tiles(seed))).significant.any()
        for seed in seeds
    ]
    engines = (
        sim.build_engine(sim.simulate_tiles(seed, 40, sim.is_rubber_cloudy_in_april))
        for seed in seeds
    )
    assert sum(false_positives) <= 2
    assert (
        sum(search_cloud_conditions(engine)["where"][0] == "cloudy_apr == 1" for engine in engines)
        >= 18
    )


def test_simpson_reversal_is_flagged_without_prevalence_effect():
    # Clear: 450/500 and 300/500 correct. Cloudy: 720/900 and 50/100.
    counts = [450, 50, 200, 300, 720, 180, 50, 50]
    cloudy, truth, pred = (np.repeat(np.arange(8) >> bit & 1, counts) for bit in (2, 1, 0))
    clouds = np.zeros((10, 7, 1, 2000), bool)
    clouds[:, sim.APRIL] = cloudy
    labels = {"truth": np.tile(truth, (10, 1, 1)), "pred": np.tile(pred, (10, 1, 1))}
    table = search_cloud_conditions(sim.build_engine(labels | {"clouds": clouds}))
    april = table[(table.date == "apr") & (table.truth < 2)].sort_values("truth")
    assert april.difference.tolist() == pytest.approx([-0.1, -0.1])
    assert april.simpson.all() and not april.only_prevalence.any()
    assert any("Simpson" in sentence for sentence in table.attrs["summary"])


def test_scope_is_included_in_selections_and_truth_restricts_classes(engine):
    table = search_cloud_conditions(engine, "wetness < 0.5 and truth == 'Rubber'")
    assert table["where"][0] == "wetness < 0.5 and cloudy_apr == 1"
    assert set(table.truth) == {sim.RUBBER}
    assert table.inside[0] == pytest.approx(
        compute_recall(engine.count_matrix(table["where"][0]))[sim.RUBBER]
    )


def test_untestable_rows_have_a_reason(engine):
    single_tile = search_cloud_conditions(engine, "tile == '0'")
    assert (
        not single_tile.significant.any()
        and single_tile.low.isna().all()
        and (single_tile.reason != "").all()
    )
    assert single_tile.attrs["summary"][0].startswith("No verdict")
    empty = search_cloud_conditions(engine, "wetness > 2")
    assert set(empty.reason) == {"the class has no pixels here"}
    assert empty.attrs["summary"] == ["Undefined: the selection holds no labelled pixels."]


def test_outcome_clause_and_missing_cloud_masks_raise(engine, tiles):
    with pytest.raises(InputError, match="picks by outcome"):
        search_cloud_conditions(engine, "not correct")
    with pytest.raises(InputError, match="no cloud masks"):
        search_cloud_conditions(sim.build_engine({"truth": tiles["truth"], "pred": tiles["pred"]}))


def test_recall_by_cloud_fraction_matches_numpy(engine, tiles):
    curve = estimate_recall_by_bin(engine, "cloud_fraction")[:, sim.RUBBER]
    rubber, dates = tiles["truth"] == sim.RUBBER, tiles["clouds"].sum(axis=1)
    expected = [
        (tiles["pred"][rubber & (dates == count)] == sim.RUBBER).mean() for count in range(8)
    ]
    assert curve.value == pytest.approx(expected)
    assert curve.high[6] < curve.low[0]


def test_causal_span_inherits_p_value_of_superseded_month():
    def is_error_prone(tiles):
        return (tiles["truth"] == sim.RUBBER) & (tiles["clouds"][:, 2:5].sum(axis=1) >= 2)

    table = search_cloud_conditions(
        sim.build_engine(sim.simulate_tiles((102, 3), 40, is_error_prone, 0.4))
    )
    assert table["where"][table.role == "stands"].tolist() == ["cloudy_mar_to_may >= 2"]
    may = table[(table.date == "may") & (table.truth == sim.RUBBER)].iloc[0]
    assert (may.role, may.p) == ("explained", table.p[0])
