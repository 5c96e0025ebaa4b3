"""Each network's CUDA output, at its inference dtype, matches its CPU output."""

import numpy as np
import pytest
import torch
from support.oracle_formula import load_generated_weights
from support.scenes import RecordingRuntime

from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.diffusion.idm_model import TryOnModel
from gsvton_core.diffusion.inpainter import Inpainter
from gsvton_core.diffusion.lora_training import train_lora
from gsvton_core.diffusion.persona_inpainting import inpaint_views
from gsvton_core.diffusion.settings import EditSettings, LoraSettings, TryOnSettings
from gsvton_core.diffusion.try_on import run_try_on
from gsvton_core.edit.key_views import build_key_views
from gsvton_core.glamtry.alias import AliasGenerator
from gsvton_core.glamtry.conditioning import ConditioningImages
from gsvton_core.glamtry.gmm import Gmm
from gsvton_core.glamtry.inference import generate_image_with_alias, warp_accessory_with_gmm
from gsvton_core.models import repository as known
from gsvton_core.models.clothes_parser import ClothesParser
from gsvton_core.models.dino import Dino
from gsvton_core.models.lpips import Lpips
from gsvton_core.models.sam import Prompt, Segmenter
from gsvton_core.runtime import LoadedModel
from gsvton_core.sample.wrists import build_worn_scene

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def views(mannequin_subject):
    return build_key_views(
        mannequin_subject, "upper", 3, (64, 80), RecordingRuntime(None, [], "cpu")
    )


@pytest.fixture
def run_on_cpu_and_gpu(model_directories, tmp_path):
    """A callable that runs `function` on the CPU and on CUDA, in ComfyUI's inference mode."""

    @torch.inference_mode()
    def run_function(function):
        return [
            function(RecordingRuntime(tmp_path / device_name, model_directories, device_name))
            for device_name in ("cpu", "cuda")
        ]

    return run_function


def compute_mean_difference(results):
    return np.abs(np.subtract(*results, dtype=float)).mean()


def test_try_on_matches_cpu(tiny_model_directory, views, garment, run_on_cpu_and_gpu):
    def generate_images(runtime):
        model, settings = (
            TryOnModel(tiny_model_directory / known.TRY_ON.hub_id),
            TryOnSettings(steps=4),
        )
        images = views.images
        return run_try_on(model, images, views.masks, images, garment, settings, runtime)

    assert compute_mean_difference(run_on_cpu_and_gpu(generate_images)) < 1


def test_lora_training_and_inpainting_match_cpu(
    tiny_model_directory, views, garment, run_on_cpu_and_gpu
):
    def train_and_inpaint(runtime):
        model = Inpainter(
            *(
                tiny_model_directory / r.hub_id
                for r in (known.INPAINTER, known.CONTROLNET, known.VAE)
            )
        )
        lora, losses = train_lora(model, views.images, "a top", LoraSettings(steps=3), runtime)
        assert all(weight.any() for weight in lora.weights.values())
        settings = EditSettings(steps=4)
        return losses, inpaint_views(model, lora, views, views, garment, 0.5, settings, runtime)

    losses, images = zip(*run_on_cpu_and_gpu(train_and_inpaint), strict=True)
    assert np.allclose(*losses, rtol=0.02)
    assert compute_mean_difference(images) < 1


def test_parser_matches_cpu(tiny_model_directory, views, run_on_cpu_and_gpu):
    def predict_masks(runtime):
        parser = ClothesParser(tiny_model_directory / known.PARSER.hub_id)
        return np.array(list(parser.predict_masks(views.images[0], runtime).values()))

    assert compute_mean_difference(run_on_cpu_and_gpu(predict_masks)) < 0.001


def test_gmm_and_alias_match_cpu(run_on_cpu_and_gpu):
    scene = build_worn_scene(2)
    conditions = ConditioningImages.from_photo(scene.bare_image, scene.wrist)

    def warp_and_generate(runtime):
        gmm, alias = (
            LoadedModel(load_generated_weights(network, ""))
            for network in (Gmm(width=4), AliasGenerator(2))
        )
        warped = warp_accessory_with_gmm(gmm, scene.texture, scene.wrist, conditions, runtime)
        return generate_image_with_alias(
            alias, scene.bare_image, scene.wrist, warped, conditions, 0, runtime
        ).values

    assert compute_mean_difference(run_on_cpu_and_gpu(warp_and_generate)) < 0.005


def test_sam_matches_cpu(views, run_on_cpu_and_gpu):
    prompt = Prompt(np.array([[32.0, 40]]), np.array([[2.0, 2]]), (10, 15, 54, 70))
    masks = run_on_cpu_and_gpu(
        lambda r: Segmenter(r).encode_image(views.images[0], lambda: None).predict_mask(prompt)
    )
    assert compute_mean_difference(masks) < 0.02


def test_dino_and_lpips_match_cpu(views, run_on_cpu_and_gpu):
    first, second = torch.from_numpy(views.images[:2]) / 255
    features = run_on_cpu_and_gpu(lambda runtime: Dino(runtime).extract_features(views.images))
    assert torch.cosine_similarity(*features).min() > 0.999
    assert np.isclose(
        *run_on_cpu_and_gpu(lambda runtime: Lpips(runtime)(first, second).item()), rtol=0.01
    )


def test_terminal_runtime_offloads_previous_model_from_gpu():
    runtime, loaded_models = (
        TerminalRuntime(),
        [LoadedModel(torch.nn.Linear(2, 2)) for _ in range(2)],
    )
    for loaded_model in loaded_models:
        runtime.move_to_device([loaded_model], 0)
    assert [loaded_model.module.weight.device.type for loaded_model in loaded_models] == [
        "cpu",
        "cuda",
    ]
