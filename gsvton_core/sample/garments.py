"""Procedural product photos of T-shirts, laid flat on a white background."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_CANVAS_SIZE = 2000  # pixels; twice the output size, for antialiasing
_CENTRE_X = _CANVAS_SIZE // 2
_LEFT_OUTLINE = (810, 230), (500, 340), (150, 760), (390, 950), (520, 790), (510, 1780)
_NAVY, _CREAM, _CORAL, _GOLD, _TEAL = "#1d2f54", "#f3ead6", "#e4573d", "#f2b134", "#16786f"

type Design = Callable[[ImageDraw.ImageDraw, bool], None]


def _draw_text(draw: ImageDraw.ImageDraw, text: str, y: int, font_size: int, colour: str) -> None:
    font = ImageFont.load_default(font_size)
    draw.text(
        (_CENTRE_X, y), text, colour, font, "mm", stroke_width=font_size // 36, stroke_fill=colour
    )


def _draw_sunset_design(draw: ImageDraw.ImageDraw, is_front: bool) -> None:
    draw.rectangle((0, 0, _CANVAS_SIZE, _CANVAS_SIZE), _NAVY)
    if not is_front:
        _draw_text(draw, "WEST COAST", 560, 100, _GOLD)
        return
    sun_box = 740, 540, 1260, 1060
    draw.ellipse(sun_box, _CORAL)
    draw.pieslice(sun_box, 180, 360, _GOLD)
    for index, y in enumerate(range(790, 1060, 56)):
        draw.rectangle((700, y, 1300, y + 10 + 5 * index), _NAVY)
    _draw_text(draw, "GOLDEN HOUR", 1170, 96, _CREAM)
    _draw_text(draw, "fresh off the splat", 1275, 58, _CORAL)


def _draw_stripes_design(draw: ImageDraw.ImageDraw, is_front: bool) -> None:
    draw.rectangle((0, 0, _CANVAS_SIZE, _CANVAS_SIZE), _CREAM)
    for y in range(520, _CANVAS_SIZE, 110):
        draw.rectangle((0, y, _CANVAS_SIZE, y + 46), _CORAL)
    draw.rectangle((0, 0, 514, _CANVAS_SIZE // 2), _NAVY)
    draw.rectangle((_CANVAS_SIZE - 514, 0, _CANVAS_SIZE, _CANVAS_SIZE // 2), _NAVY)


def _draw_team_design(draw: ImageDraw.ImageDraw, is_front: bool) -> None:
    draw.rectangle((0, 0, _CANVAS_SIZE, _CANVAS_SIZE), _TEAL)
    _draw_text(draw, "SPLATS" if is_front else "GAUSS", 650, 150, _GOLD)
    _draw_text(draw, "27", 1020, 480 if is_front else 580, _CREAM)


_DESIGNS: dict[str, tuple[Design, str]] = {
    "sunset": (_draw_sunset_design, _GOLD),
    "stripes": (_draw_stripes_design, _NAVY),
    "team": (_draw_team_design, _GOLD),
}
GARMENT_NAMES, GARMENT_TYPE = tuple(_DESIGNS), "t-shirt"


def draw_garment_photo(name: str, is_front: bool) -> np.ndarray:
    """Return garment `name` of `GARMENT_NAMES` as uint8 RGB (1000, 1000, 3).

    The photo shows the front if `is_front`, and the back otherwise.
    """
    draw_design, collar_colour = _DESIGNS[name]
    cloth, mask = (
        Image.new("RGB", (_CANVAS_SIZE, _CANVAS_SIZE)),
        Image.new("L", (_CANVAS_SIZE, _CANVAS_SIZE)),
    )
    draw, mask_draw = ImageDraw.Draw(cloth), ImageDraw.Draw(mask)
    draw_design(draw, is_front)
    neckline_depth = 150 if is_front else 50
    draw.ellipse((780, 200 - neckline_depth, 1220, 260 + neckline_depth), collar_colour)
    mask_draw.polygon(
        [*_LEFT_OUTLINE, *((_CANVAS_SIZE - x, y) for x, y in reversed(_LEFT_OUTLINE))], 255
    )
    mask_draw.ellipse((820, 240 - neckline_depth, 1180, 220 + neckline_depth), 0)
    photo = Image.composite(cloth, Image.new("RGB", cloth.size, "white"), mask)
    return np.asarray(photo.reduce(2))
