"""Removes the earrings that a person already wears, or any jewellery in a given mask."""

import numpy as np
from scipy import ndimage

from ..anchors.ear_segmentation import extract_earring_mask
from ..anchors.portrait import Portrait
from ..imaging.image_patch import Patch
from ..imaging.oriented_crop import compute_bounding_box, get_box_pixel_coords
from ..imaging.resample import to_float32
from ..models.siglip import ImageEncoder
from ..runtime import Runtime
from .jewellery_recognition import score_worn_jewellery
from .patch_inpainting import SOURCE_DISTANCE, inpaint_from_patches

# Log odds of worn jewellery.
_MIN_REMOVAL_SCORE = -2.0  # with less, a detected earring is a strand of hair or the ear's rim
_MIN_NOTICE_SCORE = 2.0
_MASK_ADVICE = "paint a mask over {} and give it as 'old_item'"
_NOTICES = {
    "earrings": "The person's own earrings could not be removed completely. To remove them, "
    f"{_MASK_ADVICE.format('them')}.",
    "necklace": "The person seems to wear a necklace already. To remove it, "
    f"{_MASK_ADVICE.format('it')}.",
}

# Lengths are in millimetres.
_MARGIN_MM, _FEATHER_MM = 1.2, 1.2  # round a mask; they cover the antialiased edge and its halo
_CELL_SIZE_MM = 0.9  # of the inpainting's matching
_MAX_HOLE_CELL_COUNT = 4000  # bounds the inpainting's cost; a larger hole gets larger cells
_GUIDE_GAIN, _GUIDE_SCALE_MM = 0.25, 4.5  # continue the skin's outline through a hole
_LOBE_RADIUS_MM, _LOBE_HEIGHT_MM = 5.5, 20.0  # a lobe is a capsule that ends at its piercing


def remove_old_jewellery(
    photo: np.ndarray, portrait: Portrait, mask: np.ndarray | None, runtime: Runtime
) -> list[Patch]:
    """Return the RGBA patches that remove worn jewellery from the uint8 `photo`, in order.

    A boolean `mask` (H, W) replaces the detection. Without one, earrings are removed, and jewellery
    of `portrait.kind` that remains gets a notice.
    """
    if mask is not None:
        return [_inpaint_mask(photo, portrait, Patch.from_mask(mask))] if mask.any() else []
    if portrait.head is None:
        return []
    encoder, patches = ImageEncoder(runtime), []
    score = score_worn_jewellery(photo, portrait, encoder)
    if score > _MIN_REMOVAL_SCORE:
        for ear in portrait.ears:
            if earring_mask := extract_earring_mask(photo, portrait.head, ear):
                patches.append(_inpaint_mask(photo, portrait, earring_mask))
                photo = patches[-1].paste_onto(photo)
    if patches and score > _MIN_NOTICE_SCORE:
        score = score_worn_jewellery(photo, portrait, encoder)
    if score > _MIN_NOTICE_SCORE:
        runtime.notify(_NOTICES[portrait.kind])
    return patches


def _inpaint_mask(photo: np.ndarray, portrait: Portrait, mask: Patch) -> Patch:
    """Return the region of the uint8 `photo` with the binary `mask` inpainted, as RGB and alpha."""
    scale = portrait.pixels_per_mm
    cell_size = max(
        1,
        round(_CELL_SIZE_MM * scale),
        int(np.ceil(np.sqrt(mask.values.sum() / _MAX_HOLE_CELL_COUNT))),
    )
    margin, feather = _MARGIN_MM * scale, max(_FEATHER_MM * scale, 1)
    mask_coords = np.argwhere(mask.values)[:, ::-1] + mask.corners[0]
    box = compute_bounding_box(
        mask_coords, photo.shape, margin + feather + SOURCE_DISTANCE * cell_size
    )
    distances = ndimage.distance_transform_edt(mask.extract_box(box) == 0)
    alpha = (1 - (distances - margin) / feather).clip(0, 1).astype(np.float32)
    guide = _compute_guide(portrait, get_box_pixel_coords(box))
    image = to_float32(photo[box][..., :3])
    image += alpha[..., None] * (inpaint_from_patches(image, alpha > 0, guide, cell_size) - image)
    return Patch(box, np.dstack([image, alpha]))


def _compute_guide(portrait: Portrait, pixel_coords: np.ndarray) -> np.ndarray:
    """Return a value for `pixel_coords` (H, W, 2) that is positive on the face and the lobes."""
    if portrait.head is None:
        return np.zeros(pixel_coords.shape[:2])
    distances = portrait.head.compute_signed_distances(pixel_coords) / portrait.pixels_per_mm
    for lobe in portrait.points if portrait.kind == "earrings" else ():
        x, y = np.moveaxis((pixel_coords - lobe) / portrait.pixels_per_mm, -1, 0)
        lobe_distances = _LOBE_RADIUS_MM - np.hypot(x, y - y.clip(-_LOBE_HEIGHT_MM, 0))
        distances = np.maximum(distances, lobe_distances)
    return _GUIDE_GAIN * np.tanh(distances / _GUIDE_SCALE_MM)
