"""Gestures on an HTML snapshot, and readers of its figures' data sources."""

_POSITION_SCRIPT = """(container, [x, y]) => {
  container.scrollIntoView({block: "nearest"})
  const {el, frame} = container.view, {left, top} = el.getBoundingClientRect()
  return [left + frame.x_scale.compute(x), top + frame.y_scale.compute(y)]
}"""
_COLUMNS_SCRIPT = """(containers, layerName) => containers.map(({view}) => {
  const {glyph, data_source: {data}} = view.model.renderers.find(({name}) => name == layerName)
  const columns = Object.entries(data).map(([name, column]) => [name, Array.from(column)])
  const properties = ["x", "y", "text", "left", "right", "top"].filter((name) => glyph[name]?.field)
  return Object.fromEntries([
    ...columns, ...properties.map((name) => [name, Array.from(data[glyph[name].field])])])
})"""


def wait_until_ready(page):
    page.wait_for_selector("body[data-ready]", timeout=120_000)


def read_layers(page, card_id, layer_name):
    """Return the columns of a layer, for each visible figure of a card."""
    return page.locator(f"#{card_id} .plot:visible").evaluate_all(_COLUMNS_SCRIPT, layer_name)


def read_cell_counts(page, card_id):
    """Return the counts of a card's matrices, concatenated in row-major order."""
    return [
        count
        for cells in read_layers(page, card_id, "Cells")
        for *_, count in sorted(zip(cells["y"], cells["x"], cells["count"], strict=True))
    ]


def get_position(page, card_id, x, y):
    """Return the viewport position of the data coordinates (x, y) in a card's first figure."""
    return page.locator(f"#{card_id} .plot").first.evaluate(_POSITION_SCRIPT, [x, y])


def get_bin_position(page, index):
    (bars,) = read_layers(page, "histogram", "Tooltips")
    x = (bars["left"][index] + bars["right"][index]) / 2
    return get_position(page, "histogram", x, bars["top"][index] / 2)


def click_position(page, position, *, shift=False):
    if shift:
        page.keyboard.down("Shift")
    page.mouse.click(*position)
    page.keyboard.up("Shift")


def click_cell(page, row, column, *, shift=False):
    click_position(page, get_position(page, "matrix", column, row), shift=shift)


def drag_bins(page, start_bin, end_bin):
    for index, action in ((start_bin, page.mouse.down), (end_bin, page.mouse.up)):
        page.mouse.move(*get_bin_position(page, index), steps=3)
        action()
