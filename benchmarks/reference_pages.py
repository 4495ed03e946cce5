"""Reference pages for `paint.py`: one plot, or plots linked by `hv.link_selections`.

panel serve benchmarks/reference_pages.py --args one-plot|TILE_DIRECTORY
"""

import sys
from pathlib import Path

import holoviews as hv
import numpy as np
import panel as pn

hv.extension("bokeh")


def build_linked_page(directory):
    import pandas as pd
    from holoviews.operation.datashader import datashade, rasterize
    from references import load_pixel_table

    table = pd.DataFrame(load_pixel_table(directory))
    # The gallery as one raster of the pixels' positions, ten tiles at a time.
    positions = [np.nonzero(np.load(path)["gt"] >= 0) for path in sorted(directory.glob("*.npz"))]
    rows, columns = (np.concatenate(side) for side in zip(*positions, strict=True))
    table["x"], table["y"] = table.tile % 5 * 230 + columns, table.tile // 5 * 230 + rows
    pixels = hv.Dataset(table)
    raster_options = {
        "x_range": (0, 4),
        "y_range": (0, 4),
        "width": 4,
        "height": 4,
        "dynamic": False,
    }
    counts = rasterize(hv.Points(pixels, ["pred", "truth"]), **raster_options)
    plots = [
        counts,
        pixels.hist("cloudy_dates", adjoin=False, num_bins=8),
        datashade(hv.Points(pixels, ["ndvi", "swir1"])),
        datashade(hv.Points(pixels, ["x", "y"]), y_range=(0, 460)),
    ]
    link = hv.link_selections.instance()
    matrix = hv.Image(
        (np.arange(4) + 0.5, np.arange(4) + 0.5, counts.dimension_values(2, flat=False))
    ).opts(hooks=[lambda plot, _: plot.state.update(name="matrix")])

    def select_cell(x, y):
        link.selection_expr = (hv.dim("truth") == int(y)) & (hv.dim("pred") == int(x))

    hv.streams.Tap(source=matrix).add_subscriber(select_cell)
    return pn.Row(matrix, link(hv.Layout(plots).cols(2)))


if sys.argv[1] == "one-plot":
    pn.panel(hv.Curve(np.arange(100) ** 2)).servable()
else:
    build_linked_page(Path(sys.argv[1])).servable()
