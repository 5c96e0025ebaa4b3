"""Human parsing with SegFormer: a garment or body part class for each pixel."""

from pathlib import Path

import numpy as np
import torch

from ..errors import TryOnError
from ..runtime import Runtime
from .network import Network, import_class, load_to_device
from .read_errors import translate_read_errors

# Class indices differ between parsers, so classes are matched by keywords in their labels.
_GROUP_KEYWORDS = {
    "upper": ("upper", "top", "coat", "scarf"),
    "lower": ("pants", "trousers", "skirt", "belt"),
    "dress": ("dress", "jumpsuit"),
    "face": ("face",),
    "neck": ("neck", "torso"),
    "arms": ("arm",),
    "legs": ("leg",),
    "untouchable": ("hair", "hat", "glass", "bag", "shoe", "feet", "hand", "glove"),
}


class ClothesParser:
    def __init__(self, directory: Path) -> None:
        self._network = Network(directory, "transformers", "SegformerForSemanticSegmentation")
        labels = self._network.meta_model.config.id2label
        self._class_indices = {
            group: [
                index
                for index, label in labels.items()
                if any(keyword in label.lower() for keyword in keywords)
            ]
            for group, keywords in _GROUP_KEYWORDS.items()
        }
        if not (self._class_indices["upper"] and self._class_indices["face"]):
            raise TryOnError(
                f"{directory / 'config.json'} has no class for a top or a face. "
                "Use a clothes parser."
            )
        with translate_read_errors(directory):
            processor_class = import_class("transformers", "SegformerImageProcessor")
            self._processor = processor_class.from_pretrained(directory, local_files_only=True)

    @torch.no_grad()
    def predict_masks(self, image: np.ndarray, runtime: Runtime) -> dict[str, np.ndarray]:
        """Return an (H, W) boolean mask for each group of classes, for a uint8 RGB `image`."""
        (model,) = load_to_device(runtime, self._network)
        pixels = self._processor(image, return_tensors="pt")["pixel_values"]
        logits = model(pixels.to(model.device, model.dtype)).logits.float()
        upsampled_logits = torch.nn.functional.interpolate(logits, image.shape[:2], mode="bilinear")
        class_map = upsampled_logits[0].argmax(0).cpu().numpy()
        return {
            group: np.isin(class_map, indices) for group, indices in self._class_indices.items()
        }
