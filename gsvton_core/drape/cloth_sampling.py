"""Chooses the points of a flat piece that get a Gaussian. Lengths are in centimetres.

Each cell of the piece's fields is divided along x and along y independently, so a stripe or a hem
gets long, thin Gaussians, and plain cloth gets one per cell.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.resample import sample_image
from .cloth_texture import ColourFunction
from .piece_fields import CELL_SIZE, MAX_SUBDIVISION_COUNT, PieceFields

# A cell is divided by the square root of its contrast over the tolerance, which minimises the
# squared error for a given count. The first tolerance whose total is within the budget applies.
_TOLERANCES = 0.016 * 1.25 ** np.arange(20)
_ADAPTATION_LUMA = 0.5  # added to the luma that divides a contrast, as in Weber's law
# A piece has a uniform weave if this fraction of its contrasts is within this ratio of the median.
_MIN_WEAVE_FRACTION, _MAX_WEAVE_RATIO = 0.75, 2.0
_WEAVE_SIGMA = 2.0  # pixels; blurs that weave away
_TRIM_GAIN = 6.0  # restores the contrast that an edge loses in that blur
_LINE_SUBDIVISION_COUNT = 2  # across a seam, a hem's stitching, or the margin of a free edge
_EDGE_MARGIN = 1.4  # the reach of the largest Gaussians, which must not blur a free edge
_MIN_CROSSING_SINE = 0.2  # a line that is nearer to an axis is not subdivided along that axis
# Cycles per spacing, between which the filter fades detail out. A check just above the Nyquist
# limit aliases to a similar check, whereas a finer one would give broad streaks.
_CUTOFF_FREQUENCIES = 0.58, 0.76
_SHARPENING_SIGMA = 0.4  # spacings; the part of the Gaussians' own blur that the filter undoes
_KERNEL_RADIUS = 3  # spacings
# In half spacings. A Gaussian's colour stays within the range of the texture at these offsets.
_LIMIT_OFFSETS = np.array([0, 1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j], np.complex64)[:, None]


class ClothPoints(NamedTuple):
    points: np.ndarray  # (P,) complex
    spacings: np.ndarray  # (P, 2) along x and y
    edge_spacings: np.ndarray  # (P,) across the nearest free edge
    colours: np.ndarray  # (P, 3), filtered for `spacings`


def distribute_points(
    fields: PieceFields, sample_colours: ColourFunction, max_mean_count: float, min_count: int
) -> ClothPoints:
    """Return points that cover the piece of `fields`.

    Its texture gets at most `max_mean_count` points per cell, and every cell is divided at least
    `min_count` times along each axis.
    """
    centres = fields.create_grid(1)
    cells = fields.sample(centres)
    is_cloth = np.minimum(cells.edge_distances, cells.join_distances) > -CELL_SIZE
    grid = fields.create_grid(MAX_SUBDIVISION_COUNT)
    texture = sample_colours(grid.ravel(), fields.sample_panel_coords(grid).ravel())
    texture = texture.reshape(*grid.shape, 3).astype(np.float32)
    contrasts = _equalize_contrasts(texture, is_cloth)
    for tolerance in _TOLERANCES:
        counts = np.sqrt(contrasts / tolerance).round().clip(1, MAX_SUBDIVISION_COUNT)
        if counts.prod(1).sum() <= max_mean_count * len(counts):
            break
    for distances, is_near, count in (
        (cells.join_distances, np.abs(cells.join_distances) < CELL_SIZE, _LINE_SUBDIVISION_COUNT),
        (cells.band_distances, np.abs(cells.band_distances) < CELL_SIZE, _LINE_SUBDIVISION_COUNT),
        (cells.edge_distances, cells.edge_distances < _EDGE_MARGIN, _LINE_SUBDIVISION_COUNT),
        (cells.edge_distances, cells.edge_distances < CELL_SIZE, MAX_SUBDIVISION_COUNT),
    ):
        sines = _measure_normals(distances)[is_cloth]
        line_counts = np.ceil(count * sines * (sines > _MIN_CROSSING_SINE))
        counts = np.maximum(counts, line_counts * is_near[is_cloth, None])
    counts = counts.clip(min_count, MAX_SUBDIVISION_COUNT).astype(int)

    totals = counts.prod(1)
    cell_indices = np.arange(len(counts)).repeat(totals)
    ranks = np.arange(len(cell_indices)) - (totals.cumsum() - totals)[cell_indices]
    rows, columns = np.divmod(ranks, counts[cell_indices, 0])
    spacings = CELL_SIZE / counts[cell_indices]
    offsets = (np.column_stack([columns, rows]) + 0.5) * spacings - CELL_SIZE / 2
    edge_normals = _measure_normals(cells.edge_distances)[is_cloth][cell_indices]
    points = centres[is_cloth][cell_indices] + offsets @ (1, 1j)
    return ClothPoints(
        points,
        spacings,
        np.linalg.norm(spacings * edge_normals, axis=1),
        _sample_filtered(texture, (points - fields.corner) / CELL_SIZE, counts[cell_indices]),
    )


def _sample_filtered(texture: np.ndarray, cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the colours (P, 3) at the complex coordinates `cells`, in units of cells.

    `texture` has the finest subdivision, and is filtered along each axis for `counts` (P, 2).
    """
    colours, pixels = np.zeros((len(cells), 3), np.float32), cells * MAX_SUBDIVISION_COUNT
    for x_count in np.unique(counts[:, 0]).tolist():
        x_filtered = ndimage.correlate1d(texture, _design_kernel(x_count), 1)
        for y_count in np.unique(counts[counts[:, 0] == x_count, 1]).tolist():
            mask = (counts[:, 0] == x_count) & (counts[:, 1] == y_count)
            kernel = _design_kernel(y_count)
            y_offsets = np.arange(len(kernel), dtype=np.float32)[:, None] - len(kernel) // 2
            taps = _sample_offsets(x_filtered, pixels[mask], 1j * y_offsets)
            colours[mask] = np.tensordot(kernel, taps, 1)
    # Without this limit, the filter would ring on the plain cloth beside a letter.
    radii = MAX_SUBDIVISION_COUNT / 2 / counts
    neighbours = _sample_offsets(
        texture, pixels, _LIMIT_OFFSETS.real * radii[:, 0] + 1j * _LIMIT_OFFSETS.imag * radii[:, 1]
    )
    return colours.clip(neighbours.min(0), neighbours.max(0))


def _sample_offsets(texture: np.ndarray, pixels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return `texture` (K, P, 3) at the complex `pixels` (P,) plus `offsets` (K, 1 or P)."""
    coords = pixels.astype(np.complex64) + offsets.astype(np.complex64)
    return sample_image(texture, coords.real, coords.imag)


def _design_kernel(subdivision_count: int) -> np.ndarray:
    """Return the 1D filter of the finest texture, for `subdivision_count` Gaussians per cell."""
    spacing = MAX_SUBDIVISION_COUNT / subdivision_count  # pixels
    radius = round(_KERNEL_RADIUS * spacing)
    frequencies = np.fft.rfftfreq(2 * radius + 1, 1 / spacing)
    gains = np.exp(2 * np.square(np.pi * _SHARPENING_SIGMA * frequencies.clip(max=0.5)))
    gains *= np.interp(frequencies, _CUTOFF_FREQUENCIES, (1, 0))
    kernel = np.fft.fftshift(np.fft.irfft(gains, 2 * radius + 1))
    return kernel.astype(np.float32)


def _measure_contrasts(texture: np.ndarray) -> np.ndarray:
    """Return each cell's largest relative change of colour (H, W, 2) along x and along y."""
    stride = MAX_SUBDIVISION_COUNT // 2
    colours = texture[::stride, ::stride]
    steps = np.dstack(
        [
            np.abs(np.diff(colours, axis=axis, append=colours.take([-1], axis))).max(-1)
            for axis in (1, 0)
        ]
    )
    steps /= (colours @ LUMA_WEIGHTS + _ADAPTATION_LUMA)[..., None]
    # A large Gaussian reaches half a cell beyond its own, so that part must be as plain.
    return ndimage.maximum_filter(steps, 4, axes=(0, 1))[::2, ::2]


def _equalize_contrasts(texture: np.ndarray, is_cloth: np.ndarray) -> np.ndarray:
    """Return the contrasts (N, 2) of the cells `is_cloth`, with a uniform weave's at their median.

    A weave would look patchy if its cells were divided differently by chance.
    """
    contrasts = _measure_contrasts(texture)[is_cloth]
    medians = np.median(contrasts, axis=0)
    is_typical = (contrasts < _MAX_WEAVE_RATIO * medians) & (_MAX_WEAVE_RATIO * contrasts > medians)
    if not (has_weave := is_typical.mean(0) > _MIN_WEAVE_FRACTION).any():
        return contrasts
    # A button may have no more contrast than the weave, but it remains when that is blurred away.
    coarse = _measure_contrasts(
        ndimage.gaussian_filter(texture, _WEAVE_SIGMA, truncate=2, axes=(0, 1))
    )[is_cloth]
    trims = _TRIM_GAIN * (coarse - _MAX_WEAVE_RATIO * np.median(coarse, axis=0)).clip(0)
    return np.where(is_typical & has_weave, medians + trims, contrasts)


def _measure_normals(distances: np.ndarray) -> np.ndarray:
    """Return the absolute unit gradient (H, W, 2) of `distances`; diagonal where it is zero."""
    gradients = np.abs(np.gradient(distances)[::-1]) + np.finfo(np.float32).eps
    return np.moveaxis(gradients / np.hypot(*gradients), 0, -1)
