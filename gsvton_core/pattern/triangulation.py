"""Triangulates the pieces of a pattern and merges their vertices along the seams."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay, KDTree

from .sewing_pattern import (
    PieceId,
    PieceKind,
    SewingPattern,
    compute_arc_lengths,
    resample_polyline,
)

# In edge lengths. An interior point this far from the outline leaves every segment of the outline
# in the Delaunay triangulation.
_MIN_OUTLINE_DISTANCE = 0.62
_MIN_AREA = (
    1e-3  # in squared edge lengths; a smaller triangle joins collinear points of the outline
)
_MERGE_DECIMALS = 5  # of a centimetre, to which the ends of adjacent edges agree
MAX_EDGE_DISTANCE = 7.0  # cm; wider than any band, and as far as one sees into an opening
_DISTANCE_SAMPLE_SPACING = 0.15  # cm between the points to which distances are measured


@dataclass(frozen=True, eq=False)
class FlatMesh:
    """The triangles of one piece, in its own centimetres."""

    points: np.ndarray  # (N,) complex
    faces: np.ndarray  # (F, 3), anticlockwise as the piece is drawn
    edges: Mapping[str, np.ndarray]  # the indices of the points along each edge

    @cached_property
    def _centroid_tree(self) -> KDTree:
        return KDTree(to_coords(self.points[self.faces].mean(1)))

    def locate_points(self, points: np.ndarray) -> sparse.csr_array:
        """Return the (P, N) barycentric weights of `points` (P,) in their nearest triangles."""
        faces = self.faces[self._centroid_tree.query(to_coords(points))[1]]
        offsets = self.points[faces] - points[:, None]
        areas = (np.roll(offsets, -1, 1).conj() * np.roll(offsets, -2, 1)).imag
        weights = areas / areas.sum(1, keepdims=True)
        return sparse.csr_array(
            (weights.ravel(), faces.ravel(), np.arange(0, faces.size + 1, 3)),
            (len(points), len(self.points)),
        )

    def measure_distances(
        self, points: np.ndarray, edge_values: Mapping[str, float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances from `points` to the edges in `edge_values`, and those values.

        Beyond `MAX_EDGE_DISTANCE`, the result is that distance and the value 0.
        """
        samples, values = [np.empty(0, complex)], []
        for name, value in edge_values.items():
            edge = self.points[self.edges[name]]
            count = round(compute_arc_lengths(edge)[-1] / _DISTANCE_SAMPLE_SPACING) + 2
            samples.append(resample_polyline(edge, count))
            values += [value] * count
        distances, indices = KDTree(to_coords(np.concatenate(samples))).query(
            to_coords(points), distance_upper_bound=MAX_EDGE_DISTANCE
        )
        return distances.clip(max=MAX_EDGE_DISTANCE), np.append(values, 0)[indices]

    def find_inside(self, points: np.ndarray) -> np.ndarray:
        """Return which of `points` are inside the outline."""
        return _find_inside(points, [self.points[indices] for indices in self.edges.values()])


@dataclass(frozen=True, eq=False)
class SewnMesh:
    pattern: SewingPattern
    pieces: Mapping[PieceId, FlatMesh]
    vertex_indices: Mapping[PieceId, np.ndarray]  # the garment's vertex for each point of a piece
    vertex_count: int

    @cached_property
    def faces(self) -> np.ndarray:
        """The triangles (F, 3) of all pieces in order, anticlockwise from outside."""
        return np.vstack(
            [self.vertex_indices[key][mesh.faces] for key, mesh in self.pieces.items()]
        )

    def get_free_edges(self, piece_id: PieceId) -> list[str]:
        """Return the names of the edges of `piece_id` that are in no seam."""
        sewn = {edge for seam in self.pattern.seams for edge in seam}
        return [name for name in self.pieces[piece_id].edges if (piece_id, name) not in sewn]

    def find_pinned_vertices(self) -> np.ndarray:
        """Return the sorted indices of the vertices on the pieces' pinned edges."""
        indices = [
            self.vertex_indices[key][flat.edges[name]]
            for key, flat in self.pieces.items()
            for name in self.pattern.pieces[key].pinned_edges
        ]
        return np.unique(np.concatenate(indices))

    def measure_hem_heights(self) -> np.ndarray:
        """Return each vertex's centimetres (V,) above the bodice's hem; infinite off the bodice."""
        return self.merge_values(
            {
                key: flat.points.imag.max() - flat.points.imag
                if key.kind is PieceKind.BODICE
                else np.full(len(flat.points), np.inf)
                for key, flat in self.pieces.items()
            }
        )

    def merge_values(self, values: Mapping[PieceId, np.ndarray]) -> np.ndarray:
        """Return per-point `values` per vertex, averaged over the pieces that share a vertex."""
        indices = np.concatenate([self.vertex_indices[key] for key in values])
        weights = 1 / np.bincount(indices)[indices]
        return sparse.csr_array((weights, (indices, np.arange(len(indices))))) @ np.concatenate(
            list(values.values())
        )


def to_coords(points: np.ndarray) -> np.ndarray:
    """Return complex `points` as real coordinates (..., 2)."""
    return np.stack([points.real, points.imag], axis=-1)


def sew_pattern(pattern: SewingPattern, edge_length: float) -> SewnMesh:
    """Return the mesh of `pattern`, whose triangles have sides of about `edge_length` cm."""
    lengths = {
        (piece_id, name): compute_arc_lengths(edge)[-1]
        for piece_id, piece in pattern.pieces.items()
        for name, edge in piece.edges.items()
    }
    for first, second in pattern.seams:
        lengths[first] = lengths[second] = max(lengths[first], lengths[second])
    meshes = {
        piece_id: triangulate_outline(
            {
                name: resample_polyline(
                    edge, int(np.ceil(lengths[piece_id, name] / edge_length)) + 1
                )
                for name, edge in piece.edges.items()
            },
            edge_length,
        )
        for piece_id, piece in pattern.pieces.items()
    }
    ends = np.cumsum([len(mesh.points) for mesh in meshes.values()])
    starts = dict(zip(meshes, np.append(0, ends[:-1]), strict=True))
    stitches = np.hstack(
        [[starts[key] + meshes[key].edges[name] for key, name in seam] for seam in pattern.seams]
    )
    graph = sparse.coo_array((np.ones(stitches.shape[1]), tuple(stitches)), (ends[-1], ends[-1]))
    vertex_count, indices = sparse.csgraph.connected_components(graph, directed=False)
    vertex_indices = dict(zip(meshes, np.split(indices, ends[:-1]), strict=True))
    return SewnMesh(pattern, meshes, vertex_indices, vertex_count)


def triangulate_outline(edges: Mapping[str, np.ndarray], edge_length: float) -> FlatMesh:
    """Return the mesh inside `edges`: equilateral triangles in columns along the grain."""
    polylines = list(edges.values())
    outline, indices = np.unique(
        np.concatenate(polylines).round(_MERGE_DECIMALS), return_inverse=True
    )
    x = np.arange(outline.real.min(), outline.real.max(), edge_length * np.sqrt(3) / 2)
    y = np.arange(outline.imag.min(), outline.imag.max(), edge_length)[:, None]
    lattice = (x + 1j * (y + edge_length / 2 * (np.arange(len(x)) % 2))).ravel()
    midpoints = [(polyline[1:] + polyline[:-1]) / 2 for polyline in polylines]
    distances = KDTree(to_coords(np.concatenate([outline, *midpoints]))).query(to_coords(lattice))[
        0
    ]
    lattice = lattice[distances > _MIN_OUTLINE_DISTANCE * edge_length]
    points = np.append(outline, lattice[_find_inside(lattice, polylines)])
    # SciPy orders each triangle anticlockwise for y up, and a piece has y down.
    faces = Delaunay(to_coords(points)).simplices[:, ::-1]
    first, second, third = points[faces].T
    is_kept = np.abs(((second - first).conj() * (third - first)).imag) > _MIN_AREA * edge_length**2
    is_kept &= _find_inside((first + second + third) / 3, polylines)
    edge_indices = np.split(indices, np.cumsum([len(polyline) for polyline in polylines])[:-1])
    return FlatMesh(points, faces[is_kept], dict(zip(edges, edge_indices, strict=True)))


def _find_inside(points: np.ndarray, polylines: list[np.ndarray]) -> np.ndarray:
    """Return which `points` are inside the closed outline of `polylines`, by the even-odd rule."""
    starts, ends = (
        np.concatenate([polyline[part] for polyline in polylines]).round(_MERGE_DECIMALS)
        for part in (slice(-1), slice(1, None))
    )
    flat = points.ravel()
    y = flat.imag[:, None]
    rows, segments = np.nonzero((starts.imag > y) != (ends.imag > y))
    starts, spans = starts[segments], (ends - starts)[segments]
    crossing_x = starts.real + (flat.imag[rows] - starts.imag) * spans.real / spans.imag
    counts = np.bincount(rows[crossing_x > flat.real[rows]], minlength=len(flat))
    return (counts % 2 == 1).reshape(points.shape)
