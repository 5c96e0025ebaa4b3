"""A garment or an accessory, cut out of its photo."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import NothingFoundError
from ..imaging.colour import find_dominant_colour
from ..imaging.masks import (
    erode_mask,
    get_bounding_box,
    keep_largest_component,
    remove_small_components,
)
from ..imaging.resample import downscale_image, resize_image, to_uint8
from .product_image import ProductImage, ProductSegmenter, open_product_image
from .product_mask import LOOP_KINDS, find_product_mask

_MAX_CUTOUT_SIDE = 1024  # pixels; about 1 mm on a dress, which is finer than its Gaussians
_MIN_GARMENT_FRACTION, _MIN_ACCESSORY_FRACTION = 0.004, 0.001  # of the photo's area
_MIN_LENGTH, _MIN_ACCESSORY_WIDTH = 24, 3  # pixels at the working resolution
_MIN_LOOP_PIECE_FRACTION = 0.15  # of the largest piece; an open bangle shows as two pieces
_FRINGE_FRACTION, _MIN_FRINGE_WIDTH = 0.005, 2  # of the height, and in pixels
_COLOUR_SAMPLE_STRIDE = 17  # pixels; a prime, so that it does not follow a weave
_BACKDROP_MARKER = 1.0, 0.0, 1.0  # magenta, in the image that explains a failure


@dataclass(frozen=True, eq=False)
class Cutout:
    """An image cropped to the product, and the product's mask."""

    image: np.ndarray  # (H, W, 3) float32, 0 to 1
    mask: np.ndarray  # (H, W) bool

    @cached_property
    def interior_mask(self) -> np.ndarray:
        """The mask without the outline's pixels, which are mixed with the backdrop."""
        radius = max(_MIN_FRINGE_WIDTH, _FRINGE_FRACTION * len(self.mask))
        interior = erode_mask(np.pad(self.mask, 1), radius)[1:-1, 1:-1]
        return interior if interior.any() else self.mask

    @cached_property
    def main_colour(self) -> np.ndarray:
        """The (3,) colour that covers most of the product."""
        return find_dominant_colour(self.image[self.interior_mask][::_COLOUR_SAMPLE_STRIDE])


def extract_cutout(
    photo: np.ndarray,
    name: str,
    mask: np.ndarray | None = None,
    kind: str = "garment",
    segmenter: ProductSegmenter | None = None,
) -> Cutout:
    """Return the largest product in the uint8 `photo`, by `mask`, its alpha or its backdrop."""
    product = open_product_image(photo, name, mask, segmenter)
    return crop_cutout(product, select_product_mask(product, kind), kind)


def select_product_mask(product: ProductImage, kind: str) -> np.ndarray:
    """Return the mask of the largest product of `kind` in `product`."""
    found = find_product_mask(product, kind)
    largest = keep_largest_component(found)
    if kind in LOOP_KINDS:
        largest = remove_small_components(found, _MIN_LOOP_PIECE_FRACTION * largest.sum())
    return largest


def crop_cutout(product: ProductImage, mask: np.ndarray, kind: str = "garment") -> Cutout:
    """Return the part `mask` of `product`, or raise `NothingFoundError` if it is too small."""
    min_fraction, min_width = (
        (_MIN_GARMENT_FRACTION, _MIN_LENGTH)
        if kind == "garment"
        else (_MIN_ACCESSORY_FRACTION, _MIN_ACCESSORY_WIDTH)
    )
    box = get_bounding_box(mask)
    width, length = sorted(mask[box].shape)
    if mask.mean() < min_fraction or width <= min_width or length <= _MIN_LENGTH:
        marked = np.where(mask[..., None], product.image, _BACKDROP_MARKER)
        raise NothingFoundError(
            f"No {kind} was found in {product.name}: its cut-out is empty. Use a photo of one "
            f"{kind} on a plain or transparent backdrop.",
            to_uint8(np.hstack([product.image, marked])),
        )
    image = downscale_image(product.crop_photo(box), _MAX_CUTOUT_SIDE)[..., :3] / 255
    return Cutout(image, resize_image(mask[box], *image.shape[1::-1]) > 0.5)
