"""Recovers concavities by multi-view stereo.

Silhouettes do not show concavities, and gradient descent converges to them slowly.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ..imaging.resample import sample_image, to_float32
from ..render import render_depth
from ..runtime import Runtime, track_progress
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat
from .training_target import Target, subsample_evenly

CANDIDATE_DEPTHS = np.arange(0, 0.072, 0.003, dtype=np.float32)  # metres inwards along the normal
_MAX_VIEWS = 48  # bounds the run time
# Cosine between the normal and the direction to the camera; excludes grazing views.
_MIN_FACING_COSINE = 0.55
_OCCLUSION_TOLERANCE = 0.03  # metres behind the rendered depth at which a surfel is occluded
_NEIGHBOUR_COUNT = 24  # surfels over which the cost and the depth are aggregated
_MAX_COLOUR_STD = 0.08  # colour units (0 to 1); more indicates occlusion and is uninformative
_DEPTH_PENALTY = 0.25  # relative increase of the cost at the largest depth
_NOISE_FLOOR = 0.003  # colour units, added to the cost so that the penalty acts on uniform colour


def refine_surface_positions(
    hull: Splat,
    normals: np.ndarray,
    valid_depth_mask: np.ndarray,
    targets: Sequence[Target],
    runtime: Runtime,
) -> np.ndarray:
    """Return `hull` positions (N, 3), moved against `normals` to the most photo-consistent depth.

    `valid_depth_mask` (N, len(CANDIDATE_DEPTHS)) marks the depths permitted for each surfel.
    """
    points = hull.positions.numpy()
    candidate_points = points[:, None] - CANDIDATE_DEPTHS[:, None] * normals[:, None]
    sums, squared_sums = np.zeros((2, *candidate_points.shape), np.float32)
    view_counts = np.zeros(len(points), np.float32)
    for target in track_progress(subsample_evenly(targets, _MAX_VIEWS), "Finding hollows", runtime):
        rows = np.nonzero(_find_visible_surfels(hull, normals, target))[0]
        if len(rows):
            pixels, _ = target.camera.project(candidate_points[rows].reshape(-1, 3))
            colours = sample_image(to_float32(target.photo), *pixels.T).reshape(len(rows), -1, 3)
            sums[rows] += colours
            squared_sums[rows] += colours * colours
            view_counts[rows] += 1
    divisors = view_counts.clip(1)[:, None, None]
    colour_std = np.sqrt((squared_sums / divisors - (sums / divisors) ** 2).mean(-1).clip(0)).clip(
        max=_MAX_COLOUR_STD
    )

    # A single point is photo-consistent at many depths by chance; a neighbourhood is not.
    neighbours = KDTree(points).query(points, _NEIGHBOUR_COUNT, workers=-1)[1]
    cost = (colour_std[neighbours].mean(1) + _NOISE_FLOOR) * (
        1 + _DEPTH_PENALTY * CANDIDATE_DEPTHS / CANDIDATE_DEPTHS[-1]
    )
    best_depths = CANDIDATE_DEPTHS[np.where(valid_depth_mask, cost, np.inf).argmin(1)]
    return points - np.median(best_depths[neighbours], axis=1, keepdims=True) * normals


def _find_visible_surfels(hull: Splat, normals: np.ndarray, target: Target) -> np.ndarray:
    """Return a boolean mask (N,) of the `hull` surfels in view of `target` and facing its camera.

    Occluded surfels are excluded.
    """
    points, camera = hull.positions.numpy(), target.camera
    depth_map = render_depth(hull, camera)
    pixel_indices, depth, in_view = camera.project_to_indices(points)
    facing_cosine = (normalize_vectors(camera.position - points) * normals).sum(1)
    return (
        in_view
        & (facing_cosine > _MIN_FACING_COSINE)
        & (depth < depth_map.ravel()[pixel_indices] + _OCCLUSION_TOLERANCE)
    )
