"""Converts a network's training state to and from arrays, so that training can be resumed."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ..storage.array_file import Arrays


def export_training_state(
    weights: Mapping[str, Tensor], optimizer: torch.optim.Optimizer, losses: list[float]
) -> Arrays:
    """Return copies of `weights` by name, `optimizer` state as "name:key", and `losses`."""
    tensors = dict(weights)
    for name, weight in weights.items():
        tensors |= {
            f"{name}:{key}": value for key, value in optimizer.state.get(weight, {}).items()
        }
    arrays = {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
    return arrays | {"losses": np.array(losses)}


@torch.no_grad()
def restore_training_state(
    state: Arrays, weights: Mapping[str, Tensor], optimizer: torch.optim.Optimizer
) -> list[float]:
    """Load `state` into `weights` and `optimizer`, and return the loss of each completed step."""
    for array_name, array in state.items():
        name, _, key = array_name.partition(":")
        if (weight := weights.get(name)) is None:
            continue
        if key:
            device = "cpu" if key == "step" else weight.device
            optimizer.state[weight][key] = torch.tensor(array, device=device)
        else:
            weight.copy_(torch.tensor(array))
    return list(state["losses"].tolist())
