"""Applies the affine transform that a splat file declares, including mirroring and shear."""

from dataclasses import replace

import numpy as np
import torch
from scipy.linalg import polar
from scipy.spatial.transform import Rotation

from ...scene.similarity import Similarity
from ...scene.splat import Splat

# A stretch this close to the identity is float32 rounding in a node's matrix.
_UNIFORM_SCALE_TOLERANCE = 1e-5


def apply_affine(splat: Splat, matrix: np.ndarray) -> Splat:
    """Return `splat` transformed by the invertible 4 x 4 `matrix`.

    Harmonics are transformed only by the orthogonal factor of `matrix`.
    """
    linear = matrix[:3, :3]
    if np.linalg.det(linear) < 0:
        splat, linear = _reflect_through_origin(splat), -linear
    scale = float(np.cbrt(np.linalg.det(linear)))
    rotation, stretch = polar(linear / scale)
    if not np.allclose(stretch, np.eye(3), rtol=0, atol=_UNIFORM_SCALE_TOLERANCE):
        splat = _apply_stretch(splat, stretch)
    return splat.apply_transform(Similarity(rotation, matrix[:3, 3], scale))


def _reflect_through_origin(splat: Splat) -> Splat:
    """Return `splat` with negated positions and odd-degree harmonics, and the same covariances."""
    degrees = torch.arange(splat.harmonics.shape[1]).sqrt().floor()
    signs = (1 - 2 * (degrees % 2))[:, None]
    return replace(splat, positions=-splat.positions, harmonics=splat.harmonics * signs)


def _apply_stretch(splat: Splat, stretch: np.ndarray) -> Splat:
    rotations = Rotation.from_quat(splat.wxyz.numpy(), scalar_first=True).as_matrix()
    axes, scales, _ = np.linalg.svd(stretch @ (rotations * splat.scales.numpy()[:, None]))
    axes *= np.sign(np.linalg.det(axes))[:, None, None]
    return Splat.from_arrays(
        splat.positions.numpy() @ stretch.T,
        scales,
        Rotation.from_matrix(axes).as_quat(scalar_first=True),
        splat.opacities.numpy(),
        splat.harmonics.numpy(),
    )
