"""Point-in-polygon tests by raster lookup, with an exact test only near the edges."""

import numpy as np
from numba import njit

RASTER_SIZE = 512
OUTSIDE, INSIDE, ON_EDGE = 0, 1, 2


@njit(cache=True, nogil=True, inline="always", error_model="numpy")
def intersects_ray(x: float, y: float, x0: float, y0: float, x1: float, y1: float) -> bool:
    """Return whether the ray from (x, y) towards +x crosses the edge (x0, y0)-(x1, y1)."""
    return (y0 > y) != (y1 > y) and x < (x1 - x0) * (y - y0) / (y1 - y0) + x0


@njit(cache=True, nogil=True, inline="always")
def to_raster_index(value: float, origin: float, scale: float) -> int:
    """Return the raster index of `value`. NaN and outliers map to the two-cell margin."""
    position = (value - origin) * scale + 2.0
    position = position if position > 0.0 else 0.0
    return np.int32(position if position < RASTER_SIZE - 1.0 else RASTER_SIZE - 1.0)  # type: ignore[return-value]


@njit(cache=True, nogil=True, error_model="numpy")
def rasterize_polygon(
    vertices: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Rasterize the polygon with the (n, 2) `vertices` by the even-odd rule.

    Returns
    -------
    transform : ndarray
        (x origin, x scale, y origin, y scale), for `to_raster_index`.
    raster : ndarray of uint8
        `OUTSIDE`, `INSIDE` or `ON_EDGE` for each cell, flattened.
    edge_offsets, edges : ndarray
        ``edges[edge_offsets[row] : edge_offsets[row + 1]]`` are the (x0, y0, x1, y1) of the edges
        that intersect a raster row.
    """
    x_origin, y_origin = vertices[:, 0].min(), vertices[:, 1].min()
    x_scale = _compute_scale(x_origin, vertices[:, 0].max())
    y_scale = _compute_scale(y_origin, vertices[:, 1].max())
    raster = np.zeros((RASTER_SIZE, RASTER_SIZE), np.uint8)
    intersects_row = np.zeros((RASTER_SIZE, len(vertices)), np.bool_)
    for edge in range(len(vertices)):
        x0, y0 = vertices[edge - 1, 0], vertices[edge - 1, 1]
        x1, y1 = vertices[edge, 0], vertices[edge, 1]
        first_row = to_raster_index(min(y0, y1), y_origin, y_scale)
        last_row = to_raster_index(max(y0, y1), y_origin, y_scale)
        for row in range(first_row, last_row + 1):
            intersects_row[row, edge] = True
            t_entry, t_exit = 0.0, 1.0
            if first_row < last_row:  # clip to the row, widened by 0.1 for rounding errors
                t_entry = min(max((y_origin + (row - 2.1) / y_scale - y0) / (y1 - y0), 0.0), 1.0)
                t_exit = min(max((y_origin + (row - 0.9) / y_scale - y0) / (y1 - y0), 0.0), 1.0)
            entry_column = to_raster_index(x0 + t_entry * (x1 - x0), x_origin, x_scale)
            exit_column = to_raster_index(x0 + t_exit * (x1 - x0), x_origin, x_scale)
            start = max(min(entry_column, exit_column) - 1, 1)
            stop = min(max(entry_column, exit_column) + 2, RASTER_SIZE - 1)
            raster[row, start:stop] = ON_EDGE
    edge_offsets = np.zeros(RASTER_SIZE + 1, np.int64)
    edges = np.empty((intersects_row.sum(), 4))
    edge_count = 0
    for row in range(RASTER_SIZE):
        for edge in range(len(vertices)):
            if intersects_row[row, edge]:
                edges[edge_count, 0], edges[edge_count, 1] = (
                    vertices[edge - 1, 0],
                    vertices[edge - 1, 1],
                )
                edges[edge_count, 2], edges[edge_count, 3] = vertices[edge, 0], vertices[edge, 1]
                edge_count += 1
        edge_offsets[row + 1] = edge_count
        y, state = y_origin + (row - 1.5) / y_scale, OUTSIDE
        for column in range(1, RASTER_SIZE - 1):
            if raster[row, column] == ON_EDGE:
                continue
            if raster[row, column - 1] == ON_EDGE:
                x, state = x_origin + (column - 1.5) / x_scale, OUTSIDE
                for index in range(edge_offsets[row], edge_count):
                    state ^= intersects_ray(
                        x, y, edges[index, 0], edges[index, 1], edges[index, 2], edges[index, 3]
                    )
            raster[row, column] = state
    return np.array([x_origin, x_scale, y_origin, y_scale]), raster.ravel(), edge_offsets, edges


@njit(cache=True, nogil=True)
def _compute_scale(low: float, high: float) -> float:
    return (RASTER_SIZE - 5) / max(high - low, 1e-6 * max(abs(low), abs(high)), 1e-30)
