"""Initialises a splat from the visual hull of the person's silhouettes."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.resample import to_float32
from ..runtime import Runtime, track_progress
from ..scene.coverage import Coverage
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Joint, Skeleton
from ..scene.splat import Splat
from ..scene.voxel_grid import VoxelGrid
from .silhouette_vote import compute_outlier_fractions
from .stereo import CANDIDATE_DEPTHS, refine_surface_positions
from .training_target import Target

_VOXEL_SIZE = 0.008  # metres; also the spacing of the initial surfels
_COARSE_VOXEL_SIZE = 0.04  # metres, for the distance to the skeleton
_COARSE_TRUNCATION = 0.04  # metres; that distance is clipped to this before interpolation
_MAX_BODY_DISTANCE = 0.3  # metres that clothes and hair may extend from the skeleton's capsules
_MAX_FRONTAL_BODY_DISTANCE = 0.03  # metres; the same limit when no side view constrains the depth
# Without a side view, distance across the view direction counts this much: silhouettes bound it.
_LATERAL_DISTANCE_WEIGHT = 0.15
_GRID_PADDING = 0.1  # metres of grid beyond _MAX_BODY_DISTANCE, for the radius of the capsules
# Degrees. On a shorter arc the hull extends far in front of and behind the person, where Gaussians
# can reproduce one mask's error while the body hides them from the other views.
_MIN_SIDE_VIEW_SWEEP = 120
# Excess norm of a voxel's mean view direction that marks it as one-sided.
_MAX_DIRECTION_BIAS = 0.15
_MIN_VIEW_FRACTION = 0.15  # of the views must include a voxel for it to extend past the capsules
_MAX_OUTLIER_FRACTION = 0.06  # of the silhouettes may misclassify a point
# Masks often omit a hand, a bun or a ponytail, so more of them may disagree in a sphere around it.
_MAX_TOLERANT_FRACTION, _TOLERANT_RADIUS = 0.25, 0.1  # the radius is in metres
_BACK_HAIR_OFFSET = 0.17  # metres behind the ears

_SMOOTHING_SIGMA = 1.0  # voxels; blurs the occupancy before surface extraction
_ISO_LEVEL = 0.4  # blurred occupancy at the surface; below 0.5, which expands the hull slightly
_MIN_SURFACE_POINTS = 500  # with fewer, the silhouettes have no common volume
_MIN_INTERIOR_RATIO = 0.6  # distance from the hull's boundary over a surfel's inward displacement
_MIN_SPARSE_OCCUPANCY = 0.2  # interpolated occupancy at which a sparse point is inside the hull

_SURFEL_RADIUS = 0.6 * _VOXEL_SIZE  # metres, so that adjacent surfels overlap
_HULL_OPACITY = 0.9  # of the surfels rendered for occlusion tests
_INITIAL_OPACITY = 0.6  # of the returned surfels
_THICKNESS_RATIO = 0.3  # thickness over radius of the returned surfels
_MIN_FACING_COSINE = 0.1  # lower clip, so that a surfel that faces no camera still gets a colour
_FACING_EXPONENT = 6  # weights a surfel's colour towards the views that face it

_HEIGHT_SAMPLE_COUNT = 150  # points tested for visibility between shoulders and ankles
_MIN_RELATIVE_VISIBILITY = 0.7  # of the best sample's view count, for a height to be kept


def initialize_splat(
    targets: Sequence[Target], skeleton: Skeleton, sparse_points: np.ndarray, runtime: Runtime
) -> tuple[Splat, np.ndarray]:
    """Return surfels on the visual hull of `targets` and at the `sparse_points` inside the hull.

    Also return the surfel normals (N, 3). Raise TryOnError if the silhouettes have no common
    volume.
    """
    grid = VoxelGrid.from_points(skeleton.joints, _MAX_BODY_DISTANCE + _GRID_PADDING, _VOXEL_SIZE)
    occupancy = _find_voxels_near_body(grid, skeleton, targets)
    occupancy[occupancy] = _carve_points(
        grid.get_voxel_centres(occupancy), targets, skeleton, runtime
    )
    points, normals = grid.extract_surface(
        _ISO_LEVEL - ndimage.gaussian_filter(occupancy.astype(np.float32), _SMOOTHING_SIGMA), 1
    )
    if len(points) < _MIN_SURFACE_POINTS:
        raise TryOnError(
            "The person's silhouettes do not intersect, so the cameras do not match the photos. "
            "Solve the cameras again from these photos."
        )
    # A surfel may move inwards only while its distance from the hull's boundary keeps increasing.
    boundary_distance = ndimage.distance_transform_cdt(occupancy, "taxicab") * _VOXEL_SIZE
    valid_depth_mask = np.column_stack(
        [
            grid.sample_field(boundary_distance, points - depth * normals)
            >= _MIN_INTERIOR_RATIO * depth
            for depth in CANDIDATE_DEPTHS
        ]
    )
    hull = Splat.from_surfels(points, normals, np.zeros_like(points), _SURFEL_RADIUS, _HULL_OPACITY)
    points = refine_surface_positions(hull, normals, valid_depth_mask, targets, runtime)

    interior_points = sparse_points[
        grid.sample_field(occupancy, sparse_points) > _MIN_SPARSE_OCCUPANCY
    ].astype(np.float32)
    interior_normals = normalize_vectors(
        np.mean([target.camera.position for target in targets], axis=0) - interior_points
    )
    points, normals = np.vstack([points, interior_points]), np.vstack([normals, interior_normals])
    colours = _estimate_colours(points, normals, targets)
    splat = Splat.from_surfels(
        points, normals, colours, _SURFEL_RADIUS, _INITIAL_OPACITY, thickness_ratio=_THICKNESS_RATIO
    )
    return splat, normals


def _carve_points(
    points: np.ndarray, targets: Sequence[Target], skeleton: Skeleton, runtime: Runtime
) -> np.ndarray:
    """Return a mask (N,) of the `points` in the visual hull of `targets`."""
    is_inside = find_points_in_silhouettes(
        points, track_progress(targets, "Carving", runtime), len(targets)
    )
    ears = skeleton.get_midpoint("EAR")
    back_hair = ears + _BACK_HAIR_OFFSET * normalize_vectors(ears - skeleton.joints[Joint.NOSE])
    for centre in *skeleton.get_joint_pair("INDEX"), back_hair:
        is_near = np.square(points - centre.astype(np.float32)).sum(1) < _TOLERANT_RADIUS**2
        is_inside[is_near] = find_points_in_silhouettes(
            points[is_near], targets, len(targets), _MAX_TOLERANT_FRACTION
        )
    return is_inside


def find_points_in_silhouettes(
    points: np.ndarray,
    targets: Iterable[Target],
    target_count: int,
    max_outlier_fraction: float = _MAX_OUTLIER_FRACTION,
) -> np.ndarray:
    """Return a boolean mask (N,) of the `points` (N, 3) that project inside the silhouettes.

    A point must be in at least two views, and on the background in at most `max_outlier_fraction`
    of those views. `target_count` is the length of `targets`, which may be an iterator.
    """
    classifiers = (target.classify_points for target in targets)
    fractions = compute_outlier_fractions(points, classifiers, max_outlier_fraction * target_count)
    return fractions <= max_outlier_fraction


def trim_to_visible_height(splat: Splat, targets: Sequence[Target], skeleton: Skeleton) -> Splat:
    """Return `splat` cut horizontally at the lowest height that most of `targets` show.

    `splat` is returned unchanged if `skeleton.seen` is true for either ankle.
    """
    if skeleton.seen[Joint.get_pair("ANKLE")].any():
        return splat
    axis_points = np.linspace(
        skeleton.get_midpoint("SHOULDER"), skeleton.get_midpoint("ANKLE"), _HEIGHT_SAMPLE_COUNT
    )
    visibility = np.mean(
        [target.uncropped_camera.project_to_indices(axis_points)[2] for target in targets], axis=0
    )
    is_visible = visibility >= _MIN_RELATIVE_VISIBILITY * visibility.max()
    return (
        splat
        if is_visible[-1]
        else splat.select(splat.positions[:, 1] < axis_points[is_visible, 1].max())
    )


def _find_voxels_near_body(
    grid: VoxelGrid, skeleton: Skeleton, targets: Sequence[Target]
) -> np.ndarray:
    """Return a boolean field of the `grid` voxels near enough to `skeleton` to be the person's.

    Silhouettes constrain the body only perpendicular to the view directions, so the distance limit
    is small when there is no side view.
    """
    hips = skeleton.get_midpoint("HIP")
    view_directions = normalize_vectors(
        np.array([target.camera.position - hips for target in targets])[:, ::2]
    )
    coverage = Coverage.from_cameras([target.camera for target in targets], hips)
    has_side_view = coverage.sweep >= _MIN_SIDE_VIEW_SWEEP
    coarse_grid = VoxelGrid.from_points(
        skeleton.joints, _MAX_BODY_DISTANCE + _GRID_PADDING, _COARSE_VOXEL_SIZE
    )
    centres = coarse_grid.get_voxel_centres()
    max_distance = np.full(
        len(centres), _MAX_BODY_DISTANCE if has_side_view else _MAX_FRONTAL_BODY_DISTANCE
    )
    # Below the edge of a waist-up crop, a point is in view only of the cameras opposite it.
    in_view = np.array(
        [target.uncropped_camera.project_to_indices(centres)[2] for target in targets]
    )
    direction_bias = np.linalg.norm(in_view.T @ view_directions, axis=1) / in_view.sum(0).clip(1)
    is_one_sided = direction_bias > np.linalg.norm(view_directions.mean(0)) + _MAX_DIRECTION_BIAS
    max_distance[is_one_sided | (in_view.mean(0) < _MIN_VIEW_FRACTION)] = 0
    distance = skeleton.find_nearest_parts(centres)[1].reshape(coarse_grid.shape)
    if not has_side_view:
        distance = _discount_lateral_distance(distance, view_directions.mean(0))
    signed_distance = distance - max_distance.reshape(coarse_grid.shape)
    return (
        coarse_grid.sample_field(
            signed_distance.clip(-_COARSE_TRUNCATION, _COARSE_TRUNCATION), grid.get_voxel_centres()
        ).reshape(grid.shape)
        < 0
    )


def _discount_lateral_distance(distance: np.ndarray, view_direction: np.ndarray) -> np.ndarray:
    """Return the coarse field `distance`, reduced across the horizontal `view_direction` (x, z).

    Hair and loose clothes then keep their outline, at the depth of the nearest body part.
    """
    radius = round(_MAX_FRONTAL_BODY_DISTANCE / _LATERAL_DISTANCE_WEIGHT / _COARSE_VOXEL_SIZE)
    offsets = np.moveaxis(np.indices((2 * radius + 1,) * 3) - radius, 0, -1)
    is_lateral = np.abs(offsets[..., ::2] @ normalize_vectors(view_direction)) <= 0.5
    costs = _LATERAL_DISTANCE_WEIGHT * _COARSE_VOXEL_SIZE * np.linalg.norm(offsets, axis=-1)
    lateral_distance = ndimage.grey_erosion(
        distance.clip(min=0), footprint=is_lateral, structure=-costs, mode="nearest"
    )
    return np.minimum(distance, lateral_distance)


def _estimate_colours(
    points: np.ndarray, normals: np.ndarray, targets: Sequence[Target]
) -> np.ndarray:
    """Return the RGB (N, 3) of `points`, from 0 to 1, as a weighted mean over `targets`.

    Views that face `normals` have the highest weight.
    """
    colours, weights = np.zeros((len(points), 3)), np.full((len(points), 1), 1e-12)
    for target in targets:
        index, _, in_view = target.camera.project_to_indices(points)
        facing_cosine = (
            (normalize_vectors(target.camera.position - points) * normals)
            .sum(1)
            .clip(_MIN_FACING_COSINE)
        )
        weight = (facing_cosine**_FACING_EXPONENT * in_view * target.alpha.ravel()[index])[:, None]
        colours += weight * to_float32(target.photo.reshape(-1, 3)[index])
        weights += weight
    return colours / weights
