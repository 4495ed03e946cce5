"""The manual's examples give the expected results, and its links resolve."""

import importlib
import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support.oracle import compute_expected_matrix, read_pixels

import explorer
from explorer.demo import write_demo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CLASS_CODES = (0, 1, 2, 3)
OIL_PALM, RUBBER = 1, 2


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("docs") / "data", tile_count=10)


@pytest.fixture(scope="module")
def pixels(demo_directory):
    """The labelled pixels of the model `unet`, read with NumPy."""
    return read_pixels(demo_directory / "unet")


@pytest.fixture
def working_directory(demo_directory, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(demo_directory)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def compute_recall(pixels, code, mask=True):
    return pixels["correct"][mask & (pixels["truth"] == code)].mean()


def compute_dice(pixels):
    matrix = compute_expected_matrix(pixels, CLASS_CODES)
    return 2 * matrix.diagonal() / (matrix.sum(axis=0) + matrix.sum(axis=1))


def count_rubber_as_oil_palm(pixels):
    return np.sum((pixels["truth"] == RUBBER) & (pixels["pred"] == OIL_PALM))


def check_readme(namespace, pixels):
    expected = (pixels["truth"] == RUBBER) & (pixels["cloud_fraction"] >= 0.5)
    assert len(namespace["app"].pixels()) == expected.sum() > 0


def check_api(namespace, pixels):
    expected = compute_expected_matrix(pixels, CLASS_CODES, pixels["cloud_fraction"] >= 0.5)
    np.testing.assert_array_equal(namespace["confusion"].counts, expected)


def check_assessment(namespace, pixels):
    np.testing.assert_allclose(namespace["report"].scores()["f1"], compute_dice(pixels))


def check_area_estimation(namespace, pixels):
    # A 10 m pixel is 0.01 ha, so the strata are 400 ha and 9,600 ha.
    mine_area = 400 * 45 / 50 + 9600 * 2 / 100
    np.testing.assert_allclose(
        sorted(namespace["areas"].scores()["area_ha"]), [mine_area, 10_000 - mine_area]
    )


def check_baselines(namespace, pixels):
    expected = compute_expected_matrix(read_pixels(Path("baseline")), CLASS_CODES)
    np.testing.assert_array_equal(expected.sum(axis=1), np.bincount(pixels["truth"]))
    scores = json.loads(Path("baseline/model/scores.json").read_text())
    assert json.dumps(expected.tolist()) in json.dumps(scores)


def check_data_formats(namespace, pixels):
    is_correct = namespace["scores"].argmax(axis=1) == namespace["truth"]
    accuracy = namespace["data"].confusion(where="slope > 0.5").accuracy
    assert accuracy == pytest.approx(is_correct[namespace["slope"] > 0.5].mean())


def check_exports(namespace, pixels):
    expected = count_rubber_as_oil_palm(pixels)
    assert len(namespace["pixels"]) == len(pd.read_parquet("rubber/pixels.parquet")) == expected
    labels = {text.strip() for text in ElementTree.parse("matrix.svg").getroot().itertext()}
    assert {"Rubber", "Oil palm"} <= labels
    assert {f"{count:,}" for count in compute_expected_matrix(pixels, CLASS_CODES).flat} <= labels


def check_improving(namespace, pixels):
    weighting, mining = namespace["weighting"], CLASS_CODES[-1]
    expected = compute_expected_matrix(pixels, CLASS_CODES)
    np.testing.assert_array_equal(weighting.matrices["unet"][:, :-1], expected)
    assert weighting.differences["recall"].value[mining] > 0
    assert len(list(Path("best_predictions").glob("*.npz"))) == len(namespace["data"].tiles)
    assert namespace["suspects"]["tile"][0] == "tile_0004"
    assert namespace["tiles"].count(where=namespace["neighbours"]) == 10 * 8 * 8
    dice = compute_dice(pixels)
    np.testing.assert_allclose(namespace["model_scores"].scores().loc["unet", "dice"], dice)
    np.testing.assert_allclose(namespace["check"].scores()["model"], dice[RUBBER:])


def check_notebooks(namespace, pixels):
    assert len(namespace["frame"]) == count_rubber_as_oil_palm(pixels)
    tile = namespace["tile"]
    is_error = (tile["gt"] >= 0) & (tile["gt"] != tile["pred"])
    assert len(namespace["app"].pixels()) == np.sum(is_error & (tile["rgb"].mean(axis=-1) >= 100))


def check_selections(namespace, pixels):
    recall = namespace["rubber"].scores().loc[RUBBER, "recall"]
    assert recall == pytest.approx(compute_recall(pixels, RUBBER))
    counts = namespace["data"].count(by="correct", model="unet", where="wet_season == 2")
    assert counts.sum() == np.sum(pixels["cloudy_apr"] & pixels["cloudy_may"])


def check_statistics(namespace, pixels):
    table = namespace["table"]
    (row,) = table[(table.truth == RUBBER) & (table.date.str.lower().str[:3] == "apr")].itertuples()
    assert row.inside == pytest.approx(compute_recall(pixels, RUBBER, pixels["cloudy_apr"]))
    assert row.outside == pytest.approx(compute_recall(pixels, RUBBER, ~pixels["cloudy_apr"]))


def check_tour(namespace, pixels):
    assert namespace["check"].model_scores[RUBBER] > compute_dice(pixels)[RUBBER]
    for name, mask in (("cloudy", pixels["cloudy_apr"]), ("clear", ~pixels["cloudy_apr"])):
        expected = compute_recall(pixels, RUBBER, mask)
        assert namespace[name].loc[RUBBER, "recall"] == pytest.approx(expected)


def check_zones(namespace, pixels):
    table, valley = namespace["table"], namespace["valley"]
    assert (table["count"].sum(), table["errors"].sum()) == (
        len(pixels["correct"]),
        np.sum(~pixels["correct"]),
    )
    assert table.loc["Dice Valley", "accuracy"] == pytest.approx(valley.accuracy)


RESULT_CHECKS = {
    "README.md": check_readme,
    "api.md": check_api,
    "assessment.md": check_assessment,
    "area-estimation.md": check_area_estimation,
    "baselines.md": check_baselines,
    "data-formats.md": check_data_formats,
    "exports.md": check_exports,
    "improving.md": check_improving,
    "notebooks.md": check_notebooks,
    "selections.md": check_selections,
    "statistics.md": check_statistics,
    "tour.md": check_tour,
    "zones.md": check_zones,
}
EXAMPLE_PAGES = [page for page in PAGES if extract_code_blocks(page, "python")]


def test_every_page_with_examples_has_a_result_check():
    assert {page.name for page in EXAMPLE_PAGES} == set(RESULT_CHECKS)


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.name)
def test_examples_give_expected_results(page, working_directory, pixels):
    namespace = {}
    for block in extract_code_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    RESULT_CHECKS[page.name](namespace, pixels)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_example_notebook_gives_expected_results(working_directory, pixels):
    namespace = {}
    for cell in json.loads((ROOT / "examples" / "explore.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    np.testing.assert_allclose(namespace["scores"]["dice"], compute_dice(pixels))
    expected_fraction = np.mean(pixels["pred"][~pixels["correct"]] == 0)
    assert namespace["error_fraction"] == pytest.approx(expected_fraction)
    assert namespace["strongest"]["truth"] == RUBBER
    assert "Rubber" in (working_directory / "evidence.html").read_text()


@pytest.fixture
def example_extensions(working_directory, monkeypatch):
    """Add the example modules of contributing.md to their packages, one new file each."""
    module_names = []
    for block in extract_code_blocks(ROOT / "docs" / "contributing.md", "py"):
        path = Path(block.splitlines()[0].removeprefix("# "))
        directory = working_directory / path.parent.name
        directory.mkdir()
        (directory / path.name).write_text(block)
        package = importlib.import_module(".".join(path.parent.parts))
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(directory)])
        module_names.append(f"{package.__name__}.{path.stem}")
    yield
    for name in module_names:
        sys.modules.pop(name, None)


def test_example_feature_is_discovered(example_extensions):
    with np.load("data/unet/tile_0000.npz") as tile:
        expected = (tile["spectral"].std(axis=1).mean(axis=0) > 0.15) & (tile["gt"] >= 0)
    mask = explorer.open_dataset("data").mask("tile_0000", "unet", "variability > 0.15")
    np.testing.assert_array_equal(mask, expected)


def test_example_backend_opens_grids(example_extensions, monkeypatch):
    backend = importlib.import_module("explorer.io.backends.grids")
    monkeypatch.setattr("explorer.io.BACKENDS", [*explorer.io.BACKENDS, backend])
    Path("grids").mkdir()
    Path("grids/a.truth.txt").write_text("0 0 1")
    Path("grids/a.pred.txt").write_text("1 1 1")
    assert explorer.open_dataset("grids").confusion().counts.values.tolist() == [[0, 2], [0, 1]]


def test_example_view_exports_error_count_of_each_tile(example_extensions, pixels):
    path = explorer.Explorer("data", model="unet").figure("tile_errors", "errors.svg")
    svg = ElementTree.parse(path).getroot()
    assert {"Errors in each tile", "Tile", "Errors"} <= {text.strip() for text in svg.itertext()}

    _, error_counts = np.unique(pixels["tile"][~pixels["correct"]], return_counts=True)
    markers = svg.findall(".//{*}g[@id='PathCollection_1']//{*}use")
    marker_y = [float(marker.get("y")) for marker in markers]
    assert len(marker_y) == len(error_counts)
    # SVG coordinates are an affine function of the data, with y increasing downwards.
    assert np.corrcoef(marker_y, error_counts)[0, 1] == pytest.approx(-1)
