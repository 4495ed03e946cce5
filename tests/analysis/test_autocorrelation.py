import numpy as np
import pytest
from support.fields import write_fields

import explorer
from explorer.analysis.spatial.autocorrelation import compute_error_correlogram
from explorer.stats.correlogram import Correlogram, count_lag_pairs


@pytest.fixture
def engine(tmp_path):
    return explorer.open_dataset(write_fields(tmp_path / "data", noise=0.02)).model()


def test_error_correlogram_counts_every_tile_in_scope(engine):
    correlogram = compute_error_correlogram(engine, "cloudy_dates < 2 and pred == 1")
    counts = sum(
        count_lag_pairs(
            tile.truth != tile.pred,
            engine.build_mask(tile.name, "cloudy_dates < 2"),
            correlogram.lags,
        )
        for tile in map(engine.tile_reader.read_tile, engine.tiles)
    )
    np.testing.assert_array_equal(
        correlogram.correlation, Correlogram.from_pair_counts(correlogram.lags, counts).correlation
    )
    assert correlogram.correlation_range == 1
