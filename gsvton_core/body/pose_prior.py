"""How far each bone is expected to rotate from the rest pose, about anatomical axes."""

from dataclasses import dataclass

import numpy as np

from ..scene.body import BONE_NAMES
from ..scene.similarity import normalize_vectors
from .topology import split_side

_MIRROR_AXES = np.array([1.0, -1.0, -1.0])  # reflects a rotation vector from left to right
_LATERAL_AXIS = np.array([1.0, 0.0, 0.0])
_VERTICAL_AXIS = np.array([0.0, 1.0, 0.0])


@dataclass(frozen=True)
class _Mobility:
    """Radians about a bone's flexion, twist and adduction axes."""

    deviations: tuple[float, float, float]
    means: tuple[float, float, float] = (0.0, 0.0, 0.0)  # a relaxed standing pose
    segment: tuple[str, str] | None = None  # the pivots that give the twist axis; else vertical
    min_flexion: float = -np.inf


_FOREARM_SEGMENT, _FINGER_SEGMENT = ("FOREARM", "HAND"), ("FINGERS", "FINGERTIPS")
_MOBILITIES = {
    "PELVIS": _Mobility((0.15, 0.3, 0.1)),
    "WAIST": _Mobility((0.1, 0.08, 0.06)),
    "ABDOMEN": _Mobility((0.08, 0.08, 0.06)),
    "CHEST": _Mobility((0.06, 0.06, 0.04)),
    "NECK": _Mobility((0.2, 0.25, 0.12)),
    "HEAD": _Mobility((0.25, 0.35, 0.15)),
    "CLAVICLE": _Mobility((0.04, 0.12, 0.12)),
    "UPPER_ARM": _Mobility((0.9, 0.6, 0.9), (0.0, 0.0, 0.5), ("UPPER_ARM", "FOREARM")),
    # The elbow is flexed by 0.8 at rest.
    "FOREARM": _Mobility((1.0, 0.15, 0.08), (-0.5, 0.0, 0.0), _FOREARM_SEGMENT, -0.85),
    "FOREARM_TWIST": _Mobility((0.01, 0.6, 0.01), segment=_FOREARM_SEGMENT),
    "HAND": _Mobility((0.35, 0.2, 0.35), segment=_FOREARM_SEGMENT),
    "THUMB": _Mobility((0.25, 0.1, 0.25), segment=("THUMB", "FINGERS")),
    "FINGERS": _Mobility((0.35, 0.02, 0.05), (0.25, 0.0, 0.0), _FINGER_SEGMENT, -0.3),
    "FINGERTIPS": _Mobility((0.4, 0.02, 0.02), (0.45, 0.0, 0.0), _FINGER_SEGMENT, -0.2),
    "THIGH": _Mobility((0.9, 0.3, 0.35), (0.0, 0.0, 0.06), ("THIGH", "SHIN")),
    "SHIN": _Mobility((1.0, 0.1, 0.04), segment=("SHIN", "FOOT"), min_flexion=-0.15),
    "FOOT": _Mobility((0.3, 0.2, 0.12)),
}


@dataclass(frozen=True, eq=False)
class PosePrior:
    """A Gaussian over each bone's rotation vector, with a lower limit on flexion."""

    axes: np.ndarray  # (B, 3, 3); the rows are the flexion, twist and adduction axes
    means: np.ndarray  # (B, 3), radians about `axes`
    deviations: np.ndarray  # (B, 3)
    min_flexions: np.ndarray  # (B,)

    def compute_mean_rotation_vectors(self) -> np.ndarray:
        """Return the rotation vectors (B, 3) of the most likely pose."""
        return np.einsum("bk,bki->bi", self.means, self.axes)


def build_pose_prior(joints: np.ndarray, knuckle_axis: np.ndarray) -> PosePrior:
    """Return the prior for the rest `joints` (B, 3).

    `knuckle_axis` (3,) points from the left index knuckle to the left little knuckle.
    """

    def get_direction(*segment: str) -> np.ndarray:
        start, end = (joints[BONE_NAMES.index(f"LEFT_{name}")] for name in segment)
        return normalize_vectors(end - start)

    elbow_axis = np.cross(get_direction("UPPER_ARM", "FOREARM"), get_direction(*_FOREARM_SEGMENT))
    hinge_axes = {"FOREARM": elbow_axis, "FINGERS": knuckle_axis, "FINGERTIPS": knuckle_axis}
    axes, mobilities = [], []
    for side, name in map(split_side, BONE_NAMES):
        mobility = _MOBILITIES[name]
        twist_axis = get_direction(*mobility.segment) if mobility.segment else _VERTICAL_AXIS
        flexion_axis = normalize_vectors(hinge_axes.get(name, _LATERAL_AXIS))
        adduction_axis = normalize_vectors(np.cross(flexion_axis, twist_axis))
        frame = np.stack([np.cross(twist_axis, adduction_axis), twist_axis, adduction_axis])
        axes.append(frame * _MIRROR_AXES if side == "RIGHT_" else frame)
        mobilities.append(mobility)
    return PosePrior(
        np.array(axes),
        np.array([mobility.means for mobility in mobilities]),
        np.array([mobility.deviations for mobility in mobilities]),
        np.array([mobility.min_flexion for mobility in mobilities]),
    )
