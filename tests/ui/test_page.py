"""Sessions share the dataset but not the state, and closed pages are released."""

import gc
import weakref

import numpy as np
import panel as pn
from bokeh.document import Document
from support.app import ServerProcess, wait_for_assertions
from support.oracle import compute_expected_matrix, read_pixels, write_tiles

import explorer
from explorer.state import State
from explorer.ui.page import Page

SLOW_SERVER_SCRIPT = """
import os, time, panel
from explorer.ui.server.session import SessionFactory

def get_options():
    while not os.path.exists("ready"):
        time.sleep(0.05)
    return {"data": "model"}

factory = SessionFactory(get_options)
server = panel.io.server.get_server(lambda: factory.create_page(), address="127.0.0.1")
print(f"http://localhost:{server.port}/", flush=True)
server.start()
server.io_loop.start()
"""


def test_ten_sessions_brush_concurrently(start_server, visit_url, tmp_path):
    directory = write_tiles(tmp_path / "model", 6)
    pixels = read_pixels(directory)
    apps = [visit_url(start_server(directory), size=(1100, 700)) for _ in range(10)]
    ranges = [(tab % 3, tab % 3 + tab // 3 + 1) for tab in range(10)]
    paths = []
    for app, (first, last) in zip(apps, ranges, strict=True):
        app.wait_until_idle()
        paths.append(
            np.linspace(
                app.to_screen_position("histogram", first / 7, 1),
                app.to_screen_position("histogram", last / 7, 1),
                4,
            )
        )
        app.page.mouse.move(*paths[-1][0])
        app.page.mouse.down()
    for step in (1, 2, 3):
        for app, path in zip(apps, paths, strict=True):
            app.page.mouse.move(*path[step])
    for app in apps:
        app.page.mouse.up()
    for app, (first, last) in zip(apps, ranges, strict=True):
        mask = (first <= pixels["cloudy_dates"]) & (pixels["cloudy_dates"] <= last)
        expected = list(map(str, compute_expected_matrix(pixels, range(4), mask).ravel()))

        def check_matrix(app=app, expected=expected):
            assert app.get_layer_column("matrix", "Values", "text") == expected, app.where

        wait_for_assertions(check_matrix)


def test_hidden_view_updates_when_shown_and_keeps_its_size(start_server, visit_url, tmp_path):
    directory = write_tiles(tmp_path / "model", 6)
    pixels, app = read_pixels(directory), visit_url(start_server(directory)).wait_until_idle()
    position = app.to_screen_position("matrix", 0, 0)
    app.open_tab("Data").enter_selection("cloudy_dates >= 3")
    assert app.get_card("matrix").count() == 0
    expected = compute_expected_matrix(pixels, range(4), pixels["cloudy_dates"] >= 3)
    assert app.open_tab("Explore").get_layer_column("matrix", "Values", "text") == [
        *map(str, expected.flat)
    ]
    assert app.to_screen_position("matrix", 0, 0) == position


def test_slash_key_appends_to_selection(start_server, visit_url, tmp_path):
    app = visit_url(
        start_server(write_tiles(tmp_path / "model")), query={"where": "truth == 1"}
    ).wait_until_idle()
    app.page.keyboard.type("/ and pred == 2\n")
    assert app.wait_until_idle().where == "truth == 1 and pred == 2"


def test_slow_dataset_shows_notice_then_app(visit_url, tmp_path):
    write_tiles(tmp_path / "model")
    (tmp_path / "slow.py").write_text(SLOW_SERVER_SCRIPT)
    server = ServerProcess(["slow"], tmp_path)
    try:
        app = visit_url(server.url)
        app.page.get_by_text("Opening the data").wait_for()
        (tmp_path / "ready").touch()
        assert app.wait_until_idle().click_chart("matrix", 1, 2).where == "truth == 2 and pred == 1"
    finally:
        server.stop()


def test_layout_containing_app_renders_in_two_documents(tmp_path):
    app = explorer.Explorer(write_tiles(tmp_path / "model"))
    layout, documents = pn.Tabs(("Errors", pn.Column("# Title", app))), [Document(), Document()]
    for document in documents:
        document.add_root(layout.get_root(document))
    assert documents[1].select_one({"name": "matrix"}).document is documents[1]


def test_page_is_garbage_collected_while_state_is_alive(tmp_path):
    data = explorer.open_dataset(write_tiles(tmp_path / "model"))
    state = State(data, where="not correct")
    page = Page(state, owns_window=False)
    computed = {card.view.slug for card in page.cards if card.view.result is not None}
    assert computed == {"matrix", "scores", "gallery", "histogram", "strata", "scatter"}
    references = list(map(weakref.ref, (page, page.panel, page.scheduler, page.cards[0].view)))
    del page
    gc.collect()
    state.where = "correct"
    assert [reference() for reference in references] == [None] * 4


def test_hidden_views_are_not_computed(tmp_path):
    state = State(explorer.open_dataset(write_tiles(tmp_path / "model")))
    page = Page(state, owns_window=False)
    gallery = next(card.view for card in page.cards if card.view.slug == "gallery")
    state.tab = "Data"
    initial_result = gallery.result
    state.where = "truth == 1"
    assert gallery.result is initial_result
    state.tab = "Explore"
    assert gallery.result.ranking_key == state.get_snapshot().ranking_key


def test_view_setting_recomputes_only_that_view_on_every_page(tmp_path):
    state = State(explorer.open_dataset(write_tiles(tmp_path / "model")))
    pages = [Page(state, owns_window=False) for _ in range(2)]
    first, second = ({card.view.slug: card.view for card in page.cards} for page in pages)
    matrix_result = second["matrix"].result
    first["scatter"].colouring = "correct"
    assert first["scatter"].result.colouring == second["scatter"].result.colouring == "correct"
    assert second["matrix"].result is matrix_result
