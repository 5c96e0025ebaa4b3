"""A part of a portrait at a fixed metric scale, as the input of a packaged pixel classifier.

`python -m benchmarks.ear_classifier` trains the ear's classifier on procedural images.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from ..imaging.colour import LUMA_WEIGHTS
from ..imaging.oriented_crop import IMAGE_DOWN_AXIS, OrientedCrop, is_inside_image
from ..imaging.resample import make_pixel_grid, sample_image
from ..models.pixel_unet import load_unet
from .head import Head

_ZOOMS = 1.0, 0.82, 1.22  # the mean over these scales has fewer errors than any of them
_LOG_OFFSET = 0.06  # keeps the noise in black hair from being amplified
_CHROMA_GAIN, _DETAIL_GAIN = 5.0, 15.0  # give these channels about unit variance
_DETAIL_SIGMA = 1.5  # pixels; a wire is finer than this
_FACE_DISTANCE_SCALE = 8.0  # pixels from the face's outline at which that channel saturates


@dataclass(frozen=True)
class PortraitWindow:
    """The geometry of a classifier's input, and the name of its weights."""

    name: str
    size: tuple[int, int]  # width and height in pixels; multiples of the U-Net's stride
    centre_mm: tuple[float, float]  # from the anchor
    mm_per_pixel: float
    class_count: int

    @property
    def weights_path(self) -> Path:
        return Path(__file__).with_name(f"{self.name}_classifier.npz")

    @torch.inference_mode()
    def classify_pixels(
        self, photo: np.ndarray, head: Head, anchor: np.ndarray, sign: int = 1
    ) -> tuple[OrientedCrop, np.ndarray]:
        """Return the window at `anchor` in the uint8 `photo`, and probabilities (H, W, classes).

        If `sign` is -1, the classifier's input is mirrored; the result is not.
        """
        centre = anchor + head.pixels_per_mm * np.multiply(self.centre_mm, (sign, 1))
        crops = [
            OrientedCrop(
                centre, IMAGE_DOWN_AXIS, zoom * head.pixels_per_mm * self.mm_per_pixel, self.size
            )
            for zoom in _ZOOMS
        ]
        pixel_coords = crops[0].to_source_coords(make_pixel_grid(self.size[::-1]))
        sums = np.zeros((*self.size[::-1], self.class_count + 1), np.float32)
        for crop in crops:
            crop_coords = crop.to_crop_coords(pixel_coords)
            probabilities = self._classify_crop(photo, head, crop, sign)
            is_inside = is_inside_image(crop_coords, probabilities.shape)
            sums[is_inside, :-1] += sample_image(probabilities, *crop_coords[is_inside].T)
            sums[is_inside, -1] += 1
        is_valid = is_inside_image(pixel_coords, photo.shape)
        return crops[0], sums[..., :-1] / sums[..., -1:] * is_valid[..., None]

    def _classify_crop(
        self, photo: np.ndarray, head: Head, crop: OrientedCrop, sign: int
    ) -> np.ndarray:
        pixel_coords = crop.to_source_coords(make_pixel_grid(self.size[::-1]))
        channels = self.encode_image(
            crop.extract(photo[..., :3])[:, ::sign],
            np.median(head.sample_skin_colours(photo), axis=0),
            head.compute_signed_distances(pixel_coords)[:, ::sign] / crop.scale,
        )
        log_odds = load_unet(self.weights_path)(torch.from_numpy(channels).permute(2, 0, 1)[None])[
            0
        ]
        return log_odds.sigmoid().permute(1, 2, 0).numpy()[:, ::sign]

    def encode_image(
        self, image: np.ndarray, skin_colour: np.ndarray, face_distances: np.ndarray
    ) -> np.ndarray:
        """Return the float32 channels (H, W, 9) of the window's float RGB `image`.

        `face_distances` (H, W) is the signed distance inside the face's outline, in pixels.
        """
        log_image = np.log(image + _LOG_OFFSET)
        log_luma = log_image @ LUMA_WEIGHTS
        log_ratios = log_image - np.log(skin_colour + _LOG_OFFSET)
        relative_luma = log_ratios @ LUMA_WEIGHTS
        detail = log_luma - ndimage.gaussian_filter(log_luma, _DETAIL_SIGMA)
        channels = [
            log_luma + 1,
            relative_luma,
            _CHROMA_GAIN * (log_ratios - relative_luma[..., None])[..., ::2],
            _CHROMA_GAIN * (log_image[..., 0] - log_image[..., 2]) / 2,
            np.arcsinh(_DETAIL_GAIN * detail),
            np.tanh(face_distances / _FACE_DISTANCE_SCALE),
            4 * (make_pixel_grid(image.shape[:2]) / self.size - 0.5),
        ]
        return np.dstack(channels).astype(np.float32)
