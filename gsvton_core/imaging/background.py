"""Foreground and background separation by colour."""

from dataclasses import dataclass

import numpy as np

from .colour import max_abs_channel_difference
from .opencv import import_opencv
from .resample import downscale_image, resize_image, to_uint8

_MIN_CLASS_PIXELS = 64  # fewer pixels do not determine a colour model

_FIT_SAMPLE_COUNT = 4000  # approximate; bounds the cost of the background fit
_FIT_ITERATIONS = 3  # rounds of trimmed least squares
_INLIER_QUANTILE = 0.8  # of the residuals; larger ones are excluded from the next round
# Ridge penalty per sample on the terms 1, x, y, xx, xy and yy. Border pixels alone do not constrain
# the curvature in the image centre, so the penalty keeps it flat.
_RIDGE_PENALTIES = [0, 1e-4, 1e-4, 1e-3, 1e-3, 1e-3]
_NOISE_QUANTILE = 0.9  # of the residuals; defines the noise level
_MAX_PLAIN_NOISE = 0.035  # colour range 0 to 1; a noisier background is not plain
# A pixel has contrast 1 at a colour difference of the floor plus this multiple of the noise.
_CONTRAST_FLOOR, _CONTRAST_NOISE_MULTIPLE = 0.012, 2

_GRABCUT_LONGEST_SIDE = 512  # pixels; bounds the cost of the graph cut
_GRABCUT_ITERATIONS = 3
_GRABCUT_MODEL_SHAPE = 1, 65  # OpenCV's buffer for one Gaussian mixture


@dataclass(frozen=True, eq=False)
class PlainBackground:
    """A smooth background model fitted to one image."""

    plate: np.ndarray  # (H, W, 3), 0 to 1: the clean plate, without any foreground
    contrast: np.ndarray  # (H, W): normalised difference from the plate; above 1 exceeds noise
    noise: float  # residual of the fit, in the colour range 0 to 1


def fit_plain_background(image: np.ndarray, background_mask: np.ndarray) -> PlainBackground | None:
    """Fit a quadratic colour gradient to the pixels of float RGB `image` in `background_mask`.

    Return None if there are too few pixels or the residual is too large for a plain background.
    """
    rows, columns = np.nonzero(background_mask)
    if len(rows) < _MIN_CLASS_PIXELS:
        return None
    stride = max(1, len(rows) // _FIT_SAMPLE_COUNT) | 1
    rows, columns = rows[::stride], columns[::stride]
    height, width = background_mask.shape
    y, x = np.meshgrid(
        *(np.linspace(-1, 1, n, dtype=np.float32) for n in (height, width)), indexing="ij"
    )
    basis = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    design_matrix, colours = basis[rows, columns], image[rows, columns]
    residuals = np.abs(colours - np.median(colours, axis=0)).max(1)
    ridge = np.diag(_RIDGE_PENALTIES) * len(rows)
    for _ in range(_FIT_ITERATIONS):
        is_inlier = residuals <= np.quantile(residuals, _INLIER_QUANTILE)
        coefficients = np.linalg.solve(
            design_matrix[is_inlier].T @ design_matrix[is_inlier] + ridge,
            design_matrix[is_inlier].T @ colours[is_inlier],
        )
        residuals = np.abs(design_matrix @ coefficients - colours).max(1)
    noise = float(np.quantile(residuals, _NOISE_QUANTILE))
    if noise > _MAX_PLAIN_NOISE:
        return None
    plate = (basis @ coefficients.astype(np.float32)).clip(0, 1)
    difference = max_abs_channel_difference(image - plate)
    return PlainBackground(
        plate, difference / (_CONTRAST_FLOOR + _CONTRAST_NOISE_MULTIPLE * noise), noise
    )


def run_grabcut(
    image: np.ndarray, definite_mask: np.ndarray, likely_mask: np.ndarray, possible_mask: np.ndarray
) -> np.ndarray:
    """Return the boolean (H, W) foreground mask that GrabCut finds in the float RGB `image`.

    `definite_mask` is a subset of `likely_mask`, which is a subset of `possible_mask`. If either
    class has too few pixels to model, the result is `likely_mask`.
    """
    cv2 = import_opencv()
    downscaled = to_uint8(downscale_image(image, _GRABCUT_LONGEST_SIDE))
    height, width = downscaled.shape[:2]
    labels = np.full((height, width), cv2.GC_BGD, np.uint8)
    for mask, label in (
        (possible_mask, cv2.GC_PR_BGD),
        (likely_mask, cv2.GC_PR_FGD),
        (definite_mask, cv2.GC_FGD),
    ):
        labels[resize_image(mask, width, height) > 0.5] = label
    if min((labels & 1).sum(), (~labels & 1).sum()) < _MIN_CLASS_PIXELS:
        return likely_mask
    cv2.setRNGSeed(0)
    models = np.zeros(_GRABCUT_MODEL_SHAPE), np.zeros(_GRABCUT_MODEL_SHAPE)
    cv2.grabCut(
        downscaled,
        labels,
        (0, 0, width, height),
        *models,
        _GRABCUT_ITERATIONS,
        cv2.GC_INIT_WITH_MASK,
    )
    return resize_image(labels & 1, image.shape[1], image.shape[0]) > 0.5
