"""The syntax of the `points` setting."""

import re

import numpy as np


def parse_coordinates(text: str) -> np.ndarray:
    """Return every decimal number in `text`, in order, as a float array (N,)."""
    return np.array(re.findall(r"-?\d+(?:\.\d+)?", text), float)
