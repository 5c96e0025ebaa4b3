"""Tracking of the closest point on a triangle mesh, from a nearby vertex called the anchor."""

from typing import NamedTuple

import numpy as np

from ..render.cpu.jit import compile_inline, compile_kernel
from ..render.cpu.simd import LANE_COUNT, Lanes, broadcast_scalar, select_lanes
from .vectors import (
    TINY,
    dot,
    gather_rows,
    get_row,
    load_rows,
    maximum,
    minimum,
    store_field,
    store_vectors,
    subtract,
)

_BORDER_WEIGHT = 1e-5  # a barycentric weight below this is 0 up to float32 rounding


class Fans(NamedTuple):
    """The triangles around each vertex."""

    starts: np.ndarray  # (V + 1,) uint32, offsets into `corners`
    corners: np.ndarray  # (3 F, 2) uint32, the two other corners in anticlockwise order


class ClosestPoints(NamedTuple):
    """One point on a mesh for each cloth vertex, as block arrays."""

    corners: np.ndarray  # (B, 3, 16) int32; the first corner is the anchor
    weights: np.ndarray  # (B, 3, 16) float32, barycentric


def build_fans(faces: np.ndarray, vertex_count: int) -> Fans:
    """Return the fans of a mesh. A vertex without faces gets one degenerate triangle."""
    isolated = np.setdiff1d(np.arange(vertex_count), faces)
    rotated = np.vstack(
        [*(np.roll(faces, -k, axis=1) for k in range(3)), isolated[:, None].repeat(3, 1)]
    )
    rotated = rotated[np.argsort(rotated[:, 0], kind="stable")]
    starts = np.searchsorted(rotated[:, 0], np.arange(vertex_count + 1))
    return Fans(starts.astype(np.uint32), np.ascontiguousarray(rotated[:, 1:], np.uint32))


def allocate_closest_points(anchors: np.ndarray) -> ClosestPoints:
    """Return the points that lie at `anchors` (16 B,)."""
    corners = anchors.reshape(-1, 1, LANE_COUNT).repeat(3, axis=1).astype(np.int32)
    return ClosestPoints(corners, np.full(corners.shape, 1 / 3, np.float32))


@compile_inline
def compute_squared_distance(
    first_rows: np.ndarray, first: int, second_rows: np.ndarray, second: int
) -> float:
    offset = subtract(get_row(first_rows, first), get_row(second_rows, second))
    return dot(offset, offset)


@compile_inline
def _project_on_segment(along: Lanes, squared_length: Lanes) -> tuple[Lanes, Lanes]:
    """Return the closest point's fraction, and its squared distance less that of the start."""
    fraction = minimum(maximum(along / (squared_length + TINY), 0.0), 1.0)
    return fraction, fraction * (fraction * squared_length - 2.0 * along)


@compile_kernel
def locate_closest_points(
    block: int, positions: np.ndarray, surface: np.ndarray, fans: Fans, points: ClosestPoints
) -> None:
    """Set `points` of `block` to the closest points to `positions` in the fans of their anchors."""
    corners, weights = points
    starts, fan_corners = fans
    origin, _ = gather_rows(surface, corners, block, 0)
    offset = subtract(load_rows(positions, block)[0], origin)
    slot_count = 0
    for lane in range(LANE_COUNT):
        anchor = np.uint32(corners[block, 0, lane])
        slot_count = max(slot_count, int(np.intp(starts[anchor + 1] - starts[anchor])))

    best_score = broadcast_scalar(1.0)
    best_slot = best_u = best_v = broadcast_scalar(0.0)
    for slot in range(slot_count):
        for lane in range(LANE_COUNT):
            anchor = np.uint32(corners[block, 0, lane])
            entry = np.uintp(min(starts[anchor] + slot, starts[anchor + 1] - 1))
            corners[block, 1, lane] = fan_corners[entry, 0]
            corners[block, 2, lane] = fan_corners[entry, 1]
        first = subtract(gather_rows(surface, corners, block, 1)[0], origin)
        second = subtract(gather_rows(surface, corners, block, 2)[0], origin)
        uu, uv, vv = dot(first, first), dot(first, second), dot(second, second)
        along_u, along_v = dot(first, offset), dot(second, offset)

        # Candidates are the three edges and the interior. A score is a squared distance less the
        # anchor's.
        u, score = _project_on_segment(along_u, uu)
        v, other_score = _project_on_segment(along_v, vv)
        is_closer = other_score < score
        u, v = select_lanes(is_closer, 0.0, u), select_lanes(is_closer, v, 0.0)
        score = minimum(other_score, score)
        t, other_score = _project_on_segment(along_v - along_u + uu - uv, uu + vv - 2.0 * uv)
        other_score = other_score + uu - 2.0 * along_u
        is_closer = other_score < score
        u, v = select_lanes(is_closer, 1.0 - t, u), select_lanes(is_closer, t, v)
        score = minimum(other_score, score)
        inverse = 1.0 / maximum(uu * vv - uv * uv, TINY)
        s, t = (vv * along_u - uv * along_v) * inverse, (uu * along_v - uv * along_u) * inverse
        is_closer = (s > 0.0) & (t > 0.0) & (s + t < 1.0)
        u, v = select_lanes(is_closer, s, u), select_lanes(is_closer, t, v)
        score = select_lanes(is_closer, 0.0 - s * along_u - t * along_v, score)

        is_closer = score < best_score
        best_u, best_v = select_lanes(is_closer, u, best_u), select_lanes(is_closer, v, best_v)
        best_slot = select_lanes(is_closer, slot, best_slot)
        best_score = minimum(score, best_score)

    store_field(weights, block, 0, best_slot)
    for lane in range(LANE_COUNT):
        anchor = np.uint32(corners[block, 0, lane])
        slot = int(weights[block, 0, lane])
        entry = np.uintp(min(starts[anchor] + slot, starts[anchor + 1] - 1))
        corners[block, 1, lane] = fan_corners[entry, 0]
        corners[block, 2, lane] = fan_corners[entry, 1]
    store_vectors(weights, block, 0, (1.0 - best_u - best_v, best_u, best_v))


@compile_inline
def advance_anchors(block: int, points: ClosestPoints) -> bool:
    """Move each anchor whose point is on its fan's border to that edge. Return whether any moved.

    Among thin triangles, the closest point can lie outside the fan of the nearest vertex.
    """
    corners, weights = points
    has_moved = False
    for lane in range(LANE_COUNT):
        if weights[block, 0, lane] < _BORDER_WEIGHT:
            corner = 1 if weights[block, 1, lane] > weights[block, 2, lane] else 2
            corners[block, 0, lane] = corners[block, corner, lane]
            has_moved = True
    return has_moved
