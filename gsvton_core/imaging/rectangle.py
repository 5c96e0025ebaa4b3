"""Resamples a rectangle of an image to a model's input size, and blends the output back."""

import numpy as np
from scipy import ndimage

from .resample import resize_image, to_float32, to_uint8

_FEATHER_PIXELS = 3  # width of the blend, inside the mask's edge
_HORIZONTAL_MARGIN_RATIO = 0.3  # of the vertical margin

type Rectangle = tuple[int, int, int, int]  # left, top, right, bottom; may exceed the image


def fit_rectangle_to_mask(mask: np.ndarray, size: tuple[int, int], margin: float) -> Rectangle:
    """Return a rectangle that contains `mask` and has the aspect ratio of `size`.

    `margin` is the vertical padding, as a fraction of the height of the mask's bounding box.
    """
    coords, image_size = np.argwhere(mask)[:, ::-1], np.array(mask.shape[::-1])
    padding = margin * np.ptp(coords[:, 1]) * np.array([_HORIZONTAL_MARGIN_RATIO, 1])
    min_corner, max_corner = (
        (coords.min(0) - padding).clip(0),
        np.minimum(coords.max(0) + 1 + padding, image_size),
    )
    extent = np.ceil(((max_corner - min_corner) / size).max() * np.array(size)).astype(int)
    origin = np.rint((min_corner + max_corner - extent) / 2).astype(int)
    left, top = origin.clip(
        np.minimum(image_size - extent, 0), np.maximum(image_size - extent, 0)
    ).tolist()
    return left, top, left + int(extent[0]), top + int(extent[1])


def extract_rectangle(image: np.ndarray, rectangle: Rectangle, size: tuple[int, int]) -> np.ndarray:
    """Return `rectangle` of `image`, edge-padded and resized to `size`, as float32.

    The value range of `image` is preserved.
    """
    left, top, right, bottom = rectangle
    rows = np.arange(top, bottom).clip(0, image.shape[0] - 1)
    columns = np.arange(left, right).clip(0, image.shape[1] - 1)
    return resize_image(image[np.ix_(rows, columns)], *size)


def blend_into_rectangle(
    edited_crop: np.ndarray, image: np.ndarray, mask: np.ndarray, rectangle: Rectangle
) -> np.ndarray:
    """Return a copy of the uint8 `image` with `edited_crop` (0 to 1) blended into `mask`.

    `edited_crop` is resized to `rectangle`. Pixels outside `mask` are unchanged.
    """
    left, top, right, bottom = rectangle
    resized_crop = resize_image(edited_crop, right - left, bottom - top)
    weight = (ndimage.distance_transform_cdt(mask) / _FEATHER_PIXELS)[mask][:, None]
    weight = np.where(weight < 0, 1, weight.clip(max=1))  # negative if the mask has no edge
    rows, columns = np.nonzero(mask)
    result = image.copy()
    blended = weight * resized_crop[rows - top, columns - left] + (1 - weight) * to_float32(
        image[mask]
    )
    result[mask] = to_uint8(blended)
    return result
