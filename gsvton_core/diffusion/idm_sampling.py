"""Denoises a batch of views with IDM-VTON, using the first as the reference view."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..models.network import import_class, load_to_device
from ..runtime import Runtime, track_progress
from .attention import RecordingCompleteError, TryOnAttentionState
from .idm_model import TryOnModel
from .settings import TryOnSettings
from .shared_components import (
    LATENT_STRIDE,
    clone_scheduler,
    encode_images,
    encode_masked_image,
    to_normalized_tensor,
    tokenize_prompts,
)

_NEGATIVE_PROMPT = "monochrome, lowres, bad anatomy, worst quality, low quality"


@dataclass(frozen=True, eq=False)
class PromptEmbeddings:
    """Text and image embeddings. In a tensor with two rows, row 0 is unconditional."""

    text: Tensor  # (2, 77, C)
    pooled: Tensor  # (2, P)
    garment_text: Tensor  # (1, 77, C)
    garment_image: Tensor  # (2, N, I), CLIP's hidden state


def encode_prompts(
    model: TryOnModel, caption: str, photo: np.ndarray, runtime: Runtime
) -> PromptEmbeddings:
    """Return the CLIP embeddings of a garment's `caption` and uint8 RGB `photo`."""
    *encoders, image_encoder = load_to_device(runtime, *model.text_encoders, model.image_encoder)
    prompts = [_NEGATIVE_PROMPT, f"model is wearing {caption}", f"a photo of {caption}"]
    outputs = [
        encoder(tokenize_prompts(tokenizer, encoder, prompts), output_hidden_states=True)
        for tokenizer, encoder in zip(model.tokenizers, encoders, strict=True)
    ]
    text = torch.cat([output.hidden_states[-2] for output in outputs], dim=-1)
    side = image_encoder.config.image_size
    processor = import_class("transformers", "CLIPImageProcessor")(size=side, crop_size=side)
    pixels = processor(photo, return_tensors="pt")["pixel_values"].to(text)
    image_output = image_encoder(
        torch.cat([torch.zeros_like(pixels), pixels]), output_hidden_states=True
    )
    return PromptEmbeddings(
        text[:2], outputs[1].text_embeds[:2], text[2:], image_output.hidden_states[-2]
    )


def encode_view(vae: Any, image: np.ndarray, mask: np.ndarray, pose: np.ndarray) -> Tensor:
    """Return the (1, 9, h, w) conditioning: `mask`, and latents of masked `image` and `pose`."""
    return torch.cat(
        [encode_masked_image(vae, image, mask), encode_images(vae, [to_normalized_tensor(pose)])],
        dim=1,
    )


class NoisePredictor:
    """Runs the garment UNet and the try-on UNet for one timestep."""

    def __init__(
        self, unet: Any, garment_unet: Any, prompts: PromptEmbeddings, garment_latent: Tensor
    ) -> None:
        self._unet, self._garment_unet, self._prompts = unet, garment_unet, prompts
        self._garment_latent = garment_latent.to(prompts.text)
        self.image_tokens = unet.encoder_hid_proj(prompts.garment_image)

    def extract_garment_features(self, timestep: Tensor) -> dict[str, Tensor]:
        """Return the (1, N, C) garment self-attention inputs at `timestep`, by layer name."""
        features: dict[str, Tensor] = {}
        with suppress(RecordingCompleteError):
            self._garment_unet(
                self._garment_latent,
                timestep,
                self._prompts.garment_text,
                cross_attention_kwargs={"shared": features},
            )
        return features

    def __call__(
        self, inputs: Tensor, timestep: Tensor, use_reference: bool, chunk_size: int
    ) -> Tensor:
        """Map `inputs` (N, 13, h, w) to noise (2, N, 4, h, w): unconditional, then conditional."""
        shared = TryOnAttentionState(
            self.extract_garment_features(timestep),
            self.image_tokens,
            {} if use_reference else None,
        )
        height, width = (LATENT_STRIDE * side for side in inputs.shape[2:])
        sizes = inputs.new_tensor([height, width, 0, 0, height, width])
        noise = []
        for views in filter(len, (inputs[:1], *inputs[1:].split(chunk_size))):
            added_conditions = {
                "text_embeds": self._prompts.pooled.repeat_interleave(len(views), dim=0),
                "time_ids": sizes.expand(2 * len(views), -1),
            }
            prediction = self._unet(
                torch.cat([views, views]).to(self._garment_latent),
                timestep,
                self._prompts.text,
                added_cond_kwargs=added_conditions,
                cross_attention_kwargs={"shared": shared},
            ).sample
            noise.append(prediction.float().unflatten(0, (2, -1)))
        return torch.cat(noise, dim=1)


def denoise_latents(
    predict_noise: NoisePredictor,
    scheduler: Any,
    latents: Tensor,
    conditioning: Tensor,
    settings: TryOnSettings,
    generator: torch.Generator,
    runtime: Runtime,
) -> Tensor:
    """Return `latents` (N, 4, h, w) after sampling with classifier-free guidance.

    `conditioning` is (N, 9, h, w), from `encode_view`.
    """
    scheduler = clone_scheduler(scheduler, settings.steps)
    reference_steps = (
        round(settings.reference_share * settings.steps) * settings.reference_attention
    )
    for step, timestep in enumerate(
        track_progress(list(scheduler.timesteps), "Trying on", runtime)
    ):
        inputs = torch.cat([latents, conditioning], dim=1)
        unconditional, conditional = predict_noise(
            inputs, timestep, step < reference_steps, settings.chunk
        )
        noise = unconditional + settings.guidance * (conditional - unconditional)
        latents = scheduler.step(noise, timestep, latents, generator=generator).prev_sample
    return latents
