"""Components shared by both diffusion models: tokenizer, VAE, noise and scheduler."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import TryOnError
from ..models.network import Network, import_class, read_config
from ..models.read_errors import translate_read_errors

LATENT_STRIDE = 8  # pixels per latent cell


def load_vae(directory: Path) -> Network:
    """Return the VAE in `directory` as a `Network` that always runs in float32."""
    # SDXL's VAE overflows in float16, and one image at a time needs little memory.
    return Network(directory, "diffusers", "AutoencoderKL", always_full_precision=True)


def load_tokenizer(directory: Path) -> Any:
    """Return the CLIP tokenizer in `directory`, without network access."""
    with translate_read_errors(directory):
        tokenizer_class = import_class("transformers", "CLIPTokenizer")
        return tokenizer_class.from_pretrained(directory, local_files_only=True)


def load_scheduler(directory: Path) -> Any:
    """Return a DDPM scheduler with the noise schedule configured in `directory`.

    Timestep spacing is "leading", because IDM-VTON's last timestep is pure noise and would cause a
    division by zero.
    """
    path = directory / "scheduler_config.json"
    with translate_read_errors(path):
        scheduler_class = import_class("diffusers", "DDPMScheduler")
        return scheduler_class.from_config(
            read_config(path), timestep_spacing="leading", clip_sample=False
        )


def clone_scheduler(scheduler: Any, steps: int) -> Any:
    """Return a copy of `scheduler` set to `steps` timesteps, since schedulers are stateful."""
    scheduler_copy = type(scheduler).from_config(dict(scheduler.config))
    scheduler_copy.set_timesteps(steps)
    return scheduler_copy


def require_match(network: Network, property_name: str, actual: object, expected: object) -> None:
    """Raise `TryOnError` if `actual`, the `property_name` of `network`, is not `expected`."""
    if actual != expected:
        raise TryOnError(
            f"{network.directory} is incompatible with the other models: its {property_name} is "
            f"{actual}, but {expected} is expected."
        )


def tokenize_prompts(tokenizer: Any, encoder: Any, prompts: list[str]) -> Tensor:
    """Return (N, L) token ids of `prompts`, padded or truncated to the length L of `encoder`."""
    length = encoder.config.max_position_embeddings
    tokens = tokenizer(prompts, padding="max_length", max_length=length, truncation=True)
    return torch.tensor(tokens["input_ids"], device=encoder.device)


def to_normalized_tensor(image: np.ndarray) -> Tensor:
    """Convert `image` (H, W, 3), 0 to 255, to a float32 tensor (1, 3, H, W), -1 to 1."""
    return torch.tensor(image, dtype=torch.float32).permute(2, 0, 1)[None] / 127.5 - 1


def encode_images(vae: Any, images: Iterable[Tensor]) -> Tensor:
    """Return float32 latents (N, 4, H / 8, W / 8) of `images`, each (1, 3, H, W), -1 to 1.

    The images are encoded one at a time.
    """
    latents = [vae.encode(image.to(vae.device)).latent_dist.mode() for image in images]
    return torch.cat(latents) * vae.config.scaling_factor


def decode_latent(vae: Any, latent: Tensor) -> np.ndarray:
    """Decode `latent` (4, h, w) to a float32 image (8 * h, 8 * w, 3), 0 to 1."""
    image = vae.decode(latent[None] / vae.config.scaling_factor).sample[0]
    return (image.permute(1, 2, 0).cpu().numpy() / 2 + 0.5).clip(0, 1)


def encode_masked_image(vae: Any, image: np.ndarray, mask: np.ndarray) -> Tensor:
    """Return the (1, 5, h, w) inpainting conditioning: `mask` and the latent of masked `image`.

    `image` is (H, W, 3), 0 to 255. `mask` is (H, W), True where the model must inpaint.
    """
    mask_tensor = torch.tensor(mask, dtype=torch.float32)[None, None]
    masked_latent = encode_images(vae, [to_normalized_tensor(image) * (1 - mask_tensor)])
    return torch.cat(
        [mask_tensor[..., ::LATENT_STRIDE, ::LATENT_STRIDE].to(masked_latent), masked_latent], dim=1
    )


def sample_noise_like(latents: Tensor, generator: torch.Generator) -> Tensor:
    """Return Gaussian noise like `latents`, sampled on the CPU to be device-independent."""
    return torch.randn(latents.shape, generator=generator).to(latents)
