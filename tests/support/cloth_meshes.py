"""Rectangular sheets of cloth with known shapes."""

import numpy as np

from gsvton_core.drape.worn_cloth import WornCloth


def create_sheet(centre, compute_depth=lambda x, y: 0 * x, size=0.3, vertex_count=31):
    """Return a square that faces -Z at `centre`, displaced along z by `compute_depth(x, y)`."""
    y, x = (np.indices((vertex_count, vertex_count)) / (vertex_count - 1) - 0.5) * size
    vertices = np.dstack([x, y, compute_depth(x, y)]).reshape(-1, 3) + centre
    corners = np.arange(len(vertices)).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    offsets = [0, vertex_count, 1, 1, vertex_count, vertex_count + 1]
    faces = (corners + offsets).reshape(-1, 3)
    return WornCloth(vertices, faces, np.ones(len(vertices)), np.zeros(len(vertices), int))


def merge_sheets(first, second):
    return WornCloth(
        np.concatenate([first.vertices, second.vertices]),
        np.concatenate([first.faces, second.faces + len(first.vertices)]),
        np.concatenate([first.edge_distances, second.edge_distances]),
        np.concatenate([first.body_indices, second.body_indices]),
    )
