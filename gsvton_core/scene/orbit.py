"""Orbit cameras around a point set in the upright frame."""

from collections.abc import Iterable

import numpy as np

from ..errors import TryOnError
from .camera import Camera
from .foreground import find_foreground

FRAME_MARGIN = 1.08  # image extent over the projected extent of the points
_MIN_DISTANCE_IN_RADII = 1.3  # keeps the camera outside the bounding sphere
_MAX_DISTANCE_IN_RADII = 4.0  # used unless an obstacle is nearer
_MIN_RADIUS = 0.01  # in scene units; keeps the camera away from a single point
_BOUNDS_QUANTILES = [0.001, 0.999]  # so that a few floaters do not enlarge the bounding box
_FRAMING_SAMPLE_COUNT = 20_000  # points; bounds the cost of projecting into every camera
_OBSTACLE_SAMPLE_COUNT = 100_000  # points; bounds the cost of the sight line tests
_SIGHT_LINE_RADIUS = 0.4  # in foreground radii; narrow enough to pass over the ground
_MAX_OCCLUDER_FRACTION = 0.002  # background points on a sight line, per foreground point
_WALL_CLEARANCE = 0.85  # a camera's distance over the nearest obstacle's, as Gaussians have width


def build_orbit_cameras(
    points: np.ndarray,
    angles: Iterable[tuple[float, float]],
    width: int,
    height: int,
    zoom: float = 1.0,
    max_distance: float = np.inf,
) -> list[Camera]:
    """Return one camera per (yaw, pitch) in `angles`, in degrees, aimed at the (N, 3) `points`.

    All cameras share the focal length that keeps `points` in frame, times `zoom`. Yaw 0 faces the
    person and increases towards the person's left; positive pitch looks down.
    """
    if len(points) == 0:
        raise TryOnError("There is nothing to render: the splat holds no Gaussians.")
    points = points[:: max(1, len(points) // _FRAMING_SAMPLE_COUNT)].astype(np.float64)
    lower_corner, upper_corner = np.quantile(points, _BOUNDS_QUANTILES, axis=0)
    points, centre = points.clip(lower_corner, upper_corner), (lower_corner + upper_corner) / 2
    radius = max(float(np.linalg.norm(upper_corner - lower_corner)) / 2, _MIN_RADIUS)
    distance = float(
        np.clip(max_distance, _MIN_DISTANCE_IN_RADII * radius, _MAX_DISTANCE_IN_RADII * radius)
    )
    camera_positions = [
        centre + distance * compute_orbit_direction(*yaw_pitch) for yaw_pitch in angles
    ]
    half_size = np.array([width, height]) / 2
    max_normalized_offset = max(
        np.abs(
            Camera.from_look_at(centre, position, width, height, 1).project(points)[0] / half_size
            - 1
        ).max()
        for position in camera_positions
    )
    focal_length = zoom / max(FRAME_MARGIN * float(max_normalized_offset), 1e-6)
    return [
        Camera.from_look_at(centre, position, width, height, focal_length)
        for position in camera_positions
    ]


def build_foreground_orbit_cameras(
    points: np.ndarray,
    angles: Iterable[tuple[float, float]],
    width: int,
    height: int,
    zoom: float = 1.0,
) -> list[Camera]:
    """Return cameras as `build_orbit_cameras` does, framing only the foreground of `points`.

    In a scan with sky, ground or walls, the cameras stay nearer than those obstacles.
    """
    if (sphere := find_foreground(points)) is None:
        return build_orbit_cameras(points, angles, width, height, zoom)
    angles, is_foreground = list(angles), sphere.contains_points(points)
    stride = max(1, len(points) // _OBSTACLE_SAMPLE_COUNT)
    offsets = points[~is_foreground][::stride] - sphere.centre
    squared_distances = np.square(offsets).sum(1)
    tolerated_count = int(_MAX_OCCLUDER_FRACTION * is_foreground.sum() / stride)
    obstacle_distance = np.inf
    for yaw, pitch in angles:
        depths = offsets @ compute_orbit_direction(yaw, pitch)
        is_on_axis = squared_distances - depths**2 < (_SIGHT_LINE_RADIUS * sphere.radius) ** 2
        obstacles = np.sort(depths[is_on_axis & (depths > 0)])[tolerated_count:]
        obstacle_distance = obstacles.min(initial=obstacle_distance)
    max_distance = _WALL_CLEARANCE * float(obstacle_distance)
    return build_orbit_cameras(points[is_foreground], angles, width, height, zoom, max_distance)


def compute_orbit_angles(
    frame_count: int, pitch: float = 5.0, start: float = 0.0, sweep: float = 360.0
) -> list[tuple[float, float]]:
    """Return `frame_count` (yaw, pitch) pairs in degrees, from yaw `start` through `sweep`.

    A full circle omits its endpoint, so that the video loops.
    """
    yaws = np.linspace(start, start + sweep, frame_count, endpoint=abs(sweep) < 360)
    return [(float(yaw), pitch) for yaw in yaws]


def compute_orbit_direction(yaw: float, pitch: float) -> np.ndarray:
    """Return the (3,) unit vector from the person to a camera at `yaw` and `pitch` in degrees."""
    yaw, pitch = np.radians([yaw, pitch])
    return np.array([np.sin(yaw) * np.cos(pitch), -np.sin(pitch), -np.cos(yaw) * np.cos(pitch)])
