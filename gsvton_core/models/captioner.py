"""Garment captioning with BLIP-2."""

from pathlib import Path

import numpy as np
import torch

from ..runtime import Runtime
from .network import Network, import_class, load_to_device
from .read_errors import translate_read_errors

_PROMPT = "person is dressed in"
_MAX_NEW_TOKENS = 20  # enough for a short phrase


class Captioner:
    def __init__(self, directory: Path) -> None:
        self._network = Network(directory, "transformers", "Blip2ForConditionalGeneration")
        with translate_read_errors(directory):
            self._processor = import_class("transformers", "Blip2Processor").from_pretrained(
                directory, local_files_only=True, trust_remote_code=False
            )

    @torch.no_grad()
    def generate_caption(self, image: np.ndarray, runtime: Runtime) -> str:
        """Return BLIP-2's completion of "person is dressed in" for a uint8 RGB `image`."""
        (model,) = load_to_device(runtime, self._network)
        inputs = self._processor(image, _PROMPT, return_tensors="pt").to(model.device, model.dtype)
        tokens = model.generate(**inputs, max_new_tokens=_MAX_NEW_TOKENS, do_sample=False)[0]
        if not model.config.text_config.is_encoder_decoder:
            tokens = tokens[inputs["input_ids"].shape[1] :]
        return self._processor.decode(tokens, skip_special_tokens=True).strip()
