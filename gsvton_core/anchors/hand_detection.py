"""Multi-scale hand detection: on the full photo, on crops at the wrists, and on tiles."""

from dataclasses import replace

import numpy as np

from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, OrientedCrop, is_inside_image
from ..imaging.resample import to_uint8
from ..models.hands import Hand, HandDetector, open_hand_detector
from ..models.pose import Pose, open_pose_detector
from ..runtime import Runtime
from ..scene.skeleton import Joint

_FULL_IMAGE_SIZE = 640  # pixels on the longer side, for detection on the full photo
_CROP_SIZE = 448  # pixels per side, for detection on a tile or a wrist crop
_SMALL_HAND_FRACTION = 0.09  # of the photo's longer side; a smaller hand triggers pose detection
_LARGE_HAND_FRACTION = 0.15  # of the same side; a hand that only a tile finds is smaller
_TILE_FRACTION = 0.6  # of the photo's longer side, so that tiles overlap
_MIN_JOINT_VISIBILITY = 0.7  # pose score required of both the wrist and the elbow
_CROP_OFFSET, _CROP_EXTENT = 0.25, 2.2  # forearm lengths; centre the crop on the hand
_MAX_WRIST_DISTANCE = 0.35  # forearm lengths; a more distant hand belongs to another arm
_MAX_DUPLICATE_DISTANCE = 0.6  # hand lengths between the landmarks of two detections of one hand

type ForearmKeypoints = tuple[
    str, np.ndarray, np.ndarray
]  # side, then wrist and elbow pixel coordinates


def detect_hands(
    photo: np.ndarray, runtime: Runtime, first_side: str | None = None
) -> tuple[list[Hand], list[ForearmKeypoints]]:
    """Return the distinct hands and the visible forearms in `photo`, in pixel coordinates.

    Forearms are detected only if the full photo yields no hand or a small one. `first_side` is
    "any", "left" or "right" if only the most prominent hand of that side is needed. The tiles,
    which add small hands, are then skipped if the full photo yields a large one.
    """
    size = np.array(photo.shape[1::-1])
    full_crop = OrientedCrop(
        size / 2,
        IMAGE_DOWN_AXIS,
        size.max() / _FULL_IMAGE_SIZE,
        tuple(np.ceil(size * _FULL_IMAGE_SIZE / size.max()).astype(int)),
    )
    forearms: list[ForearmKeypoints] = []
    with open_hand_detector(runtime) as detector:
        detections = _detect_in_crop(full_crop, photo, detector)
        if (
            not detections
            or min(hand.length for hand in detections) < _SMALL_HAND_FRACTION * size.max()
        ):
            with open_pose_detector(runtime) as estimate_pose:
                forearms = _extract_forearms(
                    estimate_pose(to_uint8(full_crop.extract(photo))), full_crop
                )
            # These take priority: a crop is more accurate, and so is the pose's handedness.
            detections = [
                hand for forearm in forearms for hand in _detect_at_wrist(forearm, photo, detector)
            ] + detections
        elif first_side and any(
            first_side in ("any", hand.side) and hand.length > _LARGE_HAND_FRACTION * size.max()
            for hand in detections
        ):
            return _remove_duplicates(detections), forearms
        tile_size = _TILE_FRACTION * size.max()
        for corner in np.unique(
            np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (size > tile_size), axis=0
        ):
            centre = np.where(
                size > tile_size, tile_size / 2 + corner * (size - tile_size), size / 2
            )
            detections += _detect_in_crop(
                OrientedCrop(
                    centre, IMAGE_DOWN_AXIS, tile_size / _CROP_SIZE, (_CROP_SIZE, _CROP_SIZE)
                ),
                photo,
                detector,
                True,
            )
    return _remove_duplicates(detections), forearms


def _remove_duplicates(detections: list[Hand]) -> list[Hand]:
    hands: list[Hand] = []
    for hand in detections:
        if not any(_is_duplicate(hand, other) for other in hands):
            hands.append(hand)
    return hands


def _detect_in_crop(
    crop: OrientedCrop, photo: np.ndarray, detector: HandDetector, reject_truncated: bool = False
) -> list[Hand]:
    return [
        replace(
            hand,
            points=np.c_[crop.to_source_coords(hand.pixel_coords), hand.points[:, 2] * crop.scale],
        )
        for hand in detector(to_uint8(crop.extract(photo)))
        if not reject_truncated or is_inside_image(hand.pixel_coords, crop.size[::-1]).all()
    ]


def _extract_forearms(pose: Pose | None, crop: OrientedCrop) -> list[ForearmKeypoints]:
    if pose is None:
        return []
    pixel_coords, is_visible = (
        crop.to_source_coords(pose.pixel_coords),
        pose.visibility > _MIN_JOINT_VISIBILITY,
    )
    arm_joints = zip(
        ("left", "right"), Joint.get_pair("WRIST"), Joint.get_pair("ELBOW"), strict=True
    )
    return [
        (side, pixel_coords[wrist], pixel_coords[elbow])
        for side, wrist, elbow in arm_joints
        if is_visible[wrist] and is_visible[elbow]
    ]


def _detect_at_wrist(
    forearm: ForearmKeypoints, photo: np.ndarray, detector: HandDetector
) -> list[Hand]:
    side, wrist, elbow = forearm
    length = float(np.linalg.norm(wrist - elbow)) + 1
    crop = OrientedCrop(
        wrist + _CROP_OFFSET * (wrist - elbow),
        (elbow - wrist) / length,
        _CROP_EXTENT * length / _CROP_SIZE,
        (_CROP_SIZE, _CROP_SIZE),
    )
    return [
        replace(hand, side=side)
        for hand in _detect_in_crop(crop, photo, detector)
        if np.linalg.norm(hand.pixel_coords[0] - wrist) < _MAX_WRIST_DISTANCE * length
    ]


def _is_duplicate(hand: Hand, other: Hand) -> bool:
    distances = np.linalg.norm(hand.pixel_coords - other.pixel_coords, axis=1)
    return bool(np.median(distances) < _MAX_DUPLICATE_DISTANCE * max(hand.length, other.length))
