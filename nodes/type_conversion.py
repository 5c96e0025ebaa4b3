"""Conversions between the host's types and the core's."""

from collections.abc import Sequence

import numpy as np
import torch
from comfy_api.latest import Types

from ..gsvton_core.errors import TryOnError
from ..gsvton_core.imaging.resample import to_uint8
from ..gsvton_core.scene.splat import Splat


def to_host_splat(splat: Splat) -> Types.SPLAT:
    return Types.SPLAT(
        splat.positions[None],
        splat.scales[None],
        splat.wxyz[None],
        splat.opacities[None, :, None],
        splat.harmonics[None],
    )


def from_host_splats(batch: Types.SPLAT) -> list[Splat]:
    """Return each splat of `batch` as float32 on the CPU, without its padding rows."""
    tensors = batch.positions, batch.scales, batch.rotations, batch.opacities[..., 0], batch.sh
    batch_size, padded_count = batch.positions.shape[:2]
    counts = [padded_count] * batch_size if batch.counts is None else batch.counts.tolist()
    return [
        Splat(*(tensor[index, :count].detach().to("cpu", torch.float32) for tensor in tensors))
        for index, count in enumerate(counts)
    ]


def from_host_splat(batch: Types.SPLAT) -> Splat:
    splats = from_host_splats(batch)
    if len(splats) != 1:
        raise TryOnError(f"This node takes one splat, not a batch of {len(splats)}.")
    return splats[0]


def to_host_images(images: Sequence[np.ndarray]) -> torch.Tensor:
    """Return an (N, H, W, 3) float32 tensor in 0 to 1 from uint8 `images` of equal size."""
    return torch.from_numpy(np.stack([image[..., :3] for image in images], dtype=np.float32)).div_(
        255
    )


def from_host_image(images: torch.Tensor, name: str) -> np.ndarray:
    """Return the only image in `images` as (H, W, C) uint8. Errors name the input `name`."""
    if len(images) != 1:
        raise TryOnError(f"'{name}' takes one image, not a batch of {len(images)}.")
    return to_uint8(images[0].float().cpu().numpy())


def from_host_images(images: torch.Tensor) -> np.ndarray:
    """Return the batch `images` as (N, H, W, 3) uint8 RGB."""
    return np.stack([to_uint8(image[..., :3].float().cpu().numpy()) for image in images])


def to_host_masks(masks: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(masks).float()


def from_optional_host_mask(masks: torch.Tensor | None) -> np.ndarray | None:
    """Return the first of `masks` as (H, W) float32, or None if `masks` is None or all zero.

    Load Image outputs an all-zero mask for an image that has no alpha channel.
    """
    return from_host_masks(masks)[0] if masks is not None and masks.any() else None


def from_host_masks(masks: torch.Tensor) -> list[np.ndarray]:
    return list(masks.reshape(-1, *masks.shape[-2:]).float().cpu().numpy())
