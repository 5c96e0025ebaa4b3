"""Finds the ties and belts that hang outside a bodice's outline. Lengths are in centimetres."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.masks import dilate_mask
from .layout import Layout
from .panel_grid import make_axis, make_centred_axis

_PIXELS_PER_CM = 4.0
_SEARCH_WIDTH, _SEARCH_DROP = 15.0, 40.0  # beside the side seam, and below the hem
_OUTLINE_TOLERANCE = 0.75  # by which the cloth may exceed its fitted outline
_MIN_LENGTH, _MAX_WIDTH = 9.0, 8.0  # of the part that is outside it
_MIN_WIDTH = 1.0
_OVERLAP = 3.0  # by which a tie starts above that part, so that it lies on the bodice
_EDGE_INSET = 0.25  # keeps the backdrop out of the tie's colours
_EDGE_SIGMA = 0.8
_COLUMN_COUNT = 16


@dataclass(frozen=True, eq=False)
class Tie:
    """A strip of cloth, straightened so that it hangs from `root`."""

    root: complex  # in the layout's coordinates
    length: float
    widths: np.ndarray  # (H,)
    image: np.ndarray  # (H, W, 3): each row runs from edge to edge


def find_ties(layout: Layout) -> list[Tie]:
    """Return the narrow parts of the cut-out that hang below the armpit, outside the pattern."""
    outline, source = layout.outline, layout.source
    x = make_centred_axis(outline.side_seam.real.max() + _SEARCH_WIDTH, _PIXELS_PER_CM)
    y = make_axis(outline.side_seam[0].imag, layout.values["length"] + _SEARCH_DROP, _PIXELS_PER_CM)
    points = x + 1j * y[:, None]
    is_cloth = source.sample_mask(points)
    is_outside = source.exclude_polygons(*outline.polygons).sample_mask(points)
    is_near_outline = dilate_mask(is_cloth & ~is_outside, _OUTLINE_TOLERANCE * _PIXELS_PER_CM)
    labels, _ = ndimage.label(is_outside & ~is_near_outline)
    ties = []
    for label, (rows, _) in enumerate(ndimage.find_objects(labels), 1):
        is_tie = dilate_mask(labels == label, _OUTLINE_TOLERANCE * _PIXELS_PER_CM) & is_outside
        widths = is_tie[rows].sum(1) / _PIXELS_PER_CM
        if len(widths) < _MIN_LENGTH * _PIXELS_PER_CM or widths.max() > _MAX_WIDTH:
            continue
        centres = is_tie[rows] @ x / is_tie[rows].sum(1)
        centres, widths = ndimage.gaussian_filter1d(
            [centres, widths], _EDGE_SIGMA * _PIXELS_PER_CM, mode="nearest"
        )
        widths = widths.clip(_MIN_WIDTH)
        offsets = np.outer(widths - 2 * _EDGE_INSET, np.linspace(-0.5, 0.5, _COLUMN_COUNT))
        image, _ = source.sample((centres + 1j * y[rows])[:, None] + offsets, _PIXELS_PER_CM)
        root = complex(centres[0], y[rows.start] - _OVERLAP)
        ties.append(Tie(root, len(widths) / _PIXELS_PER_CM + _OVERLAP, widths, image))
    return ties
