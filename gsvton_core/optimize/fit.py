"""Fits a splat to photos of a person: first its shape, then the detail on its fused surface."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree

from ..render import get_render_device
from ..runtime import Runtime
from ..scene.coverage import Coverage
from ..scene.skeleton import Joint, Skeleton
from ..scene.splat import Splat
from .person_objective import FACE_RADIUS, PersonObjective
from .settings import FitSettings
from .simplify import iter_simplified_splats
from .surface_fusion import MIN_RELIABLE_VISIBILITY, FusedSurface, fuse_surface
from .training_loop import optimize_splat
from .training_target import Target

_SHAPE_STEP_FRACTION = 0.35  # of the steps find the shape; the others refine its fused surface
# Of the detail's steps, on an arc of 0 degrees. There, every step updates every surfel.
_MIN_ARC_STEP_FRACTION = 0.45
# Of the final count, with exact and with noisy masks; splitting adds the others where needed.
# Merged surfels are irregular, and noisy masks do not constrain them to a smooth outline.
_INITIAL_COUNT_FRACTIONS = 0.55, 0.8
_FUSED_COUNT_RATIO = 1.5  # of `max_gaussians`; plain surfels are then merged
_FACE_SPLIT_WEIGHT = 2.0  # a face is viewed more closely than clothes, which may be replaced
# With noisy masks, surfels of a low visibility would fray. They are fixed, in a border that
# overlaps the optimised surfels so that no crack opens between the two.
_MAX_FIXED_VISIBILITY = 0.2


def fit_splat(
    initial_splat: Splat,
    normals: np.ndarray,
    targets: Sequence[Target],
    skeleton: Skeleton,
    settings: FitSettings,
    runtime: Runtime,
) -> Splat:
    """Return `initial_splat` fitted to `targets`, without what they contradict or never see.

    `normals` (N, 3) are the outward unit normals of `initial_splat`. The more the masks
    contradict each other, the more the detail is confined to a smooth surface.
    """
    cameras = [target.uncropped_camera for target in targets]
    sweep = Coverage.from_cameras(cameras, skeleton.get_midpoint("HIP")).sweep
    shape_steps = max(round(_SHAPE_STEP_FRACTION * settings.steps), 1)
    detail_fraction = np.interp(sweep, (0, 360), (_MIN_ARC_STEP_FRACTION, 1))
    detail_steps = max(round(detail_fraction * (settings.steps - shape_steps)), 1)
    shape_settings = replace(settings, steps=shape_steps, max_gaussians=len(initial_splat))
    with torch.inference_mode(False):
        device = get_render_device(runtime)
        objective = PersonObjective(targets, skeleton, shape_steps, detail_steps, device)
        shape = optimize_splat(initial_splat, normals, objective, shape_settings, runtime)
        fused_count = round(_FUSED_COUNT_RATIO * settings.max_gaussians)
        surface = fuse_surface(shape, cameras, skeleton, fused_count, runtime)
        detail_settings = replace(settings, steps=detail_steps)
        noise_level = objective.measure_noise_level(shape)
        if noise_level:
            objective.adopt_arm_gaps(surface.splat, skeleton)
        return _fit_detail(surface, skeleton, objective, noise_level, detail_settings, runtime)


def _fit_detail(
    surface: FusedSurface,
    skeleton: Skeleton,
    objective: PersonObjective,
    noise_level: float,
    settings: FitSettings,
    runtime: Runtime,
) -> Splat:
    """Return the surfels of `surface`, optimised and split where the views constrain them."""
    visibilities = surface.visibilities
    surfels = surface.splat.with_degree(settings.harmonics_degree)
    # The median bounds the border, however narrow the visible part of the surface is.
    max_fixed_visibility = min(noise_level * _MAX_FIXED_VISIBILITY, np.median(visibilities))
    fixed_indices = np.flatnonzero(visibilities < max_fixed_visibility)
    fixed_splat = surfels.select(fixed_indices[: settings.max_gaussians // 2])
    is_free = visibilities >= min(noise_level * MIN_RELIABLE_VISIBILITY, max_fixed_visibility)
    # Photos resolve at most one Gaussian per pixel of surface, and noisy ones half as many.
    density = max((surface.spacing / objective.pixel_size) ** 2 / (1 + noise_level), 1)
    max_count = min(settings.max_gaussians - len(fixed_splat), round(density * is_free.sum()))
    objective.start_detail_phase(fixed_splat, noise_level)
    initial_count = round(np.interp(noise_level, (0, 1), _INITIAL_COUNT_FRACTIONS) * max_count)
    initial_splat = _merge_surfels(surfels.select(is_free), skeleton, initial_count)
    nearest_indices = KDTree(surfels.positions.numpy()).query(initial_splat.positions.numpy())[1]
    free_splat = optimize_splat(
        initial_splat,
        surface.normals[nearest_indices],
        objective,
        replace(settings, max_gaussians=max_count),
        runtime,
        np.where(_find_face(initial_splat, skeleton), _FACE_SPLIT_WEIGHT, 1),
    )
    splat = free_splat.concatenate(fixed_splat)
    return splat.select(objective.compute_valid_mask(splat.positions.numpy()))


def _find_face(splat: Splat, skeleton: Skeleton) -> np.ndarray:
    """Return a boolean mask (N,) of the Gaussians of `splat` near the nose of `skeleton`."""
    offsets = splat.positions.numpy() - skeleton.joints[Joint.NOSE]
    return np.linalg.norm(offsets, axis=1) < FACE_RADIUS


def _merge_surfels(surfels: Splat, skeleton: Skeleton, target_count: int) -> Splat:
    """Return about `target_count` of `surfels`, by merging those of plain colour below the face."""
    is_face = _find_face(surfels, skeleton)
    body = surfels.select(~is_face)
    for merged in iter_simplified_splats(body, max(target_count - is_face.sum(), len(body) // 2)):
        body = merged
    return body.concatenate(surfels.select(is_face))
