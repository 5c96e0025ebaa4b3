"""The moving body that cloth collides with."""

from dataclasses import dataclass

import numpy as np

NO_PART = -1  # the part id of vertices that never collide


@dataclass(frozen=True, eq=False)
class Collider:
    """A closed triangle mesh that moves linearly between equally spaced keyframes, in metres."""

    keyframes: np.ndarray  # (K, V, 3); K is 1 for a static collider
    faces: np.ndarray  # (F, 3) int, anticlockwise from outside
    clearances: np.ndarray  # (V,), the distance that cloth keeps from the surface
    part_ids: np.ndarray  # (V,) int, such as the trunk or one limb, or `NO_PART`
