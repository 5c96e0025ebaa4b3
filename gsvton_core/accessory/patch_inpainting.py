"""Inpaints a hole with overlapping patches from its surroundings (Wexler et al., 2007)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..imaging.resample import inpaint_push_pull

# Lengths are in cells, the pixels of the reduced image in which patches are matched.
_PATCH_SIZE, _TARGET_STRIDE = 7, 2
SOURCE_DISTANCE = 20  # from the hole; a caller's image should extend this far
_MAX_SOURCE_COUNT = 4000  # bounds the cost of the exhaustive search
_DISTANCE_COST = 2e-6  # squared RGB per squared cell; a nearby patch has the same lighting
# By iteration: the weight of an estimated cell, which is raised to the power of its depth.
_CONFIDENCES = 0.05, 0.2, 0.4, 0.6, 0.8
_VOTE_SIGMA = 0.3  # of the patch size; a patch counts most at its centre, which keeps texture


def inpaint_from_patches(
    image: np.ndarray, hole: np.ndarray, guide: np.ndarray, cell_size: int
) -> np.ndarray:
    """Return the float RGB `image` with the boolean mask `hole` filled.

    `guide` (H, W) is known in the hole too, and is matched like a colour channel. Patches are
    matched on cells of `cell_size` pixels, and copied at full resolution.
    """
    height, width = hole.shape
    padding = [(0, max(-side % cell_size, _PATCH_SIZE * cell_size - side)) for side in hole.shape]
    result = np.pad(inpaint_push_pull(image, ~hole), [*padding, (0, 0)], "edge")
    hole, guide = np.pad(hole, padding, "edge"), np.pad(guide, padding, "edge")

    def reduce_image(values: np.ndarray) -> np.ndarray:
        shape = len(values) // cell_size, cell_size, -1, cell_size, np.atleast_3d(values).shape[2]
        return values.reshape(shape).mean((1, 3), dtype=np.float32)

    is_unknown = reduce_image(hole)[..., 0] > 0
    sources, targets = _list_patches(is_unknown)
    if not len(sources):
        return result[:height, :width]
    cells = reduce_image(np.dstack([result, guide]))
    source_patches = _extract_patches(cells, sources)
    source_terms = np.hstack(
        [np.square(source_patches).sum(1), -2 * source_patches.reshape(len(sources), -1)]
    )
    distance_costs = np.float32(_DISTANCE_COST) * (
        np.square(sources).sum(1) - 2 * targets @ sources.T
    ).astype(np.float32)
    depths = ndimage.distance_transform_edt(is_unknown).astype(np.float32)[..., None]
    for confidence in _CONFIDENCES:
        target_depths = _extract_patches(depths, targets)
        weights = confidence ** (target_depths - target_depths.min(2, keepdims=True))
        weights /= weights.sum(2, keepdims=True)
        weighted = weights * _extract_patches(cells, targets)
        # The weighted squared distance, without the terms that are equal for all sources.
        costs = np.hstack([weights[:, 0], weighted.reshape(len(targets), -1)]) @ source_terms.T
        matches = sources[(costs + distance_costs).argmin(1)]
        cells[is_unknown, :3] = _blend_patches(cells[..., :3], matches, targets, 1)[is_unknown]
    result[hole] = _blend_patches(result, matches, targets, cell_size)[hole]
    return result[:height, :width]


def _list_patches(is_unknown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the top left cells (N, 2) of known patches, and of patches that cover the hole."""
    is_target = sliding_window_view(is_unknown, (_PATCH_SIZE,) * 2).any((2, 3))
    distances = ndimage.distance_transform_edt(~is_target)
    sources = np.argwhere(~is_target & (distances < SOURCE_DISTANCE))
    if len(sources) > _MAX_SOURCE_COUNT:
        sources = np.random.default_rng(0).choice(sources, _MAX_SOURCE_COUNT, replace=False)
    targets = np.argwhere(is_target)
    is_on_grid = (targets % _TARGET_STRIDE == 0) | (targets == np.subtract(is_target.shape, 1))
    return sources, targets[is_on_grid.all(1)]


def _extract_patches(cells: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return the patches (N, C, K) of `cells` (H, W, C) whose top left cells are `corners`."""
    windows = sliding_window_view(cells, (_PATCH_SIZE,) * 2, (0, 1))
    return windows[tuple(corners.T)].reshape(len(corners), cells.shape[2], -1)


def _blend_patches(
    image: np.ndarray, sources: np.ndarray, targets: np.ndarray, cell_size: int
) -> np.ndarray:
    """Return the weighted mean of the patches of `image` at `sources`, moved to `targets`."""
    size = _PATCH_SIZE * cell_size
    profile = np.exp(-np.square((np.arange(size) + 0.5) / size - 0.5) / (2 * _VOTE_SIGMA**2))
    kernel = np.outer(profile, profile).astype(np.float32)[..., None]
    homogeneous = np.dstack([image, np.ones_like(image[..., 0])])
    sums = np.zeros_like(homogeneous)
    for (row, column), (y, x) in zip(cell_size * sources, cell_size * targets, strict=True):
        sums[y : y + size, x : x + size] += (
            kernel * homogeneous[row : row + size, column : column + size]
        )
    return sums[..., :3] / sums[..., 3:].clip(1e-6)
