"""Loads IDM-VTON's published directory into unmodified diffusers and transformers classes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ..errors import TryOnError
from ..models.network import Network, import_class, read_config
from ..models.repository import DRESS_CODE
from ..runtime import Runtime
from .attention import GarmentRecorder, ImagePromptAttention, ReferenceAttention
from .resampler import Resampler
from .shared_components import load_scheduler, load_tokenizer, load_vae, require_match

_INPUT_CHANNELS = 13


def _build_base_unet(config: dict[str, Any], **overrides: None) -> Any:
    base_config = {**config, "encoder_hid_dim": None, "encoder_hid_dim_type": None, **overrides}
    return import_class("diffusers", "UNet2DConditionModel").from_config(base_config)


def build_try_on_unet(config: dict[str, Any]) -> Any:
    """Return the try-on UNet for `config`, with its attention processors and resampler."""
    unet = _build_base_unet(config)
    context_width = config["cross_attention_dim"]
    processors: dict[str, object] = {}
    for name in unet.attn_processors:
        width = unet.get_submodule(name.removesuffix(".processor")).inner_dim
        is_self_attention = ".attn1." in name
        processors[name] = (
            ReferenceAttention(name)
            if is_self_attention
            else ImagePromptAttention(context_width, width)
        )
    unet.set_attn_processor(processors)
    # The UNet never calls this submodule, but the checkpoint stores its weights under this name.
    unet.encoder_hid_proj = Resampler(config["encoder_hid_dim"], context_width)
    return unet


def build_garment_unet(config: dict[str, Any]) -> Any:
    """Return the garment UNet for `config`, with a `GarmentRecorder` on each attention layer."""
    unet = _build_base_unet(config, addition_embed_type=None)
    names = list(unet.attn_processors)
    layer_count = sum(".attn1." in name for name in names)
    unet.set_attn_processor({name: GarmentRecorder(name, layer_count) for name in names})
    # Never called, but the published checkpoint has its weights. Other copies may omit them.
    embedding_class = import_class("diffusers.models.embeddings", "TimestepEmbedding")
    width = unet.config.projection_class_embeddings_input_dim or 1
    unet.add_embedding = embedding_class(width, unet.time_embedding.linear_2.in_features)
    return unet


class _Unet(Network):
    """A UNet with a custom loader, because the diffusers loader rejects IDM-VTON's configs."""

    def __init__(
        self,
        directory: Path,
        builder: Callable[[dict[str, Any]], Any],
        unused_prefixes: tuple[str, ...] = (),
    ) -> None:
        self._builder, self.unused_prefixes = builder, unused_prefixes
        super().__init__(directory, "diffusers", "UNet2DConditionModel")

    def build_module(self, config: dict[str, Any]) -> Any:
        return self._builder(config)

    def load_module(self, dtype: torch.dtype) -> torch.nn.Module:
        with torch.device("meta"):
            unet = self.build_module(read_config(self.directory / "config.json"))
        checkpoint = self.read_checkpoint()
        weights = {
            name: torch.zeros(meta_tensor.shape, dtype=dtype)
            if name.startswith(self.unused_prefixes)
            else checkpoint[name].to(dtype, copy=True)
            for name, meta_tensor in unet.state_dict().items()
        }
        unet.load_state_dict(weights, assign=True)
        return unet


def open_try_on_unet(directory: Path) -> Network:
    """Validate `directory`/unet and return its `Network`, without loading the weights."""
    config_path = directory / "unet" / "config.json"
    config = read_config(config_path)
    if config.get("in_channels") != _INPUT_CHANNELS or not config.get("encoder_hid_dim"):
        raise TryOnError(
            f"{config_path} is not that of IDM-VTON's try-on UNet, which has 13 input channels "
            "and an image prompt."
        )
    return _Unet(directory / "unet", build_try_on_unet)


def needs_dress_code_unet(category: str) -> bool:
    """Return whether `category` needs IDM-VTON-DC: the main UNet was trained only on tops.

    The main UNet's training set is VITON-HD.
    """
    return category in ("lower", "dress")


class TryOnModel:
    """IDM-VTON's networks, tokenizers and scheduler, validated against each other.

    `obtain_dress_code` returns the directory of IDM-VTON-DC, and is called on first use.
    """

    def __init__(
        self, directory: Path, obtain_dress_code: Callable[[Runtime], Path] | None = None
    ) -> None:
        self.unet = open_try_on_unet(directory)
        self._obtain_dress_code = obtain_dress_code
        self._dress_code_unet: Network | None = None
        self.garment_unet = _Unet(
            directory / "unet_encoder", build_garment_unet, ("add_embedding.",)
        )
        self.vae = load_vae(directory / "vae")
        self.text_encoders = (
            Network(directory / "text_encoder", "transformers", "CLIPTextModel"),
            Network(directory / "text_encoder_2", "transformers", "CLIPTextModelWithProjection"),
        )
        self.image_encoder = Network(
            directory / "image_encoder", "transformers", "CLIPVisionModelWithProjection"
        )
        self.tokenizers = [
            load_tokenizer(directory / name) for name in ("tokenizer", "tokenizer_2")
        ]
        self.scheduler = load_scheduler(directory / "scheduler")

        self._require_text_width(self.garment_unet)
        self._require_matching_encoders(self.unet)

    def obtain_unet(self, category: str, runtime: Runtime) -> Network:
        """Return the try-on UNet for `category`. Neither UNet is a fallback for the other."""
        if not needs_dress_code_unet(category):
            return self.unet
        if self._dress_code_unet is None:
            if self._obtain_dress_code is None:
                raise TryOnError(f"{DRESS_CODE.purpose}, {DRESS_CODE.hub_id}, was not loaded.")
            unet = open_try_on_unet(self._obtain_dress_code(runtime))
            self._require_matching_encoders(unet)
            self._dress_code_unet = unet
        return self._dress_code_unet

    def _require_matching_encoders(self, unet: Network) -> None:
        self._require_text_width(unet)
        prompt_width = read_config(unet.directory / "config.json")["encoder_hid_dim"]
        encoder_width = self.image_encoder.meta_model.config.hidden_size
        require_match(unet, "image prompt width", prompt_width, encoder_width)

    def _require_text_width(self, unet: Network) -> None:
        text_width = sum(encoder.meta_model.config.hidden_size for encoder in self.text_encoders)
        require_match(unet, "text width", unet.meta_model.config.cross_attention_dim, text_width)
