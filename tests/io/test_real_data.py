import json

import numpy as np
import pytest
from support import formats

from explorer import open_dataset
from explorer.analysis.accuracy.data_summary import (
    compute_pixel_coverage,
    detect_class_code_mismatch,
)

MODELS = ("logistic_regression", "random_forest")


def load_expected_metrics(directory):
    return json.loads((directory / "expected_metrics.json").read_text())


@pytest.mark.parametrize(
    "relative_path",
    ["flanders-s2/data", "slovenia-s2/data", "north-carolina-landsat/data", "eurosat/predictions"],
)
def test_expected_matrices(shared_data_directory, relative_path):
    data, expected_metrics = (
        open_dataset(shared_data_directory / relative_path),
        load_expected_metrics((shared_data_directory / relative_path).parent),
    )
    for model in MODELS:
        assert formats.get_matrix(data, model) == expected_metrics[model]["confusion"]
        assert detect_class_code_mismatch(data.model(model)) is None


def test_gval_gives_the_published_counts(run_cli, shared_data_directory):
    truth, pred = sorted((shared_data_directory / "gval-flood" / "original").iterdir())
    result = run_cli(
        "metrics", "--truth", truth, "--pred", f"m={pred}", "--recode", "pred:1=0", "--json"
    )
    metrics = result.json["models"]["m"]
    published = [[10345720, 512277], [639227, 2473405]]
    assert np.abs(np.subtract(metrics["matrix"], published)).max() <= 10
    assert sum(metrics["unpredicted"]) + metrics["outside"] == 612
    assert "nearest neighbour" in result.stderr


def test_north_carolina_from_its_geotiffs(shared_data_directory):
    directory = shared_data_directory / "north-carolina-landsat"
    data = open_dataset(
        truth=directory / "original" / "strata.tif",
        pred={model: directory / "geotiff" / f"{model}_pred.tif" for model in MODELS},
        confidence=sorted((directory / "geotiff").glob("*_confidence.tif")),
        image=directory / "original" / "lsat7_*.tif",
    )
    for model in MODELS:
        assert (
            formats.get_matrix(data, model) == load_expected_metrics(directory)[model]["confusion"]
        )
    assert data.tiles == ["strata"]  # saved reviews and selections name it
    assert np.isfinite(data.confusion(MODELS[0]).get_interval_bounds("accuracy")).all()
    tile = formats.read_first_tile(data)
    native = np.load(
        directory / "data" / MODELS[0] / min((directory / "data" / MODELS[0]).iterdir()).name
    )
    labelled = native["gt"] >= 0
    spectral = tile.spectral[..., :224, 20:244]
    assert np.array_equal(spectral[..., labelled], native["spectral"][..., labelled])
    assert 0 < np.nanmin(tile.confidence) < np.nanmax(tile.confidence) <= 1


def test_landcovernet_labels_open_without_predictions(shared_data_directory):
    data = open_dataset(shared_data_directory / "landcovernet-westafrica-labels")
    model = data.model()
    assert (
        data.legend.codes == tuple(range(1, 8))
        and compute_pixel_coverage(model).total == 6 * 256 * 256
    )
    assert model.count_matrix("tile == 'ref_landcovernet_af_v1_labels_29NMG_02'")[3].sum() == 1608
    assert model.schema.layers == ("truth_band_2",)


def test_slovenia_from_its_original_arrays(shared_data_directory):
    directory = shared_data_directory / "slovenia-s2" / "original" / "TestEOPatch"
    labels, clouds = directory / "mask_timeless" / "LULC.npy", directory / "mask" / "CLM.npy"
    data = open_dataset(
        truth=labels, pred=labels, image=directory / "data/NDVI.npy", clouds=clouds, ignore=[0]
    )
    assert np.diag(formats.get_matrix(data)).tolist() == [11, 7601, 1777, 358, 198]
    assert np.array_equal(formats.read_first_tile(data).clouds, np.load(clouds)[..., 0])
