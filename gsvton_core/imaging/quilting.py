"""Fills part of a texture with blocks copied from elsewhere (Efros and Freeman, 2001)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

_CELLS_PER_BLOCK = 12  # along each side; matching and masks work on this grid
_OVERLAP_CELLS = 3
_CANDIDATE_COUNT = 48  # source blocks compared for each target, besides its neighbours' offsets
_ROW_OFFSET_COST = 8e-3  # squared colour distance, per block of vertical offset
_MIN_SOURCE_COUNT = 4  # block positions; with fewer, smaller blocks are used


def quilt_texture(
    image: np.ndarray,
    is_known: np.ndarray,
    is_source: np.ndarray,
    block_size: float,
) -> np.ndarray:
    """Return `image` (H, W, C) with the pixels outside `is_known` filled from `is_source`.

    Blocks are about `block_size` pixels wide, are never mirrored, and come from the same rows if
    possible, so that stripes and borders continue. Without a source, `image` is returned.

    Blocks are cross-faded, which suits a weave.
    """
    cell_size = max(1, round(block_size / _CELLS_PER_BLOCK))
    block_size = cell_size * _CELLS_PER_BLOCK
    height, width = is_known.shape
    padding = [(0, max(-side % cell_size, block_size - side)) for side in (height, width)]

    def reduce_mask(mask: np.ndarray) -> np.ndarray:
        padded = np.pad(mask, padding, "edge")
        return padded.reshape(-1, cell_size, padded.shape[1] // cell_size, cell_size).all((1, 3))

    origin = -(_CELLS_PER_BLOCK // 2)  # indexes each block by its top left cell
    is_block = ndimage.minimum_filter(
        reduce_mask(is_source), _CELLS_PER_BLOCK, mode="constant", origin=origin
    )
    if len(sources := np.argwhere(is_block)) < _MIN_SOURCE_COUNT:
        if cell_size == 1:
            return image
        return quilt_texture(image, is_known, is_source, block_size / 2)

    original = np.pad(image, [*padding, (0, 0)], "edge")
    result, is_filled = original.copy(), reduce_mask(is_known)
    is_fixed = np.pad(is_known, padding, "edge")
    centres = slice(cell_size // 2, None, cell_size)
    windows = sliding_window_view(
        np.ascontiguousarray(original[centres, centres]), (_CELLS_PER_BLOCK,) * 2, (0, 1)
    )
    distances = np.abs(np.arange(block_size) + 0.5 - block_size / 2)
    ramp = ((block_size / 2 - distances) / (_OVERLAP_CELLS * cell_size)).clip(0, 1)
    feather = np.outer(ramp, ramp).astype(np.float32)
    is_written = is_fixed.copy()
    rng, offsets = np.random.default_rng(0), np.zeros((1, 2), int)
    targets, nearby_by_row = _list_targets(is_filled), {}
    for row in np.unique(targets[:, 0]):
        row_offsets = np.abs(sources[:, 0] - row)
        nearby_by_row[row] = sources[row_offsets == row_offsets.min()]
    for target in targets:
        cells = tuple(slice(start, start + _CELLS_PER_BLOCK) for start in target)
        nearby = nearby_by_row[target[0]]
        # Repeating a recent offset continues the block that it came from.
        continued = (target + offsets[-_CANDIDATE_COUNT:]).clip(0, np.array(is_block.shape) - 1)
        candidates = np.vstack(
            [
                *(
                    pool[rng.integers(len(pool), size=_CANDIDATE_COUNT)]
                    for pool in (nearby, sources)
                ),
                continued[is_block[tuple(continued.T)]],
            ]
        )
        context = is_filled[cells]
        errors = (
            windows[tuple(candidates.T)][..., context] - result[centres, centres][cells][context].T
        )
        costs = np.square(errors).sum((1, 2)) / max(context.sum(), 1)
        costs += _ROW_OFFSET_COST * np.abs(candidates[:, 0] - target[0]) / _CELLS_PER_BLOCK
        best = candidates[costs.argmin()]
        offsets = np.vstack([offsets, best - target])
        source_box, box = (
            tuple(slice(start, start + block_size) for start in corner * cell_size)
            for corner in (best, target)
        )
        differences = original[source_box] - result[box]
        alpha = np.where(is_written[box], feather * ~is_fixed[box], np.float32(1))
        result[box] += alpha[..., None] * differences
        is_filled[cells] = is_written[box] = True
    return result[:height, :width]


def _list_targets(is_filled: np.ndarray) -> np.ndarray:
    """Return the top left cells (N, 2) of the blocks to fill, those with most context first."""
    step = _CELLS_PER_BLOCK - _OVERLAP_CELLS
    rows, columns = (
        np.unique(np.arange(0, side, step).clip(max=side - _CELLS_PER_BLOCK))
        for side in is_filled.shape
    )
    targets = np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2)
    distances = sliding_window_view(
        ndimage.distance_transform_cdt(~is_filled), (_CELLS_PER_BLOCK,) * 2
    )[tuple(targets.T)].mean((1, 2))
    order = distances.argsort(stable=True)
    return targets[order[distances[order] != 0]]
