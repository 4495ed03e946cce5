import json
import re
import zlib
from base64 import b64decode
from pathlib import Path

import numpy as np
import pytest
from support.export_data import NAMES, SHAPE, write_table
from support.snapshot import (
    click_cell,
    click_position,
    drag_bins,
    get_bin_position,
    get_position,
    read_cell_counts,
    read_layers,
    wait_until_ready,
)

import explorer
from explorer.core import formatting
from explorer.export import snapshot as snapshot_package
from explorer.export.documents import save_document
from explorer.export.snapshot.static_views import STATIC_VIEW_SIZES
from explorer.plotting import plot_histogram
from explorer.plotting.matrix import plot_matrix
from explorer.state import State
from explorer.views.content import to_plain_text, to_spans
from explorer.views.explore.strata import Strata

# Samples the mosaic at the centre of each pixel of each tile.
HIGHLIGHTED_PIXELS_SCRIPT = """(container, [height, width]) => {
  const getData = (layerName) =>
    container.view.model.renderers.find(({name}) => name == layerName).data_source.data
  const [{image: [mosaic], dw}, boxes] = [getData("Mosaic"), getData("Thumbnails")]
  const ratio = mosaic.shape[1] / dw[0], pixelSize = (boxes.right[0] - boxes.left[0]) / width
  return Object.fromEntries(boxes.description.filter(Boolean).map((description, tile) => {
    const isHighlighted = (index) => {
      const x = Math.floor(ratio * (boxes.left[tile] + (index % width + 0.5) * pixelSize))
      const top = Math.min(boxes.top[tile], boxes.bottom[tile])
      const y = Math.floor(ratio * (top + (Math.floor(index / width) + 0.5) * pixelSize))
      return mosaic[y * mosaic.shape[1] + x] == 0xffc42eff
    }
    return [description.split(":")[0], [...Array(height * width).keys()].filter(isHighlighted)]
  }))
}"""
SQUARE_PIXELS_SCRIPT = """() => {
  const {frame: {x_scale, y_scale}} = document.querySelector("#saved-map .plot").view
  const [width, height] = [x_scale, y_scale].map((scale) => scale.compute(1) - scale.compute(0))
  return Math.abs(Math.abs(width / height) - 1) < 0.01
}"""


@pytest.fixture
def open_snapshot(chromium):
    """Yield a function that opens a local file. Any network request or error fails the test."""
    page, errors = chromium.new_page(viewport={"width": 1440, "height": 900}), []
    local_schemes = ("file:", "data:", "blob:")
    page.on(
        "request",
        lambda request: request.url.startswith(local_schemes) or errors.append(request.url),
    )
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: "log level" in message.text or errors.append(message.text))

    def open_file(path):
        page.goto(path.as_uri())
        wait_until_ready(page)
        return page

    yield open_file
    page.close()
    assert errors == []


def read_highlighted_pixels(page):
    return page.locator("#gallery .plot").evaluate(HIGHLIGHTED_PIXELS_SCRIPT, list(SHAPE))


def inflate_text(text):
    return zlib.decompress(b64decode(text)).decode()


def read_payload(path):
    payload = json.loads(re.search(r'id="data">(.*?)</script>', path.read_text())[1])
    return payload | {"axis": json.loads(inflate_text(payload["axis"]))}


def read_inflated_text(path):
    """Return the page, followed by its compressed figures and lookup tables."""
    text = path.read_text()
    figures = map(inflate_text, re.findall(r'data-figure="(.*?)"', text))
    return "".join([text, *figures, json.dumps(read_payload(path)["axis"])])


def assert_page_matches_oracle(page, sample, selected, scope, inside, outside):
    """Compare the page with the oracle; the last four arguments are pixel predicates."""
    highlighted, masks = read_highlighted_pixels(page), sample.compute_masks(selected)
    assert any(highlighted.values())
    assert highlighted == {name: np.flatnonzero(masks[name]).tolist() for name in highlighted}
    assert page.inner_text("#tally").startswith(f"{sample.compute_matrix(masks).sum():,} pixels")
    matrices = [
        sample.compute_matrix(sample.compute_masks(predicate)).ravel().tolist()
        for predicate in (scope, outside, inside)
    ]
    assert read_cell_counts(page, "matrix") == matrices[0]
    assert read_cell_counts(page, "strata") == matrices[1] + matrices[2]
    snapshot = sample.create_state(where=page.inner_text("#where")).get_snapshot()
    assert np.array_equal(
        snapshot.engine.count_matrix(snapshot.where), sample.compute_matrix(masks)
    )


def test_click_and_brush_counts_are_exact_over_whole_dataset(sample, open_snapshot, tmp_path):
    state, changes = sample.create_state(), []
    state.param.watch(changes.append, list(state.param))
    page = open_snapshot(save_document(state, tmp_path / "s.html", tiles=3))
    assert changes == []
    click_cell(page, 1, 0)
    drag_bins(page, 1, 2)

    def is_inside(truth, pred, cloudy):
        return (cloudy >= 1) & (cloudy <= 2)

    def is_selected(truth, pred, cloudy):
        return (truth == 3) & (pred == 0) & is_inside(truth, pred, cloudy)

    assert_page_matches_oracle(
        page, sample, is_selected, is_inside, is_inside, lambda *columns: ~is_inside(*columns)
    )
    state.where = page.inner_text("#where")
    table = Strata(state).draw(Strata(state).compute(state.get_snapshot()))[1]
    assert page.locator("#strata td").all_inner_texts() == [
        to_plain_text(cell) for row in table.rows for cell in row
    ]
    assert page.locator("#strata td .better, #strata td .worse").all_inner_texts() == [
        span.text
        for row in table.rows
        for cell in row
        for span in to_spans(cell)
        if span.tone in ("better", "worse")
    ]
    script = "({view}) => [...view.model.left[0].major_label_overrides.values()]"
    row_labels = page.locator("#matrix .plot").evaluate(script)
    assert [label.replace("\n", "") for label in row_labels] == list(NAMES)
    assert page.locator("b").count() == 0
    about = page.inner_text("#about")
    assert state.get_snapshot().engine.fingerprint in about and explorer.__version__ in about
    assert "3 of 8 tiles" in about
    assert [name in about for name in read_highlighted_pixels(page)] == [True] * 3
    assert [card.get_attribute("id") for card in page.locator("[id^=saved-]").all()] == [
        f"saved-{slug}" for slug in ("scatter", "scores", "findings", "compare", "map")
    ]
    page.wait_for_function(SQUARE_PIXELS_SCRIPT)
    assert str(sample.directory.parent) not in read_inflated_text(tmp_path / "s.html")


def test_saved_selection_with_fixed_clauses_is_exact(sample, open_snapshot, run_cli, tmp_path):
    where = "cloud_fraction != 0.5 and cloudy_dates < 4 and not correct and ndvi > -9"
    path = tmp_path / "s.html"
    result = run_cli("report", sample.directory, "--model", "net", "--where", where, "-o", path)
    assert result.exit_code == 0, result.stderr
    page = open_snapshot(path)

    def is_inside(truth, pred, cloudy):
        return (cloudy != 2) & (cloudy < 4)

    def is_selected(truth, pred, cloudy):
        return (truth != pred) & is_inside(truth, pred, cloudy)

    assert_page_matches_oracle(
        page, sample, is_selected, is_inside, is_inside, lambda truth, pred, cloudy: cloudy == 2
    )


def test_static_table_does_not_overflow_card(sample, open_snapshot, tmp_path, monkeypatch):
    monkeypatch.setitem(STATIC_VIEW_SIZES, "accuracy", (1240, 300, 0))
    page = open_snapshot(save_document(sample.create_state(), tmp_path / "s.html", tiles=0))
    card, table = (page.locator(f"#saved-accuracy {part}").first for part in ("", ".scroll"))
    assert table.bounding_box()["height"] > 80
    assert card.evaluate("(card) => card.scrollHeight <= card.clientHeight")


def test_cell_click_filters_single_label_images(open_snapshot, tmp_path):
    page = open_snapshot(
        save_document(State(write_table(tmp_path / "images")), tmp_path / "s.html")
    )
    click_cell(page, 1, 0)
    (thumbnails,) = read_layers(page, "gallery", "Thumbnails")
    names = [text.partition(":")[0] for text in thumbnails["description"] if text]
    assert set(names) == {f"{index}.png" for index in range(60) if index % 12 == 4}


def test_large_dataset_fits_size_limit_with_exact_counts(open_snapshot, tmp_path, monkeypatch):
    # The search over 150 classes would dominate the suite's run time.
    monkeypatch.delitem(STATIC_VIEW_SIZES, "findings")
    rng = np.random.default_rng(0)
    truth, pred = rng.integers(0, 150, (2, 48, 130, 130))
    confidence = rng.random(truth.shape, np.float32)
    data = explorer.open_dataset(truth=truth, pred=pred, confidence=confidence)
    path = save_document(State(data), tmp_path / "s.html", megabytes=1)
    assert path.stat().st_size <= 1_000_000
    payload = read_payload(path)
    assert 0 < len(payload["tiles"]) < 48
    assert len(payload["axis"]["labels"]) < data.model().get_axis("confidence").bin_count
    page = open_snapshot(path)
    click_cell(page, 0, 0)
    drag_bins(page, 0, 1)
    limit = float(payload["axis"]["labels"][2].split()[0])
    mask = (truth == 0) & (pred == 0) & (confidence < limit)
    assert page.inner_text("#tally").startswith(f"{mask.sum()} pixels")


def test_data_sources_match_plotting_functions(sample, open_snapshot, tmp_path):
    page = open_snapshot(save_document(sample.create_state(), tmp_path / "s.html", tiles=1))
    click_cell(page, 1, 0)
    click_cell(page, 2, 3, shift=True)
    drag_bins(page, 0, 2)
    drag_bins(page, 1, 2)  # Moves the brush.
    state = sample.create_state(where=page.inner_text("#where"))
    snapshot = state.get_snapshot()
    selected_cells = snapshot.engine.get_selected_cells(snapshot.where)
    assert np.argwhere(selected_cells).tolist() == [[1, 0], [2, 3]]
    counts = snapshot.engine.count_matrix(snapshot.scope)
    for values in ("counts", "row", "column"):
        page.select_option("#values", values)
        expected = plot_matrix(
            counts, snapshot.legend, values, selected_cells=selected_cells, size=(260, 230)
        )
        (labels,) = read_layers(page, "matrix", "Values")
        columns = [labels[name] for name in ("x", "y", "text", "text_color")]
        expected_columns = [expected.Values.I.dimension_values(index) for index in range(4)]
        assert set(zip(*columns, strict=True)) == set(zip(*expected_columns, strict=True))
    (cells,) = read_layers(page, "matrix", "Cells")
    assert sorted(cells["description"]) == sorted(expected.Cells.I.dimension_values("description"))
    (outlines,) = read_layers(page, "matrix", "Selection")
    assert outlines["left"] == pytest.approx(expected.Selection.I.dimension_values(0))

    histogram = state.data.histogram(snapshot.feature, "net", where=snapshot.where)
    assert np.flatnonzero(histogram.brushed_bins).tolist() == [1, 2, 3]
    expected = plot_histogram(histogram)
    for layer_name, column, dimension in [
        ("Selection", "top", "y_end"),
        ("Brush", "left", 0),
        ("Brush", "right", "x_end"),
        ("Counts", "top", "count"),
    ]:
        (columns,) = read_layers(page, "histogram", layer_name)
        expected_values = getattr(expected, layer_name).I.dimension_values(dimension)
        assert columns[column] == pytest.approx(expected_values)

    click_position(page, get_position(page, "gallery", 10, 10))
    (titles,) = read_layers(page, "dialog", "Titles")
    assert titles["text"] == ["Image", "Truth", "Prediction", "Selected"]
    page.keyboard.press("Escape")
    page.click("text=Clear")
    for expected_text in (str(histogram.axis.create_clause(1, 1)), ""):
        click_position(page, get_bin_position(page, 1))
        assert page.inner_text("#where") == expected_text


def test_number_formats_match_python(chromium):
    fractions = [count / 400 for count in range(401)] + [1e-5, 1 - 1e-5, float("nan")]
    counts = [0, 9_999, 10_000, 12_250, 999_499, 999_500, 12_345_678, 4_321_000_000]
    cases = [("formatCompactCount", formatting.format_compact_count, (count,)) for count in counts]
    for fraction in fractions:
        cases += [("formatPercent", formatting.format_percent, (fraction, n)) for n in (0, 1)]
        cases.append(("formatScore", formatting.format_score, (-fraction - 1, 2)))
    with chromium.new_page() as page:
        page.add_script_tag(path=Path(snapshot_package.__file__).with_name("formatting.js"))
        script = "(calls) => calls.map(([name, values]) => globalThis[name](...values))"
        texts = page.evaluate(script, [[name, list(values)] for name, _, values in cases])
    assert texts == [function(*values) for _, function, values in cases]


def test_size_below_minimum_is_rejected(sample, tmp_path):
    with pytest.raises(explorer.InputError, match=r"expected 1 to 400 MB, got 0\.5"):
        save_document(sample.create_state(), tmp_path / "s.html", megabytes=0.5)
    assert not (tmp_path / "s.html").exists()


def test_table_without_features_shows_notices(open_snapshot, tmp_path):
    (tmp_path / "labels.csv").write_text("truth,pred\na,a\na,b\nb,b\n")
    state = State(explorer.open_dataset(tmp_path / "labels.csv"))
    page = open_snapshot(save_document(state, tmp_path / "s.html"))
    assert "only labels" in page.inner_text("#histogram")
    click_cell(page, 0, 1)
    assert read_cell_counts(page, "matrix") == [1, 1, 0, 1]
    assert page.inner_text("#where") == "truth == 0 and pred == 1"
