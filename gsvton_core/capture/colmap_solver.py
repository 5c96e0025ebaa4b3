"""Builds a capture directory from unposed images, by COLMAP's structure from motion."""

import json
import os
import queue
import subprocess
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..errors import TryOnError
from ..imaging.camera_motion import (
    THUMBNAIL_SIDE,
    is_camera_static,
    select_keyframes,
    select_match_pairs,
)
from ..io.media.image_file import PRINCIPAL_POINT_KEY, convert_to_rgba, open_image
from ..runtime import Runtime, track_progress
from .colmap import build_child_command, get_last_log_line

MIN_PHOTO_COUNT = 8
CAPTURE_ADVICE = (
    "Walk slowly round the person while they stand still and do not turn, in good light and with "
    "some detail in the room."
)
_MAX_IMAGE_SIDE = 2560  # pixels; bounds the size of the saved capture
_JPEG_QUALITY = 96  # Pillow's 0 to 100 scale; high, since the splat is fitted to these images
_PNG_COMPRESS_LEVEL = 1  # zlib's 0 to 9 scale; favours speed over file size
_POLL_INTERVAL_SECONDS = 0.5  # bounds the delay before a cancellation is detected
NamedImages = Iterable[tuple[str, Image.Image]]  # each with a name that has no suffix


def create_thumbnail(image: Image.Image) -> np.ndarray:
    """Return `image` as (H, W) uint8 grey, with THUMBNAIL_SIDE pixels on its long side."""
    return np.asarray(ImageOps.contain(image.convert("L"), (THUMBNAIL_SIDE,) * 2))


def select_photos(paths: Sequence[Path], max_count: int, runtime: Runtime) -> NamedImages:
    """Return up to `max_count` sharp, evenly spaced photos of `paths`.

    The result is a lazy iterable of (stem, RGBA image) pairs.
    """

    def read_oriented_image(path: Path, max_side: int) -> Image.Image:
        with open_image(path) as image:
            focal_length = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLength)
            image.draft("RGB", (max_side * min(image.size) // max(image.size) + 1,) * 2)
            oriented_image = convert_to_rgba(ImageOps.exif_transpose(image))
        oriented_image.info = {"lens": str(focal_length)}
        return oriented_image

    if len(paths) > max_count:
        thumbnails = (
            create_thumbnail(read_oriented_image(path, THUMBNAIL_SIDE))
            for path in track_progress(paths, "Choosing photos", runtime)
        )
        paths = [paths[index] for index in select_keyframes(thumbnails, max_count)]
    return (
        (path.stem, read_oriented_image(path, _MAX_IMAGE_SIDE))
        for path in track_progress(paths, "Loading", runtime)
    )


def solve_cameras(directory: Path, source_name: str, images: NamedImages, runtime: Runtime) -> None:
    """Solve the cameras of `images`, and write images/ and sparse/ to the empty `directory`."""
    (image_directory := directory / "images").mkdir()
    final_names, camera_groups, thumbnails = _save_images(image_directory, images)
    if len(final_names) < MIN_PHOTO_COUNT:
        raise TryOnError(
            f"{source_name} has only {len(final_names)} image(s); take 30 or more. {CAPTURE_ADVICE}"
        )
    if is_camera_static(thumbnails):
        raise TryOnError(
            f"In {source_name} the camera stands still, so it shows no depth. {CAPTURE_ADVICE}"
        )
    temp_names = list(final_names)
    pairs = [
        (temp_names[first_index], temp_names[second_index])
        for first_index, second_index in select_match_pairs(thumbnails)
    ]
    job = {"names": final_names, "groups": camera_groups, "pairs": pairs}
    with TemporaryDirectory(dir=directory) as job_directory:
        Path(job_directory, "job.json").write_text(json.dumps(job), encoding="utf-8")
        _run_child(Path(job_directory), source_name, runtime)
    if not (directory / "sparse").is_dir():
        raise TryOnError(
            f"None of the {len(final_names)} images of {source_name} could be registered. "
            f"{CAPTURE_ADVICE}"
        )
    for temp_name, final_name in final_names.items():
        (image_directory / temp_name).rename(image_directory / final_name)


def _save_images(
    directory: Path, images: NamedImages
) -> tuple[dict[str, str], list[dict[str, object]], list[np.ndarray]]:
    """Save `images` in `directory` under temporary names: COLMAP's pair list forbids spaces.

    Return the final name by temporary name, the groups that share a camera, and the thumbnails.
    """
    final_names, names_by_camera, thumbnails, used_stems = {}, defaultdict(list), [], set()
    for index, (stem, image) in enumerate(images):
        image.thumbnail((_MAX_IMAGE_SIDE,) * 2, Image.Resampling.LANCZOS)
        has_alpha = image.mode == "RGBA" and image.getchannel("A").getextrema() != (255, 255)
        suffix = ".png" if has_alpha else ".jpg"
        temp_name = f"solving-{index:05}{suffix}"
        (image if has_alpha else image.convert("RGB")).save(
            directory / temp_name,
            quality=_JPEG_QUALITY,
            subsampling=0,
            compress_level=_PNG_COMPRESS_LEVEL,
        )
        final_names[temp_name] = (
            f"{stem}-{index}" if stem.casefold() in used_stems else stem
        ) + suffix
        used_stems.add(stem.casefold())
        principal_point = image.info.get(PRINCIPAL_POINT_KEY, (0.5, 0.5))
        names_by_camera[image.size, image.info.get("lens"), principal_point].append(temp_name)
        thumbnails.append(create_thumbnail(image))
    camera_groups: list[dict[str, object]] = [
        {"names": group_names, "principal_point": point}
        for (_, _, point), group_names in names_by_camera.items()
    ]
    return final_names, camera_groups, thumbnails


def _run_child(job_directory: Path, source_name: str, runtime: Runtime) -> None:
    command = build_child_command("solve_child.py", job_directory)
    # The child matches image pairs in parallel, so BLAS threads would only compete with it.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with (
        TemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment) as child,
    ):
        assert child.stdout is not None
        try:
            for progress in _iter_progress(child.stdout):
                runtime.report_progress(*progress)
        except BaseException:
            child.kill()
            raise
        if child.wait():
            log.seek(0)
            raise TryOnError(
                f"Solving the cameras of {source_name} failed ({get_last_log_line(log.read())})."
            )


def _iter_progress(output: Iterable[bytes]) -> Iterator[tuple[str, int, int]]:
    """Yield the child's (stage, completed count, total count) until `output` closes.

    The last value is repeated at each poll timeout, so that the caller can detect a cancellation.
    """
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def enqueue_lines() -> None:
        try:
            for line in output:
                lines.put(line)
        finally:
            lines.put(b"")

    threading.Thread(target=enqueue_lines, daemon=True).start()
    stage, completed_count, total_count = "Finding features", 0, 1
    while True:
        try:
            if not (line := lines.get(timeout=_POLL_INTERVAL_SECONDS)):
                return
            if line.startswith(b'["'):
                stage, completed_count, total_count = json.loads(line)
        except queue.Empty:
            pass
        yield stage, completed_count, total_count
