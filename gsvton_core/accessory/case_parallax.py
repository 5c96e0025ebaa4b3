"""Removes the parallax that remains after the dial of an obliquely viewed watch is rectified.

The dial is above the strap, so the strap is displaced toward the camera. The case's side wall
shows there too, and makes one pair of lugs look longer than the other.
"""

import numpy as np
from scipy import ndimage

from ..imaging.resample import make_pixel_grid, sample_image

# In dial radii from the centre.
_MIN_STRAP_DISTANCE, _MAX_STRAP_DISTANCE = 1.8, 4.5  # the rows that give the strap's centreline
_MIN_LUG_END = 1.05  # keeps the row mapping monotonic
_BEZEL_WIDTH = 0.08  # over which the copied lugs fade in
_EDGE_SIGMA = 0.07  # smooths the outline, which the two sides' notches both cut into
_CROWN_LENGTH = 0.5  # shorter protrusions are removed, or the crown would show on both sides
_MIN_STRAP_ROW_COUNT = 4  # on each side; fewer do not determine the centreline
_COPY_PER_LUG_END = 1.15  # the copied lugs include the start of their strap
_LUG_PER_STRAP_WIDTH = 1.25  # a wider row belongs to the case


def remove_case_parallax(image: np.ndarray, dial_radius: float) -> np.ndarray:
    """Return the float RGBA `image`, which is centred on its dial, with a symmetric case.

    `dial_radius` is in pixels. A watch that shows too little strap is returned unchanged.
    """
    mask, half_size = image[..., 3] > 0.5, np.array(image.shape[1::-1]) / 2
    x, y = np.moveaxis(make_pixel_grid(mask.shape) - half_size, -1, 0)
    rows, widths = y[:, 0], mask.sum(1)
    distances = np.abs(rows) / dial_radius
    is_strap = (distances > _MIN_STRAP_DISTANCE) & (distances < _MAX_STRAP_DISTANCE) & (widths > 0)
    if min(is_strap[rows < 0].sum(), is_strap[rows > 0].sum()) < _MIN_STRAP_ROW_COUNT:
        return image
    centres = (mask * x).sum(1) / widths.clip(1)
    slope, offset = np.polyfit(rows[is_strap], centres[is_strap], 1)
    is_case = widths > _LUG_PER_STRAP_WIDTH * np.median(widths[is_strap])
    top, bottom = (
        max(float(half.argmin()), _MIN_LUG_END * dial_radius)
        for half in (is_case[rows < 0][::-1], is_case[rows > 0])
    )
    lug_end = (top + bottom) / 2
    knots = [-lug_end, -dial_radius, dial_radius, lug_end]
    source_x = x + slope * y + np.interp(y, knots, [offset, 0, 0, offset])
    source_y = y - slope * x + np.interp(y, knots, [lug_end - top, 0, 0, bottom - lug_end])
    result = sample_image(image, source_x + half_size[0], source_y + half_size[1], "bicubic")
    result[(source_y < rows[0]) | (source_y > rows[-1]), 3] = 0
    # The bezel hides most of the far lugs, so the near ones replace them.
    is_far_lug = (np.sign(top - bottom) * y > 0) & (np.abs(y) < _COPY_PER_LUG_END * lug_end)
    weights = is_far_lug * ((np.hypot(x, y) / dial_radius - 1) / _BEZEL_WIDTH).clip(0, 1)
    result += weights[..., None] * (result[::-1] - result)
    # The side wall has no counterpart across the centreline.
    half_widths = np.minimum(result[..., 3], result[:, ::-1, 3]).sum(1) / 2
    half_widths = ndimage.grey_opening(half_widths, round(_CROWN_LENGTH * dial_radius) | 1)
    half_widths = np.minimum(
        half_widths, ndimage.gaussian_filter1d(half_widths, _EDGE_SIGMA * dial_radius) - 0.5
    )
    result[..., 3] *= (half_widths[:, None] + 0.5 - np.abs(x)).clip(0, 1)
    return result.clip(0, 1, out=result)
