from types import SimpleNamespace

import numpy as np
from support import simulation

from explorer.core.schema import Schema
from explorer.features import cloud_spans


def get_span_names(dates, gaps=()):
    source = SimpleNamespace(schema=Schema(dates=dates, gaps=gaps, clouds=True))
    return [feature.name for feature in cloud_spans.create_features(SimpleNamespace(source=source))]


def test_spans_exclude_gaps_single_dates_and_full_range():
    assert get_span_names(("apr", "may", "nov", "dec"), gaps=(2,)) == [
        "cloudy_apr_to_may",
        "cloudy_nov_to_dec",
    ]
    assert get_span_names(("a", "b", "c")) == ["cloudy_a_to_b", "cloudy_b_to_c"]
    assert get_span_names(("a",)) == []


def test_long_series_uses_coarse_spans():
    assert len(get_span_names(tuple(f"t{date}" for date in range(68)))) == 20


def test_span_counts_cloudy_dates():
    tiles = simulation.simulate_tiles(0, 3)
    expected = np.bincount(tiles["clouds"][:, 2:5].sum(axis=1).ravel(), minlength=5)
    assert np.array_equal(simulation.build_engine(tiles).count(["cloudy_mar_to_may"]), expected)
