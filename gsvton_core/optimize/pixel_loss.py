"""The L1 loss between a render and a photo: one fused kernel on a CPU, and torch elsewhere."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

_ALPHA_WEIGHT = 0.4  # of the alpha error, relative to the colour error averaged over channels


@dataclass(frozen=True, eq=False)
class TargetTensors:
    """The images of one target, on the rendering device."""

    photo: Tensor  # uint8 (H, W, 3)
    background: Tensor  # uint8 (H, W, 3), visible where the splat is transparent
    alpha: Tensor  # uint8 (H, W)
    has_colour: Tensor  # boolean (H, W), true where the colour error counts
    has_alpha: Tensor  # boolean (H, W), true where the alpha error counts

    def composite_render(self, foreground: Tensor, alpha: Tensor) -> Tensor:
        """Return premultiplied `foreground` (H, W, 3) with `alpha` (H, W) over `background`."""
        return torch.addcmul(foreground, 1 - alpha[..., None], self.background / 255)


def compute_pixel_loss(
    foreground: Tensor, alpha: Tensor, gain: Tensor, weights: Tensor, target: TargetTensors
) -> Tensor:
    """Return the colour and alpha errors against `target`, summed over the pixels.

    `foreground` (H, W, 3) is premultiplied by `alpha` (H, W), and `gain` (3,) multiplies it. The
    loss is differentiable in these three. `weights` (H, W) multiply the error of each pixel.
    """
    compute_loss = _FusedPixelLoss.apply if foreground.is_cpu else compute_reference_loss
    loss: Tensor = compute_loss(foreground, alpha, gain, weights, target)
    return loss


def compute_reference_loss(
    foreground: Tensor, alpha: Tensor, gain: Tensor, weights: Tensor, target: TargetTensors
) -> Tensor:
    """Return the result of `compute_pixel_loss`, computed by torch on any device."""
    image = target.composite_render(foreground * gain, alpha)
    colour_errors = (image - target.photo / 255).abs().mean(2) * target.has_colour
    alpha_errors = (alpha - target.alpha / 255).abs() * target.has_alpha
    return ((colour_errors + _ALPHA_WEIGHT * alpha_errors) * weights).sum()


class _FusedPixelLoss(torch.autograd.Function):
    """Computes the gradients together with the loss, in one pass over the images."""

    @staticmethod
    def forward(
        ctx: Any,
        foreground: Tensor,
        alpha: Tensor,
        gain: Tensor,
        weights: Tensor,
        target: TargetTensors,
    ) -> Tensor:
        from .pixel_loss_kernel import compare_pixels

        tensors = foreground, alpha, gain, weights, *vars(target).values()
        arrays = (tensor.detach().numpy().ravel() for tensor in tensors)
        loss, *gradients = compare_pixels(*arrays, np.float32(_ALPHA_WEIGHT))
        ctx.gradients = [
            torch.from_numpy(gradient).view_as(tensor)
            for gradient, tensor in zip(gradients, (foreground, alpha, gain), strict=True)
        ]
        return foreground.new_tensor(float(loss))

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        (factor,) = output_gradients
        gradients = ctx.gradients if factor == 1 else [factor * values for values in ctx.gradients]
        return *gradients, None, None
