"""Packs Gaussians into SIMD packets once per sequence, and projects the packets for each frame."""

import math

import numpy as np

from ...scene.harmonics import CONSTANT_BASIS, evaluate_directional_basis
from ...scene.splat import Splat
from ..conventions import BLUR_VARIANCE, MIN_ALPHA, NEAR_PLANE
from ..cpu.jit import compile_inline, compile_kernel, run_row_kernel
from ..cpu.projection import (
    LOG_MIN_ALPHA,
    MAX_RADIUS_SUM,
    MIN_SQUARED_NORM,
    CameraParameters,
    Vector,
    compute_dot,
    linearize_projection,
    load_vector,
    rotate_by_quaternion,
)
from ..cpu.simd import LANE_COUNT, LOG2_E, Lanes, load_lanes, select_lanes, sqrt_lanes, store_lanes

BLOCK_SIZE = 4  # pixels per side, so that a block fills one SIMD vector
# The rows of a packet, which has one lane per Gaussian: the position, the three principal axes
# times their scales, log(opacity / MIN_ALPHA), and the harmonics.
_POSITION, _AXES, _LOG_ALPHA_RANGE, _HARMONICS = 0, 3, 12, 13
# The columns of a record. Its alpha is 2 ** (LOG2_OPACITY - A dx^2 - B dx dy - C dy^2).
X, Y, A, B, C, LOG2_OPACITY, RED, GREEN, BLUE = range(9)
RECORD_SIZE = 9
# The columns of a box: the first block and the block after the last, along each axis.
LEFT, RIGHT, TOP, BOTTOM = range(4)
BOX_SIZE = 4
_DEPTH = RECORD_SIZE + BOX_SIZE  # the staging row after those of the record and the box

_evaluate_basis = compile_inline(evaluate_directional_basis)


def pack_splat(splat: Splat) -> np.ndarray:
    """Return float32 packets (P, rows, 16) of `splat`, padded with transparent Gaussians."""
    arrays = [tensor.detach().contiguous().numpy() for tensor in splat.get_tensors().values()]
    row_count = _HARMONICS + 3 * splat.harmonics.shape[1]
    packets = np.zeros((-(-len(splat) // LANE_COUNT), row_count, LANE_COUNT), np.float32)
    run_row_kernel(_pack_gaussians, len(splat), *arrays, packets)
    return packets


@compile_kernel
def _pack_gaussians(
    start: int,
    stop: int,
    positions: np.ndarray,
    scales: np.ndarray,
    wxyz: np.ndarray,
    opacities: np.ndarray,
    harmonics: np.ndarray,
    packets: np.ndarray,
) -> None:
    for i in range(start, stop):
        packet, lane = divmod(i, LANE_COUNT)
        w, axis = np.float64(wxyz[i, 0]), load_vector(wxyz, i, 1)
        norm_factor = 2 / max(w * w + compute_dot(axis, axis), MIN_SQUARED_NORM)
        for k in range(3):
            packets[packet, _POSITION + k, lane] = positions[i, k]
            scale = np.float64(scales[i, k])
            local_axis = scale * (k == 0), scale * (k == 1), scale * (k == 2)
            world_axis = rotate_by_quaternion(w, axis, norm_factor, local_axis)
            for component in range(3):
                packets[packet, _AXES + 3 * k + component, lane] = world_axis[component]
        if opacities[i] > MIN_ALPHA:
            packets[packet, _LOG_ALPHA_RANGE, lane] = math.log(opacities[i]) - LOG_MIN_ALPHA
        for k in range(harmonics.shape[1]):
            for channel in range(3):
                packets[packet, _HARMONICS + 3 * k + channel, lane] = harmonics[i, k, channel]


@compile_inline
def _load_rows(packets: np.ndarray, offset: int, row: int) -> Vector:
    """Return three rows from `row` of the packet at the flat `offset` of `packets`."""
    offset += row * LANE_COUNT
    return (
        load_lanes(packets, offset),
        load_lanes(packets, offset + LANE_COUNT),
        load_lanes(packets, offset + 2 * LANE_COUNT),
    )


@compile_inline
def _multiply_matrix(rows: tuple[Vector, ...], vector: Vector) -> Vector:
    return compute_dot(rows[0], vector), compute_dot(rows[1], vector), compute_dot(rows[2], vector)


@compile_inline
def _shade_packet(packets: np.ndarray, offset: int, camera_position: Vector) -> Vector:
    """Return the non-negative red, green and blue of a packet."""
    red, green, blue = _load_rows(packets, offset, _HARMONICS)
    red, green, blue = CONSTANT_BASIS * red, CONSTANT_BASIS * green, CONSTANT_BASIS * blue
    directional_count = (packets.shape[1] - _HARMONICS) // 3 - 1
    if directional_count:
        x, y, z = _load_rows(packets, offset, _POSITION)
        x, y, z = x - camera_position[0], y - camera_position[1], z - camera_position[2]
        inverse_distance = 1 / sqrt_lanes(x * x + y * y + z * z)
        values = _evaluate_basis(x * inverse_distance, y * inverse_distance, z * inverse_distance)
        for k in range(directional_count):
            value, coefficients = values[k], _load_rows(packets, offset, _HARMONICS + 3 * (k + 1))
            red += value * coefficients[0]
            green += value * coefficients[1]
            blue += value * coefficients[2]
    return max(red + 0.5, 0), max(green + 0.5, 0), max(blue + 0.5, 0)


@compile_inline
def _compute_block_range(centre: Lanes, radius: Lanes, size: float) -> tuple[Lanes, Lanes]:
    """Return values that truncate to the block range of the pixels within `radius` of `centre`."""
    low = min(max(centre - radius + 0.5, 0), size)
    high = min(max(centre + radius + 0.5, 0), size)
    return low * (1 / BLOCK_SIZE), (high + (BLOCK_SIZE - 1)) * (1 / BLOCK_SIZE)


@compile_kernel
def project_packets(
    camera: CameraParameters,
    camera_position: Vector,
    packets: np.ndarray,
    records: np.ndarray,
    boxes: np.ndarray,
    keys: np.ndarray,
) -> int:
    """Write a row of `records`, `boxes` and `keys` per visible Gaussian, and return their count.

    A key has the depth in its high 32 bits and the row in its low 32 bits.
    """
    width, height, fx, fy, cx, cy = camera[:6]
    staging, count = np.empty((_DEPTH + 1, LANE_COUNT), np.float32), np.uintp(0)
    depth_bits = staging[_DEPTH].view(np.uint32)
    for offset in range(0, packets.size, packets.shape[1] * LANE_COUNT):
        depth, u, v, _, _, jacobian_x, jacobian_y = linearize_projection(
            camera, _load_rows(packets, offset, _POSITION)
        )
        axes = (
            _load_rows(packets, offset, _AXES),
            _load_rows(packets, offset, _AXES + 3),
            _load_rows(packets, offset, _AXES + 6),
        )
        scaled_x, scaled_y = _multiply_matrix(axes, jacobian_x), _multiply_matrix(axes, jacobian_y)
        xx = compute_dot(scaled_x, scaled_x) + BLUR_VARIANCE
        yy = compute_dot(scaled_y, scaled_y) + BLUR_VARIANCE
        xy = compute_dot(scaled_x, scaled_y)
        conic_scale = (LOG2_E / 2) / (xx * yy - xy * xy)
        log_alpha_range = load_lanes(packets, offset + _LOG_ALPHA_RANGE * LANE_COUNT)
        x, y = fx * u + cx, fy * v + cy
        radius_x = sqrt_lanes(2 * log_alpha_range * xx)
        radius_y = sqrt_lanes(2 * log_alpha_range * yy)
        # A NaN in any operand makes this false.
        is_visible = (
            (depth > NEAR_PLANE)
            & (conic_scale > 0)
            & (log_alpha_range > 0)
            & (max(x - width, 0 - x) < radius_x)
            & (max(y - height, 0 - y) < radius_y)
            & (radius_x + radius_y < MAX_RADIUS_SUM)
        )
        a, b, c = yy * conic_scale, -2 * xy * conic_scale, xx * conic_scale
        log2_opacity = (log_alpha_range + LOG_MIN_ALPHA) * LOG2_E
        red, green, blue = _shade_packet(packets, offset, camera_position)
        left, right = _compute_block_range(x, radius_x, width)
        top, bottom = _compute_block_range(y, radius_y, height)
        depth = select_lanes(is_visible, depth, 0)
        rows = x, y, a, b, c, log2_opacity, red, green, blue, left, right, top, bottom, depth
        for row in range(_DEPTH + 1):
            store_lanes(staging, row * LANE_COUNT, rows[row])
        for lane in range(LANE_COUNT):
            if depth_bits[lane]:
                for column in range(RECORD_SIZE):
                    records[count, column] = staging[column, lane]
                for column in range(BOX_SIZE):
                    boxes[count, column] = np.int32(staging[RECORD_SIZE + column, lane])
                # Positive floats have the same order as their bit patterns.
                keys[count] = np.uint64(depth_bits[lane]) << np.uint64(32) | count
                count += np.uintp(1)
    return int(count)
