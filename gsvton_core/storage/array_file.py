"""Named arrays in a versioned .npz file: cache entries and training state."""

from pathlib import Path

import numpy as np

from ..scene.views import compute_digest
from .atomic_write import write_atomically

FORMAT_VERSION = 1
type Arrays = dict[str, np.ndarray]


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Write `arrays` to `path` atomically, with a checksum and the format version."""
    checksum = _compute_checksum(arrays)
    with write_atomically(path) as temp_path:
        np.savez(
            temp_path,
            allow_pickle=False,
            checksum=checksum,
            format_version=FORMAT_VERSION,
            **arrays,
        )


def read_arrays(path: Path, requires_checksum: bool = True) -> Arrays | None:
    """Return the arrays in `path`, or None if the file is absent, corrupt or of another version.

    Files from release 0.1.0 have no checksum, and need `requires_checksum=False`.
    """
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file))
        if arrays.pop("format_version") != FORMAT_VERSION:
            return None
    except MemoryError:
        raise
    # zipfile, zlib and NumPy's header parser share no exception type.
    except Exception:
        return None
    if "checksum" not in arrays:
        return None if requires_checksum else arrays
    return arrays if arrays.pop("checksum") == _compute_checksum(arrays) else None


def _compute_checksum(arrays: Arrays) -> str:
    """Return a digest of `arrays` that, unlike the archive's CRCs, also detects a missing array."""
    return compute_digest(
        *(part for name in sorted(arrays) for part in (name, np.asarray(arrays[name])))
    )
