"""Rotated and scaled image crops, and bounding boxes. Pixel coordinates are (x, y)."""

from dataclasses import dataclass

import numpy as np

from .opencv import import_opencv
from .resample import make_pixel_grid, sample_image, to_float32

type Box = tuple[slice, slice]  # rows and columns
IMAGE_DOWN_AXIS = np.array([0.0, 1.0])  # the down axis of an unrotated crop

_ANTIALIAS_BELOW_SCALE = 0.7  # source pixels per crop pixel; bilinear sampling would alias


def build_rotation_2d(down_axis: np.ndarray) -> np.ndarray:
    """Return the (2, 2) rotation, without reflection, with rows: right axis and `down_axis`."""
    return np.array([[down_axis[1], -down_axis[0]], down_axis])


def rotate_direction(direction: np.ndarray, radians: float) -> np.ndarray:
    """Return the 2D `direction` rotated by `radians`. Positive angles rotate +y towards +x."""
    return np.array([np.sin(radians), np.cos(radians)]) @ build_rotation_2d(direction)


def is_inside_image(
    pixel_coords: np.ndarray, shape: tuple[int, ...], margin: float = 0
) -> np.ndarray:
    """Return which `pixel_coords` (..., 2) are over `margin` pixels inside an image of `shape`."""
    x, y = np.moveaxis(pixel_coords, -1, 0)
    return (x > margin) & (x < shape[1] - margin) & (y > margin) & (y < shape[0] - margin)


def compute_bounding_box(points: np.ndarray, shape: tuple[int, ...], margin: float = 0) -> Box:
    """Return the bounding box of `points` (..., 2), padded by `margin` pixels.

    The box is clipped to an image of `shape` and is never empty.
    """
    size, points = np.array(shape[1::-1]), points.reshape(-1, 2)
    left, top = min_corner = np.floor(points.min(0) - margin).clip(0, size - 1).astype(int)
    right, bottom = np.ceil(points.max(0) + margin).clip(min_corner + 1, size).astype(int)
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def get_box_pixel_coords(box: Box) -> np.ndarray:
    """Return the image coordinates of the pixel centres in `box`, as float32 (H, W, 2)."""
    rows, columns = box
    centres = make_pixel_grid((rows.stop - rows.start, columns.stop - columns.start))
    return (centres + np.array([columns.start, rows.start])).astype(np.float32)


@dataclass(frozen=True, eq=False)
class OrientedCrop:
    """A rotated and scaled rectangle of a source image."""

    centre: np.ndarray  # (2,), in source pixels
    down_axis: np.ndarray  # (2,), the crop's +y axis as a unit vector in the source
    scale: float  # source pixels per crop pixel
    size: tuple[int, int]  # width and height, in crop pixels

    def to_source_coords(self, crop_coords: np.ndarray) -> np.ndarray:
        """Map the pixel `crop_coords` (..., 2) from the crop to the source image."""
        return (
            self.centre
            + (crop_coords - np.divide(self.size, 2))
            @ build_rotation_2d(self.down_axis)
            * self.scale
        )

    def to_crop_coords(self, source_coords: np.ndarray) -> np.ndarray:
        """Map the pixel `source_coords` (..., 2) from the source image to the crop."""
        offsets = (source_coords - self.centre) @ build_rotation_2d(self.down_axis).T / self.scale
        return offsets + np.divide(self.size, 2)

    def compute_source_box(self, shape: tuple[int, ...]) -> Box:
        """Return the crop's bounding box in a source of `shape`, padded for interpolation."""
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self.size
        return compute_bounding_box(self.to_source_coords(corners), shape, 2 * self.scale + 2)

    def compute_valid_mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return a boolean mask of the crop's pixels that are inside a source of `shape`."""
        return is_inside_image(self.to_source_coords(make_pixel_grid(self.size[::-1])), shape)

    def extract(self, image: np.ndarray) -> np.ndarray:
        """Return the crop of `image` as float32, with edge padding. uint8 is scaled to 0 to 1."""
        cv2, (rows, columns) = import_opencv(), self.compute_source_box(image.shape)
        region = image[rows, columns]
        region = region if region.dtype == np.uint8 else region.astype(np.float32)
        region_size = np.array(region.shape[1::-1])
        reduced_size = np.ceil(region_size / max(self.scale, 1)).astype(int)
        region = cv2.resize(region, reduced_size.tolist(), interpolation=cv2.INTER_AREA)
        # The centres of the first pixel and of its two neighbours define the affine map.
        coords = self.to_source_coords(np.array([[0.5, 0.5], [1.5, 0.5], [0.5, 1.5]]))
        origin, *neighbours = (coords - (columns.start, rows.start)) * reduced_size / region_size
        return cv2.warpAffine(
            to_float32(region) if region.dtype == np.uint8 else region,
            np.column_stack([*(neighbours - origin), origin - 0.5]),
            tuple(map(int, self.size)),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def warp_to_source(self, crop_image: np.ndarray, box: Box) -> np.ndarray:
        """Return `crop_image` resampled at each source pixel in `box`, as float32."""
        if self.scale < _ANTIALIAS_BELOW_SCALE:
            reduced_size = np.ceil(np.multiply(self.size, self.scale)).astype(int).tolist()
            crop_image = import_opencv().resize(
                crop_image.astype(np.float32),
                reduced_size,
                interpolation=import_opencv().INTER_AREA,
            )
        coords = self.to_crop_coords(get_box_pixel_coords(box)) * np.divide(
            crop_image.shape[1::-1], self.size
        )
        return sample_image(crop_image, coords[..., 0], coords[..., 1])
