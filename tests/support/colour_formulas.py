"""Reference colour formulas, independent of the product's."""

import numpy as np


def decode_srgb(signal):
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
