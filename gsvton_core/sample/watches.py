"""Procedural product photos of watches."""

import numpy as np
from PIL import Image, ImageDraw

_CANVAS_SIZE = 640, 1280  # width and height in pixels; twice the output size, for antialiasing
_CASE_RADIUS = 230  # canvas pixels
_LIGHT_DIAL_SUM = 400  # R + G + B above which a dial gets dark markings, for contrast
_METAL_COLOURS = (200, 202, 206), (212, 175, 95), (205, 150, 120), (58, 60, 64)
_STRAP_COLOURS = (
    (88, 48, 30),
    (28, 28, 30),
    (30, 50, 90),
    (150, 100, 55),
    (140, 30, 40),
    (50, 85, 60),
)
_DIAL_COLOURS = (240, 238, 230), (22, 24, 28), (20, 50, 100), (20, 85, 70), (225, 205, 165)


def draw_watch_photo(seed: int) -> np.ndarray:
    """Return the watch for `seed` as upright uint8 RGBA (640, 320, 4), crown at 3 o'clock."""
    rng = np.random.default_rng(seed)
    metal_colour, strap_colour, dial_colour = (
        options[rng.integers(len(options))]
        for options in (_METAL_COLOURS, _STRAP_COLOURS, _DIAL_COLOURS)
    )
    marking_colour = (25, 25, 28) if sum(dial_colour) > _LIGHT_DIAL_SUM else (238, 238, 232)
    image = Image.new("RGBA", _CANVAS_SIZE, (*strap_colour, 0))
    draw, (x, y), r = ImageDraw.Draw(image), np.divide(_CANVAS_SIZE, 2), _CASE_RADIUS

    def scale_colour(colour: tuple[int, ...], brightness: float) -> tuple[int, ...]:
        return tuple(min(255, round(brightness * value)) for value in colour)

    def polar_to_pixel(turns: float, radius_fraction: float) -> tuple[float, float]:
        return x + radius_fraction * r * np.sin(
            2 * np.pi * turns
        ), y - radius_fraction * r * np.cos(2 * np.pi * turns)

    strap_half_width = rng.uniform(0.42, 0.56) * r
    draw.rectangle(
        (x - strap_half_width, 12, x + strap_half_width, _CANVAS_SIZE[1] - 12), strap_colour
    )
    for row in range(20, _CANVAS_SIZE[1] - 36, 30):
        for sign in -0.8, 0.8:
            draw.line(
                (x + sign * strap_half_width, row, x + sign * strap_half_width, row + 18),
                scale_colour(strap_colour, 1.9),
                4,
            )
    for sign in -1, 1:
        lug_x = x + sign * (strap_half_width + 12)
        draw.rounded_rectangle(
            (lug_x - 14, y - 1.17 * r, lug_x + 14, y + 1.17 * r),
            10,
            scale_colour(metal_colour, 0.85),
        )
    draw.rounded_rectangle((x, y - 26, x + 1.15 * r, y + 26), 8, scale_colour(metal_colour, 0.8))
    for degree in range(0, 360, 3):
        highlight = 0.9 + 0.22 * np.sin(np.radians(2 * degree))
        draw.pieslice(
            (x - r, y - r, x + r, y + r), degree, degree + 4, scale_colour(metal_colour, highlight)
        )
    draw.ellipse(
        (*np.subtract((x, y), 0.87 * r), *np.add((x, y), 0.87 * r)),
        dial_colour,
        scale_colour(metal_colour, 0.55),
        5,
    )
    for minute in range(60):
        draw.line(
            [
                polar_to_pixel(minute / 60, 0.82),
                polar_to_pixel(minute / 60, 0.78 if minute % 5 else 0.72),
            ],
            marking_colour,
            2 if minute % 5 else 7,
        )
    for hour in 3, 6, 9, 12:
        draw.text(
            polar_to_pixel(hour / 12, 0.57), str(hour), marking_colour, anchor="mm", font_size=58
        )
    draw.text(polar_to_pixel(0, 0.3), "GS-VTON", marking_colour, anchor="mm", font_size=26)
    hours = rng.uniform(0, 12)
    for turns, radius_fraction, thickness in (hours / 12, 0.45, 13), (hours, 0.7, 9):
        draw.line(
            [polar_to_pixel(turns, -0.08), polar_to_pixel(turns, radius_fraction)],
            marking_colour,
            thickness,
        )
    draw.ellipse((x - 13, y - 13, x + 13, y + 13), metal_colour)
    return np.asarray(image.reduce(2))
