"""The bone axes and the cameras with which anchors are measured on a subject."""

import numpy as np

from ..errors import TryOnError
from ..scene.body import BONE_NAMES, Body, compute_bone_poses
from ..scene.camera import Camera
from ..scene.subject import Subject

CAMERA_DISTANCE = 1.0  # metres


def require_body(subject: Subject, accessory_name: str) -> Body:
    if subject.body is None:
        raise TryOnError(
            f"A {accessory_name} is placed from the fitted body, and this subject has none."
        )
    return subject.body


def compute_bone_axes(body: Body, bone_name: str) -> np.ndarray:
    """Return the posed rows (3, 3) of the rest pose's axes: the person's left, down and back."""
    rotations, _ = compute_bone_poses(body.rest_joints, body.bone_rotations, body.joints[0])
    return rotations[BONE_NAMES.index(bone_name)].T


def create_camera(target: np.ndarray, direction: np.ndarray, size: int, span: float) -> Camera:
    """Return a square camera that frames `span` metres at `target`, from the unit `direction`."""
    eye = target + CAMERA_DISTANCE * direction
    return Camera.from_look_at(target, eye, size, size, size * CAMERA_DISTANCE / span)
