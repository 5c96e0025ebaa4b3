"""The phases of a simulation, and the parameters of each frame."""

import math
from dataclasses import dataclass
from typing import NamedTuple

SUBSTEPS_PER_FRAME = 10  # contacts are detected once per frame, and enforced in every substep
_SUBSTEP_DURATION = 1 / 2000  # s; a hanging metre of 12 mm triangles then stretches by about 1%
_INITIAL_DRAG = 2000.0  # 1/s; removes the velocity that the initial strain would cause
_FINAL_RELAX_DRAG = 30.0  # 1/s
_INITIAL_SOFTENING = 100.0  # compressed cloth then unfolds gradually, and does not crumple
_MOTION_DRAG = 12.0  # 1/s, relative to the body; about critical for a garment that swings
# The drag rises while the cloth settles: folds form quickly at first, and then stop creeping.
# This stands in for the friction between yarns, which holds the folds of real cloth.
_INITIAL_SETTLE_DRAG = 6.0  # 1/s
_FINAL_SETTLE_DRAG = 60.0  # 1/s; unsupported cloth still falls at 0.16 m/s
_SETTLE_RAMP_DURATION = 0.9  # s; unsupported cloth falls 0.5 m in this time


@dataclass(frozen=True)
class Schedule:
    """The simulated durations of the three phases, in seconds."""

    relax_duration: float = 0.25  # without gravity or friction, and heavily damped
    motion_duration: float = 0.7  # gravity acts, and the collider moves through its keyframes
    max_settle_duration: float = 2.0  # ends earlier when the cloth is at rest
    quality: float = 1.0  # divides the time step, so the cost is proportional to it

    def __post_init__(self) -> None:
        durations = self.relax_duration, self.motion_duration, self.max_settle_duration
        if not (self.quality > 0 and all(duration >= 0 for duration in durations)):
            raise ValueError(f"quality must be positive and durations non-negative, got {self}")

    @property
    def substep_duration(self) -> float:
        return _SUBSTEP_DURATION / self.quality

    @property
    def frame_duration(self) -> float:
        return SUBSTEPS_PER_FRAME * self.substep_duration


class Frame(NamedTuple):
    """The parameters that are constant during one frame."""

    start_pose: float  # the collider's fractional keyframe index
    end_pose: float
    drag: float  # 1/s
    softening: float = 1.0  # multiplies the compliance to compression and shear
    is_relaxing: bool = False
    is_settling: bool = False


def plan_frames(schedule: Schedule, keyframe_count: int) -> list[Frame]:
    """Return every frame of `schedule`, for a collider with `keyframe_count` keyframes."""
    last_pose = float(keyframe_count - 1)
    relax_count, motion_count, settle_count = (
        math.ceil(round(duration / schedule.frame_duration, 6))
        for duration in (
            schedule.relax_duration,
            schedule.motion_duration,
            schedule.max_settle_duration,
        )
    )
    frames = []
    for index in range(relax_count):
        fraction = index / relax_count
        drag = _INITIAL_DRAG * (_FINAL_RELAX_DRAG / _INITIAL_DRAG) ** math.sqrt(fraction)
        frames.append(Frame(0.0, 0.0, drag, _INITIAL_SOFTENING ** (1 - fraction), is_relaxing=True))
    poses = [
        last_pose * (1 - math.cos(math.pi * index / max(motion_count, 1))) / 2
        for index in range(motion_count + 1)
    ]
    frames += [Frame(poses[k], poses[k + 1], _MOTION_DRAG) for k in range(motion_count)]
    for index in range(settle_count):
        fraction = min(index * schedule.frame_duration / _SETTLE_RAMP_DURATION, 1.0)
        drag = _INITIAL_SETTLE_DRAG * (_FINAL_SETTLE_DRAG / _INITIAL_SETTLE_DRAG) ** fraction
        frames.append(Frame(last_pose, last_pose, drag, is_settling=True))
    return frames
