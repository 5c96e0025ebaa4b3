"""Estimates the person's 3D skeleton by triangulating 2D poses across a capture's views."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np

from ..errors import TryOnError
from ..models.pose import Pose, PoseDetector, open_pose_detector
from ..runtime import Runtime
from ..scene.camera import Camera
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Joint, Skeleton
from ..scene.views import MIN_VISIBLE_ALPHA, View, Views
from .second_person import has_second_person, is_persistent
from .triangulate import triangulate_point
from .view_workers import map_views

_MAX_VIEW_COUNT = 48  # bounds the pose detection time
_DETECTOR_COUNT = 2  # each uses one thread, and takes as long to open as to process a few views
_MIN_VIEW_COUNT = 3  # two to triangulate, and one to check the result
_MAX_VIEWS_PER_DETECTION = 5  # the person must be detected in one of this many views
_MAX_IMAGE_SIDE = 1024  # pixels, of the images given to the pose detector
_TOLERANCE_IN_TORSOS = 0.15  # an inlier's reprojection error, in torso lengths
_MIN_INLIER_FRACTION = 0.6  # of the views; with fewer, the cameras do not match the photos
_MIN_ARC_DEGREES = 10  # a narrower baseline does not constrain depth
_BASE_WEIGHT = 0.02  # keeps the triangulation of an invisible joint well-posed
_MIN_OBSERVED_WEIGHT = 0.4  # for a view to count as an observation of a joint
_MIN_OBSERVATION_COUNT = 2  # views; one does not constrain a joint's depth
_MIN_BACKWARD_COSINE = 0.5  # nose and toes within 60 degrees of backward indicate mirroring
_MIN_MASKED_FRACTION = 0.1  # of a photo; undistortion alone leaves less transparent
_MASKED_GREY = np.uint8(128)  # replaces masked pixels; contrasts with dark and light clothes
_TORSO_JOINTS = [Joint.LEFT_SHOULDER, Joint.RIGHT_SHOULDER, Joint.LEFT_HIP, Joint.RIGHT_HIP]


@dataclass(frozen=True, eq=False)
class _Detection:
    camera: Camera
    pose: Pose | None
    has_second_person: bool
    is_masked: bool


def find_skeleton(views: Views, runtime: Runtime) -> Skeleton:
    """Return the skeleton of the person in `views`, in the capture's coordinates.

    Raises `TryOnError` unless `views` show exactly one person and the cameras match the photos.
    """
    if len(views) < _MIN_VIEW_COUNT:
        raise TryOnError(
            f"{views.name} has only {len(views)} photo(s). Take 20 or more, all round the person."
        )
    cameras, poses = _detect_poses(views, runtime)
    skeleton, is_inlier = triangulate_skeleton(cameras, poses, np.arange(len(poses)))
    torso_centre = skeleton.joints[_TORSO_JOINTS].mean(0)
    view_directions = normalize_vectors(
        np.array([camera.position for camera in cameras]) - torso_centre
    )
    if is_inlier.mean() < _MIN_INLIER_FRACTION:
        raise TryOnError(
            f"The cameras of {views.name} do not match its photos: only {is_inlier.sum()} of "
            f"{len(cameras)} agree on where the person is. Check that the camera file belongs to "
            "these photos and that the person stood still."
        )
    if (view_directions @ view_directions.T).min() > np.cos(np.radians(_MIN_ARC_DEGREES)):
        raise TryOnError(
            f"The cameras of {views.name} all look from one side, so they give no depth. "
            "Walk round the person while they stand still."
        )
    if is_mirrored(skeleton):
        raise TryOnError(
            f"The cameras of {views.name} do not match its photos: they circle the other way, "
            "which would mirror the person. Solve the cameras again from these photos."
        )
    return skeleton


def triangulate_skeleton(
    cameras: Sequence[Camera], poses: Sequence[Pose], view_indices: np.ndarray
) -> tuple[Skeleton, np.ndarray]:
    """Return the skeleton triangulated from `view_indices`, and a (V,) inlier mask of all views."""
    pixel_coords = np.array([pose.pixel_coords for pose in poses])
    image_sizes = np.array([(camera.width, camera.height) for camera in cameras])
    is_in_frame = ((pixel_coords >= 0) & (pixel_coords <= image_sizes[:, None])).all(-1)
    weights = np.array([pose.visibility for pose in poses]) * is_in_frame + _BASE_WEIGHT
    weights *= np.isin(np.arange(len(poses)), view_indices)[:, None]
    torso_lengths = np.linalg.norm(
        pixel_coords[:, _TORSO_JOINTS[:2]].mean(1) - pixel_coords[:, _TORSO_JOINTS[2:]].mean(1),
        axis=1,
    )
    tolerances = _TOLERANCE_IN_TORSOS * torso_lengths.clip(1)
    triangulations = [
        triangulate_point(cameras, pixel_coords[:, joint], weights[:, joint], tolerances)
        for joint in Joint
    ]
    joints, errors = map(np.array, zip(*triangulations, strict=True))
    is_observed = ((weights.T > _MIN_OBSERVED_WEIGHT) & (errors < 1)).sum(
        1
    ) >= _MIN_OBSERVATION_COUNT
    return Skeleton(joints, is_observed), np.median(errors, axis=0) < 1


def is_mirrored(skeleton: Skeleton) -> bool:
    """Return whether the nose and any observed toes of `skeleton` point backward.

    A reversed camera orbit also fits the photos, and produces such a skeleton.
    """
    down_axis = skeleton.get_midpoint("HIP") - skeleton.get_midpoint("SHOULDER")
    backward_axis = normalize_vectors(
        np.cross(np.subtract(*skeleton.get_joint_pair("SHOULDER")), down_axis)
    )
    forward_vectors = [skeleton.joints[Joint.NOSE] - skeleton.get_midpoint("EAR")]
    if skeleton.seen[[Joint.LEFT_FOOT_INDEX, Joint.RIGHT_FOOT_INDEX]].all():
        forward_vectors.append(skeleton.get_midpoint("FOOT_INDEX") - skeleton.get_midpoint("ANKLE"))
    return bool(
        (normalize_vectors(np.array(forward_vectors)) @ backward_axis > _MIN_BACKWARD_COSINE).all()
    )


def _detect_person(view: View, detect_pose: PoseDetector) -> _Detection:
    camera, rgba = view.read_image(_MAX_IMAGE_SIDE)
    is_hidden = rgba[..., 3:] < MIN_VISIBLE_ALPHA
    image = np.where(is_hidden, _MASKED_GREY, rgba[..., :3])
    pose = detect_pose(image)
    is_accompanied = pose is not None and has_second_person(image, pose, detect_pose)
    return _Detection(camera, pose, is_accompanied, bool(is_hidden.mean() > _MIN_MASKED_FRACTION))


def _detect_people(views: Sequence[View], runtime: Runtime) -> list[_Detection]:
    """Return the detection in each of `views`, from several detectors that run in parallel."""
    idle_detectors: SimpleQueue[PoseDetector] = SimpleQueue()

    def run_idle_detector(view: View) -> _Detection:
        detect_pose = idle_detectors.get()
        try:
            return _detect_person(view, detect_pose)
        finally:
            idle_detectors.put(detect_pose)

    with ExitStack() as stack:
        for _ in range(_DETECTOR_COUNT):
            idle_detectors.put(stack.enter_context(open_pose_detector(runtime)))
        return map_views(run_idle_detector, views, "Finding the person", runtime)


def _detect_poses(views: Views, runtime: Runtime) -> tuple[list[Camera], list[Pose]]:
    """Return the cameras and 2D poses of the sampled `views` in which a person is detected."""
    sampled_views = views.sample_evenly(_MAX_VIEW_COUNT)
    detections = _detect_people(sampled_views, runtime)
    cameras = [detection.camera for detection in detections if detection.pose]
    poses = [detection.pose for detection in detections if detection.pose]
    second_detections = [detection.has_second_person for detection in detections if detection.pose]
    if len(poses) < max(_MIN_VIEW_COUNT, len(sampled_views) // _MAX_VIEWS_PER_DETECTION):
        is_masked = any(detection.is_masked for detection in detections)
        mask_advice = " The capture's masks must be white on the whole person." * is_masked
        raise TryOnError(
            f"No person was found in {views.name} (seen in {len(poses)} of {len(sampled_views)} "
            "photos). Photograph one person, with head, shoulders and hips in frame."
            f"{mask_advice}"
        )
    if is_persistent(second_detections):
        raise TryOnError(
            f"{views.name} shows two people or more (in {sum(second_detections)} of "
            f"{len(sampled_views)} photos), and only one can be dressed. Photograph one person "
            "alone, away from mirrors and mannequins. In a capture that has cameras, masks can "
            "hide the others."
        )
    return cameras, poses
