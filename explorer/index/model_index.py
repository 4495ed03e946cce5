"""One model's index: its shards, whose layouts and columns are built on demand."""

import os
import shutil
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from uuid import uuid4

import numpy as np

from explorer.core.feature import Feature
from explorer.core.files import compute_digest, get_file_signature
from explorer.core.scene_layout import SceneLayout
from explorer.core.scene_reader import SceneReader
from explorer.core.source import Source
from explorer.core.version import __version__
from explorer.index import cache
from explorer.index.columns import ColumnPartition, build_columns, load_column
from explorer.index.executor import run_jobs
from explorer.index.layout import ShardLayout, build_layout, load_layout
from explorer.index.run_masks import RunMasks, build_run_masks, load_run_masks
from explorer.index.scene_cache import SceneCache
from explorer.index.shard import Shard, build_shard, compute_tiles_per_shard, load_reusable_shards
from explorer.index.storage import CacheError, raise_open_file_limit

_MAX_BUILD_ATTEMPTS = 3
_UNTHROTTLED_CHECK_SECONDS = 0.0005
"""A check for changed files that is this fast runs before every query."""
_CHECK_INTERVAL_FACTOR = 50
"""A slower check is repeated only after this many times its duration."""

_open_indexes: weakref.WeakSet[ModelIndex] = weakref.WeakSet()


@dataclass(frozen=True, eq=False)
class Column:
    """A feature's values, with one partition per shard."""

    partitions: list[ColumnPartition]

    @property
    def is_intact(self) -> bool:
        return all(partition.is_intact for partition in self.partitions)

    @cached_property
    def addresses(self) -> np.ndarray:
        """The memory address of each partition, for the scan kernel."""
        addresses = [partition.file.array.ctypes.data for partition in self.partitions]
        return np.array(addresses, np.int64)

    @cached_property
    def exact_addresses(self) -> np.ndarray:
        """Like `addresses`, for the float64 values of a feature with `wide_integers`."""
        return np.array([partition.values.ctypes.data for partition in self.partitions], np.int64)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The minimum and maximum; (inf, -inf) if every value is NaN."""
        extents = np.array([partition.extent for partition in self.partitions], np.float64)
        return float(extents[:, 0].min()), float(extents[:, 1].max())


class ModelIndex:
    """The cached shards of `source`.

    It is thread-safe: builds hold the shard's lock, and the files that they write are immutable.

    Attributes
    ----------
    shards : list of Shard
    fingerprints : list of str
        Those of all the source's tiles, taken before any was read.
    skipped : dict of str to str
        The reason why each tile that is in no shard was skipped.
    read_errors : dict of str to None
        An ordered set of messages about counted tiles with unreadable imagery or clouds.
    """

    def __init__(self, source: Source, scheduler_address: str | None = None) -> None:
        self.source = source
        self._scheduler_address = scheduler_address if source.identity else None
        root = cache.get_index_directory()
        self._directory = self._scratch_directory = root / f"scratch-{uuid4().hex}"
        if source.identity:
            self._directory = root / compute_digest(source.identity)
        weakref.finalize(self, _remove_scratch_directory, self._scratch_directory, os.getpid())
        self._owner: ModelIndex | None = None
        """For a clone, the index whose lifetime is that of the scratch directory."""
        self._layouts: list[ShardLayout] | None = None
        self._run_masks: list[RunMasks] | None = None
        self._columns: dict[Feature, Column] = {}
        self._scratch_names: dict[Feature, str] = {}
        self.skipped = dict(source.skipped)
        self.is_releasing_pages = False
        self.read_errors: dict[str, None] = {}
        _open_indexes.add(self)
        self._location_signature = get_file_signature(source.location)
        start_time = time.monotonic()
        self.fingerprints = source.get_fingerprints(source.tiles)
        self._min_check_seconds, self._next_check_time = time.monotonic() - start_time, 0.0
        self.shards = self._load_or_build_shards()

    def clone(self) -> ModelIndex:
        """Return an index of the same files for another engine, whose features are its own."""
        clone = copy(self)
        clone._columns, clone._scratch_names = {}, {}
        clone._owner, clone.is_releasing_pages = self._owner or self, False
        return clone

    def has_source_changed(self) -> bool:
        """Return whether the source's directory or any tile changed. Slow checks are throttled."""
        source, start_time = self.source, time.monotonic()
        if source.identity and any(
            get_file_signature(path) != signature
            for path, signature in source.watched_files.items()
        ):
            return True
        is_slow = self._min_check_seconds > _UNTHROTTLED_CHECK_SECONDS
        if not source.identity or (is_slow and start_time < self._next_check_time):
            return False
        previous_signature = self._location_signature
        self._location_signature = get_file_signature(source.location)
        has_changed_tiles = source.get_fingerprints(source.tiles) != self.fingerprints
        duration = time.monotonic() - start_time
        self._next_check_time = start_time + _CHECK_INTERVAL_FACTOR * duration
        self._min_check_seconds = min(self._min_check_seconds, duration)
        return has_changed_tiles or previous_signature != self._location_signature

    def _load_or_build_shards(self) -> list[Shard]:
        source = self.source
        shards = load_reusable_shards(self._directory, source, self.fingerprints)
        with suppress(OSError):
            os.utime(self._directory)  # `trim_cache` evicts by modification time
        tiles, fingerprints = source.tiles, self.fingerprints
        if cached_tiles := set().union(*(shard.tiles for shard in shards)):
            is_new = [tile not in cached_tiles for tile in tiles]
            tiles = list(compress(tiles, is_new))
            fingerprints = list(compress(fingerprints, is_new))
        shard_size = compute_tiles_per_shard(source)
        spans = (slice(start, start + shard_size) for start in range(0, len(tiles), shard_size))
        results = run_jobs(
            f"Reading the labels of {source.model}",
            build_shard,
            source,
            [(self._directory, tiles[span], fingerprints[span]) for span in spans],
            self._scheduler_address,
            use_threads=source.schema.spatial,  # a table is in memory, so threads only slow it
        )
        for shard, errors in results:
            if shard:
                shards.append(shard)
            self.skipped.update(errors)
        if not cached_tiles:
            return shards
        by_first_tile = {shard.tiles[0]: shard for shard in shards}
        return list(filter(None, map(by_first_tile.get, source.tiles)))

    @cached_property
    def scene_cache(self) -> SceneCache:
        """The scenes that the indexed tiles form."""
        shapes = {
            tile: shape
            for shard in self.shards
            for tile, shape in zip(shard.tiles, shard.label_counts.shapes.tolist(), strict=True)
        }
        source = self.source
        shapes = {tile: shapes[tile] for tile in source.tiles if tile in shapes}
        fingerprints = dict(zip(source.tiles, self.fingerprints, strict=True))
        reader = SceneReader(source, SceneLayout.from_source(source, shapes), fingerprints)
        return SceneCache(reader, self._directory)

    def get_layouts(self) -> list[ShardLayout]:
        """Return each shard's layout, building those that are missing or corrupt."""
        cached = self._layouts
        if cached is not None and all(layout.order.is_intact for layout in cached):
            return cached
        layouts = self._load_or_build("Sorting the pixels", load_layout, build_layout)
        self._record_read_errors(layouts)
        self._layouts = layouts
        return layouts

    def get_run_masks(self) -> list[RunMasks]:
        """Return each shard's run masks, building those that are missing or corrupt."""
        masks = self._run_masks
        if masks is None or not all(mask.entries.is_intact for mask in masks):
            self.get_layouts()
            masks = self._load_or_build("Indexing positions", load_run_masks, build_run_masks)
            self._run_masks = masks
        return masks

    def _load_or_build[Part](
        self,
        task: str,
        load: Callable[[Shard], Part | None],
        build: Callable[[Source, Shard], None],
    ) -> list[Part]:
        raise_open_file_limit()
        for _ in range(_MAX_BUILD_ATTEMPTS):
            parts = {shard: part for shard in self.shards if (part := load(shard))}
            missing = [shard for shard in self.shards if shard not in parts]
            if not missing:
                return list(parts.values())
            run_jobs(task, build, self.source, missing, self._scheduler_address)
            _trim_cache()
        raise self._create_missing_files_error()

    def get_columns(self, features: Sequence[Feature]) -> list[Column]:
        """Return the column of each of `features`, building the missing ones in one pass."""
        for _ in range(_MAX_BUILD_ATTEMPTS):
            missing = {
                feature: paths
                for feature in features
                if not (feature in self._columns and self._columns[feature].is_intact)
                and (paths := self._load_column(feature))
            }
            if not missing:
                return [self._columns[feature] for feature in features]
            self._build_columns(missing)
        raise self._create_missing_files_error()

    def get_result_path(self, name: str, features: Sequence[Feature], key: object) -> Path | None:
        """Return the cache path of a result derived from `features`, or None if uncacheable."""
        if not self.source.identity or any(
            feature.version is None or feature.source_dependencies for feature in features
        ):
            return None
        feature_keys = [
            (*_get_feature_key(feature), feature.label, feature.unit, feature.categories)
            for feature in features
        ]
        shard_keys = [shard.directory.name for shard in self.shards]
        digest = compute_digest(__version__, shard_keys, feature_keys, key)
        return self._directory / f"{name}-{digest}"

    def release_pages(self) -> None:
        """Shrink the resident set after a scan, if `is_releasing_pages` is set."""
        if not self.is_releasing_pages:
            return
        for layout in self._layouts or ():
            layout.order.release_pages()
        for column in list(self._columns.values()):
            for partition in column.partitions:
                for file in filter(None, (partition.file, partition.exact_file)):
                    file.release_pages()

    def evict_feature(self, feature: Feature) -> None:
        """Release the column of a feature that has been replaced."""
        self._columns.pop(feature, None)
        if name := self._scratch_names.pop(feature, None):
            shutil.rmtree(self._scratch_directory / name, ignore_errors=True)

    def _load_column(self, feature: Feature) -> dict[Shard, Path]:
        """Map the column if it is complete. Return the paths of its missing partitions."""
        raise_open_file_limit()
        partitions, missing_paths = [], {}
        for shard in self.shards:
            path = self._get_column_path(feature, shard)
            if partition := load_column(path):
                partitions.append(partition)
            else:
                missing_paths[shard] = path
        if not missing_paths:
            self._columns[feature] = Column(partitions)
            self._record_read_errors(partitions)
        return missing_paths

    def _build_columns(self, missing: dict[Feature, dict[Shard, Path]]) -> None:
        self.get_layouts()
        jobs = []
        for shard in self.shards:
            columns = [
                (feature, paths[shard]) for feature, paths in missing.items() if shard in paths
            ]
            if columns:
                jobs.append((shard, columns))
        labels = [feature.label for feature in missing]
        task = f"Indexing {' and '.join(labels) if len(labels) < 3 else f'{len(labels)} features'}"
        is_local = any(feature.version is None for feature in missing)
        scheduler_address = None if is_local else self._scheduler_address
        run_jobs(task, build_columns, self.source, jobs, scheduler_address)
        _trim_cache()

    def _get_column_path(self, feature: Feature, shard: Shard) -> Path:
        dependencies = feature.source_dependencies
        if feature.version is None or not all(source.identity for source in dependencies):
            name = self._scratch_names.setdefault(feature, uuid4().hex)
            return self._scratch_directory / name / shard.directory.name
        dependency_keys: list[object] = []
        if feature.halo:
            dependency_keys += self.scene_cache.compute_halo_key(shard.tiles, feature.halo)
        for source in dependencies:
            tiles = sorted(set(shard.tiles).intersection(source.tiles))
            dependency_keys.append((source.identity, tiles, source.get_fingerprints(tiles)))
        return shard.directory / compute_digest(*_get_feature_key(feature), dependency_keys)

    def _record_read_errors(self, parts: Iterable[ShardLayout | ColumnPartition]) -> None:
        for part in parts:
            self.read_errors.update(dict.fromkeys(part.read_errors.tolist()))

    def _create_missing_files_error(self) -> CacheError:
        return CacheError(
            f"{self._directory}: index files are missing after {_MAX_BUILD_ATTEMPTS} builds. With "
            "a cluster, LCEXPLORE_CACHE must be a directory shared with the workers."
        )


def _get_feature_key(feature: Feature) -> tuple[object, ...]:
    return feature.name, feature.version, feature.levels, feature.wide_integers


def _trim_cache() -> None:
    in_use: set[Path] = set()
    for index in list(_open_indexes):
        in_use |= {index._directory, index._scratch_directory}
    cache.trim_cache(in_use)


def _remove_scratch_directory(directory: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # not in a forked child
        shutil.rmtree(directory, ignore_errors=True)
