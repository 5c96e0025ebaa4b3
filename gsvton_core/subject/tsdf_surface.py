"""A fine, smooth surface where the person's top is, fused from rendered depth.

A splat is a fog of Gaussians too coarse for lettering, so the new cloth gets a surface of its own.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.masks import dilate_mask
from ..render import get_render_device, render_splat
from ..runtime import Runtime, track_progress
from ..scene.camera import Camera
from ..scene.orbit import build_orbit_cameras, compute_orbit_angles
from ..scene.splat import Splat
from ..scene.subject import Subject
from ..scene.voxel_grid import VoxelGrid
from .light_estimation import folds_of, plain_cloth_light

_VOXEL = 0.006
_BAND_VOXELS = 5
_TRUNCATION = 0.02
_LIFT = 0.0015  # off the old surface, to lie over whatever is left of its edge
_EDGE = 0.3, 0.45  # the share of old top over which the new cloth fades in
_PICTURE_SIDE = 448
_ANGLES = (
    *compute_orbit_angles(10, 0),
    *compute_orbit_angles(6, 35, start=30),
    *compute_orbit_angles(6, -35, start=30),
    *compute_orbit_angles(2, 70),
)


@dataclass(frozen=True, eq=False)
class SurfaceSamples:
    points: np.ndarray
    normals: np.ndarray
    cover: np.ndarray  # 1, fading to 0 at hems and the neckline
    folds: np.ndarray  # the log of the light on it
    spacing: float


def fuse_tsdf_surface(
    subject: Subject, is_top: np.ndarray, runtime: Runtime, subdivisions: int
) -> SurfaceSamples:
    """`is_top` picks the Gaussians whose surface is wanted."""
    positions = subject.splat.positions.numpy()
    solid = is_top & (subject.splat.opacities.numpy() > 0.1)
    if not solid.any():
        raise TryOnError("This subject has no top to replace. Prepare it again with masks of one.")
    cloth_colour = _main_colour(subject.splat.select(solid))
    grid = VoxelGrid.from_points(positions[solid], (_BAND_VOXELS + 1) * _VOXEL, _VOXEL)
    near_top = grid.compute_occupancy(positions[solid])
    band = dilate_mask(near_top, _BAND_VOXELS)
    centres = grid.get_voxel_centres(band)

    # A room round the person would hide them from these cameras.
    on_person = is_top | (subject.skeleton.find_nearest_parts(positions)[1] < 0.15)
    person = subject.splat.select(on_person).to(get_render_device(runtime))
    values = torch.column_stack(
        [person.base_colours, person.opacities.new_tensor(is_top[on_person])]
    )
    cameras = build_orbit_cameras(
        positions[solid], _ANGLES, _PICTURE_SIDE, _PICTURE_SIDE, zoom=0.95
    )
    fusion = _Fusion(centres)
    for camera in track_progress(cameras, "Measuring the garment", runtime):
        drawn = render_splat(person, camera, values=values, median_depth=True)
        assert drawn.median_depth is not None
        picture = (drawn.image / drawn.alpha.clamp_min(0.1)[..., None]).cpu().numpy()
        top_share = picture[..., 3]
        light = plain_cloth_light(picture[..., :3], top_share > 0.9, cloth_colour)
        fusion.add(camera, drawn.median_depth.cpu().numpy(), np.dstack([top_share, *light]))

    def smoothed(voxels: np.ndarray, sigma: float, outside: float = 0.0) -> np.ndarray:
        field = np.full(grid.shape, outside, np.float32)
        field[band] = voxels
        return ndimage.gaussian_filter(field, sigma, truncate=2.5)

    distance = smoothed(fusion.distances(), 1.1)
    points, normals = grid.extract_surface(
        distance, subdivisions, voxel_mask=dilate_mask(near_top, _BAND_VOXELS - 3)
    )
    sums = grid.sample_field(np.stack([smoothed(column, 0.7) for column in fusion.sums.T]), points)
    weight, top, plain, brightness = sums.T
    cover = np.interp(top / (weight + 1e-6), _EDGE, [0, 1])
    kept = cover > 0.05
    if kept.sum() < 1000:
        raise TryOnError("The selected top is too small or faint to dress. Check its masks.")
    points, normals = points[kept], normals[kept]
    folds = folds_of(
        (plain / (weight + 1e-6))[kept], (brightness / (plain + 1e-3))[kept], cloth_colour
    )
    return SurfaceSamples(
        points + _LIFT * normals, normals, cover[kept], folds, _VOXEL / subdivisions
    )


class _Fusion:
    """Running sums over depth pictures, for each voxel of the band."""

    def __init__(self, centres: np.ndarray) -> None:
        self._centres = centres
        self._distance, self._votes = np.zeros((2, len(centres)), np.float32)
        self.sums = np.zeros((len(centres), 4), np.float32)  # a weight, then each picture times it

    def add(self, camera: Camera, depth: np.ndarray, pictures: np.ndarray) -> None:
        pixel, voxel_depth, in_view = camera.project_to_indices(self._centres)
        ahead = np.where(depth > 0, depth, np.inf).ravel()[pixel] - voxel_depth
        counts = in_view & (ahead > -_TRUNCATION)
        self._distance += counts * ahead.clip(-_TRUNCATION, _TRUNCATION)
        self._votes += counts
        near = np.nonzero(in_view & (np.abs(ahead) < _TRUNCATION))[0]
        weight = np.exp(-np.square(ahead[near] / (0.5 * _TRUNCATION)))[:, None]
        self.sums[near] += weight * np.column_stack(
            [np.ones(len(near)), pictures.reshape(-1, 3)[pixel[near]]]
        )

    def distances(self) -> np.ndarray:
        """Signed distance to the surface. What no camera sees is inside."""
        doubt = 0.5
        return (self._distance - doubt * _TRUNCATION) / (self._votes + doubt)


def _main_colour(top: Splat) -> np.ndarray:
    """The median by area: a print has many small Gaussians, the plain cloth few large ones."""
    areas = (top.scales.topk(2).values.prod(1) * top.opacities).numpy()
    colours = top.base_colours.numpy()
    return np.quantile(colours, 0.5, axis=0, weights=areas, method="inverted_cdf")
