"""A dressed splat as its difference from the undressed subject, and the file that stores it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import TryOnError
from ..runtime import Runtime
from ..scene.splat import Splat
from ..scene.subject import Subject
from ..storage.array_file import read_arrays, write_arrays
from .size_limit import encode_within_limit

DELTA_NAME = "viewer_data.npz"
_MAX_ADDED_BYTES = 2_200_000  # leaves over a megabyte of a one-product page for the person
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-mixed bits


@dataclass(frozen=True, eq=False)
class SplatDelta:
    removed_mask: np.ndarray  # (N,) bool, over the undressed subject's Gaussians
    added_chunk: bytes  # from `encode_splat`


def compute_delta(subject: Subject, dressed: Splat, runtime: Runtime) -> SplatDelta:
    """Return the Gaussians that `dressed` removes from `subject`, and those that it adds.

    Only identical Gaussians match, so the result is correct for any edit in the upright frame.
    """
    subject_hashes, dressed_hashes = _hash_gaussians(subject.splat), _hash_gaussians(dressed)
    is_kept = _find_members(dressed_hashes, subject_hashes)
    return SplatDelta(
        ~_find_members(subject_hashes, dressed_hashes[is_kept]),
        encode_within_limit(dressed.select(~is_kept), _MAX_ADDED_BYTES, subject.skeleton, runtime),
    )


def write_delta(path: Path, subject: Subject, dressed: Splat, runtime: Runtime) -> None:
    """Write the difference of `dressed` from `subject` to the .npz file `path`, atomically."""
    delta = compute_delta(subject, dressed, runtime)
    arrays = {
        "subject_digest": np.array(subject.splat.digest),
        "removed_bits": np.packbits(delta.removed_mask),
        "added_chunk": np.frombuffer(delta.added_chunk, np.uint8),
    }
    write_arrays(path, arrays)


def read_delta(path: Path, subject: Subject) -> SplatDelta:
    """Return the delta at `path`. Raise `TryOnError` unless it was written for `subject`."""
    arrays = read_arrays(path)
    if arrays is None:
        raise TryOnError(f"{path.name} is missing or damaged")
    if str(arrays.get("subject_digest")) != subject.splat.digest:
        raise TryOnError(f"{path.name} belongs to another splat of the person")
    removed_mask = np.unpackbits(arrays["removed_bits"], count=len(subject.splat)).astype(bool)
    return SplatDelta(removed_mask, arrays["added_chunk"].tobytes())


def _find_members(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return `np.isin(values, candidates)`, which is several times slower for distinct hashes."""
    candidates = np.sort(candidates)
    if not len(candidates):
        return np.zeros(len(values), bool)
    return candidates.take(np.searchsorted(candidates, values), mode="clip") == values


def _hash_gaussians(splat: Splat) -> np.ndarray:
    """Return a uint64 hash (N,) of each Gaussian, which zero-padded harmonics do not change."""
    columns = [tensor[..., None].flatten(1).numpy() for tensor in splat.get_tensors().values()]
    words = np.hstack(columns).view(np.uint32)
    return np.einsum("nc,c->n", words, np.cumprod(np.full(words.shape[1], _HASH_MULTIPLIER)))
