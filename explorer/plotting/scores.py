"""A score of each class, as bars with confidence intervals."""

from typing import Any

import holoviews as hv
import numpy as np

from explorer.analysis.accuracy.confusion import ConfusionMatrix
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.formatting import SCORE_NAMES, format_score
from explorer.core.legend import Legend
from explorer.plotting import theme
from explorer.plotting.hooks import PixelOffset
from explorer.plotting.style import compose_plot, create_layer
from explorer.plotting.ticks import build_class_ticks

_TRACK = "#f1f3f5"
_VALUE_LABEL_WIDTH, _MAX_BAR_HEIGHT = 42, 18


def plot_scores(
    confusion: ConfusionMatrix,
    metric: str = "dice",
    *,
    legend: Legend | None = None,
    size: tuple[int, int] = (340, 280),
    **options: Any,
) -> Any:
    """Plot a score of each class, with its 95% confidence interval.

    Parameters
    ----------
    confusion : ConfusionMatrix
        The result of `Dataset.confusion`.
    metric : {"dice", "iou", "recall", "precision"}, default "dice"
        The score.
    legend : Legend, optional
        Class names and colours. Defaults to the dataset's.
    size : (int, int)
        Width and height in pixels inside the axes, to which the text is fitted.
    **options
        HoloViews plot options.

    Returns
    -------
    holoviews.Overlay
        Class `i` is at y = `i`.

    Examples
    --------
    >>> import explorer
    >>> from explorer import plotting
    >>> data = explorer.open_dataset(truth=[[0, 0, 1, 1]], pred=[[0, 1, 1, 1]])
    >>> plotting.plot_scores(data.confusion(), "recall").Scores.I["recall"].tolist()
    [0.5, 1.0]
    """
    if metric not in SCORE_NAMES:
        raise InputError(format_unknown_name("metric", metric, SCORE_NAMES))
    legend, (width, height) = legend or confusion.engine.legend, size
    values, (low, high) = confusion.compute_score(metric), confusion.get_interval_bounds(metric)
    indices, zeros = np.arange(len(legend)), np.zeros(len(legend))
    half_height = min(0.36, _MAX_BAR_HEIGHT / 2 * len(legend) / height)
    tops, bottoms = indices - half_height, indices + half_height
    score = hv.Dimension(metric, label=SCORE_NAMES[metric])
    texts = list(map(format_score, values))
    descriptions = [
        text if np.isnan(lower) else f"{text} ({lower:.3f} to {upper:.3f})"
        for text, lower, upper in zip(texts, low, high, strict=True)
    ]
    labelled = indices if height / len(legend) >= 10 else indices[:0]
    box = ["start", "top", score, "bottom"]
    layers = [
        create_layer(
            hv.Rectangles,
            "Tracks",
            (zeros, tops, zeros + 1, bottoms, legend.labels, descriptions, confusion.matrix.sum(1)),
            box,
            ["class_name", "description", "support"],
            fill_color=_TRACK,
            line_color=None,
            hover_tooltips=[
                ("Class", "@class_name"),
                ("Score", "@description"),
                ("Support", "@support{0,0}"),
            ],
        ),
        create_layer(
            hv.Rectangles,
            "Scores",
            (zeros, tops, values, bottoms, legend.labels, legend.colours),
            box,
            ["class_name", "colour"],
            fill_color="colour",
            line_color=None,
        ),
        create_interval_layer(low, high, indices),
        create_layer(
            hv.Labels,
            "Values",
            (np.ones(len(labelled)), labelled, texts[: len(labelled)]),
            [score, "class_index"],
            "text",
            text_align="left",
            hooks=[PixelOffset(6)],
        ),
    ]
    defaults = {
        "xlim": (0, width / max(width - _VALUE_LABEL_WIDTH, width / 2)),
        "ylim": (-0.5, len(legend) - 0.5),
        "invert_yaxis": True,
        "xlabel": score.label,
        "ylabel": "",
        "xticks": {0: "0", 0.5: "0.5", 1: "1"},
        "yticks": build_class_ticks(legend.labels, height),
    }
    return compose_plot(layers, **defaults | options)


def create_interval_layer(low: Any, high: Any, y: Any, colour: str = theme.INK) -> Any:
    """Return horizontal confidence intervals."""
    kdims = ["low", "y", "high", "y_end"]
    return create_layer(
        hv.Segments, "Intervals", (low, y, high, y), kdims, line_color=colour, line_width=1.2
    )
