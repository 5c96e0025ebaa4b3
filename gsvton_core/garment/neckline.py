"""The shape of a neck opening. Lengths are in centimetres."""

from dataclasses import dataclass, replace

import numpy as np

BAND_WIDTH = 1.8  # between the opening and the seam of a neck band
MAX_COLLAR_RISE = 3.0  # the rest of a collar is seen behind the neck
MAX_BACK_DIP = 7.0  # a deeper notch in the outline is the front neckline
MIN_ROUND_EXPONENT = 1.45  # of the superellipse; with less, it is a V
_BACK_DEPTH, _BACK_DEPTH_RATIO = 1.0, 0.15  # plus this fraction of the front's depth


@dataclass(frozen=True)
class Neckline:
    """The lower half of a superellipse, in the pattern's centimetres. Fields may be arrays."""

    half_width: float
    depth: float  # below `level`
    exponent: float = 2.2
    offset: float = 0.0  # from the centre line
    level: float = 0.0  # y at which it meets the shoulders
    rise: float = 0.0  # height of a collar above `level`
    trim_colour: tuple[float, ...] | None = None  # RGB of a contrasting band

    def compute_edge(self, x: np.ndarray) -> np.ndarray:
        """Return the y of the cloth's edge at `x`; outside the opening, that of its top."""
        fraction = (np.abs(x - self.offset) / self.half_width).clip(max=1)
        profile = (1 - fraction**self.exponent) ** (1 / self.exponent)
        return self.level - self.rise + (self.depth + self.rise) * profile

    def expand(self, margin: float) -> "Neckline":
        """Return the curve that runs `margin` centimetres outside this one."""
        return replace(self, half_width=self.half_width + margin, depth=self.depth + margin)


def guess_back_neckline(front: Neckline) -> Neckline:
    """Return the opening at the back of a garment whose front has the opening `front`."""
    depth = _BACK_DEPTH + _BACK_DEPTH_RATIO * front.depth - front.rise
    return Neckline(front.half_width, depth, level=front.level, rise=front.rise)
