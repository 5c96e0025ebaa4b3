"""The objectives of a person's fit: one for the shape, and one for the detail on its surface."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from ..render import render_splat
from ..scene.skeleton import ARM_PARTS, Joint, Skeleton
from ..scene.splat import Splat
from .narrow_gaps import replace_arm_gaps
from .outline_loss import OutlineLoss
from .sharpness import compute_view_weights
from .silhouette_vote import compute_outlier_fractions
from .surface_prior import PriorWeights, SurfacePrior
from .trainable_splat import DEFAULT_LEARNING_RATES, MAX_PERSON_SCALE, LearningRates
from .training_target import Target, subsample_evenly
from .view_corrections import ViewCorrections
from .view_loss import ViewLoss

_MAX_OUTLIER_FRACTION = 0.4  # of the views may show a Gaussian on the background before pruning
_SHAPE_PRIOR = PriorWeights(plane=5.0, normal=0.01, colour=0.0, opacity=-0.005)
_DETAIL_PRIOR = PriorWeights(plane=25.0, normal=0.12, colour=0.003, opacity=0.01)
# The fused surface is accurate to a few millimetres. Its round surfels must become long and narrow
# along the edges in the photos, within a few hundred steps.
_EXACT_DETAIL_RATES = LearningRates(
    positions=5e-4,
    log_scales=3.5e-2,
    wxyz=2.5e-2,
    base_colour=2.5e-2,
    view_colour=1.5e-3,
    final_positions=2e-5,
    final_fraction=0.07,
)
# With noisy masks, such rates tear the surface at its outline.
_NOISY_DETAIL_RATES = LearningRates(positions=3e-4, log_scales=1.2e-2, wxyz=8e-3, view_colour=7e-4)
# A nose, lips and glasses are not a smooth surface, and have enough texture to be located. Within
# this many metres of the nose, smoothness has this fraction of its weight.
FACE_RADIUS, _FACE_SMOOTHNESS = 0.11, 0.05
_PRIOR_INTERVAL = 4  # steps between evaluations of the prior, which is weighted to compensate
# On a CPU. Half of a step is serial code, so two steps at once use two cores better than one step
# does. More would make the gradients too stale.
_CONCURRENT_STEP_COUNT = 2
_MIN_SCALE_PIXELS = 0.6  # smaller Gaussians rely on the renderer's blur, and show gaps when zoomed
# Metres on the person. Photos are downscaled to these pixel sizes while the shape is fitted, and
# for the first part of the detail, because a step's time depends on the pixel count.
_SHAPE_PIXEL_SIZE, _COARSE_PIXEL_SIZE = 0.0045, 0.0025
# Of each phase's steps, the last ones use the full resolution. The renderer's blur is one size in
# pixels, so Gaussians that were fitted only to downscaled photos are too small.
_SHAPE_FINE_FRACTION, _DETAIL_FINE_FRACTION = 0.15, 0.4
_MIN_FINE_STEPS = 75  # of the shape; with fewer, its Gaussians do not grow to their full size
_MIN_LONGEST_SIDE = 128  # pixels of a downscaled photo
_NOISE_VIEW_COUNT = 12  # views in which the outline error is measured
# Mean distance in pixels between the fitted shape's outline and the masks. The first is what the
# shape's resolution leaves of exact masks, and the second is typical of a phone video.
_OUTLINE_ERROR_RANGE = 0.25, 0.4


class PersonObjective:
    """An `Objective` that reproduces the photos with a surface, up to their `ViewCorrections`.

    It fits the shape until `start_detail_phase` is called.
    """

    max_scale = MAX_PERSON_SCALE

    def __init__(
        self,
        targets: Sequence[Target],
        skeleton: Skeleton,
        shape_step_count: int,
        detail_step_count: int,
        device: torch.device,
    ) -> None:
        self.stage, self.learning_rates = "Fitting the shape", DEFAULT_LEARNING_RATES
        self.cameras = [target.camera for target in targets]
        self.concurrent_step_count = _CONCURRENT_STEP_COUNT if device.type == "cpu" else 1
        neck = skeleton.get_midpoint("SHOULDER")
        pixel_sizes = [np.linalg.norm(view.position - neck) / view.fy for view in self.cameras]
        self.pixel_size = float(np.median(pixel_sizes))  # metres on the person
        self._face_centre = torch.tensor(skeleton.joints[Joint.NOSE], device=device).float()
        self._noise_level = 0.0
        self._targets, self._device = targets, device
        self._shape_step_count, self._detail_step_count = shape_step_count, detail_step_count
        self._previous_step_count = 0  # before the current phase
        self._view_weights = compute_view_weights(targets).tolist()
        self._corrections = ViewCorrections(self.cameras, skeleton, device)
        self._coarse_losses = self._build_view_losses(_SHAPE_PIXEL_SIZE)
        self._fine_losses = self._build_view_losses(0)
        fine_steps = max(round(_SHAPE_FINE_FRACTION * shape_step_count), _MIN_FINE_STEPS)
        self._first_fine_step = max(shape_step_count - fine_steps, 0)
        self._prior_weights, self._prior_strength = _SHAPE_PRIOR, 1.0
        self._fixed_splat: Splat | None = None
        # These depend on the current Gaussians.
        self._basis = torch.empty(0)
        self._prior: SurfacePrior | None = None

    @torch.no_grad()
    def measure_noise_level(self, shape: Splat) -> float:
        """Return how much the masks contradict the fitted `shape`, from 0 to 1."""
        shape, errors = shape.to(self._device), []
        basis = self._corrections.compute_basis(shape.positions)
        for index, target in subsample_evenly(list(enumerate(self._targets)), _NOISE_VIEW_COUNT):
            comparison = target.compare_render(self._displace_splat(shape, basis, index))
            outline = OutlineLoss(target, self._device)
            errors.append(outline.compute_loss(comparison.alpha_residual, index) / outline.length)
        error = float(torch.stack(errors).median())
        return float(np.interp(error, _OUTLINE_ERROR_RANGE, (0, 1)))

    @torch.no_grad()
    def adopt_arm_gaps(self, surface: Splat, skeleton: Skeleton) -> None:
        """Give each target the gaps at the arms of the fused `surface`, so that they stay open."""
        is_arm = np.isin(skeleton.find_nearest_parts(surface.positions.numpy())[0], ARM_PARTS)
        surface, targets = surface.to(self._device), []
        values = surface.positions.new_tensor(is_arm[:, None])
        basis = self._corrections.compute_basis(surface.positions)
        for index, target in enumerate(self._targets):
            displaced_surface = self._displace_splat(surface, basis, index)
            rendering = render_splat(displaced_surface, target.camera, values=values)
            arm_mask = rendering.image.cpu().numpy()[..., 0] > 0.5
            targets.append(replace_arm_gaps(target, 255 * rendering.alpha.cpu().numpy(), arm_mask))
        self._targets = targets

    def start_detail_phase(self, fixed_splat: Splat, noise_level: float) -> None:
        """Adapt the loss and the rates to `noise_level`, and render `fixed_splat` in every view."""
        self.stage = "Fitting"
        self.learning_rates = _EXACT_DETAIL_RATES.interpolate(_NOISY_DETAIL_RATES, noise_level)
        self._prior_weights, self._prior_strength = _DETAIL_PRIOR, noise_level
        self._fixed_splat, self._noise_level = fixed_splat.to(self._device), noise_level
        self._prior, self._coarse_losses = None, self._build_view_losses(_COARSE_PIXEL_SIZE)
        self._fine_losses = self._build_view_losses(0)
        self._previous_step_count = self._shape_step_count
        self._first_fine_step = round((1 - _DETAIL_FINE_FRACTION) * self._detail_step_count)

    def _build_view_losses(self, min_pixel_size: float) -> list[ViewLoss]:
        """Return each view's loss, downscaled until a pixel spans `min_pixel_size` metres."""
        longest_side = np.median([max(camera.width, camera.height) for camera in self.cameras])
        factor = self.pixel_size / max(min_pixel_size, self.pixel_size)
        factor = min(max(factor, float(_MIN_LONGEST_SIDE / longest_side)), 1)
        # A loss is a sum over pixels, and must keep its weight against the prior.
        return [
            ViewLoss(target.downscale(factor), weight / factor**2, self._noise_level, self._device)
            for target, weight in zip(self._targets, self._view_weights, strict=True)
        ]

    def before_step(self, splat: Splat, step: int, is_resampled: bool) -> None:
        if step % len(self._targets) == 0:
            self._corrections.remove_mean()
        if is_resampled:
            self._basis = self._corrections.compute_basis(self.compose_scene(splat).positions)
        if is_resampled and self._prior_strength:
            min_scale = _MIN_SCALE_PIXELS * self.pixel_size
            distances = (splat.positions.detach() - self._face_centre).norm(dim=1)
            smoothness = torch.where(distances < FACE_RADIUS, _FACE_SMOOTHNESS, 1.0)
            self._prior = SurfacePrior(splat.positions, self._prior_weights, min_scale, smoothness)

    def backward(self, splat: Splat, view_index: int, step: int) -> None:
        view_losses = self._coarse_losses if step < self._first_fine_step else self._fine_losses
        loss = view_losses[view_index].compute_loss(
            self._displace_splat(self.compose_scene(splat), self._basis, view_index),
            self._corrections.compute_gain(view_index),
            step,
        )
        if self._prior and step % _PRIOR_INTERVAL == 0:
            prior_loss = self._prior.compute_loss(splat, step // _PRIOR_INTERVAL)
            loss = loss + self._prior_strength * _PRIOR_INTERVAL * prior_loss
        loss.backward()
        total_step_count = self._shape_step_count + self._detail_step_count
        self._corrections.step(view_index, (self._previous_step_count + step) / total_step_count)

    def _displace_splat(self, splat: Splat, basis: torch.Tensor, view_index: int) -> Splat:
        """Return `splat` as it is posed in one view. `basis` belongs to its positions."""
        displacement = self._corrections.compute_displacement(basis, view_index)
        return replace(splat, positions=splat.positions + displacement)

    @torch.no_grad()
    def compute_valid_mask(self, positions: np.ndarray) -> np.ndarray:
        """Return a mask (N,) of the `positions` that most views show inside the silhouette."""
        basis = self._corrections.compute_basis(torch.tensor(positions, device=self._device))

        def classify_points(view_index: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            displacement = self._corrections.compute_displacement(basis, view_index)
            return self._targets[view_index].classify_points(points + displacement.cpu().numpy())

        classifiers = (partial(classify_points, index) for index in range(len(self._targets)))
        return compute_outlier_fractions(positions, classifiers) <= _MAX_OUTLIER_FRACTION

    def compose_scene(self, splat: Splat) -> Splat:
        return splat.concatenate(self._fixed_splat) if self._fixed_splat else splat
