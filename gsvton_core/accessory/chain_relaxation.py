"""Finds the curve in which a closed chain rests round a neck."""

import numpy as np
from scipy import ndimage

from ..anchors.subject_neck import NeckSurface
from ..errors import TryOnError
from ..scene.camera import DOWN_AXIS
from ..scene.curve import compute_arc_lengths, interpolate_curve
from ..scene.similarity import normalize_vectors

# Lengths are in metres.
_POINT_COUNT, _ITERATION_COUNT = 80, 400
_START_RADIUS = 0.085  # of the initial ring, which lies outside the neck and a collar
_START_TILT = 0.45  # the ring's drop per unit forward, like the base of the neck
_START_OFFSET = 0.0, -0.005, -0.015  # from the neck's joint, along the chest's axes
_TENSION_SIGMA = 1.0  # points; each smoothing step acts as the chain's tension
_MAX_STEP = 0.004  # per iteration; keeps a point from passing through the surface
# The step under gravity is the control variable that holds the length.
_PROPORTIONAL_GAIN, _INTEGRAL_GAIN, _MAX_GRAVITY_STEP = 0.01, 0.0003, 0.002
_NAPE_WEIGHT = 0.15  # friction carries the rest of the chain's weight behind the neck
_PENDANT_WEIGHT = 9.0  # in points of chain
_MAX_LENGTH_ERROR = 0.03  # a chain that stays this much too long cannot close


def relax_chain(
    neck: NeckSurface, length: float, clearance: float, has_pendant: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return a closed chain of `length`, `clearance` above `neck`, and the surface's normals.

    Both are (N, 3). The chain runs from the nape round the person's right to the nape again, so
    its middle point is the lowest one in front.
    """
    angles = np.linspace(0, 2 * np.pi, _POINT_COUNT, endpoint=False)
    ring = np.column_stack([-np.sin(angles), -_START_TILT * np.cos(angles), np.cos(angles)])
    points = neck.origin + (_START_RADIUS * ring + _START_OFFSET) @ neck.axes
    weights = np.interp(np.cos(angles), [0, 1], [1, _NAPE_WEIGHT])
    weights[_POINT_COUNT // 2] += has_pendant * _PENDANT_WEIGHT
    integral = 0.0
    for _ in range(_ITERATION_COUNT):
        points, current_length = _redistribute_points(points)
        error = length - current_length
        integral = np.clip(integral + _INTEGRAL_GAIN * error, 0, _MAX_GRAVITY_STEP)
        gravity = np.clip(integral + _PROPORTIONAL_GAIN * error, 0, _MAX_GRAVITY_STEP)
        points += (gravity * weights).clip(max=_MAX_STEP)[:, None] * DOWN_AXIS
        points = ndimage.gaussian_filter1d(points, _TENSION_SIGMA, axis=0, mode="wrap")
        heights, normals = neck.measure_heights(points)
        points += (clearance - heights).clip(0, _MAX_STEP)[:, None] * normals
    if -error > _MAX_LENGTH_ERROR:
        raise TryOnError(
            f"A chain of {1000 * length:.0f} mm does not close round this neck and collar. Set "
            f"'length_mm' to at least {1000 * current_length:.0f}."
        )
    normals = normalize_vectors(
        ndimage.gaussian_filter1d(normals, 2 * _TENSION_SIGMA, 0, mode="wrap")
    )
    return np.vstack([points, points[0]]), np.vstack([normals, normals[0]])


def _redistribute_points(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the closed curve `points`, evenly spaced from its middle point, and its length."""
    loop = np.roll(points, len(points) // 2, axis=0)
    loop = np.vstack([loop, loop[0]])
    length = float(compute_arc_lengths(loop)[-1])
    resampled = interpolate_curve(loop, np.linspace(0, length, len(points), endpoint=False))
    return np.roll(resampled, len(points) // 2, axis=0), length
