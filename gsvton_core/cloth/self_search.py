"""The broad phase of self-collision: each vertex's nearest layer of cloth on either side."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..render.cpu.jit import compile_inline, compile_kernel
from ..render.cpu.simd import LANE_COUNT, broadcast_scalar, has_true_lane, select_lanes
from .proximity import Fans, build_fans
from .vectors import (
    TINY,
    add_scaled,
    cross,
    dot,
    expand_bits,
    get_row,
    load_rows,
    load_vectors,
    store_field,
    subtract,
)

SIDE_COUNT = 2  # in front of a vertex, and behind it
_RANGE_RATIO = 1.7  # of the median edge; the distance to a layer's vertex plus one search's travel
_MIN_RANGE = 0.015  # m; the travel does not shrink with the edges
_COPLANAR_COSINE = 0.7  # two normals closer than this may belong to one smooth sheet
_COPLANAR_SINE = 0.25  # and they do if the offset's angle to the tangent plane is below this


class ClothTopology(NamedTuple):
    """For each block, the vertices within two edges of it, which do not collide with it."""

    fans: Fans
    exclusion_starts: np.ndarray  # (B + 1,) int32, offsets into the next two arrays
    excluded_vertices: np.ndarray  # int32
    excluded_lanes: np.ndarray  # uint16, one bit for each lane that the vertex is near
    search_range: float  # m


class Snapshot(NamedTuple):
    """A copy of the cloth's shape that a search reads while the solver moves the cloth."""

    positions: np.ndarray  # (16 B, 4) float32
    normals: np.ndarray  # (16 B, 4) float32
    bounds: np.ndarray  # (ceil(B / 16), 6, 16) float32, each block's minimum and maximum


def build_cloth_topology(faces: np.ndarray, row_count: int, edge_length: float) -> ClothTopology:
    """Return the topology of `faces`, whose vertices are padded to `row_count`."""
    pairs = faces.repeat(3, axis=1).ravel(), np.tile(faces, 3).ravel()
    adjacency = sparse.csr_array((np.ones(len(pairs[0])), pairs), (row_count, row_count))
    rows = np.arange(row_count)
    lane_bits = sparse.csr_array((2.0 ** (rows % LANE_COUNT), (rows // LANE_COUNT, rows)))
    exclusions = sparse.csr_array(lane_bits @ (adjacency @ adjacency).sign())
    return ClothTopology(
        build_fans(faces, row_count),
        exclusions.indptr.astype(np.int32),
        exclusions.indices.astype(np.int32),
        exclusions.data.astype(np.uint16),
        max(_RANGE_RATIO * edge_length, _MIN_RANGE),
    )


@compile_kernel
def _compute_normals_and_bounds(snapshot: Snapshot, fans: Fans) -> None:
    positions, normals, bounds = snapshot
    for vertex in range(len(positions)):
        origin = get_row(positions, vertex)
        total = np.float32(0), np.float32(0), np.float32(0)
        for entry in range(fans.starts[vertex], fans.starts[vertex + 1]):
            first = subtract(get_row(positions, fans.corners[np.uintp(entry), 0]), origin)
            second = subtract(get_row(positions, fans.corners[np.uintp(entry), 1]), origin)
            total = add_scaled(total, cross(first, second), np.float32(1))
        factor = 1 / np.sqrt(dot(total, total) + TINY)
        for axis in range(3):
            normals[vertex, axis] = total[axis] * factor
        group, lane = divmod(vertex // LANE_COUNT, LANE_COUNT)
        if positions[vertex, 3] > 0:
            for axis in range(3):
                value = positions[vertex, axis]
                bounds[group, axis, lane] = min(bounds[group, axis, lane], value)
                bounds[group, axis + 3, lane] = max(bounds[group, axis + 3, lane], value)


def take_snapshot(positions: np.ndarray, fans: Fans) -> Snapshot:
    bounds = np.full((-(-len(positions) // LANE_COUNT**2), 6, LANE_COUNT), np.inf, np.float32)
    bounds[:, 3:] = -np.inf
    snapshot = Snapshot(positions.copy(), np.zeros_like(positions), bounds)
    _compute_normals_and_bounds(snapshot, fans)
    return snapshot


@compile_inline
def _find_overlapping_blocks(
    block: int, bounds: np.ndarray, margin: float, flags: np.ndarray, overlapping: np.ndarray
) -> int:
    """Write the blocks within `margin` of `block` to `overlapping`, and return their count."""
    own, own_lane = divmod(block, LANE_COUNT)
    count = 0
    for group in range(len(bounds)):
        low, high = load_vectors(bounds, group, 0), load_vectors(bounds, group, 3)
        is_near = low[0] < np.inf
        for axis in range(3):
            is_near = is_near & (low[axis] < bounds[own, axis + 3, own_lane] + margin)
            is_near = is_near & (high[axis] > bounds[own, axis, own_lane] - margin)
        if has_true_lane(is_near):
            store_field(flags, 0, 0, select_lanes(is_near, 1.0, 0.0))
            for lane in range(LANE_COUNT):
                overlapping[count] = group * LANE_COUNT + lane
                count += flags[0, 0, lane] > 0
    return count


@compile_kernel
def search_layers(
    start: int, stop: int, snapshot: Snapshot, topology: ClothTopology, nearest: np.ndarray
) -> None:
    """Write the nearest vertex on each side, or -1, to float32 `nearest[start:stop]` (B, 2, 16)."""
    positions, normals, bounds = snapshot
    _, exclusion_starts, excluded_vertices, excluded_lanes, search_range = topology
    allowed_lanes = np.full(len(positions), 0xFFFF, np.uint16)
    flags = np.empty((1, 1, LANE_COUNT), np.float32)
    overlapping = np.empty(len(bounds) * LANE_COUNT + 1, np.int64)
    squared_range = np.float32(search_range**2)
    for block in range(start, stop):
        for entry in range(exclusion_starts[block], exclusion_starts[block + 1]):
            allowed_lanes[excluded_vertices[entry]] = ~excluded_lanes[entry]
        points, inverse_masses = load_rows(positions, block)
        own_normals, _ = load_rows(normals, block)
        front_distance = back_distance = select_lanes(inverse_masses > 0.0, squared_range, 0.0)
        front = back = broadcast_scalar(-1.0)
        for index in range(
            _find_overlapping_blocks(block, bounds, search_range, flags, overlapping)
        ):
            for lane in range(LANE_COUNT):
                other = np.uintp(overlapping[index] * LANE_COUNT + lane)
                offset = subtract(get_row(positions, other), points)
                distance = dot(offset, offset)
                is_near = (distance < squared_range) & expand_bits(allowed_lanes[other])
                if not has_true_lane(is_near) or positions[other, 3] == 0:
                    continue
                height = dot(offset, own_normals)
                is_parallel = dot(own_normals, get_row(normals, other)) > _COPLANAR_COSINE
                is_coplanar = is_parallel & (height * height < distance * _COPLANAR_SINE**2)
                distance = select_lanes(is_coplanar, squared_range, distance)
                is_closer = is_near & (height > 0.0) & (distance < front_distance)
                front_distance = select_lanes(is_closer, distance, front_distance)
                front = select_lanes(is_closer, other, front)
                is_closer = is_near & (height < TINY) & (distance < back_distance)
                back_distance = select_lanes(is_closer, distance, back_distance)
                back = select_lanes(is_closer, other, back)
        store_field(nearest, block, 0, front)
        store_field(nearest, block, 1, back)
        for entry in range(exclusion_starts[block], exclusion_starts[block + 1]):
            allowed_lanes[excluded_vertices[entry]] = 0xFFFF
