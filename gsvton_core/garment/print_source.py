"""The clean part of an all-over print, and the search for the patch of it that best fills a gap.

Patches are matched on a grid of cells. Lengths are in centimetres, and costs in units of the
print's colour variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from ..imaging.masks import get_bounding_box

_CELL_SIZE = 0.65  # resolves the stripes of a check
_ROW_COLOUR_SIGMA = 1.0  # smooths the mean colours of the rows
_ROW_COLOUR_WEIGHT = 6.0  # of their squared difference, which keeps a yoke or a border in its rows
_ROW_OFFSET_COST = 0.002  # per cm of vertical offset
_DISTORTION_COST = 1.5
_SEAM_COST = 0.15  # of even a perfect join, which favours few, large patches
_COVERAGE_EXPONENT = 0.5  # of the filled area, by which a patch's cost is divided
_MIN_OVERLAP_FRACTION = 0.05  # of the cloth round the gap, that counts as unmatched
_UNMATCHED_COST = 2.0  # the expected squared difference of two independent pixels
_REPEAT_COST, _REPEAT_RADIUS = 3.0, 9.0  # of a motif's copy directly beside it; its falloff
_MIN_VARIANCE = 1e-4  # squared RGB; that of JPEG noise
_FFT_SIZE_STEP = 32  # cells; windows of similar size share the source's spectra


@dataclass(frozen=True, eq=False)
class GapWindow:
    """A rectangle (H, W) of cells round a gap. Positions and offsets are (row, column)."""

    start: np.ndarray  # of the rectangle, in the source's cells
    colours: np.ndarray  # (H, W, 3)
    is_gap: np.ndarray
    is_overlap: np.ndarray  # filled cells near the gap, which a patch should match
    seed: np.ndarray  # a cell of the gap, relative to `start`, that a patch must cover
    offsets: np.ndarray  # (N, 2) from the cells `is_overlap` to their sources


class PrintSource:
    """The pixels `is_source` of `image` (H, W, 3), from which patches may be copied.

    The pixels `is_distorted` are copied only if no others have suitable colours.
    """

    def __init__(
        self,
        image: np.ndarray,
        is_source: np.ndarray,
        is_distorted: np.ndarray,
        pixels_per_cm: float,
    ) -> None:
        self.cell_size = max(1, round(_CELL_SIZE * pixels_per_cm))
        if not (self.reduce_cells(is_source) == 1).any():
            self.cell_size, is_source = 1, is_source | (not is_source.any())
        self.image, self.cells_per_cm = self.pad_to_cells(image), pixels_per_cm / self.cell_size
        self.is_source = self.reduce_cells(is_source) == 1
        colours = self.reduce_cells(image)
        mean = colours[self.is_source].mean(0)
        self.variance = max(float(colours[self.is_source].var(0).sum()), _MIN_VARIANCE)
        self._mean, self._row_counts = mean, self.is_source.sum(1)
        self.row_colours = self.measure_row_colours(colours, self.is_source)
        box = get_bounding_box(self.is_source)
        self._origin = np.array([span.start for span in box])
        self._positions = np.argwhere(self.is_source[box])
        distortions = self.reduce_cells(is_distorted & is_source)[box]
        self._planes = np.vstack(
            [self._stack_moments(colours[box], self.is_source[box]), [distortions]]
        )
        self._spectra: dict[tuple[int, ...], np.ndarray] = {}

    def pad_to_cells(self, image: np.ndarray) -> np.ndarray:
        """Return a copy of `image` whose last row and column are repeated to fill whole cells."""
        padding = [(0, -side % self.cell_size) for side in image.shape[:2]]
        return np.pad(image, padding + [(0, 0)] * (image.ndim - 2), "edge")

    def reduce_cells(self, image: np.ndarray) -> np.ndarray:
        """Return the float32 mean of each cell of `image` (H, W) or (H, W, C)."""
        size, padded = self.cell_size, self.pad_to_cells(image)
        rows = padded.reshape(-1, size, *padded.shape[1:]).sum(1, np.float32)
        return np.sum([rows[:, index::size] for index in range(size)], 0) / np.float32(size**2)

    def measure_row_colours(self, colours: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
        """Return each row's mean (H, 3) of the valid cells, or that of the nearest row with any."""
        counts = is_valid.sum(1)
        sums = np.column_stack([(colours * is_valid[..., None]).sum(1), counts])
        sums = ndimage.gaussian_filter1d(sums, _ROW_COLOUR_SIGMA * self.cells_per_cm, 0)
        nearest = ndimage.distance_transform_edt(counts == 0, return_indices=True)[1][0]
        return sums[nearest, :3] / sums[nearest, 3:]

    def find_offset(self, window: GapWindow, row_colours: np.ndarray) -> np.ndarray:
        """Return the offset from `window` to the best patch, whose rows should have `row_colours`.

        All translations are scored at once, by cross-correlation.
        """
        sides = np.add(window.is_gap.shape, self._planes.shape[1:])
        shape = tuple((sides + -sides % _FFT_SIZE_STEP).tolist())
        if shape not in self._spectra:
            self._spectra[shape] = fft.rfft2(self._planes, shape)
        source = self._spectra[shape]
        planes = np.vstack(
            [self._stack_moments(window.colours, window.is_overlap), [window.is_gap]]
        )
        target = fft.rfft2(planes, shape).conj()
        squares = source[0] * target[4] + source[4] * target[0]
        squares -= 2 * (source[1:4] * target[1:4]).sum(0)
        products = [squares, source[0] * target[0], source[0] * target[5], source[5] * target[5]]
        lags = self._positions - window.seed
        errors, overlap_areas, gap_areas, distorted_areas = fft.irfft2(products, shape)[:, *lags.T]
        offsets, gap_areas = lags + self._origin - window.start, gap_areas.clip(1)
        prior_area = 1 + _MIN_OVERLAP_FRACTION * window.is_overlap.sum()
        errors = (errors + _UNMATCHED_COST * prior_area) / (overlap_areas + prior_area)
        # A repeat that matches is the print's own period, so only a mismatch is amplified.
        costs = _SEAM_COST + errors * (1 + _REPEAT_COST * self._measure_repeats(window, offsets))
        costs += _DISTORTION_COST * distorted_areas / gap_areas
        costs += self._compute_row_costs(window, row_colours, offsets[:, 0])
        return offsets[(costs / gap_areas**_COVERAGE_EXPONENT).argmin()]

    def _stack_moments(self, colours: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return (5, H, W): 1, the standardised `colours` and their squared norm, times `mask`."""
        planes = np.moveaxis(colours - self._mean, -1, 0) / np.float32(np.sqrt(self.variance))
        return mask * np.stack([mask, *planes, np.square(planes).sum(0)])

    def _compute_row_costs(
        self, window: GapWindow, row_colours: np.ndarray, row_offsets: np.ndarray
    ) -> np.ndarray:
        """Return the cost of each of the sorted `row_offsets` (N,) for the gap in `window`."""
        gap_counts = window.is_gap.sum(1)
        offsets = np.arange(row_offsets[0], row_offsets[-1] + 1)
        rows = window.start[0] + offsets[:, None] + np.arange(len(gap_counts))
        inner_rows = rows.clip(0, len(self._row_counts) - 1)
        weights = np.minimum(gap_counts, self._row_counts[inner_rows] * (rows == inner_rows))
        differences = self.row_colours[inner_rows] - row_colours
        errors = np.average(np.einsum("...i,...i", differences, differences), 1, weights + 1e-6)
        costs = _ROW_COLOUR_WEIGHT * errors / self.variance
        costs += _ROW_OFFSET_COST * np.abs(offsets) / self.cells_per_cm
        return costs[row_offsets - offsets[0]]

    def _measure_repeats(self, window: GapWindow, offsets: np.ndarray) -> np.ndarray:
        """Return how near, from 0 to 1, each of `offsets` (N, 2) is to a different one nearby."""
        if not len(window.offsets):
            return np.zeros(len(offsets))
        distances = np.abs(offsets @ (1, 1j) - (window.offsets @ (1, 1j))[:, None]).min(0)
        radius = _REPEAT_RADIUS * self.cells_per_cm
        return np.exp(-np.square(distances / radius)) * (distances > 0)
