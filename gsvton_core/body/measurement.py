"""Tape measurements of a body in its rest pose, with their derivatives."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from ..scene.body import BodyMeasurements, BodyRegion
from ..scene.similarity import normalize_vectors
from .topology import Topology

CENTIMETRES_PER_METRE = 100
# Base mesh indices of landmarks: a bust point, and the front and back of Anny's waist loop.
_BUST_VERTICES = [1762, 1770]
_WAIST_VERTICES = [4121, 4181]
# The levels searched for the largest hip girth, as fractions from the crotch to the waist.
_HIP_FRACTIONS = np.linspace(0.1, 0.5, 5)
_MIDLINE_TOLERANCE = 1e-4  # metres; the base mesh is symmetric
_VERTICAL_AXIS = np.array([0.0, 1.0, 0.0])


@dataclass(frozen=True, eq=False)
class Length:
    """A length, and its gradient with respect to the vertices at `indices`."""

    value: float
    indices: np.ndarray  # (N,), which may repeat
    gradient: np.ndarray  # (N, 3)


@dataclass(frozen=True, eq=False)
class MeasuringTape:
    """The vertex indices that define the measurements."""

    edges: np.ndarray  # (E, 2), of the torso and thighs
    bust_indices: np.ndarray
    waist_indices: np.ndarray
    crotch_index: int

    def measure_lengths(self, vertices: np.ndarray) -> dict[str, Length]:
        """Return the lengths of rest `vertices` (V, 3), by the names of `BodyMeasurements`."""
        y = vertices[:, 1]
        sole_index, crown_index = int(y.argmax()), int(y.argmin())
        waist_level, crotch_level = y[self.waist_indices].mean(), y[self.crotch_index]
        hip_levels = crotch_level + _HIP_FRACTIONS * (waist_level - crotch_level)
        hip_girths = [self._measure_girth(vertices, level) for level in hip_levels]
        return {
            "height_cm": _measure_height(y, crown_index, sole_index),
            "chest_cm": self._measure_girth(vertices, y[self.bust_indices].mean()),
            "waist_cm": self._measure_girth(vertices, waist_level),
            "hip_cm": max(hip_girths, key=lambda girth: girth.value),
            "inseam_cm": _measure_height(y, self.crotch_index, sole_index),
        }

    def measure_body(self, vertices: np.ndarray) -> BodyMeasurements:
        """Return the measurements of rest `vertices` (V, 3) in metres."""
        lengths = self.measure_lengths(vertices).items()
        return BodyMeasurements(
            **{name: CENTIMETRES_PER_METRE * length.value for name, length in lengths}
        )

    def cut_sections(
        self, vertices: np.ndarray, levels: Iterable[float]
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the cut edges (E, 2), their ends' weights (E, 2) and points (E, 3) per y level."""
        start_y, end_y = vertices[:, 1][self.edges.T]
        for level in levels:
            edges = self.edges[(start_y < level) != (end_y < level)]
            distances = np.abs(vertices[edges, 1] - level)
            weights = distances[:, ::-1] / distances.sum(1, keepdims=True)
            yield edges, weights, np.einsum("ec,eci->ei", weights, vertices[edges])

    def _measure_girth(self, vertices: np.ndarray, level: float) -> Length:
        """Return the perimeter of the convex hull of the section at y = `level`."""
        edges, weights, points = next(self.cut_sections(vertices, [level]))
        hull = ConvexHull(points[:, ::2]).vertices
        sides = np.roll(points[hull], -1, axis=0) - points[hull]
        tangents = normalize_vectors(sides)
        gradient = weights[hull, :, None] * (np.roll(tangents, 1, axis=0) - tangents)[:, None]
        perimeter = float(np.linalg.norm(sides, axis=1).sum())
        return Length(perimeter, edges[hull].ravel(), gradient.reshape(-1, 3))


def build_tape(topology: Topology, vertices: np.ndarray) -> MeasuringTape:
    """Return the tape for `topology`, whose base mesh positions are `vertices` (V, 3)."""
    is_measured = np.isin(topology.regions, [BodyRegion.TORSO, BodyRegion.THIGH])
    edges = np.column_stack([topology.faces.ravel(), np.roll(topology.faces, 1, axis=1).ravel()])
    edges = edges[(edges[:, 0] < edges[:, 1]) & is_measured[edges].all(1)]
    midline_indices = np.flatnonzero(np.abs(vertices[:, 0]) < _MIDLINE_TOLERANCE)
    return MeasuringTape(
        edges,
        np.searchsorted(topology.base_indices, _BUST_VERTICES),
        np.searchsorted(topology.base_indices, _WAIST_VERTICES),
        int(midline_indices[vertices[midline_indices, 1].argmax()]),
    )


def _measure_height(y: np.ndarray, upper_index: int, lower_index: int) -> Length:
    gradient = np.stack([-_VERTICAL_AXIS, _VERTICAL_AXIS])
    value = float(y[lower_index] - y[upper_index])
    return Length(value, np.array([upper_index, lower_index]), gradient)
