"""The point editor's content for a garment, a wrist or a portrait."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..anchors.portrait import Portrait
from ..anchors.wrist import Wrist
from ..garment.garment import Garment
from ..garment.preview import composite_cutout_on_grey, describe_spec
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, OrientedCrop
from ..imaging.resample import to_uint8
from .accessory import compute_close_up_crop, render_wrist_preview
from .jewellery import compute_portrait_crop, crop_portrait

type Box = tuple[float, float, float, float]  # left, top, width and height
_GARMENT_HEIGHT = 768  # pixels
_MAX_PHOTO_SIZE = 1280  # pixels along the longer side


@dataclass(frozen=True, eq=False)
class PointEditorContent:
    """Images positioned on one plane, the first on top, and draggable points on that plane."""

    images: Mapping[str, tuple[np.ndarray, Box]]  # uint8, by view name
    caption: str
    points: Sequence[tuple[str, float, float]] = ()  # (name, x, y), as in the node's text input
    unit: tuple[float, float] = (1, 1)  # the size on the plane of one unit of x and of y
    is_one_set: bool = False  # if so, dragging one point writes all of them to the text input


def build_garment_content(garment: Garment) -> PointEditorContent:
    """Return the cut-outs of `garment`, with landmarks in percent of the front cut-out."""
    images, left = {}, 0.0
    for name, cutout in zip(("Front", "Back"), garment.cutouts, strict=False):
        image = composite_cutout_on_grey(cutout, _GARMENT_HEIGHT)
        images[name] = image, (left, 0.0, image.shape[1], len(image))
        left += 4 * max(image.shape)
    height, width = images["Front"][0].shape[:2]
    caption = f"Read as: {describe_spec(garment.spec)}. Drag a point, then run."
    return PointEditorContent(
        images, caption, garment.spec.front.points, (width / 100, height / 100)
    )


def build_failure_content(image: np.ndarray) -> PointEditorContent:
    """Return `image`, the uint8 preview of a failed segmentation, with no points."""
    box = 0, 0, image.shape[1], len(image)
    return PointEditorContent({"Photo": (image, box)}, "What was taken for backdrop is magenta.")


def build_wrist_content(
    photo: np.ndarray, wrist: Wrist | None, shift_mm: float
) -> PointEditorContent:
    """Return `photo`, with two edge points and a hand point of `wrist` in pixel coordinates.

    If `wrist` is None, the points start near the centre of the photo.
    """
    size = np.array(photo.shape[1::-1])
    images = {"Photo": _create_photo_view(photo)}
    if wrist is None:
        pixel_coords = size / 2 + 0.1 * size.min() * np.array([[-1, 0], [1, 0], [0, -2]])
        caption = "Drag the edges onto the wrist or finger, then run."
    else:
        close_up = render_wrist_preview(photo, wrist), _get_crop_box(compute_close_up_crop(wrist))
        images = {wrist.kind.capitalize(): close_up} | images
        # Undo `shift_mm`, because it is applied again to user-supplied points.
        axial_offset = -shift_mm * wrist.width / wrist.width_mm
        pixel_coords = wrist.limb.to_pixel_coords(
            axial_offset - wrist.width * np.array([0, 0, 0.9]), np.array([-1, 1, 0])
        )
        caption = "Drag a point, then run."
    names = "edge", "edge", "hand"
    points = [(name, x, y) for name, (x, y) in zip(names, pixel_coords.tolist(), strict=True)]
    return PointEditorContent(images, caption, points, is_one_set=True)


def build_portrait_content(
    image: np.ndarray, kind: str, portrait: Portrait | None
) -> PointEditorContent:
    """Return the uint8 `image`, with the anchors of `kind` in pixel coordinates.

    If `portrait` is None, the points start near the centre of the image.
    """
    images = {"Photo": _create_photo_view(image)}
    names = ("neck", "neck", "chest") if kind == "necklace" else ("lobe", "lobe")
    if portrait is None:
        size = np.array(image.shape[1::-1])
        pixel_coords = size / 2 + 0.1 * size.min() * np.array([[-1, 0], [1, 0], [0, 2]])
        caption = "Drag the points onto the person, then run."
    else:
        crop = compute_portrait_crop(portrait)
        images = {kind.capitalize(): (crop_portrait(image, portrait), _get_crop_box(crop))} | images
        pixel_coords, caption = portrait.points, "Drag a point, then run."
    points = [(name, x, y) for name, (x, y) in zip(names, pixel_coords.tolist(), strict=False)]
    return PointEditorContent(images, caption, points, is_one_set=True)


def _create_photo_view(photo: np.ndarray) -> tuple[np.ndarray, Box]:
    size = np.array(photo.shape[1::-1])
    scale = max(size.max() / _MAX_PHOTO_SIZE, 1)
    width, height = np.ceil(size / scale).astype(int).tolist()
    crop = OrientedCrop(size / 2, IMAGE_DOWN_AXIS, scale, (width, height))
    return to_uint8(crop.extract(photo)), _get_crop_box(crop)


def _get_crop_box(crop: OrientedCrop) -> Box:
    (left, top), (width, height) = crop.to_source_coords(np.zeros(2)), crop.size
    return left, top, width * crop.scale, height * crop.scale
