"""Composites a warped accessory into a photo, with inpainting, relighting and contact shadows."""

import numpy as np

from ..anchors.adjacent_fingers import compute_adjacent_finger_heights
from ..anchors.settings import CompositeSettings
from ..anchors.wrist import Wrist
from ..errors import TryOnError
from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.image_patch import Patch
from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import build_rotation_2d, compute_bounding_box, get_box_pixel_coords
from ..imaging.resample import to_float32
from .lighting import Lighting, estimate_lighting
from .old_accessory_removal import inpaint_old_accessory

# Margins of the output box: in limb widths (inpainting needs more context), plus pixels.
_BOX_MARGIN, _INPAINTING_BOX_MARGIN, _BOX_PADDING = 0.2, 0.7, 4
_MAX_BLUR_SIGMA = 3  # pixels; a wider blur runs on a downscaled image
_MIN_BLUR_SIGMA = 0.5  # pixels; keeps the narrowest shadow antialiased

# Each shadow layer's blur sigma and offset, in millimetres for a watch, and its opacity.
_SHADOW_LAYERS = (0.6, 0.3, 0.45), (2.2, 1.8, 0.4)
_RELATIVE_THICKNESS = {"watch": 1.0, "bracelet": 0.55, "ring": 0.6}  # scales those lengths
_SHADOW_TINT = np.array([0.88, 1.0, 1.04], np.float32)  # light scattered through skin is red
_MIN_SHADOW_OPACITY = 0.004  # about one 8-bit level; anything fainter is left out of the mask
_MAX_SHADOW_OPACITY = 0.9  # keeps a shadow from turning black
# Fractions of a layer's offset: down the image, and across the limb away from the light.
_VERTICAL_SHADOW_OFFSET, _LATERAL_SHADOW_OFFSET = 0.7, 0.7
_SHADOW_EDGE_DIVISOR = 3  # fades the shadow over 1.5 pixels at the limb's edge
_SLEEVE_SHADOW_SIGMA = 0.03  # limb widths; softness of the sleeve's shadow on the accessory

# Brightness by absolute lateral coordinate: the band darkens as it curves away from the camera.
_FALLOFF_COORDS, _FALLOFF_GAINS = [0.7, 0.9, 1.05], [1, 0.86, 0.62]
# Exponent of the limb's shading by absolute lateral coordinate: the flat case is lit more evenly.
_SHADING_COORDS, _SHADING_EXPONENTS = [0.3, 0.9], [0.55, 1]
# A specular highlight stays bright in shade: the fraction restored, and the luma exponent.
_HIGHLIGHT_GAIN, _HIGHLIGHT_EXPONENT = 0.5, 4
# Polished metal mirrors the skin beside it: the strength, and the width of the affected rim.
_SKIN_REFLECTANCES, _SKIN_REFLECTION_SIGMA_MM = {"watch": 0.4, "bracelet": 0.45, "ring": 0.7}, 0.7
_GRAZING_EXPOSURES = [0.1, 0.4, 0.7]  # to the skin, at each of `_FALLOFF_COORDS`
_SKIN_ALBEDO = 0.8  # of the brightest channel; the same for all skin, which only sets the hue
_SKIN_COLOUR_OFFSET = 0.05  # stabilises the hue of skin in deep shade
_NOISE_GAIN = 0.5  # fraction of the photo's noise that is added to the accessory


def composite_accessory(
    photo: np.ndarray, wrist: Wrist, warped: Patch, settings: CompositeSettings
) -> Patch:
    """Return the region of `photo` with `warped` composited, as (H, W, 4) float32 in [0, 1].

    The channels are RGB and a feathered mask, outside which the photo must stay unchanged.
    """
    if not warped.values[..., 3].any():
        raise TryOnError(
            f"The warped {wrist.kind} is empty or off the photo. Check its position and size."
        )
    removal_mask = wrist.old_accessory_mask if settings.remove_old else None
    bounding_points = np.vstack(
        [warped.corners, wrist.centre, *([removal_mask.corners] if removal_mask else [])]
    )
    box = compute_bounding_box(
        bounding_points,
        photo.shape,
        (_INPAINTING_BOX_MARGIN if removal_mask else _BOX_MARGIN) * wrist.width + _BOX_PADDING,
    )
    image, pixel_coords = to_float32(photo[box][..., :3]), get_box_pixel_coords(box)
    if removal_mask:
        image = inpaint_old_accessory(image, box, wrist, removal_mask)
    illumination = estimate_lighting(photo, wrist.limb, image, pixel_coords[0, 0] - 0.5)

    layer = warped.extract_box(box)
    colours, alpha = layer[..., :3], layer[..., 3]
    lateral = wrist.limb.to_limb_coords(pixel_coords)[1].astype(np.float32)
    sleeve_alpha = (
        np.zeros_like(alpha) if wrist.sleeve_mask is None else wrist.sleeve_mask.extract_box(box)
    )
    # The shadow is clipped to the skin, since the background may be distant.
    skin_alpha = np.maximum(
        ((1 - np.abs(lateral)) * wrist.width / _SHADOW_EDGE_DIVISOR + 0.5).clip(0, 1),
        np.isfinite(compute_adjacent_finger_heights(wrist, pixel_coords)),
    )
    pixels_per_mm = wrist.width / wrist.width_mm
    shadow = render_contact_shadow(
        alpha, _RELATIVE_THICKNESS[wrist.kind] * pixels_per_mm, wrist.limb.axis, illumination
    )
    shadow = apply_shadow(image, settings.shadow * shadow * skin_alpha * (1 - sleeve_alpha))

    is_visible = alpha > 0
    exposure_to_skin = 1 - blur_mask(alpha, _SKIN_REFLECTION_SIGMA_MM * pixels_per_mm)[is_visible]
    relit = relight_colours(colours[is_visible], lateral[is_visible], illumination)
    relit *= compute_skin_reflection(
        image[is_visible], lateral[is_visible], exposure_to_skin, _SKIN_REFLECTANCES[wrist.kind]
    )
    colours[is_visible] += settings.light * (relit - colours[is_visible])
    if wrist.sleeve_mask is not None:
        colours *= 1 - blur_mask(sleeve_alpha, _SLEEVE_SHADOW_SIGMA * wrist.width)[..., None] * min(
            settings.shadow, 1
        )
        alpha = alpha * (1 - sleeve_alpha)
    image += alpha[..., None] * (colours.clip(0, 1) - image)
    mask = np.maximum(
        np.maximum(alpha, shadow), removal_mask.extract_box(box) if removal_mask else 0
    )
    return Patch(box, np.dstack([image.clip(0, 1), mask]).astype(np.float32))


def blur_mask(mask: np.ndarray, sigma: float) -> np.ndarray:
    """Blur `mask` by `sigma` pixels, downscaling first so that a large `sigma` costs no more."""
    cv2, downscale = import_opencv(), max(sigma / _MAX_BLUR_SIGMA, 1)
    size = np.ceil(np.divide(mask.shape[::-1], downscale)).astype(int).tolist()
    downscaled = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return cv2.resize(
        cv2.GaussianBlur(downscaled, (0, 0), max(sigma / downscale, _MIN_BLUR_SIGMA)),
        mask.shape[::-1],
    )


def compute_skin_reflection(
    skin_colours: np.ndarray, lateral: np.ndarray, exposure: np.ndarray, reflectance: float
) -> np.ndarray:
    """Return (N, 3) gains that tint an accessory with the `skin_colours` (N, 3) under it.

    A surface faces the skin near its own outline, where `exposure` (N,) is high, and where it
    curves round the limb.
    """
    skin_colour = np.median(skin_colours, axis=0) + _SKIN_COLOUR_OFFSET
    weights = (exposure + np.interp(np.abs(lateral), _FALLOFF_COORDS, _GRAZING_EXPOSURES)).clip(
        0, 1
    )
    return 1 + reflectance * weights[:, None] * (_SKIN_ALBEDO * skin_colour / skin_colour.max() - 1)


def render_contact_shadow(
    alpha: np.ndarray, pixels_per_mm: float, limb_axis: np.ndarray, illumination: Lighting
) -> np.ndarray:
    """Return the (H, W) opacity of the shadow of `alpha`, whose size `pixels_per_mm` scales."""
    direction = (
        np.array([0, _VERTICAL_SHADOW_OFFSET])
        - _LATERAL_SHADOW_OFFSET * illumination.lateral_direction * build_rotation_2d(limb_axis)[0]
    )
    transmittance = np.ones_like(alpha)
    for sigma_mm, offset_mm, opacity in _SHADOW_LAYERS:
        translation = np.column_stack([np.eye(2), direction * offset_mm * pixels_per_mm])
        shifted_alpha = import_opencv().warpAffine(
            np.ascontiguousarray(alpha),
            translation,
            alpha.shape[::-1],
            borderMode=import_opencv().BORDER_REPLICATE,
        )
        transmittance *= 1 - opacity * blur_mask(shifted_alpha, sigma_mm * pixels_per_mm)
    return 1 - transmittance


def apply_shadow(image: np.ndarray, shadow: np.ndarray) -> np.ndarray:
    """Darken `image` (H, W, 3) in place by the opacity `shadow`, and return the applied opacity."""
    shadow = np.where(shadow > _MIN_SHADOW_OPACITY, shadow.clip(max=_MAX_SHADOW_OPACITY), 0)
    image *= 1 - shadow[..., None] * _SHADOW_TINT
    return shadow


def relight_colours(colours: np.ndarray, lateral: np.ndarray, illumination: Lighting) -> np.ndarray:
    """Return `colours` (N, 3) with the shading, tonal range and noise of `illumination`."""
    falloff = np.interp(np.abs(lateral), _FALLOFF_COORDS, _FALLOFF_GAINS)
    shading = (
        illumination.sample_shading(lateral)
        ** np.interp(np.abs(lateral), _SHADING_COORDS, _SHADING_EXPONENTS)
        * falloff
    )
    shaded = (
        colours
        * (
            shading
            + _HIGHLIGHT_GAIN * (1 - shading) * (colours @ LUMA_WEIGHTS) ** _HIGHLIGHT_EXPONENT
        )[..., None]
    )
    noise = np.random.default_rng(0).standard_normal(lateral.shape, np.float32)[..., None]
    return (
        illumination.black_point
        + shaded * (illumination.white_point - illumination.black_point)
        + _NOISE_GAIN * illumination.noise_std * noise
    )
