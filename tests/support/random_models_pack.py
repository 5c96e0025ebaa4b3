"""A node pack for tests only: small random instances of ComfyUI's own model classes."""

import torch
from comfy import model_management, sd, supported_models
from comfy.ldm.models.autoencoder import AutoencoderKL
from comfy.ldm.wan.vae import WanVAE
from comfy.model_patcher import ModelPatcher

TEXT_WIDTH = 32
_CONFIGS = {
    "Flux2": {
        "image_model": "flux2", "in_channels": 128, "out_channels": 128, "patch_size": 1,
        "hidden_size": 64, "num_heads": 2, "axes_dim": [8, 8, 8, 8], "mlp_ratio": 3.0,
        "depth": 1, "depth_single_blocks": 1, "context_in_dim": TEXT_WIDTH, "vec_in_dim": None,
        "global_modulation": True, "mlp_silu_act": True, "qkv_bias": False, "ops_bias": False,
        "guidance_embed": False, "default_ref_method": "index", "ref_index_scale": 10.0,
        "txt_ids_dims": [3], "theta": 2000,
    },
    "QwenImage": {
        "image_model": "qwen_image", "num_layers": 2, "attention_head_dim": 16,
        "num_attention_heads": 2, "axes_dims_rope": (4, 6, 6), "joint_attention_dim": TEXT_WIDTH,
    },
    "SD15": {
        "image_size": 32, "in_channels": 4, "out_channels": 4, "model_channels": 32,
        "num_res_blocks": [1, 1], "channel_mult": [1, 2], "use_spatial_transformer": True,
        "transformer_depth": [1, 1], "transformer_depth_middle": 1,
        "transformer_depth_output": [1, 1, 1, 1], "context_dim": TEXT_WIDTH,
        "adm_in_channels": None, "legacy": False,
    },
}  # fmt: skip


def _randomize_weights(module):
    generator = torch.Generator().manual_seed(0)
    for name, weight in module.named_parameters():
        values = torch.randn(weight.shape, generator=generator)
        if weight.ndim > 1:
            weight.data = values / weight[0].numel() ** 0.5
        else:
            weight.data = 0.1 * values + (not name.endswith("bias"))
    return module


def _register_node(*outputs, **inputs):
    def register(function):
        members = {
            "INPUT_TYPES": classmethod(
                lambda _: {"required": {k: (v,) for k, v in inputs.items()}}
            ),
            "RETURN_TYPES": outputs,
            "FUNCTION": "run",
            "run": lambda _, **kwargs: (function(**kwargs),),
        }
        NODE_CLASS_MAPPINGS[function.__name__] = type(function.__name__, (), members)

    return register


NODE_CLASS_MAPPINGS = {}


@_register_node("MODEL", kind="STRING")
def RandomModel(kind):
    config = getattr(supported_models, kind)(_CONFIGS[kind])
    config.set_inference_dtype(torch.float32, None)
    device = model_management.get_torch_device()
    return ModelPatcher(_randomize_weights(config.get_model({})), device, device)


@_register_node("VAE")
def RandomVAE():
    config = {
        "double_z": True, "z_channels": 32, "resolution": 256, "in_channels": 3, "out_ch": 3,
        "ch": 128, "ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": [],
        "batch_norm_latent": True,
    }  # fmt: skip
    return sd.VAE(_randomize_weights(AutoencoderKL(ddconfig=config, embed_dim=32)).state_dict())


@_register_node("VAE")
def RandomQwenVAE():
    """Return a small random Wan 2.1 video VAE, the architecture that Qwen-Image uses.

    The host reads the VAE's width from the weights.
    """
    config = {"dim": 8, "z_dim": 16, "temperal_downsample": [False, True, True]}
    return sd.VAE(_randomize_weights(WanVAE(**config)).state_dict())


class _ImageAwareTextEncoder:
    """A text encoder stub whose embedding depends on each image.

    The stub has the two methods that the host's Qwen nodes call.
    """

    def tokenize(self, text, images, **_):
        return len(text), images

    def encode_from_tokens_scheduled(self, tokens):
        seed, images = tokens
        assert all(len(image) == 1 for image in images), "Qwen2.5-VL reads one image per slot"
        text = torch.randn(1, 6, TEXT_WIDTH, generator=torch.Generator().manual_seed(seed))
        image_embeddings = [
            image.flatten()[:: image.numel() // TEXT_WIDTH][:TEXT_WIDTH] for image in images
        ]
        return [
            [torch.cat([text, torch.stack(image_embeddings)[None]], dim=1), {"pooled_output": None}]
        ]


@_register_node("CLIP")
def RandomQwenTextEncoder():
    return _ImageAwareTextEncoder()


@_register_node("CONDITIONING", seed="INT")
def RandomPrompt(seed):
    text = torch.randn(1, 6, TEXT_WIDTH, generator=torch.Generator().manual_seed(seed))
    return [[text, {"attention_mask": torch.tensor([[1, 1, 1, 1, 0, 0]])}]]


@_register_node("LATENT", kind="STRING", last_shift="FLOAT")
def RandomViews(kind, last_shift):
    """Return latents for three views. `last_shift` is added to the third only."""
    shape = {"Flux2": (128, 4, 4), "QwenImage": (16, 1, 8, 8), "SD15": (4, 8, 8)}[kind]
    samples = torch.randn(3, *shape, generator=torch.Generator().manual_seed(1))
    samples[2] += last_shift
    return {"samples": samples}


@_register_node("MODEL", model="MODEL")
def HalveAttention(model):
    """Simulate another node pack that also overrides the attention of `model`."""
    patched = model.clone()
    options = patched.model_options["transformer_options"]
    options["optimized_attention_override"] = lambda attention_function, *a, **k: (
        0.5 * attention_function(*a, **k)
    )
    return patched
