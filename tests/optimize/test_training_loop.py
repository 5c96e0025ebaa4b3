"""Concurrent steps of the training loop, and the pool that runs them."""

import time

import numpy as np
import pytest
import torch
from support.scenes import CancelledError, create_random_splat

from gsvton_core.optimize.settings import FitSettings
from gsvton_core.optimize.trainable_splat import DEFAULT_LEARNING_RATES, MAX_PERSON_SCALE
from gsvton_core.optimize.training_loop import optimize_splat
from gsvton_core.optimize.worker_pool import open_worker_pool
from gsvton_core.scene.orbit import build_orbit_cameras

STEP_COUNT, GAUSSIAN_COUNT = 60, 20


class CentringObjective:
    """Pulls the Gaussians to the origin, and sleeps in the steps of `slow_parity`."""

    stage, learning_rates, max_scale = "Centring", DEFAULT_LEARNING_RATES, MAX_PERSON_SCALE
    concurrent_step_count = 2
    cameras = build_orbit_cameras(np.eye(3), [(0, 0), (90, 0), (180, 0)], 16, 16)

    def __init__(self, slow_parity):
        self.slow_parity, self.active_views, self.concurrent_views = slow_parity, [], []

    def backward(self, splat, view_index, step):
        self.active_views.append(view_index)
        time.sleep(0.003 * (step % 2 == self.slow_parity))
        (splat.positions.square().sum() * (1 + view_index)).backward()
        self.concurrent_views.append(list(self.active_views))
        self.active_views.remove(view_index)

    def before_step(self, splat, step, is_resampled):
        assert not (self.active_views and (is_resampled or step % len(self.cameras) == 0))

    def compute_valid_mask(self, positions):
        return np.ones(len(positions), bool)

    def compose_scene(self, splat):
        return splat


@pytest.fixture(autouse=True)
def use_two_threads():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(thread_count)


def run_objective(splat, objective, runtime):
    settings = FitSettings(steps=STEP_COUNT, max_gaussians=len(splat))
    return optimize_splat(splat, np.zeros((len(splat), 3)), objective, settings, runtime)


def test_concurrent_steps_have_distinct_views_and_a_result_independent_of_timing(runtime):
    splat, objectives = create_random_splat(GAUSSIAN_COUNT), list(map(CentringObjective, (0, 1)))
    first, second = (run_objective(splat, objective, runtime) for objective in objectives)
    assert torch.equal(first.positions, second.positions)
    assert first.positions.norm(dim=1).mean() < splat.positions.norm(dim=1).mean() - 0.005
    concurrent_views = objectives[0].concurrent_views
    assert len(concurrent_views) == STEP_COUNT and max(map(len, concurrent_views)) == 2
    assert all(len(set(views)) == len(views) for views in concurrent_views)


def test_workers_divide_the_thread_count_and_a_cancellation_restores_it(runtime):
    with open_worker_pool(2) as pool:
        assert pool.submit(torch.get_num_threads).result() == 1
    runtime.cancel_at, runtime.cancel_after = "Centring", 2
    with pytest.raises(CancelledError):
        run_objective(
            create_random_splat(GAUSSIAN_COUNT), objective := CentringObjective(1), runtime
        )
    assert torch.get_num_threads() == 2 and not objective.active_views
