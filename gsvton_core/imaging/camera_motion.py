"""Frame selection and camera motion tests on greyscale video thumbnails (0 to 255)."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

THUMBNAIL_SIDE = 480  # pixels

# Motion is measured on subsampled, box-filtered frames, which suppresses noise. In pixels.
_MOTION_STRIDE, _MOTION_BLUR_SIZE = 4, 5
_NOISE_LEVEL = 1.0  # grey levels by which the frames of a static camera differ
_MAX_NOISE_FRACTION = 0.5  # of the mean frame difference, so that slow motion is not all noise
_BASELINE_MOTION_FRACTION = 0.05  # of the mean motion, added per frame so that pauses count too

_MIN_EDGE_GRADIENT = 24  # grey levels across a 3 x 3 neighbourhood
_MAX_STATIC_DIFFERENCE = 10  # grey levels from a pixel's temporal median
_MIN_STATIC_FRAME_FRACTION = 0.9  # of the frames, in which a static pixel is near its median
_STATIC_KERNEL_SIZE = 5  # pixels; the whole neighbourhood must be static
# A static camera has static edges in more than these fractions of the edge pixels and all pixels.
_MIN_STATIC_EDGE_FRACTION, _MIN_STATIC_IMAGE_FRACTION = 0.25, 0.003

_DESCRIPTOR_BLUR_SIZE, _DESCRIPTOR_SIDE = 20, 24  # pixels; a descriptor is a tiny blurred frame
_DESCRIPTOR_RAMP = 1e-3  # grey levels per element; gives a uniform frame a non-zero variance
_SEQUENTIAL_OFFSETS = 1, 2, 3, 5, 8  # frames; these neighbours are always matched
_MIN_LOOP_CLOSURE_OFFSET = 8  # frames, exclusive; nearer ones are sequential neighbours
_LOOP_CLOSURES_PER_FRAME = 2


def select_keyframes(thumbnails: Iterable[np.ndarray], count: int) -> list[int]:
    """Return the indices of at most `count` of `thumbnails`: the sharpest of each segment.

    Segments contain equal amounts of motion, so a pause contributes few keyframes.
    """
    sharpness, differences, previous = [], [], None
    for thumbnail in thumbnails:
        grey = thumbnail.astype(np.float32)
        sharpness.append(np.square(np.diff(grey, 2, 0)).mean() + np.square(np.diff(grey, 2)).mean())
        coarse = ndimage.uniform_filter(grey[::_MOTION_STRIDE, ::_MOTION_STRIDE], _MOTION_BLUR_SIZE)
        is_comparable = previous is not None and previous.shape == coarse.shape
        differences.append(np.abs(coarse - previous).mean() if is_comparable else 0)
        previous = coarse
    if len(differences) <= count:
        return list(range(len(differences)))
    motion = np.maximum(
        np.subtract(differences, min(_NOISE_LEVEL, _MAX_NOISE_FRACTION * np.mean(differences))), 0
    )
    cumulative_motion = np.cumsum(motion + _BASELINE_MOTION_FRACTION * motion.mean() + 1e-6)
    segment_ids = (
        (cumulative_motion / cumulative_motion[-1] * count).astype(int).clip(max=count - 1)
    )
    segments = (np.flatnonzero(segment_ids == segment_id) for segment_id in np.unique(segment_ids))
    return [int(indices[np.take(sharpness, indices).argmax()]) for indices in segments]


def is_camera_static(thumbnails: Sequence[np.ndarray]) -> bool:
    """Return whether many edges are static across `thumbnails`, as with a camera on a tripod."""
    if len({thumbnail.shape for thumbnail in thumbnails}) > 1:
        return False
    frames = np.array(thumbnails, np.float32)
    median = np.median(frames, axis=0)
    is_edge = ndimage.morphological_gradient(frames[len(frames) // 2], 3) > _MIN_EDGE_GRADIENT
    is_static = ndimage.minimum_filter(
        (np.abs(frames - median) < _MAX_STATIC_DIFFERENCE).mean(0) > _MIN_STATIC_FRAME_FRACTION,
        _STATIC_KERNEL_SIZE,
    )
    return bool(
        (is_edge & is_static).sum()
        > max(_MIN_STATIC_EDGE_FRACTION * is_edge.sum(), _MIN_STATIC_IMAGE_FRACTION * median.size)
    )


def select_match_pairs(thumbnails: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Return sorted index pairs (i < j) of `thumbnails` for feature matching.

    The pairs are sequential neighbours, and distant but correlated frames that close a camera loop.
    """
    descriptors = np.array(
        [
            ndimage.zoom(
                ndimage.uniform_filter(thumbnail, _DESCRIPTOR_BLUR_SIZE),
                np.divide(_DESCRIPTOR_SIDE, thumbnail.shape),
                order=1,
            ).ravel()
            for thumbnail in thumbnails
        ]
    )
    ramp = _DESCRIPTOR_RAMP * np.arange(_DESCRIPTOR_SIDE * _DESCRIPTOR_SIDE)
    correlations, frame_count = np.nan_to_num(np.corrcoef(descriptors + ramp)), len(descriptors)
    pairs = {
        (index, (index + offset) % frame_count)
        for index in range(frame_count)
        for offset in _SEQUENTIAL_OFFSETS
    }
    for index, row in enumerate(correlations):
        candidates = [
            candidate
            for candidate in np.argsort(-row).tolist()
            if abs(candidate - index) > _MIN_LOOP_CLOSURE_OFFSET
        ]
        pairs |= {(index, candidate) for candidate in candidates[:_LOOP_CLOSURES_PER_FRAME]}
    return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})
