"""Time and memory measurement for asynchronous CUDA execution."""

import time
from collections.abc import Callable

import torch


def require_gpu() -> None:
    """Print the GPU's name and the torch version, or exit if CUDA is unavailable."""
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA GPU.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)


def measure_cuda_seconds(function: Callable[[], object]) -> float:
    """Return the wall time of `function` in seconds, synchronising CUDA before and after."""
    torch.cuda.synchronize()
    start_time = time.perf_counter()
    function()
    torch.cuda.synchronize()
    return time.perf_counter() - start_time


def run_and_report[Result](name: str, function: Callable[[], Result]) -> Result:
    """Return the result of `function`, and print its time and peak GPU memory as row `name`."""
    results: list[Result] = []
    torch.cuda.reset_peak_memory_stats()
    seconds = measure_cuda_seconds(lambda: results.append(function()))
    peak = torch.cuda.max_memory_allocated() / 1e9
    print(f"| {name} | {seconds:.3g} s | {peak:.1f} GB |", flush=True)
    return results[0]
