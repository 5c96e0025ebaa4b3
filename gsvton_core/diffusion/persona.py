"""The persona LoRA: its file format, and context managers that attach it to a network."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import TryOnError, require_library
from ..models.read_errors import translate_read_errors
from ..storage.atomic_write import write_atomically

FORMAT_VERSION = "1"
_TARGET_MODULES = {
    "unet": ["to_q", "to_k", "to_v", "to_out.0"],
    "text_encoder": ["q_proj", "k_proj", "v_proj", "out_proj"],
}
# Files name the text encoder's layers as transformers 4 did; later versions accept that too.
_KEY_PREFIXES = {"unet": "unet.", "text_encoder": "text_encoder.text_model."}


@dataclass(frozen=True, eq=False)
class Persona:
    """LoRA weights, with their training caption and the identity of their base model."""

    weights: dict[str, Tensor]  # keyed as in diffusers, and applied at a scale of 1
    caption: str
    base_id: str
    base_name: str

    @property
    def rank(self) -> int:
        return next(len(weight) for name, weight in self.weights.items() if "lora_A" in name)


@contextmanager
def attach_lora_layers(
    module: Any, component: str, rank: int, scale: float = 1.0, dropout: float = 0.0
) -> Iterator[dict[str, torch.nn.Parameter]]:
    """Attach new float32 LoRA layers to `module` and yield their weights by checkpoint key.

    `component` is "unet" or "text_encoder". The layers are removed on exit, and never merged.
    """
    with require_library("peft", "LoRA"):
        from peft import LoraConfig, LoraModel
    config = LoraConfig(
        r=rank,
        lora_alpha=round(scale * rank),
        lora_dropout=dropout,
        target_modules=_TARGET_MODULES[component],
    )
    with torch.inference_mode(False):
        lora_model = LoraModel(module, config, "default")
    try:
        weights = {}
        for name, weight in module.named_parameters():
            if ".lora_" in name:
                weight.data = weight.data.float()
                key = name.removeprefix("text_model.").replace(".default", "")
                weights[_KEY_PREFIXES[component] + key] = weight
        module.train(dropout > 0)
        yield weights
    finally:
        lora_model.unload()
        module.eval().requires_grad_(False)


@contextmanager
def apply_persona(module: Any, component: str, persona: Persona | None) -> Iterator[None]:
    """Apply the `component` weights of `persona`, if any, to `module` within the context."""
    if persona is None:
        yield
        return
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        attach_lora_layers(module, component, persona.rank) as lora_weights,
    ):
        for name, weight in lora_weights.items():
            if name not in persona.weights or persona.weights[name].shape != weight.shape:
                raise TryOnError(f"The LoRA has no {name} that fits this model. Train it again.")
            weight.copy_(persona.weights[name])
        yield


def write_persona(path: Path, persona: Persona) -> None:
    """Write `persona` atomically to `path` as safetensors, with its metadata."""
    from safetensors.torch import save

    metadata = {
        "format": "pt",
        "gsvton_format_version": FORMAT_VERSION,
        "caption": persona.caption,
        "base_id": persona.base_id,
        "base_name": persona.base_name,
    }
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(save(persona.weights, metadata))


def read_persona(path: Path) -> Persona:
    """Return the LoRA that `write_persona` wrote to `path`, or raise `TryOnError`."""
    from safetensors import safe_open

    with translate_read_errors(path), safe_open(path, "pt") as file:
        metadata, names = file.metadata() or {}, file.keys()
        if metadata.get("gsvton_format_version") != FORMAT_VERSION:
            raise TryOnError(
                f"{path.name} is not a persona LoRA of this pack, or comes from a later version."
            )
        weights = {name: file.get_tensor(name).clone() for name in names}
        return Persona(weights, metadata["caption"], metadata["base_id"], metadata["base_name"])
