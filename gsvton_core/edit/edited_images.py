"""Registers edited images to the cameras of the original views."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from ..errors import TryOnError
from ..imaging.masks import erode_mask
from ..imaging.resample import to_float32
from ..render import render_splat
from ..scene.camera import Camera
from ..scene.subject import Subject
from ..scene.views import Photo, View, Views, compute_digest
from .edit_regions import compute_edit_regions
from .key_views import KeyViews

_COMPARISON_SIDE = 480  # pixels; bounds the cost of rendering each candidate camera
_MAX_COLOUR_ERROR = 0.13  # mean absolute, 0 to 1; above it an image does not match its camera
_MIN_REGION_COVERAGE = 0.9  # of a pixel, for it to be compared
_MIN_COMPARED_PIXELS = 20  # exclusive; a smaller region is given `_MAX_COLOUR_ERROR`
_ASPECT_RATIO_TOLERANCE = 0.005  # relative; a smaller change is treated as a plain resize


@dataclass(frozen=True, eq=False)
class InMemoryPhoto:
    """A `Photo` backed by an array."""

    image: np.ndarray  # (H, W, 3), uint8

    @property
    def digest(self) -> str:
        return compute_digest(self.image)

    def read(self, width: int, height: int) -> np.ndarray:
        image = Image.fromarray(self.image).resize((width, height), Image.Resampling.LANCZOS)
        return np.asarray(image.convert("RGBA"))


@dataclass(frozen=True, eq=False)
class EditedImage:
    """An editor's output for one view."""

    name: str
    original_camera: Camera  # of the image before editing
    photo: Photo
    size: tuple[int, int]  # width and height after editing


def register_edited_key_views(subject: Subject, views: KeyViews, images: np.ndarray) -> Views:
    """Return posed views for uint8 RGB `images`, one per view of `views` and in the same order."""
    pairs = zip(views.cameras, views.replace_images(images).images, strict=True)
    edited_images = [
        EditedImage(f"image {image_number}", camera, InMemoryPhoto(image), image.shape[1::-1])
        for image_number, (camera, image) in enumerate(pairs, start=1)
    ]
    return register_edited_images(subject, views.category, edited_images)


def register_edited_images(
    subject: Subject, category: str, edited_images: Sequence[EditedImage]
) -> Views:
    """Return posed views for `edited_images`. Raise TryOnError on a mismatch with `subject`.

    An editor that changes the aspect ratio may stretch, crop or pad. Each image gets the candidate
    camera with the lowest colour error on the parts of the person that were not editable.
    """
    regions = compute_edit_regions(subject, category)
    person_splat = regions.person_splat
    region_flags = np.column_stack([regions.protected, ~regions.editable])[regions.person]
    values = torch.column_stack([person_splat.base_colours, torch.from_numpy(region_flags)])

    def compute_region_errors(camera: Camera, photo: Photo) -> list[float]:
        """Return the mean colour errors of `photo` on the protected and on all non-editable pixels.

        Both are measured because an edit may corrupt either.
        """
        scaled_camera = camera.limit_resolution(_COMPARISON_SIDE)
        rendering = render_splat(person_splat, scaled_camera, values=values).image.numpy()
        image = to_float32(photo.read(scaled_camera.width, scaled_camera.height)[..., :3])
        error = np.abs(image - rendering[..., :3])
        errors = [
            error[erode_mask(rendering[..., channel] > _MIN_REGION_COVERAGE, 1)]
            for channel in (3, 4)
        ]
        return [
            float(e.mean()) if len(e) > _MIN_COMPARED_PIXELS else _MAX_COLOUR_ERROR for e in errors
        ]

    views, view_errors = [], []
    for edited_image in edited_images:
        candidates = _build_candidate_cameras(edited_image.original_camera, *edited_image.size)
        errors = [compute_region_errors(candidate, edited_image.photo) for candidate in candidates]
        best_index = int(np.sum(errors, axis=1).argmin())
        views.append(View(edited_image.name, candidates[best_index], edited_image.photo))
        view_errors.append(min(errors[best_index]))
    if np.median(view_errors) > _MAX_COLOUR_ERROR:
        raise TryOnError(
            f"The edited images, such as {views[np.argmax(view_errors)].name}, do not show the "
            "person where the originals do. Keep their order, pose and framing."
        )
    return Views(subject.views.name, tuple(views), np.empty((0, 3)))


def _build_candidate_cameras(camera: Camera, width: int, height: int) -> list[Camera]:
    """Return `camera` stretched to `width` x `height`, and any cropped and padded variants.

    The variants are included only if the aspect ratio changes.
    """
    scales = width / camera.width, height / camera.height
    candidates = [camera.resize(width, height)]
    for scale in scales if abs(scales[0] / scales[1] - 1) > _ASPECT_RATIO_TOLERANCE else ():
        scaled_camera = camera.resize(round(scale * camera.width), round(scale * camera.height))
        left, top = (scaled_camera.width - width) // 2, (scaled_camera.height - height) // 2
        candidates.append(scaled_camera.crop(left, top, left + width, top + height))
    return candidates
