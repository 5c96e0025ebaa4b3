"""Counts the crossings of line segments with the triangles of a mesh, with a uniform grid.

The kernels allocate nothing and use no array expressions, which would triple their compile time.
"""

import numpy as np

from ..render.cpu.jit import compile_inline, compile_kernel

_CELL_SIZE = 0.02  # metres; about one triangle of a body or a garment
_MAX_CELLS_PER_AXIS = 128  # bounds the memory if a mesh has diverged
# Of a segment or of a triangle's side. A closer approach to its end is a contact, as at a shared
# vertex, and not a crossing.
_CONTACT_TOLERANCE = 1e-6
_MIN_DETERMINANT = 1e-15  # cubic metres; a smaller one means parallel or degenerate

type _Vector = tuple[float, float, float]
type _Simplices = tuple[np.ndarray, np.ndarray, np.ndarray]  # corners, bounds and cell entries


def count_crossings(segments: np.ndarray, triangles: np.ndarray) -> int:
    """Return how many pairs of `segments` (S, 2, 3) and `triangles` (T, 3, 3), in metres, cross."""
    if not (len(segments) and len(triangles)):
        return 0
    segments, triangles = (np.ascontiguousarray(array, float) for array in (segments, triangles))
    segment_bounds, triangle_bounds = _compute_bounds(segments), _compute_bounds(triangles)
    origin = triangle_bounds[0].min(1, keepdims=True)
    extent = triangle_bounds[1].max(1, keepdims=True) - origin
    cell_size = max(_CELL_SIZE, extent.max() / _MAX_CELLS_PER_AXIS)
    shape = (extent / cell_size).astype(np.int64) + 1
    segment_entries, triangle_entries = (
        _list_cells(
            ((bounds - origin) / cell_size).astype(np.int64).clip(0, shape - 1), shape[:, 0]
        )
        for bounds in (segment_bounds, triangle_bounds)
    )
    return _count_in_cells(
        (segments, segment_bounds, segment_entries),
        (triangles, triangle_bounds, triangle_entries),
        np.full(shape.prod(), -1),
        np.full(triangle_entries.shape[1], -1),
        np.full(len(triangles), -1),
    )


def _compute_bounds(simplices: np.ndarray) -> np.ndarray:
    """Return the lower and upper corner (2, 3, N) of each of `simplices` (N, C, 3)."""
    corners = np.ascontiguousarray(simplices.transpose(1, 2, 0))
    return np.stack([corners.min(0), corners.max(0)])


def _list_cells(ranges: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Return the pairs (2, E) of an index and a flat cell in the inclusive `ranges` (2, 3, N)."""
    entries = np.empty((2, (ranges[1] - ranges[0] + 1).prod(0).sum()), np.int64)
    _write_cells(ranges, shape[1], shape[2], entries)
    return entries


@compile_kernel
def _write_cells(ranges: np.ndarray, y_count: int, z_count: int, entries: np.ndarray) -> None:
    entry = 0
    for index in range(ranges.shape[2]):
        for x in range(ranges[0, 0, index], ranges[1, 0, index] + 1):
            for y in range(ranges[0, 1, index], ranges[1, 1, index] + 1):
                for z in range(ranges[0, 2, index], ranges[1, 2, index] + 1):
                    entries[0, entry], entries[1, entry] = index, (x * y_count + y) * z_count + z
                    entry += 1


@compile_inline
def _subtract_corners(
    first: np.ndarray, row: int, corner: int, second: np.ndarray, second_row: int
) -> _Vector:
    """Return `first[row, corner] - second[second_row, 0]`."""
    return (
        first[row, corner, 0] - second[second_row, 0, 0],
        first[row, corner, 1] - second[second_row, 0, 1],
        first[row, corner, 2] - second[second_row, 0, 2],
    )


@compile_inline
def _compute_determinant(a: _Vector, b: _Vector, c: _Vector) -> float:
    return (
        a[0] * (b[1] * c[2] - b[2] * c[1])
        + a[1] * (b[2] * c[0] - b[0] * c[2])
        + a[2] * (b[0] * c[1] - b[1] * c[0])
    )


@compile_kernel
def _count_in_cells(
    segment_arrays: _Simplices,
    triangle_arrays: _Simplices,
    heads: np.ndarray,
    successors: np.ndarray,
    last_tested: np.ndarray,
) -> int:
    """Return the count of crossings among the segments and triangles that share a cell.

    `heads` and `successors` become a linked list of the triangle entries in each cell. They and
    `last_tested` (T,) must be filled with -1.
    """
    segments, segment_bounds, segment_entries = segment_arrays
    triangles, triangle_bounds, triangle_entries = triangle_arrays
    for entry in range(len(successors)):
        cell = triangle_entries[1, entry]
        successors[entry], heads[cell] = heads[cell], entry
    crossing_count, second_corner, third_corner = 0, np.intp(1), np.intp(2)
    for index in range(segment_entries.shape[1]):
        segment, entry = segment_entries[0, index], heads[segment_entries[1, index]]
        direction = _subtract_corners(segments, segment, second_corner, segments, segment)
        while entry >= 0:
            triangle, entry = triangle_entries[0, entry], successors[entry]
            is_candidate, last_tested[triangle] = last_tested[triangle] != segment, segment
            for axis in range(3):
                is_candidate &= (
                    segment_bounds[0, axis, segment] <= triangle_bounds[1, axis, triangle]
                )
                is_candidate &= (
                    triangle_bounds[0, axis, triangle] <= segment_bounds[1, axis, segment]
                )
            if not is_candidate:
                continue
            # Cramer's rule for: start + fraction * direction = origin + u * first + v * second.
            first = _subtract_corners(triangles, triangle, second_corner, triangles, triangle)
            second = _subtract_corners(triangles, triangle, third_corner, triangles, triangle)
            offset = _subtract_corners(segments, segment, np.intp(0), triangles, triangle)
            determinant = _compute_determinant(first, direction, second)
            if abs(determinant) < _MIN_DETERMINANT:
                continue
            u = _compute_determinant(offset, direction, second) / determinant
            v = _compute_determinant(first, direction, offset) / determinant
            fraction = _compute_determinant(first, second, offset) / determinant
            crossing_count += min(u, v, 1 - u - v, fraction, 1 - fraction) > _CONTACT_TOLERANCE
    return crossing_count
