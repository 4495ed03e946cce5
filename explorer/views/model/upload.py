"""Classify an uploaded image with the CNN that made the predictions."""

from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from threading import Lock

import numpy as np
import param

from explorer.baselines import cnn
from explorer.baselines.cnn.classifier import REVIEW_BELOW
from explorer.baselines.cnn.image_io import IMAGE_SUFFIXES
from explorer.baselines.cnn.run import MODEL_FILE
from explorer.core.errors import UnavailableError
from explorer.core.files import get_file_signature
from explorer.core.formatting import format_percent
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.tiles.bars import plot_probabilities
from explorer.plotting.tiles.maps import plot_tile_image
from explorer.state import StateSnapshot
from explorer.views.base import GridPosition
from explorer.views.common.reports import RunFileView
from explorer.views.content import Content, Plot, Span, TextBlock
from explorer.views.controls import Control, Number, Upload

_MAX_BAR_COUNT = 15
# Every browser tab shares the loaded model, and Keras's `predict` is not thread-safe.
_keras_lock = Lock()


@dataclass(frozen=True)
class ClassificationResult:
    name: str
    pixels: np.ndarray
    prediction: cnn.Prediction
    review_below: float
    legend: Legend


class ClassifyImage(RunFileView):
    slug = "classify"
    title = "Classify an image"
    app_only = True
    hint = "Any size; it is prepared as in training and is not saved"
    positions = (GridPosition("Model", 1, 0, height=340),)
    file_name = MODEL_FILE
    follows_selection = False

    image = param.Tuple(None, length=2, doc="The file's name and content.")
    review_below = param.Number(REVIEW_BELOW, bounds=(0, 1))

    def compute(self, snapshot: StateSnapshot) -> ClassificationResult:
        path = self.get_file_path(snapshot)
        if self.image is None:
            raise UnavailableError("Choose an image to see the probability of each class.")
        (name, content), review_below = self.image, self.review_below
        with _keras_lock:
            classifier = _load_classifier(path, get_file_signature(path))
            pixels = classifier.read_image(BytesIO(content), name)
            [prediction] = classifier.classify_images([pixels], review_below)
        return ClassificationResult(name, pixels, prediction, review_below, snapshot.legend)

    def draw(self, result: ClassificationResult) -> Content:
        side = len(result.pixels)
        title = f"As the model sees it, {side} × {side}"
        image = Plot("uploaded", plot_tile_image(result.pixels), title=title)
        return [_format_prediction(result), [image, _draw_probabilities(result)]]

    def get_controls(
        self, snapshot: StateSnapshot, result: ClassificationResult | None
    ) -> list[Control]:
        threshold = Number("review_below", "Review below", self.review_below, 0, 1, 0.01)
        return [threshold, Upload("Image", ",".join(IMAGE_SUFFIXES))]

    def on_upload(self, name: str, content: bytes) -> None:
        self.image = name, content


@lru_cache(maxsize=4)
def _load_classifier(path: Path, _signature: str) -> cnn.Classifier:
    return cnn.load(path)


def _format_prediction(result: ClassificationResult) -> TextBlock:
    prediction = result.prediction
    spans: list[str | Span] = [
        f"{result.name}: ",
        Span(prediction.label, "strong"),
        f", {format_percent(prediction.confidence, 1)}. ",
    ]
    if prediction.needs_review:
        spans.append(
            Span(f"Uncertain (below {format_percent(result.review_below)}): review it. ", "worse")
        )
    note = "An image unlike any class can still get a high probability."
    return TextBlock([[*spans, Span(note, "muted")]])


def _draw_probabilities(result: ClassificationResult) -> Plot:
    probabilities = result.prediction.probabilities
    names = list(probabilities)[:_MAX_BAR_COUNT]
    colours = dict(zip(result.legend.labels, result.legend.colours, strict=True))
    element = plot_probabilities(
        [probabilities[name] for name in names],
        names,
        [colours.get(name, theme.ACCENT) for name in names],
    )
    title = "Every class" if names == list(probabilities) else f"The {len(names)} likeliest"
    return Plot("probabilities", element, title=title, weight=3)
