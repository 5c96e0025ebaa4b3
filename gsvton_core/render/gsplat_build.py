"""Decides whether gsplat's CUDA extension can be compiled, and serialises its compilation."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from ..runtime import Runtime

_EXTENSION_NAME = "gsplat_cuda"
# These releases pass -Wno-attributes to the C++ compiler, and MSVC rejects that option.
_VERSIONS_WITHOUT_MSVC = ("1.5.3",)
_BUILD_ERROR_PREFIX = "Error building extension"  # of torch's exception for a failed compiler run
_LOCK_POLL_SECONDS = 1.0  # between checks for cancellation


@dataclass(frozen=True)
class BuildBlocker:
    """A reason why the extension cannot be compiled."""

    reason: str
    is_unexpected: bool = False  # the user installed a CUDA toolkit, and so expects gsplat to run


def find_build_blocker() -> BuildBlocker | None:
    """Return why gsplat cannot run, or None if it is precompiled or a build may succeed."""
    if (package_directory := _find_package_directory()) is None:
        return BuildBlocker("gsplat is not installed")
    if _is_precompiled(package_directory):
        return None
    if torch.version.hip:
        return BuildBlocker("gsplat does not support ROCm")
    if sys.platform == "win32" and (gsplat_version := version("gsplat")) in _VERSIONS_WITHOUT_MSVC:
        return BuildBlocker(f"gsplat {gsplat_version} cannot be compiled on Windows")
    if _find_nvcc() is None:
        return BuildBlocker("the CUDA toolkit's compiler, nvcc, is not installed")
    compiler = os.environ.get("CXX", "cl" if sys.platform == "win32" else "c++")
    if not shutil.which(compiler):
        return BuildBlocker(f"the C++ compiler '{compiler}' is not on PATH", True)
    if not shutil.which("ninja", path=_get_build_search_path()):
        return BuildBlocker("the Python package ninja is not installed", True)
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        return BuildBlocker("Python's development headers (Python.h) are not installed", True)
    if (log_path := _get_failure_log_path()).is_file():
        return BuildBlocker(f"its last build failed; read {log_path}, and delete it to retry", True)
    return None


@contextmanager
def guard_build(runtime: Runtime) -> Iterator[None]:
    """Enclose gsplat's first kernel call, which compiles the extension unless it is precompiled.

    A lock is held, because gsplat deletes a build directory that another process is still using.
    A compiler failure is saved to a log, which `find_build_blocker` reports from then on.
    """
    package_directory = _find_package_directory()
    if package_directory is None or _is_precompiled(package_directory):
        yield
        return
    build_directory = _get_build_directory()
    with _hold_build_lock(build_directory.with_suffix(".lock"), runtime), _expose_ninja():
        if blocker := find_build_blocker():  # the process that held the lock may have failed
            raise RuntimeError(blocker.reason)
        if not any(
            (build_directory / _EXTENSION_NAME).with_suffix(s).exists() for s in (".so", ".pyd")
        ):
            runtime.notify("Compiling gsplat. This happens once, and takes several minutes.")
        try:
            yield
        except RuntimeError as error:
            if not str(error).startswith(_BUILD_ERROR_PREFIX):
                raise
            (log_path := _get_failure_log_path()).write_text(str(error), encoding="utf-8")
            raise RuntimeError(
                f"its build failed; the compiler's output is in {log_path}"
            ) from error


@contextmanager
def _hold_build_lock(path: Path, runtime: Runtime) -> Iterator[None]:
    lock = FileLock(path)
    while not lock.is_locked:
        try:
            lock.acquire(_LOCK_POLL_SECONDS)
        except Timeout:
            runtime.report_progress("Waiting for another process to compile gsplat", 0, 1)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _expose_ninja() -> Iterator[None]:
    """Add ninja to PATH, which lacks it if Python's environment was not activated."""
    original_path = os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = _get_build_search_path()
    try:
        yield
    finally:
        os.environ["PATH"] = original_path


def _get_build_search_path() -> str:
    directories = [os.environ.get("PATH", os.defpath)]
    with suppress(ImportError):
        import ninja

        directories.append(ninja.BIN_DIR)
    return os.pathsep.join(filter(None, directories))


def _find_package_directory() -> Path | None:
    spec = find_spec("gsplat")
    return Path(spec.origin).parent if spec and spec.origin else None


def _is_precompiled(package_directory: Path) -> bool:
    return any((package_directory / f"csrc{suffix}").is_file() for suffix in EXTENSION_SUFFIXES)


def _find_nvcc() -> str | None:
    from torch.utils.cpp_extension import CUDA_HOME

    return shutil.which("nvcc", path=Path(CUDA_HOME, "bin")) if CUDA_HOME else None


def _get_build_directory() -> Path:
    from torch.utils import cpp_extension

    return Path(cpp_extension._get_build_directory(_EXTENSION_NAME, verbose=False))


def _get_failure_log_path() -> Path:
    """Return the log's path, which changes with gsplat and torch so that an update retries."""
    name = f"gsplat-{version('gsplat')}-torch-{torch.__version__}-failed.log"
    return _get_build_directory().with_name(name)
