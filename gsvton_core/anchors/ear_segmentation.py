"""Segments the earring that an ear already wears, and finds its piercing, with a small U-Net."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.image_patch import Patch
from ..imaging.masks import dilate_mask, erode_mask
from ..imaging.oriented_crop import OrientedCrop
from ..imaging.resample import make_pixel_grid
from .head import Head
from .portrait_window import PortraitWindow

# Lengths are in millimetres, which are also the window's pixels. It holds a hoop of 65 mm.
EAR_WINDOW = PortraitWindow("ear", (88, 104), (6.0, 22.0), 1.0, 2)
LOBE_DISTANCE_MM = 146.0  # between an adult's piercings
_LOBE_DROP_MM, _LOBE_DEPTH_MM = 23.0, 15.0  # below and behind the tragi

# Hysteresis: a part of an earring is kept if it is near a confident part.
_SEED_PROBABILITY, _PART_PROBABILITY = 0.58, 0.22
_WIRE_PROBABILITY = 0.05  # is enough for a pixel that is on a thin, bright line
_WIRE_FILTER_SIZE, _MIN_WIRE_CONTRAST = 4, 0.08  # pixels and luma, of the top-hat transform
_MIN_SEED_AREA = 4  # pixels
_MAX_GAP_MM = 3  # on each side; a thin wire fades where it mirrors its background
# To the nearest part of an earring, from a clearly visible piercing or else from the predicted one.
_MAX_PIERCING_DISTANCE_MM, _MAX_LOBE_DISTANCE_MM = 9.0, 25.0
_CLEAR_PIERCING_PROBABILITY = 0.6
_MAX_FACE_DEPTH_MM = 4.0  # the error of the face's outline; nothing deeper is removed


@dataclass(frozen=True, eq=False)
class EarSegmentation:
    """The classifier's probabilities (H, W) in `crop`, for one side of a head."""

    sign: int  # -1 for the image's left
    crop: OrientedCrop
    earring: np.ndarray
    piercing: np.ndarray


def predict_lobe(head: Head, sign: int) -> np.ndarray:
    """Return the (x, y) of an average piercing on the side `sign`: -1 for the image's left."""
    return head.project((sign * LOBE_DISTANCE_MM / 2, _LOBE_DROP_MM, _LOBE_DEPTH_MM))


def segment_ear(photo: np.ndarray, head: Head, sign: int) -> EarSegmentation:
    """Return the segmentation of the uint8 `photo` on the side `sign` of `head`."""
    crop, probabilities = EAR_WINDOW.classify_pixels(photo, head, predict_lobe(head, sign), sign)
    return EarSegmentation(sign, crop, *np.moveaxis(probabilities, -1, 0))


def extract_earring_mask(photo: np.ndarray, head: Head, ear: EarSegmentation) -> Patch | None:
    """Return the binary mask of the earring at `ear` in the uint8 `photo`, or None."""
    pixel_coords = ear.crop.to_source_coords(make_pixel_grid(ear.earring.shape))
    lobe, max_distance_mm = predict_lobe(head, ear.sign), _MAX_LOBE_DISTANCE_MM
    is_below = pixel_coords[..., 1] > lobe[1]
    if ear.piercing.max() > _CLEAR_PIERCING_PROBABILITY:
        lobe = pixel_coords.reshape(-1, 2)[ear.piercing.argmax()]
        max_distance_mm = _MAX_PIERCING_DISTANCE_MM
    is_near = np.linalg.norm(pixel_coords - lobe, axis=-1) < max_distance_mm * head.pixels_per_mm
    is_outside = (
        head.compute_signed_distances(pixel_coords) < _MAX_FACE_DEPTH_MM * head.pixels_per_mm
    )
    luma = ear.crop.extract(photo[..., :3]) @ LUMA_WEIGHTS
    is_wire = ndimage.white_tophat(luma, _WIRE_FILTER_SIZE) > _MIN_WIRE_CONTRAST
    is_wire &= is_below  # the ear's rim is a line too
    is_part = is_outside & (ear.earring > np.where(is_wire, _WIRE_PROBABILITY, _PART_PROBABILITY))
    labels, label_count = ndimage.label(dilate_mask(is_part, _MAX_GAP_MM))
    seed_areas, near_areas = (
        np.bincount(labels[is_part & condition], minlength=label_count + 1)
        for condition in (ear.earring > _SEED_PROBABILITY, is_near)
    )
    mask = is_part & ((seed_areas >= _MIN_SEED_AREA) & (near_areas > 0))[labels]
    # The slit of a hoop that is seen edge-on shows its inner face and its shadow.
    mask = is_outside & erode_mask(dilate_mask(mask, _MAX_GAP_MM), _MAX_GAP_MM)
    box = ear.crop.compute_source_box(photo.shape)
    values = ear.crop.warp_to_source(mask.astype(np.float32), box) > 0.5
    return Patch(box, values.astype(np.float32)) if values.any() else None
