"""Small files in each format that can be read, and a plain count to check them against."""

import warnings

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from PIL import Image

UTM = "EPSG:32630"
WEST, NORTH = 500_000, 700_000


def make_transform(west=WEST, north=NORTH, size=10):
    return rasterio.Affine(size, 0, west, 0, -size, north)


def _create_parent(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_tif(path, values, transform=None, crs=UTM, mask=None, palette=None, tags=(), **profile):
    """`tags` sets attributes such as descriptions. `transform=False` writes a plain TIFF."""
    planes = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    count, height, width = planes.shape
    if transform is not False:
        profile |= {"transform": transform or make_transform(), "crs": crs}
    profile = {"driver": "GTiff", "photometric": "palette" if palette else "minisblack"} | profile
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        shape = {"width": width, "height": height, "count": count, "dtype": planes.dtype}
        with rasterio.open(_create_parent(path), "w", **shape, **profile) as file:
            file.write(planes)
            for name, value in dict(tags).items():
                setattr(file, name, value)
            if mask is not None:
                file.write_mask(np.asarray(mask, bool))
            if palette:
                file.write_colormap(1, palette)
    return path


def write_png(path, values, palette=None, dtype=np.uint8, **options):
    image = Image.fromarray(np.asarray(values, dtype))
    if palette is not None:
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    image.save(_create_parent(path), **options)
    return path


def write_npy(path, values):
    np.save(_create_parent(path), values)
    return path


def write_npz(path, **arrays):
    np.savez(_create_parent(path), **arrays)
    return path


def write_text(path, content):
    _create_parent(path).write_text(content, encoding="utf-8", newline="")
    return path


def write_vectors(path, shapes, crs=UTM, layer=None, **fields):
    columns = [
        np.asarray(values, object if isinstance(values[0], str) else None)
        for values in fields.values()
    ]
    kind = shapes[0].geom_type
    wkb = shapely.to_wkb(shapes)
    pyogrio.raw.write(
        _create_parent(path), wkb, columns, list(fields), geometry_type=kind, crs=crs, layer=layer
    )
    return path


def make_pixel_box(top, left, bottom, right):
    """Return the polygon over those rows and columns of `make_transform()`."""
    return shapely.box(WEST + 10 * left, NORTH - 10 * bottom, WEST + 10 * right, NORTH - 10 * top)


def count_pairs(truth, pred, codes):
    truth, pred = np.ravel(truth), np.ravel(pred)
    return [
        [int(((truth == true) & (pred == predicted)).sum()) for predicted in codes]
        for true in codes
    ]


def get_matrix(data, model=None, where=None):
    """Without the column of unpredicted pixels."""
    return data.model(model).count_matrix(where)[:, :-1].tolist()


def read_first_tile(data):
    model = data.model(data.models[0])
    return model.tile_reader.read_tile(model.tiles[0])
