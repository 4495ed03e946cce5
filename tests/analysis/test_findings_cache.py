import numpy as np
import pandas as pd
import pytest
from support.oracle import make_random_tile, write_tiles

import explorer
from explorer.analysis.search import findings_cache
from explorer.core.selection import Selection


def test_stored_findings_are_reused_until_inputs_change(tmp_path, monkeypatch):
    def load_findings(**options):
        return findings_cache.get_cached_findings(
            explorer.open_dataset(directory, **options).model(), Selection()
        )

    directory = write_tiles(tmp_path / "model", 8, shape=(12, 12))
    expected = load_findings()
    monkeypatch.setattr(findings_cache, "search_error_slices", lambda engine: 1 / 0)
    pd.testing.assert_frame_equal(load_findings(), expected)
    assert load_findings().attrs == expected.attrs
    with pytest.raises(ZeroDivisionError):
        load_findings(classes=["a", "b", "c", "d"])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(findings_cache, "_CACHE_VERSION", findings_cache._CACHE_VERSION + 1)
        load_findings()
    np.savez(directory / "tile_003.npz", **make_random_tile(np.random.default_rng(1), (12, 12)))
    with pytest.raises(ZeroDivisionError):
        load_findings()
