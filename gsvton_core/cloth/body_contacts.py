"""Detection of each cloth vertex's two contacts with the collider, as planes for one frame.

The home contact follows the anchor along the collider's edges. The foreign contact is with the
nearest other part, and yields to the home contact where the two parts intersect.
"""

from typing import NamedTuple

import numpy as np

from ..render.cpu.jit import compile_inline, compile_kernel
from ..render.cpu.simd import (
    LANE_COUNT,
    Lanes,
    broadcast_scalar,
    has_true_lane,
    select_lanes,
)
from .collider import NO_PART, Collider
from .proximity import (
    ClosestPoints,
    Fans,
    advance_anchors,
    allocate_closest_points,
    build_fans,
    compute_squared_distance,
    locate_closest_points,
)
from .schedule import SUBSTEPS_PER_FRAME
from .vectors import (
    Vectors,
    blend,
    compute_length,
    dot,
    gather_rows,
    load_field,
    load_rows,
    load_vectors,
    maximum,
    minimum,
    scale,
    store_field,
    store_vectors,
    subtract,
)

# Fields of `BodyContacts.planes`. A vertex is outside when normal . position >= offset + substep *
# advance. The body's displacement is per substep.
HOME_PLANE, FOREIGN_PLANE, BODY_DISPLACEMENT, HOME_GAP, _FIELD_COUNT = 0, 5, 10, 13, 14
PLANE_OFFSET, PLANE_ADVANCE = 3, 4  # relative to the plane's first field, which is its normal

_SEED_SPACING = 0.05  # m; below a limb's diameter, so that a walk from a seed finds the minimum
_FOREIGN_RANGE = 0.06  # m beyond the clearance; the seed spacing plus the travel between searches
_MAX_FAN_STEPS = 2  # beyond the nearest vertex; enough for the aspect ratios of a body mesh
_MAX_RECOVERY = 0.002  # m per frame by which a vertex is moved out of the collider
_PINCH_GAP = 0.002  # m that a foreign part always leaves above the home surface
_MIN_OPPOSITION = 0.3  # lets a foreign part act on loose cloth when the normals are not opposed
_NO_CONTACT = -1e3  # m, the offset of a plane that is never reached


class BodyTopology(NamedTuple):
    fans: Fans
    part_ids: np.ndarray  # (V,) int32
    seeds: np.ndarray  # (S,) int32, evenly spaced vertices that collide


class BodyPose(NamedTuple):
    """Row arrays (V, 4) of the collider during one frame."""

    surface: np.ndarray  # position at the start of the frame, and clearance
    next_surface: np.ndarray  # the same at the end of the frame
    normals: np.ndarray


class BodyContacts(NamedTuple):
    home: ClosestPoints
    foreign: ClosestPoints
    has_foreign: np.ndarray  # (B, 1, 16) float32, 1 where another part is within range
    planes: np.ndarray  # (B, fields, 16) float32


def build_topology(collider: Collider) -> BodyTopology:
    cells = np.floor(collider.keyframes[0] / _SEED_SPACING).astype(np.int64)
    _, seeds = np.unique(np.column_stack([collider.part_ids, cells]), axis=0, return_index=True)
    return BodyTopology(
        build_fans(collider.faces, len(cells)),
        collider.part_ids.astype(np.int32),
        seeds[collider.part_ids[seeds] != NO_PART].astype(np.int32),
    )


def allocate_contacts(anchors: np.ndarray) -> BodyContacts:
    """Return the contacts of vertices whose home contacts start at `anchors` (16 B,)."""
    block_count = len(anchors) // LANE_COUNT
    return BodyContacts(
        allocate_closest_points(anchors),
        allocate_closest_points(anchors),
        np.zeros((block_count, 1, LANE_COUNT), np.float32),
        np.zeros((block_count, _FIELD_COUNT, LANE_COUNT), np.float32),
    )


@compile_inline
def _walk_to_nearest(
    positions: np.ndarray,
    vertex: int,
    surface: np.ndarray,
    topology: BodyTopology,
    anchor: int,
    is_within_part: bool,
) -> tuple[np.uint32, float]:
    """Return the local minimum of the distance that is reached from `anchor`, and its square."""
    (starts, corners), part_ids = topology.fans, topology.part_ids
    nearest = np.uint32(anchor)
    best = compute_squared_distance(positions, vertex, surface, nearest)
    while True:
        current = nearest
        for entry in range(starts[current], starts[current + 1]):
            neighbour = corners[np.uintp(entry), 0]
            distance = compute_squared_distance(positions, vertex, surface, neighbour)
            if distance < best and (not is_within_part or part_ids[neighbour] == part_ids[current]):
                nearest, best = neighbour, distance
        if nearest == current:
            return nearest, best


@compile_kernel
def search_foreign_parts(
    start: int,
    stop: int,
    positions: np.ndarray,
    surface: np.ndarray,
    topology: BodyTopology,
    contacts: BodyContacts,
) -> None:
    """Move the foreign anchors of the blocks `start` to `stop` to the nearest other part."""
    part_ids, has_foreign = topology.part_ids, contacts.has_foreign
    home, foreign = contacts.home.corners, contacts.foreign.corners
    scratch = np.empty((1, 1, LANE_COUNT), np.float32)
    for block in range(start, stop):
        points, _ = load_rows(positions, block)
        for lane in range(LANE_COUNT):
            scratch[0, 0, lane] = part_ids[home[block, 0, lane]]
        home_parts = load_field(scratch, 0, 0)
        best, best_seed = broadcast_scalar(np.inf), broadcast_scalar(-1.0)
        for seed in topology.seeds:
            x, y, z = (
                points[0] - surface[seed, 0],
                points[1] - surface[seed, 1],
                points[2] - surface[seed, 2],
            )
            distance = x * x + y * y + z * z
            is_closer = distance < (surface[seed, 3] + np.float32(_FOREIGN_RANGE)) ** 2
            if has_true_lane(is_closer):
                difference = home_parts - part_ids[seed]
                is_closer = is_closer & (distance < best) & (difference * difference > 0.0)
                best = select_lanes(is_closer, distance, best)
                best_seed = select_lanes(is_closer, seed, best_seed)
        store_field(scratch, 0, 0, best_seed)
        for lane in range(LANE_COUNT):
            vertex, seed = block * LANE_COUNT + lane, np.int32(scratch[0, 0, lane])
            previous = foreign[block, 0, lane]
            if seed >= 0:
                anchor, squared = _walk_to_nearest(positions, vertex, surface, topology, seed, True)
                if (
                    has_foreign[block, 0, lane] == 0
                    or part_ids[previous] == part_ids[home[block, 0, lane]]
                    or squared < compute_squared_distance(positions, vertex, surface, previous)
                ):
                    foreign[block, 0, lane] = anchor
            has_foreign[block, 0, lane] = seed >= 0


@compile_kernel
def _measure_gaps(
    block: int, positions: np.ndarray, pose: BodyPose, points: ClosestPoints
) -> tuple[Vectors, Lanes, Vectors]:
    """Return the normals, the signed distances less the clearances, and the body's displacements.

    The surface is the Phong tessellation of the mesh, which has no facets.
    """
    corners, weights = points.corners, load_vectors(points.weights, block, 0)
    p0, c0 = gather_rows(pose.surface, corners, block, 0)
    p1, c1 = gather_rows(pose.surface, corners, block, 1)
    p2, c2 = gather_rows(pose.surface, corners, block, 2)
    n0, _ = gather_rows(pose.normals, corners, block, 0)
    n1, _ = gather_rows(pose.normals, corners, block, 1)
    n2, _ = gather_rows(pose.normals, corners, block, 2)
    point, normal = blend(p0, p1, p2, weights), blend(n0, n1, n2, weights)
    normal = scale(normal, 1.0 / compute_length(normal))
    heights = (
        dot(n0, subtract(p0, point)),
        dot(n1, subtract(p1, point)),
        dot(n2, subtract(p2, point)),
    )
    clearance = dot(weights, (c0, c1, c2)) + maximum(0.5 * dot(weights, heights), 0.0)

    # An offset that is mostly tangential lies beyond the border of the part, so it is outside.
    offset = subtract(load_rows(positions, block)[0], point)
    height, length = dot(offset, normal), compute_length(offset)
    distance = select_lanes(height > 0.0, length, minimum(2.0 * length + 3.0 * height, length))
    next_point = blend(
        gather_rows(pose.next_surface, corners, block, 0)[0],
        gather_rows(pose.next_surface, corners, block, 1)[0],
        gather_rows(pose.next_surface, corners, block, 2)[0],
        weights,
    )
    return normal, distance - clearance, subtract(next_point, point)


@compile_inline
def _store_plane(
    planes: np.ndarray,
    block: int,
    field: int,
    points: Vectors,
    normal: Vectors,
    gap: Lanes,
    motion: Lanes,
) -> None:
    """Store a plane that starts no further out than `points` and advances by `motion` per frame."""
    recovery = minimum(maximum(0.0 - gap, 0.0), _MAX_RECOVERY)
    store_vectors(planes, block, field, normal)
    store_field(planes, block, field + PLANE_OFFSET, dot(normal, points) - maximum(gap, 0.0))
    store_field(planes, block, field + PLANE_ADVANCE, (motion + recovery) / SUBSTEPS_PER_FRAME)


@compile_kernel
def update_body_contacts(
    start: int,
    stop: int,
    positions: np.ndarray,
    pose: BodyPose,
    topology: BodyTopology,
    contacts: BodyContacts,
) -> None:
    """Update the anchors and planes of the blocks `start` to `stop`."""
    home, foreign, has_foreign, planes = contacts
    surface = pose.surface
    for block in range(start, stop):
        for lane in range(LANE_COUNT):
            vertex = block * LANE_COUNT + lane
            home.corners[block, 0, lane], _ = _walk_to_nearest(
                positions, vertex, surface, topology, home.corners[block, 0, lane], False
            )
            if has_foreign[block, 0, lane]:
                foreign.corners[block, 0, lane], _ = _walk_to_nearest(
                    positions, vertex, surface, topology, foreign.corners[block, 0, lane], True
                )
        points, _ = load_rows(positions, block)
        locate_closest_points(block, positions, surface, topology.fans, home)
        for _ in range(_MAX_FAN_STEPS):
            if not advance_anchors(block, home):
                break
            locate_closest_points(block, positions, surface, topology.fans, home)
        home_normal, home_gap, home_motion = _measure_gaps(block, positions, pose, home)
        _store_plane(
            planes, block, HOME_PLANE, points, home_normal, home_gap, dot(home_normal, home_motion)
        )
        store_vectors(planes, block, BODY_DISPLACEMENT, scale(home_motion, 1 / SUBSTEPS_PER_FRAME))
        store_field(planes, block, HOME_GAP, home_gap)

        is_in_range = load_field(has_foreign, block, 0) > 0.0
        if not has_true_lane(is_in_range):
            store_field(planes, block, FOREIGN_PLANE + PLANE_OFFSET, broadcast_scalar(_NO_CONTACT))
            continue
        locate_closest_points(block, positions, surface, topology.fans, foreign)
        normal, gap, motion = _measure_gaps(block, positions, pose, foreign)
        opposition = maximum(0.0 - dot(normal, home_normal), _MIN_OPPOSITION)
        min_gap = _PINCH_GAP - maximum(home_gap, 0.0) * opposition
        gap = select_lanes(is_in_range, maximum(gap, min_gap), -_NO_CONTACT)
        advance = minimum(dot(normal, motion), dot(normal, home_motion) + gap - min_gap)
        _store_plane(planes, block, FOREIGN_PLANE, points, normal, gap, advance)
