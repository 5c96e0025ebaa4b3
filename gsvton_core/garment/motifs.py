"""Finds the prints, pockets and buttons on a piece of cloth, and tells them from its folds.

Images are at `ANALYSIS_PIXELS_PER_CM`. Lengths are in centimetres.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.histogram import compute_bin_indices
from ..imaging.masks import dilate_mask, erode_mask, fill_all_holes
from ..imaging.resample import inpaint_push_pull, resize_image, to_uint8
from .fabric_analysis import (
    ANALYSIS_PIXELS_PER_CM,
    LOG_OFFSET,
    close_motif_gaps,
    compute_dye_distance,
    find_flanks,
    split_log_ratios,
)
from .pixel_classifier import classify_pixels, encode_cloth

_INK_PROBABILITIES = 0.4, 0.8  # of each pixel of a stroke, and of at least one
_CERTAIN_INK_PROBABILITY = 0.98
_MIN_INK_STEP, _MAX_SOFT_OUTLINE_FRACTION = 0.08, 0.4  # log colour across a pixel; of an outline
_MIN_SHARP_STEP = 0.12  # log luminance across a pixel
_MIN_EDGE_STRENGTH = 6  # over the weave's median step
_OUTLINE_RADIUS = 2  # pixels, that a motif's antialiased edge spans
_MIN_SHARP_FRACTION = 0.65  # of the step across seven pixels
_MAX_PRINT_MARGIN_FRACTION = 0.3  # of the area of a print or a pocket, within `_MARGIN_WIDTH`
_MARGIN_WIDTH = 3.5  # along each side, where folds gather and a placed print rarely reaches
_ORIENTATION_SIGMA = 1.0  # spans a letter or a button, whose edges have every direction
_MIN_FOLD_COHERENCE = 0.62  # 1 for parallel edges, and 0 for evenly distributed directions
_MIN_CREASE_COHERENCE = 0.4  # of a region that is taken for ink; lettering has less
_MAX_CREASE_SINE = 0.27  # of the angle between its colour and that of the cloth's own shading
_LIGHT_SIGMA = 2.0  # broader variation is no crease
# The contrast of the deepest crease, over this quantile of the contrasts of the unprinted cloth.
_MAX_CREASE_RATIO, _CREASE_QUANTILE = 2.7, 0.95
_MAX_FOLD_ENCLOSED_FRACTION = 0.25  # of its area; the outline of a pocket encloses more
_MAX_SLIVER_FRACTIONS = 0.25, 0.6  # of the piece's width and length; a side stripe is longer
_MIN_CONTACT_FRACTION = 0.45  # of the rows of a fold, in which it touches the side of a sleeve
_FOLD_QUANTILE = 0.9  # of a region's contrasts; its margin is plain cloth
_MAX_FOLD_DEPTH = 1.3  # log luminance; white lettering on dark cloth has more contrast
_MAX_INTRUSION_FRACTION = 0.6  # of a row; the rest shows the piece's own cloth
_MAX_BAND_FRACTION = 0.5  # of an intrusion, in rows that its colour crosses
_MIN_LETTERING_STEP, _MAX_SOFT_FRACTION = 0.4, 0.002  # log colour across a pixel; of the area
_PALETTE_SAMPLE_COUNT, _MIN_MATCH_COUNT = 200, 2  # flank pixels; those that share a common dye
_MAX_RARE_FLANK_FRACTION = 0.03  # of the flanks, in colours that only one of them has
_MIN_LOGO_DETAIL_RATIO = 1.5  # of the mean colour step in a logo, over that beside it
_RARE_COLOUR_MARGIN = 1.0
_MIN_BORDER_FRACTION = 0.75  # of a row, that the motifs of a border cover
_MIN_BORDER_WIDTH, _MAX_BORDER_GAP = 2.0, 2.0  # its height; its distance from the hem


class _Edges(NamedTuple):
    coherences: np.ndarray  # (H, W), of the structure tensor of the log luma
    energies: np.ndarray  # (H, W): its squared gradient


def find_motifs(log_ratios: np.ndarray, ground: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return the mask of the motifs in a piece with `log_ratios` over its `ground` colour.

    `log_ratios` has the photo's resolution. A motif is ink or has a sharp, closed outline, and
    includes all that it encloses.
    """
    coarse = resize_image(log_ratios, *is_cloth.shape[::-1])
    log_luma = coarse @ LUMA_WEIGHTS
    edges = _measure_edges(log_luma, is_cloth)
    is_ink = find_ink(log_ratios, ground, is_cloth)
    is_ink &= ~_find_creases_among_ink(coarse, is_cloth, is_ink, edges)
    is_ink = dilate_mask(is_ink, _OUTLINE_RADIUS) & is_cloth
    return fill_all_holes(is_ink | _find_tonal_motifs(log_luma, is_cloth, is_ink, edges))


def find_ink(log_ratios: np.ndarray, ground: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return the mask of the cloth that is printed or dyed in another colour than `ground`."""
    probabilities = classify_pixels("ink", encode_cloth(log_ratios, ground, is_cloth)) * is_cloth
    is_possible = close_motif_gaps(probabilities > _INK_PROBABILITIES[0])
    # A sheen or a tinted shadow fades out on at least one side, whereas ink ends abruptly.
    steps, is_sharp = _measure_steps(resize_image(log_ratios, *is_cloth.shape[::-1]))
    is_sharp = dilate_mask(is_sharp & (steps > _MIN_INK_STEP), 1)
    is_outline = is_possible & ~erode_mask(is_possible, 1) & erode_mask(is_cloth, 1)
    regions = _Regions(is_possible)
    is_ink = regions.compute_means(probabilities > _INK_PROBABILITIES[1], is_possible) > 0
    is_ink &= regions.compute_means(~is_sharp, is_outline) < _MAX_SOFT_OUTLINE_FRACTION
    # A print is kept even if it touches a sheen.
    is_ink |= regions.compute_means(probabilities > _CERTAIN_INK_PROBABILITY, is_possible) > 0
    return regions.select(is_ink)


def _measure_edges(log_luma: np.ndarray, is_cloth: np.ndarray) -> _Edges:
    y_gradient, x_gradient = np.gradient(log_luma)
    squares = np.square(x_gradient + 1j * y_gradient) * erode_mask(is_cloth, 1)
    directed, total = (
        ndimage.gaussian_filter(terms, _ORIENTATION_SIGMA * ANALYSIS_PIXELS_PER_CM)
        for terms in (squares, np.abs(squares))
    )
    return _Edges(np.abs(directed) / total.clip(1e-9), np.abs(squares))


def _find_creases_among_ink(
    log_ratios: np.ndarray, is_cloth: np.ndarray, is_ink: np.ndarray, edges: _Edges
) -> np.ndarray:
    """Return the regions of `is_ink` with the shape, colour and depth of the cloth's creases.

    The classifier sees only its neighbourhood, so it cannot tell how crumpled the cloth is.
    """
    is_ground = erode_mask(is_cloth, _OUTLINE_RADIUS) & ~dilate_mask(is_ink, _OUTLINE_RADIUS)
    if not (is_ink.any() and is_ground.any()):
        return np.zeros_like(is_ink)
    light = ndimage.gaussian_filter(
        inpaint_push_pull(log_ratios, is_ground), _LIGHT_SIGMA * ANALYSIS_PIXELS_PER_CM, axes=(0, 1)
    )
    details = log_ratios - light
    contrasts = np.linalg.norm(details, axis=-1)
    shading_axis = np.linalg.eigh(details[is_ground].T @ details[is_ground])[1][:, -1]
    sines = np.linalg.norm(np.cross(details, shading_axis), axis=-1) / contrasts.clip(1e-9)
    max_contrast = _MAX_CREASE_RATIO * np.quantile(contrasts[is_ground], _CREASE_QUANTILE)
    regions = _Regions(is_ink)
    is_crease = regions.compute_means(contrasts > max_contrast, is_ink) == 0
    is_crease &= regions.compute_means(sines, contrasts**2) < _MAX_CREASE_SINE
    is_crease &= regions.compute_means(*edges) > _MIN_CREASE_COHERENCE
    return regions.select(is_crease)


def _measure_steps(log_colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest step (H, W) of any channel across each pixel, and whether it is sharp.

    An edge is as high across three pixels as across seven, whereas a crease goes on rising.
    """
    steps, rises = (ndimage.morphological_gradient(log_colours, (n, n, 1)).max(-1) for n in (3, 7))
    return steps, steps > _MIN_SHARP_FRACTION * rises


def _find_tonal_motifs(
    log_luma: np.ndarray, is_cloth: np.ndarray, is_ink: np.ndarray, edges: _Edges
) -> np.ndarray:
    """Return the sharp outlines outside `is_ink`, except creases, which are open and straight."""
    interior = erode_mask(is_cloth, 1)
    steps, is_sharp = _measure_steps(log_luma[..., None])
    weave = float(np.median(steps[interior])) if interior.any() else 0
    is_edge = interior & is_sharp
    is_edge &= steps > max(_MIN_SHARP_STEP, _MIN_EDGE_STRENGTH * weave)

    is_outline = dilate_mask(is_edge, 1) | is_ink
    is_enclosed = fill_all_holes(is_outline) & ~is_outline
    is_tonal = (is_outline | is_enclosed) & is_cloth & ~is_ink
    regions = _Regions(is_tonal)
    is_margin = _measure_side_depths(is_cloth) < _MARGIN_WIDTH
    is_print = regions.compute_means(*edges) < _MIN_FOLD_COHERENCE
    is_print |= regions.compute_means(is_enclosed, is_tonal) > _MAX_FOLD_ENCLOSED_FRACTION
    is_print &= regions.compute_means(is_margin, is_tonal) < _MAX_PRINT_MARGIN_FRACTION
    return regions.select(is_print)


class _Regions:
    """The connected components of a mask."""

    def __init__(self, mask: np.ndarray) -> None:
        self._labels, self._count = ndimage.label(mask, np.ones((3, 3)))

    def compute_means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the mean of `values` (H, W) for each label, or 0 if its `weights` are 0."""
        sums, totals = (
            np.bincount(self._labels.ravel(), terms.ravel(), self._count + 1)
            for terms in (values * weights, weights)
        )
        return sums / totals.clip(1e-9)

    def select(self, is_selected: np.ndarray) -> np.ndarray:
        """Return the mask (H, W) of the components for whose label `is_selected` is true."""
        return is_selected[self._labels] & (self._labels > 0)


def _measure_side_depths(is_cloth: np.ndarray) -> np.ndarray:
    """Return the cm (H, W) from each pixel of `is_cloth` to the nearer end of its row."""
    counts = is_cloth.sum(1)
    depths = np.minimum(is_cloth.cumsum(1), is_cloth[:, ::-1].cumsum(1)[:, ::-1])
    # The short rows at a neck or a curved hem have no sides.
    return np.where(counts[:, None] < counts.max() / 2, np.inf, depths / ANALYSIS_PIXELS_PER_CM)


def find_slivers(image: np.ndarray, ground: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return the narrow regions of another dye along the sides of `is_cloth`.

    They belong to the adjacent piece, its shadow or the backdrop, since a fitted seam is inexact.
    """
    depths = _measure_side_depths(is_cloth)
    is_other_dye = is_cloth & (compute_dye_distance(image, ground) > 1)
    labels, _ = ndimage.label(close_motif_gaps(is_other_dye) & is_cloth, np.ones((3, 3)))
    max_width, max_length = np.multiply(_MAX_SLIVER_FRACTIONS, (is_cloth.sum(1).max(), len(labels)))
    max_width = min(max_width / ANALYSIS_PIXELS_PER_CM, _MARGIN_WIDTH)
    is_sliver = np.zeros_like(is_cloth)
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        mask = labels[box] == label
        if depths[box][mask].max() < max_width and len(mask) < max_length:
            is_sliver[box] |= mask
    return dilate_mask(is_sliver, 2)


def find_side_folds(
    log_ratios: np.ndarray, is_motif: np.ndarray, is_cloth: np.ndarray
) -> np.ndarray:
    """Return the regions of a sleeve's `is_motif` that are the light or the shadow along one side.

    They differ from the cloth mainly in luminance. A band reaches both sides, a side stripe is
    longer, and a logo lies mostly inside.
    """
    is_folded = np.zeros_like(is_cloth)
    sides = [
        is_cloth & (is_cloth[:, ::step].cumsum(1)[:, ::step] <= _OUTLINE_RADIUS) for step in (1, -1)
    ]
    log_luma, chroma = split_log_ratios(log_ratios)
    labels, _ = ndimage.label(is_motif & is_cloth, np.ones((3, 3)))
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        mask = labels[box] == label
        depth, tint = (
            np.quantile(np.abs(values[box][mask]), _FOLD_QUANTILE) for values in (log_luma, chroma)
        )
        contacts = [(side[box] & mask).any(1).mean() > _MIN_CONTACT_FRACTION for side in sides]
        is_elongated = mask.shape[1] < len(mask) < _MAX_SLIVER_FRACTIONS[1] * len(labels)
        if is_elongated and sum(contacts) == 1 and tint < depth < _MAX_FOLD_DEPTH:
            is_folded[box] |= mask
    return is_folded


def find_intrusions(image: np.ndarray, colour: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return the regions of the adjacent piece's `colour` that enter `is_cloth` from one side.

    A band of that colour crosses the whole piece, and lettering does not reach its sides.
    """
    is_match = is_cloth & (compute_dye_distance(image, colour) < 1)
    is_band = is_match.sum(1, keepdims=True) > _MAX_INTRUSION_FRACTION * is_cloth.sum(1)[:, None]
    regions = _Regions(is_match)
    is_side = is_cloth & ~ndimage.minimum_filter1d(
        is_cloth, 2 * _OUTLINE_RADIUS + 1, 1, mode="constant"
    )
    is_intrusion = regions.compute_means(is_side, is_match) > 0
    is_intrusion &= regions.compute_means(is_band & is_match, is_match) < _MAX_BAND_FRACTION
    return dilate_mask(regions.select(is_intrusion), _OUTLINE_RADIUS)


def find_border_rows(is_motif: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return which rows (H,) belong to a border at the hem, such as lace or a printed band."""
    counts = is_cloth.sum(1)
    is_covered = (is_motif & is_cloth).sum(1) > _MIN_BORDER_FRACTION * counts
    last_row = np.flatnonzero(counts)[-1]
    is_covered[max(last_row - round(_MAX_BORDER_GAP * ANALYSIS_PIXELS_PER_CM), 0) :] = True
    is_border = np.minimum.accumulate(is_covered[::-1])[::-1]
    min_row_count = (_MIN_BORDER_WIDTH + _MAX_BORDER_GAP) * ANALYSIS_PIXELS_PER_CM
    return is_border & (is_border[:last_row].sum() > min_row_count)


def has_soft_pattern(image: np.ndarray, is_fabric: np.ndarray) -> bool:
    """Return whether `is_fabric` lacks strong edges, as a tie-dye does, and so has no lettering."""
    steps, interior = _measure_colour_steps(image), erode_mask(is_fabric, 1)
    return bool((steps[interior] > _MIN_LETTERING_STEP).sum() < _MAX_SOFT_FRACTION * interior.sum())


def _measure_colour_steps(image: np.ndarray) -> np.ndarray:
    """Return the largest step (H, W) of log colour across each pixel of `image`."""
    return ndimage.morphological_gradient(np.log(image + LOG_OFFSET), (3, 3, 1)).max(-1)


def find_rare_colours(image: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return the patches of an all-over pattern whose colours its flanks lack, such as a logo.

    If one flank has such patches with respect to the other, they are the pattern's own motifs,
    unless the flanks beside them are far smoother, and so differ only in their light.
    """
    bins, is_flank = compute_bin_indices(to_uint8(image)), find_flanks(is_cloth)
    _, first_indices, indices = np.unique(bins, return_index=True, return_inverse=True)
    palette = image.reshape(-1, 3)[first_indices]

    def find_patches(is_reference: np.ndarray) -> np.ndarray:
        references = image[is_reference][:: 1 + is_reference.sum() // _PALETTE_SAMPLE_COUNT]
        is_rare = (compute_dye_distance(palette[:, None], references) < 1).sum(1) < _MIN_MATCH_COUNT
        return dilate_mask(erode_mask(is_cloth & is_rare[indices], 1), 1)

    is_left = is_flank & (2 * is_cloth.cumsum(1) < is_cloth.sum(1, keepdims=True))
    is_right = is_flank & ~is_left
    is_varied = find_patches(is_right) | find_patches(is_left)
    is_patch = find_patches(is_flank)
    is_beside = is_flank & is_patch.any(1, keepdims=True)
    if is_beside.any() and is_varied[is_flank].mean() > _MAX_RARE_FLANK_FRACTION:
        steps = _measure_colour_steps(image)
        is_patch &= steps[is_patch].mean() > _MIN_LOGO_DETAIL_RATIO * steps[is_beside].mean()
    return dilate_mask(close_motif_gaps(is_patch), _RARE_COLOUR_MARGIN * ANALYSIS_PIXELS_PER_CM)
