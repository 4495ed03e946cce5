"""Cold `lcexplore metrics` against reading the same files and calling scikit-learn.

    python benchmarks/readers.py [--only NAME ...] [--large] [--memory]

Each side is a new process, and the index starts empty; the files are in the system's cache.
Times are the best of three runs of each side, taken in turn.
`--large` adds ten times the usual size. `--memory` opens a 10,980 x 10,980 scene instead.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import print_header, print_row

CLASS_COUNT, TILE_SIZE, DEFAULT_TILE_COUNT, DEFAULT_ROW_COUNT = 4, 224, 200, 27_000
RUN_COUNT = 3
PROFILE = {"crs": "EPSG:32630", "driver": "GTiff", "count": 1, "dtype": "uint8", "compress": "lzw"}

PEER = """
import json, sys
from pathlib import Path
import numpy as np
from sklearn.metrics import confusion_matrix
root = Path(sys.argv[1])
def read_pairs(read):
    for path in sorted((root / "labels").iterdir()):
        yield read(path), read(root / "preds" / path.name)
{reader}
labels = list(range({classes}))
matrix = sum(confusion_matrix(a.ravel(), b.ravel(), labels=labels) for a, b in pairs)
print(json.dumps(matrix.tolist()))
"""
RASTERS = "import rasterio\npairs = read_pairs(lambda path: rasterio.open(path).read(1))"
READERS = {
    "npz": "pairs = ((tile['gt'], tile['pred']) for tile in map(np.load, root.glob('*/*.npz')))",
    "geotiff-chips": RASTERS,
    "geotiff-scene": RASTERS,
    "png": "from PIL import Image\npairs = read_pairs(lambda path: np.asarray(Image.open(path)))",
    "npy": "pairs = read_pairs(np.load)",
    "vector": """
import pyogrio.raw, rasterio, rasterio.features, shapely
file = rasterio.open(root / "pred.tif")
_, _, shapes, (codes,) = pyogrio.raw.read(root / "truth.gpkg")
shapes = zip(shapely.from_wkb(shapes), codes)
pairs = [(rasterio.features.rasterize(shapes, file.shape, transform=file.transform), file.read(1))]
""",
    "csv": "import pandas\ntable = pandas.read_csv(root / 'm.csv')\n"
    "pairs = [(table['label'].to_numpy(), table['pred'].to_numpy())]",
    "parquet": "import pandas\ntable = pandas.read_parquet(root / 'm.parquet')\n"
    "pairs = [(table['label'].to_numpy(), table['pred'].to_numpy())]",
    "arrays": "pairs = zip(np.load(root / 'truth.npy'), np.load(root / 'pred.npy'))",
}


def generate_labels(generator, side, field=16):
    """Synthetic square fields, with a tenth of the pixels predicted at random."""
    fields = generator.integers(0, CLASS_COUNT, (-(-side // field),) * 2, np.uint8)
    truth = fields.repeat(field, 0).repeat(field, 1)[:side, :side]
    noise = generator.integers(0, 10 * CLASS_COUNT, truth.shape, np.uint8)
    return truth, np.where(noise < CLASS_COUNT, noise, truth)


def save_tif(path, values, column=0, **options):
    import rasterio

    grid = rasterio.Affine(10, 0, 10 * column, 0, -10, 0)
    height, width = values.shape
    with rasterio.open(
        path, "w", width=width, height=height, transform=grid, **PROFILE, **options
    ) as file:
        file.write(values, 1)


def save_vector(root, generator, side, field=64):
    import pyogrio.raw
    import shapely

    truth, pred = generate_labels(generator, side, field)
    rows, columns = (10 * item.ravel() for item in np.mgrid[0:side:field, 0:side:field])
    boxes = shapely.to_wkb(shapely.box(columns, -rows - 10 * field, columns + 10 * field, -rows))
    codes = [truth[::field, ::field].ravel().astype(np.int32)]
    pyogrio.raw.write(
        root / "truth.gpkg", boxes, codes, ["label"], geometry_type="Polygon", crs=PROFILE["crs"]
    )
    save_tif(root / "pred.tif", pred, tiled=True)


def save_table(path, generator, rows):
    import pandas as pd

    prob = generator.dirichlet(np.ones(CLASS_COUNT), rows).round(5)
    frame = pd.DataFrame({"path": [f"images/{index}.jpg" for index in range(rows)]})
    frame = frame.assign(label=generator.integers(0, CLASS_COUNT, rows), pred=prob.argmax(axis=1))
    frame = frame.assign(**{f"prob_{code}": prob[:, code] for code in range(CLASS_COUNT)})
    getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)


def write_inputs(kind, root, scale):
    """Write the files, and return the arguments that open them."""
    from PIL import Image

    generator, tiles = np.random.default_rng(0), DEFAULT_TILE_COUNT * scale
    side = int(TILE_SIZE * tiles**0.5)
    if kind in ("csv", "parquet"):
        save_table(root / f"m.{kind}", generator, DEFAULT_ROW_COUNT * scale)
        return [root / f"m.{kind}"]
    if kind == "vector":
        save_vector(root, generator, side)
        return ["--truth", root / "truth.gpkg", "--pred", root / "pred.tif"]
    if kind == "arrays":
        stacks = np.stack([generate_labels(generator, TILE_SIZE) for _ in range(tiles)], axis=1)
        for name, stack in zip(("truth", "pred"), stacks, strict=True):
            np.save(root / name, stack)
        return ["--truth", root / "truth.npy", "--pred", root / "pred.npy"]
    directories = [root / "labels", root / "preds"]
    for directory in directories:
        directory.mkdir()
    if kind == "geotiff-scene":
        for directory, values in zip(directories, generate_labels(generator, side), strict=True):
            save_tif(directory / "scene.tif", values, tiled=True)
        return [root]
    for index in range(tiles):
        truth, pred = generate_labels(generator, TILE_SIZE)
        if kind == "npz":
            np.savez(directories[1] / str(index), gt=truth.astype("i2"), pred=pred.astype("i2"))
        for directory, values in zip(directories, (truth, pred), strict=True):
            if kind == "geotiff-chips":
                save_tif(directory / f"{index}.tif", values, index * TILE_SIZE)
            elif kind == "png":
                Image.fromarray(values).save(directory / f"{index}.png", compress_level=1)
            elif kind == "npy":
                np.save(directory / str(index), values)
    return [root]


def run_python(*arguments):
    """Return a new process's seconds, peak memory in MiB and printed JSON."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=output,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"LCEXPLORE_CACHE": cache},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        assert status == 0, arguments
        output.seek(0)
        return (
            seconds,
            usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
            json.load(output),
        )


def run_metrics(*arguments):
    seconds, memory, output = run_python("-m", "explorer", "metrics", *arguments, "--json")
    return seconds, memory, next(iter(output["models"].values()))["matrix"]


def compare_with_peer(kind, scale):
    with tempfile.TemporaryDirectory() as directory:
        arguments, min_seconds, min_peer_seconds = (
            write_inputs(kind, Path(directory), scale),
            np.inf,
            np.inf,
        )
        program = PEER.format(reader=READERS[kind], classes=CLASS_COUNT)
        for _ in range(RUN_COUNT):
            metrics_seconds, _, matrix = run_metrics(*arguments)
            peer_seconds, _, expected = run_python("-c", program, directory)
            assert matrix == expected, f"{kind}: the matrices differ"
            min_seconds, min_peer_seconds = (
                min(min_seconds, metrics_seconds),
                min(min_peer_seconds, peer_seconds),
            )
    print_row(
        kind,
        f"{np.sum(matrix):,}",
        f"{min_peer_seconds:.2f}",
        f"{min_seconds:.2f}",
        f"{min_seconds / min_peer_seconds:.2f}",
    )


def save_whole_scene(directory, side=10_980):
    for name, values in zip("ab", generate_labels(np.random.default_rng(0), side), strict=True):
        save_tif(Path(directory, f"{name}.tif"), values)


def measure_whole_scene():
    from multiprocessing import get_context

    with tempfile.TemporaryDirectory() as directory:
        # Written by another process, because a child's peak memory starts from its parent's.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(save_whole_scene, [directory])
        arguments = ["--truth", f"{directory}/a.tif", "--pred", f"{directory}/b.tif"]
        print_header("Whole scene", "Pixels", "Seconds", "Peak, MiB")
        for extra in ([], ["--layer", f"code={directory}/a.tif", "--where", "code >= 0"]):
            seconds, memory, matrix = run_metrics(*arguments, *extra)
            title = "with a layer indexed" if extra else "metrics"
            print_row(title, f"{np.sum(matrix):,}", f"{seconds:.1f}", f"{memory:,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile its imports
    if options.memory:
        measure_whole_scene()
    else:
        print_header("Reader", "Samples", "Peer, s", "`metrics`, s", "Ratio")
        for kind in options.only:
            for scale in (1, 10) if options.large else (1,):
                compare_with_peer(kind, scale)
