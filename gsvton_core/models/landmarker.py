"""Opens one of MediaPipe's landmark tasks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from ..errors import TryOnError, is_out_of_memory, require_library
from ..runtime import Runtime
from .download import obtain_weights
from .read_errors import summarize_error, translate_read_errors
from .weights import Weights

type Landmarker = Callable[[np.ndarray], Any]


@contextmanager
def open_landmarker(
    weights: Weights, task: str, runtime: Runtime, **options: object
) -> Iterator[Landmarker]:
    """Yield a function from a uint8 RGB image to the result of the MediaPipe `task`."""
    with require_library("mediapipe", "Finding the person"):
        import mediapipe
        from mediapipe.tasks.python import BaseOptions, vision
    path = obtain_weights(weights, runtime)
    with translate_read_errors(path):
        # Passed as bytes, because MediaPipe cannot open every path that Windows allows.
        content = path.read_bytes()
        _verify_bundle(content)
    task_options = getattr(vision, f"{task}Options")(
        BaseOptions(model_asset_buffer=content), **options
    )
    try:
        with require_library("mediapipe", "Finding the person"):  # its native library loads here
            detector = getattr(vision, task).create_from_options(task_options)
    except (RuntimeError, ValueError, MemoryError) as error:
        cause = "not enough free memory" if is_out_of_memory(error) else summarize_error(error)
        raise TryOnError(f"MediaPipe could not start its {task} from {path} ({cause}).") from error
    with detector:
        yield lambda image: detector.detect(
            mediapipe.Image(mediapipe.ImageFormat.SRGB, np.ascontiguousarray(image))
        )


def _verify_bundle(content: bytes) -> None:
    """Check the CRCs of the zip `content`, to distinguish a corrupt file from a library failure."""
    with ZipFile(BytesIO(content)) as bundle:
        if damaged_member := bundle.testzip():
            raise BadZipFile(f"{damaged_member} has the wrong CRC")
