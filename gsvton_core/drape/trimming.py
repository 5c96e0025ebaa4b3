"""Cuts a worn garment's mesh along its free edges."""

import numpy as np

from .worn_cloth import WornCloth


def trim_cloth(cloth: WornCloth) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and faces of the part of `cloth` where `edge_distances` is at least 0.

    The vertices start with all of `cloth.vertices`. One is appended per edge that is cut.
    """
    distances = cloth.edge_distances
    is_kept = distances[cloth.faces] >= 0
    kept_counts = is_kept.sum(1)
    is_cut = (kept_counts == 1) | (kept_counts == 2)
    is_apex_kept = kept_counts[is_cut] == 1
    # Each cut face is rotated to start at its apex, the corner that is alone on its side.
    apex_corners = (is_kept[is_cut] == is_apex_kept[:, None]).argmax(1)
    corners = np.take_along_axis(cloth.faces[is_cut], (apex_corners[:, None] + range(3)) % 3, 1)
    cut_edges = np.sort(np.concatenate([corners[:, [0, 1]], corners[:, [0, 2]]]), axis=1)
    cut_edges, edge_indices = np.unique(cut_edges, axis=0, return_inverse=True)
    starts, ends = cut_edges.T
    fractions = distances[starts] / (distances[starts] - distances[ends])
    cut_points = cloth.vertices[starts] + fractions[:, None] * (
        cloth.vertices[ends] - cloth.vertices[starts]
    )
    apex, second, third = corners.T
    second_cut, third_cut = len(distances) + edge_indices.reshape(2, -1)
    faces = [
        cloth.faces[kept_counts == 3],
        np.column_stack([apex, second_cut, third_cut])[is_apex_kept],
        np.column_stack([second_cut, second, third])[~is_apex_kept],
        np.column_stack([second_cut, third, third_cut])[~is_apex_kept],
    ]
    return np.concatenate([cloth.vertices, cut_points]), np.concatenate(faces)
