import re
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from xml.etree import ElementTree

import holoviews as hv
import matplotlib
import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader
from support.export_data import NAMES, write_table

import explorer
from explorer.core.errors import InputError
from explorer.export import report
from explorer.export.figures import plots
from explorer.export.figures.layout import build_layout_or_placeholder
from explorer.export.figures.rendering import render_figure, save_view
from explorer.export.provenance import clone_state
from explorer.imaging.superpixels import Superpixels
from explorer.plotting.images import create_image_layer
from explorer.plotting.style import compose_plot, create_layer
from explorer.state import State
from explorer.views import base
from explorer.views.base import GridPosition, View, get_view_types
from explorer.views.content import Plot, Table, TextBlock
from explorer.views.explore.matrix import Matrix
from explorer.views.tile.patch import Patch
from explorer.views.tile.segments import Segments


def create_view(state, *content):
    class ContentView(View):
        slug, title, positions = "content", "Content", (GridPosition("Explore"),)

        def compute(self, snapshot):
            return None

        def draw(self, result):
            return content

    return ContentView(state)


def extract_pdf_texts(pdf):
    """Return the text runs of each page, after checking that each starts inside its page."""
    pages = []
    for page in PdfReader(BytesIO(pdf)).pages:
        runs = []

        def record_run(text, transform, text_transform, *font, page=page, runs=runs):
            x, y = text_transform[4:] @ np.reshape(transform[:4], (2, 2)) + transform[4:]
            if text.strip():
                assert 0 < x < page.mediabox.width and 0 < y < page.mediabox.height, text
                runs.append(text.strip())

        page.extract_text(visitor_text=record_run)
        pages.append(runs)
    return pages


def extract_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_svg_contains_counts_and_names_as_text(sample, tmp_path):
    view = Matrix(sample.create_state(where="cloudy_dates >= 2"))
    with matplotlib.rc_context({"text.usetex": True}):
        texts = extract_texts(save_view(view, tmp_path / "m.svg", size=(900, 500)).read_bytes())
    counts = sample.compute_matrix(sample.compute_masks(lambda truth, pred, cloudy: cloudy >= 2))
    assert [text for text in texts if text.isdigit()] == list(map(str, counts.ravel()))
    assert {*NAMES, "Truth", "Predicted", "Unpredicted"} <= set(texts)
    assert (view.sizes, view.result) == ({}, None)


def test_formats_and_sizes_are_validated(sample, tmp_path):
    view = Matrix(sample.create_state())
    image = Image.open(save_view(view, tmp_path / "m.PNG", size=(480, 384)))
    assert image.size == (1500, 1200) and image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert sample.create_engine().fingerprint in image.info["Description"]
    pdf = save_view(view, tmp_path / "m.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    [texts] = extract_pdf_texts(pdf)
    assert "Confusion" in texts[0] and "Forêt" in "".join(texts)
    for name, size in (("m.gif", None), ("m.png", (0, 300)), ("m.png", (5000, 5000))):
        with pytest.raises(InputError):
            save_view(view, tmp_path / name, size)


def test_figure_overwrites_figure_but_not_input_image(tmp_path):
    view, image = Matrix(State(write_table(tmp_path / "images"))), tmp_path / "images" / "0.png"
    before = image.read_bytes()
    with pytest.raises(InputError, match="among the input files"):
        save_view(view, image)
    assert image.read_bytes() == before
    for dpi, side in ((24, 100), (48, 200)):
        path = save_view(view, image.with_name("m.png"), (400, 400), dpi)
        assert Image.open(path).size == (side, side)


@pytest.mark.parametrize("is_inverted", [False, True])
def test_image_and_shapes_follow_axis_direction(sample, is_inverted):
    pixels = np.array([[[255, 0, 0]], [[0, 0, 255]]], np.uint8)
    box = ["x0", "y0", "x1", "y1"]
    layers = [
        create_image_layer("Image", pixels, (0, 0, 1, 2)),
        create_layer(hv.Rectangles, "Box", [(1, 0, 2, 1)], box, fill_color="#00ff00"),
    ]
    options = {"xaxis": None, "yaxis": None, "invert_yaxis": is_inverted}
    plot = Plot("image", compose_plot(layers, xlim=(0, 2), ylim=(0, 2), **options))
    view = create_view(sample.create_state(), plot)
    image = Image.open(BytesIO(render_figure(view, "png", (200, 200), 96, False)))
    first, second = (50, 150) if is_inverted else (150, 50)
    colours = [image.getpixel(point)[:3] for point in ((50, first), (50, second), (150, first))]
    assert colours == [(255, 0, 0), (0, 0, 255), (0, 255, 0)]


def test_every_available_view_renders_as_svg(sample):
    state, rendered_slugs = sample.create_state(where="truth == 3 and pred == 0"), set()
    for view_type in get_view_types(state.data):
        if build_layout_or_placeholder(view_type(state), 600, 400).available:
            assert view_type.title in extract_texts(render_figure(view_type(state), "svg"))
            rendered_slugs.add(view_type.slug)
    assert rendered_slugs >= {
        "matrix",
        "scores",
        "gallery",
        "histogram",
        "strata",
        "scatter",
        "tile",
    }


def test_caption_names_selection_only_if_view_follows_it(sample):
    where, tile = "truth == 3 and cloudy_dates >= 2", "tile_1"
    unselected, selected = (
        sample.create_state(tile=tile),
        sample.create_state(tile=tile, where=where),
    )
    assert "Selection: " in extract_texts(render_figure(Matrix(selected), "svg"))[-1]
    static_types = [
        view_type
        for view_type in get_view_types(unselected.data)
        if not view_type.follows_selection
    ]
    static_types = [
        view_type
        for view_type in static_types
        if build_layout_or_placeholder(view_type(unselected), 600, 400).available
    ]
    assert len(static_types) > 5
    for view_type in static_types:
        texts = extract_texts(render_figure(view_type(selected), "svg"))
        assert texts == extract_texts(render_figure(view_type(unselected), "svg"))
        assert str(sample.directory.parent) not in " ".join(texts)


def test_figure_uses_and_names_superpixel_settings(sample):
    state = sample.create_state(tile="tile_2")
    state.superpixels = Superpixels("slic", 4, 0.5)
    texts = extract_texts(render_figure(Segments(clone_state(state)), "svg"))
    assert "tile_2 · Image · SLIC · Size (px): 4 · Compactness: 0.5" in texts
    texts = extract_texts(render_figure(Segments(state, algorithm="snic"), "svg"))
    assert "tile_2 · Image · SNIC · Size (px): 4 · Compactness: 0.5" in texts


def test_long_names_are_complete_and_directories_are_stripped(tmp_path):
    name, image = "HerbaceousVegetation", tmp_path / "private" / "Forest" / "1.png"
    (tmp_path / "run").mkdir()
    rows = f"path,label,pred\n{image},Forest,{name}\n{image.with_stem('2')},{name},{name}\n"
    (tmp_path / "run" / "p.csv").write_text(rows)
    state = State(explorer.open_dataset(tmp_path / "run" / "p.csv"))
    lines = extract_texts(render_figure(Matrix(state), "svg", (300, 300)))
    assert "".join(lines).count(name) == 2 and {"Truth", "Predicted"} <= {*lines}
    text = " ".join(extract_texts(render_figure(Patch(state), "svg")))
    assert "Forest/1.png" in text and "private" not in text


def test_markup_stays_text(sample):
    text = '#panic("x") *a* $a_$ <b>&amp; \\u{41} // @c'
    labels = create_layer(hv.Labels, "Labels", ([1], [1], [text]), ["x", "y"], "text")
    plot = compose_plot([labels], xlim=(0, 2), ylim=(0, 2), xticks={1: text}, ylabel=text)
    content = Plot("plot", plot, title=text), TextBlock([text]), Table([text], [[text]])
    view = create_view(sample.create_state(), *content)
    assert extract_texts(render_figure(view, "svg", (600, 700))).count(text) == 7
    [texts] = extract_pdf_texts(render_figure(view, "pdf", (600, 700)))
    assert "".join(texts).replace(" ", "").count(text.replace(" ", "")) == 7


def test_missing_glyphs_and_control_characters_do_not_fail(sample):
    text = "森林\x00\udc80\U00013000"
    labels = create_layer(hv.Labels, "Labels", ([1], [1], [text]), ["x", "y"], "text")
    plot = compose_plot([labels], xlim=(0, 2), ylim=(0, 2), yticks={1: text})
    view = create_view(sample.create_state(), Plot("plot", plot), TextBlock([text]))
    texts = extract_texts(render_figure(view, "svg"))
    assert [text.split() for text in texts].count(["森林", "\U00013000"]) == 3
    assert render_figure(view, "pdf").startswith(b"%PDF")


def test_truncated_table_counts_omitted_rows(sample):
    table = Table(["Class"], [[f"row {index}"] for index in range(100)])
    view = create_view(sample.create_state(), table)
    texts = extract_texts(render_figure(view, "svg", (300, 300)))
    row_count = sum(text.startswith("row") for text in texts)
    assert row_count > 5 and f"and {100 - row_count} more rows" in texts
    assert Image.open(BytesIO(render_figure(view, "png", (300, 300), 96))).size == (300, 300)


def test_registered_view_is_exported(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "_registered_view_types", {})
    bars = hv.Bars([("$a_$", 1), ("b", 2)], "Group", "Size").opts(color="#123456", tools=["hover"])
    explorer.register_view(lambda snapshot: bars, "bars")
    path = explorer.Explorer(sample.directory).figure("bars", tmp_path / "bars.svg")
    assert {"Bars", "$a_$", "Group", "Size"} <= set(extract_texts(path.read_bytes()))
    assert path.read_text("utf-8").count("fill: #123456") == 2


def test_concurrent_exports_agree_and_keep_global_state(sample):
    import matplotlib.pyplot as plt

    view = Matrix(sample.create_state())
    with matplotlib.rc_context({"interactive": True, "font.size": 30}):
        settings, backend = dict.copy(matplotlib.rcParams), hv.Store.current_backend
        with ThreadPoolExecutor(3) as pool:
            images = set(pool.map(lambda _: render_figure(view, "png", dpi=48), range(3)))
        assert dict.copy(matplotlib.rcParams) == settings
    assert len(images) == 1
    assert (hv.Store.current_backend, plt.get_fignums()) == (backend, [])


def test_bundled_font_suffices(sample, monkeypatch):
    for module in ("plots", "typesetting"):
        monkeypatch.setattr(
            f"explorer.export.figures.{module}.get_font_families", lambda: ["DejaVu Sans"]
        )
    pdf = render_figure(Matrix(sample.create_state()), "pdf")
    fonts = re.findall(rb"/BaseFont ?/\w+\+([A-Za-z]+)", pdf)
    assert set(fonts) == {b"DejaVuSans"} and plots.get_font_scale() < 1


def test_report_has_all_sections_within_page_bounds(sample, run_cli, tmp_path):
    result = run_cli("report", sample.directory, "--model", "net", "-o", tmp_path / "r.pdf")
    assert result.exit_code == 0, result.stderr
    pdf = (tmp_path / "r.pdf").read_bytes()
    pages = extract_pdf_texts(pdf)
    text = "\n".join(run for page in pages for run in page)
    matrix = sample.compute_matrix(sample.compute_masks(lambda *columns: True))
    headings = [bookmark.title for bookmark in PdfReader(BytesIO(pdf)).outline]
    assert {"Scores", "Explore", "Findings", "Worst tiles"} <= set(headings)
    assert all(title in text for title in ("Data", "Method", "Confusion"))
    assert text.count("Side by side") == len(re.findall("^Findings$", text, re.MULTILINE)) == 1
    assert pages[-1][-1].endswith(f"{len(pages)} / {len(pages)}")
    assert sample.create_engine().fingerprint in text
    assert f"{matrix.trace() / matrix.sum():.3f} (" in text


def test_long_table_is_paginated_without_losing_rows(sample, monkeypatch):
    table = Table(["Heading"], [[f"row {index}"] for index in range(100)])
    monkeypatch.setattr(report, "_build_sections", lambda *arguments: {"Rows": [table]})
    pages = extract_pdf_texts(report.render_report_pdf(sample.create_state()))
    texts = [text for page in pages for text in page]
    assert [text for text in texts if text.startswith("row")] == [row[0] for row in table.rows]
    assert texts.count("Heading") == len(pages) > 2
