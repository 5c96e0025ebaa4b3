"""The range of yaw angles that the cameras of a capture cover."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .camera import Camera
from .orbit import compute_orbit_angles

_MAX_YAW_GAP = 100  # degrees between adjacent cameras; a wider gap makes the coverage an arc


@dataclass(frozen=True)
class Coverage:
    """An arc of yaw angles in degrees: 0 is the person's front, and 90 is the person's left."""

    start_yaw: float
    sweep: float
    distance: float  # the cameras' median horizontal distance from the centre

    @staticmethod
    def from_cameras(cameras: Sequence[Camera], centre: np.ndarray) -> Coverage:
        """Return the arc that upright `cameras` span around `centre` (3,), or a full circle."""
        x, _, z = (np.array([camera.position for camera in cameras]) - centre).T
        yaws, distance = np.sort(np.degrees(np.arctan2(x, -z))), float(np.median(np.hypot(x, z)))
        gaps = np.diff(yaws, prepend=yaws[-1] - 360)
        if gaps.max() <= _MAX_YAW_GAP:
            return Coverage(0.0, 360.0, distance)
        start, sweep = float(yaws[gaps.argmax()]), float(360 - gaps.max())
        return Coverage(start - 360 * (start + sweep / 2 > 180), sweep, distance)

    @property
    def is_full_circle(self) -> bool:
        return self.sweep == 360

    @property
    def includes_front(self) -> bool:
        """Whether any covered yaw is within 90 degrees of the person's front."""
        return bool(np.cos(np.radians(self.clamp_yaw(0))) > 0)

    def clamp_yaw(self, yaw: float) -> float:
        """Return the covered yaw that is nearest to `yaw`, in degrees."""
        if self.is_full_circle:
            return yaw
        half_sweep = self.sweep / 2
        offset = (yaw - self.start_yaw - half_sweep + 180) % 360 - 180
        return self.start_yaw + half_sweep + float(np.clip(offset, -half_sweep, half_sweep))

    def distribute_yaws(self, yaws: Sequence[float]) -> list[float]:
        """Return `yaws` for a full circle, or else as many yaws evenly spaced over the arc."""
        arc = np.linspace(self.start_yaw, self.start_yaw + self.sweep, len(yaws))
        return list(yaws) if self.is_full_circle else arc.tolist()

    def compute_turntable_angles(
        self, frame_count: int, pitch: float = 5.0
    ) -> list[tuple[float, float]]:
        """Return `frame_count` (yaw, `pitch`) pairs in degrees: a loop that starts at the front.

        The yaw completes one revolution on a full circle, and oscillates on an arc.
        """
        if self.is_full_circle:
            return compute_orbit_angles(frame_count, pitch)
        half_sweep = max(self.sweep / 2, 1e-6)
        start_phase = np.arcsin(
            np.clip((self.clamp_yaw(0) - self.start_yaw) / half_sweep - 1, -1, 1)
        )
        phases = start_phase + np.linspace(0, 2 * np.pi, frame_count, endpoint=False)
        return [(float(yaw), pitch) for yaw in self.start_yaw + half_sweep * (1 + np.sin(phases))]

    def __str__(self) -> str:
        if self.is_full_circle:
            return "all the way round"
        first, last = (
            f"{abs(yaw):.0f} to the person's {'left' if yaw > 0 else 'right'}"
            for yaw in (self.start_yaw, self.start_yaw + self.sweep)
        )
        return f"{self.sweep:.0f} degrees, from {first} to {last}"
