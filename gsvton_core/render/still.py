"""Renders one anti-aliased image of a splat, with a shadow, on a colour or on transparency."""

import numpy as np
import torch
from torch.nn import functional

from ..imaging.resample import to_uint8
from ..scene.camera import Camera
from ..scene.splat import Splat
from .renderer import Colour, render_splat

# Samples along the longer side. A sample is then 0.5 mm on an adult, and a Gaussian is wider.
_MAX_SAMPLED_SIDE = 4096
_MAX_SUPERSAMPLING = 4  # samples per pixel, along each axis
_GAUSSIAN_EXTENT = 3.0  # standard deviations, beyond which a Gaussian is haze
_FILTER_RADIUS = 2  # pixels; covers the renderer's blur and the downsampling filter
# A fitted surface transmits a little light, and has haze around it. These alphas become 0 and 1.
_HAZE_ALPHA, _OPAQUE_ALPHA = 0.06, 0.9
_MIN_ALPHA = 1e-6  # lower bound of a divisor
_BLEED_SIZE = 8  # pixels; transparent pixels this near the outline take its colour


@torch.no_grad()
def render_premultiplied(splat: Splat, camera: Camera) -> torch.Tensor:
    """Return supersampled, premultiplied RGBA (4, H, W) of `splat`, from 0 to 1, on the CPU."""
    factor = min(max(_MAX_SAMPLED_SIDE / max(camera.width, camera.height), 1), _MAX_SUPERSAMPLING)
    left, top, right, bottom = _compute_pixel_bounds(splat, camera)
    layer = torch.zeros(4, camera.height, camera.width)
    layer[:, top:bottom, left:right] = _render_supersampled(
        splat, camera.crop(left, top, right, bottom), factor
    )
    return layer


def _compute_pixel_bounds(splat: Splat, camera: Camera) -> list[int]:
    """Return the left, top, right and bottom of the pixels that `splat` can affect."""
    margin = _GAUSSIAN_EXTENT * float(splat.scales.max())
    bounds = camera.compute_bounding_box(splat.positions.cpu().numpy(), margin)
    padded = np.reshape(bounds, (2, 2)) + np.array([[-_FILTER_RADIUS], [_FILTER_RADIUS]])
    return padded.clip(0, (camera.width, camera.height)).ravel().tolist()


def _render_supersampled(splat: Splat, camera: Camera, factor: float) -> torch.Tensor:
    sampled_camera = camera.resize(round(factor * camera.width), round(factor * camera.height))
    rendering = render_splat(splat, sampled_camera)
    layer = torch.cat([rendering.image, rendering.alpha[..., None]], dim=2).permute(2, 0, 1)
    colour, alpha = layer[:3], layer[3]
    colour.div_(alpha.clamp_min(_MIN_ALPHA)).clamp_(0, 1)
    colour.mul_(alpha.sub_(_HAZE_ALPHA).div_(_OPAQUE_ALPHA - _HAZE_ALPHA).clamp_(0, 1))
    if factor > 1:
        size = camera.height, camera.width
        layer = functional.interpolate(layer[None], size, mode="bilinear", antialias=True)[0]
    return layer.cpu()


def compose_still(
    layer: torch.Tensor, shadow_alpha: np.ndarray | None, background: Colour | None
) -> np.ndarray:
    """Return uint8 RGB of `layer` over black `shadow_alpha` (H, W) over `background`.

    `layer` is the result of `render_premultiplied`, and is overwritten. If `background` is None,
    the result is RGBA with straight alpha.
    """
    colour, alpha = layer[:3], layer[3]
    if shadow_alpha is not None:
        alpha.addcmul_(1 - alpha, torch.from_numpy(shadow_alpha))
    if background is None:
        _unpremultiply_layer(layer)
    else:
        colour.addcmul_(1 - alpha, torch.tensor(background)[:, None, None])
    return np.dstack([to_uint8(plane.numpy()) for plane in (colour if background else layer)])


def _unpremultiply_layer(layer: torch.Tensor) -> None:
    """Convert `layer` to straight alpha in place, and extend its colours beyond the outline.

    Software that resamples straight RGBA would otherwise mix black into the outline.
    """
    alpha = layer[3]
    coarse = functional.avg_pool2d(layer[None], _BLEED_SIZE, ceil_mode=True)
    coarse = functional.avg_pool2d(coarse, 3, stride=1, padding=1)
    coarse_colour = coarse[:, :3] / coarse[:, 3:].clamp_min(_MIN_ALPHA)
    is_empty, divisor = alpha < _MIN_ALPHA, alpha.clamp_min(_MIN_ALPHA)
    for plane, coarse_plane in zip(layer, coarse_colour.split(1, dim=1), strict=False):
        extended = functional.interpolate(coarse_plane, alpha.shape)[0, 0]
        plane.copy_(torch.where(is_empty, extended, plane / divisor))
