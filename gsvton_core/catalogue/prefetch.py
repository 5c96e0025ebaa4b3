"""Computes the next item of a sequence on a background thread while the caller uses the last."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Event
from typing import Any

import torch

from ..runtime import PreviewCallback, Runtime

_POLL_SECONDS = 0.1  # between checks for cancellation, while the caller waits


class _AbandonedError(BaseException):
    """Unwinds the background thread. It is no `Exception`, which a job would report as failed."""


class BackgroundRuntime:
    """The runtime of prefetched work. Hosts expect progress from one thread, so it reports none."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._is_abandoned = runtime, Event()

    def report_progress(
        self, stage: str, done: int, total: int, preview: PreviewCallback | None = None
    ) -> None:
        if self._is_abandoned.is_set():
            raise _AbandonedError

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    def map_with_prefetch[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], stage: str
    ) -> Generator[Result]:
        """Yield `function` of each of `items`, with the next call already running.

        `function` must report its progress to this runtime, so that closing the iterator stops it.
        """
        # Inference mode is per thread, and a host's tensors may require it.
        run = torch.inference_mode(torch.is_inference_mode_enabled())(function)
        self._is_abandoned.clear()
        with ThreadPoolExecutor(1, thread_name_prefix="gsvton-prefetch") as executor:
            futures = (executor.submit(run, item) for item in items)
            try:
                future = next(futures, None)
                while future is not None:
                    result = self._wait_for_result(future, stage)
                    future = next(futures, None)
                    yield result
            finally:
                self._is_abandoned.set()

    def _wait_for_result[Result](self, future: Future[Result], stage: str) -> Result:
        while not wait([future], _POLL_SECONDS).done:
            self._runtime.report_progress(stage, 0, 1)
        return future.result()
