"""Reads COLMAP models, binary or text, through a child process."""

import io
import re
import subprocess
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..errors import TryOnError, require_library
from ..scene.camera import Camera
from ..storage.read_scope import ReadScope
from .photo_file import CameraEntry

_TIMEOUT_SECONDS = 120
# The id, a quaternion, a translation and a camera id, then the name. kapture adds commas.
_IMAGE_LINE = re.compile(rb"\s*(?P<id>\d+),?(?:\s+\S+){8}\s+(?P<name>.+)")
_MAX_LOG_LINE_LENGTH = 160  # characters; the line is quoted in an error message


def has_model(model_directory: Path) -> bool:
    """Return whether `model_directory` contains a binary or text COLMAP model."""
    return (model_directory / "cameras.bin").is_file() or (
        model_directory / "cameras.txt"
    ).is_file()


def count_images(model_directory: Path, scope: ReadScope) -> int:
    """Return the registered image count in `model_directory`, or 0 if it has no image list.

    The model is not parsed in full.
    """
    if (path := model_directory / "images.bin").is_file():
        with scope.check_path(path).open("rb") as file:
            return int.from_bytes(file.read(8), "little")
    if (path := model_directory / "images.txt").is_file():
        with scope.check_path(path).open("rb") as file:
            return len(read_image_names(file))
    return 0


def read_image_names(lines: Iterable[bytes]) -> dict[int, str]:
    """Return the image names by image id, from the `lines` of an images.txt.

    COLMAP's reader truncates a name at a space.
    """
    names, line_iterator = {}, iter(lines)
    for line in line_iterator:
        if match := _IMAGE_LINE.match(line):
            names[int(match["id"])] = match["name"].strip().decode(errors="surrogateescape")
            next(line_iterator, None)  # its observations
    return names


def build_child_command(script_name: str, directory: Path) -> list[str]:
    """Return the command line that runs the sibling script `script_name` on `directory`.

    pycolmap runs in a child process: a corrupt model can abort it, and on macOS its OpenMP runtime
    conflicts with torch's. Either would crash ComfyUI.
    """
    with require_library("pycolmap", "Reading or solving cameras with COLMAP"):
        if find_spec("pycolmap") is None:
            raise ImportError("it is not installed")
    return [
        sys.executable,
        "-P",
        str(Path(__file__).with_name(script_name)),
        str(directory.absolute()),
    ]


def get_last_log_line(log: bytes) -> str:
    """Return the last line of a child process's `log`, truncated for an error message."""
    return (log.decode(errors="replace").strip().splitlines() or ["it crashed"])[-1][
        :_MAX_LOG_LINE_LENGTH
    ]


def read_model(model_directory: Path) -> tuple[list[CameraEntry], np.ndarray]:
    """Return the camera entries and (N, 3) sparse points of the model in `model_directory`."""
    command = build_child_command("colmap_child.py", model_directory)
    try:
        child = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_SECONDS, check=False)
        if child.returncode:
            raise ValueError(get_last_log_line(child.stderr))
        arrays = dict(np.load(io.BytesIO(child.stdout)))
        names = arrays["names"]
        if not (model_directory / "images.bin").is_file():
            with (model_directory / "images.txt").open("rb") as file:
                full_names = read_image_names(file)
            names = list(map(full_names.get, arrays["image_ids"], names))
        image_records = zip(names, arrays["camera_ids"], arrays["poses"], strict=True)
        camera_entries = []
        for name, camera_id, pose in image_records:
            width, height, fx, fy, cx, cy = arrays[f"pinhole_{camera_id}"].tolist()
            camera = Camera(int(width), int(height), fx, fy, cx, cy, pose[:, :3], pose[:, 3])
            camera_entries.append(CameraEntry(str(name), camera, arrays.get(f"lens_{camera_id}")))
    except (ValueError, subprocess.TimeoutExpired) as error:
        raise TryOnError(
            f"The COLMAP model in {model_directory} cannot be read ({error}). Export it again."
        ) from error
    return camera_entries, arrays["points"]
