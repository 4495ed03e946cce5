import numpy as np
import pytest
import rasterio
from PIL import Image

import explorer
from explorer.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
RAW = np.random.default_rng(0).integers(3072, size=(16, 16, 3), dtype=np.uint16)


def write_image(path, values, **options):
    height, width, count = values.shape
    size = {"height": height, "width": width, "count": count}
    with rasterio.open(path, "w", dtype="uint16", **size, **options) as file:
        file.write(np.moveaxis(values, -1, 0))


def open_table(directory, names):
    table = directory / "predictions.csv"
    if not table.exists():
        table.write_text("path,label,pred\n" + "".join(f"{name},a,b\n" for name in names))
    return explorer.open_dataset(table)


@pytest.mark.parametrize(
    ("suffix", "bands", "options"),
    [("png", 3, {}), ("png", 1, {}), ("tif", 1, {}), ("tif", 3, {"photometric": "RGB"})],
)
def test_16_bit_images_are_shown_on_one_scale(tmp_path, suffix, bands, options):
    images = {f"{divisor}.{suffix}": RAW[..., :bands] // divisor for divisor in (1, 2, 3)}
    for name, values in images.items():
        write_image(tmp_path / name, values, **options)
    (source,) = open_table(tmp_path, [*images, "missing.png"]).sources
    for name, values in images.items():
        expected = np.broadcast_to(values // 12, RAW.shape)
        np.testing.assert_array_equal(source.open_tile(name).rgb, expected)


def test_white_level_is_in_cache_key(tmp_path):
    names = ["a.png", "b.png"]
    for name in names:
        write_image(tmp_path / name, RAW)
    before = open_table(tmp_path, names).sources[0].identity
    write_image(tmp_path / "b.png", RAW * 4)
    assert open_table(tmp_path, names).sources[0].identity != before


def test_float_image_raises_input_error(tmp_path):
    Image.fromarray(np.ones((8, 8), np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="no known range"):
        _ = open_table(tmp_path, ["a.tif"]).sources[0].open_tile("a.tif").rgb
