import pytest
from support.export_data import write_sample

from explorer.analysis import unmixing
from explorer.analysis.segments import register_superpixel_features
from explorer.core.errors import InputError
from explorer.imaging.superpixels import Superpixels


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("named"), tile_count=2)


def test_superpixel_feature_is_restored_from_url_in_new_session(sample):
    first, second = sample.create_state(), sample.create_state()
    settings = Superpixels("snic", 5, 0.25)
    name = register_superpixel_features(first.get_snapshot().engine, settings)["purity"]
    first.where = f"{name} < 0.7"
    second.restore_from_query({"where": first.where, "feature": name})
    assert (second.message, second.feature) == ("", name)
    expected, actual = (
        state.get_snapshot().engine.count_matrix(state.where) for state in (first, second)
    )
    assert expected.any() and (expected == actual).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [("snic_999_1p0_purity", "segment size"), ("snic_5_1p0_colour", "Unknown name")],
)
def test_invalid_superpixel_name_raises(sample, name, message):
    with pytest.raises(InputError, match=message):
        sample.create_state(where=f"{name} < 0.7")


def test_custom_endmembers_in_url_require_registration(sample):
    def register_endmembers(state):
        engine = state.get_snapshot().engine
        return unmixing.use_endmembers(engine, unmixing.from_selection(engine, "cloudy_dates == 0"))

    query, state = (
        {"where": f"{register_endmembers(sample.create_state())}_purity < 0.7"},
        sample.create_state(),
    )
    state.restore_from_query(query)
    assert "endmembers were chosen in another session" in state.message
    register_endmembers(state)
    state.restore_from_query(query)
    assert state.where == query["where"]
