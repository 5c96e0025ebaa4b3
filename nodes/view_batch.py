"""Joins views that were encoded one at a time into one batch for the host's sampler."""

from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..gsvton_core.errors import TryOnError

type Conditioning = list[list[Any]]  # entries of [embedding, options]


class BatchViews(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_BatchViews",
            display_name="Batch Views",
            category="GS-VTON/diffusion",
            description="Joins separately encoded views, so that they are sampled together. "
            "Qwen-Image's VAE needs this, since it encodes a batch as one video.",
            is_input_list=True,
            inputs=[
                io.Conditioning.Input(
                    "positive",
                    tooltip="Connect the positive conditioning: one for each view, or one for all "
                    "of them.",
                ),
                io.Conditioning.Input(
                    "negative",
                    tooltip="Connect the negative conditioning: one for each view, or one for all "
                    "of them.",
                ),
                io.Latent.Input(
                    "latents",
                    tooltip="Connect the latents from VAE Encode. Put Rebatch Images, with a "
                    "batch size of 1, before VAE Encode.",
                ),
                io.Mask.Input(
                    "masks",
                    optional=True,
                    tooltip="Connect one mask for each view. It is white where the view is "
                    "repainted.",
                ),
            ],
            outputs=[
                io.Conditioning.Output("positive"),
                io.Conditioning.Output("negative"),
                io.Latent.Output("latents"),
            ],
        )

    @classmethod
    def execute(
        cls,
        positive: list[Conditioning],
        negative: list[Conditioning],
        latents: list[dict[str, Tensor]],
        masks: list[Tensor] | None = None,
    ) -> io.NodeOutput:
        samples = _concatenate_batches([latent["samples"] for latent in latents], "latents")
        batch, view_count = {"samples": samples}, len(samples)
        if masks is not None:
            mask = _concatenate_batches(
                [item.reshape(-1, *item.shape[-2:]) for item in masks], "masks"
            )
            if len(mask) != view_count:
                raise TryOnError(
                    f"There are {len(mask)} masks for {view_count} encoded views. Put Rebatch "
                    "Images, with batch_size 1, before VAE Encode, and give one mask for each view."
                )
            # Beside a video latent, the host reads a mask of lower rank as the frames of one video.
            unit_axes = (1,) * (samples.ndim - mask.ndim)
            batch["noise_mask"] = mask.reshape(view_count, *unit_axes, *mask.shape[1:])
        return io.NodeOutput(
            _batch_conditioning(positive, view_count, "positive"),
            _batch_conditioning(negative, view_count, "negative"),
            batch,
        )


def _batch_conditioning(items: list[Conditioning], view_count: int, name: str) -> Conditioning:
    if len(items) not in (1, view_count):
        raise TryOnError(
            f"'{name}' has {len(items)} items for {view_count} views. Give one for each view, or "
            "one for all."
        )
    return _concatenate_batches(items, name)


def _concatenate_batches(items: list[Any], input_name: str) -> Any:
    """Concatenate the tensors of equally structured `items` along their batch axis."""
    first = items[0]
    if len({_get_structure(item) for item in items}) > 1:
        raise TryOnError(
            f"The items of '{input_name}' differ in shape. Encode every view at the same size, "
            "with the same prompt."
        )
    if isinstance(first, Tensor):
        return torch.cat(items)
    if isinstance(first, dict):
        return {
            key: _concatenate_batches([item[key] for item in items], input_name) for key in first
        }
    if isinstance(first, list):
        return [
            _concatenate_batches(list(column), input_name) for column in zip(*items, strict=True)
        ]
    return first


def _get_structure(item: object) -> object:
    if isinstance(item, Tensor):
        return item.shape[1:]
    if isinstance(item, dict):
        return frozenset(item)
    return len(item) if isinstance(item, list) else None
