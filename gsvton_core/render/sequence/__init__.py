"""CPU kernels that render one splat from many cameras as 8-bit frames, without gradients."""

from .frames import iter_frames

__all__ = ["iter_frames"]
