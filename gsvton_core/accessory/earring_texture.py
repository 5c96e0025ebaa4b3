"""Splits a product photo into one or two earrings, and finds where each meets the lobe."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.masks import fill_all_holes, get_bounding_box, keep_largest_component
from ..segmentation.product_image import ProductImage
from .jewellery_cutout import extract_rgba, find_jewellery_mask

_MIN_PAIR_AREA_RATIO = 0.3  # of the largest piece; a smaller one is a clasp or a logo
_MAX_STUD_ASPECT_RATIO = 1.3  # height over width
_MIN_HOOP_OPENING_FRACTION = 0.4  # of the filled silhouette
# Default heights, in millimetres.
_STUD_HEIGHT_MM, _HOOP_HEIGHT_MM = 13.0, 28.0
_DROP_WIDTH_MM, _DROP_HEIGHT_BOUNDS_MM = 13.0, (22.0, 50.0)
_POST_DEPTH_MM = 3.5  # from the top of a drop earring to its post: half of a typical top stone
_TOP_FRACTION = 0.1  # of the height; the rows that give the post's horizontal position


@dataclass(frozen=True, eq=False)
class EarringTexture:
    image: np.ndarray  # (H, W, 4) premultiplied RGBA, upright
    style: str  # "stud", "hoop" or "drop"

    def compute_mm_per_pixel(self, size_mm: float) -> float:
        """Return the scale at which the earring is `size_mm` high; 0 selects its style's height."""
        mask = self.image[..., 3] >= self.image[..., 3].max() / 2
        height, width = mask[get_bounding_box(mask)].shape
        drop_height_mm = float(np.clip(_DROP_WIDTH_MM * height / width, *_DROP_HEIGHT_BOUNDS_MM))
        default_heights = {"stud": _STUD_HEIGHT_MM, "hoop": _HOOP_HEIGHT_MM, "drop": drop_height_mm}
        return (size_mm or default_heights[self.style]) / height

    def find_pivot(self, mm_per_pixel: float) -> np.ndarray:
        """Return the (x, y) in `image` that lies on the piercing."""
        alpha = self.image[..., 3]
        if self.style == "stud":
            return np.array(alpha.shape[::-1]) / 2
        top_x = ndimage.center_of_mass(alpha[: round(_TOP_FRACTION * len(alpha)) + 3])[1] + 0.5
        return np.array([top_x, _POST_DEPTH_MM / mm_per_pixel if self.style == "drop" else 0])


def extract_earring_textures(product: ProductImage) -> tuple[EarringTexture, EarringTexture]:
    """Return the left and the right earring of `product`. A single earring is returned twice."""
    mask = find_jewellery_mask(product, "earrings")
    column_labels, group_count = ndimage.label(mask.any(0))
    groups = [mask & (column_labels == label) for label in range(1, group_count + 1)]
    if len(groups) == 1:  # the earrings of a staggered pair share columns
        labels, component_count = ndimage.label(mask, np.ones((3, 3)))
        components = _select_large([labels == label for label in range(1, component_count + 1)])
        if len(components) == 2 and _is_side_by_side(components):
            groups = sorted(components, key=lambda component: component.any(0).argmax())
    groups = _select_large(groups) or [mask]
    if len(groups) > 2:
        raise TryOnError(
            f"{product.name} shows {len(groups)} objects side by side. Use a photo of one earring "
            "or one pair."
        )
    images = [extract_rgba(product, group, "earring") for group in groups]
    textures = [EarringTexture(image, _classify_style(image[..., 3] > 0.5)) for image in images]
    return textures[0], textures[-1]


def _select_large(masks: list[np.ndarray]) -> list[np.ndarray]:
    min_area = _MIN_PAIR_AREA_RATIO * max((mask.sum() for mask in masks), default=0)
    return [mask for mask in masks if mask.sum() > min_area]


def _is_side_by_side(masks: list[np.ndarray]) -> bool:
    """Return whether two `masks` share fewer than half of their columns."""
    first, second = (mask.any(0) for mask in masks)
    return bool(2 * (first & second).sum() < min(first.sum(), second.sum()))


def _classify_style(mask: np.ndarray) -> str:
    if len(mask) > _MAX_STUD_ASPECT_RATIO * mask.shape[1]:
        return "drop"
    # A hoop has a gap at its post, so its opening is also taken between its sides.
    enclosed = fill_all_holes(mask) | (
        np.logical_or.accumulate(mask, 1) & np.logical_or.accumulate(mask[:, ::-1], 1)[:, ::-1]
    )
    opening = keep_largest_component(enclosed & ~mask)
    return "hoop" if opening.sum() > _MIN_HOOP_OPENING_FRACTION * enclosed.sum() else "stud"
