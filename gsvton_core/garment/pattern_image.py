"""Samples a cut-out in the coordinates of its fitted pattern."""

from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image, ImageDraw

from ..imaging.resample import downscale_image, sample_image
from ..segmentation.cutout import Cutout
from .pattern_fit import Placement

_MAX_UNFILTERED_RATIO = 1.4  # source pixels per sample; above it, bilinear sampling aliases


@dataclass(frozen=True, eq=False)
class PatternImage:
    cutout: Cutout
    placement: Placement
    # The downscaled copies of the cut-out's image that have been sampled, by their longer side.
    _images_by_side: dict[int, np.ndarray] = field(default_factory=dict, repr=False)

    def sample(self, points: np.ndarray, pixels_per_cm: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the colours at complex `points` (H, W), and which are inside the cloth.

        `pixels_per_cm` is the density of `points`.
        """
        image, mask = self.cutout.image, self.cutout.interior_mask
        pixels = self.placement.to_pixels(points)
        if (ratio := self.placement.pixels_per_cm / pixels_per_cm) > _MAX_UNFILTERED_RATIO:
            side = round(max(mask.shape) / ratio)
            if side not in self._images_by_side:
                self._images_by_side[side] = downscale_image(image, side)
            image = self._images_by_side[side]
        y_scale, x_scale = np.divide(image.shape[:2], mask.shape).tolist()
        colours = sample_image(image, pixels.real * x_scale, pixels.imag * y_scale)
        return colours, _look_up_mask(mask, pixels)

    def sample_mask(self, points: np.ndarray) -> np.ndarray:
        """Return which of the complex `points` are on the cloth, including its outline."""
        return _look_up_mask(self.cutout.mask, self.placement.to_pixels(points))

    def exclude_polygons(self, *polygons: np.ndarray) -> "PatternImage":
        """Return a copy whose cloth lacks `polygons`, each (V,) complex points of the pattern."""
        mask = Image.fromarray(self.cutout.mask)
        for polygon in polygons:
            pixels = self.placement.to_pixels(polygon)
            ImageDraw.Draw(mask).polygon(list(zip(pixels.real, pixels.imag, strict=True)), 0)
        return replace(self, cutout=Cutout(self.cutout.image, np.asarray(mask)))


def _look_up_mask(mask: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    rows, columns = (
        (coords + 1).clip(0, side + 1).astype(np.int32)
        for coords, side in zip((pixels.imag, pixels.real), mask.shape, strict=True)
    )
    return np.pad(mask, 1)[rows, columns]
