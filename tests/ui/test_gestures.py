"""Mouse and keyboard gestures in a browser, checked against NumPy."""

import re

import numpy as np
import pytest
from support.app import wait_for_assertions, wait_until
from support.oracle import (
    compute_expected_matrix,
    compute_tile_features,
    is_inside_polygon,
    read_pixels,
    write_tiles,
)

from explorer.plotting import theme
from explorer.views.accuracy.area import Area
from explorer.views.review.review_list import FilteredScoresView, NamedSelections

CODES = range(4)
# Titles, by tab, of the views that need an upload, an annotation or a saved selection.
UNAVAILABLE_VIEWS = {
    "Accuracy": [Area.title],
    "Review": [FilteredScoresView.title, NamedSelections.title],
}


def get_highlight_mask(app, chart, layer):
    return (app.get_image(chart, layer)[..., :3] == theme.to_rgb(theme.HIGHLIGHT_ON_IMAGE)).all(
        axis=-1
    )


class DatasetCase:
    """One model's tiles, read with NumPy as the reference for what the browser shows."""

    def __init__(self, root, model):
        self.root, self.model, self.directory = root, model, root / model
        self.pixels = read_pixels(self.directory)

    def check_matrix(self, app, chart, mask):
        matrix = compute_expected_matrix(self.pixels, CODES, mask)
        expected = [f"{count:,}" for count in matrix.ravel()]

        def check_counts():
            assert app.get_layer_column(chart, "Values", "text") == expected

        wait_for_assertions(check_counts, 30)

    def check_gallery(self, app, predicate):
        """Check the ranking, and that a thumbnail pixel is highlighted if any under it matches."""
        paths = sorted(self.directory.glob("*.npz"))
        tiles = {path.stem: compute_tile_features(path) for path in paths}
        masks = {name: tile["valid"] & predicate(tile) for name, tile in tiles.items()}
        total = sum(int(mask.sum()) for mask in masks.values())
        assert (
            total > 0
            and f"{total:,} pixels" in app.page.locator(".count [role=status]").inner_text()
        )
        names = [
            tip.split(":")[0]
            for tip in app.get_layer_column("gallery", "Thumbnails", "description")
        ]
        match_counts = sorted((mask.sum() for mask in masks.values()), reverse=True)
        assert names and [masks[name].sum() for name in names] == match_counts[: len(names)]
        highlight = get_highlight_mask(app, "gallery", "Mosaic")
        corners = (
            np.int64(app.get_layer_column("gallery", "Thumbnails", column))
            for column in ("left", "bottom", "right")
        )
        for name, left, top, right in zip(names, *corners, strict=True):
            mask, side = masks[name], right - left
            if side < len(mask):
                expected = np.zeros((side, side), bool)
                expected[tuple(indices * side // len(mask) for indices in np.nonzero(mask))] = True
                np.testing.assert_array_equal(highlight[top : top + side, left:right], expected)
            else:
                centres = ((np.arange(len(mask)) + 0.5) * side / len(mask)).astype(int)
                sampled = highlight[np.ix_(centres + top, centres + left)]
                np.testing.assert_array_equal(sampled, mask)


@pytest.fixture(scope="module", params=["demo", "flanders"])
def case(request):
    if request.param == "demo":
        return DatasetCase(request.getfixturevalue("demo_directory"), "unet")
    return DatasetCase(
        request.getfixturevalue("shared_data_directory") / "flanders-s2" / "data", "random_forest"
    )


def test_matrix_histogram_and_scatter_gestures_match_numpy(launch_app, case):
    app, pixels = launch_app(case.root, model=case.model), case.pixels
    case.check_matrix(app, "matrix", True)

    app.click_chart("matrix", 1, 2)
    assert app.where == "truth == 2 and pred == 1"
    case.check_matrix(app, "matrix", True)
    case.check_gallery(app, lambda tile: (tile["truth"] == 2) & (tile["pred"] == 1))
    app.click_chart("matrix", 1, 2)
    assert app.where == ""

    app.select_option("strata", "shown", "Counts")
    app.drag_chart("histogram", (0.8 / 7, 1), (2 / 7, 1), release=False)
    case.check_matrix(app, "matrix", np.isin(pixels["cloudy_dates"], (1, 2)))
    app.page.mouse.move(*app.to_screen_position("histogram", 3.1 / 7, 1), steps=3)
    app.page.mouse.up()
    brushed = np.isin(pixels["cloudy_dates"], (1, 2, 3))
    for chart, mask in (("matrix", brushed), ("stratum 0", ~brushed), ("stratum 1", brushed)):
        case.check_matrix(app, chart, mask)
    assert app.wait_until_idle().where == "1/7 <= cloud_fraction <= 3/7"
    case.check_gallery(app, lambda tile: np.isin(tile["cloudy_dates"], (1, 2, 3)))
    for start, end, (first, last) in ((2, 4, (3, 5)), (5.5, 4.2, (3, 4)), (2.5, 1, (1, 4))):
        app.drag_chart("histogram", (start / 7, 1), (end / 7, 1))  # Move it, then drag each end.
        assert app.where == f"{first}/7 <= cloud_fraction <= {last}/7"
    app.page.keyboard.press("]")
    assert app.wait_until_idle().where == "2/7 <= cloud_fraction <= 5/7"
    case.check_matrix(app, "matrix", np.isin(pixels["cloudy_dates"], (2, 3, 4, 5)))
    for _ in range(5):  # Each gesture is one step.
        app.page.get_by_role("button", name="Undo").click()
        app.wait_until_idle()
    assert app.where == ""

    app.drag_chart("scatter", (0.3, 0.15), (0.7, 0.3))
    left, right, bottom, top = map(float, re.findall(r"0\.\d+", app.where))
    assert [left, right, bottom, top] == pytest.approx([0.3, 0.7, 0.15, 0.3], abs=0.01)

    def is_in_box(tile):
        return (
            (left <= tile["ndvi"])
            & (tile["ndvi"] < right)
            & (bottom <= tile["swir1"])
            & (tile["swir1"] < top)
        )

    case.check_matrix(app, "matrix", is_in_box(pixels))
    case.check_gallery(app, is_in_box)
    assert (
        app.get_layer_column("histogram", "Counts", "top")
        == np.bincount(pixels["cloudy_dates"][is_in_box(pixels)], minlength=8).tolist()
    )

    app.page.get_by_role("button", name="Lasso", exact=True).click()
    app.wait_until_idle().drag_chart("scatter", (0.3, 0.15), (0.75, 0.15), (0.6, 0.3))
    vertices = [
        tuple(map(float, pair)) for pair in re.findall(r"\(([\d.]+), ([\d.]+)\)", app.where)
    ]
    assert len(vertices) >= 3
    assert app.where.startswith("inside((ndvi, swir1)") and " and " not in app.where
    case.check_matrix(app, "matrix", is_inside_polygon(pixels["ndvi"], pixels["swir1"], vertices))
    case.check_gallery(app, lambda tile: is_inside_polygon(tile["ndvi"], tile["swir1"], vertices))


def test_matrix_clicks_shortcuts_and_selection_bar(launch_app, demo_directory):
    app = launch_app(demo_directory, size=(1280, 720))
    assert app.page.get_by_text("Synthetic data").is_visible()
    assert (
        app.click_chart("matrix", 1, 2).click_chart("matrix", 0, 3, shift=True).where
        == "(truth, pred) in ((2, 1), (3, 0))"
    )
    assert app.click_chart("matrix", -0.8, 1).where == "truth == 1"
    assert app.click_chart("matrix", 2, 3.75).where == "pred == 2"
    for key, expected in (("e", "not correct"), ("]", "not correct and cloud_fraction >= 4/7")):
        app.page.keyboard.press(key)
        assert app.wait_until_idle().where == expected
    app.page.get_by_role("button", name="Remove All errors").click()
    assert app.wait_until_idle().where == "cloud_fraction >= 4/7"

    app.enter_selection("ndvii > 0")
    assert (
        "Nearest: ndvi" in app.page.get_by_role("alert").inner_text() and app.where == "ndvii > 0"
    )
    app.enter_selection("truth == 'Mining'")
    app.page.reload()
    assert app.wait_until_idle().where == "truth == 'Mining'"

    initial_width = app.get_layer_column("scatter", "Density", "dw")[0]
    app.page.mouse.move(*app.to_screen_position("scatter", 0.6, 0.2))
    app.page.mouse.wheel(0, -300)
    wait_until(
        lambda: app.get_layer_column("scatter", "Density", "dw")[0] < 0.95 * initial_width, 30
    )


def test_tile_tab_matches_numpy(launch_app, demo_directory):
    app = launch_app(demo_directory, where="truth == 2 and pred == 1")
    names = app.get_layer_column("gallery", "Titles", "text")
    app.click_chart("gallery", 20, 20)
    wait_until(lambda: names[0] in app.get_text("tile"))
    app.page.keyboard.press("ArrowRight")
    wait_until(lambda: names[1] in app.get_text("tile"), 30)
    tile = compute_tile_features(demo_directory / "unet" / f"{names[1]}.npz")
    highlight = get_highlight_mask(app.wait_until_idle(), "tile errors", "Pixels")
    np.testing.assert_array_equal(highlight, (tile["truth"] == 2) & (tile["pred"] == 1))
    assert f"{tile['correct'][tile['valid']].mean():.3f}" in app.get_text("tile_scores")

    is_interior = np.lib.stride_tricks.sliding_window_view(highlight, (5, 5)).all(axis=(2, 3))
    row, column = np.argwhere(is_interior)[0] + 2
    app.click_chart("tile truth", column + 0.5, row + 0.5)
    assert re.search(
        r"Truth:\s*Rubber\s*Prediction:\s*Oil palm",
        app.page.locator(".bk-tooltip-content:visible").inner_text(),
    )
    row, column = map(int, re.search(r"Row (\d+), column (\d+)", app.get_text("pixel")).groups())
    arrays = np.load(demo_directory / "unet" / f"{names[1]}.npz")
    clear = arrays["clarity"][:, row, column] == 0
    np.testing.assert_allclose(
        app.get_layer_column("pixel NIR", "Lines", "ys")[-1],
        arrays["spectral"][3, clear, row, column],
    )
    assert [
        fill == theme.INK for fill in app.get_layer_column("pixel NIR", "Values", "fill")
    ] == clear.tolist()

    app.page.mouse.wheel(0, -400)
    script = (
        "return ['image', 'errors'].map((pane) => findPlotView(`tile ${pane}`).model.x_range.span)"
    )
    wait_until(lambda: max(app.evaluate_script(script)) < 200, 30)
    assert f"Cloud mask, {arrays['clarity'][3].mean():.0%}" in app.select_option(
        "tile", "date", "April"
    ).get_text("tile")
    false_negatives = np.sum((tile["truth"] == 3) & (tile["pred"] != 3))
    assert f"False negative {false_negatives:,}" in app.select_option(
        "tile", "errors_of", "Mining"
    ).get_text("tile")


def test_every_tab_renders_its_views(launch_app, demo_directory):
    app = launch_app(demo_directory, where="truth == 2 and cloudy_apr == 1")
    tabs = app.page.get_by_role("tab").all_inner_texts()
    assert set(tabs) >= {"Explore", "Tile", "Conditions", "Findings", "Edges", "Accuracy", "Data"}
    for tab in tabs:
        cards = app.open_tab(tab).page.locator(".card:visible")
        titles = cards.filter(has=app.page.locator(".notice:visible")).locator("h2")
        assert titles.all_inner_texts() == UNAVAILABLE_VIEWS.get(tab, []), tab
        notices = cards.locator(".notice:visible").all_inner_texts()
        assert not [notice for notice in notices if "failed" in notice], tab


def test_names_are_escaped_and_skipped_tiles_are_reported(launch_app, tmp_path):
    name = "<img src=x onerror=window.ran=1>$$a$$"
    directory = write_tiles(tmp_path / name)
    (directory / "tile_000.npz").rename(directory / f"{name}.npz")
    (directory / "broken.npz").write_bytes(b"")
    (tmp_path / "dataset.toml").write_text(f'[classes]\n0 = "{name}"\n1 = "b"\n2 = "c"\n3 = "d"\n')
    app = launch_app(tmp_path, where=f"truth == 0 and tile == '{name}'")
    assert app.page.get_by_text("1 tile left out").is_visible()
    app.page.mouse.move(*app.to_screen_position("matrix", 0, 0))
    assert name in app.page.locator(".bk-tooltip-content:visible").inner_text()
    tabs = app.page.get_by_role("tab").all_inner_texts()
    assert {"Tile", "Data"} <= set(tabs)
    for tab in tabs:
        assert app.open_tab(tab).page.locator("img[src=x]").count() == 0
    assert app.page.evaluate("window.ran") is None
