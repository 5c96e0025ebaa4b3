"""Estimates the depth of the background in a photo from the capture's sparse points."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..imaging.resample import make_pixel_grid, resize_image
from ..scene.camera import Camera
from ..scene.skeleton import Skeleton

_MIN_BODY_DISTANCE = 0.12  # metres outside the skeleton's capsules; nearer points are the person's
_MIN_POINT_COUNT = 50  # in view; fewer do not describe a room
_GRID_SPACING = 16  # pixels between depth estimates
_NEIGHBOUR_COUNT = 15  # points in each median, which rejects mismatched ones
_SMOOTHING_SIGMA = 2  # grid cells


def select_background_points(points: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """Return the `points` (N, 3) that are not on the person of `skeleton`."""
    return points[skeleton.find_nearest_parts(points)[1] > _MIN_BODY_DISTANCE]


def estimate_background_depth(camera: Camera, points: np.ndarray) -> np.ndarray | None:
    """Return the depth (H, W) interpolated from `points`, or None if too few are in view."""
    pixel_coords, depths = camera.project(points[camera.project_to_indices(points)[2]])
    if len(depths) < _MIN_POINT_COUNT:
        return None
    shape = camera.height // _GRID_SPACING + 2, camera.width // _GRID_SPACING + 2
    grid_coords = make_pixel_grid(shape) * (camera.width / shape[1], camera.height / shape[0])
    neighbours = KDTree(pixel_coords).query(grid_coords, _NEIGHBOUR_COUNT)[1]
    disparity = ndimage.gaussian_filter(np.median(1 / depths[neighbours], -1), _SMOOTHING_SIGMA)
    return 1 / resize_image(disparity, camera.width, camera.height)
