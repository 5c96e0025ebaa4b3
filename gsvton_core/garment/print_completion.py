"""Completes an all-over print with a few large, translated patches (Kwatra et al., 2003).

A patch is placed where it best matches the cloth round the gap, and joined along a minimum cut.
Motifs therefore stay whole, and stripes and checks stay straight. Lengths are in centimetres.
"""

import numpy as np
from scipy import ndimage

from ..imaging.masks import dilate_mask, get_bounding_box
from ..imaging.opencv import import_opencv
from ..imaging.resample import resize_image
from .print_source import GapWindow, PrintSource

OVERLAP_WIDTH = 4.0  # of the known cloth that a cut may replace; lets it pass round a flower
_PATCH_RADII = 50.0, 20.0  # vertical and horizontal; a patch is at most as wide as a torso
_MIN_CUT_ERROR, _DEPTH_COST = 0.02, 3.0  # of the print's variance; relative, at the full overlap
_CUT_SCALE = 12.0  # OpenCV adds 1 to each squared difference, which must be small beside it


def complete_print(
    image: np.ndarray,
    is_known: np.ndarray,
    source: PrintSource,
    is_visible: np.ndarray,
    first_row: float = 0.0,
) -> np.ndarray:
    """Return `image` (H, W, 3) with the pixels outside `is_known` copied from `source`.

    Each row keeps the mean colour of its pixels `is_visible`. The top of `image` is level with the
    source's pixel row `first_row`. Patches are never mirrored. Known pixels within `OVERLAP_WIDTH`
    of a gap may be replaced.
    """
    canvas = _Canvas(image, is_known, source, is_visible, first_row)
    # Gaps are filled from the centre line outwards, so the most visible have the best match.
    rows, columns = np.indices(canvas.is_filled.shape)
    priorities = np.hypot(columns - columns.mean(), (rows - rows.mean()) / 4)
    while not canvas.is_filled.all():
        is_frontier = ~canvas.is_filled
        if canvas.is_filled.any():
            is_frontier &= dilate_mask(canvas.is_filled, 1)
        canvas.fill_gap(np.argwhere(is_frontier)[priorities[is_frontier].argmin()])
    return canvas.image[: len(image), : image.shape[1]]


class _Canvas:
    """An image that is being completed. Masks and positions are in the source's cells."""

    def __init__(
        self,
        image: np.ndarray,
        is_known: np.ndarray,
        source: PrintSource,
        is_visible: np.ndarray,
        first_row: float,
    ) -> None:
        self.image, self.is_filled = source.pad_to_cells(image), source.reduce_cells(is_known) == 1
        self._source, self._origin = source, np.array([round(first_row / source.cell_size), 0])
        self._offsets = np.zeros((*self.is_filled.shape, 2), int)  # from each cell to its source
        if (is_measured := source.reduce_cells(is_visible) == 1).any():
            self._row_colours = source.measure_row_colours(source.reduce_cells(image), is_measured)
        else:
            rows = self._origin[0] + np.arange(len(self.is_filled))
            self._row_colours = source.row_colours.take(rows, 0, mode="clip")

    def fill_gap(self, seed: np.ndarray) -> None:
        """Paste the best patch that covers the empty cell `seed`."""
        source, size = self._source, self._source.cell_size
        overlap_width = round(OVERLAP_WIDTH * source.cells_per_cm)
        radii = np.rint(np.multiply(_PATCH_RADII, source.cells_per_cm)).astype(int)
        start = np.minimum(seed - radii, np.subtract(self.is_filled.shape, 2 * radii + 1)).clip(0)
        is_nearby = np.zeros_like(self.is_filled)
        is_nearby[_make_box(start, start + 2 * radii + 1)] = True
        components, _ = ndimage.label(is_nearby & ~self.is_filled)
        is_gap = components == components[*seed]
        box = get_bounding_box(is_gap, overlap_width + 1)
        start, is_gap = np.array([span.start for span in box]), is_gap[box]
        is_filled, offsets = self.is_filled[box], self._offsets[box]
        pixels = self.image[_make_box(start * size, (start + is_gap.shape) * size)]
        is_overlap = is_filled & dilate_mask(is_gap, overlap_width)
        neighbour_offsets = np.unique(offsets[is_overlap] @ (1, 1j))
        window = GapWindow(
            start + self._origin,
            source.reduce_cells(pixels),
            is_gap,
            is_overlap,
            seed - start,
            np.column_stack([neighbour_offsets.real, neighbour_offsets.imag]),
        )
        offset = source.find_offset(window, self._row_colours[box[0]])
        source_start = window.start + offset
        is_patch = _crop_padded(source.is_source, source_start, is_gap.shape)
        is_patch &= is_gap | is_overlap
        differences = _crop_padded(source.image, source_start * size, pixels.shape[:2]) - pixels
        errors = source.reduce_cells(np.square(differences) @ np.ones(3, np.float32))
        # A cut far from the gap discards more of the photo, so it must be that much better.
        depths = ndimage.distance_transform_cdt(~is_gap) / overlap_width
        errors = (errors / source.variance + _MIN_CUT_ERROR) * (1 + _DEPTH_COST * depths**2)
        is_patch = _cut_patch(errors, is_filled, is_patch)
        pixels += _compute_alpha(is_patch, is_filled, size)[..., None] * differences
        is_filled |= is_patch
        offsets[is_patch] = offset


def _make_box(start: np.ndarray, stop: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, start, stop))


def _crop_padded(image: np.ndarray, start: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return `shape` pixels of `image` from `start`, with zeros outside `image`."""
    crop = np.zeros(shape + image.shape[2:], image.dtype)
    first, stop = start.clip(0), np.minimum(start + shape, image.shape[:2])
    crop[_make_box(first - start, stop - start)] = image[_make_box(first, stop)]
    return crop


def _cut_patch(errors: np.ndarray, is_filled: np.ndarray, is_patch: np.ndarray) -> np.ndarray:
    """Return `is_patch`, cut back within `is_filled` along the path of the least `errors`."""
    cv2, box = import_opencv(), get_bounding_box(is_patch, 1)
    distances = np.zeros((*errors[box].shape, 3), np.float32)
    distances[..., 0] = _CUT_SCALE * np.sqrt(errors[box])
    masks = [255 * mask[box].astype(np.uint8) for mask in (is_filled, is_patch)]
    finder = cv2.detail.GraphCutSeamFinder("COST_COLOR")
    masks = finder.find([np.zeros_like(distances), distances], [(0, 0), (0, 0)], masks)
    is_selected = is_patch & ~is_filled
    is_selected[box] |= masks[1].get() > 0
    return is_selected


def _compute_alpha(is_patch: np.ndarray, is_filled: np.ndarray, cell_size: int) -> np.ndarray:
    """Return the opacity of the cells `is_patch` in pixels, fading inwards from `is_filled`."""
    size = [cell_size * side for side in is_patch.shape[::-1]]
    is_inside, is_empty = (
        mask.repeat(cell_size, 0).repeat(cell_size, 1) for mask in (is_patch, ~is_filled)
    )
    return np.maximum(2 * resize_image(is_patch | ~is_filled, *size) - 1, is_empty) * is_inside
