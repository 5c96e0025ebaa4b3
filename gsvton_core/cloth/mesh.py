"""A sewn cloth mesh."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_MIN_AREA = 1e-10  # m^2; a smaller triangle has no usable weft and warp directions


@dataclass(frozen=True, eq=False)
class ClothMesh:
    """Triangles whose seam vertices are merged. Each has its own flat rest shape, in metres."""

    faces: np.ndarray  # (F, 3) int, anticlockwise from outside
    rest_corners: np.ndarray  # (F, 3, 2), x along the weft and y along the warp; either handedness
    bending_factors: np.ndarray  # (F,), multiplies the fabric's bending rigidity

    def compute_signed_areas(self) -> np.ndarray:
        """Return the rest areas (F,) in m^2, which are negative for clockwise `rest_corners`."""
        first, second = (self.rest_corners[:, k] - self.rest_corners[:, 0] for k in (1, 2))
        return (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2

    def remove_degenerate_faces(self) -> ClothMesh:
        """Return the mesh without the triangles that have no rest area or repeat a vertex."""
        is_valid = np.abs(self.compute_signed_areas()) > _MIN_AREA
        is_valid &= (self.faces != np.roll(self.faces, 1, axis=1)).all(axis=1)
        return ClothMesh(
            self.faces[is_valid], self.rest_corners[is_valid], self.bending_factors[is_valid]
        )
