"""Segments the person in each view with SAM, prompted by the pose and bounded by other views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..imaging.masks import dilate_mask
from ..imaging.resample import make_pixel_grid, resize_image, sample_image
from ..models.pose import PoseDetector, open_pose_detector
from ..models.sam import ImageEmbedding, Prompt
from ..runtime import track_progress
from ..scene.camera import Camera
from ..scene.skeleton import Joint, Skeleton
from ..scene.views import MIN_VISIBLE_ALPHA, View
from ..storage.array_file import Arrays
from .mask_consensus import Consensus, MaskEstimate, compute_consensus
from .silhouette import draw_body_mask
from .view_embedding import CROP_MARGIN, EmbeddedView, ViewEmbedder

_STAGE = "Separating the backdrop"
_PRIOR_LOG_ODDS = 6.0  # of a confident pixel in a mask prompt; SAM's own masks have this range
_BACKGROUND_LOG_ODDS = -10.0  # outside the crop
_MIN_POSE_OVERLAP = 0.5  # of the skeleton's mask; with less, MediaPipe found somebody else
_MIN_CONSENSUS_VIEWS = 8  # fewer cannot outvote a wrong mask
_BOX_RADIUS_SCALE = 1.2  # of the skeleton's capsules, for the box prompt
_CROWN_FRACTION = 0.3  # of the neck-to-ear distance above the ears; a prompt on the hair
_HEAD_BOX_RADIUS, _HAND_BOX_RADIUS = 0.18, 0.12  # metres around the ears and a knuckle
_MAX_ADDED_FRACTION = 0.12  # of a part's box; a proposal that adds more merely fills the box
_PLAUSIBLE_LOG_ODDS = -1.0  # SAM is in doubt about a part above this
_MIN_CUTOUT_FRACTION = 0.7  # of the pixels far from the body are transparent in a cut-out photo
_CUTOUT_RADIUS_SCALE = 2.5  # of the capsules; pixels outside them are far from the body
_CUTOUT_TEST_SIDE = 256  # pixels


@dataclass(frozen=True, eq=False)
class PersonMask:
    """The coarse mask of the person in one view."""

    camera: Camera  # of the crop, at the resolution of `log_odds`
    log_odds: np.ndarray  # (H, W); positive on the person
    agreement: float = 1.0  # the fraction of the first estimate that the other views confirm

    def resample(self, camera: Camera) -> np.ndarray:
        """Return the log odds (H, W) in `camera`, another crop or resolution of the same view."""
        normalized_coords = (
            make_pixel_grid((camera.height, camera.width)) - (camera.cx, camera.cy)
        ) / (camera.fx, camera.fy)
        own = self.camera
        x, y = np.moveaxis(normalized_coords * (own.fx, own.fy) + (own.cx, own.cy), -1, 0)
        in_crop = (x > -1) & (x < own.width + 1) & (y > -1) & (y < own.height + 1)
        return np.where(in_crop, sample_image(self.log_odds, x, y), _BACKGROUND_LOG_ODDS)


def segment_person(views: Sequence[View], embedder: ViewEmbedder) -> list[PersonMask | None]:
    """Return a mask for each of `views`, or None if the photo's own alpha channel is one."""
    skeleton, runtime = embedder.skeleton, embedder.runtime
    opaque_views = [view for view in views if not _is_cut_out(view, skeleton)]
    estimates = []
    with open_pose_detector(runtime) as detect_pose:
        for index, view in enumerate(track_progress(opaque_views, _STAGE, runtime)):
            heartbeat = partial(runtime.report_progress, _STAGE, index, len(opaque_views))
            embedded_view = embedder.embed_view(view, heartbeat)
            estimates.append(_estimate_mask(embedded_view, skeleton, detect_pose))
    if len(estimates) < _MIN_CONSENSUS_VIEWS:
        masks = [PersonMask(e.camera, e.log_odds) for e in estimates]
    else:
        consensus = compute_consensus(estimates, skeleton, runtime)
        masks = list(map(apply_consensus, estimates, consensus))
    masks_by_view = dict(zip(opaque_views, masks, strict=True))
    return [masks_by_view.get(view) for view in views]


def pack_masks(masks: Sequence[PersonMask | None]) -> Arrays:
    """Return `masks` as arrays for the cache, which `unpack_masks` reads."""
    arrays = {}
    for index, mask in enumerate(masks):
        if mask:
            camera = mask.camera
            arrays[f"log_odds{index}"] = mask.log_odds.astype(np.float16)
            arrays[f"intrinsics{index}"] = np.array([camera.fx, camera.fy, camera.cx, camera.cy])
            arrays[f"agreement{index}"] = np.array(mask.agreement)
    return arrays


def unpack_masks(arrays: Arrays, views: Sequence[View]) -> list[PersonMask | None]:
    """Return the masks of `views` from the `arrays` of `pack_masks`."""
    masks: list[PersonMask | None] = [None] * len(views)
    for index, view in enumerate(views):
        if (log_odds := arrays.get(f"log_odds{index}")) is not None:
            height, width = log_odds.shape
            fx, fy, cx, cy = arrays[f"intrinsics{index}"].tolist()
            camera = replace(view.camera, width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy)
            agreement = float(arrays[f"agreement{index}"])
            masks[index] = PersonMask(camera, log_odds.astype(np.float32), agreement)
    return masks


def _is_cut_out(view: View, skeleton: Skeleton) -> bool:
    """Return whether the alpha of `view` hides the background, rather than an occluder or none."""
    camera, image = view.read_crop(skeleton.joints, CROP_MARGIN, _CUTOUT_TEST_SIDE)
    is_far = ~draw_body_mask(camera, skeleton, _CUTOUT_RADIUS_SCALE)
    is_transparent = image[..., 3] < MIN_VISIBLE_ALPHA
    return bool(is_transparent[is_far].sum() > _MIN_CUTOUT_FRACTION * is_far.sum())


def _estimate_mask(
    view: EmbeddedView, skeleton: Skeleton, detect_pose: PoseDetector
) -> MaskEstimate:
    """Return the person's mask from points on each body part, a box, and a prior mask.

    SAM is unsure of a whole person from points alone. The prior averages its estimate from the
    points with its estimate from MediaPipe's outline, whose errors are independent.
    """
    camera, embedding = view.camera, view.embedding
    points = _get_prompt_points(camera, skeleton)
    prompt = Prompt(points, np.empty((0, 2)))
    estimates = [embedding.decode_prompt(prompt, multimask=True)[0].logits]
    person_mask = draw_body_mask(camera, skeleton, _BOX_RADIUS_SCALE)
    pose = detect_pose(view.image)
    if pose and (pose.person_mask[person_mask] > 0.5).mean() > _MIN_POSE_OVERLAP:
        outline_prompt = replace(prompt, prior_logits=_PRIOR_LOG_ODDS * (2 * pose.person_mask - 1))
        estimates.append(embedding.decode_prompt(outline_prompt, multimask=False)[0].logits)
    prior_logits = np.mean(estimates, axis=0)
    person_mask |= resize_image(prior_logits, camera.width, camera.height) > 0
    prompt = replace(prompt, box=_compute_box(person_mask, embedding), prior_logits=prior_logits)
    logits = embedding.decode_prompt(prompt, multimask=False)[0].logits
    # A prior makes the mask complete but smooth. Points alone give the finest outline and gaps,
    # but may omit a whole part, so they can only cast doubt on it.
    fine_logits = np.where(logits > 0, estimates[0].clip(0), np.minimum(estimates[0], 0))
    return MaskEstimate(
        camera.resize(*logits.shape[::-1]),
        (logits + fine_logits) / 2,
        _add_extremities(logits > 0, view, skeleton),
    )


def _add_extremities(person_mask: np.ndarray, view: EmbeddedView, skeleton: Skeleton) -> np.ndarray:
    """Return the low-resolution `person_mask` with generous masks of the head and the hands.

    A mask of the whole person often omits a bun, a ponytail or fingers.
    """
    parts = [(skeleton.get_midpoint("EAR"), _HEAD_BOX_RADIUS)]
    parts += [(knuckle, _HAND_BOX_RADIUS) for knuckle in skeleton.get_joint_pair("INDEX")]
    camera = view.camera
    for centre, radius in parts:
        if camera.project_to_indices(centre[None])[2][0]:
            left, top, right, bottom = box = camera.compute_bounding_box(centre[None], radius)
            prompt = Prompt(camera.project(centre[None])[0], np.empty((0, 2)), box)
            (proposal,) = view.embedding.decode_prompt(prompt, multimask=False)
            is_added = (proposal.logits > _PLAUSIBLE_LOG_ODDS) & ~person_mask
            box_fraction = (right - left) * (bottom - top) / (camera.width * camera.height)
            if is_added.mean() < _MAX_ADDED_FRACTION * box_fraction:
                person_mask = person_mask | is_added
    return person_mask


def _get_prompt_points(camera: Camera, skeleton: Skeleton) -> np.ndarray:
    """Return (N, 2) pixel coordinates inside each body part that is in view of `camera`."""
    neck, hips, ears = (skeleton.get_midpoint(name) for name in ("SHOULDER", "HIP", "EAR"))
    points = [(2 * neck + hips) / 3, ears, ears + _CROWN_FRACTION * (ears - neck)]
    for start, end in ("HIP", "KNEE"), ("ELBOW",) * 2, ("WRIST", "INDEX"), ("ANKLE",) * 2:
        midpoints = (skeleton.get_joint_pair(start) + skeleton.get_joint_pair(end)) / 2
        points.extend(midpoints[skeleton.seen[Joint.get_pair(end)]])
    world_points = np.array(points)
    return camera.project(world_points[camera.project_to_indices(world_points)[2]])[0]


def _compute_box(mask: np.ndarray, embedding: ImageEmbedding) -> tuple[float, float, float, float]:
    """Return the bounds of `mask`, which is at any resolution, in pixels of `embedding`."""
    rows, columns = np.nonzero(mask if mask.any() else ~mask)
    x_scale, y_scale = embedding.width / mask.shape[1], embedding.height / mask.shape[0]
    return (
        columns.min() * x_scale,
        rows.min() * y_scale,
        (columns.max() + 1) * x_scale,
        (rows.max() + 1) * y_scale,
    )


def apply_consensus(estimate: MaskEstimate, consensus: Consensus) -> PersonMask:
    """Return `estimate` bounded by `consensus`.

    A disputed part that the estimate omits gets even odds, so that its colour and the fit decide.
    """
    is_person = estimate.log_odds > 0
    agreement = float((is_person & consensus.hull).sum() / max(is_person.sum(), 1))
    log_odds = np.where(consensus.disputed, estimate.log_odds.clip(min=0), estimate.log_odds)
    is_contradicted = ~dilate_mask(consensus.hull | consensus.disputed, 1)
    log_odds = np.where(is_contradicted, log_odds.clip(max=-_PRIOR_LOG_ODDS), log_odds)
    return PersonMask(estimate.camera, log_odds, agreement)
