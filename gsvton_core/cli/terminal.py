"""The `Runtime` of the command line: progress bars and the user's cache directories."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from platformdirs import user_cache_path
from tqdm import tqdm

from ..runtime import LoadedModel, PreviewCallback

if TYPE_CHECKING:
    import torch


@contextmanager
def suppress_native_logs() -> Iterator[None]:
    """Discard native writes to file descriptor 2, while `sys.stderr` stays visible.

    MediaPipe's C++ code logs warnings on every successful run, and has no option to disable them.
    """
    if sys.stderr is not sys.__stderr__ or os.environ.get("GSVTON_DEBUG"):
        yield
        return
    with (
        os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as terminal,
        Path(os.devnull).open("wb") as null_file,
        redirect_stderr(terminal),
    ):
        os.dup2(null_file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), 2)


class TerminalRuntime:
    def __init__(self) -> None:
        cache_root = user_cache_path("gsvton", appauthor=False)
        self.model_directories = [
            Path(os.environ.get("GSVTON_MODELS") or cache_root / "models").expanduser()
        ]
        self.cache_directory = Path(
            os.environ.get("GSVTON_CACHE") or cache_root / "subjects"
        ).expanduser()
        self.is_offline = False  # huggingface_hub reads HF_HUB_OFFLINE itself
        self._bar: tqdm[NoReturn] | None = None
        self._stage = ""
        self._resident_networks: Sequence[LoadedModel] = ()

    def report_progress(
        self, stage: str, done: int, total: int, preview: PreviewCallback | None = None
    ) -> None:
        if self._bar is None or stage != self._stage:
            self.close()
            # In seconds. Redirected output gains a line per update, so it is updated less often.
            interval = 0.1 if sys.stderr.isatty() else 15
            self._bar, self._stage = tqdm(desc=stage, total=total, mininterval=interval), stage
        self._bar.update(done - self._bar.n)
        if done == total:
            self.close()

    def notify(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    def get_device(self, reserve_bytes: int = 0) -> torch.device:
        import torch

        return torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def move_to_device(self, networks: Sequence[LoadedModel], working_bytes: int) -> None:
        for previous_network in self._resident_networks:
            if previous_network not in networks:
                previous_network.module.to("cpu")
        self._resident_networks = networks
        for network in networks:
            network.module.to(self.get_device())

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
