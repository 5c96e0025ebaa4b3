"""In-plane elasticity: weft, warp and shear constraints on each triangle, solved by XPBD."""

import numpy as np

from ..render.cpu.jit import compile_kernel
from ..render.cpu.simd import select_lanes
from .batches import Batches, build_batches
from .fabric import Fabric
from .mesh import ClothMesh
from .vectors import (
    TINY,
    add_scaled,
    compute_square_root,
    dot,
    gather_rows,
    load_field,
    scale,
    scatter_rows,
    subtract,
)

# Compressive stiffness as a multiple of the shear stiffness. Real cloth buckles at a wavelength
# that the mesh cannot represent, and triangles that cannot shorten would lock against bending.
_COMPRESSION_RATIO = 1.5

# Fields of a batch. The weft and warp fields hold the gradients of the second and third corners'
# barycentric coordinates, in 1/m.
_WEFT, _WARP, _TENSION_COMPLIANCE, _COMPRESSION_COMPLIANCE, _SHEAR_COMPLIANCE = 0, 2, 4, 5, 6


def build_membrane(
    mesh: ClothMesh, fabric: Fabric, substep_duration: float, padding_vertex: int
) -> Batches:
    """Return the batches that `solve_membrane` reads."""
    rest_edges = mesh.rest_corners[:, 1:] - mesh.rest_corners[:, :1]
    gradients = np.linalg.inv(rest_edges).reshape(-1, 4)
    weights = np.abs(mesh.compute_signed_areas()) * substep_duration**2
    stiffnesses = [
        fabric.stretch_stiffness,
        _COMPRESSION_RATIO * fabric.shear_stiffness,
        fabric.shear_stiffness,
    ]
    compliances = 1 / (np.outer(weights, stiffnesses) + TINY)
    return build_batches(mesh.faces, np.hstack([gradients, compliances]), padding_vertex)


@compile_kernel
def solve_membrane(
    start: int, stop: int, positions: np.ndarray, batches: Batches, softening: float
) -> None:
    """Project the batches `start` to `stop` once. `positions` rows end with the inverse mass.

    `softening` multiplies the compliance to compression and shear.
    """
    vertices, coefficients = batches
    for batch in range(start, stop):
        first, first_weight = gather_rows(positions, vertices, batch, 0)
        second, second_weight = gather_rows(positions, vertices, batch, 1)
        third, third_weight = gather_rows(positions, vertices, batch, 2)
        u1, u2 = load_field(coefficients, batch, _WEFT), load_field(coefficients, batch, _WEFT + 1)
        v1, v2 = load_field(coefficients, batch, _WARP), load_field(coefficients, batch, _WARP + 1)
        u0, v0 = 0.0 - u1 - u2, 0.0 - v1 - v2

        # The columns of the deformation gradient, and their inverse mass matrix.
        first_edge, second_edge = subtract(second, first), subtract(third, first)
        weft = add_scaled(scale(first_edge, u1), second_edge, u2)
        warp = add_scaled(scale(first_edge, v1), second_edge, v2)
        uu = first_weight * u0 * u0 + second_weight * u1 * u1 + third_weight * u2 * u2 + TINY
        vv = first_weight * v0 * v0 + second_weight * v1 * v1 + third_weight * v2 * v2 + TINY
        uv = first_weight * u0 * v0 + second_weight * u1 * v1 + third_weight * u2 * v2

        # Each multiplier scales an unnormalised gradient. The shear is linearised after the others.
        weft_squared, warp_squared = dot(weft, weft) + TINY, dot(warp, warp) + TINY
        weft_length = compute_square_root(weft_squared)
        warp_length = compute_square_root(warp_squared)
        shear = dot(weft, warp)
        tension = load_field(coefficients, batch, _TENSION_COMPLIANCE)
        compression = softening * load_field(coefficients, batch, _COMPRESSION_COMPLIANCE)
        weft_multiplier = (1.0 - weft_length) / (
            weft_length * (uu + select_lanes(weft_length > 1.0, tension, compression))
        )
        warp_multiplier = (1.0 - warp_length) / (
            warp_length * (vv + select_lanes(warp_length > 1.0, tension, compression))
        )
        shear_gain = -1.0 / (
            uu * warp_squared
            + vv * weft_squared
            + 2.0 * uv * shear
            + softening * load_field(coefficients, batch, _SHEAR_COMPLIANCE)
            + TINY
        )
        shear_multiplier = shear_gain * (
            shear
            + weft_multiplier * (uu * shear + uv * weft_squared)
            + warp_multiplier * (vv * shear + uv * warp_squared)
        )

        weft_impulse = add_scaled(scale(weft, weft_multiplier), warp, shear_multiplier)
        warp_impulse = add_scaled(scale(warp, warp_multiplier), weft, shear_multiplier)
        first = add_scaled(
            first, add_scaled(scale(weft_impulse, u0), warp_impulse, v0), first_weight
        )
        second = add_scaled(
            second, add_scaled(scale(weft_impulse, u1), warp_impulse, v1), second_weight
        )
        third = add_scaled(
            third, add_scaled(scale(weft_impulse, u2), warp_impulse, v2), third_weight
        )
        scatter_rows(positions, vertices, batch, 0, first, first_weight)
        scatter_rows(positions, vertices, batch, 1, second, second_weight)
        scatter_rows(positions, vertices, batch, 2, third, third_weight)
