"""Counts where a worn garment passes through the body or through itself."""

import numpy as np

from ..errors import require_library
from ..scene.body import Body
from .trimming import trim_cloth
from .worn_cloth import WornCloth

# The limits within which GarmentCodeData accepts a drape.
MAX_BODY_INTERSECTIONS, MAX_SELF_INTERSECTIONS = 35, 300


def count_intersections(cloth: WornCloth, body: Body) -> tuple[int, int]:
    """Return how often an edge of the trimmed `cloth` crosses a face of `body`, and of `cloth`."""
    with require_library("numba", "Counting intersections"):
        from .segment_crossings import count_crossings
    vertices, faces = trim_cloth(cloth)
    segments = vertices[list_edges(faces)]
    body_count = count_crossings(segments, body.vertices[body.faces])
    return body_count, count_crossings(segments, vertices[faces])


def compute_tangle_ratio(body_count: int, self_count: int) -> float:
    """Return the larger intersection count over its limit. Above 1, a drape needs review."""
    return max(body_count / MAX_BODY_INTERSECTIONS, self_count / MAX_SELF_INTERSECTIONS)


def list_edges(faces: np.ndarray) -> np.ndarray:
    """Return the vertex indices (E, 2) of each edge of `faces` (F, 3), once."""
    ends, index_limit = np.roll(faces, 1, axis=1), int(faces.max(initial=0)) + 1
    keys = np.minimum(faces, ends).astype(np.int64) * index_limit + np.maximum(faces, ends)
    return np.column_stack(np.divmod(np.unique(keys), index_limit))
