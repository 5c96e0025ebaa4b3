"""Processes views on several threads. NumPy, SciPy and Pillow use one each, and release the GIL."""

from collections.abc import Callable, Sequence

from ..optimize.worker_pool import open_worker_pool
from ..runtime import Runtime, track_progress

_MAX_THREAD_COUNT = 4  # each holds the intermediate images of one view


def map_views[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], stage: str, runtime: Runtime
) -> list[Result]:
    """Return `function` of each of `items`, in order. Only the calling thread uses `runtime`."""
    with open_worker_pool(_MAX_THREAD_COUNT) as pool:
        futures = [pool.submit(function, item) for item in items]
        return [future.result() for future in track_progress(futures, stage, runtime)]
