"""The product to try on."""

from dataclasses import dataclass

import numpy as np

from ..imaging.resample import resize_image, to_uint8
from ..segmentation.cutout import Cutout
from .landmarks import format_points
from .spec import GarmentSpec

_PRODUCT_FILL_FRACTION = 0.9  # of the image's width or height, as in a typical product photo
_CATEGORY_PHRASES = {"upper": "a top", "lower": "trousers or a skirt", "dress": "a dress"}


@dataclass(frozen=True, eq=False)
class Garment:
    spec: GarmentSpec
    caption: str = ""
    doubts: tuple[str, ...] = ()  # a message for each reason that the reading may be wrong
    is_provisional: bool = False  # read without a required model, so it must not be cached

    @property
    def category(self) -> str:
        """One of "upper", "lower" and "dress"."""
        return self.spec.category

    @property
    def front(self) -> Cutout:
        return self.spec.front.source.cutout

    @property
    def cutouts(self) -> list[Cutout]:
        """The front, then the back if there is a photo of it."""
        return [layout.source.cutout for layout in (self.spec.front, self.spec.back) if layout]

    @property
    def category_phrase(self) -> str:
        """The category as a noun phrase, such as "a top"."""
        return _CATEGORY_PHRASES[self.category]

    @property
    def description(self) -> str:
        """Text for a prompt: the caption, or else the category's noun phrase."""
        return self.caption.strip() or self.category_phrase

    def format_landmarks(self) -> str:
        """Return the front's landmarks as text that `parse_points` accepts."""
        return format_points(self.spec.front.points)

    def to_report(self) -> dict[str, object]:
        """Return the spec and the doubts as JSON values."""
        return self.spec.to_report() | {"doubts": list(self.doubts)}

    def render_product_image(self, width: int, height: int) -> np.ndarray:
        """Return the front cut-out centred on white, unstretched, as (height, width, 3) uint8."""
        cloth = np.where(self.front.mask[..., None], self.front.image, 1)
        scale = _PRODUCT_FILL_FRACTION * min(width / cloth.shape[1], height / cloth.shape[0])
        scaled_width, scaled_height = (max(1, round(scale * side)) for side in cloth.shape[1::-1])
        image = np.ones((height, width, 3), np.float32)
        image[(height - scaled_height) // 2 :, (width - scaled_width) // 2 :][
            :scaled_height, :scaled_width
        ] = resize_image(cloth, scaled_width, scaled_height)
        return to_uint8(image)
