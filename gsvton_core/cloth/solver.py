"""Simulation of a sewn garment on a moving body until it is at rest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .collider import Collider
from .fabric import Fabric
from .mesh import ClothMesh
from .pins import Pins
from .schedule import Schedule, plan_frames
from .simulation import Simulation
from .validation import validate_arguments

__all__ = ["ClothState", "Pins", "Schedule", "simulate_cloth"]

_REST_WINDOW = 0.1  # s over which speeds are averaged; long enough for gravity to show
_REST_SPEED = 0.02  # m/s; an eighth of the speed of unsupported cloth under the highest drag
_REST_QUANTILE = 0.99  # of the vertices must be slower than `_REST_SPEED`


@dataclass(frozen=True, eq=False)
class ClothState:
    """The cloth on the collider's last keyframe."""

    positions: np.ndarray  # (V, 3), m
    anchors: np.ndarray  # (V,), the collider vertex of each home contact
    is_at_rest: bool
    simulated_time: float  # s


def simulate_cloth(
    mesh: ClothMesh,
    positions: np.ndarray,
    fabric: Fabric,
    collider: Collider,
    anchors: np.ndarray,
    pins: Pins | None = None,
    schedule: Schedule = Schedule(),  # noqa: B008
    on_progress: Callable[[int, int], None] | None = None,
) -> ClothState:
    """Return the state of the cloth after `collider` has moved to its last keyframe.

    `positions` (V, 3) surround the first keyframe, and may be strained or inside it. `anchors` (V,)
    are the collider vertices at which the home contacts start. `on_progress(completed, total)` is
    called between frames and may raise to cancel.
    """
    pins = pins or Pins(np.zeros(0, np.int64), np.zeros(0))
    validate_arguments(mesh, positions, collider, anchors, pins)
    mesh = mesh.remove_degenerate_faces()
    simulation = Simulation(mesh, positions, fabric, collider, anchors, pins, schedule)
    frames = plan_frames(schedule, len(collider.keyframes))
    window_length = max(1, round(_REST_WINDOW / schedule.frame_duration))
    rest_distance = _REST_SPEED * window_length * schedule.frame_duration
    completed_count, is_at_rest = 0, False
    while completed_count < len(frames) and not is_at_rest:
        if on_progress:
            on_progress(completed_count, len(frames))
        window = frames[completed_count : completed_count + window_length]
        is_testing = window[0].is_settling and len(window) == window_length
        start_positions = simulation.get_positions()
        distances = np.zeros(len(positions))
        for index, frame in enumerate(window):
            simulation.advance_frame(completed_count, frame)
            completed_count += 1
            if is_testing and index + 1 in (window_length // 2, window_length):
                offsets = simulation.get_positions() - start_positions
                distances = np.maximum(distances, np.linalg.norm(offsets, axis=1))
        is_at_rest = is_testing and bool(np.quantile(distances, _REST_QUANTILE) < rest_distance)
    if on_progress:
        on_progress(len(frames), len(frames))
    return ClothState(
        simulation.get_positions(),
        simulation.get_anchors(),
        is_at_rest,
        completed_count * schedule.frame_duration,
    )
