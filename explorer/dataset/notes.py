"""The notes that a dataset shows about its inputs."""

from collections.abc import Iterator

from explorer.analysis.accuracy.data_summary import detect_class_code_mismatch
from explorer.analysis.survey.weights import count_weighted, get_sample_weights
from explorer.core.formatting import format_count, format_percent
from explorer.engine.loading import LoadedModels

_MIN_UNPREDICTED_FRACTION = 0.01


def iter_notes(loaded: LoadedModels) -> Iterator[str]:
    """Yield what was skipped, assumed or found inconsistent, the most serious first."""
    engines = loaded.engines.values()
    yield from filter(None, map(detect_class_code_mismatch, engines))
    for sample in filter(None, map(get_sample_weights, engines)):
        yield from sample.notes
    for engine in engines:
        if engine.skipped:
            reasons = " ".join(list(dict.fromkeys(engine.skipped.values()))[:3])
            tile_count = format_count(len(engine.skipped), "tile")
            yield f"{tile_count} of {engine.name} left out. {reasons}"
    for engine in engines:
        counts = count_weighted(engine, ["pred"])
        fraction = counts[-1] / counts.sum()
        if fraction >= _MIN_UNPREDICTED_FRACTION:
            yield (
                f"{engine.name} has no prediction for {format_percent(fraction)} of the labelled "
                f"{engine.schema.unit}s. They count as false negatives."
            )
    yield from loaded.notes
    for engine in engines:
        yield from engine.notes
