"""Trains the ear classifier on procedural images, and replaces the packaged one.

It takes about 18 CPU minutes.
"""

import argparse
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from gsvton_core.anchors.ear_segmentation import EAR_WINDOW
from gsvton_core.anchors.portrait_window import PortraitWindow
from gsvton_core.models.pixel_unet import PixelUNet

from .synthetic_ears import sample_ear_example
from .synthetic_prints import Random
from .unet_training import train_unet

_BATCH_SIZE, _WEIGHT_DECAY = 8, 0.05
_EXAMPLE_COUNT = 8000
_EPOCH_COUNT = 6  # drawing an example costs about as much as one pass over it
_CROP_SHAPE = 80, 64  # pixels; random crops augment the examples and halve the cost
_POSITIVE_WEIGHT = 2.0  # a fragment that remains is more visible than a mask that is too wide
_PRIOR_LOG_ODDS = -4.0  # the initial output; jewellery covers few pixels


def train_classifier(
    window: PortraitWindow, sample_example: Callable[[Random], np.ndarray], example_count: int
) -> None:
    """Train from random weights. `sample_example` returns input channels, followed by labels."""
    random = np.random.default_rng(0)
    examples = [torch.from_numpy(sample_example(random)).half() for _ in range(example_count)]
    torch.manual_seed(0)
    network = PixelUNet(examples[0].shape[-1] - window.class_count, window.class_count)
    torch.nn.init.constant_(network.get_parameter("head.bias"), _PRIOR_LOG_ODDS)
    order = np.concatenate([random.permutation(example_count) for _ in range(_EPOCH_COUNT)])
    batches = order.reshape(-1, _BATCH_SIZE)

    def compute_loss(step_index: int) -> torch.Tensor:
        indices = batches[step_index]
        batch = torch.stack([_crop_example(examples[index], random) for index in indices]).float()
        channels, labels = batch[..., : -window.class_count], batch[..., -window.class_count :]
        log_odds = network(channels.contiguous().permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return functional.binary_cross_entropy_with_logits(
            log_odds, labels, pos_weight=torch.tensor(_POSITIVE_WEIGHT)
        )

    train_unet(network, compute_loss, len(batches), _WEIGHT_DECAY, window.weights_path)


def _crop_example(example: torch.Tensor, random: Random) -> torch.Tensor:
    top, left = random.integers(np.subtract(example.shape[:2], _CROP_SHAPE) + 1)
    return example[top : top + _CROP_SHAPE[0], left : left + _CROP_SHAPE[1]]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    train_classifier(EAR_WINDOW, sample_ear_example, _EXAMPLE_COUNT)


if __name__ == "__main__":
    main()
