"""Estimates a photo's lighting, for relighting a product that was photographed in a studio."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..anchors.limb_contour import LimbContour
from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.oriented_crop import OrientedCrop
from ..imaging.resample import to_float32

# Exposure and white balance. Colours and luma are in [0, 1].
_SCENE_SAMPLE_COUNT = 160  # approximate samples along the longer side; bounds the cost
_LUMA_QUANTILES = [0.005, 0.9, 0.99]  # the scene's black level, highlight threshold and white level
_MAX_NEUTRAL_SATURATION = 0.2  # a less saturated highlight shows the illuminant's colour
_MIN_NEUTRAL_FRACTION = 0.2  # of the highlights; with fewer, no colour cast is estimated
_MAX_COLOUR_CAST = 0.07  # relative deviation per channel
_COLOUR_CAST_GAIN = 0.7  # the fraction of the cast that is applied
_SCENE_WHITE_LEVELS, _PRODUCT_WHITE_LEVELS = [0.25, 0.9], [0.68, 0.99]  # the exposure curve
_BLACK_LEVEL_GAIN, _MAX_BLACK_LEVEL = 0.6, 0.07  # limit the loss of contrast in a bright scene

# The shading profile across the limb.
_PROFILE_COORDS = np.linspace(-0.9, 0.9, 19)  # lateral; the limb's edges are at -1 and 1
_PROFILE_HALF_LENGTH, _PROFILE_ROW_COUNT = 0.35, 15  # limb widths, and rows under the accessory
_PROFILE_SIGMA = 2.5  # samples; suppresses skin texture
_LUMA_OFFSET = 0.03  # stabilises ratios on a dark limb
_FULLY_LIT_QUANTILE = 0.8  # of the profile; normalised to 1
_MIN_SHADING, _MAX_SHADING = 0.3, 1.03  # bound the normalised profile
_SHADING_EXPONENT = 0.55  # reduces its contrast
_DIRECTION_GAIN = 4  # converts the profile's slope to a direction in [-1, 1]

# Image noise.
_MIN_NOISE_CROP_SIZE, _MAX_NOISE_CROP_SIZE = 4, 96  # pixels per side of the sampled skin
_NOISE_FILTER_SIGMA = 1  # pixels; finer detail counts as noise
_STD_PER_MAD = 1.5  # converts a median absolute deviation to a standard deviation
_MAX_NOISE_STD = 0.012  # keeps skin texture from being counted as noise


@dataclass(frozen=True, eq=False)
class Lighting:
    """A photo's tonal range, its shading across the limb, and its noise level."""

    white_point: np.ndarray  # (3,): the RGB that the product's white maps to
    black_point: np.ndarray  # (3,): the RGB that the product's black maps to
    shading_profile: (
        np.ndarray
    )  # brightness at each of `_PROFILE_COORDS`, 1 where the limb is fully lit
    noise_std: float  # the noise's standard deviation, for luma in [0, 1]

    def sample_shading(self, lateral: np.ndarray) -> np.ndarray:
        """Return the relative brightness at the lateral coordinates `lateral`."""
        return np.interp(lateral, _PROFILE_COORDS, self.shading_profile)

    @property
    def lateral_direction(self) -> float:
        """The light's direction, from -1 (from the limb's left) to 1 (from the limb's right)."""
        return float(
            np.clip(
                _DIRECTION_GAIN * np.polyfit(_PROFILE_COORDS, self.shading_profile, 1)[0], -1, 1
            )
        )


def estimate_lighting(
    photo: np.ndarray, limb: LimbContour, limb_image: np.ndarray, image_origin: np.ndarray
) -> Lighting:
    """Return the lighting at the origin of `limb`.

    `limb_image` is a float crop of `photo` with no old accessory, whose top left is `image_origin`.
    Exposure comes from the whole scene and never from the skin, or dark skin would dim the product.
    """
    stride = max(1, max(photo.shape) // _SCENE_SAMPLE_COUNT)
    scene_colours = to_float32(photo[::stride, ::stride, :3]).reshape(-1, 3)
    luma = scene_colours @ LUMA_WEIGHTS
    black_level, highlight_threshold, white_level = np.quantile(luma, _LUMA_QUANTILES)
    highlights = scene_colours[luma >= highlight_threshold]
    neutrals = highlights[np.ptp(highlights, axis=1) < _MAX_NEUTRAL_SATURATION * highlights.max(1)]
    colour_cast = np.zeros(3)
    if len(neutrals) > _MIN_NEUTRAL_FRACTION * len(highlights):
        colour_cast = (neutrals.mean(0) / (neutrals.mean(0) @ LUMA_WEIGHTS + 1e-6) - 1).clip(
            -_MAX_COLOUR_CAST, _MAX_COLOUR_CAST
        )
    white_point = np.interp(white_level, _SCENE_WHITE_LEVELS, _PRODUCT_WHITE_LEVELS) * (
        1 + _COLOUR_CAST_GAIN * colour_cast
    )

    width = limb.interpolate_width(0)
    pixel_coords = (
        limb.to_pixel_coords(
            np.linspace(-_PROFILE_HALF_LENGTH, _PROFILE_HALF_LENGTH, _PROFILE_ROW_COUNT)[:, None]
            * width,
            _PROFILE_COORDS,
        )
        - image_origin
    )
    x, y = (
        pixel_coords.clip(0, np.array(limb_image.shape[1::-1]) - 1).astype(int).transpose(2, 0, 1)
    )
    profile = (
        ndimage.gaussian_filter1d(
            np.median(limb_image[y, x] @ LUMA_WEIGHTS, axis=0), _PROFILE_SIGMA, mode="nearest"
        )
        + _LUMA_OFFSET
    )
    shading = (profile / np.quantile(profile, _FULLY_LIT_QUANTILE)).clip(
        _MIN_SHADING, _MAX_SHADING
    ) ** _SHADING_EXPONENT

    skin_luma = (
        OrientedCrop(
            limb.origin - image_origin,
            limb.axis,
            1,
            (max(_MIN_NOISE_CROP_SIZE, min(round(width / 2), _MAX_NOISE_CROP_SIZE)),) * 2,
        ).extract(limb_image)
        @ LUMA_WEIGHTS
    )
    noise_std = _STD_PER_MAD * np.median(
        np.abs(skin_luma - ndimage.gaussian_filter(skin_luma, _NOISE_FILTER_SIGMA))
    )
    return Lighting(
        white_point,
        np.full(3, min(_BLACK_LEVEL_GAIN * black_level, _MAX_BLACK_LEVEL)),
        shading,
        float(min(noise_std, _MAX_NOISE_STD)),
    )
