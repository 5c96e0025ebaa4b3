"""Try-on metrics that need no ground-truth image."""

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import require_library
from ..imaging.colour import max_abs_channel_difference
from ..imaging.masks import erode_mask
from ..imaging.resample import sample_image, to_uint8
from ..scene.skeleton import BodyPart, Skeleton
from ..segmentation.cutout import Cutout
from .rendered_view import RenderedView

_MIN_VISIBLE_DIFFERENCE = 8 / 255  # in any channel; a smaller change is not counted
_DEPTH_TOLERANCE = 0.012  # metres within which two depths are the same surface
_EAR_WEIGHT, _NECK_WEIGHT = 0.72, 0.28  # interpolate the plane that separates head and neck
_MIN_BACKGROUND_DISTANCE = 0.3  # metres outside the skeleton's capsules
_PRESERVED_EROSION = 2  # pixels; excludes edges that mix with the garment

_MAX_COLOUR_SAMPLES = 3000  # per image; bounds the cost of the neighbour search
_MISSING_GARMENT_ERROR = 100.0  # CIELAB units, reported if either mask is empty
_LAB_WEIGHTS = 0.5, 1, 1  # lightness has half weight, because rendered cloth is shaded
# The distance is to the neighbour at rank N / 100, so that one outlier cannot match a whole colour.
_NEIGHBOUR_RANK_DIVISOR = 100

_PADDED_SIZE_RATIO = 1.1  # side of the white square over the garment's longest side

_GARMENT_EROSION = 4  # pixels; keeps the blur from mixing in colours from outside the garment
_BLUR_SIGMA = 2  # pixels; keeps resampling of a fine print from counting as disagreement
_MIN_INTERIOR_COVERAGE = 0.99  # of an interpolated sample, for it to be inside the garment
# Parts that no garment of the category covers.
_PRESERVED_PARTS = {
    "upper": (BodyPart.HAND, BodyPart.SHIN, BodyPart.FOOT),
    "lower": (BodyPart.UPPER_ARM, BodyPart.FOREARM, BodyPart.HAND),
    "dress": (BodyPart.HAND,),
}


def detect_outside_changes(
    before: RenderedView, after: RenderedView, skeleton: Skeleton, category: str
) -> np.ndarray:
    """Return a flag (M,) per pixel to preserve: True if `before` and `after` differ there."""
    has_depth = before.depth > 0
    points, (is_head, is_preserved) = (
        before.points[has_depth],
        np.zeros((2, *has_depth.shape), bool),
    )
    parts, distance = skeleton.find_nearest_parts(points)
    ears, neck = skeleton.get_midpoint("EAR"), skeleton.get_midpoint("SHOULDER")
    is_head[has_depth] = (parts == BodyPart.HEAD) & (
        (points - _EAR_WEIGHT * ears - _NECK_WEIGHT * neck) @ (ears - neck) > 0
    )
    is_preserved[has_depth] = np.isin(parts, _PRESERVED_PARTS[category]) | (
        distance > _MIN_BACKGROUND_DISTANCE
    )
    # The new garment may occlude a hand or the background, but not the face.
    is_preserved &= (
        ~before.is_garment & ~after.is_garment & (after.depth > before.depth - _DEPTH_TOLERANCE)
    )
    evaluation_mask = erode_mask(is_head | is_preserved, _PRESERVED_EROSION)
    return (
        max_abs_channel_difference(after.image - before.image)[evaluation_mask]
        > _MIN_VISIBLE_DIFFERENCE
    )


def compute_colour_error(view: RenderedView, product: Cutout) -> float:
    """Return the symmetric CIELAB Chamfer distance between the garment in `view` and `product`.

    The distance is insensitive to how much of a print is visible.
    """
    with require_library("kornia", "Scoring"):
        from kornia.color import rgb_to_lab
    lab_sets = []
    for colours in view.image[erode_mask(view.is_garment, 1)], product.image[product.interior_mask]:
        if not len(colours):
            return _MISSING_GARMENT_ERROR
        subsample = torch.from_numpy(
            colours[:: len(colours) // _MAX_COLOUR_SAMPLES + 1].T[..., None]
        )
        lab_sets.append(rgb_to_lab(subsample)[..., 0].numpy().T * _LAB_WEIGHTS)
    distances = (
        KDTree(first).query(second, [len(first) // _NEIGHBOUR_RANK_DIVISOR + 1])[0]
        for first, second in (lab_sets, lab_sets[::-1])
    )
    return float(np.mean([distance.mean() for distance in distances]))


def crop_garment_on_white(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the pixels of float RGB `image` in `mask`, centred on a white square, as uint8."""
    (box,) = ndimage.find_objects(mask.astype(int)) or [np.s_[:, :]]
    crop = np.where(mask[..., None], image, 1)[box]
    margins = [(round(_PADDED_SIZE_RATIO * max(crop.shape)) - side) // 2 for side in crop.shape[:2]]
    return to_uint8(np.pad(crop, [(m, m) for m in (*margins, 0)], constant_values=1))


def compute_view_disagreement(first: RenderedView, second: RenderedView) -> np.ndarray:
    """Return the colour difference (M,), 0 to 255, between `first` and `second`.

    There is one value per garment pixel that is visible in both views.
    """
    interior_mask = erode_mask(first.is_garment, _GARMENT_EROSION)
    pixel_coords, depth = second.camera.project(first.points[interior_mask])
    first_blurred, second_blurred = (
        ndimage.gaussian_filter(view.image, (_BLUR_SIGMA, _BLUR_SIGMA, 0))
        for view in (first, second)
    )
    samples = sample_image(
        np.dstack([second_blurred, second.depth, erode_mask(second.is_garment, _GARMENT_EROSION)]),
        *pixel_coords.T,
    )
    is_covisible = (np.abs(samples[:, 3] - depth) < _DEPTH_TOLERANCE) & (
        samples[:, 4] > _MIN_INTERIOR_COVERAGE
    )
    return 255 * np.abs(first_blurred[interior_mask] - samples[:, :3]).mean(1)[is_covisible]
