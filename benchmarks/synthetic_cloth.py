"""Meshes and colliders with known shapes, and an intersection count that shares no solver code."""

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from gsvton_core.cloth.collider import Collider
from gsvton_core.cloth.mesh import ClothMesh

CLEARANCE = 0.004  # m


def build_sheet(
    width: float, length: float, edge_length: float = 0.012
) -> tuple[ClothMesh, np.ndarray]:
    """Return a rectangle of nearly equilateral triangles, and its flat coordinates (V, 2).

    The rectangle is centred in x, starts at y = 0, and has straight rows along x.
    """
    column_count = round(width / edge_length) + 1
    row_count = round(length / (edge_length * np.sqrt(3) / 2)) + 1
    rows, columns = np.mgrid[:row_count, :column_count]
    x = (columns + rows % 2 / 2) / (column_count - 0.5) - 0.5
    points = np.column_stack([width * x.ravel(), length * rows.ravel() / (row_count - 1)])
    first = (rows * column_count + columns)[:-1, :-1].ravel()
    is_odd, below = first // column_count % 2, first + column_count
    faces = np.vstack(
        [
            np.column_stack([first, first + 1, below + is_odd]),
            np.column_stack([first + 1 - is_odd, below + 1, below]),
        ]
    )
    return ClothMesh(faces, points[faces], np.ones(len(faces))), points


def place_horizontally(points: np.ndarray, y: float) -> np.ndarray:
    """Return flat `points` (V, 2) centred on the y axis in the plane `y`, with normals upward."""
    centred = points - points.mean(axis=0)
    return np.column_stack([centred[:, 0], np.full(len(points), y), centred[:, 1]])


def join_meshes(first: ClothMesh, second: ClothMesh) -> ClothMesh:
    return ClothMesh(
        np.vstack([first.faces, second.faces + first.faces.max() + 1]),
        np.vstack([first.rest_corners, second.rest_corners]),
        np.concatenate([first.bending_factors, second.bending_factors]),
    )


def build_sphere(radius: float, vertex_count: int = 1000) -> Collider:
    """Return a static sphere at the origin, with its vertices on a Fibonacci spiral."""
    y = np.linspace(-1, 1, vertex_count + 2)[1:-1]
    angles = np.arange(vertex_count) * np.pi * (3 - np.sqrt(5))
    ring_radii = np.sqrt(1 - y**2)
    vertices = radius * np.column_stack(
        [ring_radii * np.cos(angles), y, ring_radii * np.sin(angles)]
    )
    faces = ConvexHull(vertices).simplices
    faces = np.where(np.linalg.det(vertices[faces])[:, None] > 0, faces, faces[:, ::-1])
    return Collider(
        vertices[None], faces, np.full(vertex_count, CLEARANCE), np.zeros(vertex_count, int)
    )


def build_plane(rotation: np.ndarray, offset: tuple[float, float, float] = (0, 0, 0)) -> Collider:
    """Return the plane y = 0 with its normal upward, after `rotation` (3, 3) and `offset`."""
    mesh, points = build_sheet(1.5, 1.5, 0.03)
    vertices = place_horizontally(points, 0) @ rotation.T + offset
    return Collider(
        vertices[None], mesh.faces, np.full(len(points), CLEARANCE), np.zeros(len(points), int)
    )


def find_anchors(positions: np.ndarray, collider: Collider) -> np.ndarray:
    return KDTree(collider.keyframes[0]).query(positions)[1]


def count_self_intersections(positions: np.ndarray, faces: np.ndarray) -> int:
    """Return the number of pairs of an edge and a triangle that cross."""
    edges = np.unique(np.sort(np.vstack([faces[:, :2], faces[:, 1:], faces[:, ::2]])), axis=0)
    max_length = np.linalg.norm(np.diff(positions[edges], axis=1), axis=2).max()
    edge_tree, face_tree = (KDTree(positions[indices].mean(axis=1)) for indices in (edges, faces))
    pairs = edge_tree.sparse_distance_matrix(face_tree, 1.2 * max_length, output_type="ndarray")
    edges, faces = edges[pairs["i"]], faces[pairs["j"]]
    is_disjoint = (edges[:, :, None] != faces[:, None]).all(axis=(1, 2))
    start, end = positions[edges[is_disjoint].T]
    a, b, c = positions[faces[is_disjoint].T]

    def compute_volumes(p: np.ndarray, q: np.ndarray, r: np.ndarray, s: np.ndarray) -> np.ndarray:
        return (np.cross(q - p, r - p) * (s - p)).sum(axis=1)

    crosses_plane = compute_volumes(a, b, c, start) * compute_volumes(a, b, c, end) < 0
    signs = sum(np.sign(compute_volumes(start, end, *edge)) for edge in ((a, b), (b, c), (c, a)))
    return int((crosses_plane & (np.abs(signs) == 3)).sum())
