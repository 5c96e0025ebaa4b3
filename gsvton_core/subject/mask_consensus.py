"""Intersects the person masks of many views, so that they outvote each other's errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.masks import dilate_mask
from ..optimize.silhouette_vote import compute_outlier_fractions
from ..render import render_splat
from ..runtime import Runtime, track_progress
from ..scene.camera import Camera
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.voxel_grid import VoxelGrid

_VOXEL_SIZE = 0.016  # metres; about one cell of SAM's mask of a standing person
_MAX_BODY_DISTANCE = 0.45  # metres from the joints; allows for a wide skirt or a held object
_SWAY_TOLERANCE = 1  # mask cells by which a part may move between views
# Fractions of the views that contain a voxel and may show it as background.
_MAX_HULL_OUTLIERS, _MAX_DISPUTED_OUTLIERS = 0.06, 0.6
# Of the views in which a voxel protrudes from the hull, this fraction and count must segment it.
_MIN_SUPPORT_FRACTION, _MIN_SUPPORT_COUNT = 0.3, 3
_VOXEL_RADIUS = 0.5 * _VOXEL_SIZE  # metres; standard deviation of the Gaussian drawn for a voxel


@dataclass(frozen=True, eq=False)
class MaskEstimate:
    """One view's own opinion. The arrays are (H, W), at the resolution of `camera`."""

    camera: Camera
    log_odds: np.ndarray  # positive on the person
    is_plausible: np.ndarray  # boolean; a generous mask, which includes doubtful parts

    def classify_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return boolean masks (N,) of the `points` (N, 3) on the background, and in view."""
        pixel_indices, _, in_view = self.camera.project_to_indices(points)
        is_person = dilate_mask(self.log_odds > 0, _SWAY_TOLERANCE).ravel()[pixel_indices]
        return in_view & ~is_person, in_view


@dataclass(frozen=True, eq=False)
class Consensus:
    """Boolean (H, W) projections of what all views say, at the resolution of one view's mask."""

    hull: np.ndarray  # the visual hull; an upper bound of what nearly every view segments
    disputed: np.ndarray  # parts that only some views segment, such as a bun or a bag


def compute_consensus(
    masks: Sequence[MaskEstimate], skeleton: Skeleton, runtime: Runtime
) -> list[Consensus]:
    """Return the consensus of `masks` in each of their cameras."""
    grid = VoxelGrid.from_points(skeleton.joints, _MAX_BODY_DISTANCE, _VOXEL_SIZE)
    outlier_fractions = compute_outlier_fractions(
        grid.get_voxel_centres(),
        (mask.classify_points for mask in track_progress(masks, "Comparing the outlines", runtime)),
        _MAX_DISPUTED_OUTLIERS * len(masks),
    ).reshape(grid.shape)
    is_hull = outlier_fractions <= _MAX_HULL_OUTLIERS
    cameras = [mask.camera for mask in masks]
    hull_masks = _project_voxels(grid, is_hull, cameras)

    # A view in which a voxel is in line with the hull says nothing about that voxel.
    is_disputed = ~is_hull & (outlier_fractions <= _MAX_DISPUTED_OUTLIERS)
    centres = grid.get_voxel_centres(is_disputed)
    protrusion_counts, support_counts = np.zeros((2, len(centres)), np.int16)
    for mask, hull_mask in zip(masks, hull_masks, strict=True):
        pixel_indices, _, in_view = mask.camera.project_to_indices(centres)
        protrudes = in_view & ~hull_mask.ravel()[pixel_indices]
        protrusion_counts += protrudes
        support_counts += protrudes & mask.is_plausible.ravel()[pixel_indices]
    is_disputed[is_disputed] = support_counts >= np.maximum(
        _MIN_SUPPORT_FRACTION * protrusion_counts, _MIN_SUPPORT_COUNT
    )
    return list(map(Consensus, hull_masks, _project_voxels(grid, is_disputed, cameras)))


def _project_voxels(
    grid: VoxelGrid, occupancy: np.ndarray, cameras: Sequence[Camera]
) -> list[np.ndarray]:
    """Return the boolean (H, W) silhouette of the field `occupancy` in each of `cameras`."""
    points = grid.get_voxel_centres(occupancy & ~ndimage.binary_erosion(occupancy))
    zeros = np.zeros_like(points)
    splat = Splat.from_surfels(points, zeros, zeros, _VOXEL_RADIUS, 1.0, thickness_ratio=1.0)
    return [render_splat(splat, camera).alpha.numpy() > 0.5 for camera in cameras]
