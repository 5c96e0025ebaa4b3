"""The anchors of a necklace or of earrings in a portrait, and the masks round them."""

from dataclasses import dataclass

import numpy as np

from ..imaging.oriented_crop import Box, OrientedCrop
from .ear_segmentation import EarSegmentation
from .head import Head


@dataclass(frozen=True, eq=False)
class PortraitMasks:
    """Soft masks (S, S), from 0 to 1, of a square crop round the head."""

    crop: OrientedCrop
    skin: np.ndarray  # the face, the ears and the neck, and perhaps some of the chest
    hair: np.ndarray
    person: np.ndarray  # with the hair and the clothes

    def warp_to_photo(self, box: Box) -> np.ndarray:
        """Return the skin, hair and person masks (3, H, W) at the photo's pixels in `box`."""
        masks = self.crop.warp_to_source(np.dstack([self.skin, self.hair, self.person]), box)
        return np.moveaxis(masks, -1, 0)


@dataclass(frozen=True, eq=False)
class Portrait:
    """Where jewellery is attached in a photo.

    The points of a necklace are the two sides of the neck's base, the image's left first, and then
    a point on the chest's centre line. The points of earrings are the visible lobes.
    """

    kind: str  # "necklace" or "earrings"
    points: np.ndarray  # (N, 2), pixel coordinates
    pixels_per_mm: float
    head: Head | None  # None if the points were given and no face was found
    masks: PortraitMasks | None  # None without a head
    ears: tuple[EarSegmentation, ...] = ()  # both sides, for earrings on a head

    def format_summary(self) -> str:
        """Return the points, in the syntax of the `points` setting, and the photo's scale."""
        points = " ".join(f"{x:.0f},{y:.0f}" for x, y in self.points)
        return f"{self.kind.capitalize()} at {points}; {self.pixels_per_mm:.2f} pixels per mm."
