"""`Explorer`: the app as a Python object, for notebooks and custom Panel servers."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import holoviews as hv
import numpy as np
import panel as pn
from panel.viewable import Viewable, Viewer

from explorer.core.errors import InputError, format_unknown_name
from explorer.core.selection import SelectionLike
from explorer.dataset import Dataset, open_dataset
from explorer.state import State
from explorer.ui.components.box import create_column, create_root
from explorer.ui.link import get_session_query
from explorer.ui.page import INITIAL_RENDER_TIMEOUT_SECONDS, Page
from explorer.ui.plots.dynamic import create_dynamic_plot
from explorer.ui.session_monitor import SessionMonitor
from explorer.ui.update_scheduler import UpdateScheduler
from explorer.views.base import View, get_view_types

if TYPE_CHECKING:
    import pandas as pd


class Explorer(Viewer):
    """Linked views of a dataset.

    Display it in a notebook cell, or call ``servable()`` in a Panel app. Every display of it, or
    of one of its views, shares `state`.

    Parameters
    ----------
    data : Dataset, str or Path
        A dataset, or a path or URL to pass to `open_dataset`.
    model : str, optional
        Name of the model. Defaults to the dataset's first model (``"unet"`` in the demo).
    where : str or Selection, default ""
        Initial selection, such as ``"truth == 2 and not correct"``.
    tile : str, optional
        Name of the open tile. Defaults to the first tile in the gallery.
    pixel : (str, int, int), optional
        Tile, row and column of the inspected pixel.
    feature : str, optional
        Feature of the histogram.
    x, y : str, optional
        Features on the axes of the scatter plot.
    sort : {"matches", "error_rate", "accuracy", "dice"}, default "matches"
        Sort key of the gallery.
    worse_than : float, optional
        Threshold from 0 to 1. The gallery keeps only the tiles with a worse score.
    threshold_metric : {"accuracy", "error_rate", "dice"}, default "accuracy"
        The score that `worse_than` applies to.
    palette : {"natural", "colour-blind safe"}, default "natural"
        Class colours.
    tab : str, default "Explore"
        Name of the open tab.
    review_path : str or Path, optional
        File of the review list. Defaults to a file in the user's application data directory.

    Attributes
    ----------
    data : Dataset
        The dataset.
    state : State
        The current values of the keywords above. Assigning one updates the plots, and gestures
        write them back.

    Raises
    ------
    InputError
        If `data` cannot be opened, `where` is invalid, or a model, tile or feature is unknown.
    ValueError
        If `sort`, `worse_than` or `palette` is not one of the allowed values.

    Examples
    --------
    >>> import numpy as np
    >>> import explorer
    >>> truth, pred = np.array([[0, 0], [1, 1]]), np.array([[0, 1], [1, 1]])
    >>> app = explorer.Explorer(explorer.open_dataset(truth=truth, pred=pred), where="truth == 0")
    >>> len(app.pixels())
    2
    >>> app.state.where = "not correct"
    >>> len(app.pixels())
    1
    """

    def __init__(
        self,
        data: Dataset | str | Path,
        *,
        model: str | None = None,
        where: SelectionLike = "",
        tile: str | None = None,
        pixel: tuple[str, int, int] | None = None,
        feature: str | None = None,
        x: str | None = None,
        y: str | None = None,
        sort: Literal["matches", "error_rate", "accuracy", "dice"] = "matches",
        worse_than: float | None = None,
        threshold_metric: Literal["accuracy", "error_rate", "dice"] = "accuracy",
        palette: Literal["natural", "colour-blind safe"] = "natural",
        tab: str = "Explore",
        review_path: str | Path | None = None,
    ) -> None:
        super().__init__()
        self.data = data if isinstance(data, Dataset) else open_dataset(data)
        self.state = State(
            self.data,
            model=model,
            where=where,
            tile=tile,
            pixel=pixel,
            feature=feature,
            x=x,
            y=y,
            sort=sort,
            worse_than=worse_than,
            threshold_metric=threshold_metric,
            palette=palette,
            tab=tab,
            review_path=review_path,
        )
        if "ipykernel" in sys.modules and pn.state.curdoc is None:
            _load_notebook_extension()

    def __panel__(self) -> Viewable:
        document = pn.state.curdoc
        is_served = bool(document and document.session_context)
        query = get_session_query() if is_served else {}
        # Every link names a model. Any other query belongs to the app that contains this one.
        return Page(self.state, is_served, query if "model" in query else None).panel

    @property
    def views(self) -> list[str]:
        """Names of the views that apply to the dataset, as accepted by `view` and `figure`."""
        return list(self._get_view_types())

    def _get_view_types(self) -> dict[str, type[View]]:
        return {cls.slug: cls for cls in get_view_types(self.data, include_app_only=True)}

    def _instantiate_view(self, name: str, **settings: Any) -> View:
        types_by_name = self._get_view_types()
        if name not in types_by_name:
            raise InputError(format_unknown_name("view", name, types_by_name))
        return types_by_name[name](self.state, **settings)

    def view(self, name: str, height: int = 420, **settings: Any) -> Viewer:
        """Return a single view, linked to all other views of this explorer.

        Parameters
        ----------
        name : str
            One of `views`.
        height : int, default 420
            Height in CSS pixels.
        **settings
            Parameters of that view, such as ``colouring="correct"`` for ``"scatter"``. Each
            overrides the value in ``state.view_settings`` for this display only, until its
            control is used.

        Returns
        -------
        panel.viewable.Viewer
            An object to display in a notebook cell or add to a Panel layout.

        Raises
        ------
        InputError
            If `name` is not in `views`.

        Examples
        --------
        >>> import explorer
        >>> import panel as pn
        >>> app = explorer.Explorer(explorer.open_demo())
        >>> layout = pn.Row(app.view("matrix"), app.view("scatter", colouring="correct"))
        >>> len(layout)
        2
        """
        create_view = partial(self._instantiate_view, name, **settings)
        create_view()  # Raise for an invalid name or setting now, not when it is displayed.
        return _StandaloneView(create_view, height)

    def get_plot(self, name: str, plot: str | None = None, **settings: Any) -> Any:
        """Return a view's plot as a HoloViews object that follows `state`, and sets it.

        Parameters
        ----------
        name : str
            One of `views`.
        plot : str, optional
            Which plot of a view that has several, such as ``"pred"`` of ``"tile"``. Defaults to
            the first.
        **settings
            Parameters of that view, as in `view`.

        Returns
        -------
        holoviews.DynamicMap
            It can be restyled with ``opts``, and combined with ``+`` and ``*``.

        Raises
        ------
        InputError
            If `name` or `plot` is unknown, or the view has no plot to show.

        Examples
        --------
        >>> import explorer
        >>> app = explorer.Explorer(explorer.open_demo())
        >>> len(app.get_plot("matrix") + app.get_plot("scatter"))
        2
        """
        return create_dynamic_plot(self._instantiate_view(name, **settings), plot)

    def save(
        self,
        path: str | Path,
        *,
        tiles: int | None = None,
        megabytes: float | None = None,
        tabs: Sequence[str] | None = None,
    ) -> Path:
        """Write an interactive HTML snapshot or a PDF report of the current state.

        Parameters
        ----------
        path : str or Path
            Output file. The suffix, ``.html`` or ``.pdf``, selects the format.
        tiles : int, optional
            HTML only. Maximum number of tile images. Defaults to as many as fit in `megabytes`.
        megabytes : float, optional
            HTML only. Maximum file size, from 1 to 400. Defaults to 10.
        tabs : sequence of str, optional
            PDF only. Names of the tabs to print. Defaults to Explore, Map, Conditions, Findings,
            Edges, Compare, Accuracy, Model and the open tab.

        Returns
        -------
        Path
            The written file.

        Raises
        ------
        InputError
            If the suffix is unsupported, an option is invalid, or `path` cannot be written.
        TypeError
            If an option belongs to the other format.

        Examples
        --------
        >>> import tempfile
        >>> import explorer
        >>> app = explorer.Explorer(explorer.open_demo())
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     app.save(f"{directory}/snapshot.html", tiles=2).name
        'snapshot.html'
        """
        from explorer.export.documents import save_document

        options: dict[str, Any] = {"tiles": tiles, "megabytes": megabytes, "tabs": tabs}
        options = {name: value for name, value in options.items() if value is not None}
        return save_document(self.state, path, **options)

    def figure(
        self,
        name: str,
        path: str | Path,
        *,
        size: tuple[float, float] | None = None,
        dpi: float = 300,
        titled: bool = True,
        **settings: Any,
    ) -> Path:
        """Write one view as a PNG, SVG or PDF figure.

        Parameters
        ----------
        name : str
            One of `views`.
        path : str or Path
            Output file. The suffix, ``.png``, ``.svg`` or ``.pdf``, selects the format.
        size : (float, float), optional
            Width and height in units of 1/96 inch, in which text is 11 to 12 high. Defaults to
            about the view's size on screen.
        dpi : float, default 300
            Resolution of a PNG file.
        titled : bool, default True
            Whether to draw the heading and the line that names the dataset and the selection.
        **settings
            Parameters of that view. They override ``state.view_settings`` for this figure only.

        Returns
        -------
        Path
            The written file.

        Raises
        ------
        InputError
            If `name` is not in `views`, the suffix is unsupported, or `path` cannot be written.

        Examples
        --------
        >>> import tempfile
        >>> import explorer
        >>> app = explorer.Explorer(explorer.open_demo())
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     "Rubber" in app.figure("matrix", f"{directory}/matrix.svg").read_text("utf-8")
        True
        """
        from explorer.export.figures.rendering import save_view

        view = self._instantiate_view(name, **settings)
        return save_view(view, path, size=size, dpi=dpi, titled=titled)

    def export(
        self,
        output_directory: str | Path,
        *,
        features: Sequence[str] | None = None,
        pixels: bool = True,
        masks: bool = True,
        gis: bool = True,
    ) -> Path:
        """Write the matrices, scores, selected pixels and masks as data files.

        Parameters
        ----------
        output_directory : str or Path
            A new or empty directory, or an unmodified earlier export, which is replaced.
        features : sequence of str, optional
            Feature columns of the pixel table, as in `pixels`.
        pixels : bool, default True
            Whether to write the selected pixels as Parquet.
        masks : bool, default True
            Whether to write the selection mask of each tile.
        gis : bool, default True
            Whether to write the agreement maps and the zones' scores, if the data has coordinates.

        Returns
        -------
        Path
            The written directory.

        Raises
        ------
        InputError
            If a feature is unknown, or `output_directory` holds other files or cannot be written.

        Examples
        --------
        >>> import tempfile
        >>> import explorer
        >>> app = explorer.Explorer(explorer.open_demo(), where="truth == 2 and pred == 1")
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     output = app.export(f"{directory}/rubber", masks=False)
        ...     (output / "pixels.parquet").is_file()
        True
        """
        from explorer.export.data_files import export_data_files

        return export_data_files(
            self.state, output_directory, features=features, pixels=pixels, masks=masks, gis=gis
        )

    def pixels(self, features: Sequence[str] | None = None) -> pd.DataFrame:
        """Return a table with one row for each selected pixel.

        Parameters
        ----------
        features : sequence of str, optional
            Features to add as columns. Defaults to those in the selection, then ``cloud_fraction``,
            ``ndvi`` and ``confidence`` where they exist, then the bands.

        Returns
        -------
        pandas.DataFrame
            Columns ``tile``, ``row``, ``col``, ``truth``, ``pred``, ``correct`` and the features.
            Georeferenced tiles also have the pixel centre, as ``map_x`` and ``map_y``.

        Raises
        ------
        InputError
            If a feature is unknown, or the table is too large to hold in memory.

        Examples
        --------
        >>> import numpy as np
        >>> import explorer
        >>> truth, pred = np.array([[0, 0], [1, 1]]), np.array([[0, 1], [1, 1]])
        >>> data = explorer.open_dataset(truth=truth, pred=pred)
        >>> explorer.Explorer(data, where="not correct").pixels()[["row", "col", "truth", "pred"]]
           row  col  truth  pred
        0    0    1      0     1
        """
        from explorer.export.pixels import build_pixel_table

        snapshot = self.state.get_snapshot()
        return build_pixel_table(snapshot.engine, snapshot.where, features)

    def masks(self) -> dict[str, np.ndarray]:
        """Return the selection as boolean masks.

        Returns
        -------
        dict of str to numpy.ndarray
            An (H, W) mask, by tile name, for each tile with at least one selected pixel.

        Examples
        --------
        >>> import numpy as np
        >>> import explorer
        >>> truth, pred = np.array([[0, 0], [1, 1]]), np.array([[0, 1], [1, 1]])
        >>> data = explorer.open_dataset(truth=truth, pred=pred)
        >>> [mask] = explorer.Explorer(data, where="not correct").masks().values()
        >>> mask.tolist()
        [[False, True], [False, False]]
        """
        snapshot = self.state.get_snapshot()
        engine, where = snapshot.engine, snapshot.where
        tiles = [engine.tiles[index] for index in np.flatnonzero(engine.count(["tile"], where))]
        return dict(zip(tiles, engine.build_masks(tiles, where), strict=True))

    def add_feature(
        self,
        name: str,
        function: Callable[..., Any] | np.ndarray | Mapping[str, np.ndarray],
        *,
        label: str | None = None,
        unit: str | None = None,
        family: str | None = None,
        focus: bool | None = None,
    ) -> None:
        """Call `Dataset.add_feature`, and update the feature menus on screen.

        Parameters
        ----------
        name : str
            Name of the feature in selections.
        function : callable, array or dict of arrays
            A function that returns an (H, W) array for a tile, or the values themselves. See
            `Dataset.add_feature`.
        label, unit : str, optional
            Label and unit in menus and on axes.
        family : str, optional
            Menu group. ``"Clouds"`` also includes the feature in `Dataset.cloud_search`.
        focus : bool, optional
            Whether the feature depends on the outcome, so that it must not filter scores.

        Raises
        ------
        InputError
            If `name` or `function` is invalid.

        Examples
        --------
        >>> import numpy as np
        >>> import explorer
        >>> truth, pred = np.array([[0, 0], [1, 1]]), np.array([[0, 1], [1, 1]])
        >>> app = explorer.Explorer(explorer.open_dataset(truth=truth, pred=pred))
        >>> app.add_feature("height", np.array([[5.0, 20.0], [30.0, 40.0]]), unit="m")
        >>> app.state.where = "height >= 25"
        >>> app.pixels(["height"])["height"].tolist()
        [30.0, 40.0]
        """
        self.data.add_feature(name, function, label=label, unit=unit, family=family, focus=focus)
        self.state.data_changed = True


class _StandaloneView(Viewer):
    """Builds a new card for each display, because a Bokeh plot belongs to one cell output."""

    def __init__(self, create_view: Callable[[], View], height: int) -> None:
        super().__init__()
        self._view_factory, self._height = create_view, height

    def __panel__(self) -> Viewable:
        view = self._view_factory()
        scheduler = UpdateScheduler(view.state)
        card = scheduler.create_card(view)
        scheduler.show_cards([card], INITIAL_RENDER_TIMEOUT_SECONDS)
        styles = {"height": f"{self._height}px"}
        content = create_column(card.panel, SessionMonitor(scheduler))
        scheduler.root = create_root(content, sizing_mode="stretch_width", styles=styles)
        return scheduler.root


@cache
def _load_notebook_extension() -> None:
    """Load Panel and HoloViews with inline scripts, so that the notebook needs no network."""
    pn.extension(inline=True)
    hv.extension("bokeh", inline=True, logo=False)
