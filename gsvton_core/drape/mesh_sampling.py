"""Samples evenly spaced points on a triangle mesh."""

import numpy as np

from ..body.body_model import select_spaced_points
from ..scene.body import compute_vertex_normals
from .person.mesh_refinement import refine_mesh

_EDGE_LENGTH_RATIO = 25 / 19  # over the spacing; the refined mesh has about one vertex per point


def sample_mesh(
    vertices: np.ndarray, faces: np.ndarray, spacing: float, values: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return points (N, 3) about `spacing` apart on `faces`, their normals and values (N, C).

    `values` (V, C) are interpolated linearly. Vertices that no face uses are ignored.
    """
    used_indices, faces = np.unique(faces, return_inverse=True)
    vertices = vertices[used_indices]
    values = np.empty((len(vertices), 0)) if values is None else values[used_indices]
    points, normals, _, values = refine_mesh(
        vertices,
        compute_vertex_normals(vertices, faces),
        faces,
        values,
        _EDGE_LENGTH_RATIO * spacing,
    )
    indices = select_spaced_points(points, spacing)
    return points[indices], normals[indices], values[indices]
