"""Controls are Panel widgets that follow their Params, and all of them are reachable."""

import panel as pn
import pytest
from support.oracle import write_tiles

import explorer
from explorer.state import State
from explorer.ui.controls.bar import ControlBar
from explorer.views.controls import Button, Choice, Number


@pytest.fixture
def state(tmp_path):
    return State(explorer.open_dataset(write_tiles(tmp_path / "model", 2)))


def create_bar(state, edits):
    return ControlBar(state.param.__getitem__, lambda *edit: edits.append(edit), edits.append)


def test_widget_is_linked_to_param_that_defines_it(state):
    edits = []
    bar = create_bar(state, edits)
    labels = {name: name.upper() for name in state.param.sort.objects}
    bar.show([Choice("sort", "", labels, state.sort), Number("worse_than", "", None, 0, 1, 0.01)])
    menu, number_input = bar.panel.objects
    assert (type(menu), type(number_input)) == (pn.widgets.Select, pn.widgets.FloatInput)
    menu.value, number_input.value = "dice", 0.5
    assert (state.sort, state.worse_than, edits) == ("dice", 0.5, [])
    state.param.update(sort="accuracy", worse_than=None)
    assert (menu.value, number_input.value) == ("accuracy", None)


def test_displayed_default_is_not_an_edit(state):
    edits = []
    bar = create_bar(state, edits)
    for options, value in (("ab", "b"), ("cd", "d"), ("ef", "missing")):
        bar.show([Choice("feature", "", dict.fromkeys(options, "Same label"), value)])
    [menu] = bar.panel.objects
    assert (menu.options, edits) == ({"Same label (e)": "e", "Same label (f)": "f"}, [])
    menu.value = "f"
    assert edits == [("feature", "f")]


def test_only_changed_settings_are_assigned(state):
    bar, changes = create_bar(state, []), []

    def show_controls(is_enabled):
        options = {"ndvi": "NDVI", "red": "Red"}
        bar.show([Choice("x", "x", options, "red"), "1 / 2", "of", Button("Go", "go", is_enabled)])

    show_controls(True)
    for component in (bar.panel, *bar.panel.objects):
        component.param.watch(changes.append, list(component.param), onlychanged=False)
    show_controls(False)
    assert [(change.name, change.new) for change in changes] == [("disabled", True)]


def test_feature_menu_is_grouped_and_searchable(launch_two_models):
    app = launch_two_models(size=(1280, 720), where="not correct")
    page, menu = app.page, app.page.locator(":popover-open")
    app.get_control("feature").click()
    assert menu.get_by_role("group", name="Clouds").get_by_role("option").count() > 1
    bounds = menu.bounding_box()
    assert bounds["y"] >= 0 and bounds["y"] + bounds["height"] <= 720
    page.keyboard.press("Escape")
    assert (menu.count(), app.wait_until_idle().where) == (0, "not correct")

    app.get_control("feature").click()
    page.keyboard.type("april CLOUD")
    labels = menu.get_by_role("option").all_inner_texts()
    assert labels[0] == "Cloud in April" and all("April" in label for label in labels)
    page.keyboard.press("Enter")
    assert app.wait_until_idle().get_control("feature").inner_text() == "Cloud in April"
    assert "feature=cloud" in page.url and menu.count() == 0
    app.select_option("scatter", "x", "Red")
    assert "x=red" in page.url


def test_tabs_and_chips_are_visible_in_small_window(launch_two_models):
    where = "not correct and red > 0.01 and green > 0.01 and blue > 0.01 and nir > 0.01"
    app = launch_two_models(size=(1280, 720), where=f"{where} and swir1 > 0.01 and ndvi > -0.9")
    assert app.page.locator(".chip").count() == 7
    for width in (1280, 1210, 700):
        app.page.set_viewport_size({"width": width, "height": 720})
        assert app.wait_until_idle().find_clipped_header_controls() == []
