"""Wraps the Numba kernels in torch autograd functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...scene.camera import Camera
from ...scene.splat import Splat
from .compositing import (
    CHANNELS_PER_PASS,
    PARTIAL_GRADIENT_SIZE,
    blend_tiles,
    blend_tiles_backward,
    sum_partial_gradients,
)
from .jit import run_jobs, run_row_kernel
from .projection import FOOTPRINT_SIZE, project_gaussians, project_gaussians_backward
from .shading import shade_gaussians, shade_gaussians_backward
from .tiles import TileLists, sort_into_tiles


def _to_arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _allocate_gradients(*arrays: np.ndarray) -> list[np.ndarray]:
    return [np.zeros(array.shape, np.float32) for array in arrays]


class _Shade(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, camera: Camera, positions: Tensor, harmonics: Tensor) -> Tensor:
        ctx.camera_position = tuple(map(float, camera.position))
        rgb = torch.from_numpy(np.empty((len(positions), 3), np.float32))
        run_row_kernel(
            shade_gaussians,
            len(positions),
            ctx.camera_position,
            *_to_arrays(positions, harmonics, rgb),
        )
        ctx.save_for_backward(positions, harmonics, rgb)
        return rgb

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs = _to_arrays(*ctx.saved_tensors, *output_gradients)
        gradients = _allocate_gradients(*inputs[:2])
        run_row_kernel(
            shade_gaussians_backward, len(inputs[0]), ctx.camera_position, *inputs, *gradients
        )
        return None, *map(torch.from_numpy, gradients)


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, camera: Camera, *gaussians: Tensor) -> tuple[Tensor, Tensor]:
        ctx.camera, gaussian_count = tuple(camera.parameter_vector.tolist()), len(gaussians[0])
        footprints = torch.from_numpy(np.empty((gaussian_count, FOOTPRINT_SIZE), np.float32))
        depths = torch.from_numpy(np.empty(gaussian_count, np.float32))
        run_row_kernel(
            project_gaussians,
            gaussian_count,
            ctx.camera,
            *_to_arrays(*gaussians, footprints, depths),
        )
        ctx.save_for_backward(*gaussians, footprints)
        ctx.mark_non_differentiable(depths)
        ctx.set_materialize_grads(False)
        return footprints, depths

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs = _to_arrays(*ctx.saved_tensors, output_gradients[0])
        gradients = _allocate_gradients(*inputs[:4])
        run_row_kernel(project_gaussians_backward, len(inputs[0]), ctx.camera, *inputs, *gradients)
        return None, *map(torch.from_numpy, gradients)


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        footprints: Tensor,
        values: Tensor,
        tile_lists: TileLists,
        image_shape: tuple[int, int],
        background: Sequence[float],
        median_indices: np.ndarray,
    ) -> tuple[Tensor, Tensor]:
        image = torch.from_numpy(np.empty((*image_shape, len(background)), np.float32))
        alpha = torch.from_numpy(np.empty(image_shape, np.float32))
        inputs = *_to_arrays(footprints, values), np.array(background, np.float32)
        outputs = *_to_arrays(image, alpha), median_indices
        run_jobs(
            lambda tiles: blend_tiles(tiles, tile_lists.keys, tile_lists.starts, *inputs, *outputs),
            tile_lists.batches,
        )
        ctx.tile_lists = tile_lists
        ctx.save_for_backward(footprints, values, image, alpha)
        return image, alpha

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        keys, starts = ctx.tile_lists.keys, ctx.tile_lists.starts
        inputs = _to_arrays(*ctx.saved_tensors, *output_gradients)
        partial_gradients = (
            np.empty((len(keys), PARTIAL_GRADIENT_SIZE), np.float32),
            np.zeros(len(keys), bool),
        )
        run_jobs(
            lambda tiles: blend_tiles_backward(tiles, keys, starts, *inputs, *partial_gradients),
            ctx.tile_lists.batches,
        )
        gradients = _allocate_gradients(*inputs[:2])
        sum_partial_gradients(keys, *partial_gradients, *gradients)
        return *map(torch.from_numpy, gradients), None, None, None, None


def compute_colours(splat: Splat, camera: Camera) -> Tensor:
    """Return the non-negative RGB colours (N, 3) of `splat` as viewed from `camera`."""
    rgb: Tensor = _Shade.apply(camera, splat.positions, splat.harmonics)
    return rgb


def compute_footprints(splat: Splat, camera: Camera) -> tuple[Tensor, Tensor]:
    """Return the footprints (N, 8) and depths (N,) of `splat` projected by `camera`.

    The footprint columns are defined in projection.py.
    """
    footprints, depths = _Project.apply(
        camera, splat.positions, splat.scales, splat.wxyz, splat.opacities
    )
    return footprints, depths


def rasterize_splat(
    splat: Splat, camera: Camera, values: Tensor, background: Sequence[float], find_median: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the composited `values` (H, W, C), alpha (H, W) and the median indices.

    The int64 indices (H, W) are those of the Gaussian at which alpha reaches 0.5, or else -1. They
    have shape (0, 0) unless `find_median` is set.
    """
    footprints, depths = compute_footprints(splat, camera)
    tile_lists = sort_into_tiles(
        footprints.detach().numpy(), depths.numpy(), camera.width, camera.height
    )
    image_shape = camera.height, camera.width
    median_indices = np.full(image_shape if find_median else (0, 0), -1, np.int64)
    if len(background) <= CHANNELS_PER_PASS:
        image, alpha = _Blend.apply(
            footprints, values, tile_lists, image_shape, background, median_indices
        )
        return image, alpha, torch.from_numpy(median_indices)
    channel_slices = [
        slice(start, start + CHANNELS_PER_PASS)
        for start in range(0, len(background), CHANNELS_PER_PASS)
    ]
    passes = [
        _Blend.apply(
            footprints,
            values[:, channels],
            tile_lists,
            image_shape,
            background[channels],
            median_indices,
        )
        for channels in channel_slices
    ]
    return (
        torch.cat([image for image, _ in passes], dim=2),
        passes[0][1],
        torch.from_numpy(median_indices),
    )
