"""Grouping of constraints into SIMD batches whose lanes share no vertex."""

from typing import NamedTuple

import numpy as np

from ..render.cpu.jit import compile_kernel
from ..render.cpu.simd import LANE_COUNT

_OPEN_BATCH_COUNT = 63  # one bit each in an int64 mask


class Batches(NamedTuple):
    """Constraints as block arrays. Unused lanes have zero coefficients and a padding vertex."""

    vertices: np.ndarray  # (B, vertices per constraint, 16) int32
    coefficients: np.ndarray  # (B, C, 16) float32


@compile_kernel
def _assign_lanes(
    vertices: np.ndarray, masks: np.ndarray, open_lanes: np.ndarray, flat_lanes: np.ndarray
) -> None:
    """Write each constraint's `16 * batch + lane` to `flat_lanes`, by greedy colouring.

    Bit k of `masks[vertex]` is set while open batch k uses the vertex. Row k of `open_lanes` holds
    that batch's constraints, then their count, then the batch's index.
    """
    batch_count = 0
    for constraint in range(len(vertices)):
        used = 0
        for vertex in vertices[constraint]:
            used |= masks[vertex]
        slot = 0
        while slot < _OPEN_BATCH_COUNT and used >> slot & 1:
            slot += 1
        if slot == _OPEN_BATCH_COUNT:
            flat_lanes[constraint] = batch_count * LANE_COUNT
            batch_count += 1
            continue
        lane = open_lanes[slot, LANE_COUNT]
        if lane == 0:
            open_lanes[slot, LANE_COUNT + 1] = batch_count
            batch_count += 1
        flat_lanes[constraint] = open_lanes[slot, LANE_COUNT + 1] * LANE_COUNT + lane
        open_lanes[slot, lane] = constraint
        open_lanes[slot, LANE_COUNT] = (lane + 1) % LANE_COUNT
        for vertex in vertices[constraint]:
            masks[vertex] |= 1 << slot
        if lane == LANE_COUNT - 1:
            for member in open_lanes[slot, :LANE_COUNT]:
                for vertex in vertices[member]:
                    masks[vertex] &= ~(1 << slot)


def build_batches(vertices: np.ndarray, coefficients: np.ndarray, padding_vertex: int) -> Batches:
    """Return the batches of the constraints with `vertices` (N, K) and `coefficients` (N, C)."""
    order = np.argsort(vertices.min(axis=1), kind="stable")
    vertices = vertices[order].astype(np.int32)
    flat_lanes = np.empty(len(vertices), np.int64)
    open_lanes = np.zeros((_OPEN_BATCH_COUNT, LANE_COUNT + 2), np.int64)
    _assign_lanes(vertices, np.zeros(padding_vertex, np.int64), open_lanes, flat_lanes)
    batch_indices, lanes = np.divmod(flat_lanes, LANE_COUNT)
    batch_count = batch_indices.max(initial=-1) + 1
    batches = Batches(
        np.full((batch_count, vertices.shape[1], LANE_COUNT), padding_vertex, np.int32),
        np.zeros((batch_count, coefficients.shape[1], LANE_COUNT), np.float32),
    )
    batches.vertices[batch_indices, :, lanes] = vertices
    batches.coefficients[batch_indices, :, lanes] = coefficients[order]
    return batches
