"""Chooses the cameras from which two subjects are compared.

Standard framings depend only on the original subject. Successive garments thus share cameras,
which keeps the view steady and lets the original's frames be reused.
"""

from collections.abc import Sequence

import numpy as np

from ..scene.camera import DOWN_AXIS, Camera
from ..scene.subject import Subject

_RENDER_SIZE = 720, 900  # pixels
_PITCH_DEGREES = 5.0
_MARGIN = 0.1  # metres around the changed region
_HEAD_DISTANCE = 0.25  # metres; a change this near the head is framed with it, not cropping it
_HEAD_TOP_OFFSET = 0.06  # metres above the ears, up to which the head is framed
_MAX_SAMPLE_COUNT = 2000  # Gaussians that suffice to frame a camera
# Metres below the hips: the upper framing ends at mid-thigh, and the lower begins above the waist.
_UPPER_FRAMING_END, _LOWER_FRAMING_START = 0.2, -0.35
_MIN_EXTENT_RATIO = 0.6  # of a standard framing's extent; a smaller change gets its own close-up
_MAX_CROPPED_FRACTION = 0.002  # of the points to show, so that floaters do not reject a framing


def create_comparison_cameras(
    before: Subject, after: Subject, yaws: Sequence[float], is_close_up: bool
) -> list[Camera]:
    """Return a camera for each of `yaws`, in degrees, that frames the change or all of `after`."""
    angles = [(yaw, _PITCH_DEGREES) for yaw in yaws]
    points = after.splat.positions.numpy()[after.find_added_gaussians(before)]
    is_close_up = is_close_up and len(points) > 0
    points = _subsample_points(points if is_close_up else after.sample_person_points())
    region = _pad_changed_region(points, after) if is_close_up else points
    if len(region):
        for framed_points in _list_standard_framings(before):
            if _measure_extent(region) >= _MIN_EXTENT_RATIO * _measure_extent(framed_points):
                cameras = before.create_orbit_cameras(framed_points, angles, *_RENDER_SIZE)
                if all(_shows_points(camera, points) for camera in cameras):
                    return cameras
    return after.create_orbit_cameras(region, angles, *_RENDER_SIZE)


def _list_standard_framings(subject: Subject) -> list[np.ndarray]:
    """Return the points (N, 3) of the upper, the lower and the whole body, unless empty."""
    points = subject.sample_person_points()
    hip_offsets = (points - subject.skeleton.get_midpoint("HIP")) @ DOWN_AXIS
    upper, lower = hip_offsets < _UPPER_FRAMING_END, hip_offsets > _LOWER_FRAMING_START
    return [region for region in (points[upper], points[lower], points) if len(region)]


def _pad_changed_region(points: np.ndarray, subject: Subject) -> np.ndarray:
    """Return points (M, 3) that enclose `points` with a margin, and the head if it is near."""
    head = subject.skeleton.get_midpoint("EAR")
    if np.linalg.norm(points - head, axis=1).min() < _HEAD_DISTANCE:
        head_points = np.linspace(head, head - _HEAD_TOP_OFFSET * DOWN_AXIS, len(points) // 10)
        points = np.vstack([points, head_points])
    return (points[:, None] + _MARGIN * np.vstack([np.eye(3), -np.eye(3)])).reshape(-1, 3)


def _subsample_points(points: np.ndarray) -> np.ndarray:
    return points[:: len(points) // _MAX_SAMPLE_COUNT + 1]


def _measure_extent(points: np.ndarray) -> float:
    return float(np.ptp(points, axis=0).max())


def _shows_points(camera: Camera, points: np.ndarray) -> bool:
    return bool(1 - camera.project_to_indices(points)[2].mean() <= _MAX_CROPPED_FRACTION)
