"""Previews of a garment's cut-outs, with the fitted pattern and its landmarks."""

from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from ..imaging.resample import resize_image, to_uint8
from ..segmentation.cutout import Cutout
from .garment import Garment
from .layout import Layout
from .spec import GarmentSpec

_HEIGHT = 512  # pixels
_MARGIN = 16  # pixels; keeps landmarks on the outline visible
_GREY = 0.6
_LANDMARK_COLOUR, _PATTERN_COLOUR = "#ffe040", "#30e0ff"
_POINT_RADIUS, _LABEL_MARGIN, _FONT_SIZE = 4, 30, 14  # pixels
_NECKLINE_FRACTIONS = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 31))


def render_garment_preview(garment: Garment, is_marked: bool = False) -> np.ndarray:
    """Return the cut-outs side by side as uint8 RGB, with the reading drawn if `is_marked`."""
    spec, images = garment.spec, []
    for layout, title in (spec.front, describe_spec(spec)), (spec.back, "back"):
        if layout:
            image = composite_cutout_on_grey(layout.source.cutout, _HEIGHT, _MARGIN)
            images.append(_draw_layout(image, layout, title) if is_marked else image)
    return np.hstack(images)


def describe_spec(spec: GarmentSpec) -> str:
    """Return the type, sleeves and neckline in a few words."""
    if not spec.neckline:
        return spec.type_name
    sleeves = "no" if spec.sleeve == "none" else spec.sleeve
    return f"{spec.type_name}, {sleeves} sleeves, neckline: {spec.neckline}"


def composite_cutout_on_grey(cutout: Cutout, height: int, margin: int = 0) -> np.ndarray:
    """Return `cutout` on grey as uint8 RGB, `height` pixels high plus `margin` on each side."""
    image = np.where(cutout.mask[..., None], cutout.image, np.float32(_GREY))
    resized = resize_image(image, max(1, height * image.shape[1] // len(image)), height)
    return to_uint8(np.pad(resized, ((margin,) * 2,) * 2 + ((0, 0),), constant_values=_GREY))


def _draw_layout(image: np.ndarray, layout: Layout, title: str) -> np.ndarray:
    canvas = Image.fromarray(image)
    draw = ImageDraw.Draw(canvas)
    draw_text = partial(
        draw.text, fill=_LANDMARK_COLOUR, font_size=_FONT_SIZE, stroke_width=2, stroke_fill="black"
    )

    def draw_polyline(points: np.ndarray, colour: str, width: int) -> None:
        scale = _HEIGHT / len(layout.source.cutout.mask)
        pixels = layout.source.placement.to_pixels(points) * scale + _MARGIN * (1 + 1j)
        draw.line(list(zip(pixels.real, pixels.imag, strict=True)), colour, width)

    for polygon in layout.outline.polygons:
        draw_polyline(np.append(polygon, polygon[0]), _PATTERN_COLOUR, 1)
    if neckline := layout.neckline:
        x = neckline.offset + neckline.half_width * _NECKLINE_FRACTIONS
        draw_polyline(x + 1j * neckline.compute_edge(x), _LANDMARK_COLOUR, 2)
    size = np.array(canvas.size) - 2 * _MARGIN
    positions = {}
    for name, *percent in layout.points:
        x, y = positions[name] = np.array(percent) / 100 * size + _MARGIN
        draw.circle((x, y), _POINT_RADIUS, _LANDMARK_COLOUR, "black")
    for name, (x, y) in positions.items():
        x = np.clip(x, _LABEL_MARGIN, canvas.width - _LABEL_MARGIN)
        draw_text((x, y + _POINT_RADIUS), name, anchor="ma")
    draw_text((_POINT_RADIUS, 0), title)
    return np.asarray(canvas)
