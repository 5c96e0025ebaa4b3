"""Reads a capture directory: finds its camera file and pairs each camera with its photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import TryOnError
from ..io.splat.ply import read_points
from ..scene.capture_views import CaptureViews
from ..scene.views import Views
from ..storage.input_limits import check_limit
from ..storage.read_scope import ReadScope
from . import colmap
from .camera_json import read_inria_cameras, read_transforms
from .dataparser import read_splat_transforms
from .photo_file import CameraEntry, build_view
from .photo_finder import PhotoFinder

_TRANSFORMS_FILES = "transforms.json", "transforms_train.json"
_MODEL_PATTERNS = "sparse/[0-9]*", "sparse", "colmap/sparse/[0-9]*"  # in order of preference
_INRIA_CAMERA_FILE = "cameras.json"


@dataclass(frozen=True, eq=False)
class CameraFile:
    entries: Sequence[CameraEntry]  # sorted by name
    photo_finder: PhotoFinder
    sparse_points: np.ndarray
    source: Path  # the JSON file or the COLMAP model's directory


def is_capture(directory: Path) -> bool:
    """Return whether `directory` contains a camera file or a COLMAP model."""
    return bool(_list_camera_sources(directory))


def find_trained_splat(directory: Path) -> Path | None:
    """Return the PLY of the last iteration that INRIA's trainer saved in `directory`, or None."""
    ply_paths = directory.glob("point_cloud/iteration_*/point_cloud.ply")
    return max(ply_paths, key=lambda path: (len(path.parent.name), path), default=None)


def read_cameras(directory: Path, scope: ReadScope) -> CameraFile:
    """Return the camera entries and (N, 3) sparse points of the capture in `directory`."""
    if not scope.check_path(directory).is_dir():
        raise TryOnError(f"{directory} is not a directory. Give the capture's directory.")
    if not (sources := _list_camera_sources(directory)):
        raise TryOnError(
            f"{directory} has no cameras. Give a video, a directory of photos, or one that also "
            "has a transforms.json, a cameras.json or a COLMAP model in sparse/."
        )
    # COLMAP writes one model for each group of photos that it could connect, in no order of size.
    source = max(sources, key=lambda path: colmap.count_images(path, scope))
    photo_finder, points = PhotoFinder(directory, scope), np.empty((0, 3))
    if scope.check_path(source).is_dir():
        for path in source.iterdir():
            if path.suffix in (".bin", ".txt"):
                scope.check_path(path)
        entries, points = colmap.read_model(source)
    elif source.name == _INRIA_CAMERA_FILE:
        entries = read_inria_cameras(source)
    else:
        entries, points_name = read_transforms(source, photo_finder.read_image_size)
        if (
            points_name
            and (path := scope.check_path(directory / _normalize_separators(points_name))).is_file()
        ):
            points = read_points(path)
    if not entries:
        raise TryOnError(
            f"The camera file in {directory} lists no images. Solve the cameras again."
        )
    check_limit(source.name, len(entries), "cameras")
    for entry in entries:
        check_limit(
            f"The camera of {entry.name}", entry.camera.width * entry.camera.height, "pixels"
        )
    entries = [replace(entry, name=_normalize_separators(entry.name)) for entry in entries]
    return CameraFile(sorted(entries, key=lambda entry: entry.name), photo_finder, points, source)


def read_capture(directory: Path, scope: ReadScope) -> Views:
    """Return the views of the capture in `directory`. Photos are decoded on demand."""
    camera_file = read_cameras(directory, scope)
    paths = [camera_file.photo_finder.find_photo(entry.name) for entry in camera_file.entries]
    missing_paths = [path for path in paths if not path.is_file()]
    if len(missing_paths) == len(paths):
        raise TryOnError(
            f"No images were found in {directory}: its cameras name files such as "
            f"{missing_paths[0]}. Put the photos there."
        )
    if missing_paths:
        raise TryOnError(
            f"The cameras do not match the photos: {len(missing_paths)} of {len(paths)} are "
            f"missing, such as {missing_paths[0]}. Put them back, or solve the cameras again."
        )
    mask_paths = [
        camera_file.photo_finder.find_photo(entry.mask_name)
        if entry.mask_name
        else camera_file.photo_finder.find_mask(path)
        for entry, path in zip(camera_file.entries, paths, strict=True)
    ]
    views = tuple(map(build_view, camera_file.entries, paths, mask_paths))
    transforms_path = camera_file.source if camera_file.source.name in _TRANSFORMS_FILES else None
    splat_transforms = read_splat_transforms(
        directory, transforms_path, [view.camera for view in views], scope
    )
    return CaptureViews(
        directory.resolve().name,
        views,
        camera_file.sparse_points,
        splat_transforms=splat_transforms,
    )


def _list_camera_sources(directory: Path) -> list[Path]:
    """Return the preferred camera file in `directory`, or the preferred sibling COLMAP models."""
    transforms_sources = [
        [directory / name] for name in _TRANSFORMS_FILES if (directory / name).is_file()
    ]
    groups = [*(sorted(directory.glob(pattern)) for pattern in _MODEL_PATTERNS), [directory]]
    other_sources = [
        models for group in groups if (models := list(filter(colmap.has_model, group)))
    ]
    other_sources += [[path] for path in (directory / _INRIA_CAMERA_FILE,) if path.is_file()]
    if find_trained_splat(directory):
        # INRIA's trainer reads the first COLMAP model, whatever else is present.
        return next(iter(other_sources + transforms_sources), [])[:1]
    return next(iter(transforms_sources + other_sources), [])


def _normalize_separators(name: str) -> str:
    return name.replace("\\", "/")
