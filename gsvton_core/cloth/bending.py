"""Isometric bending with a flat rest shape: a quadratic energy on each interior edge."""

import math

import numpy as np

from ..render.cpu.jit import compile_kernel
from .batches import Batches, build_batches
from .fabric import Fabric
from .mesh import ClothMesh
from .vectors import (
    TINY,
    add_scaled,
    dot,
    gather_rows,
    load_field,
    minimum,
    scale,
    scatter_rows,
    subtract,
)

# A hinge's vertices are the ends of its edge, then the two opposite corners. A batch's first fields
# are their four stencil weights, scaled so that the impulse on each is -weight * (weighted sum).
_CREASE_SCALE, _MAX_STIFFENING = 4, 5

# The stiffness doubles at this dihedral angle and rises steeply beyond it. A quadratic energy alone
# softens at large angles, and would collapse a fold into a jagged crease along the mesh's edges.
_CREASE_ANGLE = math.radians(32)

# Dimensionless. Below it, a substep removes under 3% of a hinge's angle, so one doubled projection
# in two substeps has the same effect.
_MAX_SLOW_STIFFNESS = 1e-3


def _find_hinges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the face indices (2, H) and opposite corners (2, H) of the edges with two faces."""
    ends = np.sort(np.stack([np.roll(faces, -1, axis=1), np.roll(faces, -2, axis=1)]), axis=0)
    keys = (ends[0].astype(np.int64) * (faces.max() + 1) + ends[1]).ravel()
    order = np.argsort(keys, kind="stable")
    is_pair = keys[order[1:]] == keys[order[:-1]]
    half_edges = np.stack([order[:-1][is_pair], order[1:][is_pair]])
    opposite_vertices = faces.ravel()[half_edges]
    return np.divmod(half_edges[:, opposite_vertices[0] != opposite_vertices[1]], 3)


def select_bending_interval(fabric: Fabric, edge_length: float, substep_duration: float) -> int:
    """Return the substeps per projection: 2 if `fabric` bends slowly at `edge_length`, else 1."""
    squared_frequency = fabric.bending_rigidity / (fabric.areal_density * edge_length**4)
    return 2 if squared_frequency * substep_duration**2 < _MAX_SLOW_STIFFNESS else 1


def build_bending(
    mesh: ClothMesh,
    fabric: Fabric,
    substep_duration: float,
    interval: int,
    inverse_masses: np.ndarray,
) -> Batches:
    """Return the batches that `solve_bending` projects once in every `interval` substeps.

    The last of `inverse_masses` is padding.
    """
    faces, corners = _find_hinges(mesh.faces)
    starts, ends = (corners + 1) % 3, (corners + 2) % 3
    is_reversed = mesh.faces[faces, starts] > mesh.faces[faces, ends]
    starts, ends = np.where(is_reversed, ends, starts), np.where(is_reversed, starts, ends)
    edges = mesh.rest_corners[faces, ends] - mesh.rest_corners[faces, starts]
    sides = mesh.rest_corners[faces, corners] - mesh.rest_corners[faces, starts]
    areas = np.abs(mesh.compute_signed_areas())[faces]
    lengths = np.linalg.norm(edges, axis=2)

    # The weighted sum is the sum of the two unit altitudes, whose norm is 2 sin(angle / 2).
    inverse_heights = lengths / (2 * areas)
    foot_fractions = (edges * sides).sum(axis=2) / lengths**2
    stencils = np.column_stack(
        [
            -((1 - foot_fractions) * inverse_heights).sum(axis=0),
            -(foot_fractions * inverse_heights).sum(axis=0),
            *inverse_heights,
        ]
    )
    vertices = np.column_stack(
        [
            mesh.faces[faces[0], starts[0]],
            mesh.faces[faces[0], ends[0]],
            *mesh.faces[faces, corners],
        ]
    )
    rigidities = (
        interval * fabric.bending_rigidity * np.sqrt(mesh.bending_factors[faces].prod(axis=0))
    )
    stiffnesses = rigidities * lengths.prod(axis=0) / areas.sum(axis=0) * substep_duration**2
    inverse_hinge_masses = (stencils**2 * inverse_masses[vertices]).sum(axis=1)
    gains = stiffnesses / (1 + stiffnesses * inverse_hinge_masses) + TINY
    coefficients = np.column_stack(
        [
            stencils * np.sqrt(gains)[:, None],
            1 / (gains * (2 * math.sin(_CREASE_ANGLE / 2)) ** 2),
            1 / (gains * inverse_hinge_masses),
        ]
    )
    return build_batches(vertices, coefficients, len(inverse_masses) - 1)


@compile_kernel
def solve_bending(start: int, stop: int, positions: np.ndarray, batches: Batches) -> None:
    """Project the batches `start` to `stop` once. `positions` rows end with the inverse mass."""
    vertices, coefficients = batches
    for batch in range(start, stop):
        x0, w0 = gather_rows(positions, vertices, batch, 0)
        x1, w1 = gather_rows(positions, vertices, batch, 1)
        x2, w2 = gather_rows(positions, vertices, batch, 2)
        x3, w3 = gather_rows(positions, vertices, batch, 3)
        k0, k1 = load_field(coefficients, batch, 0), load_field(coefficients, batch, 1)
        k2, k3 = load_field(coefficients, batch, 2), load_field(coefficients, batch, 3)
        impulse = scale(subtract(x0, x1), k1)
        impulse = add_scaled(add_scaled(impulse, subtract(x0, x2), k2), subtract(x0, x3), k3)
        crease = dot(impulse, impulse) * load_field(coefficients, batch, _CREASE_SCALE)
        max_stiffening = load_field(coefficients, batch, _MAX_STIFFENING)
        impulse = scale(impulse, minimum(1.0 + crease * crease, max_stiffening))
        scatter_rows(positions, vertices, batch, 0, add_scaled(x0, impulse, k0 * w0), w0)
        scatter_rows(positions, vertices, batch, 1, add_scaled(x1, impulse, k1 * w1), w1)
        scatter_rows(positions, vertices, batch, 2, add_scaled(x2, impulse, k2 * w2), w2)
        scatter_rows(positions, vertices, batch, 3, add_scaled(x3, impulse, k3 * w3), w3)
