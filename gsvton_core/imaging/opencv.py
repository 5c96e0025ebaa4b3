"""Lazy import of OpenCV, which on Linux needs system libraries that most jobs do not need."""

from typing import Any

from ..errors import require_library


def import_opencv() -> Any:
    """Return the `cv2` module. Raise TryOnError if it cannot be imported."""
    with require_library("opencv-contrib-python", "Processing this image"):
        import cv2
    return cv2
