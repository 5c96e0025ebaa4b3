"""Real spherical harmonics to degree 3, in the order and signs that splat files use."""

from typing import Any

import numpy as np

from .similarity import normalize_vectors

CONSTANT_BASIS = 0.28209479177387814  # the degree-0 basis function, 1 / (2 sqrt(pi))
COEFFICIENT_COUNTS = (1, 4, 9, 16)  # indexed by degree

_FIT_DIRECTION_COUNT = 64  # overdetermines the least-squares fit of the 15 basis functions


def evaluate_directional_basis(x: Any, y: Any, z: Any) -> tuple[Any, ...]:
    """Return basis functions 1 to 15 at the unit direction (`x`, `y`, `z`).

    Only arithmetic operators are used, so that array code and compiled kernels can both call this
    function.
    """
    xx, yy, zz = x * x, y * y, z * z
    return (
        -0.4886025119029199 * y,
        0.4886025119029199 * z,
        -0.4886025119029199 * x,
        1.0925484305920792 * x * y,
        -1.0925484305920792 * y * z,
        0.31539156525252005 * (3 * zz - 1),
        -1.0925484305920792 * x * z,
        0.5462742152960396 * (xx - yy),
        -0.5900435899266435 * y * (3 * xx - yy),
        2.890611442640554 * x * y * z,
        -0.4570457994644658 * y * (5 * zz - 1),
        0.3731763325901154 * z * (5 * zz - 3),
        -0.4570457994644658 * x * (5 * zz - 1),
        1.445305721320277 * z * (xx - yy),
        -0.5900435899266435 * x * (xx - 3 * yy),
    )


def compute_harmonics_rotation(rotation: np.ndarray, coefficient_count: int) -> np.ndarray:
    """Return the square matrix that applies `rotation` (3, 3) to spherical harmonics.

    The matrix acts on the first `coefficient_count` coefficients.
    """
    directions = normalize_vectors(np.random.default_rng(0).normal(size=(_FIT_DIRECTION_COUNT, 3)))
    target_basis = np.column_stack(evaluate_directional_basis(*directions.T))
    source_basis = np.column_stack(evaluate_directional_basis(*(directions @ rotation).T))
    matrix = np.eye(16)
    matrix[1:, 1:] = np.linalg.lstsq(target_basis, source_basis, rcond=None)[0]
    return matrix[:coefficient_count, :coefficient_count]
