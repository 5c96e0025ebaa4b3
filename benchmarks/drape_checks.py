"""Checks of a simulated garment that share no code with the solver. Lengths are in metres."""

from dataclasses import dataclass

import ipctk
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from gsvton_core.drape.simulation import SimulatedGarment
from gsvton_core.scene.body import BONE_NAMES, Body, BodyRegion

_MAX_SUPPORT_DISTANCE = 0.05  # from a shoulder seam or a waistband to the nearest body vertex
_CHAIN_EXTENSION = 0.5  # beyond the head, wrists and ankles, so that an overlong hem encircles it


@dataclass(frozen=True, eq=False)
class Intersections:
    """The points (N, 3) at which an edge of the cloth crosses a face of the body or the cloth."""

    body_points: np.ndarray
    self_points: np.ndarray

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.body_points), len(self.self_points)


def find_intersections(positions: np.ndarray, faces: np.ndarray, body: Body) -> Intersections:
    """Return the intersections of the cloth mesh `positions` (V, 3), `faces` (F, 3)."""
    edges = np.unique(np.sort(list_half_edges(faces), axis=1), axis=0)
    vertices = np.vstack([positions, body.vertices])
    return Intersections(
        _find_crossings(vertices, edges, len(positions) + body.faces),
        _find_crossings(positions, edges, faces),
    )


def count_body_overlaps(body: Body) -> int:
    """Return how often an edge of `body` crosses a face of its trunk or limbs.

    The head is left out, and so are crossings within the hands and feet.
    """
    face_regions = body.regions[body.faces]
    faces = body.faces[(face_regions != BodyRegion.HEAD).all(1)]
    edges = np.unique(np.sort(list_half_edges(faces), axis=1), axis=0)
    is_extremity = np.isin(body.regions[faces], (BodyRegion.HAND, BodyRegion.FOOT)).any(1)
    return len(_find_crossings(body.vertices, edges, faces[~is_extremity]))


def is_on_body(simulated: SimulatedGarment) -> bool:
    """Return whether the garment is still worn.

    It is if its shoulder seams or its waistband are within 5 cm of the body, and each opening
    encircles a chain of bones from the head to a wrist or an ankle.
    """
    positions, body = simulated.state.positions, simulated.body
    supports = positions[simulated.mesh.find_pinned_vertices()]
    if KDTree(body.vertices).query(supports)[0].max() > _MAX_SUPPORT_DISTANCE:
        return False
    chains = _build_bone_chains(body)
    return all(
        any(_is_encircled(chain, positions, opening) for chain in chains)
        for opening in find_openings(simulated.mesh.faces)
    )


def list_half_edges(faces: np.ndarray) -> np.ndarray:
    """Return the directed edges (3 F, 2) of `faces` (F, 3)."""
    return np.column_stack([faces.ravel(), np.roll(faces, -1, axis=1).ravel()])


def find_openings(faces: np.ndarray) -> list[np.ndarray]:
    """Return the edges (E, 2) of each connected component of the boundary of `faces` (F, 3)."""
    edges, face_counts = np.unique(
        np.sort(list_half_edges(faces), axis=1), axis=0, return_counts=True
    )
    edges, vertex_count = edges[face_counts == 1], faces.max() + 1
    graph = sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), (vertex_count, vertex_count))
    components = sparse.csgraph.connected_components(graph, directed=False)[1][edges[:, 0]]
    return [edges[components == component] for component in np.unique(components)]


def _build_bone_chains(body: Body) -> list[np.ndarray]:
    """Return the four polylines (K, 3) from above the head to beyond each wrist and ankle."""
    chains = []
    for side in "LEFT", "RIGHT":
        arm_names = [f"{side}_{name}" for name in ("CLAVICLE", "UPPER_ARM", "FOREARM", "HAND")]
        leg_names = [f"{side}_{name}" for name in ("THIGH", "SHIN", "FOOT")]
        for names in arm_names, ["CHEST", "ABDOMEN", "WAIST", *leg_names]:
            joints = body.joints[[BONE_NAMES.index(name) for name in ("HEAD", "NECK", *names)]]
            directions = joints[[0, -1]] - joints[[1, -2]]
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            start, end = joints[[0, -1]] + _CHAIN_EXTENSION * directions
            chains.append(np.vstack([start, joints, end]))
    return chains


def _is_encircled(chain: np.ndarray, positions: np.ndarray, opening: np.ndarray) -> bool:
    """Return whether `chain` (K, 3) has an odd number of crossings with a fan over `opening`."""
    vertices = np.vstack([positions, positions[opening].mean((0, 1)), chain])
    fan = np.column_stack([opening, np.full(len(opening), len(positions))])
    segments = len(positions) + 1 + np.arange(len(chain) - 1)[:, None] + (0, 1)
    return len(_find_crossings(vertices, segments, fan)) % 2 == 1


def _find_crossings(vertices: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the points (N, 3) at which `edges` cross `faces`.

    An edge is not tested against a face with which it shares a vertex.
    """
    broad_phase = ipctk.LBVH()
    broad_phase.build(vertices, edges.astype(np.int32), faces.astype(np.int32))
    candidates = broad_phase.detect_edge_face_candidates()
    pairs = np.array([(pair.edge_id, pair.face_id) for pair in candidates], int).reshape(-1, 2)
    segments, triangles = vertices[edges[pairs[:, 0]]], vertices[faces[pairs[:, 1]]]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    start_heights, end_heights = np.vecdot(segments - triangles[:, :1], normals[:, None]).T
    rows = [
        row
        for row in np.flatnonzero(start_heights * end_heights < 0)
        if ipctk.is_edge_intersecting_triangle(*segments[row], *triangles[row])
    ]
    fractions = start_heights[rows] / (start_heights[rows] - end_heights[rows])
    starts, ends = segments[rows, 0], segments[rows, 1]
    return starts + fractions[:, None] * (ends - starts)
