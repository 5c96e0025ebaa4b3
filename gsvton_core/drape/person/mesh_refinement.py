"""Adaptive subdivision of a triangle mesh that carries per-vertex values."""

import numpy as np

from ...scene.similarity import normalize_vectors

# The distance of a cubic Hermite curve's midpoint from its chord, per unit of tangent difference.
_MIDPOINT_BULGE = 1 / 8


def refine_mesh(
    vertices: np.ndarray,
    normals: np.ndarray,
    faces: np.ndarray,
    values: np.ndarray,
    max_edge_length: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Bisect edges until none exceeds `max_edge_length`, and return the four refined arrays.

    The original vertices come first. New ones lie on the curved surface that the unit `normals`
    (V, 3) imply, and interpolate `values` (V, C) linearly.
    """
    while True:
        ends = np.roll(faces, -1, axis=1)
        sides = vertices.take(ends, axis=0) - vertices.take(faces, axis=0)
        squared_lengths = np.einsum("fci,fci->fc", sides, sides)
        is_long = squared_lengths > max_edge_length**2
        if not is_long.any():
            return vertices, normals, faces, values
        vertex_count = len(vertices)
        keys = np.minimum(faces, ends).astype(np.int64) * vertex_count + np.maximum(faces, ends)
        edge_keys, edge_indices = np.unique(keys[is_long], return_inverse=True)
        midpoint_indices = np.full(faces.shape, -1)
        midpoint_indices[is_long] = vertex_count + edge_indices
        faces = _split_faces(faces, midpoint_indices, squared_lengths.argmax(1))

        first, second = np.divmod(edge_keys, vertex_count)
        chords = vertices[second] - vertices[first]
        first_bulge, second_bulge = (
            np.vecdot(chords, normals[end])[:, None] * normals[end] for end in (first, second)
        )
        midpoints = vertices[first] + chords / 2 + _MIDPOINT_BULGE * (second_bulge - first_bulge)
        vertices = np.vstack([vertices, midpoints])
        normals = np.vstack([normals, normalize_vectors(normals[first] + normals[second])])
        values = np.vstack([values, (values[first] + values[second]) / 2])


def _split_faces(
    faces: np.ndarray, midpoint_indices: np.ndarray, longest_sides: np.ndarray
) -> np.ndarray:
    """Return `faces` split at `midpoint_indices` (F, 3), which are -1 for an unsplit side."""
    order = (longest_sides[:, None] + np.arange(3)) % 3
    a, b, c = np.take_along_axis(faces, order, axis=1).T
    ab, bc, ca = np.take_along_axis(midpoint_indices, order, axis=1).T
    cases = [
        (ab < 0, (a, b, c)),
        ((ab >= 0) & (bc < 0), (ab, b, c)),
        (bc >= 0, (ab, b, bc)),
        (bc >= 0, (ab, bc, c)),
        ((ab >= 0) & (ca < 0), (a, ab, c)),
        (ca >= 0, (a, ab, ca)),
        (ca >= 0, (ab, c, ca)),
    ]
    return np.vstack(
        [np.column_stack([corner[mask] for corner in corners]) for mask, corners in cases]
    )
