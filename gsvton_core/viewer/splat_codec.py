"""The page's lossy splat encoding, which splat_codec.js decodes.

A chunk is a zlib stream: a uint32 length, a JSON header, and then each column's byte planes. A
column holds the zigzag-coded differences, of order 0 to 2, of one quantised attribute. A drape's
Gaussians lie on a grid, so this needs fewer bytes than SOG or SPZ.
"""

import json
import struct
import zlib

import numpy as np

from ..io.splat.stored_splat import compute_spatial_order
from ..scene.harmonics import CONSTANT_BASIS
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat

MAX_DEGREE = 1  # of harmonics; that of a fit
# Quantisation steps. The coarse position step reorders a print's overlapping Gaussians, which
# makes its edges slightly ragged at full zoom.
FINE_POSITION_STEP, COARSE_POSITION_STEP = 2**-15, 2**-13  # metres
_LOG_SCALE_STEP = 1 / 12
_ROTATION_STEP = 1 / 128  # of modified Rodrigues parameters; at most 1.8 degrees
_OPACITY_STEP = 1 / 100
_COLOUR_STEP = 1 / 200
_HARMONICS_STEP = 1 / 32
_MIN_SCALE = 1e-5  # metres; anything thinner looks the same
_MAX_CODE = 2**28  # keeps a zigzag-coded second difference within 32 bits
_MAX_DIFFERENCE_ORDER = 2
_SAMPLE_COUNT = 4096  # values from which a column's entropy is estimated
_RGB_TO_YCOCG = np.array([[1, 2, 1], [2, 0, -2], [-1, 2, -1]], np.float32) / 4
_LEAF_SIZE = 2  # Gaussians per k-d tree leaf, within which the order is arbitrary
_MAX_GRID_STEP = 2.0  # in a Gaussian's largest scale; a grid's spacing is about 1.5


def compute_encoding_order(splat: Splat) -> np.ndarray:
    """Return the indices of `splat` in an order that compresses well.

    The order is kept if most Gaussians overlap their predecessor, as in the rows of a grid.
    """
    steps = np.linalg.norm(np.diff(splat.positions.numpy(), axis=0), axis=1)
    overlap_count = (steps < _MAX_GRID_STEP * splat.scales[1:].amax(1).numpy()).sum()
    if 2 * overlap_count >= len(steps):
        return np.arange(len(splat))
    return compute_spatial_order(splat, _LEAF_SIZE)


def encode_splat(splat: Splat, position_step: float = FINE_POSITION_STEP) -> bytes:
    """Return the chunk of `splat`, in its own order, with harmonics up to `MAX_DEGREE`."""
    columns, planes = [], []
    for values, step in _list_attributes(splat, position_step):
        for codes in np.rint(values.T / step).clip(-_MAX_CODE, _MAX_CODE).astype(np.int32, "C"):
            order, residuals = _compute_residuals(codes)
            zigzag = ((residuals << 1) ^ (residuals >> 31)).astype("<u4")
            plane_count = (int(zigzag.max(initial=0)).bit_length() + 7) // 8
            columns.append({"step": step, "order": order, "planeCount": plane_count})
            planes += [zigzag.view(np.uint8)[index::4].tobytes() for index in range(plane_count)]
    header = json.dumps({"count": len(splat), "columns": columns}).encode()
    # Residuals repeat only in runs. Each flush starts a Huffman table for the next plane.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    blocks = [
        compressor.compress(block) + compressor.flush(zlib.Z_SYNC_FLUSH)
        for block in (struct.pack("<I", len(header)) + header, *planes)
    ]
    return b"".join(blocks) + compressor.flush()


def _list_attributes(splat: Splat, position_step: float) -> list[tuple[np.ndarray, float]]:
    """Return each attribute (N, C) of `splat` with its step, in the order of a chunk's columns."""
    wxyz = normalize_vectors(splat.wxyz.numpy())
    wxyz = np.where(wxyz[:, :1] < 0, -wxyz, wxyz)
    base, *directional = splat.harmonics.numpy()[:, : (MAX_DEGREE + 1) ** 2].swapaxes(0, 1)
    has_directional = any(coefficients.any() for coefficients in directional)
    return [
        (splat.positions.numpy(), position_step),
        (np.log(splat.scales.numpy().clip(_MIN_SCALE)), _LOG_SCALE_STEP),
        (wxyz[:, 1:] / (1 + wxyz[:, :1]), _ROTATION_STEP),
        (splat.opacities.numpy()[:, None], _OPACITY_STEP),
        ((base * CONSTANT_BASIS + 0.5) @ _RGB_TO_YCOCG.T, _COLOUR_STEP),
        *((values @ _RGB_TO_YCOCG.T, _HARMONICS_STEP) for values in directional if has_directional),
    ]


def _compute_residuals(codes: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the order of the differences of `codes` with the least entropy, and those values."""
    candidates = [codes]
    for _ in range(_MAX_DIFFERENCE_ORDER):
        candidates.append(np.diff(candidates[-1], prepend=np.int32(0)))
    order = int(np.argmin([_estimate_entropy(values) for values in candidates]))
    return order, candidates[order]


def _estimate_entropy(values: np.ndarray) -> float:
    counts = np.unique_counts(values[:: 1 + len(values) // _SAMPLE_COUNT]).counts
    frequencies = counts / counts.sum()
    return float(-frequencies @ np.log2(frequencies))
