"""Rows open their own region, and no mark or note is lost or misdirected."""

import numpy as np
import pytest
from support.app import ServerProcess

import explorer
from explorer.review.annotations import ReviewRegion


def get_outline_bounds(app):
    """Return the (left, right, top, bottom) of the outline on the Tile card."""
    x, y = (
        np.array(
            app.evaluate_script(
                "return Array.from(getColumns('tile errors', 'Outline')[args[0]][0])", column
            ),
            float,
        )
        for column in ("xs", "ys")
    )
    return np.nanmin(x), np.nanmax(x), np.nanmin(y), np.nanmax(y)


def read_marks(review_file):
    return [(mark.verdict, mark.note) for mark in review_file.read().annotations.values()]


def test_review_row_opens_its_own_mark(launch_two_models, review_file, two_model_directory):
    engine = explorer.open_dataset(two_model_directory).model("a")
    for note, low, high in (("outer", 20, 30), ("inner", 23, 27)):
        mask = np.zeros((48, 48), bool)
        mask[low:high, low:high] = True
        region = ReviewRegion.from_mask(engine, "tile_1", mask)
        review_file.annotate_region(region, "a", "unsure", note)
    app = launch_two_models(tab="Tile", tile="tile_1")
    app.page.keyboard.press("r")
    for note, low, high in (("outer", 20, 30), ("inner", 23, 27)):
        app.open_tab("Review").get_card("review_list").get_by_text(note).click()
        note_input = app.wait_until_idle().get_control("note")
        assert note_input.input_value() == note
        assert get_outline_bounds(app) == (low, high, low, high)
        assert app.get_ranges("tile errors")[2:] == pytest.approx([low - 8, high + 8])


@pytest.mark.parametrize(("tab", "slug"), [("Compare", "suspect_labels"), ("Edges", "objects")])
def test_region_row_opens_one_region_without_filter(launch_two_models, tab, slug):
    app = launch_two_models(tab=tab)
    app.get_card(slug).locator("tr[data-act]").filter(has_text="64").first.click()
    assert app.wait_until_idle().where == ""
    assert "64 pixels" in app.get_text("marking")
    # Each tile has two such regions; the ranking decides which is listed first.
    first_row = {(4, 12, 4, 12): 4, (4, 12, 32, 40): 32}[get_outline_bounds(app)]
    _, _, top, bottom = app.get_ranges("tile errors")
    assert first_row - 20 < top <= first_row and first_row + 8 <= bottom < first_row + 28


def test_keys_and_clicks_after_other_input(launch_two_models, review_file):
    app = launch_two_models(tab="Tile", where="not correct")
    page, card = app.page, app.get_card("marking")

    app.get_control("note").press_sequentially("mud")
    card.get_by_role("button", name="Label error").hover()
    page.mouse.down()
    card.locator(".prose").get_by_text("mud").wait_for()
    page.mouse.up()
    app.wait_until_idle()
    assert read_marks(review_file) == [("label_error", "mud")]

    date_menu = app.get_control("date", "tile")
    date_menu.focus()
    app.select_option("tile", "date", "April")
    page.keyboard.press("m")  # not March
    app.wait_until_idle()
    assert (date_menu.input_value(), read_marks(review_file)) == ("April", [("model_error", "mud")])

    page.get_by_text("Export", exact=True).click()
    page.keyboard.press("Escape")
    assert app.wait_until_idle().where == "not correct"
    assert page.locator("details[open]").count() == 0


def test_selection_name_is_saved_only_by_enter(launch_two_models, review_file):
    app = launch_two_models(tab="Review", where="not correct")
    name_input = app.get_card("selections").locator("input[type=text]")
    name_input.press_sequentially("err")
    name_input.blur()
    app.wait_until_idle()
    name_input.press("End")
    name_input.press_sequentially("ors\n")
    app.wait_until_idle()
    assert list(review_file.read().selections) == ["errors"]


def test_mark_from_second_tab_appears(launch_two_models):
    first, second = launch_two_models(tab="Review"), launch_two_models(tab="Tile", tile="tile_2")
    second.page.keyboard.press("l")
    first.get_card("review_list").get_by_text("tile_2").wait_for()


def test_note_survives_server_restart(visit_url, two_model_directory, review_file, tmp_path):
    def start_server(port):
        options = ["--port", port, "--review", str(review_file.path)]
        return ServerProcess(["explorer", "serve", str(two_model_directory), *options], tmp_path)

    server = start_server("0")
    try:
        app = visit_url(server.url, query={"tab": "Tile", "tile": "tile_1"}).wait_until_idle()
        app.page.keyboard.press("r")
        app.page.keyboard.press("l")
        note_input = app.wait_until_idle().get_control("note")
        note_input.press_sequentially("half typed")
        server.stop()
        app.page.get_by_text("Disconnected from the server").wait_for()
        server = start_server(server.url.rstrip("/").rpartition(":")[2])
        app.page.get_by_text("Disconnected from the server").wait_for(state="detached")
        app.get_card("marking").locator(".prose").get_by_text("half typed").wait_for()
        assert read_marks(review_file) == [("label_error", "half typed")]
    finally:
        server.stop()
