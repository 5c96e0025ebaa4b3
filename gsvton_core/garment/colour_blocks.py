"""Continues the colour blocks of a piece of cloth past its sides.

Images are at `ANALYSIS_PIXELS_PER_CM`. Lengths are in centimetres.
"""

import numpy as np
from scipy import ndimage

from ..imaging.colour import find_dominant_colour
from ..imaging.masks import dilate_mask, erode_mask, fill_all_holes
from .fabric_analysis import ANALYSIS_PIXELS_PER_CM, FabricAnalysis, compute_dye_distance

_MIN_HALF_THICKNESS = 1.5  # lettering has thinner strokes
_MIN_CONTACT_LENGTH = 4.0  # of a block with the sides; a placed print touches them less
_MIN_DYE_DISTANCE = 1.6  # from the main colour; the shadow beside a sleeve is nearer
_MIN_UNIFORM_FRACTION = 0.85  # of a block's pixels in its colour; a picture has fewer
_MIN_SHARP_FRACTION = 0.6  # of a block's outline, that the main colour adjoins; a shadow fades
_SIDE_MARGIN = 1.0  # within which the outline of a block bends with the body
_OUTLINE_SIGMA, _OUTLINE_LEVELS = 0.7, (0.4, 0.6)  # smooth a block's mask, and antialias its edge
_OUTLINE_RADIUS = 2  # pixels that the transition between two dyes spans


def build_ground(
    image: np.ndarray, is_cloth: np.ndarray, analysis: FabricAnalysis, has_blocks: bool
) -> np.ndarray:
    """Return the colour (H, W, 3) of `image` without its motifs and shading, also off `is_cloth`.

    It consists of `analysis.row_colours` and, if `has_blocks`, of each thick, uniform region that
    reaches a side.
    """
    assert analysis.row_colours is not None
    main_colour, row_colours = analysis.main_colour, analysis.row_colours.copy()
    distances = compute_dye_distance(image, main_colour)
    # Each pixel takes the value of the nearest inner cloth, in its own row if that has any.
    is_inner = ndimage.minimum_filter1d(
        is_cloth, 2 * round(_SIDE_MARGIN * ANALYSIS_PIXELS_PER_CM) + 1, 1
    )
    nearest = tuple(ndimage.distance_transform_edt(~is_inner, (is_cloth.shape[1], 1), False, True))
    radius = _MIN_HALF_THICKNESS * ANALYSIS_PIXELS_PER_CM
    is_other_dye = is_cloth & (distances > _MIN_DYE_DISTANCE)
    is_core = erode_mask(is_other_dye | ~is_cloth, radius) & erode_mask(is_cloth, radius / 2)
    labels, label_count = ndimage.label(is_core & has_blocks & is_inner.any())
    is_side = is_cloth & ~ndimage.minimum_filter1d(is_cloth, 3, 1, mode="constant")
    is_near_main = dilate_mask(is_cloth & (distances < 1), _OUTLINE_RADIUS)
    blocks = []
    for label in range(1, label_count + 1):
        region = dilate_mask(labels == label, radius) & is_other_dye
        if (region & is_side).sum() < _MIN_CONTACT_LENGTH * ANALYSIS_PIXELS_PER_CM:
            continue
        colour = find_dominant_colour(image[region])
        block_distances = compute_dye_distance(image, colour)
        is_match = is_cloth & (block_distances < distances)
        block = fill_all_holes(is_match & dilate_mask(region, _OUTLINE_RADIUS))
        outline = dilate_mask(block, 1) & ~block & is_cloth
        if (block_distances[region] < 1).mean() > _MIN_UNIFORM_FRACTION and is_near_main[
            outline
        ].sum() > _MIN_SHARP_FRACTION * outline.sum():
            block = block[nearest].astype(np.float32)
            blocks.append(
                (
                    ndimage.gaussian_filter(
                        block, _OUTLINE_SIGMA * ANALYSIS_PIXELS_PER_CM, mode="nearest"
                    ),
                    colour,
                )
            )
            # The bands at the block's edges have any mixture of its colour and the main one.
            is_replaced = compute_dye_distance(row_colours, colour) < 1
            is_replaced |= dilate_mask(
                np.diff(is_replaced, prepend=is_replaced[:1]), _OUTLINE_RADIUS
            )
            row_colours[dilate_mask(block.any(1), _OUTLINE_RADIUS) & is_replaced] = main_colour
    ground = np.repeat(row_colours[:, None], is_cloth.shape[1], 1)
    for block, colour in blocks:
        alpha = np.interp(block, _OUTLINE_LEVELS, (0, 1)).astype(np.float32)
        ground += alpha[..., None] * (colour - ground)
    return ground
