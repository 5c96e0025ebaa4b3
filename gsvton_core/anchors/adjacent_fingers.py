"""Models the fingers beside a ring as capsules, which occlude the ring and receive its shadow."""

import numpy as np

from ..models.hands import FINGERS
from .wrist import Wrist

_MAX_DEPTH_OFFSET = 1.0  # finger widths; bounds the error of the landmarks' depths
_DEPTH_TOLERANCE = 0.35  # finger widths; smaller differences between landmark depths are noise


def compute_adjacent_finger_heights(finger: Wrist, pixel_coords: np.ndarray) -> np.ndarray:
    """Return the height of the other fingers' surface at `pixel_coords` (..., 2), or -inf off them.

    Heights are in pixels toward the camera, from the axis of `finger`.
    """
    heights = np.full(pixel_coords.shape[:-1], -np.inf, np.float32)
    if finger.kind != "ring" or finger.hand is None:
        return heights
    # The phalanx that wears a ring, for each finger: (5, 2, 3).
    phalanges = finger.hand.points[
        [joints[name == "thumb" :][:2] for name, joints in FINGERS.items()]
    ]
    own_distances, own_depths = np.transpose(
        [_project_onto_segment(finger.centre, phalanx) for phalanx in phalanges]
    )
    own_index, radius = own_distances.argmin(), finger.width / 2
    for index in {max(own_index - 1, 0), min(own_index + 1, len(phalanges) - 1)} - {own_index}:
        distances, _ = _project_onto_segment(pixel_coords, phalanges[index])
        offset = (own_depths[own_index] - own_depths[index]) / finger.width
        offset = np.sign(offset) * np.clip(abs(offset) - _DEPTH_TOLERANCE, 0, _MAX_DEPTH_OFFSET)
        surface = offset * finger.width + np.sqrt((radius**2 - distances**2).clip(0))
        heights = np.maximum(heights, np.where(distances < radius, surface, -np.inf))
    return heights


def _project_onto_segment(points: np.ndarray, segment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the image distance of `points` (..., 2) to `segment` (2, 3), and its depth there."""
    start, direction = segment[0], segment[1] - segment[0]
    offsets = points - start[:2]
    fractions = np.clip(offsets @ direction[:2] / (direction[:2] @ direction[:2] + 1e-9), 0, 1)
    distances = np.linalg.norm(offsets - np.multiply.outer(fractions, direction[:2]), axis=-1)
    return distances, start[2] + fractions * direction[2]
