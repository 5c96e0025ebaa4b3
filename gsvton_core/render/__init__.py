"""One differentiable renderer: Numba kernels for CPU tensors, gsplat for CUDA tensors."""

from .device import get_render_device
from .renderer import (
    Rendering,
    compute_colours,
    render_depth,
    render_image,
    render_sequence,
    render_splat,
)

__all__ = [
    "Rendering",
    "compute_colours",
    "get_render_device",
    "render_depth",
    "render_image",
    "render_sequence",
    "render_splat",
]
