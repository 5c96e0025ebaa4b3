"""Attention processors that attend to garment features and to other views.

The processors are stateless. Shared state is passed with each call, as
`cross_attention_kwargs={"shared": ...}`, so a cached model never retains the state of an unfinished
job.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

type KeysAndValues = dict[str, tuple[Tensor, Tensor]]  # by layer


def compute_attention(layer: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Return multi-head attention with the shape of `queries`, (..., N, C).

    `keys` and `values` are (..., M, C) and are broadcast over the leading axes of `queries`.
    """
    batch_shape = queries.shape[:-2]
    heads = (
        tokens.expand(*batch_shape, -1, -1)
        .flatten(0, -3)
        .unflatten(-1, (layer.heads, -1))
        .transpose(1, 2)
        for tokens in (queries, keys, values)
    )
    attended = nn.functional.scaled_dot_product_attention(*heads)
    return attended.transpose(1, 2).reshape(queries.shape)


def _append_tokens(tokens: Tensor, extra_tokens: Tensor) -> Tensor:
    return torch.cat([tokens, extra_tokens.expand(*tokens.shape[:-2], -1, -1)], dim=-2)


class RecordingCompleteError(Exception):
    """Aborts the garment UNet's forward pass, whose later activations are unused."""


@dataclass(frozen=True)
class GarmentRecorder:
    """Records the input of one of the garment UNet's self-attention layers in `shared`."""

    name: str
    layer_count: int

    def __call__(
        self,
        layer: Any,
        tokens: Tensor,
        encoder_hidden_states: Tensor | None = None,
        attention_mask: None = None,
        shared: dict[str, Tensor] | None = None,
    ) -> Tensor:
        if encoder_hidden_states is None and shared is not None:
            shared[self.name] = tokens
            if len(shared) == self.layer_count:
                raise RecordingCompleteError
        context = tokens if encoder_hidden_states is None else encoder_hidden_states
        attended = compute_attention(
            layer, layer.to_q(tokens), layer.to_k(context), layer.to_v(context)
        )
        return layer.to_out[0](attended)


@dataclass(frozen=True)
class TryOnAttentionState:
    """State shared by the try-on UNet's processors during one timestep.

    A batch holds the unconditional views, then the same views with conditioning.
    """

    garment: dict[str, Tensor]  # (1, N, C) by layer
    image_tokens: Tensor  # (2, 16, C)
    # If empty, the next forward pass fills it. That pass must contain only the reference view.
    reference: KeysAndValues | None


@dataclass(frozen=True)
class ReferenceAttention:
    """Self-attention over the person, the garment and the reference view (GS-VTON, Eq. 6)."""

    name: str

    def __call__(
        self,
        layer: Any,
        tokens: Tensor,
        encoder_hidden_states: None,
        attention_mask: None,
        shared: TryOnAttentionState,
    ) -> Tensor:
        halves, garment_features = tokens.unflatten(0, (2, -1)), shared.garment[self.name]
        # The unconditional half attends to zero tokens, which still receive softmax weight.
        garment = torch.stack([torch.zeros_like(garment_features), garment_features])
        keys, values = (
            _append_tokens(projection(halves), projection(garment))
            for projection in (layer.to_k, layer.to_v)
        )
        if shared.reference is not None:
            if self.name in shared.reference:
                keys, values = map(_append_tokens, (keys, values), shared.reference[self.name])
            else:
                shared.reference[self.name] = keys, values
        return layer.to_out[0](
            compute_attention(layer, layer.to_q(halves), keys, values).flatten(0, 1)
        )


class ImagePromptAttention(nn.Module):
    """Decoupled cross-attention: the sum of attention to the text and to the image tokens."""

    def __init__(self, context_width: int, width: int) -> None:
        super().__init__()
        self.to_k_ip = nn.Linear(context_width, width, bias=False)
        self.to_v_ip = nn.Linear(context_width, width, bias=False)

    # diffusers passes only the arguments that it finds in the signature of __call__.
    def __call__(
        self,
        layer: Any,
        tokens: Tensor,
        encoder_hidden_states: Tensor,
        attention_mask: None,
        shared: TryOnAttentionState,
    ) -> Tensor:
        queries = layer.to_q(tokens).unflatten(0, (2, -1))
        text, image = encoder_hidden_states[:, None], shared.image_tokens[:, None]
        attended = compute_attention(layer, queries, layer.to_k(text), layer.to_v(text))
        attended = attended + compute_attention(
            layer, queries, self.to_k_ip(image), self.to_v_ip(image)
        )
        return layer.to_out[0](attended.flatten(0, 1))


@dataclass
class PersonaAttentionState:
    """State shared by the `PersonaAttention` processors during one timestep."""

    self_attention_weight: float
    is_recording: bool = True
    key_views: dict[str, list[tuple[Tensor, Tensor]]] = field(default_factory=dict)  # by layer


@dataclass(frozen=True)
class PersonaAttention:
    """Blends self-attention with the mean attention to the key views (GS-VTON, Eq. 8)."""

    name: str

    def __call__(
        self,
        layer: Any,
        tokens: Tensor,
        encoder_hidden_states: Tensor | None = None,
        attention_mask: None = None,
        shared: PersonaAttentionState | None = None,
    ) -> Tensor:
        context = tokens if encoder_hidden_states is None else encoder_hidden_states
        queries, keys, values = layer.to_q(tokens), layer.to_k(context), layer.to_v(context)
        attended = compute_attention(layer, queries, keys, values)
        if shared is not None and encoder_hidden_states is None:
            recorded = shared.key_views.setdefault(self.name, [])
            if shared.is_recording:
                recorded.extend(zip(keys, values, strict=True))
            else:
                key_view_attention = sum(
                    compute_attention(layer, queries, *view) for view in recorded
                ) / len(recorded)
                attended = (
                    shared.self_attention_weight * attended
                    + (1 - shared.self_attention_weight) * key_view_attention
                )
        return layer.to_out[0](attended)
