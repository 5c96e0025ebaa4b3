"""Finds a weights file in the model directories or the hub cache, and downloads it on first use."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ..errors import TryOnError
from ..runtime import Runtime
from ..storage.atomic_write import write_atomically
from ..storage.file_digest import compute_file_digest
from .hub_cache import get_cached_path
from .hub_client import (
    BYTES_PER_MEGABYTE,
    RemoteFile,
    TransferError,
    download_hub_files,
    download_to_path,
)
from .weights import HubFile, Weights


def find_weights(weights: Weights, directories: Sequence[Path]) -> Path | None:
    """Return the path of a local copy of `weights`, or None.

    `directories` are searched before the hub cache.
    """
    paths = [directory / weights.path for directory in directories]
    if isinstance(weights.source, HubFile):
        paths.append(get_cached_path(weights.source))
    return next(filter(Path.is_file, paths), None)


def get_weights_digest(weights: Weights, directories: Sequence[Path]) -> str:
    """Return the SHA-256 of the local copy of `weights`, or `weights.sha256` if there is none."""
    path = find_weights(weights, directories)
    # The hub cache is searched only at the pinned commit, so that file need not be read.
    if path is None or path == find_weights(weights, ()):
        return weights.sha256
    status = path.stat()
    return _hash_file(path, status.st_size, status.st_mtime_ns)


@cache
def _hash_file(path: Path, size: int, mtime_ns: int) -> str:
    """Return the SHA-256 of `path`. `size` and `mtime_ns` only invalidate the memoised result."""
    return compute_file_digest(path)


def obtain_weights(weights: Weights, runtime: Runtime, directories: Sequence[Path] = ()) -> Path:
    """Return the local path of `weights`, downloading only if `find_weights` finds no copy."""
    directories = directories or runtime.model_directories
    if local_path := find_weights(weights, directories):
        return local_path
    source, target = weights.source, directories[0] / weights.path
    file = RemoteFile(round(weights.megabytes * BYTES_PER_MEGABYTE), weights.sha256)
    try:
        if isinstance(source, HubFile) and not source.tensor_prefix:
            download_hub_files(source.hub_id, source.revision, {source.filename: file}, runtime)
            return get_cached_path(source)
        with write_atomically(target) as temp_path:
            download_to_path(source, file, temp_path, weights.path, runtime)
        return target
    except TransferError as error:
        alternative = f" ({weights.other_source})" if weights.other_source else ""
        raise TryOnError(
            f"{weights.path} is missing and could not be downloaded ({error}). "
            f"Save {weights.url} as {target}{alternative}."
        ) from error
