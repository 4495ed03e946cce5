"""Cold `lcexplore metrics` on a chunked Zarr cube, against xarray with Dask and `bincount`.

    python benchmarks/cubes.py [--side 10000] [--chunk 1024] [--memory]

Each side is a new process, and the index starts empty; the files are in the system's cache. Times
are the best of three runs of each side, taken in turn. `--memory` instead reports the peak memory
of `lcexplore index` on a 10,980 x 10,980 scene with 6 bands and 7 dates, which takes minutes.
"""

import json
import os
import resource
import shutil
import warnings
from itertools import product

import numpy as np
import pandas as pd
import pyproj
import xarray as xr
import zarr
from harness import parse_arguments, print_header, print_row, run_python
from readers import CLASS_COUNT, generate_labels

SCENE_SIDE, RUN_COUNT = 10_980, 3
BANDS = ["blue", "green", "red", "nir", "swir1", "swir2"]
DATES = pd.date_range("2021-04-01", periods=7, freq="MS")
PEER = f"""
import json, sys
import numpy as np, xarray
cube = xarray.open_zarr(sys.argv[1])
pairs = cube.label.data * {CLASS_COUNT} + cube.prediction.data
counts = pairs.map_blocks(
    lambda block: np.bincount(block.ravel(), minlength={CLASS_COUNT**2})[None, None],
    new_axis=2, chunks=(1, 1, {CLASS_COUNT**2}), dtype=int,
)
print(json.dumps(counts.sum((0, 1)).compute().reshape({CLASS_COUNT}, -1).tolist()))
"""


def write_store(path, side, chunk_size, has_imagery):
    """Write one chunk of each variable, and hard-link it as all the others."""
    generator, centres = np.random.default_rng(0), 10 * np.arange(side) + 5.0
    coordinates = {"y": 5_600_000 - centres, "x": 500_000 + centres, "band": BANDS, "time": DATES}
    coordinates["spatial_ref"] = ((), 0, pyproj.CRS("EPSG:32631").to_cf())
    xr.Dataset(coords=coordinates).to_zarr(path, consolidated=False)
    chunks = dict(zip(("label", "prediction"), generate_labels(generator, chunk_size), strict=True))
    if has_imagery:
        chunks["image"] = generator.integers(1, 4000, (1, 1, chunk_size, chunk_size), np.uint16)
        chunks["clouds"] = (generate_labels(generator, chunk_size, 64)[0] == 0).astype("u1")[None]
    for name, chunk in chunks.items():
        array = zarr.create_array(
            path / name,
            shape=(len(BANDS), len(DATES), side, side)[-chunk.ndim :],
            chunks=chunk.shape,
            dtype=chunk.dtype,
            dimension_names=("band", "time", "y", "x")[-chunk.ndim :],
            attributes={"grid_mapping": "spatial_ref"},
        )
        array[tuple(map(slice, chunk.shape))] = chunk
        first, *others = (
            path.joinpath(name, "c", *map(str, index))
            for index in product(*map(range, array.cdata_shape))
        )
        for other in others:
            other.parent.mkdir(parents=True, exist_ok=True)
            os.link(first, other)
    with warnings.catch_warnings(action="ignore"):
        zarr.consolidate_metadata(path)


def run_measured(*arguments):
    """Return (seconds, CPU seconds, parsed output) of a new Python process."""
    before = os.times()
    seconds, output = run_python(*arguments)
    return seconds, sum(os.times()[2:4]) - sum(before[2:4]), json.loads(output)


def compare_metrics(path):
    runs = []
    for _ in range(RUN_COUNT):
        shutil.rmtree(os.environ["LCEXPLORE_CACHE"], ignore_errors=True)
        ours = run_measured("-m", "explorer", "metrics", path, "--json")
        peer = run_measured("-c", PEER, path)
        assert ours[2]["models"][path.stem]["matrix"] == peer[2]
        runs.append((ours[:2], peer[:2]))
    print_header("Time", "lcexplore (s)", "xarray, Dask and bincount (s)", "Ratio")
    for name, (ours, peer) in zip(("Elapsed", "CPU"), np.min(runs, axis=0).T, strict=True):
        print_row(name, f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}")


def main():
    options = parse_arguments(__doc__, "memory", side=0, chunk=1024)
    side = options.side or (SCENE_SIDE if options.memory else 10_000)
    path = options.directory / f"cube-{side}-{options.chunk}-{int(options.memory)}.zarr"
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):
            write_store(path, side, options.chunk, options.memory)
    if not options.memory:
        return compare_metrics(path)
    seconds, _ = run_python("-m", "explorer", "index", path)
    peak_kibibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print_header("Pixels", "Index (s)", "Peak memory (MB)")
    print_row(f"{side**2:,}", f"{seconds:.0f}", f"{peak_kibibytes * 1024 / 1e6:,.0f}")


if __name__ == "__main__":
    main()
