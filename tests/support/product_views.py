"""Renders a flat product image as a closed loop, from known angles, as in a shop's photo."""

import cv2
import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from .marked_watch import BLUE, GREEN, RED

GOLD, LINING = (200, 160, 60), (230, 120, 200)  # LINING colours the inside of the loop
_OVERSAMPLING = 1.6  # points per pixel along each axis, which leaves no holes


def draw_marked_ring():
    """Draw an unrolled vertical ring with a blue stone: red marker above it, green to its right."""
    image = Image.new("RGBA", (140, 400), (*GOLD, 0))
    painter = ImageDraw.Draw(image)
    painter.rectangle((50, 0, 90, 400), GOLD)
    for (x, y), radius, colour in (
        ((70, 200), 65, BLUE),
        ((70, 165), 14, RED),
        ((105, 200), 14, GREEN),
    ):
        painter.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
    return np.asarray(image)


def render_loop_view(
    front, head_half_length, radius, yaw, pitch=0, roll=0, thickness=10, lining=LINING
):
    """Return uint8 RGBA of the vertical RGBA image `front`, bent into a loop of `radius` pixels.

    The middle `2 * head_half_length` rows stay flat, and the end rows are repeated. In degrees,
    `pitch` rotates about the loop's axis, `yaw` about the vertical, and `roll` in the image.
    """
    height, width = front.shape[:2]
    start = np.arcsin(head_half_length / radius)
    half_length = head_half_length + radius * (np.pi - start)
    lengths, x = np.meshgrid(
        np.arange(-half_length, half_length, 1 / _OVERSAMPLING),
        np.arange(0, width, 1 / _OVERSAMPLING),
    )
    rgba = front[(lengths + height / 2).clip(0, height - 1).astype(int), x.astype(int)]
    is_opaque = rgba[..., 3] > 127
    is_rim = (
        is_opaque & (cv2.erode(is_opaque.view(np.uint8), np.ones((5, 5)), borderValue=0) == 0)
    )[is_opaque]
    lengths, x, colours = lengths[is_opaque], x[is_opaque] - width / 2, rgba[is_opaque][:, :3]
    is_head = np.abs(lengths) < head_half_length
    angles = np.sign(lengths) * (start + (np.abs(lengths) - head_half_length) / radius) * ~is_head
    normals = np.c_[0 * x, np.sin(angles), np.cos(angles)]
    points = np.where(
        is_head[:, None], np.c_[0 * x, lengths, 0 * x + radius * np.cos(start)], radius * normals
    ) + np.outer(x, (1, 0, 0))
    layers = [
        (points, colours),
        (points - thickness * normals, np.broadcast_to(lining, colours.shape)),
    ]
    layers += [
        ((points - depth * normals)[is_rim], 0.8 * colours[is_rim])
        for depth in np.arange(1, thickness, 0.7)
    ]
    points, colours = (np.vstack(parts) for parts in zip(*layers, strict=True))
    points = Rotation.from_euler("xyz", (pitch, yaw, roll), degrees=True).apply(points)
    order, side = points[:, 2].argsort(), 2 * round(1.2 * np.hypot(radius, width / 2))
    columns, rows = (points[order, :2] + side / 2).astype(int).T
    view = np.zeros((side, side, 4), np.uint8)
    view[rows, columns] = np.c_[colours[order], np.full(len(order), 255)]
    return view


def place_on_backdrop(view, backdrop):
    """Return the RGBA `view` over the RGB colour or image `backdrop`, as uint8 RGB."""
    alpha = cv2.GaussianBlur(view[..., 3] / 255, (0, 0), 0.5)[..., None] * (view[..., 3:] > 0)
    return (view[..., :3] * alpha + np.multiply(backdrop, 1 - alpha)).astype(np.uint8)
