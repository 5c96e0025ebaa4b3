"""The flare of a skirt, which tiers, a lining or a stiff hem hold out and limp cloth cannot."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..body.measurement import CENTIMETRES_PER_METRE
from ..garment.settings import FABRIC
from ..pattern.sewing_pattern import PieceKind, compute_smoothstep
from ..scene.body import ARM_REGIONS
from .simulation import SimulatedGarment

_HANGING_PRESENTATIONS = "ghost mannequin", "worn"  # a flat lay does not show how a skirt hangs
# Lengths are in centimetres.
_SPREAD_FRACTION = 0.7  # of the way to a smooth cone; the rest of each fold remains
_GATHERED_GIRTH_RATIO = 0.85  # the part of a gathered skirt's girth that is not in its gathers
_AXIS_RATIOS = np.array([1.12, 0.88])  # of the cone's section, along x and z, like the hips'
_FLARE_RATIOS = 1.0, 1.15  # girth over that at the hips, between which the spread begins
_ONSET_LENGTH = 18.0  # below the hips
_RING_SPACING, _RING_SIGMA = 3.0, 1.5  # of the rings whose centres are measured; in rings
_RING_TILTS = 6.0, 3.0  # deviation of a ring's height; a skirt on a lap does not hang
_ARM_CLEARANCE = 1.5  # the cloth is not spread any nearer to an arm or a hand
_EPSILON = 1e-3  # avoids a division by zero on the axis


def spread_flare(simulated: SimulatedGarment, positions: np.ndarray) -> np.ndarray:
    """Return `positions` (V, 3) with a skirt that stands out in its photo held out likewise.

    A fabric that the user has chosen hangs as it was simulated.
    """
    mesh, sizing = simulated.mesh, simulated.sizing
    is_hanging = sizing.spec.presentation in _HANGING_PRESENTATIONS
    has_skirt = sizing.spec.type_name in ("dress", "skirt")
    if not (has_skirt and is_hanging and sizing.style.fabric == FABRIC.default):
        return positions
    drops, radii, weights = np.zeros((3, len(positions)))
    for key, flat in mesh.pieces.items():
        if key.kind is not PieceKind.SLEEVE:
            piece, indices, y = mesh.pattern.pieces[key], mesh.vertex_indices[key], flat.points.imag
            hip_y = np.array(sizing.form.hip_level - piece.origin)
            quarters, hip_quarter = (piece.profile.compute_edges(v)[1] for v in (y, hip_y))
            drops[indices] = y - hip_y
            radii[indices] = 2 * quarters / np.pi * (_GATHERED_GIRTH_RATIO if piece.gathers else 1)
            weights[indices] = compute_smoothstep(quarters / hip_quarter, *_FLARE_RATIOS)
    is_skirt = drops > 0
    if not is_skirt.any():
        return positions
    drops, points = drops[is_skirt], CENTIMETRES_PER_METRE * positions[is_skirt]
    centres = _average_rings(points, drops)
    sags = points[:, 1:2] - drops[:, None]
    tilts = np.sqrt(_average_rings((sags - _average_rings(sags, drops)) ** 2, drops))[:, 0]
    offsets = (points - centres)[:, ::2]
    fractions = np.linalg.norm(offsets / _AXIS_RATIOS, axis=1) / radii[is_skirt]
    gains = _SPREAD_FRACTION * weights[is_skirt] * (1 / fractions.clip(_EPSILON, 1) - 1)
    gains *= compute_smoothstep(drops, 0, _ONSET_LENGTH) * compute_smoothstep(tilts, *_RING_TILTS)
    arms = simulated.body.vertices[np.isin(simulated.body.regions, ARM_REGIONS)]
    max_shifts = KDTree(CENTIMETRES_PER_METRE * arms).query(points)[0] - _ARM_CLEARANCE
    gains = np.minimum(gains, max_shifts.clip(0) / np.linalg.norm(offsets, axis=1).clip(_EPSILON))
    positions = positions.copy()
    positions[is_skirt, ::2] += gains[:, None] * offsets / CENTIMETRES_PER_METRE
    return positions


def _average_rings(values: np.ndarray, drops: np.ndarray) -> np.ndarray:
    """Return, for each of `values` (P, C), their mean at about the same of `drops` (P,)."""
    rings = (drops / _RING_SPACING).astype(int)
    sums = np.array([np.bincount(rings, column) for column in (*values.T, drops, None)])
    sums = ndimage.gaussian_filter1d(sums, _RING_SIGMA, mode="constant")
    *means, mean_drops = sums[:-1] / sums[-1]
    return np.column_stack([np.interp(drops, mean_drops, column) for column in means])
