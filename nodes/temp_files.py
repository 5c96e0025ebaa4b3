"""Temporary preview files. The host deletes them when it starts or stops."""

import secrets
from pathlib import Path

import folder_paths
import numpy as np

from ..gsvton_core.io.media.image_file import write_image
from ..gsvton_core.scene.views import compute_digest

_SUBDIRECTORY = "gsvton"


def create_temp_path(suffix: str) -> Path:
    return Path(folder_paths.get_temp_directory(), _SUBDIRECTORY, secrets.token_hex(8) + suffix)


def save_preview_image(image: np.ndarray) -> str:
    """Save the uint8 `image` as a temporary JPEG, and return its URL on the host.

    The name is a digest of `image`, so an unchanged image is not encoded or downloaded again.
    """
    path = create_temp_path(".jpg").with_stem(compute_digest(image))
    if not path.exists():
        write_image(path, image)
    return f"/view?type=temp&subfolder={_SUBDIRECTORY}&filename={path.name}"
