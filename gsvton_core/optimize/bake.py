"""Fits new cloth Gaussians to edited images, with all others frozen (GS-VTON, Eq. 10)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from ..imaging.resample import to_float32
from ..models.lpips import MIN_INPUT_SIDE, Lpips
from ..render import get_render_device, render_splat
from ..runtime import Runtime
from ..scene.camera import Camera
from ..scene.splat import Splat
from .settings import BakeSettings
from .target_alignment import align_targets
from .trainable_splat import MAX_PERSON_SCALE, LearningRates
from .training_loop import optimize_splat
from .training_target import Comparison, Target

MAE_WEIGHT, LPIPS_WEIGHT = 10.0, 15.0
# With few views, more steps overfit them and degrade the viewpoints in between.
_STEPS_PER_VIEW, _STEPS_RANGE = 75, (450, 1400)
_PATCH_SIZE = 80  # pixels; LPIPS on a patch is cheaper than on the whole image
_PATCH_INTERVAL = 5  # steps between LPIPS evaluations on a patch
_MAX_LPIPS_GRADIENT = 1 / 3  # per pixel and channel, equal to the gradient of the L1 loss
_ALIGN_FRACTIONS = 0.06, 0.14, 0.25, 0.45  # fractions of the step count at which to align targets
_ALIGN_POINT_STRIDE = 16  # subsamples the cloth points, of which only the median depth is used
_CULL_MARGIN = 8  # pixels outside a view within which frozen Gaussians are still rendered


class _BakeObjective:
    """An `Objective` with L1 and LPIPS losses on the cloth rendered with the frozen Gaussians."""

    stage = "Baking"
    # Low, because the initialisation is accurate and few views constrain depth only weakly.
    learning_rates = LearningRates(positions=1.5e-4)
    max_scale = MAX_PERSON_SCALE
    concurrent_step_count = 1  # the steps share a random generator and the aligned targets

    def __init__(
        self,
        frozen_splat: Splat,
        targets: Sequence[Target],
        cloth_points: np.ndarray,
        position_filter: Callable[[np.ndarray], np.ndarray],
        lpips: Lpips,
        settings: BakeSettings,
    ) -> None:
        self.cameras, self.compute_valid_mask = (
            [target.camera for target in targets],
            position_filter,
        )
        self._frozen_splat, self._targets, self._cloth_points = frozen_splat, targets, cloth_points
        self._lpips, self._settings = lpips, settings
        self._original_targets = targets
        self._align_steps = {int(fraction * settings.steps) + 1 for fraction in _ALIGN_FRACTIONS}
        self._rng = np.random.default_rng(settings.seed)

    def backward(self, splat: Splat, view_index: int, step: int) -> None:
        comparison = self._targets[view_index].compare_render(self.compose_scene(splat))
        loss = comparison.loss
        if self._settings.full_lpips:
            loss = loss + self._compute_perceptual_loss(comparison, np.s_[:, :])
        elif step % _PATCH_INTERVAL == 0:
            loss = loss + self._compute_perceptual_loss(
                comparison, self._sample_patch(self.cameras[view_index])
            )
        loss.backward()

    @torch.no_grad()
    def before_step(self, splat: Splat, step: int, is_resampled: bool) -> None:
        """If `step` is in the schedule, align the original targets to renders of `splat`."""
        if step not in self._align_steps:
            return
        scene, renders = self.compose_scene(splat), []
        values = torch.nn.functional.pad(scene.base_colours, (0, 1))
        values[len(self._frozen_splat) :, 3] = 1
        for target in self._original_targets:
            rendering = render_splat(scene, target.camera, values=values)
            channels, alpha = rendering.image.cpu().numpy(), rendering.alpha.cpu().numpy()
            image = channels[..., :3] + (1 - alpha[..., None]) * to_float32(target.background)
            renders.append((image, channels[..., 3]))
        self._targets = align_targets(
            self._original_targets, renders, self._cloth_points[::_ALIGN_POINT_STRIDE]
        )

    def compose_scene(self, splat: Splat) -> Splat:
        return self._frozen_splat.concatenate(splat)

    def _compute_perceptual_loss(
        self, comparison: Comparison, window: tuple[slice, slice]
    ) -> torch.Tensor:
        """Return the LPIPS loss in `window`, scaled to match the L1 loss, a sum over pixels."""
        image, target_image = comparison.image[window], comparison.target_image[window]
        if min(image.shape[:2]) < MIN_INPUT_SIDE:
            return image.new_zeros(())
        # On untextured cloth the LPIPS gradient has outliers, which would displace Gaussians.
        image.register_hook(
            lambda gradient: gradient.clamp(-_MAX_LPIPS_GRADIENT, _MAX_LPIPS_GRADIENT)
        )
        return LPIPS_WEIGHT / MAE_WEIGHT * image[..., 0].numel() * self._lpips(image, target_image)

    def _sample_patch(self, camera: Camera) -> tuple[slice, slice]:
        """Return the row and column slices of a patch of `camera` around a random cloth point."""
        centre = camera.project(self._rng.choice(self._cloth_points, 1))[0][0]
        max_origin = np.maximum(np.array([camera.width, camera.height]) - _PATCH_SIZE, 0)
        left, top = (centre - _PATCH_SIZE / 2).clip(0, max_origin).astype(int)
        return np.s_[top : top + _PATCH_SIZE, left : left + _PATCH_SIZE]


def bake_cloth(
    initial_splat: Splat,
    normals: np.ndarray,
    frozen_splat: Splat,
    targets: Sequence[Target],
    position_filter: Callable[[np.ndarray], np.ndarray],
    lpips: Lpips,
    settings: BakeSettings,
    runtime: Runtime,
) -> Splat:
    """Return the cloth `initial_splat` optimised to match `targets`, without `frozen_splat`.

    `normals` (N, 3) are the outward normals of `initial_splat`. `position_filter` maps positions
    (N, 3) to a boolean mask (N,) of those to keep. If `settings.steps` is 0, the step count is
    derived from the number of targets.
    """
    default_steps = int(np.clip(_STEPS_PER_VIEW * len(targets), *_STEPS_RANGE))
    settings = replace(settings, steps=settings.steps or default_steps)
    points = frozen_splat.positions.numpy()
    is_visible = np.zeros(len(frozen_splat), bool)
    for target in targets:
        camera = target.camera
        right_bottom = camera.width + _CULL_MARGIN, camera.height + _CULL_MARGIN
        padded_camera = camera.crop(-_CULL_MARGIN, -_CULL_MARGIN, *right_bottom)
        is_visible |= padded_camera.project_to_indices(points)[2]
    with torch.inference_mode(False):
        visible_splat = frozen_splat.select(is_visible).to(get_render_device(runtime))
        visible_splat = replace(visible_splat, harmonics=visible_splat.harmonics[:, :1])
        objective = _BakeObjective(
            visible_splat,
            targets,
            initial_splat.positions.numpy(),
            position_filter,
            lpips,
            settings,
        )
        return optimize_splat(initial_splat, normals, objective, settings, runtime)
