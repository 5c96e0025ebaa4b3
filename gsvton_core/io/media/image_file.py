"""Reads and writes image files, with EXIF orientation and colour management."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ...errors import TryOnError, is_out_of_memory, require_library
from ...imaging.hdr import ColourEncoding
from ...storage.atomic_write import write_atomically
from ...storage.input_limits import check_limit
from .high_depth_tiff import HighDepthTiff, is_high_depth_tiff

_FORMATS = "JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF", "HEIF"
IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".webp",
    ".tif",
    ".tiff",
    ".bmp",
    ".avif",
    ".heic",
    ".heif",
)
_LOSSY_QUALITY = 93  # Pillow's 0 to 100 scale; high, to preserve garment detail
_PNG_COMPRESS_LEVEL = 2  # zlib's 0 to 9 scale; favours speed over file size
# In the `info` of a cropped image: the optical axis as fractions of its width and height.
PRINCIPAL_POINT_KEY = "principal_point"


def list_images(directory: Path) -> list[Path]:
    """Return the sorted image paths in `directory`, without hidden files such as macOS's ._*."""
    return sorted(
        path
        for path in directory.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    )


@cache
def _register_formats() -> list[str]:
    """Register Pillow's decoders, and return the names in `_FORMATS` that Pillow can open."""
    with require_library("pillow-heif", "Reading images"):
        from pillow_heif import register_heif_opener
    register_heif_opener()
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Yield the image at `path`, decoded lazily.

    Decoding errors in the block become a `TryOnError`.
    """
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = (
                HighDepthTiff(path)
                if is_high_depth_tiff(path)
                else Image.open(path, formats=_register_formats())
            )
        with image:
            check_limit(path.name, image.width * image.height, "pixels")
            yield image
    except FileNotFoundError as error:
        raise TryOnError(f"{path} does not exist. Check the name.") from error
    except TryOnError:
        raise
    # Pillow's decoders share no exception type.
    except Exception as error:
        if is_out_of_memory(error):
            raise TryOnError(
                f"There is not enough free memory to decode {path.name}. Close other programs, "
                "or use a smaller image."
            ) from error
        # Without the absolute path that these errors quote: the message may go into a report.
        is_unknown = isinstance(error, UnidentifiedImageError)
        cause = "unknown format" if is_unknown else getattr(error, "strerror", None) or error
        raise TryOnError(
            f"{path.name} cannot be read as an image ({cause}). Save it again as JPEG or PNG."
        ) from error


def convert_to_rgba(image: Image.Image, profile: bytes | None = None) -> Image.Image:
    """Return `image` as RGBA in the colour space of the ICC `profile`, or sRGB if it is None."""
    embedded_profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif not embedded_profile and not (encoding := _get_nclx_encoding(image)).is_srgb:
        image = _convert_signal_to_srgb(image, encoding)
    rgba = image.convert("RGBA")
    mode = (
        {"CMYK": "CMYK", "L": "L", "LA": "L"}.get(image.mode, "RGB") if embedded_profile else "RGB"
    )
    if (
        embedded_profile == profile
        or (transform := _build_colour_transform(embedded_profile, mode, profile)) is None
    ):
        return rgba
    converted = transform.apply(image.convert(mode))
    converted.putalpha(rgba.getchannel("A"))
    return converted


def _get_nclx_encoding(image: Image.Image) -> ColourEncoding:
    """Return the H.273 code points of `image`, which HEIF may store instead of an ICC profile."""
    nclx = image.info.get("nclx_profile") or {}
    return ColourEncoding(nclx.get("transfer_characteristics", 0), nclx.get("color_primaries", 0))


def _convert_signal_to_srgb(image: Image.Image, encoding: ColourEncoding) -> Image.Image:
    pixels = np.array(image.convert("RGBA"))
    signal = pixels[..., :3] * np.uint16(65535 // 255)
    peak = encoding.measure_peak(signal) if encoding.is_hdr else 1.0
    pixels[..., :3] = encoding.convert_to_srgb(signal, peak)
    return Image.fromarray(pixels)


def needs_colour_conversion(image: Image.Image) -> bool:
    """Return whether the values stored in `image` may differ from `convert_to_rgba`'s sRGB."""
    return (
        bool(image.info.get("icc_profile"))
        or isinstance(image, HighDepthTiff)
        or image.mode in ("CMYK", "LAB")
        or not _get_nclx_encoding(image).is_srgb
    )


@lru_cache(8)
def _build_colour_transform(
    source: bytes | None, mode: str, target: bytes | None
) -> ImageCms.ImageCmsTransform | None:
    """Return the ICC transform from profile `source` in `mode` to profile `target` in RGB.

    A profile of None means sRGB. Return None for a corrupt profile, which viewers also ignore.
    """
    source_profile, target_profile = (
        io.BytesIO(profile) if profile else ImageCms.createProfile("sRGB")
        for profile in (source, target)
    )
    with suppress(ImageCms.PyCMSError):
        return ImageCms.buildTransform(source_profile, target_profile, mode, "RGB")
    return None


def read_image(path: Path, profile: bytes | None = None) -> np.ndarray:
    """Return the image at `path` as (H, W, 4) uint8 RGBA, in `profile` or else sRGB.

    The EXIF orientation is applied.
    """
    with open_image(path) as image:
        return np.asarray(convert_to_rgba(ImageOps.exif_transpose(image), profile))


def read_colour_profile(path: Path) -> bytes | None:
    """Return the ICC profile of the image at `path` if the image is RGB, or else None.

    Passing the profile to `read_image` preserves the stored pixel values.
    """
    with open_image(path) as image:
        return image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None


def write_image(path: Path, pixels: np.ndarray, profile: bytes | None = None) -> None:
    """Write uint8 `pixels` with the ICC `profile` to `path` atomically.

    The suffix of `path` selects the format.
    """
    with write_atomically(path) as temp_path:
        Image.fromarray(pixels).save(
            temp_path,
            quality=_LOSSY_QUALITY,
            subsampling=0,
            compress_level=_PNG_COMPRESS_LEVEL,
            icc_profile=profile,
        )
