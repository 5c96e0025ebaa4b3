"""Removes a hanger from a garment's mask."""

import numpy as np
from scipy import ndimage

from ..imaging.colour import max_abs_channel_difference
from ..imaging.histogram import has_similar_colours
from ..imaging.masks import dilate_mask, erode_mask, get_bounding_box, keep_largest_component
from ..models.sam import ImageEmbedding

# Point prompts on the centre line, below the top of the mask, in fractions of its height.
_PROMPT_DEPTHS = np.array([0.005, 0.02, 0.04, 0.065])
_MAX_DEPTH = 0.2  # of the mask's height; no hanger reaches further down
_MAX_AREA_FRACTION = 0.1  # of the garment's area
_MIN_CONFIDENCE = 0.35  # SAM is unsure of thin objects
_MIN_HOOK_HEIGHT = 0.015  # of the mask's height; a part that rises this far above it is not cloth
_MARGIN_FRACTION = 0.006  # of the mask's height; covers the blur of the hanger's outline
_MAX_WIRE_RADIUS = 0.012  # of the mask's height
_MAX_HANGER_DIFFERENCE = 30  # 8-bit levels from the hook's colour
_MAX_ARM_FRACTION = 0.035  # of the garment's area that a hanger's arms cover
_MAX_BAR_RADIUS, _MAX_CLIP_DEPTH = 0.06, 0.3  # of a lower garment's width


def remove_hanger(pixels: np.ndarray, mask: np.ndarray, embedding: ImageEmbedding) -> np.ndarray:
    """Return the garment `mask` of the uint8 image `pixels` without its hanger.

    A hanger is a small object at the top centre, which either continues above the garment or has
    other colours. A collar, a hood and a waistband do neither.
    """
    mask = keep_largest_component(mask)
    rows, _ = get_bounding_box(mask)
    height, row_indices = rows.stop - rows.start, np.arange(len(mask))[:, None]
    is_top = row_indices < rows.start + _MAX_DEPTH * height
    centre_x = np.nonzero(mask & is_top)[1].mean()
    top = max(int(mask[:, round(centre_x)].argmax()), rows.start)
    points = np.column_stack(
        [np.full(len(_PROMPT_DEPTHS), centre_x), top + _PROMPT_DEPTHS * height]
    )
    hanger, cloth_pixels = np.zeros_like(mask), pixels[mask & ~is_top]
    for proposal in embedding.predict_point_masks(points):
        if (
            proposal.confidence < _MIN_CONFIDENCE
            or proposal.mask.mean() > _MAX_AREA_FRACTION * mask.mean()
        ):
            continue
        part = embedding.upsample_logits(proposal.logits) > 0.5
        if (part & ~is_top).any() or not (part & mask).any():
            continue
        part_top = get_bounding_box(part)[0].start
        has_hook = part_top < rows.start - _MIN_HOOK_HEIGHT * height
        is_exposed = part_top < top + _PROMPT_DEPTHS[1] * height
        if has_hook or (is_exposed and not has_similar_colours(pixels[part], cloth_pixels)):
            hanger |= _grow_by_colour(pixels, part, is_top, mask)
    cloth = mask & ~dilate_mask(hanger, _MARGIN_FRACTION * height)
    radius = _MAX_WIRE_RADIUS * height
    opened = dilate_mask(erode_mask(cloth, radius), radius)
    # Wires and clips are thinner than any cloth, except straps, which stand off the centre line.
    is_wire = ~opened & is_top & (np.abs(np.arange(mask.shape[1]) - centre_x) < height / 10)
    return keep_largest_component(cloth & ~is_wire)


def _grow_by_colour(
    pixels: np.ndarray, hook: np.ndarray, is_top: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Return `hook` with the arms that join it in its colour, unless the cloth has that colour."""
    differences = max_abs_channel_difference(pixels - np.median(pixels[hook], axis=0))
    is_similar = is_top & (differences < _MAX_HANGER_DIFFERENCE)
    grown = ndimage.binary_propagation(hook, mask=is_similar | hook)
    return grown if (grown & mask).sum() < _MAX_ARM_FRACTION * mask.sum() else hook


def remove_clip_hanger(mask: np.ndarray) -> np.ndarray:
    """Return the `mask` of a lower garment without the thin bar and hooks at its waist."""
    rows, columns = get_bounding_box(mask)
    width = columns.stop - columns.start
    radius = _MAX_BAR_RADIUS * width
    is_top = np.arange(len(mask))[:, None] < rows.start + _MAX_CLIP_DEPTH * width
    opened = dilate_mask(erode_mask(mask, radius), radius)
    # The margin restores the waistband's rounded corners.
    cloth = keep_largest_component(opened | (mask & ~is_top))
    return keep_largest_component(mask & dilate_mask(cloth, _MARGIN_FRACTION * width))
