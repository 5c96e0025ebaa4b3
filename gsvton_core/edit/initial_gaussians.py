"""Initial Gaussians for a bake: the old surface, offset to the edited silhouettes and coloured."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..imaging.masks import dilate_mask, erode_mask
from ..imaging.resample import inpaint_push_pull, sample_image, to_float32
from ..optimize.training_target import Target, subsample_evenly
from ..optimize.visual_hull import find_points_in_silhouettes
from ..render import render_depth, render_splat
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat
from ..subject.tsdf_surface import SurfaceSamples

_SURFEL_RADIUS = 0.65  # sample spacings; adjacent surfels overlap
_SURFEL_OPACITY = 0.9
_SURFEL_THICKNESS_RATIO = 0.3  # of the radius

_MAX_SILHOUETTE_VIEWS = 12  # bounds the rendering cost
_MAX_OUTWARD_OFFSET, _MAX_INWARD_OFFSET = 0.15, 0.03  # metres from the old surface
_MAX_GRAZING_COSINE = 0.25  # between normal and view ray, for a point to be on a contour
_MAX_CONTOUR_DISTANCE = 0.008  # metres from the old silhouette; excludes interior contours
_MIN_NORMAL_ALIGNMENT = 0.6  # dot product of the projected normal and the silhouette's gradient
_MIN_OFFSET_SAMPLES = 64  # with fewer measurements, the surface is not moved
# Metres per unit of normal difference in the neighbour search. It separates the inside of an arm
# from the side of the torso that it touches.
_OFFSET_NORMAL_WEIGHT = 0.06
_KNOT_COUNT = 3000  # approximate; offsets are filtered at these points and then interpolated
_MEDIAN_NEIGHBOURS = 48  # measurements per knot; their median rejects outliers
_SMOOTHING_NEIGHBOURS = 12  # knots averaged per point
_OFFSET_FADE_RANGE = [0.2, 0.3]  # metres from the nearest measurement; the offset fades to 0

_TREE_STRIDE = 8  # subsamples the points of the distance queries, for speed
_GAP_EROSION, _GAP_DILATION = 2, 3  # pixels; removes slivers, then overlaps the surface
_DEPTH_EROSION = 3  # pixels; excludes unreliable depths at the silhouette
_GARMENT_DISTANCE_BIAS = 0.01  # metres by which a gap point may be nearer the body than the garment
_MAX_OUTSIDE_VIEW_FRACTION = 0.15  # of the views, in which a gap point may miss the silhouette

_OCCLUSION_TOLERANCE = 0.015  # metres behind the rendered depth at which a point is still visible
_MIN_OPAQUE_ALPHA = 200  # of 255; excludes edge pixels that are mixed with the background
_MIN_FACING_COSINE = 0.15  # between normal and view ray; excludes grazing views
_FACING_EXPONENT = 6  # on that cosine; weights the most frontal views
_COLOUR_NORMAL_WEIGHT = 0.01  # metres per unit of normal difference in the neighbour search
_COLOUR_NEIGHBOURS = 4  # visible points averaged for each hidden point


def initialize_garment_gaussians(
    surface: SurfaceSamples, frozen_splat: Splat, targets: Sequence[Target], grow: bool
) -> tuple[Splat, np.ndarray]:
    """Return surfels on `surface`, coloured from `targets`, and their unit normals (N, 3).

    With `grow`, the surfels are first moved to the silhouettes of `targets`, and gaps in the
    silhouettes are filled. `frozen_splat` is the rest of the person.
    """
    points, normals = surface.points, surface.normals

    def build_surfels(colours: np.ndarray) -> Splat:
        return Splat.from_surfels(
            points,
            normals,
            colours,
            _SURFEL_RADIUS * surface.spacing,
            _SURFEL_OPACITY,
            thickness_ratio=_SURFEL_THICKNESS_RATIO,
        )

    # Renders of alpha and depth ignore colour, so `points` serves as a placeholder for it.
    if grow:
        silhouette_targets = subsample_evenly(targets, _MAX_SILHOUETTE_VIEWS)
        offsets = _estimate_normal_offsets(
            points, normals, frozen_splat.concatenate(build_surfels(points)), silhouette_targets
        )
        points = points + offsets[:, None] * normals
        scene = frozen_splat.concatenate(build_surfels(points))
        gap_points, gap_normals = _sample_silhouette_gaps(
            points, scene, frozen_splat, silhouette_targets, surface.spacing
        )
        points, normals = np.vstack([points, gap_points]), np.vstack([normals, gap_normals])
    colours = _sample_colours(
        points, normals, frozen_splat.concatenate(build_surfels(points)), targets
    )
    return build_surfels(colours), normals


def _estimate_normal_offsets(
    points: np.ndarray, normals: np.ndarray, scene: Splat, targets: Sequence[Target]
) -> np.ndarray:
    """Return the displacement (N,) of `points` along `normals`, in metres.

    The displacement is measured at the silhouettes of `targets` and interpolated in between, so
    that a sleeve seen from four sides stays round.
    """
    measured_indices, offsets = [], []
    for target in targets:
        camera = target.camera
        old_sdf = _compute_signed_distance(render_splat(scene, camera).alpha.numpy() > 0.5)
        new_sdf = _compute_signed_distance((target.alpha > 127) | target.unknown_mask)
        is_grazing = (
            np.abs((normalize_vectors(points - camera.position) * normals).sum(1))
            < _MAX_GRAZING_COSINE
        )
        contour_indices = np.nonzero(is_grazing & camera.project_to_indices(points)[2])[0]
        if len(contour_indices):
            pixel_coords, depth = camera.project(points[contour_indices])
            old_distance, new_distance, *gradient = sample_image(
                np.dstack([old_sdf, new_sdf, *np.gradient(new_sdf)]), *pixel_coords.T
            ).T
            # Where a gap has closed, the nearest silhouette edge belongs to another body part.
            projected_normals = normals[contour_indices] @ camera.rotation[:2].T
            alignment = (np.column_stack(gradient[::-1]) * projected_normals).sum(1)
            metres_per_pixel = depth / camera.fx
            is_measured = (np.abs(old_distance * metres_per_pixel) < _MAX_CONTOUR_DISTANCE) & (
                alignment > _MIN_NORMAL_ALIGNMENT
            )
            measured_indices.append(contour_indices[is_measured])
            offsets.append(((old_distance - new_distance) * metres_per_pixel)[is_measured])
    if sum(map(len, measured_indices)) < _MIN_OFFSET_SAMPLES:
        return np.zeros(len(points), np.float32)
    features = np.hstack([points, _OFFSET_NORMAL_WEIGHT * normals])
    knots = features[:: max(1, len(features) // _KNOT_COUNT)]
    distances, neighbours = KDTree(features[np.concatenate(measured_indices)]).query(
        knots, _MEDIAN_NEIGHBOURS, workers=-1
    )
    knot_offsets = np.median(np.concatenate(offsets)[neighbours], axis=1)
    knot_offsets *= np.interp(distances[:, 0], _OFFSET_FADE_RANGE, [1, 0])
    smoothed_offsets = knot_offsets[
        KDTree(knots).query(features, _SMOOTHING_NEIGHBOURS, workers=-1)[1]
    ].mean(1)
    return smoothed_offsets.clip(-_MAX_INWARD_OFFSET, _MAX_OUTWARD_OFFSET).astype(np.float32)


def _compute_signed_distance(mask: np.ndarray) -> np.ndarray:
    """Return the distance in pixels to the edge of `mask`, negative inside it."""
    return ndimage.distance_transform_edt(~mask) - ndimage.distance_transform_edt(mask)


def _sample_silhouette_gaps(
    points: np.ndarray, scene: Splat, frozen_splat: Splat, targets: Sequence[Target], spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return points and normals (M, 3) where `targets` are opaque and `scene` has no surface.

    An example is a skirt between the legs.
    """
    garment_tree, body_tree = (
        KDTree(points[::_TREE_STRIDE]),
        KDTree(frozen_splat.positions[::_TREE_STRIDE]),
    )
    gap_points, gap_normals = [np.empty((0, 3))], [np.empty((0, 3))]
    for target in targets:
        camera, depth = target.camera, render_depth(scene, target.camera)
        gap_mask = dilate_mask(
            erode_mask((target.alpha > 127) & (depth == 0), _GAP_EROSION), _GAP_DILATION
        )
        if gap_mask.any() and (interior_mask := erode_mask(depth > 0, _DEPTH_EROSION)).any():
            filled_depth = inpaint_push_pull(depth, interior_mask)
            stride = max(1, int(spacing * camera.fx / filled_depth.mean()))
            rows, columns = (stride * axis for axis in np.nonzero(gap_mask[::stride, ::stride]))
            seeds = camera.unproject(
                np.column_stack([columns, rows]) + 0.5, filled_depth[rows, columns]
            )
            garment_distance = garment_tree.query(seeds, workers=-1)[0]
            is_nearer_garment = (
                garment_distance < body_tree.query(seeds, workers=-1)[0] + _GARMENT_DISTANCE_BIAS
            )
            seeds = seeds[is_nearer_garment & (garment_distance < _MAX_OUTWARD_OFFSET)]
            seeds = seeds[
                find_points_in_silhouettes(seeds, targets, len(targets), _MAX_OUTSIDE_VIEW_FRACTION)
            ]
            gap_points.append(seeds)
            gap_normals.append(normalize_vectors(camera.position - seeds))
    return np.vstack(gap_points).astype(np.float32), np.vstack(gap_normals).astype(np.float32)


def _sample_colours(
    points: np.ndarray, normals: np.ndarray, scene: Splat, targets: Sequence[Target]
) -> np.ndarray:
    """Return RGB (N, 3) from 0 to 1 for `points`, averaged over the `targets` that face each.

    A point that is hidden in every view takes the mean colour of its visible neighbours.
    """
    weighted_sums = np.zeros((len(points), 4), np.float32)
    for target in targets:
        camera = target.camera
        pixel_indices, depth, in_view = camera.project_to_indices(points)
        is_unoccluded = (
            depth < render_depth(scene, camera).ravel()[pixel_indices] + _OCCLUSION_TOLERANCE
        )
        cosines = (normalize_vectors(camera.position - points) * normals).sum(1)
        on_person = ((target.alpha > _MIN_OPAQUE_ALPHA) | target.unknown_mask).ravel()[
            pixel_indices
        ]
        indices = np.nonzero(in_view & is_unoccluded & on_person & (cosines > _MIN_FACING_COSINE))[
            0
        ]
        colours = to_float32(target.photo.reshape(-1, 3)[pixel_indices[indices]])
        weighted_sums[indices] += cosines[indices, None] ** _FACING_EXPONENT * np.column_stack(
            [colours, np.ones(len(indices))]
        )
    is_visible = weighted_sums[:, 3] > 0
    colours = weighted_sums[:, :3] / np.maximum(weighted_sums[:, 3:], 1e-12)
    if is_visible.sum() > _COLOUR_NEIGHBOURS:
        features = np.hstack([points, _COLOUR_NORMAL_WEIGHT * normals])
        neighbours = KDTree(features[is_visible]).query(
            features[~is_visible], _COLOUR_NEIGHBOURS, workers=-1
        )[1]
        colours[~is_visible] = colours[is_visible][neighbours].mean(1)
    return colours
