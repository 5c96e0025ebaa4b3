"""2D pose detection with MediaPipe's pose landmarker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..runtime import Runtime
from ..scene.skeleton import Joint
from .landmarker import Landmarker, open_landmarker
from .weights import POSE

# MediaPipe's landmark index for each `Joint`, in order.
_LANDMARK_INDICES = 0, 7, 8, 11, 12, 13, 14, 15, 16, 19, 20, 23, 24, 25, 26, 27, 28, 31, 32
assert len(_LANDMARK_INDICES) == len(Joint)


@dataclass(frozen=True, eq=False)
class Pose:
    pixel_coords: np.ndarray  # (len(Joint), 2), (x, y) in pixels
    visibility: np.ndarray  # (len(Joint),), 0 to 1
    person_mask: np.ndarray  # (H, W): the probability that each pixel belongs to the person
    depths: np.ndarray  # (len(Joint),), in pixels away from the camera, relative to the hips

    @property
    def torso_vector(self) -> np.ndarray:
        """The (2,) vector from the shoulder midpoint to the hip midpoint, in pixels."""
        return self.pixel_coords[Joint.get_pair("HIP")].mean(0) - self.pixel_coords[
            Joint.get_pair("SHOULDER")
        ].mean(0)

    @property
    def torso_length(self) -> float:
        return float(np.linalg.norm(self.torso_vector))

    @property
    def is_upright(self) -> bool:
        x, y = self.torso_vector
        return bool(y > abs(x))


type PoseDetector = Callable[[np.ndarray], Pose | None]


@contextmanager
def open_pose_detector(runtime: Runtime) -> Iterator[PoseDetector]:
    """Yield a function from a uint8 RGB image to its most prominent person's pose, or None."""
    with open_landmarker(
        POSE, "PoseLandmarker", runtime, output_segmentation_masks=True
    ) as run_landmarker:
        yield partial(_detect_pose, run_landmarker)


def _detect_pose(run_landmarker: Landmarker, image: np.ndarray) -> Pose | None:
    height, width = image.shape[:2]
    # Reading the mask aborts the process unless the width is a multiple of 4.
    padded_image = np.pad(image[..., :3], ((0, 0), (0, -width % 4), (0, 0)), mode="edge")
    result = run_landmarker(padded_image)
    if not result.pose_landmarks:
        return None
    landmarks = [result.pose_landmarks[0][index] for index in _LANDMARK_INDICES]
    person_mask = result.segmentation_masks[0].numpy_view().reshape(padded_image.shape[:2])
    return Pose(
        np.array(
            [(landmark.x * padded_image.shape[1], landmark.y * height) for landmark in landmarks]
        ),
        np.array([landmark.visibility for landmark in landmarks]),
        person_mask[:, :width].copy(),
        np.array([landmark.z * padded_image.shape[1] for landmark in landmarks]),
    )
