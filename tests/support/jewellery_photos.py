"""Procedural product photos of jewellery, as uint8 RGBA, and masks of their colours."""

import numpy as np
from PIL import Image, ImageDraw

CHAIN_COLOUR, PENDANT_COLOUR = (20, 60, 240, 255), (20, 220, 40, 255)


def draw_necklace(is_loop=False, has_pendant=True):
    """Return a blue chain that is 10 pixels wide, with a green disc of 50 pixels below it."""
    image = Image.new("RGBA", (400, 460))
    draw = ImageDraw.Draw(image)
    draw.arc((20, 20, 380, 380), 0, 360 if is_loop else 180, CHAIN_COLOUR, 10)
    if has_pendant:
        draw.ellipse((175, 377, 224, 426), PENDANT_COLOUR)
    return np.array(image)


def draw_earrings(*colours):
    """Return one bar of 30 x 120 pixels for each of `colours`, side by side."""
    image = Image.new("RGBA", (80 * len(colours), 160))
    for index, colour in enumerate(colours):
        ImageDraw.Draw(image).rounded_rectangle(
            (80 * index + 25, 20, 80 * index + 54, 139), 12, colour
        )
    return np.array(image)


def flatten_on_white(rgba):
    return np.where(rgba[..., 3:] > 0, rgba[..., :3], np.uint8(255))


def find_colour_mask(image, colour):
    """Return the pixels of the uint8 `image` in which the main channel of `colour` dominates."""
    channel, values = np.argmax(colour[:3]), image[..., :3].astype(int)
    return values[..., channel] - np.delete(values, channel, -1).max(-1) > 45
