"""Loads a GMM or an ALIAS generator from a checkpoint file."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from ..errors import TryOnError
from ..models.read_errors import translate_read_errors
from ..models.torch_file import read_state_dict
from ..runtime import LoadedModel
from .alias import AliasGenerator
from .gmm import Gmm

CHECKPOINT_SUFFIXES = ".pth", ".pt", ".safetensors"
_CHECKPOINT_DESCRIPTIONS = {
    Gmm: "a GMM such as gmm_final.pth",
    AliasGenerator: "VITON-HD's alias_final.pth",
}


@torch.inference_mode(False)
def read_network(network_class: type[Gmm] | type[AliasGenerator], path: Path) -> LoadedModel:
    """Return the `network_class` loaded from `path`: frozen, float32 and in evaluation mode.

    The layer sizes come from the checkpoint's tensors.
    """
    if not path.is_file():
        raise TryOnError(
            f"{path} does not exist. Give the path of {_CHECKPOINT_DESCRIPTIONS[network_class]}."
        )
    with translate_read_errors(path):
        is_pickle = path.suffix.lower() != ".safetensors"
        state_dict = read_state_dict(path) if is_pickle else load_file(path)
    try:
        # A plain dict carries no layer versions, so old files may lack batch counters.
        weights = {
            name: tensor.float() if tensor.ndim else tensor for name, tensor in state_dict.items()
        }
        with torch.device("meta"):
            network = network_class.from_state_dict_shapes(weights)
        network.load_state_dict(weights, assign=True)
    except (AttributeError, KeyError, IndexError, RuntimeError, TypeError) as error:
        detail = " ".join(str(error).split("\n")[:2][-1].split())[:120]
        raise TryOnError(
            f"{path.name} does not match the network ({detail}). "
            f"Choose {_CHECKPOINT_DESCRIPTIONS[network_class]}."
        ) from error
    return LoadedModel(network.eval().requires_grad_(False))
