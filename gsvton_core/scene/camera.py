"""The pinhole camera model: projection, unprojection, resizing and cropping."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .similarity import Similarity, is_rotation, normalize_vectors

DOWN_AXIS = np.array([0.0, 1.0, 0.0])  # in the upright frame

_MIN_DEPTH = 1e-6  # world units; keeps the perspective division finite


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole camera with intrinsics in pixels.

    `rotation @ p + translation` maps a world point p to camera axes: x right, y down, z forward.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    rotation: np.ndarray
    translation: np.ndarray

    def __post_init__(self) -> None:
        if not np.isfinite(self.parameter_vector).all():
            raise ValueError("a camera has a parameter that is not finite")
        if min(self.width, self.height, self.fx, self.fy) <= 0:
            raise ValueError("a camera's size and focal length must be positive")
        if not is_rotation(self.rotation):
            raise ValueError("a camera's pose is mirrored or skewed")

    @staticmethod
    def from_look_at(
        target: np.ndarray, eye: np.ndarray, width: int, height: int, focal_length: float
    ) -> Camera:
        """Return a camera at `eye` that faces `target`, with no roll in the upright frame.

        `focal_length` is in pixels, and the principal point is the image centre.
        """
        forward = normalize_vectors(target - eye)
        right = normalize_vectors(np.cross(DOWN_AXIS, forward))
        rotation = np.stack([right, np.cross(forward, right), forward])
        return Camera(
            width,
            height,
            focal_length,
            focal_length,
            width / 2,
            height / 2,
            rotation,
            -rotation @ eye,
        )

    @property
    def parameter_vector(self) -> np.ndarray:
        """Float64 (18,): width, height, fx, fy, cx, cy, row-major rotation and translation."""
        size_and_intrinsics = [self.width, self.height, self.fx, self.fy, self.cx, self.cy]
        return np.concatenate(
            [size_and_intrinsics, self.rotation.ravel(), self.translation], dtype=np.float64
        )

    @property
    def position(self) -> np.ndarray:
        """The camera centre (3,) in world coordinates."""
        return -self.rotation.T @ self.translation

    @property
    def intrinsics(self) -> np.ndarray:
        """The (3, 3) calibration matrix, in pixels."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def world_to_camera(self) -> np.ndarray:
        """The (4, 4) extrinsic matrix."""
        return np.vstack([np.column_stack([self.rotation, self.translation]), [0, 0, 0, 1]])

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return pixel coordinates (N, 2) and depths (N,) of `points` (N, 3), as `points.dtype`."""
        matrix = (self.intrinsics @ self.world_to_camera[:3]).astype(points.dtype)
        homogeneous = matrix[:, :3] @ points.T + matrix[:, 3:]
        return (homogeneous[:2] / np.maximum(homogeneous[2], _MIN_DEPTH)).T, homogeneous[2]

    def project_to_indices(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the flat pixel index, depth and in-frustum flag of `points` (N, 3), each (N,).

        Indices are clipped to the image, so they are valid for points out of view too.
        """
        pixel_coords, depth = self.project(points)
        x, y = pixel_coords.T
        in_view = (depth > 0) & (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        rows = y.clip(0, self.height - 1).astype(np.int32)
        return rows * self.width + x.clip(0, self.width - 1).astype(np.int32), depth, in_view

    def unproject(self, pixel_coords: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Return the world points (N, 3) at `pixel_coords` (N, 2) and z `depth` (N,)."""
        normalized_coords = (pixel_coords - (self.cx, self.cy)) / (self.fx, self.fy)
        camera_points = np.column_stack([normalized_coords * depth[:, None], depth])
        return (camera_points - self.translation) @ self.rotation

    def resize(self, width: int, height: int) -> Camera:
        """Return a camera with the same field of view and resolution `width` x `height`."""
        scale_x, scale_y = width / self.width, height / self.height
        intrinsics = self.fx * scale_x, self.fy * scale_y, self.cx * scale_x, self.cy * scale_y
        return Camera(width, height, *intrinsics, self.rotation, self.translation)

    def limit_resolution(self, longest_side: float) -> Camera:
        """Return the camera downscaled, if necessary, so that no side exceeds `longest_side`."""
        scale = min(1.0, longest_side / max(self.width, self.height))
        return self.resize(max(1, round(self.width * scale)), max(1, round(self.height * scale)))

    def crop(self, left: int, top: int, right: int, bottom: int) -> Camera:
        """Return the camera of the pixel rectangle (`left`, `top`, `right`, `bottom`).

        The rectangle may extend outside the image.
        """
        return replace(
            self, width=right - left, height=bottom - top, cx=self.cx - left, cy=self.cy - top
        )

    def compute_bounding_box(self, points: np.ndarray, margin: float) -> tuple[int, int, int, int]:
        """Return the pixel bounds (left, top, right, bottom) of `points` (N, 3).

        The bounds are padded by `margin` in world units, clipped to the image, and never empty.
        """
        pixel_coords, depth = self.project(points)
        padding = (margin * self.fx / np.maximum(depth, _MIN_DEPTH))[:, None]
        size = np.array([self.width, self.height])
        min_corner = (pixel_coords - padding).min(0).clip(0, size - 1).astype(int)
        max_corner = np.ceil((pixel_coords + padding).max(0)).clip(min_corner + 1, size).astype(int)
        return int(min_corner[0]), int(min_corner[1]), int(max_corner[0]), int(max_corner[1])

    def apply_transform(self, transform: Similarity) -> Camera:
        """Return the camera that reproduces this camera's image after `transform` of the scene."""
        rotation = self.rotation @ transform.rotation.T
        return replace(
            self,
            rotation=rotation,
            translation=-rotation @ transform.transform_points(self.position),
        )
