"""Every choice is in the URL and in the browser's history."""

import pytest

TILE_CARDS = ("tile", "pixel", "segments", "marking")


def test_tile_choices_survive_reload_and_back(launch_two_models):
    app = launch_two_models(tab="Tile", tile="tile_1")  # a link as version 0.3.0 wrote it

    def read_page():
        controls = app.page.locator(".card:visible input, .card:visible select").evaluate_all(
            "(controls) => controls.map((control) => control.value)"
        )
        texts = [app.get_text(slug) for slug in TILE_CARDS]
        return controls, texts, pytest.approx(app.get_ranges("tile image"), abs=0.3)

    def zoom_in():
        app.page.mouse.move(*app.to_screen_position("tile image", 10, 10))
        for _ in range(2):
            app.page.mouse.wheel(0, -200)
            app.wait_until_idle()

    def set_superpixel_size():
        size_input = app.get_control("size", "segments")
        size_input.fill("6")
        size_input.press("Enter")

    pages = [read_page()]
    for gesture in (
        lambda: app.select_option("tile", "date", "April"),
        lambda: app.click_chart("tile truth", 8.5, 8.5),
        zoom_in,
        set_superpixel_size,
    ):
        gesture()
        app.wait_until_idle()
        pages.append(read_page())
    assert app.get_ranges("tile image") != pages[0][2]

    def check_page(index):
        controls, texts, _ = read_page()
        assert (controls, texts, app.get_ranges("tile image")) == pages[index]

    app.reload_page()
    check_page(-1)
    for index in (3, 2, 1, 0):
        app.navigate_history(-1)
        check_page(index)
    app.navigate_history(1)
    check_page(1)


def test_drag_is_one_history_entry(launch_two_models):
    app = launch_two_models()
    where = app.drag_chart("histogram", (0, 1), (1 / 7, 1), (3 / 7, 1)).where
    assert where and app.navigate_history(-1).where == ""
    assert app.navigate_history(1).where == where
