"""Lens distortion as a coarse lookup table, so that one undistortion serves all camera models.

It imports nothing from the package, because the COLMAP child process loads it as a plain module.
"""

import numpy as np

TABLE_SIZE = 65  # grid points per axis


def compute_table_rays(
    width: int, height: int, fx: float, fy: float, cx: float, cy: float
) -> np.ndarray:
    """Return (TABLE_SIZE ** 2, 3) camera-space rays through a grid over the undistorted image."""
    x, y = np.meshgrid(np.linspace(0, width, TABLE_SIZE), np.linspace(0, height, TABLE_SIZE))
    return np.column_stack([((x - cx) / fx).ravel(), ((y - cy) / fy).ravel(), np.ones(x.size)])


def build_lens_table(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return the (TABLE_SIZE, TABLE_SIZE, 2) float32 lens table.

    `pixels` holds the distorted (x, y) projection of each ray of `compute_table_rays`. The table
    stores them as fractions of `width` and `height`.
    """
    return (pixels.reshape(TABLE_SIZE, TABLE_SIZE, 2) / (width, height)).astype(np.float32)
