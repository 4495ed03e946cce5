import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr
from support import formats
from support.simulation import (
    APRIL,
    RUBBER,
    build_engine,
    is_rubber_cloudy_in_april,
    simulate_tiles,
)

from explorer import open_dataset
from explorer.analysis.accuracy.intervals import estimate_score_differences
from explorer.analysis.clouds import search_cloud_conditions
from explorer.analysis.search.findings import search_error_slices
from explorer.analysis.spatial.blocks import build_metadata_blocks, get_resampling_blocks
from explorer.core.labels import NO_LABEL
from explorer.core.schema import Footprint
from explorer.stats.resampling_blocks import ResamplingBlocks


def build_blocks(count, layers=None, **options):
    labels = np.zeros((count, 1, 2), int)
    return get_resampling_blocks(
        build_engine({"truth": labels, "pred": labels, **(layers or {})}, **options)
    )


def make_footprints(side, spacing=100, crs="EPSG:32630"):
    return [
        Footprint(crs, (10, 0, 500_030 + spacing * x, 0, -10, 700_070 - spacing * y), (10, 10))
        for y in range(side)
        for x in range(side)
    ]


def test_blocks_default_to_tiles():
    blocks = build_blocks(3)
    assert (blocks.tile_to_block.tolist(), blocks.description) == ([0, 1, 2], "3 tiles")


def test_declared_groups_take_precedence_over_coordinates():
    blocks = build_blocks(4, groups={0: "a", 1: "b", 3: "a"}, footprints=make_footprints(2))
    assert blocks.tile_to_block.tolist() == [0, 1, 2, 0]
    assert blocks.description == "2 declared groups and 1 tile in no group"


def test_adjacent_tiles_form_square_blocks():
    blocks = build_blocks(16, footprints=make_footprints(4))
    assert blocks.tile_to_block.tolist() == [0, 0, 1, 1] * 2 + [2, 2, 3, 3] * 2
    assert blocks.description == "4 spatial blocks of up to 2 × 2 tiles"


def test_block_side_grows_with_scene_size():
    assert (
        build_blocks(32**2, footprints=make_footprints(32)).description
        == "36 spatial blocks of up to 6 × 6 tiles"
    )


def test_distant_tiles_and_different_crs_are_not_merged():
    assert build_blocks(9, footprints=make_footprints(3, spacing=5000)).description == "9 tiles"
    assert (
        build_blocks(
            3, footprints=[*make_footprints(1), *make_footprints(1, crs="EPSG:32629"), None]
        ).block_count
        == 3
    )


def build_engine_with_difficulty(difficulty, **options):
    is_error = np.linspace(0, 1, 100) < ndtr(difficulty / difficulty.std()).reshape(-1, 1, 1)
    truth = np.zeros(is_error.shape, int)
    return build_engine({"truth": truth, "pred": truth + is_error}, **options)


def test_row_length_is_inferred_from_error_rates():
    difficulty = gaussian_filter(np.random.default_rng(0).normal(size=(16, 20)), 1)
    engine = build_engine_with_difficulty(difficulty)
    rows, columns = np.divmod(np.arange(320), 20)
    assert np.array_equal(get_resampling_blocks(engine).tile_to_block, rows // 4 * 5 + columns // 4)
    assert (
        "4 × 4 tiles that seem to adjoin, in rows of 20"
        in get_resampling_blocks(engine).description
    )
    assert build_metadata_blocks(engine).description == "320 tiles"
    assert (
        get_resampling_blocks(
            build_engine_with_difficulty(difficulty, groups=dict(enumerate(range(320))))
        ).block_count
        == 320
    )
    assert (
        get_resampling_blocks(build_engine_with_difficulty(difficulty, spatial=False)).block_count
        == 320
    )


def test_correlated_georeferenced_tiles_get_larger_blocks():
    difficulty = gaussian_filter(np.random.default_rng(0).normal(size=(16, 16)), 1)
    engine = build_engine_with_difficulty(difficulty, footprints=make_footprints(16))
    assert (
        build_metadata_blocks(engine).block_count,
        get_resampling_blocks(engine).block_count,
    ) == (36, 16)


def test_search_intervals_match_stratum_comparison_on_adjacent_tiles():
    engine = build_engine(
        simulate_tiles(0, 100, is_rubber_cloudy_in_april), footprints=make_footprints(10)
    )
    row = search_cloud_conditions(engine).iloc[0]
    sides = (engine.count_classes(f"cloudy_apr == {cloudy}", by=["tile"]) for cloudy in (1, 0))
    recall = estimate_score_differences(engine, *sides)["recall"][RUBBER]
    assert row["where"] == "cloudy_apr == 1"
    assert get_resampling_blocks(engine).dependence.degrees_of_freedom_fraction < 1
    for field in ("low", "high", "blocks"):
        assert row[field] == pytest.approx(float(getattr(recall, field)))


def test_serially_correlated_tiles_form_consecutive_blocks():
    blocks = get_resampling_blocks(
        build_engine_with_difficulty(gaussian_filter(np.random.default_rng(0).normal(size=800), 1))
    )
    assert np.array_equal(blocks.tile_to_block, np.arange(800) // 32)


def test_tiles_sharing_a_polygon_are_merged():
    polygons = np.array([[1, 1], [2, np.nan], [1, 3], [np.nan, np.nan], [3, 4], [2, 5]])
    blocks = build_blocks(6, {"polygon_id": polygons[:, None]})
    assert blocks.tile_to_block.tolist() == [0, 1, 0, 2, 0, 1]
    assert blocks.description == "6 tiles, joined into 3 so that no polygon is split"


def test_blocks_are_unchanged_if_no_pixel_has_a_polygon():
    blocks = build_blocks(3, {"polygon_id": np.full((3, 1, 2), np.nan)})
    assert (blocks.tile_to_block.tolist(), blocks.description) == ([0, 1, 2], "3 tiles")


def test_blocks_merged_by_polygon_have_variance_inflation_but_no_taper():
    polygons = np.arange(64.0).repeat(2).reshape(64, 1, 2)
    polygons[2] = 1
    blocks = build_blocks(64, {"polygon_id": polygons}, footprints=make_footprints(8))
    assert (blocks.block_count, blocks.taper, blocks.variance_inflation.block_count) == (
        15,
        None,
        15,
    )
    deleted_counts = blocks.compute_deleted_counts(np.arange(64))
    assert np.array_equal(
        deleted_counts, [*np.bincount(blocks.tile_to_block, np.arange(64)), *range(64)]
    )


def test_only_evaluated_polygon_pixels_merge_tiles():
    truth = np.array([[NO_LABEL, 0], [0, 0], [NO_LABEL, 0], [0, 0]])[:, None]
    polygons = np.array([[1, 1], [1, 1], [2, 3], [2, 2]])[:, None]
    blocks = get_resampling_blocks(
        build_engine({"truth": truth, "pred": truth, "polygon_id": polygons})
    )
    assert blocks.tile_to_block.tolist() == [0, 0, 1, 2]


def test_images_sharing_a_polygon_are_merged(tmp_path):
    table = formats.write_text(
        tmp_path / "m.csv", "label,pred,polygon_id\n0,0,7\n1,0,\n-1,0,7\n1,1,7\n"
    )
    assert get_resampling_blocks(open_dataset(table).model()).tile_to_block.tolist() == [0, 1, 2, 0]


def test_vector_truth_merges_tiles_without_indexing_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr("explorer.index.model_index.build_layout", None)
    # The squares are 1,024 pixels wide. The second box reaches no pixel centre past 2,048.
    boxes = [formats.make_pixel_box(0, 1000, 2, 1030), formats.make_pixel_box(0, 2000, 2, 2048.3)]
    truth = formats.write_vectors(tmp_path / "plots.gpkg", boxes, label=[0, 1])
    pred = formats.write_tif(tmp_path / "pred.tif", np.zeros((2, 3072), np.uint8))
    for _ in ("cold", "cached"):
        blocks = get_resampling_blocks(open_dataset(truth=truth, pred=pred).model())
        assert blocks.tile_to_block.tolist() == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("tile_to_block", [np.arange(23) % 5, np.arange(23) // 4, np.arange(23)])
@pytest.mark.parametrize("max_block_count", [3, 100])
def test_sum_by_block_matches_numpy(tile_to_block, max_block_count):
    blocks = ResamplingBlocks(tile_to_block, "").limit_block_count(max_block_count)
    counts = np.random.default_rng(0).integers(99, size=(23, 2, 3))
    expected = np.zeros((min(max_block_count, tile_to_block.max() + 1), 2, 3), int)
    np.add.at(expected, tile_to_block % max_block_count, counts)
    assert np.array_equal(blocks.sum_by_block(counts), expected)


def test_cause_in_too_few_blocks_ranks_first_but_is_not_significant():
    tiles = simulate_tiles(0, 40)
    tiles["clouds"][4:, APRIL] = False
    tiles["pred"][is_rubber_cloudy_in_april(tiles)] = 0
    engine = build_engine(tiles)
    for table in (search_cloud_conditions(engine), search_error_slices(engine)):
        best = table[table.truth == RUBBER].iloc[0]
        assert (best["where"], best.significant) == ("cloudy_apr == 1", False)
        assert "5 are needed" in best.reason
