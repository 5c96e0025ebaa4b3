"""Smooth functions of a pattern piece, tabulated on a grid. Lengths are in centimetres."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..imaging.resample import sample_image
from ..pattern.triangulation import FlatMesh, to_coords
from .cloth_texture import FINEST_SPACING, PieceTexture
from .wrinkles import synthesize_wrinkles

MAX_SUBDIVISION_COUNT = 4
CELL_SIZE = MAX_SUBDIVISION_COUNT * FINEST_SPACING  # also the spacing of Gaussians on plain cloth
_MARGIN = 2 * CELL_SIZE
_TRIM_BAND = 0.9  # the binding of a trimmed edge


class PieceSamples(NamedTuple):
    """Distances are negative outside the cloth, and at most `MAX_EDGE_DISTANCE`."""

    edge_distances: np.ndarray  # to the nearest free edge
    join_distances: np.ndarray  # to the nearest edge that is joined to another piece
    seam_distances: np.ndarray  # the same without folds, which show no stitching
    band_distances: np.ndarray  # to the stitching of the nearest hem, negative within the hem
    exposures: np.ndarray  # the fraction of the light that reaches into a gather
    panel_coords: np.ndarray  # complex
    wrinkle_slopes: np.ndarray  # complex: along x and along y


@dataclass(frozen=True, eq=False)
class PieceFields:
    corner: complex
    values: np.ndarray  # (H, W, 9): the fields of `PieceSamples` at the centres of the cells

    @staticmethod
    def tabulate(
        flat: FlatMesh,
        band_widths: Mapping[str, float],
        folds: Collection[str] = (),
        texture: PieceTexture | None = None,
        tensions: np.ndarray | None = None,
    ) -> PieceFields:
        """Return the fields of `flat`, whose free edges are the keys of `band_widths`.

        `tensions` are those of `measure_tensions` for a piece that is simulated.
        """
        x, y = (
            np.arange(coords.min() - _MARGIN, coords.max() + _MARGIN, CELL_SIZE)
            for coords in (flat.points.real, flat.points.imag)
        )
        points = x + 1j * y[:, None]
        edge_distances, widths = flat.measure_distances(points, band_widths)
        seams = [name for name in flat.edges if name not in (*band_widths, *folds)]
        seam_distances, fold_distances = (
            flat.measure_distances(points, dict.fromkeys(names, 0))[0] for names in (seams, folds)
        )
        join_distances = np.minimum(seam_distances, fold_distances)
        is_outside, is_past_join = ~flat.find_inside(points), join_distances < edge_distances
        edge_distances[is_outside & ~is_past_join] *= -1
        seam_distances[is_outside & is_past_join & (seam_distances < fold_distances)] *= -1
        join_distances[is_outside & is_past_join] *= -1
        band_distances, panel_coords = edge_distances - widths, points
        if texture:
            panel_coords = texture.map_to_panel(points)
            trim_distances = texture.measure_trim_distances(points, panel_coords)
            if texture.opening:
                trim_distances = np.minimum(
                    trim_distances, texture.opening.measure_edge_distances(points)
                )
            edge_distances = np.minimum(edge_distances, trim_distances)
            band_distances = np.minimum(band_distances, trim_distances - _TRIM_BAND)
            band_distances = np.minimum(band_distances, texture.measure_patch_distances(points))
        stitch_distances = np.minimum(np.abs(seam_distances), np.abs(band_distances))
        seed = int(texture.piece_id.side if texture else 0) + len(flat.points)
        gather_distances = np.full(points.shape, -1.0)
        if texture and (gathers := texture.piece.gathers):
            gather_distances = np.minimum(points.imag - gathers.start, gathers.stop - points.imag)
        cell_tensions = np.zeros_like(points)
        if tensions is not None:
            cell_tensions = tensions[KDTree(to_coords(flat.points)).query(to_coords(points))[1]]
        *slopes, exposures = synthesize_wrinkles(
            cell_tensions, stitch_distances, gather_distances, CELL_SIZE, seed
        )
        channels = (
            *(edge_distances, join_distances, seam_distances, band_distances, exposures),
            *(panel_coords.real, panel_coords.imag, *slopes),
        )
        corner = points[0, 0] - CELL_SIZE * (0.5 + 0.5j)
        return PieceFields(corner, np.dstack(channels).astype(np.float32))

    def create_grid(self, subdivision_count: int) -> np.ndarray:
        """Return the centres of the cells, each divided `subdivision_count` times on both axes."""
        y, x = (
            (np.arange(side * subdivision_count) + 0.5) * CELL_SIZE / subdivision_count
            for side in self.values.shape[:2]
        )
        return self.corner + x + 1j * y[:, None]

    def sample_panel_coords(self, points: np.ndarray) -> np.ndarray:
        """Return `sample(points).panel_coords`, without the other fields."""
        cells = (points - self.corner) / CELL_SIZE
        coords = sample_image(self.values[..., 5:7], cells.real, cells.imag)
        return coords[..., 0] + 1j * coords[..., 1]

    def sample(self, points: np.ndarray) -> PieceSamples:
        """Return the fields at the complex `points`."""
        cells = (points - self.corner) / CELL_SIZE
        values = np.moveaxis(sample_image(self.values, cells.real, cells.imag), -1, 0)
        return PieceSamples(*values[:5], *(values[5::2] + 1j * values[6::2]))
