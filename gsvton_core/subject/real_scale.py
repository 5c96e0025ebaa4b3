"""Estimates a person's real size, which photos alone do not determine."""

import numpy as np

from ..scene.skeleton import Joint, Skeleton
from ..scene.subject import RealScale, ScaleSource

_AVERAGE_HEIGHT = 1.70  # metres; adults of both sexes
# Metres. A capture whose own unit gives an adult height in this range is taken to be metric.
_PLAUSIBLE_HEIGHT_RANGE = 1.45, 2.05
# The length of each segment between MediaPipe's joints, as a fraction of the height.
_SEGMENT_FRACTIONS = {
    ("EAR", "SHOULDER"): 0.115,
    ("SHOULDER", "HIP"): 0.295,
    ("HIP", "KNEE"): 0.23,
    ("KNEE", "ANKLE"): 0.23,
}


def estimate_real_scale(skeleton: Skeleton, upright_scale: float, may_be_metric: bool) -> RealScale:
    """Return the factor from the frame of the upright `skeleton` to metres.

    `upright_scale` converts the capture's unit to that frame. `may_be_metric` is false if the
    capture's unit is known to be arbitrary, as after structure from motion.
    """
    height = _estimate_height(skeleton)
    minimum, maximum = _PLAUSIBLE_HEIGHT_RANGE
    if may_be_metric and minimum <= height / upright_scale <= maximum:
        return RealScale(1 / upright_scale, ScaleSource.CAPTURE_UNITS)
    return RealScale(_AVERAGE_HEIGHT / height, ScaleSource.AVERAGE_ADULT)


def _estimate_height(skeleton: Skeleton) -> float:
    """Return the standing height that the observed segments of `skeleton` imply, in its unit."""
    total_length = total_fraction = 0.0
    for (start, end), fraction in _SEGMENT_FRACTIONS.items():
        offsets = skeleton.get_joint_pair(end) - skeleton.get_joint_pair(start)
        is_axial = end in ("SHOULDER", "HIP")
        if is_axial:
            offsets = offsets.mean(0, keepdims=True)
        else:
            offsets = offsets[skeleton.seen[Joint.get_pair(end)]]
        if len(offsets):
            total_length += float(np.linalg.norm(offsets, axis=1).mean())
            total_fraction += fraction
    return total_length / total_fraction
