"""The interface that the core requires of its host: ComfyUI, the command line or a test."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np
    import torch

type PreviewCallback = Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A loaded network. A runtime should track it by a weak reference, not by `module`."""

    module: torch.nn.Module


class Runtime(Protocol):
    """Host services: directories, progress, notifications and device management."""

    @property
    def model_directories(self) -> Sequence[Path]:
        """The directories searched for weights, in order. Downloads go to the first."""

    @property
    def cache_directory(self) -> Path:
        """The directory that caches skeletons, fits and prepared subjects."""

    @property
    def is_offline(self) -> bool:
        """Whether the host forbids network access, so that no model may be downloaded."""

    def report_progress(
        self, stage: str, done: int, total: int, preview: PreviewCallback | None = None
    ) -> None:
        """Report `done` of `total` steps of `stage`, or raise to cancel.

        `preview` renders a uint8 RGB image.
        """

    def notify(self, message: str) -> None:
        """Show the user a non-fatal `message`."""

    def get_device(self, reserve_bytes: int = 0) -> torch.device:
        """Return the inference device, after freeing `reserve_bytes` of device memory."""

    def move_to_device(self, networks: Sequence[LoadedModel], working_bytes: int) -> None:
        """Move `networks` to the inference device, with `working_bytes` of memory left free.

        Previously loaded networks are offloaded if necessary.
        """


def track_progress[Item](items: Sequence[Item], stage: str, runtime: Runtime) -> Iterator[Item]:
    """Yield each of `items`, after reporting the progress of `stage`, which allows cancellation."""
    for done, item in enumerate(items):
        runtime.report_progress(stage, done, len(items))
        yield item
    runtime.report_progress(stage, len(items), len(items))
