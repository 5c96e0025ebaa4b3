"""SigLIP 2 image embeddings, from the image tower alone."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from safetensors import safe_open

from ..errors import require_library
from ..imaging.resample import resize_image
from ..runtime import Runtime
from .download import obtain_weights
from .precision import autocast_bfloat16
from .pretrained import hide_loading_progress
from .read_errors import translate_read_errors
from .weights import SIGLIP

INPUT_SIDE = 224  # pixels
_TENSOR_PREFIX = "vision_model."  # in the published file, which also holds the text tower
_WORKING_BYTES = 1 << 29  # device memory for the weights and activations


class ImageEncoder:
    """SigLIP 2 ViT-B/16. The weights are loaded on first use."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @cached_property
    def _model(self) -> Any:
        with require_library("transformers", "Recognising a garment"):
            from transformers import SiglipVisionConfig, SiglipVisionModel
        path = obtain_weights(SIGLIP, self._runtime)
        with translate_read_errors(path), hide_loading_progress(), safe_open(path, "pt") as file:
            names = [name for name in list(file.keys()) if name.startswith(_TENSOR_PREFIX)]
            model = SiglipVisionModel.from_pretrained(
                None,
                config=SiglipVisionConfig(),  # the published configuration is the default one
                state_dict={name: file.get_tensor(name) for name in names},
            )
        return model.eval().to(self._runtime.get_device(_WORKING_BYTES))

    @torch.no_grad()
    def embed_image(self, image: np.ndarray) -> np.ndarray:
        """Return the (768,) unit embedding of a uint8 RGB `image`, stretched to a square."""
        model = self._model
        pixels = 2 * resize_image(image, INPUT_SIDE, INPUT_SIDE) / 255 - 1
        batch = torch.tensor(pixels, device=model.device).permute(2, 0, 1)[None]
        with autocast_bfloat16(model.device):
            embedding = model(batch).pooler_output[0].float()
        return (embedding / embedding.norm()).cpu().numpy()
