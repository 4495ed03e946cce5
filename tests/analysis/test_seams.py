"""No spatial result depends on how a scene is cut, and each equals SciPy's on the whole array."""

import json
import pickle
from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage
from support import boundary_oracle as oracle
from support.scenes import open_chips, open_scene, write_chip

import explorer
from explorer.analysis.spatial.regions import build_region_mask
from explorer.core.errors import SourceChangedError
from explorer.core.labels import NO_LABEL
from explorer.core.scene import Window
from explorer.export.masks import write_masks
from explorer.features.geometry import get_boundary_width

SHAPE = (60, 70)
FEATURES = (
    "boundary_distance",
    "edge_distance",
    "object_size",
    "object_recall",
    "object_centre",
    "error_type",
    "false_alarm_type",
    "boundary_band",
)


def make_labels(seed):
    """Return small objects for even seeds, and for odd ones distances that span many tiles."""
    truth, pred = oracle.make_random_labels(seed, (3, 2, 12, 3)[seed % 4], SHAPE)
    if seed % 2:
        rng = np.random.default_rng(seed)
        truth[truth != NO_LABEL] = 0
        truth[*rng.integers(SHAPE, size=(3, 2)).T] = 3, 3, 6
    return truth, pred


def make_chip_windows(layout, seed):
    """Return windows that touch: on a grid with gaps, at random cuts, or overlapping."""
    rng = np.random.default_rng(seed)
    if layout == "overlapping":
        corners = [(row, column) for row in (0, 17, 35) for column in (0, 15, 31, 45)]
        return [Window(*corner, 25, 25) for corner in corners if corner != (35, 31)]
    if layout == "gaps":
        cells = sorted(set(np.ndindex(4, 5)) - {(0, 4), (1, 1), (2, 2), (3, 1), (3, 2)})
        return [Window(15 * row, 14 * column, 15, 14) for row, column in cells]
    windows = []
    for top in (0, 20, 40):
        cuts = [0, *sorted(rng.choice(np.arange(5, 66, 5), 2, replace=False).tolist()), 70]
        windows += [Window(top, a, 20, b - a) for a, b in pairwise(cuts)]
    return windows


def iter_regions(codes, structure=oracle.EIGHT_CONNECTIVITY):
    for code in np.unique(codes[codes != NO_LABEL]):
        labels, count = ndimage.label(codes == code, structure)
        yield from (labels == label for label in range(1, count + 1))


def compute_expected_features(truth, pred, width, is_covered=True):
    is_labelled = truth != NO_LABEL
    expected = {name: np.zeros(SHAPE, np.float32) for name in FEATURES}
    padded = np.pad(np.broadcast_to(is_covered, SHAPE), 1)
    edge = ndimage.distance_transform_edt(padded)[1:-1, 1:-1].astype(np.float32)
    expected["edge_distance"] = edge - 1
    for code in np.unique(truth[is_labelled]):
        distance = oracle.compute_distance_to(is_labelled & (truth != code))
        np.copyto(expected["boundary_distance"], distance, where=truth == code, casting="unsafe")
    depth = np.minimum(expected["boundary_distance"], edge)
    for mask in iter_regions(truth):
        expected["object_size"][mask] = mask.sum()
        expected["object_recall"][mask] = (truth == pred)[mask].mean()
        expected["object_centre"].flat[np.argmax(depth * mask)] = 1
    expected["error_type"], false_alarms = oracle.classify_error_types(truth, pred, width)
    expected["false_alarm_type"] = np.where(pred == NO_LABEL, np.nan, false_alarms)
    for bit, codes in ((1, truth), (2, pred)):
        for code in np.unique(codes[codes != NO_LABEL]):
            band = oracle.compute_boundary_band(codes == code, is_labelled, width)
            expected["boundary_band"] += bit * band
    return expected


def read_indexed_features(engine, names=FEATURES):
    """Return the cached columns as arrays of the whole scene, with NaN where not evaluated."""
    origins = engine.scene_layout.locate_tiles(engine.tiles)
    arrays = {name: np.full(SHAPE, np.nan) for name in names}
    for chunk in engine.iter_rows(names):
        _, tops, lefts = origins[chunk["tile"]].T
        for name in names:
            arrays[name][chunk["row"] + tops, chunk["col"] + lefts] = chunk[name]
    return arrays


def assert_features_match(engine, truth, expected):
    for name, actual in read_indexed_features(engine).items():
        masked = np.where(truth == NO_LABEL, np.nan, expected[name])
        np.testing.assert_array_equal(actual, masked, err_msg=name)


def assert_shift_matches(report, truth, pred, is_in_scope=True):
    padded = np.pad(pred, 3, constant_values=NO_LABEL)
    shifted = np.lib.stride_tricks.sliding_window_view(padded, SHAPE)
    is_valid = (truth != NO_LABEL) & (shifted != NO_LABEL).all(axis=(0, 1)) & is_in_scope
    assert report.pixel_count == is_valid.sum() > 0
    np.testing.assert_allclose(report.accuracy, (shifted == truth)[..., is_valid].mean(axis=-1))


def locate_regions(engine, table):
    """Return (scene row, scene column, pixels) for the rows of `table`, in order."""
    windows = map(engine.scene_layout.get_window, table["tile"])
    return [
        (window.row + region.row, window.column + region.col, region.pixels)
        for window, region in zip(windows, table.itertuples(), strict=True)
    ]


def compute_expected_label_errors(truth, pred):
    is_suspect = (truth != pred) & (truth != NO_LABEL) & (pred != NO_LABEL)
    regions = []
    for mask in iter_regions(np.where(is_suspect, truth * 100 + pred, NO_LABEL)):
        positions = np.argwhere(mask)
        offsets = positions * len(positions) - positions.sum(axis=0)
        regions.append((*positions[np.hypot(*offsets.T).argmin()].tolist(), len(positions)))
    return sorted(regions)


def export_polygons(engine, directory):
    directory.mkdir()
    write_masks(engine, None, directory)
    features = json.loads((directory / "selection.geojson").read_text())["features"]
    for feature in features:
        assert feature["properties"].pop("tile") in engine.tiles
    return sorted(features, key=json.dumps)


@pytest.mark.parametrize("seed", range(4))
def test_results_equal_scipy_for_any_tile_size(seed):
    truth, pred = make_labels(seed)
    width = 1 + seed % 3
    expected = compute_expected_features(truth, pred, width)
    summaries = []
    for tile_size in (None, 16, 23 + seed):
        data = open_scene(truth, pred, tile_size=tile_size, boundary_width=width)
        assert (len(data.tiles) > 1) == bool(tile_size)
        assert_features_match(data.model(), truth, expected)
        report = data.edges(where="edge_distance >= 5")
        assert_shift_matches(report.shift, truth, pred, expected["edge_distance"] >= 5)
        objects = locate_regions(data.model(), report.objects.frame())
        summaries.append((objects, report.objects.edges, report.profile.pixels.tolist()))
    assert summaries[0] == summaries[1] == summaries[2]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", ["gaps", "irregular", "overlapping"])
def test_adjoining_chips_equal_the_uncut_scene(tmp_path, layout, seed):
    import shapely

    truth, pred = make_labels(seed)
    windows, is_covered = make_chip_windows(layout, seed), np.zeros(SHAPE, bool)
    for window in windows:
        is_covered[window.slices] = True
    truth[~is_covered] = pred[~is_covered] = NO_LABEL
    data = open_chips(tmp_path / "chips", truth, pred, windows, "ab", boundary_width=2)
    engine = data.model("a")
    assert_features_match(engine, truth, compute_expected_features(truth, pred, 2, is_covered))
    assert_shift_matches(data.edges("a").shift, truth, pred)
    regions = locate_regions(engine, data.suspected_label_errors("a").regions)
    assert sorted(regions) == compute_expected_label_errors(truth, pred)

    uncut = open_chips(tmp_path / "uncut", truth, pred, [Window(0, 0, *SHAPE)]).model()
    polygons = export_polygons(engine, tmp_path / "first")
    assert polygons == export_polygons(uncut, tmp_path / "second")
    assert all(shapely.geometry.shape(polygon["geometry"]).is_valid for polygon in polygons)
    pairs = np.where(truth == NO_LABEL, NO_LABEL, truth * 100 + pred.clip(-1) + 1)
    sizes = sorted(mask.sum() for mask in iter_regions(pairs, None))
    assert sorted(polygon["properties"]["pixels"] for polygon in polygons) == sizes


def test_changed_neighbour_invalidates_cached_columns(tmp_path):
    truth, pred = make_labels(0)
    windows = [Window(0, 0, 60, 35), Window(0, 35, 60, 35)]
    # The first chip is indexed alone, so it keeps a shard of its own.
    read_indexed_features(open_chips(tmp_path, truth, pred, windows[:1]).model())
    for seed in (1, 2):
        truth[:, 35:], pred[:, 35:] = (labels[:, 35:] for labels in make_labels(seed))
        for name, labels in (("truth", truth), ("a", pred)):
            write_chip(tmp_path / name / "chip01.tif", labels, windows[1])
        data = explorer.open_dataset(truth=tmp_path / "truth", pred={"a": tmp_path / "a"})
        assert_features_match(data.model(), truth, compute_expected_features(truth, pred, 1))
        assert_shift_matches(data.edges().shift, truth, pred)


def test_pickled_feature_gives_the_same_values():
    engine = open_scene(*make_labels(0), tile_size=16).model()
    compute = pickle.loads(pickle.dumps(engine.registry.get_feature("object_size").compute))
    actual = compute(engine.tile_reader.read_tile(tile := engine.tiles[5]))
    np.testing.assert_array_equal(
        actual, engine.tile_reader.read_feature_values(tile, "object_size")
    )


def test_region_mask_includes_parts_connected_through_another_tile():
    truth = np.zeros((16, 32), np.int32)
    truth[[2, 6], 10:20] = truth[2:7, 19] = truth[12, 10:20] = 1
    engine = open_scene(truth, truth, tile_size=16).model()
    read_truth = engine.tile_reader.read_truth
    mask = build_region_mask(engine.scene_layout, engine.tiles[0], (2, 12), read_truth)
    assert np.argwhere(mask).tolist() == [[row, col] for row in (2, 6) for col in range(10, 16)]


def test_region_mask_equals_the_region_in_the_uncut_scene():
    truth, pred = make_labels(0)
    engine = open_scene(truth, pred, tile_size=16).model()
    layout, read_truth = engine.scene_layout, engine.tile_reader.read_truth
    for expected in iter_regions(truth):
        row, column = np.argwhere(expected)[-1].tolist()
        [tile] = layout.scenes[0].find_tiles(Window(row, column, 1, 1))
        window = layout.get_window(tile)
        pixel = row - window.row, column - window.column
        mask = build_region_mask(layout, tile, pixel, read_truth)
        np.testing.assert_array_equal(mask, expected[window.slices])


@pytest.mark.parametrize(("size", "expected"), [(20, 1), (128, 2), (224, 3), (600, 3)])
def test_default_tolerance_follows_the_scene_and_not_the_tiles(size, expected):
    labels = np.zeros((size, size), np.int32)
    for tile_size in (None, 64):
        engine = open_scene(labels, labels, tile_size=tile_size).model()
        assert get_boundary_width(engine.scene_reader) == expected


def test_shift_in_a_single_tile_is_tested_over_the_blocks_of_the_other_scores():
    truth, _ = oracle.make_random_labels(0, shape=(320, 320))
    pred = np.roll(truth.clip(0), 2, axis=1)
    data = open_scene(truth, pred)
    report = data.edges()
    assert len(data.tiles) == 1
    assert (report.shift.down, report.shift.right, report.shift.significant) == (0, 2, True)
    assert np.isfinite(report.objects.share_found.low).any()


def test_reading_a_changed_neighbour_raises(tmp_path):
    truth, pred = make_labels(0)
    windows = [Window(0, 0, 60, 35), Window(0, 35, 60, 35)]
    engine = open_chips(tmp_path, truth, pred, windows).model()
    write_chip(tmp_path / "a" / "chip01.tif", truth, windows[1])
    with pytest.raises(SourceChangedError, match="chip01"):
        engine.scene_reader.read_with_halo("chip00", 1)
