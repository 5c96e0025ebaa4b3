"""The CUDA backend: gsplat."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..scene.camera import Camera
from ..scene.splat import Splat
from .conventions import BLUR_VARIANCE, MAX_ALPHA, MEDIAN_TRANSMITTANCE, NEAR_PLANE

_BATCHES_PER_CALL = 2  # of 256 Gaussians per tile; bounds the memory of the median search


def compute_colours(splat: Splat, camera: Camera) -> torch.Tensor:
    """Return the non-negative RGB colours (N, 3) of `splat` as viewed from `camera`."""
    import gsplat

    directions = splat.positions - splat.positions.new_tensor(camera.position)
    rgb: torch.Tensor = gsplat.spherical_harmonics(splat.degree, directions, splat.harmonics)
    return (rgb + 0.5).clamp_min(0)


def rasterize_splat(
    splat: Splat,
    camera: Camera,
    values: torch.Tensor,
    background: Sequence[float],
    find_median: bool,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return the composited `values` (H, W, C), alpha (H, W) and the median indices.

    The indices have shape (0, 0) unless `find_median` is set.
    """
    import gsplat

    image, alpha, projection = gsplat.rasterization(
        means=splat.positions,
        quats=splat.wxyz,
        scales=splat.scales,
        opacities=splat.opacities,
        colors=values,
        viewmats=values.new_tensor(camera.world_to_camera)[None],
        Ks=values.new_tensor(camera.intrinsics)[None],
        width=camera.width,
        height=camera.height,
        near_plane=NEAR_PLANE,
        eps2d=BLUR_VARIANCE,
        packed=False,
        backgrounds=values.new_tensor(background)[None],
    )
    alpha = alpha[0, ..., 0]
    if not find_median:
        return image[0], alpha, alpha.new_empty((0, 0), dtype=torch.int64)
    return image[0], alpha, _find_median_gaussians(projection, alpha)


@torch.no_grad()
def _find_median_gaussians(projection: Mapping[str, Any], alpha: torch.Tensor) -> torch.Tensor:
    """Return the int64 index (H, W) of the Gaussian at which `alpha` reaches 0.5, or else -1.

    `projection` is the third result of `gsplat.rasterization`. gsplat has no median depth, but
    lists each pixel's Gaussians from near to far, in batches.
    """
    import gsplat

    (height, width), tile_size = alpha.shape, projection["tile_size"]
    footprints = [projection[name] for name in ("means2d", "conics", "opacities")]
    tile_lists = projection["isect_offsets"], projection["flatten_ids"]
    median_indices = alpha.new_full((height * width,), -1, dtype=torch.int64)
    # gsplat lists no Gaussian for a pixel without transmittance, which marks it as finished.
    transmittances = (1 - alpha <= MEDIAN_TRANSMITTANCE).float().flatten()
    tile_starts = tile_lists[0].flatten()
    tile_lengths = tile_starts.diff(append=tile_starts.new_tensor([len(tile_lists[1])]))
    for batch_index in range(
        0, math.ceil(int(tile_lengths.max()) / tile_size**2), _BATCHES_PER_CALL
    ):
        indices, pixels, _ = gsplat.rasterize_to_indices_in_range(
            batch_index,
            batch_index + _BATCHES_PER_CALL,
            transmittances.view(1, height, width),
            *footprints,
            width,
            height,
            tile_size,
            *tile_lists,
        )
        means, conics, opacities = (tensor[0, indices] for tensor in footprints)
        dx, dy = pixels % width + 0.5 - means[:, 0], pixels // width + 0.5 - means[:, 1]
        exponents = (conics[:, 0] * dx * dx + conics[:, 2] * dy * dy) / 2 + conics[:, 1] * dx * dy
        log_factors = torch.log1p(-(opacities * torch.exp(-exponents)).clamp_max(MAX_ALPHA))
        # The list is sorted by pixel. Float64 keeps differences of its running sum accurate.
        sums = torch.nn.functional.pad(log_factors.double().cumsum(0), (1, 0))
        starts = torch.searchsorted(pixels, pixels)
        remaining = transmittances[pixels] * torch.exp(sums[1:] - sums[starts]).float()
        is_past_median = remaining <= MEDIAN_TRANSMITTANCE
        is_first = starts == torch.arange(len(pixels), device=pixels.device)
        is_median = is_past_median & (is_first | ~is_past_median.roll(1))
        median_indices[pixels[is_median]] = indices[is_median]
        transmittances.scatter_reduce_(0, pixels, remaining * ~is_past_median, "amin")
        if not transmittances.any():
            break
    return median_indices.view(height, width)
