"""Measures how much each Gaussian contributes to a view."""

import numpy as np
import torch

from ..render import render_splat
from ..scene.camera import Camera
from ..scene.splat import Splat


def accumulate_contributions(splat: Splat, camera: Camera, channels: np.ndarray) -> np.ndarray:
    """Return each Gaussian's sum (N, C) of `channels` (H, W, C) times its blending weights."""
    # A rendering is linear in the values, so its gradient is exactly this sum.
    with torch.inference_mode(False):
        cloned_splat = splat.map_tensors(torch.clone)
        values = cloned_splat.positions.new_zeros(
            (len(cloned_splat), channels.shape[2]), requires_grad=True
        )
        image = render_splat(cloned_splat, camera, values=values).image
        return torch.autograd.grad(image, values, image.new_tensor(channels))[0].cpu().numpy()
