"""Reads grey and RGB TIFF files with more than 8 bits per sample.

Pillow rejects most of these sample formats, and clips the others when it converts them to 8 bits.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile

from ...errors import require_library
from ...imaging.resample import to_uint8

if TYPE_CHECKING:
    from tifffile import TiffPage

_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"  # TIFF and BigTIFF, in both byte orders
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB = 0, 1, 2  # PhotometricInterpretation
_UNSPECIFIED_SAMPLE, _PREMULTIPLIED_ALPHA = 0, 1  # ExtraSamples
_MAX_SAMPLES_PER_PIXEL = 8  # bounds the decoded size, allowing for extra mask channels
# TIFF does not define white for floats. Writers use 1, 255 or 65535, and HDR values exceed it.
# Each pair is the highest 99th percentile at which a white level is assumed, and that level.
_FLOAT_WHITE_LEVELS = (16, 1), (512, 255), (np.inf, 65535)
_HIGHLIGHT_PERCENTILE = 99  # ignores isolated bright samples


def is_high_depth_tiff(path: Path) -> bool:
    """Return whether `path` is a grey or RGB TIFF file with more than 8 bits per sample."""
    with path.open("rb") as file:
        if file.read(4) not in _SIGNATURES:
            return False
        file.seek(0)
        page = _read_first_page(file)
    return (
        page.dtype is not None
        and page.dtype.itemsize > 1
        and page.photometric in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB)
    )


class HighDepthTiff(ImageFile.ImageFile):
    """The first page of a TIFF file as an 8-bit Pillow image, decoded lazily."""

    format = "TIFF"

    def _open(self) -> None:
        self._page = page = _read_first_page(self.fp)
        if page.samplesperpixel > _MAX_SAMPLES_PER_PIXEL or page.imagedepth > 1:
            raise ValueError(f"its shape is {page.shape}")
        colour_mode = "RGB" if page.photometric == _RGB else "L"
        has_alpha = page.samplesperpixel > len(colour_mode)
        has_alpha &= tuple(page.extrasamples[:1]) != (_UNSPECIFIED_SAMPLE,)
        self._mode = colour_mode + "A" * has_alpha
        self._size = page.imagewidth, page.imagelength
        self._is_decoded = False
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = int(page.tags.valueof(ExifTags.Base.Orientation, 1))
        self.info["exif"] = exif.tobytes()
        if page.iccprofile and not _is_float(page):
            self.info["icc_profile"] = page.iccprofile

    def load(self) -> Any:
        if not self._is_decoded:
            self.im = Image.fromarray(_decode_page(self._page, self.mode)).im
            self._is_decoded = True
        return Image.Image.load(self)


def _read_first_page(file: Any) -> TiffPage:
    with require_library("tifffile", "Reading a TIFF file"):
        from tifffile import TiffFile
    return TiffFile(file).pages.first


def _is_float(page: TiffPage) -> bool:
    return page.dtype is not None and page.dtype.kind == "f"


def _decode_page(page: TiffPage, mode: str) -> np.ndarray:
    """Return the uint8 pixels of `page` in the layout of the Pillow `mode`."""
    # The unsqueezed shape is (planar samples, depth, height, width, interleaved samples).
    samples = np.concatenate(page.asarray(squeeze=False)[:, 0], axis=-1)
    colour_count = len(mode.removesuffix("A"))
    colour = _normalize_samples(samples[..., :colour_count], page)
    channels = [1 - colour if page.photometric == _MIN_IS_WHITE else colour]
    if mode.endswith("A"):
        channels.append(alpha := _normalize_samples(samples[..., colour_count, None], page))
        if tuple(page.extrasamples[:1]) == (_PREMULTIPLIED_ALPHA,):
            channels[0] = (channels[0] / np.where(alpha > 0, alpha, 1)).clip(0, 1)
    if page.iccprofile and _is_float(page):
        channels[0] = _convert_floats_to_srgb(channels[0], page.iccprofile)
    pixels = to_uint8(np.concatenate(channels, axis=-1))
    return pixels[..., 0] if mode == "L" else pixels


def _normalize_samples(samples: np.ndarray, page: TiffPage) -> np.ndarray:
    """Return `samples` as float32 in [0, 1], scaled by the white level inferred for `page`."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.nan_to_num(samples.astype(np.float32))
    if _is_float(page):
        highlight = 0 if page.iccprofile else np.percentile(values, _HIGHLIGHT_PERCENTILE)
        white_level = next(level for limit, level in _FLOAT_WHITE_LEVELS if highlight <= limit)
    else:
        white_level = 2 ** (page.bitspersample - (samples.dtype.kind == "i")) - 1
        if samples.itemsize > 2:
            # Wide integers usually hold 8-bit or 16-bit values unscaled.
            white_level = next(
                level for level in (255, 65535, white_level) if samples.max() <= level
            )
    return (values / np.float32(white_level)).clip(0, 1)


def _convert_floats_to_srgb(colour: np.ndarray, profile: bytes) -> np.ndarray:
    """Return the float `colour` converted from the ICC `profile` to sRGB.

    This precedes quantisation: floats are often linear, and 8 bits would band the shadows.
    """
    with require_library("imagecodecs", "Reading a floating-point TIFF file"):
        from imagecodecs import cms_profile, cms_transform
    is_grey = colour.shape[-1] == 1
    srgb = cms_transform(
        np.ascontiguousarray(colour[..., 0] if is_grey else colour),
        profile,
        cms_profile("srgb"),
        colorspace="gray" if is_grey else "rgb",
        outcolorspace="rgb",
    )
    return srgb[..., : colour.shape[-1]]
