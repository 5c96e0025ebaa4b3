"""Alpha-composites each tile's Gaussians front to back, in blocks of 4 x 4 pixels.

The backward pass also runs front to back. It starts from the final pixel value and subtracts each
Gaussian's contribution, so the forward pass stores nothing per Gaussian.
"""

from typing import Any

import numpy as np

from ..conventions import MAX_ALPHA, MEDIAN_TRANSMITTANCE, MIN_TRANSMITTANCE
from .jit import compile_inline, compile_kernel
from .projection import (
    FOOTPRINT_SIZE,
    LOG_MIN_ALPHA,
    LOG_OPACITY,
    RADIUS_X,
    RADIUS_Y,
    A,
    B,
    C,
    X,
    Y,
)
from .simd import (
    LANE_COUNT,
    LOG2_E,
    Lanes,
    broadcast_scalar,
    exp2,
    has_true_lane,
    load_lanes,
    prefetch_element,
    select_lanes,
    store_lanes,
    sum_lanes,
)
from .tiles import TILE_SIZE, compute_pixel_range, get_gaussian_index

CHANNELS_PER_PASS = 4  # blended per pass
PARTIAL_GRADIENT_SIZE = (
    6 + CHANNELS_PER_PASS
)  # one tile's partial gradient: 6 footprint columns, then values

_BLOCK_SIZE = 4  # pixels per side, so that a block fills one SIMD vector
_BLOCKS_PER_SIDE = TILE_SIZE // _BLOCK_SIZE
# A block's state is six vectors of 16 lanes: transmittance, four channels and an auxiliary value.
# The last is the median Gaussian's rank in the forward pass, and the remaining Gaussians'
# contribution to the loss in the backward pass.
_TRANSMITTANCE, _V0, _V1, _V2, _V3, _AUXILIARY = range(0, 6 * LANE_COUNT, LANE_COUNT)
_STATE_SIZE = 6 * LANE_COUNT
_LANE_X = np.tile(np.arange(_BLOCK_SIZE, dtype=np.float32), _BLOCK_SIZE) + 0.5
_LANE_Y = np.repeat(np.arange(_BLOCK_SIZE, dtype=np.float32), _BLOCK_SIZE) + 0.5
_LOG2_E = np.float32(LOG2_E)
_HALF = np.float32(0.5)
_PREFETCH_DISTANCE = 6  # keys; hides the latency of reading Gaussians in depth order
_OPACITY_CHECK_INTERVAL = 128  # keys between early-termination tests, each of which scans the tile


@compile_inline
def _get_tile_box(tile: int, alpha: np.ndarray) -> tuple[int, int, int, int]:
    """Return the (left, top, width, height) of `tile` in pixels, clipped to the image `alpha`."""
    height, width = alpha.shape
    row, column = divmod(tile, (width + TILE_SIZE - 1) // TILE_SIZE)
    left, top = column * TILE_SIZE, row * TILE_SIZE
    return left, top, min(TILE_SIZE, width - left), min(TILE_SIZE, height - top)


@compile_inline
def _get_state_offset(x: int, y: int) -> np.uintp:
    """Return the offset in the state array of the tile's pixel (`x`, `y`)."""
    return np.uintp(
        (y // _BLOCK_SIZE * _BLOCKS_PER_SIDE + x // _BLOCK_SIZE) * _STATE_SIZE
        + y % _BLOCK_SIZE * _BLOCK_SIZE
        + x % _BLOCK_SIZE
    )


@compile_inline
def _is_opaque(state: np.ndarray) -> bool:
    max_transmittance = broadcast_scalar(0)
    for block in range(_BLOCKS_PER_SIDE * _BLOCKS_PER_SIDE):
        transmittance = load_lanes(state, block * _STATE_SIZE + _TRANSMITTANCE)
        max_transmittance = select_lanes(
            transmittance > max_transmittance, transmittance, max_transmittance
        )
    return not has_true_lane(max_transmittance > MIN_TRANSMITTANCE)


@compile_inline
def _load_gaussian(
    keys: np.ndarray, k: int, footprints: np.ndarray, values: np.ndarray, box: tuple[int, ...]
) -> tuple[Any, ...]:
    """Return the centre in the tile, conic and log opacity, values and block ranges of key `k`."""
    channel_count = values.shape[1]
    prefetch_index = np.intp(
        get_gaussian_index(keys[np.uintp(min(k + _PREFETCH_DISTANCE, len(keys) - 1))])
    )
    prefetch_element(footprints, prefetch_index * FOOTPRINT_SIZE)
    prefetch_element(values, prefetch_index * channel_count)
    i, last_channel = get_gaussian_index(keys[np.uintp(k)]), channel_count - 1
    x, y = footprints[i, X] - np.float32(box[0]), footprints[i, Y] - np.float32(box[1])
    left, right = compute_pixel_range(x, footprints[i, RADIUS_X], box[2])
    top, bottom = compute_pixel_range(y, footprints[i, RADIUS_Y], box[3])
    return (
        (x, y),
        (footprints[i, A], footprints[i, B], footprints[i, C], footprints[i, LOG_OPACITY]),
        (
            values[i, 0],
            values[i, min(1, last_channel)],
            values[i, min(2, last_channel)],
            values[i, min(3, last_channel)],
        ),
        (
            left // _BLOCK_SIZE,
            right // _BLOCK_SIZE + 1,
            top // _BLOCK_SIZE,
            bottom // _BLOCK_SIZE + 1,
        ),
    )


@compile_inline
def _compute_log2_alpha(conic: tuple[Any, ...], dx: Lanes, dy: Lanes) -> Lanes:
    a, b, c, log_opacity = conic
    row_term = _LOG2_E * log_opacity - (_HALF * _LOG2_E * c) * dy * dy
    return row_term - dx * ((_HALF * _LOG2_E * a) * dx + (_LOG2_E * b) * dy)


@compile_inline
def _compute_active_mask(log2_alpha: Lanes, transmittance: Lanes) -> Lanes:
    return (log2_alpha > LOG_MIN_ALPHA * LOG2_E) & (transmittance > MIN_TRANSMITTANCE)


@compile_inline
def _compute_alpha(log2_alpha: Lanes, active_mask: Lanes) -> Lanes:
    alpha = select_lanes(active_mask, exp2(log2_alpha), 0)
    return select_lanes(alpha > MAX_ALPHA, MAX_ALPHA, alpha)


@compile_kernel
def blend_tiles(
    tiles: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    footprints: np.ndarray,
    values: np.ndarray,
    background: np.ndarray,
    image: np.ndarray,
    alpha_image: np.ndarray,
    median_indices: np.ndarray,
) -> None:
    """Write `tiles` to `image` (H, W, C), `alpha_image` and, unless empty, `median_indices`."""
    state = np.empty(_BLOCKS_PER_SIDE * _BLOCKS_PER_SIDE * _STATE_SIZE, np.float32)
    lane_x, lane_y = load_lanes(_LANE_X, 0), load_lanes(_LANE_Y, 0)
    find_median = median_indices.size > 0
    for tile in tiles:
        box = left, top, width, height = _get_tile_box(tile, alpha_image)
        start, stop = starts[tile], starts[tile + 1]
        state[:] = 0
        for block in range(_BLOCKS_PER_SIDE * _BLOCKS_PER_SIDE):
            store_lanes(state, block * _STATE_SIZE + _TRANSMITTANCE, broadcast_scalar(1))

        for k in range(start, stop):
            if k % _OPACITY_CHECK_INTERVAL == 0 and _is_opaque(state):
                break
            centre, conic, value, block_ranges = _load_gaussian(keys, k, footprints, values, box)
            for row in range(block_ranges[2], block_ranges[3]):
                dy = lane_y + (np.float32(row * _BLOCK_SIZE) - centre[1])
                for column in range(block_ranges[0], block_ranges[1]):
                    offset = (row * _BLOCKS_PER_SIDE + column) * _STATE_SIZE
                    dx = lane_x + (np.float32(column * _BLOCK_SIZE) - centre[0])
                    log2_alpha = _compute_log2_alpha(conic, dx, dy)
                    transmittance = load_lanes(state, offset + _TRANSMITTANCE)
                    active_mask = _compute_active_mask(log2_alpha, transmittance)
                    if not has_true_lane(active_mask):
                        continue
                    weight = _compute_alpha(log2_alpha, active_mask) * transmittance
                    store_lanes(state, offset + _TRANSMITTANCE, transmittance - weight)
                    store_lanes(
                        state, offset + _V0, load_lanes(state, offset + _V0) + weight * value[0]
                    )
                    store_lanes(
                        state, offset + _V1, load_lanes(state, offset + _V1) + weight * value[1]
                    )
                    store_lanes(
                        state, offset + _V2, load_lanes(state, offset + _V2) + weight * value[2]
                    )
                    store_lanes(
                        state, offset + _V3, load_lanes(state, offset + _V3) + weight * value[3]
                    )
                    if find_median:
                        rank = select_lanes(
                            transmittance > MEDIAN_TRANSMITTANCE,
                            k - start,
                            load_lanes(state, offset + _AUXILIARY),
                        )
                        store_lanes(state, offset + _AUXILIARY, rank)

        for y in range(height):
            for x in range(width):
                pixel_offset, py, px = (
                    _get_state_offset(x, y),
                    np.uintp(top + y),
                    np.uintp(left + x),
                )
                final_transmittance = state[pixel_offset]
                alpha_image[py, px] = 1 - final_transmittance
                for channel in range(len(background)):
                    blended = state[pixel_offset + np.uintp(_V0 + channel * LANE_COUNT)]
                    image[py, px, channel] = blended + final_transmittance * background[channel]
                if find_median and final_transmittance <= MEDIAN_TRANSMITTANCE:
                    median_indices[py, px] = get_gaussian_index(
                        keys[start + int(state[pixel_offset + np.uintp(_AUXILIARY)])]
                    )


@compile_kernel
def blend_tiles_backward(
    tiles: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    footprints: np.ndarray,
    values: np.ndarray,
    image: np.ndarray,
    alpha_image: np.ndarray,
    d_image: np.ndarray,
    d_alpha_image: np.ndarray,
    partials: np.ndarray,
    has_partial: np.ndarray,
) -> None:
    """Write a row of `partials` for each key that contributed to a pixel, and set `has_partial`.

    Each key belongs to one tile, so no two threads write the same row.
    """
    state = np.empty(_BLOCKS_PER_SIDE * _BLOCKS_PER_SIDE * _STATE_SIZE, np.float32)
    lane_x, lane_y = load_lanes(_LANE_X, 0), load_lanes(_LANE_Y, 0)
    for tile in tiles:
        if starts[tile] == starts[tile + 1]:
            continue
        box = left, top, width, height = _get_tile_box(tile, alpha_image)
        state[:] = 0
        for y in range(height):
            for x in range(width):
                pixel_offset, py, px = (
                    _get_state_offset(x, y),
                    np.uintp(top + y),
                    np.uintp(left + x),
                )
                total_loss = -d_alpha_image[py, px] * (1 - alpha_image[py, px])
                for channel in range(image.shape[2]):
                    state[pixel_offset + np.uintp(_V0 + channel * LANE_COUNT)] = d_image[
                        py, px, channel
                    ]
                    total_loss += d_image[py, px, channel] * image[py, px, channel]
                state[pixel_offset], state[pixel_offset + np.uintp(_AUXILIARY)] = 1, total_loss

        for k in range(starts[tile], starts[tile + 1]):
            if k % _OPACITY_CHECK_INTERVAL == 0 and _is_opaque(state):
                break
            centre, conic, value, block_ranges = _load_gaussian(keys, k, footprints, values, box)
            # Moments of the gradient of log alpha: its sums weighted by 1, dx, dy and products.
            m = m_x = m_y = m_xx = m_xy = m_yy = d_v0 = d_v1 = d_v2 = d_v3 = broadcast_scalar(0)
            has_contributed = False
            for row in range(block_ranges[2], block_ranges[3]):
                dy = lane_y + (np.float32(row * _BLOCK_SIZE) - centre[1])
                for column in range(block_ranges[0], block_ranges[1]):
                    offset = (row * _BLOCKS_PER_SIDE + column) * _STATE_SIZE
                    dx = lane_x + (np.float32(column * _BLOCK_SIZE) - centre[0])
                    log2_alpha = _compute_log2_alpha(conic, dx, dy)
                    transmittance = load_lanes(state, offset + _TRANSMITTANCE)
                    active_mask = _compute_active_mask(log2_alpha, transmittance)
                    if not has_true_lane(active_mask):
                        continue
                    has_contributed = True
                    alpha = _compute_alpha(log2_alpha, active_mask)
                    weight = alpha * transmittance
                    store_lanes(state, offset + _TRANSMITTANCE, transmittance - weight)
                    g0, g1 = load_lanes(state, offset + _V0), load_lanes(state, offset + _V1)
                    g2, g3 = load_lanes(state, offset + _V2), load_lanes(state, offset + _V3)
                    d_v0, d_v1 = d_v0 + weight * g0, d_v1 + weight * g1
                    d_v2, d_v3 = d_v2 + weight * g2, d_v3 + weight * g3
                    gaussian_loss = weight * (
                        g0 * value[0] + g1 * value[1] + g2 * value[2] + g3 * value[3]
                    )
                    remaining_loss = load_lanes(state, offset + _AUXILIARY) - gaussian_loss
                    store_lanes(state, offset + _AUXILIARY, remaining_loss)
                    d_log_alpha = select_lanes(
                        alpha < MAX_ALPHA, gaussian_loss - remaining_loss * (alpha / (1 - alpha)), 0
                    )
                    weighted_dx, weighted_dy = d_log_alpha * dx, d_log_alpha * dy
                    m, m_x, m_y = m + d_log_alpha, m_x + weighted_dx, m_y + weighted_dy
                    m_xx, m_xy, m_yy = (
                        m_xx + weighted_dx * dx,
                        m_xy + weighted_dx * dy,
                        m_yy + weighted_dy * dy,
                    )
            if has_contributed:
                j, sum_x, sum_y = np.uintp(k), sum_lanes(m_x), sum_lanes(m_y)
                has_partial[j] = True
                partials[j, X] = conic[0] * sum_x + conic[1] * sum_y
                partials[j, Y] = conic[1] * sum_x + conic[2] * sum_y
                partials[j, A], partials[j, B] = -_HALF * sum_lanes(m_xx), -sum_lanes(m_xy)
                partials[j, C], partials[j, LOG_OPACITY] = -_HALF * sum_lanes(m_yy), sum_lanes(m)
                partials[j, 6], partials[j, 7] = sum_lanes(d_v0), sum_lanes(d_v1)
                partials[j, 8], partials[j, 9] = sum_lanes(d_v2), sum_lanes(d_v3)


@compile_kernel
def sum_partial_gradients(
    keys: np.ndarray,
    partials: np.ndarray,
    has_partial: np.ndarray,
    d_footprints: np.ndarray,
    d_values: np.ndarray,
) -> None:
    """Sum `partials` per Gaussian into `d_footprints` and `d_values`.

    The sum is in the order of `keys`, so that the thread count cannot affect the result.
    """
    for k in range(len(keys)):
        if has_partial[k]:
            i = get_gaussian_index(keys[k])
            for column in range(6):
                d_footprints[i, column] += partials[k, column]
            for channel in range(d_values.shape[1]):
                d_values[i, channel] += partials[k, 6 + channel]
