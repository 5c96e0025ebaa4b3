"""Which parts of the body a worn garment covers, and how closely."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ...pattern.sewing_pattern import compute_smoothstep
from ...scene.similarity import normalize_vectors
from ..worn_cloth import WornCloth
from .body_surface import BodySurface

# Lengths are in metres.
_MIN_EDGE_DISTANCE = -0.012  # one ring of trimmed vertices is kept, to locate the edge
# A point is matched with the cloth by its position and, with this weight, by the rest position of
# its body vertex. The rest pose separates an arm from the cloth on the torso that it touches.
_REST_WEIGHT = 0.4
_MAX_MATCH_DISTANCE = 0.3
_MAX_REST_DISTANCE = 0.1  # cloth that is anchored further away covers another body part
_MIN_NORMAL_COSINE = -0.3  # cloth that faces the body covers another body part
_MAX_PROTRUSION = 0.02  # so does cloth that is this far beneath a point and half as far away
_UNCOVERED_DEPTH = -0.03  # the greatest depth of a point that fails one of those tests
# How far under an edge the body can be seen: a constant, plus a multiple of the cloth's gap.
_UNDERLAP, _UNDERLAP_PER_GAP = 0.03, 5.0
# Gaussians are sorted by their centres, so one shows through cloth that is nearer than the sum of
# their standard deviations.
_MIN_GAP = 0.009
_SINK_DEPTHS = -0.012, 0.006  # a layer descends to that gap between these depths under an edge
_MAX_SINK = 0.04


@dataclass(frozen=True, eq=False)
class Cover:
    """The cloth over each of P points."""

    depths: np.ndarray  # (P,), along the cloth from its nearest edge; negative if uncovered
    gaps: np.ndarray  # (P,), along the cloth's normal; negative outside the cloth

    def sink_offsets(self, offsets: np.ndarray, min_gap: float = _MIN_GAP) -> np.ndarray:
        """Return a layer's `offsets` (P,) from the points, lowered to `min_gap` under the cloth."""
        excess = (offsets + min_gap - self.gaps).clip(0, _MAX_SINK)
        return offsets - compute_smoothstep(self.depths, *_SINK_DEPTHS) * excess


class ClothIndex:
    """A spatial index of `cloth`, which is worn on `surface`."""

    def __init__(self, cloth: WornCloth, surface: BodySurface) -> None:
        is_kept = cloth.edge_distances > _MIN_EDGE_DISTANCE
        self._surface = surface
        self._vertices, self._normals = cloth.vertices[is_kept], cloth.normals[is_kept]
        self._edge_distances = cloth.edge_distances[is_kept]
        self._inward_directions = _compute_inward_directions(cloth)[is_kept]
        self._rest_anchors = surface.rest_vertices[cloth.body_indices[is_kept]]
        self._tree = KDTree(np.hstack([self._vertices, _REST_WEIGHT * self._rest_anchors]))

    def measure_cover(self, points: np.ndarray, anchors: np.ndarray) -> Cover:
        """Return the cover of `points` (P, 3), which lie over the surface's vertices `anchors`."""
        rest_anchors = self._surface.rest_vertices[anchors]
        distances, nearest = self._tree.query(
            np.hstack([points, _REST_WEIGHT * rest_anchors]),
            distance_upper_bound=_MAX_MATCH_DISTANCE,
            workers=-1,
        )
        depths, gaps = (np.full(len(points), sign * _MAX_MATCH_DISTANCE) for sign in (-1, 1))
        rows = np.flatnonzero(np.isfinite(distances))
        nearest = nearest[rows]
        differences, normals = points[rows] - self._vertices[nearest], self._normals[nearest]
        gaps[rows] = -np.vecdot(differences, normals)
        depths[rows] = self._edge_distances[nearest]
        depths[rows] += np.vecdot(differences, self._inward_directions[nearest])
        rest_distances = np.linalg.norm(rest_anchors[rows] - self._rest_anchors[nearest], axis=1)
        cosines = np.vecdot(normals, self._surface.normals[anchors[rows]])
        is_beside = (gaps[rows] < -_MAX_PROTRUSION) & (rest_distances > _MAX_REST_DISTANCE / 2)
        others = rows[
            is_beside | (rest_distances > _MAX_REST_DISTANCE) | (cosines < _MIN_NORMAL_COSINE)
        ]
        depths[others] = depths[others].clip(max=_UNCOVERED_DEPTH)
        return Cover(depths, gaps)


def find_visible_vertices(surface: BodySurface, cover: Cover) -> np.ndarray:
    """Return a mask (S,) of the vertices that are uncovered, or can be seen through an opening."""
    underlaps = _UNDERLAP + _UNDERLAP_PER_GAP * cover.gaps.clip(0)
    return surface.compute_distances(cover.depths < 0, _UNDERLAP / underlaps) < _UNDERLAP


def _compute_inward_directions(cloth: WornCloth) -> np.ndarray:
    """Return the unit gradient (V, 3) of `cloth.edge_distances`."""
    corners = cloth.vertices[cloth.faces]
    opposite_sides = np.roll(corners, -2, axis=1) - np.roll(corners, -1, axis=1)
    face_normals = normalize_vectors(np.cross(opposite_sides[:, 0], opposite_sides[:, 1]))
    weighted_sides = np.einsum("fc,fci->fi", cloth.edge_distances[cloth.faces], opposite_sides)
    gradients = np.cross(face_normals, weighted_sides)  # times twice the face's area
    count = len(cloth.vertices)
    sums = [np.bincount(cloth.faces.ravel(), axis.repeat(3), count) for axis in gradients.T]
    return normalize_vectors(np.column_stack(sums))
