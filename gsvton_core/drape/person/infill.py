"""Turns part of the body's surface into Gaussians, for regions that the capture never showed."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...scene.splat import Splat
from .body_surface import BodySurface
from .mesh_refinement import refine_mesh

_RADIUS_PER_EDGE = 0.6  # of the mean edge at a vertex; leaves no pinholes
_MIN_OPACITY = 0.03  # fainter Gaussians are invisible
_NOISE_LATTICE_SIDE = 32  # cells; the noise repeats after this many
_NOISE_DEVIATION = 0.55  # of trilinearly interpolated unit normal values


@dataclass(frozen=True, eq=False)
class InfillPoints:
    """P evenly spaced points on a layer over the body."""

    positions: np.ndarray  # (P, 3)
    normals: np.ndarray  # (P, 3)
    radii: np.ndarray  # (P,)
    fields: dict[str, np.ndarray]  # each (P,) or (P, C)

    def build_splat(self, colours: np.ndarray, opacities: np.ndarray) -> Splat:
        """Return the surfels with `colours` (P, 3) whose `opacities` (P,) are not negligible."""
        splat = Splat.from_surfels(
            self.positions, self.normals, colours.clip(0, 1), self.radii, opacities
        )
        return splat.select(opacities > _MIN_OPACITY)


def sample_infill_points(
    surface: BodySurface,
    vertex_mask: np.ndarray,
    offsets: np.ndarray,
    max_spacing: float,
    **fields: np.ndarray,
) -> InfillPoints:
    """Return points on the faces that touch `vertex_mask` (S,), `offsets` (S,) outside `surface`.

    Each of `fields`, (S,) or (S, C), is interpolated at the points.
    """
    used, faces = np.unique(surface.faces[vertex_mask[surface.faces].any(1)], return_inverse=True)
    positions, normals, faces, values = refine_mesh(
        surface.offset_vertices(offsets)[used],
        surface.normals[used],
        faces,
        np.column_stack([field[used] for field in fields.values()]),
        max_spacing,
    )
    lengths = np.linalg.norm(positions[faces] - positions[np.roll(faces, 1, axis=1)], axis=2)
    radii = _RADIUS_PER_EDGE * np.bincount(faces.ravel(), lengths.max(1).repeat(3))
    widths = [field[0].size for field in fields.values()]
    columns = np.split(values, np.cumsum(widths)[:-1], axis=1)
    return InfillPoints(
        positions,
        normals,
        radii / np.bincount(faces.ravel()),
        {
            name: column.reshape(len(column), *field.shape[1:])
            for (name, field), column in zip(fields.items(), columns, strict=True)
        },
    )


def sample_noise(points: np.ndarray, octaves: dict[float, float], seed: int = 0) -> np.ndarray:
    """Return seamless noise (P,) at `points`. `octaves` maps cell sizes to standard deviations."""
    lattice = np.random.default_rng(seed).standard_normal((_NOISE_LATTICE_SIDE,) * 3, np.float32)
    noise = np.zeros(len(points))
    for size, deviation in octaves.items():
        values = ndimage.map_coordinates(lattice, points.T / size, order=1, mode="grid-wrap")
        noise += deviation / _NOISE_DEVIATION * values
    return noise
