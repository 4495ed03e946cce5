import numpy as np
import pytest
from support.fields import write_fields
from support.views import compute_result

import explorer
from explorer.analysis.segments import tile_segments
from explorer.analysis.unmixing import get_endmembers
from explorer.core.errors import InputError
from explorer.imaging.superpixels import Superpixels
from explorer.imaging.unmixing import unmix_spectra
from explorer.state import State
from explorer.views.context.correlogram import ErrorCorrelogram
from explorer.views.context.endmembers import EndmemberSpectra
from explorer.views.context.purity import Purity
from explorer.views.context.superpixels import Votes
from explorer.views.tile.fractions import Fractions
from explorer.views.tile.segments import Segments

VIEWS = (Purity, EndmemberSpectra, Votes, ErrorCorrelogram, Segments, Fractions)
ENDMEMBER_CSV = (
    "name,blue,green,red,nir,swir1,swir2\nleaf,.1,.2,.1,.5,.3,.2\n<b>soil,.2,.3,.3,.3,.4,.4\n"
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_fields(tmp_path_factory.mktemp("fields"), 6, noise=0.06)


@pytest.mark.parametrize("where", ["", "nir > 9", "truth == 4 and not correct"])
@pytest.mark.parametrize("view_type", VIEWS)
def test_views_render_for_any_selection(directory, view_type, where):
    state = State(explorer.open_dataset(directory), where=where)
    assert compute_result(view_type(state)) is not None


def test_superpixels_and_endmembers_are_shared_within_one_state(directory):
    data = explorer.open_dataset(directory)
    state, other_state = State(data), State(data)
    votes, segments, purity = Votes(state), Segments(state), Purity(state, measure="segment_purity")
    votes.size = 6
    segments.size = 12
    votes.size = 6
    segments.algorithm = "slic"
    assert votes.superpixels == segments.superpixels == Superpixels("slic", 6)
    assert compute_result(purity).axis.name == "slic_6_1p0_purity"
    with pytest.raises(InputError, match="compactness must be"):
        votes.compactness = 0
    EndmemberSpectra(state).on_upload("pure.csv", ENDMEMBER_CSV.encode())
    assert [layer.name for layer in compute_result(Fractions(state)).maps] == [
        "leaf",
        "<b>soil",
        "Residual",
    ]
    assert len(compute_result(Fractions(other_state)).maps) == 4
    assert Votes(other_state).superpixels == Superpixels()


def test_purity_falls_back_to_superpixels_without_unmixing(tmp_path):
    write_fields(tmp_path, 2, lambda _, arrays: arrays.update(spectral=arrays["spectral"] - 0.5))
    state = State(explorer.open_dataset(tmp_path))
    assert compute_result(Purity(state)).axis.name == "superpixel_purity"
    with pytest.raises(InputError, match="not reflectance"):
        compute_result(Fractions(state))


def test_purity_tail_error_rates_match_confusion(directory):
    state = State(explorer.open_dataset(directory))
    (low, low_rate), (high, high_rate) = compute_result(Purity(state)).tail_rates.items()
    conditions = f"< {low.removeprefix('under ')}", f">= {high.removesuffix(' and over')}"
    for condition, rate in zip(conditions, (low_rate, high_rate), strict=True):
        confusion = state.data.confusion(where=f"unmixing_purity {condition}")
        assert rate.value == pytest.approx(1 - confusion.accuracy)


def test_brushing_purity_in_the_browser(directory, launch_app):
    engine, app = explorer.open_dataset(directory).model(), launch_app(directory, tab="Context")
    expected, masks = np.zeros((3, 3), int), {}
    for name in engine.tiles:
        tile = engine.tile_reader.read_tile(name)
        with np.errstate(invalid="ignore"):
            clear = np.where(tile.clouds, 0, tile.spectral).sum(axis=1) / (~tile.clouds).sum(axis=0)
        purity = unmix_spectra(clear, get_endmembers(engine).spectra)[0].max(axis=0)
        masks[name] = (purity >= 0.5) & (purity < 0.75) & (tile.truth >= 0)
        np.add.at(
            expected,
            tuple(
                map(engine.legend.get_indices, (tile.truth[masks[name]], tile.pred[masks[name]]))
            ),
            1,
        )
    app.drag_chart("purity", (0.525, 100), (0.725, 100))
    assert app.where == "0.5 <= unmixing_purity < 0.75"
    assert f"{np.trace(expected) / expected.sum():.3f}" in app.get_text("superpixels")
    app.page.get_by_text(f"{expected.sum():,} pixels in").wait_for()

    app.get_card("endmembers").get_by_role("button", name="Selection").click()
    app.get_card("endmembers").get_by_text("the pixels where 0.5 <= unmixing_purity").wait_for()
    upload = {"name": "pure.csv", "mimeType": "text/csv", "buffer": ENDMEMBER_CSV.encode()}
    app.get_card("endmembers").locator("input[type=file]").set_input_files(upload)
    app.get_card("endmembers").get_by_text("<b>soil").wait_for()

    app.enter_selection("tile == 't2'").open_tab("Tile")
    app.get_card("fractions").get_by_text("<b>soil").wait_for()
    app.click_chart("segments", 20.5, 7.5)
    segments = tile_segments(engine, "t2", Superpixels())
    segment_id = segments.segment_labels[7, 20]
    assert f"Segment {segment_id}" in app.get_text("segments")
    assert f"{segments.moments['ndvi'][0][segment_id]:.3f}" in app.get_text("segments")
    assert (
        np.nan_to_num(app.get_layer_column("segment_classes", "Predicted", "right")).tolist()
        == segments.pred_counts[segment_id].tolist()
    )
