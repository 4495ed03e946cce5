import re

import numpy as np
import pytest
from support import simulation as sim

from explorer.analysis.search.findings import search_error_slices
from explorer.core.errors import InputError
from explorer.core.feature import Feature
from explorer.core.progress import use_progress_callback


def get_findings(table):
    return [(row.truth, row.where) for row in table.itertuples() if row.role == "stands"]


def test_each_cause_is_listed_once_by_excess_errors():
    def is_error_prone(tiles):
        return sim.is_rubber_cloudy_in_april(tiles) | (tiles["truth"] == 0) & (
            tiles["wetness"] >= 0.6
        )

    tiles = sim.simulate_tiles(0, 60, is_error_prone)
    table = search_error_slices(sim.build_engine(tiles))
    assert get_findings(table) == [(0, "wetness >= 0.6"), (sim.RUBBER, "cloudy_apr == 1")]
    assert table.significant.tolist() == [True, True, False, False]
    is_error, is_wet = (
        (tiles["pred"] != 0)[tiles["truth"] == 0],
        tiles["wetness"][tiles["truth"] == 0] >= 0.6,
    )
    assert table.excess_errors[0] == pytest.approx(
        is_error[is_wet].sum() - is_wet.sum() * is_error[~is_wet].mean()
    )
    assert re.fullmatch(
        r"Rubber recall is 5\d% where April is cloudy and 8\d% elsewhere "
        r"\(−\d\d points, 95% interval −\d\d to −\d\d\)\.",
        table.sentence[1],
    )


def test_two_feature_cause_is_one_finding():
    def is_error_prone(tiles):
        return (tiles["truth"] == 1) & (tiles["elevation"] >= 300) & (tiles["wetness"] < 0.4)

    engine = sim.build_engine(sim.simulate_tiles(1, 80, is_error_prone))
    assert get_findings(search_error_slices(engine)) == [(1, "elevation >= 300 and wetness < 0.4")]
    assert " and " not in search_error_slices(engine, pairs=False)["where"][0]


def test_pair_is_found_without_marginal_effects():
    def is_error_prone(tiles):
        return (tiles["truth"] == 1) & ((tiles["wetness"] >= 0.5) ^ tiles["clouds"][:, 0])

    first = search_error_slices(sim.build_engine(sim.simulate_tiles(1, 80, is_error_prone))).iloc[0]
    assert first.significant and re.fullmatch(r"cloudy_jan .* and wetness .* 0\.5", first["where"])


def test_summary_reports_no_significant_findings():
    tables = [search_error_slices(sim.build_engine(sim.simulate_tiles(seed))) for seed in range(10)]
    null_tables = [table for table in tables if not table.significant.any()]
    assert len(null_tables) >= 9
    assert all(table.attrs["summary"][0].startswith("Nothing significant") for table in null_tables)


def test_confidence_is_a_symptom_and_does_not_mask_causes():
    engine = sim.build_engine(sim.simulate_tiles(0, 40, sim.is_rubber_cloudy_in_april))
    engine.registry.add_features(
        Feature("sure", "Sure", "Model", lambda tile: tile.truth == tile.pred)
    )
    table = search_error_slices(engine)
    assert get_findings(table) == [(sim.RUBBER, "cloudy_apr == 1")]
    assert table.role.tolist()[:5] == ["stands"] + ["symptom"] * 4


def test_on_demand_features_are_searched_only_if_named():
    tiles = sim.simulate_tiles(
        0, 40, lambda tiles: (tiles["truth"] == 1) & (tiles["wetness"] < 0.5)
    )
    wetness = tiles.pop("wetness")
    engine = sim.build_engine(tiles)
    engine.registry.add_features(
        Feature("dry", "Dry", "Yours", lambda tile: wetness[int(tile.name)] < 0.5, on_demand=True)
    )
    assert get_findings(search_error_slices(engine)) == []
    assert (
        get_findings(search_error_slices(engine, also="dry"))
        == get_findings(search_error_slices(engine, features=["dry"]))
        == [(1, "dry == 1")]
    )
    with pytest.raises(InputError, match="describes the outcome"):
        search_error_slices(engine, also=["pred"])


def test_search_supports_image_classification():
    rng = np.random.default_rng(0)
    truth, region = rng.integers(4, size=(2, 1200, 1, 1))
    is_error = rng.random(truth.shape) < np.where((truth == 3) & (region == 2), 0.7, 0.1)
    engine = sim.build_engine(
        {"truth": truth, "pred": (truth + is_error) % 4, "region": region}, spatial=False
    )
    table = search_error_slices(engine)
    assert get_findings(table) == [(3, "region == 2")]
    assert "1,200 images" in table.attrs["method"]


def test_single_tile_empty_scope_and_perfect_prediction():
    tiles = sim.simulate_tiles(0, 10, sim.is_rubber_cloudy_in_april)
    engine = sim.build_engine(tiles)
    single_tile = search_error_slices(engine, "tile == '3'")
    assert not single_tile.empty
    assert (
        not single_tile.significant.any()
        and single_tile.reason.str.contains("1 effective block").all()
    )
    assert single_tile.attrs["summary"][0].startswith("No verdict")
    assert search_error_slices(engine, "wetness > 2").attrs["summary"][0].startswith("Undefined")
    perfect = search_error_slices(sim.build_engine(tiles | {"pred": tiles["truth"]}))
    assert perfect.empty and {"where", "truth", "low", "high", "significant"} <= set(perfect)


def test_search_reports_progress():
    tasks = set()
    with use_progress_callback(lambda task, done, total: tasks.add(task)):
        search_error_slices(sim.build_engine(sim.simulate_tiles(0, 20)))
    assert {"Trying each feature", "Trying pairs of features"} <= tasks


def test_per_class_counting_gives_same_table(monkeypatch):
    engine = sim.build_engine(sim.simulate_tiles(0, 40, sim.is_rubber_cloudy_in_april))
    expected = search_error_slices(engine)
    monkeypatch.setattr("explorer.analysis.search.slice_search._MAX_CELLS", 0)
    assert search_error_slices(engine).equals(expected)


def test_summary_names_absent_class_and_missing_features():
    tiles = sim.simulate_tiles(0, 20)
    without_mining = sim.build_engine(tiles | {"truth": tiles["truth"] % 3})
    assert (
        "Undefined for Mining: not labelled here."
        in search_error_slices(without_mining).attrs["summary"]
    )
    images = sim.build_engine(
        {name: tiles[name][:, :1, :1] for name in ("truth", "pred")}, spatial=False
    )
    assert search_error_slices(images).attrs["summary"][0].startswith("Nothing to search")
