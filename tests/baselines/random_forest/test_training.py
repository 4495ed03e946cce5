import json
import shutil

import numpy as np
import pytest
from support.fields import CODES, TILE_SIZE, make_field_tile, write_fields

import explorer
from explorer.baselines.random_forest import fitting
from explorer.baselines.random_forest.folds import plan_folds
from explorer.baselines.random_forest.prediction import predict_tiles
from explorer.baselines.random_forest.settings import METHODS, ForestSettings
from explorer.baselines.random_forest.training import train
from explorer.core.errors import InputError
from explorer.core.progress import use_progress_callback

FAST_OPTIONS = {"trees": 6, "samples": 600}
CLASSES_TOML = '[classes]\n1 = "Forest"\n4 = "Crop"\n9 = "Bare"\n'


def load_arrays(directory, key, tile_count=4):
    return np.array([np.load(directory / f"t{index}.npz")[key] for index in range(tile_count)])


@pytest.fixture(scope="module")
def training_results(tmp_path_factory):
    root = write_fields(tmp_path_factory.mktemp("fields") / "data")
    (root / "dataset.toml").write_text(CLASSES_TOML)
    return {
        method: train(method, root / "mine", root / method, **FAST_OPTIONS) for method in METHODS
    }


@pytest.mark.parametrize("method", METHODS)
def test_output_directory_reproduces_reported_scores(training_results, method, tmp_path):
    result = training_results[method]
    data = explorer.open_dataset(shutil.copytree(result.directory, tmp_path / "alone" / method))
    assert (data.models, data.legend.names) == ([method], ("Forest", "Crop", "Bare"))
    assert {"confidence", "ndvi", "cloud_fraction"} <= set(data.features)
    np.testing.assert_array_equal(data.confusion().matrix, result.spatial_matrices[-1])
    assert result.spatial_matrices[-1, :, -1].sum() == 4 * 2  # the pixels without imagery
    prob, pred = (
        load_arrays(result.directory, "prob")[:, :, 1:],
        load_arrays(result.directory, "pred")[:, 1:],
    )
    np.testing.assert_allclose(prob.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(CODES[prob.argmax(axis=1)], pred)
    scores = json.loads((result.directory / "model/scores.json").read_text())["iterations"]
    saved_accuracies = [iteration["spatial"]["accuracy"] for iteration in scores]
    assert saved_accuracies == list(result.scores().spatial_accuracy)


def test_output_directories_open_with_source_model(training_results):
    data = explorer.open_dataset(training_results["forest"].directory.parent)
    assert set(data.models) == {"mine", *METHODS}
    assert data.notes == []


def test_context_improves_accuracy_on_noisy_pixels(training_results):
    assert training_results["forest"].accuracy > 0.6
    assert training_results["obia"].accuracy > training_results["forest"].accuracy + 0.04
    assert training_results["autocontext"].accuracy > training_results["forest"].accuracy + 0.04


def test_autocontext_starts_from_forest_and_saves_every_iteration(training_results):
    result = training_results["autocontext"]
    np.testing.assert_array_equal(
        result.spatial_matrices[0], training_results["forest"].spatial_matrices[0]
    )
    assert len(result.scores()) == len(list(result.directory.glob("model/forests/*"))) == 4
    segments = load_arrays(result.directory / "model/segments", "segments")
    assert segments.shape == (4, TILE_SIZE, TILE_SIZE)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("split", [{"folds": 2}, {"block_size": 12, "buffer": 2, "folds": 3}])
def test_held_out_labels_do_not_affect_predictions(method, split, tmp_path):
    first = explorer.open_dataset(write_fields(tmp_path / "first"))
    folds = plan_folds(first.model(), ForestSettings(method, **split))
    shape = TILE_SIZE, TILE_SIZE
    held_out_mask = np.array([folds.get_fold_indices(tile, shape) == 0 for tile in first.tiles])

    def randomize_labels(index, arrays):
        """Randomize fold 0 and its buffer, including unlabelled pixels and a new class."""
        excluded_mask = ~folds.get_training_mask(f"t{index}", shape, 0)
        arrays["gt"][excluded_mask] = np.random.default_rng(0).choice(
            [-1, *CODES, 20], excluded_mask.sum()
        )

    original = train(method, first, tmp_path / "one", **split, **FAST_OPTIONS).directory
    second = write_fields(tmp_path / "second", modify_arrays=randomize_labels)
    modified = train(method, second, tmp_path / "other", **split, **FAST_OPTIONS).directory
    np.testing.assert_array_equal(
        load_arrays(original, "pred")[held_out_mask], load_arrays(modified, "pred")[held_out_mask]
    )
    before, after = (
        np.moveaxis(load_arrays(path, "prob"), 1, -1)[..., :3] for path in (original, modified)
    )
    np.testing.assert_array_equal(before[held_out_mask], after[held_out_mask])
    assert (
        load_arrays(original, "pred")[~held_out_mask]
        != load_arrays(modified, "pred")[~held_out_mask]
    ).any()


def test_random_split_inflates_accuracy_of_location_features(tmp_path):
    def encode_tile_index(index, arrays):
        arrays["spectral"] = np.full_like(arrays["spectral"], index / 10)
        arrays["gt"][:] = CODES[index % 2]

    result = train(
        "forest", write_fields(tmp_path / "d", 4, encode_tile_index), tmp_path / "o", **FAST_OPTIONS
    )
    assert result.accuracy < 0.5
    assert result.inflation > 0.45
    assert result.random_matrices.sum() == pytest.approx(result.spatial_matrices.sum() / 4, rel=0.1)


def test_result_depends_on_seed_but_not_on_cloudy_values(training_results, tmp_path):
    def change_cloudy_values(_, arrays):
        arrays["spectral"][:, arrays["clarity"]] += 123

    root, expected = (
        write_fields(tmp_path / "d", 4, change_cloudy_values),
        training_results["autocontext"].directory,
    )
    tasks = []
    with use_progress_callback(lambda task, done, total: tasks.append(task)):
        same = train("autocontext", root, tmp_path / "same", **FAST_OPTIONS).directory
    np.testing.assert_array_equal(load_arrays(same, "prob"), load_arrays(expected, "prob"))
    assert {"Growing forests", "Predicting"} <= set(tasks)
    other = train("forest", root, tmp_path / "other", seed=1, **FAST_OPTIONS)
    assert (other.spatial_matrices != training_results["forest"].spatial_matrices).any()


def test_autocontext_improves_accuracy_under_memory_limit(training_results, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_MAX_CONTEXT_BYTES", 200_000)
    settings = ForestSettings("autocontext")
    assert 4 < fitting.compute_voters_per_segment(settings, 40, 4 * TILE_SIZE**2, 4) < 50
    result = train("autocontext", write_fields(tmp_path / "d"), tmp_path / "out", **FAST_OPTIONS)
    assert result.accuracy > training_results["forest"].accuracy + 0.04


@pytest.mark.parametrize(
    ("tile_count", "modify_arrays", "options", "message"),
    [
        (2, lambda _, arrays: arrays.pop("spectral"), {}, "has no spectral bands"),
        (2, lambda _, arrays: arrays["spectral"].fill(np.nan), {}, "no labelled pixel has band"),
        (2, lambda _, arrays: arrays["gt"].fill(4), {}, "at least two classes"),
        (1, None, {}, r"1 tile\(s\) are too few for 2 folds.*--block-size"),
        (3, None, {"folds": 5}, "too few for 5 folds. Use --folds 3"),
        (2, None, {"split": "groups"}, "declares no tile groups"),
        (2, None, {"split": "blocks"}, "need --block-size"),
        (1, None, {"block_size": 18, "buffer": 18}, "no labelled pixel left to train on"),
        (2, None, {"trees": 0}, "--trees must be"),
        (2, None, {"iterations": 2}, "--iterations does not apply to forest"),
    ],
)
def test_invalid_input_raises_and_writes_nothing(
    tile_count, modify_arrays, options, message, tmp_path
):
    root = write_fields(tmp_path / "data", tile_count, modify_arrays or (lambda *_: None))
    with pytest.raises(InputError, match=message):
        train("forest", root, tmp_path / "out", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_unknown_keyword_is_rejected(tmp_path):
    with pytest.raises(TypeError, match="Did you mean 'trees'"):
        train("forest", tmp_path, tmp_path / "out", tres=5)


def test_tile_without_bands_is_skipped_and_reported(tmp_path):
    root = write_fields(tmp_path / "d", 4, lambda index, arrays: index or arrays.pop("spectral"))
    result = train("forest", root, tmp_path / "out", **FAST_OPTIONS)
    assert "t0.npz: has no spectral bands" in result.notes[0]
    assert explorer.open_dataset(result.directory).tiles == ["t1", "t2", "t3"]


def test_source_directory_is_rejected_as_output(training_results):
    source_directory = training_results["forest"].directory.parent / "mine"
    for output_directory, message in (
        (source_directory, "already exists"),
        (source_directory / "new", "is inside the directory"),
    ):
        with pytest.raises(InputError, match=message):
            train("forest", source_directory, output_directory)
    assert len(list(source_directory.iterdir())) == 4


def write_unlabelled_tile(directory, **changes):
    arrays = make_field_tile(99) | {"gt": None, "pred": None} | changes
    directory.mkdir(exist_ok=True)
    np.savez(
        directory / "t0.npz", **{key: array for key, array in arrays.items() if array is not None}
    )
    return directory / "t0.npz"


@pytest.mark.parametrize("method", METHODS)
def test_saved_model_classifies_unlabelled_tiles(training_results, method, tmp_path):
    output_directory = predict_tiles(
        training_results[method].directory,
        [write_unlabelled_tile(tmp_path / "new")],
        tmp_path / "out",
    )
    agreement = (load_arrays(output_directory, "pred", 1) == make_field_tile(99)["gt"]).mean()
    assert agreement > training_results[method].accuracy - 0.08
    assert (load_arrays(output_directory, "gt", 1) == -1).all()


def test_prediction_applies_input_scale_and_preserves_labels(training_results, tmp_path):
    model, tile = training_results["forest"].directory, make_field_tile(99)
    plain = predict_tiles(model, [write_unlabelled_tile(tmp_path / "plain")], tmp_path / "a")
    write_unlabelled_tile(tmp_path / "numbers", spectral=tile["spectral"] * 4096, gt=tile["gt"])
    with pytest.raises(InputError, match="Set 'scale'"):
        predict_tiles(model, [tmp_path / "numbers"], tmp_path / "b")
    (tmp_path / "numbers/dataset.toml").write_text(f"scale = {1 / 4096}")
    scaled = predict_tiles(model, [tmp_path / "numbers"], tmp_path / "b")
    np.testing.assert_array_equal(load_arrays(scaled, "prob", 1), load_arrays(plain, "prob", 1))
    assert explorer.open_dataset(scaled).confusion().accuracy > 0.6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spectral": None}, "'spectral' is missing"),
        ({"spectral": np.ones((4, 3, TILE_SIZE, TILE_SIZE))}, r"needs 6 band\(s\) \(blue, green"),
        ({"clarity": None}, "needs 'clarity'"),
        ({"clarity": np.zeros((3, 5, 5))}, "'clarity' has shape"),
    ],
)
def test_incompatible_tile_is_rejected(training_results, changes, message, tmp_path):
    with pytest.raises(InputError, match=rf"t0\.npz: .*{message}"):
        predict_tiles(
            training_results["obia"].directory,
            [write_unlabelled_tile(tmp_path, **changes)],
            tmp_path / "out",
        )


@pytest.mark.parametrize(
    ("modify_text", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "format version 2"),
        (lambda text: text[:200], "is damaged"),
        (lambda text: text.replace('"forest"', '"os.system"'), "is damaged.*Unknown method"),
        (lambda text: text.replace('"trees"', '"tres"'), r"is damaged.*settings\.tres"),
        (lambda text: text.replace('"magnitude"', '"size"'), "magnitude: Field required"),
        (lambda text: text.replace('"gaps": []', '"gaps": [3]'), "indices into 3 dates"),
        (lambda text: text.replace('"Forest",', ""), "classes: .*same non-zero length"),
        (lambda text: "[]", "is damaged.*top level"),
        (lambda text: text.replace('"red"', '"b4"', 1), "do not match"),
    ],
)
def test_newer_or_invalid_description_is_rejected(training_results, modify_text, message, tmp_path):
    path = (
        shutil.copytree(training_results["forest"].directory, tmp_path / "copy")
        / "model/model.json"
    )
    path.write_text(modify_text(path.read_text()))
    with pytest.raises(InputError, match=rf"model\.json: .*{message}"):
        predict_tiles(
            tmp_path / "copy", [write_unlabelled_tile(tmp_path / "new")], tmp_path / "out"
        )


def test_autocontext_gains_four_points_on_north_carolina(shared_data_directory, tmp_path):
    data = shared_data_directory / "north-carolina-landsat" / "data"
    context = train("autocontext", data, tmp_path / "out")
    # Iteration 0 is identical to the per-pixel forest, as tested above.
    forest = context.scores().spatial_accuracy[0]
    assert forest > 0.62
    assert context.accuracy - forest >= 0.04
    assert context.inflation > 0
