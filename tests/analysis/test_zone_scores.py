import numpy as np
import pytest
from support.scenes import write_chip
from support.zones import create_pixel_box, write_zones

import explorer
from explorer.analysis.spatial import zone_scores
from explorer.core.scene import Window

SHAPE = (256, 256)
BOXES = {"a": (0, 0, 8, 8), "bad": (8, 0, 120, 250), "c": (0, 8, 8, 8), "good": (128, 0, 100, 256)}


@pytest.fixture(scope="module")
def labels():
    rng = np.random.default_rng(0)
    truth, error_rate = rng.integers(2, size=SHAPE), np.full(SHAPE, 0.1)
    error_rate[Window(*BOXES["bad"]).slices] = 0.4
    return truth, truth ^ (rng.random(SHAPE) < error_rate)


@pytest.fixture(scope="module")
def inputs(labels, tmp_path_factory):
    directory = tmp_path_factory.mktemp("zones")
    paths = {name: directory / f"{name}.tif" for name in ("truth", "pred")}
    for path, values in zip(paths.values(), labels, strict=True):
        write_chip(path, values, Window(0, 0, *SHAPE))
    boxes = [create_pixel_box(*box) for box in BOXES.values()]
    return paths | {"zones": write_zones(directory / "z.gpkg", boxes, name=list(BOXES))}


@pytest.mark.parametrize(("tile_size", "max_cells"), [(16, 1), (16, 1 << 20), (128, 1 << 20)])
def test_scores_match_numpy_and_intervals_match_confusion(
    inputs, labels, monkeypatch, tile_size, max_cells
):
    monkeypatch.setattr(zone_scores, "_MAX_CELLS", max_cells)
    data = explorer.open_dataset(**inputs, tile_size=tile_size, classes=["Land", "Water"])
    table = data.zone_scores()
    for name, box in BOXES.items():
        truth, pred = (values[Window(*box).slices] for values in labels)
        row = table.loc[name]
        assert row["errors"] == np.sum(truth != pred) and row["support/Water"] == truth.sum()
        assert row["dice/Water"] == pytest.approx(2 * np.sum(truth & pred) / np.sum(truth + pred))
        # At the central meridian, UTM's scale is 0.9996.
        assert row["area_ha"] == pytest.approx(truth.size / 100 / 0.9996**2, rel=1e-6)
        expected = data.confusion(where=f"zone == '{name}'").scores().loc[1]
        for bound in ("low", "high"):
            np.testing.assert_allclose(row[f"dice/Water_{bound}"], expected[f"dice_{bound}"])
    assert table["accuracy_low"].notna().tolist()[:4] == [False, True, False, True]


def test_selection_on_outcome_masks_biased_scores(inputs):
    table = explorer.open_dataset(**inputs).zone_scores(where="truth == 1")
    assert table["dice/1"].isna().all() and table["recall/1"].notna().all()
    assert "filters on the outcome" in table.attrs["notes"][0]


def test_findings_name_the_bad_zone(inputs):
    findings = explorer.open_dataset(**inputs, tile_size=16).findings()
    assert set(findings.loc[findings["role"] == "stands", "condition"]) == {"zone is bad"}


def test_metrics_command_prints_intervals(inputs, run_cli):
    arguments = [f"--{key}={path}" for key, path in inputs.items()] + [
        "--tile-size=16",
        "--by=zone",
    ]
    row = explorer.open_dataset(**inputs, tile_size=16).zone_scores().loc["bad"]
    stdout = run_cli("metrics", *arguments).stdout
    assert f"{row.accuracy:.3f} [{row.accuracy_low:.3f}, {row.accuracy_high:.3f}]" in stdout
    assert "(no zone)" in stdout
    strata = run_cli("metrics", *arguments, "--json").json["models"]["pred"]["strata"]
    assert strata[1]["intervals"]["accuracy"]["low"] == row.accuracy_low


def test_demo_districts_cover_every_pixel(demo):
    table = demo.zone_scores("unet")
    assert len(table) == 8 and table["count"].sum() == demo.count(model="unet")
    assert table["area_ha"].sum() == pytest.approx(36 * 224**2 / 100, rel=1e-3)


def test_stratified_points_are_weighted_in_each_zone(inputs, labels, tmp_path):
    truth, pred = labels[0], labels[1] * (np.indices(SHAPE)[1] % 4 == 0)
    write_chip(tmp_path / "map.tif", pred, Window(0, 0, *SHAPE))
    rng = np.random.default_rng(0)
    pixels = np.concatenate([rng.choice(np.argwhere(pred == k), 80, False) for k in (0, 1)])
    points = [create_pixel_box(*pixel, 1, 1).centroid for pixel in pixels]
    true_codes, strata = truth[*pixels.T], pred[*pixels.T]
    path = write_zones(tmp_path / "points.gpkg", points, truth=true_codes, stratum=strata)
    data = explorer.open_dataset(truth=path, pred=tmp_path / "map.tif", zones=inputs["zones"])
    row = data.zone_scores().loc["good"]
    weights = np.bincount(pred.ravel())[strata] * (pixels[:, 0] >= 128) * (pixels[:, 0] < 228)
    assert row.accuracy == pytest.approx(np.average(true_codes == strata, weights=weights))
    assert row.accuracy_low < row.accuracy < row.accuracy_high
