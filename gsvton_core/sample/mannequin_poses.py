"""The named poses of a custom mannequin, adapted to its build."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..body.body_model import BodyModel
from ..body.topology import split_side
from ..scene.body import BONE_NAMES, Body, BodyRegion
from ..scene.skeleton import Skeleton
from .mannequin_body import Pose, mirror_segments, pose_shape

_STANDING_LEGS = {"THIGH": (0.0, 1.0, -0.02), "SHIN": (0.0, 1.0, 0.07)}
_RELAXED = mirror_segments(
    {"UPPER_ARM": (0.15, 1.0, 0.06), "FOREARM": (0.13, 1.0, -0.22), **_STANDING_LEGS}
)
_POSES: dict[str, Pose] = {
    "relaxed": _RELAXED,
    "a-pose": mirror_segments(
        {
            "UPPER_ARM": (0.6, 1.0, 0.03),
            "FOREARM": (0.55, 1.0, -0.2),
            "THIGH": (0.06, 1.0, -0.02),
            "SHIN": (0.06, 1.0, 0.07),
        }
    ),
    "contrapposto": {
        **_RELAXED,
        "RIGHT_THIGH": (0.08, 1.0, -0.01),
        "RIGHT_SHIN": (0.06, 1.0, 0.08),
        "LEFT_THIGH": (0.05, 1.0, -0.3),
        "LEFT_SHIN": (0.18, 1.0, 0.22),
        "RIGHT_FOREARM": (-0.13, 1.0, -0.4),
    },
    "walking": {
        "LEFT_THIGH": (-0.02, 1.0, -0.25),
        "LEFT_SHIN": (-0.02, 1.0, -0.05),
        "RIGHT_THIGH": (0.02, 1.0, 0.1),
        "RIGHT_SHIN": (0.02, 1.0, 0.25),
        "LEFT_UPPER_ARM": (0.15, 1.0, 0.25),
        "LEFT_FOREARM": (0.13, 1.0, -0.08),
        "RIGHT_UPPER_ARM": (-0.15, 1.0, -0.1),
        "RIGHT_FOREARM": (-0.13, 1.0, -0.5),
    },
}
_LIMB_SEGMENTS = {"UPPER_ARM": "arm", "FOREARM": "arm", "THIGH": "leg", "SHIN": "leg"}
# Metres from the forearms and hands to the trunk and thighs, and between the shins. They leave
# room for two layers of loose cloth.
_MIN_GAPS = {"arm": 0.04, "leg": 0.05}
_ABDUCTION_STEPS = {"arm": 2.5, "leg": 1.0}  # degrees; each moves an elbow or a knee about 1 cm
_MIN_STEP_COUNT, _MAX_STEP_COUNT = 2, 16  # the pelvis is level with the feet after the minimum


def pose_mannequin(
    model: BodyModel, sex: str, parameters: np.ndarray, pose_name: str
) -> tuple[Body, Skeleton]:
    """Return the shape in `parameters` in the pose called `pose_name`, and its skeleton.

    Limbs are abducted until they clear the body, and the pelvis rolls until both soles are on the
    floor.
    """
    abductions, pelvis_roll = dict.fromkeys(_MIN_GAPS, 0.0), 0.0
    for step in range(_MAX_STEP_COUNT):
        pose = _abduct_limbs(_POSES[pose_name], abductions)
        body, skeleton = pose_shape(model, sex, parameters, pose, pelvis_roll)
        close_limbs = [limb for limb, gap in _measure_gaps(body).items() if gap < _MIN_GAPS[limb]]
        if step >= _MIN_STEP_COUNT and not close_limbs:
            break
        for limb in close_limbs:
            abductions[limb] += _ABDUCTION_STEPS[limb]
        left_y, right_y = (points[:, 1].max() for points in _split_sides(body, BodyRegion.FOOT))
        hip_width = np.linalg.norm(np.subtract(*_get_hip_joints(body)))
        pelvis_roll += float((right_y - left_y) / hip_width)
    return body, skeleton


def _get_hip_joints(body: Body) -> np.ndarray:
    return body.joints[[BONE_NAMES.index(f"{side}_THIGH") for side in ("LEFT", "RIGHT")]]


def _abduct_limbs(pose: Pose, degrees_by_limb: dict[str, float]) -> Pose:
    directions = {}
    for bone_name, direction in pose.items():
        side, name = split_side(bone_name)
        degrees = degrees_by_limb[_LIMB_SEGMENTS[name]] * (-1 if side == "LEFT_" else 1)
        directions[bone_name] = tuple(Rotation.from_euler("z", degrees, True).apply(direction))
    return directions


def _split_sides(body: Body, region: BodyRegion) -> list[np.ndarray]:
    """Return the posed vertices of the left and of the right `region`."""
    is_left, is_region = body.rest_vertices[:, 0] > 0, body.regions == region
    return [body.vertices[is_region & is_left], body.vertices[is_region & ~is_left]]


def _measure_gaps(body: Body) -> dict[str, float]:
    """Return the distances that `_MIN_GAPS` limits."""
    arms, trunk = (
        body.vertices[np.isin(body.regions, regions)]
        for regions in ([BodyRegion.FOREARM, BodyRegion.HAND], [BodyRegion.TORSO, BodyRegion.THIGH])
    )
    pairs = {"arm": [trunk, arms], "leg": _split_sides(body, BodyRegion.SHIN)}
    return {
        limb: float(KDTree(first).query(second, distance_upper_bound=_MIN_GAPS[limb])[0].min())
        for limb, (first, second) in pairs.items()
    }
