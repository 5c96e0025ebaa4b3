"""Rectifies a product photo of a watch to a front view of its case and the near side of its strap.

The model is a strip that is symmetric about its centreline. It is flat at the dial, and then
narrows to the strap's width while it bends away from the camera. In a three-quarter view, the bend
shifts each row toward the far side of the loop. One edge of the strip is then the silhouette, and
the other is fitted to the image's edges.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.masks import fill_all_holes
from ..imaging.opencv import import_opencv
from ..imaging.resample import reflect_coords, sample_image
from .accessory_cutout import AccessoryCutout
from .case_parallax import remove_case_parallax
from .dial_detection import DialOutline, detect_dial
from .dial_pose import estimate_dial_pose

_MAX_YAW_DEGREES = 55  # beyond it, the case's side hides too much of the dial
_MIN_SOLID_FRACTION = 0.85  # of the filled outline; with less, the photo looks through the loop
_CASE_PER_DIAL_SIZE = 1.3  # bounds the bezel, in which nothing is a gap

# Lengths are in case half-widths.
_BUTTON_LENGTH = 0.4  # shorter protrusions are removed from the silhouette's edge
_EDGE_SIGMA = 0.025  # smooths that edge, and suppresses the strap's texture in the gradient
_MAX_EDGE_RECOVERY = 0.3  # where the edge moves outward again by more, a reflection begins
_CROSSFADE_LENGTH = 0.12  # from the shorter strap to the copy of the longer one
_STRAP_SAMPLE_LENGTH, _STRAP_EXTENSION = 0.3, 1.0  # the rows that are repeated; the added length
_MAX_TEXTURE_DEVIATION = 2  # median absolute deviations; larger ones are not part of the grain
_APEX_SHIFT = 0.4  # of the far side's offset; the silhouette reaches it only at the loop's top

# The strip's two parameters: the strap's half-width, and the fraction of the silhouette's retreat
# beyond the dial that is caused by bending instead of narrowing.
_STRAP_HALF_WIDTHS, _BEND_FRACTIONS = (
    grid.reshape(-1, 1) for grid in np.meshgrid(np.linspace(0.3, 1, 43), np.linspace(0, 0.7, 8))
)
_EXPECTED_HALF_WIDTH, _WIDTH_PENALTY = 0.58, 0.3  # the prior, and its weight per squared log ratio
_BEND_PENALTY = 0.05  # per unit of bend fraction; without evidence, a case is not sheared
_MAX_USED_HEIGHT = 0.92  # of the loop's half-height; the strip is too foreshortened beyond it
_MAX_USED_SLOPE = 1.9  # pixels of shift per row; the same limit, for a sharp bend
_MAX_USED_SHIFT = 0.3  # of the far side's offset; keepers and the buckle may lie beyond it
_SCORED_ROW_COUNT = 48  # on each side of the dial
_LOG_OFFSET = 0.05  # luma in [0, 1]; bounds the logarithm of dark pixels
_HALF_SCORE_GRADIENT = 2.0  # log luma per case half-width, at which an edge scores 0.5
_UNUSED_PENALTY = 0.15  # per fraction of the rows that a bend leaves unexplained
_DIAL_SHIFT_PENALTY = 1.0  # per case half-width of shift at the end of the dial, which is flat
_GAP_PENALTY = 2.0  # per fraction of the rows whose inner edge is in a gap
_EDGE_INSET = 0.03  # keeps the cut inside the fitted edge


@dataclass(frozen=True, eq=False)
class _Bends:
    """N candidate shapes of one half of the strip, in pixels, by row from the dial outward."""

    shifts: np.ndarray  # (N, H): of the centreline, toward the far side of the loop
    half_widths: np.ndarray  # (N, H): 0 beyond the usable part
    scores: np.ndarray  # (N,)


def rectify_watch(cutout: AccessoryCutout, name: str) -> np.ndarray:
    """Return the watch in `cutout` as float RGBA: upright, from the front and centred on its dial.

    Raises `TryOnError`, with the photo's `name`, if the view does not show the dial well enough.
    """
    dial = detect_dial(cutout.image, cutout.mask)
    if dial is not None:
        cutout = replace(cutout, mask=_fill_case(cutout.mask, dial))
    pose = estimate_dial_pose(cutout.mask, dial)
    is_loop = cutout.mask.sum() < _MIN_SOLID_FRACTION * fill_all_holes(cutout.mask).sum()
    if dial is None and (pose.yaw or is_loop):
        raise TryOnError(
            f"No dial was found in {name}, and its outline is not that of a watch seen from the "
            "front. Use a photo of one watch that shows the whole dial."
        )
    if (yaw_degrees := abs(np.degrees(pose.yaw))) > _MAX_YAW_DEGREES:
        raise TryOnError(
            f"The watch in {name} is turned about {yaw_degrees:.0f} degrees from the camera, and "
            f"the limit is {_MAX_YAW_DEGREES}. Use a photo in which the dial faces the camera more."
        )
    image = pose.rectify_image(cutout.to_defringed_rgba())
    if dial is None or not (pose.yaw or pose.is_foreshortened):
        return image
    dial_half_length = float(np.linalg.norm((dial.axes @ np.linalg.inv(pose.axes))[:, 1]))
    if not pose.yaw:
        return remove_case_parallax(image, dial_half_length)
    columns = slice(None, None, 1 if pose.yaw > 0 else -1)
    return _extract_near_side(image[:, columns], dial_half_length)[:, columns]


def _fill_case(mask: np.ndarray, dial: DialOutline) -> np.ndarray:
    """Return `mask` without the holes in `dial` and its bezel, which are white paint or glints."""
    holes = fill_all_holes(mask) & ~mask
    if not holes.any():
        return mask
    labels, _ = ndimage.label(holes)
    rows, columns = np.nonzero(holes)
    offsets = (np.c_[columns, rows] + 0.5 - dial.centre) @ np.linalg.inv(dial.axes)
    is_inside = np.linalg.norm(offsets, dial.exponent, axis=1) < _CASE_PER_DIAL_SIZE
    votes = np.bincount(labels[holes], is_inside - 0.5, minlength=1)
    return mask | (votes > 0)[labels]


def _extract_near_side(image: np.ndarray, dial_half_length: float) -> np.ndarray:
    """Return the straightened near side of the RGBA `image`, whose loop is on the right."""
    cv2, (height, width) = import_opencv(), image.shape[:2]
    mask, centre_row = image[..., 3] > 0.5, height // 2
    extents = np.where(mask.any(1), width / 2 - mask.argmax(1), -width / 2)
    radius = max(float(extents[centre_row]), 1)
    extents = ndimage.grey_opening(extents, round(_BUTTON_LENGTH * radius) | 1)
    extents = ndimage.gaussian_filter1d(extents, _EDGE_SIGMA * radius)
    loop_offset = np.flatnonzero(mask.any(0))[-1] - width / 2
    log_luma = np.log(image[..., :3] @ LUMA_WEIGHTS + _LOG_OFFSET) + image[..., 3]
    log_luma = cv2.GaussianBlur(log_luma, (0, 0), _EDGE_SIGMA * radius)
    features = np.dstack([*np.gradient(log_luma * radius)[::-1], image[..., 3]])

    # Each half is processed from the dial outward.
    halves = slice(centre_row - 1, None, -1), slice(centre_row, None)
    bends = [
        _propose_bends(
            features[half] * (1, sign, 1), extents[half], radius, loop_offset, dial_half_length
        )
        for half, sign in zip(halves, (-1, 1), strict=True)
    ]
    index = np.argmax(
        (bends[0].scores + bends[1].scores) / 2
        - _WIDTH_PENALTY * np.log(_STRAP_HALF_WIDTHS[:, 0] / _EXPECTED_HALF_WIDTH) ** 2
        - _BEND_PENALTY * _BEND_FRACTIONS[:, 0]
    )
    fitted = [
        (image[half], bend.shifts[index], np.trim_zeros(bend.half_widths[index], "b"))
        for half, bend in zip(halves, bends, strict=True)
    ]
    # A camera above or below the dial hides part of one strap, which the other then completes.
    longer = max(fitted, key=lambda half: len(half[2]))
    upper, lower = (_straighten_half(*half, longer[2], radius, dial_half_length) for half in fitted)
    complete = _extend_strap(upper if longer is fitted[0] else lower, radius)
    upper, lower = (np.vstack([half, complete[len(half) :]]) for half in (upper, lower))
    for half, (_, _, half_widths) in zip((upper, lower), fitted, strict=True):
        distances = len(half_widths) - np.arange(len(half))
        weights = (1 - distances / (_CROSSFADE_LENGTH * radius)).clip(0, 1)[:, None, None]
        half += weights * (complete - half)
    return np.pad(np.vstack([upper[::-1], lower]), ((1, 1), (0, 0), (0, 0)))


def _extend_strap(half: np.ndarray, radius: float) -> np.ndarray:
    """Return the RGBA `half` with its last rows replaced by a longer strap that can be repeated.

    That strap keeps the rows' typical texture, without their outliers, such as a keeper's edge.
    """
    sample = half[-max(round(_STRAP_SAMPLE_LENGTH * radius), 2) :]
    profile = np.median(sample, axis=0)
    deviations = sample - profile
    deviations -= np.median(deviations, axis=1, keepdims=True)
    limit = _MAX_TEXTURE_DEVIATION * np.median(
        np.abs(deviations[:, profile[:, 3] > 0]), axis=(0, 1)
    )
    replaced_count = min(round(_CROSSFADE_LENGTH * radius), len(half) - 1)
    rows = np.arange(-replaced_count, round(_STRAP_EXTENSION * radius)) + len(sample)
    rows = reflect_coords(rows, 0, len(sample) - 1).astype(int).clip(max=len(sample) - 1)
    strap = (profile + deviations[rows].clip(-limit, limit)).clip(0, 1)
    weights = np.linspace(0, 1, replaced_count)[:, None, None]
    kept, replaced = np.split(half, [len(half) - replaced_count])
    strap[:replaced_count] = replaced + weights * (strap[:replaced_count] - replaced)
    return np.vstack([kept, strap], dtype=np.float32)


def _straighten_half(
    image: np.ndarray,
    shifts: np.ndarray,
    half_widths: np.ndarray,
    target_half_widths: np.ndarray,
    radius: float,
    dial_half_length: float,
) -> np.ndarray:
    """Return a row of RGBA `image`, moved back by `shifts`, for each of `target_half_widths`.

    Beyond the dial, the strip is gradually rescaled from `half_widths` to `target_half_widths`.
    """
    rows = np.arange(len(target_half_widths))[:, None]
    source_half_widths = np.append(half_widths, radius)[rows.clip(max=len(half_widths) - 1)]
    weights = ((rows - dial_half_length) / max(len(half_widths) - dial_half_length, 1)).clip(0, 1)
    scales = 1 + weights**2 * (target_half_widths[:, None] / source_half_widths - 1)
    x = (np.arange(-round(radius) - 2, round(radius) + 2) + 0.5) / scales
    source_x = x + shifts[rows.clip(max=len(shifts) - 1)] + image.shape[1] / 2
    half = sample_image(image, source_x, np.broadcast_to(rows + 0.5, x.shape), "bicubic")
    half[..., 3] *= (source_half_widths - _EDGE_INSET * radius - np.abs(x)).clip(0, 1)
    return half.clip(0, 1)


def _find_apex_row(extents: np.ndarray, radius: float, loop_offset: float) -> int:
    """Return the row of the loop's top, from the silhouette's left `extents` from the dial on."""
    is_beyond = (extents < -_APEX_SHIFT * loop_offset) | (
        extents > np.minimum.accumulate(extents) + _MAX_EDGE_RECOVERY * radius
    )
    first_row = int(np.append(is_beyond, True).argmax())
    return max(int(extents[: first_row + 1].argmin()), 1)


def _propose_bends(
    features: np.ndarray,
    extents: np.ndarray,
    radius: float,
    loop_offset: float,
    dial_half_length: float,
) -> _Bends:
    """Return a bend for each pair of `_STRAP_HALF_WIDTHS` and `_BEND_FRACTIONS`.

    `features` (H, W, 3) holds the x and y gradients and the alpha of one half of the watch. A bend
    scores well if the inner edge that it predicts follows the image's edges.
    """
    row_count = max(round(_MAX_USED_HEIGHT * _find_apex_row(extents, radius, loop_offset)), 2)
    dial_row = min(round(dial_half_length), row_count - 2)
    extents = extents[:row_count]
    retreats = (extents[dial_row] - extents).clip(0) * (np.arange(row_count) > dial_row)
    half_widths = np.maximum(extents + _BEND_FRACTIONS * retreats, _STRAP_HALF_WIDTHS * radius)
    shifts = half_widths - extents
    is_used = np.gradient(shifts, axis=1) < _MAX_USED_SLOPE
    is_used[:, : dial_row + 1] = True
    is_used = np.minimum.accumulate(is_used, axis=1)

    rows = np.linspace(dial_row / 2, row_count - 1, _SCORED_ROW_COUNT)
    indices = rows.astype(int)
    x = features.shape[1] / 2 + (half_widths + shifts)[:, indices]
    y = np.broadcast_to(rows + 0.5, x.shape)
    gradient_x, gradient_y, _ = np.moveaxis(sample_image(features, x, y), -1, 0)
    slopes = np.gradient(x, rows, axis=-1)
    across, along = (
        np.abs(component) / np.hypot(1, slopes)
        for component in (gradient_x - slopes * gradient_y, slopes * gradient_x + gradient_y)
    )
    strengths = (across - along).clip(0)
    inner_alpha = sample_image(features[..., 2], x - 2 * _EDGE_INSET * radius, y)
    scores = strengths / (strengths + _HALF_SCORE_GRADIENT) - _GAP_PENALTY * (1 - inner_alpha)
    is_near = np.minimum.accumulate(shifts < _MAX_USED_SHIFT * loop_offset, axis=1)
    is_near[:, : dial_row + 1] = True
    scores = np.where(is_used[:, indices], scores, -_UNUSED_PENALTY).mean(1)
    return _Bends(
        shifts,
        half_widths * (is_used & is_near),
        scores - _DIAL_SHIFT_PENALTY * shifts[:, dial_row] / radius,
    )
