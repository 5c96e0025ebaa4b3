"""Separates the person in an upright splat from the background and floaters."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.voxel_grid import VoxelGrid

# Lengths are in metres. Distances from the body are measured outside the skeleton's capsules.
_MAX_BODY_DISTANCE = 0.45  # allows for a wide skirt or a held object
_MAX_GAUSSIAN_SCALE = 0.12  # standard deviation; a larger Gaussian is background
_VOXEL_SIZE = 0.015  # resolution of the connectivity test
_GRID_PADDING = 0.15  # beyond the maximum body distance, for the capsules' radii
_MIN_CONNECTING_OPACITY = 0.15  # fainter Gaussians do not connect others to the body
_MAX_SEED_DISTANCE = 0.02  # Gaussians this near the body seed the flood fill
_MIN_CONNECTED_OCCUPANCY = 0.1  # trilinear, 0 to 1; includes points beside a connected voxel

_MIN_PLANE_DISTANCE, _MAX_PLANE_DISTANCE = 0.25, 1.2  # from the body; where planes are sought
_MIN_PLANE_OPACITY = 0.2  # fainter Gaussians are not used to fit planes
_PLANE_THICKNESS = 0.012  # the inlier distance from a plane
# Soles touch the floor, so within the contact distance of the body only Gaussians below the contact
# height are removed.
_CONTACT_DISTANCE, _CONTACT_HEIGHT = 0.01, -0.002
_PLANE_CELL_SIZE = 0.04  # one point is kept per cell, so that inlier counts measure area
_MIN_PLANE_AREA = 0.25  # square metres; a smaller plane is not a floor or wall
_MAX_PLANE_COUNT = 4
_RANSAC_TRIALS = 400  # per plane
_MAX_JOINT_PENETRATION = 0.04  # a plane with a joint further behind it intersects the person


def find_person_gaussians(splat: Splat, skeleton: Skeleton) -> np.ndarray:
    """Return a mask (N,) of the Gaussians of `splat` connected to the body of `skeleton`.

    The floor and walls are excluded.
    """
    positions, opacities = splat.positions.numpy(), splat.opacities.numpy()
    distance = skeleton.find_nearest_parts(positions)[1]
    is_person = (distance < _MAX_BODY_DISTANCE) & (
        splat.scales.numpy().max(1) < _MAX_GAUSSIAN_SCALE
    )
    surrounding_points = positions[
        (distance > _MIN_PLANE_DISTANCE)
        & (distance < _MAX_PLANE_DISTANCE)
        & (opacities > _MIN_PLANE_OPACITY)
    ]
    for normal, offset in _detect_planes(surrounding_points, skeleton):
        is_person &= positions @ normal - offset > np.where(
            distance < _CONTACT_DISTANCE, _CONTACT_HEIGHT, _PLANE_THICKNESS
        )
    grid = VoxelGrid.from_points(skeleton.joints, _MAX_BODY_DISTANCE + _GRID_PADDING, _VOXEL_SIZE)
    occupied_voxels = ndimage.maximum_filter(
        grid.compute_occupancy(positions[is_person & (opacities > _MIN_CONNECTING_OPACITY)]), 2
    )
    seed_voxels = grid.compute_occupancy(positions[is_person & (distance < _MAX_SEED_DISTANCE)])
    connected_voxels = ndimage.binary_propagation(
        seed_voxels, np.ones((3, 3, 3)), occupied_voxels | seed_voxels
    )
    is_person[is_person] = (
        grid.sample_field(ndimage.maximum_filter(connected_voxels, 3), positions[is_person])
        > _MIN_CONNECTED_OCCUPANCY
    )
    return is_person


def _detect_planes(points: np.ndarray, skeleton: Skeleton) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the floor and walls in `points`, as (normal, offset) with `normal @ p = offset`.

    The planes are fitted by RANSAC. Each unit normal points towards `skeleton`.
    """
    rng = np.random.default_rng(0)
    points = points[
        np.unique((points // _PLANE_CELL_SIZE).astype(int), axis=0, return_index=True)[1]
    ]
    joints = skeleton.joints[skeleton.seen]
    for _ in range(_MAX_PLANE_COUNT):
        if len(points) * _PLANE_CELL_SIZE**2 < _MIN_PLANE_AREA:
            return
        a, b, c = points[rng.integers(len(points), size=(3, _RANSAC_TRIALS))]
        normals = normalize_vectors(np.cross(b - a, c - a))
        on_plane = np.abs(points @ normals.T - (a * normals).sum(1)) < _PLANE_THICKNESS
        is_inlier = on_plane[:, (on_plane.sum(0) * normals.any(1)).argmax()]
        if is_inlier.sum() * _PLANE_CELL_SIZE**2 < _MIN_PLANE_AREA:
            return
        centre = points[is_inlier].mean(0)
        normal = np.linalg.eigh(np.cov(points[is_inlier].T))[1][:, 0]
        normal *= np.sign((joints.mean(0) - centre) @ normal)
        if ((joints - centre) @ normal).min() > -_MAX_JOINT_PENETRATION:
            yield normal, float(centre @ normal)
        points = points[np.abs((points - centre) @ normal) > 2 * _PLANE_THICKNESS]
