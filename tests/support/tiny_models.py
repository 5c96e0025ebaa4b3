"""Small randomly initialised models, saved in the published repositories' directory layouts."""

import json
import warnings

import diffusers
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers.pre_tokenizers import ByteLevel

from gsvton_core.diffusion.idm_model import build_garment_unet, build_try_on_unet
from gsvton_core.models import repository as known

ATR_CLASSES = (
    "Background Hat Hair Sunglasses Upper-clothes Skirt Pants Dress Belt Left-shoe Right-shoe Face "
    "Left-leg Right-leg Left-arm Right-arm Bag Scarf"
)
TRANSFORMER_CONFIG = {"intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
BETA_SCHEDULE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
ENCODER_CONFIG = {
    "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D"],
    "block_out_channels": [16, 32],
    "layers_per_block": 1,
    "attention_head_dim": [2, 4],
    "cross_attention_dim": 32,
    "use_linear_projection": True,
    "norm_num_groups": 8,
}
UNET_CONFIG = ENCODER_CONFIG | {"up_block_types": ["CrossAttnUpBlock2D", "UpBlock2D"]}
SDXL_UNET_CONFIG = UNET_CONFIG | {
    "addition_time_embed_dim": 4,
    "projection_class_embeddings_input_dim": 40,
}
BYTE_TOKENS = sorted(ByteLevel.alphabet())


def write_all_models(model_directory):
    """Write each model to `model_directory / hub_id` and return `model_directory`."""
    with torch.random.fork_rng(), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(0)
        write_try_on(model_directory / known.TRY_ON.hub_id)
        write_inpainter(model_directory / known.INPAINTER.hub_id)
        write_controlnet(model_directory / known.CONTROLNET.hub_id)
        write_vae(model_directory / known.VAE.hub_id)
        write_captioner(model_directory / known.CAPTIONER.hub_id)
        write_parser(model_directory / known.PARSER.hub_id)
        write_densepose(model_directory / known.DENSEPOSE.hub_id)
        write_try_on_unet(model_directory / known.DRESS_CODE.hub_id)
    return model_directory


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_tokenizer(directory, tokens, **config):
    write_json(directory / "vocab.json", {token: index for index, token in enumerate(tokens)})
    write_json(directory / "tokenizer_config.json", config)
    (directory / "merges.txt").write_text("#version: 0.2\n")


def write_text_encoder(directory, suffix, model_class, width):
    tokens = [
        *BYTE_TOKENS,
        *(f"{byte}</w>" for byte in BYTE_TOKENS),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    write_tokenizer(directory / f"tokenizer{suffix}", tokens, tokenizer_class="CLIPTokenizer")
    special_token_ids = {"bos_token_id": len(tokens) - 2, "eos_token_id": len(tokens) - 1}
    config = transformers.CLIPTextConfig(
        vocab_size=len(tokens),
        hidden_size=width,
        projection_dim=16,
        **special_token_ids,
        **TRANSFORMER_CONFIG,
    )
    model_class(config).save_pretrained(directory / f"text_encoder{suffix}")
    # The published checkpoints use the legacy "text_model." key prefix.
    path = directory / f"text_encoder{suffix}" / "model.safetensors"
    legacy_weights = {
        name if name.startswith("text_") else f"text_model.{name}": weight.clone()
        for name, weight in load_file(path).items()
    }
    save_file(
        legacy_weights | {"text_model.embeddings.position_ids": torch.arange(77)[None]},
        path,
        {"format": "pt"},
    )


def write_vae(directory):
    """Write a VAE to `directory`, with the published checkpoint's legacy attention key names."""
    block_types = {
        f"{direction}_block_types": [f"{direction.title()}{part}Block2D"] * 4
        for direction, part in (("down", "Encoder"), ("up", "Decoder"))
    }
    vae = diffusers.AutoencoderKL(
        block_out_channels=[8] * 4, norm_num_groups=4, scaling_factor=2.0, **block_types
    )
    vae.save_config(directory)
    weights = vae.state_dict()
    for current_name, legacy_name in {
        "to_q": "query",
        "to_k": "key",
        "to_v": "value",
        "to_out.0": "proj_attn",
    }.items():
        weights = {
            name.replace(current_name, legacy_name): weight for name, weight in weights.items()
        }
    save_file(weights, directory / "diffusion_pytorch_model.safetensors")


def write_try_on_unet(directory):
    image_prompt_config = {"encoder_hid_dim": 24, "encoder_hid_dim_type": "ip_image_proj"}
    unet_config = (
        SDXL_UNET_CONFIG
        | image_prompt_config
        | {"in_channels": 13, "addition_embed_type": "text_time"}
    )
    write_json(directory / "unet/config.json", unet_config)
    fp16_weights = {
        name: weight.half() for name, weight in build_try_on_unet(unet_config).state_dict().items()
    }
    torch.save(fp16_weights, directory / "unet/diffusion_pytorch_model.bin")


def write_try_on(directory):
    write_try_on_unet(directory)
    write_json(directory / "unet_encoder/config.json", SDXL_UNET_CONFIG)
    weights = build_garment_unet(SDXL_UNET_CONFIG).state_dict()
    weights = {name: weight for name, weight in weights.items() if "add_embedding" not in name}
    save_file(weights, directory / "unet_encoder/diffusion_pytorch_model.safetensors")
    write_vae(directory / "vae")
    write_text_encoder(directory, "", transformers.CLIPTextModel, 16)
    write_text_encoder(directory, "_2", transformers.CLIPTextModelWithProjection, 16)
    vision_config = transformers.CLIPVisionConfig(
        hidden_size=24, image_size=32, patch_size=8, **TRANSFORMER_CONFIG
    )
    transformers.CLIPVisionModelWithProjection(vision_config).save_pretrained(
        directory / "image_encoder"
    )
    scheduler = diffusers.DDPMScheduler(
        **BETA_SCHEDULE, steps_offset=1, clip_sample=False, rescale_betas_zero_snr=True
    )
    scheduler.save_config(directory / "scheduler")


def write_inpainter(directory):
    unet = diffusers.UNet2DConditionModel(sample_size=64, in_channels=9, **UNET_CONFIG)
    for name, weight in unet.named_parameters():
        if "attn1.to_" in name:  # unscaled, self-attention has almost no effect on uint8 output
            weight.data *= 5
    unet.half().save_pretrained(directory / "unet", variant="fp16")
    write_vae(directory / "vae")
    write_text_encoder(directory, "", transformers.CLIPTextModel, 32)
    diffusers.PNDMScheduler(**BETA_SCHEDULE, steps_offset=1, skip_prk_steps=True).save_config(
        directory / "scheduler"
    )


def write_controlnet(directory, **overrides):
    controlnet = diffusers.ControlNetModel(
        **ENCODER_CONFIG | overrides, conditioning_embedding_out_channels=[4, 4, 4, 8]
    )
    # ControlNet's output convolutions are zero-initialised, so randomise them.
    for name, weight in controlnet.named_parameters():
        if weight.ndim > 1 and name.startswith("controlnet_"):
            torch.nn.init.normal_(weight, std=0.3)
    controlnet.save_pretrained(directory, safe_serialization=False)


def write_captioner(directory):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *BYTE_TOKENS]
    special_tokens = {
        "bos_token": "</s>",
        "eos_token": "</s>",
        "unk_token": "</s>",
        "pad_token": "<pad>",
    }
    write_tokenizer(directory, tokens, tokenizer_class="GPT2Tokenizer", **special_tokens)
    base_config = TRANSFORMER_CONFIG | {"hidden_size": 16, "initializer_range": 0.5}
    text_config = {
        "model_type": "opt",
        "vocab_size": len(tokens) + 1,
        "ffn_dim": 32,
        "init_std": 0.5,
    }
    config = transformers.Blip2Config(
        vision_config=base_config | {"image_size": 32, "patch_size": 8},
        qformer_config=base_config | {"encoder_hidden_size": 16},
        text_config=base_config | text_config | {"word_embed_proj_dim": 16},
        num_query_tokens=4,
        image_token_index=len(tokens),
        initializer_range=0.5,
    )
    transformers.Blip2ForConditionalGeneration(config).save_pretrained(
        directory, max_shard_size="150KB"
    )
    preprocessor_config = {
        "image_processor_type": "BlipImageProcessor",
        "size": {"height": 32, "width": 32},
    }
    write_json(directory / "preprocessor_config.json", preprocessor_config)
    write_json(directory / "processor_config.json", {"num_query_tokens": 4})


def write_parser(directory):
    config = transformers.SegformerConfig(
        depths=[1] * 4,
        hidden_sizes=[8] * 4,
        num_attention_heads=[1] * 4,
        decoder_hidden_size=8,
        id2label=dict(enumerate(ATR_CLASSES.split())),
    )
    parser = transformers.SegformerForSemanticSegmentation(config)
    parser.decode_head.classifier.bias.data[0] = 1  # all background: only the pose sets the mask
    parser.save_pretrained(directory)
    legacy_config = {"feature_extractor_type": "SegformerFeatureExtractor", "size": 128}
    write_json(directory / "preprocessor_config.json", legacy_config)


class DensePoseStub(torch.nn.Module):
    """Maps brightness to part labels, with DensePose's signature and two detection boxes."""

    def forward(self, image):
        _, height, width = image.shape
        boxes = torch.tensor(
            [[0.0, 0.0, 4.0, 4.0], [width / 4, height / 4, width * 0.75, height * 0.75]]
        )
        level = image.float().mean(0) / 255 * 23 + 1
        fine = -(level - torch.arange(25.0).view(25, 1, 1)).abs().expand(2, 25, height, width)
        coarse = torch.arange(2.0).view(1, 2, 1, 1).expand(2, 2, height, width)
        return boxes, coarse, fine, fine, fine


def write_densepose(directory):
    directory.mkdir(parents=True)
    torch.jit._script.script(DensePoseStub()).save(directory / known.DENSEPOSE_FILE)
