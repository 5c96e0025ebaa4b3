"""Detects a second person, who would otherwise corrupt the skeleton or be fitted as clothing."""

from collections.abc import Sequence

import numpy as np

from ..imaging.masks import dilate_mask
from ..models.pose import Pose, PoseDetector
from ..scene.skeleton import Joint

_ERASE_MARGIN = 0.08  # in torso lengths; covers the error of MediaPipe's mask
_MIN_TORSO_RATIO = 0.6  # a smaller person is further away, and counts as a bystander
_MAX_OVERLAP_FRACTION = 0.3  # of the second mask; more means the erased person was redetected
_MIN_VISIBILITY = 0.8  # of each torso joint; rejects spurious detections
_MASK_THRESHOLD = 0.5  # probability that a pixel belongs to the person
_FILL_SAMPLE_STRIDE = 16  # pixels; subsamples the median fill colour for speed
_MIN_VIEW_FRACTION = 0.25  # people side by side occlude each other from many angles
_MIN_VIEW_COUNT = 3  # rejects isolated false positives
_TORSO_JOINTS = [*Joint.get_pair("SHOULDER"), *Joint.get_pair("HIP")]


def has_second_person(image: np.ndarray, pose: Pose, detect_pose: PoseDetector) -> bool:
    """Return whether the uint8 `image` shows a person of similar size once `pose` is erased."""
    is_erased = dilate_mask(pose.person_mask > _MASK_THRESHOLD, _ERASE_MARGIN * pose.torso_length)
    if is_erased.all():
        return False
    erased_image = image[..., :3].copy()
    erased_image[is_erased] = np.median(erased_image[~is_erased][::_FILL_SAMPLE_STRIDE], axis=0)
    if (other_pose := detect_pose(erased_image)) is None:
        return False
    other_mask = other_pose.person_mask > _MASK_THRESHOLD
    min_torso_length, max_torso_length = sorted((pose.torso_length, other_pose.torso_length))
    return bool(
        min_torso_length >= _MIN_TORSO_RATIO * max_torso_length
        and (other_mask & is_erased).sum() < _MAX_OVERLAP_FRACTION * other_mask.sum()
        and other_pose.visibility[_TORSO_JOINTS].min() > _MIN_VISIBILITY
    )


def is_persistent(detections: Sequence[bool]) -> bool:
    """Return whether the detections reach both `_MIN_VIEW_COUNT` and `_MIN_VIEW_FRACTION`.

    `detections` has one flag per view that was tested.
    """
    return sum(detections) >= max(_MIN_VIEW_COUNT, _MIN_VIEW_FRACTION * len(detections))
