"""The head in a portrait: its landmarks, its 3D orientation and the photo's scale."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..imaging.opencv import import_opencv
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, OrientedCrop
from ..imaging.resample import downscale_image, to_float32, to_uint8
from ..models.face import FaceDetector, open_face_detector
from ..models.pose import Pose, open_pose_detector
from ..runtime import Runtime
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Joint

# MediaPipe's landmark indices. A pair lists the image's left first, in an upright frontal view.
_EYE_CORNERS, _TRAGI, _FOREHEAD, _CHIN = [33, 263], [234, 454], 10, 152
_SKIN_LANDMARKS = [50, 280, 101, 330, 205, 425, 187, 411, 123, 352, 4, 5, 195, 36, 266, 147, 376]
# An adult's distances between the outer eye corners, between the tragi, and from forehead to chin.
_REFERENCE_LENGTHS_MM = 88.0, 142.0, 170.0
_FACE_CROP_SIZE = 256  # pixels; the landmark network's input is no larger
_FACE_CROP_SPAN = 4.0  # of the distance from the nose to the further ear, which is about 11 cm
_FACE_CROP_SHOULDER_SPAN = 0.9  # of the shoulder width; the lower bound in a frontal view
# A pose beyond these is a misdetection, which is common in a tightly cropped portrait.
_MAX_SHOULDER_SLOPE, _MAX_SHOULDER_DROP_MM = 0.55, 200.0  # the drop is from the chin
_MAX_DETECTION_SIDE = 1024  # pixels; bounds the cost for a large photo


@dataclass(frozen=True, eq=False)
class Head:
    """A face mesh in the photo's pixels, with z away from the camera."""

    landmarks: np.ndarray  # (468, 3)

    @cached_property
    def pixels_per_mm(self) -> float:
        pairs = np.array([_EYE_CORNERS, _TRAGI, [_FOREHEAD, _CHIN]])
        lengths = np.linalg.norm(np.diff(self.landmarks[pairs], axis=1), axis=-1)
        return float(lengths.sum() / sum(_REFERENCE_LENGTHS_MM))

    @cached_property
    def axes(self) -> np.ndarray:
        """The (3, 3) rows right, down and back; the identity for an upright frontal view."""
        right = normalize_vectors(np.diff(self.landmarks[_TRAGI], axis=0)[0])
        down = self.landmarks[_CHIN] - self.landmarks[_FOREHEAD]
        down = normalize_vectors(down - (down @ right) * right)
        return np.array([right, down, np.cross(right, down)])

    @property
    def chin(self) -> np.ndarray:
        """The (x, y) of the tip of the chin."""
        return self.landmarks[_CHIN, :2]

    @property
    def skin_coords(self) -> np.ndarray:
        """Pixel coordinates (N, 2) on the cheeks and the nose."""
        return self.landmarks[_SKIN_LANDMARKS, :2]

    def sample_skin_colours(self, photo: np.ndarray) -> np.ndarray:
        """Return the float colours (N, 3) of the uint8 `photo` at `skin_coords`."""
        x, y = self.skin_coords.clip(0, np.array(photo.shape[1::-1]) - 1).astype(int).T
        return to_float32(photo[y, x, :3])

    def project(self, offsets_mm: np.ndarray | tuple[float, float, float]) -> np.ndarray:
        """Return the pixel coordinates (..., 2) of `offsets_mm` (..., 3) along `axes`.

        The offsets are from the midpoint of the tragi.
        """
        offsets = self.pixels_per_mm * np.asarray(offsets_mm) @ self.axes
        return (self.landmarks[_TRAGI].mean(0) + offsets)[..., :2]

    def compute_signed_distances(self, pixel_coords: np.ndarray) -> np.ndarray:
        """Return the distance in pixels of `pixel_coords` (..., 2) inside the face's outline."""
        hull = import_opencv().convexHull(self.landmarks[:, :2].astype(np.float32))[:, 0]
        inward = normalize_vectors(np.roll(hull, -1, axis=0) - hull)[:, ::-1] * (-1, 1)
        return (pixel_coords @ inward.T - np.vecdot(hull, inward)).min(-1)


@dataclass(frozen=True, eq=False)
class Torso:
    shoulders: np.ndarray  # (2, 3) in the photo's pixels, the image's left first
    person_mask: np.ndarray  # probabilities over the whole photo, perhaps at a lower resolution


def detect_person(photo: np.ndarray, runtime: Runtime) -> tuple[Head | None, Torso | None]:
    """Return the most prominent person in the uint8 `photo`; None for a part that is not found."""
    image = downscale_image(photo[..., :3], _MAX_DETECTION_SIDE).round().astype(np.uint8)
    scale = photo.shape[1] / image.shape[1]
    with open_pose_detector(runtime) as detect_pose, open_face_detector(runtime) as detect_face:
        pose = detect_pose(image)
        landmarks = _detect_face_near_pose(photo, pose, scale, detect_face) if pose else None
        if landmarks is None and (landmarks := detect_face(image)) is not None:
            landmarks, pose = scale * landmarks, None  # a pose without a face is unreliable
    head = None if landmarks is None else Head(landmarks)
    if pose is None or head is None:
        return head, None
    joints = Joint.get_pair("SHOULDER")
    shoulders = scale * np.column_stack([pose.pixel_coords[joints], pose.depths[joints]])
    shoulders = shoulders[shoulders[:, 0].argsort()]
    width, rise = np.abs(shoulders[1, :2] - shoulders[0, :2])
    drop_mm = (shoulders[:, 1].mean() - head.chin[1]) / head.pixels_per_mm
    is_plausible = rise < _MAX_SHOULDER_SLOPE * width and 0 < drop_mm < _MAX_SHOULDER_DROP_MM
    return head, Torso(shoulders, pose.person_mask) if is_plausible else None


def _detect_face_near_pose(
    photo: np.ndarray, pose: Pose, scale: float, detect_face: FaceDetector
) -> np.ndarray | None:
    """Return the landmarks from a crop round the head, since the detector misses a small face.

    `scale` is the number of pixels of `photo` per pixel of `pose`.
    """
    pixel_coords = scale * pose.pixel_coords
    nose, ears = pixel_coords[Joint.NOSE], pixel_coords[Joint.get_pair("EAR")]
    span = max(
        _FACE_CROP_SPAN * np.linalg.norm(ears - nose, axis=1).max(),
        _FACE_CROP_SHOULDER_SPAN
        * np.linalg.norm(np.diff(pixel_coords[Joint.get_pair("SHOULDER")], axis=0)),
    )
    crop = OrientedCrop(nose, IMAGE_DOWN_AXIS, span / _FACE_CROP_SIZE, (_FACE_CROP_SIZE,) * 2)
    landmarks = detect_face(to_uint8(crop.extract(photo[..., :3])))
    if landmarks is None:
        return None
    return np.column_stack([crop.to_source_coords(landmarks[:, :2]), crop.scale * landmarks[:, 2]])
