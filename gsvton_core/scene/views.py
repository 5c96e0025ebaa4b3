"""Posed photos, and content digests."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from .camera import Camera
from .similarity import Similarity

MIN_VISIBLE_ALPHA = 128  # 8-bit level; a more transparent pixel is masked


class Photo(Protocol):
    """A source of pixels that can be read at any resolution."""

    @property
    def digest(self) -> str:
        """A hash of the image content."""

    def read(self, width: int, height: int) -> np.ndarray:
        """Return the undistorted image as uint8 RGBA (`height`, `width`, 4)."""


@dataclass(frozen=True, eq=False)
class View:
    """One photo and its camera."""

    name: str
    camera: Camera
    photo: Photo

    def read_image(self, longest_side: float) -> tuple[Camera, np.ndarray]:
        """Return the scaled camera and uint8 RGBA image, with no side over `longest_side`."""
        camera = self.camera.limit_resolution(longest_side)
        return camera, self.photo.read(camera.width, camera.height)

    def read_crop(
        self, points: np.ndarray, margin: float, longest_side: int
    ) -> tuple[Camera, np.ndarray]:
        """Return the camera and uint8 RGBA image cropped to `points` (N, 3).

        `margin` is in world units. The crop is downscaled to about `longest_side` pixels if larger.
        """
        left, top, right, bottom = self.camera.compute_bounding_box(points, margin)
        full_side = max(self.camera.width, self.camera.height)
        camera, image = self.read_image(full_side * longest_side / max(right - left, bottom - top))
        left, top, right, bottom = camera.compute_bounding_box(points, margin)
        return camera.crop(left, top, right, bottom), image[top:bottom, left:right]


@dataclass(frozen=True, eq=False)
class Views:
    """The posed photos of one capture."""

    name: str
    views: tuple[View, ...]
    sparse_points: np.ndarray  # (M, 3), often empty
    origin_digest: str = ""  # of the video, photos or splat that the views were computed from

    def __post_init__(self) -> None:
        if not self.views or self.sparse_points.shape[1:] != (3,):
            raise ValueError("Views needs at least one view, and sparse points shaped (M, 3).")

    def __len__(self) -> int:
        return len(self.views)

    def __iter__(self) -> Iterator[View]:
        return iter(self.views)

    @property
    def digest(self) -> str:
        """A hash of the cameras, photos and sparse points."""
        parts = [
            part for view in self for part in (view.camera.parameter_vector, view.photo.digest)
        ]
        return compute_digest(*parts, self.sparse_points)

    @property
    def source_digest(self) -> str:
        """A hash that identifies the capture, and is independent of its solved cameras."""
        return self.origin_digest or compute_digest(*(view.photo.digest for view in self))

    def sample_evenly(self, count: int) -> list[View]:
        """Return at most `count` views at evenly spaced indices."""
        indices = np.linspace(0, len(self), min(count, len(self)), endpoint=False).astype(int)
        return [self.views[index] for index in indices]

    def apply_transform(self, transform: Similarity) -> Views:
        """Return the views with `transform` applied to the cameras and sparse points."""
        views = tuple(replace(view, camera=view.camera.apply_transform(transform)) for view in self)
        return replace(
            self, views=views, sparse_points=transform.transform_points(self.sparse_points)
        )


def compute_digest(*parts: object) -> str:
    """Return a 32-digit hexadecimal SHA-256 prefix of `parts`.

    Arrays are hashed by dtype, shape and bytes, and other values by `repr`.
    """
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).ravel().view(np.uint8).data)
        else:
            digest.update(repr(part).encode() + b"\0")
    return digest.hexdigest()[:32]
