"""`TileWriter`, generators of batches, and the georeferencing and layers of native tiles."""

import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pyproj
import pytest
import rasterio
from scipy.special import expit, softmax
from support import formats as f
from support.tensors import FakeTensor

from explorer import InputError, TileWriter, open_dataset, save_tile

CODES = [0, 1, 2]
_random = np.random.default_rng(0)
TRUTH = _random.choice([*CODES, 255], (5, 12, 16))
LOGITS = _random.normal(0, 3, (5, 3, 12, 16)).astype(np.float32)
PRED = LOGITS.argmax(axis=1)
SLOPE = _random.random(TRUTH.shape).astype(np.float32)
TRANSFORMS = [f.make_transform(west=f.WEST + 160 * index) for index in range(5)]
EXPECTED = f.count_pairs(TRUTH, PRED, CODES)


def iter_batches(**inputs):
    for span in (slice(0, 2), slice(2, 4), slice(4, 5)):
        batch = {key: value[span] for key, value in inputs.items() if key not in ("crs", "layers")}
        layers = {name: values[span] for name, values in inputs.get("layers", {}).items()}
        yield batch | {"crs": inputs.get("crs"), "layers": layers}


def write_run(directory, batches, **options):
    with TileWriter(directory, **options) as writer:
        for batch in batches:
            writer.write_batch(**batch)
    return open_dataset(directory)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.fixture(params=["writer", "compressed", "generator"])
def open_batches(request, tmp_path):
    """`open_batches(batches, **options)` returns a dataset, by each route."""
    if request.param == "generator":
        return lambda batches, **options: open_dataset(iter(batches), **options)
    compress = request.param == "compressed"
    return lambda batches, **options: write_run(
        tmp_path / "model", batches, compress=compress, **options
    )


@pytest.mark.parametrize("channel_axis", [1, -1])
def test_logits_give_the_top_class_and_its_softmax(open_batches, channel_axis):
    data = open_batches(iter_batches(truth=TRUTH, scores=np.moveaxis(LOGITS, 1, channel_axis)))
    assert f.get_matrix(data) == EXPECTED
    assert data.tiles == [f"tile_{index:04}" for index in range(5)]
    np.testing.assert_allclose(f.read_first_tile(data).prob, softmax(LOGITS[0], 0), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_device_tensors_with_gradients(open_batches, dtype):
    scores = FakeTensor(LOGITS, dtype, requires_grad=True)
    batch = {"truth": FakeTensor(TRUTH[:, None]), "scores": scores}
    data = open_batches([batch | {"tile_names": FakeTensor(np.arange(5) + 7)}])
    expected = f.count_pairs(TRUTH, scores.stored.argmax(axis=1), CODES)
    assert (f.get_matrix(data), data.tiles) == (expected, ["7", "8", "9", "10", "11"])
    assert f.get_matrix(open_dataset(truth=FakeTensor(TRUTH), pred=scores)) == expected


def test_tensorflow_tensors(tmp_path):
    tf = pytest.importorskip("tensorflow")
    for dtype in (tf.float16, tf.bfloat16):
        scores = tf.Variable(tf.cast(np.moveaxis(LOGITS, 1, -1), dtype))
        expected = f.count_pairs(TRUTH, tf.cast(scores, tf.float32).numpy().argmax(-1), CODES)
        with tf.GradientTape():
            batch = {"truth": tf.constant(TRUTH), "scores": scores * 1}
            batch["tile_names"] = tf.constant([*"abcde"])
            datasets = write_run(tmp_path / dtype.name, [batch]), open_dataset(iter([batch]))
        for data in datasets:
            assert (f.get_matrix(data), data.tiles) == (expected, [*"abcde"])


@pytest.mark.parametrize("convert", [np.asarray, expit])
def test_one_plane_scores_the_positive_class(open_batches, convert):
    truth, logits = TRUTH % 2, LOGITS[:, :1]
    data = open_batches(iter_batches(truth=truth, scores=convert(logits)), score_threshold=0.3)
    assert f.get_matrix(data) == f.count_pairs(truth, expit(logits) > 0.3, [0, 1])
    np.testing.assert_allclose(f.read_first_tile(data).prob[1], expit(logits[0, 0]), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"classes": {1: "a", 2: "b", 3: "c"}}])
def test_planes_follow_codes_that_start_at_one(open_batches, options):
    truth = np.where(TRUTH == 255, -100, TRUTH + 1)
    data = open_batches(iter_batches(truth=truth, scores=LOGITS), **options)
    assert (data.classes, f.get_matrix(data)) == ([1, 2, 3], EXPECTED)


def test_probabilities_of_a_class_that_never_occurs(open_batches):
    logits = np.concatenate([LOGITS, np.full_like(LOGITS[:, :1], -30)], axis=1)
    data = open_batches(iter_batches(truth=TRUTH, scores=logits))
    is_confident = (softmax(logits, 1).max(axis=1) > 0.8) & (TRUTH != 255)
    assert data.count(where="confidence > 0.8") == is_confident.sum()
    assert np.isfinite(data.count(by="entropy")).all()


def test_masks_and_nan_are_no_class_under_a_declared_ignore(open_batches):
    truth, scores = np.ma.masked_equal(TRUTH, 255), LOGITS.copy()
    scores[:, :, 0] = np.nan
    data = open_batches(iter_batches(truth=truth, scores=scores), ignore=99)
    assert data.classes == CODES
    assert f.get_matrix(data) == f.count_pairs(TRUTH[:, 1:], PRED[:, 1:], CODES)


def test_imagery_clouds_and_layers(open_batches):
    image = _random.integers(1, 9000, (5, 2, 3, 12, 16), np.uint16)
    clouds = _random.choice([0, 1, np.nan], (5, 3, 12, 16))
    parcel = _random.integers(0, 3, TRUTH.shape) + 2**24
    inputs = {"image": image, "clouds": clouds, "layers": {"Slope": SLOPE, "parcel": parcel}}
    batches = iter_batches(truth=TRUTH, pred=PRED, **inputs)
    data = open_batches(batches, bands=["red", "nir"], dates=["jan", "feb", "mar"], scale=1e-4)
    tile = f.read_first_tile(data)
    np.testing.assert_allclose(tile.spectral, image[0] * 1e-4, rtol=1e-6)
    np.testing.assert_array_equal(np.where(tile.unobserved, np.nan, tile.clouds), clouds[0])
    mask = (SLOPE > 0.5) & (parcel == 2**24 + 1)
    matrix = f.get_matrix(data, where=f"slope > 0.5 and parcel == {2**24 + 1}")
    assert matrix == f.count_pairs(TRUTH[mask], PRED[mask], CODES)
    assert "ndvi" in data.features


def test_byte_images_with_three_trailing_channels_are_rgb(open_batches):
    image = _random.integers(1, 255, (5, 12, 16, 3), np.uint8)
    data = open_batches(iter_batches(truth=TRUTH, pred=PRED, image=image))
    np.testing.assert_array_equal(f.read_first_tile(data).rgb, image[0])
    assert data.model().schema.bands == ("red", "green", "blue")


@pytest.mark.parametrize("crs", [f.UTM, 32630, pyproj.CRS(f.UTM), [rasterio.CRS.from_epsg(32630)]])
def test_georeferenced_tiles(open_batches, crs):
    batches = iter_batches(truth=TRUTH, pred=PRED, transforms=TRANSFORMS)
    data = open_batches(
        batch | {"crs": crs * len(batch["pred"]) if isinstance(crs, list) else crs}
        for batch in batches
    )
    footprint = data.model().source.get_footprint("tile_0003")
    assert footprint.bounds == (f.WEST + 480, f.NORTH - 120, f.WEST + 640, f.NORTH)
    assert rasterio.CRS.from_user_input(footprint.crs).to_epsg() == 32630
    assert (data.model().schema.pixel_size, f.get_matrix(data)) == (10, EXPECTED)


@pytest.mark.parametrize("step", [0, 8])
def test_overlapping_tiles_count_once_unless_their_grids_are_identical(open_batches, step):
    truth, transforms = TRUTH % 3, [f.make_transform(f.WEST + 10 * step * i) for i in range(5)]
    data = open_batches(iter_batches(truth=truth, pred=PRED, crs=f.UTM, transforms=transforms))
    assert data.count() == (12 * (16 + 4 * step) if step else truth.size)


def test_export_of_native_tiles_is_georeferenced(tmp_path, run_cli):
    write_run(
        tmp_path / "model", iter_batches(truth=TRUTH, pred=PRED, crs=f.UTM, transforms=TRANSFORMS)
    )
    run_cli("export", tmp_path / "model", "--where", "truth == 1", "-o", tmp_path / "export")
    with rasterio.open(next((tmp_path / "export").rglob("*tile_0002*.tif"))) as file:
        assert (file.transform, file.crs.to_epsg()) == (TRANSFORMS[2], 32630)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"transform": "horizontal_flip"}, None),
        ({"crs": f.UTM}, None),
        ({"crs": f.UTM, "transform": rasterio.Affine.identity()}, None),
        ({"crs": f.UTM, "transform": TRANSFORMS[0].to_gdal()}, "GDAL's order"),
        ({"crs": f.UTM, "transform": [10, 0, 0]}, "six finite numbers"),
        ({"crs": "EPSG:0", "transform": TRANSFORMS[0]}, "not a valid CRS"),
        ({"crs": {"init": f.UTM}, "transform": TRANSFORMS[0]}, "pickled"),
    ],
)
def test_native_tiles_with_unusable_georeferencing(tmp_path, keys, message):
    save_tile(tmp_path, "a", gt=TRUTH[0], pred=PRED[0], crs=f.UTM, transform=TRANSFORMS[1])
    f.write_npz(tmp_path / "b.npz", gt=TRUTH[1], pred=PRED[1], **keys)
    data = open_dataset(tmp_path)
    assert data.model().source.get_footprint("a").transform == TRANSFORMS[1][:6]
    assert data.model().source.get_footprint("b") is None
    skipped = data.skipped[tmp_path.name]
    assert message in skipped["b"] if message else not skipped


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scores": None}, "'pred' or 'scores'"),
        ({"truth": TRUTH[0]}, r"'truth' has shape \(12, 16\)"),
        ({"truth": SLOPE[:2]}, "fractions"),
        ({"truth": TRUTH[:2] + 1}, "'truth' holds 3.*'prob_classes'"),
        ({"scores": LOGITS}, "'scores' has 5 items"),
        ({"scores": LOGITS[:2, :, :6]}, r"'scores' has shape \(3, 6, 16\)"),
        ({"scores": LOGITS[:2, :2]}, "same inputs"),
        ({"layers": {"slope": SLOPE[:2]}}, "same inputs"),
        ({"tile_names": ["a", "A"]}, "unique"),
        ({"tile_names": ["a", "tile_0000"]}, "unique"),
        ({"tile_names": ["a", "../b"]}, "plain, visible file name"),
        ({"tile_names": "ab"}, "one item for each tile"),
        ({"crs": f.UTM}, "needs 'transforms'"),
    ],
)
def test_invalid_batch_writes_nothing(tmp_path, changes, message):
    batch = {"truth": TRUTH[:2], "scores": LOGITS[:2]}
    with TileWriter(tmp_path) as writer:
        writer.write_batch(**batch)
        files = read_files(tmp_path)
        with pytest.raises(InputError, match=message):
            writer.write_batch(**batch | changes)
        assert read_files(tmp_path) == files
    with pytest.raises(InputError, match="closed"):
        writer.write_batch(**batch)


def test_ambiguous_channel_axis_must_be_declared(open_batches):
    batch = {"truth": TRUTH[:, :3, :3], "scores": np.moveaxis(LOGITS[..., :3, :3], 1, -1)}
    with pytest.raises(InputError, match="channel_axis"):
        open_batches([batch])
    expected = f.count_pairs(TRUTH[:, :3, :3], PRED[:, :3, :3], CODES)
    assert f.get_matrix(open_batches([batch | {"channel_axis": -1}])) == expected


def test_logits_after_a_batch_of_probabilities_must_be_declared(tmp_path):
    truth, logits = TRUTH % 2, np.concatenate([SLOPE[:2], LOGITS[2:, 0]])
    with pytest.raises(InputError, match="score_type='logits'"):
        write_run(tmp_path, iter_batches(truth=truth, scores=logits))
    batches = iter_batches(truth=truth, scores=logits)
    data = write_run(tmp_path, batches, score_type="logits", overwrite=True)
    assert f.get_matrix(data) == f.count_pairs(truth, logits > 0, [0, 1])


def test_second_run_is_refused_or_replaces_the_whole_first_run(tmp_path):
    f.write_text(tmp_path / "checkpoint.pt", "weights")
    f.write_npz(tmp_path / "weights.npz", kernel=SLOPE)
    other_files = read_files(tmp_path)
    write_run(tmp_path, iter_batches(truth=TRUTH, scores=LOGITS), classes=[*"abc"])
    first_run = read_files(tmp_path)
    with pytest.raises(InputError, match=r"already holds 5 tile.*overwrite=True"):
        TileWriter(tmp_path)
    with pytest.raises(KeyboardInterrupt) as error, TileWriter(tmp_path, overwrite=True) as writer:
        writer.write_batch(TRUTH, TRUTH, tile_names=[*"vwxyz"])
        assert f.get_matrix(open_dataset(tmp_path)) == EXPECTED
        raise KeyboardInterrupt
    assert read_files(tmp_path) == first_run
    assert len(list((tmp_path / ".new_run").glob("*.npz"))) == 5
    assert ".new_run" in error.value.__notes__[0]
    with TileWriter(tmp_path, overwrite=True) as writer:
        with pytest.raises(InputError, match="not a tile"):
            writer.write_batch(TRUTH[:1], TRUTH[:1], tile_names=["weights"])
        writer.write_batch(TRUTH[:1], TRUTH[:1])
    assert {path.name for path in tmp_path.iterdir()} == {"tile_0000.npz", *other_files}
    assert other_files.items() < read_files(tmp_path).items()
    assert open_dataset(tmp_path).confusion().accuracy == 1


def test_concurrent_writer_is_refused(tmp_path):
    with TileWriter(tmp_path):
        for _ in range(2):
            with pytest.raises(InputError, match="another TileWriter"):
                TileWriter(tmp_path, overwrite=True)


def test_users_dataset_toml_is_applied_and_preserved(tmp_path):
    text = '# Survey of 2024\npixel_size = 30\n[classes]\n1 = "a"\n2 = "b"\n3 = "c"\n'
    path = f.write_text(tmp_path / "dataset.toml", text)
    with pytest.raises(InputError, match="another value of 'pixel_size'"):
        TileWriter(tmp_path, pixel_size=10)
    for overwrite in (False, True):
        batches = iter_batches(truth=np.where(TRUTH == 1, 2, 255), scores=LOGITS)
        data = write_run(tmp_path, batches, overwrite=overwrite, groups={"all": "*"})
        assert f.get_matrix(data)[1] == EXPECTED[1] and text in path.read_text()
    assert write_run(tmp_path, iter_batches(truth=TRUTH, pred=PRED), overwrite=True).count()
    assert path.read_text() == text


def test_parent_directorys_pred_type_does_not_apply(tmp_path):
    f.write_text(tmp_path / "dataset.toml", 'pred_type = "scores"')
    data = write_run(tmp_path / "model", iter_batches(truth=TRUTH, scores=LOGITS))
    assert f.get_matrix(data) == EXPECTED


KILL_DURING_WRITE = """
import os, sys, numpy as np, explorer
write_array, calls = np.lib.format.write_array, []
def write_or_exit(*args, **kwargs):
    calls.append(write_array(*args, **kwargs))
    if len(calls) == 5:
        os._exit(9)
np.lib.format.write_array = write_or_exit
explorer.TileWriter(sys.argv[1]).write_batch(*np.ones((2, 4, 8, 8), int))
"""


def test_killed_loop_leaves_whole_tiles_and_no_lock(tmp_path):
    command = [sys.executable, "-c", KILL_DURING_WRITE, tmp_path]
    assert subprocess.run(command, check=False).returncode == 9
    assert len(list(tmp_path.glob("*.npz"))) == 2
    data = open_dataset(tmp_path)
    assert (data.count(), data.skipped) == (128, {tmp_path.name: {}})
    write_run(tmp_path, iter_batches(truth=TRUTH, pred=PRED), overwrite=True)
    assert sorted(read_files(tmp_path)) == [f"tile_{index:04}.npz" for index in range(5)]


def test_memory_holds_one_batch(open_batches):
    def generate_batches():
        for _ in range(40):
            scores = np.tile(LOGITS[:2], (8, 8))
            reference = weakref.ref(scores)
            yield {"truth": np.tile(TRUTH[:2], (8, 8)), "scores": scores}
            del scores
        tracemalloc.reset_peak()
        sizes.append(tracemalloc.get_traced_memory()[0])
        yield {"truth": TRUTH[:1], "scores": LOGITS[:1]}
        assert reference() is None

    sizes = []
    tracemalloc.start()
    try:
        data = open_batches(generate_batches())
    finally:
        tracemalloc.stop()
    assert sizes[0] < 10 * 64 * (TRUTH[:2].nbytes + LOGITS[:2].nbytes)
    assert len(data.tiles) == 81


def test_generator_may_reuse_its_buffer_and_survives_a_refresh():
    def generate_pairs():
        buffer = np.empty_like(LOGITS[:1])
        for index in range(5):
            buffer[:] = LOGITS[index]
            yield TRUTH[index : index + 1], buffer

    data = open_dataset(pairs := generate_pairs())
    data.refresh(force=True)
    assert f.get_matrix(data) == EXPECTED
    with pytest.raises(InputError, match="already consumed"):
        open_dataset(pairs)


def test_one_generator_for_each_role():
    def split_array(values):
        return iter(np.split(values, [3]))

    models = {"net": split_array(LOGITS), "oracle": split_array(TRUTH)}
    data = open_dataset(truth=split_array(TRUTH), pred=models, layers={"slope": split_array(SLOPE)})
    mask = SLOPE > 0.5
    assert f.get_matrix(data, "net", "slope > 0.5") == f.count_pairs(TRUTH[mask], PRED[mask], CODES)
    assert data.confusion("oracle").accuracy == 1
    with pytest.raises(InputError, match="'pred' yields fewer batches"):
        open_dataset(truth=split_array(TRUTH), pred=iter([PRED[:3]]))


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (TRUTH, "Batch 1: expected a .truth, pred. pair"),
        ({"truth": TRUTH}, "'pred' or 'scores'"),
        ({"truth": TRUTH, "score": LOGITS}, "Unknown key 'score'. Nearest: scores"),
    ],
)
def test_invalid_generator_items(batch, message):
    with pytest.raises(InputError, match=message):
        open_dataset(iter([(TRUTH, PRED), batch]))


@pytest.mark.parametrize("first_code", [0, 1])
def test_planes_are_not_shifted_when_the_truth_lacks_a_class(tmp_path, first_code):
    truth = np.random.default_rng(0).integers(1, 4, (2, 8, 8))  # four classes, from 0 or from 1
    scores = np.moveaxis(np.eye(4)[truth - first_code], -1, 1)
    options = {}
    if first_code == 1:
        with TileWriter(tmp_path) as writer, pytest.raises(InputError, match="1,2,3,4, which"):
            writer.write_batch(truth, scores=scores)
        options = {"prob_classes": [1, 2, 3, 4]}
    with TileWriter(tmp_path, **options) as writer:
        writer.write_batch(truth, scores=scores)
    assert open_dataset(tmp_path).confusion().accuracy == 1


def test_save_tile_stores_masked_imagery_as_nan(tmp_path):
    spectral, labels = np.ma.masked_equal([[[[0.25, -9999]]]], -9999), [[0, 1]]
    path = save_tile(tmp_path, "a", gt=labels, pred=labels, spectral=spectral)
    with np.load(path) as arrays:
        np.testing.assert_array_equal(arrays["spectral"].ravel(), [0.25, np.nan])
