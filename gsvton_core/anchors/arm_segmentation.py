"""Arm segmentation with SAM, for photos in which skin and background have similar colours."""

import numpy as np

from ..imaging.image_patch import Patch
from ..imaging.oriented_crop import compute_bounding_box
from ..models.sam import Prompt, Segmenter
from ..runtime import Runtime
from .limb_seeds import LimbSeed

_CROP_RADIUS = 3  # limb widths of context around the prior's origin
_SKIN_PROMPT_COUNT = 3  # skin samples used as positive points
_PROMPT_OFFSET = 0.2  # limb widths before the prior's origin, for one more positive point


def segment_arm(photo: np.ndarray, seed: LimbSeed, runtime: Runtime) -> np.ndarray:
    """Return an (H, W) boolean mask of the arm near `seed`, at the size of `photo`."""
    prior = seed.prior
    box = compute_bounding_box(prior.origin, photo.shape, _CROP_RADIUS * prior.width)
    crop = photo[box]
    positive_points = np.vstack(
        [
            seed.skin_coords[:_SKIN_PROMPT_COUNT],
            prior.origin - _PROMPT_OFFSET * prior.width * prior.axis,
        ]
    )
    positive_points = (positive_points - (box[1].start, box[0].start)).clip(
        0, np.array(crop.shape[1::-1]) - 1
    )
    prompt = Prompt(positive_points, np.empty((0, 2)), None)
    embedding = Segmenter(runtime).encode_image(
        crop, lambda: runtime.report_progress("Finding the arm", 0, 1)
    )
    mask = embedding.predict_mask(prompt)
    runtime.report_progress("Finding the arm", 1, 1)
    return Patch(box, mask).to_full_image(photo.shape) > 0.5
