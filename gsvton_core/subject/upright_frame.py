"""Estimates the orientation and metric scale of a capture from its skeleton."""

from collections.abc import Sequence

import numpy as np

from ..scene.camera import Camera
from ..scene.similarity import Similarity, normalize_vectors
from ..scene.skeleton import Joint, Skeleton

# An average adult, in metres between MediaPipe's joints. Photos do not determine absolute scale.
_TORSO_LENGTH = 0.52
_HIP_HEIGHT = 0.93
_ANKLE_HEIGHT = 0.09

_MAX_STANDING_DEGREES = 20  # between the spine and the shoulder-to-ankle axis of a standing person
_MAX_LEAN_DEGREES = 15  # between the body and the cameras' down axis; beyond it the body's is used
# The cameras' horizontal axes define a plane if the eigenvalues of their second moments meet both.
_MIN_MIDDLE_EIGENVALUE = 0.03  # the axes are not all parallel
_MAX_EIGENVALUE_RATIO = 0.05  # smallest over middle; the axes are nearly coplanar


def compute_upright_transform(
    skeleton: Skeleton, down_axis: np.ndarray | None = None
) -> Similarity:
    """Return the transform from capture coordinates to the upright frame, floor near y = 0.

    `down_axis` is the unit gravity direction. If it is None, `skeleton` is assumed to stand
    straight.
    """
    shoulders, hips = skeleton.get_midpoint("SHOULDER"), skeleton.get_midpoint("HIP")
    has_feet = bool(skeleton.seen[[Joint.LEFT_ANKLE, Joint.RIGHT_ANKLE]].all())
    spine_axis = normalize_vectors(hips - shoulders)
    body_axis = normalize_vectors(skeleton.get_midpoint("ANKLE") - shoulders)
    is_standing = has_feet and spine_axis @ body_axis > np.cos(np.radians(_MAX_STANDING_DEGREES))
    down_axis = (body_axis if is_standing else spine_axis) if down_axis is None else down_axis

    left_axis = sum(np.subtract(*skeleton.get_joint_pair(name)) for name in ("SHOULDER", "HIP"))
    back_axis = normalize_vectors(np.cross(left_axis, down_axis))
    rotation = np.stack([np.cross(down_axis, back_axis), down_axis, back_axis])
    scale = _TORSO_LENGTH / float(np.linalg.norm(shoulders - hips))
    translation = -scale * rotation @ hips
    hip_to_ankle_height = scale * float(
        ((skeleton.get_joint_pair("ANKLE") - hips) @ down_axis).max()
    )
    translation[1] -= hip_to_ankle_height + _ANKLE_HEIGHT if has_feet else _HIP_HEIGHT
    return Similarity(rotation, translation, scale)


def estimate_down_axis(skeleton: Skeleton, cameras: Sequence[Camera]) -> np.ndarray:
    """Return the unit gravity direction (3,) in capture coordinates.

    A person may lean, but `cameras` have no roll, so gravity is perpendicular to the cameras'
    horizontal axes. If those axes do not determine gravity, return the down axis of `skeleton`.
    """
    body_down_axis = compute_upright_transform(skeleton).rotation[1]
    for axis in 0, 1:  # axis 1 is horizontal in photos that are stored rotated by 90 degrees
        horizontal_axes = np.array([camera.rotation[axis] for camera in cameras])
        eigenvalues, eigenvectors = np.linalg.eigh(
            horizontal_axes.T @ horizontal_axes / len(horizontal_axes)
        )
        cosine = eigenvectors[:, 0] @ body_down_axis
        is_planar = (
            eigenvalues[1] > _MIN_MIDDLE_EIGENVALUE
            and eigenvalues[0] < _MAX_EIGENVALUE_RATIO * eigenvalues[1]
        )
        if is_planar and abs(cosine) > np.cos(np.radians(_MAX_LEAN_DEGREES)):
            return eigenvectors[:, 0] * np.sign(cosine)
    return body_down_axis
