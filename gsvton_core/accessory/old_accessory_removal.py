"""Inpaints an old accessory: with skin inside the limb's edges, and background outside them."""

import numpy as np
from scipy import ndimage

from ..anchors.limb_contour import LimbContour
from ..anchors.wrist import Wrist
from ..imaging.image_patch import Patch
from ..imaging.masks import dilate_mask, erode_mask, keep_largest_component
from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import Box, compute_bounding_box, get_box_pixel_coords
from ..imaging.resample import (
    downscale_image,
    inpaint_push_pull,
    reflect_coords,
    resize_image,
    sample_image,
    to_float32,
    to_uint8,
)
from ..imaging.skin import to_log_opponent

_MIN_KNOWN_COVERAGE = 0.99  # a resampled pixel with less coverage is mixed with the hole

# Background inpainting.
_MIN_BACKGROUND_LATERAL_COORD = 1.08  # leaves a margin outside the limb's edges
_MAX_INPAINT_SIZE = 256  # pixels; bounds the cost of inpainting
_INPAINT_RADIUS = 4  # pixels of the downscaled image that Telea's method samples
_INPAINT_SIGMA = 1  # pixels of the downscaled image; separates colour from detail
_MAX_BACKGROUND_DETAIL = 0.06  # RGB amplitude; keeps edges out of the mirrored detail

# Skin inpainting, on a strip resampled in limb coordinates.
_MIN_COLUMN_COUNT, _MAX_COLUMN_COUNT = 16, 256  # bounds on the strip's resolution
_STRIP_HALF_LENGTH = 1.6  # limb widths of skin to each side of the accessory
# The strip omits the edge, which is mixed with background: in pixels, and in lateral coordinates.
_EDGE_MARGIN_PIXELS, _EDGE_MARGIN = 3, 0.02
_DETAIL_SIGMA = 0.022  # limb widths; finer detail is copied, and coarser shading is interpolated
_AXIAL_SIGMA_FACTOR = 2  # times `_DETAIL_SIGMA`: more smoothing along the limb than across it
_COLUMN_SIGMA_FACTOR = 0.7  # times `_DETAIL_SIGMA`: blends separately interpolated columns
_DETAIL_OFFSET = 0.02  # RGB; stabilises the detail ratio in dark pixels
_MIN_DETAIL_RATIO, _MAX_DETAIL_RATIO = 0.6, 1.5  # limit outliers in the copied detail
_MIN_SOURCE_ROW_COVERAGE = 0.9  # known fraction of a row that can supply detail
_SUFFICIENT_RUN_LENGTH = 0.4  # limb widths; longer runs of source rows score the same
_RUN_START_PENALTY = 1e-3  # per row; breaks ties in favour of the run nearest the hand
_REDNESS_FILTER_SIZE = 5  # strip pixels; suppresses noise
# Log-opponent redness by which skin may differ from the hand side: relative, and absolute.
_RELATIVE_REDNESS_TOLERANCE, _REDNESS_TOLERANCE = 0.45, 0.03
_MIN_SKIN_FRACTION = 0.4  # with fewer matching pixels, the whole elbow side is rejected

# Segmentation of the old accessory.
_SEGMENTATION_MARGIN = 0.5  # limb widths of context for inpainting
_MIN_ACCESSORY_DIFFERENCE = 0.35  # log-opponent distance from the inpainted image
_MORPHOLOGY_RADIUS = 0.02  # limb widths; closes gaps and removes thin components


def inpaint_old_accessory(
    image: np.ndarray, box: Box, wrist: Wrist, old_accessory_mask: Patch
) -> np.ndarray:
    """Return a copy of `image` with `old_accessory_mask` inpainted.

    `image` is the photo's crop at `box`, as (H, W, 3) floats in [0, 1].
    """
    hole_mask, pixel_coords = old_accessory_mask.extract_box(box), get_box_pixel_coords(box)
    axial, lateral = wrist.limb.to_limb_coords(pixel_coords)
    limb_alpha = ((1 - np.abs(lateral)) * wrist.width / 2 + 0.5).clip(0, 1)[..., None]
    is_unoccluded = ~dilate_mask(hole_mask > 0, 1)
    background = _inpaint_background(
        image, is_unoccluded & (np.abs(lateral) > _MIN_BACKGROUND_LATERAL_COORD)
    )
    if wrist.sleeve_mask is not None:
        is_unoccluded &= wrist.sleeve_mask.extract_box(box) == 0
    skin = _inpaint_skin(image, is_unoccluded, pixel_coords[0, 0] - 0.5, wrist.limb, axial, lateral)
    return image + hole_mask[..., None] * (background + limb_alpha * (skin - background) - image)


def _inpaint_background(image: np.ndarray, known_mask: np.ndarray) -> np.ndarray:
    """Return `image` inpainted outside `known_mask`.

    The result is Telea inpainting, which extends edges, plus detail mirrored at the hole's
    boundary.
    """
    if not known_mask.any():
        return image
    cv2, downscaled = import_opencv(), to_uint8(downscale_image(image, _MAX_INPAINT_SIZE))
    hole_mask = (
        resize_image(known_mask, downscaled.shape[1], downscaled.shape[0]) < _MIN_KNOWN_COVERAGE
    ).astype(np.uint8)
    inpainted = cv2.inpaint(
        np.ascontiguousarray(downscaled), hole_mask, _INPAINT_RADIUS, cv2.INPAINT_TELEA
    )
    low_pass = resize_image(
        to_float32(cv2.GaussianBlur(inpainted, (0, 0), _INPAINT_SIGMA)),
        known_mask.shape[1],
        len(known_mask),
    )
    nearest_indices = ndimage.distance_transform_edt(
        ~known_mask, return_distances=False, return_indices=True
    )
    max_indices = np.reshape(known_mask.shape, (2, 1, 1)) - 1
    rows, columns = (2 * nearest_indices - np.indices(known_mask.shape)).clip(0, max_indices)
    detail = ((image - low_pass) * known_mask[..., None]).clip(
        -_MAX_BACKGROUND_DETAIL, _MAX_BACKGROUND_DETAIL
    )
    return low_pass + detail[rows, columns]


def _find_skin_pixels(
    strip: np.ndarray, known_mask: np.ndarray, row_coords: np.ndarray
) -> np.ndarray:
    """Return a mask of the hand side of `strip` and of the pixels with that side's redness.

    This excludes a cuff, or a remnant of the old accessory, on the elbow side of the hole.
    """
    redness = ndimage.uniform_filter(to_log_opponent(strip)[..., 1], _REDNESS_FILTER_SIZE)
    is_hand_side = known_mask & (row_coords < 0)[:, None]
    mean_redness = (redness * is_hand_side).sum(0) / is_hand_side.sum(0).clip(1)
    is_similar = (
        np.abs(redness - mean_redness)
        < _RELATIVE_REDNESS_TOLERANCE * np.abs(mean_redness) + _REDNESS_TOLERANCE
    )
    is_elbow_side = known_mask & ~is_hand_side
    return is_hand_side | (
        is_similar & (is_similar[is_elbow_side].sum() > _MIN_SKIN_FRACTION * is_elbow_side.sum())
    )


def _extrapolate_cropped_columns(
    shading: np.ndarray, known_mask: np.ndarray, row_coords: np.ndarray
) -> None:
    """Continue each column of `shading` that has no known elbow side, in place.

    It follows the nearest complete column's change along the limb. A constant would leave a step.
    """
    is_complete = known_mask[row_coords > 0].any(0)
    complete_columns = np.flatnonzero(is_complete)
    if not len(complete_columns):
        return
    for column in np.flatnonzero(~is_complete & known_mask.any(0)):
        last_row = np.flatnonzero(known_mask[:, column])[-1]
        nearest = complete_columns[np.abs(complete_columns - column).argmin()]
        reference = shading[last_row:, nearest] + _DETAIL_OFFSET
        shading[last_row:, column] *= reference / reference[0]


def _inpaint_skin(
    image: np.ndarray,
    is_unoccluded: np.ndarray,
    image_origin: np.ndarray,
    limb: LimbContour,
    axial: np.ndarray,
    lateral: np.ndarray,
) -> np.ndarray:
    """Return synthesised skin colours at the limb coordinates `axial` and `lateral`.

    Each column along the limb is interpolated separately, which preserves the lateral shading.
    """
    width = limb.interpolate_width(0)
    column_count = int(np.clip(width, _MIN_COLUMN_COUNT, _MAX_COLUMN_COUNT))
    row_coords = np.arange(
        -_STRIP_HALF_LENGTH * width, _STRIP_HALF_LENGTH * width, width / column_count
    )
    max_lateral = 1 - _EDGE_MARGIN_PIXELS / width - _EDGE_MARGIN
    x, y = np.moveaxis(
        limb.to_pixel_coords(
            row_coords[:, None], np.linspace(-max_lateral, max_lateral, column_count)
        )
        - image_origin,
        -1,
        0,
    )
    strip = sample_image(image, x, y)
    known_mask = (
        (sample_image(is_unoccluded, x, y) > _MIN_KNOWN_COVERAGE)
        & (x > 0)
        & (y > 0)
        & (x < image.shape[1])
        & (y < len(image))
    )
    known_mask &= _find_skin_pixels(strip, known_mask, row_coords)
    sigmas = _AXIAL_SIGMA_FACTOR * _DETAIL_SIGMA * column_count, _DETAIL_SIGMA * column_count, 0
    weight = ndimage.gaussian_filter(known_mask[..., None].astype(np.float32), sigmas)
    shading = ndimage.gaussian_filter(strip * known_mask[..., None], sigmas) / weight.clip(1e-4)
    detail = ((strip + _DETAIL_OFFSET) / (shading + _DETAIL_OFFSET)).clip(
        _MIN_DETAIL_RATIO, _MAX_DETAIL_RATIO
    )

    inpainted, row_indices = inpaint_push_pull(shading, known_mask), np.arange(len(row_coords))
    for column in range(column_count):
        known_rows = row_indices[known_mask[:, column]]
        for channel in range(3 if len(known_rows) else 0):
            inpainted[:, column, channel] = np.interp(
                row_indices, known_rows, shading[known_rows, column, channel]
            )
    _extrapolate_cropped_columns(inpainted, known_mask, row_coords)
    shading = ndimage.gaussian_filter(
        inpainted, (0, _COLUMN_SIGMA_FACTOR * _DETAIL_SIGMA * column_count, 0), mode="nearest"
    )
    # Detail is copied from the unoccluded rows nearest to the hole.
    run_labels, run_count = ndimage.label(known_mask.mean(1) > _MIN_SOURCE_ROW_COVERAGE)
    if run_count:
        source_run = max(
            ndimage.find_objects(run_labels),
            key=lambda run: (
                min(run[0].stop - run[0].start, _SUFFICIENT_RUN_LENGTH * column_count)
                - _RUN_START_PENALTY * run[0].start
            ),
        )[0]
        first_row = (
            max(source_run.start, source_run.stop - column_count // 2)
            if source_run.start < len(row_coords) / 2
            else source_run.start
        )
        source_rows = (
            reflect_coords(
                row_indices, first_row, min(source_run.stop - 1, first_row + column_count // 2)
            )
            .astype(int)
            .clip(0, len(row_coords) - 1)
        )
        shading *= np.where(known_mask[..., None], detail, 1)[source_rows]
    return sample_image(
        shading,
        (lateral / max_lateral + 1) / 2 * (column_count - 1) + 0.5,
        (axial - row_coords[0]) * column_count / width + 0.5,
    )


def segment_old_accessory(photo: np.ndarray, wrist: Wrist, old_accessory_mask: Patch) -> Patch:
    """Return a binary float32 mask of the old accessory in `photo`.

    Unlike `old_accessory_mask`, the result has no inpainting margin.
    """
    box = compute_bounding_box(
        old_accessory_mask.corners, photo.shape, _SEGMENTATION_MARGIN * wrist.width
    )
    image = to_float32(photo[box][..., :3])
    difference = np.linalg.norm(
        to_log_opponent(image)
        - to_log_opponent(inpaint_old_accessory(image, box, wrist, old_accessory_mask).clip(0)),
        axis=-1,
    )
    radius = max(1, round(_MORPHOLOGY_RADIUS * wrist.width))
    closed_mask = ndimage.binary_fill_holes(
        erode_mask(dilate_mask(difference > _MIN_ACCESSORY_DIFFERENCE, 2 * radius), 2 * radius)
    )
    return Patch(
        box,
        keep_largest_component(dilate_mask(erode_mask(closed_mask, radius), radius)).astype(
            np.float32
        ),
    )
