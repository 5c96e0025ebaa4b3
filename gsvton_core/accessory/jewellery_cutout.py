"""Cuts openwork jewellery out of a product photo, as premultiplied RGBA.

The colours are in linear light, so that a highlight keeps its brightness when it is downscaled.
"""

import numpy as np
from scipy import ndimage

from ..imaging.colour import max_abs_channel_difference
from ..imaging.masks import erode_mask, fill_all_holes, get_bounding_box
from ..imaging.resample import resize_image, sample_image
from ..segmentation.cutout import crop_cutout
from ..segmentation.product_image import ProductImage
from ..segmentation.product_mask import find_product_mask

GAMMA = 2.2  # from display colours to linear light
_EDGE_RADIUS = 2  # pixels at the working resolution that may mix the product with its backdrop
_MIN_CONTRAST = 0.15  # RGB, 0 to 1; a paler edge gives no reliable alpha
_OPAQUE_FRACTION = 0.7  # of the local maximum contrast; a pixel with more is opaque
_MAX_HOLE_DIFFERENCE = 0.04  # RGB, 0 to 1, from the backdrop; allows for JPEG ringing
_MIN_HOLE_FRACTION = 0.6  # of a hole, within that difference; a stone's facets vary more
_MAX_STONE_FRACTION = 0.3  # of the product's area; a larger hole is an opening in shadow
_PADDING = 2  # transparent pixels round the result, so that edge padding stays transparent


def find_jewellery_mask(product: ProductImage, kind: str) -> np.ndarray:
    """Return the mask of the jewellery in `product`, with its pale stones but without its holes."""
    mask = find_product_mask(product, kind)
    if product.given_mask is not None or product.backdrop is None:
        return mask
    labels, _ = ndimage.label(fill_all_holes(mask) & ~mask)
    is_hole = labels > 0
    differences = max_abs_channel_difference(product.image - product.backdrop.plate)[is_hole]
    areas = np.bincount(labels[is_hole], minlength=1)
    backdrop_areas = np.bincount(labels[is_hole], differences < _MAX_HOLE_DIFFERENCE, 1)
    is_stone = (backdrop_areas < _MIN_HOLE_FRACTION * areas) & (
        areas < _MAX_STONE_FRACTION * mask.sum()
    )
    return mask | is_stone[labels]


def extract_rgba(product: ProductImage, mask: np.ndarray, kind: str) -> np.ndarray:
    """Return the part `mask` of `product` as premultiplied RGBA (H, W, 4), cropped to it.

    Raises `NothingFoundError` if `mask` is too small.
    """
    crop_cutout(product, mask, kind)
    box = get_bounding_box(mask, 1)
    image, alpha = product.image[box], mask[box].astype(np.float32)
    colours = image * alpha[..., None]
    if product.given_mask is None and product.backdrop is not None:
        # A chain has almost no interior, so its edge pixels are unmixed instead of eroded.
        plate = product.backdrop.plate[box]
        contrast = max_abs_channel_difference(image - plate)
        peak = ndimage.maximum_filter(contrast, 2 * _EDGE_RADIUS + 1).clip(_MIN_CONTRAST)
        alpha *= np.maximum(contrast / (_OPAQUE_FRACTION * peak), erode_mask(alpha, _EDGE_RADIUS))
        alpha = alpha.clip(0, 1)
        colours = image - (1 - alpha[..., None]) * plate
    rgba = np.dstack([colours, alpha]).astype(np.float32)
    rgba[..., :3] = rgba[..., 3:] * _divide_by_alpha(rgba) ** GAMMA
    return np.pad(rgba, ((_PADDING, _PADDING), (_PADDING, _PADDING), (0, 0)))


def sample_rgba(image: np.ndarray, pixel_coords: np.ndarray, spacing: float) -> np.ndarray:
    """Return the RGBA `image` at `pixel_coords` (..., 2), averaged over `spacing` pixels.

    Samples outside `image` are transparent.
    """
    size = np.array(image.shape[1::-1])
    reduced_size = np.ceil(size / max(spacing, 1)).astype(int)
    reduced = np.pad(resize_image(image, *reduced_size.tolist()), ((1, 1), (1, 1), (0, 0)))
    x, y = np.moveaxis(pixel_coords * reduced_size / size + 1, -1, 0)
    return sample_image(reduced, x, y)


def unpremultiply_colours(rgba: np.ndarray) -> np.ndarray:
    """Return the straight display colours (..., 3) of the premultiplied `rgba` (..., 4)."""
    return _divide_by_alpha(rgba) ** (1 / GAMMA)


def _divide_by_alpha(rgba: np.ndarray) -> np.ndarray:
    return (rgba[..., :3] / rgba[..., 3:].clip(1e-4)).clip(0, 1)
