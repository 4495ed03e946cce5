"""Use the installed wheel as a user would: rasters, a Dask cluster, and the page in Chromium.

Run it outside the checkout, with the `geo` and `cluster` extras and Playwright installed.
"""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import rasterio
from distributed import LocalCluster
from playwright.sync_api import sync_playwright

COMMAND = [sys.executable, "-m", "explorer"]


def write_raster(path, labels):
    profile = {"crs": "EPSG:32630", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0), "count": 1}
    with rasterio.open(path, "w", width=64, height=64, dtype="uint8", **profile) as raster:
        raster.write(labels, 1)


def check_rasters_on_cluster():
    truth, pred = np.random.default_rng(0).integers(3, size=(2, 64, 64), dtype=np.uint8)
    write_raster("truth.tif", truth)
    write_raster("pred.tif", pred)
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        inputs = [
            "--truth=truth.tif",
            "--pred=pred.tif",
            f"--scheduler={cluster.scheduler_address}",
        ]
        output = subprocess.check_output([*COMMAND, "metrics", *inputs, "--json"])
    [scores] = json.loads(output)["models"].values()
    assert scores["matrix"] == np.bincount((3 * truth + pred).ravel()).reshape(3, 3).tolist()


def check_demo_page():
    server = subprocess.Popen([*COMMAND, "serve", "--port=0"], stdout=subprocess.PIPE, text=True)
    try:
        url = re.search(r"http://\S+", server.stdout.readline())[0]
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(180_000)
            page.goto(url)
            # A blank page also answers 200, so wait for plots and numbers.
            for view in ("matrix", "scatter", "gallery"):
                page.locator(f".view-{view} canvas").first.wait_for()
            page.locator(".view-scores").get_by_text("Rubber").first.wait_for()
    finally:
        server.kill()


if __name__ == "__main__":
    check_rasters_on_cluster()
    check_demo_page()
    print(f"The wheel works on Python {sys.version.split()[0]}.")
