"""Extends a tile's distance transform to its whole scene, exactly and without a halo.

Seen from outside a tile, the nearest pixel of another class in any of its rows or columns is the
first labelled pixel from that side, or else the first of a second class. These *sites* therefore
stand in for the tile, and their number grows with its perimeter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from explorer.core.labels import NO_LABEL
from explorer.core.scene import Window

_NO_SITE = 1 << 40


def find_outermost_sites(codes: np.ndarray, window: Window) -> np.ndarray:
    """Return the (scene row, scene column, code) rows of the sites of the tile at `window`."""
    codes = np.require(codes, np.int32, ["C", "W"])
    rows, columns = np.vstack([_scan_lines(codes), _scan_lines(codes.T)[:, ::-1]]).T
    return np.column_stack([rows + window.row, columns + window.column, codes[rows, columns]])


class SiteIndex(NamedTuple):
    """Sites in groups, one for each tile, with each group's bounds."""

    sites: np.ndarray
    """(row, column, code) rows."""
    offsets: np.ndarray
    minima: np.ndarray
    """The minimum row, column and code of each group, as (3, groups), like `maxima`."""
    maxima: np.ndarray

    @classmethod
    def from_groups(cls, groups: Sequence[np.ndarray]) -> SiteIndex:
        sites = np.concatenate(groups, dtype=np.int32)
        offsets = np.cumsum([0, *filter(None, map(len, groups))])
        minima, maxima = (
            reduce.reduceat(sites, offsets[:-1]).T.astype(np.int64, order="C")
            for reduce in (np.minimum, np.maximum)
        )
        return cls(sites, offsets, minima, maxima)

    def lower_distances(self, distance: np.ndarray, codes: np.ndarray, window: Window) -> None:
        """Lower each `distance` to that of the nearest site outside `window` with another code.

        `distance` is float32 and has the shape of `window`, like `codes`. NaN counts as infinity.
        """
        codes = np.require(codes, np.int32, ["C", "W"])
        first = np.array([[window.row], [window.column]])
        last = first + np.reshape(window.shape, (2, 1)) - 1
        minima, maxima = self.minima[:2], self.maxima[:2]
        nearest = np.hypot(*np.maximum(minima - last, first - maxima).clip(0))
        farthest = np.hypot(*np.maximum(maxima - first, last - minima))
        for code, max_distance in zip(*_find_max_distances(codes, distance), strict=True):
            has_other_code = (self.minima[2] != code) | (self.maxima[2] != code)
            radius = farthest[has_other_code].min(initial=max_distance) + 1
            groups = np.flatnonzero(has_other_code & (nearest < radius))
            if len(groups):
                parts = [self.sites[self.offsets[i] : self.offsets[i + 1]] for i in groups]
                sites = np.concatenate(parts)
                _apply_sites(distance, codes, code, sites, window.row, window.column, radius)


@njit(cache=True, nogil=True)
def _scan_lines(codes: np.ndarray) -> np.ndarray:
    """Return the positions of the first two classes from both ends of each row."""
    height, width = codes.shape
    positions, count = np.empty((4 * height, 2), np.int32), 0
    for row in range(height):
        for start, stop, step in ((0, width, 1), (width - 1, -1, -1)):
            first_code = NO_LABEL
            for column in range(start, stop, step):
                code = codes[row, column]
                if code != first_code and code != NO_LABEL:
                    positions[count] = row, column
                    count += 1
                    if first_code != NO_LABEL:
                        break
                    first_code = code
    return positions[:count]


@njit(cache=True, nogil=True)
def _find_max_distances(codes: np.ndarray, distance: np.ndarray) -> tuple[list[int], list[float]]:
    """Return the codes with a pixel that is nearer to the border than its `distance`, and the
    maximum `distance` of those pixels."""
    height, width = codes.shape
    classes, maxima = [NO_LABEL], [0.0]
    index, current_code, maximum = 0, NO_LABEL, 0.0
    for row in range(height):
        for column in range(width):
            code, value = codes[row, column], distance[row, column]
            if code == NO_LABEL or value <= min(row + 1, height - row, column + 1, width - column):
                continue
            if code != current_code:
                if code not in classes:
                    classes.append(code)
                    maxima.append(0.0)
                index, current_code = classes.index(code), code
                maximum = maxima[index]
            if not value <= maximum and maximum != np.inf:
                maxima[index] = maximum = np.inf if np.isnan(value) else value
    return classes[1:], maxima[1:]


@njit(cache=True, nogil=True)
def _apply_sites(
    distance: np.ndarray,
    codes: np.ndarray,
    code: int,
    sites: np.ndarray,
    top: int,
    left: int,
    radius: float,
) -> None:
    """Lower the `distance` of the pixels of `code`, given that none exceeds `radius` afterwards."""
    height, width = codes.shape
    for site in sites:
        if site[2] != code:
            row, column = site[0] - top, site[1] - left
            dy, dx = max(row, height - 1 - row), max(column, width - 1 - column)
            radius = min(radius, np.sqrt(dy * dy + dx * dx) + 1)
    margin = int(radius) + 1
    # The least distance of a site from the top, bottom, left and right side, by position along it.
    gaps = np.full((4, max(width + 2 * margin, height)), _NO_SITE, np.int64)
    for site in sites:
        row, column = site[0] - top, site[1] - left
        dy, dx = max(-row, row - height + 1, 0), max(-column, column - width + 1, 0)
        if site[2] != code and 0 < dy * dy + dx * dx <= radius * radius:
            if dy:
                side, position, gap = int(row > 0), column + margin, dy
            else:
                side, position, gap = 2 + int(column > 0), row, dx
            gaps[side, position] = min(gaps[side, position], gap)
    _sweep_rows(distance[::1], codes[::1], code, gaps[0], margin, radius)
    _sweep_rows(distance[::-1], codes[::-1], code, gaps[1], margin, radius)
    _sweep_rows(distance.T[::1], codes.T[::1], code, gaps[2], 0, radius)
    _sweep_rows(distance.T[::-1], codes.T[::-1], code, gaps[3], 0, radius)


@njit(cache=True, nogil=True)
def _sweep_rows(
    distance: np.ndarray, codes: np.ndarray, code: int, gaps: np.ndarray, margin: int, radius: float
) -> None:
    """Apply the sites that lie `gaps[margin + column]` above row 0, as a lower envelope."""
    height, width = codes.shape
    vertices = np.flatnonzero(gaps != _NO_SITE)
    if not len(vertices):
        return
    gaps, vertices = gaps[vertices], vertices - margin
    intercepts, count, min_gap = np.empty_like(gaps), len(gaps), gaps.min()
    for row in range(min(height, int(radius) + 1 - min_gap)):
        start = 0
        while start < width and (
            codes[row, start] != code or distance[row, start] <= row + min_gap
        ):
            start += 1
        if start == width:
            continue
        # A Voronoi cell is convex, so a site that leaves the envelope is dropped for good.
        top = -1
        for index in range(count):
            vertex, gap = vertices[index], gaps[index]
            intercept = (gap + row) ** 2 + vertex * vertex
            while top > 0 and (
                (intercept - intercepts[top]) * (vertices[top] - vertices[top - 1])
                <= (intercepts[top] - intercepts[top - 1]) * (vertex - vertices[top])
            ):
                top -= 1
            top += 1
            vertices[top], gaps[top], intercepts[top] = vertex, gap, intercept
        count, index = top + 1, 0
        for column in range(start, width):
            if codes[row, column] != code or distance[row, column] <= row + min_gap:
                continue
            while index < top and (
                intercepts[index + 1] - intercepts[index]
                <= 2 * column * (vertices[index + 1] - vertices[index])
            ):
                index += 1
            squared = intercepts[index] + column * (column - 2 * vertices[index])
            value = np.sqrt(np.float32(squared))
            if np.isnan(distance[row, column]) or value < distance[row, column]:
                distance[row, column] = value
