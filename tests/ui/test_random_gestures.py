"""After each of a seeded series of gestures, the numbers on screen equal the Python API's."""

import os
import re

import numpy as np
import pytest

import explorer

STEP_COUNT = int(os.environ.get("LCEXPLORE_TEST_GESTURES", 7))
CASES = {
    "demo": (None, (1440, 900)),
    "flanders": ("flanders-s2/data", (1280, 720)),
    "north_carolina": ("north-carolina-landsat/data", (1280, 720)),
    "eurosat": ("eurosat/predictions", (1440, 900)),
}


def get_random_points(app, rng, plot_name, count):
    body = """const {x_range: x, y_range: y} = findPlotView(args[0]).model
        return [[x.start, y.start], [x.end, y.end]]"""
    start, end = np.array(app.evaluate_script(body, plot_name))
    return start + rng.uniform(0.05, 0.95, (count, 2)) * (end - start)


def click_cell(app, rng, data):
    row, column = rng.integers(len(data.classes), size=2)
    app.click_chart("matrix", column, row, shift=rng.random() < 0.3)


def drag_histogram(app, rng, data):
    app.drag_chart("histogram", *get_random_points(app, rng, "histogram", 2))


def drag_scatter(app, rng, data):
    app.drag_chart("scatter", *get_random_points(app, rng, "scatter", 2))


def press_key(app, rng, data):
    app.page.keyboard.press(rng.choice(["e", "c", "]", "[", "Control+z", "Escape"]))


def switch_model(app, rng, data):
    current = app.get_control("model").input_value()
    app.select_option(None, "model", rng.choice([name for name in data.models if name != current]))


def reload_page(app, rng, data):
    before = app.where, app.get_control("model").input_value()
    app.reload_page()
    assert (app.where, app.get_control("model").input_value()) == before


def change_selection_on_another_tab(app, rng, data):
    app.open_tab("Data").enter_selection(f"truth == {rng.choice(data.classes)}").open_tab("Explore")


ACTIONS = [
    click_cell,
    drag_histogram,
    drag_scatter,
    press_key,
    switch_model,
    reload_page,
    change_selection_on_another_tab,
]


def check_numbers(app, data):
    model, where = app.get_control("model").input_value(), app.where
    state = explorer.Explorer(data, model=model, where=where).state.get_snapshot()
    status = app.page.locator(".header").get_by_role("status").inner_text()
    selected_count = int(data.count(by=[], model=model, where=where))
    assert re.match(r"[\d,]+", status)[0] == f"{selected_count:,}"

    confusion = data.confusion(model, state.scope)
    cells = zip(
        *(app.get_layer_column("matrix", "Cells", name) for name in ("truth", "pred", "count")),
        strict=True,
    )
    matrix = np.zeros_like(confusion.matrix)
    for truth, pred, count in cells:
        matrix[int(truth), int(pred)] = int(count)
    np.testing.assert_array_equal(matrix, confusion.matrix)
    if confusion.matrix.any():
        assert f"Accuracy {confusion.accuracy:.3f}" in app.get_text("scores")
    np.testing.assert_allclose(
        app.get_layer_column("scores", "Scores", "right"), confusion.compute_score("dice")
    )

    histogram = data.histogram(state.feature, model, where)
    assert app.get_layer_column("histogram", "Counts", "top") == histogram.totals.tolist()


@pytest.mark.parametrize("name", CASES)
def test_numbers_on_screen_equal_the_api(name, launch_app, request):
    relative_path, size = CASES[name]
    if relative_path:
        path = request.getfixturevalue("shared_data_directory") / relative_path
    else:
        path = request.getfixturevalue("demo_directory")
    data, app = explorer.open_dataset(path), launch_app(path, size=size)
    rng = np.random.default_rng(list(CASES).index(name))
    # Every action occurs once before any is repeated.
    order = np.concatenate([rng.permutation(len(ACTIONS)) for _ in range(STEP_COUNT)])
    for index in order[:STEP_COUNT]:
        ACTIONS[index](app, rng, data)
        check_numbers(app.wait_until_idle(), data)
