"""Resizing, sampling, inpainting and dtype conversion of (H, W) and (H, W, C) images."""

import numpy as np
import torch
from torch.nn import functional

# Below this scale factor, resizing as uint8 is faster than converting the full image to float.
_UINT8_RESIZE_BELOW_FACTOR = 0.5


def _to_nchw(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.atleast_3d(image).astype(np.float32)).permute(2, 0, 1)[None]


def _from_nchw(tensor: torch.Tensor, reference: np.ndarray) -> np.ndarray:
    """Return `tensor` (1, C, H, W) as an image with a channel axis only if `reference` has one."""
    return tensor[0].permute(1, 2, 0).reshape(*tensor.shape[2:], *reference.shape[2:]).numpy()


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return `image` resized to `width` x `height`, as float32 in the input's value range.

    Interpolation is bilinear, with antialiasing.
    """
    tensor = functional.interpolate(
        _to_nchw(image), (height, width), mode="bilinear", antialias=True
    )
    return _from_nchw(tensor, image)


def downscale_image(image: np.ndarray, longest_side: int) -> np.ndarray:
    """Return `image` with no side over `longest_side` pixels, as float32 of equal value range."""
    height, width = image.shape[:2]
    factor = min(1.0, longest_side / max(height, width))
    size = max(1, round(width * factor)), max(1, round(height * factor))
    if image.dtype == np.uint8 and image.ndim == 3 and factor < _UINT8_RESIZE_BELOW_FACTOR:
        tensor = torch.from_numpy(image.copy()).permute(2, 0, 1)[None]
        downscaled = functional.interpolate(tensor, size[::-1], mode="bilinear", antialias=True)
        return _from_nchw(downscaled.float(), image)
    return resize_image(image, *size)


def make_pixel_grid(shape: tuple[int, ...]) -> np.ndarray:
    """Return the (x, y) of each pixel centre for `shape` (H, W), as float64 (H, W, 2)."""
    return np.moveaxis(np.indices(shape)[::-1], 0, -1) + 0.5


def sample_image(
    image: np.ndarray, x: np.ndarray, y: np.ndarray, mode: str = "bilinear"
) -> np.ndarray:
    """Interpolate `image` at pixel coordinates `x`, `y` (half-integer centres), with edge padding.

    Return float32 values with the shape of `x`, followed by the image's channel axis, if any.
    """
    height, width = image.shape[:2]
    grid = np.stack([x * (2 / width) - 1, y * (2 / height) - 1], axis=-1, dtype=np.float32)
    values = functional.grid_sample(
        _to_nchw(image),
        torch.from_numpy(grid).reshape(1, 1, -1, 2),
        mode,
        padding_mode="border",
        align_corners=False,
    )
    return _from_nchw(values, image).reshape(*x.shape, *image.shape[2:])


def reflect_coords(
    coords: np.ndarray, low: np.ndarray | float, high: np.ndarray | float
) -> np.ndarray:
    """Return `coords` reflected into the range from `low` to `high`, widened to at least 1."""
    span = np.maximum(np.subtract(high, low), 1)
    return low + span - np.abs((coords - low) % (2 * span) - span)


def inpaint_push_pull(image: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return `image` as float32, with the pixels outside `valid_mask` (H, W) interpolated.

    Blur increases with the distance from valid pixels.
    """
    weight = _to_nchw(valid_mask)
    return _from_nchw(_fill_pyramid(_to_nchw(image) * weight, weight), image)


def _fill_pyramid(premultiplied: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Return the pyramid level `premultiplied`, filled from coarser levels where `weight` < 1."""
    if max(weight.shape[2:]) == 1:
        return premultiplied / weight.clamp_min(1e-9)
    pooled = [functional.avg_pool2d(t, 2, ceil_mode=True) for t in (premultiplied, weight)]
    gain = 1 / pooled[1].clamp_min(0.25)  # one valid pixel in a 2 x 2 block gives full weight
    coarse = _fill_pyramid(pooled[0] * gain, pooled[1] * gain)
    return premultiplied + (1 - weight) * functional.interpolate(
        coarse, weight.shape[2:], mode="bilinear"
    )


def to_uint8(image: np.ndarray) -> np.ndarray:
    """Convert the float `image` from 0 to 1 to uint8, with clipping and rounding."""
    return (image.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def to_float32(image: np.ndarray) -> np.ndarray:
    """Convert `image` from 0 to 255 to float32 from 0 to 1."""
    return image.astype(np.float32) / 255
