"""`lcexplore sample`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from explorer.cli.inputs import MAP_OPTIONS, JsonOption, add_input_options, parse_number_table
from explorer.cli.options import create_option
from explorer.cli.reports import print_summaries
from explorer.cli.terminal import print_json, print_stdout
from explorer.core.errors import InputError


def register_commands(app: typer.Typer) -> None:
    app.command("sample")(add_input_options(run_sample, dict, MAP_OPTIONS))


def run_sample(
    inputs: dict[str, Any],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .gpkg, .geojson, .fgb or .csv file."
        ),
    ],
    sample_size: Annotated[int | None, create_option("N", "The number of points.")] = None,
    target_standard_error: Annotated[
        float | None, create_option("X", "Size the sample for this standard error of accuracy.")
    ] = None,
    expected_accuracy: Annotated[
        str | None,
        create_option("X", "Anticipated user's accuracy, or CLASS=X,... Default 0.7."),
    ] = None,
    min_per_stratum: Annotated[
        int | None, create_option("N", "The minimum number of points in a class. Default 50.")
    ] = None,
    seed: Annotated[int, create_option("S", "The seed of the random generator.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
    json: JsonOption = False,
) -> None:
    """Draw a stratified random sample of a map's pixels, as points to label."""
    from explorer.analysis.survey.drawing import draw_sample
    from explorer.io.writers.points import check_points_path

    if "pred" not in inputs:
        raise InputError("Give the map to sample as --pred.")
    check_points_path(output, overwrite)
    if expected_accuracy is not None:
        inputs["expected_accuracy"] = parse_number_table(expected_accuracy)
    if min_per_stratum is not None:
        inputs["min_per_stratum"] = min_per_stratum
    sample = draw_sample(
        sample_size=sample_size, target_standard_error=target_standard_error, seed=seed, **inputs
    )
    sample.save(output, overwrite)
    if json:
        print_json(sample.as_json())
        return
    print_summaries(sample)
    print_stdout(
        f"Wrote {output}. Enter each point's class in the field 'truth', then give the file to "
        "`lcexplore area` as --truth, with the same --pred."
    )
