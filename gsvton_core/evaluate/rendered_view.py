"""A rendered view of a subject, with its depth map and garment mask."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ..imaging.resample import make_pixel_grid
from ..render import compute_colours, render_splat
from ..scene.camera import Camera
from ..scene.subject import CATEGORY_LABELS, Subject

_MIN_GARMENT_COVERAGE = 0.9  # of a pixel; excludes mixed pixels at the edge of the garment


@dataclass(frozen=True, eq=False)
class RenderedView:
    camera: Camera
    image: np.ndarray  # (H, W, 3), 0 to 1, over a white background
    depth: np.ndarray  # (H, W), median depth in metres; 0 where empty
    is_garment: np.ndarray  # (H, W), boolean

    @staticmethod
    def from_subject(
        subject: Subject, category: str, camera: Camera, device: torch.device
    ) -> RenderedView:
        """Render `subject` on `device`, and return the view with the mask of `category`."""
        splat = subject.splat.to(device)
        gaussian_mask = torch.from_numpy(np.isin(subject.labels, CATEGORY_LABELS[category]))
        values = torch.column_stack([compute_colours(splat, camera), gaussian_mask.to(device)])
        rendering = render_splat(splat, camera, values=values, median_depth=True)
        assert rendering.median_depth is not None
        arrays = (
            (rendering.image[..., :3] + (1 - rendering.alpha[..., None])).clamp(0, 1),
            rendering.median_depth,
            rendering.image[..., 3] > _MIN_GARMENT_COVERAGE,
        )
        return RenderedView(camera, *(array.cpu().numpy() for array in arrays))

    @cached_property
    def points(self) -> np.ndarray:
        """The world position of each pixel, (H, W, 3)."""
        pixel_coords = make_pixel_grid(self.depth.shape).reshape(-1, 2)
        return self.camera.unproject(pixel_coords, self.depth.ravel()).reshape(*self.depth.shape, 3)
