"""Segments products on a smooth backdrop: SAM decides the regions, and colour their edges."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..imaging.background import PlainBackground
from ..imaging.colour import max_abs_channel_difference
from ..imaging.masks import (
    compute_iou,
    dilate_mask,
    erode_mask,
    fill_all_holes,
    fill_unconfirmed_holes,
)
from ..imaging.resample import inpaint_push_pull, resize_image
from ..models.sam import ImageEmbedding, MaskProposal, Prompt

_PROMPT_STRIDE = 4  # pixels per cell of the masks that prompts are sampled from
_MIN_GROUP_FRACTION = 0.3  # of the largest group's area; a smaller group is a tag or a logo
_MIN_AGREEMENT = 0.9  # IoU with the key; below it, SAM's other proposals are decoded too
_MAX_COLOUR_LOG_ODDS = 6.0  # the most that colour adds to or subtracts from SAM's logits
_MAX_PRIOR_LOG_ODDS = 3.5  # in magnitude; SAM misses thin straps, so clear colour can overrule it
_EDGE_CELLS = 2  # mask cells from SAM's edge, within which the backdrop's colour is backdrop
# RGB distances from the backdrop: up to the first it may be a shadow, from the second it is cloth.
_RELIABLE_DIFFERENCES = 0.1, 0.3
_MAX_EVEN_CONTRAST = 0.5  # in units of the backdrop's noise
_EXPOSED_LOG_ODDS = -4.0  # for an even region of the backdrop's colour that reaches the outside
_FRINGE_WIDTH = 2  # pixels that mix the backdrop with the cloth
_LOGIT_SIGMA = 0.6  # mask cells; removes the speckle in SAM's logits
_STRAP_DIFFERENCE = 0.3  # RGB distance from the backdrop that is product whatever the nearby cloth
_HIGHLIGHT_RING_WIDTH = 6  # pixels round a hole, that show what surrounds it
_MAX_HIGHLIGHT_RATIO = 0.45  # of that ring's distance from the backdrop, over the product's median
_EVIDENCE_SIGMA = 0.7  # pixels; suppresses JPEG noise


def segment_on_backdrop(
    image: np.ndarray,
    backdrop: PlainBackground,
    differs: np.ndarray,
    shadowless: np.ndarray,
    embedding: ImageEmbedding,
) -> np.ndarray:
    """Return the mask of the products in `image`.

    `differs` is the key against `backdrop`, and `shadowless` its part that is surely no shadow.
    """
    cells = (slice(None, None, _PROMPT_STRIDE),) * 2
    groups = _split_side_by_side(differs[cells])
    if not groups:
        return differs
    logits = np.max([_predict_logits(g, g & shadowless[cells], embedding) for g in groups], axis=0)
    logits = ndimage.gaussian_filter(logits, _LOGIT_SIGMA)
    log_odds = resize_image(logits, embedding.width, embedding.height)
    return _refine_edges(image, backdrop, log_odds, len(image) / len(logits))


def _split_side_by_side(mask: np.ndarray) -> list[np.ndarray]:
    """Return the large parts of `mask` that are separated by empty columns."""
    column_labels, group_count = ndimage.label(mask.any(0))
    groups = [mask & (column_labels == label) for label in range(1, group_count + 1)]
    max_area = max((group.sum() for group in groups), default=0)
    return [group for group in groups if group.sum() > _MIN_GROUP_FRACTION * max_area]


def _predict_logits(
    differs: np.ndarray, shadowless: np.ndarray, embedding: ImageEmbedding
) -> np.ndarray:
    """Return the logits of SAM's proposal that best agrees with either of the coarse keys."""
    keys = [fill_all_holes(key) for key in (differs, shadowless) if key.any()]
    outer, inner = (Prompt.from_mask(keys[i], _PROMPT_STRIDE, np.empty((0, 2))) for i in (0, -1))
    prompt = replace(inner, box=outer.box)
    proposals = embedding.decode_prompt(prompt, multimask=False)
    keys = [resize_image(key, *proposals[0].logits.shape[::-1]) > 0.5 for key in keys]

    def compute_agreement(proposal: MaskProposal) -> float:
        return max(compute_iou(proposal.mask, key) for key in keys)

    if compute_agreement(proposals[0]) < _MIN_AGREEMENT:
        proposals += embedding.decode_prompt(prompt, multimask=True)
    return max(proposals, key=lambda p: p.confidence * compute_agreement(p)).logits


def _refine_edges(
    image: np.ndarray, backdrop: PlainBackground, log_odds: np.ndarray, cell_size: float
) -> np.ndarray:
    """Return the mask of `log_odds`, corrected by each pixel's alpha against the known backdrop."""
    coarse_mask = log_odds > 0
    interior = erode_mask(coarse_mask, cell_size)
    if not interior.any():
        return coarse_mask
    stride = _PROMPT_STRIDE
    cloth = inpaint_push_pull(image[::stride, ::stride], interior[::stride, ::stride])
    cloth = resize_image(cloth, *image.shape[1::-1])
    cloth_difference = max_abs_channel_difference(cloth - backdrop.plate)
    difference = max_abs_channel_difference(image - backdrop.plate)
    alpha = (difference / cloth_difference.clip(1e-3, 2 * _STRAP_DIFFERENCE)).clip(0, 1)
    reliability = np.interp(np.maximum(cloth_difference, difference), _RELIABLE_DIFFERENCES, (0, 1))
    evidence = (2 * alpha - 1) * _MAX_COLOUR_LOG_ODDS * reliability
    # Cloth in the backdrop's colour has a grain, which cuts it off from the even backdrop.
    is_even = dilate_mask(erode_mask(backdrop.contrast < _MAX_EVEN_CONTRAST, 1), 1)
    is_exposed = ndimage.binary_propagation(is_even & ~coarse_mask, mask=is_even)
    evidence[is_exposed] = evidence[is_exposed].clip(max=_EXPOSED_LOG_ODDS)
    is_near_backdrop = dilate_mask(is_exposed | ~coarse_mask, _FRINGE_WIDTH)
    evidence = np.where(is_near_backdrop, evidence, evidence.clip(0))
    is_near_edge = dilate_mask(~coarse_mask, _EDGE_CELLS * cell_size)
    prior = np.where(is_near_edge, log_odds.clip(max=_MAX_PRIOR_LOG_ODDS), log_odds)
    prior = prior.clip(-_MAX_PRIOR_LOG_ODDS)
    mask = ndimage.gaussian_filter(prior + evidence, _EVIDENCE_SIGMA) > 0
    mask = fill_unconfirmed_holes(mask, coarse_mask | ~is_exposed & (evidence >= 0))
    return mask | _find_print_highlights(mask, difference)


def _find_print_highlights(mask: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """Return the holes in `mask` that are the palest parts of a print on darker cloth.

    `difference` (H, W) is the distance from the backdrop. A real gap has the cloth all round it.
    """
    labels, hole_count = ndimage.label(fill_all_holes(mask) & ~mask)
    is_highlight = np.zeros_like(mask)
    if not hole_count:
        return is_highlight
    max_difference = _MAX_HIGHLIGHT_RATIO * np.median(difference[mask])
    for label, spans in enumerate(ndimage.find_objects(labels), start=1):
        box = tuple(
            slice(max(span.start - _HIGHLIGHT_RING_WIDTH, 0), span.stop + _HIGHLIGHT_RING_WIDTH)
            for span in spans
        )
        is_hole = labels[box] == label
        is_ring = dilate_mask(is_hole, _HIGHLIGHT_RING_WIDTH) & mask[box]
        is_ring &= ~dilate_mask(is_hole, _FRINGE_WIDTH)
        if is_ring.any() and np.median(difference[box][is_ring]) < max_difference:
            is_highlight[box] |= is_hole
    return is_highlight
