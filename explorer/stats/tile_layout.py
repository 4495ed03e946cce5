"""Recovery of the layout of tiles that adjoin, from the labels along their borders.

Opposite borders are matched as mutual nearest neighbours by Hamming distance, with a ratio test.
The same search among reversed borders (decoys) estimates the number of chance matches.
"""

from typing import NamedTuple

import numpy as np

from explorer.core.labels import NO_LABEL

BORDER_LENGTH = 64
"""The number of evenly spaced pixels that represent one border."""
MIN_TILE_SIDE = 8
_LEFT, _RIGHT, _TOP, _BOTTOM = range(4)
_STEPS = 1, 1j
_RATIO_THRESHOLDS = np.array([0.4, 0.55, 0.7, 0.85, 0.999])
# The critical z grows with the square root of the tile count, as that of a real layout does.
_CRITICAL_VALUE_SLOPE, _CRITICAL_VALUE_LIMITS = 0.3, (2.2, 4)
_MAX_CORRELATION = 0.6
# Misplaced tiles cost about 2 points of coverage in benchmarks/tile_layout.py; this restores them.
_MIN_VARIANCE_FACTOR = 1.25
_MAX_EXHAUSTIVE_PAIRS = 1 << 17
_SORT_COUNT, _SORT_KEY_LENGTH, _SORT_WINDOW = 10, 32, 2
_NO_DISTANCE = 4 * BORDER_LENGTH


class TileLayout(NamedTuple):
    """Tiles on separate grids, one for each connected fragment."""

    cells: np.ndarray
    """(tiles, 3): the fragment, column and row. Columns and rows start at 0 in each fragment."""
    adjacent_pairs: np.ndarray
    """(2, pairs): the indices of the tiles that share an edge."""
    ambiguous_counts: np.ndarray
    """The estimated number of each tile's unmatched borders that are not the scene's edge."""


class _Matches(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    distance: np.ndarray
    ratio: np.ndarray
    """`distance` relative to that of the best alternative for either border."""


def extract_borders(truth: np.ndarray, pred: np.ndarray) -> np.ndarray:
    """Return the left, right, top and bottom borders as (4, 2 * BORDER_LENGTH) uint8 values."""
    rows, columns = (np.arange(BORDER_LENGTH) * size // BORDER_LENGTH for size in truth.shape)
    sides = (rows, 0), (rows, -1), (0, columns), (-1, columns)
    codes = np.concatenate([labels[side] for side in sides for labels in (truth, pred)])
    return np.where(codes == NO_LABEL, 255, codes % 255).astype(np.uint8).reshape(4, -1)


def recover_layout(borders: np.ndarray, shapes: np.ndarray) -> TileLayout | None:
    """Return the layout, or None unless significantly more borders match than decoys do.

    `borders` stacks the results of `extract_borders`, and `shapes` holds each (height, width).
    """
    reversed_borders = borders.reshape(-1, 4, 2, BORDER_LENGTH)[..., ::-1].reshape(borders.shape)
    directions = (_RIGHT, _LEFT, shapes[:, 0]), (_BOTTOM, _TOP, shapes[:, 1])
    tiles = np.flatnonzero(shapes.min(axis=1) >= MIN_TILE_SIDE)
    matches, decoys = (
        [
            _match_borders(borders[:, side], candidates[:, other], tiles, lengths)
            for side, other, lengths in directions
        ]
        for candidates in (borders, reversed_borders)
    )
    if (threshold := _select_threshold(matches, decoys, len(borders))) is None:
        return None
    edges = [
        (ratio, first, second, step)
        for match, step in zip(matches, _STEPS, strict=True)
        for first, second, _, ratio in zip(
            *(field[match.ratio < threshold].tolist() for field in match), strict=True
        )
    ]
    fragments = _Fragments(len(borders))
    for _, first, second, step in sorted(edges, key=lambda edge: edge[0]):
        fragments.join_tiles(first, second, step)
    pairs = [fragments.find_pairs(step) for step in _STEPS]
    # An unmatched border is the scene's edge, unless another fits it as well as most matches do.
    distances = np.concatenate([match.distance[match.ratio < threshold] for match in matches])
    max_distance, ambiguous_counts = np.quantile(distances, 0.75), np.zeros(len(borders), np.int64)
    for match, (first, second) in zip(matches, pairs, strict=True):
        is_open = ~np.isin(match.first, first) & ~np.isin(match.second, second)
        # The tile's opposite border is assumed to be alike.
        ambiguous_counts[match.first[is_open & (match.distance <= max_distance)]] += 2
    return TileLayout(fragments.get_cells(), np.hstack(pairs), ambiguous_counts)


def compute_variance_factor(layout: TileLayout, residuals: np.ndarray) -> float:
    """Return the variance multiplier for the shared edges that `layout` may lack.

    It is a fixed allowance times the ratio of the design effects of a separable AR(1) field with
    all edges and with the recovered fraction of them. The correlation is that of the adjacent
    tiles' `residuals`, and each tile's edges count in proportion to its squared residual.
    """
    first, second = residuals[layout.adjacent_pairs]
    if not (recovered_weight := first @ first + second @ second):
        return _MIN_VARIANCE_FACTOR
    correlation = np.clip(2 * first @ second / recovered_weight, 0, _MAX_CORRELATION)
    fraction = recovered_weight / (recovered_weight + layout.ambiguous_counts @ residuals**2)
    complete, recovered = (((1 + r) / (1 - r)) ** 2 for r in (correlation, correlation * fraction))
    return _MIN_VARIANCE_FACTOR * float(complete / recovered)


def _select_threshold(
    matches: list[_Matches], decoys: list[_Matches], tile_count: int
) -> float | None:
    """Return the ratio below which true matches exceed false ones by most; None if by chance."""
    is_matched, is_decoy = (
        np.concatenate([_find_min_ratios(match, tile_count) for match in group])[:, None]
        < _RATIO_THRESHOLDS
        for group in (matches, decoys)
    )
    match_counts, decoy_counts = is_matched.sum(axis=0), is_decoy.sum(axis=0)
    # McNemar's test, because a nearly symmetric border matches in both orientations.
    discordant_counts = np.maximum((is_matched != is_decoy).sum(axis=0), 1)
    z_scores = (match_counts - decoy_counts) / np.sqrt(discordant_counts)
    if z_scores.max() < np.clip(_CRITICAL_VALUE_SLOPE * tile_count**0.5, *_CRITICAL_VALUE_LIMITS):
        return None
    gains = np.where(match_counts > 0, match_counts - 2 * decoy_counts, -np.inf)
    return float(_RATIO_THRESHOLDS[gains.argmax()])


def _find_min_ratios(matches: _Matches, tile_count: int) -> np.ndarray:
    ratios, is_mutual = np.ones(tile_count), matches.ratio < 1
    ratios[matches.first[is_mutual]] = matches.ratio[is_mutual]
    return ratios


def _match_borders(
    first: np.ndarray, second: np.ndarray, tiles: np.ndarray, lengths: np.ndarray
) -> _Matches:
    """Compare the borders of `tiles` in `first` with those in `second` that are equally long."""
    rows, columns = (tiles[indices] for indices in _find_candidates(first[tiles], second[tiles]))
    is_possible = (rows != columns) & (lengths[rows] == lengths[columns])
    rows, columns = rows[is_possible], columns[is_possible]
    distances = _compute_distances(first, second, rows, columns)
    alternatives = np.minimum(
        *(_find_alternative_distances(side, distances, len(first)) for side in (rows, columns))
    )
    # One pixel of both label arrays, so that a distance of 0 does not beat every alternative.
    offset = 2 * np.maximum(BORDER_LENGTH / lengths[rows], 1)
    ratios = (distances + offset) / (alternatives + offset)
    return _Matches(rows, columns, distances, np.where(alternatives < _NO_DISTANCE, ratios, 1))


def _find_candidates(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return distinct index pairs: all of them, or the neighbours in several sort orders."""
    if len(first) * len(second) <= _MAX_EXHAUSTIVE_PAIRS:
        return np.divmod(np.arange(len(first) * len(second)), max(len(second), 1))
    rng, pairs = np.random.default_rng(0), []
    window = np.arange(-_SORT_WINDOW, _SORT_WINDOW)
    for index in range(_SORT_COUNT):
        # Keys alternate between truth and prediction, since either may be sparse or noisy.
        pixels = rng.permutation(BORDER_LENGTH)[:_SORT_KEY_LENGTH] + index % 2 * BORDER_LENGTH
        first_keys, second_keys = (
            side.take(pixels, axis=1).view(f"S{_SORT_KEY_LENGTH}").ravel()
            for side in (first, second)
        )
        order = np.argsort(second_keys)
        ranks = np.searchsorted(second_keys[order], first_keys)[:, None] + window
        pairs.append(np.arange(len(first))[:, None] * len(second) + order.take(ranks, mode="clip"))
    sorted_pairs = np.sort(np.hstack(pairs), axis=1).ravel()
    return np.divmod(sorted_pairs[np.diff(sorted_pairs, prepend=-1) > 0], len(second))


def _compute_distances(
    first: np.ndarray, second: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    first, second = np.ascontiguousarray(first), np.ascontiguousarray(second)
    distances = np.empty(len(rows), np.int64)
    for start in range(0, len(rows), 4096):  # chunks that fit the CPU cache
        chunk = slice(start, start + 4096)
        differs = first.take(rows[chunk], axis=0) != second.take(columns[chunk], axis=0)
        distances[chunk] = np.einsum("ij->i", differs.view(np.uint8))
    return distances


def _find_alternative_distances(
    tiles: np.ndarray, distances: np.ndarray, tile_count: int
) -> np.ndarray:
    """Return, for each pair, the smallest distance among the other pairs of the same tile."""
    nearest, second_nearest = np.full((2, tile_count), _NO_DISTANCE)
    np.minimum.at(nearest, tiles, distances)
    is_nearest = distances == nearest[tiles]
    is_unique = is_nearest & (np.bincount(tiles[is_nearest], minlength=tile_count) == 1)[tiles]
    np.minimum.at(second_nearest, tiles, np.where(is_unique, _NO_DISTANCE, distances))
    return np.where(is_unique, second_nearest[tiles], nearest[tiles])


class _Fragments:
    """Disjoint sets of tiles, each with its own grid. A position is `column + row * 1j`."""

    def __init__(self, tile_count: int) -> None:
        self._positions = [0j] * tile_count
        self._grids = [{0j: tile} for tile in range(tile_count)]

    def join_tiles(self, first: int, second: int, step: complex) -> None:
        """Put `second` at `step` from `first`, unless two tiles would then share a position."""
        target, source = self._grids[first], self._grids[second]
        if len(target) < len(source):
            self.join_tiles(second, first, -step)
            return
        shift = self._positions[first] + step - self._positions[second]
        if target is source or any(position + shift in target for position in source):
            return
        for position, tile in source.items():
            target[position + shift] = tile
            self._positions[tile], self._grids[tile] = position + shift, target

    def find_pairs(self, step: complex) -> np.ndarray:
        """Return the (2, pairs) tiles of which the second lies at `step` from the first."""
        tiles = zip(self._grids, self._positions, strict=True)
        neighbours = np.array([grid.get(position + step, -1) for grid, position in tiles])
        return np.array([np.flatnonzero(neighbours >= 0), neighbours[neighbours >= 0]])

    def get_cells(self) -> np.ndarray:
        fragments = np.array([grid[0j] for grid in self._grids])
        positions = np.array(self._positions).view(float).reshape(-1, 2).astype(np.int64)
        origins = np.zeros_like(positions)
        np.minimum.at(origins, fragments, positions)
        return np.column_stack([fragments, positions - origins[fragments]])
