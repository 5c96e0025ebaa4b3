"""Reads the light off an old garment, where that is plain."""

import numpy as np

from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.masks import erode_mask

_DARK_OFFSET = 0.04
_DEEPEST_FOLD = 0.45  # as a log ratio; anything further from the cloth's colour is a print
_SAME_HUE = 0.09


def plain_cloth_light(
    picture: np.ndarray, is_top: np.ndarray, cloth_colour: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per pixel: whether it is the top's own unprinted cloth, and its log brightness against it."""
    ratios = np.log((picture.clip(0) + _DARK_OFFSET) / (cloth_colour + _DARK_OFFSET))
    brightness = ratios @ LUMA_WEIGHTS
    hue_shift = np.abs(ratios - brightness[..., None]) @ np.ones(3, np.float32) / 3
    is_plain = erode_mask(
        is_top & (np.abs(brightness) < _DEEPEST_FOLD) & (hue_shift < _SAME_HUE), 1
    )
    return is_plain, brightness * is_plain


def folds_of(plainness: np.ndarray, brightness: np.ndarray, cloth_colour: np.ndarray) -> np.ndarray:
    """The log of the light on the old cloth, and 0 where that cannot be told from its colour.

    `plainness` is how surely a point is unprinted.
    """
    # On dark cloth brightness is mostly noise, and on a busy one it is mostly pattern.
    trust = np.interp(cloth_colour @ LUMA_WEIGHTS, [0.1, 0.3], [0, 1])
    trust *= np.interp(plainness.mean(), [0.35, 0.6], [0, 1])
    return (
        0.85
        * trust
        * np.interp(plainness, [0.3, 0.9], [0, 1])
        * (brightness - np.median(brightness))
    )
