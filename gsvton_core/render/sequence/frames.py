"""Renders the frames of a sequence ahead of their consumer, one frame per thread."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from ...imaging.resample import to_uint8
from ...scene.camera import Camera
from ...scene.splat import Splat
from ..cpu.jit import get_thread_count
from ..cpu.simd import LANE_COUNT
from .blocks import STATE_SIZE, blend_blocks, resolve_blocks
from .packets import BLOCK_SIZE, BOX_SIZE, RECORD_SIZE, pack_splat, project_packets

_MAX_WORKING_BYTES = 10**9  # of all threads; large frames and splats get fewer threads
_BYTES_PER_PIXEL, _BYTES_PER_GAUSSIAN = 22, 52  # of one thread, with its queued frames
_QUEUED_FRAMES_PER_THREAD = 2  # keeps a thread busy while the consumer is


def iter_frames(
    splat: Splat, cameras: Sequence[Camera], background: tuple[float, float, float]
) -> Iterator[np.ndarray]:
    """Yield `splat` from each of `cameras` over `background`, as uint8 RGB (H, W, 3)."""
    packets = pack_splat(splat)
    pixel_count = max((camera.width * camera.height for camera in cameras), default=1)
    thread_bytes = _BYTES_PER_PIXEL * pixel_count + _BYTES_PER_GAUSSIAN * len(splat)
    thread_count = max(1, min(get_thread_count(), _MAX_WORKING_BYTES // thread_bytes))
    executor = ThreadPoolExecutor(thread_count, thread_name_prefix="gsvton-frames")
    futures: deque[Future[np.ndarray]] = deque()
    try:
        for camera in cameras:
            futures.append(executor.submit(_render_frame, packets, camera, background))
            if len(futures) > _QUEUED_FRAMES_PER_THREAD * thread_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _render_frame(
    packets: np.ndarray, camera: Camera, background: tuple[float, float, float]
) -> np.ndarray:
    capacity = len(packets) * LANE_COUNT
    records = np.empty((capacity, RECORD_SIZE), np.float32)
    boxes, keys = np.empty((capacity, BOX_SIZE), np.uint16), np.empty(capacity, np.uint64)
    parameters, position = tuple(camera.parameter_vector.tolist()), tuple(camera.position.tolist())
    keys = keys[: project_packets(parameters, position, packets, records, boxes, keys)]
    keys.sort()
    grid_shape = -(-camera.height // BLOCK_SIZE), -(-camera.width // BLOCK_SIZE)
    state = np.zeros((*grid_shape, STATE_SIZE), np.float32)
    statuses = np.zeros(grid_shape, np.uint8)
    blend_blocks(keys, records, boxes, state, statuses)
    background_row = np.tile(to_uint8(np.array(background)), (camera.width, 1))
    image = np.tile(background_row, (camera.height, 1, 1))
    resolve_blocks(state, statuses, tuple(map(float, background)), image)
    return image
