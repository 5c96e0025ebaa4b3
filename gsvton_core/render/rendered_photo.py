"""A `Photo` implementation that renders a splat on demand."""

from dataclasses import dataclass

import numpy as np

from ..imaging.resample import to_uint8
from ..scene.camera import Camera
from ..scene.splat import Splat
from .renderer import render_splat


@dataclass(frozen=True, eq=False)
class RenderedPhoto:
    splat: Splat
    camera: Camera
    background_level: float = 0.5  # grey level, 0 to 1

    @property
    def digest(self) -> str:
        return self.splat.digest

    def read(self, width: int, height: int) -> np.ndarray:
        """Return the render of `splat` as opaque uint8 RGBA (`height`, `width`, 4)."""
        camera, level = self.camera.resize(width, height), self.background_level
        image = render_splat(self.splat, camera, background=(level, level, level)).image
        return to_uint8(np.dstack([image.numpy(), np.ones((height, width))]))
