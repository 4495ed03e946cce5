"""`Explorer.get_plot` and `register_view`, rendered by HoloViews without a browser."""

import holoviews as hv
import numpy as np
import pytest
from bokeh import events, models
from support.oracle import compute_expected_matrix, read_pixels, write_tiles

import explorer
from explorer import plotting
from explorer.plotting.style import get_options


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_tiles(tmp_path_factory.mktemp("model"))


def get_column(figure, name):
    sources = figure.select({"type": models.ColumnDataSource})
    return next(list(source.data[name]) for source in sources if name in source.data)


def test_plot_follows_the_state_and_sets_it(directory):
    app, pixels = explorer.Explorer(directory), read_pixels(directory)
    layout = app.get_plot("matrix") * hv.VLine(1.5) + app.get_plot("scatter").opts(width=600)
    root = hv.renderer("bokeh").get_plot(layout).state
    matrix = root.select_one({"name": "matrix"})
    assert root.select_one({"name": "scatter"}).width == 600

    app.state.where = "cloudy_dates >= 3"
    expected = compute_expected_matrix(pixels, range(4), pixels["cloudy_dates"] >= 3)
    assert get_column(matrix, "text") == list(map(str, expected.flat))

    matrix._trigger_event(events.Tap(matrix, sx=0, sy=0, x=1, y=2))
    assert app.state.where == "cloudy_dates >= 3 and truth == 2 and pred == 1"
    assert get_column(matrix, "left") == pytest.approx([0.53])


def test_plot_shows_why_it_is_unavailable_and_recovers(directory):
    app = explorer.Explorer(directory)
    plot = app.get_plot("gallery")
    figure = hv.renderer("bokeh").get_plot(plot).state
    app.state.where = "ndvi > 5"
    assert "Nothing matches" in plot[()].Notice.I["text"][0]
    app.state.where = ""
    assert figure.x_range.end == plot[()].Mosaic.I.bounds.lbrt()[2]


def test_unknown_plot_names_the_alternatives(directory):
    with pytest.raises(explorer.InputError, match="tile pred"):
        explorer.Explorer(directory).get_plot("tile", "tile pre")


def test_restyling_one_plot_leaves_the_next_unchanged(directory):
    confusion = explorer.open_dataset(directory).confusion()
    restyled = plotting.plot_confusion_matrix(confusion).opts("HeatMap", cmap="viridis")
    assert get_options(restyled.Cells.I)["cmap"] == "viridis"
    assert get_options(plotting.plot_confusion_matrix(confusion).Cells.I)["cmap"] != "viridis"


def test_registered_function_is_a_view(directory, monkeypatch, tmp_path):
    monkeypatch.setattr("explorer.views.base._registered_view_types", {})

    @explorer.register_view
    def tile_counts(snapshot):
        counts = snapshot.data.count(["tile"], model=snapshot.model, where=snapshot.where)
        return hv.Bars(counts, "tile", "count")

    app = explorer.Explorer(directory, where="not correct")
    assert "tile_counts" in app.views
    plot = app.get_plot("tile_counts")
    assert plot[()].Bars.I["count"].sum() == np.sum(~read_pixels(directory)["correct"].astype(bool))
    assert "Tile counts" in app.figure("tile_counts", tmp_path / "a.svg").read_text("utf-8")
