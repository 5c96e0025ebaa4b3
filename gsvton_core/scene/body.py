"""A skinned body mesh, its pose and its measurements."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields, replace
from enum import IntEnum

import numpy as np
from scipy import sparse

from .similarity import Similarity, normalize_vectors


class BodyRegion(IntEnum):
    """The part of the body that a vertex belongs to. The values are stored in the cache."""

    HEAD = 0  # ends at the jaw line and the nape
    NECK = 1
    TORSO = 2
    UPPER_ARM = 3
    FOREARM = 4
    HAND = 5  # ends at the wrist
    THIGH = 6
    SHIN = 7
    FOOT = 8  # ends at the ankle


ARM_REGIONS = BodyRegion.UPPER_ARM, BodyRegion.FOREARM, BodyRegion.HAND
LEG_REGIONS = BodyRegion.THIGH, BodyRegion.SHIN, BodyRegion.FOOT

# Each bone's parent. Parents precede their children, and left and right are anatomical.
_AXIAL_PARENTS = {
    "PELVIS": "",
    "WAIST": "PELVIS",
    "ABDOMEN": "WAIST",
    "CHEST": "ABDOMEN",
    "NECK": "CHEST",
    "HEAD": "NECK",
}
_LIMB_PARENTS = {
    "CLAVICLE": "CHEST",
    "UPPER_ARM": "CLAVICLE",
    "FOREARM": "UPPER_ARM",
    "FOREARM_TWIST": "FOREARM",
    "HAND": "FOREARM_TWIST",
    "THUMB": "HAND",
    "FINGERS": "HAND",
    "FINGERTIPS": "FINGERS",
    "THIGH": "PELVIS",
    "SHIN": "THIGH",
    "FOOT": "SHIN",
}
_PARENT_NAMES = _AXIAL_PARENTS | {
    f"{side}_{name}": parent if parent in _AXIAL_PARENTS else f"{side}_{parent}"
    for side in ("LEFT", "RIGHT")
    for name, parent in _LIMB_PARENTS.items()
}
BONE_NAMES = tuple(_PARENT_NAMES)
BONE_PARENTS = tuple(BONE_NAMES.index(name) if name else -1 for name in _PARENT_NAMES.values())


@dataclass(frozen=True)
class BodyMeasurements:
    """Tape measurements of the rest pose, in hundredths of the body's unit of length."""

    height_cm: float
    chest_cm: float
    waist_cm: float
    hip_cm: float
    inseam_cm: float


@dataclass(frozen=True, eq=False)
class Body:
    """A closed triangle mesh in the upright frame, with one bone per entry of `BONE_NAMES`.

    The rest pose is an A-pose that faces -Z, with the soles at y = 0 and the pelvis above the
    origin. It has the scale of the posed body.
    """

    vertices: np.ndarray  # (V, 3), posed
    faces: np.ndarray  # (F, 3), anticlockwise from outside
    regions: np.ndarray  # (V,) uint8, a `BodyRegion`
    rest_vertices: np.ndarray  # (V, 3)
    joints: np.ndarray  # (B, 3), the posed pivot of each bone
    rest_joints: np.ndarray  # (B, 3)
    bone_rotations: np.ndarray  # (B, 3, 3), relative to the parent; the identity at rest
    skinning_weights: np.ndarray  # (V, B); each row sums to 1
    measurements: BodyMeasurements

    def apply_pose(self, bone_rotations: np.ndarray, pelvis_position: np.ndarray) -> Body:
        """Return the body posed by `bone_rotations` (B, 3, 3) and `pelvis_position` (3,)."""
        rotations, joints = compute_bone_poses(self.rest_joints, bone_rotations, pelvis_position)
        transforms = blend_transforms(self.skinning_weights, self.rest_joints, rotations, joints)
        vertices = transform_vertices(transforms, self.rest_vertices)
        return replace(self, vertices=vertices, joints=joints, bone_rotations=bone_rotations)

    def apply_transform(self, transform: Similarity) -> Body:
        """Return the body after `transform`. The rest pose and measurements are only scaled."""
        bone_rotations = self.bone_rotations.copy()
        bone_rotations[0] = transform.rotation @ bone_rotations[0]
        return replace(
            self,
            vertices=transform.transform_points(self.vertices),
            rest_vertices=transform.scale * self.rest_vertices,
            joints=transform.transform_points(self.joints),
            rest_joints=transform.scale * self.rest_joints,
            bone_rotations=bone_rotations,
            measurements=BodyMeasurements(
                *(transform.scale * value for value in astuple(self.measurements))
            ),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fields as arrays by name, which `from_arrays` reads."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return arrays | {"measurements": np.array(astuple(self.measurements))}

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> Body:
        """Return the body whose `to_arrays` gave `arrays`."""
        names = [field.name for field in fields(Body) if field.name != "measurements"]
        measurements = BodyMeasurements(*arrays["measurements"].tolist())
        return Body(**{name: arrays[name] for name in names}, measurements=measurements)


def compute_bone_poses(
    rest_joints: np.ndarray, bone_rotations: np.ndarray, pelvis_position: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each bone's world rotation (B, 3, 3) and posed joint (B, 3), by forward kinematics."""
    rotations, joints = bone_rotations.copy(), np.empty_like(rest_joints)
    joints[0] = pelvis_position
    for bone, parent in enumerate(BONE_PARENTS[1:], start=1):
        rotations[bone] = rotations[parent] @ bone_rotations[bone]
        offset = rest_joints[bone] - rest_joints[parent]
        joints[bone] = joints[parent] + rotations[parent] @ offset
    return rotations, joints


def blend_transforms(
    weights: np.ndarray, rest_joints: np.ndarray, rotations: np.ndarray, joints: np.ndarray
) -> np.ndarray:
    """Return the linear blend skinning transform (V, 3, 4) of each row of `weights` (V, B).

    `rotations` and `joints` are the result of `compute_bone_poses`.
    """
    translations = joints[..., None] - rotations @ rest_joints[..., None]
    bone_transforms = np.concatenate([rotations, translations], axis=2)
    return (weights @ bone_transforms.reshape(-1, 12)).reshape(-1, 3, 4)


def transform_vertices(transforms: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """Return `vertices` (V, 3), each mapped by its affine transform in `transforms` (V, 3, 4)."""
    return np.einsum("vij,vj->vi", transforms[..., :3], vertices) + transforms[..., 3]


def compute_vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the area-weighted unit normals (V, 3) of a triangle mesh."""
    first, second, third = (vertices.take(corner, axis=0) for corner in faces.T)
    face_normals = np.cross(second - first, third - first)
    sums = [np.bincount(faces.ravel(), axis.repeat(3), len(vertices)) for axis in face_normals.T]
    return normalize_vectors(np.column_stack(sums))


def build_averaging_matrix(faces: np.ndarray) -> sparse.csr_array:
    """Return the matrix (V, V) that averages the neighbours of each vertex of a triangle mesh."""
    edges = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    adjacency = sparse.csr_array((np.ones(faces.size), edges))
    adjacency += adjacency.T
    return sparse.diags_array(1 / adjacency.sum(1)) @ adjacency
