"""Time zonal confusion matrices and the agreement COG against whole-array Rasterio and NumPy.

python benchmarks/zones.py [--side PIXELS] [--zones N] [--folder DIR]

The scene and its Voronoi zones are synthetic. Each job is a new process, whose CPU time and peak
memory are printed. The first of our jobs also builds the index.
"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from harness import parse_arguments, print_header, print_row, run_python
from rasterio.features import rasterize

import explorer

CLASS_COUNT = 4
CRS, TRANSFORM = "EPSG:32630", rasterio.Affine(10, 0, 450_000, 0, -10, 800_000)
PROFILE = {"count": 1, "dtype": "uint8", "crs": CRS, "transform": TRANSFORM, "compress": "deflate"}


def write_inputs(directory, side, zone_count):
    rng = np.random.default_rng(0)

    def generate_patches(size, high):
        coarse = rng.integers(high, size=(side // size + 1,) * 2, dtype=np.uint8)
        return coarse.repeat(size, 0).repeat(size, 1)[:side, :side]

    truth = generate_patches(37, CLASS_COUNT)
    pred = (truth + (generate_patches(11, 10) == 0)) % CLASS_COUNT
    for name, labels in {"truth": truth, "pred": pred}.items():
        path = directory / f"{name}.tif"
        with rasterio.open(path, "w", "GTiff", side, side, tiled=True, **PROFILE) as file:
            file.write(labels, 1)
            bounds = file.bounds
    sites = shapely.multipoints(rng.uniform(bounds[:2], bounds[2:], (zone_count, 2)))
    cells = shapely.to_wkb(shapely.get_parts(shapely.voronoi_polygons(sites)))
    fields = [np.arange(zone_count)], ["zone"]
    pyogrio.raw.write(directory / "zones.gpkg", cells, *fields, crs=CRS, geometry_type="Polygon")


def read_labels(directory):
    for name in ("truth", "pred"):
        with rasterio.open(directory / f"{name}.tif") as file:
            yield file.read(1)


def open_data(directory):
    paths = {name: directory / f"{name}.tif" for name in ("truth", "pred")}
    return explorer.open_dataset(**paths, zones=directory / "zones.gpkg")


def score_zones_with_peer(directory):
    truth, pred = read_labels(directory)
    _, _, cells, [codes] = pyogrio.raw.read(directory / "zones.gpkg")
    shapes = zip(shapely.from_wkb(cells), codes, strict=True)
    zones = rasterize(shapes, truth.shape, transform=TRANSFORM, dtype="int32")
    indices = ((zones * CLASS_COUNT + truth) * CLASS_COUNT + pred).ravel()
    matrices = np.bincount(indices, minlength=len(codes) * CLASS_COUNT**2)
    return matrices.reshape(len(codes), -1)[:, :: CLASS_COUNT + 1].sum(axis=1).tolist()


def score_zones(directory):
    table = open_data(directory).zone_scores()
    return (table["count"] - table["errors"]).tolist()


def write_agreement_with_peer(directory):
    truth, pred = read_labels(directory)
    options = {"resampling": "nearest", **PROFILE}
    with rasterio.open(directory / "peer.tif", "w", "COG", *truth.shape, **options) as file:
        file.write(1 + truth * (CLASS_COUNT + 1) + pred, 1)
    return compute_checksum(directory / "peer.tif")


def write_agreement(directory):
    from explorer.core.selection import Selection
    from explorer.export.agreement import write_agreement_maps

    write_agreement_maps(open_data(directory).model(), Selection(), directory)
    return compute_checksum(directory / "agreement.tif")


def compute_checksum(path):
    with rasterio.open(path) as file:
        return file.checksum(1)


def measure_job(job, directory):
    """Return the result, the CPU seconds and the peak megabytes of `job` in a new process."""
    return json.loads(run_python(__file__, "job", job.__name__, directory)[1])


def main():
    options = parse_arguments(__doc__, side=5_000, zones=2_000)
    options.directory.mkdir(parents=True, exist_ok=True)
    run_python(__file__, "inputs", options.directory, options.side, options.zones)
    print_header("Job", "CPU, s", "Peer's CPU, s", "Peak MB", "Peer's peak MB")
    for title, *jobs in [
        ("Zone scores, with indexing", score_zones, score_zones_with_peer),
        ("Zone scores, indexed", score_zones, score_zones_with_peer),
        ("Agreement COG", write_agreement, write_agreement_with_peer),
    ]:
        results, seconds, sizes = zip(
            *(measure_job(job, options.directory) for job in jobs), strict=True
        )
        assert results[0] == results[1], title
        print_row(title, *(f"{value:.1f}" for value in seconds), *sizes)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["inputs", directory, side, zone_count]:
            write_inputs(Path(directory), int(side), int(zone_count))
        case ["job", name, directory]:
            result = globals()[name](Path(directory))
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(json.dumps([result, time.process_time(), megabytes]))
        case _:
            main()
