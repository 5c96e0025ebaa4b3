"""Thin-plate splines, which map output coordinates to coordinates in the product image."""

from functools import lru_cache

import numpy as np
import torch
from scipy.interpolate import RBFInterpolator
from torch import Tensor

CONTROLS_PER_SIDE = 5


def interpolate_spline(sources: np.ndarray, targets: np.ndarray, coords: np.ndarray) -> np.ndarray:
    """Return (H, W, C) values at `coords` (H, W, 2).

    The spline interpolates `targets` (K, C) at the control points `sources` (K, 2).
    """
    spline = RBFInterpolator(sources, targets, kernel="thin_plate_spline")
    return spline(coords.reshape(-1, 2)).reshape(*coords.shape[:2], -1)


def compute_spline_grid(theta: Tensor, height: int, width: int, span: float) -> Tensor:
    """Return the (N, height, width, 2) sampling grid for the GMM's output `theta`.

    `theta` (N, 50) holds every control point's x offset, then every y offset. With zero offsets,
    the grid covers [-span, span].
    """
    coords, weights = (
        torch.from_numpy(array).to(theta) for array in _compute_spline_basis(height, width, span)
    )
    return coords + torch.einsum("hwk,nck->nhwc", weights, theta.unflatten(1, (2, -1)))


@lru_cache(2)
def _compute_spline_basis(height: int, width: int, span: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the identity grid (height, width, 2) and the control weights (height, width, K).

    The grid covers -`span` to `span`. A spline is linear in the offsets of its K control points, so
    the weights can be cached.
    """
    control_coords, y, x = (
        np.linspace(-span, span, count) for count in (CONTROLS_PER_SIDE, height, width)
    )
    control_points = np.dstack(np.meshgrid(control_coords, control_coords, indexing="ij")).reshape(
        -1, 2
    )
    coords = np.dstack(np.meshgrid(x, y))
    weights = interpolate_spline(control_points, np.eye(len(control_points)), coords)
    return coords.astype(np.float32), weights.astype(np.float32)


def compute_grid_irregularity(grid: Tensor) -> Tensor:
    """Return CP-VTON+'s scalar regulariser of `grid` (N, H, W, 2).

    It is the mean difference between neighbouring grid spacings, and 0 for an affine warp.
    """
    x_differences = grid[:, 1:-1, :, 0].diff(dim=2).abs().diff(dim=2)
    y_differences = grid[:, :, 1:-1, 1].diff(dim=1).abs().diff(dim=1)
    return (x_differences.abs().sum() + y_differences.abs().sum()) / grid[..., 0].numel()
