"""Time and peak GPU memory of the two papers' networks, at full size with random weights.

Each stage runs in full. The networks start in RAM, so each time includes the transfer to the GPU.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.diffusion.lora_training import train_lora
from gsvton_core.diffusion.persona_inpainting import inpaint_views
from gsvton_core.diffusion.settings import PRESETS, TryOnSettings
from gsvton_core.diffusion.try_on import run_try_on
from gsvton_core.edit.key_views import KeyViews, build_key_views
from gsvton_core.garment.garment import Garment
from gsvton_core.glamtry.alias import AliasGenerator
from gsvton_core.glamtry.conditioning import ConditioningImages
from gsvton_core.glamtry.gmm import Gmm
from gsvton_core.glamtry.inference import generate_image_with_alias, warp_accessory_with_gmm
from gsvton_core.pipeline.defaults import DEFAULT_KEY_VIEW_COUNT, KEY_VIEW_SIZE
from gsvton_core.runtime import LoadedModel, Runtime
from gsvton_core.sample.mannequin import build_mannequin
from gsvton_core.sample.sample_garment import build_sample_garment
from gsvton_core.sample.wrists import build_worn_scene

from . import full_size_models
from .cuda import require_gpu, run_and_report


def benchmark_try_on(views: KeyViews, garment: Garment, runtime: Runtime) -> None:
    """Print the time and peak memory of the 2D try-on of `garment` on the key views `views`."""
    model = full_size_models.build_try_on_model("cuda")
    inputs = model, views.images, views.masks, views.images, garment
    # The first pass of a process also loads CUDA's libraries.
    run_try_on(*inputs, TryOnSettings(steps=1), runtime)
    runtime.move_to_device([], 0)
    run_and_report("Key views", lambda: run_try_on(*inputs, TryOnSettings(), runtime))
    runtime.move_to_device([], 0)


def benchmark_persona_stages(
    preset_name: str, views: KeyViews, garment: Garment, runtime: Runtime
) -> None:
    """Print the time and peak memory of LoRA training and inpainting for `preset_name`."""
    model, preset = full_size_models.build_inpainter("cuda"), PRESETS[preset_name]
    persona, _ = run_and_report(
        f"LoRA, {preset_name}",
        lambda: train_lora(model, views.images, "a top", preset.lora, runtime),
    )
    indices = np.arange(preset.edit.views) % len(views.images)
    targets = replace(views, cameras=(), images=views.images[indices], masks=views.masks[indices])
    run_and_report(
        f"Target views, {preset_name}",
        lambda: inpaint_views(model, persona, targets, views, garment, 1.0, preset.edit, runtime),
    )
    runtime.move_to_device([], 0)


def benchmark_accessory_networks(runtime: Runtime) -> None:
    """Print the time and peak memory of a cold and a warm pass of the GMM and of ALIAS."""
    scene, gmm, alias = build_worn_scene(0), LoadedModel(Gmm().eval()), AliasGenerator().eval()
    for weight in alias.parameters():
        torch.nn.init.normal_(weight, std=0.02)
    conditioning, generator = (
        ConditioningImages.from_photo(scene.bare_image, scene.wrist),
        LoadedModel(alias),
    )
    warp = partial(warp_accessory_with_gmm, gmm, scene.texture, scene.wrist, conditioning, runtime)
    for run in "first", "again":
        warped = run_and_report(f"GMM, {run}", warp)
    paint = partial(
        generate_image_with_alias,
        generator,
        scene.bare_image,
        scene.wrist,
        warped,
        conditioning,
        0,
        runtime,
    )
    for run in "first", "again":
        run_and_report(f"ALIAS, {run}", paint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=list(PRESETS))
    parser.add_argument(
        "--gigabytes", type=float, help="the maximum GPU memory that torch may allocate"
    )
    arguments, runtime = parser.parse_args(), TerminalRuntime()
    require_gpu()
    if arguments.gigabytes:
        memory_fraction = arguments.gigabytes * 1e9 / torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(min(memory_fraction, 1.0))
    torch.manual_seed(0)
    views = build_key_views(
        build_mannequin(), "upper", DEFAULT_KEY_VIEW_COUNT, KEY_VIEW_SIZE, runtime
    )
    garment = build_sample_garment("team", has_back=False)
    benchmark_try_on(views, garment, runtime)
    with tempfile.TemporaryDirectory() as temp_directory:
        runtime.cache_directory = Path(temp_directory)
        for preset_name in arguments.presets:
            benchmark_persona_stages(preset_name, views, garment, runtime)
    benchmark_accessory_networks(runtime)


if __name__ == "__main__":
    main()
