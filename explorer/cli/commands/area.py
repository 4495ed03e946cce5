"""`lcexplore area`"""

from typing import Annotated, Any

import typer

from explorer.cli.inputs import MAP_OPTIONS, JsonOption, ModelOption, add_input_options
from explorer.cli.options import create_option
from explorer.cli.reports import print_summaries
from explorer.cli.terminal import print_json
from explorer.core.errors import InputError


def register_commands(app: typer.Typer) -> None:
    names = ("truth", "truth_field", "truth_layer", *MAP_OPTIONS)
    app.command("area")(add_input_options(run_area, dict, names))


def run_area(
    inputs: dict[str, Any],
    samples: Annotated[
        str | None,
        typer.Argument(
            metavar="[SAMPLES.csv]",
            help="In place of --truth and --pred: the columns truth, pred and, unless the strata "
            "are the map's classes, stratum.",
        ),
    ] = None,
    strata: Annotated[
        str | None,
        create_option("STRATA.csv", "With SAMPLES.csv: the columns stratum and pixels."),
    ] = None,
    pixel_size: Annotated[
        float | None, create_option("METRES", "A pixel's side, if no CRS gives it.")
    ] = None,
    model: ModelOption = None,
    json: JsonOption = False,
) -> None:
    """Estimate class areas and accuracies, with intervals, from a stratified random sample."""
    if samples and strata and not (inputs or model):
        from explorer.analysis.accuracy.area import estimate_area

        estimate = estimate_area(samples, strata, pixel_size)
    elif inputs.keys() >= {"truth", "pred"} and not (samples or strata):
        from explorer.analysis.survey.map_area import estimate_map_area

        estimate = estimate_map_area(model=model, pixel_size=pixel_size, **inputs)
    else:
        raise InputError(
            "Give either --truth POINTS and --pred MAP, or SAMPLES.csv and --strata STRATA.csv."
        )
    if json:
        print_json(estimate.as_json())
    else:
        print_summaries(estimate)
