"""Narrow gaps in a person's silhouette, such as those beside the arms.

A mask closes such a gap more often than it invents one, and a fit then fills it with the wall.
"""

from dataclasses import replace

import numpy as np

from ..imaging.masks import dilate_mask, erode_mask
from .training_target import MIN_PERSON_ALPHA, Target

_GAP_RADIUS_RATIO = 0.012  # half the width of a narrow gap, over the image's longest side
_NOTCH_DEPTH = 2  # pixels; a shallower concavity is noise in the outline
_MAX_GAP_ALPHA = 32  # of 255


def find_narrow_gaps(alpha: np.ndarray) -> np.ndarray:
    """Return a mask (H, W) of the transparent pixels in narrow gaps of `alpha`, from 0 to 255."""
    radius = _GAP_RADIUS_RATIO * max(alpha.shape)
    dilated_mask = dilate_mask(alpha >= MIN_PERSON_ALPHA, radius)
    return erode_mask(dilated_mask, radius + _NOTCH_DEPTH) & (alpha < _MAX_GAP_ALPHA)


def replace_arm_gaps(target: Target, surface_alpha: np.ndarray, arm_mask: np.ndarray) -> Target:
    """Return `target` with the narrow gaps of `surface_alpha` (H, W) beside `arm_mask` (H, W).

    `surface_alpha`, from 0 to 255, is a render of the fused surface, whose gaps are the consensus
    of all views. Away from the arms, such a gap is usually a hole that the fit must close.
    """
    is_near_arm = dilate_mask(arm_mask, 2 * _GAP_RADIUS_RATIO * max(arm_mask.shape))
    is_gap = find_narrow_gaps(surface_alpha) & is_near_arm
    return replace(
        target,
        background=np.where(is_gap[..., None], target.photo, target.background),
        alpha=target.alpha * ~is_gap,
        unknown_mask=(target.unknown_mask | find_narrow_gaps(target.alpha)) & ~is_gap,
    )
