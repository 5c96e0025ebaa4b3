"""Classifies each pixel of a photo of cloth with a small U-Net.

Its weights are part of the package. `python -m benchmarks.pixel_classifiers` trains them on
synthetic images.
"""

from pathlib import Path
from typing import Literal

import numpy as np
import torch

from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.resample import resize_image
from ..models.pixel_unet import STRIDE, load_unet
from .fabric_analysis import LOG_OFFSET

# Ink, embroidery and trims as opposed to folds; and the inside of the back, seen through the neck.
type PixelClass = Literal["ink", "neck_opening"]

# Log colour at which an input turns from linear to logarithmic, so that faint edges count too.
_LUMA_SCALE, _CHROMA_SCALE, _VARIATION_SCALE = 0.12, 0.06, 0.04


def encode_cloth(log_ratios: np.ndarray, ground: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return the float32 channels (H, W, 9) for a photo's `log_ratios` over its `ground` colour.

    `is_cloth` is (H, W). `log_ratios` is finer, and its variation within a pixel shows the strokes
    of small lettering and thin seams.
    """
    size = is_cloth.shape[::-1]
    means = resize_image(log_ratios, *size)
    log_luma = means @ LUMA_WEIGHTS
    variances = resize_image((log_ratios @ LUMA_WEIGHTS) ** 2, *size) - log_luma**2
    signals = np.dstack(
        [
            log_luma / _LUMA_SCALE,
            (means - log_luma[..., None]) / _CHROMA_SCALE,
            np.sqrt(variances.clip(0)) / _VARIATION_SCALE,
        ]
    )
    log_ground = np.broadcast_to(np.log(ground + LOG_OFFSET) + 1, means.shape)
    channels = np.dstack([np.arcsinh(signals), log_ground, is_cloth])
    return (channels * is_cloth[..., None]).astype(np.float32)


def get_weights_path(pixel_class: PixelClass) -> Path:
    return Path(__file__).with_name(f"{pixel_class}_classifier.npz")


@torch.inference_mode()
def classify_pixels(pixel_class: PixelClass, channels: np.ndarray) -> np.ndarray:
    """Return the probability (H, W) of `pixel_class` at each pixel of `channels` (H, W, C)."""
    height, width = channels.shape[:2]
    padded = np.pad(channels, ((0, -height % STRIDE), (0, -width % STRIDE), (0, 0)))
    # The mean over an image and its mirror image has fewer errors than either.
    batch = torch.from_numpy(np.stack([padded, padded[:, ::-1]])).permute(0, 3, 1, 2)
    direct, mirrored = load_unet(get_weights_path(pixel_class))(batch)[:, 0]
    return ((direct + mirrored.flip(1)) / 2).sigmoid()[:height, :width].numpy()
