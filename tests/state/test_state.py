from urllib.parse import parse_qsl

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracle import write_tiles

import explorer
from explorer.export.provenance import clone_state
from explorer.imaging.superpixels import Superpixels
from explorer.state import STATE_KEYS, State


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory = tmp_path_factory.mktemp("state")
    write_tiles(directory / "007", 4)
    write_tiles(directory / "many dates", 4, dates=3)
    return explorer.open_dataset(directory)


def test_invalid_value_leaves_state_unchanged(data):
    state = State(data, where="truth == 1")
    for name, value in (
        ("where", "ndvii > 0"),
        ("model", "nobody"),
        ("tile", "x"),
        ("feature", "y"),
    ):
        with pytest.raises(explorer.InputError):
            setattr(state, name, value)
    assert (state.where, state.model) == ("truth == 1", "007")
    assert (state.tile, state.feature, state.can_undo) == (None, None, False)


def test_drag_is_one_undo_step(data):
    state = State(data)
    state.where = "truth == 1"
    for dates in (1, 2, 3):
        state.set_selection(f"cloudy_dates >= {dates}", final=False)
    state.set_selection("cloudy_dates >= 3")
    state.undo()
    assert state.where == "truth == 1"
    state.undo()
    assert (state.where, state.can_undo) == ("", False)
    state.redo()
    state.redo()
    assert (state.where, state.can_redo) == ("cloudy_dates >= 3", False)


def test_model_change_drops_unresolvable_clauses_with_message(data):
    state = State(data, where="truth == 1 and cloudy_apr == 1")
    state.model = "many dates"
    assert state.where == "truth == 1" and "cloudy_apr" in state.message
    state.model = "007"
    state.undo()
    assert state.where == "truth == 1 and cloudy_apr == 1"


def test_query_string_round_trip(data):
    values = {
        "model": "007",
        "where": "tile == 'tile_001' and red > 0.5",
        "tile": "tile_002",
        "x": "nir",
    }
    values |= {"sort": "dice", "worse_than": 0.5, "tab": "Tile"}
    restored = State(data, model="many dates")
    restored.restore_from_query(dict(parse_qsl(State(data, **values).to_query_string())))
    assert {name: getattr(restored, name) for name in values} == values and not restored.message


def test_invalid_query_values_are_reported_and_valid_ones_applied(data):
    state = State(data)
    state.restore_from_query({"model": "gone", "where": "not correct", "worse_than": "much"})
    assert state.where == "not correct" and "gone" in state.message and "much" in state.message


NAMES = [*STATE_KEYS, "tab", "name"]
VALUES = st.text(max_size=12) | st.sampled_from(
    ["nan", "1e999", "-1", "tile", "truth", "red > 1", "0.5"]
)


@given(st.dictionaries(st.sampled_from(NAMES), VALUES))
@settings(max_examples=200)
def test_arbitrary_query_gives_valid_snapshot(data, query):
    state = State(data)
    state.restore_from_query(query)
    snapshot = state.get_snapshot()
    assert snapshot.tile in data.tiles
    assert {snapshot.feature, *snapshot.scatter_features} <= set(data.features)


@pytest.mark.parametrize("sort", ["matches", "error_rate", "accuracy", "dice"])
def test_step_tile_visits_tiles_worst_first(data, sort):
    state = State(data, sort=sort)
    confusions = {tile: data.confusion("007", f"tile == '{tile}'") for tile in data.tiles}
    sort_key = {
        "matches": lambda tile: (
            -int(data.count(model="007", where=f"not correct and tile == '{tile}'"))
        ),
        "dice": lambda tile: confusions[tile].mean_dice,
    }.get(sort, lambda tile: confusions[tile].accuracy)
    visited = []
    for _ in data.tiles:
        visited.append(state.get_snapshot().tile)
        state.step_tile(1)
    assert visited == sorted(data.tiles, key=sort_key)


def test_worse_than_filters_ranking(data):
    accuracies = sorted(data.confusion("007", f"tile == '{tile}'").accuracy for tile in data.tiles)
    assert len(State(data, worse_than=accuracies[2]).get_snapshot().ranking.order) == 2
    for sort in ("error_rate", "dice"):
        assert (
            len(State(data, sort=sort, worse_than=accuracies[2]).get_snapshot().ranking.order) == 2
        )
    state = State(
        data, threshold_metric="error_rate", sort="error_rate", worse_than=1 - accuracies[1] + 1e-9
    )
    assert len(state.get_snapshot().ranking.order) == 1


def test_snapshot_is_cached_until_a_computation_input_changes(data):
    state = State(data)
    snapshot = state.get_snapshot()
    state.param.update(tab="Tile", message="text", view_settings={"matrix": {"shown": "row"}})
    assert state.get_snapshot() is snapshot
    state.superpixels = Superpixels("slic", 6)
    assert state.get_snapshot().superpixels == Superpixels("slic", 6)
    assert snapshot.superpixels == Superpixels()


def test_data_changed_exposes_new_feature():
    labels = np.array([[0, 1], [1, 1]])
    state = State(explorer.open_dataset(truth=labels, pred=labels))
    assert "height" not in state.get_snapshot().plottable_features
    state.data.add_feature("height", labels * 2.5)
    state.data_changed = True
    assert "height" in state.get_snapshot().plottable_features


@pytest.mark.parametrize("name", ["superpixels", "endmembers", "view_settings", "review_path"])
def test_value_of_wrong_type_is_rejected(data, name):
    with pytest.raises(ValueError, match=name):
        setattr(State(data), name, 3)


def test_clone_succeeds_when_model_lacks_selected_feature(data):
    state = State(data, feature="cloudy_apr", x="nir")
    state.model = "many dates"
    snapshot = clone_state(state).get_snapshot()
    assert snapshot.feature == state.get_snapshot().feature == "cloud_fraction"
    assert snapshot.scatter_features[0] == "nir"
