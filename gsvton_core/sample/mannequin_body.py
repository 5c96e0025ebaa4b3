"""The mannequin's body: a shape that is posed by the directions of its limbs."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from ..body.body_model import BodyModel
from ..body.posed_model import PELVIS_POSITION, ROTATIONS, PosedModel
from ..body.topology import split_side
from ..scene.body import BONE_NAMES, BONE_PARENTS, Body, BodyRegion
from ..scene.skeleton import Joint, Skeleton
from .mannequin_shape import solve_shape

# The direction of each limb segment in the upright frame, by the name of its bone.
type Pose = Mapping[str, tuple[float, float, float]]

_SEGMENT_ENDS = {"UPPER_ARM": "FOREARM", "FOREARM": "HAND", "THIGH": "SHIN", "SHIN": "FOOT"}
REFERENCE_HEIGHT_CM = 177
_MEASUREMENTS_CM = {"height_cm": REFERENCE_HEIGHT_CM, "chest_cm": 96, "waist_cm": 80, "hip_cm": 96}
_SOLE_THICKNESS = 0.012  # metres between the feet and the floor, which is at y = 0
_PELVIS_DEPTH = 0.02  # metres along z; centres the chest on the origin
_TOE_OUT_ANGLE = 0.2  # radians about the vertical
# The roll of each bone over that of the pelvis. The shoulders tilt against the hips.
_ROLL_RATIOS = {"PELVIS": 1.0, "WAIST": -0.6, "ABDOMEN": -0.7, "NECK": 0.3}


def mirror_segments(left_directions: Pose) -> Pose:
    """Return the symmetric pose of `left_directions`, whose bone names have no side."""
    return {
        f"{side}_{name}": (sign * x, y, z)
        for side, sign in (("LEFT", 1), ("RIGHT", -1))
        for name, (x, y, z) in left_directions.items()
    }


RELAXED_POSE = mirror_segments(
    {
        "UPPER_ARM": (0.1, 0.26, 0.02),
        "FOREARM": (0.07, 0.24, -0.06),
        "THIGH": (-0.012, 0.41, -0.02),
        "SHIN": (0.012, 0.46, 0.03),
    }
)


def pose_body(model: BodyModel, pose: Pose) -> tuple[Body, Skeleton]:
    """Return the sample mannequin's body, a man of a middle size, in `pose`, and its skeleton."""
    return pose_shape(model, "male", solve_shape(model, "male", _MEASUREMENTS_CM), pose)


def pose_shape(
    model: BodyModel, sex: str, rest_parameters: np.ndarray, pose: Pose, pelvis_roll: float = 0.0
) -> tuple[Body, Skeleton]:
    """Return the body in `pose`, with level feet, and the skeleton of its keypoints.

    A positive `pelvis_roll`, in radians, lowers the left hip.
    """
    rest, parameters = PosedModel(model, sex, rest_parameters), rest_parameters.copy()
    local_rotations = list(Rotation.from_rotvec(model.pose_prior.compute_mean_rotation_vectors()))
    world_rotations: list[Rotation] = []
    for bone, (bone_name, parent) in enumerate(zip(BONE_NAMES, BONE_PARENTS, strict=True)):
        side, name = split_side(bone_name)
        parent_rotation = world_rotations[parent] if parent >= 0 else Rotation.identity()
        if bone_name in pose:
            end = rest.rest_joints[BONE_NAMES.index(side + _SEGMENT_ENDS[name])]
            local_rotations[bone] = Rotation.align_vectors(
                parent_rotation.inv().apply(pose[bone_name]), end - rest.rest_joints[bone]
            )[0]
        elif name == "FOOT":
            yaw = -_TOE_OUT_ANGLE if side == "LEFT_" else _TOE_OUT_ANGLE
            local_rotations[bone] = parent_rotation.inv() * Rotation.from_rotvec([0, yaw, 0])
        elif name in _ROLL_RATIOS and pelvis_roll:
            local_rotations[bone] = Rotation.from_rotvec([0, 0, _ROLL_RATIOS[name] * pelvis_roll])
        world_rotations.append(parent_rotation * local_rotations[bone])
    parameters[ROTATIONS] = Rotation.concatenate(local_rotations).as_rotvec().ravel()
    vertices = PosedModel(model, sex, parameters).points[: -len(Joint)]
    sole_y = vertices[model.topology.regions == BodyRegion.FOOT, 1].max()
    parameters[PELVIS_POSITION] = 0, -sole_y - _SOLE_THICKNESS, _PELVIS_DEPTH
    posed = PosedModel(model, sex, parameters)
    return posed.to_body(), Skeleton(posed.points[-len(Joint) :], np.ones(len(Joint), bool))
