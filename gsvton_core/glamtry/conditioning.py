"""Conditioning inputs of GlamTry's networks: the agnostic, hand pose and product images."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..accessory.accessory_texture import AccessoryTexture
from ..anchors.wrist import Wrist
from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, OrientedCrop, build_rotation_2d
from ..imaging.resample import make_pixel_grid
from ..models.hands import FINGERS, PALM

NETWORK_SIZE = 768, 1024  # width and height, in pixels
_AGNOSTIC_GREY = 128  # 8-bit level of the masked region
_MIN_CROP_HEIGHT = 1.9  # wrist widths; includes context around the accessory
_CROP_SIZE_PER_MASK_RADIUS = 2.2  # fits the mask with a 10% margin
_ACCESSORY_WIDTH_FRACTION = 0.5  # of the product image's width
_IMAGE_HEIGHT_PER_BAND_LENGTH = 2.4  # fits both halves of a bracelet or ring with a 20% margin
_MAX_OPAQUE_HALF_HEIGHT = 0.46  # of the product image's height; the rest is transparent
_HAND_LENGTH_PER_LINE_WIDTH = 25  # scales the pose image's lines with the hand
_FALLBACK_JOINT_OFFSETS = [[0.35], [1.7]]  # wrist widths toward the fingertips
_FINGER_COLOURS = (255, 229, 180), (128, 64, 128), (255, 204, 0), (48, 255, 48), (21, 101, 192)
_PALM_COLOUR, _JOINT_COLOUR = (128, 128, 128), (255, 48, 48)


def create_agnostic_image(photo: np.ndarray, wrist: Wrist) -> np.ndarray:
    """Return an (H, W, 3) uint8 copy of `photo` with `wrist.mask` filled with grey."""
    agnostic = photo[..., :3].copy()
    agnostic[wrist.mask.box][wrist.mask.values > 0.5] = _AGNOSTIC_GREY
    return agnostic


def render_pose_image(wrist: Wrist) -> np.ndarray:
    """Return the hand skeleton of `wrist` on black, as (H, W, 3) uint8 at the photo's size.

    Without hand landmarks, only the limb's direction is drawn.
    """
    cv2, image = import_opencv(), np.zeros((*wrist.shape, 3), np.uint8)
    thickness = max(
        1, round((wrist.hand.length if wrist.hand else wrist.width) / _HAND_LENGTH_PER_LINE_WIDTH)
    )
    if wrist.hand is None:
        joints = wrist.centre + np.array(_FALLBACK_JOINT_OFFSETS) * wrist.width * wrist.direction
        chains = [([0, 1], _PALM_COLOUR)]
    else:
        joints = wrist.hand.pixel_coords
        fingers = zip(map(list, FINGERS.values()), _FINGER_COLOURS, strict=True)
        chains = [([1, *PALM, 0], _PALM_COLOUR), *fingers]
    points = joints.astype(int).tolist()
    for chain, colour in chains:
        for start_index, end_index in pairwise(chain):
            cv2.line(image, points[start_index], points[end_index], colour, thickness, cv2.LINE_AA)
    for point in points:
        cv2.circle(image, point, thickness + 1, _JOINT_COLOUR, -1, cv2.LINE_AA)
    return image


def compute_network_crop(
    wrist: Wrist, whole_photo: bool = False, size: tuple[int, int] = NETWORK_SIZE
) -> OrientedCrop:
    """Return the networks' input crop: around `wrist.mask`, unless `whole_photo` is set.

    The crop around the mask has twelve o'clock up, since the GMM can barely rotate or downscale.
    """
    if whole_photo:
        photo_size = np.array(wrist.shape[::-1])
        return OrientedCrop(photo_size / 2, IMAGE_DOWN_AXIS, float((photo_size / size).max()), size)
    down_axis = -build_rotation_2d(wrist.crown_direction)[0]
    mask_offsets = (
        np.argwhere(wrist.mask.values > 0)[:, ::-1] + wrist.mask.corners[0] - wrist.centre
    )
    min_scales = (
        _CROP_SIZE_PER_MASK_RADIUS
        * np.abs(mask_offsets @ build_rotation_2d(down_axis).T).max(0)
        / size
    )
    return OrientedCrop(
        wrist.centre, down_axis, max(_MIN_CROP_HEIGHT * wrist.width / size[1], *min_scales), size
    )


def render_product_image(
    accessory: AccessoryTexture, size: tuple[int, int] = NETWORK_SIZE
) -> np.ndarray:
    """Return `accessory` centred on white, as in VITON-HD: (H, W, 4) float32 RGBA in [0, 1]."""
    spacing = 2 * accessory.half_width / (_ACCESSORY_WIDTH_FRACTION * size[0])
    if accessory.kind != "watch":
        spacing = max(
            spacing, _IMAGE_HEIGHT_PER_BAND_LENGTH * min(accessory.band_lengths) / size[1]
        )
    x, y = np.moveaxis((make_pixel_grid(size[::-1]) - np.divide(size, 2)) * spacing, -1, 0)
    image = accessory.sample_rgba(x, y, spacing)
    # The border must be transparent, because the warp's padding replicates it.
    image[..., 3] *= np.abs(y) < _MAX_OPAQUE_HALF_HEIGHT * size[1] * spacing
    return composite_on_white(image[..., :3], image[..., 3])


def composite_on_white(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return (H, W, 4) float32: `colours` composited over white, then `alpha`."""
    return np.dstack([1 + alpha[..., None] * (colours - 1), alpha]).astype(np.float32)


def stack_normalized_channels(*images: np.ndarray) -> Tensor:
    """Return `images` in [0, 1], stacked by channel, as (1, C, H, W) float32 in [-1, 1]."""
    return torch.from_numpy(np.dstack(images).astype(np.float32)).permute(2, 0, 1)[None] * 2 - 1


@dataclass(frozen=True, eq=False)
class ConditioningImages:
    """The agnostic and pose images, as uint8 at the photo's size."""

    agnostic: np.ndarray
    pose: np.ndarray
    whole_photo: bool = False

    @staticmethod
    def from_photo(
        photo: np.ndarray, wrist: Wrist, whole_photo: bool = False
    ) -> ConditioningImages:
        return ConditioningImages(
            create_agnostic_image(photo, wrist), render_pose_image(wrist), whole_photo
        )

    def extract_crops(
        self, crop: OrientedCrop, wrist: Wrist
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mask (H, W), pose and agnostic (H, W, 3) in `crop`, as floats in [0, 1]."""
        wrist.check_image_size(self.agnostic.shape, "agnostic")
        wrist.check_image_size(self.pose.shape, "pose")
        valid_mask = crop.compute_valid_mask(wrist.shape)
        mask = (crop.extract(wrist.mask.to_full_image(wrist.shape)) > 0.5) & valid_mask
        pose = crop.extract(self.pose)[..., :3] * valid_mask[..., None]
        return mask.astype(np.float32), pose, crop.extract(self.agnostic)[..., :3]
