"""Deforms the flesh of a moving body so that its limbs stay outside its trunk and each other.

Skinning lets an arm sink into the chest, and one thigh into the other. No cloth could pass there.
Each keyframe starts from the previous, separated one, so a contact keeps the side where it began.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..scene.body import (
    Body,
    BodyRegion,
    blend_transforms,
    compute_bone_poses,
    compute_vertex_normals,
    transform_vertices,
)
from .flesh_constraints import (
    PART_COUNT,
    RIGID_REGIONS,
    TRUNK_ID,
    ConstraintFinder,
    Constraints,
    assign_part_ids,
)

# Stiffnesses are relative to an edge of the trunk, so a force is in metres of that edge's stretch.
# The captured arms stay visible, so they yield less than the trunk.
_STIFFNESSES = {BodyRegion.UPPER_ARM: 2.0, BodyRegion.FOREARM: 4.0, BodyRegion.HAND: 4.0}
_ANCHORING = 0.1  # a vertex's pull to its skinned position over that to its neighbours
_YIELD_FORCE = 0.2  # dents the trunk by about 3 cm; a hand or a foot moves only under more
_EXTREMITY_COMPLIANCE = 0.03  # to the force beyond `_YIELD_FORCE`, per iteration
_EXTREMITY_RETENTION = 0.9  # the fraction of its displacement that it keeps per iteration
_ITERATION_COUNT = 16  # per constraint search
_PROJECTION_COUNT = 2  # per iteration
_RELAXATION = 1.5  # of the Jacobi projection, which is stable below 2
_FINAL_SEARCH_COUNT = 3  # on the last keyframe, where the cloth comes to rest
_MAX_UNFOLDING_COUNT = 20  # smoothing steps of the rest shape
_JOINT_NEIGHBOUR_COUNT = 32  # vertices whose mean displacement moves a joint; about two rings


def separate_limbs(body: Body, bone_rotations: np.ndarray, margins: np.ndarray) -> list[Body]:
    """Return `body` in each pose of `bone_rotations` (K, B, 3, 3), without self-intersections.

    Facing surfaces are apart by the sum of their `margins` (V,), in metres. The first pose must be
    nearly free of overlaps, and a limb should travel at most about 5 cm between two poses.
    """
    body = _smooth_rest_folds(body)
    finder, flesh = ConstraintFinder(body, margins), _Flesh(body)
    joint_neighbours = KDTree(body.rest_vertices).query(body.rest_joints, _JOINT_NEIGHBOUR_COUNT)[1]
    displacements, separated = np.zeros_like(body.vertices), None
    keyframes = []
    for index, rotations in enumerate(bone_rotations):
        world_rotations, joints = compute_bone_poses(body.rest_joints, rotations, body.joints[0])
        transforms = blend_transforms(
            body.skinning_weights, body.rest_joints, world_rotations, joints
        )
        skinned = transform_vertices(transforms, body.rest_vertices)
        if separated is None:
            separated = skinned
        for _ in range(_FINAL_SEARCH_COUNT if index == len(bone_rotations) - 1 else 1):
            constraints = finder.find_constraints(
                separated, skinned, displacements, transforms[..., :3]
            )
            displacements = flesh.solve_displacements(constraints, skinned, displacements)
            separated = skinned + displacements
        joints += displacements[joint_neighbours].mean(1)
        keyframes.append(replace(body, vertices=separated, joints=joints, bone_rotations=rotations))
    return keyframes


def _smooth_rest_folds(body: Body) -> Body:
    """Return `body` with its rest shape smoothed around faces that oppose their corners' normals.

    An extreme shape of the linear body model can fold over, and has no consistent outside there.
    """
    vertices, is_soft = body.rest_vertices.copy(), ~np.isin(body.regions, RIGID_REGIONS)
    faces = body.faces[is_soft[body.faces].any(1)]
    edges = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    adjacency = sparse.csr_array((np.ones(faces.size), edges), (len(vertices),) * 2)
    for _ in range(_MAX_UNFOLDING_COUNT):
        first, second, third = vertices[faces.T]
        corner_normals = compute_vertex_normals(vertices, faces)[faces.T]
        is_folded = (np.vecdot(corner_normals, np.cross(second - first, third - first)) < 0).any(0)
        rows = np.unique(faces[is_folded])
        if not len(rows := rows[is_soft[rows]]):
            break
        rings = adjacency[rows]
        vertices[rows] = (vertices[rows] + rings @ vertices / rings.sum(1)[:, None]) / 2
    return replace(body, rest_vertices=vertices)


class _Flesh:
    """An elastic membrane of displacements from the skinned positions.

    The first `PART_COUNT` nodes are the extremities: the head, which is fixed, and the hands and
    feet, which are rigid and carry their limbs with them. Every other node is one vertex.
    """

    def __init__(self, body: Body) -> None:
        part_ids, is_rigid = assign_part_ids(body), np.isin(body.regions, RIGID_REGIONS)
        keys = np.where(is_rigid, part_ids, PART_COUNT + np.arange(len(part_ids)))
        _, self.vertices, self.node_ids = np.unique(keys, return_index=True, return_inverse=True)
        stiffnesses = np.array([_STIFFNESSES.get(region, 1.0) for region in BodyRegion])
        stiffnesses = stiffnesses[body.regions[self.vertices]]
        edges = self.node_ids[[body.faces.ravel(), np.roll(body.faces, 1, axis=1).ravel()]]
        edges = edges[:, edges[0] >= PART_COUNT]
        springs = sparse.csr_array((stiffnesses[edges].min(0), tuple(edges)))
        anchorings = _ANCHORING * springs.sum(1)
        self.compliances = np.full(len(anchorings), _EXTREMITY_COMPLIANCE)
        self.compliances[PART_COUNT:] = 1 / (springs.sum(1) + anchorings)[PART_COUNT:]
        self.compliances[TRUNK_ID] = 0

        # A limb is anchored to a fraction of its extremity's displacement, from 0 at its root to 1.
        part_ids, rest = part_ids[self.vertices], body.rest_vertices[self.vertices]
        distances = np.linalg.norm(rest - rest[part_ids], axis=1)
        for part_id in range(PART_COUNT):
            rows = PART_COUNT + np.flatnonzero(part_ids[PART_COUNT:] == part_id)
            anchorings[rows] *= (distances[rows].max() - distances[rows]) / np.ptp(distances[rows])
        anchorings[:PART_COUNT] = _EXTREMITY_RETENTION / _EXTREMITY_COMPLIANCE
        springs += sparse.csr_array((anchorings, (np.arange(len(rest)), part_ids)), springs.shape)
        self.averaging = sparse.csr_array(springs * self.compliances[:, None])

    def solve_displacements(
        self, constraints: Constraints, skinned: np.ndarray, initial: np.ndarray
    ) -> np.ndarray:
        """Return smooth displacements (V, 3) of `skinned` that satisfy `constraints`.

        Each iteration, from `initial`, is a Jacobi step of the membrane and then of the forces.
        """
        nodes, magnitudes = self.node_ids[constraints.vertices], np.abs(constraints.weights)
        values = constraints.weights[..., None] * constraints.directions[:, None]
        columns = 3 * nodes[..., None] + np.arange(3)
        jacobian = sparse.csr_array(
            (values.ravel(), columns.ravel(), 12 * np.arange(len(nodes) + 1)),
            (len(nodes), 3 * len(self.vertices)),
        )
        transposed, compliances = jacobian.T, self.compliances.repeat(3)
        loads = np.bincount(nodes.ravel(), magnitudes.ravel(), len(self.vertices))
        gains = _RELAXATION / np.vecdot(magnitudes, (loads * self.compliances)[nodes])
        violations = constraints.compute_violations(skinned)
        displacements = initial[self.vertices].ravel()
        forces, responses = np.zeros(len(nodes)), np.zeros_like(displacements)
        for _ in range(_ITERATION_COUNT):
            averages = (self.averaging @ displacements.reshape(-1, 3)).ravel()
            for _ in range(_PROJECTION_COUNT):
                residuals = violations - jacobian @ (averages + responses)
                forces = np.maximum(forces + gains * residuals, 0)
                responses = transposed @ forces
                extremity_forces = responses.reshape(-1, 3)[:PART_COUNT]
                norms = np.linalg.norm(extremity_forces, axis=1, keepdims=True)
                extremity_forces *= 1 - _YIELD_FORCE / np.maximum(norms, _YIELD_FORCE)
                responses *= compliances
            displacements = averages + responses
        return displacements.reshape(-1, 3)[self.node_ids]
