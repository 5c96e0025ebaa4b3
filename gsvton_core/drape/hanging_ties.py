"""Hangs a tie from the draped bodice, plumb and over whatever is below it."""

import numpy as np
from scipy import ndimage

from ..body.measurement import CENTIMETRES_PER_METRE
from ..garment.ties import Tie
from ..imaging.resample import sample_image
from ..pattern.sewing_pattern import resample_polyline
from ..pattern.triangulation import triangulate_outline
from ..scene.body import compute_vertex_normals
from ..scene.similarity import normalize_vectors
from .cloth_gaussians import DrapedPiece
from .cloth_texture import ColourFunction
from .piece_fields import PieceFields

# Lengths are in centimetres.
_EDGE_LENGTH = 0.5
_LIFT = 0.7  # from the surface on which the tie lies
_OBSTACLE_MARGIN = 1.0  # beside the tie, within which a point holds it out
_BEND_SIGMA = 2.0
_DOWN = np.array([0.0, 1.0, 0.0])


def create_tie_sampler(tie: Tie, scale: float) -> ColourFunction:
    """Return the photo's colours at the points of the piece that `hang_tie` returns."""
    row_count, column_count = tie.image.shape[:2]

    def sample_colours(points: np.ndarray, *_: object) -> np.ndarray:
        rows = points.imag / (scale * tie.length) * row_count
        widths = scale * np.interp(rows, np.arange(row_count), tie.widths)
        return sample_image(tie.image, (points.real / widths + 0.5) * column_count, rows)

    return sample_colours


def hang_tie(
    tie: Tie,
    scale: float,
    root: np.ndarray,
    normal: np.ndarray,
    obstacles: np.ndarray,
    sample_colours: ColourFunction,
) -> DrapedPiece:
    """Return `tie`, enlarged by `scale`, hanging from `root` (3,) on cloth with `normal` (3,).

    It stays outside `obstacles` (N, 3). Points are in metres, in the upright frame.
    """
    y = np.linspace(0, scale * tie.length, len(tie.widths))
    row_count = round(y[-1] / _EDGE_LENGTH)
    right = resample_polyline(scale * tie.widths / 2 + 1j * y, row_count)
    edges = {"left": -right.conj(), "right": right}
    for name, corner in ("root", right[0]), ("end", right[-1]):
        edges[name] = np.linspace(-corner.conj(), corner, 2 + round(2 * corner.real / _EDGE_LENGTH))
    flat = triangulate_outline(edges, _EDGE_LENGTH)

    outward = normalize_vectors(normal - (normal @ _DOWN) * _DOWN)
    axes = np.array([np.cross(outward, _DOWN), _DOWN, outward])
    across, drops, heights = axes @ (CENTIMETRES_PER_METRE * (obstacles - root)).T
    is_under = (np.abs(across) < right.real.max() + _OBSTACLE_MARGIN) & (drops > 0)
    lifts = np.zeros(row_count + 1)
    rows = (drops[is_under] / _EDGE_LENGTH).astype(int).clip(max=row_count)
    np.maximum.at(lifts, rows, heights[is_under])
    lifts = np.maximum.accumulate(lifts[:-1])
    lifts = _LIFT + ndimage.gaussian_filter1d(lifts, _BEND_SIGMA / _EDGE_LENGTH, mode="nearest")
    points = flat.points
    offsets = np.column_stack([points.real, points.imag, np.interp(points.imag, right.imag, lifts)])
    vertices = root + offsets @ axes / CENTIMETRES_PER_METRE
    return DrapedPiece(
        flat,
        PieceFields.tabulate(flat, dict.fromkeys(edges, 0.0)),
        vertices,
        compute_vertex_normals(vertices, flat.faces),
        sample_colours,
        False,
        True,
    )
