"""Reads a garment from its photo files."""

from pathlib import Path

import numpy as np

from ..errors import TryOnError
from ..garment.garment import Garment
from ..garment.photo_reading import ProductPhoto
from ..garment.product_photo import GarmentHints, GarmentReader
from ..io.media.image_file import read_image

_ASPECT_TOLERANCE = 0.02  # relative; covers the rounding of a downscaled mask


def read_garment(
    reader: GarmentReader,
    front_path: Path,
    back_path: Path | None = None,
    hints: GarmentHints | None = None,
    mask_path: Path | None = None,
) -> Garment:
    """Return the garment in `front_path` and `back_path`. `mask_path` is the front's mask."""
    image = read_image(front_path)
    mask = _read_mask(mask_path, image.shape) if mask_path else None
    back = ProductPhoto(read_image(back_path), back_path.name) if back_path else None
    return reader.read_garment(ProductPhoto(image, front_path.name, mask), back, hints)


def _read_mask(path: Path, photo_shape: tuple[int, ...]) -> np.ndarray:
    """Return the alpha of the image at `path` if it has any, or else its brightness, 0 to 1."""
    image = read_image(path)
    (height, width), (photo_height, photo_width) = image.shape[:2], photo_shape[:2]
    if not np.isclose(width / height, photo_width / photo_height, _ASPECT_TOLERANCE):
        raise TryOnError(
            f"The mask {path.name} is {width} x {height} pixels, and its photo is {photo_width} x "
            f"{photo_height}. Give a mask with the photo's proportions."
        )
    values = image[..., 3] if image[..., 3].min() < 255 else image[..., :3].max(-1)
    # Some tools write the foreground as 1.
    return values / np.float32(max(values.max(), 1))
