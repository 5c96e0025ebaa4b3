"""Linear inequalities that keep a skinned surface from passing through itself or folding over.

Their directions are rest directions that the bones rotate. Directions from the deformed surface
would amplify its noise from one keyframe to the next.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..scene.body import ARM_REGIONS, LEG_REGIONS, Body, BodyRegion, compute_vertex_normals
from ..scene.similarity import normalize_vectors

TRUNK_ID, PART_COUNT = 0, 5
RIGID_REGIONS = BodyRegion.HEAD, BodyRegion.HAND, BodyRegion.FOOT
_ARM_ID, _LEG_ID = 1, 3  # the right limb's id is one more

# Lengths are in metres.
_SAMPLE_SPACING = 0.014  # between the vertices that are tested; about a finger's width
_SEARCH_RADIUS = 0.055  # about a limb's travel between two keyframes
_MAX_FACING_COSINE = -0.05  # between the normals of two surfaces that press on each other
_MAX_LIMB_THICKNESS = 0.1  # closer surfaces that face apart at rest are two sides of one limb
_MIN_OFFSET_COSINE = 0.6  # between a contact's offset and normal; with less, the surfaces pass by
# Surfaces that only touch get less room than those that press, where cloth is crushed into folds.
_GRAZING_GAP_RATIO, _FULL_GAP_OVERLAP = 0.65, 0.012
_REST_GAP_RATIO = 0.5  # a crease may close to this fraction of its width at rest
_MIN_ALTITUDE_RATIO = 0.4  # of a triangle's altitude at rest
_ALTITUDE_SLACK_RATIO = 0.25  # of the same; a constraint with more slack is omitted
_CONTACT_SLACK = 0.01  # a contact with more slack is omitted


class Constraints(NamedTuple):
    """Each row requires `direction . sum(weight * position) >= bound`."""

    vertices: np.ndarray  # (C, 4) int
    weights: np.ndarray  # (C, 4)
    directions: np.ndarray  # (C, 3), unit
    bounds: np.ndarray  # (C,), m

    def compute_violations(self, positions: np.ndarray) -> np.ndarray:
        """Return the distances (C,) by which `positions` (V, 3) are below the bounds."""
        return self.bounds - np.vecdot(
            _blend(positions, self.vertices, self.weights), self.directions
        )


def assign_part_ids(body: Body) -> np.ndarray:
    """Return an id (V,) for the part of each vertex: 0 for the trunk and head, 1 to 4 for limbs."""
    is_right = body.rest_vertices[:, 0] < 0
    masks = [np.isin(body.regions, regions) for regions in (ARM_REGIONS, LEG_REGIONS)]
    return np.select(masks, [_ARM_ID + is_right, _LEG_ID + is_right], TRUNK_ID)


def select_spaced_vertices(body: Body, spacing: float) -> np.ndarray:
    """Return one vertex of each part in each grid cell of `spacing` metres, except on the head."""
    cells = np.floor(body.rest_vertices / spacing) @ (1, 2**12, 2**24)
    rows = np.unique(cells * PART_COUNT + assign_part_ids(body), return_index=True)[1]
    return rows[body.regions[rows] != BodyRegion.HEAD]


class ConstraintFinder:
    """Finds the constraints of one body, whose facing surfaces keep their `margins` (V,) apart."""

    def __init__(self, body: Body, margins: np.ndarray) -> None:
        self.rest, self.margins, self.part_ids = body.rest_vertices, margins, assign_part_ids(body)
        self.rest_normals = compute_vertex_normals(self.rest, body.faces)
        self.is_rigid = np.isin(body.regions, RIGID_REGIONS)
        self.faces = body.faces[~self.is_rigid[body.faces].all(1)]
        self.vertex_faces = sparse.csr_array(
            (np.ones(self.faces.size), (self.faces.ravel(), np.arange(self.faces.size) // 3))
        )
        self.samples = select_spaced_vertices(body, _SAMPLE_SPACING)

        # An altitude runs from the nearest point of an edge to the opposite corner.
        corners = np.vstack([np.roll(self.faces, shift, axis=1) for shift in range(3)])
        apexes, starts, ends = self.rest[corners.T]
        fractions = _project_on_segments(apexes - starts, ends - starts)
        self.altitude_vertices = corners[:, [0, 1, 2, 2]]
        self.altitude_weights = np.outer(fractions, (0, 1, -1, 0)) + np.array([1, -1, 0, 0])
        self.altitude_matrix = sparse.csr_array(
            (
                self.altitude_weights.ravel(),
                self.altitude_vertices.ravel(),
                4 * np.arange(len(corners) + 1),
            ),
            (len(corners), len(self.rest)),
        )
        self.rest_altitudes = self.altitude_matrix @ self.rest
        self.rest_altitude_lengths = np.linalg.norm(self.rest_altitudes, axis=1)

    def find_constraints(
        self,
        separated: np.ndarray,
        skinned: np.ndarray,
        displacements: np.ndarray,
        rotations: np.ndarray,
    ) -> Constraints:
        """Return the constraints that `skinned + displacements` (V, 3) violate or nearly violate.

        Contacts are paired at the earlier positions `separated` (V, 3). `rotations` (V, 3, 3) are
        the linear parts of the skinning transforms.
        """
        normals = normalize_vectors(np.einsum("vij,vj->vi", rotations, self.rest_normals))
        predicted = skinned + displacements
        contacts = self._find_contacts(separated, skinned, predicted, normals)
        altitudes = self._find_short_altitudes(predicted, rotations)
        return Constraints(*map(np.concatenate, zip(contacts, altitudes, strict=True)))

    def _find_short_altitudes(self, positions: np.ndarray, rotations: np.ndarray) -> Constraints:
        apex_rotations = rotations.take(self.altitude_vertices[:, 0], axis=0)
        directions = np.einsum("cij,cj->ci", apex_rotations, self.rest_altitudes)
        projections = np.einsum("ci,ci->c", self.altitude_matrix @ positions, directions)
        lengths = self.rest_altitude_lengths
        rows = np.flatnonzero(
            projections < (_MIN_ALTITUDE_RATIO + _ALTITUDE_SLACK_RATIO) * lengths**2
        )
        return Constraints(
            self.altitude_vertices[rows],
            self.altitude_weights[rows],
            normalize_vectors(directions[rows]),
            _MIN_ALTITUDE_RATIO * lengths[rows],
        )

    def _find_facing_pairs(
        self, positions: np.ndarray, normals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return vertices, and for each the nearest soft vertex of one part that faces it."""
        tree = KDTree(positions[self.samples], balanced_tree=False)
        first, second = self.samples[tree.query_pairs(_SEARCH_RADIUS, output_type="ndarray").T]
        cosines = np.einsum("ci,ci->c", normals.take(first, axis=0), normals.take(second, axis=0))
        # Any vertex of a hand may lead, since the side of a finger is smaller than a sample.
        is_facing = np.where(
            self.is_rigid[first] | self.is_rigid[second],
            self.part_ids[first] != self.part_ids[second],
            cosines < _MAX_FACING_COSINE,
        )
        first, second = first[is_facing], second[is_facing]
        rest_offsets = self.rest[first] - self.rest[second]
        can_touch = (
            np.vecdot(rest_offsets, self.rest_normals[second] - self.rest_normals[first]) > 0
        )
        can_touch |= np.vecdot(rest_offsets, rest_offsets) > _MAX_LIMB_THICKNESS**2
        rows, partners = np.append(first, second), np.append(second, first)
        is_kept = np.tile(can_touch, 2) & ~self.is_rigid[partners]
        rows, partners = rows[is_kept], partners[is_kept]
        offsets = positions[rows] - positions[partners]
        nearest = _find_group_minima(
            rows * PART_COUNT + self.part_ids[partners], np.vecdot(offsets, offsets)
        )
        return rows[nearest], partners[nearest]

    def _find_contacts(
        self, separated: np.ndarray, skinned: np.ndarray, predicted: np.ndarray, normals: np.ndarray
    ) -> Constraints:
        rows, partners = self._find_facing_pairs(separated, normals)
        pairs, faces = self.vertex_faces[partners].nonzero()
        vertices = np.column_stack([rows[pairs], self.faces[faces]])
        weights = _compute_contact_weights(separated[vertices.T])
        offsets = _blend(separated, vertices, weights)
        distances = np.linalg.norm(offsets, axis=1)
        nearest = _find_group_minima(pairs, distances)
        vertices, weights, faces = vertices[nearest], weights[nearest], faces[nearest]

        normal_weights = -weights * ~self.is_rigid[vertices]
        directions = normalize_vectors(_blend(normals, vertices, normal_weights))
        heights = np.abs(np.vecdot(offsets[nearest], directions))
        overlaps = -np.vecdot(_blend(skinned, vertices, weights), directions)
        gaps = np.vecdot(np.abs(weights), self.margins[vertices])
        gaps *= np.interp(overlaps, (0, _FULL_GAP_OVERLAP), (_GRAZING_GAP_RATIO, 1))
        rest_distances = np.linalg.norm(_blend(self.rest, vertices, weights), axis=1)
        own_parts, other_parts = self.part_ids[rows], self.part_ids[partners]
        is_crease = (own_parts == other_parts) | (np.minimum(own_parts, other_parts) == TRUNK_ID)
        gaps = np.where(is_crease, np.minimum(gaps, _REST_GAP_RATIO * rest_distances), gaps)
        contacts = Constraints(vertices, weights, directions, gaps)
        violations = contacts.compute_violations(predicted)
        candidates = np.flatnonzero(
            (heights > _MIN_OFFSET_COSINE * distances[nearest]) & (violations > -_CONTACT_SLACK)
        )
        # One contact for each corner of a face: redundant contacts would slow the solver.
        groups = (3 * faces + weights[:, 1:].argmin(1)) * PART_COUNT + own_parts
        kept = candidates[_find_group_minima(groups[candidates], -violations[candidates])]
        return Constraints(*(field[kept] for field in contacts))


def _blend(values: np.ndarray, vertices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sums (C, 3) of `values` (V, 3) at `vertices` (C, 4), times `weights` (C, 4)."""
    return np.einsum("ck,ckj->cj", weights, values.take(vertices, axis=0))


def _find_group_minima(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of the smallest of `values` (N,) in each of `groups` (N,), by group.

    `values` must be between -0.5 and 0.5.
    """
    order = np.argsort(groups + values, kind="stable")
    return order[np.diff(groups[order], prepend=-1) != 0]


def _project_on_segments(offsets: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the fractions (N,) along `edges` (N, 3) that are nearest to `offsets` (N, 3)."""
    squared_lengths = np.einsum("ci,ci->c", edges, edges) + np.finfo(float).tiny
    return (np.einsum("ci,ci->c", offsets, edges) / squared_lengths).clip(0, 1)


def _compute_contact_weights(points: np.ndarray) -> np.ndarray:
    """Return the weights (N, 4) of `points` (4, N, 3) in the offset of each first point.

    The offset is from the nearest point of the triangle of the other three.
    """
    offsets, first, second = points[[0, 2, 3]] - points[1]
    uu, uv, vv, along_u, along_v = (
        np.einsum("ci,ci->c", a, b)
        for a, b in (
            (first, first),
            (first, second),
            (second, second),
            (offsets, first),
            (offsets, second),
        )
    )
    determinants = uu * vv - uv * uv + np.finfo(float).tiny
    u, v = (
        (vv * along_u - uv * along_v) / determinants,
        (uu * along_v - uv * along_u) / determinants,
    )
    # The candidates are the interior and the three edges.
    zeros, t = np.zeros_like(u), _project_on_segments(offsets - first, second - first)
    us = np.stack([u, _project_on_segments(offsets, first), zeros, 1 - t])
    vs = np.stack([v, zeros, _project_on_segments(offsets, second), t])
    scores = us * (us * uu + 2 * vs * uv - 2 * along_u) + vs * (vs * vv - 2 * along_v)
    scores[0, (u < 0) | (v < 0) | (u + v > 1)] = np.inf
    best = scores.argmin(0), np.arange(len(u))
    return np.column_stack([zeros + 1, us[best] + vs[best] - 1, -us[best], -vs[best]])
