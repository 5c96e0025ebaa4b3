"""The zones of the head, hands and feet, from the skeleton. Only labelling uses them."""

import numpy as np

from ..scene.similarity import normalize_vectors
from ..scene.skeleton import BodyPart, Bone, Joint, Skeleton

_JAW_OFFSET = 0.085  # metres from the ears down to the jaw plane
_JAW_SLOPE = 0.5  # metres down per metre forward
_JAW_SLOPE_RANGE = -0.05, 0.09  # metres forward of the ears; the plane is level outside it
_HEAD_RADIUS = 0.25  # metres from the midpoint of the ears
_HAND_LENGTH = 0.19  # metres from the wrist to the fingertips
_HAND_RADIUS = 0.075  # metres from the hand's axis; includes the thumb
_FOREARM_RADIUS = 0.045  # metres; a point this near the other forearm is not on a crossed hand
_WRIST_RADIUS = 0.075  # metres; contains a watch or a cuff
_FOOT_RADIUS = 0.11  # metres from the ankle-to-toe axis; includes a heel
_MIN_FOOT_DROP = 0.01  # metres below the ankle, along the shin


def find_head_points(points: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """Return a mask (N,) of the `points` above a plane from the nape to just under the chin."""
    ears = skeleton.get_midpoint("EAR")
    down_axis = normalize_vectors(skeleton.get_midpoint("SHOULDER") - ears)
    nose_offset = skeleton.joints[Joint.NOSE] - ears
    forward_axis = normalize_vectors(nose_offset - (nose_offset @ down_axis) * down_axis)
    offsets = points - ears
    jaw_depth = _JAW_OFFSET + _JAW_SLOPE * (offsets @ forward_axis).clip(*_JAW_SLOPE_RANGE)
    return (offsets @ down_axis < jaw_depth) & (np.linalg.norm(offsets, axis=1) < _HEAD_RADIUS)


def find_hand_points(points: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """Return a mask (N,) of the `points` on either hand of `skeleton`.

    A nearest-capsule test is insufficient: fingers beside a thigh are nearer to the thigh's
    capsule.
    """
    elbows, wrists, knuckles = map(skeleton.get_joint_pair, ("ELBOW", "WRIST", "INDEX"))
    is_hand = np.zeros(len(points), bool)
    for side, other_side in (0, 1), (1, 0):
        fingertips = wrists[side] + _HAND_LENGTH * normalize_vectors(knuckles[side] - wrists[side])
        hand = Bone(BodyPart.HAND, wrists[side], fingertips, _HAND_RADIUS)
        other_forearm = Bone(BodyPart.FOREARM, elbows[other_side], wrists[other_side], 0)
        axial_fraction, distance = hand.project_points(points)
        is_hand |= (
            (axial_fraction > 0)
            & (distance < hand.radius)
            & (other_forearm.project_points(points)[1] > np.minimum(distance, _FOREARM_RADIUS))
        )
    return is_hand


def find_wrist_points(points: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """Return masks (2, N) of the `points` around the left and the right wrist."""
    wrists = skeleton.get_joint_pair("WRIST")
    return np.linalg.norm(points - wrists[:, None], axis=-1) < _WRIST_RADIUS


def find_foot_points(points: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """Return a mask (N,) of the `points` below either ankle of `skeleton`."""
    is_foot = np.zeros(len(points), bool)
    for knee, ankle, toes in zip(
        *map(skeleton.get_joint_pair, ("KNEE", "ANKLE", "FOOT_INDEX")), strict=True
    ):
        distance = Bone(BodyPart.FOOT, ankle, toes, 0).project_points(points)[1]
        drop = (points - ankle) @ normalize_vectors(ankle - knee)
        is_foot |= (distance < _FOOT_RADIUS) & (drop > _MIN_FOOT_DROP)
    return is_foot
