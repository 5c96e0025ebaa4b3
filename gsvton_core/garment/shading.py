"""Separates the photo's light and folds from the weave and the seams of a piece of cloth.

Values are logarithms of ratios to the ground colour. Lengths are in centimetres.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.colour import LUMA_WEIGHTS, find_dominant_colour
from ..imaging.masks import dilate_mask
from ..imaging.resample import inpaint_push_pull, resize_image
from .fabric_analysis import (
    ANALYSIS_PIXELS_PER_CM,
    LOG_OFFSET,
    apply_log_ratios,
    compute_dye_distance,
    compute_log_ratios,
    split_log_ratios,
)
from .weave import filter_creases, suppress_outliers

_RELIEF_SIGMA = 0.8  # finer variation may be a weave, a rib or a cable
_TONE_SIGMA = 0.9  # softens a crease that remains as tone
_ENERGY_SIGMA = 0.5  # over which squared gradients are averaged
_MAX_CREASE_DEPTH = 0.025  # the median in a studio's light; a harder light deepens seams too
# What remains as soft tone, so that plain cloth is not uniform: the sigma above which variation is
# the studio's light, the fraction that is kept, and its limit.
_FOLD_TONE, _WASH_TONE = (5.0, 0.4, 0.035), (12.0, 0.6, 0.18)
_MAX_LIGHT_DEPTH = 0.2  # a darker area, such as a hood's shadow, would get a bright halo
_MIN_SHADOW_DEPTH = 0.08  # of a fold that hides the weave
_MIN_DYE_STEP = 0.25  # log colour across a pixel, at the edge of another dye
_UNEVEN_LIGHT_DISTANCES = (
    0.3,
    0.8,
)  # dye distances at which light starts to be removed, and is fully
_SEAM_TOLERANCE = 1.0  # by which a horizontal seam may deviate from its row
_MIN_SEAM_FRACTION = 0.65  # of a row's width, that a horizontal seam crosses
_MIN_SEAM_RATIO = 4  # squared vertical gradient, over the horizontal one and over its median
_MAX_PATTERN_SHADING = 0.2  # more variation across a pattern is the pattern's own
_MAX_FOLD_CHROMA, _MIN_PLAIN_ROW_FRACTION = 0.04, 0.93  # log colour; of a row within both limits
_PATTERN_SIGMAS = 0.8, 2.5  # the first averages a fine pattern out, and the second a fold too
_MAX_PATTERN_RESIDUE = 0.3  # of a fine pattern's contrast, that remains between those sigmas
_OVERCHECK_SIGMA = 4.0  # broader variation across the columns is light
_MAX_LIGHT_TINT = 0.08  # log colour; a stronger change of hue on a fine pattern is a logo
_FOLD_SIGMA = 0.4  # finer variation of a pattern is kept, such as a pinstripe


@dataclass(frozen=True, eq=False)
class SeparatedShading:
    """Arrays have the resolution of the panel."""

    detail: np.ndarray  # (H, W, 3): the photo without its shading, but with seams and creases
    weave: np.ndarray  # (H, W): the luminance of `detail` without seams and creases
    tone: np.ndarray  # (H, W): a faint remainder of `folds`
    folds: np.ndarray  # (H, W): the shading without the studio's light
    is_shadow: np.ndarray  # (H, W) bool; in a deep fold, where the weave is distorted
    seam_gain: float  # at most 1; it gives the seams in `detail` the contrast of a soft light


def separate_shading(
    log_ratios: np.ndarray,
    coarse_log_ratios: np.ndarray,
    is_ground: np.ndarray,
    has_relief: bool,
    has_wash: bool,
) -> SeparatedShading:
    """Separate the panel's `log_ratios` (H, W, 3).

    `coarse_log_ratios` and `is_ground`, the cloth without motifs, are at `ANALYSIS_PIXELS_PER_CM`.
    `has_relief` and `has_wash` are as in `ClothHints`.
    """
    size = log_ratios.shape[1::-1]
    inpainted = inpaint_push_pull(coarse_log_ratios, is_ground)
    shading = _blur(inpainted, _RELIEF_SIGMA)
    detail = log_ratios - resize_image(shading, *size)
    luma = detail @ LUMA_WEIGHTS
    weave = suppress_outliers(luma if has_relief else filter_creases(luma, is_ground), is_ground)
    creases = np.abs(resize_image(luma - weave, *is_ground.shape[::-1]))
    crease_depth = float(np.median(creases[is_ground])) if is_ground.any() else 0
    folds = shading @ LUMA_WEIGHTS
    light_sigma, tone_gain, max_tone = _WASH_TONE if has_wash else _FOLD_TONE
    median = np.median(folds[is_ground]) if is_ground.any() else 0
    folds -= _blur(folds.clip(median - _MAX_LIGHT_DEPTH), light_sigma)
    tone = max_tone * np.tanh(tone_gain / max_tone * _blur(folds, _TONE_SIGMA))
    is_shadow = dilate_mask(folds < -_MIN_SHADOW_DEPTH, _RELIEF_SIGMA * ANALYSIS_PIXELS_PER_CM)
    is_shadow &= not has_wash
    tone, folds, is_shadow = (resize_image(array, *size) for array in (tone, folds, is_shadow))
    seam_gain = _MAX_CREASE_DEPTH / max(crease_depth, _MAX_CREASE_DEPTH)
    return SeparatedShading(detail, weave, tone, folds, is_shadow > 0, seam_gain)


def estimate_uneven_light(image: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return the shading (H, W, 3) of plain cloth, at `ANALYSIS_PIXELS_PER_CM`.

    Shadows and sheen may have any depth and hue. Unlike a patch of another dye, they can be
    reached from the main colour without crossing a sharp edge.
    """
    dye = find_dominant_colour(image[is_cloth])
    log_ratios = inpaint_push_pull(compute_log_ratios(image, dye), is_cloth)
    steps = ndimage.morphological_gradient(log_ratios, (3, 3, 1)).max(-1)
    is_main = is_cloth & (compute_dye_distance(image, dye) < 1)
    is_lit = ndimage.binary_propagation(is_main, mask=is_cloth & (steps < _MIN_DYE_STEP))
    shading = _blur(inpaint_push_pull(log_ratios, is_lit), _FOLD_SIGMA)
    # The variation within the main colour is left to `separate_shading`.
    distances = compute_dye_distance(apply_log_ratios(dye, shading), dye)
    return (
        shading
        * np.interp(distances, _UNEVEN_LIGHT_DISTANCES, (0, 1)).astype(np.float32)[..., None]
    )


def find_horizontal_seams(log_ratios: np.ndarray, is_ground: np.ndarray) -> np.ndarray:
    """Return the mask of the lines that cross `is_ground` from side to side, such as a waist seam.

    The arguments are at `ANALYSIS_PIXELS_PER_CM`. Folds of hanging cloth are vertical or short.
    """
    gradients = np.gradient(inpaint_push_pull(log_ratios @ LUMA_WEIGHTS, is_ground))
    vertical, horizontal = (_blur(gradient**2, _ENERGY_SIGMA) for gradient in gradients)
    typical = np.median(vertical[is_ground]) if is_ground.any() else 0
    is_line = is_ground & (vertical > _MIN_SEAM_RATIO * horizontal.clip(typical + 1e-6))
    is_line = dilate_mask(is_line, _SEAM_TOLERANCE * ANALYSIS_PIXELS_PER_CM) & is_ground
    is_crossed = is_line.sum(1, keepdims=True) > _MIN_SEAM_FRACTION * is_ground.sum(1).max()
    return is_line & dilate_mask(is_crossed, _SEAM_TOLERANCE * ANALYSIS_PIXELS_PER_CM)


def estimate_pattern_shading(image: np.ndarray, is_cloth: np.ndarray, is_soft: bool) -> np.ndarray:
    """Return the shading (H, W, 1 or 3) of a patterned `image`, at `ANALYSIS_PIXELS_PER_CM`.

    It is a parabola across the columns, except for a fine pattern, in which folds can be seen. If
    the pattern `is_soft`, it includes the folds in the plain rows.
    """
    x = np.linspace(-1, 1, is_cloth.shape[1], dtype=np.float32)
    basis, columns = np.column_stack([x, x * x]), np.nonzero(is_cloth)[1]
    basis -= basis[columns].mean(0)
    log_luma = np.log(image @ LUMA_WEIGHTS + LOG_OFFSET)
    profile = basis @ np.linalg.lstsq(basis[columns], log_luma[is_cloth])[0]
    shading = np.broadcast_to(
        profile.clip(-_MAX_PATTERN_SHADING, _MAX_PATTERN_SHADING), is_cloth.shape
    )
    if not is_soft:
        folds = _estimate_fine_pattern_folds(image, is_cloth)
        return shading[..., None] if folds is None else folds
    # A fold is faint and has the hue of its row, whereas the pattern may have any colour.
    counts = is_cloth.sum(1)
    first_row = int((counts > counts.max() / 2).argmax())  # the shorter rows above are shaded
    row_colours = measure_row_medians(image, is_cloth)[np.arange(len(image)).clip(first_row)]
    log_ratios = compute_log_ratios(image, row_colours[:, None])
    log_luma, chroma = split_log_ratios(log_ratios)
    is_fold = is_cloth & (np.abs(log_luma) < _MAX_PATTERN_SHADING) & (chroma < _MAX_FOLD_CHROMA)
    is_plain_row = is_fold.sum(1) >= _MIN_PLAIN_ROW_FRACTION * counts
    weights = _blur(is_plain_row[:, None].astype(np.float32), _TONE_SIGMA)
    folds = _blur(inpaint_push_pull(log_luma, is_fold), _FOLD_SIGMA)
    return (shading + weights * (folds - shading))[..., None]


def _estimate_fine_pattern_folds(image: np.ndarray, is_cloth: np.ndarray) -> np.ndarray | None:
    """Return the shading of a pattern that is fine enough to be blurred away, or else None."""
    filled = inpaint_push_pull(np.log(image + LOG_OFFSET), is_cloth)
    fine, coarse = (_blur(filled, sigma) for sigma in _PATTERN_SIGMAS)
    details, residues = (np.abs(band) @ LUMA_WEIGHTS for band in (filled - fine, fine - coarse))
    amplitudes = _blur(details, _PATTERN_SIGMAS[0])
    is_printed = is_cloth & (amplitudes >= amplitudes[is_cloth].mean() / 2)  # not a plain yoke
    contrast, residue = np.median(details[is_printed]), np.median(residues[is_printed])
    if residue >= _MAX_PATTERN_RESIDUE * contrast:
        return None
    # The levels of rows and columns are left to the pattern, which may have bands or an overcheck.
    shading = fine - measure_row_medians(fine, is_cloth)[:, None]
    column_levels = measure_row_medians(shading.swapaxes(0, 1), is_cloth.T)[None]
    shading -= column_levels - _blur(column_levels, _OVERCHECK_SIGMA)
    shading *= is_cloth[..., None]
    log_luma = (shading @ LUMA_WEIGHTS)[..., None]
    tint = (shading - log_luma).clip(-_MAX_LIGHT_TINT, _MAX_LIGHT_TINT)
    return log_luma.clip(max=_MAX_PATTERN_SHADING) + tint


def measure_row_medians(values: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Return each row's median (H, C) of the valid `values` (H, W, C), or 0 if there is none."""
    counts = is_valid.sum(1)
    ordered = np.sort(np.where(is_valid[..., None], values, np.inf), axis=1)
    return np.where(counts[:, None] > 0, ordered[np.arange(len(values)), counts // 2], 0)


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(
        image, sigma * ANALYSIS_PIXELS_PER_CM, mode="nearest", truncate=2.5, axes=(0, 1)
    )
