"""The narrow phase of self-collision, and its vertex-triangle constraints.

A contact keeps a vertex on the side of a triangle on which it began the frame, with a bounded
force. It has no memory beyond that, so layers that the body forces through each other stay calm.
"""

from typing import NamedTuple

import numpy as np

from ..render.cpu.jit import compile_inline, compile_kernel
from ..render.cpu.simd import LANE_COUNT, has_true_lane
from .proximity import ClosestPoints, Fans, locate_closest_points
from .self_search import SIDE_COUNT
from .vectors import (
    TINY,
    Vectors,
    add_scaled,
    blend,
    dot,
    gather_rows,
    get_row,
    load_field,
    load_rows,
    load_vectors,
    scale,
    store_vectors,
    subtract,
)

_MARGIN = 0.003  # m beyond the separation; two layers approach by less than this in one frame

CONTACT_TYPE = np.dtype(
    [
        ("vertices", np.uint32, 4),  # the vertex, then the triangle's corners
        ("weights", np.float32, 4),  # their coefficients in the vertex's offset from the triangle
        ("normal", np.float32, 3),
        ("mass", np.float32),  # kg, the effective mass along the normal
    ]
)


class SelfContacts(NamedTuple):
    nearest: np.ndarray  # (B, 2, 16) float32, written by `search_layers`
    records: np.ndarray  # (B, 32) of `CONTACT_TYPE`
    counts: np.ndarray  # (B,) int32, the records in use
    separation: float  # m between layers


def allocate_self_contacts(block_count: int, separation: float) -> SelfContacts:
    return SelfContacts(
        np.full((block_count, SIDE_COUNT, LANE_COUNT), -1, np.float32),
        np.zeros((block_count, SIDE_COUNT * LANE_COUNT), CONTACT_TYPE),
        np.zeros(block_count, np.int32),
        separation,
    )


@compile_inline
def _get_block_vector(blocks: np.ndarray, vertex: int, field: int) -> Vectors:
    block, lane = np.uintp(vertex // LANE_COUNT), np.uintp(vertex % LANE_COUNT)
    return (
        blocks[block, field, lane],
        blocks[block, field + 1, lane],
        blocks[block, field + 2, lane],
    )


@compile_kernel
def update_self_contacts(
    start: int, stop: int, positions: np.ndarray, fans: Fans, contacts: SelfContacts
) -> None:
    """Write the records of the blocks `start` to `stop`."""
    nearest, records, counts, separation = contacts
    corners = np.empty((1, 3, LANE_COUNT), np.int32)
    weights = np.empty((1, 3, LANE_COUNT), np.float32)
    closest, offsets = ClosestPoints(corners, weights), np.empty_like(weights)
    for block in range(start, stop):
        first, count = block * LANE_COUNT, 0
        for side in range(SIDE_COUNT):
            if not has_true_lane(load_field(nearest, block, side) > -1.0):
                continue
            for lane in range(LANE_COUNT):
                corners[0, 0, lane] = max(nearest[block, side, lane], 0)
            locate_closest_points(np.intp(0), positions[first:], positions, fans, closest)
            points = blend(
                gather_rows(positions, corners, 0, 0)[0],
                gather_rows(positions, corners, 0, 1)[0],
                gather_rows(positions, corners, 0, 2)[0],
                load_vectors(weights, 0, 0),
            )
            store_vectors(offsets, 0, 0, subtract(load_rows(positions, block)[0], points))
            for lane in range(LANE_COUNT):
                offset = _get_block_vector(offsets, lane, 0)
                squared = dot(offset, offset)
                if nearest[block, side, lane] < 0 or squared > (separation + _MARGIN) ** 2:
                    continue
                record = records[block, count]
                count += 1
                record.vertices[0], record.weights[0] = first + lane, 1
                inverse_mass = positions[first + lane, 3]
                for k in range(3):
                    corner, weight = corners[0, k, lane], weights[0, k, lane]
                    record.vertices[k + 1], record.weights[k + 1] = corner, -weight
                    record.normal[k] = offset[k] / np.sqrt(squared + TINY)
                    inverse_mass += weight * weight * positions[corner, 3]
                record.mass = 1 / inverse_mass
        counts[block] = count


@compile_kernel
def solve_self_contacts(
    positions: np.ndarray,
    previous_positions: np.ndarray,
    contacts: SelfContacts,
    max_correction: float,
    friction: float,
) -> None:
    """Project each contact once, by at most `max_correction` metres along its normal."""
    records, counts, zero = contacts.records, contacts.counts, np.float32(0)
    for block in range(len(counts)):
        for index in range(counts[block]):
            record = records[block, index]
            normal = record.normal[0], record.normal[1], record.normal[2]
            offset = zero, zero, zero
            for k in range(4):
                offset = add_scaled(
                    offset, get_row(positions, record.vertices[k]), record.weights[k]
                )
            depth = np.float32(min(contacts.separation - dot(normal, offset), max_correction))
            if depth <= 0:
                continue
            slip = offset
            for k in range(4):
                previous = _get_block_vector(previous_positions, record.vertices[k], 0)
                slip = add_scaled(slip, previous, -record.weights[k])
            slip = add_scaled(slip, normal, -dot(slip, normal))
            length = np.sqrt(dot(slip, slip) + np.float32(TINY))
            grip = min(np.float32(friction) * depth / length, np.float32(1))
            impulse = scale(add_scaled(scale(normal, depth), slip, -grip), record.mass)
            for k in range(4):
                vertex = record.vertices[k]
                factor = record.weights[k] * positions[vertex, 3]
                for axis in range(3):
                    positions[vertex, axis] += factor * impulse[axis]
