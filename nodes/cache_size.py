"""Lets the host's RAM-pressure cache measure the core's values.

The cache counts the CPU tensors in an output, and asks any other object for its tensors through a
`_comfy_cache_tensors` method. ComfyUI 0.30 never calls that method.
"""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from .. import gsvton_core

_SEQUENCE_TYPES = list, tuple, set, frozenset


def expose_tensors_to_cache(value: object) -> None:
    """Add `_comfy_cache_tensors` to the class of each core value in `value`.

    `value` is a node output or a container.
    """
    if isinstance(value, (*_SEQUENCE_TYPES, Mapping)):
        for item in _iter_children(value):
            expose_tensors_to_cache(item)
    elif _is_core_instance(value):
        # On the class, so that frozen instances stay unchanged and gain no reference cycle.
        type(value)._comfy_cache_tensors = collect_tensors  # type: ignore[attr-defined]


def collect_tensors(root: object) -> list[torch.Tensor]:
    """Return the tensors reachable from `root`, with each NumPy buffer as a zero-copy tensor.

    This runs at every eviction, so it includes weights that were loaded after the node returned.
    """
    tensors, pending = [], [root]
    visited: dict[int, object] = {}  # holds each value, so that its id is not reused
    while pending:
        value = pending.pop()
        if id(value) in visited:
            continue
        visited[id(value)] = value
        if isinstance(value, torch.Tensor):
            tensors.append(value)
        elif isinstance(value, np.ndarray):
            if isinstance(value.base, np.ndarray | torch.Tensor):
                pending.append(value.base)  # a view keeps the whole buffer alive
            elif value.size and not value.dtype.hasobject:
                tensors.append(_view_as_tensor(value))
        else:
            pending.extend(_iter_children(value))
    return tensors


def _iter_children(value: object) -> Iterator[object]:
    if isinstance(value, torch.nn.Module):
        yield from value.parameters()
        yield from value.buffers()
    elif isinstance(value, Mapping):
        yield from value.values()
    elif isinstance(value, _SEQUENCE_TYPES):
        yield from value
    elif _is_core_instance(value):
        yield from getattr(value, "__dict__", {}).values()
        if dataclasses.is_dataclass(value):  # with slots, its fields are not in a __dict__
            yield from (getattr(value, field.name) for field in dataclasses.fields(value))


def _is_core_instance(value: object) -> bool:
    return type(value).__module__.startswith(f"{gsvton_core.__name__}.")


def _view_as_tensor(array: np.ndarray) -> torch.Tensor:
    # Torch warns about a read-only array, but the host only reads the tensor's size.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array.ravel("K").view(np.uint8))
