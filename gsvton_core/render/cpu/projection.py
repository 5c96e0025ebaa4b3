"""Forward and backward kernels that project 3D Gaussians to 2D footprints in the image."""

import math
from typing import Any

import numpy as np

from ..conventions import BLUR_VARIANCE, FRUSTUM_MARGIN, MIN_ALPHA, NEAR_PLANE
from .jit import compile_inline, compile_kernel

# The columns of a footprint. Its alpha is exp(LOG_OPACITY - (A dx^2 + C dy^2) / 2 - B dx dy), and
# is below MIN_ALPHA beyond the radii. Lengths are in pixels. A culled Gaussian has RADIUS_X = 0.
X, Y, A, B, C, LOG_OPACITY, RADIUS_X, RADIUS_Y = range(8)
FOOTPRINT_SIZE = 8
LOG_MIN_ALPHA = math.log(MIN_ALPHA)

MIN_SQUARED_NORM = 1e-30  # avoids division by zero for a zero quaternion
_MIN_OPACITY = 1e-9  # keeps the logarithm finite
MAX_RADIUS_SUM = 1e9  # pixels; culls footprints of unbounded size

Vector = Any  # a tuple of three floats, which stays in registers
type CameraParameters = tuple[float, ...]  # Camera.parameter_vector


@compile_inline
def compute_dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compile_inline
def _multiply_elements(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@compile_inline
def _combine_linearly(p: float, a: Vector, q: float, b: Vector) -> Vector:
    return p * a[0] + q * b[0], p * a[1] + q * b[1], p * a[2] + q * b[2]


@compile_inline
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compile_inline
def rotate_by_quaternion(w: float, axis: Vector, norm_factor: float, v: Vector) -> Vector:
    """Rotate `v` by the quaternion q = (`w`, `axis`), where `norm_factor` is 2 / |q|^2."""
    cross_product = _cross(axis, v)
    return _combine_linearly(
        1.0, v, norm_factor, _combine_linearly(w, cross_product, 1.0, _cross(axis, cross_product))
    )


@compile_inline
def load_vector(array: np.ndarray, i: int, first_column: int) -> Vector:
    return (
        np.float64(array[i, first_column]),
        np.float64(array[i, first_column + 1]),
        np.float64(array[i, first_column + 2]),
    )


@compile_inline
def _get_camera_axes(camera: CameraParameters) -> tuple[Vector, Vector, Vector]:
    return camera[6:9], camera[9:12], camera[12:15]


@compile_inline
def linearize_projection(camera: CameraParameters, position: Vector) -> tuple[Any, ...]:
    """Return the depth, normalised image coordinates and both Jacobian rows at `position`.

    The coordinates are returned raw, then clamped.
    """
    width, height, fx, fy, cx, cy = camera[:6]
    right_axis, down_axis, forward_axis = _get_camera_axes(camera)
    depth = compute_dot(forward_axis, position) + camera[17]
    inverse_depth = 1 / depth
    u = (compute_dot(right_axis, position) + camera[15]) * inverse_depth
    v = (compute_dot(down_axis, position) + camera[16]) * inverse_depth
    margin_x, margin_y = FRUSTUM_MARGIN * width, FRUSTUM_MARGIN * height
    clamped_u = min(max(u, (-cx - margin_x) / fx), (width - cx + margin_x) / fx)
    clamped_v = min(max(v, (-cy - margin_y) / fy), (height - cy + margin_y) / fy)
    jacobian_x = _combine_linearly(
        fx * inverse_depth, right_axis, -fx * inverse_depth * clamped_u, forward_axis
    )
    jacobian_y = _combine_linearly(
        fy * inverse_depth, down_axis, -fy * inverse_depth * clamped_v, forward_axis
    )
    return depth, u, v, clamped_u, clamped_v, jacobian_x, jacobian_y


@compile_kernel
def project_gaussians(
    start: int,
    stop: int,
    camera: CameraParameters,
    positions: np.ndarray,
    scales: np.ndarray,
    wxyz: np.ndarray,
    opacities: np.ndarray,
    footprints: np.ndarray,
    depths: np.ndarray,
) -> None:
    """Write rows `start:stop` of `footprints` (N, 8) and of the camera-space `depths` (N,)."""
    width, height, fx, fy, cx, cy = camera[:6]
    for i in range(np.uintp(start), np.uintp(stop)):
        depth, u, v, _, _, jacobian_x, jacobian_y = linearize_projection(
            camera, load_vector(positions, i, 0)
        )
        w, axis, scale = (
            np.float64(wxyz[i, 0]),
            load_vector(wxyz, i, 1),
            load_vector(scales, i, 0),
        )
        norm_factor = 2 / max(w * w + compute_dot(axis, axis), MIN_SQUARED_NORM)
        scaled_x = _multiply_elements(
            rotate_by_quaternion(-w, axis, norm_factor, jacobian_x), scale
        )
        scaled_y = _multiply_elements(
            rotate_by_quaternion(-w, axis, norm_factor, jacobian_y), scale
        )
        xx = compute_dot(scaled_x, scaled_x) + BLUR_VARIANCE
        yy = compute_dot(scaled_y, scaled_y) + BLUR_VARIANCE
        xy = compute_dot(scaled_x, scaled_y)
        inverse_determinant = 1 / (xx * yy - xy * xy)
        log_opacity = np.log(max(opacities[i], np.float32(_MIN_OPACITY)))
        squared_cutoff = 2 * max(log_opacity - LOG_MIN_ALPHA, 0.0)
        x, y = fx * u + cx, fy * v + cy
        radius_x, radius_y = math.sqrt(squared_cutoff * xx), math.sqrt(squared_cutoff * yy)
        # A NaN in any operand makes this false.
        is_visible = (
            (depth > NEAR_PLANE)
            & (inverse_determinant > 0)
            & (opacities[i] > MIN_ALPHA)
            & (abs(x - width / 2) < width / 2 + radius_x)
            & (abs(y - height / 2) < height / 2 + radius_y)
            & (radius_x + radius_y < MAX_RADIUS_SUM)
        )
        footprints[i, X], footprints[i, Y] = x, y
        footprints[i, A], footprints[i, B] = yy * inverse_determinant, -xy * inverse_determinant
        footprints[i, C], footprints[i, LOG_OPACITY] = xx * inverse_determinant, log_opacity
        footprints[i, RADIUS_X], footprints[i, RADIUS_Y] = radius_x if is_visible else 0.0, radius_y
        depths[i] = depth


@compile_kernel
def project_gaussians_backward(
    start: int,
    stop: int,
    camera: CameraParameters,
    positions: np.ndarray,
    scales: np.ndarray,
    wxyz: np.ndarray,
    opacities: np.ndarray,
    footprints: np.ndarray,
    d_footprints: np.ndarray,
    d_positions: np.ndarray,
    d_scales: np.ndarray,
    d_wxyz: np.ndarray,
    d_opacities: np.ndarray,
) -> None:
    """Write rows `start:stop` of `d_positions`, `d_scales`, `d_wxyz` and `d_opacities`.

    The caller must zero all four arrays first.
    """
    fx, fy = camera[2:4]
    right_axis, down_axis, forward_axis = _get_camera_axes(camera)
    for i in range(np.uintp(start), np.uintp(stop)):
        d_x, d_y = d_footprints[i, X], d_footprints[i, Y]
        d_a, d_b, d_c = load_vector(d_footprints, i, A)
        d_log_opacity = d_footprints[i, LOG_OPACITY]
        gradient_norm = abs(d_x) + abs(d_y) + abs(d_a) + abs(d_b) + abs(d_c) + abs(d_log_opacity)
        if gradient_norm == 0 or footprints[i, RADIUS_X] == 0:
            continue
        d_opacities[i] = d_log_opacity / opacities[i]

        # Backpropagate from the inverse 2D covariance to the 2D covariance.
        a, b, c = load_vector(footprints, i, A)
        d_xx = -(a * a * d_a + a * b * d_b + b * b * d_c)
        d_yy = -(b * b * d_a + b * c * d_b + c * c * d_c)
        d_xy = -(2 * a * b * d_a + (a * c + b * b) * d_b + 2 * b * c * d_c)

        depth, u, v, clamped_u, clamped_v, jacobian_x, jacobian_y = linearize_projection(
            camera, load_vector(positions, i, 0)
        )
        w, axis, scale = (
            np.float64(wxyz[i, 0]),
            load_vector(wxyz, i, 1),
            load_vector(scales, i, 0),
        )
        norm_factor = 2 / max(w * w + compute_dot(axis, axis), MIN_SQUARED_NORM)
        local_x, local_y = (
            rotate_by_quaternion(-w, axis, norm_factor, jacobian_x),
            rotate_by_quaternion(-w, axis, norm_factor, jacobian_y),
        )
        d_scaled_x = _multiply_elements(_combine_linearly(2 * d_xx, local_x, d_xy, local_y), scale)
        d_scaled_y = _multiply_elements(_combine_linearly(d_xy, local_x, 2 * d_yy, local_y), scale)
        d_scale = _combine_linearly(
            1.0,
            _multiply_elements(d_scaled_x, local_x),
            1.0,
            _multiply_elements(d_scaled_y, local_y),
        )
        d_jacobian_x = rotate_by_quaternion(
            w, axis, norm_factor, _multiply_elements(d_scaled_x, scale)
        )
        d_jacobian_y = rotate_by_quaternion(
            w, axis, norm_factor, _multiply_elements(d_scaled_y, scale)
        )

        # The quaternion's gradient is proportional to the product d_rotation * q, where
        # d_rotation is the gradient with respect to an infinitesimal rotation vector.
        d_rotation = _combine_linearly(
            1.0, _cross(d_jacobian_x, jacobian_x), 1.0, _cross(d_jacobian_y, jacobian_y)
        )
        d_axis = _combine_linearly(
            norm_factor * w, d_rotation, norm_factor, _cross(d_rotation, axis)
        )
        d_wxyz[i, 0] = -norm_factor * compute_dot(d_rotation, axis)

        d_u = fx * (
            d_x - (compute_dot(d_jacobian_x, forward_axis) / depth if u == clamped_u else 0.0)
        )
        d_v = fy * (
            d_y - (compute_dot(d_jacobian_y, forward_axis) / depth if v == clamped_v else 0.0)
        )
        d_depth = -(
            compute_dot(d_jacobian_x, jacobian_x)
            + compute_dot(d_jacobian_y, jacobian_y)
            + d_u * u
            + d_v * v
        )
        d_position = _combine_linearly(
            1 / depth,
            _combine_linearly(d_u, right_axis, d_v, down_axis),
            d_depth / depth,
            forward_axis,
        )
        d_positions[i, 0], d_positions[i, 1], d_positions[i, 2] = d_position
        d_scales[i, 0], d_scales[i, 1], d_scales[i, 2] = d_scale
        d_wxyz[i, 1], d_wxyz[i, 2], d_wxyz[i, 3] = d_axis
