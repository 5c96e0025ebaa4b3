"""A watch with coloured markers, whose position and rotation can be measured in a result."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from gsvton_core.imaging.masks import keep_largest_component

RED, GREEN, BLUE, STRAP = (230, 20, 20), (20, 200, 20), (20, 40, 230), (40, 40, 40)


def draw_marked_watch(angle=0, background=None, y_scale=1.0):
    """Draw a blue dial with a red marker at 12 o'clock and a green marker at 3 o'clock."""
    image = Image.new("RGBA", (900, 900), (*STRAP, 0))
    painter = ImageDraw.Draw(image)
    painter.rectangle((385, 110, 515, 790), STRAP)
    painter.rectangle((450, 435, 602, 465), (170, 150, 90))
    painter.ellipse((320, 320, 580, 580), (170, 150, 90))
    for (x, y), radius, colour in (
        ((450, 450), 110, BLUE),
        ((450, 385), 22, RED),
        ((515, 450), 22, GREEN),
    ):
        painter.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
    image = image.rotate(angle, Image.Resampling.BICUBIC).resize((900, round(900 * y_scale)))
    if background is not None:
        image = Image.alpha_composite(background.convert("RGBA").resize(image.size), image).convert(
            "RGB"
        )
    return np.asarray(image)


def find_colour_coords(image, colour):
    colour_mask = np.abs(image[..., :3] * 255 - colour).max(-1) < 70
    return np.argwhere(keep_largest_component(colour_mask & (image[..., 3] > 0.5)))[:, ::-1] + 0.5


def measure_dial(image):
    """Return the dial's centre and diameters in `image`, and unit vectors to 12 and 3 o'clock.

    The centre and diameters are in pixels.
    """
    dial_coords = np.vstack([find_colour_coords(image, colour) for colour in (BLUE, RED, GREEN)])
    centre, diameters, _ = cv2.fitEllipse(cv2.convexHull(dial_coords.astype(np.float32)))
    marker_offsets = [find_colour_coords(image, colour).mean(0) - centre for colour in (RED, GREEN)]
    return (
        np.array(centre),
        np.array(diameters) + 1,
        *(m / np.linalg.norm(m) for m in marker_offsets),
    )


def compute_angle_degrees(first, second):
    return np.degrees(np.arccos(np.clip(first @ second, -1, 1)))
