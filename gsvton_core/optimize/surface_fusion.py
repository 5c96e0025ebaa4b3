"""Resamples a roughly fitted splat as one layer of surfels, by fusing its rendered depth maps.

The truncated signed distance field (TSDF) averages over the views. It therefore omits the floaters
and thin sheets with which a fit reproduces the errors of a few masks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import TryOnError
from ..imaging.masks import dilate_mask
from ..render import get_render_device, render_splat
from ..runtime import Runtime, track_progress
from ..scene.camera import Camera
from ..scene.coverage import Coverage
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.voxel_grid import VoxelGrid, find_components

_MAX_VIEWS = 24  # bounds the run time
_MIN_VOXEL_SIZE = 0.005  # metres; also the spacing of the surfels. A finger is three voxels wide
# Surfel count times squared spacing, over the mean silhouette area. Cauchy's formula gives 4.
_AREA_RATIO = 4.0
_BAND_VOXELS, _SURFACE_BAND_VOXELS = 4, 2  # around the Gaussians: fused, and searched for surface
_MIN_OPACITY = 0.1  # fainter Gaussians do not extend the band
# Voxels behind and in front of a depth map. Free space counts more, which erodes thin sheets.
_INNER_TRUNCATION, _OUTER_TRUNCATION = 2.4, 4.0
_INTERIOR_VOTE = 0.5  # of a view; makes a voxel that no view sees part of the interior
_SMOOTHING_SIGMA = 1.2  # voxels
_OCCLUSION_TOLERANCE = 0.02  # metres behind a depth map at which a surfel is occluded
_MIN_COLOUR_WEIGHT, _FACING_EXPONENT = 1e-4, 4  # of a view in a surfel's colour
_MIN_VISIBILITY = 0.04  # with less, a surfel merely bounds the space that no view sees
_NEIGHBOUR_COUNT, _DIFFUSION_STEPS = 12, 20  # smooth the visibility over about 4 surfel spacings
MIN_RELIABLE_VISIBILITY = 0.12  # with less, a surfel is seen mostly as part of an outline
_BORDER_STEPS = 4  # rings of neighbours that are kept around the reliable surface of an arc
_CLOSING_STEPS = 4  # rings of neighbours; fills the unseen strip below a hem
_MIN_COMPONENT_AREA = 0.008  # square metres; less than one side of a hand
_COMPONENT_VOXELS = 1.2  # cell size of the connectivity test; exceeds the spacing of the surfels
_RADIUS_RATIO, _THICKNESS_RATIO, _OPACITY = 0.7, 0.3, 0.95  # of a surfel; adjacent ones overlap
_NO_SURFACE_MESSAGE = (
    "The photos do not agree on a surface of the person. Solve the cameras again from these photos."
)


@dataclass(frozen=True, eq=False)
class FusedSurface:
    splat: Splat
    normals: np.ndarray  # (N, 3), outward
    visibilities: np.ndarray  # (N,); the mean cosine to the views, which is 0 where occluded
    spacing: float  # metres between surfels


@dataclass(frozen=True, eq=False)
class _RenderedView:
    camera: Camera
    colours: np.ndarray  # (H * W, 4): premultiplied RGB, then alpha
    depths: np.ndarray  # (H * W,), infinite on the background

    def measure_silhouette_area(self) -> float:
        """Return the area of the silhouette in square metres."""
        squared_depths = np.square(self.depths[np.isfinite(self.depths)])
        return float(squared_depths.sum()) / (self.camera.fx * self.camera.fy)


def fuse_surface(
    splat: Splat, cameras: Sequence[Camera], skeleton: Skeleton, max_count: int, runtime: Runtime
) -> FusedSurface:
    """Return about `max_count` surfels at most, on the surface that `cameras` see of `splat`.

    If `cameras` form a full circle, unseen surface inside the capsules of `skeleton` is kept too,
    to close the body between touching limbs. Raise TryOnError if no surface remains.
    """
    view_indices = np.unique(np.linspace(0, len(cameras) - 1, _MAX_VIEWS).round().astype(int))
    device_splat = splat.to(get_render_device(runtime))
    views = [_render_view(device_splat, cameras[index]) for index in view_indices]
    positions = splat.positions.numpy()[splat.opacities.numpy() > _MIN_OPACITY]
    area = _AREA_RATIO * np.mean([view.measure_silhouette_area() for view in views])
    spacing = max(_MIN_VOXEL_SIZE, float(np.sqrt(area / max_count)))
    points, normals = _extract_surface(positions, views, spacing, runtime)
    if len(points) < _NEIGHBOUR_COUNT:
        raise TryOnError(_NO_SURFACE_MESSAGE)
    colours, visibilities = _sample_views(points, normals, views)
    neighbours = KDTree(points).query(points, _NEIGHBOUR_COUNT, workers=-1)[1]
    for _ in range(_DIFFUSION_STEPS):
        visibilities = visibilities[neighbours].mean(1)
    is_seen = visibilities > _MIN_VISIBILITY
    if Coverage.from_cameras(cameras, skeleton.get_midpoint("HIP")).is_full_circle:
        is_seen |= skeleton.find_nearest_parts(points)[1] < 0
    else:
        # Behind the person, surface that few views see reproduces the errors of their masks.
        is_core = _remove_fragments(visibilities > MIN_RELIABLE_VISIBILITY, points, spacing)
        is_seen &= _dilate_on_graph(is_core, neighbours, _BORDER_STEPS)
    is_outside = ~_dilate_on_graph(is_seen, neighbours, _CLOSING_STEPS)
    is_closed = is_seen | ~_dilate_on_graph(is_outside, neighbours, _CLOSING_STEPS)
    is_kept = _remove_fragments(is_closed, points, spacing)
    if not is_kept.any():
        raise TryOnError(_NO_SURFACE_MESSAGE)
    surfels = Splat.from_surfels(
        points, normals, colours, _RADIUS_RATIO * spacing, _OPACITY, _THICKNESS_RATIO
    )
    return FusedSurface(surfels.select(is_kept), normals[is_kept], visibilities[is_kept], spacing)


def _remove_fragments(mask: np.ndarray, points: np.ndarray, spacing: float) -> np.ndarray:
    """Return `mask` (N,) of `points`, `spacing` metres apart, without its small components."""
    cell_size, result = _COMPONENT_VOXELS * spacing, mask.copy()
    if mask.any():
        component_indices, cell_counts = find_components(points[mask], cell_size)
        result[mask] = cell_counts[component_indices] * cell_size**2 >= _MIN_COMPONENT_AREA
    return result


def _dilate_on_graph(mask: np.ndarray, neighbours: np.ndarray, step_count: int) -> np.ndarray:
    """Return `mask` (N,) dilated `step_count` times on the graph of `neighbours` (N, K)."""
    for _ in range(step_count):
        mask = mask[neighbours].any(1)
    return mask


def _render_view(splat: Splat, camera: Camera) -> _RenderedView:
    rendering = render_splat(splat, camera, median_depth=True)
    assert rendering.median_depth is not None
    colours = np.dstack([rendering.image.cpu().numpy(), rendering.alpha.cpu().numpy()])
    depths = rendering.median_depth.cpu().numpy().ravel()
    return _RenderedView(camera, colours.reshape(-1, 4), np.where(depths > 0, depths, np.inf))


def _extract_surface(
    positions: np.ndarray, views: Sequence[_RenderedView], voxel_size: float, runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    """Return points (N, 3) and outward normals on the TSDF of `views`, near `positions`."""
    grid = VoxelGrid.from_points(positions, (_BAND_VOXELS + 1) * voxel_size, voxel_size)
    occupancy = grid.compute_occupancy(positions)
    band = dilate_mask(occupancy, _BAND_VOXELS)
    centres = grid.get_voxel_centres(band)
    votes = np.full(len(centres), _INTERIOR_VOTE, np.float32)
    distance_sums = -_INNER_TRUNCATION * votes
    for view in track_progress(views, "Smoothing the surface", runtime):
        pixel_indices, depths, in_view = view.camera.project_to_indices(centres)
        distances = (view.depths[pixel_indices] - depths) / voxel_size
        is_vote = in_view & (distances > -_INNER_TRUNCATION)
        distance_sums += is_vote * distances.clip(max=_OUTER_TRUNCATION)
        votes += is_vote
    field = np.zeros(grid.shape, np.float32)
    field[band] = distance_sums / votes
    return grid.extract_surface(
        ndimage.gaussian_filter(field, _SMOOTHING_SIGMA, radius=_BAND_VOXELS - 1),
        1,
        dilate_mask(occupancy, _SURFACE_BAND_VOXELS),
    )


def _sample_views(
    points: np.ndarray, normals: np.ndarray, views: Sequence[_RenderedView]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the RGB (N, 3) and the visibilities (N,) of `points`, as means over `views`."""
    colour_sums, cosine_sums = np.full((len(points), 4), 1e-12), np.zeros(len(points), np.float32)
    for view in views:
        pixel_indices, depths, in_view = view.camera.project_to_indices(points)
        is_visible = in_view & (depths < view.depths[pixel_indices] + _OCCLUSION_TOLERANCE)
        directions = normalize_vectors(view.camera.position - points)
        cosines = is_visible * np.vecdot(directions, normals).clip(0)
        weights = cosines**_FACING_EXPONENT + _MIN_COLOUR_WEIGHT
        colour_sums += weights[:, None] * view.colours[pixel_indices]
        cosine_sums += cosines
    return colour_sums[:, :3] / colour_sums[:, 3:], cosine_sums / len(views)
