"""From a map to its areas: `sample`, `area`, and the weights of point truth in other reports."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from sklearn import metrics as sklearn_metrics
from support import formats, point_samples, surveys
from support.views import compute_result, render_texts, render_view

import explorer
from explorer.analysis.accuracy.intervals import estimate_scores
from explorer.analysis.accuracy.matrix_summary import summarize_matrix
from explorer.analysis.strata import compute_strata
from explorer.core.scene import Window
from explorer.core.schema import Footprint
from explorer.io.pairing.ground_area import compute_pixel_areas
from explorer.state import State
from explorer.stats import stratified_sampling
from explorer.views.accuracy.area import Area
from explorer.views.explore.matrix import Matrix
from explorer.views.explore.scores import Scores

FIELDS = ("id", "stratum", "truth")
NAMES = {1: "Forest", 2: "Crop land", 3: "Mine"}
OLOFSSON_PIXELS = np.array(list(surveys.OLOFSSON_STRATA.values()))


def write_points(path, points, crs=formats.UTM):
    x, y = pyproj.Transformer.from_crs(formats.UTM, crs, always_xy=True).transform(
        points.x, points.y
    )
    fields = {name: points[name].tolist() for name in FIELDS if name in points}
    return formats.write_vectors(path, shapely.points(x, y), crs, **fields)


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """A map whose rare classes are inaccurate, and 150 labelled points with their weights."""
    directory = tmp_path_factory.mktemp("survey")
    truth, pred = point_samples.generate_map(0, (0.8, 0.14, 0.06), (0.85, 0.5, 0.4))
    map_path = formats.write_tif(directory / "map.tif", pred)
    sample = explorer.draw_sample(map_path, 150)
    points = point_samples.label_points(sample, truth, formats.make_transform())
    weights = (np.bincount(pred.ravel()) / np.bincount(points.stratum).clip(1))[points.stratum]
    path = write_points(directory / "points.gpkg", points)
    estimate = explorer.estimate_map_area(path, map_path)
    return SimpleNamespace(**locals())


def test_sample_size_matches_olofsson():
    proportions, accuracies = OLOFSSON_PIXELS / 1e7, np.array([0.7, 0.6, 0.9, 0.95])
    assert stratified_sampling.compute_sample_size(proportions, accuracies, 0.01) == 641
    size = stratified_sampling.find_sample_size(0.01, accuracies, proportions, OLOFSSON_PIXELS, 50)
    counts = stratified_sampling.allocate_sample(size, proportions, OLOFSSON_PIXELS, 50)
    error = np.sqrt((proportions**2 * accuracies * (1 - accuracies) / counts).sum())
    assert (counts[:2].tolist(), error) == ([50, 50], pytest.approx(0.01, rel=0.005))


def test_allocation_respects_total_and_limits():
    rng = np.random.default_rng(0)
    for _ in range(300):
        pixel_counts = (10 ** rng.uniform(0, 4, rng.integers(1, 9))).astype(int)
        size = rng.integers(np.minimum(pixel_counts, 2).sum(), pixel_counts.sum() + 1)
        proportions = pixel_counts / pixel_counts.sum()
        counts = stratified_sampling.allocate_sample(size, proportions, pixel_counts, 50)
        minima = np.minimum(pixel_counts, max(2, min(50, size // len(counts))))
        assert counts.sum() == size
        assert ((minima <= counts) & (counts <= pixel_counts)).all()


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "fgb", "csv"])
def test_sample_command_writes_unlabelled_points_in_their_strata(survey, tmp_path, run_cli, suffix):
    path = tmp_path / f"points.{suffix}"
    result = run_cli("sample", "--pred", survey.map_path, "--sample-size", 150, "-o", path)
    assert result.exit_code == 0, result.stderr
    metadata, _, geometries, columns = pyogrio.raw.read(path)
    table = pd.DataFrame(dict(zip(metadata["fields"], columns, strict=True)))
    if suffix == "csv":
        coordinates = table[["longitude", "latitude"]].to_numpy(float)
    else:
        coordinates = shapely.get_coordinates(shapely.from_wkb(geometries))
    transformer = pyproj.Transformer.from_crs(metadata["crs"] or 4326, formats.UTM, always_xy=True)
    pixels = rasterio.transform.rowcol(
        formats.make_transform(), *transformer.transform(*coordinates.T)
    )
    assert tuple(table)[:3] == FIELDS
    assert not table.truth.fillna("").any()
    assert survey.pred[pixels].tolist() == table.stratum.astype(int).tolist()
    assert np.bincount(survey.pred[pixels]).tolist() == [0, 50, 50, 50]
    assert "has a label" in run_cli("area", "--truth", path, "--pred", survey.map_path).stderr


def test_sample_is_seeded(survey):
    same, other = (explorer.draw_sample(survey.map_path, 150, seed=seed) for seed in (0, 1))
    assert same.points.equals(survey.sample.points)
    assert not other.points.equals(same.points)


def test_sample_spans_tiles_without_nodata_or_repeats(tmp_path):
    pred = np.zeros((3, 1500), np.uint8)
    pred[1, ::10], pred[2, 1499] = 7, 9
    sample = explorer.draw_sample(formats.write_tif(tmp_path / "map.tif", pred, nodata=0), 151)
    points = point_samples.label_points(sample, pred, formats.make_transform())
    assert sorted(points[["row", "column"]].to_numpy().tolist()) == np.argwhere(pred).tolist()
    assert points.truth.equals(points.stratum)
    estimate = explorer.estimate_map_area(
        point_samples.write_labelled_csv(tmp_path / "points.csv", points), tmp_path / "map.tif"
    )
    assert np.array(estimate.area_pixels) == pytest.approx(np.array([[150, 1], [0, 0]]))


def test_overlapping_chips_count_each_pixel_once(tmp_path):
    for name, west, code in (("a", 0, 1), ("b", 100, 2)):
        transform = formats.make_transform(formats.WEST + west)
        formats.write_tif(
            tmp_path / "maps" / f"{name}.tif", np.full((20, 20), code, "u1"), transform
        )
    sample = explorer.draw_sample(tmp_path / "maps", 100)
    path = write_points(tmp_path / "p.gpkg", sample.points.assign(truth=sample.points.stratum))
    assert sample.strata.pixels.tolist() == [400, 200]
    assert explorer.estimate_map_area(path, tmp_path / "maps").area_ha.value == pytest.approx(
        [4, 2]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --sample-size or"),
        (["--sample-size", 99, "--target-standard-error", 0.1], "either --sample-size or"),
        (["--sample-size", 5], "expected 6 to 18,000"),
        (["--target-standard-error", "nan"], "Invalid target_standard_error"),
        (["--sample-size", 99, "--seed", -1], "Invalid seed"),
        (["--sample-size", 99, "--expected-accuracy", "8=0.5"], "Unknown class"),
        (["--sample-size", 99, "--expected-accuracy", 80], "between 0 and 1"),
    ],
)
def test_sample_rejects_invalid_arguments(survey, tmp_path, run_cli, arguments, message):
    result = run_cli("sample", "--pred", survey.map_path, "-o", tmp_path / "p.gpkg", *arguments)
    assert (result.exit_code, message in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_sample_keeps_an_existing_file(survey, run_cli):
    content = survey.path.read_bytes()
    result = run_cli("sample", "--pred", survey.map_path, "--sample-size", 99, "-o", survey.path)
    assert (result.exit_code, survey.path.read_bytes()) == (2, content)


def test_area_command_reproduces_olofsson(tmp_path, run_cli):
    pred = np.arange(4, dtype=np.uint8).repeat(OLOFSSON_PIXELS).reshape(2500, 4000)
    transform = formats.make_transform(size=30)
    map_path = formats.write_tif(tmp_path / "map.tif", pred, transform)
    names = list(surveys.OLOFSSON_STRATA)
    points = pd.DataFrame(surveys.OLOFSSON)
    points["stratum"] = points.pred.map(names.index)
    pixels = (OLOFSSON_PIXELS.cumsum() - 1)[points.stratum] - points.index
    points["x"], points["y"] = rasterio.transform.xy(transform, *np.divmod(pixels, 4000))
    path = write_points(tmp_path / "points.gpkg", points)
    result = run_cli(
        "area", "--truth", path, "--pred", map_path, "--classes", ",".join(names), "--json"
    ).json
    classes = [result["classes"][name] for name in names]
    assert [round(item["area_ha"]["value"]) for item in classes] == [21158, 11686, 285770, 581386]
    assert [round(1.96 * item["area_ha"]["se"]) for item in classes] == [6158, 3756, 15510, 16282]
    assert [item["mapped_ha"] for item in classes] == pytest.approx(OLOFSSON_PIXELS * 0.09)
    # Rows are the truth: the first column is the paper's first row.
    expected = [0.02 * count / 75 for count in (66, 0, 5, 4)]
    assert [row[0] for row in result["matrix"]] == pytest.approx(expected)


@pytest.mark.parametrize("step", [0.001, 0.1])
def test_pixel_areas_match_geodesic_areas(step):
    transform = rasterio.Affine(step, 0, 10, 0, -step, 80)
    areas = compute_pixel_areas(
        Footprint("EPSG:4326", transform[:6], (600, 9)), Window(88, 2, 512, 3)
    )
    expected = point_samples.compute_row_areas(transform, 600)[88:, None] * 10_000
    # Linear interpolation of a cosine between nodes 1.6° apart errs by h² / 8 = 1e-4.
    np.testing.assert_allclose(areas, expected.repeat(3, axis=1), rtol=1.1e-4)


def test_points_are_weighted_by_their_own_ground_area(tmp_path):
    transform = rasterio.Affine(0.5, 0, 0, 0, -0.5, 80)
    map_path = formats.write_tif(tmp_path / "m.tif", np.ones((80, 4), "u1"), transform, "EPSG:4326")
    truth = np.repeat([1, 2], 160).reshape(80, 4)
    points = point_samples.label_points(explorer.draw_sample(map_path, 320), truth, transform)
    path = point_samples.write_labelled_csv(tmp_path / "points.csv", points)
    expected = 4 * point_samples.compute_row_areas(transform, 80).reshape(2, 40).sum(axis=1)
    estimate = explorer.estimate_map_area(path, map_path)
    assert estimate.area_ha.value == pytest.approx(expected, rel=1e-3)
    assert estimate.area_pixels.value == pytest.approx([160, 160])
    accuracy = explorer.open_dataset(truth=path, pred=map_path).confusion().accuracy
    assert accuracy == pytest.approx(expected[0] / expected.sum(), rel=1e-3)


def test_intervals_cover_the_true_areas(tmp_path):
    truth, pred = point_samples.generate_map(1, (0.4, 0.3, 0.2, 0.1), (0.8, 0.7, 0.7, 0.6))
    covered = point_samples.simulate_coverage(tmp_path, truth, pred, 0.01, 100, sample_size=300)
    assert 0.93 <= covered["area"].mean() <= 0.97


@pytest.mark.parametrize("name", ["points.geojson", "points.shp", "points.csv"])
def test_names_codes_and_blanks_in_another_crs(survey, tmp_path, name):
    points = survey.points.assign(truth=survey.points.truth.astype(str))
    points.loc[::2, "truth"] = survey.points.truth.map(NAMES).str.upper() + " "
    points.loc[:3, "truth"] = ["", " ", "", "NA"]
    points["stratum"] = points.stratum.map(NAMES)
    if name.endswith("csv"):
        points[[*FIELDS, "x", "y"]].to_csv(tmp_path / name, sep=";", decimal=",", index=False)
    else:
        write_points(tmp_path / name, points, "EPSG:4326" if "json" in name else "EPSG:3857")
    estimate = explorer.estimate_map_area(tmp_path / name, survey.map_path, classes=NAMES)
    samples = {"truth": survey.points.truth[4:], "pred": survey.points.stratum[4:]}
    expected = explorer.estimate_area(samples, survey.sample.strata.pixels, 10)
    assert (estimate.classes, estimate.unlabelled_count) == (tuple(NAMES.values()), 4)
    assert estimate.notes[0].startswith("Unlabelled: 4 of 150 points (id 1, 2, 3, 4).")
    np.testing.assert_allclose(estimate.scores(), expected.scores())


def test_points_off_the_map_are_reported(survey, tmp_path):
    extra = survey.points[:1].assign(id=151, x=formats.WEST - 500)
    path = write_points(tmp_path / "points.gpkg", pd.concat([survey.points, extra]))
    estimate = explorer.estimate_map_area(path, survey.map_path)
    assert estimate.accuracy == survey.estimate.accuracy
    assert "1 point outside map" in estimate.notes[0] and "id 151" in estimate.notes[0]


def test_table_rows_without_coordinates_are_reported(survey, tmp_path):
    points = survey.points.assign(x=survey.points.x.where(survey.points.id != 5))
    path = point_samples.write_labelled_csv(tmp_path / "points.csv", points)
    estimate = explorer.estimate_map_area(path, survey.map_path)
    assert (estimate.sample_count, estimate.notes[0].endswith("(id 5).")) == (149, True)
    with pytest.raises(explorer.InputError, match="no row with coordinates"):
        explorer.estimate_map_area(
            point_samples.write_labelled_csv(path, points[:0]), survey.map_path
        )


def test_strata_of_another_map_need_that_map(survey, tmp_path, run_cli):
    new_pred = np.where(np.arange(150) % 2, survey.truth, survey.pred)
    new_path = formats.write_tif(tmp_path / "new.tif", new_pred)
    for command in ("area", "metrics"):
        result = run_cli(command, "--truth", survey.path, "--pred", new_path)
        assert (result.exit_code, "another --pred" in result.stderr) == (2, True)
    points, maps = survey.points, [new_path, survey.map_path]
    is_correct = points.truth == new_pred[points.row, points.column]
    expected = np.average(is_correct, weights=survey.weights)
    estimate = explorer.estimate_map_area(survey.path, maps, "new")
    assert (estimate.accuracy.value, estimate.method) == (pytest.approx(expected), "Stehman (2014)")
    data = explorer.open_dataset(truth=survey.path, pred=maps)
    assert data.confusion("new").accuracy == pytest.approx(expected)
    difference = data.compare("new", "map").differences["accuracy"]
    assert difference.value == pytest.approx(expected - survey.estimate.accuracy.value)


def test_unlabelled_stratum_gives_no_population_estimate(survey, tmp_path):
    path = write_points(tmp_path / "points.gpkg", survey.points.query("stratum != 2"))
    estimate = explorer.estimate_map_area(path, survey.map_path)
    assert np.isnan(estimate.accuracy.value) and estimate.mapped_ha[1] == pytest.approx(25.2)
    with pytest.raises(explorer.InputError, match=r"strata 2, which cover 14\.0%"):
        _ = explorer.open_dataset(truth=path, pred=survey.map_path).confusion().accuracy


def test_area_rejects_polygons(survey, tmp_path):
    path = formats.write_vectors(
        tmp_path / "a.gpkg", [formats.make_pixel_box(0, 0, 9, 9)], label=[1]
    )
    with pytest.raises(explorer.InputError, match="expected one file of points"):
        explorer.estimate_map_area(path, survey.map_path)


def test_metrics_and_accuracy_commands_are_weighted(survey, run_cli):
    arguments = "--truth", survey.path, "--pred", survey.map_path, "--json"
    result, estimate = run_cli("metrics", *arguments).json["models"]["map"], survey.estimate
    assert np.sum(result["matrix"]) == 150
    assert np.trace(result["matrix"]) / 150 < estimate.accuracy.value - 0.1
    assert result["accuracy"] == pytest.approx(estimate.accuracy.value)
    assert result["recall"] == pytest.approx(estimate.producers.value)
    interval = result["intervals"]["accuracy"]
    assert interval["high"] - interval["low"] == pytest.approx(4 * estimate.accuracy.se, rel=0.03)
    report = run_cli("accuracy", *arguments).json["models"]["map"]
    kappa = sklearn_metrics.cohen_kappa_score(
        survey.points.truth, survey.points.stratum, sample_weight=survey.weights
    )
    assert report["overall"]["kappa"]["value"] == pytest.approx(kappa)
    assert report["per_class"]["users"]["value"] == pytest.approx(estimate.users.value)


def test_views_show_weighted_scores_and_areas(survey):
    state = State(explorer.open_dataset(truth=survey.path, pred=survey.map_path))
    assert f"Accuracy {survey.estimate.accuracy.value:.3f}" in render_texts(Scores(state))[0]
    assert "Sample counts" in render_texts(Matrix(state))[-1]
    cells = render_view(Matrix(state))[0].element.Cells.I
    recalls = np.diag(cells.dimension_values("fraction", flat=False))
    np.testing.assert_allclose(recalls, state.data.confusion().compute_score("recall"))
    assert compute_result(Area(state)).scores().equals(survey.estimate.scores())


def test_points_without_strata_are_not_weighted(survey, tmp_path):
    path = write_points(tmp_path / "points.gpkg", survey.points.drop(columns="stratum"))
    accuracy = explorer.open_dataset(truth=path, pred=survey.map_path).confusion().accuracy
    assert accuracy == np.mean(survey.points.truth == survey.points.stratum)
    assert explorer.estimate_map_area(path, survey.map_path).accuracy == survey.estimate.accuracy


def test_selections_curves_and_findings_are_weighted(survey, tmp_path):
    rng, points, weights = np.random.default_rng(0), survey.points, survey.weights
    prob = rng.random((3, *survey.pred.shape), np.float32) + (np.c_[1:4][..., None] == survey.pred)
    prob /= prob.sum(axis=0)
    rows = np.indices(survey.pred.shape)[0].astype(np.float32)
    rows[:10] = np.nan
    data = explorer.open_dataset(
        truth=survey.path,
        pred=survey.map_path,
        prob=formats.write_tif(tmp_path / "prob.tif", prob),
        layers={"height": formats.write_tif(tmp_path / "height.tif", rows)},
        tile_size=64,
    )

    def compute_accuracy(mask):
        return pytest.approx(np.average(points.truth == points.stratum, weights=weights * mask))

    engine, report, point_prob = data.model(), data.accuracy(), prob[:, points.row, points.column]
    assert data.confusion(where="height >= 60").accuracy == compute_accuracy(points.row >= 60)
    assert compute_strata(engine, "height")[-1].confusion.accuracy == compute_accuracy(
        points.row < 10
    )
    for name, score in (("auc", "roc_auc_score"), ("average_precision", "average_precision_score")):
        expected = getattr(sklearn_metrics, score)(
            points.truth == 3, point_prob[2], sample_weight=weights
        )
        assert report.curves.areas[name].value[2] == pytest.approx(expected)
    gap = np.average(point_prob.max(axis=0), weights=weights) - survey.estimate.accuracy.value
    assert report.calibration.overconfidence.value == pytest.approx(gap, abs=1e-6)
    bias = survey.estimate.mapped_ha / survey.estimate.area_ha.value - 1
    assert summarize_matrix(engine).relative_bias.value == pytest.approx(bias)
    finding = data.findings(features="height").iloc[0]
    recall = data.confusion(where=finding["where"]).compute_score("recall")[finding.truth - 1]
    assert finding.inside == pytest.approx(recall)
    assert np.isnan(estimate_scores(engine, engine.count_classes(by=["tile"]))["accuracy"].value)
