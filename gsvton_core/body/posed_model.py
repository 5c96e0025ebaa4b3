"""The body model at one parameter vector, with analytic derivatives."""

from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ..scene.body import (
    BONE_NAMES,
    BONE_PARENTS,
    Body,
    blend_transforms,
    compute_bone_poses,
    compute_vertex_normals,
    transform_vertices,
)
from ..scene.similarity import normalize_vectors
from .body_model import COMPONENT_COUNT, BodyModel

BONE_COUNT = len(BONE_NAMES)
EASE_COUNT = 4  # garment zones: the top's torso and sleeves, and the bottom's seat and legs

# The layout of a parameter vector.
PELVIS_POSITION = slice(0, 3)
LOG_SCALE = 3  # of the frame's units per metre
ROTATIONS = slice(4, 4 + 3 * BONE_COUNT)  # a rotation vector per bone
SHAPE = slice(ROTATIONS.stop, ROTATIONS.stop + COMPONENT_COUNT)
EASE = slice(SHAPE.stop, SHAPE.stop + EASE_COUNT)  # the radial gap under hanging cloth
LOG_TAPER = EASE.stop  # of the distance that the top may move inward per unit of its drop
LATERAL_FRACTION = LOG_TAPER + 1  # of the top's ease that moves from front and back to the sides
PARAMETER_COUNT = LATERAL_FRACTION + 1

_MIN_ANGLE = 1e-4  # radians; avoids a division by zero


class PosedModel:
    """The model's points (vertices, then keypoints) for `sex` and `parameters`, in frame units."""

    def __init__(self, model: BodyModel, sex: str, parameters: np.ndarray) -> None:
        self.model, self.sex, self.parameters = model, sex, parameters
        self.space = model.shape_spaces[sex]
        self.scale = float(np.exp(parameters[LOG_SCALE]))
        rest = self.scale * self.space.compute_points(parameters[SHAPE])
        self.rest_points, self.rest_joints = rest[:-BONE_COUNT], rest[-BONE_COUNT:]
        self.rest_vertices = rest[: model.topology.vertex_count]
        self.rotation_vectors = parameters[ROTATIONS].reshape(-1, 3)
        self.bone_rotations = Rotation.from_rotvec(self.rotation_vectors).as_matrix()
        self.rotations, self.joints = compute_bone_poses(
            self.rest_joints, self.bone_rotations, parameters[PELVIS_POSITION]
        )
        self.transforms = blend_transforms(
            model.topology.point_weights, self.rest_joints, self.rotations, self.joints
        )
        self.points = transform_vertices(self.transforms, self.rest_points)

    @cached_property
    def rest_normals(self) -> np.ndarray:
        """The unit normals (V, 3) of the rest vertices."""
        return compute_vertex_normals(self.rest_vertices, self.model.topology.faces)

    @cached_property
    def normals(self) -> np.ndarray:
        """The unit normals (V, 3) of the posed vertices."""
        linear_parts = self.transforms[: len(self.rest_normals), :, :3]
        return normalize_vectors(np.einsum("vij,vj->vi", linear_parts, self.rest_normals))

    def compute_jacobian(self, indices: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the derivatives (N, PARAMETER_COUNT) of `points[indices]` along `directions`."""
        count, weights = len(indices), self.model.topology.point_weights[indices]
        jacobian = np.zeros((count, PARAMETER_COUNT), np.float32)
        jacobian[:, PELVIS_POSITION] = directions
        jacobian[:, LOG_SCALE] = np.vecdot(directions, self.points[indices] - self.joints[0])

        # A bone's rotation turns its whole subtree about its pivot. Few weights are non-zero.
        rows, bones = np.nonzero(weights)
        offsets = self.rest_points[indices[rows]] - self.rest_joints[bones]
        positions = np.einsum("nij,nj->ni", self.rotations[bones], offsets) + self.joints[bones]
        row_weights, row_directions = weights[rows, bones, None], directions[rows]
        wrenches = np.zeros((count, BONE_COUNT, 6), np.float32)
        wrenches[rows, bones, :3] = row_weights * np.cross(positions, row_directions)
        wrenches[rows, bones, 3:] = row_weights * row_directions
        columns = wrenches.reshape(count, 6 * BONE_COUNT) @ self._bone_derivatives
        jacobian[:, ROTATIONS.start : SHAPE.stop] = columns

        rest_directions = np.einsum("ni,nij->nj", directions, self.transforms[indices, :, :3])
        jacobian[:, SHAPE] += self.compute_rest_jacobian(indices, rest_directions)
        return jacobian

    def compute_rest_jacobian(self, indices: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the shape derivatives (N, K) of `rest_points[indices]` along `directions`."""
        scaled_directions = (self.scale * directions).astype(np.float32)
        return np.einsum("ni,nik->nk", scaled_directions, self.space.basis[indices])

    @cached_property
    def _bone_derivatives(self) -> np.ndarray:
        """The (6 B, 3 B + K) angular and linear velocity of each bone per rotation and shape."""
        velocities = np.zeros((BONE_COUNT, 6, 3 * BONE_COUNT + COMPONENT_COUNT))
        shape_columns = slice(3 * BONE_COUNT, None)
        joint_basis = self.scale * self.space.basis[-BONE_COUNT:]
        axes = _compute_left_jacobians(self.rotation_vectors)
        parents = np.array(BONE_PARENTS)
        parent_rotations = self.rotations[parents] * (parents >= 0)[:, None, None]
        axes[1:] = parent_rotations[1:] @ axes[1:]
        twists = np.hstack([axes, np.cross(self.joints[..., None], axes, axis=1)])
        shape_velocities = (parent_rotations - self.rotations) @ joint_basis
        for bone, parent in enumerate(BONE_PARENTS):
            if parent >= 0:
                velocities[bone] = velocities[parent]
            velocities[bone, :, 3 * bone : 3 * bone + 3] = twists[bone]
            velocities[bone, 3:, shape_columns] += shape_velocities[bone]
        return velocities.reshape(6 * BONE_COUNT, -1).astype(np.float32)

    def to_body(self) -> Body:
        """Return the posed mesh with its rig and measurements."""
        topology = self.model.topology
        origin = np.array([0.0, self.rest_vertices[:, 1].max(), self.rest_joints[0, 2]])
        return Body(
            self.points[: topology.vertex_count],
            topology.faces,
            topology.regions,
            self.rest_vertices - origin,
            self.joints,
            self.rest_joints - origin,
            self.bone_rotations,
            topology.point_weights[: topology.vertex_count].astype(np.float32),
            self.model.tape.measure_body(self.rest_vertices),
        )


def _compute_left_jacobians(rotation_vectors: np.ndarray) -> np.ndarray:
    """Return the matrices (B, 3, 3) from a change of `rotation_vectors` to angular velocity."""
    angles = np.linalg.norm(rotation_vectors, axis=1).clip(_MIN_ANGLE)[:, None, None]
    skew = np.cross(np.eye(3), rotation_vectors[:, None]) / angles
    return (
        np.eye(3)
        + (1 - np.cos(angles)) / angles * skew
        + (1 - np.sin(angles) / angles) * skew @ skew
    )
