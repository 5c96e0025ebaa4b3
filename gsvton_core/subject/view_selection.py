"""Selects the views in which the person is segmented and fitted, without near duplicates."""

import numpy as np

from ..scene.skeleton import Skeleton
from ..scene.views import View, Views

_MAX_VIEW_COUNT = 72  # bounds the time and memory of a fit
# Enough to average out the errors of single masks. It divides an arc evenly, by four bisections.
_MIN_VIEW_COUNT = 17
# Radians between two cameras that circle the person. A nearer view shows almost nothing new.
_MIN_SEPARATION = np.radians(6)


def select_person_views(views: Views, skeleton: Skeleton) -> list[View]:
    """Return a sample of the `views` that contain a joint of `skeleton`, in their original order.

    Farthest-point sampling spreads the sample over the positions and directions of the cameras.
    """
    candidates = [v for v in views if v.camera.project_to_indices(skeleton.joints)[2].any()]
    if len(candidates) <= _MIN_VIEW_COUNT:
        return candidates
    offsets = np.array([view.camera.position for view in candidates]) - skeleton.get_midpoint("HIP")
    directions = np.array([view.camera.rotation[2] for view in candidates])
    radius = np.median(np.linalg.norm(offsets, axis=1))
    features = np.hstack([offsets / radius, directions]) / np.sqrt(2)
    indices: list[int] = []
    separations = np.full(len(candidates), np.inf)
    while len(indices) < _MIN_VIEW_COUNT or (
        len(indices) < _MAX_VIEW_COUNT and separations.max() >= _MIN_SEPARATION
    ):
        indices.append(index := int(separations.argmax()))
        separations = np.minimum(separations, np.linalg.norm(features - features[index], axis=1))
        separations[index] = -1
    return [candidates[index] for index in sorted(indices)]
