"""The overlap of one job's try-on with the previous job's outputs."""

import time
from threading import Event

import pytest
import torch
from support.scenes import CancelledError

from gsvton_core.catalogue.prefetch import BackgroundRuntime


def test_exactly_one_item_is_computed_ahead_in_the_callers_inference_mode(runtime):
    started = [Event() for _ in range(3)]

    def compute_item(index):
        started[index].set()
        return index, torch.is_inference_mode_enabled()

    with torch.inference_mode():
        results = BackgroundRuntime(runtime).map_with_prefetch(compute_item, range(3), "Waiting")
        assert next(results) == (0, True)
        assert started[1].wait(10) and not started[2].is_set()
        assert list(results) == [(1, True), (2, True)]


def test_cancellation_stops_the_background_work(runtime):
    background_runtime, finished_items = BackgroundRuntime(runtime), []

    def compute_slowly(item):
        for step in range(1000):
            background_runtime.report_progress("Simulating", step, 1000)
            time.sleep(0.01)
        finished_items.append(item)

    runtime.cancel_at, runtime.cancel_after = "Waiting", 0
    with pytest.raises(CancelledError):
        list(background_runtime.map_with_prefetch(compute_slowly, range(2), "Waiting"))
    assert not finished_items and runtime.stages == ["Waiting"]
