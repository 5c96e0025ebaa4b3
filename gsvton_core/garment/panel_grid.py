"""The pattern coordinates at which the pixels of a panel are sampled."""

import numpy as np
from scipy import ndimage

from ..imaging.masks import erode_mask
from ..imaging.resample import resize_image
from .pattern_image import PatternImage

_MAX_PIXELS_PER_CM, _MIN_PIXELS_PER_CM = 8.0, 4.0  # Gaussians on a print are 1.5 mm apart
_MAX_EDGE_OFFSET = 6.0  # cm; a larger step in a hem is part of the design
_EDGE_SEARCH_STEP = 0.25  # cm
_EDGE_WINDOW = 8.0  # cm over which the edge's position is smoothed
_STRIPE_STRIDE = 2  # panel pixels per sample of the stripes' direction
_STRIPE_SIGMA = 2.0  # cm over which that direction is averaged
_MIN_STRIPE_ENERGY, _MAX_STRIPE_SLOPE = 1e-4, 0.6  # squared colour per sample; rows per column
EDGE_BLEND_LENGTH = 15.0  # cm from an end, over which rows bend to follow it


def get_panel_density(source: PatternImage) -> float:
    """Return the pixels per centimetre of the panels that are cut from `source`."""
    return float(np.clip(source.placement.pixels_per_cm, _MIN_PIXELS_PER_CM, _MAX_PIXELS_PER_CM))


def make_axis(start: float, stop: float, pixels_per_cm: float) -> np.ndarray:
    """Return the float32 centres of the pixels from `start` to about `stop`, in centimetres."""
    count = max(2, round((stop - start) * pixels_per_cm))
    return (start + (np.arange(count, dtype=np.float32) + 0.5) / pixels_per_cm).astype(np.float32)


def make_centred_axis(half_width: float, pixels_per_cm: float) -> np.ndarray:
    """Return `make_axis` for about `half_width` on each side, exactly centred on zero."""
    half_width = max(1, round(half_width * pixels_per_cm)) / pixels_per_cm
    return make_axis(-half_width, half_width, pixels_per_cm)


def follow_edge(points: np.ndarray, source: PatternImage, row_index: int) -> np.ndarray:
    """Return the grid `points` (H, W), bent so that row `row_index` lies on the cloth's edge.

    `row_index` is 0 or -1. A curved hem or a sagging waistband thus becomes a straight band.
    """
    end = points[row_index]
    outward = end - points[1 if row_index == 0 else -2]
    outward /= np.abs(outward) + 1e-9
    offsets = np.arange(-_MAX_EDGE_OFFSET, _MAX_EDGE_OFFSET, _EDGE_SEARCH_STEP)
    is_cloth = source.sample_mask(end + offsets[:, None] * outward)
    has_edge = is_cloth[0] & ~is_cloth[-1]
    if not has_edge.any():
        return points
    columns = np.arange(len(end))
    shifts = np.interp(columns, columns[has_edge], offsets[is_cloth.argmin(0) - 1][has_edge])
    window = max(1, round(_EDGE_WINDOW / (np.abs(np.diff(end)).mean() + 1e-3)))
    shifts = ndimage.median_filter(shifts, min(window, len(end)), mode="nearest")
    shifts = ndimage.gaussian_filter1d(shifts, min(window, len(end)) / 4, mode="nearest")
    distances = np.abs(points[:, len(end) // 2] - end[len(end) // 2])
    weights = (1 - distances / min(EDGE_BLEND_LENGTH, distances.max())).clip(0)
    return points + (weights[:, None] * (shifts * outward)).astype(points.dtype)


def follow_stripes(points: np.ndarray, source: PatternImage) -> np.ndarray:
    """Return the grid `points` (H, W), with its rows bent to run along the cloth's stripes."""
    coarse = points[::_STRIPE_STRIDE, ::_STRIPE_STRIDE]
    spacing = float(np.abs(coarse[0, -1] - coarse[0, 0])) / max(coarse.shape[1] - 1, 1) + 1e-3
    if min(coarse.shape) < 3:
        return points
    image, is_cloth = source.sample(coarse, 1 / spacing)
    y_gradient, x_gradient = np.gradient(image, axis=(0, 1)) * erode_mask(is_cloth, 1)[..., None]
    products, energy = (
        ndimage.gaussian_filter((gradient * y_gradient).sum(-1), _STRIPE_SIGMA / spacing)
        for gradient in (x_gradient, y_gradient)
    )
    slopes = (-products / (energy + _MIN_STRIPE_ENERGY)).clip(-_MAX_STRIPE_SLOPE, _MAX_STRIPE_SLOPE)
    rows, centre = np.arange(len(coarse), dtype=np.float32), coarse.shape[1] // 2
    shifts = np.zeros(coarse.shape, np.float32)
    for step, stop in (1, coarse.shape[1]), (-1, -1):
        for column in range(centre + step, stop, step):
            previous = shifts[:, column - step]
            shifts[:, column] = previous + step * np.interp(
                rows + previous, rows, slopes[:, column]
            )
    return points + np.gradient(points, axis=0) * _STRIPE_STRIDE * resize_image(
        shifts, *points.shape[::-1]
    )
