"""Finds the main colour and the bands of a flat piece of cloth, or that it is patterned."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.colour import LUMA_WEIGHTS, find_dominant_colour
from ..imaging.masks import dilate_mask, erode_mask, keep_largest_component

ANALYSIS_PIXELS_PER_CM = 3.0  # resolves a pinstripe, but not a weave
LOG_OFFSET = 0.1  # added to colours from 0 to 1, so that ratios are stable near black
# Differences of log colour that count as another dye. Shading changes luminance far more.
LUMA_TOLERANCE, CHROMA_TOLERANCE = 0.42, 0.16
MAX_PIECE_DISTANCE = 0.65  # in those tolerances, for a sleeve or a hood to be the body's cloth
_FLANK_FRACTION = 0.2  # of a row at each end, which a placed print leaves free
# Of a row's pixels: a band has hardly any in the main colour, and is even on its flanks.
_MAX_BAND_MAIN_FRACTION, _MIN_BAND_EVEN_FRACTION = 0.2, 0.7
_END_WIDTH = 2  # pixels at each end of a row
_MIN_RUN_FRACTION = 0.4  # of adjacent rows with another colour, that are bands
_MAX_SHADOW_DISTANCE = 2.0  # in the tolerances; a soft band beyond it is a dip dye
_MIN_DIP_LENGTH = 5.0  # cm of such rows
_BAND_EDGE_RADIUS = 12  # rows from a band, within which its edge may curve
_MIN_ROW_FRACTION = 0.5  # of the median row's width; a shorter row is a collar or a corner
_STRIPE_WINDOW, _MIN_LEVEL_FRACTION = 5.0, 0.8  # cm; of its pixels that match their row
_MIN_STRIPE_COUNT = 4
_MOTIF_GAP = 1.0  # cm; motif pixels within twice this distance form one motif
# Of the flanks, that motifs cover in an all-over pattern: by the recognised pattern.
_MIN_PATTERN_FRACTIONS = {
    None: 0.5,
    "all-over": 0.15,
    "striped": 0.55,
    "graphic": 0.7,
    "plain": 0.8,
}
_MAX_STRIPE_RESIDUAL = 0.55  # of the colours' variance; with more, the stripes are not level rows
_LIT_QUANTILES = 0.5, 0.75  # of the main colour's luminance; darker pixels are shaded


@dataclass(frozen=True, eq=False)
class FabricAnalysis:
    main_colour: np.ndarray  # (3,)
    row_colours: np.ndarray | None  # (H, 3): the ground of each row; None for an all-over pattern

    @property
    def has_stripes(self) -> bool:
        """Whether the rows have more bands than a yoke, a chest band and a hem would give."""
        if self.row_colours is None:
            return False
        is_band = compute_dye_distance(self.row_colours, self.main_colour) > 1
        return bool(ndimage.label(is_band)[1] >= _MIN_STRIPE_COUNT)


def compute_log_ratios(colours: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the logarithm of the RGB `colours` (..., 3) over `reference`, with `LOG_OFFSET`."""
    return np.log((colours + LOG_OFFSET) / (reference + LOG_OFFSET))


def apply_log_ratios(reference: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """Return the colours whose `compute_log_ratios` with `reference` are `log_ratios`."""
    return (reference + LOG_OFFSET) * np.exp(log_ratios) - LOG_OFFSET


def split_log_ratios(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the signed luminance and the chroma magnitude of `log_ratios` (..., 3)."""
    log_luma = log_ratios @ LUMA_WEIGHTS
    chroma = log_ratios - log_luma[..., None]
    return log_luma, np.sqrt(np.einsum("...i,...i", chroma, chroma))


def compute_dye_distance(colours: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return a distance between RGB colours (..., 3) that is below 1 if only shading differs."""
    log_luma, chroma = split_log_ratios(compute_log_ratios(colours, reference))
    return np.hypot(log_luma / LUMA_TOLERANCE, chroma / CHROMA_TOLERANCE)


def _find_lit_colour(colours: np.ndarray, dye: np.ndarray) -> np.ndarray:
    """Return the unshaded colour of those `colours` (N, 3) that have the colour `dye`."""
    colours = colours[compute_dye_distance(colours, dye) < 1]
    if not len(colours):
        return dye
    lumas = colours @ LUMA_WEIGHTS
    low, high = np.quantile(lumas, _LIT_QUANTILES, method="nearest")
    return np.median(colours[(lumas >= low) & (lumas <= high)], axis=0)


def find_flanks(is_cloth: np.ndarray) -> np.ndarray:
    """Return the pixels of `is_cloth` near either end of their row."""
    ranks = (is_cloth.cumsum(1) - 0.5) / is_cloth.sum(1, keepdims=True).clip(1)
    edge_fractions = np.minimum(ranks, 1 - ranks)
    return is_cloth & (edge_fractions <= max(_FLANK_FRACTION, edge_fractions[is_cloth].min()))


def close_motif_gaps(mask: np.ndarray) -> np.ndarray:
    """Return `mask`, at `ANALYSIS_PIXELS_PER_CM`, with the gaps within a motif filled."""
    radius = _MOTIF_GAP * ANALYSIS_PIXELS_PER_CM
    return erode_mask(dilate_mask(mask, radius), radius)


def analyse_fabric(image: np.ndarray, is_cloth: np.ndarray, pattern: str | None) -> FabricAnalysis:
    """Analyse the pixels `is_cloth` of `image`, at `ANALYSIS_PIXELS_PER_CM`.

    `pattern` is the recognised value of that attribute, or None.
    """
    is_flank = find_flanks(is_cloth)
    dye = find_dominant_colour(image[is_flank])
    is_main = is_cloth & (compute_dye_distance(image, dye) < 1)
    band_colours, is_band = _find_bands(image, is_cloth, is_flank, is_main)
    main_colour = _find_lit_colour(image[is_cloth], dye)
    is_soft = _find_soft_bands(band_colours, is_band) & (pattern != "striped")
    is_band &= ~is_soft
    row_colours = np.where(is_band[:, None], band_colours, main_colour)
    # A soft band is a shadow, unless its colour is far enough from `dye` to be a dip dye.
    dip_row_count = (compute_dye_distance(band_colours[is_soft], dye) > _MAX_SHADOW_DISTANCE).sum()
    is_patterned = dip_row_count > _MIN_DIP_LENGTH * ANALYSIS_PIXELS_PER_CM
    if pattern == "striped":
        squares = np.square([image - row_colours[:, None], image - image[is_cloth].mean(0)]).sum(-1)
        residuals, variances = (squares * is_cloth).sum(-1)[:, is_cloth.any(1)]
        is_patterned = np.median(residuals) > _MAX_STRIPE_RESIDUAL * variances.mean()
        row_colours = _repeat_stripes(image, is_cloth, row_colours)
    ground = main_colour if pattern == "all-over" else row_colours[:, None]
    is_other_dye = is_cloth & (compute_dye_distance(image, ground) > 1)
    is_patterned |= (
        close_motif_gaps(is_other_dye)[is_flank].mean() > _MIN_PATTERN_FRACTIONS[pattern]
    )
    return FabricAnalysis(main_colour, None if is_patterned else row_colours)


def _find_bands(
    image: np.ndarray, is_cloth: np.ndarray, is_flank: np.ndarray, is_main: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's flank colour (H, 3), and whether the row is a band of that colour.

    A row that shows the main colour is not a band, so lettering and rips never become stripes.
    """
    counts, flank_counts = is_cloth.sum(1), is_flank.sum(1)
    is_measured = (flank_counts > 0) & (counts >= _MIN_ROW_FRACTION * np.median(counts[counts > 0]))
    ordered = np.sort(np.where(is_flank[..., None], image, 1), axis=1)
    colours = ordered[np.arange(len(image)), flank_counts // 2]
    is_even = is_flank & (compute_dye_distance(image, colours[:, None]) < 1)
    is_band = is_main.sum(1) < _MAX_BAND_MAIN_FRACTION * counts
    is_band &= is_even.sum(1) > _MIN_BAND_EVEN_FRACTION * flank_counts
    # A band runs into the seams, whereas the widest line of a print ends before them.
    is_end = is_cloth & ~ndimage.minimum_filter1d(is_cloth, 2 * _END_WIDTH + 1, 1, mode="constant")
    is_band &= (is_main & is_end).sum(1) < is_end.sum(1) / 2
    # The serifs of wide lettering fill a row too, but most rows of the lettering are mixed.
    runs, _ = ndimage.label(is_main.sum(1) < (1 - _MAX_BAND_MAIN_FRACTION) * counts)
    is_band &= (np.bincount(runs, is_band) > _MIN_RUN_FRACTION * np.bincount(runs))[runs]
    nearest = ndimage.distance_transform_edt(~is_measured, return_indices=True)[1][0]
    return colours[nearest], is_band[nearest]


def _find_soft_bands(colours: np.ndarray, is_band: np.ndarray) -> np.ndarray:
    """Return the rows of each run of `is_band` in which the row `colours` have no sharp edge."""
    runs, _ = ndimage.label(is_band)
    steps = compute_dye_distance(colours, np.concatenate([colours[:2], colours[:-2]]))
    return is_band & (np.bincount(runs, dilate_mask(steps > 1, _BAND_EDGE_RADIUS)) == 0)[runs]


def _repeat_stripes(image: np.ndarray, is_cloth: np.ndarray, row_colours: np.ndarray) -> np.ndarray:
    """Return `row_colours`, continued periodically through the rows whose stripes are not level."""
    is_even = is_cloth & (compute_dye_distance(image, row_colours[:, None]) < 1)
    window = round(_STRIPE_WINDOW * ANALYSIS_PIXELS_PER_CM)
    fractions = ndimage.uniform_filter1d(is_even.sum(1) / is_cloth.sum(1).clip(1), window)
    level_rows = np.flatnonzero(keep_largest_component(fractions > _MIN_LEVEL_FRACTION))
    if len(level_rows) < 2 * window:
        return row_colours
    first_row = level_rows[0] + window // 2
    reference = row_colours[first_row : level_rows[-1]]
    errors = np.array(
        [np.abs(reference[lag:] - reference[:-lag]).mean() for lag in range(1, len(reference) // 2)]
    )
    # The period is the first clear minimum after the error has risen.
    is_repeat = (errors < np.maximum.accumulate(errors) / 2) & (np.diff(errors, append=np.inf) > 0)
    if not is_repeat.any():
        return row_colours
    indices = np.arange(len(row_colours))
    repeated = first_row + (indices - first_row) % (is_repeat.argmax() + 1)
    return row_colours[np.where(indices < first_row, repeated, indices)]
