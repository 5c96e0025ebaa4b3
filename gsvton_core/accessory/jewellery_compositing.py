"""Composites a warped necklace or earring into a portrait, behind the face and the hair."""

import numpy as np
from scipy import ndimage

from ..anchors.limb_contour import LimbContour
from ..anchors.portrait import Portrait
from ..anchors.settings import CompositeSettings
from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.image_patch import Patch
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, compute_bounding_box, get_box_pixel_coords
from ..imaging.resample import to_float32
from .compositing import (
    apply_shadow,
    blur_mask,
    compute_skin_reflection,
    relight_colours,
    render_contact_shadow,
)
from .jewellery_cutout import unpremultiply_colours
from .lighting import Lighting, estimate_lighting

# By kind: the size and the opacity of the shadow, relative to a watch's.
_RELATIVE_SHADOWS = {"necklace": (0.9, 0.85), "earrings": (0.9, 0.75)}
_FACE_WIDTH_MM = 110.0  # across the cheeks, which show the light's direction
_MAX_LATERAL_COORD = 0.45  # jewellery faces forward, so it is not as dark as the face's edge
_REFLECTANCE, _REFLECTION_SIGMA_MM = 0.35, 0.7  # metal mirrors the skin within this of its outline
# Jewellery is a few pixels wide, so averaging has removed the glints that make it look metallic.
_RELIEF_SIGMA_MM, _RELIEF_GAIN = 1.0, 0.9  # of its rounded outline, which is lit from above
_DETAIL_SIGMA_MM, _DETAIL_GAIN = 1.5, 1.5  # of the contrast that is restored
_GLINT_GAIN = 1.1  # the brightness that clipped highlights lose in the average
_MAX_LUMA = 0.88  # after those gains; diamonds would otherwise turn paper-white
_LOBE_RADII_MM = 6.0, 10.0  # round a piercing; the person's mask often misses a lobe
_MIN_ALPHA = 0.004  # about one 8-bit level; anything fainter is left out of the mask
_MAX_FRONTAL_SINE = 0.12  # of the head's yaw; turned further, the near ear is before the jaw
_JAW_FEATHER_MM = 1.5  # about the error of the face mesh's outline
# From the neck's sides. Nearer, the chain ends at the silhouette; further, no mask can cut it.
_SILHOUETTE_DISTANCES_MM = 18.0, 28.0
# The light on the nearby skin, relative to the cheeks.
_SKIN_LIGHT_SIGMA_MM = 6.0  # ignores moles and creases, and resolves the chin's shadow
_SKIN_LIGHT_EXPONENT = 0.45  # metal reflects the room too, so it darkens less than skin
_MIN_SKIN_PROBABILITY = 0.9  # excludes dark cloth that the mask is unsure of
_MIN_SKIN_LIGHT = 0.72
_SKIN_PRIOR_WEIGHT = 0.1  # blurred skin coverage; with less, the light tends to 1


def composite_jewellery(
    photo: np.ndarray, portrait: Portrait, warped: Patch, settings: CompositeSettings
) -> Patch:
    """Return the region of the uint8 `photo` with the premultiplied RGBA `warped` composited.

    The channels are RGB and a feathered mask, outside which the photo must stay unchanged.
    """
    box, scale = warped.box, portrait.pixels_per_mm
    image, pixel_coords = to_float32(photo[box][..., :3]), get_box_pixel_coords(box)
    skin_colours = _sample_skin_colours(photo, portrait)
    limb, illumination = _estimate_portrait_lighting(photo, portrait)
    alpha, colours = warped.values[..., 3], unpremultiply_colours(warped.values)
    visibility, receiver = np.ones((2, *alpha.shape), np.float32)
    skin_light = np.ones_like(alpha)
    if (head := portrait.head) and portrait.masks:
        skin, hair, receiver = portrait.masks.warp_to_photo(box)  # the backdrop gets no shadow
        face = (head.compute_signed_distances(pixel_coords) / (_JAW_FEATHER_MM * scale) - 1).clip(
            0, 1
        )
        if portrait.kind == "necklace":
            is_skin = skin > _MIN_SKIN_PROBABILITY
            skin_light = _estimate_skin_light(image, is_skin, skin_colours, scale)
            distances = np.linalg.norm(pixel_coords[..., None, :] - portrait.points[:2], axis=-1)
            is_on_chest = np.interp(distances.min(-1) / scale, _SILHOUETTE_DISTANCES_MM, (0, 1))
            visibility = (1 - hair) * (1 - face) * np.maximum(receiver, is_on_chest)
        else:
            distances = np.linalg.norm(pixel_coords[..., None, :] - portrait.points, axis=-1)
            receiver = np.maximum(
                receiver, np.interp(distances.min(-1) / scale, _LOBE_RADII_MM, (1, 0))
            )
            sign = np.sign(warped.corners.mean(0)[0] - head.project((0, 0, 0))[0])
            if sign * head.axes[0, 2] > -_MAX_FRONTAL_SINE:
                visibility = 1 - face

    shadow_size, shadow_opacity = _RELATIVE_SHADOWS[portrait.kind]
    shadow = shadow_opacity * render_contact_shadow(
        alpha, shadow_size * scale, limb.axis, illumination
    )
    shadow = apply_shadow(image, settings.shadow * shadow * visibility * receiver)
    alpha = np.where(alpha * visibility > _MIN_ALPHA, alpha * visibility, 0)
    is_visible = alpha > 0
    lateral = limb.to_limb_coords(pixel_coords[is_visible])[1]
    relit = skin_light[is_visible, None] * relight_colours(
        colours[is_visible], lateral.clip(-_MAX_LATERAL_COORD, _MAX_LATERAL_COORD), illumination
    )
    relit *= _compute_relief(colours, warped.values[..., 3], scale)[is_visible, None]
    if portrait.kind == "necklace" and is_visible.any():
        exposure = 1 - blur_mask(alpha, _REFLECTION_SIGMA_MM * scale)[is_visible]
        relit *= compute_skin_reflection(
            skin_colours, np.zeros_like(lateral), exposure, _REFLECTANCE
        )
    colours[is_visible] += settings.light * (relit - colours[is_visible])
    image += alpha[..., None] * (colours.clip(0, 1) - image)
    return Patch(box, np.dstack([image.clip(0, 1), np.maximum(alpha, shadow)]).astype(np.float32))


def _compute_relief(colours: np.ndarray, alpha: np.ndarray, scale: float) -> np.ndarray:
    """Return gains (H, W) that give a small piece its contrast. `scale` is in pixels per mm."""
    luma, sigma = colours @ LUMA_WEIGHTS, _DETAIL_SIGMA_MM * scale
    mean_luma = blur_mask(alpha * luma, sigma) / blur_mask(alpha, sigma).clip(_MIN_ALPHA)
    slopes = ndimage.gaussian_filter(alpha, _RELIEF_SIGMA_MM * scale, order=(1, 0))
    slopes *= _RELIEF_SIGMA_MM * scale
    log_gains = _DETAIL_GAIN * (luma - mean_luma) + _RELIEF_GAIN * slopes
    return np.minimum(_GLINT_GAIN * np.exp(log_gains), _MAX_LUMA / luma.clip(_MIN_ALPHA))


def _estimate_portrait_lighting(
    photo: np.ndarray, portrait: Portrait
) -> tuple[LimbContour, Lighting]:
    """Return the face as a cylinder, and its lighting. Without a face, the neck takes its role."""
    head, width = portrait.head, _FACE_WIDTH_MM * portrait.pixels_per_mm
    centre = head.skin_coords.mean(0) if head else portrait.points[:2].mean(0)
    limb = LimbContour.from_constant_width(centre, IMAGE_DOWN_AXIS, width)
    box = compute_bounding_box(centre, photo.shape, width)
    origin = np.array([box[1].start, box[0].start])
    return limb, estimate_lighting(photo, limb, to_float32(photo[box][..., :3]), origin)


def _sample_skin_colours(photo: np.ndarray, portrait: Portrait) -> np.ndarray:
    """Return float colours (N, 3) of the cheeks, or of the anchors' midpoint without a face."""
    if portrait.head:
        return portrait.head.sample_skin_colours(photo)
    pixel_coords = portrait.points[:2].mean(0, keepdims=True)
    x, y = pixel_coords.clip(0, np.array(photo.shape[1::-1]) - 1).astype(int).T
    return to_float32(photo[y, x, :3])


def _estimate_skin_light(
    image: np.ndarray, skin: np.ndarray, cheek_colours: np.ndarray, scale: float
) -> np.ndarray:
    """Return the brightness (H, W) of the mask `skin` in `image`, relative to `cheek_colours`.

    `scale` is in pixels per millimetre.
    """
    cheek_luma = max(float(np.median(cheek_colours @ LUMA_WEIGHTS)), _MIN_ALPHA)
    light, weight = (
        blur_mask(values, _SKIN_LIGHT_SIGMA_MM * scale) + _SKIN_PRIOR_WEIGHT
        for values in (skin * (image @ LUMA_WEIGHTS) / cheek_luma, skin)
    )
    return ((light / weight) ** _SKIN_LIGHT_EXPONENT).clip(_MIN_SKIN_LIGHT, 1)
