"""Replaces anatomical details by smooth surfaces, as on a moulded mannequin."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..body.body_model import BodyModel, ShapeSpace
from ..pattern.sewing_pattern import compute_smoothstep

_BUST_RADIUS = 0.095  # metres
_BLEND_START = 0.5  # of the radius; further out, the surface returns to the original


@dataclass(frozen=True, eq=False)
class Patch:
    """The part of a mesh within `radius` metres of the mean of some vertices."""

    centre_indices: np.ndarray
    radius: float

    def build_rounding_matrix(
        self, vertices: np.ndarray, faces: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the patch's indices (N,), and the matrix (N, N) that blends it with a quadric."""
        offsets = (vertices - vertices[self.centre_indices].mean(0)) / self.radius
        distances = np.linalg.norm(offsets, axis=1)
        indices = np.flatnonzero(distances < 1)
        first, second, third = vertices[faces.T]
        face_areas = np.linalg.norm(np.cross(second - first, third - first), axis=1)
        areas = np.bincount(faces.ravel(), face_areas.repeat(3))[indices]
        tangents = np.linalg.eigh(np.cov(offsets[indices].T, aweights=areas))[1][:, 1:]
        u, v = (offsets[indices] @ tangents).T
        design = np.column_stack([np.ones(len(u)), u, v, u * u, u * v, v * v])
        weighted = areas * design.T
        projection = design @ np.linalg.solve(weighted @ design, weighted)
        fractions = compute_smoothstep(distances[indices], 1, _BLEND_START)[:, None]
        return indices, fractions * projection + (1 - fractions) * np.eye(len(indices))


def round_patches(vertices: np.ndarray, faces: np.ndarray, patches: Iterable[Patch]) -> np.ndarray:
    """Return `vertices` (V, 3) with each of `patches` blended with its least-squares quadric."""
    vertices = vertices.copy()
    for patch in patches:
        indices, matrix = patch.build_rounding_matrix(vertices, faces)
        vertices[indices] = matrix @ vertices[indices]
    return vertices


def find_bust_patches(model: BodyModel) -> list[Patch]:
    """Return the patches around the two bust points."""
    vertices = model.shape_spaces["female"].mean[: model.topology.vertex_count]
    mirrored = vertices[model.tape.bust_indices, None] * (-1, 1, 1)
    mirrored_indices = np.linalg.norm(vertices - mirrored, axis=2).argmin(1)
    return [Patch(indices, _BUST_RADIUS) for indices in (model.tape.bust_indices, mirrored_indices)]


def round_body_model(model: BodyModel, sex: str) -> BodyModel:
    """Return `model` with the bust of the shapes of `sex` rounded.

    Rounding is linear in the vertices, so it applies to the mean and the basis, and shapes that
    are solved afterwards have exact girths.
    """
    space = model.shape_spaces[sex]
    vertices = space.mean[: model.topology.vertex_count]
    mean, basis = space.mean.copy(), space.basis.copy()
    for patch in find_bust_patches(model):
        indices, matrix = patch.build_rounding_matrix(vertices, model.topology.faces)
        for array in mean, basis:
            array[indices] = np.tensordot(matrix, array[indices], 1)
    return replace(model, shape_spaces=model.shape_spaces | {sex: ShapeSpace(mean, basis)})
