"""Forward and backward kernels that evaluate spherical harmonics to view-dependent colour."""

import math

import numpy as np

from ...scene.harmonics import CONSTANT_BASIS, evaluate_directional_basis
from .jit import compile_inline, compile_kernel

_evaluate_basis = compile_inline(evaluate_directional_basis)
# Complex-step differentiation is exact for the polynomial basis and needs no derivative formula.
_COMPLEX_STEP = 1e-30
_SQUARED_DISTANCE_EPSILON = 1e-24  # avoids division by zero at the camera position

type Point = tuple[float, float, float]


@compile_inline
def _compute_view_direction(
    camera_position: Point, positions: np.ndarray, i: int
) -> tuple[float, float, float, float]:
    """Return the unit direction from `camera_position` to Gaussian `i`, and inverse distance."""
    x, y, z = (
        positions[i, 0] - camera_position[0],
        positions[i, 1] - camera_position[1],
        positions[i, 2] - camera_position[2],
    )
    inverse_distance = 1 / math.sqrt(x * x + y * y + z * z + _SQUARED_DISTANCE_EPSILON)
    return x * inverse_distance, y * inverse_distance, z * inverse_distance, inverse_distance


@compile_kernel
def shade_gaussians(
    start: int,
    stop: int,
    camera_position: Point,
    positions: np.ndarray,
    harmonics: np.ndarray,
    colours: np.ndarray,
) -> None:
    """Write the RGB colours, clamped at 0, to rows `start:stop` of `colours` (N, 3)."""
    directional_count = harmonics.shape[1] - 1
    basis = np.empty(15)
    for i in range(np.uintp(start), np.uintp(stop)):
        red = 0.5 + CONSTANT_BASIS * harmonics[i, 0, 0]
        green = 0.5 + CONSTANT_BASIS * harmonics[i, 0, 1]
        blue = 0.5 + CONSTANT_BASIS * harmonics[i, 0, 2]
        if directional_count:
            x, y, z, _ = _compute_view_direction(camera_position, positions, i)
            for k, value in enumerate(_evaluate_basis(x, y, z)):
                basis[k] = value
            for k in range(directional_count):
                red += basis[k] * harmonics[i, k + 1, 0]
                green += basis[k] * harmonics[i, k + 1, 1]
                blue += basis[k] * harmonics[i, k + 1, 2]
        colours[i, 0], colours[i, 1], colours[i, 2] = max(red, 0), max(green, 0), max(blue, 0)


@compile_inline
def _backpropagate_term(
    row: int, value: float, d_colour: Point, i: int, harmonics: np.ndarray, d_harmonics: np.ndarray
) -> float:
    """Write `d_harmonics[i, row]`, and return the gradient with respect to its basis `value`."""
    d_red, d_green, d_blue = d_colour
    d_harmonics[i, row, 0] = value * d_red
    d_harmonics[i, row, 1] = value * d_green
    d_harmonics[i, row, 2] = value * d_blue
    d_value = d_red * harmonics[i, row, 0] + d_green * harmonics[i, row, 1]
    return d_value + d_blue * harmonics[i, row, 2]


@compile_inline
def _backpropagate_basis(
    direction: Point, d_colour: Point, i: int, harmonics: np.ndarray, d_harmonics: np.ndarray
) -> Point:
    """Write the directional terms of `d_harmonics[i]`, and return the gradient of `direction`."""
    x, y, z = direction
    basis_step_x = _evaluate_basis(complex(x, _COMPLEX_STEP), complex(y), complex(z))
    basis_step_y = _evaluate_basis(complex(x), complex(y, _COMPLEX_STEP), complex(z))
    basis_step_z = _evaluate_basis(complex(x), complex(y), complex(z, _COMPLEX_STEP))
    d_x = d_y = d_z = 0.0
    for k in range(harmonics.shape[1] - 1):
        value = basis_step_x[k].real
        d_value = _backpropagate_term(k + 1, value, d_colour, i, harmonics, d_harmonics)
        d_x += d_value * basis_step_x[k].imag
        d_y += d_value * basis_step_y[k].imag
        d_z += d_value * basis_step_z[k].imag
    return d_x / _COMPLEX_STEP, d_y / _COMPLEX_STEP, d_z / _COMPLEX_STEP


@compile_inline
def _backpropagate_linear_basis(
    direction: Point, d_colour: Point, i: int, harmonics: np.ndarray, d_harmonics: np.ndarray
) -> Point:
    """Do the same as `_backpropagate_basis` for degree 1, which fits use, several times faster."""
    values = _evaluate_basis(*direction)
    d_first = _backpropagate_term(1, values[0], d_colour, i, harmonics, d_harmonics)
    d_second = _backpropagate_term(2, values[1], d_colour, i, harmonics, d_harmonics)
    d_third = _backpropagate_term(3, values[2], d_colour, i, harmonics, d_harmonics)
    # The three functions are proportional to y, z and x.
    slopes = _evaluate_basis(1.0, 1.0, 1.0)
    return d_third * slopes[2], d_first * slopes[0], d_second * slopes[1]


@compile_kernel
def shade_gaussians_backward(
    start: int,
    stop: int,
    camera_position: Point,
    positions: np.ndarray,
    harmonics: np.ndarray,
    colours: np.ndarray,
    d_colours: np.ndarray,
    d_positions: np.ndarray,
    d_harmonics: np.ndarray,
) -> None:
    """Write rows `start:stop` of `d_positions` and `d_harmonics`, which must be zeroed."""
    directional_count = harmonics.shape[1] - 1
    for i in range(np.uintp(start), np.uintp(stop)):
        d_red = d_colours[i, 0] * (colours[i, 0] > 0)
        d_green = d_colours[i, 1] * (colours[i, 1] > 0)
        d_blue = d_colours[i, 2] * (colours[i, 2] > 0)
        d_harmonics[i, 0, 0] = CONSTANT_BASIS * d_red
        d_harmonics[i, 0, 1] = CONSTANT_BASIS * d_green
        d_harmonics[i, 0, 2] = CONSTANT_BASIS * d_blue
        if directional_count == 0 or (d_red == 0 and d_green == 0 and d_blue == 0):
            continue
        x, y, z, inverse_distance = _compute_view_direction(camera_position, positions, i)
        inputs = (x, y, z), (d_red, d_green, d_blue), i, harmonics, d_harmonics
        if directional_count == 3:
            d_x, d_y, d_z = _backpropagate_linear_basis(*inputs)
        else:
            d_x, d_y, d_z = _backpropagate_basis(*inputs)
        d_radial = d_x * x + d_y * y + d_z * z
        d_positions[i, 0] = (d_x - d_radial * x) * inverse_distance
        d_positions[i, 1] = (d_y - d_radial * y) * inverse_distance
        d_positions[i, 2] = (d_z - d_radial * z) * inverse_distance
