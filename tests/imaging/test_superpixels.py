import heapq

import numpy as np
import pytest
from skimage.measure import label

from explorer.core.errors import InputError
from explorer.imaging.snic import segment_snic
from explorer.imaging.superpixels import ALGORITHMS, Superpixels, extract_boundary_lines
from explorer.stats.segment_statistics import compute_shape_metrics


def segment_reference(image, seeds, size, compactness):
    """Run a reference SNIC, which queues every candidate and recomputes centroids as means."""
    height, width, _ = image.shape
    points = np.dstack([*np.indices((height, width)) / size, image / compactness])
    labels, members = np.full((height, width), -1), [[] for _ in seeds]
    queue = [(0, seed, segment) for segment, seed in enumerate(seeds)]
    while queue:
        _, (row, column), segment = heapq.heappop(queue)
        if labels[row, column] < 0:
            labels[row, column] = segment
            members[segment].append(points[row, column])
            centre = np.mean(members[segment], axis=0)
            for y, x in (
                (row, column - 1),
                (row, column + 1),
                (row - 1, column),
                (row + 1, column),
            ):
                if 0 <= y < height and 0 <= x < width and labels[y, x] < 0:
                    heapq.heappush(queue, (((points[y, x] - centre) ** 2).sum(), (y, x), segment))
    return labels


@pytest.mark.parametrize("compactness", [0.1, 1, 10])
def test_snic_matches_reference(compactness):
    image = np.random.default_rng(1).random((18, 24, 3))
    seeds = [(row, column) for row in (3, 9, 15) for column in (3, 9, 15, 21)]
    expected = segment_reference(image, seeds, 6, compactness)
    np.testing.assert_array_equal(segment_snic(image, 6, compactness), expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (3, 3), (51, 50)])
@pytest.mark.parametrize("fill", [None, 0.0, np.nan])
def test_segments_are_connected_and_numbered_without_gaps(algorithm, shape, fill):
    image = np.random.default_rng(0).random((3, *shape))
    image[0, ::3] = np.nan
    if fill is not None:
        image[:] = fill
    segments = Superpixels(algorithm, 5, 0.3).segment_image(image)
    segment_count = segments.max() + 1
    assert segments.shape == shape
    assert np.unique(segments).tolist() == list(range(segment_count))
    assert label(segments, background=-1, connectivity=1).max() == segment_count


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_size_and_compactness_control_segment_shape(algorithm):
    rows, columns = np.indices((80, 80))
    disc = np.hypot(rows - 37, columns - 42) < 23
    image = disc + np.random.default_rng(0).normal(0, 0.02, (2, 80, 80))
    irregular, compact = (
        Superpixels(algorithm, 10, compactness).segment_image(image) for compactness in (0.5, 100)
    )
    assert not set(irregular[disc]) & set(irregular[~disc])
    assert set(compact[disc]) & set(compact[~disc])
    assert (
        compute_shape_metrics(compact)["squareness"].mean()
        > compute_shape_metrics(irregular)["squareness"].mean()
    )
    assert Superpixels(algorithm, 20, 100).segment_image(image).max() + 1 == 16


def test_boundary_lines_follow_pixel_edges():
    x, y = extract_boundary_lines(np.array([[0, 0, 1], [0, 0, 1], [2, 2, 2]]))
    np.testing.assert_array_equal(x, [0, 3, np.nan, 2, 2, np.nan])
    np.testing.assert_array_equal(y, [2, 2, np.nan, 0, 2, np.nan])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("snik",), "superpixel algorithm"),
        (("snic", 1), "segment size.*not 1"),
        (("snic", 2.5), "segment size.*not 2.5"),
        (("slic", 5, np.nan), "compactness.*not nan"),
    ],
)
def test_invalid_parameters_raise(args, message):
    with pytest.raises(InputError, match=message):
        Superpixels(*args)
