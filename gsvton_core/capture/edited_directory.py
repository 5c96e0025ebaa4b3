"""Reads a directory of edited images or masks that are named after a capture's photos."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import TryOnError
from ..io.media.image_file import list_images, open_image
from ..scene.views import Views
from .photo_file import PhotoFile, get_exif_orientation

_ROTATE_180_ORIENTATION = 3  # EXIF value
_MAX_MASK_SIDE = 1024  # pixels; masks are lifted onto Gaussians at no more than this
_ASPECT_TOLERANCE = 0.03  # relative; allows for a size rounded by an editor


@dataclass(frozen=True, eq=False)
class EditedFile:
    view_index: int  # index into the capture's views
    photo: PhotoFile
    size: tuple[int, int]  # width and height in pixels, after orientation


def read_edited_files(directory: Path, views: Views) -> list[EditedFile]:
    """Return the images in `directory`, in the order of `views`.

    An image matches a view by file name, ignoring suffix and case.
    """
    if not directory.is_dir():
        raise TryOnError(f"{directory} is not a directory. Give the one that holds the images.")
    view_indices_by_stem = defaultdict(list)
    for view_index, view in enumerate(views):
        view_indices_by_stem[_fold_stem(view.name)].append(view_index)
    paths_by_view: dict[int, Path] = {}
    for path in list_images(directory):
        matches = view_indices_by_stem[_fold_stem(path.name)]
        if len(matches) != 1:
            raise TryOnError(
                f"{path} is named like {len(matches) or 'none'} of the capture's photos. Name "
                f"each image after one of them, such as {views.views[0].name}."
            )
        if (first_path := paths_by_view.setdefault(matches[0], path)) != path:
            raise TryOnError(f"{first_path} and {path.name} edit the same photo. Keep one of them.")
    if not paths_by_view:
        raise TryOnError(f"{directory} holds no images. Add images named like the photos.")
    return [
        _build_edited_file(view_index, views, path)
        for view_index, path in sorted(paths_by_view.items())
    ]


def read_masks(directory: Path, views: Views) -> list[np.ndarray]:
    """Return one undistorted (H, W) mask in 0..1 from `directory` for each of `views`.

    White marks the garment; black and transparent pixels mark the rest. A view with no file gets an
    all-zero mask.
    """
    masks = [np.zeros((1, 1), np.float32)] * len(views)
    for mask_file in read_edited_files(directory, views):
        camera = views.views[mask_file.view_index].camera.limit_resolution(_MAX_MASK_SIDE)
        if not np.isclose(
            np.divide(*mask_file.size), camera.width / camera.height, _ASPECT_TOLERANCE
        ):
            raise TryOnError(
                f"{mask_file.photo.path} is {mask_file.size[0]} x {mask_file.size[1]}, which is "
                "not the shape of its photo. Paint the mask on the whole photo."
            )
        rgba = mask_file.photo.read(camera.width, camera.height) / np.float32(255)
        masks[mask_file.view_index] = rgba[..., :3].mean(-1) * rgba[..., 3]
    return masks


def _fold_stem(name: str) -> str:
    return Path(name).stem.casefold()


def _build_edited_file(view_index: int, views: Views, path: Path) -> EditedFile:
    """Return the edit at `path`, with the lens distortion and orientation of view `view_index`."""
    original, camera = views.views[view_index].photo, views.views[view_index].camera
    if not isinstance(original, PhotoFile):  # rendered from a splat, so with no lens or EXIF
        photo = PhotoFile(path, None, follows_exif=True)
        return EditedFile(view_index, photo, photo.decode_image().size)
    photo = PhotoFile(path, original.lens_table, follows_exif=True)
    width, height = size = photo.decode_image().size
    with open_image(original.path) as image:
        orientation = 1 if original.follows_exif else get_exif_orientation(image)
    # Most editors apply the EXIF orientation to the pixels, but some only drop the tag.
    may_be_transposed = (width - height) * (camera.width - camera.height) <= 0
    if orientation == _ROTATE_180_ORIENTATION or (orientation != 1 and may_be_transposed):
        photo = replace(photo, applied_orientation=orientation)
        size = photo.decode_image().size
    return EditedFile(view_index, photo, size)
