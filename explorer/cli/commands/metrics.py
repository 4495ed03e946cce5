"""`lcexplore metrics`"""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from explorer.cli.inputs import JsonOption, ModelOption, WhereOption, add_input_options
from explorer.cli.options import TextCommand
from explorer.cli.terminal import print_json, print_notes, print_stdout, print_table
from explorer.core.formatting import SCORE_NAMES, format_count, format_score
from explorer.core.zones import ZONE_FEATURE

if TYPE_CHECKING:
    from explorer.analysis.accuracy.confusion import ConfusionMatrix
    from explorer.analysis.strata import Stratum
    from explorer.dataset import Dataset

_MAX_NAMED_COLUMNS = 12
_OVERALL_TITLES = {"accuracy": "Accuracy", "mean_dice": "Mean Dice", "mean_iou": "Mean IoU"}


def register_commands(app: typer.Typer) -> None:
    app.command("metrics", cls=TextCommand)(add_input_options(run_metrics))


def run_metrics(
    data: Dataset,
    model: ModelOption = None,
    where: WhereOption = "",
    by: Annotated[
        str | None, typer.Option(metavar="FEATURE", help="Also score each of its values or bins.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Print each model's confusion matrix and scores."""
    results = [data.confusion(name, where) for name in ([model] if model else data.models)]
    strata_by_result = [_compute_strata(result, by, where) if by else [] for result in results]
    print_notes(data.notes)
    if json:
        models = {
            result.engine.name: _build_json(result, by, strata)
            for result, strata in zip(results, strata_by_result, strict=True)
        }
        print_json(
            {"models": models, "where": where, "synthetic": data.synthetic, "notes": data.notes}
        )
        return
    for result, strata in zip(results, strata_by_result, strict=True):
        _print_heading(result, data.synthetic)
        _print_matrix(result)
        _print_scores(result)
        if by == ZONE_FEATURE and result.engine.source.zones:
            _print_zones(result)
        elif by and strata:
            _print_strata(by, strata)


def _compute_strata(result: ConfusionMatrix, by: str, where: str) -> list[Stratum]:
    from explorer.analysis.strata import compute_strata

    return compute_strata(result.engine, by, where)


def _build_json(result: ConfusionMatrix, by: str | None, strata: list[Stratum]) -> dict[str, Any]:
    engine = result.engine
    content: dict[str, Any] = result.as_json() | {
        "ignored": int(engine.label_counts.ignored.sum()),
        "outside": int(engine.label_counts.outside.sum()),
        "tiles": len(engine.tiles),
        "skipped": [{"tile": tile, "reason": reason} for tile, reason in engine.skipped.items()],
    }
    if by:
        content |= {"by": by, "strata": [stratum.as_json() for stratum in strata]}
    if by == ZONE_FEATURE and (zones := engine.source.zones):
        from explorer.analysis.reporting import to_jsonable
        from explorer.analysis.spatial.zone_scores import estimate_zone_scores

        scores = estimate_zone_scores(engine, result.where).scores
        indices = {name: index for index, name in enumerate(zones.names)}
        for stratum in content["strata"]:
            index = -1 if stratum["value"] is None else indices[stratum["label"]]
            stratum["intervals"] = {
                name: {
                    key: to_jsonable(getattr(item, key)[index]) for key in ("low", "high", "blocks")
                }
                for name, item in scores.items()
            }
    return content


def _format_with_interval(value: float, low: float, high: float) -> str:
    return format_score(value) + ("" if math.isnan(low) else f" [{low:.3f}, {high:.3f}]")


def _print_heading(result: ConfusionMatrix, synthetic: bool) -> None:
    engine = result.engine
    total = format_count(int(result.matrix.sum()), engine.schema.unit)
    counts = [f"{total} where {result.where}" if result.where else total]
    if engine.schema.spatial:
        counts.append(format_count(len(engine.tiles), "tile"))
    counts.append(f"{engine.label_counts.ignored.sum():,} ignored")
    if engine.skipped:
        counts.append(f"{format_count(len(engine.skipped), 'tile')} left out")
    print_stdout(f"{engine.name}{' (synthetic)' if synthetic else ''}: {', '.join(counts)}\n")


def _print_matrix(result: ConfusionMatrix) -> None:
    legend = result.engine.legend
    columns = list(legend.labels if len(legend) <= _MAX_NAMED_COLUMNS else map(str, legend.codes))
    if result.matrix[:, -1].any():
        columns.append("unpredicted")
    rows = [
        [label, *(f"{count:,}" for count in counts[: len(columns)])]
        for label, counts in zip(legend.labels, result.matrix, strict=True)
    ]
    print_table(["truth \\ predicted", *columns], rows)
    print_stdout()


def _print_scores(result: ConfusionMatrix) -> None:
    from explorer.analysis.spatial.blocks import get_resampling_blocks

    def get_estimate(name: str) -> tuple[Any, ...]:
        return result.compute_score(name), *result.get_interval_bounds(name)

    columns = [map(_format_with_interval, *get_estimate(name), strict=True) for name in SCORE_NAMES]
    support = [f"{count:,}" for count in result.matrix.sum(axis=1)]
    rows = zip(result.engine.legend.labels, *columns, support, strict=True)
    print_table(["class", *SCORE_NAMES.values(), "support"], rows)
    print_stdout()
    if result.is_weighted:
        print_stdout(
            "The scores are weighted by stratum area; the matrix and support count points."
        )
    for name, title in _OVERALL_TITLES.items():
        print_stdout(f"{title:<10} {_format_with_interval(*map(float, get_estimate(name)))}")
    if interval := result.intervals.get("accuracy"):
        if reason := interval.get_undefined_reason():
            print_stdout(f"No intervals: {reason}.")
        else:
            print_stdout(
                f"95% intervals, from resampling {get_resampling_blocks(result.engine).description}"
                f" ({interval.blocks:.0f} effective blocks)."
            )
    print_stdout(f"{result.undefined}\n" if result.undefined else "")


def _print_strata(by: str, strata: list[Stratum]) -> None:
    recall_titles = [f"recall {label}" for label in strata[0].confusion.engine.legend.labels]
    rows = []
    for stratum in strata:
        confusion = stratum.confusion
        scores = confusion.accuracy, confusion.mean_dice, *confusion.compute_score("recall")
        rows.append([stratum.label, f"{confusion.matrix.sum():,}", *map(format_score, scores)])
    print_table([by, "count", "accuracy", "mean Dice", *recall_titles], rows)
    print_stdout()


def _print_zones(result: ConfusionMatrix) -> None:
    from explorer.analysis.spatial.zone_scores import NO_ZONE, estimate_zone_scores, get_zones
    from explorer.stats.jackknife import MIN_EFFECTIVE_BLOCKS

    engine, rows = result.engine, []
    zone_scores = estimate_zone_scores(engine, result.where)
    scores, counts = zone_scores.scores, zone_scores.counts.support.sum(axis=1)
    for index, name in enumerate([*get_zones(engine).names, NO_ZONE]):
        if counts[index]:
            overall = (scores[metric][index] for metric in ("accuracy", "mean_dice"))
            cells = [_format_with_interval(*map(float, (x.value, x.low, x.high))) for x in overall]
            recalls = map(format_score, scores["recall"].value[index])
            rows.append([name, f"{counts[index]:,}", *cells, *recalls])
    recall_titles = [f"recall {label}" for label in engine.legend.labels]
    print_table([ZONE_FEATURE, "count", "accuracy", "mean Dice", *recall_titles], rows)
    print_stdout(f"A zone has intervals if it spans {MIN_EFFECTIVE_BLOCKS} effective blocks.\n")
