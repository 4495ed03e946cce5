import pytest


def test_demo_error_patterns_rank_first(run_cli, demo_directory):
    models = run_cli("findings", demo_directory, "--json").json["models"]
    findings = [row for row in models["unet"]["findings"] if row["role"] == "stands"]
    causes = [(row["class_name"], row["where"].split()[0]) for row in findings]
    assert causes[0] == ("Rubber", "cloudy_apr")
    assert ("Mining", "object_size") in causes
    assert {name for _, name in causes} == {"cloudy_apr", "object_size", "boundary_distance"}
    assert models["forest"]["summary"][0].startswith("Nothing significant")


def test_text_output_matches_python_api(run_cli, demo_directory, demo):
    top_finding = demo.findings("unet").iloc[0]
    stdout = run_cli("findings", demo_directory, "--model", "unet").stdout
    assert f"1. {top_finding.sentence}" in stdout and "truth == 2 and cloudy_apr == 1" in stdout


def test_cloud_search_separates_april_from_may(run_cli, demo_directory):
    result = run_cli("findings", demo_directory, "--model", "unet", "--clouds", "--json")
    report = result.json["models"]["unet"]
    assert (
        report["cloud_search"][0]["where"] == report["divergence"][0]["where"] == "cloudy_apr == 1"
    )
    assert (
        "only goes with: April is cloudy" in run_cli("findings", demo_directory, "--clouds").stdout
    )


@pytest.mark.parametrize("name", ["flanders-s2", "slovenia-s2"])
def test_cloud_search_on_few_tiles_has_no_intervals(run_cli, shared_data_directory, name):
    report = run_cli("findings", shared_data_directory / name / "data", "--clouds", "--json").json
    rows = report["models"]["random_forest"]["cloud_search"]
    assert rows and all(row["low"] is None and row["reason"] for row in rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("--where", "not correct"), "picks by outcome"), (("--also", "ndvo"), "ndvi")],
)
def test_invalid_search_is_rejected(run_cli, demo_directory, arguments, message):
    result = run_cli("findings", demo_directory, *arguments)
    assert result.exit_code == 2 and message in result.stderr
