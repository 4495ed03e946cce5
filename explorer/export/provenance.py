"""Provenance metadata of exports, and Python code that reproduces a state."""

import os
from pathlib import Path
from typing import Any

import param

from explorer.analysis.selection_labels import describe_selection
from explorer.analysis.spatial.blocks import get_resampling_blocks
from explorer.core.formatting import format_count, format_truncated_list
from explorer.core.labels import NO_LABEL
from explorer.core.legend import ClassStyle
from explorer.core.version import PRODUCT_NAME, __version__
from explorer.dataset import Dataset
from explorer.export.destination import get_input_paths, get_request_inputs
from explorer.state import State, StateSnapshot
from explorer.views.base import View

_CONVENTIONS = (
    "Rows are truth and columns are predictions.",
    "Counts are exact, over every evaluated {unit}, and scores come from the pooled counts.",
    "0/0 is undefined and is left out of means. A class that is present and wholly missed "
    "scores 0.",
    "Unlabelled truth is ignored. A missing prediction on valid truth is a miss, counted as "
    "unpredicted.",
    "Conditions such as cloud cover choose which {unit}s are scored. A choice of truth, prediction "
    "or correctness only points at outcomes, because filtering by it would distort the scores.",
    "Intervals are 95%, from resampling {blocks}. Findings are associations, not causes.",
)


def clone_state(state: State, **changes: Any) -> State:
    """Return an independent copy of `state`, with `changes` applied and no history or watchers."""
    values = {
        name: value
        for name, value in _get_parameter_values(state).items()
        if not isinstance(state.param[name], param.Event)
    }
    snapshot = state.get_snapshot()
    values["where"] = snapshot.where
    del values["derived_models"]  # `state.data` has them
    # After a change of model these may name missing features, which a new State would reject.
    for name in ("feature", "x", "y"):
        if values[name] not in snapshot.plottable_features:
            values[name] = None
    return State(state.data, **values | changes)


def clone_view(view: View, state: State) -> View:
    """Return a copy of `view` on `state`, to draw at another size without affecting the page."""
    clone = type(view)(state, **_get_parameter_values(view))
    attributes = {
        name: value for name, value in vars(view).items() if not name.startswith("_param")
    }
    attributes.update(state=state, sizes={}, result=None)
    for name, value in attributes.items():
        setattr(clone, name, value)
    return clone


def _get_parameter_values(instance: param.Parameterized) -> dict[str, Any]:
    return {name: value for name, value in instance.param.values().items() if name != "name"}


def format_conventions(snapshot: StateSnapshot) -> list[str]:
    """Return the scoring conventions that every export states."""
    engine = snapshot.engine
    blocks = get_resampling_blocks(engine).description
    return [template.format(unit=engine.schema.unit, blocks=blocks) for template in _CONVENTIONS]


def strip_input_directories(text: str, data: Dataset) -> str:
    """Remove the inputs' parent directories from the paths in `text`, since exports are shared."""
    if os.sep not in text:
        return text
    directories = {path.parent for path in get_input_paths(data)}
    # A table may list its images by absolute paths that end in CLASS_DIRECTORY/FILE.
    first_tiles = (Path(tile) for source in data.sources for tile in source.tiles[:1])
    directories |= {path.parent.parent for path in first_tiles if path.is_absolute()}
    for directory in sorted(directories, key=lambda path: len(path.parts)):
        if directory != directory.parent:  # not the root
            text = text.replace(f"{directory}{os.sep}", "")
    return text


def get_sanitized_notes(snapshot: StateSnapshot) -> list[str]:
    return [strip_input_directories(note, snapshot.data) for note in snapshot.data.notes]


def build_record(snapshot: StateSnapshot) -> dict[str, Any]:
    """Return the JSON-serializable provenance record that is stored with exported data."""
    engine = snapshot.engine
    return {
        "written_by": f"{PRODUCT_NAME} {__version__}",
        "dataset": snapshot.data.name,
        "synthetic": snapshot.data.synthetic,
        "model": engine.name,
        **({"derived_from": origin} if (origin := _describe_derivation(snapshot)) else {}),
        "fingerprint": engine.fingerprint,
        "where": str(snapshot.where),
        "selected": int(engine.count(["truth"], snapshot.where).sum()),
        "evaluated": int(engine.label_counts.evaluated.sum()),
        "ignored": int(engine.label_counts.ignored.sum()),
        "outside": int(engine.label_counts.outside.sum()),
        "tiles": len(engine.tiles),
        "skipped": list(engine.skipped),
        "conventions": format_conventions(snapshot),
        "notes": get_sanitized_notes(snapshot),
    }


def _describe_derivation(snapshot: StateSnapshot) -> str:
    """Return the original model and the corrections of a derived model; otherwise ""."""
    name, steps = snapshot.model, list[str]()
    for model in reversed(snapshot.data.derived_models):
        if model.name == name:
            name, steps = model.source_model, [model.correction.describe(snapshot.legend), *steps]
    return f"{name}: {'; then '.join(steps)}" if steps else ""


def append_synthetic_suffix(name: str, snapshot: StateSnapshot) -> str:
    return f"{name} (synthetic)" if snapshot.data.synthetic else name


def format_dataset_name(snapshot: StateSnapshot) -> str:
    return append_synthetic_suffix(snapshot.data.name, snapshot)


def format_subject(snapshot: StateSnapshot) -> str:
    """Return "MODEL on DATASET", or only one name if they are equal."""
    model, dataset = snapshot.engine.name, snapshot.data.name
    return dataset if model == dataset else f"{model} on {dataset}"


def format_record(snapshot: StateSnapshot) -> dict[str, str]:
    """Return the provenance record as {label: text}, without the empty entries."""
    engine, record = snapshot.engine, build_record(snapshot)
    schema = engine.schema

    model = engine.name
    if engine.other_engines:
        model += f" (also here: {format_truncated_list(list(engine.other_engines), 8)})"

    evaluated = format_count(record["evaluated"], schema.unit)
    if schema.spatial:
        evaluated += f" in {format_count(record['tiles'], 'tile')}"
    evaluated += f"; {record['ignored']:,} ignored"
    if record["outside"]:
        evaluated += f"; {record['outside']:,} outside the prediction"
    if engine.skipped:
        evaluated += f"; {format_count(len(engine.skipped), 'tile')} left out"

    selection = "None"
    if snapshot.where:
        selected = format_count(record["selected"], schema.unit)
        selection = f"{describe_selection(engine, snapshot.where)}: {selected}"

    entries = {
        "Dataset": format_dataset_name(snapshot),
        "Model": model,
        "Derived from": record.get("derived_from", ""),
        "Evaluated": evaluated,
        "Classes": format_truncated_list(engine.legend.labels, 20),
        "Bands": format_truncated_list(schema.bands, 14),
        "Dates": format_truncated_list(schema.dates, 14),
        "Selection": selection,
        "As text": record["where"],
        "Fingerprint": record["fingerprint"],
        "Written by": record["written_by"],
    }
    return {label: text for label, text in entries.items() if text}


def generate_python_code(state: State) -> str:
    """Return code that reopens the dataset in this state.

    Storage options are omitted, because they may contain credentials.
    """
    request, snapshot = state.data.request, state.get_snapshot()
    arguments = ", ".join(
        _format_literal(value) if name == "data" else f"{name}={_format_literal(value)}"
        for name, value in {**get_request_inputs(request), **request.options}.items()
    )
    comment = "  # put your own arrays in place of ..." if "..." in arguments else ""
    keywords = "".join(
        f", {name}={value!r}"
        for name, value in clone_state(state).get_non_default_values().items()
        if name not in ("model", "where")
    )
    derivations = "".join(
        f"data.derive_model({model.name!r}, {model.source_model!r}"
        + "".join(
            f", {key}={value!r}"
            for key, value in model.correction.to_keywords(state.data.legend).items()
        )
        + ")\n"
        for model in state.data.derived_models
    )
    return (
        "import explorer\n\n"
        f"data = explorer.open_dataset({arguments}){comment}\n{derivations}"
        f"model, where = {snapshot.engine.name!r}, {str(snapshot.where)!r}\n"
        "result = data.confusion(model=model, where=where)\n"
        f"app = explorer.Explorer(data, model=model, where=where{keywords})\n"
    )


def _format_literal(value: Any) -> str:
    """Return `value` as Python source, or "..." if it has no literal form."""
    # Convert these two back from their parsed form to the form that `open_dataset` accepts.
    if isinstance(value, ClassStyle):
        value = {key: item for key, item in vars(value).items() if item is not None}
    if isinstance(value, int) and value == NO_LABEL:
        value = "ignore"
    if isinstance(value, dict):
        items = (f"{_format_literal(key)}: {_format_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list | tuple | set | frozenset):
        return f"[{', '.join(map(_format_literal, value))}]"
    if isinstance(value, str | Path):
        return repr(_strip_url_credentials(str(value)))
    return repr(value) if isinstance(value, int | float | None) else "..."


def _strip_url_credentials(text: str) -> str:
    """Remove the query and the user information from a URL. Other text is returned unchanged."""
    if "://" not in text:
        return text
    scheme, _, location = text.partition("?")[0].partition("://")
    authority, slash, path = location.partition("/")
    return f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}"
