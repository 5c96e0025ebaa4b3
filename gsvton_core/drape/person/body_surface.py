"""The body as an evenly refined mesh, with smoothing and geodesic distances for vertex fields."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from ...body.measurement import CENTIMETRES_PER_METRE
from ...scene.body import (
    BONE_NAMES,
    Body,
    BodyRegion,
    compute_vertex_normals,
)
from .mesh_refinement import refine_mesh

MAX_GEODESIC_DISTANCE = 1.0  # metres; stands in for infinity, so that it can be interpolated
_MAX_EDGE_LENGTH = 0.018  # metres; locates a hem to about 6 mm
_COTANGENT_RANGE = 0.02, 5.0  # keeps the Laplacian connected and well conditioned on slivers
_INTERPOLATED_VERTEX_COUNT = 4  # the corners of a quad, weighted by inverse squared distance
_MIN_AREA = 1e-10  # square metres; avoids a division by zero
# Metres from the neck, wrists and ankles. The head, hands and feet have most of the vertices, and
# no garment reaches further onto them.
_EXTREMITY_MARGINS = {BodyRegion.HEAD: 0.04, BodyRegion.HAND: 0.05, BodyRegion.FOOT: 0.1}


@dataclass(frozen=True, eq=False)
class BodySurface:
    """A mesh of S vertices, of which the first V are the body's own.

    Vertices far into the head, hands and feet belong to no face.
    """

    vertices: np.ndarray  # (S, 3), posed
    normals: np.ndarray  # (S, 3)
    faces: np.ndarray  # (F, 3)
    rest_vertices: np.ndarray  # (S, 3)
    regions: np.ndarray  # (S,), a `BodyRegion`
    waist_heights: np.ndarray  # (S,), metres above the natural waist in the rest pose
    crotch_height: float  # likewise, and so negative
    areas: np.ndarray  # (S,)
    edge_lengths: sparse.csr_array  # (S, S), symmetric
    laplacian: sparse.csr_array  # (S, S), cotangent weights; positive semidefinite

    @staticmethod
    def from_body(body: Body) -> BodySurface:
        vertices, normals, faces, values = refine_mesh(
            body.vertices,
            compute_vertex_normals(body.vertices, body.faces),
            body.faces[_find_dressable_vertices(body)[body.faces].any(1)],
            np.hstack([body.rest_vertices, np.eye(len(BodyRegion))[body.regions]]),
            _MAX_EDGE_LENGTH,
        )
        rest_vertices, regions = values[:, :3], values[:, 3:].argmax(1)
        waist_y = body.rest_joints[[BONE_NAMES.index(name) for name in ("WAIST", "ABDOMEN")], 1]
        return BodySurface(
            vertices,
            normals,
            faces,
            rest_vertices,
            regions,
            waist_y.mean() - rest_vertices[:, 1],
            waist_y.mean() + body.measurements.inseam_cm / CENTIMETRES_PER_METRE,
            *_build_operators(vertices, faces),
        )

    @cached_property
    def tree(self) -> KDTree:
        """The spatial index of `vertices`."""
        return KDTree(self.vertices)

    def build_interpolation(self, points: np.ndarray) -> sparse.csr_array:
        """Return the matrix (P, S) that interpolates fields at `points` (P, 3) on the surface."""
        distances, indices = self.tree.query(points, _INTERPOLATED_VERTEX_COUNT)
        weights = 1 / (distances**2 + _MIN_AREA)
        weights /= weights.sum(1, keepdims=True)
        row_starts = _INTERPOLATED_VERTEX_COUNT * np.arange(len(points) + 1)
        shape = len(points), len(self.vertices)
        return sparse.csr_array((weights.ravel(), indices.ravel(), row_starts), shape)

    def compute_heights(self, points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Return the distances (P,) of `points` along the normals of their vertices `anchors`."""
        return np.vecdot(points - self.vertices[anchors], self.normals[anchors])

    def select_regions(self, *regions: BodyRegion) -> np.ndarray:
        """Return a mask (S,) of the vertices in `regions`."""
        return np.isin(self.regions, regions)

    def offset_vertices(self, offsets: np.ndarray) -> np.ndarray:
        """Return the vertices (S, 3) moved by `offsets` (S,) along their normals."""
        return self.vertices + offsets[:, None] * self.normals

    def fit_field(
        self,
        values: np.ndarray,
        weights: np.ndarray | float,
        smoothing_length: float,
        decay_length: float = MAX_GEODESIC_DISTANCE,
        default: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """Return a smooth field, (S,) or (S, C), that follows `values` where `weights` are 1.

        Detail finer than `smoothing_length` is lost. Where `weights` (S,) are 0, the field is
        extrapolated, and approaches `default` over `decay_length`. Lengths are in metres.
        """
        data_weights = self.areas * weights / smoothing_length**2
        default_weights = self.areas / decay_length**2
        matrix = self.laplacian + sparse.diags_array(data_weights + default_weights)
        factors = splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        return default + factors.solve((data_weights * (values - default).T).T)

    def compute_distances(
        self, source_mask: np.ndarray, costs: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each vertex's distance (S,) along the edges from the nearest of `source_mask`.

        `costs` (S,) multiplies the lengths of the edges that leave each vertex.
        """
        graph = self.edge_lengths
        if costs is not None:
            graph = sparse.diags_array(costs) @ graph
        if not source_mask.any():
            return np.full(len(source_mask), MAX_GEODESIC_DISTANCE)
        distances = dijkstra(graph, indices=np.flatnonzero(source_mask), min_only=True)
        return np.minimum(distances, MAX_GEODESIC_DISTANCE)

    def compute_depths(self, mask: np.ndarray) -> np.ndarray:
        """Return each vertex's distance (S,) inside the boundary of `mask`; negative outside."""
        return self.compute_distances(~mask) - self.compute_distances(mask)

    def average_neighbours(self, values: np.ndarray, iteration_count: int) -> np.ndarray:
        """Return `values`, (S,) or (S, C), averaged over each vertex's ring repeatedly."""
        adjacency = self.edge_lengths.sign() + sparse.eye_array(len(values))
        averaging = sparse.diags_array(1 / adjacency.sum(1)) @ adjacency
        for _ in range(iteration_count):
            values = averaging @ values
        return values


def _find_dressable_vertices(body: Body) -> np.ndarray:
    margins = np.array([_EXTREMITY_MARGINS.get(region, 0) for region in BodyRegion])[body.regions]
    tree = KDTree(body.rest_vertices[margins == 0])
    return tree.query(body.rest_vertices, distance_upper_bound=margins.max())[0] <= margins


def _build_operators(
    vertices: np.ndarray, faces: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array, sparse.csr_array]:
    """Return the vertex areas (S,), the matrix of edge lengths and the Laplacian."""
    count = len(vertices)
    starts, ends = np.roll(faces, -1, axis=1), np.roll(faces, -2, axis=1)
    to_starts, to_ends = vertices[starts] - vertices[faces], vertices[ends] - vertices[faces]
    double_areas = np.linalg.norm(np.cross(to_starts[:, 0], to_ends[:, 0]), axis=1) + _MIN_AREA
    cotangents = (np.vecdot(to_starts, to_ends) / double_areas[:, None]).clip(*_COTANGENT_RANGE)
    weights, lengths = (
        sparse.csr_array((entries.ravel(), (starts.ravel(), ends.ravel())), (count, count))
        for entries in (cotangents / 2, np.linalg.norm(to_ends - to_starts, axis=2))
    )
    weights += weights.T
    areas = np.bincount(faces.ravel(), double_areas.repeat(3) / 6, count) + _MIN_AREA
    return areas, lengths.maximum(lengths.T), sparse.diags_array(weights.sum(1)) - weights
