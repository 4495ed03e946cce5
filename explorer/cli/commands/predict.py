"""`lcexplore predict`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from explorer.cli.inputs import JsonOption
from explorer.cli.options import create_option
from explorer.cli.terminal import print_json, print_stderr, print_stdout, print_table
from explorer.core.errors import InputError
from explorer.core.formatting import format_percent

if TYPE_CHECKING:
    from explorer.baselines.cnn import Prediction


def register_commands(app: typer.Typer) -> None:
    app.command("predict")(run_predict)


def run_predict(
    model_directory: Annotated[
        Path, typer.Argument(metavar="MODEL_DIR", help="From `lcexplore train`.")
    ],
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="IMAGE...", help="Images for a CNN; .npz tiles or GeoTIFFs for another model."
        ),
    ],
    review_below: Annotated[
        float | None,
        create_option("P", "CNN: flag images below this confidence. Default 0.8.", min=0, max=1),
    ] = None,
    out: Annotated[
        Path | None, create_option("DIR", "A new directory. Default: predictions.")
    ] = None,
    cloud_masks: Annotated[list[str] | None, create_option("PATH", "One for each date.")] = None,
    scl: Annotated[
        bool, typer.Option("--scl", help="The masks are Sentinel-2 scene classes.")
    ] = False,
    cloud_mask_type: Annotated[
        str | None, create_option("TYPE", "The masks' product, as for `lcexplore metrics`.")
    ] = None,
    sensor: Annotated[str | None, create_option("NAME", "Names bands such as B08.")] = None,
    bands: Annotated[
        str | None, create_option("NAMES", "The imagery's bands: blue,green,red.")
    ] = None,
    config: Annotated[
        str | None, create_option("FILE", "A dataset.toml, for scale and offset.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Classify new images, tiles or scenes with a trained model.

    --review-below is for a CNN. The options from --out to --config are for the other models.
    """
    from explorer.baselines.cnn.classifier import REVIEW_BELOW, find_model

    if find_model(model_directory):
        if out or cloud_masks or scl or cloud_mask_type or sensor or bands or config:
            raise InputError(
                "A CNN accepts only --review-below and --json, and prints its predictions to "
                "standard output."
            )
        _classify_images(
            model_directory, inputs, REVIEW_BELOW if review_below is None else review_below, json
        )
        return
    if review_below is not None:
        raise InputError(f"{model_directory}: has no .keras model; --review-below needs a CNN.")

    from explorer.baselines.random_forest.prediction import predict_tiles

    output_directory = predict_tiles(
        model_directory,
        inputs,
        out,
        clouds=cloud_masks or (),
        config=config,
        bands=bands.split(",") if bands else None,
        cloud_mask="scl" if scl else cloud_mask_type,
        sensor=sensor,
    )
    if json:
        print_json({"folder": str(output_directory)})
    else:
        print_stdout(str(output_directory))


def _classify_images(
    model_directory: Path, inputs: list[Path], review_below: float, json: bool
) -> None:
    from explorer.baselines import cnn

    classifier = cnn.load(model_directory)
    paths, pixels = [], []
    for path in inputs:
        try:
            pixels.append(classifier.read_image(path))
            paths.append(path)
        except InputError as error:
            print_stderr(f"Left out {error}")
    predictions = list(zip(paths, classifier.classify_images(pixels, review_below), strict=True))
    if json:
        images = [{"path": str(path)} | prediction.to_json() for path, prediction in predictions]
        print_json({"review_below": review_below, "images": images})
    else:
        for path, prediction in predictions:
            _print_prediction(path, prediction)
    if unreadable_count := len(inputs) - len(paths):
        raise InputError(f"{unreadable_count:,} of {len(inputs):,} images could not be read.")


def _print_prediction(path: Path, prediction: Prediction) -> None:
    flag = "  uncertain: review" if prediction.needs_review else ""
    print_stdout(f"{path}: {prediction.label} ({format_percent(prediction.confidence, 1)}){flag}")
    rows = [[name, f"{probability:.4f}"] for name, probability in prediction.probabilities.items()]
    print_table(["class", "probability"], rows)
    print_stdout()
