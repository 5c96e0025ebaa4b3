"""RealFill's training examples: random crops with random inpainting masks."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..imaging.resample import resize_image
from ..runtime import Runtime, track_progress
from .inpainter import NATIVE_SIDE
from .shared_components import (
    LATENT_STRIDE,
    encode_images,
    encode_masked_image,
    to_normalized_tensor,
)

_MAX_ZOOM = 1.125  # scale factor; RealFill's resize augmentation
# RealFill's mask distribution: a union of random rectangles, or its complement.
_FULL_MASK_PROBABILITY = 0.1
_INVERT_PROBABILITY = 0.5
_RECTANGLE_COUNT_LIMIT = 30  # exclusive
_MIN_RECTANGLE_SIDE, _MAX_RECTANGLE_SIDE = 0.03, 0.25  # fractions of the crop's side


def sample_inpainting_mask(side: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random (side, side) boolean mask, True where the model must inpaint."""
    mask = np.ones((side, side), bool)
    if rng.random() < _FULL_MASK_PROBABILITY:
        return mask
    for _ in range(rng.integers(1, _RECTANGLE_COUNT_LIMIT)):
        size = (rng.uniform(_MIN_RECTANGLE_SIDE, _MAX_RECTANGLE_SIDE, 2) * side).astype(int)
        top, left = rng.integers(side - size + 1)
        mask[top : top + size[0], left : left + size[1]] = False
    return ~mask if rng.random() < _INVERT_PROBABILITY else mask


def encode_examples(
    vae: Any, images: np.ndarray, count: int, seed: int, runtime: Runtime
) -> Tensor:
    """Return (count, 9, h, w): the latent, mask and masked latent of `count` crops of `images`.

    `images` is (N, H, W, 3) uint8. Encoding costs more than a training step, so a pool of examples
    is encoded once and then sampled.
    """
    rng, shape = np.random.default_rng(seed), np.array(images.shape[1:3])
    side = min(NATIVE_SIDE, int(shape.min()) // LATENT_STRIDE * LATENT_STRIDE)
    examples = []
    for index in track_progress(range(count), "Encoding examples", runtime):
        zoomed_shape = np.ceil(shape * side / shape.min() * rng.uniform(1, _MAX_ZOOM)).astype(int)
        top, left = rng.integers(zoomed_shape - side + 1)
        image = resize_image(images[index % len(images)], *zoomed_shape[::-1].tolist())
        crop = image[top : top + side, left : left + side]
        conditioning = encode_masked_image(vae, crop, sample_inpainting_mask(side, rng))
        examples.append(
            torch.cat([encode_images(vae, [to_normalized_tensor(crop)]), conditioning], dim=1)
        )
    return torch.cat(examples)
