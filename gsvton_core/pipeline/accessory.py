"""Adds an accessory to a photo, by geometric compositing or with GlamTry's networks."""

from dataclasses import dataclass, field

import numpy as np

from ..accessory.accessory_texture import AccessoryTexture
from ..accessory.compositing import composite_accessory
from ..accessory.worn_rendering import warp_accessory
from ..anchors.settings import CompositeSettings
from ..anchors.wrist import Wrist
from ..glamtry.conditioning import ConditioningImages
from ..glamtry.inference import generate_image_with_alias, warp_accessory_with_gmm
from ..imaging.image_patch import Patch
from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, OrientedCrop
from ..imaging.resample import to_uint8
from ..runtime import LoadedModel, Runtime

_CLOSE_UP_SIZE = 512  # pixels
_RING_SPAN, _WRIST_SPAN = 6, 3.5  # of the close-up, in limb widths; both show part of the hand
_MASK_TINT, _EDGE_COLOUR = np.array([1.0, 0.3, 0.2]), (60, 255, 120)


@dataclass(frozen=True)
class AccessoryConfig:
    """Settings of an accessory try-on. `gmm` replaces the warp, and `alias` the compositor."""

    size_mm: float = 0.0
    finish: CompositeSettings = field(default_factory=CompositeSettings)
    gmm: LoadedModel | None = None
    alias: LoadedModel | None = None
    whole_photo: bool = False
    seed: int = 0


def render_accessory_patch(
    photo: np.ndarray,
    wrist: Wrist,
    item: AccessoryTexture,
    config: AccessoryConfig,
    runtime: Runtime,
) -> Patch:
    """Return the patch to paste on `photo` in order to show `item` on `wrist`."""
    conditions = (
        ConditioningImages.from_photo(photo, wrist, config.whole_photo)
        if config.gmm or config.alias
        else None
    )
    if config.gmm and conditions:
        warped = warp_accessory_with_gmm(config.gmm, item, wrist, conditions, runtime)
    else:
        warped = warp_accessory(item, wrist, config.size_mm)
    if config.alias and conditions:
        return generate_image_with_alias(
            config.alias, photo, wrist, warped, conditions, config.seed, runtime
        )
    return composite_accessory(photo, wrist, warped, config.finish)


def crop_close_up(image: np.ndarray, wrist: Wrist) -> np.ndarray:
    """Return a (512, 512, 3) uint8 crop around `wrist`, black outside `image`."""
    crop = compute_close_up_crop(wrist)
    return to_uint8(crop.extract(image)[..., :3] * crop.compute_valid_mask(wrist.shape)[..., None])


def render_wrist_preview(photo: np.ndarray, wrist: Wrist) -> np.ndarray:
    """Return a uint8 close-up of `wrist` in `photo`: mask in red, limb edges and axis in green."""
    cv2, crop = import_opencv(), compute_close_up_crop(wrist)
    image = crop_close_up(photo, wrist) / 255
    mask = crop.extract(wrist.mask.to_full_image(wrist.shape)) * crop.compute_valid_mask(
        wrist.shape
    )
    preview = np.ascontiguousarray(to_uint8(image + 0.4 * mask[..., None] * (_MASK_TINT - image)))
    axial_offsets = np.linspace(-0.6, 0.8, 24) * wrist.width
    edges = [
        crop.to_crop_coords(wrist.limb.to_pixel_coords(axial_offsets, lateral_coord)).astype(
            np.int32
        )
        for lateral_coord in (-1, 1)
    ]
    cv2.polylines(preview, edges, False, _EDGE_COLOUR, 2, cv2.LINE_AA)
    arrow = crop.to_crop_coords(wrist.centre + np.outer([0, 0.6 * wrist.width], wrist.direction))
    cv2.arrowedLine(preview, *arrow.astype(int).tolist(), _EDGE_COLOUR, 2, cv2.LINE_AA)
    return preview


def compute_close_up_crop(wrist: Wrist) -> OrientedCrop:
    """Return an upright square crop around `wrist`, shifted to lie inside the photo if it fits."""
    span = min(
        (_RING_SPAN if wrist.kind == "ring" else _WRIST_SPAN) * wrist.width, max(wrist.shape)
    )
    margin = (np.array(wrist.shape[::-1]) - span) / 2
    centre = np.clip(
        wrist.centre, span / 2 + margin.clip(max=0), span / 2 + margin + margin.clip(0)
    )
    return OrientedCrop(centre, IMAGE_DOWN_AXIS, span / _CLOSE_UP_SIZE, (_CLOSE_UP_SIZE,) * 2)
