"""Robust statistics of the captured surface about the fit: its noise, scatter and folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..scene.subject import SKIN_LABELS
from .cloth_gap import ClothGaps, Zone
from .surface_terms import Matches

# Lengths are in the upright frame's units, which are about metres.
_MIN_SAMPLE_COUNT = 20  # fewer do not give a deviation
_DEVIATIONS_PER_MEDIAN = 1.4826  # converts a median absolute deviation of a normal distribution
_BASELINE_NOISE = 0.002  # the deviation of the gaps on the bare skin of a sharp splat
_FOLD_LAG_RANGE = 0.03, 0.07  # between two compared points; about half the width of a fold
_MAX_AXIS_ANGLE = np.radians(30)  # between a horizontal or vertical pair of points and its axis
_MIN_FOLD_STANDOFF = 0.4  # cloth that is nearer to the body rests on it, and has no folds


@dataclass(frozen=True, eq=False)
class SurfaceStatistics:
    """Standard deviations, in the frame's units."""

    noise: float  # of the gaps on bare skin, beyond that of a sharp splat
    scatter: np.ndarray  # (len(Zone),), of the cloth's residuals, beyond those on bare skin
    fold_depths: np.ndarray  # (len(Zone),), the part of the residuals that is vertical folds


def estimate_statistics(matches: Matches, gaps: ClothGaps) -> SurfaceStatistics:
    """Return the statistics of the skin in `matches` and of the cloth in `gaps`."""
    skin_deviation = _estimate_deviation(matches.gaps[np.isin(matches.labels, SKIN_LABELS)])
    noise = _subtract_deviations(skin_deviation, _BASELINE_NOISE)
    scatter = [
        _subtract_deviations(
            _estimate_deviation(gaps.residuals[gaps.zones == zone]), skin_deviation
        )
        for zone in Zone
    ]
    fold_depths = [_estimate_fold_depth(gaps, zone) for zone in Zone]
    return SurfaceStatistics(noise, np.array(scatter), np.array(fold_depths))


def average_statistics(statistics: Sequence[SurfaceStatistics]) -> SurfaceStatistics:
    """Return the mean of each field of `statistics`."""
    return SurfaceStatistics(
        float(np.mean([each.noise for each in statistics])),
        np.mean([each.scatter for each in statistics], axis=0),
        np.mean([each.fold_depths for each in statistics], axis=0),
    )


def _estimate_fold_depth(gaps: ClothGaps, zone: Zone) -> float:
    """Return the root of the difference of the horizontal and vertical variograms of `zone`.

    Surplus cloth hangs in vertical folds, whereas the splat's noise is isotropic and cancels.
    """
    mask = (gaps.zones == zone) & (gaps.standoffs > _MIN_FOLD_STANDOFF)
    points, residuals, standoffs = (
        gaps.rest_points[mask],
        gaps.residuals[mask],
        gaps.standoffs[mask],
    )
    min_lag, max_lag = _FOLD_LAG_RANGE
    first, second = KDTree(points).query_pairs(max_lag, output_type="ndarray").T
    offsets = points[first] - points[second]
    slopes = np.arctan2(np.abs(offsets[:, 1]), np.hypot(offsets[:, 0], offsets[:, 2]))
    is_distant = np.linalg.norm(offsets, axis=1) > min_lag
    mean_standoffs = (standoffs[first] + standoffs[second]) / 2
    differences = (residuals[first] - residuals[second]) / (np.sqrt(2) * mean_standoffs)
    return _subtract_deviations(
        _estimate_deviation(differences[is_distant & (slopes < _MAX_AXIS_ANGLE)]),
        _estimate_deviation(differences[is_distant & (slopes > np.pi / 2 - _MAX_AXIS_ANGLE)]),
    )


def _estimate_deviation(values: np.ndarray) -> float:
    """Return the robust standard deviation of `values` (N,), or 0 if there are too few."""
    if len(values) < _MIN_SAMPLE_COUNT:
        return 0.0
    return _DEVIATIONS_PER_MEDIAN * float(np.median(np.abs(values - np.median(values))))


def _subtract_deviations(total: float, part: float) -> float:
    """Return the standard deviation that remains of `total` without the independent `part`."""
    return float(np.sqrt(max(total**2 - part**2, 0)))
