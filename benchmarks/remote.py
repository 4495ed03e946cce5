"""Bytes that a loopback HTTP server sends for a cold index of COGs, over the size of the files."""

import sys
from pathlib import Path

import harness
import numpy as np

import explorer

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.http_server import FileServer
from support.stac_items import create_item, write_asset, write_item_collection

WHERE = "ndvi > 0 and cloudy_dates == 1"


def write_scene(root, side):
    rng, shape, items = np.random.default_rng(0), (side, side), []
    for name in ("truth", "pred"):
        write_asset(root, f"{name}.tif", rng.integers(0, 4, shape, np.uint8))
    for day in ("2022-03-01", "2022-04-01"):
        planes = {band: rng.integers(1, 9000, shape, np.uint16) for band in ("red", "nir")}
        planes["scl"] = rng.choice(np.uint8([4, 9]), shape)
        assets = {key: write_asset(root, f"{day}/{key}.tif", v) for key, v in planes.items()}
        items.append(create_item(day, day, assets))
    write_item_collection(root / "items.json", items)


def count_selection(root):
    inputs = {"truth": "truth.tif", "pred": "pred.tif", "image": "items.json"}
    data = explorer.open_dataset(**{role: f"{root}/{name}" for role, name in inputs.items()})
    return data.model().count_matrix(WHERE)


def main():
    options = harness.parse_arguments(__doc__, side=4096)
    root = options.directory / "scene"
    write_scene(root, options.side)
    file_bytes = sum(path.stat().st_size for path in root.rglob("*.*"))
    expected = count_selection(root)
    with FileServer(root) as server:
        assert np.array_equal(count_selection(server.url), expected) and expected.any()
    served_bytes = sum(server.body_sizes)
    harness.print_header("Files (MB)", "Served (MB)", "Served / files", "Requests")
    sizes = (f"{count / 1e6:,.0f}" for count in (file_bytes, served_bytes))
    harness.print_row(*sizes, f"{served_bytes / file_bytes:.2f}", len(server.requests))


if __name__ == "__main__":
    main()
