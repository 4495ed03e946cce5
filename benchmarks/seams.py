"""Times seamless distances and object sizes against SciPy on the whole array.

    python benchmarks/seams.py [--size 4000] [--tile-size 512]

The product's time includes reading the tiles and its first pass over the scene. SciPy is given the
array in memory. The scenes are synthetic.
"""

import time

import numpy as np
from assessment import compute_scipy_distance, compute_scipy_sizes
from harness import format_milliseconds, parse_arguments, print_header, print_row
from scipy import ndimage

import explorer
from explorer.core.threads import map_in_threads

SCENES = {"2 classes, large regions": (2, 600), "6 classes, small regions": (6, 40)}
TASKS = {"boundary_distance": compute_scipy_distance, "object_size": compute_scipy_sizes}


def make_scene(size, class_count, region_size):
    rng = np.random.default_rng(0)
    noise = rng.random((class_count, *(size // region_size + 2,) * 2), np.float32)
    fields = [ndimage.zoom(plane, size / len(plane), order=1) for plane in noise]
    return np.argmax(fields, axis=0).astype(np.uint8)


def compute_by_tile(engine, name):
    compute, layout = engine.registry.get_feature(name).compute, engine.scene_layout
    values = np.empty(layout.scenes[0].shape, np.float32)

    def compute_tile(tile):
        values[layout.get_window(tile).slices] = compute(engine.source.open_tile(tile))

    list(map_in_threads(compute_tile, engine.tiles))
    return values


def measure_call(function, *arguments):
    """Return the (wall, CPU) seconds and the result of `function(*arguments)`."""
    start = np.array([time.perf_counter(), time.process_time()])
    result = function(*arguments)
    return [time.perf_counter(), time.process_time()] - start, result


def main(size, tile_size):
    def open_engine(truth, tile_size):
        return explorer.open_dataset(truth=truth, pred=truth, tile_size=tile_size).model()

    for name in TASKS:  # compiling is not timed
        compute_by_tile(open_engine(make_scene(64, 2, 16), 16), name)
    title = f"{size:,} × {size:,} in tiles of {tile_size}"
    print_header(title, "Feature", "SciPy, ms", "Product, ms", "Ratio", "Ratio of CPU time")
    for description, parameters in SCENES.items():
        truth = make_scene(size, *parameters)
        for name, reference in TASKS.items():
            peer_seconds, expected = measure_call(reference, truth.astype(np.int32))
            seconds, actual = measure_call(compute_by_tile, open_engine(truth, tile_size), name)
            np.testing.assert_allclose(actual, expected, rtol=1e-6)
            times = map(format_milliseconds, (peer_seconds[0], seconds[0]))
            print_row(description, name, *times, *(f"{x:.1f}x" for x in peer_seconds / seconds))


if __name__ == "__main__":
    options = parse_arguments(__doc__, size=4000, **{"tile-size": 512})
    main(options.size, options.tile_size)
