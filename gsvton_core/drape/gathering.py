"""The volume of gathered cloth. Its folds are finer than the solver's mesh, which lets it hang."""

import numpy as np

from ..body.measurement import CENTIMETRES_PER_METRE
from ..pattern.sewing_pattern import Piece, compute_smoothstep
from ..pattern.triangulation import SewnMesh
from ..scene.body import build_averaging_matrix, compute_vertex_normals

_RISE_LENGTH = 7.0  # cm from a gathered seam, over which the cloth reaches its full height
_UNDERARM_FRACTIONS = 0.9, 0.35  # round a sleeve; it is flat at the first, against the trunk
_SMOOTHING_ITERATIONS = 10  # of ring averaging; removes folds that are under about 6 cm apart
_SMOOTH_HEIGHT = 2.0  # cm at which the simulated folds have vanished


def inflate_gathers(mesh: SewnMesh, positions: np.ndarray) -> np.ndarray:
    """Return `positions` (V, 3) with each gathered sleeve of `mesh` lifted off the arm."""
    heights = mesh.merge_values(
        {
            key: _compute_heights(mesh.pattern.pieces[key], flat.points)
            for key, flat in mesh.pieces.items()
        }
    )
    if not heights.any():
        return positions
    average, smooth = build_averaging_matrix(mesh.faces), positions
    for _ in range(_SMOOTHING_ITERATIONS):
        smooth = average @ smooth
    weights = compute_smoothstep(heights, 0, _SMOOTH_HEIGHT)[:, None]
    lifts = heights[:, None] / CENTIMETRES_PER_METRE * compute_vertex_normals(smooth, mesh.faces)
    return positions + weights * (smooth - positions) + lifts


def _compute_heights(piece: Piece, points: np.ndarray) -> np.ndarray:
    """Return the centimetres by which the gathers of `piece` lift its complex `points`."""
    if not (gathers := piece.gathers) or not gathers.height:
        return np.zeros(points.shape)
    cap = piece.edges["cap"]
    top_y = np.interp(np.abs(points.real), np.abs(cap.real), cap.imag).clip(gathers.start)
    distances = np.minimum(points.imag - top_y, gathers.stop - points.imag)
    # A quarter circle leaves the seam steeply, as cloth does that is crowded into it.
    profile = np.sqrt(1 - np.square(1 - (distances / _RISE_LENGTH).clip(0, 1)))
    fractions = piece.profile.compute_fractions(points)
    return gathers.height * profile * compute_smoothstep(fractions, *_UNDERARM_FRACTIONS)
