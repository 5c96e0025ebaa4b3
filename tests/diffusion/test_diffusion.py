"""Try-on, LoRA and inpainting on small random models: every input must affect the output."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import StableDiffusionInpaintPipeline
from support.scenes import CancelledError, RecordingRuntime

from gsvton_core.diffusion.idm_model import TryOnModel
from gsvton_core.diffusion.inpainter import Inpainter
from gsvton_core.diffusion.lora_examples import encode_examples, sample_inpainting_mask
from gsvton_core.diffusion.lora_training import compute_denoising_loss, train_lora
from gsvton_core.diffusion.persona import apply_persona, read_persona, write_persona
from gsvton_core.diffusion.persona_inpainting import inpaint_views
from gsvton_core.diffusion.settings import EditSettings, LoraSettings, TryOnSettings
from gsvton_core.diffusion.shared_components import tokenize_prompts
from gsvton_core.diffusion.try_on import run_try_on
from gsvton_core.edit.key_views import build_key_views
from gsvton_core.errors import TryOnError
from gsvton_core.models import repository as known
from gsvton_core.models.network import load_to_device
from gsvton_core.sample.sample_garment import build_sample_garment

TRY_ON_SETTINGS, EDIT_SETTINGS = TryOnSettings(steps=4), EditSettings(steps=4)
LORA_SETTINGS = LoraSettings(steps=40, learning_rate=5e-3)


def load_inpainter(model_directory):
    return Inpainter(
        *(model_directory / r.hub_id for r in (known.INPAINTER, known.CONTROLNET, known.VAE))
    )


@pytest.fixture(scope="module")
def idm_model(tiny_model_directory):
    return TryOnModel(tiny_model_directory / known.TRY_ON.hub_id)


@pytest.fixture(scope="module")
def inpainter(tiny_model_directory):
    return load_inpainter(tiny_model_directory)


@pytest.fixture(scope="module")
def views(mannequin_subject):
    return build_key_views(mannequin_subject, "upper", 4, (64, 80), RecordingRuntime(None, []))


@pytest.fixture(scope="module")
def persona(inpainter, views, tmp_path_factory):
    runtime = RecordingRuntime(tmp_path_factory.mktemp("lora"), [])
    with torch.inference_mode():
        return train_lora(inpainter, views.images, "a teal shirt", LORA_SETTINGS, runtime)[0]


@pytest.fixture(scope="module")
def other_garment(garment):
    return replace(garment, spec=build_sample_garment("sunset", has_back=False).spec)


def compute_max_difference(first, second):
    """Return the maximum of abs(`first` - `second`) per image, shape (N,), in uint8 levels."""
    return np.abs(first.astype(int) - second).max((1, 2, 3))


@pytest.mark.slow
def test_try_on_depends_on_every_input_and_changes_only_masked_pixels(
    idm_model, views, garment, other_garment, runtime
):
    def generate_images(input_garment=garment, poses=views.images, **overrides):
        settings = replace(TRY_ON_SETTINGS, **overrides)
        return run_try_on(
            idm_model, views.images, views.masks, poses, input_garment, settings, runtime
        )

    baseline = generate_images()
    assert np.array_equal(baseline[~views.masks], views.images[~views.masks])
    assert compute_max_difference(baseline, views.images).min() > 30
    assert compute_max_difference(baseline, generate_images(chunk=1)).max() <= 1
    no_reference_difference = compute_max_difference(
        baseline, generate_images(reference_attention=False)
    )
    assert no_reference_difference[0] == 0
    assert no_reference_difference[1:].min() > 1
    for variant in (
        generate_images(other_garment),
        generate_images(replace(garment, caption="something else entirely")),
        generate_images(poses=255 - views.images),
        generate_images(guidance=1.0),
        generate_images(seed=1),
    ):
        assert compute_max_difference(baseline, variant).min() > 1
    assert max(map(len, runtime.placements)) == 3
    assert ["UNet2DConditionModel"] * 2 in runtime.placements


def test_try_on_preserves_arbitrary_image_size(idm_model, garment, runtime):
    photo = np.random.default_rng(0).integers(0, 256, (1, 333, 517, 3), np.uint8)
    mask = np.zeros((1, 333, 517), bool)
    mask[:, 90:330, 400:] = True
    settings = replace(TRY_ON_SETTINGS, height=128)
    result = run_try_on(idm_model, photo, mask, photo[:, ::2, ::2], garment, settings, runtime)
    assert np.array_equal(result[~mask], photo[~mask])
    assert (result[mask] != photo[mask]).mean() > 0.95
    with pytest.raises(TryOnError, match="mask of image 1 is blank"):
        run_try_on(idm_model, photo, mask * 0, photo, garment, settings, runtime)
    with pytest.raises(TryOnError, match="1 images, 2 masks"):
        run_try_on(idm_model, photo, [mask[0]] * 2, photo, garment, settings, runtime)


def test_inpainting_mask_distribution_matches_realfill():
    rng = np.random.default_rng(0)
    masked_fractions = np.array([sample_inpainting_mask(128, rng).mean() for _ in range(1000)])
    assert 0.07 < (masked_fractions == 1).mean() < 0.13
    assert 0.4 < (masked_fractions < 0.5).mean() < 0.5
    assert masked_fractions.min() > 0


@pytest.mark.slow
def test_lora_lowers_fixed_noise_loss_and_preserves_base_weights(
    tiny_model_directory, inpainter, views, persona, runtime
):
    vae, unet, encoder = load_to_device(
        runtime, inpainter.vae, inpainter.unet, inpainter.text_encoder
    )
    examples = encode_examples(vae, views.images, 32, 99, runtime)

    @torch.no_grad()
    def compute_loss(lora):
        with apply_persona(unet, "unet", lora), apply_persona(encoder, "text_encoder", lora):
            text_embeddings = encoder(
                tokenize_prompts(inpainter.tokenizer, encoder, [persona.caption] * 32)
            )[0]
            generator = torch.Generator().manual_seed(5)
            return float(
                compute_denoising_loss(
                    unet, inpainter.scheduler, examples, text_embeddings, generator
                )
            )

    assert compute_loss(persona) < 0.97 * compute_loss(None)
    assert all(weight.any() for weight in persona.weights.values())
    fresh_inpainter = load_inpainter(tiny_model_directory)
    for used_module, fresh_module in zip(
        (unet, encoder),
        load_to_device(runtime, fresh_inpainter.unet, fresh_inpainter.text_encoder),
        strict=True,
    ):
        torch.testing.assert_close(
            used_module.state_dict(), fresh_module.state_dict(), rtol=0, atol=0
        )


@pytest.mark.slow
def test_training_resumed_after_cancellation_matches_uninterrupted_training(
    tiny_model_directory, views, persona, runtime
):
    model = load_inpainter(tiny_model_directory)
    with torch.inference_mode():
        # Recreate the parameters in inference mode, as ComfyUI does when it moves a model.
        for module in load_to_device(runtime, model.unet, model.text_encoder):
            module.to(torch.float64).to(torch.float32)
        runtime.cancel_at, runtime.cancel_after = "Training", 17
        with pytest.raises(CancelledError):
            train_lora(model, views.images, persona.caption, LORA_SETTINGS, runtime)
        runtime.cancel_at = None
        runtime.reports.clear()
        resumed, losses = train_lora(model, views.images, persona.caption, LORA_SETTINGS, runtime)
    assert next(done for stage, done in runtime.reports if stage == "Training") == 17
    assert len(losses) == LORA_SETTINGS.steps
    torch.testing.assert_close(resumed.weights, persona.weights)


def test_diffusers_loads_saved_lora_with_identical_effect(
    tiny_model_directory, inpainter, persona, runtime, tmp_path
):
    write_persona(tmp_path / "p.safetensors", persona)
    reloaded = read_persona(tmp_path / "p.safetensors")
    assert (reloaded.caption, reloaded.base_id, reloaded.rank) == (
        persona.caption,
        inpainter.base_id,
        8,
    )
    base_model = load_inpainter(tiny_model_directory)
    vae, unet, encoder = load_to_device(
        runtime, base_model.vae, base_model.unet, base_model.text_encoder
    )
    pipeline = StableDiffusionInpaintPipeline(
        vae, encoder, base_model.tokenizer, unet, base_model.scheduler, None, None, None, False
    )
    pipeline.load_lora_weights(tmp_path, weight_name="p.safetensors")
    latents = torch.randn(1, 9, 8, 8)

    def predict_noise(unet, encoder):
        text_embeddings = encoder(tokenize_prompts(base_model.tokenizer, encoder, ["a shirt"]))[0]
        return torch.cat(
            [unet(latents, 500, text_embeddings).sample.ravel(), text_embeddings.ravel()]
        )

    modules = load_to_device(runtime, inpainter.unet, inpainter.text_encoder)
    with (
        apply_persona(modules[0], "unet", reloaded),
        apply_persona(modules[1], "text_encoder", reloaded),
    ):
        lora_output = predict_noise(*modules)
    torch.testing.assert_close(
        predict_noise(pipeline.unet, pipeline.text_encoder), lora_output, atol=1e-4, rtol=0
    )
    assert (lora_output - predict_noise(*modules)).abs().max() > 0.05


@pytest.mark.slow
def test_inpainting_depends_on_each_setting(
    inpainter, persona, views, garment, other_garment, runtime
):
    def run_inpainting(
        lora=persona, reference_views=views, input_garment=garment, strength=1.0, **overrides
    ):
        settings = replace(EDIT_SETTINGS, **overrides)
        return inpaint_views(
            inpainter, lora, views, reference_views, input_garment, strength, settings, runtime
        )

    default_result, inverted_views = run_inpainting(), views.replace_images(255 - views.images)
    assert np.array_equal(default_result[~views.masks], views.images[~views.masks])
    assert compute_max_difference(default_result, run_inpainting(chunk=1)).max() <= 1
    assert compute_max_difference(default_result, run_inpainting(chunk=3)).max() <= 1
    for variant in (
        run_inpainting(lora=None),
        run_inpainting(persona_attention=False),
        run_inpainting(controlnet=False),
        run_inpainting(reference_views=inverted_views),
        run_inpainting(strength=0.5),
    ):
        assert compute_max_difference(default_result, variant).min() > 1
    assert (
        compute_max_difference(
            run_inpainting(controlnet_scale=1),
            run_inpainting(input_garment=other_garment, controlnet_scale=1),
        ).min()
        > 1
    )
    # Key views affect the output only via attention, and the garment photo only via ControlNet.
    conditioning_off = {"persona_attention": False, "controlnet": False}
    assert not compute_max_difference(
        run_inpainting(**conditioning_off),
        run_inpainting(
            reference_views=inverted_views, input_garment=other_garment, **conditioning_off
        ),
    ).any()


@pytest.mark.slow
def test_float16_matches_float32(
    tiny_model_directory, idm_model, inpainter, views, garment, runtime, monkeypatch
):
    def run_pipeline(try_on_model, model):
        try_on_images = run_try_on(
            try_on_model,
            views.images,
            views.masks,
            views.images,
            garment,
            TRY_ON_SETTINGS,
            runtime,
        )
        runtime.cache_directory /= "again"
        lora, losses = train_lora(
            model, views.images, "a top", replace(LORA_SETTINGS, steps=3), runtime
        )
        return (
            try_on_images,
            inpaint_views(model, lora, views, views, garment, 1.0, EDIT_SETTINGS, runtime),
            losses,
        )

    fp32_results = run_pipeline(idm_model, inpainter)
    monkeypatch.setattr(
        "gsvton_core.models.network.get_inference_dtype", lambda device: torch.float16
    )
    fp16_inpainter = load_inpainter(tiny_model_directory)
    fp16_results = run_pipeline(
        TryOnModel(tiny_model_directory / known.TRY_ON.hub_id), fp16_inpainter
    )
    assert load_to_device(runtime, fp16_inpainter.unet)[0].dtype == torch.float16
    assert np.abs(np.array(fp32_results[:2], int) - fp16_results[:2]).mean() < 1
    assert np.allclose(fp32_results[2], fp16_results[2], rtol=0.02)
