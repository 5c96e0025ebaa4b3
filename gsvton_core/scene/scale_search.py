"""Finds the scale at which two versions of one upright scene coincide."""

from collections.abc import Callable
from functools import cache

import numpy as np

# The upright frame gives every torso one length, and real people are this much smaller or larger.
_SCALE_RANGE = 0.55, 1.8
_COARSE_STEP = 0.04  # in log scale; finer than the basin around the true scale
_FINEST_STEP = 0.002  # in log scale; under 2 mm at the head and the feet
_MIN_IMPROVEMENT = 0.03  # relative; a smaller one is noise, and leaves an aligned scene untouched


def search_scale(measure_error: Callable[[float], float], max_error: float) -> tuple[float, float]:
    """Return the scale that minimises `measure_error`, and that error.

    The search starts at 1, and scans the whole range only if the error there exceeds `max_error`.
    The scale is exactly 1 unless another is clearly better.
    """
    get_error = cache(lambda log_scale: measure_error(float(np.exp(log_scale))))
    best, step = 0.0, _COARSE_STEP
    if get_error(best) > max_error:
        lowest, highest = np.log(_SCALE_RANGE)
        best = min(np.arange(lowest, highest, _COARSE_STEP).tolist(), key=get_error)
    while step >= _FINEST_STEP:
        candidate = min(best - step, best + step, key=get_error)
        if get_error(candidate) < (1 - _MIN_IMPROVEMENT) * get_error(best):
            best = candidate
        else:
            step /= 2
    return float(np.exp(best)), get_error(best)
