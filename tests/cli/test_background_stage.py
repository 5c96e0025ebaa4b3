"""A stage that runs on another thread while a command loads its models."""

import threading
import time

import pytest
from support.scenes import CancelledError

from gsvton_core.cli.background_stage import run_in_background
from gsvton_core.errors import TryOnError

TIMEOUT_SECONDS = 20


def test_stage_overlaps_the_block_and_raises_its_error_afterwards(runtime):
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def run_stage(stage_runtime):
        stage_runtime.report_progress("Solving", 1, 2)
        barrier.wait()
        raise TryOnError(stage_runtime.cache_directory.name)

    with (
        pytest.raises(TryOnError, match=runtime.cache_directory.name),
        run_in_background(run_stage, runtime),
    ):
        barrier.wait()
        stages_in_block = list(runtime.stages)
    assert stages_in_block == []


@pytest.mark.parametrize("fails_in_block", [True, False])
def test_error_in_the_block_or_a_cancelled_wait_stops_the_stage(runtime, fails_in_block):
    timed_out = threading.Event()

    def run_stage(stage_runtime):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            stage_runtime.report_progress("Solving", 1, 2)
            time.sleep(0.01)
        timed_out.set()

    runtime.cancel_at = "Solving"
    with pytest.raises(CancelledError), run_in_background(run_stage, runtime):
        if fails_in_block:
            raise CancelledError
    assert not timed_out.is_set()
    assert runtime.reports == ([] if fails_in_block else [("Solving", 1)])
