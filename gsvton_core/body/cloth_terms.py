"""The fit's terms for clothes: the likelihood of their gaps, and the prior on how they hang."""

import numpy as np
from scipy.special import expit

from .cloth_gap import ClothGaps
from .least_squares import NormalEquations
from .posed_model import EASE, LATERAL_FRACTION, LOG_TAPER, PARAMETER_COUNT, PosedModel
from .surface_statistics import SurfaceStatistics
from .surface_terms import POINT_WEIGHT, SURFACE_DEVIATION

# Lengths are in the upright frame's units, which are about metres. An ease is a radial distance.
_FOLD_POINT_WEIGHT = 0.025  # cloth departs from the prediction in patches of about 40 points
_MAX_SCATTER = 0.012  # a poor fit raises the scatter, and must not thereby release the body
_CONTACT_SCATTER_RATIO = 0.4  # the fraction of a zone's scatter that remains where cloth rests

_TIGHT_EASE = 0.002  # of cloth without folds
_TYPICAL_EASE = 0.007  # assumed when noise hides the folds; 4 cm of girth
_MAX_FOLD_NOISE = 0.003  # at this noise, the folds and the typical ease have equal weight
_LOOSE_FOLD_DEPTH = 0.0016  # folds of this depth show that a garment has surplus cloth
_LOOSE_EASE = np.array([0.022, 0.008])  # added for a straight top, and for loose trousers
_EASE_PER_FOLD_DEPTH = 1.4  # added too, since deeper folds take more cloth
_EASE_RELATIVE_DEVIATION = 0.28
_MIN_EASE_DEVIATION = 0.001
_SLEEVE_RATIO, _SEAT_RATIO = 0.6, 0.9  # of their ease to that of the bodice and of the legs

_TIGHT_TAPER, _LOOSE_TAPER = 0.4, 0.06  # the first follows a waist, and the second spans it
_LOG_TAPER_DEVIATION = 0.7
_STRAIGHT_TAPER = 0.13  # a top with a larger taper is fitted, whatever its folds
_TRANSITION_EXPONENT = 4  # makes a soft threshold span a factor of about 3
_LATERAL_MEAN, _LATERAL_DEVIATION = 0.75, 0.1
_TYPICAL_LOOSENESS = 0.8  # of a top whose folds are hidden by noise


def add_cloth_gaps(
    equations: NormalEquations,
    gaps: ClothGaps,
    statistics: SurfaceStatistics,
    stride: int,
    blur: float,
) -> None:
    """Add the residuals in `gaps`, with the most weight where gravity presses cloth on the body."""
    scatter = np.hypot(statistics.scatter, statistics.noise).clip(max=_MAX_SCATTER)
    contact_fraction = _CONTACT_SCATTER_RATIO**2
    fold_variances = scatter[gaps.zones] ** 2 * (
        contact_fraction + (1 - contact_fraction) * gaps.standoffs**2
    )
    surface_variance = SURFACE_DEVIATION**2 + blur**2
    variances = surface_variance + fold_variances
    effective_variances = surface_variance / POINT_WEIGHT + fold_variances / _FOLD_POINT_WEIGHT
    weights = stride * variances / effective_variances
    equations.add_robust(gaps.residuals, gaps.jacobian, np.sqrt(variances), weights)


def add_cloth_prior(
    equations: NormalEquations, posed: PosedModel, statistics: SurfaceStatistics
) -> None:
    """Add the prior on each zone's ease and on the top's taper and lateral fraction."""
    top_ease, trouser_ease, log_taper = _predict_cloth_parameters(posed, statistics)
    identity = np.eye(PARAMETER_COUNT)
    bodice, sleeves, seat, legs = identity[EASE]
    top_deviation, trouser_deviation = _EASE_RELATIVE_DEVIATION * np.array([top_ease, trouser_ease])
    rows = [
        (bodice, top_ease, top_deviation),
        (legs, trouser_ease, trouser_deviation),
        (sleeves - _SLEEVE_RATIO * bodice, 0, _SLEEVE_RATIO * top_deviation + _MIN_EASE_DEVIATION),
        (seat - _SEAT_RATIO * legs, 0, trouser_deviation + _MIN_EASE_DEVIATION),
        (identity[LOG_TAPER], log_taper, _LOG_TAPER_DEVIATION),
        (identity[LATERAL_FRACTION], _LATERAL_MEAN, _LATERAL_DEVIATION),
    ]
    jacobian, means, deviations = map(np.array, zip(*rows, strict=True))
    equations.add_gaussian(jacobian @ posed.parameters - means, jacobian, deviations)


def _predict_cloth_parameters(posed: PosedModel, statistics: SurfaceStatistics) -> np.ndarray:
    """Return the expected ease of the bodice and of the legs, and the expected log taper.

    Folds show surplus cloth, but a top that follows the waist is a fitted one even if it has some.
    """
    bodice, sleeves, seat, legs = statistics.fold_depths**2
    # The zones of one garment are pooled, in proportion to their areas.
    fold_variances = np.array([2 * bodice + sleeves / _SLEEVE_RATIO**2, 3 * legs + seat]) / (3, 4)
    top_looseness, trouser_looseness = np.tanh(fold_variances / _LOOSE_FOLD_DEPTH**2)
    log_taper_ratio = posed.parameters[LOG_TAPER] - np.log(_STRAIGHT_TAPER)
    straightness = top_looseness * expit(-_TRANSITION_EXPONENT * log_taper_ratio)
    top_ease, trouser_ease = _LOOSE_EASE + _EASE_PER_FOLD_DEPTH * np.sqrt(fold_variances)
    observed_values = np.array(
        [
            _TIGHT_EASE + straightness * top_ease,
            _TIGHT_EASE + trouser_looseness * trouser_ease,
            _interpolate_log_taper(top_looseness),
        ]
    )
    typical_values = np.array([*[_TYPICAL_EASE] * 2, _interpolate_log_taper(_TYPICAL_LOOSENESS)])
    reliability = 1 / (1 + (statistics.noise / _MAX_FOLD_NOISE) ** _TRANSITION_EXPONENT)
    return typical_values + reliability * (observed_values - typical_values)


def _interpolate_log_taper(looseness: float) -> float:
    return float(np.interp(looseness, [0, 1], np.log([_TIGHT_TAPER, _LOOSE_TAPER])))
