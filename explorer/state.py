"""Per-tab application state: the mutable `State` and its immutable `StateSnapshot`."""

import math
import os
import re
from collections import deque
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np
import param

from explorer.analysis import unmixing
from explorer.analysis.improvement.corrections.definition import Correction, DerivedModel
from explorer.analysis.tile_ranking import SORT_LABELS, THRESHOLD_LABELS, TileRanking, rank_tiles
from explorer.core.errors import InputError, format_unknown_name
from explorer.core.legend import Legend
from explorer.core.parsing import as_selection
from explorer.core.selection import Selection, SelectionLike
from explorer.dataset import Dataset
from explorer.demo import DEFAULT_MODEL
from explorer.engine.query_engine import QueryEngine
from explorer.features.unmixing import Endmembers
from explorer.imaging.superpixels import Superpixels
from explorer.url_values import OMITTED_VALUE, decode_value, describe_invalid_value, encode_value

STATE_KEYS = (
    "model",
    "where",
    "tile",
    "feature",
    "x",
    "y",
    "sort",
    "worse_than",
    "threshold_metric",
    "palette",
)
"""Parameters serialized to URLs and generated code. `model` is first: it validates the others."""
DEFAULT_ENDMEMBER_ORIGIN = "the clear interior of each class"

MAX_DERIVED_MODELS = 8

type _CorrectionValues = tuple[tuple[tuple[int, float], ...], float | None, int | None, int | None]
_JSON_TYPES: dict[str, Any] = {
    "derived_models": list[tuple[str, str, _CorrectionValues]],
    "pixel": tuple[str, int, int],
    "region": tuple[str, int, str],
    "zoom": tuple[str, float, float, float, float],
    "superpixels": tuple[str, int, float],
    "endmembers": tuple[tuple[str, ...], list[list[float | None]]],
}
"""The type of each parameter that a URL holds as JSON."""
# In the order of restoration: endmembers define features, and setting `pixel` clears `region`.
_URL_KEYS = (
    "derived_models",
    "model",
    "endmembers",
    "endmember_origin",
    "superpixels",
    *STATE_KEYS[1:],
    "pixel",
    "region",
    "zoom",
    "tab",
)
_SNAPSHOT_KEYS = (*STATE_KEYS, "pixel", "region", "superpixels", "endmembers", "endmember_origin")
_RUNS_PATTERN = re.compile(r"(\d{1,8} [1-9]\d{0,7}( \d{1,8} \d{1,8})*)?", re.ASCII)
_MAX_UNDO_STEPS = 200


@dataclass(frozen=True, eq=False)
class StateSnapshot:
    """Immutable copy of a `State`, from which views compute in worker threads.

    The `selected_*` fields hold the state's raw values. The properties `tile`, `pixel`, `feature`
    and `scatter_features` resolve them against `engine` and apply the defaults.
    """

    data: Dataset
    engine: QueryEngine
    where: Selection
    legend: Legend
    """The legend in the selected palette."""
    selected_tile: str | None
    selected_pixel: tuple[str, int, int] | None
    region: tuple[str, int, str] | None
    selected_features: tuple[str | None, str | None, str | None]
    """The state's `feature`, `x` and `y`."""
    sort: str
    worse_than: float | None
    threshold_metric: str
    superpixels: Superpixels
    endmembers: Endmembers | None
    endmember_origin: str

    @property
    def model(self) -> str:
        return self.engine.name

    @property
    def scope(self) -> Selection:
        return self.engine.get_scope(self.where)

    @property
    def focus(self) -> Selection:
        return self.engine.get_focus(self.where)

    @cached_property
    def ranking(self) -> TileRanking:
        """The tiles in gallery order."""
        return rank_tiles(
            self.engine, self.where, self.sort, self.worse_than, self.threshold_metric
        )

    @property
    def ranking_key(self) -> tuple:
        """Equal for two snapshots if they rank the tiles alike."""
        return self.model, self.where, self.sort, self.worse_than, self.threshold_metric

    @cached_property
    def tile(self) -> str:
        """The open tile: `selected_tile` if the model has it, otherwise the gallery's first."""
        if self.selected_tile is not None and self.selected_tile in self.engine.tiles:
            return self.selected_tile
        return self.engine.tiles[self.ranking.order[0] if len(self.ranking.order) else 0]

    @property
    def tile_rank(self) -> int | None:
        """The index of `tile` in the gallery, or None if it is filtered out."""
        tile_index = self.engine.tile_reader.get_tile_index(self.tile)
        ranks = np.flatnonzero(self.ranking.order == tile_index)
        return int(ranks[0]) if len(ranks) else None

    @property
    def pixel(self) -> tuple[int, int] | None:
        """The (row, column) of `selected_pixel`, or None if it is not inside `tile`."""
        if not self.selected_pixel or self.selected_pixel[0] != self.tile:
            return None
        _, row, column = self.selected_pixel
        tile_index = self.engine.tile_reader.get_tile_index(self.tile)
        height, width = self.engine.label_counts.shapes[tile_index]
        return (row, column) if 0 <= row < height and 0 <= column < width else None

    @cached_property
    def plottable_features(self) -> dict[str, str]:
        """Labels, by name, of the features that can be plotted on an axis."""
        features = self.engine.registry.features.values()
        return {feature.name: feature.label for feature in features if feature.family != "Outcome"}

    @property
    def feature(self) -> str | None:
        """The histogram's feature. Defaults to the cloud summary that `where` uses."""
        names, registry = self.where.names, self.engine.registry
        cloud_features = [name for name in names if registry.get_feature(name).clouds_only]
        defaults = [] if "cloud_fraction" in names else cloud_features
        return _find_feature(
            self.plottable_features,
            self.selected_features[0],
            *defaults,
            "cloud_fraction",
            "confidence",
        )

    @property
    def quantitative_features(self) -> dict[str, str]:
        """Like `plottable_features`, without the categories."""
        features = self.engine.registry.features
        labels = self.plottable_features.items()
        return {name: label for name, label in labels if not features[name].category_type}

    @property
    def scatter_features(self) -> tuple[str, str] | None:
        """The scatter plot's (x, y) features, or None if fewer than two are quantities."""
        _, selected_x, selected_y = self.selected_features
        schema = self.engine.schema
        features = self.quantitative_features
        x = _find_feature(features, selected_x, "embedding_x", "ndvi", *schema.bands, "confidence")
        defaults = ("embedding_y", "swir1", *schema.bands, "confidence", *schema.layers, "entropy")
        defaults += tuple(features)
        y = _find_feature(features, selected_y, *(name for name in defaults if name != x))
        return (x, y) if x and y and len(features) > 1 else None


class _ValidatedString(param.String):
    """A string that is checked against the dataset before it is assigned."""

    def __set__(self, state: Any, value: Any) -> None:
        if state is not None:
            value = state._validate_value(self.name, value)
        super().__set__(state, value)


class _DerivedModels(param.Parameter):
    """Definitions that are applied to the dataset before they are assigned."""

    def __set__(self, state: Any, value: Any) -> None:
        if state is not None:
            state._update_derived_models(value)
        super().__set__(state, value)


class State(param.Parameterized):
    """Every choice made in one browser tab, with the undo history of the selection.

    Gestures assign the parameters and views watch them. Assigning an invalid value raises an
    error and leaves the state unchanged.

    Parameters
    ----------
    data : Dataset
        The dataset that names and selections are validated against.
    **values
        Initial parameter values.

    Examples
    --------
    >>> import numpy as np
    >>> import explorer
    >>> truth, pred = np.array([[0, 0], [1, 1]]), np.array([[0, 1], [1, 1]])
    >>> state = State(explorer.open_dataset(truth=truth, pred=pred), where="truth == 1")
    >>> state.where = "not correct"
    >>> state.undo()
    >>> state.where
    'truth == 1'
    """

    model = _ValidatedString(None, doc="Name of the model.")
    derived_models = _DerivedModels((), doc="The `DerivedModel`s that this browser tab has added.")
    where = _ValidatedString("", doc="The selection as text. A Selection is converted to text.")
    tile = _ValidatedString(None, doc="Name of the open tile; None for the gallery's first.")
    feature = _ValidatedString(None, doc="Feature of the histogram; None for the default.")
    x = _ValidatedString(None, doc="Feature on the scatter plot's x axis; None for the default.")
    y = _ValidatedString(None, doc="Feature on the scatter plot's y axis; None for the default.")
    pixel = param.Tuple(None, length=3, doc="The (tile, row, column) that was last clicked.")
    region = param.Tuple(
        None,
        length=3,
        doc="The (tile, label checksum, run lengths) of the outlined region. `pixel` clears it.",
    )
    zoom = param.Tuple(
        None, length=5, doc="The (tile, left, right, top, bottom) of the tile maps, in pixels."
    )
    sort = param.Selector(objects=list(SORT_LABELS), doc="Sort key of the gallery.")
    worse_than = param.Number(None, bounds=(0, 1), doc="Keep only tiles with a worse score.")
    threshold_metric = param.Selector(objects=list(THRESHOLD_LABELS), doc="Score of `worse_than`.")
    palette = param.Selector(objects=["natural", "colour-blind safe"], doc="Class colours.")
    tab = param.String("Explore", doc="Name of the open tab of the page.")
    superpixels = param.ClassSelector(
        class_=Superpixels, default=Superpixels(), doc="Superpixel segmentation settings."
    )
    endmembers = param.ClassSelector(
        class_=Endmembers, doc="Unmixing endmembers; None for the clear interior of each class."
    )
    endmember_origin = param.String(DEFAULT_ENDMEMBER_ORIGIN, doc="Source of `endmembers`.")
    view_settings = param.Dict(
        {},
        doc="""Parameter values of the views, as {view slug: {parameter name: value}}. A missing
        entry means the default. Assign a new dict: watchers do not see in-place changes.""",
    )
    review_path = param.ClassSelector(
        class_=(str, os.PathLike), doc="Path of the review list; None for the dataset's default."
    )
    message = param.String("", doc="Status or error message about the user's last action.")

    data_changed = param.Event(doc="The dataset was reloaded, or a feature was added to it.")
    review_changed = param.Event(doc="The review list was written.")
    history_changed = param.Event(doc="A selection was pushed onto the undo stack.")

    def __init__(self, data: Dataset, **values: Any) -> None:
        super().__init__()
        self.data = data
        self.is_data_shared = False
        """Whether other tabs use `data`. If so, a derived model is added to a copy of it."""
        self.is_dragging = False
        self._undo_stack: deque[str] = deque(maxlen=_MAX_UNDO_STEPS)
        self._redo_stack: list[str] = []
        self._snapshot: StateSnapshot | None = None
        self._snapshot_key: object = None
        self.model = values.pop("model", None) or _get_default_model(data)
        self.param.update(**values)
        self._committed_where: str = self.where
        self.param.watch(self._commit_selection, "where")
        self.param.watch(self._clear_region, "pixel")
        self.param.watch(self._signal_model_changes, "derived_models")
        self.param.watch(self._invalidate_snapshot, "data_changed")
        self.param.watch(self._drop_unresolvable_clauses, ["model", "data_changed"])

    def _validate_value(self, name: str, value: Any) -> Any:
        """Return `value` as it is stored in the parameter `name`, or raise InputError."""
        data = self.data
        if name == "model":
            return data.model(value).name
        if name == "where":
            data.model(self.model).resolve_selection(value)
            return value if isinstance(value, str) else str(as_selection(value))
        if value is None:
            return None
        if name != "tile":
            data.model(self.model).registry.get_feature(value)
        elif not any(value in data.model(model).tiles for model in data.models):
            raise InputError(format_unknown_name("tile", value, data.tiles))
        return value

    def _update_derived_models(self, models: tuple[DerivedModel, ...]) -> None:
        """Add and remove models, so that the dataset has `models`. Others are left as they are."""
        if len(models) > MAX_DERIVED_MODELS:
            raise InputError(f"A browser tab can keep at most {MAX_DERIVED_MODELS} derived models.")
        if models != (previous := self.derived_models):
            data = copy(self.data) if self.is_data_shared else self.data
            kept = [m for m in data.derived_models if m in models or m not in previous]
            data.derived_models = (*kept, *(m for m in models if m not in (*kept, *previous)))
            self.data, self.is_data_shared = data, False

    def _signal_model_changes(self, event: param.parameterized.Event) -> None:
        if event.old != event.new:
            self.data_changed = True

    @property
    def selection(self) -> Selection:
        """`where`, parsed and resolved against the current model."""
        return self.get_snapshot().where

    def get_snapshot(self) -> StateSnapshot:
        """Return a snapshot of the current values. It is cached until one of them changes."""
        models = self.data.models
        engine = self.data.model(self.model if self.model in models else models[0])
        key = (engine, *(getattr(self, name) for name in _SNAPSHOT_KEYS))
        if self._snapshot is None or key != self._snapshot_key:
            self._snapshot, self._snapshot_key = self._build_snapshot(engine), key
        return self._snapshot

    def _build_snapshot(self, engine: QueryEngine) -> StateSnapshot:
        legend = engine.legend
        where = as_selection(self.where).filter_clauses(lambda clause: _can_resolve(engine, clause))
        return StateSnapshot(
            data=self.data,
            engine=engine,
            where=engine.resolve_selection(where),
            legend=legend if self.palette == "natural" else legend.with_colour_blind_palette(),
            selected_tile=self.tile,
            selected_pixel=self.pixel,
            region=self.region,
            selected_features=(self.feature, self.x, self.y),
            sort=self.sort,
            worse_than=self.worse_than,
            threshold_metric=self.threshold_metric,
            superpixels=self.superpixels,
            endmembers=self.endmembers,
            endmember_origin=self.endmember_origin,
        )

    def _invalidate_snapshot(self, *events: object) -> None:
        self._snapshot = None

    def _clear_region(self, *events: object) -> None:
        self.region = None

    def set_selection(self, where: SelectionLike, final: bool = True) -> None:
        """Set `where`. The steps of a drag pass `final=False`, so the drag is one undo step."""
        self.is_dragging = not final
        self.where = where
        self._commit_selection()

    def _commit_selection(self, *events: object) -> None:
        if not self.is_dragging and self.where != self._committed_where:
            self._undo_stack.append(self._committed_where)
            self._redo_stack.clear()
            self._committed_where = self.where
            self.history_changed = True

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def undo(self) -> None:
        """Restore the previous selection, if there is one."""
        if self._undo_stack:
            self._redo_stack.append(self._committed_where)
            self._restore_selection(self._undo_stack.pop())

    def redo(self) -> None:
        """Restore the selection that `undo` last replaced, if there is one."""
        if self._redo_stack:
            self._undo_stack.append(self._committed_where)
            self._restore_selection(self._redo_stack.pop())

    def clear(self) -> None:
        """Clear the selection. This can be undone."""
        self.set_selection("")

    def open_tile(self, tile: str) -> None:
        self.param.update(tile=tile, tab="Tile")

    def step_tile(self, step: int) -> None:
        """Move `step` tiles along the gallery order, wrapping around at its ends."""
        snapshot = self.get_snapshot()
        if len(order := snapshot.ranking.order):
            rank = 0 if snapshot.tile_rank is None else snapshot.tile_rank + step
            self.tile = snapshot.engine.tiles[order[rank % len(order)]]

    def _restore_selection(self, where: str) -> None:
        """Set `where`, less the clauses that the model cannot resolve, without an undo step."""
        engine, selection = self.get_snapshot().engine, as_selection(where)
        dropped = selection.filter_clauses(lambda clause: not _can_resolve(engine, clause))
        if dropped:
            where = str(selection.filter_clauses(lambda clause: clause not in dropped.clauses))
            self.message = f"Dropped '{dropped}', which does not apply to {engine.name}."
        self.is_dragging, self._committed_where = False, where
        self.where = where

    def _drop_unresolvable_clauses(self, *events: object) -> None:
        if self.model not in self.data.models:
            self.model = self.data.models[0]
        if len(self.selection) < len(as_selection(self.where)):
            self._undo_stack.append(self.where)
            self._restore_selection(self.where)

    def update_view_settings(self, slug: str, values: Mapping[str, Any]) -> None:
        """Merge `values` into the settings of the view `slug`."""
        settings = {**self.view_settings.get(slug, {}), **values}
        self.view_settings = {**self.view_settings, slug: settings}

    def get_non_default_values(self, names: tuple[str, ...] = STATE_KEYS) -> dict[str, Any]:
        """Return the values of those parameters in `names` that differ from their defaults."""
        values = {name: getattr(self, name) for name in names}
        return {name: value for name, value in values.items() if value != self.param[name].default}

    def to_query_string(self) -> str:
        """Return the URL query string that `restore_from_query` restores this state from."""
        values = self.get_non_default_values(_URL_KEYS)
        features = self.get_snapshot().engine.registry.features
        texts = {
            name: _encode_url_value(name, value)
            for name, value in values.items()
            # After a change of model, these may name a feature that it lacks.
            if name not in ("feature", "x", "y") or value in features
        }
        return urlencode(texts, quote_via=quote, safe=",")

    def restore_from_query(
        self, query: Mapping[str, str], restore_view_settings: Callable[[], list[str]] = list
    ) -> None:
        """Set the state to a parsed URL query, and list the invalid values in `message`.

        A missing or invalid value becomes the default. `restore_view_settings` is called before
        the tab is opened, and returns further error messages.
        """
        errors = []
        # The whole restoration is one undo step, like a drag.
        self.set_selection("", final=False)
        for name in _URL_KEYS:
            if name == "tab":
                self.set_selection(self.where)
                errors += restore_view_settings()
            if error := self._restore_value(name, query.get(name)):
                errors.append(error)
                self._restore_value(name, None)
        if self.endmembers is None:
            self.endmember_origin = DEFAULT_ENDMEMBER_ORIGIN
        prefix = "Part of the link does not fit this data."
        self.message = " ".join([prefix, *errors]) if errors else ""

    def _restore_value(self, name: str, text: str | None) -> str:
        """Set the parameter `name` from `text`, or to its default. Return any error message."""
        if text is None:
            is_model = name == "model"
            setattr(
                self, name, _get_default_model(self.data) if is_model else self.param[name].default
            )
            return ""
        current = getattr(self, name)
        if name in _JSON_TYPES and text == OMITTED_VALUE and current is not None:
            return ""
        try:
            setattr(self, name, self._decode_url_value(name, text))
        except InputError as error:
            return str(error)
        except ValueError:
            return describe_invalid_value(name, text)
        return ""

    def _decode_url_value(self, name: str, text: str) -> Any:
        if name not in _JSON_TYPES:
            return float(text) if name == "worse_than" else text
        value = decode_value(text, _JSON_TYPES[name])
        if name == "derived_models":
            return tuple(DerivedModel(new, old, Correction(*steps)) for new, old, steps in value)
        if name == "superpixels":
            return Superpixels(*value)
        if name == "endmembers":
            endmembers = Endmembers(value[0], np.array(value[1], float))
            unmixing.use_endmembers(self.get_snapshot().engine, endmembers)
            return endmembers
        self._validate_value("tile", value[0])
        if name == "region" and not _RUNS_PATTERN.fullmatch(value[2]):
            raise ValueError(f"Invalid run lengths {value[2]!r}.")
        if name == "zoom" and not (value[1] < value[2] and value[3] < value[4]):
            raise ValueError(f"Expected left < right and top < bottom, got {value[1:]}.")
        if name == "pixel" and min(value[1:]) < 0:
            raise ValueError(f"Expected row and column >= 0, got {value[1:]}.")
        return value

    def clear_history(self) -> None:
        """Empty the undo and redo stacks."""
        self._undo_stack.clear()
        self._redo_stack.clear()


def _encode_url_value(name: str, value: Any) -> str:
    if name == "superpixels":
        value = astuple(value)
    elif name == "derived_models":
        value = list(map(astuple, value))
    elif name == "endmembers":
        rows = value.spectra.tolist()
        value = value.names, [[x if math.isfinite(x) else None for x in row] for row in rows]
    return encode_value(value) if name in _JSON_TYPES else str(value)


def _find_feature(features: dict[str, str], *candidates: str | None) -> str | None:
    """Return the first candidate that is in `features`, or else the first of `features`."""
    return next((name for name in (*candidates, *features) if name in features), None)


def _get_default_model(data: Dataset) -> str:
    return DEFAULT_MODEL if data.synthetic and DEFAULT_MODEL in data.models else data.models[0]


def _can_resolve(engine: QueryEngine, where: SelectionLike) -> bool:
    try:
        engine.resolve_selection(where)
    except InputError:
        return False
    return True
