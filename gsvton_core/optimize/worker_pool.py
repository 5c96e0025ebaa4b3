"""A pool of threads that divide torch's thread count between them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch


@contextmanager
def open_worker_pool(max_worker_count: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool of at most `max_worker_count` threads. Unstarted jobs are cancelled on exit.

    In the block, torch and the renderer use one worker's fraction of the threads. With more,
    torch's idle OpenMP threads would busy-wait on the cores that the other workers need.
    """
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, max_worker_count)
    # A new thread adopts torch's count when it first reads it.
    pool = ThreadPoolExecutor(worker_count, "gsvton-worker", torch.get_num_threads)
    torch.set_num_threads(-(-thread_count // worker_count))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)
