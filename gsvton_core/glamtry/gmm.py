"""The geometric matching module (GMM), with VITON-HD's and CP-VTON+'s checkpoint keys."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..accessory.thin_plate_spline import CONTROLS_PER_SIDE, compute_spline_grid

INPUT_SIZE = 192, 256  # width and height, in pixels
PUBLISHED_WIDTH = 64
VITON_HD_CHANNELS, CP_VTON_CHANNELS = 7, 22
_FEATURE_POSITION_COUNT = 16 * 12  # the feature map's height times its width
_DOWNSAMPLING_CONV, _SAME_SIZE_CONV = (4, 2, 1), (3, 1, 1)  # kernel, stride and padding
# Each variant's feature normalisation epsilon, and the half-extent of its identity grid.
_VITON_HD_EPSILON, _CP_VTON_EPSILON = 1e-24, 1e-6
_VITON_HD_SPAN, _CP_VTON_SPAN = 0.9, 1.0


class _FeatureExtractor(nn.Module):
    def __init__(self, channels: int, width: int, epsilon: float) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for factor, geometry in zip(
            (1, 2, 4, 8, 8, 8), [_DOWNSAMPLING_CONV] * 4 + [_SAME_SIZE_CONV] * 2, strict=True
        ):
            layers += nn.Conv2d(channels, width * factor, *geometry), nn.ReLU(inplace=True)
            layers.append(nn.BatchNorm2d(channels := width * factor))
        self.model, self._epsilon = nn.Sequential(*layers[:-1]), epsilon

    def forward(self, images: Tensor) -> Tensor:
        features = self.model(images)
        return features * (features.square().sum(1, keepdim=True) + self._epsilon).rsqrt()


class _ThetaRegressor(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = _FEATURE_POSITION_COUNT
        for factor, geometry in zip(
            (8, 4, 2, 1), [_DOWNSAMPLING_CONV] * 2 + [_SAME_SIZE_CONV] * 2, strict=True
        ):
            layers.append(nn.Conv2d(channels, width * factor, *geometry))
            layers += nn.BatchNorm2d(channels := width * factor), nn.ReLU(inplace=True)
        self.conv = nn.Sequential(*layers)
        self.linear = nn.Linear(width * _FEATURE_POSITION_COUNT // 16, 2 * CONTROLS_PER_SIDE**2)

    def forward(self, correlation: Tensor) -> Tensor:
        return self.linear(self.conv(correlation).flatten(1)).tanh()


class Gmm(nn.Module):
    """Predicts the thin-plate spline that warps a product image onto a person.

    `person_channels` selects VITON-HD's or CP-VTON+'s variant, whose sampling grids also differ.
    """

    def __init__(
        self,
        person_channels: int = VITON_HD_CHANNELS,
        accessory_channels: int = 3,
        width: int = PUBLISHED_WIDTH,
    ) -> None:
        super().__init__()
        self.is_cp_vton, self.accessory_channels = (
            person_channels == CP_VTON_CHANNELS,
            accessory_channels,
        )
        epsilon = _CP_VTON_EPSILON if self.is_cp_vton else _VITON_HD_EPSILON
        self.extractionA = _FeatureExtractor(person_channels, width, epsilon)
        self.extractionB = _FeatureExtractor(accessory_channels, width, epsilon)
        self.regression = _ThetaRegressor(width)

    @staticmethod
    def from_state_dict_shapes(weights: Mapping[str, Tensor]) -> Gmm:
        """Return a GMM whose layer sizes match `weights`, without loading `weights`."""
        person_weight, accessory_weight = (
            weights[f"extraction{branch}.model.0.weight"] for branch in "AB"
        )
        return Gmm(
            CP_VTON_CHANNELS if person_weight.shape[1] == CP_VTON_CHANNELS else VITON_HD_CHANNELS,
            1 if accessory_weight.shape[1] == 1 else 3,
            len(person_weight),
        )

    def compute_correlation(self, person: Tensor, accessory: Tensor) -> Tensor:
        """Return (N, 192, 16, 12) cosine similarities of the features of `person` and `accessory`.

        There is one channel per feature position of `person`.
        """
        similarities = torch.einsum(
            "ncyx,ncij->nxyij", self.extractionA(person), self.extractionB(accessory)
        )
        return similarities.flatten(1, 2)

    def forward(self, person: Tensor, accessory: Tensor) -> Tensor:
        """Return `theta` (N, 50) in [-1, 1]: all control point x offsets, then all y offsets."""
        return self.regression(self.compute_correlation(person, accessory))

    def compute_sampling_grid(self, theta: Tensor, height: int, width: int) -> Tensor:
        """Return the (N, height, width, 2) `grid_sample` grid of the spline `theta`."""
        return compute_spline_grid(
            theta, height, width, _CP_VTON_SPAN if self.is_cp_vton else _VITON_HD_SPAN
        )

    def warp_images(self, images: Tensor, grid: Tensor) -> Tensor:
        """Return `images` (N, C, H, W) resampled at `grid`, with border padding."""
        # CP-VTON+ was trained with a PyTorch version that always aligned corners.
        return nn.functional.grid_sample(
            images, grid, padding_mode="border", align_corners=self.is_cp_vton
        )
