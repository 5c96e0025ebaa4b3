"""Bakes edited views of a subject into new garment Gaussians."""

from dataclasses import dataclass

import numpy as np

from ..errors import TryOnError
from ..imaging.masks import dilate_mask
from ..models.lpips import Lpips
from ..optimize.bake import bake_cloth
from ..optimize.settings import BakeSettings
from ..runtime import Runtime, track_progress
from ..scene.splat import Splat
from ..scene.subject import Subject
from ..scene.views import Views
from ..scene.voxel_grid import VoxelGrid
from ..subject.fit_targets import build_person_targets
from ..subject.person_masks import segment_person
from ..subject.tsdf_surface import fuse_tsdf_surface
from ..subject.view_embedding import ViewEmbedder
from ..subject.view_selection import select_person_views
from .baked_labels import label_baked_gaussians
from .change_detection import (
    find_replaced_gaussians,
    mark_unchanged_background,
    mask_target_to_garment,
    remove_colour_drift,
)
from .edit_regions import compute_edit_regions
from .initial_gaussians import initialize_garment_gaussians

_SURFACE_SUBDIVISIONS = 2  # initial Gaussians per voxel edge of the fused surface
_EDGE_TOLERANCE = 0.012  # metres by which the garment's edge may move during optimisation
# Gaussians are confined to the voxels near their initial positions.
_BOUNDS_VOXEL_SIZE = 0.01  # metres
_BOUNDS_RADIUS = 3  # voxels
_BOUNDS_GRID_MARGIN = 0.06  # metres; leaves empty voxels around the dilated volume


@dataclass(frozen=True, eq=False)
class BakeResult:
    """The Gaussians that a bake removes and adds."""

    replaced_mask: np.ndarray  # boolean (N,): the original Gaussians to remove
    cloth: Splat  # the M new Gaussians
    labels: np.ndarray  # uint8 (M,): the `Label` of each new Gaussian

    def apply_to_subject(self, subject: Subject) -> Subject:
        """Return `subject` with the removed Gaussians replaced by the new ones."""
        return subject.replace_gaussians(self.replaced_mask, self.cloth, self.labels)


def bake_edited_views(
    subject: Subject, edited_views: Views, category: str, settings: BakeSettings, runtime: Runtime
) -> BakeResult:
    """Return garment Gaussians optimised to match `edited_views`, which are in the upright frame.

    Raise TryOnError if no view shows the garment.
    """
    splat, regions = subject.splat, compute_edit_regions(subject, category)
    lpips = Lpips(runtime)
    views = select_person_views(edited_views, subject.skeleton)
    embedder = ViewEmbedder(edited_views, subject.skeleton, runtime, is_cached=False)
    masked_views = list(zip(views, segment_person(views, embedder), strict=True))
    targets = build_person_targets(
        masked_views, subject.skeleton, edited_views.sparse_points, settings.longest_side, runtime
    )
    targets = [
        mark_unchanged_background(
            remove_colour_drift(target, regions), regions.person_splat, subject.views
        )
        for target in track_progress(targets, "Comparing with the photos", runtime)
    ]
    replaced_mask = (
        find_replaced_gaussians(splat, regions, targets, runtime)
        if settings.grow
        else regions.garment
    )
    frozen_splat = splat.select(regions.person & ~replaced_mask)
    surface = fuse_tsdf_surface(subject, replaced_mask, runtime, _SURFACE_SUBDIVISIONS)
    initial_splat, normals = initialize_garment_gaussians(
        surface, frozen_splat, targets, settings.grow
    )
    crops = [
        crop
        for target in targets
        if (crop := mask_target_to_garment(initial_splat, frozen_splat, target, _EDGE_TOLERANCE))
    ]
    if not crops:
        raise TryOnError("None of the edited images shows the garment. Edit views that do.")

    grid = VoxelGrid.from_points(
        initial_splat.positions.numpy(), _BOUNDS_GRID_MARGIN, _BOUNDS_VOXEL_SIZE
    )
    allowed_voxels = dilate_mask(
        grid.compute_occupancy(initial_splat.positions.numpy()), _BOUNDS_RADIUS
    )

    def is_in_bounds(positions: np.ndarray) -> np.ndarray:
        return grid.sample_field(allowed_voxels, positions) > 0.5

    garment_splat = bake_cloth(
        initial_splat, normals, frozen_splat, crops, is_in_bounds, lpips, settings, runtime
    )
    return BakeResult(
        replaced_mask, garment_splat, label_baked_gaussians(garment_splat, subject, category)
    )
