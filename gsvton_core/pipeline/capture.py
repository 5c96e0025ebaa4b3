"""Converts a capture directory, a video, unposed photos or a splat to posed views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ..capture.capture_directory import find_trained_splat, is_capture, read_capture
from ..capture.colmap_solver import (
    CAPTURE_ADVICE,
    MIN_PHOTO_COUNT,
    NamedImages,
    create_thumbnail,
    select_photos,
    solve_cameras,
)
from ..errors import TryOnError
from ..imaging.camera_motion import select_keyframes
from ..io.media.image_file import list_images
from ..io.media.video_frames import VIDEO_SUFFIXES, Video
from ..io.splat.splat_file import is_splat_file, read_splat
from ..models.download import get_weights_digest
from ..models.weights import POSE
from ..runtime import Runtime
from ..scene.similarity import Similarity
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.views import Views, compute_digest
from ..storage.array_file import Arrays
from ..storage.cache import CacheKey, NamedSource, load_or_compute, load_or_compute_directory
from ..storage.file_digest import compute_file_digest
from ..storage.input_limits import check_limit
from ..storage.read_scope import ReadScope
from ..subject.upright_estimation import build_person_views, estimate_upright_transform
from .defaults import DEFAULT_KEYFRAME_COUNT
from .subject_preparation import locate_person

_MIN_REGISTERED_FRACTION = 1 / 3  # of the images; with fewer, the reconstruction is a fragment
_MIN_SWEEP_DEGREES = 25  # a narrower arc has too little parallax for a fit


@dataclass(frozen=True, eq=False)
class Capture:
    """Posed views, and the trained splat if the input included one."""

    views: Views
    splat: Splat | None = None
    report: str = ""  # for solved cameras: how many were registered, and their coverage


def open_capture(
    path: Path, scope: ReadScope, runtime: Runtime, with_splat: bool = True
) -> Capture:
    """Return the capture at `path`, solving cameras for a video or unposed photos.

    If `with_splat` is false, a capture directory's trained splat is not read.
    """
    if not scope.check_path(path).exists():
        raise TryOnError(f"{path} does not exist. Check the name.")
    if is_splat_file(path):
        splat = read_splat(path, runtime, scope)
        return Capture(render_splat_views(splat, path.name, runtime), splat)
    if is_video(path):
        with path.open("rb") as file:
            return solve_video_capture(Video(path.name, file), DEFAULT_KEYFRAME_COUNT, runtime)
    if not path.is_dir():
        raise TryOnError(f"{path} is not a directory, a video or a splat. Give one of those.")
    if not is_capture(path) and (
        photos := [scope.check_path(photo) for photo in list_unposed_photos(path)]
    ):
        check_limit(path.name, len(photos), "cameras")
        contents = [(photo.name, compute_file_digest(photo)) for photo in photos]
        source = NamedSource(path.resolve().name, compute_digest(contents))
        select_images = partial(select_photos, photos, DEFAULT_KEYFRAME_COUNT, runtime)
        return _solve_capture(source, DEFAULT_KEYFRAME_COUNT, select_images, runtime)
    views, splat_path = read_capture(path, scope), with_splat and find_trained_splat(path)
    return Capture(views, read_splat(splat_path, runtime, scope) if splat_path else None)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def list_unposed_photos(directory: Path) -> list[Path]:
    """Return the image paths in the first of images/, input/ and `directory` that has any."""
    candidate_paths = (
        path for path in (directory / "images", directory / "input", directory) if path.is_dir()
    )
    return next(filter(None, map(list_images, candidate_paths)), [])


def solve_video_capture(video: Video, frame_count: int, runtime: Runtime) -> Capture:
    """Return a capture with cameras solved for up to `frame_count` keyframes of `video`."""
    source = NamedSource(video.name, video.digest)
    return _solve_capture(
        source, frame_count, partial(video.select_frames, frame_count, runtime), runtime
    )


def cache_video_cameras(path: Path, runtime: Runtime) -> None:
    """Solve the cameras of the video at `path` into the cache, where `open_capture` finds them."""
    with path.open("rb") as file:
        video = Video(path.name, file)
        select_images = partial(video.select_frames, DEFAULT_KEYFRAME_COUNT, runtime)
        source = NamedSource(video.name, video.digest)
        _load_or_solve_directory(source, DEFAULT_KEYFRAME_COUNT, select_images, runtime)


def solve_image_capture(
    images: Sequence[np.ndarray], frame_count: int, runtime: Runtime
) -> Capture:
    """Return a capture solved from up to `frame_count` of the uint8 `images`, in temporal order."""

    def select_images() -> NamedImages:
        thumbnails = (create_thumbnail(Image.fromarray(image)) for image in images)
        indices = select_keyframes(thumbnails, frame_count)
        return ((f"{index:05}", Image.fromarray(images[index])) for index in indices)

    return _solve_capture(
        NamedSource("the batch", compute_digest(*images)), frame_count, select_images, runtime
    )


def _solve_capture(
    source: NamedSource,
    frame_count: int,
    select_images: Callable[[], NamedImages],
    runtime: Runtime,
) -> Capture:
    """Return the capture of `source`, from the cache or solved from `select_images()`.

    Raise `TryOnError` if the capture cannot support a fit.
    """
    directory = _load_or_solve_directory(source, frame_count, select_images, runtime)
    views, image_count = (
        read_capture(directory, ReadScope((directory,))),
        len(list_images(directory / "images")),
    )
    views = replace(views, name=source.name, origin_digest=source.source_digest)
    summary = f"Placed {len(views)} of {image_count} images of {source.name}"
    if len(views) < max(MIN_PHOTO_COUNT, _MIN_REGISTERED_FRACTION * image_count):
        raise TryOnError(f"{summary}, which is too few. {CAPTURE_ADVICE}")
    coverage = locate_person(views, runtime).coverage
    report = f"{summary}. They cover {coverage}."
    if coverage.sweep < _MIN_SWEEP_DEGREES:
        raise TryOnError(f"{report} A fit needs {_MIN_SWEEP_DEGREES} or more. {CAPTURE_ADVICE}")
    # The solver also returns such a fragment for a person who turns before a plain backdrop.
    if not coverage.includes_front:
        raise TryOnError(f"{report} None shows the person's front. {CAPTURE_ADVICE}")
    runtime.notify(report)
    return Capture(views, report=report)


def _load_or_solve_directory(
    source: NamedSource,
    frame_count: int,
    select_images: Callable[[], NamedImages],
    runtime: Runtime,
) -> Path:
    """Return the cached capture directory of `source`. On a miss, solve `select_images()`."""
    key = CacheKey("capture", __file__, source, (source.source_digest, frame_count))
    return load_or_compute_directory(
        key, lambda staging: solve_cameras(staging, source.name, select_images(), runtime), runtime
    )


def render_splat_views(splat: Splat, name: str, runtime: Runtime) -> Views:
    """Return rendered views of `splat`, which has no photos. The upright transform is cached."""

    def compute() -> Arrays:
        transform, skeleton, sweep = estimate_upright_transform(splat, name, runtime)
        values = vars(transform) | vars(skeleton) | {"sweep": sweep}
        return {key: np.asarray(value) for key, value in values.items()}

    inputs = splat.digest, get_weights_digest(POSE, runtime.model_directories)
    key = CacheKey("bearings", __file__, NamedSource(name, splat.digest), inputs)
    stored = load_or_compute(key, compute, runtime)
    to_upright = Similarity(stored["rotation"], stored["translation"], float(stored["scale"]))
    skeleton = Skeleton(stored["joints"], stored["seen"])
    views = build_person_views(splat, name, to_upright, skeleton, float(stored["sweep"]))
    return replace(views, origin_digest=splat.digest)
