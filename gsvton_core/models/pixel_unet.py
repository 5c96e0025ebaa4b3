"""The small U-Net of the pixel classifiers whose weights are part of the package."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

_LEVEL_WIDTHS = 12, 20, 32, 32  # channels; each level halves the resolution
STRIDE = 2 ** (len(_LEVEL_WIDTHS) - 1)  # pixels; the sides of an input are multiples of it


class PixelUNet(nn.Module):
    """Maps (B, `channel_count`, H, W) to log odds (B, `class_count`, H, W)."""

    def __init__(self, channel_count: int, class_count: int = 1) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(_build_layer(first, second), _build_layer(second, second))
            for first, second in pairwise((channel_count, *_LEVEL_WIDTHS))
        )
        self.decoders = nn.ModuleList(
            _build_layer(fine + coarse, fine) for fine, coarse in pairwise(_LEVEL_WIDTHS)
        )
        self.head = nn.Conv2d(_LEVEL_WIDTHS[0], class_count, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        levels = []
        for encoder in self.encoders:
            levels.append(encoder(features))
            features = functional.max_pool2d(levels[-1], 2)
        features = levels.pop()
        for decoder in reversed(self.decoders):
            finer = levels.pop()
            features = decoder(
                torch.cat([finer, functional.interpolate(features, finer.shape[2:])], 1)
            )
        return self.head(features)


def _build_layer(input_count: int, output_count: int) -> nn.Sequential:
    convolution = nn.Conv2d(input_count, output_count, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_count), nn.ReLU(inplace=True))


@cache
def load_unet(path: Path) -> PixelUNet:
    """Return the network in the NPZ file `path`, in evaluation mode."""
    with np.load(path) as arrays:
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    with torch.device("meta"):  # so that loading draws no random numbers
        network = PixelUNet(tensors["encoders.0.0.0.weight"].shape[1], len(tensors["head.bias"]))
    network.load_state_dict(tensors, assign=True)
    return network.eval()
