"""In a browser: denominators, unpredicted pixels, clipped values, colours, limits and exports."""

import numpy as np
import pytest

from explorer.plotting import theme


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Two 64 x 64 tiles with an unpredicted border, 10% random errors and no probabilities."""
    directory, rng = tmp_path_factory.mktemp("border") / "model", np.random.default_rng(0)
    directory.mkdir()
    for index in range(2):
        truth = rng.integers(3, size=(64, 64))
        pred = np.where(rng.random(truth.shape) < 0.1, (truth + 1) % 3, truth)
        spectral = rng.uniform(0.1, 0.15, (6, 7, 64, 64)).astype(np.float32)
        clouds = np.zeros((7, 64, 64), np.uint8)
        clouds[1, :32], spectral[:, 1, :32] = 1, 0.63
        pred = np.pad(pred[2:-2, 2:-2], 2, constant_values=-1)
        np.savez(
            directory / f"t{index}.npz", gt=truth, pred=pred, spectral=spectral, clarity=clouds
        )
    return directory


def read_labels(directory):
    tiles = [np.load(directory / f"t{index}.npz") for index in range(2)]
    return (np.stack([tile[key] for tile in tiles]) for key in ("gt", "pred"))


def test_explore_states_denominators_bias_and_unpredicted_pixels(launch_app, directory):
    truth, pred = read_labels(directory)
    is_error, is_selected = truth != pred, (truth == 0) & (pred == 1)
    app = launch_app(directory, where="truth == 0 and pred == 1 and cloudy_dates == 1")
    count, in_scope, total = is_selected[:, :32].sum(), is_error[:, :32].sum(), is_error.sum()
    assert (
        f"{count / in_scope:.1%} of {in_scope:,} errors in scope "
        f"({count / total:.1%} of all {total:,})"
    ) in app.get_text("matrix")
    assert "the background" in app.get_text("scores")

    app.enter_selection("")
    assert f"{(pred == -1).sum():,} of the errors have no prediction" in app.get_text("matrix")
    app.get_card("matrix").get_by_text("Exclude unpredicted").click()
    predicted_errors = (is_error & (pred != -1)).sum()
    assert f"{predicted_errors:,} errors" in app.wait_until_idle().get_text("matrix")
    mosaic = app.get_image("gallery", "Mosaic")[..., :3]
    assert (mosaic == theme.to_rgb(theme.ERROR_ON_IMAGE)).all(axis=-1).any()

    assert "no model has class probabilities" in app.open_tab("Accuracy").get_text("accuracy")


def test_tile_marks_clipping_and_error_kinds_and_exports_its_zoom(launch_app, directory):
    (truth, _), (pred, _) = read_labels(directory)
    app = launch_app(directory, tab="Tile", tile="t0", pixel='["t0",10,10]')
    [label] = app.get_layer_column("pixel NIR", "Clipped", "text")
    assert label.split() == ["△", "0.63"]

    pixels = app.select_option("tile", "errors_of", "Class 1").get_image("tile errors", "Pixels")
    for colour, expected in (
        (theme.FALSE_NEGATIVE, (truth == 1) & (pred != 1)),
        (theme.FALSE_POSITIVE, (truth != 1) & (pred == 1)),
    ):
        np.testing.assert_array_equal((pixels[..., :3] == theme.to_rgb(colour)).all(-1), expected)

    def zoom_by(delta):
        for _ in range(4):
            app.page.mouse.wheel(0, delta)
        left, right, top, bottom = app.wait_until_idle().get_ranges("tile errors")
        return min(right - left, bottom - top)

    app.page.mouse.move(*app.to_screen_position("tile errors", 32, 32))
    assert zoom_by(600) == pytest.approx(64, rel=0.01)
    assert 2 < zoom_by(-600) < 10

    app.page.get_by_text("Export", exact=True).click()
    with app.page.expect_download() as download:
        app.page.locator("[data-act='export:figure:tile.svg']").click()
    figure = download.value.path().read_text("utf-8")
    assert "Class 1" in figure and "rows" in figure.lower()

    app.wait_until_idle().get_card("tile").get_by_role("button", name="Fit").click()
    assert zoom_by(0) == pytest.approx(64, rel=0.01)
