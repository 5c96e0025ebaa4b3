"""VITON-HD's ALIAS generator, with the published checkpoint keys. Inference only."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import IntEnum
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

type NoiseSampler = Callable[[int, int], Tensor]  # (height, width) -> a noise map of that shape

_INPUT_CHANNELS, _INJECTED_CHANNELS, _HIDDEN_CHANNELS = 9, 16, 128
# Each block's output channel count, as a multiple of the base width.
_BLOCK_WIDTH_FACTORS = dict.fromkeys(("head_0", "G_middle_0", "G_middle_1"), 16.0)
_BLOCK_WIDTH_FACTORS |= {f"up_{index}": 8 / 2**index for index in range(5)}
_MASKED_BLOCK_COUNT = 5  # the first blocks normalise the misaligned region separately
_create_conv3x3 = partial(nn.Conv2d, kernel_size=3, padding=1)
_apply_activation = partial(functional.leaky_relu, negative_slope=0.2, inplace=True)


class ParseLabel(IntEnum):
    """The labels of the segmentation map that conditions the generator."""

    BACKGROUND = 0
    PRESERVED = 1
    ACCESSORY = 2
    HAIR = 3
    LEFT_ARM = 4
    RIGHT_ARM = 5
    OTHER = 6


def _normalize_instance(features: Tensor) -> Tensor:
    return functional.group_norm(features, features.shape[1])


def _normalize_region(features: Tensor, region_mask: Tensor) -> Tensor:
    area = region_mask.sum((2, 3), keepdim=True)
    area = torch.where(area == 0, 1, area)
    mean = (features * region_mask).sum((2, 3), keepdim=True) / area
    return (
        _normalize_instance(torch.lerp(mean, features, region_mask))
        * (area / region_mask[0].numel()).sqrt()
    )


class _SpectralConvolution(nn.Module):
    """A convolution whose weight is divided by its stored spectral norm.

    Torch's `spectral_norm` cannot load a state dict that has no version metadata.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 3) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.empty(out_channels)) if kernel_size > 1 else None
        self.weight_orig = nn.Parameter(
            torch.empty(out_channels, in_channels, kernel_size, kernel_size)
        )
        self.weight_u = nn.Parameter(torch.empty(out_channels))
        self.weight_v = nn.Parameter(torch.empty(in_channels * kernel_size**2))

    def forward(self, features: Tensor) -> Tensor:
        norm = self.weight_u @ self.weight_orig.flatten(1) @ self.weight_v
        return functional.conv2d(features, self.weight_orig / norm, self.bias, padding="same")


class _AliasNorm(nn.Module):
    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__()
        self.noise_scale = nn.Parameter(torch.zeros(channels))
        self.conv_shared = nn.Sequential(
            _create_conv3x3(class_count, _HIDDEN_CHANNELS), nn.ReLU(inplace=True)
        )
        self.conv_gamma = _create_conv3x3(_HIDDEN_CHANNELS, channels)
        self.conv_beta = _create_conv3x3(_HIDDEN_CHANNELS, channels)

    def forward(self, features: Tensor, segmentation: Tensor, noise: NoiseSampler) -> Tensor:
        features = features + self.noise_scale[:, None, None] * noise(*features.shape[2:]).to(
            features
        )
        if segmentation.shape[1] > len(ParseLabel):
            misaligned_mask = segmentation[:, -1:]
            features = _normalize_region(features, misaligned_mask) + _normalize_region(
                features, 1 - misaligned_mask
            )
        else:
            features = _normalize_instance(features)
        hidden = self.conv_shared(segmentation)
        return self.conv_beta(hidden).addcmul_(features, self.conv_gamma(hidden).add_(1))


class _AliasResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, class_count: int) -> None:
        super().__init__()
        hidden_channels = min(in_channels, out_channels)
        self.conv_0 = _SpectralConvolution(in_channels, hidden_channels)
        self.conv_1 = _SpectralConvolution(hidden_channels, out_channels)
        self.norm_0, self.norm_1 = (
            _AliasNorm(in_channels, class_count),
            _AliasNorm(hidden_channels, class_count),
        )
        self._has_learned_shortcut = in_channels != out_channels
        if self._has_learned_shortcut:
            self.conv_s = _SpectralConvolution(in_channels, out_channels, 1)
            self.norm_s = _AliasNorm(in_channels, class_count)

    def forward(self, features: Tensor, segmentation: Tensor, noise: NoiseSampler) -> Tensor:
        shortcut = features
        if self._has_learned_shortcut:
            shortcut = self.conv_s(self.norm_s(features, segmentation, noise))
        features = self.conv_0(_apply_activation(self.norm_0(features, segmentation, noise)))
        return shortcut + self.conv_1(_apply_activation(self.norm_1(features, segmentation, noise)))


class AliasGenerator(nn.Module):
    """The alignment-aware segment (ALIAS) generator. `width` is the base channel count."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        in_channels = 16 * width
        for level, (name, factor) in enumerate(_BLOCK_WIDTH_FACTORS.items()):
            injected_channels = _INJECTED_CHANNELS if level else in_channels
            self.add_module(f"conv_{level}", _create_conv3x3(_INPUT_CHANNELS, injected_channels))
            out_channels, class_count = (
                int(factor * width),
                len(ParseLabel) + (level < _MASKED_BLOCK_COUNT),
            )
            self.add_module(name, _AliasResidualBlock(in_channels, out_channels, class_count))
            in_channels = out_channels + _INJECTED_CHANNELS
        self.conv_img = _create_conv3x3(out_channels, 3)

    @staticmethod
    def from_state_dict_shapes(weights: Mapping[str, Tensor]) -> AliasGenerator:
        """Return a generator whose layer sizes match `weights`, without loading `weights`."""
        return AliasGenerator(len(weights["conv_0.weight"]) // 16)

    def forward(
        self, inputs: Tensor, segmentation: Tensor, misaligned_mask: Tensor, noise: NoiseSampler
    ) -> Tensor:
        """Return (N, 3, H, W) RGB in [-1, 1]. H and W must be multiples of 128.

        `inputs` (N, 9, H, W) holds the agnostic image, the pose image and the warped accessory.
        `segmentation` (N, 7, H, W) is one-hot, and `misaligned_mask` is (N, 1, H, W).
        """
        split_segmentation = torch.cat([segmentation, misaligned_mask], dim=1)
        split_segmentation[:, ParseLabel.ACCESSORY] -= misaligned_mask[:, 0]
        for level, name in enumerate(_BLOCK_WIDTH_FACTORS):
            stride = 128 >> level
            injected = self.get_submodule(f"conv_{level}")(inputs[..., ::stride, ::stride])
            if level == 0:
                features = injected
            else:
                features = torch.cat(
                    [functional.interpolate(features, scale_factor=2), injected], 1
                )
            block_segmentation = split_segmentation if level < _MASKED_BLOCK_COUNT else segmentation
            features = self.get_submodule(name)(
                features, block_segmentation[..., ::stride, ::stride], noise
            )
        return self.conv_img(_apply_activation(features)).tanh()
