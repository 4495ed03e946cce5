"""Synthetic maps with a known truth, and a simulated labelling of their samples."""

import numpy as np
import rasterio
from support import formats

import explorer


def generate_map(seed, proportions, users_accuracies, shape=(120, 150)):
    """Return uint8 truth and map with codes from 1. Each map class is one band of columns."""
    rng, codes = np.random.default_rng(seed), np.arange(len(proportions))
    columns = np.searchsorted(np.cumsum(proportions), (np.arange(shape[1]) + 0.5) / shape[1])
    pred = np.broadcast_to(columns, shape)
    is_error = rng.random(shape) > np.take(users_accuracies, pred)
    # An error's true class is any other, in proportion to the mapped area.
    others = np.array(proportions) * (codes != codes[:, None])
    cumulative = others.cumsum(axis=1) / others.sum(axis=1, keepdims=True)
    wrong = (rng.random((*shape, 1)) > cumulative[pred, :-1]).sum(axis=-1)
    return (np.where(is_error, wrong, pred) + 1).astype(np.uint8), (pred + 1).astype(np.uint8)


def label_points(sample, truth, transform):
    """Return the sample's points with their `row`, `column` and class in `truth`."""
    rows, columns = rasterio.transform.rowcol(transform, sample.points.x, sample.points.y)
    return sample.points.assign(row=rows, column=columns, truth=truth[rows, columns].astype(int))


def write_labelled_csv(path, points):
    points[["id", "stratum", "truth", "x", "y"]].to_csv(path, index=False)
    return path


def simulate_coverage(directory, truth, pred, row_areas, run_count, profile=None, **design):
    """Sample, label and estimate `run_count` times. Return whether each interval covers.

    `row_areas` is the area in hectares of a pixel in each row, and `profile` has the map's
    `transform` and `crs`. `design` holds keywords of `draw_sample`.
    """
    profile = profile or {"transform": formats.make_transform()}
    map_path = formats.write_tif(directory / "map.tif", pred, **profile)
    pixel_areas = np.broadcast_to(np.reshape(row_areas, (-1, 1)), truth.shape)
    expected = {
        "area": np.bincount(truth.ravel(), pixel_areas.ravel())[1:],
        "accuracy": np.average(truth == pred, weights=pixel_areas),
    }
    is_covered = {name: [] for name in expected}
    for seed in range(run_count):
        sample = explorer.draw_sample(map_path, seed=seed, **design)
        points = label_points(sample, truth, profile["transform"])
        path = write_labelled_csv(directory / f"points-{seed}.csv", points)
        estimate = explorer.estimate_map_area(path, map_path)
        for name, (value, error) in {
            "area": estimate.area_ha,
            "accuracy": estimate.accuracy,
        }.items():
            is_covered[name].append(abs(value - expected[name]) <= 1.96 * error)
    return {name: np.array(values) for name, values in is_covered.items()}


def compute_row_areas(transform, row_count):
    """Return the geodesic area in hectares of a pixel in each row of a geographic grid."""
    import pyproj

    geod, areas = pyproj.Geod(ellps="WGS84"), []
    for row in range(row_count):
        corners = [transform @ (x, row + y) for x, y in ((0, 0), (0, 1), (1, 1), (1, 0))]
        areas.append(abs(geod.polygon_area_perimeter(*zip(*corners, strict=True))[0]) / 10_000)
    return np.array(areas)
