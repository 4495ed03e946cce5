import pandas as pd
import pytest
from support.boundary_oracle import make_random_labels
from support.native_datasets import write_models
from support.surveys import OLOFSSON, OLOFSSON_STRATA

import explorer
from explorer.analysis.reporting import to_jsonable


@pytest.fixture
def survey_arguments(tmp_path):
    pd.DataFrame(OLOFSSON).to_csv(tmp_path / "samples.csv", index=False)
    strata = pd.DataFrame(OLOFSSON_STRATA.items(), columns=["stratum", "pixels"])
    strata.to_csv(tmp_path / "strata.csv", index=False)
    return tmp_path / "samples.csv", "--strata", tmp_path / "strata.csv", "--pixel-size", 30


@pytest.fixture
def two_models(tmp_path):
    tiles = [make_random_labels(seed) for seed in range(6)]
    return write_models(tmp_path, a=tiles, b=[(truth, pred[::-1]) for truth, pred in tiles])


def test_area_matches_olofsson(run_cli, survey_arguments):
    output = run_cli("area", *survey_arguments, "--json").json
    assert output == explorer.estimate_area(OLOFSSON, OLOFSSON_STRATA, 30).as_json()
    assert output["classes"]["Deforestation"]["area_ha"] == pytest.approx(
        {"value": 21158, "se": 6158 / 1.96}, abs=0.5
    )
    assert "581,386 ± 16,282" in run_cli("area", *survey_arguments).stdout


def test_area_reads_spreadsheet_csv(run_cli, survey_arguments):
    expected = run_cli("area", *survey_arguments, "--json").json
    samples, strata = survey_arguments[0], survey_arguments[2]
    rows = samples.read_text().replace(",", ";").splitlines()[1:]
    lines = ["Field visits;", ";", "Truth;PRED", *rows[:9], ";", *rows[9:]]
    samples.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    sizes = [f"{name};{size:,}".replace(",", ".") for name, size in OLOFSSON_STRATA.items()]
    strata.write_text("\n".join(["Stratum;Pixels", *sizes, "Total;10.000.000"]))
    assert run_cli("area", *survey_arguments, "--json").json == expected


@pytest.mark.parametrize("number_format", ["{:.18e}", "{:.2E}", "{:.1f}"])
def test_area_accepts_any_number_format_for_codes(run_cli, survey_arguments, number_format):
    codes = {name: 10 * index for index, name in enumerate(OLOFSSON_STRATA)}
    sizes = {codes[name]: pixels for name, pixels in OLOFSSON_STRATA.items()}
    samples = pd.DataFrame(OLOFSSON).map(codes.get)
    samples.assign(truth=samples.truth.map(number_format.format)).to_csv(
        survey_arguments[0], index=False
    )
    rows = (f"{number_format.format(code)},{pixels}" for code, pixels in sizes.items())
    survey_arguments[2].write_text("\n".join(["stratum,pixels", *rows]))
    output = run_cli("area", *survey_arguments, "--json").json
    assert output == explorer.estimate_area(samples, sizes, 30).as_json()
    assert list(output["classes"]) == ["0", "10", "20", "30"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty"), ("stratum,area\nx,1", "'pixels'"), ("stratum,pixels\nx,9", "Unknown stratum")],
)
def test_area_error_names_file_and_cause(run_cli, survey_arguments, text, cause):
    survey_arguments[2].write_text(text)
    result = run_cli("area", *survey_arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert str(survey_arguments[2]) in result.stderr
    assert cause in result.stderr


def test_area_requires_strata_option(run_cli, survey_arguments):
    result = run_cli("area", survey_arguments[0])
    assert result.exit_code == 2
    assert "--strata" in result.stderr


@pytest.mark.parametrize(("command", "title"), [("accuracy", "Kappa"), ("edges", "Boundary IoU")])
def test_report_matches_python_api(run_cli, two_models, command, title):
    where = "edge_distance >= 1"
    report = getattr(explorer.open_dataset(two_models), command)("b", where)
    output = run_cli(command, two_models, "--where", where, "--json").json
    assert output["models"]["b"] == to_jsonable(report.as_json())
    stdout = run_cli(command, two_models, "--model", "b", "--where", where).stdout
    assert all(text in stdout for text in (title, *report.format_sentences()))


def test_compare_matches_python_api(run_cli, two_models):
    data = explorer.open_dataset(two_models)
    output = run_cli("compare", two_models, "--against", "a", "--json").json
    assert output["comparisons"] == [data.compare("b", "a").as_json()]
    assert output["leaderboard"]["models"] == ["a", "b"]
    label_errors = output["suspected_label_errors"]
    assert label_errors["pixels"] == data.count([], "a", label_errors["where"]) > 0
    assert "a is ahead" in run_cli("compare", two_models).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("compare", "a"), "only one model"),
        (("compare", ".", "--against", "c"), "Unknown model 'c'"),
        (("accuracy", ".", "--threshold", "80"), "from 0 to 1"),
    ],
)
def test_invalid_arguments_exit_with_code_2(run_cli, two_models, arguments, cause):
    command, directory, *options = arguments
    result = run_cli(command, two_models / directory, *options)
    assert result.exit_code == 2
    assert cause in result.stderr
