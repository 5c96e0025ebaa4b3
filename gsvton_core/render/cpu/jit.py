"""Compilation, disk caching and multithreaded execution of Numba kernels."""

import hashlib
import inspect
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numba
import torch

from ...scene import harmonics
from .. import conventions

# fastmath without the "nnan" and "ninf" flags: a non-finite Gaussian must still be culled.
_JIT_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "arcp", "nsz", "reassoc", "afn"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # no kernel is passed as a value, and each wrapper is slow to compile
}
_MIN_ROWS_PER_JOB = 8192  # a smaller job does not offset the cost of dispatching it
_ROW_JOBS_PER_THREAD = 2  # more than one, to balance the load


@cache
def _compute_cache_tag(kernel_directory: Path) -> str:
    """Return a hash of this module's import name and of the sources of `kernel_directory`.

    Numba's cache fails when a module is imported under a second name, as ComfyUI does, and does not
    detect changes in other files. Adding the hash to the cache file names avoids both.
    """
    dependency_paths = [Path(inspect.getfile(module)) for module in (conventions, harmonics)]
    directories = {Path(__file__).parent, kernel_directory}
    source_paths = sorted(path for directory in directories for path in directory.glob("*.py"))
    source_paths += dependency_paths
    content = b"".join(path.read_bytes() for path in source_paths)
    return hashlib.sha256(__name__.encode() + content).hexdigest()[:12]


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Return `function` as a Numba kernel that is cached on disk and releases the GIL."""
    function.__qualname__ += f"_{_compute_cache_tag(Path(inspect.getfile(function)).parent)}"
    return numba.njit(cache=True, nogil=True, **_JIT_OPTIONS)(function)


def compile_inline(function: Callable[..., Any]) -> Any:
    """Return `function` as a Numba function that is inlined into kernels; Python cannot call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_JIT_OPTIONS)(function)


def get_thread_count() -> int:
    return torch.get_num_threads()


@cache
def _get_thread_pool(worker_count: int) -> ThreadPoolExecutor:
    # Numba's own threads would add an OpenMP runtime and reset torch's thread count.
    return ThreadPoolExecutor(worker_count, thread_name_prefix="gsvton-render")


def run_jobs[Job](function: Callable[[Job], object], jobs: Iterable[Job]) -> None:
    """Call `function` on each of `jobs`, from a queue shared by this thread and the thread pool."""
    pending_jobs = list(jobs)
    queue = iter(pending_jobs)

    def drain_queue() -> None:
        for job in queue:
            function(job)

    worker_count = get_thread_count()
    futures = [
        _get_thread_pool(worker_count).submit(drain_queue)
        for _ in range(min(worker_count, len(pending_jobs)) - 1)
    ]
    try:
        drain_queue()
    finally:
        for future in futures:
            future.result()


def split_row_ranges(row_count: int) -> list[tuple[int, int]]:
    """Return contiguous (start, stop) ranges that cover `row_count` rows, one for each job."""
    job_count = max(
        1, min(_ROW_JOBS_PER_THREAD * get_thread_count(), row_count // _MIN_ROWS_PER_JOB)
    )
    return [
        (row_count * index // job_count, row_count * (index + 1) // job_count)
        for index in range(job_count)
    ]


def run_row_kernel(row_kernel: Any, row_count: int, *arguments: object) -> None:
    """Call `row_kernel(start, stop, *arguments)` in parallel over `row_count` rows."""
    run_jobs(lambda row_range: row_kernel(*row_range, *arguments), split_row_ranges(row_count))
