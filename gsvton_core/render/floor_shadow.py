"""The shadow that a splat casts on the floor under a large overhead light."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.resample import make_pixel_grid, resize_image, sample_image
from ..scene.camera import Camera
from ..scene.splat import Splat
from ..scene.studio_framing import StudioFraming, select_solid_positions

_CELL_COUNT = 112  # per side of the map; a cell is about 1 cm for an adult
_RING_COUNT, _AZIMUTH_COUNT = 6, 20  # light directions; enough that no single shadow shows
_MAX_ZENITH_ANGLE = 70.0  # degrees; low light darkens the floor beside the soles
_BLUR_SIGMA = 1.0  # cells
_FADE_START = 0.35  # of the radius; the shadow falls to zero at the radius, inside the frame
_MAX_PROJECTED_SIDE = 1024  # pixels; the shadow is smooth, so it is upsampled from this size


@dataclass(frozen=True, eq=False)
class FloorShadow:
    framing: StudioFraming
    occlusion: np.ndarray  # (Z, X) from 0 to 1, over the square around the framing's base

    @staticmethod
    def from_splat(splat: Splat, framing: StudioFraming) -> FloorShadow:
        """Return the fraction of the light that `splat` blocks, on the floor of `framing`."""
        cell_size = 2 * framing.radius / _CELL_COUNT
        offsets = select_solid_positions(splat) - (framing.axis_x, framing.floor_y, framing.axis_z)
        # One point per half cell bounds the cost, and leaves no holes in a projection.
        voxels = np.round(2 * offsets / cell_size).astype(np.int64)
        voxels = voxels[(np.abs(voxels[:, ::2]) < _CELL_COUNT).all(1)]
        keys = voxels @ (1, (2 * _CELL_COUNT) ** 2, 2 * _CELL_COUNT)
        x, y, z = (voxels[np.unique(keys, return_index=True)[1]].T / 2).astype(np.float32)
        slopes = _sample_light_slopes()
        occlusion = np.zeros((_CELL_COUNT + 2, _CELL_COUNT + 2), np.float32)
        for slope in slopes.tolist():
            # The border cells collect the points that fall outside the map.
            columns, rows = (
                (coords + y * gradient + _CELL_COUNT / 2 + 1).clip(0, _CELL_COUNT + 1).astype(int)
                for coords, gradient in ((x, slope.real), (z, slope.imag))
            )
            is_occluded = np.zeros(occlusion.shape, bool)
            is_occluded[rows, columns] = True
            occlusion += is_occluded
        occlusion = ndimage.gaussian_filter(occlusion[1:-1, 1:-1] / len(slopes), _BLUR_SIGMA)
        radii = np.linalg.norm(2 * make_pixel_grid(occlusion.shape) / _CELL_COUNT - 1, axis=2)
        fade_phases = np.interp(radii, [_FADE_START, 1 - 2 / _CELL_COUNT], [0, np.pi])
        return FloorShadow(framing, occlusion * (1 + np.cos(fade_phases)) / 2)

    def render(self, camera: Camera) -> np.ndarray:
        """Return the occlusion (H, W) float32 that `camera`, which is above the floor, sees."""
        framing, reduced = self.framing, camera.limit_resolution(_MAX_PROJECTED_SIDE)
        pixel_coords = make_pixel_grid((reduced.height, reduced.width)).reshape(-1, 2)
        rays = reduced.unproject(pixel_coords, np.ones(len(pixel_coords))) - reduced.position
        is_floor = rays[:, 1] > 0
        depths = (framing.floor_y - reduced.position[1]) / rays[is_floor, 1:2]
        points = (reduced.position + depths * rays[is_floor])[:, ::2]
        map_coords = (points - (framing.axis_x, framing.axis_z)) / framing.radius
        image = np.zeros(len(rays), np.float32)
        image[is_floor] = sample_image(self.occlusion, *((map_coords.T + 1) * _CELL_COUNT / 2))
        return resize_image(image.reshape(reduced.height, -1), camera.width, camera.height)


def _sample_light_slopes() -> np.ndarray:
    """Return x + iz per unit of height for directions that light the floor equally."""
    rings = np.arange(_RING_COUNT)[:, None]
    sines = np.sin(np.radians(_MAX_ZENITH_ANGLE)) * np.sqrt((rings + 0.5) / _RING_COUNT)
    azimuths = 2 * np.pi * (np.arange(_AZIMUTH_COUNT) + rings % 2 / 2) / _AZIMUTH_COUNT
    return (np.tan(np.arcsin(sines)) * np.exp(1j * azimuths)).ravel()
