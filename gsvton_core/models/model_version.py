"""Computes a cheap version digest of a multi-gigabyte model, for reports and cache keys."""

import zlib
from pathlib import Path

from ..scene.views import compute_digest
from .hub import list_model_files
from .repository import Repository

_SAMPLE_BYTES = 1 << 20  # from each end of a file; reading every byte would take minutes


def compute_model_version(repository: Repository, directory: Path) -> str:
    """Return a digest of the size and both ends of each file of `repository` in `directory`.

    The digest does not depend on the file paths.
    """
    samples = []
    for path in list_model_files(repository, directory):
        size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(_SAMPLE_BYTES)
            file.seek(max(size - _SAMPLE_BYTES, 0))
            samples.append((size, zlib.crc32(head + file.read())))
    return compute_digest(samples)
