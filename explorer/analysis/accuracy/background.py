"""Whether a model is biased toward the background class."""

import re
from dataclasses import dataclass

import numpy as np

from explorer.analysis.survey.weights import count_weighted
from explorer.core.formatting import format_percent
from explorer.core.legend import Legend
from explorer.engine.query_engine import QueryEngine
from explorer.stats.jackknife import Estimate

MIN_RELATIVE_BIAS = 0.005
_BACKGROUND_NAME = re.compile(r"background|bg|everything else|others?|rest|unclassified|clutter")


@dataclass(frozen=True)
class BackgroundClass:
    """The class that is tested for bias, as an index into the legend."""

    index: int
    is_fallback: bool
    """True if the legend has no background class, so that `index` is the majority class."""


def find_background_class(engine: QueryEngine) -> BackgroundClass:
    """Return the class with a background name, else an unnamed class 0, else the majority class."""
    legend = engine.legend
    for index, name in enumerate(legend.names):
        if _BACKGROUND_NAME.fullmatch(name.casefold().replace("_", " ")):
            return BackgroundClass(index, is_fallback=False)
    if (0, "0") in zip(legend.codes, legend.names, strict=True):
        return BackgroundClass(legend.codes.index(0), is_fallback=False)
    return BackgroundClass(int(count_weighted(engine, ["truth"]).argmax()), is_fallback=True)


def format_background_bias(
    background: BackgroundClass, legend: Legend, relative_bias: Estimate
) -> tuple[str, str]:
    """Return the conclusion and its evidence. `relative_bias` has one entry per class."""
    bias, label = relative_bias[background.index], legend.labels[background.index]
    target = "the majority class" if background.is_fallback else "the background"
    if np.isnan(bias.value):
        return f"Bias toward {target} is undefined", f"{label} has no support here"
    value = float(bias.value)
    direction = "over" if value > 0 else "under"
    evidence = f"{label} is {direction}-predicted by {format_percent(abs(value), 1)} of its support"
    if value == 0:
        evidence = f"{label} is predicted as often as it is labelled"
    if value < MIN_RELATIVE_BIAS:
        return f"Not biased toward {target}", evidence
    if np.isnan(bias.low):
        return f"Biased toward {target} (untested)", evidence
    return f"{'Biased' if bias.significant else 'No significant bias'} toward {target}", evidence
