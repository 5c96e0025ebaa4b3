"""Reference attention (GS-VTON, Eq. 6) as a patch on ComfyUI's own diffusion models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..gsvton_core.diffusion.settings import TRY_ON_SETTINGS
from .input_builders import create_input

_OVERRIDE_KEY = "optimized_attention_override"
type Options = dict[str, Any]


@dataclass(frozen=True)
class _ReferenceAttention:
    end_sigma: float
    previous_override: Callable[..., Tensor] | None  # other packs use the same override key

    def extend_unet_inputs(
        self, queries: Tensor, keys: Tensor, values: Tensor, options: Options
    ) -> tuple[Tensor, Tensor, Tensor]:
        if view_count := self._count_views(queries, options):
            keys, values = (
                _append_reference_tokens(tokens, view_count, -2) for tokens in (keys, values)
            )
        return queries, keys, values

    def compute_attention(
        self,
        attention: Callable[..., Tensor],
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        heads: int,
        mask: Tensor | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Tensor:
        """Return the output of `attention`, with reference tokens appended to `keys` and `values`.

        This overrides a transformer's attention, after RoPE. `keys` may outnumber `queries`.
        """
        view_count = self._count_views(queries, kwargs["transformer_options"])
        # Cross-attention to a prompt has fewer keys than queries.
        if view_count and keys.shape[-2] >= queries.shape[-2]:
            keys, values = (
                _append_reference_tokens(tokens, view_count, -2) for tokens in (keys, values)
            )
            if mask is not None:
                has_batch = mask.ndim > 2 and len(mask) == len(queries)
                mask = _append_reference_tokens(mask, view_count if has_batch else 1, -1)
        arguments = queries, keys, values, heads, mask, *args
        if self.previous_override is None:
            return attention(*arguments, **kwargs)
        return self.previous_override(attention, *arguments, **kwargs)

    def _count_views(self, queries: Tensor, options: Options) -> int:
        """Return the number of views per prompt in `queries`, or 0 if the patch is inactive."""
        view_count = len(queries) // len(options["cond_or_uncond"])
        return (
            view_count if view_count > 1 and float(options["sigmas"].max()) > self.end_sigma else 0
        )


def _append_reference_tokens(batch: Tensor, view_count: int, token_axis: int) -> Tensor:
    return torch.cat(
        [batch, batch[::view_count].repeat_interleave(view_count, dim=0)], dim=token_axis
    )


class ReferenceAttentionPatch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_ReferenceAttentionPatch",
            display_name="Reference Attention Patch",
            category="GS-VTON/diffusion",
            description="Patches a diffusion model so that every image of a batch refers to the "
            "first one. This keeps a garment the same in all views.",
            inputs=[
                io.Model.Input(
                    "model",
                    tooltip="Connect a diffusion model, such as Flux.2 klein or Stable Diffusion. "
                    "Qwen-Image-Edit also needs the Batch Views node.",
                ),
                create_input(TRY_ON_SETTINGS["reference_share"], advanced=True),
            ],
            outputs=[io.Model.Output("model")],
        )

    @classmethod
    def execute(cls, model: Any, reference_share: float) -> io.NodeOutput:
        from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel

        patched_model = model.clone()
        if reference_share > 0:
            options = patched_model.model_options["transformer_options"]
            end_sigma = patched_model.get_model_object("model_sampling").percent_to_sigma(
                reference_share
            )
            patch = _ReferenceAttention(float(end_sigma), options.get(_OVERRIDE_KEY))
            if isinstance(patched_model.get_model_object("diffusion_model"), UNetModel):
                patched_model.set_model_attn1_patch(patch.extend_unet_inputs)
            else:
                options[_OVERRIDE_KEY] = patch.compute_attention
        return io.NodeOutput(patched_model)
