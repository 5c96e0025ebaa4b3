"""Plans a motion between two poses in which the limbs go round the body, not through it.

Turning each joint directly would take a hand through the hips on its way behind the back.
"""

from itertools import product

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..scene.body import (
    BONE_NAMES,
    BONE_PARENTS,
    Body,
    BodyRegion,
    blend_transforms,
    compute_bone_poses,
    compute_vertex_normals,
    transform_vertices,
)
from .flesh_constraints import RIGID_REGIONS, assign_part_ids, select_spaced_vertices

# The bones that take a detour or bend, and the parts that they move.
_ROOT_PART_IDS = {"LEFT_UPPER_ARM": 1, "RIGHT_UPPER_ARM": 2, "LEFT_THIGH": 3, "RIGHT_THIGH": 4}
_WRIST_PART_IDS = {"LEFT_HAND": 1, "RIGHT_HAND": 2}
_DISTAL_REGIONS = BodyRegion.FOREARM, BodyRegion.HAND, BodyRegion.SHIN, BodyRegion.FOOT
_SAMPLE_SPACING = 0.04  # metres between the vertices that are tested; below a wrist's width
_FREE_DEPTH = 0.02  # metres; soft tissue absorbs a shallower overlap
_MAX_DEPTH = 0.15  # metres; about half of a trunk
# Candidate rotation vectors in radians. A detour is forwards or backwards about x, and sideways
# about z.
_DETOURS = np.array([(x, 0, z) for x, z in product((-0.6, -0.3, 0, 0.3, 0.6), repeat=2)])
_WRIST_BENDS = np.array(list(product((-0.6, -0.3, 0, 0.3, 0.6), repeat=3)))
_ROTATION_COST = 0.03  # metres of overlap that a radian is worth


def plan_pose_path(start: Body, end: Body, keyframe_count: int) -> np.ndarray:
    """Return the bone rotations (K, B, 3, 3) of a motion from the pose of `start` to that of `end`.

    A hand that would end deep in the body is bent away at the wrist. A fit is least certain of the
    hand, and moving the whole arm instead would take the sleeve off the captured forearm.
    """
    samples, last = _SurfaceSamples(end), end.bone_rotations[None].copy()
    for name, part_id in _WRIST_PART_IDS.items():
        is_hand = (samples.part_ids == part_id) & (samples.regions == BodyRegion.HAND)
        samples.reduce_overlaps(last, BONE_NAMES.index(name), is_hand, _WRIST_BENDS[None])
    first, fractions = Rotation.from_matrix(start.bone_rotations), np.linspace(0, 1, keyframe_count)
    turns = (first.inv() * Rotation.from_matrix(last[0])).as_rotvec()
    path = np.array([(first * Rotation.from_rotvec(t * turns)).as_matrix() for t in fractions])
    detours = np.sin(np.pi * fractions[1:-1, None, None]) * _DETOURS
    for name, part_id in _ROOT_PART_IDS.items():
        is_limb = (samples.part_ids == part_id) & np.isin(samples.regions, _DISTAL_REGIONS)
        samples.reduce_overlaps(path[1:-1], BONE_NAMES.index(name), is_limb, detours)
    return path


class _SurfaceSamples:
    """Evenly spaced vertices of a body, with their normals."""

    def __init__(self, body: Body) -> None:
        rows = select_spaced_vertices(body, _SAMPLE_SPACING)
        self.rest_joints, self.weights = body.rest_joints, body.skinning_weights[rows]
        self.points, self.regions = body.rest_vertices[rows], body.regions[rows]
        self.normals = compute_vertex_normals(body.rest_vertices, body.faces)[rows]
        self.part_ids = assign_part_ids(body)[rows]

    def reduce_overlaps(
        self, poses: np.ndarray, bone: int, is_moved: np.ndarray, candidates: np.ndarray
    ) -> None:
        """Rotate `bone` in `poses` (K, B, 3, 3), in place, by the cheapest of `candidates`.

        These are rotation vectors (K, C, 3) in the parent's axes, and include zero. The cost is the
        rotation's size plus the overlaps of the samples `is_moved` with other parts.
        """
        costs = _ROTATION_COST * np.linalg.norm(candidates, axis=2).max(0)
        direct_overlap = self._measure_overlaps(poses, bone, is_moved, candidates[:, costs == 0])
        rows = np.flatnonzero(costs <= direct_overlap)
        if len(rows) > 1:
            overlaps = self._measure_overlaps(poses, bone, is_moved, candidates[:, rows])
            best = candidates[:, rows[(overlaps + costs[rows]).argmin()]]
            poses[:, bone] = Rotation.from_rotvec(best).as_matrix() @ poses[:, bone]

    def _measure_overlaps(
        self, poses: np.ndarray, bone: int, is_moved: np.ndarray, candidates: np.ndarray
    ) -> np.ndarray:
        """Return each candidate's greatest depth beyond `_FREE_DEPTH`, summed over `poses`."""
        is_obstacle = self.part_ids != self.part_ids[is_moved][0]
        is_obstacle &= ~np.isin(self.regions, RIGID_REGIONS)
        overlaps = np.zeros(candidates.shape[1])
        for pose, vectors in zip(poses, candidates, strict=True):
            rotations, joints = compute_bone_poses(self.rest_joints, pose, self.rest_joints[0])
            transforms = blend_transforms(self.weights, self.rest_joints, rotations, joints)
            points = transform_vertices(transforms, self.points)
            normals = np.einsum("vij,vj->vi", transforms[..., :3], self.normals)[is_obstacle]
            turns = Rotation.from_rotvec(vectors @ rotations[BONE_PARENTS[bone]].T).as_matrix()
            moved = joints[bone] + (points[is_moved] - joints[bone]) @ turns.mT
            distances, nearest = KDTree(points[is_obstacle]).query(moved)
            depths = np.vecdot(points[is_obstacle][nearest] - moved, normals[nearest])
            # A point beyond the open end of a part is behind a sample, but mostly beside it.
            depths *= (2 * depths > distances) & (distances < _MAX_DEPTH)
            overlaps += (depths.max(1) - _FREE_DEPTH).clip(0)
        return overlaps
