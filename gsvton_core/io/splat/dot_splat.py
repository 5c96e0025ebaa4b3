"""Reads the .splat format of web viewers: 32 bytes per Gaussian, and no header."""

from pathlib import Path

import numpy as np
from scipy.special import logit

from ...storage.input_limits import check_limit
from .stored_splat import StoredSplat, convert_to_harmonics

_ROW_DTYPE = np.dtype(
    [("position", "<f4", 3), ("scales", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)]
)
_MAX_QUATERNION_NORM_ERROR = 0.05  # median deviation from 1; allows for 8-bit quantisation


def read_stored_dot_splat(path: Path) -> StoredSplat:
    """Return the Gaussians of the .splat file at `path`, with harmonics of degree 0."""
    gaussian_count, trailing_bytes = divmod(path.stat().st_size, _ROW_DTYPE.itemsize)
    check_limit(path.name, gaussian_count, "Gaussians")
    if trailing_bytes:
        raise ValueError("it is truncated within a row")
    rows = np.fromfile(path, _ROW_DTYPE)
    rgba, wxyz = rows["rgba"] / np.float32(255), rows["wxyz"] / np.float32(128) - 1
    # With no header, only this check distinguishes it from another file of that length.
    if (
        gaussian_count
        and np.median(np.abs(np.linalg.norm(wxyz, axis=1) - 1)) > _MAX_QUATERNION_NORM_ERROR
    ):
        raise ValueError("its rotations are not unit quaternions")
    harmonics = convert_to_harmonics(rgba[:, :3])
    return StoredSplat(rows["position"], np.log(rows["scales"]), wxyz, logit(rgba[:, 3]), harmonics)
