"""DINOv2 image embeddings."""

from collections.abc import Sequence

import numpy as np
import torch

from ..errors import require_library
from ..imaging.resample import resize_image
from ..runtime import Runtime
from .pretrained import IMAGENET_MEAN, IMAGENET_STD, load_pretrained
from .weights import DINO, DINO_CONFIG

MODEL_NAME = "DINOv2 ViT-S/14"
INPUT_SIDE = 224  # pixels
_WORKING_BYTES = 1 << 29  # device memory for the weights and activations


class Dino:
    def __init__(self, runtime: Runtime) -> None:
        with require_library("transformers", "Scoring"):
            from transformers import Dinov2Model
        self._device = runtime.get_device(_WORKING_BYTES)
        self._model = load_pretrained(Dinov2Model, DINO_CONFIG, DINO, runtime).to(self._device)

    @torch.no_grad()
    def extract_features(self, images: Sequence[np.ndarray]) -> torch.Tensor:
        """Return (N, 384) CPU embeddings of uint8 `images`, each resized to a square."""
        resized_images = np.array(
            [resize_image(image[..., :3], INPUT_SIDE, INPUT_SIDE) / 255 for image in images]
        )
        batch = torch.tensor((resized_images - IMAGENET_MEAN) / IMAGENET_STD, dtype=torch.float32)
        return self._model(batch.permute(0, 3, 1, 2).to(self._device)).pooler_output.cpu()
