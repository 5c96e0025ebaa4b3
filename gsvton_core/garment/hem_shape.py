"""Measures a shirt-tail or asymmetric hem from the cut-out. Lengths are in centimetres."""

import numpy as np
from scipy import ndimage

from .layout import Layout

HEM_FRACTIONS = np.linspace(-1, 1, 33)  # of the half width, from the photo's left to its right
_MAX_MEASURED_FRACTION = 0.9  # nearer the side seam, a column meets the seam instead of the hem
_MAX_RISE_FRACTION = 0.2  # of the length; a higher edge is a slit, or a fault of the cut-out
_SEARCH_STEP = 0.25
_MEDIAN_SIZE, _SIGMA = 7, 1.5  # in samples; they remove a tie, a pleat or a scallop
_PERSPECTIVE_SAG = 2.0  # of a level hem's centre below its ends, seen from the height of the chest
_MIN_RISE = 2.5  # a level hem that is laid out by hand varies by less


def measure_hem_rises(layout: Layout) -> np.ndarray:
    """Return the height of the worn hem above its lowest point, at each of `HEM_FRACTIONS`."""
    *_, hip, corner = layout.outline.side_seam
    hem_level = layout.values["length"]
    x = corner.real * HEM_FRACTIONS.clip(-_MAX_MEASURED_FRACTION, _MAX_MEASURED_FRACTION)
    heights = np.arange(-_PERSPECTIVE_SAG, _MAX_RISE_FRACTION * hem_level, _SEARCH_STEP)
    is_cloth = layout.source.sample_mask(x + 1j * (hem_level - heights[:, None]))
    has_cloth = is_cloth.any(0)
    if not has_cloth.any():
        return np.zeros_like(x)
    rises = np.interp(x, x[has_cloth], heights[is_cloth.argmax(0)][has_cloth])
    rises = ndimage.median_filter(rises, _MEDIAN_SIZE, mode="nearest")
    # A flared skirt is a cone, whose level hem is an arc when it is laid flat.
    flare_angle = max(float(np.angle(1j * (corner - hip).conjugate())), 0)
    sag = _PERSPECTIVE_SAG + corner.real * np.tan(flare_angle / 2)
    measured_sag = (rises[0] + rises[-1]) / 2 - rises[len(rises) // 2]
    rises -= np.clip(measured_sag, 0, sag) * np.square(x / x[-1])
    rises = ndimage.gaussian_filter1d(rises, _SIGMA, mode="nearest")
    return (rises - rises.min()) * (np.ptp(rises) > _MIN_RISE)
