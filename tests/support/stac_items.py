"""STAC documents as plain dicts, written without the libraries that read them."""

import json

from support import formats

COG_TYPE = "image/tiff; application=geotiff; profile=cloud-optimized"
EXTENSIONS = [
    f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json"
    for name in ("eo", "raster", "projection")
]


def create_item(item_id, day, assets, **properties):
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": EXTENSIONS,
        "id": item_id,
        "geometry": None,
        "properties": {"datetime": f"{day}T10:30:00Z", **properties},
        "links": [{"rel": rel, "href": "../unrequested.json"} for rel in ("root", "parent")],
        "assets": {k: {"type": COG_TYPE, "roles": ["data"], **v} for k, v in assets.items()},
    }


def write_asset(root, name, values, transform=None, crs=formats.UTM, **fields):
    """Write a COG, and return its asset with an href relative to `root`."""
    transform = transform or formats.make_transform()
    formats.write_tif(root / name, values, transform, crs, driver="COG", overviews="none")
    grid = {"proj:shape": values.shape[-2:], "proj:transform": transform[:6]}
    return {"href": name, "proj:epsg": int(crs.removeprefix("EPSG:")), **grid, **fields}


def write_json(path, document):
    return formats.write_text(path, json.dumps(document))


def write_item_collection(path, items):
    return write_json(path, {"type": "FeatureCollection", "features": items})
