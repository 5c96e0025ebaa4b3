"""Morphology and connected components of boolean masks."""

import numpy as np
from scipy import ndimage


def dilate_mask(mask: np.ndarray, radius: float) -> np.ndarray:
    """Return `mask` dilated by a square kernel. `radius` is rounded to whole pixels."""
    return ndimage.maximum_filter(mask, 2 * round(radius) + 1)


def erode_mask(mask: np.ndarray, radius: float) -> np.ndarray:
    """Return `mask` eroded by a square kernel. `radius` is rounded to whole pixels."""
    return ndimage.minimum_filter(mask, 2 * round(radius) + 1)


def make_border_mask(shape: tuple[int, ...], thickness_fraction: float) -> np.ndarray:
    """Return a border mask for `shape` (H, W), `thickness_fraction` of the shorter side thick."""
    thickness = max(1, round(thickness_fraction * min(shape[:2])))
    mask = np.ones(shape[:2], bool)
    mask[thickness:-thickness, thickness:-thickness] = False
    return mask


def keep_largest_component(mask: np.ndarray) -> np.ndarray:
    """Return the largest connected component of `mask`, or `mask` itself if it is empty."""
    labels, component_count = ndimage.label(mask)
    return labels == 1 + np.bincount(labels.ravel())[1:].argmax() if component_count else mask


def remove_small_components(mask: np.ndarray, min_area: float) -> np.ndarray:
    """Return `mask` without its connected components of fewer than `min_area` pixels."""
    labels, _ = ndimage.label(mask)
    return mask & (np.bincount(labels.ravel()) >= min_area)[labels]


def compute_iou(first: np.ndarray, second: np.ndarray) -> float:
    """Return the intersection over union of masks `first` and `second`, or 0 if both are empty."""
    return float((first & second).sum() / max((first | second).sum(), 1))


def get_bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
    """Return the rows and columns that `mask` spans, plus `margin` pixels. Empty for no pixels."""
    rows, columns = (
        slice(max(indices[0] - margin, 0), indices[-1] + 1 + margin) if len(indices) else slice(0)
        for indices in (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    )
    return rows, columns


def fill_all_holes(mask: np.ndarray) -> np.ndarray:
    """Return `mask` with every region filled that does not reach the border."""
    # Several times faster than `ndimage.binary_fill_holes`, which dilates from the border.
    labels, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return labels[1:-1, 1:-1] != labels[0, 0]


def fill_unconfirmed_holes(mask: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return `mask` with its holes filled, except those that overlap a gap in `reference`."""
    labels, hole_count = ndimage.label(fill_all_holes(mask) & ~mask)
    is_confirmed = np.bincount(labels[~reference], minlength=hole_count + 1) > 0
    return mask | ((labels > 0) & ~is_confirmed[labels])
