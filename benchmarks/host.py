"""Starts a ComfyUI server for the benchmarks."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from harness.server import PACK_DIRECTORY, PACK_NAME, Server, start_server


def start_host(
    base_directory: Path, checkout: Path = PACK_DIRECTORY
) -> AbstractContextManager[Server]:
    """Return a context manager that runs a new ComfyUI, with `checkout`, in `base_directory`."""
    (base_directory / "custom_nodes").mkdir()
    (base_directory / "custom_nodes" / PACK_NAME).symlink_to(checkout, target_is_directory=True)
    models = {"gsvton": os.environ["GSVTON_MODELS"]}
    return start_server(Path(os.environ["GSVTON_TEST_HOST"]), base_directory, models)
