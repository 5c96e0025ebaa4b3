"""The Gaussians that a try-on may edit, and those that it must preserve."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.masks import dilate_mask
from ..render import render_splat
from ..scene.camera import Camera
from ..scene.skeleton import BodyPart
from ..scene.splat import Splat
from ..scene.subject import CATEGORY_LABELS, PROTECTED_LABELS, Label, Subject
from ..scene.voxel_grid import VoxelGrid

# The head is included for the neck; the face and hair are protected separately.
_UPPER_BODY_PARTS = BodyPart.HEAD, BodyPart.TORSO, BodyPart.UPPER_ARM, BodyPart.FOREARM
_LEG_PARTS = BodyPart.THIGH, BodyPart.SHIN
# The parts that a garment of each category typically covers, and those that a long one may cover.
_CATEGORY_PARTS = {
    "upper": (_UPPER_BODY_PARTS, (BodyPart.THIGH,)),
    "lower": (_LEG_PARTS, (BodyPart.TORSO,)),
    "dress": (_UPPER_BODY_PARTS + _LEG_PARTS, ()),
}

_MASK_DILATION = 0.03  # metres; allows for a looser garment
_MIN_DEPTH = 0.1  # metres; bounds the dilation in pixels
# Fractions of a pixel that a region covers.
_MIN_EDITABLE_COVERAGE = 0.3  # includes the pixel in the mask
_MIN_LEG_COVERAGE = 0.5  # counts as a leg when the gap between the legs is filled
_MIN_PROTECTED_COVERAGE = 0.4  # excludes the pixel from the mask
_OVERRIDING_EDITABLE_COVERAGE = 0.6  # keeps the pixel even beside a protected one

_CONNECTIVITY_VOXEL_SIZE = 0.012  # metres; points in adjacent voxels are connected
_CONNECTIVITY_GRID_MARGIN = 0.02  # metres of padding around the points


@dataclass(frozen=True, eq=False)
class EditRegions:
    """Boolean masks (N,) over a subject's Gaussians.

    `garment` is a subset of `editable`, which is a subset of `coverable`.
    """

    garment: np.ndarray
    editable: np.ndarray  # the garment, and the bare arms and neck or the bare legs
    coverable: np.ndarray  # also what a longer garment could cover
    legs: np.ndarray  # the editable part of the legs
    protected: np.ndarray  # face, hair, hands, shoes and objects
    person: np.ndarray  # everything except the background
    person_splat: Splat  # the Gaussians in `person`


def compute_edit_regions(subject: Subject, category: str) -> EditRegions:
    """Return the regions of `subject` for replacing the garment of `category`.

    Raise TryOnError if `subject` has no such garment.
    """
    points, skeleton = subject.splat.positions.numpy(), subject.skeleton
    parts = skeleton.find_nearest_parts(points)[0]
    is_person, is_protected = (
        subject.labels != Label.OTHER,
        np.isin(subject.labels, PROTECTED_LABELS),
    )
    typical_parts, extended_parts = _CATEGORY_PARTS[category]
    is_garment = np.isin(subject.labels, CATEGORY_LABELS[category])
    if not is_garment.any():
        raise TryOnError(f"The subject has no garment of the category '{category}' to replace.")
    is_editable = is_garment | ((subject.labels == Label.SKIN) & np.isin(parts, typical_parts))
    is_coverable = is_editable | (
        is_person & ~is_protected & np.isin(parts, typical_parts + extended_parts)
    )
    is_leg = is_editable & np.isin(parts, _LEG_PARTS) & (BodyPart.THIGH in typical_parts)
    return EditRegions(
        is_garment,
        is_editable,
        is_coverable,
        is_leg,
        is_protected,
        is_person,
        subject.splat.select(is_person),
    )


def render_edit_mask(regions: EditRegions, camera: Camera) -> np.ndarray:
    """Return a boolean (H, W) mask of `regions.editable`, dilated, without `regions.protected`.

    `camera` must have no roll, because the gap between the legs is filled along image rows.
    """
    values = np.column_stack([regions.editable, regions.protected, regions.legs])[regions.person]
    coverage = render_splat(
        regions.person_splat, camera, values=torch.from_numpy(values)
    ).image.numpy()
    editable_points = regions.person_splat.positions.numpy()[regions.editable[regions.person]]
    depth = float(np.median(camera.project(editable_points)[1]))
    radius = _MASK_DILATION * camera.fx / max(depth, _MIN_DEPTH)
    # A skirt spans the gap between the legs.
    left_max, right_max = (
        np.maximum.accumulate(coverage[:, ::step, 2], axis=1) for step in (1, -1)
    )
    mask = (coverage[..., 0] > _MIN_EDITABLE_COVERAGE) | (
        np.minimum(left_max, right_max[:, ::-1]) > _MIN_LEG_COVERAGE
    )
    dilated_mask = ndimage.distance_transform_edt(~mask) <= radius if mask.any() else mask
    return dilated_mask & ~(
        dilate_mask(coverage[..., 1] > _MIN_PROTECTED_COVERAGE, 1)
        & (coverage[..., 0] < _OVERRIDING_EDITABLE_COVERAGE)
    )


def find_connected_points(
    points: np.ndarray, seed_mask: np.ndarray, candidate_mask: np.ndarray
) -> np.ndarray:
    """Return a mask (N,) of the `points` in `seed_mask` or connected to it by adjacent voxels.

    Only points in `candidate_mask` are added to the seeds.
    """
    return VoxelGrid.from_points(
        points[seed_mask | candidate_mask], _CONNECTIVITY_GRID_MARGIN, _CONNECTIVITY_VOXEL_SIZE
    ).find_connected_points(points, seed_mask, candidate_mask)
