"""Counts the FLOPs of the diffusion pipeline at full size, by running it on the meta device."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.diffusion.lora_examples import encode_examples
from gsvton_core.diffusion.lora_training import compute_example_count, open_lora_trainer
from gsvton_core.diffusion.persona import Persona
from gsvton_core.diffusion.persona_inpainting import inpaint_views
from gsvton_core.diffusion.settings import PRESETS, Preset, TryOnSettings
from gsvton_core.diffusion.try_on import run_try_on
from gsvton_core.edit.key_views import KeyViews
from gsvton_core.garment.garment import Garment
from gsvton_core.models.network import load_to_device
from gsvton_core.pipeline.defaults import DEFAULT_KEY_VIEW_COUNT, KEY_VIEW_SIZE
from gsvton_core.runtime import LoadedModel
from gsvton_core.sample.sample_garment import build_sample_garment

from . import full_size_models
from .common import print_columns

RELEASED_TERAFLOPS = 26_400  # for a 528 x 936 capture; ours depends only on the crops' size
COUNTED_LORA_STEPS = 10


class _MetaRuntime(TerminalRuntime):
    def get_device(self, reserve_bytes: int = 0) -> torch.device:
        return torch.device("meta")

    def move_to_device(self, networks: Sequence[LoadedModel], working_bytes: int) -> None:
        """Do nothing, because the networks are built on the meta device."""


class _ZeroFillMode(TorchDispatchMode):
    """Returns zeros for any read of a meta tensor, which has no data."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if args and isinstance(args[0], torch.Tensor) and args[0].is_meta:
            if func is torch.ops.aten._local_scalar_dense.default:
                return torch.zeros((), dtype=args[0].dtype).item()
            if func is torch.ops.aten._to_copy.default and str(kwargs.get("device")) == "cpu":
                return torch.zeros(args[0].shape, dtype=args[0].dtype)
        return func(*args, **kwargs)


def count_teraflops(function: Callable[[], object]) -> float:
    """Return the floating-point operations of one call of `function`, in units of 1e12."""
    with _ZeroFillMode(), FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops() / 1e12


def create_blank_views(count: int) -> KeyViews:
    """Return `count` black key views with full masks."""
    shape = count, *KEY_VIEW_SIZE[::-1]
    return KeyViews((), np.zeros((*shape, 3), np.uint8), np.ones(shape, bool), "upper")


def count_persona_teraflops(
    preset: Preset, garment: Garment, runtime: _MetaRuntime
) -> dict[str, float]:
    """Return the teraFLOPs of LoRA training and target view inpainting for `preset`, by stage."""
    model, views, lora = (
        full_size_models.build_inpainter(),
        create_blank_views(DEFAULT_KEY_VIEW_COUNT),
        preset.lora,
    )
    (vae,), pool_size = (
        load_to_device(runtime, model.vae),
        compute_example_count(lora, DEFAULT_KEY_VIEW_COUNT),
    )
    encoding = count_teraflops(lambda: encode_examples(vae, views.images, pool_size, 0, runtime))
    with _ZeroFillMode(), open_lora_trainer(model, "a top", lora, runtime) as trainer:
        examples = encode_examples(vae, views.images, lora.batch, 0, runtime)
        steps = sum(
            count_teraflops(lambda: trainer.train_step(examples)) for _ in range(COUNTED_LORA_STEPS)
        )
        weights = {name: torch.zeros(array.shape) for name, array in trainer.export_state().items()}
    persona, targets = Persona(weights, "a top", "", ""), create_blank_views(preset.edit.views)
    # One chunk of all the views costs the same, and is quicker to count.
    edit = replace(preset.edit, chunk=preset.edit.views)
    return {
        "LoRA examples": encoding,
        "LoRA steps": steps / COUNTED_LORA_STEPS * lora.steps,
        "Target views": count_teraflops(
            lambda: inpaint_views(model, persona, targets, views, garment, 1.0, edit, runtime)
        ),
    }


def main() -> None:
    runtime, views = _MetaRuntime(), create_blank_views(DEFAULT_KEY_VIEW_COUNT)
    garment, model = (
        build_sample_garment("team", has_back=False),
        full_size_models.build_try_on_model(),
    )
    inputs = views.images, views.masks, views.images
    try_on_teraflops = count_teraflops(
        lambda: run_try_on(model, *inputs, garment, TryOnSettings(), runtime)
    )
    columns = []
    for name, preset in PRESETS.items():
        stages = {
            "Key views": try_on_teraflops,
            **count_persona_teraflops(preset, garment, runtime),
        }
        stages["Total"] = sum(stages.values())
        counts = {stage: f"{count:,.0f} T" for stage, count in stages.items()}
        percentage = f"{stages['Total'] / RELEASED_TERAFLOPS:.1%}"
        columns.append({"Preset": name, **counts, f"Of {RELEASED_TERAFLOPS:,} T": percentage})
    print_columns(columns)


if __name__ == "__main__":
    main()
