"""Exact counts, masks and rows of one model's pixels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache

import numpy as np

from explorer.core.errors import InputError
from explorer.core.feature import OUTCOME_NAMES, Feature, FeatureContext
from explorer.core.files import compute_digest
from explorer.core.legend import Legend
from explorer.core.parsing import as_selection
from explorer.core.scene_layout import SceneLayout
from explorer.core.scene_reader import SceneReader
from explorer.core.selection import Clause, PolygonPredicate, Selection, SelectionLike
from explorer.engine import execution, extraction
from explorer.engine.array_cache import ArrayCache
from explorer.engine.axis import Axis, GridAxis, fit_axis
from explorer.engine.bitmaps.store import BitmapStore
from explorer.engine.cell_table import CellTable
from explorer.engine.feature_registry import FeatureRegistry
from explorer.engine.name_resolution import resolve_clause
from explorer.engine.plan import PAIR_NAMES, AxisLike, QueryPlan, match_pairs
from explorer.engine.prefix_sums import PrefixSums
from explorer.engine.result_cache import ResultCache
from explorer.engine.tile_reader import TileReader
from explorer.index.model_index import ModelIndex
from explorer.index.scene_cache import SceneCache
from explorer.stats.metrics import ClassCounts, to_class_counts

_COUNT_CACHE_BYTES = 192 << 20
_MATCH_CACHE_BYTES = 96 << 20
_RESULT_CACHE_SIZE = 96
_MAX_DENSE_CELLS = 1 << 19


class QueryEngine:
    """Answers queries about one model. It is thread-safe and shared between browser tabs.

    Counts are read-only int64 arrays. The last entry of the ``pred`` axis counts unpredicted
    pixels, and the last entry of a feature's axis counts pixels without a value.

    Parameters
    ----------
    model_index : ModelIndex
        The model's shards.
    legend : Legend
        The classes, which all models of a dataset share.
    engines : mapping of str to QueryEngine
        The engines of all the dataset's models, including this one once it is constructed.

    Attributes
    ----------
    registry : FeatureRegistry
        The features that queries may name.
    tile_reader : TileReader
        Access to the source tiles.
    bitmaps : BitmapStore
        Selections as bitmaps in pixel order.
    result_cache : ResultCache
        Results of analyses; emptied when a feature is replaced.
    cache_token : object
        A key for results that are cached elsewhere; it changes when a feature is replaced.
    """

    def __init__(
        self, model_index: ModelIndex, legend: Legend, engines: Mapping[str, QueryEngine]
    ) -> None:
        self.source, self.legend, self.skipped = model_index.source, legend, model_index.skipped
        self.name, self.schema = self.source.model, self.source.schema
        self.get_result_path = model_index.get_result_path
        self.has_source_changed = model_index.has_source_changed
        self._model_index, self._engines = model_index, engines
        self._table = CellTable(model_index, legend)
        self.tiles, self.label_counts = self._table.tiles, self._table.label_counts
        self.registry = FeatureRegistry(self._create_feature_context, self._evict_feature)
        self.tile_reader = TileReader(self._table, self.registry)
        self._axes: dict[Feature, Axis] = {}
        self._reset_caches()

    def clone(self, engines: Mapping[str, QueryEngine]) -> QueryEngine:
        """Return an engine of this model among other `engines`, with the features added so far."""
        clone = QueryEngine(self._model_index.clone(), self.legend, engines)
        clone.registry.copy_added_features(self.registry)
        return clone

    def _reset_caches(self) -> None:
        # New objects, so that a query that is still running cannot insert a stale result.
        self.cache_token = object()
        self._count_cache = ArrayCache(_COUNT_CACHE_BYTES)
        self._bitmask_cache = execution.create_bitmask_cache(self._table)
        self._match_cache = ArrayCache(_MATCH_CACHE_BYTES)
        self._resolve_cached = lru_cache(maxsize=256)(self._resolve_uncached)
        get_feature = self.registry.get_feature
        self.bitmaps = BitmapStore(self._table, get_feature, self._bitmask_cache)
        self.prefix_sums = PrefixSums(self._table, get_feature, self.get_axis, self._count_directly)
        self.result_cache = ResultCache(_RESULT_CACHE_SIZE)

    def _evict_feature(self, feature: Feature) -> None:
        self._model_index.evict_feature(feature)
        self._reset_caches()

    def _create_feature_context(self) -> FeatureContext:
        other_sources = {name: engine.source for name, engine in self.other_engines.items()}
        index, shapes = self._model_index, self.label_counts.shapes
        return FeatureContext(
            self.source, other_sources, self.legend, self.tiles, shapes, lambda: index.scene_cache
        )

    @property
    def other_engines(self) -> dict[str, QueryEngine]:
        """The engines of the dataset's other models, by model name."""
        return {name: engine for name, engine in self._engines.items() if engine is not self}

    @property
    def scene_cache(self) -> SceneCache:
        """Stores summaries of whole scenes."""
        return self._model_index.scene_cache

    @property
    def scene_reader(self) -> SceneReader:
        """Reads the truth and the prediction across tile seams."""
        return self.scene_cache.reader

    @property
    def scene_layout(self) -> SceneLayout:
        """The scenes that `tiles` form."""
        return self.scene_reader.layout

    @property
    def notes(self) -> list[str]:
        """The source's notes, and one for each layer of a tile that could not be read."""
        errors = list(self._model_index.read_errors)
        return [*self.source.notes, *(f"{error} That tile has no value there." for error in errors)]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the labels and the confusion matrix, independent of the files' location."""
        checksums = self.label_counts.truth_checksums.tolist()
        return compute_digest(self.tiles, checksums, self.count_matrix().tolist())

    def build_columns(self, names: Iterable[str]) -> None:
        """Index the features `names` in one pass over the source files."""
        self._model_index.get_layouts()
        self._model_index.get_columns(self._get_column_features(names))

    @contextmanager
    def limit_resident_memory(self) -> Iterator[None]:
        """Release mapped pages during each scan, for a job that reads every column."""
        self._model_index.is_releasing_pages = True
        try:
            yield
        finally:
            self._model_index.is_releasing_pages = False

    def _get_column_features(self, names: Iterable[str]) -> list[Feature]:
        """Return the features among `names` whose clauses need per-pixel columns."""
        unique_names = (name for name in dict.fromkeys(names) if name not in OUTCOME_NAMES)
        features = (f for f in map(self.registry.get_feature, unique_names) if not f.coordinate)
        return [feature for feature in features if not self._table.is_pattern_feature(feature)]

    def resolve_selection(self, where: SelectionLike) -> Selection:
        """Parse and validate `where`, replacing class and level names by their codes."""
        return self._resolve_cached(where if isinstance(where, str) else as_selection(where))

    def _resolve_uncached(self, where: SelectionLike) -> Selection:
        selection = as_selection(where)
        tiles: set[str] = set()
        if "tile" in selection.names:
            tiles = {tile for engine in self._engines.values() for tile in engine.tiles}
        table_columns = () if self.schema.spatial else self.schema.layers
        clauses = (
            resolve_clause(clause, self.registry.get_feature, self.legend, tiles, table_columns)
            for clause in selection
        )
        return Selection(tuple(dict.fromkeys(clauses)))

    def is_focus_clause(self, clause: Clause) -> bool:
        """Return whether `clause` depends on the outcome, so that it must not filter scores."""
        return any(self.registry.get_feature(name).focus for name in clause.names)

    def get_scope(self, where: SelectionLike) -> Selection:
        """Return the clauses of `where` that determine which pixels are evaluated."""
        selection = self.resolve_selection(where)
        return selection.filter_clauses(lambda clause: not self.is_focus_clause(clause))

    def get_focus(self, where: SelectionLike) -> Selection:
        """Return the clauses of `where` that only highlight outcomes."""
        return self.resolve_selection(where).filter_clauses(self.is_focus_clause)

    def get_selected_cells(self, where: SelectionLike) -> np.ndarray:
        """Return a (K, K + 1) mask of the matrix cells that `where` selects.

        The mask is all False if `where` has no clause on the truth or the prediction.
        """
        clauses = self.resolve_selection(where).select_clauses(*PAIR_NAMES)
        clauses = clauses.filter_clauses(lambda clause: not isinstance(clause, PolygonPredicate))
        selected = np.full(self._table.pair_count, bool(clauses))
        for clause in clauses:
            selected &= match_pairs(self._table, clause)
        return selected.reshape(len(self.legend), -1)

    def get_axis(self, name: str, edges: Sequence[float] | None = None) -> Axis:
        """Return the bins of the feature `name`: `edges`, its own, or bins fitted to its values."""
        feature = self.registry.get_feature(name)
        if name == "tile":
            raise InputError("'tile' is not a number, so it has no bins.")
        if edges is not None and feature.category_type == "text":
            raise InputError(f"'{name}' is a category, so it cannot be cut into bins.")
        if edges is not None:
            return Axis.from_edges(name, edges, feature.dtype)
        if feature not in self._axes:
            if feature.levels:
                self._axes[feature] = Axis.from_levels(
                    name, feature.levels, feature.level_names, feature.dtype, feature.categories
                )
            elif feature.edges:
                self._axes[feature] = Axis.from_edges(
                    name, feature.edges, feature.dtype, feature.edge_names
                )
            else:
                self._axes[feature] = fit_axis(feature, *self._model_index.get_columns([feature]))
        return self._axes[feature]

    def get_extent(self, name: str) -> tuple[float, float]:
        """Return the minimum and maximum of the feature `name`."""
        [column] = self._model_index.get_columns([self.registry.get_feature(name)])
        return column.extent

    def has_missing_values(self, name: str) -> bool:
        """Return whether the feature `name` is NaN for any evaluated pixel."""
        feature = self.registry.get_feature(name)
        if self._table.is_pattern_feature(feature):
            return bool(self.count([name])[-1])
        [column] = self._model_index.get_columns([feature])
        return any(partition.has_nan for partition in column.partitions)

    def count(
        self, by: Sequence[AxisLike], where: SelectionLike = None, use_cache: bool = True
    ) -> np.ndarray:
        """Count the pixels that match `where`, with one dimension for each item of `by`.

        If `use_cache` is False, the result is not inserted into the LRU cache and no prefix sums
        are built, so that a search's many queries do not evict those of a brush.
        """
        axes, selection = self._prepare_query(by, where)
        cache, key = self._count_cache, (axes, frozenset(selection))
        if (counts := cache.get(key)) is not None:
            return counts
        if not use_cache:
            return self._count_directly(axes, selection)
        counts = self._execute_query(axes, selection)
        counts.flags.writeable = False
        return cache.setdefault(key, counts)

    def count_uncached(self, by: Sequence[AxisLike], where: SelectionLike = None) -> np.ndarray:
        """Like `count`, but return a writable array that the caller owns, without a copy."""
        return self._execute_query(*self._prepare_query(by, where))

    def _prepare_query(
        self, by: Sequence[AxisLike], where: SelectionLike
    ) -> tuple[tuple[AxisLike, ...], Selection]:
        selection = self.resolve_selection(where)
        names = [*(axis if isinstance(axis, str) else axis.name for axis in by), *selection.names]
        if len(features := self._get_column_features(names)) > 1:
            self._model_index.get_columns(features)  # in one pass, not once for each axis
        axes = (
            self.get_axis(axis) if isinstance(axis, str) and axis not in OUTCOME_NAMES else axis
            for axis in by
        )
        return tuple(axes), selection

    def _execute_query(self, axes: tuple[AxisLike, ...], where: Selection) -> np.ndarray:
        only_outcomes = all(name in OUTCOME_NAMES for name in (*axes, *where.names))
        counts = None if only_outcomes else self.prefix_sums.try_count(axes, where)
        return self._count_directly(axes, where) if counts is None else counts

    def _count_directly(self, by: tuple[AxisLike, ...], where: Selection) -> np.ndarray:
        plan = self._create_plan(by, where)
        return execution.execute_count(plan, self._bitmask_cache, self._match_cache)

    def _create_plan(self, by: tuple[AxisLike, ...], where: Selection) -> QueryPlan:
        get_feature = self.registry.get_feature
        return QueryPlan(self._table, get_feature, by, where, self.bitmaps.get_row_mask)

    def count_matrix(self, where: SelectionLike = None, by: Sequence[AxisLike] = ()) -> np.ndarray:
        """Return confusion matrices of shape (*by, K, K + 1)."""
        return self.count([*by, "truth", "pred"], where)

    def count_classes(
        self, where: SelectionLike = None, by: Sequence[AxisLike] = ()
    ) -> ClassCounts:
        """Return each class's true positives and totals, avoiding large dense matrices."""
        if len(self.tiles) * self._table.pair_count <= _MAX_DENSE_CELLS and len(self.legend) < 8:
            return to_class_counts(self.count_matrix(where, by))
        outcomes = self.count([*by, "correct", "truth"], where)
        true_positives = outcomes[..., 1, :]
        predicted = self.count([*by, "pred"], where)[..., :-1]
        return ClassCounts(true_positives, true_positives + outcomes[..., 0, :], predicted)

    def count_density(
        self,
        x: str,
        y: str,
        x_range: tuple[float, float],
        y_range: tuple[float, float],
        width: int,
        height: int,
        where: SelectionLike = None,
        by: Sequence[AxisLike] = (),
    ) -> np.ndarray:
        """Return a 2-D histogram of the features `x` and `y`, of shape (*by, height, width)."""
        rows = GridAxis.from_bounds(y, y_range, height)
        return self.count([*by, rows, GridAxis.from_bounds(x, x_range, width)], where)

    def build_mask(self, tile: str, where: SelectionLike = None) -> np.ndarray:
        """Return the (H, W) mask of the evaluated pixels of `tile` that match `where`."""
        return self.build_masks([tile], where)[0]

    def build_masks(self, tiles: Sequence[str], where: SelectionLike = None) -> list[np.ndarray]:
        """Like `build_mask`, for several tiles in one scan."""
        tile_indices = [self.tile_reader.get_tile_index(tile) for tile in tiles]
        return extraction.build_masks(self._plan_filter(where), self._bitmask_cache, tile_indices)

    def iter_rows(
        self, names: Sequence[str], where: SelectionLike = None
    ) -> Iterator[dict[str, np.ndarray]]:
        """Yield the pixels that match `where` as columns, one shard at a time.

        The columns are ``tile`` (an index into `tiles`), ``row``, ``col`` and each of `names`.
        Classes are given as codes, with `NO_LABEL` for unpredicted pixels.
        """
        features = list(map(self.registry.get_feature, names))
        return extraction.iter_row_chunks(self._plan_filter(where), self._bitmask_cache, features)

    def sample_rows(
        self, names: Sequence[str], where: SelectionLike, per_class: int, is_uniform: bool = False
    ) -> dict[str, np.ndarray]:
        """Like `iter_rows` in one chunk, thinned to at most `per_class` pixels of each class.

        If `is_uniform`, all classes are thinned as much as the largest, so keep their proportions.
        """
        strides = np.maximum(-(-self.count(["truth"], where) // per_class), 1)
        if is_uniform:
            strides[:] = strides.max()
        features = list(map(self.registry.get_feature, names))
        plan = self._plan_filter(where)
        chunks = list(extraction.iter_row_chunks(plan, self._bitmask_cache, features, strides))
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def _plan_filter(self, where: SelectionLike) -> QueryPlan:
        return self._create_plan((), self.resolve_selection(where))
