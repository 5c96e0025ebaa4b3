"""Corrects a neck opening that was found at the outer edge of its band, or across a label.

Lengths are in centimetres.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from .fabric_analysis import compute_dye_distance
from .neckline import BAND_WIDTH, MAX_COLLAR_RISE, MIN_ROUND_EXPONENT, Neckline
from .pattern_image import PatternImage

_PIXELS_PER_CM = 4
_CURVE_FRACTIONS = np.sin(np.linspace(-1.1, 1.1, 40))  # of the half width; denser where steep
_MIN_OPENING_RADIUS = 3.0
_MIN_TRIM_DISTANCE = 2.0  # a dye distance that no shading gives
_TRIM_QUANTILE, _MAX_TRIM_VARIATION = (
    0.8,
    0.8,
)  # of the dye distances along a strip; a print varies more
_TRIM_INSETS = np.array([0.5, 1.0])  # from the opening, at which a band's colour is sampled
_MAX_GAP_FRACTION = 0.1  # of a band's length, that the cut-out may lack
_BINDING_INSET = 0.5  # below the outline, where the top of the back is sampled
_BAND_WIDTHS = np.arange(1.25, 3.6, 0.25)  # tried for a band that forms the outline
_MAX_WIDTH_VARIATION = 0.4  # of such a band's width; the inside of a back tapers to its ends
_LABEL_HALF_WIDTH = 2.5
_LABEL_DEPTH_STEPS = np.arange(-0.25, 3, 0.25)  # below the opening, at which a label is sought
_MIN_LABEL_EXCESS = 0.2  # fraction of the centre in another dye, less that of the rest of the curve
_WIDTH_QUANTILES = 0.2, 0.5, 0.8


def restore_neck_band(source: PatternImage, neckline: Neckline) -> Neckline:
    """Return `neckline`, moved to the inner edge of any band that lies just inside it."""
    if min(neckline.half_width, neckline.depth) < BAND_WIDTH + _MIN_OPENING_RADIUS:
        return neckline
    band_colour = _sample_uniform_colour(source, _trace_edge(neckline.expand(-BAND_WIDTH / 2)))
    if np.isnan(band_colour).any():
        return neckline
    cloth_colour = _sample_uniform_colour(source, _trace_edge(neckline.expand(BAND_WIDTH)))
    is_same_cloth = compute_dye_distance(band_colour, cloth_colour) < 1
    if not is_same_cloth and (width := _measure_outline_band(source, neckline)):
        return neckline.expand(-width)
    if _is_contrasting_trim(source, neckline, band_colour):
        return neckline.expand(-BAND_WIDTH)
    return neckline


def find_trim_colour(source: PatternImage, neckline: Neckline) -> tuple[float, ...] | None:
    """Return the RGB of a uniform band along `neckline` that differs from the cloth, or None."""
    strips = [_trace_edge(neckline.expand(inset)) for inset in _TRIM_INSETS]
    colour = _sample_uniform_colour(source, np.concatenate(strips))
    cloth = _sample_uniform_colour(source, _trace_edge(neckline.expand(3 * BAND_WIDTH)))
    is_trim = not np.isnan(colour).any() and not compute_dye_distance(colour, cloth) < 1
    return tuple(colour.tolist()) if is_trim else None


def exclude_label(source: PatternImage, neckline: Neckline) -> Neckline:
    """Return `neckline`, deepened to the lower edge of any label that crosses it."""
    if neckline.exponent < MIN_ROUND_EXPONENT:  # the tip of a V may have a button or a ring
        return neckline
    points = _trace_edge(neckline)
    colours, _ = source.sample(points + 1j * _LABEL_DEPTH_STEPS[:, None], _PIXELS_PER_CM)
    is_centre = np.abs(points.real - neckline.offset) < _LABEL_HALF_WIDTH
    if is_centre.all() or not is_centre.any():
        return neckline
    is_other_dye = compute_dye_distance(colours, np.median(colours[:, ~is_centre], 1)[:, None]) > 1
    excess = is_other_dye[:, is_centre].mean(1) - is_other_dye[:, ~is_centre].mean(1)
    # Gaps between letters are bridged. A print or a placket does not end within the steps.
    is_label = ndimage.uniform_filter1d(excess, 3, mode="nearest") > _MIN_LABEL_EXCESS
    if (
        not is_label[:3].any()
        or is_label[-1]
        or is_other_dye[:, ~is_centre].mean() > _MIN_LABEL_EXCESS
    ):
        return neckline
    step = _LABEL_DEPTH_STEPS[np.flatnonzero(is_label)[-1] + 1]
    return replace(neckline, depth=neckline.depth + max(float(step), 0))


def _measure_outline_band(source: PatternImage, neckline: Neckline) -> float:
    """Return the width of an even strip between `neckline` and the outline, or else 0."""
    points = _trace_edge(neckline)
    normals = -1j * np.gradient(points) / np.abs(np.gradient(points))
    is_cloth = source.sample_mask(points + _BAND_WIDTHS[:, None] * normals)
    counts = is_cloth.cumprod(0).sum(0)
    low, median, high = np.quantile(counts, _WIDTH_QUANTILES, method="nearest")
    if (counts == 0).mean() > _MAX_GAP_FRACTION or high == len(_BAND_WIDTHS):
        return 0.0
    is_even = _BAND_WIDTHS[high] - _BAND_WIDTHS[low] < _MAX_WIDTH_VARIATION * _BAND_WIDTHS[median]
    return float(_BAND_WIDTHS[median - 1]) * bool(is_even)


def _is_contrasting_trim(source: PatternImage, neckline: Neckline, colour: np.ndarray) -> bool:
    """Return whether the strip of `colour` inside `neckline` is a band in another dye.

    A dark band has no inner edge against the shadow inside the back. Unlike that shadow, it also
    forms the lit top of the back.
    """
    x = neckline.offset + neckline.half_width * _CURVE_FRACTIONS / 2
    y = np.arange(-MAX_COLLAR_RISE, neckline.depth, 1 / _PIXELS_PER_CM)
    top_y = y[source.sample_mask(x + 1j * y[:, None]).argmax(0)]
    binding = _sample_uniform_colour(source, x + 1j * (top_y + _BINDING_INSET))
    # The second strip is the body's own cloth, even if the first is a band.
    outside = [
        _sample_uniform_colour(source, _trace_edge(neckline.expand(count * BAND_WIDTH)))
        for count in (0.5, 2)
    ]
    distances = compute_dye_distance(np.array([[colour], [binding]]), np.array(outside))
    return bool((distances > _MIN_TRIM_DISTANCE).all())


def _trace_edge(neckline: Neckline) -> np.ndarray:
    x = neckline.offset + neckline.half_width * _CURVE_FRACTIONS
    return x + 1j * neckline.compute_edge(x)


def _sample_uniform_colour(source: PatternImage, points: np.ndarray) -> np.ndarray:
    """Return the RGB of the cloth at `points` (N,), or NaN if it varies or is mostly missing."""
    colours, is_cloth = source.sample(points[None], _PIXELS_PER_CM)
    if is_cloth.mean() < 0.5:
        return np.full(3, np.nan)
    colours = colours[is_cloth]
    median = np.median(colours, axis=0)
    is_uniform = (
        np.quantile(compute_dye_distance(colours, median), _TRIM_QUANTILE) < _MAX_TRIM_VARIATION
    )
    return median if is_uniform else np.full(3, np.nan)
