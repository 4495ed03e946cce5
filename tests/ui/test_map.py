"""The Map tab in a browser."""

import numpy as np
import pandas as pd
import rasterio
import shapely
from support import formats
from support.app import wait_until

from explorer.core.parsing import parse_selection
from explorer.plotting import theme


def read_readout(app, x, y):
    app.page.mouse.move(*app.to_screen_position("map", x, y))
    readout = app.get_card("map").locator(".readout")
    wait_until(lambda: "row" in readout.inner_text())
    return app.wait_until_idle() and readout.inner_text()


def test_gval_from_the_scene_to_a_pixel_and_a_lasso(launch_app, shared_data_directory):
    directory = shared_data_directory / "gval-flood"
    truth_path = directory / "original" / "benchmark_map_two_class_categorical.tif"
    pred_path = directory / "aligned" / "candidate_on_benchmark_grid.tif"
    with rasterio.open(truth_path) as truth_file, rasterio.open(pred_path) as pred_file:
        truth, pred = (file.read(1, out_dtype="int16") for file in (truth_file, pred_file))
        transform = truth_file.transform
    false_negatives = np.argwhere((truth == 2) & (pred == 1))
    row, column = false_negatives[len(false_negatives) // 2]
    x, y = transform @ (column + 0.5, row + 0.5)
    arguments = "--truth", truth_path, "--pred", pred_path, "--recode", "pred:1=0"
    app = launch_app(*arguments, tab="Map")
    scene_ranges = app.get_ranges("map")

    for _ in range(14):
        app.page.mouse.move(*app.to_screen_position("map", x, y))
        app.page.mouse.wheel(0, -240)
        left, right, top, bottom = app.wait_until_idle().get_ranges("map")
        if right - left < 60 * transform.a:
            break
    assert right - left < 60 * transform.a
    image = app.get_image("map", "Map")
    cell = np.array([y - bottom, x - left]) / [top - bottom, right - left] * image.shape[:2]
    assert image[*cell.astype(int), :3].tolist() == theme.to_rgb(theme.FALSE_NEGATIVE).tolist()
    assert "Truth Class 2 · Prediction Class 0" in read_readout(app, x, y)
    reloaded_ranges = app.reload_page().get_ranges("map")
    assert np.allclose(reloaded_ranges, [left, right, top, bottom], rtol=0, atol=transform.a)

    app.get_card("map").get_by_role("button", name="Fit").click()
    wait_until(lambda: np.allclose(app.get_ranges("map"), scene_ranges, rtol=0, atol=0.002))
    app.get_card("map").get_by_role("button", name="Lasso").click()
    offsets = np.array([(-300, -150), (0, -260), (300, -100), (250, 200), (-250, 180)])
    app.wait_until_idle().drag_chart("map", *((x, y) + offsets * transform.a))
    [clause] = parse_selection(wait_until(lambda: app.where))
    rows, columns = np.mgrid[row - 400 : row + 400, column - 400 : column + 400]
    centres = transform @ (columns + 0.5, rows + 0.5)
    is_inside = shapely.contains_xy(shapely.Polygon(clause.vertices), *centres)
    labels, predictions = truth[rows, columns][is_inside], pred[rows, columns][is_inside]
    is_evaluated = (labels >= 0) & (predictions >= 0)
    is_true, is_predicted = labels[is_evaluated] == 2, predictions[is_evaluated] == 2
    error_counts = (~is_true & is_predicted).sum(), (is_true & ~is_predicted).sum()
    scores = app.wait_until_idle().get_text("map_scores")
    assert f"Accuracy {np.mean(is_true == is_predicted):.3f}" in scores
    assert "Class 2\t{:,}\t{:,}".format(*error_counts) in scores and min(error_counts) > 0
    assert "Map lasso, " in app.page.locator(".header").first.locator(".chip").inner_text()

    downloads = {}
    for target in ("pixels.parquet", "figure:map.png"):
        app.page.get_by_text("Export", exact=True).click()
        with app.page.expect_download() as download:
            app.page.locator(f"[data-act='export:{target}']").click()
        downloads[target] = download.value.path()
    pixels = pd.read_parquet(downloads["pixels.parquet"])
    assert (len(pixels), (~pixels.correct.astype(bool)).sum()) == (len(is_true), sum(error_counts))
    assert downloads["figure:map.png"].read_bytes().startswith(b"\x89PNG")


def test_overview_box_and_click(launch_app, tmp_path):
    for index in range(3):
        transform = formats.make_transform(formats.WEST + 20 * index)
        pred = np.uint8([[index > 0, 0], [1, index < 2]])
        formats.write_tif(tmp_path / f"labels/c{index}.tif", np.uint8([[0, 0], [1, 1]]), transform)
        formats.write_tif(tmp_path / f"preds/c{index}.tif", pred, transform)
    app = launch_app(tmp_path)
    app.drag_chart("tile_map", (500_022, 699_999), (500_058, 699_981))
    assert "map_x" in app.where and "3 errors: 37.5% of 8" in app.get_text("matrix")
    assert "3 tiles of 2×2" in app.open_tab("Data").get_text("data_summary")
    app.open_tab("Explore").click_chart("tile_map", 500_055, 699_985)
    assert "tile=c2" in app.page.url and "tab=Tile" in app.page.url
