"""Configures the allocator and the OpenMP threads of a process that the command owns."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # `mallopt` parameters, in malloc.h
_MAX_HEAP_BLOCK_BYTES = 32 << 20  # glibc's upper limit; a larger block is mapped separately
_MAX_RETAINED_BYTES = 256 << 20  # of free memory at the top of a heap
_HEAP_PADDING_BYTES = 64 << 20  # a thread's heap has this size, and is unmapped with less padding
_OPENMP_SPIN_COUNT = 10_000  # about 0.1 ms, which spans the gap between two layers of a network


def limit_busy_waiting() -> None:
    """Shorten the time for which idle OpenMP threads spin. Call it before torch is imported.

    By default they spin for milliseconds, on the cores that the renderer's threads need next.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_OPENMP_SPIN_COUNT))


def retain_freed_memory() -> None:
    """Make glibc reuse freed blocks. By default it unmaps them, and each new array page-faults."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_BLOCK_BYTES)
        library.mallopt(_M_TRIM_THRESHOLD, _MAX_RETAINED_BYTES)
        library.mallopt(_M_TOP_PAD, _HEAP_PADDING_BYTES)
