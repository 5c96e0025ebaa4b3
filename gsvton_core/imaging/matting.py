"""Refines a segmenter's coarse mask to the colour edges of its image, and estimates alpha there."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from .masks import dilate_mask, erode_mask
from .resample import inpaint_push_pull

# Colour may overrule the segmenter only where its log odds are within this magnitude.
_MAX_COLOUR_LOG_ODDS = 4.0
_LOG_ODDS_PER_RATIO = 4.0  # log odds per unit of log(background distance / foreground distance)
_MAX_BACKGROUND_LOG_ODDS = -2.0  # pixels below this, and away from the edge, are background
_MIN_FOREGROUND_LOG_ODDS = 1.0  # below this no pixel is a foreground sample
_RIDGE_FRACTION = 0.6  # of the local maximum of the log odds, for a foreground sample
_SAMPLE_BAND_CELLS = 6  # mask cells from the edge within which samples are taken
_MAX_GAP_CELLS = 5  # width in mask cells; SAM resolves a wider gap by itself
_MIN_VALLEY_LOG_ODDS = -1.0  # a seam is a valley too, so colour must be able to restore it
_SAMPLES_PER_CELL = 2  # along each axis
_SEARCH_TOLERANCE = 1.0  # relative error of the approximate neighbour search; several times faster
_NEIGHBOUR_COUNT = 3  # samples averaged per class; one alone may be mislabelled
_COLOUR_PER_CELL = 0.004  # RGB distance (0 to 1) that equals one mask cell of image distance
_COLOUR_NOISE = 0.008  # RGB distance; added to both distances, so that noise decides nothing
_EVIDENCE_SIGMA = 0.7  # pixels; smooths the colour evidence, which is noisy
_EDGE_RADIUS = 2  # pixels inside the boundary that may mix both colours
_MIN_CONTRAST = 0.03  # RGB distance; between closer colours the mask decides the alpha


@dataclass(frozen=True, eq=False)
class Matte:
    alpha: np.ndarray  # (H, W), 0 to 1
    background: np.ndarray  # (H, W, 3), 0 to 1: the image with the foreground inpainted


def refine_log_odds(image: np.ndarray, log_odds: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the foreground `log_odds` (H, W) plus the evidence of float RGB `image` (H, W, 3).

    `log_odds` were upsampled from a mask whose cells are `cell_size` pixels wide. Each uncertain
    pixel is compared with the confident pixels that are nearest in position and colour.
    """
    mask = log_odds > 0
    if not mask.any() or mask.all():
        return log_odds
    is_edge = dilate_mask(mask, cell_size / 2) & ~erode_mask(mask, cell_size / 2)
    in_band = dilate_mask(is_edge, _SAMPLE_BAND_CELLS * cell_size)
    # A gap narrower than a few cells shows only as a valley in the log odds, which this deepens.
    window_size = round(_MAX_GAP_CELLS * cell_size)
    surroundings = ndimage.grey_closing(log_odds.clip(0), window_size)
    deepened = (2 * log_odds - surroundings).clip(_MIN_VALLEY_LOG_ODDS)
    log_odds = np.where(mask & in_band, deepened, log_odds)
    # A thin part has low odds too, but unlike a gap it is near their local maximum.
    min_foreground = (_RIDGE_FRACTION * ndimage.maximum_filter(log_odds, window_size)).clip(
        _MIN_FOREGROUND_LOG_ODDS, _MAX_COLOUR_LOG_ODDS
    )
    is_confident = (log_odds >= min_foreground) | (~is_edge & (log_odds < _MAX_BACKGROUND_LOG_ODDS))
    is_uncertain = is_edge | (in_band & ~is_confident)
    stride = round(cell_size / _SAMPLES_PER_CELL) or 1
    is_sample = np.zeros_like(mask)
    is_sample[::stride, ::stride] = True
    is_sample &= in_band & is_confident
    if min((is_sample & mask).sum(), (is_sample & ~mask).sum()) < _NEIGHBOUR_COUNT:
        return log_odds

    def get_features(pixel_mask: np.ndarray) -> np.ndarray:
        pixel_coords = np.argwhere(pixel_mask) * (_COLOUR_PER_CELL / cell_size)
        return np.hstack([pixel_coords, image[pixel_mask]])

    queries = get_features(is_uncertain)
    foreground_distance, background_distance = (
        KDTree(get_features(is_sample & class_mask), balanced_tree=False)
        .query(queries, _NEIGHBOUR_COUNT, _SEARCH_TOLERANCE, workers=-1)[0]
        .mean(1)
        + _COLOUR_NOISE
        for class_mask in (mask, ~mask)
    )
    evidence = _LOG_ODDS_PER_RATIO * np.log(background_distance / foreground_distance)
    correction = np.zeros_like(log_odds)
    correction[is_uncertain] = evidence.clip(-_MAX_COLOUR_LOG_ODDS, _MAX_COLOUR_LOG_ODDS)
    return log_odds + ndimage.gaussian_filter(correction, _EVIDENCE_SIGMA)


def estimate_matte(image: np.ndarray, mask: np.ndarray) -> Matte:
    """Return the matte of the boolean foreground `mask` (H, W) in float RGB `image`.

    An edge pixel's alpha is its position on the line from the background to the foreground colour.
    """
    background = inpaint_push_pull(image, ~dilate_mask(mask, _EDGE_RADIUS))
    interior = erode_mask(mask, _EDGE_RADIUS)
    is_edge = dilate_mask(mask, 1) & ~interior
    # A structure too thin to have an interior supplies its own foreground colour.
    is_thin = mask & ~dilate_mask(interior, _EDGE_RADIUS + 1)
    contrast = (inpaint_push_pull(image, interior | is_thin) - background)[is_edge]
    projection = ((image - background)[is_edge] * contrast).sum(1)
    alpha = interior.astype(np.float32)
    alpha[is_edge] = (
        (projection + _MIN_CONTRAST**2 * mask[is_edge])
        / (np.square(contrast).sum(1) + _MIN_CONTRAST**2)
    ).clip(0, 1)
    return Matte(alpha, background)
