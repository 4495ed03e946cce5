import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from explorer.baselines import cnn
from explorer.core.errors import InputError

NOISE = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)


def write_classes(root, **counts):
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        for index in range(count):
            Image.fromarray(NOISE + np.uint8(index)).save(root / name / f"{index}.PNG")
    return root


def test_split_is_stratified_and_seeded():
    labels = np.repeat([0, 1, 2], [3000, 2000, 3])
    splits = cnn.split(labels, seed=1)
    counts = [
        [
            int(((splits == split_name) & (labels == label)).sum())
            for split_name in ("train", "validation", "test")
        ]
        for label in range(3)
    ]
    assert counts == [[2100, 450, 450], [1400, 300, 300], [1, 1, 1]]
    assert (splits == cnn.split(labels, seed=1)).all()
    assert (splits != cnn.split(labels, seed=2)).any()


def test_duplicate_image_is_skipped(tmp_path):
    write_classes(tmp_path, a=3, b=3)
    Image.fromarray(NOISE).save(tmp_path / "b" / "again.bmp")
    messages = []
    patches = cnn.load_patches(tmp_path, 16, messages.append)
    assert (len(patches.paths), patches.skipped) == (6, ["b/again.bmp"])
    assert messages == ["Left out as exact copies of other images: b/again.bmp."]


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (np.dstack([NOISE, np.full((16, 16), 128, np.uint8)]), NOISE),
        (NOISE[..., 0], NOISE[..., [0, 0, 0]]),
        (NOISE[..., :2], NOISE[..., [0, 0, 0]]),
        (NOISE[..., 0].astype(np.uint16) * 257, NOISE[..., [0, 0, 0]]),
    ],
    ids=["alpha", "grey", "grey with alpha", "16-bit grey"],
)
def test_image_modes_are_converted_to_rgb(tmp_path, pixels, expected):
    Image.fromarray(pixels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(cnn.read_image(tmp_path / "a.png", 16), expected)


def test_float_image_is_rejected(tmp_path):
    Image.fromarray(np.full((8, 8), 0.4, np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"a\.tif.*8-bit"):
        cnn.read_image(tmp_path / "a.tif", 8)


def test_unreadable_images_are_reported_and_skipped(tmp_path):
    write_classes(tmp_path, a=3, b=4)
    (tmp_path / "a" / "empty.jpg").touch()
    (tmp_path / "a" / "cut.png").write_bytes((tmp_path / "a" / "0.PNG").read_bytes()[:200])
    (tmp_path / "a" / "._0.PNG").touch()
    (tmp_path / "b" / "notes.txt").touch()
    (tmp_path / "__MACOSX").mkdir()
    messages = []
    patches = cnn.load_patches(tmp_path, 16, messages.append)
    assert patches.skipped == ["a/cut.png", "a/empty.jpg"]
    assert all(name in " ".join(messages) for name in ("cut.png", "empty.jpg", "notes.txt"))
    assert patches.labels.tolist() == [0, 0, 0, 1, 1, 1, 1]
    np.testing.assert_array_equal(patches.pixels[3], NOISE)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({}, "not a directory"),
        ({".": 3}, "one subdirectory of images per class"),
        ({"a": 3, "b": 0}, "b: this class has no images"),
        ({"a": 3, "b": 2}, "b: this class has 2 distinct readable images"),
        ({"all/a": 3, "all/b": 3}, "Did you mean .*all"),
        ({"train/a": 3, "test/a": 3}, "test: has subdirectories"),
    ],
)
def test_invalid_layout_raises_and_writes_nothing(tmp_path, counts, message):
    with pytest.raises(InputError, match=message):
        cnn.train(write_classes(tmp_path / "images", **counts), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "options", [{"epochs": 0}, {"seed": 1.0}, {"learning_rate": np.nan}, {"precision": "x"}]
)
def test_invalid_setting_is_named_in_error(options):
    with pytest.raises(InputError, match=next(iter(options))):
        cnn.Settings(**options)


def test_package_import_does_not_import_keras():
    code = "import sys, explorer.baselines.cnn; print({'keras', 'tensorflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
