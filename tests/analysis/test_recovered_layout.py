import numpy as np
import pytest
from support import formats, landscapes
from support.simulation import build_engine, simulate_tiles

from explorer import open_dataset
from explorer.analysis.accuracy.intervals import estimate_scores
from explorer.analysis.spatial.blocks import build_metadata_blocks, get_resampling_blocks
from explorer.analysis.spatial.recovered_layout import get_recovered_layout
from explorer.stats import tile_layout


def generate_shuffled_tiles(rng, side, tile_size=32):
    """Return the arrays of `build_engine`, and each tile's row-major index in the scene."""
    order = rng.permutation(side**2)
    scene = landscapes.generate_scene(rng, side * tile_size)
    truth, pred = (landscapes.cut_tiles(labels, tile_size)[order] for labels in scene)
    return {"truth": truth, "pred": pred}, order


def test_shuffled_files_get_the_blocks_of_their_scene(tmp_path, monkeypatch):
    labels, order = generate_shuffled_tiles(np.random.default_rng(0), 6, 64)
    for index, (truth, pred) in enumerate(zip(*labels.values(), strict=True)):
        formats.write_npz(tmp_path / "model" / f"{index}.npz", gt=truth, pred=pred)
    squares = order // 12 * 3 + order % 6 // 2
    for _ in ("cold", "cached"):
        engine = open_dataset(tmp_path).model()
        blocks = get_resampling_blocks(engine)
        assert blocks.description.startswith("9 blocks of up to 2 × 2 tiles whose borders match")
        assert len(set(zip(blocks.tile_to_block, squares, strict=True))) == 9
        monkeypatch.setattr("explorer.analysis.spatial.recovered_layout.recover_layout", None)
    assert build_metadata_blocks(engine).description == "36 tiles"


def test_declared_groups_take_precedence():
    labels, _ = generate_shuffled_tiles(np.random.default_rng(0), 6)
    engine = build_engine(labels, groups={index: index // 3 for index in range(36)})
    assert get_resampling_blocks(engine).description == "12 declared groups"


def test_separate_scenes_and_unequal_tiles_are_recovered():
    rng, tiles = np.random.default_rng(1), []
    for _ in range(3):
        truth, pred = landscapes.generate_scene(rng, 190)
        spans = slice(0, 70), slice(70, 140), slice(140, 190)
        tiles += [
            (truth[rows, columns], pred[rows, columns]) for rows in spans for columns in spans
        ]
    layout = tile_layout.recover_layout(
        np.array([tile_layout.extract_borders(*tile) for tile in tiles]),
        np.array([truth.shape for truth, _ in tiles]),
    )
    assert layout.cells[:, 1:].tolist() == [[x, y] for y, x in np.ndindex(3, 3)] * 3
    assert len(set(layout.cells[:, 0])) == 3


def test_approximate_search_recovers_a_large_scene():
    labels, order = generate_shuffled_tiles(np.random.default_rng(2), 20, 64)
    pairs = get_recovered_layout(build_engine(labels)).adjacent_pairs
    found, false = landscapes.score_adjacent_pairs(pairs, order, 20)
    assert found > 0.9 and false < 0.01


def test_independent_tiles_rarely_get_a_layout():
    layouts = [get_recovered_layout(build_engine(simulate_tiles(seed, 36))) for seed in range(30)]
    assert np.mean([layout is not None for layout in layouts]) < 0.1  # the test's level is about 5%


def test_unmatched_borders_widen_the_interval():
    pairs = np.array([[0, 2], [1, 3]])
    residuals = np.array([2.0, 1, -1, -2, 3, -3])

    def compute_factor(ambiguous_counts):
        layout = tile_layout.TileLayout(np.zeros((6, 3)), pairs, np.array(ambiguous_counts))
        return tile_layout.compute_variance_factor(layout, residuals)

    assert compute_factor([0] * 6) == 1.25
    # The correlation of 0.8 is capped at 0.6, and half of the edges are missing.
    assert compute_factor([1, 1, 1, 1, 0, 0]) == pytest.approx(1.25 * (1.6 / 0.4 * 0.7 / 1.3) ** 2)


def test_intervals_cover_for_36_shuffled_tiles():
    rng, estimates = np.random.default_rng(3), []
    for _ in range(100):
        engine = build_engine(generate_shuffled_tiles(rng, 6)[0])
        estimates.append(estimate_scores(engine, engine.count_classes(by=["tile"]))["accuracy"])
    accuracy = np.mean([estimate.value for estimate in estimates])
    assert np.mean([item.low <= accuracy <= item.high for item in estimates]) >= 0.92


def test_real_scene_is_recovered(shared_data_directory):
    directory = shared_data_directory / "north-carolina-landsat" / "data" / "random_forest"
    scene = landscapes.read_quadrants(directory)
    order = np.random.default_rng(0).permutation(36)
    truth, pred = (landscapes.cut_tiles(labels, 74)[order] for labels in scene)
    layout = get_recovered_layout(build_engine({"truth": truth, "pred": pred}))
    assert landscapes.score_adjacent_pairs(layout.adjacent_pairs, order, 6) == (1, 0)
