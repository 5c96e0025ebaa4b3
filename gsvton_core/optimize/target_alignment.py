"""Aligns edited views in geometry and colour, so that a printed pattern stays sharp when baked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..imaging.masks import dilate_mask
from ..imaging.opencv import import_opencv
from ..imaging.resample import make_pixel_grid, sample_image, to_float32, to_uint8
from .training_target import Target

_FLOW_SIGMA = 0.025  # metres; sigma of the Gaussian window that smooths the flow
_MAX_SHIFT = 0.025  # metres per axis; limits the warp
_MAX_ERROR_RATIO = 0.62  # error after warping over error before; above it the views are consistent
_MIN_FLOW_COVERAGE = 0.5  # cloth alpha above which a pixel constrains the flow
_FLOW_MASK_DILATION = 2  # pixels, to include the cloth's edge
_FLOW_PADDING = 16  # pixels; the flow estimator rejects very small images
# Tikhonov regularisation of the structure tensor: a fraction of its trace, plus a constant.
_RELATIVE_DAMPING, _ABSOLUTE_DAMPING = 0.01, 2e-6
_MAX_TINT = 0.1  # relative gain per channel; limits the colour correction
_MIN_TINT_COVERAGE = 0.95  # cloth alpha above which a pixel's colour is the cloth's alone
_MIN_TINT_PIXELS = 100  # with fewer such pixels, a view's tint is taken as zero
_TINT_OFFSET = 0.02  # added to both colours (0 to 1) to stabilise their ratio in dark pixels


def align_targets(
    targets: Sequence[Target],
    renders: Sequence[tuple[np.ndarray, np.ndarray]],
    cloth_points: np.ndarray,
) -> list[Target]:
    """Return `targets` warped and colour-corrected towards the current `renders`.

    `renders` has, for each target, the rendered RGB image (H, W, 3) and the cloth's alpha (H, W),
    both from 0 to 1. `cloth_points` (N, 3) give the depth that converts metres to pixels. The warp
    is skipped unless it reduces the error substantially.
    """
    warped_targets, error_ratios = [], []
    for target, (image, cloth_alpha) in zip(targets, renders, strict=True):
        pixels_per_metre = target.camera.fx / np.median(target.camera.project(cloth_points)[1])
        cloth_mask = dilate_mask(cloth_alpha > _MIN_FLOW_COVERAGE, _FLOW_MASK_DILATION)
        flow = _estimate_smooth_flow(
            image, target.photo, cloth_mask, _FLOW_SIGMA * pixels_per_metre
        )
        max_shift = _MAX_SHIFT * pixels_per_metre
        warped_targets.append(_warp_target(target, flow.clip(-max_shift, max_shift)))
        error_before, error_after = (
            np.square(to_float32(t.photo) - image)[cloth_mask].sum()
            for t in (target, warped_targets[-1])
        )
        error_ratios.append(error_after / (error_before + 1e-9))
    if np.median(error_ratios) < _MAX_ERROR_RATIO:
        targets = warped_targets
    tints = np.array(
        [
            _estimate_tint(t, *rendered_images)
            for t, rendered_images in zip(targets, renders, strict=True)
        ]
    )
    # A tint common to all views is the cloth's colour, so only deviations from it are removed.
    tints = (tints - np.median(tints, axis=0)).clip(-_MAX_TINT, _MAX_TINT)
    return [
        replace(t, photo=to_uint8(to_float32(t.photo) / (1 + tint * cloth_alpha[..., None])))
        for t, tint, (_, cloth_alpha) in zip(targets, tints, renders, strict=True)
    ]


def _estimate_smooth_flow(
    image: np.ndarray, photo: np.ndarray, cloth_mask: np.ndarray, sigma: float
) -> np.ndarray:
    """Return the smoothed optical flow (H, W, 2) from `image` to `photo`, as (x, y) in pixels."""
    cv2 = import_opencv()
    image_grey, photo_grey = (
        np.pad(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), _FLOW_PADDING, "edge")
        for rgb in (to_uint8(image), photo)
    )
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    flow = estimator.calc(image_grey, photo_grey, np.zeros((*image_grey.shape, 2), np.float32))
    unpadded = np.s_[_FLOW_PADDING:-_FLOW_PADDING, _FLOW_PADDING:-_FLOW_PADDING]
    # Flow along an edge is unobservable (the aperture problem), so each pixel contributes only
    # the component along its gradient.
    dy, dx = np.array(np.gradient(image_grey.astype(np.float32) / 255))[:, *unpadded] * cloth_mask
    normal_flow = dx * flow[unpadded][..., 0] + dy * flow[unpadded][..., 1]
    xx, xy, yy, rhs_x, rhs_y = (
        cv2.GaussianBlur(product, (0, 0), float(sigma))
        for product in (dx * dx, dx * dy, dy * dy, dx * normal_flow, dy * normal_flow)
    )
    damping = _RELATIVE_DAMPING * (xx + yy) + _ABSOLUTE_DAMPING
    xx, yy = xx + damping, yy + damping
    return (
        np.dstack([yy * rhs_x - xy * rhs_y, xx * rhs_y - xy * rhs_x])
        / (xx * yy - xy * xy)[..., None]
    )


def _warp_target(target: Target, flow: np.ndarray) -> Target:
    x, y = np.moveaxis(make_pixel_grid(target.alpha.shape) + flow, -1, 0)
    planes = np.dstack([target.photo, target.alpha, 255 * target.unknown_mask])
    warped = to_uint8(sample_image(planes, x, y, "bicubic") / 255)
    return replace(
        target, photo=warped[..., :3], alpha=warped[..., 3], unknown_mask=warped[..., 4] > 127
    )


def _estimate_tint(target: Target, image: np.ndarray, cloth_alpha: np.ndarray) -> np.ndarray:
    """Return the median ratio (3,) of `target.photo` to `image` on the cloth, minus 1."""
    interior_mask = cloth_alpha > _MIN_TINT_COVERAGE
    if interior_mask.sum() < _MIN_TINT_PIXELS:
        return np.zeros(3)
    return (
        np.median(
            (to_float32(target.photo)[interior_mask] + _TINT_OFFSET)
            / (image[interior_mask] + _TINT_OFFSET),
            0,
        )
        - 1
    )
