"""A capture's photo file, decoded and undistorted on demand."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..errors import TryOnError
from ..imaging.resample import sample_image, to_uint8
from ..io.media.image_file import convert_to_rgba, open_image
from ..scene.camera import Camera
from ..scene.views import View, compute_digest
from ..storage.file_digest import compute_file_digest
from .lens import TABLE_SIZE

_TRANSPOSING_ORIENTATIONS = 5, 6, 7, 8  # EXIF orientations that swap width and height
_UNDO_ORIENTATION = {
    3: Image.Transpose.ROTATE_180,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}
_APPLY_QUARTER_TURN = {6: Image.Transpose.ROTATE_270, 8: Image.Transpose.ROTATE_90}
_LOSSY_SUFFIXES = ".jpg", ".jpeg"  # compression leaves small values around a mask's edges
_MASK_THRESHOLD = 127  # 8-bit level; the midpoint, for masks with soft or noisy edges


@dataclass(frozen=True, eq=False)
class CameraEntry:
    """One entry of a camera file."""

    name: str  # the photo's path as the file gives it
    camera: Camera
    lens_table: np.ndarray | None
    mask_name: str = ""  # the path of an image that is black where the photo is to be ignored


@dataclass(frozen=True, eq=False)
class PhotoFile:
    path: Path
    lens_table: np.ndarray | None
    follows_exif: bool
    applied_orientation: int = 1  # an EXIF orientation applied to the pixels; decoding inverts it
    mask: Path | None = None
    mask_transpose: Image.Transpose | None = None  # aligns the mask with the decoded photo

    @cached_property
    def digest(self) -> str:
        file_digests = map(compute_file_digest, filter(None, (self.path, self.mask)))
        return compute_digest(*file_digests, self.lens_table, self.follows_exif)

    def decode_image(self, min_side: int | None = None) -> Image.Image:
        """Return RGBA in the camera's orientation. A JPEG may be downscaled to `min_side`."""
        with open_image(self.path) as image:
            if min_side:
                image.draft("RGB", (min_side, min_side))
            rgba = convert_to_rgba(ImageOps.exif_transpose(image) if self.follows_exif else image)
        inverse_transpose = _UNDO_ORIENTATION.get(self.applied_orientation)
        return rgba if inverse_transpose is None else rgba.transpose(inverse_transpose)

    def read(self, width: int, height: int) -> np.ndarray:
        """Return undistorted (`height`, `width`, 4) uint8 RGBA, with `mask` as alpha if set.

        Pixels that undistortion takes from outside the photo are transparent.
        """
        image = self.decode_image(min(width, height))
        image = image.resize((width, height), Image.Resampling.LANCZOS)
        if self.mask:
            image.putalpha(_read_mask(self.mask, self.mask_transpose).resize(image.size))
        rgba = np.asarray(image)
        if self.lens_table is None:
            return rgba
        table_coords = ((np.arange(n) + 0.5) / n * (TABLE_SIZE - 1) + 0.5 for n in (width, height))
        source_coords = sample_image(self.lens_table, *np.meshgrid(*table_coords))
        undistorted = to_uint8(
            sample_image(rgba, source_coords[..., 0] * width, source_coords[..., 1] * height) / 255
        )
        undistorted[((source_coords < 0) | (source_coords > 1)).any(-1), 3] = 0
        return undistorted


def _read_mask(path: Path, transpose: Image.Transpose | None) -> Image.Image:
    """Return the mask at `path` with `transpose` applied: 255 on valid pixels, 0 elsewhere.

    The alpha channel is used if the image has transparency.
    """
    rgba = PhotoFile(path, None, False).decode_image()
    alpha = rgba.getchannel("A")
    has_transparency = alpha.getextrema()[0] != 255
    # In a lossless mask any value but 0 keeps a pixel, as some tools write 1.
    threshold = _MASK_THRESHOLD if has_transparency or path.suffix.lower() in _LOSSY_SUFFIXES else 0
    values = alpha if has_transparency else rgba.convert("L")
    mask = values.point(lambda value: 255 * (value > threshold))
    return mask if transpose is None else mask.transpose(transpose)


def get_exif_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation of `image`, 1 to 8, or 1 if `image` has no such tag."""
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def build_view(entry: CameraEntry, path: Path, mask_path: Path | None = None) -> View:
    """Return the view of `entry` and the photo at `path`, which may be a rescaled copy."""
    with open_image(path) as image:
        width, height = image.size
        orientation = get_exif_orientation(image)
    camera, is_transposed = entry.camera, orientation in _TRANSPOSING_ORIENTATIONS
    # COLMAP and nerfstudio ignore EXIF, so it applies only if the camera's shape is transposed.
    follows_exif = is_transposed and not _has_aspect_ratio(camera, width, height)
    size = (height, width) if follows_exif else (width, height)
    if not _has_aspect_ratio(camera, *size):
        raise TryOnError(
            f"{path.name} is {width} x {height}, but its camera is {camera.width} x "
            f"{camera.height}: the cameras do not match the photos. Use the photos that they "
            "were solved from."
        )
    # A transposed mask was made with the EXIF orientation applied, or else without it.
    transposes = _APPLY_QUARTER_TURN if follows_exif else _UNDO_ORIENTATION
    transpose = _align_mask(
        mask_path, camera, transposes.get(orientation) if is_transposed else None
    )
    photo = PhotoFile(
        path, entry.lens_table, follows_exif, mask=mask_path, mask_transpose=transpose
    )
    return View(path.name, camera.resize(*size), photo)


def _align_mask(
    path: Path | None, camera: Camera, quarter_turn: Image.Transpose | None
) -> Image.Transpose | None:
    """Return `quarter_turn` if the mask at `path` must rotate to the aspect ratio of `camera`."""
    if path is None:
        return None
    with open_image(path) as image:
        width, height = image.size
    if _has_aspect_ratio(camera, width, height):
        return None
    if quarter_turn is not None and _has_aspect_ratio(camera, height, width):
        return quarter_turn
    raise TryOnError(
        f"The mask {path.parent.name}/{path.name} is {width} x {height}, but its photo's camera is "
        f"{camera.width} x {camera.height}. Use a mask of the whole photo, or remove it."
    )


def _has_aspect_ratio(camera: Camera, width: int, height: int) -> bool:
    """Return whether `width` : `height` is the ratio of `camera`, within one pixel per side."""
    return abs(width * camera.height - height * camera.width) <= camera.width + camera.height
