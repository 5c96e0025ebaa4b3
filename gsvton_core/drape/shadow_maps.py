"""Orthographic shadow maps of triangle meshes, one per light direction."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..render.cpu.jit import compile_inline, compile_kernel, run_jobs, run_row_kernel
from ..scene.similarity import normalize_vectors

# Lengths in kernels are in texels, along the depth axis too.
_TEXEL_SIZE = 0.005  # metres; a quarter of a fold's width
_BORDER_TEXELS = 2  # empty, around each map
_EMPTY_DEPTH = np.float32(-1e6)  # depth increases towards the light
# An occluder casts no shadow below the first height over the receiver's tangent plane, and a full
# one above the second. The first covers the error of facets against their smooth normals.
_MIN_OCCLUDER_HEIGHT, _FULL_OCCLUDER_HEIGHT = 0.001 / _TEXEL_SIZE, 0.004 / _TEXEL_SIZE
_MIN_TRIANGLE_AREA = 1e-6  # twice the projected area, in texels; a smaller triangle is edge-on
_BASIS_HINT = np.array([0.0, 1.0, 1e-3])  # aligns a map's rows with a standing person


@dataclass(frozen=True, eq=False)
class ShadowMaps:
    """For each direction, the depth of the occluder that is nearest to the light."""

    transforms: np.ndarray  # (D, 3, 4) float32, from metres to (column, row, depth)
    sizes: np.ndarray  # (D, 2), width and height
    offsets: np.ndarray  # (D + 1,), the start of each map in `depths`
    depths: np.ndarray  # float32, every map in row-major order

    @staticmethod
    def create_empty(directions: np.ndarray, points: np.ndarray) -> ShadowMaps:
        """Return maps that contain `points` (N, 3), for unit `directions` (D, 3) to the lights."""
        column_axes = normalize_vectors(np.cross(_BASIS_HINT, directions))
        axes = np.stack([column_axes, np.cross(directions, column_axes), directions], axis=1)
        axes = (axes / _TEXEL_SIZE).astype(np.float32)
        coordinates = axes.reshape(-1, 3) @ points.T.astype(np.float32)
        lower = coordinates.min(1).reshape(-1, 3) - _BORDER_TEXELS
        upper = coordinates.max(1).reshape(-1, 3) + _BORDER_TEXELS
        sizes = np.ceil(upper - lower)[:, :2].astype(np.int64)
        offsets = np.concatenate([[0], np.cumsum(sizes.prod(1))])
        transforms = np.concatenate([axes, -lower[..., None]], axis=2)
        return ShadowMaps(transforms, sizes, offsets, np.full(offsets[-1], _EMPTY_DEPTH))

    def add_mesh(self, vertices: np.ndarray, faces: np.ndarray, is_closed: bool) -> ShadowMaps:
        """Return the maps with a mesh, whose `faces` are anticlockwise from outside.

        If `is_closed`, only the faces that are turned away from a light occlude it. A point that
        is slightly inside the mesh is then lit as if it were on the surface.
        """
        depths = self.depths.copy()
        vertices = np.ascontiguousarray(vertices, np.float32)
        faces = np.ascontiguousarray(faces, np.uint32)

        def rasterize_map(index: int) -> None:
            depth_map = depths[self.offsets[index] : self.offsets[index + 1]]
            depth_map = depth_map.reshape(self.sizes[index, ::-1])
            _rasterize_mesh(vertices, faces, is_closed, self.transforms[index], depth_map)

        run_jobs(rasterize_map, range(len(self.sizes)))
        return replace(self, depths=depths)

    def compute_irradiance(
        self, points: np.ndarray, normals: np.ndarray, weights: np.ndarray, shadow_level: float
    ) -> np.ndarray:
        """Return the irradiance (P,) at `points` (P, 3) with unit `normals` (P, 3).

        `weights` (D,) is each light's irradiance at normal incidence. An occluded light
        contributes the fraction `shadow_level` of it.
        """
        irradiance = np.zeros(len(points), np.float32)
        arrays = (np.ascontiguousarray(array, np.float32) for array in (points, normals, weights))
        maps = self.transforms, self.sizes, self.offsets, self.depths
        run_row_kernel(_gather_light, len(points), *arrays, shadow_level, *maps, irradiance)
        return irradiance


@compile_inline
def _project_vector(
    transform: np.ndarray, vectors: np.ndarray, index: int
) -> tuple[float, float, float]:
    """Return row `index` of `vectors` under the linear part of `transform` (3, 4)."""
    x, y, z = vectors[index, 0], vectors[index, 1], vectors[index, 2]
    return (
        transform[0, 0] * x + transform[0, 1] * y + transform[0, 2] * z,
        transform[1, 0] * x + transform[1, 1] * y + transform[1, 2] * z,
        transform[2, 0] * x + transform[2, 1] * y + transform[2, 2] * z,
    )


@compile_kernel
def _rasterize_mesh(
    vertices: np.ndarray,
    faces: np.ndarray,
    is_closed: bool,
    transform: np.ndarray,
    depth_map: np.ndarray,
) -> None:
    """Raise `depth_map` (H, W), whose texel centres are at integers, to the depth of the mesh."""
    height, width = depth_map.shape
    projected = np.empty_like(vertices)
    for index in range(len(vertices)):
        coordinates = _project_vector(transform, vertices, index)
        for axis in range(3):
            projected[index, axis] = coordinates[axis] + transform[axis, 3]
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, bx, by = projected[a, 0], projected[a, 1], projected[b, 0], projected[b, 1]
        cx, cy = projected[c, 0], projected[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if (-area if is_closed else abs(area)) < _MIN_TRIANGLE_AREA:
            continue
        left, right = max(int(min(ax, bx, cx)) + 1, 0), min(int(max(ax, bx, cx)) + 1, width)
        top, bottom = max(int(min(ay, by, cy)) + 1, 0), min(int(max(ay, by, cy)) + 1, height)
        depth = projected[a, 2]
        b_depth, c_depth = projected[b, 2] - depth, projected[c, 2] - depth
        for row in range(top, bottom):
            y = np.float32(row) - ay
            for column in range(left, right):
                x = np.float32(column) - ax
                b_weight = (x * (cy - ay) - y * (cx - ax)) / area
                c_weight = (y * (bx - ax) - x * (by - ay)) / area
                is_inside = (b_weight >= 0) & (c_weight >= 0) & (b_weight + c_weight <= 1)
                texel_depth = depth + b_weight * b_depth + c_weight * c_depth
                depth_map[row, column] = max(
                    depth_map[row, column], texel_depth if is_inside else _EMPTY_DEPTH
                )


@compile_kernel
def _gather_light(
    start: int,
    stop: int,
    points: np.ndarray,
    normals: np.ndarray,
    weights: np.ndarray,
    shadow_level: float,
    transforms: np.ndarray,
    sizes: np.ndarray,
    offsets: np.ndarray,
    depths: np.ndarray,
    irradiance: np.ndarray,
) -> None:
    """Add every light to rows `start` to `stop` of `irradiance`, with bilinear shadow filtering."""
    for light in range(len(weights)):
        transform, width, height = transforms[light], sizes[light, 0], sizes[light, 1]
        for index in range(start, stop):
            normal_x, normal_y, cosine = _project_vector(transform, normals, index)
            if cosine <= 0:
                continue
            x, y, depth = _project_vector(transform, points, index)
            x, y, depth = x + transform[0, 3], y + transform[1, 3], depth + transform[2, 3]
            occlusion = 0.0
            if 0 <= x < width - 1 and 0 <= y < height - 1:
                for tap in range(4):
                    column, row = int(x) + tap % 2, int(y) + tap // 2
                    occluder_height = _TEXEL_SIZE * (
                        (column - x) * normal_x
                        + (row - y) * normal_y
                        + (depths[offsets[light] + row * width + column] - depth) * cosine
                    )
                    coverage = (occluder_height - _MIN_OCCLUDER_HEIGHT) / (
                        _FULL_OCCLUDER_HEIGHT - _MIN_OCCLUDER_HEIGHT
                    )
                    tap_weight = (1 - abs(column - x)) * (1 - abs(row - y))
                    occlusion += tap_weight * min(max(coverage, 0.0), 1.0)
            visibility = 1 - (1 - shadow_level) * occlusion
            irradiance[index] += weights[light] * _TEXEL_SIZE * cosine * visibility
