"""Predicts the gap between the body and its clothes, so that the body does not fill them.

Cloth rests on surfaces that face upward, and stands off the others by the garment's ease. A top
hangs from the chest, so its ease is measured from the hanging hull and not from the skin.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..scene.body import BONE_NAMES, BodyRegion
from ..scene.subject import Label
from .hanging_hull import ARMPIT_HEIGHT, compute_hull_distances
from .posed_model import EASE, LATERAL_FRACTION, LOG_TAPER, SHAPE, PosedModel
from .surface_terms import Matches

# Lengths are in the upright frame's units, which are about metres.
_CLOTH_THICKNESS = 0.0025
_SHOULDER_HEIGHT = 0.04  # from the shoulder joint to its top, where a top has no ease
# A top rests on the chest and shoulder blades, which moves its ease to the sides. This is the
# strength of that effect at the crotch, relative to the bust.
_HEM_LATERAL_RATIO = 0.5


class Zone(IntEnum):
    """A part of the clothes with its own ease. The values index the `EASE` parameters."""

    BODICE = 0
    SLEEVES = 1
    SEAT = 2
    LEGS = 3


@dataclass(frozen=True, eq=False)
class ClothGaps:
    """The differences between the observed and predicted gaps of the cloth points."""

    zones: np.ndarray  # (N,), a `Zone`
    rest_points: np.ndarray  # (N, 3), the points moved to the rest pose
    standoffs: np.ndarray  # (N,), the gap per unit of the zone's ease; 0 where the cloth rests
    residuals: np.ndarray  # (N,)
    jacobian: np.ndarray  # (N, PARAMETER_COUNT)


def compare_cloth_gaps(posed: PosedModel, matches: Matches) -> ClothGaps:
    """Return the residuals of the `matches` that are cloth."""
    zones = _assign_zones(posed, matches)
    is_cloth = zones >= 0
    zones, indices = zones[is_cloth], matches.vertex_indices[is_cloth]
    gaps, jacobian = matches.gaps[is_cloth], matches.jacobian[is_cloth]
    offsets = matches.points[is_cloth] - posed.points[indices]
    rest_offsets = np.einsum("ni,nij->nj", offsets, posed.transforms[indices, :, :3])
    rest_points = posed.rest_vertices[indices] + rest_offsets
    # A tube of cloth that rests on a limb hangs below it by twice its ease.
    standoffs = 1 + posed.normals[indices, 1]

    is_bodice, ease = zones == Zone.BODICE, posed.parameters[EASE]
    hull_gaps, hull_jacobian = _compute_hull_gaps(posed, indices[is_bodice], rest_points[is_bodice])
    hull_weights, lateral_patterns = _compute_bodice_weights(posed, indices[is_bodice])
    gaps[is_bodice] += hull_weights * (hull_gaps - gaps[is_bodice])
    jacobian[is_bodice] += hull_weights[:, None] * (hull_jacobian - jacobian[is_bodice])
    standoffs[is_bodice] = hull_weights + posed.parameters[LATERAL_FRACTION] * lateral_patterns
    jacobian[is_bodice, LATERAL_FRACTION] = -lateral_patterns * ease[Zone.BODICE]
    jacobian[np.arange(len(zones)), EASE.start + zones] = -standoffs
    residuals = gaps - _CLOTH_THICKNESS - standoffs * ease[zones]
    return ClothGaps(zones, rest_points, standoffs, residuals, jacobian)


def _assign_zones(posed: PosedModel, matches: Matches) -> np.ndarray:
    """Return the `Zone` (N,) of each of `matches`, or -1 if its gap has no model."""
    regions, y = posed.model.topology.regions[matches.vertex_indices], posed.rest_vertices[:, 1]
    is_above_crotch = y[matches.vertex_indices] < y[posed.model.tape.crotch_index]
    is_trunk = (regions == BodyRegion.TORSO) | (regions == BodyRegion.THIGH) & is_above_crotch
    is_upper, is_lower = matches.labels == Label.UPPER, matches.labels == Label.LOWER
    masks = {
        Zone.BODICE: is_upper & is_trunk,
        Zone.SLEEVES: is_upper & np.isin(regions, [BodyRegion.UPPER_ARM, BodyRegion.FOREARM]),
        Zone.SEAT: is_lower & is_trunk,
        Zone.LEGS: is_lower & np.isin(regions, [BodyRegion.THIGH, BodyRegion.SHIN]),
    }
    return np.select(list(masks.values()), list(masks), -1)


def _compute_hull_gaps(
    posed: PosedModel, indices: np.ndarray, rest_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances (N,) from the hanging hull to `rest_points`, and their derivatives.

    `indices` (N,) are the vertices whose skinning transforms moved the points to the rest pose.
    """
    taper = np.exp(posed.parameters[LOG_TAPER])
    hull = compute_hull_distances(posed, rest_points, taper)
    posed_normals = np.einsum("nij,nj->ni", posed.transforms[indices, :, :3], hull.normals)
    jacobian = posed.compute_jacobian(indices, -posed_normals)
    jacobian[:, SHAPE] += posed.compute_rest_jacobian(indices, hull.normals)
    for supports, weights in zip(hull.support_indices, hull.support_weights, strict=True):
        jacobian[:, SHAPE] -= posed.compute_rest_jacobian(supports, weights[:, None] * hull.normals)
    jacobian[:, LOG_TAPER] = taper * hull.drops
    return hull.distances, jacobian


def _compute_bodice_weights(
    posed: PosedModel, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two weights (N,) for the trunk's vertices `indices`.

    The first rises from 0 on the shoulders, where the top lies on the skin, to 1 at the armpits.
    The second is the change of the standoff per unit of `LATERAL_FRACTION`.
    """
    tape, vertices = posed.model.tape, posed.rest_vertices
    bust_level, crotch_level = vertices[tape.bust_indices, 1].mean(), vertices[tape.crotch_index, 1]
    shoulder_level = posed.rest_joints[BONE_NAMES.index("LEFT_UPPER_ARM"), 1] - _SHOULDER_HEIGHT
    x, y, z = vertices[indices].T
    hull_weights = np.interp(y, [shoulder_level, bust_level - ARMPIT_HEIGHT], [0, 1])
    angles = np.arctan2(z - vertices[tape.waist_indices, 2].mean(), x)
    strengths = np.interp(y, [bust_level, crotch_level], [1, _HEM_LATERAL_RATIO])
    return hull_weights, hull_weights * strengths * np.cos(2 * angles)
