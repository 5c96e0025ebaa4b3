"""2D try-on of one image, or of several mutually consistent views (GS-VTON, Eq. 7)."""

from collections.abc import Iterable

import numpy as np
import torch

from ..errors import TryOnError
from ..garment.garment import Garment
from ..imaging.rectangle import (
    Rectangle,
    blend_into_rectangle,
    extract_rectangle,
    fit_rectangle_to_mask,
)
from ..imaging.resample import resize_image
from ..models.network import load_to_device
from ..runtime import Runtime, track_progress
from .idm_model import TryOnModel
from .idm_sampling import NoisePredictor, denoise_latents, encode_prompts, encode_view
from .settings import TRAINED_HEIGHT, TryOnSettings
from .shared_components import (
    LATENT_STRIDE,
    decode_latent,
    encode_images,
    sample_noise_like,
    to_normalized_tensor,
)

_CROP_MARGIN = 0.45  # fraction of the mask's height; includes the head as context
_CROP_ASPECT_RATIO = 0.75  # width over height of IDM-VTON's training images
_MIN_LATENT_SIDE = 8  # latent cells; leaves the UNet enough to downsample
_DECODER_WORKING_BYTES = 4 << 30  # device memory for the activations of the float32 VAE


@torch.no_grad()
def run_try_on(
    model: TryOnModel,
    images: np.ndarray,
    masks: Iterable[np.ndarray],
    poses: np.ndarray,
    garment: Garment,
    settings: TryOnSettings,
    runtime: Runtime,
) -> np.ndarray:
    """Return `images`, (N, H, W, 3) uint8, with `garment` inpainted inside `masks`.

    `masks` and `poses` are resized to the resolution of `images`.
    """
    image_size = images.shape[2], images.shape[1]
    binary_masks = [resize_image(mask, *image_size) > 0.5 for mask in masks]
    if not len(images) == len(binary_masks) == len(poses):
        raise TryOnError(
            f"There are {len(images)} images, {len(binary_masks)} masks and {len(poses)} pose "
            "images. Give one mask and one pose image for each."
        )
    crops = [
        _compute_crop(mask, image_number, settings.height)
        for image_number, mask in enumerate(binary_masks, 1)
    ]
    rectangles, sizes = zip(*crops, strict=True)
    try_on_unet = model.obtain_unet(garment.category, runtime)
    photo = garment.render_product_image(*sizes[0])
    prompts = encode_prompts(model, garment.description, photo, runtime)

    (vae,) = load_to_device(runtime, model.vae)
    sources = list(zip(crops, images, binary_masks, poses, strict=True))
    conditioning = torch.cat(
        [
            encode_view(
                vae,
                extract_rectangle(image, *crop),
                extract_rectangle(mask, *crop) > 0.5,
                extract_rectangle(resize_image(pose, *image_size), *crop),
            )
            for crop, image, mask, pose in track_progress(sources, "Encoding", runtime)
        ]
    )
    garment_latent = encode_images(vae, [to_normalized_tensor(photo)])

    unet, garment_unet = load_to_device(runtime, try_on_unet, model.garment_unet)
    predict_noise = NoisePredictor(unet, garment_unet, prompts, garment_latent)
    generator = torch.Generator().manual_seed(settings.seed)
    initial_latents = sample_noise_like(conditioning[:, :4], generator)
    latents = denoise_latents(
        predict_noise, model.scheduler, initial_latents, conditioning, settings, generator, runtime
    )

    (vae,) = load_to_device(runtime, model.vae, working_bytes=_DECODER_WORKING_BYTES)
    return np.stack(
        [
            blend_into_rectangle(
                decode_latent(vae, latents[index]),
                images[index],
                binary_masks[index],
                rectangles[index],
            )
            for index in track_progress(range(len(images)), "Decoding", runtime)
        ]
    )


def _compute_crop(
    mask: np.ndarray, image_number: int, height: int
) -> tuple[Rectangle, tuple[int, int]]:
    """Return a 3:4 rectangle around `mask` and the model's input size, `height` pixels high.

    If `height` is 0, the rectangle is the full image. `image_number` is for error messages.
    """

    def round_to_latent_stride(*sides: float) -> tuple[int, int]:
        rounded_width, rounded_height = (
            max(_MIN_LATENT_SIDE, round(side / LATENT_STRIDE)) * LATENT_STRIDE for side in sides
        )
        return rounded_width, rounded_height

    if not mask.any():
        raise TryOnError(
            f"The mask of image {image_number} is blank. Paint the garment white in it."
        )
    if height:
        size = round_to_latent_stride(_CROP_ASPECT_RATIO * height, height)
        return fit_rectangle_to_mask(mask, size, _CROP_MARGIN), size
    mask_height, mask_width = mask.shape
    scale = min(1.0, TRAINED_HEIGHT / max(mask_height, mask_width))
    return (
        (0, 0, mask_width, mask_height),
        round_to_latent_stride(scale * mask_width, scale * mask_height),
    )
