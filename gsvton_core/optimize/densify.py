"""Splits the Gaussians with the largest position gradients, and prunes transparent ones."""

import math

import torch
from scipy.spatial.transform import Rotation

from .trainable_splat import TrainableSplat

_MIN_OPACITY = 0.02  # more transparent Gaussians contribute little and are pruned
_MIN_SPLIT_SCALE = 8e-4  # metres; a Gaussian is split only if its largest scale exceeds this
_CANDIDATES_PER_SPLIT = 3  # at most one candidate in this many is split per call
# Offset and scale of the two children along the parent's longest axis, as fractions of its scale.
# Together the children cover approximately the parent's extent.
_SPLIT_OFFSET, _SPLIT_SCALE_FACTOR = 0.7, 0.65


class Densifier:
    """Accumulates gradient statistics, and prunes and splits a `TrainableSplat` in place.

    `split_weights` (N,) multiply the priority with which each Gaussian and its children are split.
    """

    def __init__(self, gaussians: TrainableSplat, split_weights: torch.Tensor) -> None:
        self._gaussians, self._split_weights = gaussians, split_weights
        self._reset_statistics()

    def accumulate_gradients(self) -> None:
        """Accumulate position gradient norms. Call between the backward pass and the step."""
        gradient = self._gaussians.parameters["positions"].grad
        assert gradient is not None
        self._grad_norm_sum += gradient.norm(dim=1)

    @torch.no_grad()
    def prune_and_split(self, target_count: int, valid_mask: torch.Tensor) -> torch.Tensor:
        """Prune transparent Gaussians and those outside `valid_mask`; split up to `target_count`.

        Return each resulting Gaussian's parent index in the splat before the call.
        """
        splat = self._gaussians.to_splat()
        kept_indices = (valid_mask & (splat.opacities > _MIN_OPACITY)).nonzero()[:, 0]
        max_scales, major_axes = splat.scales[kept_indices].max(dim=1)
        # Gradient norm times scale approximates the loss reduction from one more Gaussian there.
        weighted_norms = (self._grad_norm_sum * self._split_weights)[kept_indices]
        split_scores = weighted_norms * max_scales * (max_scales > _MIN_SPLIT_SCALE)
        split_count = min(
            max(target_count - len(kept_indices), 0),
            int((split_scores > 0).sum()) // _CANDIDATES_PER_SPLIT,
        )
        split_indices = split_scores.topk(split_count).indices
        parent_indices = torch.cat([kept_indices, kept_indices[split_indices]])
        self._gaussians.select_rows(parent_indices)
        self._split_weights = self._split_weights[parent_indices]
        self._reset_statistics()
        if split_count == 0:
            return parent_indices

        rotations = Rotation.from_quat(
            splat.wxyz[kept_indices[split_indices]].cpu().numpy(), scalar_first=True
        )
        local_offsets = (
            torch.nn.functional.one_hot(major_axes[split_indices], 3)
            * max_scales[split_indices, None]
        )
        offsets = _SPLIT_OFFSET * max_scales.new_tensor(
            rotations.apply(local_offsets.cpu().numpy())
        )
        parameters = self._gaussians.parameters
        copy_indices = torch.arange(
            len(kept_indices), len(kept_indices) + split_count, device=kept_indices.device
        )
        for rows, sign in (split_indices, 1), (copy_indices, -1):
            parameters["positions"][rows] += sign * offsets
            parameters["log_scales"][rows, major_axes[split_indices]] += math.log(
                _SPLIT_SCALE_FACTOR
            )
        return parent_indices

    def _reset_statistics(self) -> None:
        self._grad_norm_sum = torch.zeros_like(self._gaussians.parameters["logits"])
