"""The disk cache of expensive stages, with one directory per source (usually a capture)."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..runtime import Runtime
from ..scene.views import compute_digest
from .array_file import FORMAT_VERSION, Arrays, read_arrays, write_arrays
from .atomic_write import open_staging_directory
from .code_revision import compute_revision
from .file_digest import compute_file_digest

SOURCE_PREFIX, SOURCE_NAME_FILE = "source-", "name.txt"
SOURCE_ID_LENGTH = 12  # hex digits: short enough to type, and it only groups entries
_CHECKSUMS_FILE = ".checksums.json"


class CacheSource(Protocol):
    """The origin of a cache entry, recorded so that a person's data can be listed and deleted."""

    @property
    def name(self) -> str: ...

    @property
    def source_digest(self) -> str: ...


@dataclass(frozen=True)
class NamedSource:
    name: str
    source_digest: str


@dataclass(frozen=True, eq=False)
class CacheKey:
    stage: str
    module_file: str  # `__file__` of the module that computes the stage
    source: CacheSource
    inputs: tuple[object, ...]  # all other values that determine the result, model digests included

    def get_path(self, runtime: Runtime, suffix: str = ".npz") -> Path:
        """Return the entry's path, which depends on the stage's code revision and `inputs`."""
        digest = compute_digest(compute_revision(self.module_file), *self.inputs)
        source_directory = SOURCE_PREFIX + self.source.source_digest[:SOURCE_ID_LENGTH]
        name = f"{self.stage}-v{FORMAT_VERSION}-{digest}{suffix}"
        return runtime.cache_directory / source_directory / name


def load_or_compute(key: CacheKey, compute: Callable[[], Arrays], runtime: Runtime) -> Arrays:
    """Return the cached arrays for `key`. On a miss, call `compute` and cache its result."""
    if (arrays := read_entry(key, runtime)) is None:
        write_entry(key, arrays := compute(), runtime)
    return arrays


def read_entry(key: CacheKey, runtime: Runtime) -> Arrays | None:
    """Return the cached arrays for `key`, or None if the entry is absent or corrupt."""
    if (arrays := read_arrays(path := key.get_path(runtime))) is None and path.exists():
        _notify_damaged(key, runtime)
    return arrays


def write_entry(key: CacheKey, arrays: Arrays, runtime: Runtime) -> None:
    """Cache `arrays` under `key`. A failure is only a notice, since the job can still finish."""
    path = key.get_path(runtime)
    try:
        with open_staging_directory(path.parent) as staging:
            _write_source_name(key.source, staging)
            write_arrays(staging / path.name, arrays)
            (staging / path.name).replace(path)
    except OSError as error:
        runtime.notify(f"The {key.stage} result could not be cached. {error}")


def load_or_compute_directory(
    key: CacheKey, write_files: Callable[[Path], None], runtime: Runtime
) -> Path:
    """Return the cached directory for `key`. On a miss, `write_files` fills an empty directory."""
    directory = key.get_path(runtime, suffix="")
    if directory.exists():
        if _is_intact(directory):
            return directory
        _notify_damaged(key, runtime)
        shutil.rmtree(directory)
    with open_staging_directory(directory.parent) as staging:
        (entry := staging / "entry").mkdir()
        write_files(entry)
        _write_source_name(key.source, staging)
        paths = filter(Path.is_file, entry.rglob("*"))
        checksums = {
            path.relative_to(entry).as_posix(): compute_file_digest(path) for path in paths
        }
        (entry / _CHECKSUMS_FILE).write_text(json.dumps(checksums), encoding="utf-8")
        if not directory.exists():  # another run may have finished first
            entry.rename(directory)
    return directory


def _is_intact(directory: Path) -> bool:
    with suppress(OSError, ValueError, AttributeError):
        checksums = json.loads((directory / _CHECKSUMS_FILE).read_bytes())
        return all(
            compute_file_digest(directory / name) == digest for name, digest in checksums.items()
        )
    return False


def _write_source_name(source: CacheSource, staging: Path) -> None:
    (staging / SOURCE_NAME_FILE).write_text(source.name, encoding="utf-8", errors="replace")
    (staging / SOURCE_NAME_FILE).replace(staging.parent / SOURCE_NAME_FILE)


def _notify_damaged(key: CacheKey, runtime: Runtime) -> None:
    runtime.notify(f"The cached {key.stage} result is damaged, so it is being recomputed.")
