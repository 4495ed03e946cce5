"""Whether the model made a prediction. Unlike `pred`, this can restrict the scope."""

from collections.abc import Iterator

from explorer.core.feature import Feature, FeatureContext
from explorer.core.labels import NO_LABEL

HAS_PREDICTION_FEATURE = "has_prediction"


def create_features(context: FeatureContext) -> Iterator[Feature]:
    yield Feature(
        HAS_PREDICTION_FEATURE,
        "Has a prediction",
        "Outcome",
        lambda tile: tile.pred != NO_LABEL,
        levels=(0, 1),
        level_names=("no", "yes"),
        on_demand=True,
    )
