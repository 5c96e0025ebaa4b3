"""Inputs and conversions that the accessory nodes share."""

import numpy as np
import torch
from comfy_api.latest import io

from ..gsvton_core.accessory.accessory_texture import AccessoryTexture, extract_accessory_texture
from ..gsvton_core.anchors.settings import (
    FLIP,
    HAND_CHOICES,
    PLACEMENT_SETTINGS,
    SIZE_MM,
    WHOLE_PHOTO,
)
from ..gsvton_core.anchors.wrist import Wrist
from ..gsvton_core.errors import TryOnError
from ..gsvton_core.glamtry.conditioning import ConditioningImages
from ..gsvton_core.imaging.image_patch import Patch
from ..gsvton_core.imaging.resample import resize_image
from ..gsvton_core.pipeline.accessory import crop_close_up
from . import sockets
from .input_builders import create_cutout_mask_input, create_input
from .runtime import CanvasRuntime
from .type_conversion import from_host_image, from_optional_host_mask, to_host_masks

CATEGORY = "GS-VTON/accessory"


def create_subject_input() -> io.Input:
    return sockets.SUBJECT.Input(
        "subject",
        tooltip="Connect the person from Prepare Subject, or a person who is already dressed.",
    )


def create_side_input() -> io.Input:
    return create_input(
        PLACEMENT_SETTINGS["hand"], id="side", options=list(HAND_CHOICES[1:]), default="left"
    )


def create_old_item_input() -> io.Input:
    return io.Mask.Input(
        "old_item",
        optional=True,
        tooltip="Connect your own mask of an accessory to remove, such as one painted on Load "
        "Image.",
    )


def convert_photo_mask(mask: torch.Tensor | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the host's `mask` as booleans for a photo of `shape`, or None if it is empty."""
    values = from_optional_host_mask(mask)
    return None if values is None else resize_image(values, shape[1], shape[0]) > 0.5


def create_product_inputs() -> list[io.Input]:
    return [
        io.Image.Input(
            "product",
            tooltip="Connect a photo of the product alone, with its face toward you. It may be "
            "rotated by any angle.",
        ),
        create_input(SIZE_MM),
        create_input(FLIP, advanced=True),
        create_cutout_mask_input("product_mask"),
    ]


def extract_product_texture(
    product: torch.Tensor, mask: torch.Tensor | None, kind: str, flip: bool
) -> AccessoryTexture:
    texture = extract_accessory_texture(
        from_host_image(product, "product"),
        "the product image",
        kind,
        from_optional_host_mask(mask),
        CanvasRuntime(),
    )
    return texture.rotate_180_degrees() if flip else texture


def create_conditioning_inputs(optional: bool) -> list[io.Input]:
    return [
        io.Image.Input(
            "agnostic",
            optional=optional,
            tooltip="Connect 'agnostic' from Find Wrist Or Finger. It is the photo with the "
            "accessory's area greyed out, which the network needs.",
        ),
        io.Image.Input(
            "pose",
            optional=optional,
            tooltip="Connect 'pose' from Find Wrist Or Finger. An OpenPose drawing instead "
            "reproduces the baseline of the GlamTry paper.",
        ),
        create_input(WHOLE_PHOTO, advanced=True),
    ]


def convert_conditioning_inputs(
    agnostic: torch.Tensor | None, pose: torch.Tensor | None, whole_photo: bool
) -> ConditioningImages:
    if agnostic is None or pose is None:
        raise TryOnError("A GMM needs 'agnostic' and 'pose'. Connect them from the wrist's node.")
    return ConditioningImages(
        from_host_image(agnostic, "agnostic"), from_host_image(pose, "pose"), whole_photo
    )


def create_composite_inputs() -> list[io.Input]:
    return [
        io.Image.Input("image", tooltip="Connect the same photo in which the wrist was found."),
        sockets.WRIST.Input("wrist", tooltip="Connect the wrist from Find Wrist Or Finger."),
        io.Image.Input("warped", tooltip="Connect the warped product from Wrap Accessory."),
        io.Mask.Input(
            "warped_mask", tooltip="Connect the mask of the warped product from Wrap Accessory."
        ),
    ]


def convert_composite_inputs(
    image: torch.Tensor, wrist: Wrist, warped: torch.Tensor, mask: torch.Tensor
) -> tuple[np.ndarray, Patch]:
    """Return `image` as a uint8 photo, and `warped` with `mask` as a float RGBA patch."""
    photo, alpha_mask = from_host_image(image, "image"), mask[0].float().cpu().numpy()
    for name, array in ("image", photo), ("warped", warped[0]), ("warped_mask", alpha_mask):
        wrist.check_image_size(array.shape, name)
    alpha = Patch.from_mask(alpha_mask)
    colours = warped[0][alpha.box][..., :3].float().cpu().numpy()
    return photo, Patch(alpha.box, np.dstack([colours, alpha.values]))


def create_composite_output(
    image: torch.Tensor, wrist: Wrist, patch: Patch, runtime: CanvasRuntime
) -> io.NodeOutput:
    """Return `image` composited with `patch`, the mask and a close-up preview of `wrist`."""
    result, mask = paste_patch(image, patch)
    preview = runtime.create_preview(crop_close_up(result[0].numpy(), wrist))
    return io.NodeOutput(result, mask, ui=preview)


def paste_patch(image: torch.Tensor, patch: Patch) -> tuple[torch.Tensor, torch.Tensor]:
    """Return `image` with `patch`, and the patch's mask, as the host's tensors.

    `patch` is pasted onto the host's float image, which preserves a 16-bit photo's bit depth.
    """
    result = patch.paste_onto(image[0].float().cpu().numpy())
    mask = Patch(patch.box, patch.values[..., 3]).to_full_image(result.shape)
    return torch.from_numpy(result)[None], to_host_masks(mask[None])
