"""Adds derived models to the loaded ones, and removes them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from explorer.analysis.improvement.corrections.definition import DerivedModel
from explorer.core.errors import InputError, format_unknown_name
from explorer.engine.loading import LoadedModels
from explorer.engine.query_engine import QueryEngine
from explorer.index.model_index import ModelIndex


def update_derived_models(
    loaded: LoadedModels,
    previous: Sequence[DerivedModel],
    models: Sequence[DerivedModel],
    scheduler_address: str | None,
    prepare_engine: Callable[[QueryEngine], None] = lambda engine: None,
) -> LoadedModels:
    """Return a copy of `loaded` whose derived models are `models`, in place of `previous`.

    Every engine is replaced, since its features depend on the other models. `prepare_engine` is
    called for the models that are new or redefined. `loaded` is unchanged, and remains usable.
    """
    from explorer.analysis.improvement.corrections.source import create_derived_source

    old_engines = {
        name: engine
        for name, engine in loaded.engines.items()
        if engine.source.original is engine.source
    }
    engines: dict[str, QueryEngine] = {}
    for name, engine in old_engines.items():
        engines[name] = engine.clone(engines)
    new_engines: dict[str, QueryEngine] = {}
    for model in models:
        if model.name in engines:
            raise InputError(f"A model named {model.name!r} already exists. Choose another name.")
        if model.source_model not in engines:
            raise InputError(
                f"Cannot derive {model.name!r}. "
                + format_unknown_name("model", model.source_model, engines)
            )
        if model in previous and model.source_model not in new_engines:
            engines[model.name] = loaded.engines[model.name].clone(engines)
            continue
        base = engines[model.source_model]
        source = create_derived_source(base, model.name, model.correction)
        index = ModelIndex(source, scheduler_address)
        for tile in index.skipped.keys() - base.skipped.keys():
            raise InputError(f"Cannot derive {model.name!r}. {index.skipped[tile]}")
        engines[model.name] = new_engines[model.name] = QueryEngine(index, loaded.legend, engines)
    for engine in new_engines.values():
        prepare_engine(engine)
    return replace(loaded, engines=engines)


def restore_derived_models(
    loaded: LoadedModels, models: Sequence[DerivedModel], scheduler_address: str | None
) -> LoadedModels:
    """Add `models` after a refresh. Any that no longer fits the data is left out, with a note."""
    restored: list[DerivedModel] = []
    for model in models:
        try:
            loaded = update_derived_models(loaded, restored, [*restored, model], scheduler_address)
            restored.append(model)
        except InputError as error:
            note = f"The derived model {model.name} was left out. {error}"
            loaded = replace(loaded, notes=[*loaded.notes, note])
    return loaded
