"""Runs GlamTry's GMM and ALIAS generator on a wrist crop, and warps the results to the photo."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..accessory.accessory_texture import AccessoryTexture
from ..anchors.wrist import Wrist
from ..imaging.image_patch import Patch
from ..imaging.masks import dilate_mask, erode_mask
from ..imaging.oriented_crop import OrientedCrop
from ..imaging.resample import inpaint_push_pull, make_pixel_grid
from ..runtime import LoadedModel, Runtime
from .alias import AliasGenerator, ParseLabel
from .conditioning import (
    NETWORK_SIZE,
    ConditioningImages,
    composite_on_white,
    compute_network_crop,
    render_product_image,
    stack_normalized_channels,
)
from .gmm import INPUT_SIZE, Gmm

_GMM_BYTES, _ALIAS_BYTES = 1 << 29, 4 << 30  # device memory requested for inference
_JOINT_MAP_COUNT, _JOINT_RADIUS = 18, 5  # CP-VTON's pose maps; the radius is in pixels
_BORDER_WIDTH = 8  # crop pixels made transparent, since warping to the photo replicates them
_MIN_UNMIX_ALPHA = 0.02  # bounds the division that removes the white background
_FEATHER_WIDTH = 0.03  # wrist widths, inside the mask
_ARM_HALF_LENGTH = 2  # wrist widths labelled as arm on each side of the accessory

# Colour drift is measured on a ring outside the mask, between these distances in crop pixels.
_RING_INNER_RADIUS, _RING_OUTER_RADIUS = 6, 48
_MIN_RING_PIXEL_COUNT = 100  # fewer give no reliable estimate
_GAIN_PRIOR_VARIANCE = 2e-4  # biases the gain toward 1, since a uniform ring leaves it undetermined
_MIN_GAIN, _MAX_GAIN = 0.5, 2.5  # bound the contrast correction


def resize_to_gmm_input(images: Tensor) -> Tensor:
    """Return `images` (N, C, H, W) at the GMM's input size, by nearest-neighbour sampling."""
    return functional.interpolate(images, INPUT_SIZE[::-1], mode="nearest")


@torch.no_grad()
def warp_accessory_with_gmm(
    network: LoadedModel,
    accessory: AccessoryTexture,
    wrist: Wrist,
    conditions: ConditioningImages,
    runtime: Runtime,
) -> Patch:
    """Return `accessory` warped onto `wrist`, as an RGBA patch with straight alpha in [0, 1]."""
    gmm, crop = network.module, compute_network_crop(wrist, conditions.whole_photo)
    assert isinstance(gmm, Gmm)
    mask, pose, agnostic = conditions.extract_crops(crop, wrist)
    runtime.move_to_device([network], _GMM_BYTES)
    product = stack_normalized_channels(render_product_image(accessory)).to(runtime.get_device())
    if gmm.is_cp_vton:
        person = torch.cat(
            [
                resize_to_gmm_input(stack_normalized_channels(mask, agnostic)),
                _render_joint_maps(wrist, crop),
            ],
            1,
        )
    else:
        person = create_gmm_person_input(mask, pose, agnostic)
    product_input = product[:, :3] if gmm.accessory_channels == 3 else (product[:, 3:] + 1) / 2
    theta = gmm(person.to(product), resize_to_gmm_input(product_input))
    warped = gmm.warp_images(product, gmm.compute_sampling_grid(theta, *NETWORK_SIZE[::-1]))
    image, box = _convert_to_image(warped), crop.compute_source_box(wrist.shape)
    alpha = (
        image[..., 3:]
        * np.pad(
            np.ones((NETWORK_SIZE[1] - 2 * _BORDER_WIDTH, NETWORK_SIZE[0] - 2 * _BORDER_WIDTH)),
            _BORDER_WIDTH,
        )[..., None]
    )
    colours = (1 + (image[..., :3] - 1) / image[..., 3:].clip(_MIN_UNMIX_ALPHA)).clip(0, 1)
    return Patch(box, crop.warp_to_source(np.dstack([colours, alpha]), box))


def create_gmm_person_input(mask: np.ndarray, pose: np.ndarray, agnostic: np.ndarray) -> Tensor:
    """Return VITON-HD's (1, 7, 256, 192) person input.

    The channels are `mask` in [0, 1], then `pose` and `agnostic` in [-1, 1].
    """
    return resize_to_gmm_input(stack_normalized_channels((mask + 1) / 2, pose, agnostic))


def _render_joint_maps(wrist: Wrist, crop: OrientedCrop) -> Tensor:
    """Return CP-VTON's (1, 18, 256, 192) pose maps in `crop`, with `wrist.hand` as the joints."""
    joint_maps = np.zeros((*INPUT_SIZE[::-1], _JOINT_MAP_COUNT))
    if wrist.hand is not None:
        joints = (
            crop.to_crop_coords(wrist.hand.pixel_coords[:_JOINT_MAP_COUNT])
            * INPUT_SIZE[0]
            / crop.size[0]
        )
        joint_maps = (
            np.abs(make_pixel_grid(INPUT_SIZE[::-1])[:, :, None] - joints).max(-1) <= _JOINT_RADIUS
        )
    return stack_normalized_channels(joint_maps)


@torch.no_grad()
def generate_image_with_alias(
    network: LoadedModel,
    photo: np.ndarray,
    wrist: Wrist,
    warped: Patch,
    conditions: ConditioningImages,
    seed: int,
    runtime: Runtime,
) -> Patch:
    """Return the region of `photo` that `network` generates, as (H, W, 4) float32 in [0, 1].

    The channels are RGB and a feathered mask, outside which the photo must stay unchanged.
    """
    alias, crop = network.module, compute_network_crop(wrist, conditions.whole_photo)
    assert isinstance(alias, AliasGenerator)
    mask, pose, agnostic = conditions.extract_crops(crop, wrist)
    layer = crop.extract(warped.to_full_image(wrist.shape))
    product = composite_on_white(layer[..., :3], layer[..., 3])
    inputs = stack_normalized_channels(agnostic, pose, product[..., :3])
    segmentation = torch.eye(len(ParseLabel))[create_parse_map(crop, wrist, mask > 0)].permute(
        2, 0, 1
    )[None]
    misaligned_mask = torch.from_numpy((mask - product[..., 3]).clip(0))[None, None]
    runtime.move_to_device([network], _ALIAS_BYTES)
    generator, stage = torch.Generator().manual_seed(seed), "Painting"

    def sample_noise(height: int, width: int) -> Tensor:
        runtime.report_progress(stage, height - 1, NETWORK_SIZE[1])  # also a cancellation point
        return torch.randn(height, width, generator=generator)

    generated = _convert_to_image(
        alias(
            *(
                tensor.to(runtime.get_device())
                for tensor in (inputs, segmentation, misaligned_mask)
            ),
            sample_noise,
        )
    )
    runtime.report_progress(stage, NETWORK_SIZE[1], NETWORK_SIZE[1])
    corrected = correct_colour_drift(
        generated, crop.extract(photo)[..., :3], mask > 0, crop.compute_valid_mask(wrist.shape)
    )
    box, is_masked = wrist.mask.box, wrist.mask.values > 0.5
    edge_distances = ndimage.distance_transform_edt(np.pad(is_masked, 1))[1:-1, 1:-1]
    alpha = (edge_distances / max(_FEATHER_WIDTH * wrist.width, 1)).clip(0, 1)[..., None]
    original = photo[box][..., :3] / 255
    blended = original + alpha * (crop.warp_to_source(corrected, box) - original)
    return Patch(box, np.dstack([blended, alpha]).astype(np.float32))


def create_parse_map(crop: OrientedCrop, wrist: Wrist, accessory_mask: np.ndarray) -> np.ndarray:
    """Return the (H, W) `ParseLabel` of each pixel of `crop`: accessory, arm or background."""
    axial, lateral = wrist.limb.to_limb_coords(
        crop.to_source_coords(make_pixel_grid(accessory_mask.shape))
    )
    is_arm = (np.abs(lateral) < 1) & (np.abs(axial) < _ARM_HALF_LENGTH * wrist.width)
    arm_label = ParseLabel.LEFT_ARM if wrist.side == "left" else ParseLabel.RIGHT_ARM
    return np.where(
        accessory_mask, ParseLabel.ACCESSORY, np.where(is_arm, arm_label, ParseLabel.BACKGROUND)
    )


def correct_colour_drift(
    generated: np.ndarray, photo: np.ndarray, mask: np.ndarray, valid_mask: np.ndarray
) -> np.ndarray:
    """Return `generated` (H, W, 3) in [0, 1] with its colours matched to `photo` around `mask`.

    ALIAS should reproduce the photo outside `mask`, so the difference there measures its error.
    """
    ring_mask = (
        dilate_mask(mask, _RING_OUTER_RADIUS)
        & ~dilate_mask(mask, _RING_INNER_RADIUS)
        & erode_mask(valid_mask, 1)
    )
    if ring_mask.sum() < _MIN_RING_PIXEL_COUNT:
        return generated
    actual, expected = generated[ring_mask], photo[ring_mask]
    gain = (
        ((actual - actual.mean(0)) * (expected - expected.mean(0))).mean(0) + _GAIN_PRIOR_VARIANCE
    ) / (actual.var(0) + _GAIN_PRIOR_VARIANCE)
    corrected = (generated - actual.mean(0)) * gain.clip(_MIN_GAIN, _MAX_GAIN) + expected.mean(0)
    return (corrected + inpaint_push_pull(photo - corrected, ring_mask)).clip(0, 1)


def _convert_to_image(tensor: Tensor) -> np.ndarray:
    return ((tensor[0].permute(1, 2, 0) + 1) / 2).float().cpu().numpy()
