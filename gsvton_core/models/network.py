"""A network on disk, validated on construction and loaded lazily."""

import json
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from ..errors import TryOnError, require_library
from ..runtime import LoadedModel, Runtime
from .read_errors import translate_read_errors
from .repository import select_weight_files

_DEFAULT_WORKING_BYTES = 2 << 30  # device memory for activations


def get_inference_dtype(device: torch.device) -> torch.dtype:
    """Return the inference dtype for `device`: float32 on a CPU, otherwise float16."""
    return torch.float32 if device.type == "cpu" else torch.float16


def import_class(library: str, name: str) -> Any:
    """Import `library` lazily and return its attribute `name`, or raise `TryOnError`."""
    with require_library(library, "The diffusion route"):
        return getattr(import_module(library), name)


def read_config(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or raise `TryOnError`."""
    with translate_read_errors(path):
        return dict(json.loads(path.read_bytes()))


class Network:
    """A diffusers or transformers model, read by that library's loader.

    `configure_module` modifies the module in place after loading. `meta_model` is the architecture
    on the meta device, without weights.
    """

    unused_prefixes: tuple[str, ...] = ()  # prefixes of keys that a checkpoint may omit

    def __init__(
        self,
        directory: Path,
        library: str,
        class_name: str,
        configure_module: Callable[[Any], None] = lambda module: None,
        always_full_precision: bool = False,
    ) -> None:
        self.directory, self._configure_module, self._is_full_precision = (
            directory,
            configure_module,
            always_full_precision,
        )
        self._model_class, self._is_diffusers = (
            import_class(library, class_name),
            library == "diffusers",
        )
        self._files = [
            directory / name
            for name in select_weight_files([path.name for path in directory.iterdir()])
        ]
        self._loaded_model: LoadedModel | None = None
        with translate_read_errors(directory / "config.json"), torch.device("meta"):
            self.meta_model = self.build_module(read_config(directory / "config.json"))
        self._validate_checkpoint()

    def build_module(self, config: dict[str, Any]) -> Any:
        """Return a module with the architecture of `config`, without the stored weights."""
        if self._is_diffusers:
            return self._model_class.from_config(config)
        return self._model_class(self._parse_transformers_config(config))

    def load_module(self, dtype: torch.dtype) -> torch.nn.Module:
        """Return the module with its stored weights as `dtype`."""
        first_filename = self._files[0].name
        options: dict[str, Any] = {"use_safetensors": first_filename.endswith(".safetensors")}
        if ".fp16." in first_filename:
            options["variant"] = "fp16"
        if not self._is_diffusers:
            options["config"] = self._parse_transformers_config(
                read_config(self.directory / "config.json")
            )
        module, loading_info = self._model_class.from_pretrained(
            self.directory, dtype=dtype, local_files_only=True, output_loading_info=True, **options
        )
        if loading_info["missing_keys"]:
            raise self._create_mismatch_error(f"it lacks {min(loading_info['missing_keys'])}")
        self._configure_module(module)
        return module

    def get_loaded_model(self, device: torch.device) -> LoadedModel:
        """Return the frozen model, loading it on the first call in the dtype for `device`."""
        if self._loaded_model is None:
            with translate_read_errors(self._files[0]):
                module = self.load_module(
                    torch.float32 if self._is_full_precision else get_inference_dtype(device)
                )
            self._loaded_model = LoadedModel(module.eval().requires_grad_(False))
        return self._loaded_model

    def read_checkpoint(self) -> dict[str, torch.Tensor]:
        """Return the checkpoint's tensors by key. They are memory-mapped, and so read lazily."""
        from safetensors.torch import load_file

        tensors: dict[str, torch.Tensor] = {}
        for path in self._files:
            with translate_read_errors(path):
                is_pickle = path.suffix == ".bin"
                tensors |= (
                    torch.load(path, "cpu", weights_only=True, mmap=True)
                    if is_pickle
                    else load_file(path)
                )
        return tensors

    def _parse_transformers_config(self, config: dict[str, Any]) -> Any:
        """Parse `config` without the entries that can request remote code from the hub."""

        def remove_unsafe_entries(entries: dict[str, Any]) -> dict[str, Any]:
            return {
                key: remove_unsafe_entries(value) if isinstance(value, dict) else value
                for key, value in entries.items()
                if not key.startswith(("_", "auto_map", "quantization"))
                and "implementation" not in key
            }

        return self._model_class.config_class.from_dict(remove_unsafe_entries(config))

    def _validate_checkpoint(self) -> None:
        """Raise `TryOnError` unless the shards and tensor shapes match the architecture."""
        if len(self._files) > 1:
            unsharded_name = self._files[0].name.partition("-")[0] + self._files[0].suffix
            shards = read_config(self.directory / f"{unsharded_name}.index.json").get(
                "weight_map", {}
            )
            if set(shards.values()) != {path.name for path in self._files}:
                raise self._create_mismatch_error("its index names other files")
        stored_shapes = {name: tensor.shape for name, tensor in self.read_checkpoint().items()}
        expected_shapes = {
            name: tensor.shape
            for name, tensor in self.meta_model.named_parameters()
            if not name.startswith(self.unused_prefixes)
        }
        # The libraries rename old keys on loading, so any unmatched tensor of that shape counts.
        unmatched_counts = Counter(
            shape for name, shape in stored_shapes.items() if name not in expected_shapes
        )
        for name, shape in expected_shapes.items():
            if name not in stored_shapes and not unmatched_counts[shape]:
                raise self._create_mismatch_error(f"it lacks {name}")
            if stored_shapes.get(name, shape) != shape:
                raise self._create_mismatch_error(
                    f"{name} is {list(stored_shapes[name])}, not {list(shape)}"
                )
            unmatched_counts[shape] -= name not in stored_shapes

    def _create_mismatch_error(self, detail: str) -> TryOnError:
        return TryOnError(
            f"{self._files[0]} does not match the expected architecture: {detail}. "
            "Replace it with the published file."
        )


def load_to_device(
    runtime: Runtime, *networks: Network, working_bytes: int = _DEFAULT_WORKING_BYTES
) -> list[Any]:
    """Return the modules of `networks` on the device of `runtime`, which may offload others.

    `working_bytes` is the device memory to leave free for activations.
    """
    with torch.inference_mode(False):
        loaded_models = [network.get_loaded_model(runtime.get_device()) for network in networks]
        runtime.move_to_device(loaded_models, working_bytes)
    return [loaded_model.module for loaded_model in loaded_models]
