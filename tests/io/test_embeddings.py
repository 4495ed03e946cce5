import subprocess
import sys
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.metrics import adjusted_rand_score
from support.views import render_texts

import explorer
from explorer.core.errors import InputError
from explorer.state import State
from explorer.views.tile.similar import SimilarSamples

NAMES = [f"images/{index}.jpg" for index in range(60)]
GROUPS = np.arange(60) % 3
VECTORS = np.random.default_rng(0).normal(size=(60, 8)) + 20 * np.eye(8)[GROUPS] * [3, 2, *[1] * 6]
POINTS = VECTORS[:, :2].astype(np.float32)
TABLE = pd.DataFrame({"path": NAMES, "label": GROUPS, "pred": np.roll(GROUPS, 3)})
LABELS = np.arange(2 * 32 * 48).reshape(2, 32, 48) % 2


def read_values(data, name, model=None):
    engine = data.model(model)
    return np.squeeze([engine.tile_reader.read_feature_values(tile, name) for tile in engine.tiles])


def write_points(directory, form):
    """Store `POINTS` in reverse order, so that matching by position would be wrong."""
    names, points = NAMES[::-1], POINTS[::-1]
    frame = pd.DataFrame({"path": names, "label": 7, "x": points[:, 0], "y": points[:, 1]})
    frame.to_csv(directory / "table.csv")
    frame.to_csv(directory / "semicolon.csv", sep=";", decimal=",", index=False)
    pd.DataFrame({"tile": names, "vector": list(points)}).to_parquet(directory / "lists.parquet")
    np.savez(directory / "names.npz", names=names, embeddings=points)
    np.savez(directory / "keys.npz", **dict(zip(names, points, strict=True)))
    return {
        "frame": frame,
        "index": pd.DataFrame(points, index=names),
        "dict": dict(zip(names, points, strict=True)),
        "xarray": xr.DataArray(points, {"image": names}, ("image", "dimension")),
        "array": POINTS,
        "pooled": POINTS[..., None, None],
    }.get(form, directory / form)


@pytest.mark.parametrize(
    "form",
    [
        *("frame", "index", "dict", "xarray", "array", "pooled"),
        *("table.csv", "semicolon.csv", "lists.parquet", "names.npz", "keys.npz"),
    ],
)
def test_two_dimensional_vectors_are_matched_and_unchanged(tmp_path, form):
    data = explorer.open_dataset(TABLE, embeddings=write_points(tmp_path, form))
    np.testing.assert_array_equal(read_values(data, "embedding_x"), POINTS[:, 0])
    assert data.count(where="embedding_y > 1") == (POINTS[:, 1] > 1).sum()


def test_projection_equals_svd_and_clusters_do_not_mix_groups():
    data = explorer.open_dataset(TABLE, embeddings=VECTORS)
    left, singular_values, _ = np.linalg.svd(VECTORS - VECTORS.mean(axis=0), full_matrices=False)
    for index, name in enumerate(["embedding_x", "embedding_y"]):
        expected = np.abs(left[:, index] * singular_values[index])
        np.testing.assert_allclose(np.abs(read_values(data, name)), expected, atol=1e-4)
    counts = data.count(by=["embedding_cluster", "truth"]).values
    assert counts.max(axis=1).sum() == 60
    assert adjusted_rand_score(GROUPS, read_values(data, "embedding_cluster")) > 0.6
    assert State(data).get_snapshot().scatter_features == ("embedding_x", "embedding_y")


@pytest.mark.parametrize("grid_shape", [(1, 1), (2, 3), (32, 48)])
@pytest.mark.parametrize("is_channels_first", [False, True])
@pytest.mark.parametrize("tile_size", [None, 20])
def test_grids_are_stretched_over_scenes(grid_shape, is_channels_first, tile_size):
    grids = np.random.default_rng(0).random((2, *grid_shape, 2), np.float32)
    vectors = np.moveaxis(grids, 3, 1) if is_channels_first else grids
    data = explorer.open_dataset(truth=LABELS, pred=LABELS, embeddings=vectors, tile_size=tile_size)
    expected = grids[..., 1].repeat(32 // grid_shape[0], 1).repeat(48 // grid_shape[1], 2)
    engine = data.model()
    for tile in data.tiles:
        location = engine.source.locate_tile(tile)
        actual = engine.tile_reader.read_feature_values(tile, "embedding_y")
        window = expected[int(location.scene[-1]), location.offset[0] :, location.offset[1] :]
        np.testing.assert_array_equal(actual, window[: actual.shape[0], : actual.shape[1]])


def test_missing_vectors_have_no_value_and_a_note():
    vectors = dict(zip(NAMES[1:], VECTORS[1:], strict=True))
    vectors |= {NAMES[1]: np.full(8, np.nan), "other.jpg": VECTORS[0]}
    data = explorer.open_dataset(TABLE, embeddings=vectors)
    assert np.flatnonzero(np.isnan(read_values(data, "embedding_cluster"))).tolist() == [0, 1]
    assert "match no image: 1 (other.jpg)" in " ".join(data.notes)
    assert "without a vector: 1 (images/0.jpg)" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("vectors", "cause"),
    [
        (VECTORS[:59], r"shape \(59, 8\), but the data has 60 images"),
        (VECTORS[:, 0], r"shape \(60,\)"),
        (VECTORS[:, :1], "have length 1"),
        (VECTORS.reshape(60, 2, 4), r"one image has shape \(2, 4\)"),
        (VECTORS.astype(str), "not numbers"),
        ({"a.jpg": [1, 2]}, "no name matches the data"),
        ({NAMES[0]: [1, 2], NAMES[1]: [1, 2, 3]}, "differ in length: 2 and 3"),
        (pd.DataFrame(VECTORS, index=[NAMES[0], *NAMES[:-1]]), "has 2 entries"),
        (pd.DataFrame(VECTORS).iloc[::-1], "no name matches the data"),
        ({"modle": "vectors.npy"}, "modle"),
        ("absent.npy", "absent.npy, which does not exist"),
    ],
)
def test_invalid_image_vectors_name_the_cause(vectors, cause):
    with pytest.raises(InputError, match=cause):
        explorer.open_dataset(TABLE, embeddings=vectors)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((2, 9, 4, 9), "does not fit its 16 × 16"), ((2, 4, 4, 4), "could both be the dimensions")],
)
def test_invalid_grids_name_the_cause(shape, cause):
    labels = LABELS[:, :16, :16]
    with pytest.raises(InputError, match=cause):
        explorer.open_dataset(truth=labels, pred=labels, embeddings=np.ones(shape))


def write_tiles(directory, models):
    for model in models:
        (directory / model).mkdir()
        for name, labels in zip("ab", LABELS, strict=True):
            np.savez(directory / model / f"{name}.npz", gt=labels, pred=labels)


def test_tile_files_are_never_matched_by_position(tmp_path):
    write_tiles(tmp_path, ["net"])
    with pytest.raises(InputError, match="has no names, but the tiles are identified by name"):
        explorer.open_dataset(tmp_path, embeddings=POINTS[:2])


def test_each_model_has_its_own_vectors_and_edits_are_detected(tmp_path, run_cli):
    write_tiles(tmp_path, ["new", "old", "plain"])
    np.savez(tmp_path / "new" / "vectors.npz", a=[1, 2], b=[3, 4])
    (tmp_path / "vectors").mkdir()
    for name, value in zip("ab", (5, 6), strict=True):
        np.save(tmp_path / "vectors" / f"{name}.npy", np.full((2, 4, 6), value))
    (tmp_path / "dataset.toml").write_text("[embeddings]\nnew = 'new/vectors.npz'\nold = 'vectors'")
    data = explorer.open_dataset(tmp_path)
    assert data.tiles == ["a", "b"] and not any(data.skipped.values())
    assert data.count([], "new", "embedding_x >= 3") == LABELS[0].size
    assert data.count([], "old", "embedding_x >= 3") == LABELS.size
    with pytest.raises(InputError, match="has no embeddings"):
        data.count([], "plain", "embedding_x >= 3")
    np.savez(tmp_path / "new" / "vectors.npz", a=[7, 2], b=[3, 4])
    assert data.count([], "new", "embedding_x >= 3") == LABELS.size
    result = run_cli("inspect", tmp_path, "--embeddings", f"plain={tmp_path / 'vectors'}")
    assert "2 dimensions for each cell of a 4 × 6 grid" in result.stdout
    assert "vectors.npz" in run_cli("inspect", tmp_path, "--toml").stdout


def test_findings_search_embeddings_and_keep_label_errors_unexplained():
    rng = np.random.default_rng(0)
    truth, is_hard = rng.integers(2, size=600), rng.random(600) < 0.2
    vectors = rng.normal(size=(600, 6)) + 9 * is_hard[:, None]
    pred = np.where(is_hard & (rng.random(600) < 0.8), 1 - truth, truth)
    data = explorer.open_dataset(truth=truth, pred={"a": pred, "b": pred}, embeddings=vectors)
    best = data.findings("a").iloc[0]
    assert best["significant"] and best["where"].startswith("embedding_")
    assert not data.suspected_label_errors().regions["explained_by"].any()


def test_similar_images_equal_brute_force_in_a_new_process(tmp_path):
    TABLE.to_csv(tmp_path / "net.csv")
    np.save(tmp_path / "vectors.npy", VECTORS)
    data = explorer.open_dataset(tmp_path / "net.csv", embeddings=tmp_path / "vectors.npy")
    where = data.select_similar(NAMES[4], count=7)
    expected = np.sort(np.linalg.norm(VECTORS - VECTORS[4], axis=1).argsort()[:7])
    assert np.flatnonzero(data.count("tile", where=where).sel(tile=NAMES)).tolist() == [*expected]
    script = (
        "import explorer, sys; data = explorer.open_dataset('net.csv', embeddings='vectors.npy');"
        "print(data.count('embedding_cluster', where=sys.argv[1]).values)"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LCEXPLORE_CACHE", str(tmp_path / "cache"))
        output = subprocess.check_output([sys.executable, "-c", script, str(where)], cwd=tmp_path)
    assert output.decode().strip() == str(data.count("embedding_cluster", where=where).values)
    with pytest.raises(InputError, match="a vector that this model does not have"):
        explorer.open_dataset(TABLE, embeddings=VECTORS + 1).count(where=where)


def test_similar_patches_survive_in_a_link():
    grids = np.random.default_rng(0).random((2, 4, 6, 5))
    data, reopened = (
        explorer.open_dataset(truth=LABELS, pred=LABELS, embeddings=grids) for _ in range(2)
    )
    view = SimilarSamples(State(data, tile="tile_0001"), neighbour_count=3)
    assert render_texts(view) == ["Click any pixel above."]
    view.state.pixel = ("tile_0001", 9, 47)
    view.on_action("similar")
    assert "192 pixels selected" in " ".join(render_texts(view))
    state = State(reopened)
    state.restore_from_query(dict(parse_qsl(view.state.to_query_string())))
    distances = np.linalg.norm(grids - grids[1, 1, 5], axis=3)
    expected = (distances <= np.sort(distances, axis=None)[2]).repeat(8, 1).repeat(8, 2)
    np.testing.assert_array_equal(
        [reopened.mask(t, where=state.where) for t in data.tiles], expected
    )
