"""The searches for false positives and for regressions."""

import numpy as np
import pytest
from support import simulation as sim

from explorer import InputError
from explorer.analysis.search.findings import search_error_slices


@pytest.fixture(scope="module")
def engines():
    return sim.build_checkpoint_engines(0, 60)


def get_arrays(engine):
    arrays = engine.source.arrays
    return arrays["truth"], arrays["pred"], arrays["clouds"][:, sim.FEBRUARY]


def test_precision_finding_matches_numpy(engines):
    engine = engines["adds_rubber"]
    truth, pred, is_cloudy = get_arrays(engine)
    row = search_error_slices(engine, "pred == 'Rubber'", target="precision").iloc[0]
    assert row.significant and row.selection == "pred == 2 and cloudy_feb == 1"
    expected = [
        (truth == pred)[(pred == sim.RUBBER) & mask].mean() for mask in (is_cloudy, ~is_cloudy)
    ]
    assert [row.inside, row.outside] == pytest.approx(expected)
    assert row.sentence.startswith("Rubber precision is")


def test_regression_finding_matches_numpy(engines):
    engine = engines["loses_rubber"]
    (truth, new, is_cloudy), old = get_arrays(engine), get_arrays(engines["old"])[1]
    table = search_error_slices(engine, target="regression", baseline="old")
    [row] = table[table.significant].itertuples()
    changes, is_rubber = (new == truth).astype(int) - (old == truth), truth == sim.RUBBER
    expected = [changes[is_rubber & mask].mean() for mask in (is_cloudy, ~is_cloudy)]
    assert [row.inside, row.outside] == pytest.approx(expected)
    assert row.sentence.startswith("loses_rubber loses Rubber that old found where February is cl")
    assert engine.count([], row.selection) == np.sum(is_rubber & is_cloudy & (changes < 0))
    assert "Overall recall is significantly lower for Rubber." in table.attrs["summary"]


@pytest.mark.parametrize("model", ["equal", "improved"])
def test_shared_weakness_and_gain_elsewhere_are_not_regressions(engines, model):
    table = search_error_slices(engines[model], target="regression", baseline="old")
    assert table.attrs["tests"] and not table.significant.any()


@pytest.mark.parametrize("target", ["precision", "regression"])
def test_conjunction_is_found(target):
    tiles, engines = sim.simulate_tiles(0, 80), {}
    is_changed = (tiles["elevation"] >= 300) & (tiles["wetness"] < 0.4)
    sim.build_engine(tiles, model="old", engines=engines)
    engine = sim.build_engine(
        tiles | {"pred": np.where(is_changed, 0, tiles["pred"])}, engines=engines
    )
    baseline = "old" if target == "regression" else None
    row = search_error_slices(engine, target=target, baseline=baseline).iloc[0]
    assert row.significant and row["where"] == "elevation >= 300 and wetness < 0.4"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "regression"}, "requires a baseline"),
        ({"target": "regression", "baseline": "olde"}, "Unknown baseline 'olde'. Nearest: old"),
        ({"baseline": "old"}, "needs the target 'regression'"),
        ({"target": "dice"}, "Unknown target"),
        ({"target": "precision", "where": "truth == 1"}, "Precision is undefined"),
        ({"target": "precision", "also": "object_size"}, "an object of another class"),
        ({"target": "regression", "baseline": "old", "also": "agrees_with_old"}, "an output"),
    ],
)
def test_invalid_target_options(engines, options, message):
    with pytest.raises(InputError, match=message):
        search_error_slices(engines["equal"], **options)


def test_command_searches_every_model_but_the_baseline(run_cli, demo_directory):
    arguments = "--target", "regression", "--baseline", "forest", "--json"
    models = run_cli("findings", demo_directory, *arguments).json["models"]
    assert list(models) == ["unet"]
    assert models["unet"]["findings"][0]["selection"] == (
        "truth == 2 and cloudy_apr == 1 and versus_forest == 'broken'"
    )
