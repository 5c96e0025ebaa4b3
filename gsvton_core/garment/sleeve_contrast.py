"""Tells sleeves of another cloth from sleeves that a room lights differently from the body."""

import numpy as np

from .fabric_analysis import ANALYSIS_PIXELS_PER_CM, compute_log_ratios
from .layout import Layout
from .panel_grid import make_axis, make_centred_axis
from .pixel_classifier import classify_pixels, encode_cloth

_OVERSAMPLING = 2  # of the photo, so that the classifier sees its fine variation
_HALF_WIDTH, _LENGTH = 42.0, 36.0  # cm of the top that hold the armholes and the upper sleeves


def has_contrasting_sleeves(layout: Layout, body_colour: np.ndarray) -> bool:
    """Return whether the ink classifier takes most of the upper sleeves for another dye."""
    density = _OVERSAMPLING * ANALYSIS_PIXELS_PER_CM
    points = make_centred_axis(_HALF_WIDTH, density) + 1j * make_axis(0, _LENGTH, density)[:, None]
    image, is_cloth = layout.source.sample(points, density)
    points, is_cloth = (array[::_OVERSAMPLING, ::_OVERSAMPLING] for array in (points, is_cloth))
    is_sleeve = layout.source.exclude_polygons(layout.outline.polygons[0]).sample_mask(points)
    is_sleeve &= is_cloth & (np.abs(points.real) > layout.outline.side_seam[0].real)
    channels = encode_cloth(compute_log_ratios(image, body_colour), body_colour, is_cloth)
    return bool(classify_pixels("ink", channels)[is_sleeve].sum() > is_sleeve.sum() / 2)
