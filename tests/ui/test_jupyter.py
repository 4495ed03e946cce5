"""The app in a real JupyterLab, with no network."""

import zlib

import numpy as np
import pytest
from support.app import wait_until
from support.jupyter import run_cell, start_jupyterlab
from support.oracle import compute_expected_matrix, read_pixels, write_tiles

from explorer.core.limits import MAX_UPLOAD_BYTES
from explorer.review.store import ReviewFile

CELLS = [
    "import explorer\napp = explorer.Explorer(explorer.open_dataset('model'))\napp",
    "app.view('tile_scores', height=220)",
    "masked = sum(mask.sum() for mask in app.masks().values())\n"
    "print('read back:', app.state.where, len(app.pixels()), masked)",
    "app.state.where = 'cloudy_dates >= 3'",
]
RECORD_MESSAGES_SCRIPT = """() => {
  const send = WebSocket.prototype.send
  window.sentText = ""
  WebSocket.prototype.send = function (message) {
    window.sentText += typeof message == "string" ? message : new TextDecoder().decode(message)
    return send.call(this, message)
  }
}"""


@pytest.fixture
def notebook_url(tmp_path):
    write_tiles(tmp_path / "model")
    with start_jupyterlab(tmp_path, CELLS) as url:
        yield url


def test_gestures_and_python_share_state(notebook_url, visit_url, tmp_path):
    app, pixels = visit_url(notebook_url, size=(1600, 1500)), read_pixels(tmp_path / "model")
    page = app.page
    page.evaluate(RECORD_MESSAGES_SCRIPT)
    run_cell(page, 0)
    app.get_card("gallery").locator("canvas").first.wait_for()
    app.wait_until_idle()
    frame_size_script = (
        "const {width, height} = findPlotView('gallery').frame.bbox; return [height, width]"
    )
    wait_until(
        lambda: (
            [*app.get_image("gallery", "Mosaic").shape[:2]]
            == app.evaluate_script(frame_size_script)
        ),
        60,
    )
    run_cell(page, 1)
    app.get_card("tile_scores").wait_for()
    app.wait_until_idle().click_chart("matrix", 1, 2)
    wait_until(lambda: app.where == "truth == 2 and pred == 1", 60)
    run_cell(page, 2)
    count = compute_expected_matrix(pixels, range(4))[2, 1]
    page.get_by_text(f"read back: truth == 2 and pred == 1 {count} {count}").wait_for()

    initial_scores = app.get_text("tile_scores")
    run_cell(page, 3)
    expected = list(
        map(str, compute_expected_matrix(pixels, range(4), pixels["cloudy_dates"] >= 3).ravel())
    )
    wait_until(lambda: app.get_layer_column("matrix", "Values", "text") == expected, 60)
    wait_until(lambda: app.get_text("tile_scores") != initial_scores, 60)
    app.drag_chart("histogram", (0, 1), (1, 1))
    wait_until(lambda: app.where == "cloudy_dates <= 1", 60)
    # Data sent back to Python would overwrite what a later step of the drag has drawn.
    sent_text = page.evaluate("window.sentText")
    assert '"attr":"inner_width"' in sent_text and '"attr":"data"' not in sent_text
    app.open_tab("Conditions").get_card("recall_curves").locator("canvas").first.wait_for()


def test_header_fits_beside_file_list_and_ctrl_s_saves(notebook_url, visit_url, tmp_path):
    app = visit_url(notebook_url, size=(1280, 720))
    run_cell(app.page, 0)
    clauses = [f"{band} > 0.01" for band in ("red", "green", "blue", "nir")]
    app.wait_until_idle().enter_selection(" and ".join(clauses))
    app.page.locator(".header").scroll_into_view_if_needed()
    assert app.page.locator("#filebrowser").is_visible()
    assert app.page.locator(".chip").count() == len(clauses)
    assert app.find_clipped_header_controls() == []

    app.page.get_by_role("button", name="All errors").click()
    app.wait_until_idle()
    assert "execute_result" not in (tmp_path / "test.ipynb").read_text()
    app.page.keyboard.press("Control+s")
    # JupyterLab's autosave interval is 120 s.
    wait_until(lambda: "execute_result" in (tmp_path / "test.ipynb").read_text(), 30)


def test_upload_above_websocket_limit_is_received_intact(visit_url, tmp_path):
    write_tiles(tmp_path / "model")
    cells = [
        "import explorer, zlib\napp = explorer.Explorer('model')\n"
        "view_type = type(app._instantiate_view('area'))\nreceived = []\n"
        "def record_upload(view, name, content):\n"
        "    received.append(zlib.crc32(content))\n"
        "    view.state.message = f'received {len(content)} bytes'\n"
        "view_type.on_upload = record_upload\napp",
        "print('checksums:', received)",
    ]
    content = np.random.default_rng(0).bytes(MAX_UPLOAD_BYTES)
    with start_jupyterlab(tmp_path, cells) as url:
        app = visit_url(url, size=(1600, 1500))
        run_cell(app.page, 0)
        app.wait_until_idle().open_tab("Accuracy")
        for buffer, expected in (
            (content + b"x", "larger than the limit of 12 MB"),
            (content, f"received {MAX_UPLOAD_BYTES} bytes"),
        ):
            upload = {"name": "sample.csv", "mimeType": "text/csv", "buffer": buffer}
            app.get_card("area").locator("input[type=file]").set_input_files(upload)
            app.page.get_by_text(expected).wait_for()
        run_cell(app.page, 1)
        app.page.get_by_text(f"checksums: [{zlib.crc32(content)}]").wait_for()


def test_keys_stay_in_app_and_reloaded_output_is_blocked(visit_url, tmp_path):
    write_tiles(tmp_path / "model")
    review_file = ReviewFile(tmp_path / "review.json")
    cells = [
        "import explorer\n"
        "app = explorer.Explorer('model', tab='Tile', review_path='review.json')\napp",
        "app.view('tile_scores', height=220)",
    ]
    with start_jupyterlab(tmp_path, cells) as url:
        app = visit_url(url, size=(1600, 1500))
        page = app.page
        for index in range(len(cells)):
            run_cell(page, index)
        app.wait_until_idle().get_control("note").click()
        page.keyboard.type("mud\n")
        wait_until(lambda: review_file.read().annotations)
        app.wait_until_idle()
        page.keyboard.type("ddx")  # JupyterLab's shortcuts to delete and to cut a cell
        app.wait_until_idle()
        assert page.locator(".jp-Cell").count() == len(cells)
        assert not review_file.read().annotations

        app.enter_selection("truth == 1")
        page.locator(".jp-NotebookPanel-toolbar [data-command='docmanager:save']").click()
        wait_until(lambda: "execute_result" in (tmp_path / "test.ipynb").read_text())
        page.reload()
        notices = page.get_by_text("run this cell again")
        wait_until(lambda: notices.count() == len(cells))
        page.get_by_text("| Idle").wait_for()
        page.locator(".jp-Cell .jp-InputPrompt").nth(1).click()
        page.keyboard.press("Control+Enter")
        page.locator(".jp-InputPrompt").get_by_text("[3]").wait_for()
        page.locator(".jp-Cell").nth(1).get_by_text("Accuracy").wait_for()
        wait_until(lambda: page.locator("[inert]:visible .card").count() > 1 == notices.count())


def test_composed_plot_follows_and_sets_the_state(visit_url, tmp_path):
    pixels = read_pixels(write_tiles(tmp_path / "model"))
    cells = [
        "import explorer, holoviews as hv\napp = explorer.Explorer('model')\n"
        "app.get_plot('matrix') * hv.VLine(1.5) + app.get_plot('histogram')",
        "print('selected:', app.state.where)",
        "app.state.where = 'cloudy_dates >= 5'",
    ]

    def wait_for_counts(mask):
        expected = list(map(str, compute_expected_matrix(pixels, range(4), mask).ravel()))
        script = """return findPlotView("matrix").model.renderers
            .map((renderer) => renderer.data_source?.data.text).find(Boolean)"""
        wait_until(lambda: app.evaluate_script(script) == expected, 60)

    with start_jupyterlab(tmp_path, cells) as url:
        app = visit_url(url, size=(1600, 1200))
        run_cell(app.page, 0)
        app.page.locator(".bk-Figure").first.wait_for()
        app.page.mouse.click(*app.to_screen_position("matrix", 1, 2))
        app.page.mouse.move(*app.to_screen_position("histogram", 1 / 7, 1))
        app.page.mouse.down()
        app.page.mouse.move(*app.to_screen_position("histogram", 3 / 7, 1), steps=6)
        app.page.mouse.up()
        wait_for_counts(np.isin(pixels["cloudy_dates"], (1, 2, 3)))
        run_cell(app.page, 1)
        where = "truth == 2 and pred == 1 and 1/7 <= cloud_fraction <= 3/7"
        app.page.get_by_text(f"selected: {where}").wait_for()
        run_cell(app.page, 2)
        wait_for_counts(pixels["cloudy_dates"] >= 5)
    # For any HoloViews output, Panel links its own stylesheets from a CDN. These were blocked.
    app.errors[:] = [error for error in app.errors if "cdn.holoviz.org/panel" not in error]
