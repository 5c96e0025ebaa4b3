"""The `Runtime` of the nodes: the host's progress bar, cancellation, devices and directories."""

import logging
import time
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from comfy import model_management
from comfy.cli_args import args
from comfy.model_patcher import ModelPatcher
from comfy.utils import ProgressBar
from comfy_api.latest import ui
from PIL import Image

from ..gsvton_core.runtime import LoadedModel, PreviewCallback
from .host_paths import get_cache_directory, get_model_directories
from .messages import get_current_messages
from .type_conversion import to_host_images

_PREVIEW_INTERVAL_SECONDS = 1.0
_MAX_PREVIEW_SIDE = 512
# The host moves only modules that a ModelPatcher wraps, and references each patcher weakly.
_patchers: WeakKeyDictionary[LoadedModel, ModelPatcher] = WeakKeyDictionary()


class CanvasRuntime:
    """The `Runtime` of one node execution. Construct it inside `execute`."""

    def __init__(self) -> None:
        self.model_directories, self.cache_directory = (
            get_model_directories(),
            get_cache_directory(),
        )
        self.is_offline: bool = getattr(args, "offline", False)  # ComfyUI 0.30 has no such flag
        self._bar = ProgressBar(1)
        self._stage = ""
        self._messages = get_current_messages()
        self._next_preview_time = 0.0

    def report_progress(
        self, stage: str, done: int, total: int, preview: PreviewCallback | None = None
    ) -> None:
        model_management.throw_exception_if_processing_interrupted()
        if done < total and stage != self._stage:
            self._bar = ProgressBar(total)
            self._set_stage(stage)
        elif done >= total and self._stage:
            self._set_stage("")
        preview_frame = None
        if preview is not None and time.monotonic() >= self._next_preview_time:
            preview_frame = "JPEG", Image.fromarray(preview()), _MAX_PREVIEW_SIDE
            self._next_preview_time = time.monotonic() + _PREVIEW_INTERVAL_SECONDS
        self._bar.update_absolute(done, total, preview_frame)

    def create_preview(self, image: np.ndarray) -> ui.PreviewImage:
        """Return the `ui` output that displays the uint8 `image` as the node's result."""
        # The frontend never removes a live preview, so the last one must be `image`.
        if self._next_preview_time:
            self._bar.update_absolute(1, 1, ("JPEG", Image.fromarray(image), max(image.shape)))
        return ui.PreviewImage(to_host_images([image]))

    def send_ui(self, ui_output: dict[str, list[Any]]) -> None:
        """Send `ui_output` to the client immediately, for a node that is about to raise."""
        self._messages.send_event("executed", output=ui_output)

    def notify(self, message: str) -> None:
        logging.warning("GS-VTON: %s", message)
        self._messages.add_notice(message)

    def get_device(self, reserve_bytes: int = 0) -> torch.device:
        device: torch.device = model_management.get_torch_device()
        if reserve_bytes and device.type != "cpu":
            model_management.free_memory(reserve_bytes, device)
        return device

    def move_to_device(self, networks: Sequence[LoadedModel], working_bytes: int) -> None:
        for network in networks:
            if network not in _patchers:
                # The host assigns to `device`, which diffusers and transformers make read-only.
                wrapper = torch.nn.ModuleList([network.module])
                offload_device = model_management.unet_offload_device()
                _patchers[network] = ModelPatcher(wrapper, self.get_device(), offload_device)
        # Partial loading works only for the host's own layers.
        model_management.load_models_gpu(
            [_patchers[network] for network in networks], working_bytes, force_full_load=True
        )

    def _set_stage(self, stage: str) -> None:
        self._stage = stage
        self._messages.set_stage(stage)
