"""Estimates the upright frame of a splat with no photos, and renders views of its person."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import TryOnError
from ..models.pose import Pose, PoseDetector, open_pose_detector
from ..render.rendered_photo import RenderedPhoto
from ..runtime import Runtime, track_progress
from ..scene.camera import Camera
from ..scene.coverage import Coverage
from ..scene.foreground import BoundingSphere, find_foreground
from ..scene.orbit import build_orbit_cameras, compute_orbit_angles
from ..scene.similarity import Similarity, normalize_vectors
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.views import View, Views
from .background_removal import find_person_gaussians
from .second_person import has_second_person, is_persistent
from .skeleton_estimation import is_mirrored, triangulate_skeleton
from .upright_frame import compute_upright_transform

_BACKGROUND_LEVEL = 0.78  # light grey, from 0 to 1
_RING_VIEW_COUNT = 12  # views on the search orbit; refinement doubles it
_ARC_VIEW_COUNT = 4  # adjacent views that must be inliers of a skeleton
_ARC_START_COUNT = 6  # arcs tried per full orbit
_REFINEMENT_COUNT = 2  # iterations, each from the previous upright frame
_EARLY_STOP_ROTATION_SCORE = 0.8  # inlier fraction that ends the search over rotations
_EARLY_STOP_ARC_SCORE = 0.7  # inlier fraction that ends the search over arcs
_MAX_AXIS_COSINE = 0.9  # a candidate axis more parallel to another is a duplicate
_SEARCH_SIDE = 384  # pixels, of the search renders; refinement doubles it
# Of the Gaussians' distances from the centre. Smaller regions exclude occluding walls.
_SEARCH_QUANTILES = 0.995, 0.8, 0.5, 0.25
_SNAP_DEGREES = 10  # a down axis this close to a coordinate axis is snapped to it
_VIEW_SIZE = 768, 1152  # width and height in pixels
_VIEW_COUNT = 36  # rendered views; one per 10 degrees of a full orbit
_VIEW_PITCHES = 5, 22, -8  # degrees; cycled, to cover upward and downward surfaces
# The outermost views that detect a partially scanned person already see behind the scan's edge.
_SWEEP_MARGIN_DEGREES = 60
_MIN_SWEEP_DEGREES = 40  # keeps a baseline between the views


@dataclass(frozen=True, eq=False)
class SkeletonHypothesis:
    """A candidate skeleton and its supporting cameras, in the splat's original coordinates."""

    skeleton: Skeleton
    cameras: list[Camera]  # the inlier views
    score: float  # the inlier fraction of all rendered views


def estimate_upright_transform(
    splat: Splat, name: str, runtime: Runtime
) -> tuple[Similarity, Skeleton, float]:
    """Return the transform of `splat` to the upright frame, the upright skeleton and yaw sweep.

    The sweep is the range in degrees from which the person is detected; 360 for a complete scan.
    """
    with open_pose_detector(runtime) as detect_pose:
        hypothesis = _search_skeleton(splat, name, detect_pose, runtime)
        for _ in range(_REFINEMENT_COUNT):
            if hypothesis is None:
                break
            to_upright = _compute_snapped_transform(hypothesis.skeleton)
            upright_splat, skeleton = (
                splat.apply_transform(to_upright),
                hypothesis.skeleton.apply_transform(to_upright),
            )
            person_splat = upright_splat.select(find_person_gaussians(upright_splat, skeleton))
            hypothesis = _estimate_skeleton(
                person_splat, name, 2 * _RING_VIEW_COUNT, to_upright, detect_pose, runtime
            )
    if hypothesis is None:
        raise TryOnError(
            f"No person was found in {name}. Use a splat of one person, with head, shoulders and "
            "hips; if they are a small part of it, crop it to them first."
        )
    to_upright = _compute_snapped_transform(hypothesis.skeleton)
    skeleton = hypothesis.skeleton.apply_transform(to_upright)
    coverage = Coverage.from_cameras(
        [camera.apply_transform(to_upright) for camera in hypothesis.cameras], np.zeros(3)
    )
    return to_upright, skeleton, coverage.sweep


def build_person_views(
    splat: Splat, name: str, to_upright: Similarity, skeleton: Skeleton, sweep: float
) -> Views:
    """Return orbit views that render only the person, in the original coordinates of `splat`."""
    upright_splat = splat.apply_transform(to_upright)
    is_person = find_person_gaussians(upright_splat, skeleton)
    sweep = 360 if sweep == 360 else max(sweep - _SWEEP_MARGIN_DEGREES, _MIN_SWEEP_DEGREES)
    start = 0 if sweep == 360 else -sweep / 2
    angles = [
        (yaw, _VIEW_PITCHES[view_index % len(_VIEW_PITCHES)])
        for view_index, (yaw, _) in enumerate(compute_orbit_angles(_VIEW_COUNT, 0, start, sweep))
    ]
    person_splat, views = splat.select(is_person), []
    for view_index, camera in enumerate(
        build_orbit_cameras(upright_splat.positions.numpy()[is_person], angles, *_VIEW_SIZE)
    ):
        camera = camera.apply_transform(to_upright.compute_inverse())
        photo = RenderedPhoto(person_splat, camera, _BACKGROUND_LEVEL)
        views.append(View(f"{view_index:03}.png", camera, photo))
    return Views(name, tuple(views), np.empty((0, 3)))


def _compute_snapped_transform(skeleton: Skeleton) -> Similarity:
    """Return the upright transform of `skeleton`, with down snapped to a nearby coordinate axis.

    Most files have a vertical axis, which is more reliable than a leaning person.
    """
    down_axis = compute_upright_transform(skeleton).rotation[1]
    axis = np.sign(down_axis) * (np.abs(down_axis) > np.cos(np.radians(_SNAP_DEGREES)))
    return compute_upright_transform(skeleton, axis if axis.any() else None)


def _iter_search_regions(positions: np.ndarray) -> Iterator[BoundingSphere]:
    """Yield the foreground of `positions`, if there is a background, then central spheres.

    The spheres are in order of decreasing radius.
    """
    if foreground := find_foreground(positions):
        yield foreground
    centre = np.median(positions, axis=0)
    for radius in np.quantile(np.linalg.norm(positions - centre, axis=1), _SEARCH_QUANTILES):
        yield BoundingSphere(centre, float(radius))


def _search_skeleton(
    splat: Splat, name: str, detect_pose: PoseDetector, runtime: Runtime
) -> SkeletonHypothesis | None:
    """Return the best hypothesis of the first search region of `splat` that has any, or None."""
    positions = splat.positions.numpy()
    for region in _iter_search_regions(positions):
        centre, radius = region.centre, max(region.radius, 1e-9)
        region_splat, best_hypothesis = splat.select(region.contains_points(positions)), None
        for rotation in _iter_candidate_rotations(region_splat.positions.numpy()):
            transform = Similarity(rotation, -rotation @ centre / radius, 1 / radius)
            hypothesis = _estimate_skeleton(
                region_splat.apply_transform(transform),
                name,
                _RING_VIEW_COUNT,
                transform,
                detect_pose,
                runtime,
            )
            if hypothesis and (best_hypothesis is None or hypothesis.score > best_hypothesis.score):
                best_hypothesis = hypothesis
            if best_hypothesis and best_hypothesis.score > _EARLY_STOP_ROTATION_SCORE:
                break
        if best_hypothesis:
            return best_hypothesis
    return None


def _iter_candidate_rotations(points: np.ndarray) -> Iterator[np.ndarray]:
    """Yield 3 x 3 rotations that map each candidate down axis to +Y.

    The candidates are the first principal axis of `points`, the coordinate axes and, for people
    side by side, the second principal axis.
    """
    _, second_axis, major_axis = np.linalg.eigh(np.cov(points.T, ddof=0))[1].T
    axes = [
        major_axis,
        *(axis for axis in np.eye(3)[[1, 2, 0]] if abs(axis @ major_axis) < _MAX_AXIS_COSINE),
    ]
    if np.abs(np.array(axes) @ second_axis).max() < _MAX_AXIS_COSINE:
        axes.append(second_axis)
    for down_axis in (sign * axis for axis in axes for sign in (1, -1)):
        x_axis = normalize_vectors(np.cross(down_axis, np.eye(3)[np.abs(down_axis).argmin()]))
        yield np.array([x_axis, down_axis, np.cross(x_axis, down_axis)])


def _estimate_skeleton(
    splat: Splat,
    name: str,
    view_count: int,
    transform: Similarity,
    detect_pose: PoseDetector,
    runtime: Runtime,
) -> SkeletonHypothesis | None:
    """Return the best hypothesis from `view_count` orbit renders, or None.

    `transform` has already been applied to `splat`; the result is in the original coordinates.
    """
    detections: list[tuple[Camera, Pose]] = []
    second_detections: list[bool] = []
    image_side = _SEARCH_SIDE * view_count // _RING_VIEW_COUNT
    ring_cameras = build_orbit_cameras(
        splat.positions.numpy(), compute_orbit_angles(view_count), image_side, image_side
    )
    for camera in track_progress(ring_cameras, "Finding the person", runtime):
        image = RenderedPhoto(splat, camera, _BACKGROUND_LEVEL).read(image_side, image_side)
        pose = detect_pose(image)
        second_detections.append(pose is not None and has_second_person(image, pose, detect_pose))
        # Inverted people are also detected, but less accurately.
        if pose is not None and pose.is_upright:
            detections.append((camera.apply_transform(transform.compute_inverse()), pose))
    if is_persistent(second_detections):
        raise TryOnError(
            f"{name} shows two people or more, and only one can be dressed. Crop the splat to one "
            "person first."
        )
    if len(detections) < _ARC_VIEW_COUNT:
        return None
    # From behind, a splat of only the front looks like a mirrored person, so arcs are tried too.
    cameras, poses = zip(*detections, strict=True)
    arcs = [
        np.arange(start, start + _ARC_VIEW_COUNT * view_count // _RING_VIEW_COUNT) % len(detections)
        for start in range(len(detections))
    ]
    best_hypothesis = None
    for view_indices in np.arange(len(detections)), *arcs[:: view_count // _ARC_START_COUNT]:
        skeleton, inlier_mask = triangulate_skeleton(cameras, poses, view_indices)
        score = inlier_mask.sum() / view_count
        if (
            inlier_mask.sum() >= _ARC_VIEW_COUNT
            and not is_mirrored(skeleton)
            and (not best_hypothesis or score > best_hypothesis.score)
        ):
            best_hypothesis = SkeletonHypothesis(
                skeleton,
                [
                    camera
                    for camera, is_inlier in zip(cameras, inlier_mask, strict=True)
                    if is_inlier
                ],
                score,
            )
        if best_hypothesis and best_hypothesis.score > _EARLY_STOP_ARC_SCORE:
            break
    return best_hypothesis
