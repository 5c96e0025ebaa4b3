"""Image decoding across file formats, bit depths, orientations and colour profiles."""

import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms
from support.colour_formulas import decode_srgb
from support.file_corruption import read_corrupted_copies

from gsvton_core.errors import TryOnError
from gsvton_core.io.media.image_file import read_colour_profile, read_image

pillow_heif.register_heif_opener()
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")
Y, X = np.indices((48, 64))
REFERENCE_IMAGE = np.dstack([40 + 2 * X, 60 + 3 * Y, np.full(X.shape, 120)]).astype(np.uint8)


def create_bgr_profile():
    """Return an ICC profile in which the first channel is blue."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


def save_with_exif_rotation(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(REFERENCE_IMAGE)).save(path, exif=exif.tobytes(), quality=98)


def save_with_bgr_profile(path):
    Image.fromarray(REFERENCE_IMAGE[..., ::-1]).save(
        path, icc_profile=create_bgr_profile(), quality=98
    )


def create_tiff_writer(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, photometric="rgb", **options)


REFERENCE_FLOAT = (REFERENCE_IMAGE / 255).astype(np.float32)
WRITERS = {
    "float16.tif": create_tiff_writer(REFERENCE_FLOAT.astype(np.float16)),
    "float32.tif": create_tiff_writer(REFERENCE_FLOAT, compression="zlib", predictor=True),
    "float64 to 255.tif": create_tiff_writer(REFERENCE_IMAGE.astype(np.float64), byteorder=">"),
    "float32 to 65535.tif": create_tiff_writer(REFERENCE_FLOAT * 65535, bigtiff=True),
    "float32 turned.tif": create_tiff_writer(
        np.rot90(REFERENCE_FLOAT), extratags=[(274, "H", 1, 6)]
    ),
    "float32 by OpenCV.tif": lambda path: cv2.imwrite(path, REFERENCE_FLOAT[..., ::-1]),
    "uint16 planar.tif": create_tiff_writer(
        np.moveaxis(REFERENCE_IMAGE, 2, 0) * np.uint16(257), planarconfig="separate"
    ),
    "uint16 profile.tif": create_tiff_writer(
        REFERENCE_IMAGE[..., ::-1] * np.uint16(257), iccprofile=create_bgr_profile()
    ),
    "uint32.tif": create_tiff_writer(REFERENCE_IMAGE * np.uint32(0x01010101), compression="lzw"),
    "int32 to 255.tif": create_tiff_writer(REFERENCE_IMAGE.astype(np.int32)),
    **dict.fromkeys(
        ("turned.JPG", "turned.webp", "turned.HEIC", "turned.tif"), save_with_exif_rotation
    ),
    **dict.fromkeys(("profile.png", "profile.jpg", "profile.heic"), save_with_bgr_profile),
    "plain.avif": lambda path: Image.fromarray(REFERENCE_IMAGE).save(path, quality=98),
    "cmyk.jpg": lambda path: (
        Image.fromarray(REFERENCE_IMAGE).convert("CMYK").save(path, quality=98)
    ),
    "deep.png": lambda path: cv2.imwrite(path, REFERENCE_IMAGE[..., ::-1] * np.uint16(257)),
    "deep.tiff": lambda path: cv2.imwrite(path, REFERENCE_IMAGE[..., ::-1] * np.uint16(257)),
    "bad profile.png": lambda path: Image.fromarray(REFERENCE_IMAGE).save(
        path, icc_profile=b"oops"
    ),
    "写真 really a png.jpg": lambda path: Image.fromarray(REFERENCE_IMAGE).save(path, "PNG"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_encoding_decodes_to_reference_image(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    image = read_image(path)
    assert (
        np.abs(image[..., :3].astype(int) - REFERENCE_IMAGE).mean() < 1.5
        and image[..., 3].min() == 255
    )
    for result in read_corrupted_copies(path, lambda: read_image(path), 40):
        assert result.dtype == np.uint8 and result.shape[2] == 4


def test_grey_and_alpha_images_expand_to_rgba(tmp_path):
    grey = REFERENCE_IMAGE[..., 0]
    Image.fromarray(grey * np.uint16(257)).save(tmp_path / "deep.png")
    Image.fromarray(REFERENCE_IMAGE[..., :2]).save(tmp_path / "clear.png")
    assert np.array_equal(read_image(tmp_path / "deep.png")[..., 2], grey)
    assert np.array_equal(read_image(tmp_path / "clear.png")[..., 2:], REFERENCE_IMAGE[..., :2])


@pytest.mark.parametrize(
    ("dtype", "white_level"),
    [
        ("f4", 1),
        ("f4", 255),
        ("f8", 1),
        ("i2", 32767),
        ("i4", 255),
        ("i4", 65535),
        ("u4", 2**32 - 1),
    ],
)
def test_high_depth_grey_tiff_is_scaled_to_its_white_level(tmp_path, dtype, white_level):
    grey = REFERENCE_IMAGE[..., 0]
    tifffile.imwrite(path := tmp_path / "a.tif", (grey / 255 * white_level).astype(dtype))
    assert np.abs(read_image(path)[..., :3] - grey[..., None].astype(int)).max() <= 1


def test_float_tiff_is_unpremultiplied_and_clipped(tmp_path):
    pixels = np.dstack([REFERENCE_FLOAT, np.ones(X.shape, np.float32)]) * 0.6
    pixels[0, :4, 0] = np.nan, -1, np.inf, 900
    create_tiff_writer(pixels, extrasamples=["assocalpha"])(path := tmp_path / "a.tif")
    image = read_image(path)
    assert np.array_equal(image[1:, :, :3], REFERENCE_IMAGE[1:]) and (image[..., 3] == 153).all()
    assert image[0, :4, 0].tolist() == [0, 0, 255, 255]


@pytest.mark.parametrize("colour_space", ["rgb", "gray"])
def test_linear_float_tiff_preserves_dark_values(tmp_path, colour_space):
    ramp = np.arange(256).reshape(16, 16, 1)
    linear_values = decode_srgb(ramp / 255).astype(np.float32)
    is_rgb = colour_space == "rgb"
    tifffile.imwrite(
        path := tmp_path / "a.tif",
        linear_values.repeat(3, 2) if is_rgb else linear_values[..., 0],
        photometric="rgb" if is_rgb else "minisblack",
        iccprofile=imagecodecs.cms_profile(
            colour_space,
            gamma=1.0,
            whitepoint=(0.3127, 0.329, 1),
            primaries=(0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1) if is_rgb else None,
        ),
    )
    assert np.abs(read_image(path)[..., :3] - ramp).max() <= 1


def test_heif_with_display_p3_code_points_is_converted_to_srgb(tmp_path):
    # sRGB red is (0.9175, 0.2003, 0.1386) in Display P3 (CSS Color 4).
    Image.new("RGB", (64, 64), (234, 51, 35)).save(
        path := tmp_path / "a.heic", quality=100, color_primaries=12, transfer_characteristics=13
    )
    assert np.abs(read_image(path)[8, 8, :3].astype(int) - (255, 0, 0)).max() < 8


def test_read_image_converts_to_requested_profile(tmp_path):
    save_with_bgr_profile(path := tmp_path / "a.png")
    Image.fromarray(REFERENCE_IMAGE).save(tmp_path / "b.png")
    assert np.array_equal(
        native_pixels := read_image(path, read_colour_profile(path))[..., :3],
        REFERENCE_IMAGE[..., ::-1],
    )
    assert (
        np.abs(
            read_image(tmp_path / "b.png", read_colour_profile(path))[..., :3]
            - native_pixels.astype(int)
        ).max()
        < 2
    )


@pytest.mark.parametrize("side", [13_200, 60_000])
def test_oversized_image_is_rejected_from_header(tmp_path, side):
    Image.fromarray(REFERENCE_IMAGE).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(TryOnError, match=r"a.png .*limit"):
        read_image(path)
