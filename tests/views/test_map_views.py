"""The Map tab, its zones, and the overview on Explore."""

import numpy as np
import pandas as pd
import pytest
import shapely
from support import formats
from support.views import get_layer, render_plots, render_texts, render_view
from support.zones import create_pixel_box, write_zones

from explorer import Explorer, open_dataset, plotting
from explorer.analysis.selection_labels import describe_selection
from explorer.plotting import theme
from explorer.plotting.maps.shading import CORRECT
from explorer.plotting.rendering import get_limits
from explorer.state import State
from explorer.ui.link import PageLink
from explorer.views.base import get_view_types
from explorer.views.common.maps.layers import list_layers
from explorer.views.content import to_plain_text
from explorer.views.explore.overview_map import OverviewMap
from explorer.views.map.map import Map
from explorer.views.map.zones import Zones

WEST, NORTH = 500_000, 4_000_000


@pytest.fixture(scope="module")
def scene_options(tmp_path_factory):
    """40 × 60 pixels of 10 m. The right half is class 1; `a` errs twice and `b` never."""
    directory = tmp_path_factory.mktemp("scene")
    truth = np.zeros((40, 60), np.uint8)
    truth[:, 30:] = 1
    pred = truth.copy()
    pred[5, 10], pred[25, 50] = 1, 0
    for name, labels in {"truth": truth, "a": pred, "b": truth}.items():
        formats.write_tif(directory / f"{name}.tif", labels, formats.make_transform(WEST, NORTH))
    boxes = [create_pixel_box(0, 5, 10, 10), create_pixel_box(0, 0, 40, 30)]
    return {
        "truth": directory / "truth.tif",
        "pred": {name: directory / f"{name}.tif" for name in "ab"},
        "zones": write_zones(directory / "zones.gpkg", boxes, formats.UTM, name=["Park", "West"]),
        "tile_size": 32,
    }


@pytest.fixture(scope="module")
def scene(scene_options):
    return open_dataset(**scene_options)


def to_point(row, column):
    return WEST + 10 * column + 5, NORTH - 10 * row - 5


def get_colour(view, row, column):
    """Return the hex colour and the alpha that `view` shows at a pixel."""
    x, y = to_point(row, column)
    [cell] = view.result.window.viewport.find_cells(np.array([x], float), np.array([y], float))
    *rgb, alpha = view.result.pixels.reshape(-1, 4)[cell]
    return "#" + bytes(rgb).hex(), alpha


def find_highlight(pixels):
    return (pixels[..., :3] == theme.to_rgb(theme.HIGHLIGHT_ON_IMAGE)).all(axis=-1)


def test_agreement_colours_and_swipe_between_models(scene):
    render_view(view := Map(State(scene, model="a")), build_figures=True)
    expected = {
        (5, 10): theme.FALSE_POSITIVE,
        (25, 50): theme.FALSE_NEGATIVE,
        (5, 11): CORRECT,
        (25, 49): theme.TRUE_POSITIVE,
    }
    assert {pixel: get_colour(view, *pixel)[0] for pixel in expected} == expected
    view.swipe_layer = "agreement:b"
    render_view(view)
    assert get_colour(view, 5, 10)[0] == theme.FALSE_POSITIVE
    assert get_colour(view, 25, 50)[0] == theme.TRUE_POSITIVE
    readout = to_plain_text(view.describe_point("map", *to_point(25, 50)))
    assert readout.startswith("500505, 3999745 · Truth Class 1 · Prediction Class 0 · b Class 1")
    view.param.update(layer="pred:b", swipe_layer="pred")
    render_view(view)
    assert get_colour(view, 5, 10)[0] == get_colour(view, 25, 50)[0] == scene.legend.colours[0]


def test_box_and_lasso_set_the_scope_and_dim_the_rest(scene):
    render_view(view := Map(state := State(scene, model="a")))
    view.on_box("map", (WEST + 50, WEST + 250), (NORTH - 100, NORTH), True)
    plot = render_plots(view)["map"]
    assert scene.count(model="a", where=state.where) == 200 and not view.result.snapshot.focus
    assert describe_selection(scene.model("a"), state.selection) == "Map box, 200 m × 100 m"
    assert get_colour(view, 5, 11)[1] == 255 and get_colour(view, 15, 11)[1] < 100
    assert get_layer(plot, "Selection").range("map_x") == (WEST + 50, WEST + 250)
    vertices = [(WEST + 12, NORTH - 17), (WEST + 533, NORTH - 91), (WEST + 207, NORTH - 388)]
    view.on_lasso("map", vertices)
    is_inside = shapely.contains_xy(shapely.Polygon(vertices), *to_point(*np.indices((40, 60))))
    assert scene.count(model="a", where=state.where) == is_inside.sum()
    assert describe_selection(scene.model("a"), state.selection) == "Map lasso, 521 m × 371 m"


@pytest.mark.parametrize(("view_type", "min_count"), [(Map, 25), (OverviewMap, 9)])
def test_one_selected_pixel_is_visible_in_a_large_scene(view_type, min_count):
    truth = np.zeros((1500, 1500), np.uint8)
    truth[0, 0] = 1
    pred = truth.copy()
    pred[300, 1200] = 1
    data = open_dataset(truth=truth, pred=pred)
    assert view_type.is_applicable(data)
    render_view(view := view_type(State(data, where="not correct")))
    rows, columns = np.nonzero(find_highlight(view.result.pixels))
    (xs, ys), (cell_width, _) = (
        (viewport := view.result.window.viewport).centres,
        viewport.cell_size,
    )
    assert len(rows) >= min_count
    assert (xs[columns].mean(), ys[rows].mean()) == pytest.approx((1200, 300), abs=cell_width)


def test_click_opens_the_pixel_on_the_tile_tab(scene):
    view = Map(state := State(scene, model="a", tab="Map"))
    view.on_zoom("map", (WEST + 450, WEST + 550), (NORTH - 300, NORTH - 200))
    render_view(view)
    view.on_tap("map", *to_point(25, 50), False)
    tile, row, column = state.pixel
    assert state.tab == "Tile" and state.tile == tile == state.zoom[0]
    assert scene.mask(tile, "a", "not correct")[row, column]
    _, left, right, top, bottom = state.zoom
    assert left <= column < right and top <= row < bottom and right - left == bottom - top == 16


def test_viewport_is_limited_and_linked(scene):
    view = Map(state := State(scene, model="a"))
    view.sizes["map"] = 300, 200
    view.on_zoom("map", (WEST + 0.1, WEST + 150.2), (NORTH - 100.1, NORTH))
    assert get_limits(render_plots(view)["map"]) == (WEST + 0.1, WEST + 150.2, NORTH - 100.1, NORTH)
    assert "50 m" in render_texts(view)
    assert "map.bounds=%5B500000.1," in PageLink(state, [Map]).to_query_string()
    for bounds, expected_width in {
        (0, 0, 1e-9, 1e-9): 300 * 10 / 64,
        (-1e308, 0, 0, 1): 900,
    }.items():
        view.bounds = bounds
        left, right, *_ = get_limits(render_plots(view)["map"])
        assert right - left == pytest.approx(expected_width, rel=0.02) and left < WEST < right
    view.on_action("fit")
    left, right, bottom, top = get_limits(render_plots(view)["map"])
    assert left < WEST and right > WEST + 600 and bottom < NORTH - 400 and top > NORTH
    PageLink(state, [Map]).restore_from_query({"map.bounds": "[2,0,1,1]", "map.layer": "x"})
    assert "map.bounds" in state.message and "map.layer" in state.message


def test_each_kind_of_layer(demo):
    view, images = Map(State(demo, model="unet")), set()
    view.sizes["map"] = 80, 60
    keys = ["imagery", "truth", "pred", "pred:forest", "agreement", "agreement:forest"]
    keys += [f"feature:{name}" for name in ("confidence", "cloudy_apr", "cloud_fraction", "zone")]
    assert set(keys) <= set(list_layers(demo.model("unet")))
    for settings in [*({"layer": key} for key in keys), {"date": 3}, {"opacity": 1}]:
        view.param.update(settings)
        render_view(view)
        images.add(view.result.pixels.tobytes())
    assert len(images) == len(keys) + 2


def test_degrees_are_drawn_with_the_ground_aspect(tmp_path):
    transform = formats.make_transform(10, 60.01, 0.001)
    for name in ("truth", "pred"):
        formats.write_tif(tmp_path / f"{name}.tif", np.eye(20, dtype="u1"), transform, "EPSG:4326")
    data = open_dataset(truth=tmp_path / "truth.tif", pred=tmp_path / "pred.tif")
    render_view(view := Map(State(data)))
    x_step, y_step = view.result.window.resolution
    assert x_step / y_step == pytest.approx(2)


def test_views_apply_only_to_data_with_a_map():
    def list_slugs(data):
        slugs = {view_type.slug for view_type in get_view_types(data, include_app_only=True)}
        return slugs & {"map", "map_scores", "tile_map", "zones"}

    labels = np.zeros((2, 3, 3), int)
    assert list_slugs(open_dataset(truth=labels, pred=labels)) == {"map", "map_scores"}
    table = pd.DataFrame({"truth": [0, 1, 1], "pred": [0, 1, 0]})
    assert not list_slugs(open_dataset(table))
    data = open_dataset(table.assign(lon=[4, 5, 6], lat=[50, 51, 50]))
    assert list_slugs(data) == {"map", "map_scores", "tile_map"}
    render_view(view := Map(state := State(data)))
    assert (view.result.pixels[..., 3] > 0).sum() > 3 * 25
    view.on_tap("map", 6.005, 50, False)
    assert state.tile == data.tiles[2]


def test_zones_are_sorted_and_select_on_click(scene):
    view = Zones(state := State(scene, model="a"))
    rows = [text for text in render_texts(view) if " | " in text]
    assert [row.split(" (")[0] for row in rows] == [
        "Park | 100 | 1 | 0.990",
        "(no zone) | 1,200 | 1 | 0.999",
        "West | 1,100 | 0 | 1.000",
    ]
    assert "Overlaps: 100 pixels" in render_texts(view)[-1]
    polygons = get_layer(render_plots(view)["zones"], "Zones")
    assert list(polygons.dimension_values("zone_name", expanded=False)) == ["West", "Park"]
    for pixel, is_additive, expected in (
        ((5, 10), False, "zone == 'Park'"),
        ((30, 10), True, "zone in ('Park', 'West')"),
        ((30, 50), False, ""),
    ):
        view.on_tap("zones", *to_point(*pixel), is_additive)
        assert state.where == expected and rows[0] in render_texts(view)
    view.order = "best"
    view.on_action(render_view(view, build_figures=True)[1].actions[0])
    assert state.where == "zone == 'West'"


def test_plot_map_highlights_the_selection(scene):
    plot = plotting.plot_map(scene.render_map("a", "truth == 1 and pred == 0", width=60, height=40))
    image = get_layer(plot, "Map")
    assert get_layer(plot, "Counts")[to_point(25, 50)] == 1
    assert np.argwhere(find_highlight(image.data)).mean(axis=0).tolist() == [25, 50]


def test_figure_shows_the_viewport(scene, tmp_path):
    app = Explorer(scene, model="a")
    app.state.update_view_settings("map", {"bounds": (WEST, NORTH - 50, WEST + 50, NORTH)})
    text = app.figure("map", tmp_path / "map.svg").read_text()
    assert "Easting (m)" in text and "10 m" in text and "500040" in text and "500400" not in text


def test_many_zones_are_paged_and_drawn_as_points(scene_options, tmp_path):
    boxes = [create_pixel_box(row, column, 1, 2) for row in range(40) for column in range(0, 60, 2)]
    path = write_zones(tmp_path / "cells.gpkg", boxes, formats.UTM, name=range(len(boxes)))
    view = Zones(state := State(open_dataset(**scene_options | {"zones": path}), model="a"))
    plot, table, _ = render_view(view)
    assert len(get_layer(plot.element, "Zones")) == 1200 and len(table.rows) == 100
    view.on_action(table.actions[0])
    assert state.where == f"zone == {5 * 30 + 5}"
    view.on_action("next")
    assert not set(render_view(view)[1].actions) & set(table.actions)


def test_distant_chips_in_two_utm_zones_are_visible(tmp_path):
    for directory in ("labels", "preds"):
        for zone in (29, 30):
            path = tmp_path / directory / f"c{zone}.tif"
            formats.write_tif(path, np.eye(2, dtype="u1"), crs=f"EPSG:326{zone}")
    render_view(view := OverviewMap(state := State(open_dataset(tmp_path))))
    xs, _ = view.result.window.viewport.centres
    _, columns = np.nonzero(view.result.pixels[..., 3])
    assert set(xs[columns].round()) == {-9, -3} and len(columns) > 2 * 9
    view.on_tap("tile_map", -8.95, view.result.window.frame.bounds[1], False)
    assert state.tile == "c29"
