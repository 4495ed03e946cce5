"""Tiles are grouped into scenes, and read across their seams."""

import pickle

import numpy as np
import pytest
from support.boundary_oracle import make_random_labels
from support.scenes import open_chips, open_scene

import explorer
from explorer.core.labels import NO_LABEL
from explorer.core.scene import Window

TRUTH, PRED = make_random_labels(0, shape=(48, 64))


def assert_halos_match(engine, truth, pred, halo=5):
    padded = np.pad([truth, pred], ((0, 0), (halo, halo), (halo, halo)), constant_values=NO_LABEL)
    reader = pickle.loads(pickle.dumps(engine.scene_reader))
    for tile in engine.tiles:
        window = engine.scene_layout.get_window(tile).pad(halo).translate(halo, halo)
        np.testing.assert_array_equal(reader.read_with_halo(tile, halo), padded[:, *window.slices])


@pytest.mark.parametrize("scale", [1, 40])
def test_tiles_of_one_raster_form_one_scene(scale):
    truth, pred = (np.where(side == NO_LABEL, side, side * scale) for side in (TRUTH, PRED))
    engine = open_scene(truth, pred, tile_size=16).model()
    [scene] = engine.scene_layout.scenes
    assert (scene.shape, scene.grid, len(scene.tiles)) == ((48, 64), None, 12)
    assert len(engine.scene_layout.find_neighbours(engine.tiles[0], 1)) == 4
    assert_halos_match(engine, truth, pred)


@pytest.mark.parametrize("stride", [16, 8])
def test_adjoining_and_overlapping_chips_form_one_scene(tmp_path, stride):
    windows = [Window(r, c, 16, 16) for r in range(0, 33, stride) for c in range(0, 49, stride)]
    engine = open_chips(tmp_path, TRUTH, PRED, windows[::-1]).model()
    [scene] = engine.scene_layout.scenes
    assert sorted(scene.windows.values()) == windows
    assert scene.grid.bounds == (500_000, 3_999_520, 500_640, 4_000_000)
    assert_halos_match(engine, TRUTH, PRED)


def test_chips_with_a_gap_or_without_coordinates_are_separate_scenes(tmp_path):
    windows = [Window(0, 0, 16, 16), Window(16, 16, 16, 16), Window(0, 33, 16, 16)]
    layout = open_chips(tmp_path, TRUTH, PRED, windows).model().scene_layout
    assert [scene.shape for scene in layout.scenes] == [(32, 32), (16, 16)]
    chips = np.zeros((3, 16, 16), np.uint8)
    assert len(explorer.open_dataset(truth=chips, pred=chips).model().scene_layout.scenes) == 3


def test_repeated_observations_of_one_footprint_are_separate_scenes(tmp_path):
    windows = [Window(0, 0, 16, 16), Window(0, 16, 16, 16)] * 2
    layout = open_chips(tmp_path, TRUTH, PRED, windows).model().scene_layout
    assert [scene.shape for scene in layout.scenes] == [(16, 32)] * 2
