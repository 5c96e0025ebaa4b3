"""MediaPipe's face landmarker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from ..runtime import Runtime
from .landmarker import Landmarker, open_landmarker
from .weights import FACE

_LANDMARK_COUNT = 468  # excludes the iris landmarks, which not every bundle predicts
_MIN_DETECTION_CONFIDENCE = 0.3  # below MediaPipe's default of 0.5, to favour recall

type FaceDetector = Callable[[np.ndarray], np.ndarray | None]


@contextmanager
def open_face_detector(runtime: Runtime) -> Iterator[FaceDetector]:
    """Yield a function from a uint8 RGB image to its most prominent face's landmarks, or None.

    The landmarks are (468, 3), in pixels, with z away from the camera.
    """
    with open_landmarker(
        FACE, "FaceLandmarker", runtime, min_face_detection_confidence=_MIN_DETECTION_CONFIDENCE
    ) as run_landmarker:
        yield partial(_detect_face, run_landmarker)


def _detect_face(run_landmarker: Landmarker, image: np.ndarray) -> np.ndarray | None:
    height, width = image.shape[:2]
    faces = run_landmarker(image[..., :3]).face_landmarks
    if not faces:
        return None
    points = np.array([(point.x, point.y, point.z) for point in faces[0][:_LANDMARK_COUNT]])
    return points * (width, height, width)
