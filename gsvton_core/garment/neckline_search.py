"""Finds a top's neck opening, through which the inside of its back usually shows.

A log-linear model scores the curves of `NeckCandidates`. Lengths are in centimetres.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from .garment_types import NECKLINE_TYPES
from .neck_band import exclude_label, find_trim_colour, restore_neck_band
from .neck_opening import measure_opening_depth
from .neckline import MIN_ROUND_EXPONENT, Neckline
from .neckline_features import NeckCandidates, enumerate_curves, trace_curves

# Log odds per unit of each feature. `python -m benchmarks.neckline_model` fits and prints them.
FEATURE_WEIGHTS: Mapping[str, float] = {
    "type_prior": 0.86,
    "log_width": -1.68,
    "aspect_error": -0.32,
    "squared_offset": -0.80,
    "salience": 19.20,
    "band_seam": 18.93,
    "shadow": 4.00,
    "shadow_on_print": -6.12,
    "step": 3.97,
    "sharp_corner": 7.03,
    "blunt_corner": 2.88,
    "end_drop": -2.16,
    "off_cloth": -2.44,
    "on_front_outline": 5.81,
    "gap": -0.65,
    "front_gap": -0.98,
}
_FINALIST_COUNT = 300  # curves, which hold nearly all of the probability
_MAX_DEPTH_DISAGREEMENT = 3.0  # with the pixel classifier, whose region may include a neck band
_MODE_RADIUS = 0.7  # mean distance between two curves that follow the same edge
# The fine grid scales the half width, the depth and the exponent, and shifts the offset.
_REFINEMENT_STEPS = np.stack(
    np.meshgrid(*(np.linspace(-1, 1, n) for n in (7, 13, 7, 5))), -1
).reshape(-1, 4)
_REFINEMENT_FACTORS = np.exp(_REFINEMENT_STEPS * (0.09, 0.15, 0.3, 0)).astype(np.float32)
_REFINEMENT_SHIFTS = (_REFINEMENT_STEPS * (0, 0, 0, 0.6)).astype(np.float32)
# Scores vary in their last digits with the thread count, and a simulation would amplify that.
_CURVE_DECIMALS = 2


def find_neckline(
    candidates: NeckCandidates, weights: Mapping[str, float] = FEATURE_WEIGHTS
) -> tuple[Neckline, str]:
    """Return the most probable opening, and its key in `NECKLINE_TYPES`."""

    def score_curves(curves: np.ndarray) -> np.ndarray:
        features = candidates.measure_features(curves)
        return np.sum([weight * features[name] for name, weight in weights.items()], 0)

    curves = enumerate_curves()
    curve = _select_curve(curves, scores := score_curves(curves))
    # The edge of a label or a collar can outscore a faint V below it.
    if not candidates.is_worn:
        opening_depth = measure_opening_depth(candidates.source, complex(curve[3], curve[1]))
        if opening_depth > curve[1] + _MAX_DEPTH_DISAGREEMENT:
            is_deep = curves[:, 1] >= min(opening_depth, curves[:, 1].max())
            curve = _select_curve(curves[is_deep], scores[is_deep])
    # An edge is narrower than the steps of the coarse grid.
    nearby = curve * _REFINEMENT_FACTORS + _REFINEMENT_SHIFTS
    nearby[:, 1:3] = nearby[:, 1:3].clip((0, 1))
    curve = _select_curve(nearby, score_curves(nearby)).round(_CURVE_DECIMALS)
    neckline = replace(Neckline(*curve.tolist()), rise=candidates.rise)
    if not neckline.rise and not candidates.is_worn:
        neckline = exclude_label(candidates.source, restore_neck_band(candidates.source, neckline))
    if not neckline.rise:
        neckline = replace(neckline, trim_colour=find_trim_colour(candidates.source, neckline))
    type_scores = candidates.score_types(curve[None])
    names = [
        name for name in type_scores if NECKLINE_TYPES[name].collar_height or not neckline.rise
    ]
    name = max(names, key=lambda name: type_scores[name][0])
    is_pointed = name in ("crew", "scoop") and neckline.exponent < MIN_ROUND_EXPONENT
    return neckline, "v" if is_pointed else name


def _select_curve(curves: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the mean (4,) of the most probable cluster of `curves`, given their log odds."""
    finalists = np.argpartition(-scores, _FINALIST_COUNT)[:_FINALIST_COUNT]
    points = trace_curves(curves[finalists], 0)
    distances = np.abs(points[:, :, None] - points[:, None]).mean(0)
    weights = np.exp(-np.square(distances / _MODE_RADIUS) / 2) * softmax(scores[finalists])
    return np.average(curves[finalists], 0, weights[weights.sum(1).argmax()])
