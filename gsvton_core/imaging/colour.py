"""Luma weights and colour differences."""

from functools import reduce

import numpy as np

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # of R, G and B, from Rec. 601
_LEVEL_COUNT = 4  # per channel, in the histogram that seeds the dominant colour
_CLUSTER_RADIUS = 0.15  # RGB, 0 to 1; covers the shading of one dye


def max_abs_channel_difference(difference: np.ndarray) -> np.ndarray:
    """Return the maximum absolute value over the last axis of `difference` (..., C)."""
    # `ndarray.max` is several times slower along so short an axis.
    return reduce(np.maximum, np.moveaxis(np.abs(difference), -1, 0))


def find_dominant_colour(colours: np.ndarray) -> np.ndarray:
    """Return the median of the largest cluster of the RGB `colours` (N, 3), from 0 to 1."""
    levels = (colours * _LEVEL_COUNT).astype(int).clip(0, _LEVEL_COUNT - 1)
    cells = np.ravel_multi_index(tuple(levels.T), (_LEVEL_COUNT,) * 3)
    seed = np.median(colours[cells == np.bincount(cells).argmax()], axis=0)
    distances = max_abs_channel_difference(colours - seed)
    return np.median(colours[distances <= max(_CLUSTER_RADIUS, distances.min())], axis=0)
