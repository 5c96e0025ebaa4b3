"""Finds the front hem of a top whose longer back shows below it. Lengths are in centimetres."""

import numpy as np

from ..imaging.colour import LUMA_WEIGHTS
from .fabric_analysis import LOG_OFFSET
from .layout import Layout

_PIXELS_PER_CM = 3.0  # averages out a weave
_LEVEL_STEP = 0.4
_HEIGHT_RANGE = 2.5, 14.0  # of the front hem above the back's, on the centre line
_SAGS = np.linspace(-1, 7, 9)  # of the front hem's centre below its ends
_COLUMN_FRACTIONS = np.linspace(-0.7, 0.7, 21)  # of the half width
_EDGE_OFFSET = 0.6  # on each side of a candidate hem, at which the luminance is compared
_MIN_STEP = 0.06  # log luminance, by which the inside of the back is darker
_STEP_QUANTILE = 0.3  # of the steps along the hem, since a print reverses some
_MAX_STEP = 0.45  # log luminance; a darker strip is a band in another dye
_MIN_HEM_DROP = 3.5  # of the outline's centre below its corners; a straight strip is a band
_MIN_STRIPE_RATIO = 2  # of the hem's step over any step that is above the range


def find_inside_of_back(layout: Layout, points: np.ndarray) -> np.ndarray:
    """Return which of the complex pattern `points` are below the front hem."""
    hem_level, half_width = layout.values["length"], layout.outline.side_seam[-1].real
    if layout.cut.garment_type.has_legs or layout.values["hem_drop"] < _MIN_HEM_DROP:
        return np.zeros(points.shape, bool)
    x = half_width * _COLUMN_FRACTIONS
    heights = np.arange(_HEIGHT_RANGE[0], 2 * _HEIGHT_RANGE[1], _LEVEL_STEP)
    y = hem_level - heights[:, None, None] - _SAGS[:, None] * _COLUMN_FRACTIONS**2
    offsets = np.array([-_EDGE_OFFSET, _EDGE_OFFSET])[:, None, None, None]
    colours, is_cloth = layout.source.sample(x + 1j * (y + offsets), _PIXELS_PER_CM)
    above, below = np.log(colours @ LUMA_WEIGHTS + LOG_OFFSET)
    steps = np.quantile((above - below) * is_cloth.all(0), _STEP_QUANTILE, axis=-1)
    is_in_range = heights < _HEIGHT_RANGE[1]
    row, sag_index = np.unravel_index(steps[is_in_range].argmax(), steps[is_in_range].shape)
    min_step = max(_MIN_STEP, _MIN_STRIPE_RATIO * steps[~is_in_range].max())
    edge_y = hem_level - heights[row] - _SAGS[sag_index] * (points.real / half_width) ** 2
    return (points.imag > edge_y - 2 * _EDGE_OFFSET) & (
        min_step < steps[row, sag_index] < _MAX_STEP
    )
