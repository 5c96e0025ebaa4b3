"""Refuses a capture that cannot give a usable splat, before the fit and with the cause."""

from collections.abc import Sequence

import numpy as np

from ..errors import TryOnError
from ..scene.skeleton import Skeleton
from ..scene.views import View
from .person_masks import PersonMask

_MIN_TORSO_PIXELS = 40  # a standing person is then 130 pixels tall, and a hand is lost
_EXPOSURE_VIEW_COUNT, _EXPOSURE_SIDE = 8, 128  # of the photos measured, and their size in pixels
_CROP_MARGIN = 0.1  # metres around the joints
_HIGHLIGHT_QUANTILE, _SHADOW_QUANTILE = 0.99, 0.02
_MIN_HIGHLIGHT_LEVEL = 24  # of 255; darker highlights leave only noise
_MAX_SHADOW_LEVEL = 225  # of 255; brighter shadows mean that the person is clipped to white
_MIN_VIEW_AGREEMENT = 0.8  # of a mask inside the others' hull; a still person has over 0.95
_MAX_OUTLIER_FRACTION = 0.4  # of the views may disagree; they are left out of the fit


def check_photos(name: str, views: Sequence[View], skeleton: Skeleton) -> None:
    """Raise TryOnError if the person in the upright `views` is too small, dark or overexposed."""
    neck, hips = skeleton.get_midpoint("SHOULDER"), skeleton.get_midpoint("HIP")
    torso_pixels = np.median(
        [
            view.camera.fy
            * np.linalg.norm(neck - hips)
            / np.linalg.norm(view.camera.position - hips)
            for view in views
        ]
    )
    if torso_pixels < _MIN_TORSO_PIXELS:
        raise TryOnError(
            f"The person in {name} is too small: the torso is {torso_pixels:.0f} pixels long, and "
            f"a fit needs {_MIN_TORSO_PIXELS}. Move closer, or record at a higher resolution."
        )
    levels = []
    for view in views[:: max(len(views) // _EXPOSURE_VIEW_COUNT, 1)]:
        image = view.read_crop(skeleton.joints, _CROP_MARGIN, _EXPOSURE_SIDE)[1]
        levels.append(np.quantile(image[..., :3], [_SHADOW_QUANTILE, _HIGHLIGHT_QUANTILE]))
    shadow_level, highlight_level = np.median(levels, axis=0)
    if highlight_level < _MIN_HIGHLIGHT_LEVEL:
        raise TryOnError(
            f"{name} is too dark: its highlights reach {highlight_level:.0f} of 255. Record again "
            "in more light."
        )
    if shadow_level > _MAX_SHADOW_LEVEL:
        raise TryOnError(
            f"{name} is overexposed: its shadows are at {shadow_level:.0f} of 255. Record again "
            "with a lower exposure."
        )


def find_consistent_views(name: str, masks: Sequence[PersonMask | None]) -> list[bool]:
    """Return whether each of `masks` agrees with the others. Raise TryOnError if many do not."""
    is_consistent = [mask is None or mask.agreement >= _MIN_VIEW_AGREEMENT for mask in masks]
    if (outlier_count := is_consistent.count(False)) > _MAX_OUTLIER_FRACTION * len(masks):
        raise TryOnError(
            f"The person in {name} moved: in {outlier_count} of {len(masks)} photos their outline "
            "contradicts the others. Record again while they hold one pose, with their arms and "
            "head still."
        )
    return is_consistent
