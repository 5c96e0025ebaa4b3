"""Bins Gaussians into the image tiles that they overlap, sorted by increasing depth."""

from dataclasses import dataclass

import numpy as np

from .jit import compile_inline, compile_kernel, get_thread_count, run_jobs, split_row_ranges
from .projection import RADIUS_X, RADIUS_Y, X, Y

TILE_SIZE = 32  # pixels per side
_BATCHES_PER_THREAD = 6  # several, to balance the load
_INDEX_MASK = np.uint64(0xFFFFFFFF)


@dataclass(frozen=True, eq=False)
class TileLists:
    keys: np.ndarray  # uint64: depth in the high 32 bits, Gaussian index in the low 32
    starts: np.ndarray  # the keys of tile t are keys[starts[t] : starts[t + 1]]
    batches: list[np.ndarray]  # tile indices, partitioned into jobs with similar key counts


@compile_inline
def get_gaussian_index(key: int) -> np.uint64:
    return key & _INDEX_MASK


@compile_inline
def compute_pixel_range(centre: float, radius: float, size: int) -> tuple[int, int]:
    """Return the first and last of `size` pixels centred within `radius` of `centre`.

    If there is no such pixel, the first index exceeds the last.
    """
    low = min(max(centre - radius + np.float32(0.5), np.float32(0)), np.float32(size))
    high = max(min(centre + radius + np.float32(0.5), np.float32(size)), np.float32(0))
    return int(low), int(high) - 1


@compile_kernel
def _scatter_keys(
    start: int,
    stop: int,
    footprints: np.ndarray,
    depth_bits: np.ndarray,
    width: int,
    height: int,
    cursors: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Increment `cursors` for each tile that rows `start:stop` of `footprints` overlap.

    Unless `keys` is empty, first write the Gaussian's key to `keys` at the tile's cursor.
    """
    tiles_per_row = (width + TILE_SIZE - 1) // TILE_SIZE
    for i in range(np.uintp(start), np.uintp(stop)):
        if footprints[i, RADIUS_X] == 0:
            continue
        left, right = compute_pixel_range(footprints[i, X], footprints[i, RADIUS_X], width)
        top, bottom = compute_pixel_range(footprints[i, Y], footprints[i, RADIUS_Y], height)
        # Positive floats have the same order as their bit patterns.
        key = np.uint64(depth_bits[i]) << np.uint64(32) | np.uint64(i)
        for row in range(top // TILE_SIZE, bottom // TILE_SIZE + 1):
            for column in range(left // TILE_SIZE, right // TILE_SIZE + 1):
                tile = np.uintp(row * tiles_per_row + column)
                if len(keys):
                    keys[np.uintp(cursors[tile])] = key
                cursors[tile] += 1


def sort_into_tiles(
    footprints: np.ndarray, depths: np.ndarray, width: int, height: int
) -> TileLists:
    """Return each tile's depth-sorted keys, for float32 `footprints` (N, 8) and `depths` (N,)."""
    tile_count = -(-width // TILE_SIZE) * -(-height // TILE_SIZE)
    row_ranges = split_row_ranges(len(depths))
    inputs = footprints, depths.view(np.uint32), width, height

    def scatter_all_keys(cursors: np.ndarray, keys: np.ndarray) -> None:
        run_jobs(
            lambda index: _scatter_keys(*row_ranges[index], *inputs, cursors[index], keys),
            range(len(row_ranges)),
        )

    counts = np.zeros((len(row_ranges), tile_count), np.int64)
    scatter_all_keys(counts, np.empty(0, np.uint64))
    lengths = counts.sum(0)
    starts = np.concatenate([[0], lengths.cumsum()])
    keys = np.empty(starts[-1], np.uint64)
    scatter_all_keys(starts[:-1] + counts.cumsum(0) - counts, keys)

    longest_first = np.argsort(-lengths, kind="stable")
    job_count = min(tile_count, _BATCHES_PER_THREAD * get_thread_count())
    batches = [longest_first[job_index::job_count].copy() for job_index in range(job_count)]

    def sort_batch(batch: np.ndarray) -> None:
        # NumPy's sort is vectorised and releases the GIL; Numba's is several times slower.
        for tile in batch[lengths[batch] > 1]:
            keys[starts[tile] : starts[tile + 1]].sort()

    run_jobs(sort_batch, batches)
    return TileLists(keys, starts, batches)
