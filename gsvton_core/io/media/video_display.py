"""Converts a decoded video frame to what a player shows: upright, square pixels, sRGB."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ...errors import TryOnError
from ...imaging.camera_motion import THUMBNAIL_SIDE
from ...imaging.hdr import ColourEncoding
from ...storage.input_limits import check_limit
from .image_file import PRINCIPAL_POINT_KEY
from .video_filters import DISPLAY_MATRIX, DOLBY_VISION_RPU, read_side_data

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream

type CropRect = tuple[int, int, int, int]  # x, y, width, height

_MIN_THUMBNAIL_SIDE = 8  # pixels; the sharpness measure needs second differences
_PEAK_SAMPLE_SIDE = 96  # pixels; enough samples for a 99th percentile
_CHROMA_SCALE = 0.5  # of 4:2:0; at a higher resolution, coloured edges overshoot
_UNSPECIFIED_TRANSFER = 2  # ITU-T H.273
_LIMITED_RANGE, _FULL_RANGE = 1, 2  # AVColorRange
# Planar, because libswscale corrupts packed rgb48 when it interpolates chroma in full.
_RGB16 = "gbrp16le"
# libswscale flags. Its default RGB conversion truncates, which darkens by up to two 8-bit levels.
_AREA_FLAGS = 0x20  # SWS_AREA
_ACCURATE_FLAGS = 0x2 | 0x2000 | 0x40000  # SWS_BILINEAR | SWS_FULL_CHR_H_INT | SWS_ACCURATE_RND


@dataclass(frozen=True)
class DisplayTransform:
    """Transposes, flips, crops and then stretches a frame, in that order."""

    is_transposed: bool
    x_step: int  # -1 flips the axis
    y_step: int
    crop: CropRect | None
    pixel_aspect: float  # width over height of a pixel, after the transposition
    encoding: ColourEncoding

    @classmethod
    def from_first_frame(
        cls, name: str, stream: VideoStream, frame: VideoFrame, crop: CropRect | None
    ) -> DisplayTransform:
        """Return the transform that the tags of `stream` and the side data of `frame` specify."""
        # From the decoder, since the frames of PyAV 16 lack these tags.
        codec, sample_aspect = stream.codec_context, float(stream.sample_aspect_ratio or 1)
        encoding = ColourEncoding(codec.color_trc, codec.color_primaries)
        if encoding.transfer == _UNSPECIFIED_TRANSFER and read_side_data(frame, DOLBY_VISION_RPU):
            raise TryOnError(
                f"{name} is Dolby Vision without an HLG, HDR10 or SDR base layer (profile 5), so "
                "its colours cannot be decoded. Export it as HLG, HDR10 or SDR."
            )
        # ISO 14496-12: the row vector (x, y) times this matrix is the displayed position.
        matrix = np.eye(2)
        if content := read_side_data(frame, DISPLAY_MATRIX):
            matrix = np.frombuffer(content, np.int32).reshape(3, 3)[:2, :2].astype(float)
        is_transposed = bool(abs(matrix[0, 1]) > abs(matrix[0, 0]))
        x_scale, y_scale = np.diag(matrix[::-1] if is_transposed else matrix)
        transform = cls(
            is_transposed,
            -1 if x_scale < 0 else 1,
            -1 if y_scale < 0 else 1,
            crop,
            1 / sample_aspect if is_transposed else sample_aspect,
            encoding,
        )
        width, height = transform._compute_display_size(frame)
        check_limit(f"A frame of {name}", width * height, "pixels")
        return transform

    def render_thumbnail(self, frame: VideoFrame) -> np.ndarray:
        """Return the cropped uint8 luma of `frame`, at most `THUMBNAIL_SIDE` pixels per side."""
        scale = THUMBNAIL_SIDE / max(self._get_crop(frame)[2:])
        luma = self._extract_pixels(frame, "gray", _AREA_FLAGS, min(scale, 1))
        return np.pad(
            luma, [(0, max(_MIN_THUMBNAIL_SIDE - side, 0)) for side in luma.shape], "edge"
        )

    def measure_peak(self, frame: VideoFrame) -> float:
        """Return the highlight level of the cropped `frame`. Reference white and SDR give 1.0."""
        if not self.encoding.is_hdr:
            return 1.0
        scale = min(_PEAK_SAMPLE_SIDE / max(self._get_crop(frame)[2:]), _CHROMA_SCALE)
        return self.encoding.measure_peak(self._extract_pixels(frame, _RGB16, _AREA_FLAGS, scale))

    def render_image(self, frame: VideoFrame, peak: float) -> Image.Image:
        """Return `frame` as RGB, or as RGBA if it has alpha. `peak` is tone-mapped to white."""
        if self.encoding.is_srgb:
            pixels = self._extract_pixels(frame, "rgb24")
        else:
            pixels = self.encoding.convert_to_srgb(self._extract_pixels(frame, _RGB16), peak)
        image = Image.fromarray(pixels)
        if any(component.is_alpha for component in frame.format.components):
            image.putalpha(Image.fromarray(self._extract_pixels(frame, "rgba")[..., 3]))
        image = image.resize(self._compute_display_size(frame), Image.Resampling.LANCZOS)
        if self.crop:
            x, y, width, height = self._get_crop(frame)
            frame_width, frame_height = self._get_oriented_size(frame)
            centre = (frame_width / 2 - x) / width, (frame_height / 2 - y) / height
            image.info[PRINCIPAL_POINT_KEY] = centre
        return image

    def _get_oriented_size(self, frame: VideoFrame) -> tuple[int, int]:
        return (frame.height, frame.width) if self.is_transposed else (frame.width, frame.height)

    def _get_crop(self, frame: VideoFrame) -> CropRect:
        """Return `crop` clamped to `frame`, since a stream's size may change between frames."""
        frame_width, frame_height = self._get_oriented_size(frame)
        x, y, width, height = self.crop or (0, 0, frame_width, frame_height)
        x, y = min(x, frame_width - 1), min(y, frame_height - 1)
        return x, y, min(width, frame_width - x), min(height, frame_height - y)

    def _compute_display_size(self, frame: VideoFrame) -> tuple[int, int]:
        """Return the (width, height) of the cropped `frame` with square pixels.

        The undersampled axis is stretched, so that no resolution is lost.
        """
        width, height = self._get_crop(frame)[2:]
        return round(width * max(self.pixel_aspect, 1)), round(height / min(self.pixel_aspect, 1))

    def _extract_pixels(
        self,
        frame: VideoFrame,
        pixel_format: str,
        interpolation: int = _ACCURATE_FLAGS,
        scale: float = 1.0,
    ) -> np.ndarray:
        """Return `frame` in `pixel_format`, oriented, cropped and resampled by `scale`."""
        stored_width, stored_height = (
            max(1, round(side * scale)) for side in (frame.width, frame.height)
        )
        pixels = frame.reformat(
            stored_width,
            stored_height,
            pixel_format,
            interpolation=interpolation,
            src_color_range=frame.color_range,
            # RGB output ignores this, but with equal ranges PyAV 16 ignores the frame's matrix.
            dst_color_range=_LIMITED_RANGE if frame.color_range == _FULL_RANGE else _FULL_RANGE,
        ).to_ndarray()
        pixels = pixels.swapaxes(0, 1) if self.is_transposed else pixels
        x, y, width, height = (int(value * scale) for value in self._get_crop(frame))
        pixels = pixels[:: self.y_step, :: self.x_step]
        return pixels[y : y + max(height, 1), x : x + max(width, 1)]
