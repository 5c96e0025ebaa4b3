"""Refines the shared product mask for an accessory, so that no backdrop remains in it.

A gap is a region of backdrop inside the outline, such as a loop's opening or a strap's holes.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ..errors import TryOnError
from ..imaging.colour import LUMA_WEIGHTS, max_abs_channel_difference
from ..imaging.masks import (
    compute_iou,
    dilate_mask,
    erode_mask,
    fill_all_holes,
    get_bounding_box,
    keep_largest_component,
    make_border_mask,
    remove_small_components,
)
from ..imaging.opencv import import_opencv
from ..models.sam import Prompt
from ..segmentation.cluttered_background import upsample_mask
from ..segmentation.cutout import select_product_mask
from ..segmentation.product_image import ProductImage

# The smallest gap, as a fraction of the product's area. A stone's white facets are smaller.
_MIN_GAP_FRACTIONS = {"watch": 0.0003, "bracelet": 0.0015, "ring": 0.02}
_MIN_PIECE_FRACTION = 0.05  # of the product's area; a smaller piece is left over from a shadow
_MAX_ISLAND_FRACTION = 0.03  # of a gap's area; a white dial encloses hands and numerals
_MAX_BACKDROP_CONTRAST = 1.0  # in units of a studio backdrop's noise
_MIN_EXACT_FRACTION = 0.4  # of a gap, within that contrast; the remainder is in shadow
_MAX_SHADOW_DIFFERENCE = 0.35  # RGB distance from a studio backdrop, 0 to 1
_MAX_SHADOW_GRADIENT = 0.025  # luma range within 3 x 3 pixels; a shadow is smooth
_MAX_SHADOW_FRACTION = 0.35  # of the mask; more is a pale product whose edge is too faint
_MAX_SHADOW_TINT, _MIN_SHADOW_BRIGHTNESS = 0.08, 0.4  # relative to the backdrop's colour
_MAX_NEUTRAL_FRACTION = 0.1  # of a coloured product's interior
_COLOUR_OFFSET = 0.02  # RGB, 0 to 1; stabilises ratios on a black backdrop
_RIM_WIDTH = 2  # pixels; the width of an antialiased edge
_MIN_RIM_STEP = 0.12  # luma range across a gap's rim; a highlight on metal fades out instead
_MIN_SHARP_RIM_FRACTION = 0.75  # of a gap's rim
_MAX_NOTCH_WIDTH = 0.03  # of the product's length; about the size of a small stone

# Styled backdrops, such as silk. A posterior is the backdrop's, from colour, with equal priors.
_HISTOGRAM_BINS, _HISTOGRAM_SIGMA = 24, 0.7  # per channel, and bins
_CONTEXT_FRACTION = 0.15  # of the product's size; the margin in which the backdrop is sampled
_BORDER_THICKNESS = 0.06  # of the photo's shorter side; the backdrop's sample without a mask
_REWEIGHTING_COUNT = 2  # rounds that remove the backdrop's colours from the product's histogram
_MIN_GAP_POSTERIOR, _MAX_SALIENT_POSTERIOR = 0.7, 0.15
_MAX_MEAN_POSTERIOR = 0.35  # of a product; a piece of backdrop scores about 0.5
_MIN_STYLED_GAP_FRACTION = 0.01  # of the product's area; smaller matches are reflections


def segment_accessory(product: ProductImage, kind: str) -> np.ndarray:
    """Return the mask of the largest accessory of `kind` in `product`, without its gaps.

    Raises `TryOnError` if the only object found has the colours of the backdrop.
    """
    mask = select_product_mask(product, kind)
    if product.given_mask is not None:
        return mask
    if product.has_studio_backdrop:
        if not mask.any():
            return mask
        mask = _restore_pale_edges(product, mask)
        return _remove_gaps(mask, _find_studio_gaps(product, mask, kind))
    # The shared prompts are at the photo's centre, where they may select a loop's opening.
    mask = _remove_styled_gaps(product, mask)
    if _is_backdrop(product, mask):
        mask = _remove_styled_gaps(product, _segment_salient_object(product))
    if mask.any() and _is_backdrop(product, mask):
        raise TryOnError(
            f"The {kind} in {product.name} cannot be separated from its backdrop, which has the "
            "same colours. Use a photo on a plain or transparent backdrop, or give a mask."
        )
    return mask


def _remove_gaps(mask: np.ndarray, gap_mask: np.ndarray) -> np.ndarray:
    """Return `mask` without `gap_mask`, which covers its bounding box, and without the debris."""
    result = mask.copy()
    result[get_bounding_box(mask)] &= ~gap_mask
    return remove_small_components(result, _MIN_PIECE_FRACTION * result.sum())


def _restore_pale_edges(product: ProductImage, mask: np.ndarray) -> np.ndarray:
    """Return `mask` with its narrow notches filled where they differ from the studio backdrop.

    Colour alone takes pale stones and metal at the outline for a shadow.
    """
    assert product.backdrop is not None
    cv2, size = import_opencv(), round(_MAX_NOTCH_WIDTH * max(mask[get_bounding_box(mask)].shape))
    kernel = cv2.getStructuringElement(cv2.MORPH_RECT, (size | 1, size | 1))
    is_notch = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, kernel) > 0
    return mask | (is_notch & (product.backdrop.contrast > _MAX_BACKDROP_CONTRAST))


def _find_studio_gaps(product: ProductImage, mask: np.ndarray, kind: str) -> np.ndarray:
    """Return the gaps of `mask`, in its bounding box: smooth, backdrop-coloured and sharp-edged."""
    assert product.backdrop is not None
    box = get_bounding_box(mask)
    cv2, image, mask = import_opencv(), product.image[box], mask[box]
    is_exact = product.backdrop.contrast[box] < _MAX_BACKDROP_CONTRAST
    gradient, step = (
        cv2.morphologyEx(image @ LUMA_WEIGHTS, cv2.MORPH_GRADIENT, np.ones((size, size), np.uint8))
        for size in (3, 2 * _RIM_WIDTH + 1)
    )
    is_shadow = (gradient < _MAX_SHADOW_GRADIENT) & (
        max_abs_channel_difference(image - product.backdrop.plate[box]) < _MAX_SHADOW_DIFFERENCE
    )
    gap_mask = np.zeros_like(mask)
    regions = mask & (is_exact | is_shadow)
    for region_box, region in _iter_regions(
        regions, is_exact, _MIN_GAP_FRACTIONS[kind] * mask.sum()
    ):
        rim = dilate_mask(region, 1) & ~region & mask[region_box]
        if (step[region_box][rim] > _MIN_RIM_STEP).sum() >= _MIN_SHARP_RIM_FRACTION * rim.sum():
            gap_mask[region_box] |= dilate_mask(fill_all_holes(region), 1)
    if kind == "watch":  # jewellery's stones are as neutral as a shadow
        is_shadow |= _find_neutral_shadows(image, product.backdrop.plate[box], mask)
    # A shadow or a blurred reflection joins the backdrop without an edge.
    kernel = np.ones((2 * _RIM_WIDTH + 1,) * 2, np.uint8)
    is_open = cv2.morphologyEx((is_shadow | ~mask).view(np.uint8), cv2.MORPH_OPEN, kernel)
    label_count, labels = cv2.connectedComponents(is_open, connectivity=4)
    is_exposed = np.bincount(labels[~mask | gap_mask], minlength=label_count) > 0
    shadow_mask = dilate_mask(is_exposed[labels] & (labels > 0) & mask, 1)
    if (shadow_mask & mask & ~gap_mask).sum() < _MAX_SHADOW_FRACTION * mask.sum():
        gap_mask |= shadow_mask
    return gap_mask


def _find_neutral_shadows(image: np.ndarray, plate: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the pixels of `image` that are a darker shade of the backdrop's `plate`.

    The result is empty unless the product in `mask` is coloured, since steel is such a shade too.
    """
    ratios = (image + _COLOUR_OFFSET) / (plate + _COLOUR_OFFSET)
    shades = ratios @ LUMA_WEIGHTS
    is_neutral = max_abs_channel_difference(ratios - shades[..., None]) < _MAX_SHADOW_TINT * shades
    is_shade = is_neutral & (shades > _MIN_SHADOW_BRIGHTNESS) & (shades < 1)
    is_outline = mask & ~erode_mask(mask, 2 * _RIM_WIDTH)
    return is_shade & (
        is_neutral[mask & ~is_outline].sum() < _MAX_NEUTRAL_FRACTION * (mask & ~is_outline).sum()
    )


def _compute_backdrop_posterior(
    image: np.ndarray, backdrop_mask: np.ndarray, product_weights: np.ndarray
) -> np.ndarray:
    """Return the posterior (H, W) that each colour of `image` is from `backdrop_mask`.

    The alternative is the distribution of the colours under `product_weights` (H, W).
    """
    shape = (_HISTOGRAM_BINS,) * 3
    bins = (image * (_HISTOGRAM_BINS - 1) + 0.5).astype(int)
    indices = np.ravel_multi_index(tuple(np.moveaxis(bins, -1, 0)), shape)
    backdrop_density, product_density = (
        ndimage.gaussian_filter(
            np.bincount(indices.ravel(), weights.ravel(), np.prod(shape)).reshape(shape)
            / max(weights.sum(), 1),
            _HISTOGRAM_SIGMA,
        ).ravel()
        for weights in (backdrop_mask, product_weights)
    )
    return (backdrop_density / (backdrop_density + product_density + 1e-12))[indices]


def _is_backdrop(product: ProductImage, mask: np.ndarray) -> bool:
    """Return whether `mask` is empty or has the colours of the rest of the photo."""
    posterior = _compute_backdrop_posterior(product.image, ~dilate_mask(mask, _RIM_WIDTH), mask)
    return not mask.any() or bool(posterior[mask].mean() > _MAX_MEAN_POSTERIOR)


def _segment_salient_object(product: ProductImage) -> np.ndarray:
    """Return the mask of the largest object whose colours are rare at the photo's border."""
    border_mask = make_border_mask(product.image.shape, _BORDER_THICKNESS)
    posterior = _compute_backdrop_posterior(product.image, border_mask, ~border_mask)
    is_salient = ndimage.uniform_filter(posterior, 3) < _MAX_SALIENT_POSTERIOR
    is_salient &= keep_largest_component(dilate_mask(is_salient, 2 * _RIM_WIDTH))
    if not is_salient.any() or product.embedding is None:
        return is_salient
    prompt = Prompt.from_mask(is_salient, 1, np.empty((0, 2)))
    masks = [
        upsample_mask(product.image, proposal.logits)
        for proposal in product.embedding.predict_proposals(prompt)
    ]
    return max(masks, key=lambda mask: compute_iou(mask, is_salient))


def _remove_styled_gaps(product: ProductImage, mask: np.ndarray) -> np.ndarray:
    """Return `mask` without the regions whose colours are commoner around it than in it."""
    if not mask.any():
        return mask
    box = get_bounding_box(mask)
    context_box = get_bounding_box(mask, round(_CONTEXT_FRACTION * max(mask[box].shape)))
    backdrop_mask, posterior = ~dilate_mask(mask[context_box], _RIM_WIDTH), np.zeros(mask.shape)
    for _ in range(1 + _REWEIGHTING_COUNT):
        posterior[context_box] = _compute_backdrop_posterior(
            product.image[context_box], backdrop_mask, (mask * (1 - posterior))[context_box]
        )
    is_backdrop = (mask & (ndimage.uniform_filter(posterior, 3) > _MIN_GAP_POSTERIOR))[box]
    is_backdrop = dilate_mask(erode_mask(is_backdrop, _RIM_WIDTH), _RIM_WIDTH)
    gap_mask, min_area = np.zeros_like(is_backdrop), _MIN_STYLED_GAP_FRACTION * mask.sum()
    for region_box, region in _iter_regions(is_backdrop, is_backdrop, min_area):
        gap_mask[region_box] |= dilate_mask(fill_all_holes(region), _RIM_WIDTH)
    return _remove_gaps(mask, gap_mask)


def _iter_regions(
    mask: np.ndarray, is_exact: np.ndarray, min_area: float
) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Yield the padded box and the mask of each component of `mask` that may be a gap.

    Such a component has at least `min_area` pixels, enough of them in `is_exact`, and no islands.
    """
    cv2 = import_opencv()
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    areas, exact_areas = (
        statistics[:, cv2.CC_STAT_AREA],
        np.bincount(labels[mask & is_exact], minlength=len(statistics)),
    )
    for label in np.flatnonzero((areas >= min_area) & (exact_areas > _MIN_EXACT_FRACTION * areas)):
        left, top, width, height, area = statistics[label]
        box = (
            slice(max(top - _RIM_WIDTH, 0), top + height + _RIM_WIDTH),
            slice(max(left - _RIM_WIDTH, 0), left + width + _RIM_WIDTH),
        )
        region = labels[box] == label
        if fill_all_holes(region).sum() <= (1 + _MAX_ISLAND_FRACTION) * area:
            yield box, region
