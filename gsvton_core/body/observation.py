"""What a splat shows of a person: labelled surface points, silhouettes and usable joints."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import TryOnError
from ..render.renderer import render_depth, render_splat
from ..runtime import Runtime, track_progress
from ..scene.camera import Camera
from ..scene.coverage import Coverage
from ..scene.orbit import build_orbit_cameras
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.subject import Label
from .body_model import select_spaced_points

# Lengths are in the upright frame's units, which are about metres.
POINT_SPACING = 0.022  # gives about 5,000 points on a whole person
_VIEW_COUNT = 12
_VIEW_PITCHES = 0, 25, -12  # degrees; cycled, to cover upward and downward surfaces
_IMAGE_SIDE = 512  # pixels, about 4 mm each; larger pixels blur the surface outward
_PIXEL_STRIDE = 2  # between the pixels that become points
_CROP_MARGIN = 0.05  # around the person in each view
_MAX_SKELETON_DISTANCE = 0.6  # allows for a wide skirt; further Gaussians are mislabelled
_SMOOTHING_PIXELS = 2.0  # standard deviation of the blur that steadies the normals
_MAX_DEPTH_SLOPE = 3.5  # steeper pixels are at grazing angles or on an occlusion boundary
# With each Gaussian counted this many times, the median depth is where alpha reaches 13%. A pixel
# whose median is far behind that depth has passed through a thin patch, into the person.
_OPACITY_EXPONENT, _MAX_FOG_DEPTH = 5, 0.025
_MIN_FACING_COSINE = 0.4  # a view sees a point too obliquely to measure it below this
_OCCLUSION_DISTANCE = 0.1  # a surface this far from a point along a view's ray is another surface
_MAX_CONSENSUS_OFFSET = POINT_SPACING / 2  # a sample further from the other views' is an outlier
_MIN_POINT_COUNT = 100  # less than a head
_MAX_JOINT_DISTANCE = 0.2  # from the surface; a joint further away is outside the capture


@dataclass(frozen=True, eq=False)
class Silhouette:
    camera: Camera
    distances: np.ndarray  # (H, W), pixels from the person; 0 inside
    nearest_pixels: np.ndarray  # (H, W, 2), the (x, y) centre of the person's nearest pixel


@dataclass(frozen=True, eq=False)
class Observation:
    points: np.ndarray  # (N, 3), on the median depth surface
    normals: np.ndarray  # (N, 3), outward
    labels: np.ndarray  # (N,), a `Label` other than OTHER and OBJECT
    silhouettes: list[Silhouette]
    skeleton: Skeleton
    is_joint_captured: np.ndarray  # (len(Joint),): whether the splat extends to the joint


def observe_person(
    splat: Splat, labels: np.ndarray, skeleton: Skeleton, coverage: Coverage, runtime: Runtime
) -> Observation:
    """Return the surface of the person in `splat`, as seen from within `coverage`.

    Raise `TryOnError` if `labels` (N,) leave too little of a person.
    """
    indices = np.flatnonzero(labels != Label.OTHER)
    positions = splat.positions.cpu().numpy()[indices]
    is_near = skeleton.find_nearest_parts(positions)[1] < _MAX_SKELETON_DISTANCE
    indices, positions = indices[is_near], positions[is_near]
    _require_point_count(len(indices))
    person = splat.select(indices).to("cpu")
    # Objects are rendered, because the person's surface has holes where they hide it.
    label_values = torch.from_numpy(np.eye(len(Label), dtype=np.float32)[labels[indices]])
    dense_person = increase_opacity(person)
    yaws = coverage.distribute_yaws(np.linspace(0, 360, _VIEW_COUNT, endpoint=False).tolist())
    angles = [(yaw, _VIEW_PITCHES[index % len(_VIEW_PITCHES)]) for index, yaw in enumerate(yaws)]
    cameras = [
        camera.crop(*camera.compute_bounding_box(positions, _CROP_MARGIN))
        for camera in build_orbit_cameras(positions, angles, _IMAGE_SIDE, _IMAGE_SIDE)
    ]
    samples, silhouettes, depth_maps = [], [], []
    for camera in track_progress(cameras, "Measuring the surface", runtime):
        rendering = render_splat(person, camera, values=label_values, median_depth=True)
        assert rendering.median_depth is not None
        depth = rendering.median_depth.numpy()
        is_surface = depth - render_depth(dense_person, camera) < _MAX_FOG_DEPTH
        depth_maps.append(depth * is_surface)
        samples.append(_sample_depth_map(camera, depth * is_surface, rendering.image.numpy()))
        distances, nearest = ndimage.distance_transform_edt(depth == 0, return_indices=True)
        silhouettes.append(Silhouette(camera, distances, np.dstack(nearest[::-1]) + 0.5))
    points, normals, point_labels, slopes = map(np.concatenate, zip(*samples, strict=True))
    # Each voxel keeps the sample that was seen most nearly head-on.
    order = np.argsort(slopes, kind="stable")
    order = order[point_labels[order] != Label.OBJECT]
    _require_point_count(len(order))
    kept = order[select_spaced_points(points[order], POINT_SPACING)]
    offsets = _compute_consensus_offsets(points[kept], normals[kept], cameras, depth_maps)
    points[kept] += offsets[:, None] * normals[kept]
    kept = kept[np.abs(offsets) < _MAX_CONSENSUS_OFFSET]
    _require_point_count(len(kept))
    is_captured = KDTree(points[kept]).query(skeleton.joints)[0] < _MAX_JOINT_DISTANCE
    return Observation(
        points[kept], normals[kept], point_labels[kept], silhouettes, skeleton, is_captured
    )


def increase_opacity(splat: Splat) -> Splat:
    """Return a splat whose median depth is where the alpha of `splat` reaches 13%."""
    return replace(splat, opacities=1 - (1 - splat.opacities) ** _OPACITY_EXPONENT)


def _sample_depth_map(
    camera: Camera, depth: np.ndarray, label_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the points, normals, labels and depth slopes of the reliable pixels of `depth`."""
    is_covered = depth > 0
    coverage = ndimage.gaussian_filter(is_covered.astype(np.float32), _SMOOTHING_PIXELS)
    smooth_depth = ndimage.gaussian_filter(depth, _SMOOTHING_PIXELS) / np.maximum(coverage, 1e-6)
    rows, columns = np.multiply(
        np.nonzero(ndimage.binary_erosion(is_covered)[::_PIXEL_STRIDE, ::_PIXEL_STRIDE]),
        _PIXEL_STRIDE,
    )
    pixel_coords, depths = np.column_stack([columns, rows]) + 0.5, depth[rows, columns]
    y_slope, x_slope = (
        gradient[rows, columns] * camera.fx / depths for gradient in np.gradient(smooth_depth)
    )
    x, y = ((pixel_coords - (camera.cx, camera.cy)) / camera.fx).T
    normals = np.column_stack([x_slope, y_slope, -1 - x * x_slope - y * y_slope])
    slopes = np.hypot(x_slope, y_slope)
    is_reliable = slopes < _MAX_DEPTH_SLOPE
    return (
        camera.unproject(pixel_coords, depths)[is_reliable],
        normalize_vectors(normals @ camera.rotation)[is_reliable],
        label_weights[rows, columns].argmax(1)[is_reliable],
        slopes[is_reliable],
    )


def _compute_consensus_offsets(
    points: np.ndarray, normals: np.ndarray, cameras: list[Camera], depth_maps: list[np.ndarray]
) -> np.ndarray:
    """Return the median distance (N,) along `normals` from `points` to the views' surfaces.

    A trained splat is a fog, whose median depth differs between views and sinks into thin patches.
    The distance is `_OCCLUSION_DISTANCE` for a point that fewer than two views measure.
    """
    offsets = np.full((len(cameras), len(points)), np.nan)
    for row, camera, depth_map in zip(offsets, cameras, depth_maps, strict=True):
        pixels, depths, _ = camera.project_to_indices(points)
        cosines = np.vecdot(normals, normalize_vectors(camera.position - points))
        differences = depths - depth_map.ravel()[pixels]
        is_measured = (cosines > _MIN_FACING_COSINE) & (np.abs(differences) < _OCCLUSION_DISTANCE)
        row[is_measured] = (cosines * differences)[is_measured]
    is_confirmed = np.isfinite(offsets).sum(0) >= 2
    medians = np.full(len(points), _OCCLUSION_DISTANCE)
    medians[is_confirmed] = np.nanmedian(offsets[:, is_confirmed], axis=0)
    return medians


def _require_point_count(count: int) -> None:
    if count < _MIN_POINT_COUNT:
        raise TryOnError(
            "The body cannot be fitted, because almost none of the splat is labelled as a person. "
            "Check that the splat shows the person and that any masks cover them."
        )
