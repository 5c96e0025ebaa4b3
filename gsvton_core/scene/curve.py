"""Polylines of real points, in any number of dimensions."""

import numpy as np


def compute_arc_lengths(points: np.ndarray) -> np.ndarray:
    """Return the distance (N,) along the polyline `points` (N, D) from its start to each point."""
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())


def interpolate_curve(points: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the points (M, D) at the arc `lengths` (M,) along the polyline `points` (N, D)."""
    arc_lengths = compute_arc_lengths(points)
    return np.column_stack([np.interp(lengths, arc_lengths, values) for values in points.T])


def resample_curve(points: np.ndarray, spacing: float) -> np.ndarray:
    """Return points that are `spacing` apart along the polyline `points` (N, D), from its start."""
    return interpolate_curve(points, np.arange(0, compute_arc_lengths(points)[-1], spacing))
