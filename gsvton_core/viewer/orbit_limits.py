"""The framing of the page's camera, and the angles within which it may orbit."""

from typing import Any

import numpy as np

from ..scene.orbit import FRAME_MARGIN
from ..scene.subject import Subject

_START_PITCH = 5.0  # degrees, as in a turntable
_PITCH_RANGE = -30.0, 60.0  # degrees; keeps the camera above the floor and off the vertical
_FRAMING_VIEW_COUNT = 12
_EXTENT_QUANTILE = 0.999  # of the projected points, so that floaters do not widen the frame
_SIDE_MARGIN = 1.15  # of the person's width, for a garment that is wider than the old one


def compute_orbit_limits(subject: Subject) -> dict[str, Any]:
    """Return the parameters of orbit.js for `subject`, in metres and degrees.

    `halfExtents` are the tangents of the half angles of view, in x and y, that frame the person.
    """
    coverage, points = subject.coverage, subject.sample_person_points()
    front, back = subject.create_orbit_cameras(points, [(0, 0), (180, 0)], 1, 1)
    centre = (front.position + back.position) / 2
    angles = coverage.compute_turntable_angles(_FRAMING_VIEW_COUNT, _START_PITCH)
    tangents = [
        (camera.project(points)[0] - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
        for camera in subject.create_orbit_cameras(points, angles, 1, 1)
    ]
    half_extents = FRAME_MARGIN * np.quantile(np.abs(tangents), _EXTENT_QUANTILE, axis=1).max(0)
    x, y, z = (np.array([view.camera.position for view in subject.views]) - centre).T
    pitches = np.append(np.degrees(np.arctan2(-y, np.hypot(x, z))), _START_PITCH)
    yaw_range = [coverage.start_yaw, coverage.start_yaw + coverage.sweep]
    return {
        "centre": centre.tolist(),
        "distance": float(np.linalg.norm(front.position - centre)),
        "halfExtents": (half_extents * (_SIDE_MARGIN, 1)).tolist(),
        "startYaw": coverage.clamp_yaw(0),
        "startPitch": _START_PITCH,
        "yawRange": None if coverage.is_full_circle else yaw_range,
        "pitchRange": np.clip([pitches.min(), pitches.max()], *_PITCH_RANGE).tolist(),
    }
