"""The page never shows numbers that belong to another state."""

import re

import numpy as np


def upload_table(app, name, text):
    upload = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    app.get_card("area").locator("input[type=file]").set_input_files(upload)
    app.get_card("area").locator(".heading").get_by_text(name).wait_for()
    return app.wait_until_idle()


def test_notice_replaces_previous_result(launch_two_models):
    app = launch_two_models(tab="Accuracy", model="a")
    initial_text = app.get_text("reliability")
    for model, canvas_is_visible in (("b", False), ("a", True)):
        app.get_control("model").select_option(label=model)
        app.wait_until_idle()
        for slug in ("reliability", "review"):
            assert app.get_card(slug).locator("canvas").first.is_visible() == canvas_is_visible
    assert app.get_text("reliability") == initial_text

    upload_table(app, "strata.csv", "stratum,pixels\nx,1000\ny,3000\n")
    upload_table(app, "samples.csv", "truth,pred\n" + "x,x\ny,x\ny,y\nx,y\ny,y\n" * 20)
    table = app.get_card("area").locator("table")
    assert table.is_visible()
    text = app.get_text("area")
    assert app.reload_page().get_text("area") == text
    upload_table(app, "rejected.csv", "truth,pred\nz,z\nz,z\n")
    assert "Unknown stratum" in app.get_text("area") and not table.is_visible()


def test_tile_key_counts_scope(launch_two_models, two_model_directory):
    app = launch_two_models(tab="Tile", tile="tile_1", where="cloudy_dates >= 3")
    tile = np.load(two_model_directory / "a" / "tile_1.npz")
    in_scope = (tile["gt"] >= 0) & (tile["clarity"].sum(axis=0) >= 3)
    error_count = (in_scope & (tile["gt"] != tile["pred"])).sum()
    assert re.search(r"Misclassified (\d+)", app.get_text("tile"))[1] == str(error_count)


def test_body_is_not_idle_between_gesture_and_result(launch_two_models):
    app = launch_two_models()
    initial_scores = app.get_text("scores")
    idle_after_gesture = app.get_control("where").evaluate(
        """(input) => {
          input.value = "cloudy_dates >= 3"
          input.dispatchEvent(new Event("input", {bubbles: true}))
          input.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}))
          return document.body.dataset.idle
        }"""
    )
    assert idle_after_gesture == "false"
    app.page.locator("body[data-idle=true]").wait_for(state="attached")
    assert app.get_text("scores") != initial_scores
