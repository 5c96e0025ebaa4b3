"""Counts the views that show a point on the background."""

from collections.abc import Callable, Iterable

import numpy as np

_MIN_VIEW_COUNT = 2  # a single view does not constrain a point's depth

# From points (M, 3) to boolean masks (M,): in view and on the background, and in view.
type PointClassifier = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def compute_outlier_fractions(
    points: np.ndarray, classifiers: Iterable[PointClassifier], max_outlier_count: float = np.inf
) -> np.ndarray:
    """Return the fraction (N,) of the views containing each of `points` that show background.

    It is 1 for a point in fewer than two views, and for one that more than `max_outlier_count`
    views show on the background. The remaining `classifiers` skip such a point.
    """
    candidates = np.arange(len(points))
    background_counts, view_counts = np.zeros((2, len(points)), np.int16)
    for classify_points in classifiers:
        is_background, in_view = classify_points(points[candidates])
        background_counts[candidates] += is_background
        view_counts[candidates] += in_view
        candidates = candidates[background_counts[candidates] <= max_outlier_count]
    is_valid = (view_counts >= _MIN_VIEW_COUNT) & (background_counts <= max_outlier_count)
    return np.where(is_valid, background_counts / view_counts.clip(1), 1)
