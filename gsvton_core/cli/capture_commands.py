"""The `fit`, `bake` and `photos` commands. Each validates its inputs before any slow stage."""

import shutil
from argparse import Namespace
from pathlib import Path, PurePosixPath

from ..capture.edited_directory import read_edited_files
from ..capture.photo_file import PhotoFile
from ..errors import TryOnError
from ..io.media.image_file import write_image
from ..io.splat.splat_file import read_splat, write_splat
from ..optimize.settings import BakeSettings
from ..pipeline.bake import bake_splat
from ..pipeline.capture import open_capture
from ..pipeline.subject_preparation import fit_person, locate_person
from ..runtime import Runtime, track_progress
from ..scene.views import Views
from ..storage.read_scope import ReadScope
from .outputs import guard_output_images, guard_output_splat
from .subject_loading import create_fit_settings, read_mask_options


def run_fit(arguments: Namespace, runtime: Runtime) -> None:
    with guard_output_splat(arguments) as staged_path:
        person = locate_person(_load_views(arguments.capture, runtime), runtime)
        splat = fit_person(
            person, create_fit_settings(arguments), runtime, arguments.backdrop == "keep"
        )
        write_splat(staged_path, splat.apply_transform(person.to_upright.compute_inverse()))


def run_bake(arguments: Namespace, runtime: Runtime) -> None:
    with guard_output_splat(arguments) as staged_path:
        splat, views = read_splat(arguments.splat, runtime), _load_views(arguments.capture, runtime)
        edited_photos, masks = (
            read_edited_files(arguments.edited, views),
            read_mask_options(arguments, views),
        )
        settings = BakeSettings(arguments.steps, grow=not arguments.keep_cut, seed=arguments.seed)
        edited_splat = bake_splat(
            views, splat, edited_photos, arguments.category, settings, runtime, *masks
        )
        write_splat(staged_path, edited_splat)


def run_photos(arguments: Namespace, runtime: Runtime) -> None:
    views = _load_views(arguments.capture, runtime)
    names = [PurePosixPath(view.name).name for view in views]
    if len({name.casefold() for name in names}) < len(names):
        raise TryOnError(f"Photos of {views.name} share a file name. Give each its own.")
    photo_paths = [view.photo.path for view in views if isinstance(view.photo, PhotoFile)]
    with guard_output_images(arguments, names, photo_paths) as staging_directory:
        for name, view in zip(
            names, track_progress(views.views, "Writing photos", runtime), strict=True
        ):
            if isinstance(view.photo, PhotoFile):
                shutil.copyfile(view.photo.path, staging_directory / name)
            else:
                write_image(
                    staging_directory / name, view.photo.read(view.camera.width, view.camera.height)
                )


def _load_views(capture: Path, runtime: Runtime) -> Views:
    return open_capture(capture, ReadScope(), runtime, with_splat=False).views
