"""Detects which Gaussians an edit replaces, and masks the edited images to the garment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree

from ..imaging.colour import max_abs_channel_difference
from ..imaging.masks import dilate_mask, erode_mask
from ..imaging.resample import to_float32, to_uint8
from ..optimize.training_target import Target, subsample_evenly
from ..optimize.visibility import accumulate_contributions
from ..render import render_splat
from ..runtime import Runtime, track_progress
from ..scene.splat import Splat
from ..scene.views import Views
from ..subject.mask_lifting import Votes
from .edit_regions import EditRegions, find_connected_points
from .reproject import reproject_photo

# Colour differences are in the range 0 to 1, in the channel that differs most.
_MIN_DRIFT, _MAX_DRIFT = 0.01, 0.1  # a smaller shift is negligible, and a larger one is not drift
_MIN_UNEDITED_COVERAGE = 0.9  # of a pixel, for it to be used in the drift estimate
_MIN_DRIFT_PIXELS = 200  # fewer give an unreliable median

_MAX_UNCHANGED_DIFFERENCE = 0.04  # a pixel this close to the original photo is unedited
_DIFFERENCE_BLUR_SIZE = 3  # pixels; suppresses noise in that comparison
_MAX_BACKGROUND_ALPHA = 0.1  # of the rendered person, in a background pixel

_MAX_VOTING_VIEWS = 18  # bounds the rendering cost
_MIN_CHANGED_DIFFERENCE = 0.09  # a pixel this far from the render is edited
_CHANGE_BLUR_SIGMA = 1.5  # pixels; resampled detail and slight shifts do not count as change
_MIN_VOTE_WEIGHT = 0.2  # pixels of contribution, for a Gaussian to count as visible
_VOTE_NEIGHBOURS = 24  # visible Gaussians whose votes are pooled
_MAX_VOTE_DISTANCE = 0.03  # metres; a Gaussian further from every visible one is unchanged

_MIN_GARMENT_COVERAGE = 0.3  # of a pixel, for it to belong to the garment
_MIN_EDGE_DILATION = 2  # pixels; the lower bound on the edge tolerance
_CROP_PADDING = 4  # pixels of unedited context around the garment
_MIN_OPAQUE_ALPHA = 250  # of 255; a lower matte value inside the garment is unreliable


def remove_colour_drift(target: Target, regions: EditRegions) -> Target:
    """Return `target` without the slight global colour shift that editors introduce.

    The shift is the median difference from the render on the non-editable parts of the person.
    """
    person_splat = regions.person_splat
    is_unedited = torch.from_numpy(~regions.editable[regions.person])
    coverage = render_splat(person_splat, target.camera, values=is_unedited[:, None]).image.numpy()[
        ..., 0
    ]
    differences = (to_float32(target.photo) - _render_over_plate(person_splat, target))[
        erode_mask(coverage > _MIN_UNEDITED_COVERAGE, 1)
    ]
    if len(differences) < _MIN_DRIFT_PIXELS:
        return target
    drift = np.median(differences, axis=0)
    if not _MIN_DRIFT < np.abs(drift).max() < _MAX_DRIFT:
        return target
    photo, plate = (
        to_uint8(to_float32(image) - drift) for image in (target.photo, target.background)
    )
    return replace(target, photo=photo, background=plate)


def mark_unchanged_background(target: Target, person_splat: Splat, original_views: Views) -> Target:
    """Return `target` with unedited pixels outside `person_splat` marked as background.

    Pixels are compared with the nearest of `original_views`. The result overrides the matte.
    """
    camera = target.camera
    view = min(
        original_views, key=lambda view: np.linalg.norm(view.camera.position - camera.position)
    )
    original_image, valid_mask = reproject_photo(view, camera)
    difference = max_abs_channel_difference(to_float32(target.photo) - to_float32(original_image))
    is_unchanged = valid_mask & (
        ndimage.uniform_filter(difference, _DIFFERENCE_BLUR_SIZE) < _MAX_UNCHANGED_DIFFERENCE
    )
    is_background = is_unchanged & (
        render_splat(person_splat, camera).alpha.numpy() < _MAX_BACKGROUND_ALPHA
    )
    return replace(
        target,
        background=np.where(is_background[..., None], target.photo, target.background),
        alpha=target.alpha * ~is_background,
        unknown_mask=target.unknown_mask & ~is_background,
    )


def find_replaced_gaussians(
    splat: Splat, regions: EditRegions, targets: Sequence[Target], runtime: Runtime
) -> np.ndarray:
    """Return a mask (N,) of the Gaussians of `splat` to replace.

    The mask covers `regions.garment`, and the connected Gaussians that changed in most of the
    `targets` that show them.
    """
    person_splat, vote_sums = regions.person_splat, np.zeros((len(regions.person_splat), 2))
    for target in track_progress(
        subsample_evenly(targets, _MAX_VOTING_VIEWS), "Finding the edit", runtime
    ):
        difference = to_float32(target.photo) - _render_over_plate(person_splat, target)
        blurred = ndimage.gaussian_filter(difference, (_CHANGE_BLUR_SIGMA, _CHANGE_BLUR_SIGMA, 0))
        is_changed = max_abs_channel_difference(blurred) > _MIN_CHANGED_DIFFERENCE
        on_person = target.alpha > 127
        vote_sums += accumulate_contributions(
            person_splat, target.camera, np.dstack([is_changed & on_person, on_person])
        )
    points, candidates = (
        splat.positions.numpy(),
        np.nonzero(regions.coverable & ~regions.garment)[0],
    )
    votes = Votes(*vote_sums[(np.cumsum(regions.person) - 1)[candidates]].T)
    voters = np.nonzero(votes.total > _MIN_VOTE_WEIGHT)[0]
    if len(voters) < _VOTE_NEIGHBOURS:
        return regions.garment
    distances, neighbours = KDTree(points[candidates[voters]]).query(
        points[candidates], _VOTE_NEIGHBOURS, workers=-1
    )
    changed_weight, total_weight = (
        votes.inside[voters[neighbours]].sum(1),
        votes.total[voters[neighbours]].sum(1),
    )
    is_changed = np.zeros(len(splat), bool)
    is_changed[candidates] = (changed_weight > 0.5 * total_weight) & (
        distances[:, 0] < _MAX_VOTE_DISTANCE
    )
    return find_connected_points(points, regions.garment, is_changed)


def mask_target_to_garment(
    garment_splat: Splat, frozen_splat: Splat, target: Target, edge_tolerance: float
) -> Target | None:
    """Return `target` cropped to `garment_splat`, or None if the garment is not in view.

    Pixels further than `edge_tolerance` metres from the garment are replaced by a render of
    `frozen_splat`. That discards unrelated edits, and keeps the garment from spreading.
    """
    is_garment = torch.arange(len(frozen_splat) + len(garment_splat)) >= len(frozen_splat)
    coverage = render_splat(
        frozen_splat.concatenate(garment_splat), target.camera, values=is_garment[:, None]
    ).image.numpy()
    garment_mask = coverage[..., 0] > _MIN_GARMENT_COVERAGE
    if not garment_mask.any():
        return None
    depth = float(np.median(target.camera.project(garment_splat.positions.numpy())[1]))
    edit_mask = dilate_mask(
        garment_mask, max(_MIN_EDGE_DILATION, edge_tolerance * target.camera.fx / depth)
    )
    (box,) = ndimage.find_objects(dilate_mask(edit_mask, _CROP_PADDING).astype(np.uint8))
    unedited = target.compare_render(frozen_splat)
    return replace(
        target,
        photo=np.where(edit_mask[..., None], target.photo, to_uint8(unedited.image.numpy())),
        alpha=np.where(edit_mask, target.alpha, to_uint8(unedited.alpha.numpy())),
        # A matte omits cloth that has the colour of the background.
        unknown_mask=edit_mask
        & (
            target.unknown_mask | (erode_mask(garment_mask, 1) & (target.alpha < _MIN_OPAQUE_ALPHA))
        ),
    ).crop(*box)


def _render_over_plate(splat: Splat, target: Target) -> np.ndarray:
    return target.compare_render(splat).image.numpy()
