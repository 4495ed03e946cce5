"""The base class of views, and their registry."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import param

from explorer.core.discovery import discover_modules_recursively
from explorer.core.errors import InputError
from explorer.dataset import Dataset
from explorer.plotting.layer_cache import LayerCache
from explorer.state import State, StateSnapshot
from explorer.views.content import Content, Text
from explorer.views.controls import Control

type Bounds = tuple[float, float]

TABS = (
    "Explore",
    "Map",
    "Tile",
    "Examples",
    "Conditions",
    "Findings",
    "Edges",
    "Compare",
    "Accuracy",
)
"""The order of the tabs. Any other tab follows these, and Data is last."""


@dataclass(frozen=True)
class GridPosition:
    """A card's cell. Rows fill the window, and scroll if their `height`s do not fit in it."""

    tab: str
    row: int = 0
    column: int = 0
    weight: float = 1
    """Relative width in the row."""
    height: int = 300


class View(param.Parameterized):
    """A computation from the state, the content that shows its result, and gesture handlers.

    `compute`, `draw` and `get_controls` run in a worker thread while the view is visible, whenever
    the state or one of the view's Params changes. They must have no side effects. An InputError
    from them is shown in place of the content.

    Gestures arrive in the plot's data coordinates, and change the state or the view's Params.
    `self.result` is the result that was on screen at the time.

    A view's Params mirror `state.view_settings[slug]`, so all instances of it on one state agree.
    A keyword of the constructor overrides the shared value until that Param is next changed.
    """

    slug: ClassVar[str]
    """Its name in `app.view(...)` and in exported files."""
    title: ClassVar[str]
    hint: ClassVar[str] = ""
    """A usage hint of a few words."""
    unavailable_reason: ClassVar[str] = ""
    """Why `is_applicable` would return False. The Data tab shows it."""
    positions: ClassVar[tuple[GridPosition, ...]] = ()
    keys: ClassVar[dict[str, tuple[str, str]]] = {}
    """The (action, description) of each `KeyboardEvent.key`. `focus:NAME` focuses a control."""
    depends_on_size: ClassVar[bool] = False
    """Whether to compute again when a plot's size changes."""
    loads_last: ClassVar[bool] = False
    """Whether its first computation follows the other cards, which its compilation would block."""
    app_only: ClassVar[bool] = False
    """Whether the PDF report and the HTML snapshot omit this view."""
    unshared_params: ClassVar[tuple[str, ...]] = ()
    """Params that are not mirrored in `state.view_settings`, because setting one is a command."""
    reads_review_list: ClassVar[bool] = False
    """Whether to compute again when the review list changes."""
    # These determine the caption of a figure.
    follows_selection: ClassVar[bool] = True
    shows_one_tile: ClassVar[bool] = False
    ignores_cloud_clauses: ClassVar[bool] = False

    def __init__(self, state: State, **settings: Any) -> None:
        super().__init__(**state.view_settings.get(self.slug, {}) | settings)
        self.state = state
        self._overridden_params = frozenset(settings)
        self.result: Any = None
        self.is_export = False
        """Whether it is drawn for a figure, and not for the page."""
        self.sizes: dict[str, tuple[int, int]] = {}
        """Each plot's width and height inside its axes, in pixels, as reported by the browser."""
        self.layer_cache = LayerCache()
        if names := self.get_shared_params():
            self.param.watch(self._store_settings, names)
            watch_weakly(state, self._load_settings, ["view_settings"])

    @classmethod
    def get_shared_params(cls) -> list[str]:
        return [name for name in cls.param if name not in ("name", *cls.unshared_params)]

    @classmethod
    def validate_setting(cls, name: str, value: Any, snapshot: StateSnapshot) -> None:
        """Raise ValueError if `value`, from a link, is invalid for the Param `name`."""
        cls(State(snapshot.data), **{name: value})

    def _store_settings(self, *events: param.parameterized.Event) -> None:
        """Copy changed Params to the state, except those that were just loaded from it."""
        values = {event.name: getattr(self, event.name) for event in events}
        self._overridden_params = self._overridden_params.difference(values)
        shared = self.state.view_settings
        changes = {
            name: value
            for name, value in values.items()
            if value is not self._get_setting(shared, name)
        }
        if changes:
            self.state.update_view_settings(self.slug, changes)

    def _load_settings(self, event: param.parameterized.Event) -> None:
        """Copy the settings that `event` changed to the Params that are not overridden."""
        changes = {}
        for name in self.get_shared_params():
            # Values are compared by identity, because some contain arrays.
            value = self._get_setting(self.state.view_settings, name)
            is_changed = value is not self._get_setting(event.old, name)
            is_current = value is getattr(self, name)
            if is_changed and not is_current and name not in self._overridden_params:
                changes[name] = value
        if changes:
            stored = [name for name in event.new.get(self.slug, {}) if name in self.param]
            expected = {name: changes.get(name, getattr(self, name)) for name in stored}
            self.param.update(changes)
            # Undo the resets made by the view's own watchers, such as of a page number.
            for name, value in expected.items():
                if getattr(self, name) is not value:
                    setattr(self, name, value)

    def _get_setting(self, view_settings: dict[str, dict[str, Any]], name: str) -> Any:
        return view_settings.get(self.slug, {}).get(name, self.param[name].default)

    @property
    def pixel_ratio(self) -> int:
        """Image pixels for each CSS pixel."""
        return 2 if self.is_export else 1

    @classmethod
    def is_applicable(cls, data: Dataset) -> bool:
        """Return False to omit the view for `data`. This must be fast."""
        return True

    def compute(self, snapshot: StateSnapshot) -> Any:
        """Return the numbers to show. Raise UnavailableError with the reason if there are none."""
        raise NotImplementedError

    def draw(self, result: Any) -> Content:
        """Return the plots, tables and text that show `result`."""
        raise NotImplementedError

    def get_controls(self, snapshot: StateSnapshot, result: Any) -> Sequence[Control]:
        """Return the card's controls. `result` is None if `compute` failed."""
        return ()

    def get_caption_notes(self, snapshot: StateSnapshot) -> Sequence[str]:
        """Return settings that a figure's caption must state and that no control shows."""
        return ()

    def describe_point(self, plot_name: str, x: float, y: float) -> Text:
        """Return the `Plot.readout` of a point of `self.result`. This runs in a worker thread."""
        return ""

    def handle_gesture(self, method_name: str, *arguments: Any) -> None:
        """Call an `on_*` method. An InputError becomes the state's message."""
        self.state.message = ""
        try:
            getattr(self, method_name)(*arguments)
        except InputError as error:
            self.state.message = str(error)

    def on_action(self, action: str) -> None:
        """Handle a button, link, row or key. `where:TEXT` selects; `tile:NAME` opens a tile."""
        command, _, argument = action.partition(":")
        if command == "where":
            self.state.set_selection(argument)
        elif command == "tile":
            self.state.open_tile(argument)

    def on_tap(self, plot_name: str, x: float, y: float, is_additive: bool) -> None:
        """Handle a click, which may lie on an axis. `is_additive` if Shift or Ctrl was held."""

    def on_brush(self, plot_name: str, first_bin: int, last_bin: int, is_final: bool) -> None:
        """Handle each step of a drag on a plot that has a `Brush`."""

    def on_box(self, plot_name: str, x: Bounds, y: Bounds, is_final: bool) -> None:
        """Handle each step of a box selection."""

    def on_lasso(self, plot_name: str, vertices: list[tuple[float, float]]) -> None:
        """Handle a finished lasso."""

    def on_zoom(self, plot_name: str, x: Bounds, y: Bounds) -> None:
        """Handle the ranges after a pan or zoom."""

    def on_upload(self, name: str, content: bytes) -> None:
        """Handle a file from an `Upload` control."""


def watch_weakly(state: State, method: Callable[..., None], names: Iterable[str]) -> None:
    """Watch the parameters `names` without keeping the object of the bound `method` alive.

    A state outlives its views and pages: each run of a notebook cell creates new ones.
    """
    method_reference = weakref.WeakMethod(method)

    def dispatch_events(*events: Any) -> None:
        if callback := method_reference():
            callback(*events)
        else:
            state.param.unwatch(watcher)

    watcher = state.param.watch(dispatch_events, list(names))


_registered_view_types: dict[str, type[View]] = {}


def get_view_types(data: Dataset, *, include_app_only: bool = False) -> list[type[View]]:
    """Return the view classes that apply to `data`, in page order.

    Classes with `app_only` set are omitted unless `include_app_only` is true.
    """
    return [
        view_type
        for view_type in get_all_view_types()
        if view_type.is_applicable(data) and (include_app_only or not view_type.app_only)
    ]


def get_all_view_types() -> list[type[View]]:
    """Return the built-in and registered view classes, in page order."""
    built_in_types = {
        member.slug: member
        for module in discover_modules_recursively("explorer.views")
        for member in vars(module).values()
        if isinstance(member, type) and issubclass(member, View)
        if member.__module__ == module.__name__ and member.positions
    }
    view_types = (built_in_types | _registered_view_types).values()
    return sorted(view_types, key=lambda view_type: get_position_sort_key(view_type.positions[0]))


def add_view_type(view_type: type[View]) -> None:
    """Add a view to every page built from now on, replacing any view with the same slug."""
    _registered_view_types[view_type.slug] = view_type


def get_position_sort_key(position: GridPosition) -> tuple[bool, int, str, int, int]:
    rank = TABS.index(position.tab) if position.tab in TABS else len(TABS)
    return position.tab == "Data", rank, position.tab, position.row, position.column
