"""Finds the rows of an all-over pattern that need no patches: plain ones, and vertical stripes.

Lengths are in centimetres.
"""

import numpy as np
from scipy import ndimage

from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.masks import erode_mask
from ..imaging.resample import inpaint_push_pull, resize_image

_MIN_ROW_WIDTH = 4.0  # of known cloth; a shorter row takes the class of the nearest longer one
MAX_PLAIN_VARIANCE = 0.05  # of the whole pattern's variance, within a plain row
_MIN_PLAIN_HEIGHT = 4.0  # a lower run of plain rows is the space between two motifs
_FILL_PIXEL_SIZE = 0.5  # of the smooth fill of plain rows
_MIN_STRIPE_RATIO = 12.0  # squared horizontal over vertical gradient; a folded plaid has less
_MIN_ROW_STRIPE_FRACTION = 0.15  # of the median squared horizontal gradient, in a striped row
_PROFILE_HEIGHT = 0.5  # of the rows that are averaged into the stripes' profile
_STRAIGHTNESS_WINDOW = 4.0  # over which the stripes at that profile should be straight


def fill_plain_rows(
    image: np.ndarray, is_known: np.ndarray, pixels_per_cm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `image` and `is_known`, with each plain yoke or border continued to the full width."""
    counts = is_known.sum(1)
    if not (is_measured := counts > _MIN_ROW_WIDTH * pixels_per_cm).any():
        return image, is_known
    weights = (is_known / counts.clip(1)[:, None]).astype(np.float32)[:, None]
    means, mean_squares = ((weights @ values)[:, 0] for values in (image, np.square(image)))
    variances = (mean_squares - means**2).sum(1)
    total_variance = variances[is_measured].mean() + means[is_measured].var(0).sum()
    is_plain = _extend_rows(variances < MAX_PLAIN_VARIANCE * total_variance, is_measured)
    runs, _ = ndimage.label(is_plain)
    image, is_known = image.copy(), is_known.copy()
    for (rows,) in ndimage.find_objects(runs):
        if is_measured[rows].sum() > _MIN_PLAIN_HEIGHT * pixels_per_cm:
            stride = max(1, round(_FILL_PIXEL_SIZE * pixels_per_cm))
            fill = inpaint_push_pull(
                *(part[rows][::stride, ::stride] for part in (image, is_known))
            )
            fill = resize_image(fill, *is_known[rows].shape[::-1])
            image[rows] = np.where(is_known[rows, :, None], image[rows], fill)
            is_known[rows] = True
    return image, is_known


def straighten_vertical_stripes(
    image: np.ndarray, is_known: np.ndarray, pixels_per_cm: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return `image` and `is_known` with the straightest row of stripes in each striped row.

    Return None if the pattern is not one of vertical stripes.
    """
    interior = erode_mask(is_known, 1)
    counts = interior.sum(1)
    if not (is_measured := counts > _MIN_ROW_WIDTH * pixels_per_cm).any():
        return None
    vertical, horizontal = (
        ndimage.uniform_filter1d(
            (np.square(gradient) * interior).sum(1), round(_STRAIGHTNESS_WINDOW * pixels_per_cm)
        )
        for gradient in np.gradient(image @ LUMA_WEIGHTS)
    )
    ratios = horizontal / vertical.clip(1e-9)
    if np.median(ratios[is_measured]) < _MIN_STRIPE_RATIO:
        return None
    best_row = int((np.sqrt(ratios.clip(0)) * counts).argmax())
    rows = slice(best_row, best_row + max(1, round(_PROFILE_HEIGHT * pixels_per_cm)))
    energies = horizontal / counts.clip(1)
    is_striped = energies > _MIN_ROW_STRIPE_FRACTION * np.median(energies[is_measured])
    is_striped = _extend_rows(is_striped, is_measured)
    image, is_known = image.copy(), is_known.copy()
    image[is_striped], is_known[is_striped] = image[rows].mean(0), is_known[rows].all(0)
    return image, is_known


def _extend_rows(values: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    """Return `values` (H,), with that of the nearest row `is_measured` in each other row."""
    return values[ndimage.distance_transform_edt(~is_measured, return_indices=True)[1][0]]
