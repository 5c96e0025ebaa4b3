"""Seeded bodies and poses from the real `anny` library, as ground truth for the body fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gsvton_core.body.body_model import BodyModel
from gsvton_core.scene.body import BodyMeasurements, blend_transforms, transform_vertices

from .synthetic_clothes import Figure

_ANNY_TO_UPRIGHT = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_LOCAL_CHANGE_DEVIATION = 0.15  # of every local change; the compact model lacks most of them
_POSE_NOISE = 0.04  # radians, on each bone that a pose moves

# Rotation vectors in the upright frame's axes, for Anny's left bones. Right bones mirror them.
type Pose = dict[str, tuple[float, float, float]]
_ARMS_DOWN: Pose = {"upperarm01": (0.0, 0.0, 0.5), "lowerarm01": (0.4, 0.35, 0.0)}
_LEGS_TOGETHER: Pose = {"upperleg01": (0.0, 0.0, 0.07)}
_SEATED_LEGS: Pose = {"upperleg01": (-1.4, 0.0, 0.0), "lowerleg01": (1.4, 0.0, 0.0)}
_STANDING = _ARMS_DOWN | _LEGS_TOGETHER
# The left and right side of each pose.
POSES: dict[str, tuple[Pose, Pose]] = {
    "A-pose": ({}, {}),
    "standing": (_STANDING, _STANDING),
    "walking": (
        _ARMS_DOWN | {"upperleg01": (-0.35, 0.0, 0.07), "upperarm01": (0.25, 0.0, 0.5)},
        _ARMS_DOWN | {"upperleg01": (0.2, 0.0, 0.07), "lowerleg01": (0.35, 0.0, 0.0)},
    ),
    "seated": (_SEATED_LEGS | {"upperarm01": (-0.1, 0.0, 0.35)},) * 2,
    "crossed arms": (
        _LEGS_TOGETHER | {"upperarm01": (0.07, 1.31, 0.29), "lowerarm01": (-0.5, 0.44, -0.03)},
        _LEGS_TOGETHER | {"upperarm01": (-0.14, 1.37, 0.1), "lowerarm01": (-0.52, 0.47, -0.03)},
    ),
    "crossed legs": (
        _ARMS_DOWN | {"upperleg01": (-0.3, 0.0, 0.4), "lowerleg01": (0.2, 0.0, 0.0)},
        _ARMS_DOWN | {"upperleg01": (0.05, 0.0, 0.2)},
    ),
    "raised arm": (_LEGS_TOGETHER | {"upperarm01": (-0.5, -0.4, -1.1)}, _STANDING),
}


@dataclass(frozen=True, eq=False)
class SyntheticBody:
    figure: Figure
    pose_name: str
    sex: str
    measurements: BodyMeasurements

    @property
    def vertices(self) -> np.ndarray:
        return transform_vertices(self.figure.transforms, self.figure.rest_vertices)


def load_anny() -> Any:
    """Return the library's model. Its first use takes a minute and fills `ANNY_CACHE_DIR`."""
    import anny

    return anny.Anny(
        local_changes="default",
        phenotypes="all",
        extrapolate_phenotypes=True,
        skinning_method="lbs",
    )


def compute_anny_rest_pose(
    anny_model: Any, model: BodyModel, phenotype: dict[str, float], local_changes: dict[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the library's rest vertices, in the order of those of `model`, and its joints."""
    output = anny_model(phenotype_kwargs=phenotype, local_changes_kwargs=local_changes)
    vertices = output["rest_vertices"][0].numpy()[_find_rows(anny_model, model)]
    joints = output["rest_bone_poses"][0, :, :3, 3].numpy()
    return vertices @ _ANNY_TO_UPRIGHT.T, joints @ _ANNY_TO_UPRIGHT.T


def sample_body(anny_model: Any, model: BodyModel, seed: int) -> SyntheticBody:
    """Return the body of `seed`. Consecutive seeds alternate the sex and cycle through `POSES`."""
    generator = np.random.default_rng(seed)
    sex, pose_name = ("male", "female")[seed % 2], list(POSES)[seed % len(POSES)]
    ranges = {
        "gender": (0.0, 0.15) if sex == "male" else (0.85, 1.0),
        "age": (0.62, 0.95),
        "weight": (0.0, 1.4),
        "height": (0.2, 0.6),
        "cupsize": (0.25, 0.8),
    }
    phenotype = {
        name: generator.uniform(*ranges.get(name, (0.1, 0.9)))
        for name in anny_model.phenotype_labels
    }
    values: dict[str, float] = {}
    local_changes = {
        name: values.setdefault(
            name.removeprefix("l-").removeprefix("r-"), generator.normal(0, _LOCAL_CHANGE_DEVIATION)
        )
        for name in anny_model.local_change_labels
        if "-trans-" not in name  # these displace a whole part, which no real body does
    }
    vertices, joints = compute_anny_rest_pose(anny_model, model, phenotype, local_changes)
    transforms = _compute_transforms(anny_model, model, joints, POSES[pose_name], generator)
    figure = Figure(vertices, model.topology.faces, model.topology.regions, transforms)
    return SyntheticBody(figure, pose_name, sex, model.tape.measure_body(vertices))


def _find_rows(anny_model: Any, model: BodyModel) -> np.ndarray:
    return np.searchsorted(anny_model.base_mesh_vertex_indices.numpy(), model.topology.base_indices)


def _compute_transforms(
    anny_model: Any,
    model: BodyModel,
    rest_joints: np.ndarray,
    sides: tuple[Pose, Pose],
    generator: np.random.Generator,
) -> np.ndarray:
    """Return the skinning transforms (V, 3, 4) of a pose, on the library's full rig."""
    rotations, joints = np.tile(np.eye(3), (len(rest_joints), 1, 1)), rest_joints.copy()
    for bone, (label, parent) in enumerate(
        zip(anny_model.bone_labels, anny_model.bone_parents, strict=True)
    ):
        if parent < 0:
            continue
        name, _, side = label.partition(".")
        vector = np.array(sides[side == "R"].get(name, (0.0, 0.0, 0.0)))
        vector += generator.normal(0, _POSE_NOISE if vector.any() else _POSE_NOISE / 2, 3)
        vector *= (1, -1, -1) if side == "R" else 1
        rotations[bone] = rotations[parent] @ Rotation.from_rotvec(vector).as_matrix()
        joints[bone] = joints[parent] + rotations[parent] @ (
            rest_joints[bone] - rest_joints[parent]
        )
    rows = _find_rows(anny_model, model)
    weights = np.zeros((len(rows), len(joints)))
    indices = np.arange(len(rows))[:, None], anny_model.vertex_bone_indices.numpy()[rows]
    np.add.at(weights, indices, anny_model.vertex_bone_weights.numpy()[rows])
    return blend_transforms(weights, rest_joints, rotations, joints)
