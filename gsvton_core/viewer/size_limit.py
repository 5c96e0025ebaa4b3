"""Encodes a splat within a byte limit, by reducing the room first and the head never."""

import numpy as np

from ..optimize.simplify import iter_simplified_splats
from ..runtime import Runtime
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from .splat_codec import COARSE_POSITION_STEP, compute_encoding_order, encode_splat

_HEAD_RADIUS = 0.16  # metres from the midpoint of the ears; includes the chin and the crown
_MIN_ROOM_DISTANCE = 0.3  # metres from the skeleton; beyond a flared skirt
_MIN_PART_COUNTS = 20_000, 10_000  # Gaussians that remain of the room, and of the body
_COUNT_MARGIN = 0.93  # of the estimated count, since merged Gaussians compress less well


def encode_within_limit(
    splat: Splat, max_bytes: int, skeleton: Skeleton, runtime: Runtime
) -> bytes:
    """Return the chunk of `splat`, reduced to `max_bytes` unless the head alone prevents that.

    A reduction coarsens positions. Then it drops view-dependent colour and merges Gaussians.
    """
    chunk = encode_splat(splat.select(compute_encoding_order(splat)))
    if len(chunk) <= max_bytes:
        return chunk
    positions = splat.positions.numpy()
    is_head = np.linalg.norm(positions - skeleton.get_midpoint("EAR"), axis=1) < _HEAD_RADIUS
    is_room = ~is_head & (skeleton.find_nearest_parts(positions)[1] > _MIN_ROOM_DISTANCE)
    parts = [splat.select(mask) for mask in (is_room, ~is_room & ~is_head, is_head)]
    for index, min_count in enumerate(_MIN_PART_COUNTS):
        parts[index] = parts[index].with_degree(0)
        while len(chunk := _encode_parts(*parts)) > max_bytes and len(parts[index]) > min_count:
            kept_fraction = 1 - (len(chunk) - max_bytes) / len(_encode_parts(parts[index]))
            count = max(int(_COUNT_MARGIN * kept_fraction * len(parts[index])), min_count)
            initial_count = len(parts[index])
            for part in iter_simplified_splats(parts[index], count):
                parts[index] = part
                runtime.report_progress(
                    "Merging Gaussians", initial_count - len(part), initial_count - count
                )
        if len(chunk) <= max_bytes:
            break
    return chunk


def _encode_parts(*parts: Splat) -> bytes:
    return encode_splat(
        Splat.concatenate(*(part.select(compute_encoding_order(part)) for part in parts)),
        COARSE_POSITION_STEP,
    )
