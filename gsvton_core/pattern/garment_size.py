"""One ready-made size of a garment. Lengths are in centimetres."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class GarmentSize:
    name: str
    # Those that are fixed: full girths, "length", "inseam" and "shoulder".
    measurements: Mapping[str, float]
    # By girth name: the body for which the size is cut, minus the wearer's.
    body_offsets: Mapping[str, float]
    scale: float  # `Sizing.scale`, which all sizes share, so that a print keeps its size
    length_offset: float  # over the base size's length
    girth_ratio: float  # over the base size's girth


def reflect_into_range(values: np.ndarray, stop: float) -> np.ndarray:
    """Return `values` mirrored into the range from 0 to `stop`, as a print is continued."""
    return stop - np.abs(values % (2 * stop) - stop)
