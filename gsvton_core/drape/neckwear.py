"""Collars and hoods: a folded strip that rises from the draped neckline and lies on the bodice.

Their shape comes from interfacing and pressing, not from gravity, so they are not simulated.
Lengths are in centimetres.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..body.measurement import CENTIMETRES_PER_METRE
from ..pattern.sewing_pattern import Side, compute_arc_lengths
from ..pattern.triangulation import triangulate_outline
from ..scene.body import BONE_NAMES, Body, compute_vertex_normals
from ..scene.similarity import normalize_vectors
from .cloth_gaussians import DrapedPiece
from .cloth_texture import ColourFunction
from .front_opening import FrontOpening
from .piece_fields import PieceFields

# Positions round the neck: 0 is the centre front, 0.5 the shoulder seam and 1 the centre back.
_STATIONS = 0, 0.08, 0.25, 0.5, 0.75, 0.9, 1


@dataclass(frozen=True)
class NeckwearShape:
    """The first three fields have one value for each of `_STATIONS`."""

    widths: tuple[float, ...]  # from the neckline to the outer edge, on the bodice
    heights: tuple[float, ...]  # of the fold above the neckline
    thicknesses: tuple[float, ...]  # of the outer layer's bulge
    front_spread: float  # radians between straight down and each front edge
    max_lean: float  # of the fold towards the neck, over its height
    fold_depth: float = 0.0  # of the creases that run round it
    hem_width: float = 0.5
    # Over the neck's half width. A deeper neckline is an unbuttoned placket, which has no collar.
    max_depth_ratio: float = np.inf
    wrinkle_strength: float = 0.0  # of the finer folds round the neck, as in `measure_tensions`


NECKWEAR_SHAPES: Mapping[str, NeckwearShape] = {
    "collar": NeckwearShape(
        (7.0, 6.0, 3.6, 1.3, 1.0, 1.0, 1.0),
        (0.4, 1.0, 2.1, 2.6, 2.9, 2.9, 2.9),
        (0.12,) * 7,
        0.62,
        0.3,
        max_depth_ratio=1.15,
    ),
    "high": NeckwearShape(
        (0.5,) * 7, (4.4, 4.3, 3.9, 3.4, 3.6, 3.8, 3.8), (0.05,) * 7, 0.0, 0.6, hem_width=0.0
    ),
    "hood": NeckwearShape(
        (0.8, 2.0, 4.2, 5.5, 10.0, 17.0, 21.0),
        (0.2, 0.6, 1.8, 3.2, 4.2, 4.2, 4.0),
        (0.2, 0.5, 1.1, 1.6, 2.2, 2.8, 3.0),
        0.2,
        0.0,
        1.2,
        0.0,
        max_depth_ratio=1.25,
        wrinkle_strength=1.8,
    ),
}
_EDGE_LENGTH = 0.5
_COLUMN_COUNT, _ROW_COUNT = 129, 41
_STAND_FRACTION = 0.3  # of the rows, from the neckline to the fold
_EDGE_LIFT = 0.55  # of the outer edge above the bodice
_SMOOTHING = 1.2, 1.2  # rows and columns
_NECK_CLEARANCE = 0.7  # from the body model to the fold, for the captured skin
_LEAN_SMOOTHING = 5  # columns
_CREASE_COUNT = 3.5
_OPEN_POINT_DROP = 1.5  # by which an open collar's points hang lower than their position suggests


def build_neckwear(
    shape: NeckwearShape,
    bodice: Mapping[Side, DrapedPiece],
    body: Body,
    sample_colours: ColourFunction,
    opening: FrontOpening | None,
) -> DrapedPiece:
    """Return the piece of `shape` on `bodice`. Its x runs round the neck from the centre back.

    Its ends follow the front edges, which are apart if there is an `opening`.
    """
    turns = np.linspace(-1, 1, _COLUMN_COUNT)
    stations = 1 - np.abs(turns)
    widths, heights, thicknesses = (
        np.interp(stations, _STATIONS, values)
        for values in (shape.widths, shape.heights, shape.thicknesses)
    )
    rows = np.linspace(0, 1, _ROW_COUNT)[:, None]
    fall = ((rows - _STAND_FRACTION) / (1 - _STAND_FRACTION)).clip(0)
    base, normals = np.zeros((2, _ROW_COUNT, _COLUMN_COUNT, 3))
    for side, piece in bodice.items():
        is_side = (stations < 0.5) == (side is Side.FRONT)
        # The fraction of the way from this piece's centre to the shoulder, signed as its x.
        fractions = -side.sign * np.sign(turns) * 2 * np.minimum(stations, 1 - stations)
        spread = shape.front_spread * (side is Side.FRONT)
        starts, directions = _trace_neckline(
            piece, fractions[is_side], spread, shape.max_depth_ratio
        )
        points = (starts + fall * widths[is_side] * directions).ravel()
        if opening and side is Side.FRONT:
            points = opening.to_open(points, np.tile(-np.sign(turns[is_side]), _ROW_COUNT))
        surface = piece.map_to_surface(piece.flat.locate_points(points))
        base[:, is_side], normals[:, is_side] = (
            entry.reshape(_ROW_COUNT, -1, 3) for entry in surface
        )
    base *= CENTIMETRES_PER_METRE
    neck, head = (body.joints[BONE_NAMES.index(name)] for name in ("NECK", "HEAD"))
    chest = body.joints[BONE_NAMES.index("CHEST")]
    up = normalize_vectors(normalize_vectors(head - neck) + normalize_vectors(neck - chest))
    inward = CENTIMETRES_PER_METRE * neck - base[0]
    inward = normalize_vectors(inward - np.outer(inward @ up, up))
    rise = np.minimum(rows / _STAND_FRACTION, 1) * (1 - fall) ** (1 + thicknesses / 3) * heights
    bulge = np.sqrt(np.sin(np.pi * fall).clip(0))
    phases = (
        2 * np.pi * _CREASE_COUNT * fall + 1.3 * np.sin(9 * turns) + 0.7 * np.sin(16 * turns + 1)
    )
    creases = shape.fold_depth * np.sin(phases) / thicknesses.max()
    lift = np.minimum(_EDGE_LIFT, widths / 2) * np.sqrt(fall) + thicknesses * bulge * (1 + creases)
    gaps = KDTree(CENTIMETRES_PER_METRE * body.vertices).query(base[0] + np.outer(heights, up))[0]
    leans = ndimage.gaussian_filter1d((gaps - _NECK_CLEARANCE) / heights, _LEAN_SMOOTHING)
    slants = up + leans.clip(0, shape.max_lean)[:, None] * inward
    grid = base + rise[..., None] * slants + lift[..., None] * normals
    is_ring = shape.front_spread == 0 and not opening
    modes = "nearest", "wrap" if is_ring else "nearest"
    grid = ndimage.gaussian_filter(grid, _SMOOTHING, mode=modes, axes=(0, 1))
    if is_ring:
        grid[:, [0, -1]] = grid[:, [0, -1]].mean(1, keepdims=True)

    # The flat piece has the strip's greatest width and height, so its Gaussians leave no gaps.
    height, width = (
        np.linalg.norm(np.diff(grid, axis=axis), axis=-1).sum(axis).max() for axis in (0, 1)
    )
    corners = np.array([-0.5, 0.5, 0.5 + 1j, -0.5 + 1j, -0.5])
    corners = corners.real * width + 1j * corners.imag * height
    names = "neckline", "right end", "outer", "left end"
    flat = triangulate_outline(
        {
            name: np.linspace(start, end, round(abs(end - start) / _EDGE_LENGTH) + 1)
            for name, start, end in zip(names, corners[:-1], corners[1:], strict=True)
        },
        _EDGE_LENGTH,
    )
    coords = (
        flat.points.imag / height * (_ROW_COUNT - 1),
        (flat.points.real / width + 0.5) * (_COLUMN_COUNT - 1),
    )
    vertices = (
        np.column_stack(
            [
                ndimage.map_coordinates(grid[..., axis], coords, order=2, mode="nearest")
                for axis in range(3)
            ]
        )
        / CENTIMETRES_PER_METRE
    )
    ends = names[1::2] if is_ring else ()
    free_edges = [name for name in names[1:] if name not in ends]
    band_widths = dict.fromkeys(free_edges, shape.hem_width)
    tensions = np.full(len(flat.points), complex(shape.wrinkle_strength))
    fields = PieceFields.tabulate(flat, band_widths, ends, tensions=tensions)
    return DrapedPiece(
        flat,
        fields,
        vertices,
        compute_vertex_normals(vertices, flat.faces),
        sample_colours,
        False,
        True,
    )


def _trace_neckline(
    piece: DrapedPiece, fractions: np.ndarray, spread: float, max_depth_ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the neckline's points at `fractions` (-1 to 1), and unit directions away from it.

    The directions turn from `spread` at the centre to the shoulder seam's at each end. The part
    of the neckline below `max_depth_ratio` is skipped.
    """
    flat = piece.flat
    neckline = flat.points[flat.edges["neckline"]]
    arc_lengths = compute_arc_lengths(neckline)
    max_y = neckline[0].imag + max_depth_ratio * abs(neckline[0].real)
    first_half = slice(len(neckline) // 2 + 1)
    end = np.interp(max_y, neckline.imag[first_half], arc_lengths[first_half], right=np.inf)
    skipped = max(1 - 2 * end / arc_lengths[-1], 0)
    fractions = np.copysign(skipped + (1 - skipped) * np.abs(fractions), fractions)
    points = np.interp((fractions + 1) / 2 * arc_lengths[-1], arc_lengths, neckline)
    shoulder = np.diff(flat.points[flat.edges["left shoulder"][[0, -1]]])[0]
    turns = np.abs(fractions) - _OPEN_POINT_DROP * skipped * (1 - np.abs(fractions))
    angles = spread + turns * (np.arctan2(abs(shoulder.real), shoulder.imag) - spread)
    return points, np.copysign(np.sin(angles), fractions) + 1j * np.cos(angles)
