"""MediaPipe's hand landmarker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..runtime import Runtime
from .landmarker import Landmarker, open_landmarker
from .weights import HANDS

# MediaPipe's landmark indices, from each finger's base to its tip. The wrist is 0.
FINGERS = {
    "thumb": (1, 2, 3, 4),
    "index": (5, 6, 7, 8),
    "middle": (9, 10, 11, 12),
    "ring": (13, 14, 15, 16),
    "little": (17, 18, 19, 20),
}
PALM = [0, 5, 9, 13, 17]
_MAX_HANDS = 6
_MIN_DETECTION_CONFIDENCE = 0.3  # below MediaPipe's default of 0.5, to favour recall
_PALM_ASPECT_RATIO = 1.35  # length over knuckle width; bounds a foreshortened palm's length
_MIN_NORMAL_LENGTH = 1e-9  # square pixels; avoids division by zero


@dataclass(frozen=True, eq=False)
class Hand:
    """The 21 landmarks and the handedness of one detected hand."""

    points: np.ndarray  # (21, 3) in pixels; z is away from the camera
    side: str  # the person's own left or right, unless the photo is mirrored

    @property
    def pixel_coords(self) -> np.ndarray:
        """The (21, 2) pixel coordinates of the landmarks."""
        return self.points[:, :2]

    @property
    def knuckle_midpoint(self) -> np.ndarray:
        """The (x, y) midpoint of the middle and ring fingers' base joints, in pixels."""
        return self.pixel_coords[[9, 13]].mean(0)

    @property
    def length(self) -> float:
        """The distance from wrist to knuckles in pixels, corrected for foreshortening."""
        palm_length = np.linalg.norm(self.points[9] - self.points[0])
        return float(
            max(palm_length, _PALM_ASPECT_RATIO * np.linalg.norm(self.points[17] - self.points[5]))
        )

    @property
    def dorsal_normal(self) -> np.ndarray:
        """The (3,) unit normal out of the back of the hand; z is away from the camera."""
        normal = np.cross(*(self.points[[5, 17]] - self.points[0]))
        sign = -1 if self.side == "right" else 1
        return sign * normal / max(np.linalg.norm(normal), _MIN_NORMAL_LENGTH)

    @property
    def facing_cosine(self) -> float:
        """A cosine: 1 if the back of the hand faces the camera, 0 edge-on, -1 if the palm does."""
        return -float(self.dorsal_normal[2])


type HandDetector = Callable[[np.ndarray], list[Hand]]


@contextmanager
def open_hand_detector(runtime: Runtime) -> Iterator[HandDetector]:
    """Yield a function that returns the hands detected in a uint8 RGB or RGBA image."""
    with open_landmarker(
        HANDS,
        "HandLandmarker",
        runtime,
        num_hands=_MAX_HANDS,
        min_hand_detection_confidence=_MIN_DETECTION_CONFIDENCE,
    ) as detect_landmarks:
        yield partial(_detect_hands, detect_landmarks)


def _detect_hands(detect_landmarks: Landmarker, image: np.ndarray) -> list[Hand]:
    height, width = image.shape[:2]
    result = detect_landmarks(image[..., :3])
    return [
        Hand(
            np.array([(landmark.x, landmark.y, landmark.z) for landmark in landmarks])
            * (width, height, width),
            handedness[0].category_name.lower(),
        )
        for landmarks, handedness in zip(result.hand_landmarks, result.handedness, strict=True)
    ]
