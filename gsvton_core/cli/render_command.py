"""The `render` command: a turntable, stills or the views of a camera file."""

from argparse import Namespace
from collections import Counter
from pathlib import PurePosixPath

from ..capture.capture_directory import read_cameras
from ..errors import TryOnError
from ..io.media.image_file import write_image
from ..io.splat.splat_file import read_splat
from ..pipeline.previews import create_turntable_cameras, render_frames
from ..pipeline.stills import StillScene, list_still_names, write_stills
from ..runtime import Runtime
from ..storage.read_scope import ReadScope
from .outputs import guard_output_images
from .still_options import create_still_settings, create_turntable_settings


def run_render(arguments: Namespace, runtime: Runtime) -> None:
    stills, turntable = create_still_settings(arguments), create_turntable_settings(arguments)
    if stills.yaws and arguments.cameras:
        raise TryOnError("--stills and --cameras both choose the cameras. Give one of them.")
    splat, photo_paths = read_splat(arguments.splat, runtime), []
    if stills.yaws:
        with guard_output_images(arguments, list_still_names(stills), ()) as staging_directory:
            write_stills(staging_directory, StillScene.from_splat(splat), stills, runtime)
        return
    if arguments.cameras:
        camera_file = read_cameras(arguments.cameras, ReadScope())
        cameras = [entry.camera for entry in camera_file.entries]
        names = _create_png_names([entry.name for entry in camera_file.entries])
        photo_paths = [
            camera_file.photo_finder.find_photo(entry.name) for entry in camera_file.entries
        ]
    else:
        cameras = create_turntable_cameras(splat.positions.numpy(), turntable.size)
        names = [f"{index:03}.png" for index in range(len(cameras))]
    with guard_output_images(arguments, names, photo_paths) as staging_directory:
        frames = render_frames(splat, cameras, (arguments.background,) * 3, runtime)
        for name, frame in zip(names, frames, strict=True):
            write_image(staging_directory / name, frame)


def _create_png_names(photo_names: list[str]) -> list[str]:
    """Return a PNG file name for each of `photo_names`.

    A camera rig repeats names across directories, so a duplicate stem is suffixed with its index.
    """
    stems = [PurePosixPath(photo).stem.replace(":", "_") for photo in photo_names]
    stem_counts = Counter(stem.casefold() for stem in stems)
    return [
        f"{stem}.png" if stem_counts[stem.casefold()] == 1 else f"{stem}-{index}.png"
        for index, stem in enumerate(stems)
    ]
