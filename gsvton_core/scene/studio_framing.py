"""Studio cameras whose framing depends on the person, but not on the garment or the angle."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..errors import TryOnError
from .camera import Camera
from .orbit import compute_orbit_direction
from .splat import Splat

# Lengths are fractions of the distance from the person's top to the floor.
_MIN_RADIUS = 0.3  # contains a hem that is about a metre wide, and the floor shadow
_CAMERA_DISTANCE = 2.6  # a short telephoto lens, which keeps the proportions
_CAMERA_HEIGHT = 0.6  # about the waist
_HEADROOM, _MARGIN = 0.06, 0.015  # above the head, and around the rest of the cylinder
_END_BAND = 0.1  # at the top and the bottom: the head and the feet, which locate the axis
_MAX_FLOOR_GAP = 0.07  # under the lowest Gaussian; with more, the capture has no feet
_SOLE_DEPTH = 0.005  # below the floor, so that uneven soles still touch their shadow
_CROP_INSET = 0.02  # hides the ragged edge at which such a capture ends

_MIN_SOLID_OPACITY = 0.3  # fainter Gaussians are haze
# Gaussians beyond each bound. A quantile would vary with the garment's Gaussian count.
_OUTLIER_COUNT = 20
_MAX_OUTLIER_FRACTION = 0.01  # for a splat with few Gaussians
_MIN_HEIGHT = 0.01  # scene units; keeps the camera away from a single point


@dataclass(frozen=True)
class StudioFraming:
    """A vertical cylinder around a person, in the upright frame."""

    axis_x: float
    axis_z: float
    top_y: float
    floor_y: float
    radius: float
    crop_y: float | None  # where a capture without feet ends, above `floor_y`

    @staticmethod
    def from_splat(splat: Splat, expected_floor_y: float = 0.0) -> StudioFraming:
        """Return the framing of `splat`, which has no background.

        A splat that ends well above `expected_floor_y` is cropped. Any other stands on its lowest
        Gaussians.
        """
        points = select_solid_positions(splat)
        if not len(points):
            raise TryOnError("There is nothing to render: the splat holds no Gaussians.")
        top_y, bottom_y = _compute_bounds(points[:, 1]).tolist()
        bottom_y = max(bottom_y, top_y + _MIN_HEIGHT)
        is_cropped = expected_floor_y - bottom_y > _MAX_FLOOR_GAP * (expected_floor_y - top_y)
        is_cropped &= expected_floor_y > bottom_y
        band_height = _END_BAND * (bottom_y - top_y)
        bands = [points[:, 1] <= top_y + band_height, points[:, 1] >= bottom_y - band_height]
        axis = np.mean([_compute_bounds(points[band]) for band in bands if band.any()], (0, 1))
        max_radius = _compute_bounds(np.linalg.norm((points - axis)[:, ::2], axis=1))[1]
        return StudioFraming(
            float(axis[0]),
            float(axis[2]),
            top_y,
            expected_floor_y if is_cropped else bottom_y - _SOLE_DEPTH * (bottom_y - top_y),
            max(float(max_radius), _MIN_RADIUS * (bottom_y - top_y)),
            bottom_y if is_cropped else None,
        )

    @property
    def height(self) -> float:
        return self.floor_y - self.top_y

    def create_camera(self, yaw: float, width: int, height: int) -> Camera:
        """Return a level camera at `yaw` degrees. Its intrinsics are the same for every yaw.

        The principal point is shifted instead of tilting the camera, so verticals stay parallel.
        """
        distance = _CAMERA_DISTANCE * max(self.height, 2 * self.radius)
        eye_y = self.floor_y - _CAMERA_HEIGHT * self.height
        # The image's extent, in normalized image coordinates.
        top = (self.top_y - _HEADROOM * self.height - eye_y) / distance
        half_width = self.radius / np.sqrt(distance**2 - self.radius**2)
        half_width += _MARGIN * self.height / distance
        if self.crop_y is None:
            bottom = (self.floor_y + _MARGIN * self.height - eye_y) / (distance - self.radius)
        else:
            drop = self.crop_y - _CROP_INSET * self.height - eye_y
            bottom = drop / (distance + np.copysign(self.radius, drop))
        focal_length = min(height / (bottom - top), width / (2 * half_width))
        spare_height = height - focal_length * (bottom - top)
        top_margin = spare_height / 2 if self.crop_y is None else spare_height
        target = np.array([self.axis_x, eye_y, self.axis_z])
        eye = target + distance * compute_orbit_direction(yaw, 0)
        camera = Camera.from_look_at(target, eye, width, height, focal_length)
        return replace(camera, cy=top_margin - focal_length * top)


def select_solid_positions(splat: Splat) -> np.ndarray:
    """Return the positions (N, 3) of the Gaussians that are not haze, or of all if none is."""
    positions = splat.positions.cpu().numpy()
    is_solid = splat.opacities.cpu().numpy() > _MIN_SOLID_OPACITY
    return positions[is_solid] if is_solid.any() else positions


def _compute_bounds(values: np.ndarray) -> np.ndarray:
    """Return the minimum and maximum (2, ...) of `values` along axis 0, without outliers."""
    rank = min(_OUTLIER_COUNT, int(_MAX_OUTLIER_FRACTION * len(values)))
    return np.sort(values, axis=0)[[rank, -1 - rank]]
