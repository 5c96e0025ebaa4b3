"""The unstrained shape of a sewn pattern, with the shaping that its outlines cannot show."""

import numpy as np

from ..body.measurement import CENTIMETRES_PER_METRE
from ..cloth.mesh import ClothMesh
from ..pattern.sewing_pattern import PieceKind, WidthProfile
from ..pattern.triangulation import SewnMesh, to_coords

_BAND_BENDING_FACTOR = 6.0  # two layers, sewn together
_ELASTIC_RATIO = 0.9  # the length of a neck band or a waistband over that of its seam


def build_rest_shape(mesh: SewnMesh) -> ClothMesh:
    """Return `mesh` as the solver takes it: each triangle unstrained, with its bending factor."""
    rest_corners, bending_factors = [], []
    for key, flat in mesh.pieces.items():
        piece = mesh.pattern.pieces[key]
        corners = piece.map_to_rest(flat.points)[flat.faces]
        corners = _distribute_flare(corners, piece.profile, key.kind is PieceKind.LEG)
        centroids = flat.points[flat.faces].mean(1)
        elastic_widths = {name: piece.band_widths[name] for name in piece.elastic_edges}
        is_elastic = np.less(*flat.measure_distances(centroids, elastic_widths))
        rest_corners.append(corners * np.where(is_elastic, _ELASTIC_RATIO, 1)[:, None])
        distances, widths = flat.measure_distances(centroids, piece.band_widths)
        bending_factors.append(np.where(distances < widths, _BAND_BENDING_FACTOR, 1.0))
    return ClothMesh(
        mesh.faces,
        to_coords(np.vstack(rest_corners)) / CENTIMETRES_PER_METRE,
        np.concatenate(bending_factors),
    )


def _distribute_flare(corners: np.ndarray, profile: WidthProfile, is_leg: bool) -> np.ndarray:
    """Return `corners` (F, 3), sheared to spread the piece's change of width over its girth.

    This is the limit of many narrow gores or darts. With all flare at the side seams, the hem of a
    full skirt would droop there and its front would hang flat.
    """
    centroids = corners.mean(1, keepdims=True)
    start_slopes, end_slopes = (
        np.interp(centroids.imag, profile.levels, np.gradient(x, profile.levels), left=0)
        for x in (profile.starts, profile.ends)
    )
    # A leg's start edge is the crotch curve, whose shape must stay where it is.
    start_slopes *= not is_leg
    slopes = start_slopes + profile.compute_fractions(centroids) * (end_slopes - start_slopes)
    return corners - slopes * (corners - centroids).imag
