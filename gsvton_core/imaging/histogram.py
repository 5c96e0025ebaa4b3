"""RGB histograms of uint8 pixels."""

import numpy as np
from scipy import ndimage

_BINS_PER_CHANNEL = 16
_SMOOTHING_SIGMA = 0.5  # bins; lets colours on either side of a bin edge match
_MIN_BHATTACHARYYA_COEFFICIENT = 0.6  # 0 to 1; histograms that overlap more count as similar


def compute_bin_indices(image: np.ndarray) -> np.ndarray:
    """Return the flat histogram bin index of each uint8 RGB pixel of `image` (..., 3)."""
    return (
        image // (256 // _BINS_PER_CHANNEL) @ np.array([_BINS_PER_CHANNEL**2, _BINS_PER_CHANNEL, 1])
    )


def compute_colour_histogram(bin_indices: np.ndarray) -> np.ndarray:
    """Return the flat, smoothed histogram of `bin_indices` (N,), which sums to N / (N + 1)."""
    counts = np.bincount(bin_indices, minlength=_BINS_PER_CHANNEL**3).reshape(
        (_BINS_PER_CHANNEL,) * 3
    )
    return ndimage.gaussian_filter(counts / (len(bin_indices) + 1), _SMOOTHING_SIGMA).ravel()


def has_similar_colours(
    first: np.ndarray, second: np.ndarray, min_overlap: float = _MIN_BHATTACHARYYA_COEFFICIENT
) -> bool:
    """Return whether the uint8 pixels `first` and `second` (N, 3) could be of one fabric."""
    first_histogram, second_histogram = (
        compute_colour_histogram(compute_bin_indices(pixels)) for pixels in (first, second)
    )
    return bool(np.sqrt(first_histogram * second_histogram).sum() > min_overlap)
