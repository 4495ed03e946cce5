"""Invalid input gives a message that names the file and the cause, without a traceback."""

import numpy as np
import pytest
from support.oracle import compute_expected_matrix, make_random_tile, read_pixels, write_tiles


def make_tile(**changes):
    arrays = make_random_tile(np.random.default_rng(0)) | changes
    return {key: value for key, value in arrays.items() if value is not None}


def write_truncated_tile(path):
    np.savez(path, **make_tile())
    path.write_bytes(path.read_bytes()[:3000])


def write_tile_with_flipped_bit(path):
    np.savez(path, **make_tile())
    content = bytearray(path.read_bytes())
    content[400] ^= 1
    path.write_bytes(content)


INVALID_TILE_WRITERS = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": write_truncated_tile,
    "checksum": write_tile_with_flipped_bit,
    "not an .npz": lambda path: path.write_text("gt,pred\n1,1\n"),
    "'gt'": lambda path: np.savez(path, **make_tile(gt=None)),
    "shape": lambda path: np.savez(path, **make_tile(pred=np.zeros((3, 3), int))),
    "pickled": lambda path: np.savez(path, **make_tile(gt=np.array([{"a": 1}], object))),
    "fractions": lambda path: np.savez(path, **make_tile(pred=np.full((24, 20), 0.5))),
    "255 classes": lambda path: np.savez(path, **make_tile(gt=np.arange(480).reshape(24, 20))),
}


@pytest.mark.parametrize("cause", INVALID_TILE_WRITERS)
def test_single_invalid_tile_is_an_error(run_cli, tmp_path, cause):
    INVALID_TILE_WRITERS[cause](tmp_path / "bad.npz")
    result = run_cli("metrics", tmp_path)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "bad.npz" in result.stderr and cause in result.stderr


@pytest.mark.parametrize("cause", INVALID_TILE_WRITERS)
def test_invalid_tile_among_valid_tiles_is_skipped_and_reported(run_cli, tmp_path, cause):
    expected = compute_expected_matrix(read_pixels(write_tiles(tmp_path / "model")), range(4))
    INVALID_TILE_WRITERS[cause](tmp_path / "model" / "bad.npz")
    for _ in ("cold", "cached"):
        result = run_cli("metrics", tmp_path, "--json")
        metrics = result.json["models"]["model"]
        assert metrics["matrix"] == expected.tolist()
        assert [entry["tile"] for entry in metrics["skipped"]] == ["bad"]
        assert (
            cause in metrics["skipped"][0]["reason"] and "1 tile of model left out" in result.stderr
        )


def test_dataset_without_labelled_pixels_is_an_error(run_cli, tmp_path):
    np.savez(tmp_path / "a.npz", **make_tile(gt=np.full((24, 20), -1)))
    result = run_cli("metrics", tmp_path)
    assert (
        result.exit_code == 2
        and "no labelled pixels" in result.stderr
        and str(tmp_path) in result.stderr
    )


def test_corrupt_imagery_is_missing_and_reported(run_cli, tmp_path):
    directory = write_tiles(tmp_path / "model", 2)
    content = bytearray((directory / "tile_001.npz").read_bytes())
    content[len(content) // 2] ^= 1
    pixels = read_pixels(directory)
    (directory / "tile_001.npz").write_bytes(content)
    result = run_cli("metrics", directory, "--where", "red >= 0", "--json")
    expected = np.sum((pixels["red"] >= 0) & (pixels["tile"] == "tile_000"))
    assert np.sum(result.json["models"]["model"]["matrix"]) == expected
    assert any("tile_001.npz" in note for note in result.json["notes"])


def test_unrelated_files_are_ignored_and_data_directory_is_unchanged(run_cli, tmp_path):
    directory = write_tiles(tmp_path / "model")
    for name in (".DS_Store", "._tile_000.npz", "notes.txt"):
        (directory / name).write_bytes(b"\0\5\x16\7")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert run_cli("index", tmp_path, "--feature", "ndvi").exit_code == 0
    assert run_cli("metrics", tmp_path, "--json").json["notes"] == []
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--where", "ndvvi > 0"], "Nearest: ndvi"),
        (["--by", "cloud"], "'cloud'"),
        (["--model", "x"], "Unknown model 'x'"),
    ],
)
def test_unknown_name_is_an_error(run_cli, tmp_path, arguments, message):
    result = run_cli("metrics", write_tiles(tmp_path / "model"), *arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_control_characters_in_names_are_escaped(run_cli, tmp_path):
    write_tiles(tmp_path / "[bold]\x1b[31mred")
    assert "[bold]\\x1b[31mred" in run_cli("metrics", tmp_path).stdout
