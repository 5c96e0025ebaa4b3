"""Reads a state dict written by `torch.save`, without executing code from the file."""

import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import torch

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_STORAGE_DTYPES = {
    "HalfStorage": torch.float16,
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "LongStorage": torch.int64,
}


def read_state_dict(path: Path) -> dict[str, torch.Tensor]:
    """Return the CPU tensors by name of the checkpoint at `path`, in the zip or legacy format."""
    if zipfile.is_zipfile(path):
        return torch.load(path, "cpu", weights_only=True)
    # LPIPS predates the zip format, and an old GMM may. Torch 2.16 reads those only unsafely.
    with path.open("rb") as file:
        return _read_legacy_format(file)


@dataclass(frozen=True)
class _TensorView:
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler that resolves only ordered dicts, tensors and storage types."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *fields: _TensorView(*fields[:4])
            case "torch" | "torch.cuda", _ if name in _STORAGE_DTYPES:
                return _STORAGE_DTYPES[name]
        raise pickle.UnpicklingError(f"it references {module}.{name}")

    def persistent_load(self, persistent_id: Any) -> str:
        _, dtype, key, *_ = persistent_id
        self.dtypes[key] = dtype
        return key


def _read_legacy_format(file: BinaryIO) -> dict[str, torch.Tensor]:
    """Return the tensors by name of the legacy checkpoint in `file`.

    `file` holds five pickles, then each storage as an 8-byte element count and the data.
    """
    if _RestrictedUnpickler(file).load() != _MAGIC_NUMBER:
        raise ValueError("it is not a PyTorch file")
    unpicklers = [_RestrictedUnpickler(file) for _ in range(4)]
    _version, _system, views, keys = (unpickler.load() for unpickler in unpicklers)
    remaining_bytes, storages = memoryview(bytearray(file.read())), {}
    for key in keys:
        dtype, count = unpicklers[2].dtypes[key], int.from_bytes(remaining_bytes[:8], "little")
        storages[key] = torch.frombuffer(
            remaining_bytes, dtype=dtype, count=count, offset=8
        ).clone()
        remaining_bytes = remaining_bytes[8 + count * dtype.itemsize :]
    return {
        name: storages[view.storage].as_strided(view.shape, view.strides, view.offset)
        for name, view in views.items()
    }
