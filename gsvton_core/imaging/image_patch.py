"""An image stored only within a bounding box, so that cost does not scale with the full image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .masks import get_bounding_box
from .oriented_crop import Box
from .resample import to_uint8


@dataclass(frozen=True, eq=False)
class Patch:
    """A float image that is 0 outside `box`."""

    box: Box
    values: np.ndarray  # (h, w) or (h, w, C), the size of the box

    @staticmethod
    def from_mask(mask: np.ndarray) -> Patch:
        """Return `mask` cropped to its non-zero pixels, or one zero pixel if there are none."""
        box = get_bounding_box(mask)
        if not mask[box].size:
            return Patch((slice(0, 1), slice(0, 1)), np.zeros((1, 1), np.float32))
        return Patch(box, mask[box].astype(np.float32))

    @property
    def corners(self) -> np.ndarray:
        """The (x, y) of the box's top-left and exclusive bottom-right corners, (2, 2)."""
        rows, columns = self.box
        return np.array([[columns.start, rows.start], [columns.stop, rows.stop]])

    def extract_box(self, box: Box) -> np.ndarray:
        """Return the float32 values in `box`, with 0 at pixels outside the patch."""
        shape = [span.stop - span.start for span in box]
        result = np.zeros((*shape, *self.values.shape[2:]), np.float32)
        starts = [max(a.start, b.start) for a, b in zip(box, self.box, strict=True)]
        stops = np.maximum(
            [min(a.stop, b.stop) for a, b in zip(box, self.box, strict=True)], starts
        )

        def get_intersection_slices(reference_box: Box) -> tuple[slice, ...]:
            return tuple(
                slice(start - span.start, stop - span.start)
                for start, stop, span in zip(starts, stops, reference_box, strict=True)
            )

        result[get_intersection_slices(box)] = self.values[get_intersection_slices(self.box)]
        return result

    def paste_onto(self, image: np.ndarray) -> np.ndarray:
        """Return a copy of a uint8 or float `image` with this RGBA patch's colours where alpha > 0.

        Colours are replaced, not blended. If `image` has an alpha channel, the result has the
        maximum of that alpha and the patch's.
        """
        result, mask = image.copy(), self.values[..., 3] > 0
        colours = self.values[mask][:, :3]
        result[self.box][mask, :3] = to_uint8(colours) if image.dtype == np.uint8 else colours
        if image.shape[2] == 4:
            alpha = self.values[mask][:, 3] * (255 if image.dtype == np.uint8 else 1)
            result[self.box][mask, 3] = np.maximum(result[self.box][mask, 3], alpha)
        return result

    def to_full_image(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the patch zero-padded to the height and width in `shape`, as float32."""
        return self.extract_box((slice(0, shape[0]), slice(0, shape[1])))
