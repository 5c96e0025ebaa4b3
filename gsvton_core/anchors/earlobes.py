"""Selects the visible earlobes of a portrait."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..imaging.resample import make_pixel_grid
from .ear_segmentation import EarSegmentation, predict_lobe
from .head import Head

_MAX_AVERTED_SINE = 0.3  # of the head's yaw; the far ear is then behind the cheek
# A face that clearly shows one lobe usually shows the other, so that one needs less evidence.
_MIN_PROBABILITY, _MIN_SECOND_PROBABILITY = 0.26, 0.1
_ASYMMETRY_SIGMA_MM, _MAX_ASYMMETRY_MM = 4.0, 15.0  # between the heights of the two piercings
_PEAK_FRACTION = 0.5  # of the highest probability; bounds the peak whose centroid is taken


def locate_lobes(head: Head, ears: Sequence[EarSegmentation]) -> np.ndarray:
    """Return the piercings (N, 2), in the photo's pixels, of the `ears` whose lobes are visible."""
    ears = [ear for ear in ears if ear.sign * head.axes[0, 2] <= _MAX_AVERTED_SINE]
    clearest = max(ears, key=lambda ear: ear.piercing.max())
    if clearest.piercing.max() < _MIN_PROBABILITY:
        return np.empty((0, 2))
    # Both piercings are equally far below their predictions.
    drop = _locate_peak(clearest, clearest.piercing)[1] - predict_lobe(head, clearest.sign)[1]
    lobes = []
    for ear in ears:
        y = ear.crop.to_source_coords(make_pixel_grid(ear.piercing.shape))[..., 1]
        offsets_mm = (y - predict_lobe(head, ear.sign)[1] - drop) / head.pixels_per_mm
        if (
            ear.piercing * (np.abs(offsets_mm) < _MAX_ASYMMETRY_MM)
        ).max() > _MIN_SECOND_PROBABILITY:
            prior = np.exp(-np.square(offsets_mm / _ASYMMETRY_SIGMA_MM) / 2)
            lobes.append(_locate_peak(ear, prior * ear.piercing))
    return np.array(lobes)


def _locate_peak(ear: EarSegmentation, scores: np.ndarray) -> np.ndarray:
    """Return the centroid of the heaviest peak of `scores` (H, W), in the photo's pixels."""
    labels, _ = ndimage.label(scores > _PEAK_FRACTION * scores.max())
    label = 1 + np.bincount(labels.ravel(), scores.ravel())[1:].argmax()
    row, column = ndimage.center_of_mass(scores, labels, label)
    return ear.crop.to_source_coords(np.array([column, row]) + 0.5)
