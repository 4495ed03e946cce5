import json
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import rasterio
from PIL import ExifTags, Image

from explorer.baselines import cnn
from explorer.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
REFLECTANCE = np.random.default_rng(0).integers(3072, size=(16, 16, 3), dtype=np.uint16)
RGB_OPTIONS = {"photometric": "RGB"}


def write_image(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    planes = np.moveaxis(np.atleast_3d(values), -1, 0)
    shape = dict(zip(("count", "height", "width"), planes.shape, strict=True))
    with rasterio.open(path, "w", dtype="uint16", **shape, **options) as file:
        file.write(planes)
    return path


@pytest.mark.parametrize(
    ("suffix", "bands", "options"),
    [
        ("png", [0, 1, 2], {}),
        ("png", [0], {}),
        ("tif", [0], {}),
        ("tif", [0, 1, 2], RGB_OPTIONS),
        ("tif", [0, 1, 2], RGB_OPTIONS | {"compress": "deflate"}),
        ("tif", [0, 1, 2], RGB_OPTIONS | {"compress": "deflate", "interleave": "band"}),
        ("tif", [0, 1, 2], RGB_OPTIONS | {"interleave": "band"}),
    ],
)
def test_images_share_white_level_and_use_low_byte(tmp_path, suffix, bands, options):
    images = [REFLECTANCE[..., bands] // divisor for divisor in range(1, 7)]
    for index, values in enumerate(images):
        write_image(tmp_path / "ab"[index // 3] / f"{index}.{suffix}", values, **options)
    patches = cnn.load_patches(tmp_path, 16)
    assert patches.white == 3071
    expected = np.broadcast_to(np.array(images) // 12, patches.pixels.shape)
    np.testing.assert_array_equal(patches.pixels, expected)


def test_tiff_without_colour_tags_is_rejected(tmp_path):
    with pytest.raises(InputError, match="tagged as RGB"):
        cnn.read_image(write_image(tmp_path / "a.tif", REFLECTANCE), 16)


def test_stretched_images_use_full_range(tmp_path):
    for index in range(6):
        write_image(tmp_path / "ab"[index // 3] / f"{index}.png", (REFLECTANCE // 16 + index) * 257)
    np.testing.assert_array_equal(cnn.load_patches(tmp_path, 16).pixels[0], REFLECTANCE // 16)


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.fromarray(REFLECTANCE[..., 0]).save(tmp_path / "a.png", exif=exif)
    pixels = cnn.read_image(tmp_path / "a.png", 16, white=3071)
    np.testing.assert_array_equal(pixels[..., 0], REFLECTANCE[::-1, ::-1, 0] // 12)


def test_reflectance_model_predicts_with_stored_white_level(
    run_cli, image_directory, fast_settings, tmp_path
):
    for path in image_directory.glob("*/*_?.jpg"):
        with Image.open(path) as image:
            raw = np.asarray(image).astype(np.uint16) * 11
        write_image(tmp_path / "raw" / path.parent.name / f"{path.stem}.png", raw)
    run = cnn.train(
        tmp_path / "raw", tmp_path / "run", replace(fast_settings, epochs=2, image_size=8)
    )
    classifier, table = cnn.load(run.directory), pd.read_csv(run.directory / "predictions.csv")
    assert 2000 < classifier.white == run.record["white"] < 3000
    assert classifier.read_image(BytesIO(Path(table.path[0]).read_bytes())).mean() > 40
    predictions = run_cli("predict", run.directory, *table.path, "--json").json["images"]
    probabilities = [image["probabilities"]["River"] for image in predictions]
    np.testing.assert_allclose(probabilities, table.prob_River, atol=1e-5)


def test_8_bit_model_rejects_raw_reflectance(classifier, tmp_path):
    with pytest.raises(InputError, match=r"raw\.png.*unstretched"):
        classifier.predict(write_image(tmp_path / "raw.png", REFLECTANCE))


def test_version_1_model_uses_high_byte(trained_run, classifier, tmp_path):
    with (
        ZipFile(trained_run.directory / "model.keras") as source_archive,
        ZipFile(tmp_path / "m.keras", "w") as version_1_archive,
    ):
        description = {"version": 1, "classes": classifier.classes, "image_size": 32}
        contents = {name: source_archive.read(name) for name in source_archive.namelist()}
        for name, content in (
            contents | {"assets/lcexplore.json": json.dumps(description)}
        ).items():
            version_1_archive.writestr(name, content)
    Image.fromarray((REFLECTANCE >> 8).astype(np.uint8)).save(tmp_path / "high.png")
    version_1_classifier, raw = (
        cnn.load(tmp_path / "m.keras"),
        write_image(tmp_path / "raw.png", REFLECTANCE),
    )
    np.testing.assert_array_equal(
        version_1_classifier.read_image(raw), classifier.read_image(tmp_path / "high.png")
    )
    expected = classifier.predict(tmp_path / "high.png").probabilities
    assert version_1_classifier.predict(raw).probabilities == pytest.approx(expected, abs=1e-6)
