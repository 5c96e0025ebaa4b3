"""The published models at full size: with random weights, or on the meta device with none."""

from collections.abc import Callable
from typing import Any

import diffusers
import torch
import transformers

from gsvton_core.diffusion.idm_model import TryOnModel, build_garment_unet, build_try_on_unet
from gsvton_core.diffusion.inpainter import Inpainter, install_persona_attention
from gsvton_core.models.network import Network, get_inference_dtype
from gsvton_core.runtime import LoadedModel

_SDXL = {
    "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"],
    "up_block_types": ["CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"],
    "block_out_channels": [320, 640, 1280],
    "transformer_layers_per_block": [1, 2, 10],
    "attention_head_dim": [5, 10, 20],
    "cross_attention_dim": 2048,
    "use_linear_projection": True,
    "addition_time_embed_dim": 256,
    "projection_class_embeddings_input_dim": 2816,
}
_TRY_ON = _SDXL | {"in_channels": 13, "addition_embed_type": "text_time", "encoder_hid_dim": 1280}
_SD2 = {
    "attention_head_dim": [5, 10, 20, 20],
    "cross_attention_dim": 1024,
    "use_linear_projection": True,
}


class _UntrainedNetwork(Network):
    def __init__(
        self, build: Callable[[], Any], device: str, is_full_precision: bool = False
    ) -> None:
        with torch.device(device):
            module = build().eval().requires_grad_(False)
        if device != "meta":
            # Initialised on `device` for speed, then moved to RAM like a network loaded from disk.
            dtype = (
                torch.float32 if is_full_precision else get_inference_dtype(torch.device(device))
            )
            module = torch.nn.Module.to(module, dtype).cpu()
        self._loaded_model = LoadedModel(module)


def _build_vae() -> Any:
    return diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )


def _build_clip(
    model_class: Any, device: str, width: int, layer_count: int, head_count: int, **overrides: int
) -> Network:
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "projection_dim": width}
    config = model_class.config_class(
        **sizes, num_hidden_layers=layer_count, num_attention_heads=head_count, **overrides
    )
    return _UntrainedNetwork(lambda: model_class(config), device)


def _tokenize_to_zeros(
    prompts: list[str], max_length: int, **_: object
) -> dict[str, list[list[int]]]:
    return {"input_ids": [[0] * max_length for _ in prompts]}


def build_try_on_model(device: str = "meta") -> TryOnModel:
    """Return a full-size IDM-VTON with random weights, initialised on `device`."""
    model: Any = TryOnModel.__new__(TryOnModel)
    model.unet = _UntrainedNetwork(lambda: build_try_on_unet(_TRY_ON), device)
    model.vae = _UntrainedNetwork(_build_vae, device, is_full_precision=True)
    model.garment_unet = _UntrainedNetwork(lambda: build_garment_unet(_SDXL), device)
    model.text_encoders = (
        _build_clip(transformers.CLIPTextModel, device, 768, 12, 12),
        _build_clip(transformers.CLIPTextModelWithProjection, device, 1280, 32, 20),
    )
    model.image_encoder = _build_clip(
        transformers.CLIPVisionModelWithProjection, device, 1280, 32, 16, patch_size=14
    )
    model.tokenizers, model.scheduler = [_tokenize_to_zeros] * 2, diffusers.DDPMScheduler()
    return model


def build_inpainter(device: str = "meta") -> Inpainter:
    """Return a full-size inpainter and ControlNet with random weights, initialised on `device`."""

    def build_unet() -> Any:
        module = diffusers.UNet2DConditionModel.from_config(_SD2 | {"in_channels": 9})
        install_persona_attention(module)
        return module

    model: Any = Inpainter.__new__(Inpainter)
    model.unet, model.vae = (
        _UntrainedNetwork(build_unet, device),
        _UntrainedNetwork(_build_vae, device, is_full_precision=True),
    )
    model.name = model.base_id = model.vae_id = "untrained"
    model.controlnet = _UntrainedNetwork(
        lambda: diffusers.ControlNetModel.from_config(_SD2), device
    )
    model.text_encoder = _build_clip(transformers.CLIPTextModel, device, 1024, 23, 16)
    model.tokenizer, model.scheduler = _tokenize_to_zeros, diffusers.DDPMScheduler()
    return model
