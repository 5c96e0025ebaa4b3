"""Adds a necklace or earrings to a portrait."""

from collections.abc import Sequence

import numpy as np

from ..accessory.earring_texture import EarringTexture, extract_earring_textures
from ..accessory.jewellery_compositing import composite_jewellery
from ..accessory.jewellery_warp import warp_earring, warp_necklace
from ..accessory.necklace_texture import NecklaceTexture, extract_necklace_texture
from ..anchors.portrait import Portrait
from ..anchors.settings import CompositeSettings
from ..errors import TryOnError
from ..imaging.image_patch import Patch
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, OrientedCrop, compute_bounding_box
from ..imaging.resample import to_uint8
from ..runtime import Runtime
from ..segmentation.product_image import ProductSegmenter, open_product_image

type Jewellery = NecklaceTexture | tuple[EarringTexture, EarringTexture]

_CLOSE_UP_SIZE = 512  # pixels
_CLOSE_UP_SPAN_MM = 300.0  # shows the face and the chest


def extract_jewellery(
    photo: np.ndarray,
    name: str,
    kind: str,
    mask: np.ndarray | None,
    runtime: Runtime,
    flip: bool = False,
) -> Jewellery:
    """Return the necklace or the earrings in the uint8 product `photo`, according to `kind`.

    `name` identifies the photo in error messages. `mask` (H, W) is an optional foreground mask.
    `flip` rotates the photo by 180 degrees.
    """
    if flip:
        photo, mask = photo[::-1, ::-1].copy(), None if mask is None else mask[::-1, ::-1].copy()
    product = open_product_image(photo, name, mask, ProductSegmenter(runtime))
    extract_textures = extract_necklace_texture if kind == "necklace" else extract_earring_textures
    return extract_textures(product)


def render_jewellery_patch(
    photo: np.ndarray,
    portrait: Portrait,
    jewellery: Jewellery,
    size_mm: float = 0.0,
    length_mm: float = 0.0,
    settings: CompositeSettings | None = None,
    removals: Sequence[Patch] = (),
) -> Patch:
    """Return the patch to paste on the uint8 `photo` in order to show `jewellery` on `portrait`.

    The result includes `removals`, the patches of `remove_old_jewellery`.
    """
    for removal in removals:
        photo = removal.paste_onto(photo)
    if isinstance(jewellery, NecklaceTexture):
        layers = [warp_necklace(jewellery, portrait, photo.shape, size_mm, length_mm)]
    else:
        centre = portrait.head.project((0, 0, 0)) if portrait.head else portrait.points.mean(0)
        sides = (portrait.points[:, 0] > centre[0]).tolist()
        layers = [
            warp_earring(
                jewellery[is_right], portrait, lobe, 2 * is_right - 1, photo.shape, size_mm
            )
            for lobe, is_right in zip(portrait.points, sides, strict=True)
        ]
    settings = settings or CompositeSettings()
    composites = [composite_jewellery(photo, portrait, layer, settings) for layer in layers]
    if not any(composite.values[..., 3].any() for composite in composites):
        raise TryOnError(
            f"The {portrait.kind} would be completely hidden. Check 'points' and 'size_mm'."
        )
    return _merge_patches([*removals, *composites], photo.shape)


def _merge_patches(patches: list[Patch], shape: tuple[int, ...]) -> Patch:
    """Return one patch that is equivalent to pasting the RGBA `patches` in order."""
    box = compute_bounding_box(np.vstack([patch.corners for patch in patches]), shape)
    merged = patches[0].extract_box(box)
    for patch in patches[1:]:
        values = patch.extract_box(box)
        np.copyto(merged[..., :3], values[..., :3], where=values[..., 3:] > 0)
        merged[..., 3] = np.maximum(merged[..., 3], values[..., 3])
    return Patch(box, merged)


def compute_portrait_crop(portrait: Portrait) -> OrientedCrop:
    """Return an upright square crop round the anchors of `portrait`."""
    scale = _CLOSE_UP_SPAN_MM * portrait.pixels_per_mm / _CLOSE_UP_SIZE
    centre = portrait.points[:2].mean(0)
    if portrait.head:
        centre[0] = portrait.head.project((0, 0, 0))[0]
    return OrientedCrop(centre, IMAGE_DOWN_AXIS, scale, (_CLOSE_UP_SIZE,) * 2)


def crop_portrait(image: np.ndarray, portrait: Portrait) -> np.ndarray:
    """Return the uint8 close-up of `compute_portrait_crop`, black outside `image`."""
    crop = compute_portrait_crop(portrait)
    return to_uint8(crop.extract(image[..., :3]) * crop.compute_valid_mask(image.shape)[..., None])
