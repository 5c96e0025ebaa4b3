"""A loss on a view's outline that depends on its mean position, and not on its detail.

Masks are ragged, and edge pixels mix the person with the background. Where the views disagree
about them, a per-pixel loss is least for a translucent fringe that has the background's colour.
"""

import numpy as np
import torch
from scipy import ndimage

from ..imaging.masks import erode_mask
from .narrow_gaps import find_narrow_gaps
from .training_target import MIN_PERSON_ALPHA, Target

_EDGE_RADIUS = 2  # pixels inside the outline that may mix both colours
_BLOCK_SIZE = 4  # pixels; alpha errors of opposite signs cancel within a block
_MIN_UNKNOWN_WIDTH = 3  # pixels; a thinner unknown band is an edge, which the matte decides
_GAP_WEIGHT = 2.0  # a third of the views then clear a narrow gap; 3 frays cloth beside it


class OutlineLoss:
    """The outline of `target`, with its masks on `device`."""

    def __init__(self, target: Target, device: torch.device) -> None:
        is_person = target.alpha >= MIN_PERSON_ALPHA
        is_unknown = ndimage.binary_opening(target.unknown_mask, np.ones((_MIN_UNKNOWN_WIDTH,) * 2))
        self.length = max(int((is_person & ~erode_mask(is_person, 1)).sum()), 1)  # pixels
        self._is_interior = torch.from_numpy(erode_mask(is_person, _EDGE_RADIUS)).to(device)
        self._is_known = torch.from_numpy(~is_unknown).to(device)
        is_gap = find_narrow_gaps(target.alpha) & ~target.unknown_mask
        self._is_gap = torch.from_numpy(is_gap).to(device)

    def compute_pixel_weights(self, edge_weight: float) -> torch.Tensor:
        """Return weights (H, W): 1 in the interior, more in narrow gaps, else `edge_weight`."""
        weights = self._is_interior.float().clamp_(min=edge_weight)
        return weights.masked_fill_(self._is_gap, _GAP_WEIGHT)

    def compute_loss(self, alpha_residual: torch.Tensor, step: int) -> torch.Tensor:
        """Return the area in pixels by which the outlines differ, from `alpha_residual` (H, W).

        `step` shifts the blocks, so that their boundaries leave no pattern.
        """
        top, left = divmod(step % _BLOCK_SIZE**2, _BLOCK_SIZE)
        residual = alpha_residual * self._is_known
        padded = torch.nn.functional.pad(residual[None], (left, _BLOCK_SIZE, top, _BLOCK_SIZE))
        return torch.nn.functional.avg_pool2d(padded, _BLOCK_SIZE, divisor_override=1).abs().sum()
