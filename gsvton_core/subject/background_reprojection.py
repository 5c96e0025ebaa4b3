"""Finds the pixels of a photo that show the background that other photos saw at the same point.

This reveals a wall in a narrow gap, such as that beside an arm, which SAM tends to close.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.colour import max_abs_channel_difference
from ..imaging.resample import make_pixel_grid, resize_image, sample_image
from ..scene.camera import Camera
from .background_depth import estimate_background_depth

_LONGEST_SIDE = 512  # pixels at which photos are compared; bounds the run time
_MAX_COLOUR_ERROR = 0.035  # RGB, 0 to 1; allows for noise and for errors of the background's depth
_WINDOW_SIZE = 3  # pixels over which the error is averaged
_VOTE_SIGMA = 2.0  # pixels; cloth of the wall's colour matches in patches, which would fray it
_MIN_MATCH_FRACTION = 0.5  # of the references that see a background point
_MIN_BACKGROUND_WEIGHT = 0.99  # interpolated; excludes samples that touch the person
_GAIN_STRIDE = 37  # subsamples the pixels from which an exposure ratio is estimated
_MIN_LEVEL = 1e-3  # keeps the exposure ratio of black pixels finite


@dataclass(frozen=True, eq=False)
class BackgroundReference:
    camera: Camera
    image: np.ndarray  # (H, W, 4): float RGB, then 1 where the photo shows the background


def match_background(
    camera: Camera,
    photo: np.ndarray,
    background_points: np.ndarray,
    references: Sequence[BackgroundReference],
) -> np.ndarray:
    """Return the degree (H, W), 0 to 1, to which float RGB `photo` matches `references`.

    `background_points` (N, 3) give the depth at which the references are sampled.
    """
    small_camera = camera.limit_resolution(_LONGEST_SIDE)
    if (depth := estimate_background_depth(small_camera, background_points)) is None:
        return np.zeros(photo.shape[:2], np.float32)
    colours = resize_image(photo, small_camera.width, small_camera.height)
    pixel_coords = make_pixel_grid(depth.shape).reshape(-1, 2)
    points = small_camera.unproject(pixel_coords, depth.ravel()).astype(np.float32)
    match_counts, reference_counts = np.zeros((2, *depth.shape), np.float32)
    for reference in references:
        coords = reference.camera.project(points)[0].T
        samples = sample_image(reference.image, *coords).reshape(*depth.shape, 4)
        is_visible = samples[..., 3] > _MIN_BACKGROUND_WEIGHT
        if not is_visible.any():
            continue
        gain = np.median(
            colours[is_visible][::_GAIN_STRIDE]
            / samples[is_visible][::_GAIN_STRIDE, :3].clip(_MIN_LEVEL),
            axis=0,
        )
        error = ndimage.uniform_filter(gain * samples[..., :3] - colours, _WINDOW_SIZE, axes=(0, 1))
        match_counts += is_visible & (max_abs_channel_difference(error) < _MAX_COLOUR_ERROR)
        reference_counts += is_visible
    is_match = match_counts >= np.maximum(_MIN_MATCH_FRACTION * reference_counts, 1)
    return resize_image(
        ndimage.gaussian_filter(is_match.astype(np.float32), _VOTE_SIGMA), *photo.shape[1::-1]
    )
