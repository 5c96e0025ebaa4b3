"""The texture of one piece of cloth, continued past its edges so that it can wrap a body."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..imaging.colour import max_abs_channel_difference
from ..imaging.masks import dilate_mask
from ..imaging.resample import sample_image
from .fabric_analysis import FabricAnalysis
from .print_source import PrintSource

_NECK_FRACTION, _HEM_FRACTION = 0.22, 0.85  # of the length; a repeat is taken between them
# RGB differences from the fabric, from 0 to 1, at which a print starts to show and is opaque.
_PRINT_DIFFERENCES = 0.08, 0.26
# A movable print is clear of the edges: fractions of the half width, and of the length.
_MAX_PRINT_X, _PRINT_ROW_RANGE = 0.86, (0.13, 0.97)
_PRINT_GAP, _PRINT_MARGIN = 2, 4  # pixels


@dataclass(frozen=True, eq=False)
class Panel:
    """Rows run from the shoulder or waist to the hem, and the middle column is the centre line."""

    image: np.ndarray  # (H, W, 3) float32, without the photo's shading
    fabric: np.ndarray  # the same without its motifs, as the other side probably looks
    half_width: float  # of the photographed cloth, in pixels
    analysis: FabricAnalysis
    weave: np.ndarray | None = None  # (H, W, 3) log colour of plain fabric over its dye
    is_border: np.ndarray | bool = False  # (H, 1, 1): rows of plain fabric that repeat a print
    print_source: PrintSource | None = None  # the clean, photographed part of an all-over pattern

    @property
    def is_patterned(self) -> bool:
        """Whether the fabric has an all-over pattern, as opposed to being plain or banded."""
        return self.analysis.row_colours is None

    @property
    def length(self) -> int:
        return len(self.image)

    def sample_colours(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the colours at `columns` from the centre line and `rows` from the top."""
        return sample_image(self.image, columns + self.image.shape[1] / 2, rows)

    def wrap_coords(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `columns` and `rows`, moved onto the cloth by whole repeats."""
        start, width = _NECK_FRACTION * self.length, 2 * self.half_width
        height = _HEM_FRACTION * self.length - start
        return (columns + width / 2) % width - width / 2, (rows - start) % height + start

    @cached_property
    def print_alpha(self) -> np.ndarray:
        """The (H, W) opacity of the motifs that are clear of the neck and the edges."""
        difference = max_abs_channel_difference(self.image - self.fabric) * (not self.is_patterned)
        labels, _ = ndimage.label(dilate_mask(difference > _PRINT_DIFFERENCES[1], _PRINT_GAP))
        rows, columns = np.ogrid[: labels.shape[0], : labels.shape[1]]
        first_row, last_row = np.multiply(_PRINT_ROW_RANGE, self.length)
        is_margin = np.abs(columns - labels.shape[1] / 2) > _MAX_PRINT_X * self.half_width
        is_margin = is_margin | (rows < first_row) | (rows > last_row)
        is_print = ~np.isin(labels, np.append(labels[is_margin], 0))
        return (np.interp(difference, _PRINT_DIFFERENCES, [0, 1]) * is_print).astype(np.float32)

    @cached_property
    def image_without_print(self) -> np.ndarray:
        """`image` with the fabric in place of `print_alpha`."""
        is_print = dilate_mask(self.print_alpha > 0, _PRINT_MARGIN)
        return np.where(is_print[..., None], self.fabric, self.image)

    def remove_motifs(self) -> Panel:
        return replace(self, image=self.fabric)

    def guess_reverse(self) -> Panel:
        """Return the panel of the other side, whose colour blocks meet this one's at the seams."""
        if self.is_patterned:  # it may contain lettering, which must not be mirrored
            return self.remove_motifs()
        fabric = np.where(self.is_border, self.fabric, self.fabric[:, ::-1])
        return replace(self, image=fabric, fabric=fabric)
