"""Compare `render_map` with a NumPy mask and Datashader's `Canvas.raster`; time the layers.

python benchmarks/map.py [--side N] [--speckle FRACTION] [--folder DIR]

The scene is synthetic: 8 classes, errors along the boundaries, and `--speckle` of the pixels
predicted at random. The product runs in its own process, whose peak memory is read from /proc.
"""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
import rasterio
from harness import format_milliseconds, parse_arguments, print_header, print_row, time_call
from PIL import Image

import explorer

WIDTH, HEIGHT, CLASS_COUNT, PIXEL_SIZE = 1000, 700, 8, 10
WEST, NORTH = 600_000, 5_100_000
REPEATS = range(1, 6)
# Each maps a repeat to a selection that has not been used before, and to its NumPy mask.
SELECTIONS = {
    "A matrix cell": (
        lambda k: f"truth == {k} and pred == {k + 1}",
        lambda k, scene: (scene["truth"] == k) & (scene["pred"] == k + 1),
    ),
    "A class": (lambda k: f"truth == {k}", lambda k, scene: scene["truth"] == k),
    "The errors in all classes but one": (
        lambda k: f"not correct and truth != {k}",
        lambda k, scene: (scene["truth"] != scene["pred"]) & (scene["truth"] != k),
    ),
    "A range of a feature": (
        lambda k: f"elevation < {40 * k}",
        lambda k, scene: scene["elevation"] < 40 * k,
    ),
}


def write_scene(directory, side, speckle):
    rng = np.random.default_rng(0)

    def generate_field(scale):
        knots = rng.integers(0, 256, (side // scale + 2,) * 2, np.uint8)
        return np.asarray(Image.fromarray(knots).resize((side, side), Image.Resampling.BILINEAR))

    field, step = generate_field(150), 256 // CLASS_COUNT
    pred = (field + generate_field(12) // 32) // step
    noisy = rng.integers(0, pred.size, int(speckle * pred.size))
    pred.ravel()[noisy] = rng.integers(0, CLASS_COUNT, len(noisy))
    layers = {"truth": field // step, "pred": pred, "elevation": generate_field(400)}
    transform = rasterio.Affine(PIXEL_SIZE, 0, WEST, 0, -PIXEL_SIZE, NORTH)
    directory.mkdir(parents=True)
    for name, values in layers.items():
        profile = side, side, 1, "EPSG:32632", transform, "uint8"
        with rasterio.open(directory / f"{name}.tif", "w", "GTiff", *profile, tiled=True) as file:
            file.write(values, 1)


def create_lasso(side, seed):
    """Return a clause with 200 vertices that covers about half of the scene."""
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    radii = side * PIXEL_SIZE * (0.4 + 0.07 * np.sin(7 * angles + seed))
    xs = WEST + side * PIXEL_SIZE / 2 + radii * np.cos(angles)
    ys = NORTH - side * PIXEL_SIZE / 2 + radii * np.sin(angles)
    return xs, ys


def measure_product(directory, side):
    """Return the timings and counts of `SELECTIONS`, the other tables' rows and the peak memory."""
    from pyproj import Transformer

    from explorer.analysis.maps import layers
    from explorer.analysis.maps.counts import count_for_display
    from explorer.analysis.maps.frame import get_map_frame

    data = explorer.open_dataset(
        truth=directory / "truth.tif",
        pred=directory / "pred.tif",
        layers={"elevation": directory / "elevation.tif"},
    )
    engine, results = data.model(), {}
    for name, (create_where, _) in SELECTIONS.items():
        data.render_map(where=create_where(0))
        calls = [time_call(data.render_map, None, create_where(k)) for k in REPEATS]
        results[name] = median(s for s, _ in calls), calls[-1][1].selected_count.values

    frame, to_degrees = get_map_frame(engine), Transformer.from_crs(32632, 4326, always_xy=True)

    def create_geographic_lasso(seed):
        vertices = np.transpose(to_degrees.transform(*create_lasso(side, seed))).tolist()
        return f"inside((lon, lat), {list(map(tuple, vertices))})"

    regions = {
        "Box": lambda k: frame.create_box_selection(
            (WEST + k, NORTH, WEST + 7 * side, NORTH - 7 * side)
        ),
        "Lasso": lambda k: frame.create_lasso_selection(np.transpose(create_lasso(side, k))),
        "Lasso in longitude and latitude": create_geographic_lasso,
    }
    region_rows = []
    for name, create_where in regions.items():
        cells = []
        for offset, query in enumerate((lambda w: data.render_map(where=w), engine.count_matrix)):
            seconds = [time_call(query, create_where(k + 6 * offset))[0] for k in (0, *REPEATS)]
            cells.append(format_milliseconds(median(seconds[1:])))
        region_rows.append((name, *cells))

    views = (
        lambda view: data.render_map(None, "not correct", view.bounds),
        lambda view: count_for_display(engine, view, "not correct"),
        lambda view: layers.sample_feature(engine, view, "pred"),
        lambda view: layers.count_agreement(engine, view).outcomes,
        lambda view: layers.count_agreement(engine, view, 3).outcomes,
    )
    zoom_rows = []
    for pixels_per_cell in (side / HEIGHT, 5, 3.9, 1.9, 0.9, 0.05):
        size = np.array([WIDTH, HEIGHT]) * pixels_per_cell * PIXEL_SIZE
        corner = np.array([WEST, NORTH]) + np.array([1, -1]) * side * PIXEL_SIZE / 2 - size / 2
        cells = []
        for index, render in enumerate(views):
            # The first two pans fill the caches. Each later one has a new viewport within them.
            steps = [(0.01 * index + 0.1 * k) * PIXEL_SIZE for k in (-1, 0, *REPEATS)]
            boxes = [(*corner + step, *corner + step + size) for step in steps]
            seconds = [time_call(render, frame.create_viewport(b, WIDTH, HEIGHT))[0] for b in boxes]
            cells.append(format_milliseconds(median(seconds[2:])))
        zoom_rows.append((f"{pixels_per_cell:.3g}", *cells))
    peak_kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return results, region_rows, zoom_rows, int(peak_kilobytes) // 1024


def count_exactly(mask):
    """Return the oracle's counts: the cells' edges are compared with pixel centres in integers."""
    for axis, size in enumerate((HEIGHT, WIDTH)):
        side = mask.shape[axis]
        # Rows run against y, so a row that is centred on an edge belongs to the cell above.
        cells = ((2 * np.arange(side) + 1) * size - (axis == 0)) // (2 * side)
        starts = np.searchsorted(cells, np.arange(size))
        mask = np.add.reduceat(mask, starts, axis, np.int32)
    return mask


def main():
    options = parse_arguments(__doc__, side=10_980, speckle=0.01)
    side = options.side
    directory = options.directory / f"scene-{side}-{options.speckle}"
    if not directory.exists():
        write_scene(directory, side, options.speckle)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        results, region_rows, zoom_rows, megabytes = pool.submit(
            measure_product, directory, side
        ).result()

    import datashader
    import xarray as xr

    scene = {}
    for path in directory.glob("*.tif"):
        with rasterio.open(path) as file:
            scene[path.stem] = file.read(1)
    centres = (np.arange(side) + 0.5) * PIXEL_SIZE
    coordinates = {"y": NORTH - centres, "x": WEST + centres}

    def render_peer(create_mask, repeat):
        raster = xr.DataArray(create_mask(repeat, scene).view(np.uint8), coordinates, ("y", "x"))
        return datashader.Canvas(WIDTH, HEIGHT).raster(raster, agg="max")

    print_header("New selection", "render_map, ms", "NumPy and Datashader, ms", "Ratio")
    for name, (_, create_mask) in SELECTIONS.items():
        seconds, counts = results[name]
        np.testing.assert_array_equal(counts, count_exactly(create_mask(REPEATS[-1], scene)))
        peer_seconds = median(time_call(render_peer, create_mask, k)[0] for k in REPEATS)
        timings = map(format_milliseconds, (seconds, peer_seconds))
        print_row(name, *timings, f"{peer_seconds / seconds:.1f}")
    print_header("New region", "render_map, ms", "Confusion matrix, ms")
    for row in region_rows:
        print_row(*row)
    layer_names = "render_map", "Selection", "Prediction", "Agreement", "Agreement for a class"
    print_header("Pan, at pixels per cell", *(f"{name}, ms" for name in layer_names))
    for row in zoom_rows:
        print_row(*row)
    print(f"\nPeak resident memory, including mapped files: {megabytes:,} MB")


if __name__ == "__main__":
    main()
