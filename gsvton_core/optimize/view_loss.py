"""The loss of one view of a person at one resolution."""

import torch

from ..scene.splat import Splat
from .outline_loss import OutlineLoss
from .training_target import Target

_OUTLINE_WEIGHT = 0.15  # of `OutlineLoss`; a larger weight tears the surface at the outline


class ViewLoss:
    """The loss against `target` times `weight`, with all of its images on `device`.

    `OutlineLoss` replaces the loss of edge pixels as `noise_level` rises from 0 to 1.
    """

    def __init__(
        self, target: Target, weight: float, noise_level: float, device: torch.device
    ) -> None:
        self._target, self._outline = target, OutlineLoss(target, device)
        self._pixel_weights = weight * self._outline.compute_pixel_weights(1 - noise_level)
        self._outline_weight = weight * noise_level * _OUTLINE_WEIGHT

    def compute_loss(self, splat: Splat, gain: torch.Tensor, step: int) -> torch.Tensor:
        """Return the scalar loss of `splat`, whose colours are multiplied by `gain` (3,)."""
        comparison = self._target.compare_render(splat, gain, self._pixel_weights)
        if not self._outline_weight:
            return comparison.loss
        outline_area = self._outline.compute_loss(comparison.alpha_residual, step)
        return comparison.loss + self._outline_weight * outline_area
