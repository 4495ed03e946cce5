"""Label counts of large tiles, which are counted two pixels at a time if the codes are small."""

from collections import Counter

import numpy as np
import pytest

from explorer import open_dataset
from explorer.core.labels import NO_LABEL
from explorer.index.label_counts import count_labels


@pytest.mark.parametrize("shape", [(200, 200), (201, 199)])
@pytest.mark.parametrize(
    "codes", [[0, 1], [0, 2, 99], [3, 14, 99], [3, 15, 99], [-2, 0, 1, 99], [0, 126, 99]]
)
def test_cells_match_a_counter(codes, shape):
    truth, pred = np.random.default_rng(0).choice(codes, (2, *shape))
    (source,) = open_dataset(truth=truth, pred=pred, ignore=[99]).sources
    counted, _ = count_labels(source, source.tiles, [""])
    pred = np.where(pred == 99, NO_LABEL, pred)
    counts = Counter(zip(truth[truth != 99].tolist(), pred[truth != 99].tolist(), strict=True))
    expected = [[*pair, count] for pair, count in sorted(counts.items())]
    assert counted.cells.tolist() == expected
