"""Optimisation targets for the person alone, and for the background without the person."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..errors import TryOnError
from ..imaging.colour import max_abs_channel_difference
from ..imaging.masks import dilate_mask, remove_small_components
from ..imaging.matting import estimate_matte, refine_log_odds
from ..imaging.resample import inpaint_push_pull, to_float32, to_uint8
from ..optimize.training_target import Target, subsample_evenly
from ..runtime import Runtime, track_progress
from ..scene.camera import Camera
from ..scene.skeleton import BodyPart, Skeleton
from ..scene.views import MIN_VISIBLE_ALPHA, View, Views
from .background_depth import estimate_background_depth, select_background_points
from .background_reprojection import BackgroundReference, match_background
from .limb_gaps import find_limb_gaps
from .person_masks import PersonMask
from .silhouette import draw_body_mask
from .view_embedding import CROP_MARGIN
from .view_workers import map_views

type MaskedView = tuple[View, PersonMask | None]  # None if the photo's alpha is the mask

_MAX_BACKGROUND_VIEWS = 48  # bounds the time and memory of a fit
_BACKGROUND_LONGEST_SIDE = 720  # pixels
_PERSON_DILATION = 6  # pixels; keeps the person's edge colours out of the background
_MAX_REFERENCE_VIEWS = 12  # views against which each photo's background is matched
_WALL_LOG_ODDS = 4.0  # subtracted where a pixel matches the background that other views saw
_FULL_CONTRAST = 0.08  # RGB, 0 to 1; about twice the tolerance of a background match
_CORE_RADIUS_SCALE = 0.6  # of the skeleton's capsules; always inside the person
_CORE_PARTS = frozenset(BodyPart) - {BodyPart.HAND}  # a hand's capsule includes gaps
_UNKNOWN_LOG_ODDS = 0.7  # magnitude; nearer to zero, neither SAM nor colour classifies a pixel
_MIN_COMPONENT_CELLS = 4  # area in mask cells; a smaller component is noise
_OCCLUDED_RADIUS_SCALE = 2.5  # of the capsules; a masked pixel within them may hide the person
_NO_BACKGROUND_MESSAGE = (
    "{} has no sparse points on its backdrop, so that cannot be fitted. Drop the backdrop, or "
    "solve the cameras with COLMAP."
)


def build_person_targets(
    masked_views: Sequence[MaskedView],
    skeleton: Skeleton,
    sparse_points: np.ndarray,
    longest_side: int,
    runtime: Runtime,
) -> list[Target]:
    """Return a matted target, cropped to the person, for each of the upright `masked_views`."""
    background_points = select_background_points(sparse_points, skeleton)
    reference_views = [
        (view, mask)
        for view, mask in subsample_evenly(masked_views, _MAX_REFERENCE_VIEWS)
        if mask and len(background_points)
    ]
    references = map_views(
        lambda pair: _build_reference(*pair), reference_views, "Sampling the backdrop", runtime
    )
    match = partial(match_background, background_points=background_points, references=references)
    return map_views(
        lambda pair: _build_person_target(*pair, skeleton, longest_side, match),
        masked_views,
        "Refining the outlines",
        runtime,
    )


def _build_reference(view: View, mask: PersonMask) -> BackgroundReference:
    camera, rgba = view.read_image(_BACKGROUND_LONGEST_SIDE)
    is_hidden = (mask.resample(camera) > 0) | (rgba[..., 3] < MIN_VISIBLE_ALPHA)
    is_background = ~dilate_mask(is_hidden, camera.fy / mask.camera.fy)
    # Sampling repeats the border, which must not count as background outside the photo.
    is_background[[0, -1]] = is_background[:, [0, -1]] = False
    return BackgroundReference(camera, np.dstack([to_float32(rgba[..., :3]), is_background]))


def _build_person_target(
    view: View,
    mask: PersonMask | None,
    skeleton: Skeleton,
    longest_side: int,
    match: Callable[[Camera, np.ndarray], np.ndarray],
) -> Target:
    camera, rgba = view.read_crop(skeleton.joints, CROP_MARGIN, longest_side)
    photo, is_transparent = to_float32(rgba[..., :3]), rgba[..., 3] < MIN_VISIBLE_ALPHA
    if mask is None:
        premultiplied = to_uint8(photo * to_float32(rgba[..., 3:]))
        black, no_pixels = np.zeros_like(premultiplied), np.zeros_like(is_transparent)
        return Target.from_person_crop(camera, premultiplied, black, rgba[..., 3], no_pixels)
    cell_size = max(camera.fy / mask.camera.fy, 1.0)
    coarse_log_odds = mask.resample(camera)
    # Cloth may have the wall's colour, so colour cannot remove the core of the body.
    is_core = draw_body_mask(camera, skeleton, _CORE_RADIUS_SCALE, _CORE_PARTS)
    wall_match = match(camera, photo) * _compute_contrast(photo, coarse_log_odds) * ~is_core
    log_odds = refine_log_odds(photo, coarse_log_odds - _WALL_LOG_ODDS * wall_match, cell_size)
    log_odds = np.where(is_core, np.maximum(log_odds, coarse_log_odds), log_odds)
    # A hand may be on a wall of its own colour, but also has real gaps, so it is left to the fit.
    is_doubtful = draw_body_mask(camera, skeleton, _CORE_RADIUS_SCALE) & (
        coarse_log_odds > -_UNKNOWN_LOG_ODDS
    )
    log_odds = np.where(is_doubtful & (wall_match < 0.5), log_odds.clip(0), log_odds)
    is_gap = find_limb_gaps(camera, photo, coarse_log_odds, cell_size, skeleton) & ~is_core
    log_odds[is_gap] = -_WALL_LOG_ODDS
    matte = estimate_matte(
        photo, remove_small_components(log_odds > 0, _MIN_COMPONENT_CELLS * cell_size**2)
    )
    is_unknown, ignore_mask = np.abs(log_odds) < _UNKNOWN_LOG_ODDS, None
    is_unknown &= ~dilate_mask(is_gap, 1)  # the matte decides the edge of a gap
    if is_transparent.any():  # a mask that hides a passer-by, not the room
        ignore_mask = is_transparent
        is_unknown |= is_transparent & draw_body_mask(camera, skeleton, _OCCLUDED_RADIUS_SCALE)
    return Target.from_person_crop(
        camera,
        rgba[..., :3],
        to_uint8(matte.background),
        to_uint8(matte.alpha),
        is_unknown,
        ignore_mask,
    )


def _compute_contrast(photo: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Return the degree (H, W), 0 to 1, to which `photo` differs from the nearby person's colour.

    A pixel that matches the wall is no evidence of wall if it matches the clothes as well.
    """
    is_confident = log_odds > _WALL_LOG_ODDS
    if not is_confident.any():
        return np.ones_like(log_odds)
    difference = max_abs_channel_difference(photo - inpaint_push_pull(photo, is_confident))
    return (difference / _FULL_CONTRAST).clip(max=1) ** 2


def build_background_targets(
    views: Views, masked_views: Sequence[MaskedView], skeleton: Skeleton, runtime: Runtime
) -> tuple[list[Target], list[np.ndarray]]:
    """Return uncropped targets with the person inpainted, and their (H, W) depth maps.

    `masked_views` are a sample of `views`. Raise TryOnError if none has enough sparse points on the
    background.
    """
    targets, depths = [], []
    background_points = select_background_points(views.sparse_points, skeleton)
    sampled_views = subsample_evenly(masked_views, _MAX_BACKGROUND_VIEWS)
    for view, mask in track_progress(sampled_views, "Finding the room", runtime):
        if mask is None:
            continue
        reference = _build_reference(view, mask)
        camera = reference.camera
        if (depth := estimate_background_depth(camera, background_points)) is None:
            continue
        is_hidden = dilate_mask(reference.image[..., 3] == 0, _PERSON_DILATION)
        photo = to_uint8(inpaint_push_pull(reference.image[..., :3], ~is_hidden))
        opaque_alpha, no_pixels = np.full(depth.shape, 255, np.uint8), np.zeros_like(is_hidden)
        targets.append(
            Target(camera, photo, photo // 2, opaque_alpha, no_pixels, camera, is_hidden)
        )
        depths.append(depth)
    if not targets:
        raise TryOnError(_NO_BACKGROUND_MESSAGE.format(views.name))
    return targets, depths


def check_background_points(views: Views, skeleton: Skeleton) -> None:
    """Raise TryOnError if `views` have no sparse point off the person of `skeleton`."""
    if not len(select_background_points(views.sparse_points, skeleton)):
        raise TryOnError(_NO_BACKGROUND_MESSAGE.format(views.name))
