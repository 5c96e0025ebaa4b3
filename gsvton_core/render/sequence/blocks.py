"""Composites depth-sorted Gaussians into the 4 x 4 pixel blocks of a whole frame.

Opaque blocks are skipped, which omits about two thirds of the work for a person.
"""

import numpy as np

from ..conventions import MAX_ALPHA
from ..cpu.jit import compile_inline, compile_kernel
from ..cpu.projection import LOG_MIN_ALPHA, Vector
from ..cpu.simd import (
    LANE_COUNT,
    LOG2_E,
    Lanes,
    exp2,
    has_true_lane,
    load_lanes,
    prefetch_element,
    select_lanes,
    store_lanes,
)
from ..cpu.tiles import get_gaussian_index
from .packets import (
    BLOCK_SIZE,
    BLUE,
    BOTTOM,
    BOX_SIZE,
    GREEN,
    LEFT,
    LOG2_OPACITY,
    RECORD_SIZE,
    RED,
    RIGHT,
    TOP,
    A,
    B,
    C,
    X,
    Y,
)

# A block's state is four vectors of 16 lanes: premultiplied red, green and blue, and alpha.
_RED, _GREEN, _BLUE, _ALPHA = range(0, 4 * LANE_COUNT, LANE_COUNT)
STATE_SIZE = 4 * LANE_COUNT
_EMPTY, _TRANSLUCENT, _OPAQUE = range(3)  # the status of a block
_OPAQUE_ALPHA = 1 - 1 / 256  # the Gaussians behind it add less than one 8-bit level
_LANE_Y, _LANE_X = np.indices((BLOCK_SIZE, BLOCK_SIZE), np.float32).reshape(2, -1) + 0.5
_PREFETCH_DISTANCE = 12  # keys; hides the latency of reading Gaussians in depth order


@compile_inline
def _accumulate_lanes(state: np.ndarray, offset: int, increment: Lanes) -> None:
    store_lanes(state, offset, load_lanes(state, offset) + increment)


@compile_kernel
def blend_blocks(
    keys: np.ndarray,
    records: np.ndarray,
    boxes: np.ndarray,
    state: np.ndarray,
    statuses: np.ndarray,
) -> None:
    """Composite the sorted `keys` into `state` (rows, columns, 64) and `statuses`, both zeroed."""
    lane_x, lane_y = load_lanes(_LANE_X, 0), load_lanes(_LANE_Y, 0)
    for k in range(len(keys)):
        prefetch_key = keys[np.uintp(min(k + _PREFETCH_DISTANCE, len(keys) - 1))]
        prefetch_index = np.intp(get_gaussian_index(prefetch_key))
        prefetch_element(boxes, prefetch_index * BOX_SIZE)
        prefetch_element(records, prefetch_index * RECORD_SIZE)
        prefetch_element(records, prefetch_index * RECORD_SIZE + BLUE)
        i = get_gaussian_index(keys[k])
        left, right = np.intp(boxes[i, LEFT]), np.intp(boxes[i, RIGHT])
        for row in range(np.intp(boxes[i, TOP]), np.intp(boxes[i, BOTTOM])):
            dy = lane_y + (np.float32(row * BLOCK_SIZE) - records[i, Y])
            row_term = records[i, LOG2_OPACITY] - records[i, C] * dy * dy
            cross_term = records[i, B] * dy
            for column in range(left, right):
                if statuses[np.uintp(row), np.uintp(column)] == _OPAQUE:
                    continue
                offset = (row * state.shape[1] + column) * STATE_SIZE
                dx = lane_x + (np.float32(column * BLOCK_SIZE) - records[i, X])
                log2_alpha = row_term - dx * (records[i, A] * dx + cross_term)
                is_active = log2_alpha > LOG_MIN_ALPHA * LOG2_E
                alpha = load_lanes(state, offset + _ALPHA)
                weight = select_lanes(is_active, min(exp2(log2_alpha), MAX_ALPHA), 0) * (1 - alpha)
                alpha += weight
                store_lanes(state, offset + _ALPHA, alpha)
                _accumulate_lanes(state, offset + _RED, weight * records[i, RED])
                _accumulate_lanes(state, offset + _GREEN, weight * records[i, GREEN])
                _accumulate_lanes(state, offset + _BLUE, weight * records[i, BLUE])
                statuses[np.uintp(row), np.uintp(column)] = (
                    _TRANSLUCENT if has_true_lane(alpha < _OPAQUE_ALPHA) else _OPAQUE
                )


@compile_kernel
def resolve_blocks(
    state: np.ndarray, statuses: np.ndarray, background: Vector, image: np.ndarray
) -> None:
    """Write the blocks that are not empty, over `background`, to the uint8 `image` (H, W, 3)."""
    levels = np.empty((3, LANE_COUNT), np.float32)
    for row in range(state.shape[0]):
        for column in range(state.shape[1]):
            if statuses[row, column] == _EMPTY:
                continue
            offset = (row * state.shape[1] + column) * STATE_SIZE
            transmittance = 1 - load_lanes(state, offset + _ALPHA)
            for channel in range(3):
                colour = load_lanes(state, offset + channel * LANE_COUNT)
                colour = min(max(colour + transmittance * background[channel], 0), 1)
                store_lanes(levels, channel * LANE_COUNT, colour * 255 + 0.5)
            top, left = row * BLOCK_SIZE, column * BLOCK_SIZE
            for y in range(min(BLOCK_SIZE, image.shape[0] - top)):
                for x in range(min(BLOCK_SIZE, image.shape[1] - left)):
                    for channel in range(3):
                        image[np.uintp(top + y), np.uintp(left + x), channel] = np.int32(
                            levels[channel, np.uintp(y * BLOCK_SIZE + x)]
                        )
