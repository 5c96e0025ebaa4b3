"""Runs a stage on another thread, so that it overlaps the single-threaded loading of models."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, cast

from ..runtime import PreviewCallback, Runtime

_POLL_INTERVAL_SECONDS = 0.1  # between progress reports while the caller waits


class _BackgroundRuntime:
    """Delegates to `runtime`, but only records progress, since a terminal shows one bar."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.progress: tuple[str, int, int] | None = None
        self.cancellation = threading.Event()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    def report_progress(
        self, stage: str, done: int, total: int, preview: PreviewCallback | None = None
    ) -> None:
        if self.cancellation.is_set():
            raise CancelledError
        self.progress = stage, done, total


@contextmanager
def run_in_background(run_stage: Callable[[Runtime], object], runtime: Runtime) -> Iterator[None]:
    """Call `run_stage` during the block, then wait for it, report its progress and raise its error.

    An exception in the block or during the wait cancels `run_stage` at its next progress report.
    """
    background_runtime = _BackgroundRuntime(runtime)
    with ThreadPoolExecutor(1, "gsvton-background") as pool:
        future = pool.submit(run_stage, cast("Runtime", background_runtime))
        try:
            yield
            reported_progress = None
            while wait([future], _POLL_INTERVAL_SECONDS).not_done:
                if (progress := background_runtime.progress) and progress != reported_progress:
                    runtime.report_progress(*(reported_progress := progress))
            future.result()
        finally:
            background_runtime.cancellation.set()
