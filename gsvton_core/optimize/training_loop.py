"""The optimisation loop of fitting and baking: one view per step, with periodic densification."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
import torch

from ..render import get_render_device, render_image
from ..runtime import Runtime
from ..scene.camera import Camera
from ..scene.splat import Splat
from .densify import Densifier
from .settings import BakeSettings, FitSettings
from .trainable_splat import LearningRates, Parameters, TrainableSplat, build_splat
from .worker_pool import open_worker_pool

# Fractions of the step count at which to prune and split.
_DENSIFY_FRACTIONS = np.linspace(0.08, 0.6, 12)
_CULL_PROBABILITY = 0.6  # that a step hides the back-facing Gaussians
_BACK_FACE_COSINE = 0.45  # between the normal and the camera's z axis; above it, back-facing
_PREVIEW_BACKGROUND = 0.2, 0.2, 0.2


class Objective(Protocol):
    """The loss, constraints and views that `optimize_splat` uses."""

    stage: str  # the name reported with progress
    learning_rates: LearningRates
    max_scale: float  # metres
    cameras: list[Camera]
    # This many calls of `backward` may run at once, on other threads and beside `before_step`. They
    # have different views, and never span a resampling or the start of a pass over the cameras.
    concurrent_step_count: int

    def backward(self, splat: Splat, view_index: int, step: int) -> None:
        """Backpropagate the loss of the view at `view_index` through `splat`."""

    def before_step(self, splat: Splat, step: int, is_resampled: bool) -> None:
        """Inspect `splat`, without modifying it, before `step` and before back-face culling.

        `is_resampled` is true at the first step, and after Gaussians were pruned or split.
        """

    def compute_valid_mask(self, positions: np.ndarray) -> np.ndarray:
        """Return a boolean mask (N,) of the `positions` (N, 3) that are not to be pruned."""

    def compose_scene(self, splat: Splat) -> Splat:
        """Return `splat` with any other Gaussians that a preview shows."""


def optimize_splat(
    initial_splat: Splat,
    normals: np.ndarray,
    objective: Objective,
    settings: FitSettings | BakeSettings,
    runtime: Runtime,
    split_weights: np.ndarray | None = None,
) -> Splat:
    """Return `initial_splat` optimised for `objective`, on the CPU.

    The result has at most `settings.max_gaussians` Gaussians. `normals` (N, 3) are the outward unit
    normals of `initial_splat`. A Gaussian with a zero normal is never culled as back-facing.
    `split_weights` (N,) multiply the priority with which each Gaussian and its children are split.

    Concurrent steps start before the preceding step's update. Updates are applied in step order, so
    the result does not depend on the timing of the threads.
    """
    device, rng = get_render_device(runtime), np.random.default_rng(settings.seed)
    split_weights = np.ones(len(initial_splat)) if split_weights is None else split_weights
    if len(initial_splat) > settings.max_gaussians:
        rows = rng.permutation(len(initial_splat))[: settings.max_gaussians]
        initial_splat, normals = initial_splat.select(rows), normals[rows]
        split_weights = split_weights[rows]
    target_counts = np.geomspace(
        len(initial_splat), settings.max_gaussians, len(_DENSIFY_FRACTIONS) + 1
    )[1:]
    schedule = {
        int(fraction * settings.steps): round(count)
        for fraction, count in zip(_DENSIFY_FRACTIONS, target_counts, strict=True)
    }
    cameras = objective.cameras
    epoch_count = -(-settings.steps // len(cameras))
    view_order = np.concatenate([rng.permutation(len(cameras)) for _ in range(epoch_count)])
    front_camera = min(cameras, key=lambda camera: camera.position[2])

    concurrent_count = objective.concurrent_step_count
    # Each started step, its copy of the parameters, and a call that completes their gradients.
    pending: deque[tuple[int, Parameters, Callable[[], None]]] = deque()

    # ComfyUI runs nodes in inference mode, which disables autograd.
    with torch.inference_mode(False), open_worker_pool(concurrent_count) as pool:
        gaussians = TrainableSplat(
            initial_splat.to(device), objective.learning_rates, objective.max_scale
        )
        densifier = Densifier(gaussians, torch.tensor(split_weights, device=device).float())
        outward_normals = torch.tensor(normals, dtype=torch.float32, device=device)
        view_axes = outward_normals.new_tensor(np.array([view.rotation[2] for view in cameras]))

        def render_preview() -> np.ndarray:
            scene = objective.compose_scene(gaussians.to_splat())
            return render_image(scene, front_camera, _PREVIEW_BACKGROUND)

        def apply_gradients(max_pending_count: int) -> None:
            while len(pending) > max_pending_count:
                pending_step, pending_parameters, complete_backward = pending.popleft()
                complete_backward()
                gaussians.set_gradients(pending_parameters)
                densifier.accumulate_gradients()
                gaussians.step(pending_step / settings.steps)

        for step, view_index in enumerate(view_order[: settings.steps]):
            runtime.report_progress(objective.stage, step, settings.steps, render_preview)
            splat = build_splat(parameters := gaussians.copy_parameters())
            objective.before_step(splat, step, step == 0 or step - 1 in schedule)
            if rng.random() < _CULL_PROBABILITY:
                splat = _cull_back_faces(splat, outward_normals, view_axes[view_index])
            backward = partial(objective.backward, splat, view_index, step)
            pending.append(
                (
                    step,
                    parameters,
                    pool.submit(backward).result if concurrent_count > 1 else backward,
                )
            )
            is_barrier = step in schedule or (step + 1) % len(cameras) == 0
            apply_gradients(0 if is_barrier else concurrent_count - 1)
            if step in schedule:
                valid_mask = objective.compute_valid_mask(
                    gaussians.parameters["positions"].detach().cpu().numpy()
                )
                parent_indices = densifier.prune_and_split(
                    schedule[step], torch.from_numpy(valid_mask).to(device)
                )
                outward_normals = outward_normals[parent_indices]
        apply_gradients(0)
        runtime.report_progress(objective.stage, settings.steps, settings.steps, render_preview)
        return gaussians.export_splat()


def _cull_back_faces(splat: Splat, outward_normals: torch.Tensor, view_axis: torch.Tensor) -> Splat:
    """Return `splat` with zero opacity where `outward_normals` point along `view_axis` (3,).

    Without culling on most steps, optimisation makes cloth transparent and takes its colour from
    the far side of the body, which becomes visible once the garment on that side is replaced.
    """
    is_back_facing = outward_normals @ view_axis > _BACK_FACE_COSINE
    return replace(splat, opacities=splat.opacities.masked_fill(is_back_facing, 0))
