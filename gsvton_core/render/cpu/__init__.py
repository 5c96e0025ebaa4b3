"""The CPU backend: Numba kernels wrapped in torch autograd functions."""

from .autograd import compute_colours, rasterize_splat

__all__ = ["compute_colours", "rasterize_splat"]
