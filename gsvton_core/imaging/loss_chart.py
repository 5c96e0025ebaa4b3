"""A line chart of the training loss."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

_SIZE, _MARGIN = np.array([512, 288]), 36  # pixels: (width, height), and around the plot area
_CAPTION_OFFSET, _FONT_SIZE = 22, 14  # pixels; the caption is above the plot area
_SMOOTHING_DIVISOR = 12  # the moving average spans the step count divided by this


def plot_loss_curve(losses: Sequence[float]) -> np.ndarray:
    """Return a uint8 RGB chart of the per-step `losses` (grey) and a moving average (orange)."""
    canvas = Image.new("RGB", tuple(_SIZE), "#202020")
    draw, values = ImageDraw.Draw(canvas), np.array(losses, float)
    draw.rectangle((_MARGIN, _MARGIN, *(_SIZE - _MARGIN)), outline="#606060")
    if len(values):
        mean = ndimage.uniform_filter1d(values, max(1, len(values) // _SMOOTHING_DIVISOR))
        max_loss = max(values.max(), 1e-9)
        for series, colour, width in (values, "#707070", 1), (mean, "#ffa040", 2):
            coords = np.column_stack([np.linspace(0, 1, len(series)), 1 - series / max_loss])
            draw.line((_MARGIN + coords * (_SIZE - 2 * _MARGIN)).ravel().tolist(), colour, width)
        caption = f"step {len(values)}   mean loss {mean[-1]:.4f}   scale 0 to {max_loss:.3f}"
        draw.text((_MARGIN, _MARGIN - _CAPTION_OFFSET), caption, "#e0e0e0", font_size=_FONT_SIZE)
    return np.asarray(canvas)
