"""Finds where the inside of a top's back shows through its neck, with a trained classifier."""

import numpy as np

from ..imaging.resample import resize_image, sample_image
from .fabric_analysis import compute_log_ratios
from .panel_grid import make_axis, make_centred_axis
from .pattern_image import PatternImage
from .pixel_classifier import classify_pixels, encode_cloth

# The classifier sees a square round the neck, which is sampled more finely than it is classified.
SAMPLE_SIDE, _CLASSIFIED_SIDE = 192, 72  # pixels
PIXELS_PER_CM = 5.0
_CENTRE = 11j  # cm; the square holds a collar and a deep V
_AXIS = (np.arange(SAMPLE_SIDE, dtype=np.float32) + 0.5 - SAMPLE_SIDE / 2) / PIXELS_PER_CM
SAMPLE_POINTS = _CENTRE + _AXIS + 1j * _AXIS[:, None]  # in the pattern's centimetres
_COORD_SCALE = 10.0  # cm; brings the coordinates to the range of the other channels
_MIN_PROBABILITY = 0.8  # below it, the classifier's region spreads past a faint edge
_CENTRE_HALF_WIDTH = 2.0  # cm from the centre line, within which the lowest point is sought
_MIN_COVERAGE = 0.9  # of a classified pixel, so that hardly any is mixed with the backdrop


def reduce_samples(samples: np.ndarray) -> np.ndarray:
    """Return values at `SAMPLE_POINTS`, at the classifier's resolution."""
    return resize_image(samples, _CLASSIFIED_SIDE, _CLASSIFIED_SIDE)


def encode_neck(image: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return the classifier's input for the `image` and the mask at `SAMPLE_POINTS`."""
    ground = np.median(image[is_cloth | (not is_cloth.any())], axis=0)
    is_covered = reduce_samples(is_cloth) > _MIN_COVERAGE
    log_ratios = compute_log_ratios(image, ground) * is_cloth[..., None]
    coords = np.dstack([np.abs(SAMPLE_POINTS.real), SAMPLE_POINTS.imag]) / _COORD_SCALE
    return np.dstack([encode_cloth(log_ratios, ground, is_covered), reduce_samples(coords) - 1])


def predict_neck_opening(source: PatternImage, points: np.ndarray) -> np.ndarray:
    """Return the probability at each of the complex `points`. It is meaningless off the cloth."""
    channels = encode_neck(*source.sample(SAMPLE_POINTS, PIXELS_PER_CM))
    pixels = (points - _CENTRE) * PIXELS_PER_CM / SAMPLE_SIDE * _CLASSIFIED_SIDE
    coords = (part + _CLASSIFIED_SIDE / 2 for part in (pixels.real, pixels.imag))
    return sample_image(classify_pixels("neck_opening", channels), *coords)


def measure_opening_depth(source: PatternImage, start: complex) -> float:
    """Return the y down to which the inside of the back shows without a gap, from `start`."""
    y = make_axis(start.imag, SAMPLE_POINTS.imag.max(), PIXELS_PER_CM)
    points = start.real + make_centred_axis(_CENTRE_HALF_WIDTH, PIXELS_PER_CM) + 1j * y[:, None]
    is_inside = predict_neck_opening(source, points) > _MIN_PROBABILITY
    row_count = (is_inside & source.sample_mask(points)).any(1).cumprod().sum()
    return start.imag + float(row_count) / PIXELS_PER_CM
