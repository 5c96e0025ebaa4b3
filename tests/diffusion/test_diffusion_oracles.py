"""IDM-VTON and attention outputs and state dict shapes against the original implementations."""

import gzip
import json

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, DDIMScheduler
from diffusers.models.attention_processor import Attention
from support.oracle_formula import (
    assert_matches,
    generate_image,
    generate_tensor,
    load_generated_weights,
)

from gsvton_core.diffusion.attention import (
    PersonaAttention,
    PersonaAttentionState,
    ReferenceAttention,
    TryOnAttentionState,
)
from gsvton_core.diffusion.idm_model import build_garment_unet, build_try_on_unet
from gsvton_core.diffusion.idm_sampling import (
    NoisePredictor,
    PromptEmbeddings,
    denoise_latents,
    encode_view,
)
from gsvton_core.diffusion.settings import TryOnSettings
from gsvton_core.diffusion.shared_components import (
    clone_scheduler,
    decode_latent,
    encode_images,
    to_normalized_tensor,
)

TIMESTEP = torch.tensor(601)


@pytest.fixture(scope="module")
def oracle_config(oracle_directory):
    return json.loads((oracle_directory / "idm_tiny_config.json").read_text())


@pytest.fixture(scope="module")
def create_predictor(oracle_config):
    with torch.device("meta"):
        unet, garment_network = (
            build_try_on_unet(oracle_config["unet"]),
            build_garment_unet(oracle_config["unet_encoder"]),
        )
    unets = (
        load_generated_weights(unet, "unet."),
        load_generated_weights(garment_network, "unet_encoder."),
    )
    prompts = PromptEmbeddings(
        generate_tensor("idm.text", 2, 7, 48),
        generate_tensor("idm.pooled", 2, 32),
        generate_tensor("idm.cloth_text", 1, 7, 48),
        generate_tensor("idm.clip", 2, 9, 40),
    )
    return lambda garment_latents: NoisePredictor(*unets, prompts, garment_latents)


def test_single_denoising_step_matches_oracle(oracle_directory, create_predictor):
    expected = np.load(oracle_directory / "idm_tiny_step.npz")
    predict = create_predictor(generate_tensor("idm.cloth", 1, 4, 16, 12))
    features = list(predict.extract_garment_features(TIMESTEP).values())
    assert_matches(predict.image_tokens, expected["ip_tokens"])
    assert_matches(features[0], expected["feature_first"])
    assert_matches(features[-1], expected["feature_last"])
    assert_matches(torch.stack([f[0, 0, :8] for f in features]), expected["feature_token0"])
    single_view, three_views = (
        generate_tensor("idm.sample", view_count, 13, 16, 12) for view_count in (1, 3)
    )
    assert_matches(predict(single_view, TIMESTEP, True, 3).flatten(0, 1), expected["eps"])
    for chunk_size in 1, 3:
        for is_shared, name in (False, "eps_3views"), (True, "eps_3views_reference"):
            assert_matches(
                predict(three_views, TIMESTEP, is_shared, chunk_size).flatten(0, 1), expected[name]
            )


def test_denoising_pipeline_matches_oracle(
    oracle_directory, oracle_config, create_predictor, runtime
):
    expected = np.load(oracle_directory / "idm_tiny_pipeline.npz")
    vae, steps = load_generated_weights(AutoencoderKL(**oracle_config["vae"]), "vae."), []

    class RecordingScheduler(DDIMScheduler):
        def step(self, *args, **kwargs):
            steps.append(super().step(*args, **kwargs))
            return steps[-1]

    person, pose, garment = (
        generate_image(f"idm.{n}", 128, 96) for n in ("person", "pose", "garment")
    )
    mask = np.zeros((128, 96), bool)
    mask[28:92, 20:76] = True
    scheduler = RecordingScheduler(**oracle_config["ddim"])
    latents = denoise_latents(
        create_predictor(encode_images(vae, [to_normalized_tensor(garment)])),
        scheduler,
        generate_tensor("idm.latents", 1, 4, 16, 12),
        encode_view(vae, person, mask, pose),
        TryOnSettings(steps=3),
        torch.Generator(),
        runtime,
    )
    assert clone_scheduler(scheduler, 3).timesteps.tolist() == expected["timesteps"].tolist()
    actual = torch.cat([step.prev_sample for step in steps])
    assert_matches(actual, expected["latents"].reshape(actual.shape), 5e-4)
    assert_matches(
        decode_latent(vae, latents[0])[::3, ::3].transpose(2, 0, 1), expected["image"][0], 5e-4
    )


def test_persona_and_reference_attention_match_oracle(oracle_directory):
    expected, tokens = (
        np.load(oracle_directory / "gsvton_attention.npz"),
        2 * generate_tensor("idm.tokens", 6, 10, 32),
    )
    layer = load_generated_weights(Attention(32, heads=4, dim_head=8), "attn.")
    layer.set_processor(PersonaAttention("layer"))
    assert_matches(layer(tokens), expected["plain"])
    persona_state = PersonaAttentionState(0.55)
    for chunk in tokens[:4].split(3):
        layer(chunk, shared=persona_state)
    persona_state.is_recording = False
    assert_matches(layer(tokens, shared=persona_state), expected["persona"])

    layer.set_processor(ReferenceAttention("layer"))
    empty_garment_state = TryOnAttentionState({"layer": torch.zeros(1, 0, 32)}, torch.zeros(0), {})
    for rows in [0, 3], [1, 2, 4, 5]:
        assert_matches(layer(tokens[rows], shared=empty_garment_state), expected["reference"][rows])


@pytest.mark.parametrize(
    ("name", "build"), [("idm_unet", build_try_on_unet), ("idm_unet_encoder", build_garment_unet)]
)
def test_full_size_models_match_published_state_dict_shapes(oracle_directory, name, build):
    manifest = json.loads(gzip.decompress((oracle_directory / f"{name}.json.gz").read_bytes()))
    with torch.device("meta"):
        shapes = {
            key: list(value.shape) for key, value in build(manifest["config"]).state_dict().items()
        }
    assert shapes == manifest["shapes"]
