"""Resamples CLIP garment features to 16 image tokens. Attributes are IDM-VTON checkpoint keys."""

import torch
from torch import Tensor, nn

from .attention import compute_attention

_WIDTH, _LAYER_COUNT, _TOKEN_COUNT = 1280, 4, 16


class _PerceiverAttention(nn.Module):
    heads = 20

    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(_WIDTH), nn.LayerNorm(_WIDTH)
        self.to_q = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.to_kv = nn.Linear(_WIDTH, 2 * _WIDTH, bias=False)
        self.to_out = nn.Linear(_WIDTH, _WIDTH, bias=False)

    def forward(self, image_features: Tensor, tokens: Tensor) -> Tensor:
        tokens = self.norm2(tokens)
        keys, values = self.to_kv(torch.cat([self.norm1(image_features), tokens], dim=1)).chunk(
            2, dim=-1
        )
        return self.to_out(compute_attention(self, self.to_q(tokens), keys, values))


class _PerceiverLayer(nn.Sequential):
    def __init__(self) -> None:
        up_projection = nn.Linear(_WIDTH, 4 * _WIDTH, bias=False)
        down_projection = nn.Linear(4 * _WIDTH, _WIDTH, bias=False)
        super().__init__(
            _PerceiverAttention(),
            nn.Sequential(nn.LayerNorm(_WIDTH), up_projection, nn.GELU(), down_projection),
        )

    def update_tokens(self, image_features: Tensor, tokens: Tensor) -> Tensor:
        attention, feed_forward = self
        tokens = tokens + attention(image_features, tokens)
        return tokens + feed_forward(tokens)


class Resampler(nn.Module):
    """A Perceiver resampler from (B, N, image_width) features to (B, 16, token_width) tokens."""

    def __init__(self, image_width: int, token_width: int) -> None:
        super().__init__()
        self.latents = nn.Parameter(torch.zeros(1, _TOKEN_COUNT, _WIDTH))
        self.proj_in, self.proj_out = nn.Linear(image_width, _WIDTH), nn.Linear(_WIDTH, token_width)
        self.norm_out = nn.LayerNorm(token_width)
        self.layers = nn.ModuleList(_PerceiverLayer() for _ in range(_LAYER_COUNT))

    def forward(self, image_features: Tensor) -> Tensor:
        image_features, tokens = (
            self.proj_in(image_features),
            self.latents.expand(len(image_features), -1, -1),
        )
        for layer in self.layers:
            assert isinstance(layer, _PerceiverLayer)
            tokens = layer.update_tokens(image_features, tokens)
        return self.norm_out(self.proj_out(tokens))
