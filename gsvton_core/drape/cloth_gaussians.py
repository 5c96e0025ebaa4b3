"""Covers a draped piece with flat Gaussians: dense on prints and edges, sparse on plain cloth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..body.measurement import CENTIMETRES_PER_METRE
from ..imaging.colour import LUMA_WEIGHTS
from ..pattern.sewing_pattern import compute_smoothstep
from ..pattern.triangulation import MAX_EDGE_DISTANCE, FlatMesh
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat
from .cloth_sampling import distribute_points
from .cloth_texture import ColourFunction
from .piece_fields import CELL_SIZE, PieceFields, PieceSamples

type LightFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Lengths are in centimetres.
# Gaussians per cell, on average over a piece. A print on plain cloth gets the finest spacing, and
# an all-over pattern less.
_FRONT_BUDGET, _BUDGET = 10.0, 5.5
_TRIM_SUBDIVISION_COUNT = 2
_RADIUS_RATIO = 0.68  # standard deviation over spacing; neighbours overlap even when stretched
_OPACITY = 0.99
_CURVATURE = 0.7  # of Phong tessellation, which rounds the facets of the mesh
_SEAM_OVERLAP = 0.08
_GROOVE_WIDTH, _SEAM_SHADE, _STITCH_SHADE = 0.17, 0.16, 0.13  # a seam, and a hem's stitching
_HEM_ROLL, _HEM_SHADE = 0.25, 0.15  # the width over which an edge turns under, and its darkening
_MIN_HEM_THICKNESS, _MAX_HEM_THICKNESS = 0.1, 0.25
_LINING_OFFSET, _LINING_INSET, _LINING_SHADE = 0.35, 0.7, 0.55
# Light that a fibre's surface reflects, whatever its dye. It shows the folds of black cloth.
_SHEEN, _SHEEN_THRESHOLD = 0.17, 0.88
_BOUNCE = 0.8  # the mean count of reflections in full shadow
_HUE_OFFSET, _MAX_HUE = 0.1, 0.12  # they limit the shift of near-black and of saturated dyes


@dataclass(frozen=True, eq=False)
class DrapedPiece:
    flat: FlatMesh
    fields: PieceFields
    vertices: np.ndarray  # (N, 3) in metres, one for each of `flat.points`
    normals: np.ndarray  # (N, 3)
    sample_colours: ColourFunction
    is_front: bool  # it gets more Gaussians
    is_trim: bool = False  # it is too curved for the largest Gaussians, and has two layers

    @property
    def edge_distances(self) -> np.ndarray:
        """The centimetres (N,) from each vertex to a free edge; negative where it is trimmed."""
        return self.fields.sample(self.flat.points).edge_distances

    def map_to_surface(self, weights: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions (P, 3) and unit normals (P, 3) that `weights` locate."""
        positions = weights @ self.vertices
        indices = weights.indices.reshape(-1, 3)
        normals = self.normals[indices]
        heights = np.vecdot(self.vertices[indices] - positions[:, None], normals)
        offsets = np.einsum("pc,pci->pi", weights.data.reshape(-1, 3) * heights, normals)
        return positions + _CURVATURE * offsets, normalize_vectors(weights @ self.normals)


def build_piece_gaussians(
    piece: DrapedPiece, thickness: float, compute_light: LightFunction
) -> Splat:
    """Return the Gaussians of `piece`, whose cloth is `thickness` metres thick."""
    points, spacings, edge_spacings, albedo = distribute_points(
        piece.fields,
        piece.sample_colours,
        _FRONT_BUDGET if piece.is_front else _BUDGET,
        _TRIM_SUBDIVISION_COUNT if piece.is_trim else 1,
    )
    samples = piece.fields.sample(points)
    coverage = (samples.edge_distances / edge_spacings + 0.3).clip(0, 1)
    is_kept = (coverage > 0) & (samples.join_distances > -_SEAM_OVERLAP)
    points, spacings, coverage = points[is_kept], spacings[is_kept], coverage[is_kept]
    samples = PieceSamples(*(values[is_kept] for values in samples))
    weights = piece.flat.locate_points(points)
    positions, normals = piece.map_to_surface(weights)
    x_axes, slopes = _compute_x_axes(piece, normals, weights), samples.wrinkle_slopes[:, None]
    tilts = slopes.real * x_axes + slopes.imag * np.cross(x_axes, normals)
    light = compute_light(positions, normalize_vectors(normals - tilts))
    roll = compute_smoothstep(samples.edge_distances, _HEM_ROLL, 0)
    light *= (samples.exposures * (1 - _HEM_SHADE * roll))[:, None]
    for distances, shade in (
        (samples.seam_distances, _SEAM_SHADE),
        (samples.band_distances, _STITCH_SHADE),
    ):
        light *= 1 - shade * np.exp(-np.square(distances / _GROOVE_WIDTH))[:, None]
    hem_thickness = np.clip(
        2 * CENTIMETRES_PER_METRE * thickness, _MIN_HEM_THICKNESS, _MAX_HEM_THICKNESS
    )
    is_hem = compute_smoothstep(samples.band_distances, 0, -_HEM_ROLL)
    positions += ((is_hem - roll) * hem_thickness / CENTIMETRES_PER_METRE)[:, None] * normals
    outside = _create_surfels(
        positions,
        normals,
        _shade(albedo[is_kept], light),
        spacings,
        coverage,
        x_axes,
    )
    return outside if piece.is_trim else outside.concatenate(_build_lining(piece))


def _compute_x_axes(
    piece: DrapedPiece, normals: np.ndarray, weights: sparse.csr_array
) -> np.ndarray:
    """Return the unit tangents (P, 3) across the grain, at the points that `weights` locate."""
    grain = (
        piece.flat.locate_points(piece.flat.points + 1j * CELL_SIZE) @ piece.vertices
        - piece.vertices
    )
    return normalize_vectors(np.cross(normals, weights @ grain))


def _shade(albedo: np.ndarray, light: np.ndarray) -> np.ndarray:
    sheen = _SHEEN * (light - _SHEEN_THRESHOLD) * np.square(1 - albedo @ LUMA_WEIGHTS)[:, None]
    # Light reaches a shadow after reflections from the cloth, each of which deepens its colour.
    hues = (albedo + _HUE_OFFSET) / (albedo @ LUMA_WEIGHTS + _HUE_OFFSET)[:, None]
    tints = 1 + _BOUNCE * (1 - light).clip(0) * (hues - 1).clip(-_MAX_HUE, _MAX_HUE)
    return albedo * light * tints + sheen


def _create_surfels(
    positions: np.ndarray,
    normals: np.ndarray,
    colours: np.ndarray,
    spacings: np.ndarray | float,
    coverage: np.ndarray | float,
    x_axes: np.ndarray | None = None,
) -> Splat:
    radii = _RADIUS_RATIO * spacings / CENTIMETRES_PER_METRE
    return Splat.from_surfels(
        positions, normals, colours.clip(0, 1), radii, _OPACITY * coverage, x_axes=x_axes
    )


def _build_lining(piece: DrapedPiece) -> Splat:
    """Return the shaded inside of the cloth near its openings, since a Gaussian has one colour."""
    points = piece.fields.create_grid(1).ravel()
    samples = piece.fields.sample(points)
    is_kept = (samples.edge_distances > _LINING_INSET) & (samples.join_distances > 0)
    is_kept &= samples.edge_distances < MAX_EDGE_DISTANCE - CELL_SIZE
    positions, normals = piece.map_to_surface(piece.flat.locate_points(points[is_kept]))
    colours = _LINING_SHADE * piece.sample_colours(points[is_kept], samples.panel_coords[is_kept])
    positions -= _LINING_OFFSET / CENTIMETRES_PER_METRE * normals
    return _create_surfels(positions, normals, colours, CELL_SIZE, 1.0)
