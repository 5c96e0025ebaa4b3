"""The surface of a top without ease: convex sections of the trunk, each limited by those above."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from .posed_model import PosedModel

# Lengths are in the upright frame's units, which are about metres.
ARMPIT_HEIGHT = 0.05  # above the bust points; sleeves cover the sides of higher sections
_LEVEL_SPACING = 0.015  # between horizontal sections; about the length of the trunk's edges
_ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)  # the faces of each section's polygon
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.zeros_like(_ANGLES), np.sin(_ANGLES)])
# The standard deviation of a hidden section's radius, per unit of its drop below the bust, and its
# maximum.
_DEVIATION_SLOPE, _MAX_DEVIATION = 0.12, 0.012
_MIN_DEVIATION = 1e-6  # avoids a division by zero


@dataclass(frozen=True, eq=False)
class HullDistances:
    """The horizontal distances from N points in the rest pose to the hull."""

    distances: np.ndarray  # (N,), positive outside
    normals: np.ndarray  # (N, 3), of the hull's nearest face
    # (2, N): the vertex that the face hangs from, and the one that may touch it at its own level
    support_indices: np.ndarray
    support_weights: np.ndarray  # (2, N), the probability that each determines the face
    drops: np.ndarray  # (N,), the expected vertical distance below the determining vertex


def compute_hull_distances(posed: PosedModel, points: np.ndarray, taper: float) -> HullDistances:
    """Return the distances from the rest-pose `points` (N, 3) to the hull of the trunk of `posed`.

    Below the armpits, the hull moves inward by at most `taper` per unit of height. The hull is the
    expectation over the uncertain radius of each section, since the most probable waist would
    otherwise grow until it touches the top.
    """
    tape, vertices = posed.model.tape, posed.rest_vertices
    top_level = vertices[tape.edges[:, 0], 1].min() + _LEVEL_SPACING
    levels = np.arange(top_level, vertices[tape.crotch_index, 1], _LEVEL_SPACING)
    bust_level = vertices[tape.bust_indices, 1].mean()
    armpit_row, bust_row = np.searchsorted(levels, [bust_level - ARMPIT_HEIGHT, bust_level])
    extents, supports = _compute_section_extents(posed, levels)
    columns = np.arange(len(_DIRECTIONS))
    # Cloth has bending stiffness, so it leaves the body one level above a wider section.
    is_wider = extents[armpit_row + 1 :] > extents[armpit_row:-1]
    for table in extents, supports:
        table[armpit_row:-1][is_wider] = table[armpit_row + 1 :][is_wider]

    cone_extents, own_rows = extents + taper * levels[:, None], np.arange(len(levels))[:, None]
    is_support = np.ones(extents.shape, bool)
    is_support[armpit_row:] = cone_extents[armpit_row:] >= np.maximum.accumulate(
        cone_extents[armpit_row:]
    )
    # A section that supports the top is compared with the top that would hang from the bust.
    upper_rows = np.where(
        is_support, own_rows.clip(max=bust_row), np.maximum.accumulate(own_rows * is_support)
    )
    drops = (own_rows - upper_rows) * _LEVEL_SPACING
    deviations = (_DEVIATION_SLOPE * drops).clip(_MIN_DEVIATION, _MAX_DEVIATION)
    scores = (cone_extents[upper_rows, columns] - cone_extents) / deviations
    probabilities = ndtr(scores)
    extents += deviations * (scores * probabilities + np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi))

    distances, cells = _compute_face_distances(points, levels, extents)
    return HullDistances(
        distances,
        _DIRECTIONS[cells[1]],
        np.stack([supports[upper_rows, columns][cells], supports[cells]]),
        np.stack([probabilities[cells], 1 - probabilities[cells]]),
        (probabilities * drops)[cells],
    )


def _compute_face_distances(
    points: np.ndarray, levels: np.ndarray, extents: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Return the distance (N,) of `points` from the hull, and their faces' indices in `extents`."""
    coords = np.interp(points[:, 1], levels, np.arange(len(levels)))
    rows = coords.astype(int).clip(max=len(levels) - 2)
    point_extents = extents[rows] + (coords - rows)[:, None] * np.diff(extents, axis=0)[rows]
    distances = points @ _DIRECTIONS.T - point_extents
    return distances.max(1), (coords.round().astype(int), distances.argmax(1))


def _compute_section_extents(
    posed: PosedModel, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the support function (L, D) of the sections at `levels` (L,), and its vertices."""
    extents, supports = [], []
    for edges, weights, section in posed.model.tape.cut_sections(posed.rest_vertices, levels):
        projections = section @ _DIRECTIONS.T
        extents.append(projections.max(0))
        supports.append(edges[np.arange(len(edges)), weights.argmax(1)][projections.argmax(0)])
    return np.array(extents), np.array(supports)
