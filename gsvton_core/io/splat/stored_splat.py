"""Gaussians in their file representation, with log scales and logit opacities."""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from ...errors import require_library
from ...scene.harmonics import COEFFICIENT_COUNTS, CONSTANT_BASIS
from ...scene.similarity import normalize_vectors
from ...scene.splat import Splat
from .splat_affine import apply_affine

MAX_STORED_DEGREE = 4  # of harmonics, in SPZ 4, SOG 3 and PLY
_LOG_SCALE_RANGE = -30.0, 20.0  # keeps scales finite and non-zero in float32
_OPACITY_RANGE = 1e-7, 1 - 1e-7  # keeps logits finite in float32
# A 2DGS surfel's thickness over its smaller radius: invisible, yet the covariance is invertible.
_SURFEL_THICKNESS_RATIO = 1e-3
_SORT_LEAF_SIZE = 32  # Gaussians per k-d tree leaf; well below a PLY chunk's 256 rows


class UnsupportedFormatError(Exception):
    """The file may be valid, but has a version or feature that is not implemented."""


def import_gsply() -> ModuleType:
    """Import and return the gsply module, or raise an error that names the missing library."""
    with require_library("gsply", "This splat format"):
        import gsply
    return gsply


class StoredSplat(NamedTuple):
    positions: np.ndarray
    log_scales: np.ndarray
    wxyz: np.ndarray
    logits: np.ndarray
    harmonics: np.ndarray
    notices: tuple[str, ...] = ()  # the reader's changes to the stored values
    to_ply_axes: np.ndarray | None = None  # 4 x 4; None if the file has PLY's axes

    @staticmethod
    def from_splat(splat: Splat) -> StoredSplat:
        """Return the file representation of `splat`, with finite log scales and logits."""
        positions, scales, wxyz, opacities, harmonics = (
            tensor.numpy() for tensor in splat.get_tensors().values()
        )
        log_scales = np.log(scales.clip(*np.exp(_LOG_SCALE_RANGE, dtype=np.float32)))
        logits = logit(opacities.clip(*_OPACITY_RANGE))
        return StoredSplat(positions, log_scales, wxyz, logits, harmonics)

    @staticmethod
    def from_gsply(data: Any) -> StoredSplat:
        higher_harmonics = [] if data.shN is None else [data.shN]
        harmonics = np.concatenate([data.sh0[:, None], *higher_harmonics], axis=1)
        return StoredSplat(data.means, data.scales, data.quats, data.opacities, harmonics)

    def to_gsply(self) -> Any:
        """Return these Gaussians as a gsply `GSData`."""
        arrays = *self[:4], self.harmonics[:, 0], self.harmonics[:, 1:]
        return import_gsply().GSData.from_arrays(*map(np.ascontiguousarray, arrays), format="ply")

    def truncate_harmonics(self) -> StoredSplat:
        """Return these Gaussians without degree 4, which the renderers do not evaluate."""
        if self.harmonics.shape[1] != (MAX_STORED_DEGREE + 1) ** 2:
            return self
        notice = f"read its harmonics of degree {MAX_STORED_DEGREE} up to degree 3."
        return self._replace(
            harmonics=self.harmonics[:, : COEFFICIENT_COUNTS[-1]], notices=(*self.notices, notice)
        )

    def to_splat(self) -> Splat:
        """Return a `Splat` with linear scales and opacities, in PLY's axes.

        Infinite opacities and scales occur in real files, so they are clamped. Gaussians with any
        other non-finite value are dropped.
        """
        scales = np.exp(self.log_scales.clip(*_LOG_SCALE_RANGE))
        arrays = (
            self.positions,
            scales,
            normalize_vectors(self.wxyz),
            expit(self.logits),
            self.harmonics,
        )
        is_finite = np.all(
            [np.isfinite(array).all(tuple(range(1, array.ndim))) for array in arrays], axis=0
        )
        splat = Splat.from_arrays(
            *(arrays if is_finite.all() else (array[is_finite] for array in arrays))
        )
        return splat if self.to_ply_axes is None else apply_affine(splat, self.to_ply_axes)


def compute_spatial_order(splat: Splat, leaf_size: int = _SORT_LEAF_SIZE) -> np.ndarray:
    """Return the indices of `splat` in k-d tree order, in which adjacent rows are neighbours."""
    return KDTree(splat.positions.numpy(), leafsize=leaf_size).indices.copy()


def convert_to_logits(opacities: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the logits of linear `opacities`, and a notice if any opacity exceeds 1.

    The opacities of merged Gaussians can exceed 1.
    """
    clamped_count = int((opacities > 1).sum())
    notices = (f"clamped {clamped_count:,} opacities above 1.",) if clamped_count else ()
    return logit(opacities.clip(0, 1)), notices


def convert_to_harmonics(colours: np.ndarray) -> np.ndarray:
    """Return degree 0 coefficients (N, 1, 3) of RGB `colours` (N, 3) from 0 to 1."""
    return (colours[:, None] - 0.5) / CONSTANT_BASIS


def flatten_log_scales(log_scales: np.ndarray) -> np.ndarray:
    """Return log scales (N, 3) of 2DGS surfels, from the first two columns of `log_scales`."""
    thickness = log_scales[:, :2].min(1) + np.float32(np.log(_SURFEL_THICKNESS_RATIO))
    return np.column_stack([log_scales[:, :2], thickness])


def insert_largest_component(smallest_three: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return unit quaternions (N, 4) from `smallest_three` (N, 3) and omitted `indices` (N,)."""
    is_largest = np.arange(4) == indices[:, None]
    quaternions = np.empty(is_largest.shape, np.float32)
    quaternions[~is_largest] = smallest_three.ravel()
    quaternions[is_largest] = np.sqrt((1 - np.square(smallest_three).sum(1)).clip(0))
    return quaternions
