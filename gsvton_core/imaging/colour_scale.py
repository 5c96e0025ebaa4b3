"""Maps a non-negative quantity to colours, and draws the legend."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

from .opencv import import_opencv
from .resample import to_float32, to_uint8

_TABLE_SIZE = 256  # entries of an OpenCV colour map
# The legend's layout, as fractions of its height.
_TITLE_Y, _BAR_TOP, _BAR_BOTTOM, _TICK_BOTTOM, _LABEL_Y = 0.2, 0.38, 0.6, 0.66, 0.8
_FONT_SIZE = 0.19
_BAR_INSET = 0.08  # of the legend's width, on each side
_TEXT_COLOUR = "#202020"
_LEGEND_SUPERSAMPLING = 2  # keeps the font's size above zero in the smallest legend


@dataclass(frozen=True)
class ColourScale:
    """A scale from 0 to the last tick."""

    title: str
    ticks: tuple[float, ...]
    colour_map: str  # the name of an OpenCV constant
    map_range: tuple[float, float]  # the positions in the colour map, 0 to 1, of the scale's ends
    exponent: float = 1.0  # the scale is linear in this power; below 1 it resolves small values

    @cached_property
    def _table(self) -> np.ndarray:
        cv2 = import_opencv()
        levels = to_uint8(np.linspace(*self.map_range, _TABLE_SIZE))
        return to_float32(
            cv2.applyColorMap(levels[None], getattr(cv2, self.colour_map))[0, :, ::-1]
        )

    def compute_fractions(self, values: np.ndarray) -> np.ndarray:
        """Return the position of each of `values` along the scale, clipped to 0 to 1."""
        return (values / self.ticks[-1]).clip(0, 1) ** self.exponent

    def compute_colours(self, values: np.ndarray) -> np.ndarray:
        """Return the float32 RGB (..., 3) of `values`, from 0 to 1."""
        return self._table[np.rint(self.compute_fractions(values) * (_TABLE_SIZE - 1)).astype(int)]

    def draw_legend(self, width: int, height: int, background_level: float) -> np.ndarray:
        """Return the title, colour bar and tick labels as uint8 RGB (`height`, `width`, 3)."""
        width, height = _LEGEND_SUPERSAMPLING * width, _LEGEND_SUPERSAMPLING * height
        pixels = np.full((height, width, 3), background_level)
        left, top = round(_BAR_INSET * width), round(_BAR_TOP * height)
        bar_width = width - 2 * left
        pixels[top : round(_BAR_BOTTOM * height), left : width - left] = self.compute_colours(
            self.ticks[-1] * np.linspace(0, 1, bar_width) ** (1 / self.exponent)
        )
        canvas = Image.fromarray(to_uint8(pixels))
        draw, font_size = ImageDraw.Draw(canvas), _FONT_SIZE * height

        def draw_text(x: float, y: float, text: str) -> None:
            draw.text((x, y * height), text, _TEXT_COLOUR, anchor="mm", font_size=font_size)

        draw_text(width / 2, _TITLE_Y, self.title)
        for tick, fraction in zip(
            self.ticks, self.compute_fractions(np.array(self.ticks)), strict=True
        ):
            x = left + fraction * (bar_width - 1)
            line = x, _BAR_BOTTOM * height, x, _TICK_BOTTOM * height
            draw.line(line, _TEXT_COLOUR, _LEGEND_SUPERSAMPLING)
            draw_text(x, _LABEL_Y, f"{tick:g}+" if tick == self.ticks[-1] else f"{tick:g}")
        return np.asarray(canvas.reduce(_LEGEND_SUPERSAMPLING))
