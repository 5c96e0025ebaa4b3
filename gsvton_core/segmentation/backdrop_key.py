"""Separates a product from a smooth backdrop by colour alone."""

import numpy as np
from scipy import ndimage

from ..imaging.background import PlainBackground
from ..imaging.colour import max_abs_channel_difference
from ..imaging.masks import (
    dilate_mask,
    erode_mask,
    fill_all_holes,
    keep_largest_component,
    remove_small_components,
)

_MIN_CONTRAST = 1.2  # in units of the backdrop's noise
_CLEAR_DIFFERENCE = 0.2  # RGB, 0 to 1; a shadow on a studio backdrop is fainter
_MIN_COMPONENT_FRACTION = 0.0005  # of the image; a smaller component is dust
_EDGE_RADIUS = 3  # pixels that antialiasing and JPEG ringing reach from an edge
_MAX_AMBIGUOUS_FRACTION = 0.002  # of the product's area, for a key that needs no segmenter
_MIN_CLEAR_FRACTION = 0.7  # of the keyed area; with less, the product itself is pale
_MIN_ENCLOSED_FRACTION = 0.55  # of a faint patch's outline; a shadow touches the product less


def key_backdrop(image: np.ndarray, backdrop: PlainBackground) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the pixels of `image` that differ from `backdrop` at all, and clearly."""
    differs = ndimage.uniform_filter(backdrop.contrast > _MIN_CONTRAST, 3, np.float32) > 0.5
    is_clear = max_abs_channel_difference(image - backdrop.plate) > _CLEAR_DIFFERENCE
    min_area = _MIN_COMPONENT_FRACTION * differs.size
    differs = remove_small_components(differs | is_clear, min_area)
    return differs, is_clear & differs


def is_key_decisive(differs: np.ndarray, is_clear: np.ndarray) -> bool:
    """Return whether the masks of `key_backdrop` leave no shadow, pale cloth or gap in doubt."""
    is_ambiguous = fill_all_holes(differs) & ~dilate_mask(is_clear, _EDGE_RADIUS)
    # Stripes in the backdrop's colour cut a garment into pieces.
    is_ambiguous |= differs & ~keep_largest_component(differs)
    return bool(is_ambiguous.sum() < _MAX_AMBIGUOUS_FRACTION * is_clear.sum())


def remove_shadows(differs: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """Return the product's mask from the masks of `key_backdrop`, without a segmenter.

    A faint patch is kept only if it is mostly enclosed by clear pixels.
    """
    if is_clear.sum() <= _MIN_CLEAR_FRACTION * differs.sum():
        return differs
    is_faint = differs & ~is_clear
    solid = dilate_mask(erode_mask(is_faint, _EDGE_RADIUS), _EDGE_RADIUS)
    patches, patch_count = ndimage.label(solid)
    outline = solid & ~erode_mask(solid, 1)
    outline_lengths, enclosed_lengths = (
        np.bincount(patches[pixels], minlength=patch_count + 1)
        for pixels in (outline, outline & dilate_mask(is_clear, _EDGE_RADIUS))
    )
    is_enclosed = (enclosed_lengths > _MIN_ENCLOSED_FRACTION * outline_lengths)[patches]
    return is_clear | (is_faint & dilate_mask(is_enclosed, _EDGE_RADIUS))
