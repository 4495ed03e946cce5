"""Time the geometry features against SciPy, and the curves against scikit-learn.

python benchmarks/assessment.py [--tiles N] [--folder DIR]

The tiles are the synthetic demo's, repeated.
"""

import numpy as np
from harness import (
    format_milliseconds,
    parse_arguments,
    print_header,
    print_row,
    time_call,
    write_repeated_tiles,
)
from scipy import ndimage
from sklearn import metrics

import explorer
from explorer.analysis.accuracy.curves import compute_class_curves
from explorer.core.labels import NO_LABEL
from explorer.features.probability import get_probability_feature_name
from explorer.imaging.connected_components import label_components
from explorer.imaging.distance_transform import compute_boundary_distance


def compute_scipy_distance(truth):
    distance = np.full(truth.shape, np.nan, np.float32)
    for code in np.unique(truth[truth != NO_LABEL]):
        in_class = truth == code
        if not (foreground := in_class | (truth == NO_LABEL)).all():
            distance[in_class] = ndimage.distance_transform_edt(foreground)[in_class]
    return distance


def compute_scipy_sizes(truth):
    sizes = np.zeros(truth.shape, np.int64)
    for code in np.unique(truth[truth != NO_LABEL]):
        in_class = truth == code
        component_ids = ndimage.label(in_class, np.ones((3, 3)))[0][in_class]
        sizes[in_class] = np.bincount(component_ids)[component_ids]
    return sizes


def compute_object_sizes(truth):
    components = label_components(truth)
    return components.map_values(components.sizes)


def compare_timings(task, reference, product):
    """Time both functions, check that their results agree, and print a table row."""
    reference_seconds, expected = time_call(reference)
    product_seconds, actual = time_call(product)
    np.testing.assert_allclose(expected, actual, rtol=1e-9)
    print_row(
        task,
        format_milliseconds(reference_seconds),
        format_milliseconds(product_seconds),
        f"{reference_seconds / product_seconds:.1f}x",
    )


def main(directory, tile_count):
    engine = explorer.open_dataset(write_repeated_tiles(directory, tile_count)).model()
    tiles = [engine.tile_reader.read_tile(name) for name in engine.tiles]
    truths = [tile.truth for tile in tiles]
    truth = np.concatenate([labels[labels != NO_LABEL] for labels in truths])
    # In float32, scikit-learn's average precision is off by about 1e-8.
    prob = np.hstack([tile.prob[:, tile.truth != NO_LABEL] for tile in tiles], dtype=np.float64)
    # Compiling and indexing are not timed.
    compute_boundary_distance(truths[0])
    compute_object_sizes(truths[0])
    engine.build_columns(map(get_probability_feature_name, engine.legend.codes))
    compute_class_curves(engine, f"tile == {engine.tiles[0]!r}")

    print_header(f"{tile_count} tiles", "Peer, ms", "Product, ms", "Ratio")
    for task, reference, product in (
        ("Distance to the boundary", compute_scipy_distance, compute_boundary_distance),
        ("Object sizes", compute_scipy_sizes, compute_object_sizes),
    ):
        compare_timings(
            task,
            *(
                lambda function=function: list(map(function, truths))
                for function in (reference, product)
            ),
        )
    compare_timings(
        "AUC and average precision",
        lambda: [
            [
                area(truth == code, scores)
                for code, scores in zip(engine.legend.codes, prob, strict=True)
            ]
            for area in (metrics.roc_auc_score, metrics.average_precision_score)
        ],
        lambda: [area.value for area in compute_class_curves(engine).areas.values()],
    )


if __name__ == "__main__":
    options = parse_arguments(__doc__, tiles=100)
    main(options.directory, options.tiles)
