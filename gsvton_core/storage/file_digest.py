"""The content digest of a file."""

import hashlib
from pathlib import Path


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of the content of `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
