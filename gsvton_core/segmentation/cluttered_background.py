"""Segments the product in a photo taken at home: on a bed, a floor or a door."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..imaging.masks import (
    compute_iou,
    fill_unconfirmed_holes,
    get_bounding_box,
    keep_largest_component,
    make_border_mask,
)
from ..imaging.matting import refine_log_odds
from ..imaging.resample import resize_image
from ..models.sam import ImageEmbedding, MaskProposal, Prompt

# Prompts, as (x, y) fractions of the image size.
_GRID_POINTS = np.array([(x, y) for x in (0.3, 0.5, 0.7) for y in (0.25, 0.5, 0.72)])
_CENTRE_POINTS = np.array([[0.4, 0.35], [0.6, 0.35], [0.38, 0.55], [0.62, 0.55]])
_CORNER_POINTS = np.array([[0.02, 0.02], [0.98, 0.02], [0.02, 0.98], [0.98, 0.98]])
_CENTRAL_BOX = np.array([[0.06, 0.06], [0.94, 0.94]])
# Prompts on trousers, as fractions of their height and of a row's width.
_GAP_LEVELS, _LEG_LEVELS, _LEG_QUANTILES = (0.75, 0.88), (0.2, 0.55, 0.85), (0.14, 0.86)
_MIN_LEGS_IOU = 0.5  # with the mask that includes the gap; less means that a leg was dropped

_BORDER_THICKNESS = 0.02  # of the shorter side
_MAX_PART_BORDER_FRACTION = 0.12  # a proposal that covers more of the border is backdrop
_MIN_PART_CONFIDENCE = 0.75
_MIN_AGREEMENT = 0.85  # IoU times confidence of two different prompts, to try no others
_REFINED_COUNT = 3  # best proposals that are decoded again
_MIN_REFINED_AREA = 0.2  # of the photo; a prior would make SAM as sure of a floor tile
_MIN_CONFIDENCE, _MIN_AREA = 0.5, 0.03  # below either, the photo has no distinct object
_EDGE_WEIGHT = 0.3  # added to the window that favours the centre, so that edges count too
_BORDER_EXPONENT, _CONFIDENCE_EXPONENT = 5, 3  # each outweighs a proposal's area


def segment_in_clutter(image: np.ndarray, embedding: ImageEmbedding) -> np.ndarray:
    """Return the mask of the main object in the float RGB `image`; it is empty if there is none.

    One point selects a print or a sleeve as often as the whole product, so many prompts compete.
    """
    size = np.array([embedding.width, embedding.height])
    corners = _CORNER_POINTS * size

    def create_mask_prompt(mask: np.ndarray) -> Prompt:
        return Prompt.from_mask(mask, size / mask.shape[::-1], corners)

    central_box = tuple((_CENTRAL_BOX * size).ravel().tolist())
    prompts = Prompt(_CENTRE_POINTS * size, corners), Prompt(corners[:0], corners, central_box)
    by_points, by_box = (embedding.decode_prompt(prompt, multimask=False)[0] for prompt in prompts)
    agreement = compute_iou(by_points.mask, by_box.mask) * min(
        by_points.confidence, by_box.confidence
    )
    if (
        agreement > _MIN_AGREEMENT
        and _compute_border_fraction(by_box.mask) < _MAX_PART_BORDER_FRACTION
    ):
        return upsample_mask(image, by_box.logits)
    proposals = [by_points, *embedding.decode_prompt(prompts[0], multimask=True)]
    proposals += embedding.predict_point_masks(_GRID_POINTS * size)
    parts = [
        proposal.mask
        for proposal in proposals
        if proposal.confidence > _MIN_PART_CONFIDENCE
        and _compute_border_fraction(proposal.mask) < _MAX_PART_BORDER_FRACTION
    ]
    if parts:
        union = np.any(parts, axis=0)
        union &= keep_largest_component(ndimage.binary_dilation(union))
        proposals += embedding.predict_proposals(create_mask_prompt(union))
    proposals += [by_box, *embedding.decode_prompt(prompts[1], multimask=True)]
    # SAM is unsure of a patterned garment until it is given its own mask as a prior.
    proposals.sort(key=lambda proposal: -_score_proposal(proposal, 1))
    for proposal in proposals[:_REFINED_COUNT]:
        if proposal.mask.mean() > _MIN_REFINED_AREA:
            prompt = replace(create_mask_prompt(proposal.mask), prior_logits=proposal.logits)
            proposals += embedding.decode_prompt(prompt, multimask=False)
    best = max(proposals, key=lambda proposal: _score_proposal(proposal, _CONFIDENCE_EXPONENT))
    if best.confidence < _MIN_CONFIDENCE or best.mask.mean() < _MIN_AREA:
        return np.zeros(image.shape[:2], bool)
    return upsample_mask(image, best.logits)


def separate_legs(image: np.ndarray, mask: np.ndarray, embedding: ImageEmbedding) -> np.ndarray:
    """Return the trousers' `mask` without the backdrop between the legs, if SAM finds any."""
    rows, _ = get_bounding_box(mask)

    def get_row_points(level: float, quantiles: tuple[float, ...]) -> np.ndarray:
        row = round(rows.start + level * (rows.stop - 1 - rows.start))
        columns = np.flatnonzero(mask[row])
        return np.array([(x, row) for x in np.interp(quantiles, (0, 1), columns[[0, -1]])])

    gap_points = np.vstack([get_row_points(level, (0.5,)) for level in _GAP_LEVELS])
    x, y = gap_points.astype(int).T
    if not mask[y, x].all():
        return mask
    leg_points = np.vstack([get_row_points(level, _LEG_QUANTILES) for level in _LEG_LEVELS])
    box = Prompt.from_mask(mask, 1, gap_points).box
    proposals = embedding.predict_proposals(Prompt(leg_points, gap_points, box))
    best = max(proposals, key=lambda proposal: proposal.confidence)
    separated = keep_largest_component(upsample_mask(image, best.logits))
    is_plausible = (
        best.confidence > _MIN_CONFIDENCE and compute_iou(separated, mask) > _MIN_LEGS_IOU
    )
    return separated if is_plausible else mask


def upsample_mask(image: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the mask of SAM's `logits`, with its edges moved to those of the float RGB `image`."""
    log_odds = resize_image(logits, *image.shape[1::-1])
    mask = refine_log_odds(image, log_odds, len(image) / len(logits)) > 0
    return fill_unconfirmed_holes(mask, log_odds > 0)


def _compute_border_fraction(mask: np.ndarray) -> float:
    return float(mask[make_border_mask(mask.shape, _BORDER_THICKNESS)].mean())


def _score_proposal(proposal: MaskProposal, confidence_exponent: int) -> float:
    """A product is large and central, whereas its backdrop runs along the border."""
    mask = proposal.mask
    weights = np.outer(*(np.hanning(side) + _EDGE_WEIGHT for side in mask.shape))
    border_factor = (1 - _compute_border_fraction(mask)) ** _BORDER_EXPONENT
    return float(weights[mask].sum() * border_factor * proposal.confidence**confidence_exponent)
