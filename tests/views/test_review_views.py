import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from support.app import wait_for_assertions, wait_until
from support.export_data import write_sample, write_table

from explorer.review.store import ReviewFile
from explorer.state import State
from explorer.views.review.review_list import ReviewList
from explorer.views.tile.marking import Marking


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("review") / "sample")


def test_regions_are_stepped_through_largest_first(sample, tmp_path):
    state = sample.create_state(
        where="truth == 3 and pred == 0", tile="tile_1", review_path=tmp_path / "r.json"
    )
    view, engine, tile = Marking(state), state.get_snapshot().engine, sample.tiles["tile_1"]
    labels, count = ndimage.label((tile["gt"] == 3) & (tile["pred"] == 0), np.ones((3, 3)))
    assert count > 1
    sizes = []
    for _ in range(count):
        view.on_action("step:1")
        sizes.append(view.get_region(state.get_snapshot()).count_pixels(engine))
    assert sizes == sorted(np.bincount(labels.ravel())[1:], reverse=True)
    view.on_action("step:1")
    assert not view.get_region(state.get_snapshot()).runs
    row, column = np.argwhere(labels == 1)[0]
    view.on_tap("marking", column + 0.5, row + 0.5, False)
    assert np.array_equal(view.get_region(state.get_snapshot()).to_mask(engine), labels == 1)
    view.on_box("marking", (-3, 4), (2, 5), True)
    assert view.get_region(state.get_snapshot()).count_pixels(engine) == 12
    view.on_action("mark:unsure")
    marked_region, state.tile = view.get_region(state.get_snapshot()), "tile_2"
    assert not view.get_region(state.get_snapshot()).runs
    ReviewList(state).on_action(f"open:{marked_region.key}")
    assert Marking(state).get_region(state.get_snapshot()) == marked_region


def test_image_annotation_removal_can_be_undone(tmp_path):
    file = ReviewFile(tmp_path / "r.json")
    state = State(write_table(tmp_path / "images"), tile="4.png", review_path=file.path)
    view, review_list = Marking(state), ReviewList(state)
    view.on_action("mark:label_error")
    view.note = "a river"
    assert view.compute(state.get_snapshot()).target == "4.png: b → a"
    before = file.read()
    for editor, remove, undo in (
        (view, "unmark", "unmark"),
        (review_list, f"unmark:{next(iter(before.annotations))}", "restore"),
    ):
        editor.on_action(remove)
        assert not file.read().annotations
        editor.on_action(undo)
        assert file.read() == before


def test_note_is_written_once_with_two_displays(tmp_path, monkeypatch):
    state = State(write_table(tmp_path / "images"), review_path=tmp_path / "r.json")
    notes = []
    monkeypatch.setattr(ReviewFile, "annotate_region", lambda *_, note: notes.append(note))
    first, second = Marking(state), Marking(state)
    first.note = "a river"
    assert (notes, second.note, state.view_settings) == (["a river"], None, {})


def test_keyboard_review_in_two_sessions_and_download(sample, launch_app, tmp_path):
    file = ReviewFile(tmp_path / "review.json")
    arguments = (sample.directory, "--review", file.path)
    first, second = (
        launch_app(*arguments, tab="Tile", model="net", tile=f"tile_{n}") for n in (1, 2)
    )
    first.page.keyboard.press("r")
    first.page.keyboard.press("l")
    second.page.keyboard.press("u")
    wait_until(lambda: "Label error\n" in first.get_card("marking").locator(".prose").inner_text())
    first.wait_until_idle().page.keyboard.press("n")
    wait_until(lambda: first.get_card("marking").locator("input:focus").count() == 1)
    first.page.keyboard.type("<i>mud</i>\n")
    expected = {("tile_1", "label_error", "<i>mud</i>"), ("tile_2", "unsure", "")}

    def check_annotations():
        annotations = file.read().annotations.values()
        assert {(item.region.tile, item.verdict, item.note) for item in annotations} == expected

    wait_for_assertions(check_annotations)

    first.enter_selection("truth == 7").open_tab("Review")
    wait_until(
        lambda: (
            "<i>mud</i>" in first.get_text("review_list")
            and "Left out" in first.get_text("review_scores")
        )
    )
    name_input = first.get_card("selections").locator("input[type=text]")
    name_input.fill("sevens")
    name_input.press("Enter")
    wait_until(lambda: "sevens" in file.read().selections)
    second.open_tab("Review").get_card("selections").get_by_text("sevens").click()
    wait_until(lambda: second.where == "truth == 7")

    second.page.get_by_text("Export", exact=True).click()
    with second.page.expect_download() as download:
        second.page.locator("[data-act='export:review.csv']").click()
    assert set(pd.read_csv(download.value.path()).tile) == {"tile_1", "tile_2"}
