import numpy as np
import pytest
from support.fields import CODES, write_fields

import explorer
from explorer.analysis.segments import (
    compute_relabelling_matrices,
    register_superpixel_features,
    tile_segments,
)
from explorer.imaging.superpixels import Superpixels


@pytest.fixture
def engine(tmp_path):
    return explorer.open_dataset(write_fields(tmp_path / "data", noise=0.02)).model()


@pytest.mark.parametrize("settings", [Superpixels(), Superpixels("slic", 7, 0.5)])
def test_votes_and_segment_features_match_loop_over_segments(engine, settings):
    names, where = register_superpixel_features(engine, settings), "cloudy_dates < 2"
    matrices = compute_relabelling_matrices(engine, settings, where)
    for tile_index, name in enumerate(engine.tiles):
        tile, segments, scored = (
            engine.tile_reader.read_tile(name),
            tile_segments(engine, name, settings),
            engine.build_mask(name, where),
        )
        values = {
            measure: engine.tile_reader.read_feature_values(name, names[measure])
            for measure in names
        }
        expected = np.zeros((2, 3, 4), int)
        for segment, row in segments.table().iterrows():
            inside = segments.segment_labels == segment
            pred, truth = (
                (side[inside, None] == CODES).sum(axis=0) for side in (tile.pred, tile.truth)
            )
            scored_counts = (tile.truth[inside & scored, None] == CODES).sum(axis=0)
            expected[0, :, pred.argmax()] += scored_counts
            expected[1, :, truth.argmax()] += scored_counts
            assert row[[f"pred_{code}" for code in CODES]].tolist() == pred.tolist()
            assert row.area == inside.sum() == values["size"][inside].min()
            assert values["purity"][inside] == pytest.approx(truth.max() / truth.sum())
            agreement = pred[np.searchsorted(CODES, tile.pred[inside])] / inside.sum()
            assert values["agreement"][inside] == pytest.approx(agreement)
        assert row.ndvi_sd == pytest.approx(
            np.nanstd(engine.tile_reader.read_feature_values(name, "ndvi")[inside]), rel=1e-4
        )
        np.testing.assert_array_equal(
            [matrices.majority_vote[tile_index], matrices.oracle[tile_index]], expected
        )
    unfiltered = compute_relabelling_matrices(engine, settings)
    model, vote, best = (np.trace(counts.sum(axis=0)) for counts in vars(unfiltered).values())
    assert model < vote <= best
