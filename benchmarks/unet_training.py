"""The training loop of the packaged pixel classifiers."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from gsvton_core.models.pixel_unet import PixelUNet

_MAX_LEARNING_RATE, _WARM_UP_FRACTION = 8e-3, 0.1  # of the one-cycle schedule


def train_unet(
    network: PixelUNet,
    compute_loss: Callable[[int], torch.Tensor],
    step_count: int,
    weight_decay: float,
    weights_path: Path,
) -> None:
    """Minimise `compute_loss(step_index)`, and write the weights of `network` to `weights_path`."""
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=weight_decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _MAX_LEARNING_RATE, step_count, pct_start=_WARM_UP_FRACTION
    )
    for step_index in range(step_count):
        optimizer.zero_grad()
        compute_loss(step_index).backward()
        optimizer.step()
        schedule.step()
    arrays = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    np.savez_compressed(weights_path, **arrays)
