"""`Dataset`, whose methods look up a model, call the engine or an analysis, and label the result.

Analyses are imported where they are used, so that a command loads only what it needs.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from html import escape
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, Concatenate

import numpy as np

from explorer.analysis.accuracy.calibration import DEFAULT_REVIEW_THRESHOLD
from explorer.analysis.accuracy.confusion import ConfusionMatrix, compute_confusion_matrix
from explorer.analysis.improvement.corrections.definition import Correction, DerivedModel
from explorer.core.errors import InputError, SourceChangedError, format_unknown_name
from explorer.core.files import get_natural_sort_key
from explorer.core.formatting import format_truncated_list
from explorer.core.legend import Legend
from explorer.core.selection import Selection, SelectionLike
from explorer.core.source import Source
from explorer.dataset.custom_features import create_custom_feature
from explorer.dataset.derived_models import restore_derived_models, update_derived_models
from explorer.dataset.notes import iter_notes
from explorer.engine.axis import GridAxis
from explorer.engine.loading import LoadedModels, load_models
from explorer.engine.query_engine import QueryEngine
from explorer.io import open_sources
from explorer.io.backends.batches import store_batches
from explorer.io.request import Request

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from numpy.typing import ArrayLike

    from explorer.analysis.accuracy.report import AccuracyReport
    from explorer.analysis.histogram import FeatureHistogram
    from explorer.analysis.improvement.comparison import ModelComparison
    from explorer.analysis.improvement.label_errors import LabelErrorReport
    from explorer.analysis.improvement.leaderboard import Leaderboard
    from explorer.analysis.improvement.model_scores import ModelScores
    from explorer.analysis.improvement.regression_check import RegressionCheck
    from explorer.analysis.spatial.edges import EdgeReport


def _with_refresh[**P, Result](
    method: Callable[Concatenate[Dataset, P], Result],
) -> Callable[Concatenate[Dataset, P], Result]:
    """Refresh the dataset before `method` if a file has changed, and retry if one changes in it."""

    @wraps(method)
    def call_method(self: Dataset, /, *args: P.args, **kwargs: P.kwargs) -> Result:
        loaded = self._loaded
        if loaded and any(engine.has_source_changed() for engine in loaded.engines.values()):
            self.refresh()
        try:
            return method(self, *args, **kwargs)
        except SourceChangedError:
            self.refresh(force=True)
            return method(self, *args, **kwargs)

    return call_method


class Dataset:
    """One or more models' predictions, with their truth and imagery. Use `open_dataset`.

    It is thread-safe, and counts the labels on first use. In every method, `model` is a model's
    name, which may be omitted if there is only one, and `where` is a selection such as
    ``"truth == 2 and cloud_fraction >= 0.5"``; None selects every evaluated pixel.
    """

    def __init__(self, request: Request, scheduler: str | None = None) -> None:
        self.request, self._scheduler = store_batches(request), scheduler
        self.sources = open_sources(self.request)
        self._lock = RLock()
        self._loaded: LoadedModels | None = None
        self._loaded_signature: object = None
        # Applied again to the new engines after each refresh.
        self._feature_additions: list[Callable[[QueryEngine], None]] = []
        self._derived_models: tuple[DerivedModel, ...] = ()

    def __copy__(self) -> Dataset:
        """Return a dataset that shares the index, and whose derived models are its own."""
        clone = object.__new__(type(self))
        with self._lock:
            vars(clone).update(vars(self))
        clone._lock, clone._feature_additions = RLock(), list(self._feature_additions)
        return clone

    def _load_models(self) -> LoadedModels:
        if loaded := self._loaded:
            return loaded
        with self._lock:
            if self._loaded is None:
                loaded = load_models(self.sources, self._scheduler)
                self._loaded_signature = _get_signature(self.sources, loaded.fingerprints)
                loaded = restore_derived_models(loaded, self._derived_models, self._scheduler)
                for add_features in self._feature_additions:
                    _apply_to_engines(add_features, loaded)
                self._loaded = loaded
            return self._loaded

    @property
    def _engines(self) -> dict[str, QueryEngine]:
        return self._load_models().engines

    @property
    def name(self) -> str:
        """A short title, from the data's path or its model."""
        data = self.request.data
        if not isinstance(data, str | Path):
            return self.sources[0].model if len(self.sources) == 1 else "predictions"
        path = Path(str(data).partition("?")[0] if "://" in str(data) else data).absolute()
        return f"{path.parent.name}/{path.name}" if path.name == "data" else path.name

    @property
    def synthetic(self) -> bool:
        """Whether any of the data is marked as synthetic."""
        return any(source.synthetic for source in self.sources)

    @property
    def models(self) -> list[str]:
        """The models' names."""
        return list(self._engines)

    @property
    def tiles(self) -> list[str]:
        """The names of the tiles of any model, in natural order."""
        names = {tile for engine in self._engines.values() for tile in engine.tiles}
        return sorted(names, key=get_natural_sort_key)

    @property
    def legend(self) -> Legend:
        """The classes' codes, names and colours."""
        return self._load_models().legend

    @property
    def classes(self) -> list[int]:
        """The class codes in ascending order, which is the order of every matrix."""
        return list(self.legend.codes)

    @property
    def features(self) -> list[str]:
        """The names of the features of any model."""
        registries = (engine.registry for engine in self._engines.values())
        return list(dict.fromkeys(name for registry in registries for name in registry.features))

    @property
    def skipped(self) -> dict[str, dict[str, str]]:
        """For each model, the tiles that could not be read, with the reasons."""
        return {name: dict(engine.skipped) for name, engine in self._engines.items()}

    @property
    def notes(self) -> list[str]:
        """What was skipped, assumed, or found to differ between models."""
        return list(dict.fromkeys(iter_notes(self._load_models())))

    def model(self, name: str | None = None) -> QueryEngine:
        """Return the query engine of a model, which the functions in `explorer.analysis` take."""
        engines = self._engines
        if name is None and len(engines) > 1:
            raise InputError(f"There are several models; choose one of: {', '.join(engines)}.")
        if name is not None and name not in engines:
            raise InputError(format_unknown_name("model", name, engines))
        return engines[name or next(iter(engines))]

    def refresh(self, force: bool = False) -> bool:
        """Reload the data if tiles were added, changed or removed.

        Parameters
        ----------
        force : bool
            Reload even if no change is detected.

        Returns
        -------
        bool
            Whether the data is reloaded.
        """
        with self._lock:
            if not force and not any(source.identity for source in self.sources):
                return False  # arrays in memory were copied when they were opened
            sources = open_sources(self.request)
            fingerprints = (source.get_fingerprints(source.tiles) for source in sources)
            has_changed = force or _get_signature(sources, fingerprints) != self._loaded_signature
            if has_changed:
                self.sources, self._loaded = sources, None
            return has_changed

    def add_feature(
        self,
        name: str,
        function: Callable[..., Any] | ArrayLike | Mapping[str, ArrayLike],
        *,
        label: str | None = None,
        unit: str | None = None,
        family: str | None = None,
        focus: bool | None = None,
    ) -> None:
        """Add or replace a per-pixel value that works wherever a built-in feature does.

        Parameters
        ----------
        name : str
            An identifier, to be used in selections.
        function : callable, array or dict
            A function that returns an (H, W) array. It takes the tile, or features and arrays by
            name. Or the values themselves: an array shaped like the truth, or arrays by tile.
        label, unit : str, optional
            What axes and menus show.
        family : str, optional
            Its group in menus. ``"Clouds"`` includes it in `cloud_search`.
        focus : bool, optional
            Whether it depends on the outcome. By default this follows from its parameters.

        Examples
        --------
        >>> import explorer
        >>> data = explorer.open_dataset(truth=[[0, 1], [1, 1]], pred=[[0, 1], [0, 1]])
        >>> data.add_feature("height", np.array([[5, 80], [120, 300]]), unit="m")
        >>> data.confusion(where="height > 100").accuracy
        0.5
        """
        wide_integers = None
        if not callable(function):
            from explorer.io.sources.user_values import create_value_reader

            function, wide_integers = create_value_reader(
                function, f"'{name}'", self.request, self.sources
            )

        def add_to_engine(engine: QueryEngine) -> None:
            feature = create_custom_feature(
                engine.registry,
                name,
                function,
                label=label,
                unit=unit,
                family=family,
                focus=focus,
                wide_integers=wide_integers,
            )
            engine.registry.add_features(feature)

        with self._lock:
            if error := _apply_to_engines(add_to_engine, self._load_models()):
                raise error
            self._feature_additions.append(add_to_engine)

    @property
    def derived_models(self) -> tuple[DerivedModel, ...]:
        """The definitions of the models that `derive_model` added. Assign fewer to remove some."""
        engines = self._engines if self._derived_models else {}
        sources = {name: engine.source for name, engine in engines.items()}
        names = {name for name, source in sources.items() if source.original is not source}
        return tuple(model for model in self._derived_models if model.name in names)

    @derived_models.setter
    def derived_models(self, models: Iterable[DerivedModel]) -> None:
        def add_features(engine: QueryEngine) -> None:
            for add_to_engine in self._feature_additions:
                with suppress(InputError):
                    add_to_engine(engine)

        with self._lock:
            previous, models = self.derived_models, tuple(models)
            if models != previous:
                self._loaded = update_derived_models(
                    self._load_models(), previous, models, self._scheduler, add_features
                )
            self._derived_models = models

    @_with_refresh
    def derive_model(
        self,
        name: str,
        source_model: str | None = None,
        *,
        class_weights: Mapping[Any, float] | None = None,
        score_threshold: float | None = None,
        majority_window_size: int | None = None,
        min_object_size: int | None = None,
    ) -> None:
        """Add a model whose predictions are those of another, corrected without retraining.

        The steps that are given apply in the order below, to whole scenes. No file is changed.

        Parameters
        ----------
        name : str
            The new model's name. A derived model of that name is replaced.
        source_model : str, optional
            The model to correct.
        class_weights : dict, optional
            Multipliers of the probabilities, by class name or code; 1 for a class not listed.
        score_threshold : float, optional
            With two classes, the second is predicted where its probability is above this.
        majority_window_size : int, optional
            The odd side of a square window, whose most frequent class replaces its centre.
        min_object_size : int, optional
            An 8-connected object with fewer pixels takes the class that borders it most.

        Examples
        --------
        >>> import explorer
        >>> data = explorer.open_dataset(truth=[[0, 0, 0, 1, 1]], pred={"raw": [[0, 1, 0, 0, 0]]})
        >>> data.derive_model("smooth", source_model="raw", majority_window_size=3)
        >>> data.confusion("raw").accuracy, data.confusion("smooth").accuracy
        (0.4, 0.6)
        """
        correction = Correction.from_keywords(
            self.legend,
            class_weights,
            score_threshold=score_threshold,
            majority_window_size=majority_window_size,
            min_object_size=min_object_size,
        )
        model = DerivedModel(name, self.model(source_model).name, correction)
        if name == model.source_model:
            raise InputError(f"A model named {name!r} already exists. Choose another name.")
        with self._lock:
            models = {other.name: other for other in self.derived_models}
            if name in models and models[name].source_model != model.source_model:
                del models[name]  # it must follow its new source
            self.derived_models = (models | {name: model}).values()

    @_with_refresh
    def suggest_corrections(
        self, model: str | None = None, where: SelectionLike = None
    ) -> pd.DataFrame:
        """Tune each method of `derive_model` that the model allows, and estimate its gain.

        Returns
        -------
        pandas.DataFrame
            One row for each ``method``, best first. ``parameters`` holds keywords of
            `derive_model`. ``dice_gain`` is the change in mean Dice on spatial blocks that were
            held out from tuning, and ``low`` and ``high`` are its 95% interval, corrected for the
            number of methods. ``significant`` is whether ``low`` is above 0.
            ``attrs["summary"]`` holds a text summary.

        Examples
        --------
        >>> import explorer
        >>> suggestions = explorer.open_demo().suggest_corrections("unet").set_index("method")
        >>> suggestions.loc["class_weights", "parameters"]["class_weights"]["Mining"] > 1
        True
        """
        from explorer.analysis.improvement.corrections.suggestions import suggest_corrections

        return suggest_corrections(self.model(model), where).to_dataframe()

    @_with_refresh
    def export_predictions(self, output_directory: str | Path, model: str | None = None) -> Path:
        """Write a model's predictions to a new directory, and return its path.

        Georeferenced rasters give ``pred/SCENE.tif``, a table gives ``predictions.csv``, and other
        data gives native tiles with the truth and the prediction.
        """
        from explorer.io.writers.predictions import write_predictions

        engine, path = self.model(model), Path(output_directory).expanduser()
        write_predictions(path, engine.source, engine.tiles, engine.legend)
        return path

    @_with_refresh
    def confusion(self, model: str | None = None, where: SelectionLike = None) -> ConfusionMatrix:
        """Compute the confusion matrix of the selected pixels, and its scores with 95% intervals.

        Returns
        -------
        ConfusionMatrix
            Rows are truth and columns are predictions.

        Examples
        --------
        >>> import explorer
        >>> data = explorer.open_dataset(truth=[[0, 0, 1]], pred=[[1, 1, 1]])
        >>> data.confusion().counts.values.tolist()
        [[0, 2], [0, 1]]
        """
        return compute_confusion_matrix(self.model(model), where)

    @_with_refresh
    def count(
        self,
        by: str | Sequence[str] = (),
        model: str | None = None,
        where: SelectionLike = None,
        bins: Mapping[str, Sequence[float]] | None = None,
    ) -> xr.DataArray:
        """Count the selected pixels by any features.

        Parameters
        ----------
        by : str or list of str
            The features that become dimensions.
        bins : dict, optional
            Bin edges by feature; by default a continuous feature is cut at round numbers. A bin is
            labelled by its left edge, and the outer bins also take the values beyond them.

        Returns
        -------
        xarray.DataArray
            int64 counts. Categories are labelled by name. A last entry, NaN or ``"unpredicted"``,
            exists only if the model has such pixels.

        Examples
        --------
        >>> import explorer
        >>> data = explorer.open_dataset(truth=[[0, 0, 1]], pred=[[1, 0, 1]])
        >>> data.count(by="truth", where="correct").values.tolist()
        [1, 1]
        """
        from explorer.analysis.data_arrays import to_data_array

        engine, names = self.model(model), [by] if isinstance(by, str) else list(by)
        if len(set(names)) < len(names):
            raise InputError(f"Each feature can appear in by= once; got {', '.join(names)}.")
        bins = bins or {}
        axes = [engine.get_axis(name, bins[name]) if name in bins else name for name in names]
        return to_data_array(engine, axes, engine.count(axes, where))

    @_with_refresh
    def density(
        self,
        x: str,
        y: str,
        model: str | None = None,
        where: SelectionLike = None,
        x_range: tuple[float, float] | None = None,
        y_range: tuple[float, float] | None = None,
        width: int = 400,
        height: int = 400,
    ) -> xr.DataArray:
        """Compute a 2-D histogram of two features, binned exactly as Datashader's `Canvas.points`.

        Parameters
        ----------
        x, y : str
            The features.
        x_range, y_range : tuple of float, optional
            The bounds; by default each feature's minimum and maximum.
        width, height : int
            The number of bins along `x` and `y`.

        Returns
        -------
        xarray.DataArray
            Counts with the dimensions (`y`, `x`).

        Examples
        --------
        >>> import explorer
        >>> data = explorer.open_demo()
        >>> data.density("ndvi", "swir1", model="unet", width=40, height=30).shape
        (30, 40)
        """
        from explorer.analysis.data_arrays import to_data_array

        engine = self.model(model)
        if x_range is None or y_range is None:
            engine.build_columns([x, y])
        x_range = _get_full_range(engine, x) if x_range is None else x_range
        y_range = _get_full_range(engine, y) if y_range is None else y_range
        axes = [GridAxis.from_bounds(y, y_range, height), GridAxis.from_bounds(x, x_range, width)]
        return to_data_array(engine, axes, engine.count_uncached(axes, where))

    @_with_refresh
    def histogram(
        self, feature: str, model: str | None = None, where: SelectionLike = None
    ) -> FeatureHistogram:
        """Count the samples in each bin of `feature`, and estimate each bin's error rate.

        As in the app, a clause on `feature` marks its bins and does not filter them.

        Examples
        --------
        >>> import explorer
        >>> explorer.open_demo().histogram("cloudy_dates", "unet").totals.shape
        (8,)
        """
        from explorer.analysis.histogram import compute_histogram

        return compute_histogram(self.model(model), feature, where)

    @_with_refresh
    def render_map(
        self,
        model: str | None = None,
        where: SelectionLike = None,
        bounds: Sequence[float] | None = None,
        width: int = 1000,
        height: int = 700,
    ) -> xr.Dataset:
        """Count the evaluated and the selected pixels in each cell of a map, exactly.

        A pixel counts in the cell that holds its centre, by the rule of `numpy.histogram2d`.
        Coordinates are in the truth's CRS, in WGS 84 if there are several, and in pixels if there
        is none. A table's rows are points, and need coordinate columns.

        Parameters
        ----------
        bounds : tuple of float, optional
            (left, bottom, right, top), as the minimum and maximum x and y; by default everything.
        width, height : int
            The number of cells into which `bounds` is divided. Cells need not be square.

        Returns
        -------
        xarray.Dataset
            int64 ``evaluated_count`` and ``selected_count`` with the dimensions (y, x), top row
            first, and the cells' centres as coordinates. The attributes are ``crs``, ``unit``,
            ``bounds``, ``features`` (the names of x and y in a selection) and ``unlocated_count``
            (the evaluated pixels that have no coordinates although others do).

        Examples
        --------
        >>> import explorer
        >>> data = explorer.open_dataset(truth=[[0, 0, 1, 1]], pred=[[0, 0, 0, 1]])
        >>> data.render_map(where="not correct", width=2, height=1).selected_count.values.tolist()
        [[0, 1]]
        """
        from explorer.analysis.maps.counts import render_map

        return render_map(self.model(model), where, bounds, width, height)

    @_with_refresh
    def mask(self, tile: str, model: str | None = None, where: SelectionLike = None) -> np.ndarray:
        """Return the (H, W) boolean mask of the selected pixels of `tile`.

        Examples
        --------
        >>> import explorer
        >>> data = explorer.open_dataset(truth=[[0, 0, 1]], pred=[[1, 0, 1]])
        >>> data.mask(data.tiles[0], where="not correct").tolist()
        [[True, False, False]]
        """
        return self.model(model).build_mask(tile, where)

    @_with_refresh
    def index(self, features: Iterable[str] | None = None, model: str | None = None) -> None:
        """Build the cache now, not on first use.

        Parameters
        ----------
        features : list of str, optional
            By default, all those that the app uses unasked; the findings are then cached too.
        model : str, optional
            By default, every model.
        """
        from explorer.analysis.search.findings_cache import get_cached_findings

        for engine in map(self.model, [model] if model else self.models):
            if features is None:
                engine.build_columns(_list_default_features(engine))
                with engine.limit_resident_memory():
                    get_cached_findings(engine, Selection())
            else:
                engine.build_columns(features)

    @_with_refresh
    def cloud_search(
        self,
        model: str | None = None,
        where: SelectionLike = None,
        *,
        also: Iterable[str] | str = (),
    ) -> pd.DataFrame:
        """Rank every cloud summary and threshold by its association with each class's recall.

        Parameters
        ----------
        also : str or list of str
            Further features to try as cloud summaries.

        Returns
        -------
        pandas.DataFrame
            One row for each class and condition; ``attrs["summary"]`` holds a text summary.

        Examples
        --------
        >>> import explorer
        >>> best = explorer.open_demo().cloud_search("unet").iloc[0]
        >>> best["class_name"], best["where"]
        ('Rubber', 'cloudy_apr == 1')
        """
        from explorer.analysis.clouds import search_cloud_conditions

        return search_cloud_conditions(self.model(model), where, also=also)

    @_with_refresh
    def findings(
        self,
        model: str | None = None,
        where: SelectionLike = None,
        *,
        target: str = "recall",
        baseline: str | None = None,
        features: Iterable[str] | str | None = None,
        also: Iterable[str] | str = (),
        pairs: bool = True,
    ) -> pd.DataFrame:
        """Search all features for conditions under which a class's score is lower.

        Parameters
        ----------
        target : {"recall", "precision", "regression"}
            Search for false negatives, false positives, or a loss of recall from `baseline`.
        baseline : str, optional
            The reference model, for "regression" only.
        features : str or list of str, optional
            The features to search, in place of the default ones.
        also : str or list of str
            Features to search as well.
        pairs : bool
            Whether to search conditions on two features at once.

        Returns
        -------
        pandas.DataFrame
            The most excess errors first; ``attrs["summary"]`` holds a text summary.

        Examples
        --------
        >>> import explorer
        >>> findings = explorer.open_demo().findings("unet", features="cloudy_apr")
        >>> findings.loc[findings["significant"], "class_name"].tolist()
        ['Rubber']
        """
        from explorer.analysis.search.findings import search_error_slices

        engine = self.model(model)
        return search_error_slices(
            engine,
            where,
            target=target,
            baseline=baseline,
            features=features,
            also=also,
            pairs=pairs,
        )

    @_with_refresh
    def compare(self, first: str, second: str, where: SelectionLike = None) -> ModelComparison:
        """Compare two models on the pixels that both evaluate against the same truth.

        Parameters
        ----------
        first, second : str
            The models. Differences are `first` minus `second`, and `where` is evaluated in `first`.

        Examples
        --------
        >>> predictions = {"new": [[0, 1, 1, 1]], "old": [[0, 0, 0, 1]]}
        >>> import explorer
        >>> data = explorer.open_dataset(truth=[[0, 1, 1, 1]], pred=predictions)
        >>> float(data.compare("new", "old").differences["accuracy"].value)
        0.5
        """
        from explorer.analysis.improvement.comparison import compare_models

        return compare_models(self.model(first), self.model(second), where)

    @_with_refresh
    def leaderboard(self, where: SelectionLike = None) -> Leaderboard:
        """Rank all models by mean Dice on the pixels that they share."""
        from explorer.analysis.improvement.leaderboard import build_leaderboard

        return build_leaderboard(list(self._engines.values()), where)

    @_with_refresh
    def score_models(
        self, metric: str = "dice", where: SelectionLike = None, *, baseline: str | None = None
    ) -> ModelScores:
        """Score every model and class on the shared pixels, and test the changes from `baseline`.

        Parameters
        ----------
        metric : {"dice", "iou", "recall", "precision"}
            The score.
        baseline : str, optional
            By default, the first model. `where` is evaluated in it.
        """
        from explorer.analysis.improvement.model_scores import score_models

        baseline = self.models[0] if baseline is None else baseline
        engine = self._engines.get(baseline) or self.model(self.models[0])
        return score_models(engine, baseline, metric, where)

    @_with_refresh
    def check_regression(
        self,
        model: str,
        where: SelectionLike = None,
        *,
        baseline: str,
        metric: str = "dice",
        tolerance: float = 0.01,
        classes: Iterable[int | str] | int | str | None = None,
    ) -> RegressionCheck:
        """Test whether any class's score is significantly lower in `model` than in `baseline`.

        Parameters
        ----------
        metric : {"dice", "iou", "recall", "precision"}
            The score.
        tolerance : float
            The largest drop that is accepted even if it is significant.
        classes : list of int or str, optional
            The codes or names of the classes to check; by default all.
        """
        from explorer.analysis.improvement.regression_check import check_regression

        return check_regression(self.model(model), baseline, metric, tolerance, classes, where)

    @_with_refresh
    def accuracy(
        self,
        model: str | None = None,
        where: SelectionLike = None,
        *,
        threshold: float = DEFAULT_REVIEW_THRESHOLD,
    ) -> AccuracyReport:
        """Report producer's and user's accuracy, kappa, disagreement, AUC and calibration.

        Parameters
        ----------
        threshold : float
            The confidence below which a pixel would be sent for review.

        Examples
        --------
        >>> import explorer
        >>> data = explorer.open_dataset(truth=[[0, 0, 1, 1]], pred=[[0, 1, 1, 1]])
        >>> float(data.accuracy().overall["kappa"].value)
        0.5
        """
        from explorer.analysis.accuracy.report import build_accuracy_report

        return build_accuracy_report(self.model(model), where, threshold)

    @_with_refresh
    def edges(self, model: str | None = None, where: SelectionLike = None) -> EdgeReport:
        """Report boundary, extent and segment errors, Boundary IoU, missed objects and shifts."""
        from explorer.analysis.spatial.edges import build_edge_report

        return build_edge_report(self.model(model), where)

    @_with_refresh
    def zone_scores(self, model: str | None = None, where: SelectionLike = None) -> pd.DataFrame:
        """Score each zone, with 95% intervals where it spans enough resampling blocks.

        Returns
        -------
        pandas.DataFrame
            One row for each zone, by name, and ``"(no zone)"`` if any pixel is in none. The columns
            are ``count``, ``errors``, ``overlap_count``, ``area_ha``, the overall scores, and each
            class's scores, such as ``"dice/Mining"``. A score ``x`` also has ``x_low``, ``x_high``
            and ``x_blocks``. ``where`` selects the zone, and ``outline`` is its Shapely geometry
            in the CRS ``attrs["crs"]``.

        Examples
        --------
        >>> import explorer
        >>> explorer.open_demo().zone_scores("unet").loc["Dice Valley", "where"]
        "zone == 'Dice Valley'"
        """
        from explorer.analysis.spatial.zone_scores import build_zone_table

        return build_zone_table(self.model(model), where)

    @_with_refresh
    def suspected_label_errors(
        self, model: str | None = None, where: SelectionLike = None
    ) -> LabelErrorReport:
        """Rank the errors that all models share by how likely the label is to be wrong.

        `model`, by default the first, gives the probabilities and the findings, and `where` is
        evaluated in it. One model is enough if it has class probabilities.
        """
        from explorer.analysis.improvement.label_errors import find_label_errors

        return find_label_errors(self.model(model or self.models[0]), where)

    @_with_refresh
    def select_similar(
        self,
        tile: str,
        model: str | None = None,
        *,
        pixel: tuple[int, int] | None = None,
        count: int | None = None,
    ) -> Selection:
        """Select the samples whose embeddings are nearest to one, by Euclidean distance.

        Parameters
        ----------
        tile : str
            The name of an image or tile.
        pixel : tuple of int, optional
            The (row, column) in `tile`; needed if there are vectors for each patch or pixel.
        count : int, optional
            How many vectors to select, including this one; those at equal distance count once.
            By default 1% of them, from 5 to 10,000.

        Returns
        -------
        Selection
            For any `where`. Its text remains valid while the embeddings are unchanged.

        Examples
        --------
        >>> import explorer
        >>> vectors = [[0, 0], [5, 5], [0, 1]]
        >>> data = explorer.open_dataset(truth=[0, 1, 1], pred=[0, 1, 0], embeddings=vectors)
        >>> data.confusion(where=data.select_similar("row_1", count=2)).accuracy
        0.5
        """
        from explorer.analysis.improvement.similarity import select_similar

        return select_similar(self.model(model), tile, pixel, count)

    def __repr__(self) -> str:
        models = self.models if self._loaded else [source.model for source in self.sources]
        fields = {"models": format_truncated_list(models, 8)}
        if self._loaded:
            features = _list_default_features(self.model(models[0]))
            fields |= {
                "tiles": f"{len(self.tiles):,}",
                "classes": format_truncated_list(self.legend.labels, 12),
                "features": format_truncated_list(features, 40),
                "notes": " ".join(self.notes),
            }
        else:
            fields["state"] = "unread"
        lines = "".join(f"\n  {key}: {value}" for key, value in fields.items() if value)
        return f"Dataset {self.name}{' (synthetic)' if self.synthetic else ''}{lines}"

    def _repr_html_(self) -> str:
        self._load_models()
        return f"<pre style='white-space: pre-wrap'>{escape(repr(self))}</pre>"


def _get_signature(sources: list[Source], fingerprints: Iterable[list[str]]) -> object:
    """Return a value that changes whenever the models must be loaded again."""
    return [
        (
            (s.model, s.identity, s.schema, s.classes, s.groups, s.tiles, tile_fingerprints),
            (s.layer_metadata, s.watched_files, s.zones and s.zones.digest),
            s.embeddings and s.embeddings.signature,
        )
        for s, tile_fingerprints in zip(sources, fingerprints, strict=True)
    ]


def _apply_to_engines(
    function: Callable[[QueryEngine], None], loaded: LoadedModels
) -> InputError | None:
    """Call `function` on each engine, and return the first error if it fails on all of them."""
    errors = []
    for engine in loaded.engines.values():
        try:
            function(engine)
        except InputError as error:
            errors.append(error)
    return errors[0] if len(errors) == len(loaded.engines) else None


def _list_default_features(engine: QueryEngine) -> list[str]:
    return [name for name, feature in engine.registry.features.items() if not feature.on_demand]


def _get_full_range(engine: QueryEngine, name: str) -> tuple[float, float]:
    minimum, maximum = engine.get_extent(name)
    if minimum < maximum and np.isfinite(maximum - minimum):
        return minimum, maximum
    edges = engine.get_axis(name).edges
    return edges[0], edges[-1]
