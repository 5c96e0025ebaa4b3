"""Scalar fields on a voxel grid, and uniform sampling of their zero level set."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from .similarity import normalize_vectors

_MIN_CONNECTED_OCCUPANCY = 0.1  # trilinear, 0 to 1; includes points beside a connected voxel
# Half-widths of the band around the zero level set. Both exceed 0.5, so that no gaps are left.
_VOXEL_BAND = 0.6  # voxels; selects those that the surface may intersect
_SAMPLE_BAND = 0.55  # sample spacings, along the dominant axis of the normal


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """An axis-aligned grid of cubic voxels. A field is an array of its `shape`."""

    origin: np.ndarray  # the centre of voxel (0, 0, 0)
    voxel_size: float  # edge length, in world units
    shape: tuple[int, ...]

    @staticmethod
    def from_points(points: np.ndarray, margin: float, voxel_size: float) -> VoxelGrid:
        """Return a grid that covers `points` (N, 3), padded by `margin` in world units."""
        min_corner, max_corner = points.min(0) - margin, points.max(0) + margin
        shape = tuple(int(count) + 2 for count in (max_corner - min_corner) / voxel_size)
        return VoxelGrid(min_corner.astype(np.float32), voxel_size, shape)

    def get_voxel_centres(self, voxel_mask: np.ndarray | None = None) -> np.ndarray:
        """Return the float32 centres (N, 3) of the voxels in `voxel_mask`, or all, in C order."""
        indices = np.argwhere(np.ones(self.shape, bool) if voxel_mask is None else voxel_mask)
        return self.origin + indices.astype(np.float32) * np.float32(self.voxel_size)

    def compute_occupancy(self, points: np.ndarray) -> np.ndarray:
        """Return a boolean field that is True in each voxel that contains one of `points`."""
        indices = np.rint((points - self.origin) / self.voxel_size).astype(int)
        field = np.zeros(self.shape, bool)
        field[*indices[((indices >= 0) & (indices < self.shape)).all(1)].T] = True
        return field

    def find_connected_points(
        self, points: np.ndarray, seed_mask: np.ndarray, candidate_mask: np.ndarray
    ) -> np.ndarray:
        """Return a mask (N,) of the seed and candidate `points` that are connected to a seed.

        `seed_mask` and `candidate_mask` select the seeds and candidates. Connectivity is a
        26-neighbour flood fill over the voxels that those points occupy.
        """
        is_traversable = seed_mask | candidate_mask
        field = ndimage.binary_propagation(
            self.compute_occupancy(points[seed_mask]),
            np.ones((3, 3, 3)),
            self.compute_occupancy(points[is_traversable]),
        )
        return is_traversable & (self.sample_field(field, points) > _MIN_CONNECTED_OCCUPANCY)

    def sample_field(self, field: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Interpolate `field` trilinearly at `points` (N, 3), with edge padding.

        Return float32 (N,), or (N, C) for C fields stacked along a leading axis.
        """
        normalized_coords = (points - self.origin) / (
            self.voxel_size * (np.array(self.shape) - 1)
        ) * 2 - 1
        values = torch.nn.functional.grid_sample(
            torch.from_numpy(np.asarray(field, np.float32)).reshape(1, -1, *self.shape),
            torch.from_numpy(normalized_coords[:, ::-1].astype(np.float32))[None, None, None],
            padding_mode="border",
            align_corners=True,
        )
        return values.numpy().reshape(*field.shape[:-3], len(points)).T

    def extract_surface(
        self, field: np.ndarray, subdivisions: int, voxel_mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return points (N, 3) where `field` is zero, and unit normals towards positive values.

        The points are `voxel_size / subdivisions` apart where the surface faces an axis, and up to
        1.4 times as far where it is oblique. `voxel_mask` restricts the search.
        """
        is_inside = field < 0
        is_boundary = ndimage.maximum_filter(is_inside, 3) & ~ndimage.minimum_filter(is_inside, 3)
        centres = self.get_voxel_centres(
            is_boundary if voxel_mask is None else is_boundary & voxel_mask
        )
        spacing = self.voxel_size / subdivisions
        offsets = np.indices([subdivisions] * 3).reshape(3, -1).T - (subdivisions - 1) / 2
        field_and_gradient = np.stack([field, *np.gradient(field, self.voxel_size)])

        centre_values = self.sample_field(field_and_gradient, centres)
        max_offset = _VOXEL_BAND * self.voxel_size * np.abs(centre_values[:, 1:]).sum(1)
        centres = centres[np.abs(centre_values[:, 0]) <= max_offset]
        points = (centres[:, None] + (offsets * spacing).astype(np.float32)).reshape(-1, 3)
        values = self.sample_field(field_and_gradient, points)
        # Keep one point, and occasionally two, per column along the normal's dominant axis.
        is_on_surface = np.abs(values[:, 0]) < _SAMPLE_BAND * spacing * np.abs(values[:, 1:]).max(1)
        level, gradient = values[is_on_surface, :1], values[is_on_surface, 1:]
        return points[is_on_surface] - level * gradient / (gradient * gradient).sum(
            1, keepdims=True
        ), normalize_vectors(gradient)


def find_components(points: np.ndarray, voxel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the component index (N,) of `points` (N, 3), and each component's voxel count.

    Points are connected if their voxels of `voxel_size` touch. `points` must not be empty.
    """
    indices = ((points - points.min(0)) / voxel_size).astype(int)
    occupancy = np.zeros(indices.max(0) + 1, bool)
    occupancy[*indices.T] = True
    components = ndimage.label(occupancy, np.ones((3, 3, 3)))[0]
    return components[*indices.T], np.bincount(components[occupancy])
