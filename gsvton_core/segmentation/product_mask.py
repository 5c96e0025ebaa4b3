"""Chooses the segmentation method that suits a product photo's backdrop."""

import numpy as np
from scipy import ndimage

from ..imaging.background import run_grabcut
from ..imaging.masks import (
    fill_all_holes,
    keep_largest_component,
    make_border_mask,
    remove_small_components,
)
from .backdrop_key import is_key_decisive, key_backdrop, remove_shadows
from .cluttered_background import segment_in_clutter
from .product_image import ProductImage
from .studio_mask import segment_on_backdrop

_MAX_BAND_FRACTION = 0.4  # of the area; two garments side by side have larger pieces
_MAX_STRIPE_HEIGHT = 0.08  # of the photo's height
_MIN_OPENING_FRACTION = 0.25  # of a loop's filled area; a smaller hole is a stone or a dial
_MIN_SLIT_ELONGATION = 3  # height over width of the gap between a sleeve and the body
_MIN_SLIT_HEIGHT, _MIN_SLIT_OFFSET = 0.1, 0.22  # of the product's height, and of its width
# GrabCut's initial regions, as margins in fractions of the shorter side.
_GRABCUT_LIKELY_MARGIN, _GRABCUT_POSSIBLE_MARGIN = 0.08, 0.015
LOOP_KINDS = "bracelet", "ring"
_OPENWORK_KINDS = "necklace", "earrings"
_MIN_OPENWORK_HOLE_AREA = 12  # pixels; a smaller hole is a highlight


def find_product_mask(product: ProductImage, kind: str) -> np.ndarray:
    """Return the mask of each product in `product`, at its working resolution.

    `kind` is "garment", or the kind of an accessory. SAM runs only if colour leaves doubt.
    """
    if product.given_mask is not None:
        return product.given_mask
    image, backdrop = product.image, product.backdrop
    if not product.has_studio_backdrop and product.embedding:
        return segment_in_clutter(image, product.embedding)
    if backdrop is None:
        likely, possible = (
            ~make_border_mask(image.shape, margin)
            for margin in (_GRABCUT_LIKELY_MARGIN, _GRABCUT_POSSIBLE_MARGIN)
        )
        return fill_holes(run_grabcut(image, np.zeros_like(likely), likely, possible), kind)
    differs, is_clear = key_backdrop(image, backdrop)
    # SAM's mask cells are wider than the links and prongs of jewellery.
    needs_segmenter = kind == "garment" and differs.any() and not is_key_decisive(differs, is_clear)
    shadowless = remove_shadows(differs, is_clear)
    if needs_segmenter and (embedding := product.encode_coarsely()):
        return _join_stripes(segment_on_backdrop(image, backdrop, differs, shadowless, embedding))
    return fill_holes(_join_stripes(shadowless) if kind == "garment" else shadowless, kind)


def _join_stripes(mask: np.ndarray) -> np.ndarray:
    """Return `mask` closed vertically if stripes in the backdrop's colour cut it into bands."""
    if keep_largest_component(mask).sum() >= _MAX_BAND_FRACTION * mask.sum():
        return mask
    return ndimage.grey_closing(
        mask, (round(_MAX_STRIPE_HEIGHT * len(mask)) | 1, 1), mode="constant"
    )


def fill_holes(mask: np.ndarray, kind: str) -> np.ndarray:
    """Return `mask` without its holes, except openwork, a loop's opening and a sleeve's slit."""
    filled = fill_all_holes(mask)
    if kind in _OPENWORK_KINDS:
        return filled & ~remove_small_components(filled & ~mask, _MIN_OPENWORK_HOLE_AREA)
    if kind in LOOP_KINDS:
        opening = keep_largest_component(filled & ~mask)
        return filled & ~opening if opening.sum() > _MIN_OPENING_FRACTION * filled.sum() else filled
    if kind != "garment":
        return filled
    columns, row_count = np.flatnonzero(mask.any(0)), mask.any(1).sum()
    holes, _ = ndimage.label(filled & ~mask)
    for label, (row_span, column_span) in enumerate(ndimage.find_objects(holes), start=1):
        height, width = row_span.stop - row_span.start, column_span.stop - column_span.start
        offset = abs(column_span.start + width / 2 - columns.mean()) / len(columns)
        min_height = max(_MIN_SLIT_ELONGATION * width, _MIN_SLIT_HEIGHT * row_count)
        if offset > _MIN_SLIT_OFFSET and height > min_height:
            filled[holes == label] = False
    return filled
