"""Robust triangulation of one 3D point from 2D observations that include outliers."""

from collections.abc import Sequence

import numpy as np

from ..scene.camera import Camera
from ..scene.similarity import normalize_vectors

_RANSAC_TRIALS = 128  # random pairs of rays
_REFINEMENT_ITERATIONS = 8  # of iteratively reweighted least squares
_ERROR_SCALE = 2  # Geman-McClure weights fall to a quarter at 1 / this, in tolerances


def triangulate_point(
    cameras: Sequence[Camera], pixel_coords: np.ndarray, weights: np.ndarray, tolerances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the point (3,), and each observation's error (V,) divided by `tolerances`.

    `pixel_coords` is (V, 2), one row for each of `cameras`. `weights` and `tolerances` (pixels) are
    (V,).
    """
    origins = np.array([camera.position for camera in cameras])
    ray_points = [
        camera.unproject(xy[None], np.ones(1))[0]
        for camera, xy in zip(cameras, pixel_coords, strict=True)
    ]
    rays = normalize_vectors(np.array(ray_points) - origins)
    angular_tolerances = tolerances / np.array([camera.fx for camera in cameras])
    # Each matrix projects onto the plane perpendicular to its ray.
    projectors = np.eye(3) - rays[:, :, None] * rays[:, None, :]
    projected_origins = np.einsum("vij,vj->vi", projectors, origins)

    def intersect_rays(ray_weights: np.ndarray) -> np.ndarray:
        """Return the least-squares intersection (N, 3) for each row of `ray_weights` (N, V)."""
        matrices = np.linalg.pinv(np.einsum("nv,vij->nij", ray_weights, projectors))
        return np.einsum("nij,nj->ni", matrices, ray_weights @ projected_origins)

    def compute_errors(points: np.ndarray) -> np.ndarray:
        return (
            np.linalg.norm(normalize_vectors(points[:, None] - origins) - rays, axis=-1)
            / angular_tolerances
        )

    pairs = np.random.default_rng(0).integers(len(rays), size=(_RANSAC_TRIALS, 2))
    hypotheses = intersect_rays(np.eye(len(rays))[pairs].sum(1))
    estimate = hypotheses[[(np.minimum(compute_errors(hypotheses), 1) @ weights).argmin()]]
    for _ in range(_REFINEMENT_ITERATIONS):
        estimate = intersect_rays(
            weights / (1 + (_ERROR_SCALE * compute_errors(estimate)) ** 2) ** 2
        )
    return estimate[0], compute_errors(estimate)[0]
