"""Atomic writes through temporary paths, and the file locks that protect those paths."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_TEMP_PREFIX = ".partial-"
# The second alternative is the name of a format version 1 staging directory.
TEMP_NAME_PATTERN = re.compile(rf"({re.escape(_TEMP_PREFIX)}(?:[0-9a-f]{{12}}|\w{{8}}))(\.\w+)?")
_NO_SPACE_ERRORS = errno.ENOSPC, errno.EDQUOT


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a hidden sibling path of `target` to write, which replaces `target` on success.

    The yielded path has the suffix of `target`.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    temp_path = target.with_name(_create_temp_name() + target.suffix)
    try:
        yield temp_path
        temp_path.replace(target)
    except OSError as error:
        # The system's message names the temporary file, or no file at all.
        advice = " Free some space on its disk." if error.errno in _NO_SPACE_ERRORS else ""
        raise OSError(
            f"{target.name} could not be written ({error.strerror or error}).{advice} "
            "No earlier file was changed."
        ) from error
    finally:
        temp_path.unlink(missing_ok=True)


@contextmanager
def open_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty hidden directory in `parent`, and delete that directory on exit.

    The caller renames the finished files, or the directory itself, to their final paths.
    """
    directory = parent / _create_temp_name()
    with create_provisional_directory(parent), hold_lock(parent / f"{directory.name}.lock"):
        directory.mkdir()
        remove_abandoned_temp_paths(parent)
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def create_provisional_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents. On exit, remove each created directory that is empty."""
    missing_paths = [path for path in (directory, *directory.parents) if not os.path.lexists(path)]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in missing_paths:
            with suppress(OSError):
                path.rmdir()


def remove_abandoned_temp_paths(directory: Path) -> None:
    """Delete the temporary paths in `directory` whose lock no live process holds."""
    for path in directory.glob(f"{_TEMP_PREFIX}*"):
        if match := TEMP_NAME_PATTERN.fullmatch(path.name):
            with suppress(OSError), hold_lock(directory / f"{match[1]}.lock"):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


@contextmanager
def hold_lock(lock_path: Path) -> Iterator[None]:
    """Lock `lock_path` until the block or the process ends.

    Raise `filelock.Timeout` if the lock is already held.
    """
    with FileLock(lock_path, timeout=0):
        try:
            yield
        finally:
            # Windows cannot delete an open file; filelock deletes it there on release.
            with suppress(OSError):
                lock_path.unlink()


def _create_temp_name() -> str:
    return _TEMP_PREFIX + secrets.token_hex(6)
