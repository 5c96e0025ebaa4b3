"""Inpaints target views consistently with the edited key views (GS-VTON, Eq. 8 and 9)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..edit.key_views import KeyViews
from ..garment.garment import Garment
from ..imaging.rectangle import blend_into_rectangle
from ..imaging.resample import resize_image
from ..models.network import load_to_device
from ..runtime import Runtime, track_progress
from .attention import PersonaAttentionState
from .inpainter import Inpainter
from .persona import Persona, apply_persona
from .settings import EditSettings
from .shared_components import (
    clone_scheduler,
    decode_latent,
    encode_images,
    encode_masked_image,
    sample_noise_like,
    to_normalized_tensor,
    tokenize_prompts,
)

_WORKING_BYTES = 3 << 30  # device memory for the activations of the UNet or the VAE decoder


@dataclass(frozen=True, eq=False)
class _NoisePredictor:
    unet: Any
    controlnet: Any | None
    text: Tensor
    garment_photo: Tensor  # (1, 3, H, W), 0 to 1
    settings: EditSettings

    def __call__(
        self,
        latents: Tensor,
        conditioning: Tensor,
        timestep: Tensor,
        shared: PersonaAttentionState | None,
    ) -> Tensor:
        text, residuals = self.text.expand(len(latents), -1, -1), {}
        if self.controlnet is not None:
            down_residuals, mid_residual = self.controlnet(
                latents.to(text),
                timestep,
                text,
                self.garment_photo,
                self.settings.controlnet_scale,
                return_dict=False,
            )
            residuals = {
                "down_block_additional_residuals": down_residuals,
                "mid_block_additional_residual": mid_residual,
            }
        inputs, attention_kwargs = (
            torch.cat([latents, conditioning], dim=1).to(text),
            {"shared": shared},
        )
        return self.unet(
            inputs, timestep, text, cross_attention_kwargs=attention_kwargs, **residuals
        ).sample


@torch.no_grad()
def inpaint_views(
    model: Inpainter,
    persona: Persona | None,
    targets: KeyViews,
    edited_views: KeyViews,
    garment: Garment,
    strength: float,
    settings: EditSettings,
    runtime: Runtime,
) -> np.ndarray:
    """Return the images of `targets`, (N, H, W, 3) uint8, inpainted inside their masks.

    `strength` is the fraction of the denoising steps to run. Below 1, sampling starts from the
    noised images instead of pure noise.
    """
    height, width = targets.masks.shape[1:]
    (encoder,) = load_to_device(runtime, model.text_encoder)
    with apply_persona(encoder, "text_encoder", persona):
        caption = persona.caption if persona else garment.description
        text = encoder(tokenize_prompts(model.tokenizer, encoder, [caption])).last_hidden_state

    (vae,) = load_to_device(runtime, model.vae)
    key_images = [resize_image(image, width, height) for image in edited_views.images]
    key_masks = [resize_image(mask, width, height) > 0.5 for mask in edited_views.masks]
    pairs = [
        *zip(key_images, key_masks, strict=True),
        *zip(targets.images, targets.masks, strict=True),
    ]
    encoded = [
        encode_masked_image(vae, *pair) for pair in track_progress(pairs, "Encoding", runtime)
    ]
    key_conditioning, conditioning = torch.cat(encoded).split(
        [len(key_images), len(targets.images)]
    )
    key_latents = encode_images(vae, map(to_normalized_tensor, key_images))

    scheduler = clone_scheduler(model.scheduler, settings.steps)
    first_step = min(round((1 - strength) * settings.steps), settings.steps - 1)
    generator = torch.Generator().manual_seed(settings.seed)
    noise = sample_noise_like(conditioning[:1, :4], generator)  # shared by all views

    def add_noise(latents: Tensor, timestep: Tensor) -> Tensor:
        return scheduler.add_noise(latents, noise, timestep[None])

    if first_step:
        images = track_progress(list(targets.images), "Encoding", runtime)
        latents = add_noise(
            encode_images(vae, map(to_normalized_tensor, images)), scheduler.timesteps[first_step]
        )
    else:
        latents = noise.expand(len(conditioning), -1, -1, -1)

    control_networks = [model.controlnet] if settings.controlnet and model.controlnet else []
    unet, *controlnet = load_to_device(
        runtime, model.unet, *control_networks, working_bytes=_WORKING_BYTES
    )
    photo = (to_normalized_tensor(garment.render_product_image(width, height)) / 2 + 0.5).to(text)
    predict_noise = _NoisePredictor(unet, next(iter(controlnet), None), text, photo, settings)
    persona_steps = round(settings.persona_share * settings.steps) * settings.persona_attention

    def split_chunks(*tensors: Tensor) -> list[tuple[Tensor, ...]]:
        return list(zip(*(tensor.split(settings.chunk) for tensor in tensors), strict=True))

    with apply_persona(unet, "unet", persona):
        steps = settings.steps - first_step
        for done, timestep in enumerate(scheduler.timesteps[first_step:]):
            shared = None
            if first_step + done < persona_steps:
                shared = PersonaAttentionState(settings.own_weight)
                for chunk_latents, chunk_conditioning in split_chunks(
                    add_noise(key_latents, timestep), key_conditioning
                ):
                    predict_noise(chunk_latents, chunk_conditioning, timestep, shared)
                shared.is_recording = False
            predicted = []
            for chunk_latents, chunk_conditioning in split_chunks(latents, conditioning):
                runtime.report_progress("Inpainting", done, steps)
                predicted.append(
                    predict_noise(chunk_latents, chunk_conditioning, timestep, shared).float()
                )
            latents = scheduler.step(torch.cat(predicted), timestep, latents, generator).prev_sample
        runtime.report_progress("Inpainting", steps, steps)

    (vae,) = load_to_device(runtime, model.vae, working_bytes=_WORKING_BYTES)
    full_image = 0, 0, width, height
    return np.stack(
        [
            blend_into_rectangle(
                decode_latent(vae, latents[index]),
                targets.images[index],
                targets.masks[index],
                full_image,
            )
            for index in track_progress(range(len(latents)), "Decoding", runtime)
        ]
    )
