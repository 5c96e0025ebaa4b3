"""Stable Diffusion 2 inpainting, with the ControlNet and VAE that GS-VTON uses."""

from pathlib import Path
from typing import Any

from ..models.hub_cache import get_model_name
from ..models.network import Network
from ..scene.views import compute_digest
from .attention import PersonaAttention
from .shared_components import load_scheduler, load_tokenizer, load_vae, require_match

NATIVE_SIDE = 512  # pixels; the training resolution
_INPUT_CHANNELS = 9


def install_persona_attention(unet: Any) -> None:
    """Set a `PersonaAttention` processor on every attention layer of `unet`, in place."""
    unet.set_attn_processor({name: PersonaAttention(name) for name in unet.attn_processors})


class Inpainter:
    """The inpainting networks, tokenizer and scheduler, validated against each other."""

    def __init__(self, directory: Path, controlnet: Path | None, vae: Path | None) -> None:
        self.name = get_model_name(directory)
        self.unet = Network(
            directory / "unet", "diffusers", "UNet2DConditionModel", install_persona_attention
        )
        self.text_encoder = Network(directory / "text_encoder", "transformers", "CLIPTextModel")
        self.vae = load_vae(vae or directory / "vae")
        self.controlnet = (
            Network(controlnet, "diffusers", "ControlNetModel") if controlnet else None
        )
        self.tokenizer = load_tokenizer(directory / "tokenizer")
        self.scheduler = load_scheduler(directory / "scheduler")

        config = self.unet.meta_model.config
        require_match(self.unet, "number of inputs", config.in_channels, _INPUT_CHANNELS)
        require_match(self.vae, "number of latents", self.vae.meta_model.config.latent_channels, 4)
        text_width = self.text_encoder.meta_model.config.hidden_size
        require_match(self.text_encoder, "width", text_width, config.cross_attention_dim)
        if self.controlnet:
            controlnet_config = self.controlnet.meta_model.config
            require_match(
                self.controlnet, "text width", controlnet_config.cross_attention_dim, text_width
            )
            require_match(self.controlnet, "number of inputs", controlnet_config.in_channels, 4)
            widths = list(controlnet_config.block_out_channels), list(config.block_out_channels)
            require_match(self.controlnet, "layout", *widths)
        self.base_id, self.vae_id = (
            _compute_layer_digest(self.unet, "conv_in"),
            _compute_layer_digest(self.vae, "quant_conv"),
        )


def _compute_layer_digest(network: Network, layer: str) -> str:
    """Return a digest of the weights of `layer`, equal for float16 and float32 copies."""
    return compute_digest(network.read_checkpoint()[f"{layer}.weight"].half().numpy())
