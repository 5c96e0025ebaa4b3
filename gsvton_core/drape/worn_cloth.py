"""A garment's surface at rest on a body."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..scene.body import compute_vertex_normals


@dataclass(frozen=True, eq=False)
class WornCloth:
    """A triangle mesh in the upright frame, in metres, with edges about 12 mm long."""

    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3), anticlockwise from outside
    # (V,) along the cloth to its nearest free edge; negative where the cloth is trimmed away
    edge_distances: np.ndarray
    body_indices: np.ndarray  # (V,), the nearest vertex of the body part that each vertex covers

    @cached_property
    def normals(self) -> np.ndarray:
        """The outward unit normals (V, 3)."""
        return compute_vertex_normals(self.vertices, self.faces)
