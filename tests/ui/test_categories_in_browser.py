"""Categories of tile metadata in the app and in its snapshot, checked against NumPy."""

import numpy as np
from support import snapshot
from support.app import wait_for_assertions

import explorer
from explorer.export.documents import save_document
from explorer.state import State

REGIONS = {"a": "Côte d'Or", "b": "North", "c": "<i>South</i>"}
SELECTION = "region in ('<i>South</i>', 'North')"


def test_clicked_categories_each_get_a_matrix(tmp_path, launch_app, chromium):
    random, matrices = np.random.default_rng(0), {}
    truths = {tile: random.integers(0, 2, (16, 16), "uint8") for tile in REGIONS}
    for model in ("first", "second"):
        (tmp_path / model).mkdir()
        for tile, truth in truths.items():
            pred = random.integers(0, 2, truth.shape, "uint8")
            np.savez(tmp_path / model / f"{tile}.npz", gt=truth, pred=pred)
            matrices[model, tile] = np.bincount((2 * truth + pred).ravel()).tolist()
    rows = "".join(f"{tile},{region}\n" for tile, region in REGIONS.items())
    (tmp_path / "tiles.csv").write_text(f"tile,region\n{rows}", encoding="utf-8")
    (tmp_path / "dataset.toml").write_text("tile_metadata = 'tiles.csv'")

    app = launch_app(tmp_path, feature="region", model="first")

    def check_matrices(model):
        assert app.where == SELECTION
        for index, tile in enumerate("cb"):
            counts = app.get_layer_column(f"stratum {index}", "Values", "text")
            assert list(map(int, counts)) == matrices[model, tile]

    app.click_chart("histogram", 0, 100).click_chart("histogram", 2, 100, shift=True)
    app.select_option("strata", "shown", "Counts")
    wait_for_assertions(lambda: check_matrices("first"), 30)
    app.get_control("model").select_option(label="second")
    wait_for_assertions(lambda: check_matrices("second"), 30)

    state = State(explorer.open_dataset(tmp_path), model="second", feature="region")
    save_document(state, tmp_path / "snapshot.html")
    page = app.page
    page.goto((tmp_path / "snapshot.html").as_uri())
    snapshot.wait_until_ready(page)
    snapshot.click_position(page, snapshot.get_bin_position(page, 0))
    snapshot.click_position(page, snapshot.get_bin_position(page, 2), shift=True)
    titles = page.locator("#strata h3:visible").all_inner_texts()
    assert titles == ["<i>South</i> · 256", "North · 256"]
    assert page.inner_text("#where") == SELECTION
    counts = snapshot.read_cell_counts(page, "strata")
    assert counts == matrices["second", "c"] + matrices["second", "b"]
