"""Creates the subject and the try-on configuration from a command's options."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..body.settings import BODY_SETTINGS, KnownMeasurements
from ..capture.edited_directory import read_masks
from ..io.splat.splat_file import read_splat
from ..optimize.settings import FitSettings
from ..pipeline.capture import cache_video_cameras, is_video, open_capture
from ..pipeline.defaults import FITTED_SPLAT_BACKDROP, SUPPLIED_SPLAT_BACKDROP
from ..pipeline.preview_settings import PreviewSettings
from ..pipeline.subject_preparation import (
    LocatedPerson,
    fit_person,
    label_subject,
    locate_person,
    measure_subject,
)
from ..pipeline.try_on_config import TryOnConfig
from ..runtime import Runtime
from ..scene.subject import Subject
from ..scene.views import Views
from ..storage.read_scope import ReadScope
from .background_stage import run_in_background
from .diffusion_options import create_diffusion_settings, get_model_sources
from .drape_options import create_style
from .fit_map_options import create_fit_map_settings
from .mannequin_options import create_mannequin_settings, load_mannequin
from .still_options import create_still_settings, create_turntable_settings


def prefetch_capture(
    path: Path, arguments: Namespace, runtime: Runtime
) -> AbstractContextManager[None]:
    """Return a context during which a video at `path` has its cameras solved for `load_subject`."""
    # With a supplied splat, `load_subject` first checks that the splat is readable.
    if create_mannequin_settings(arguments) or arguments.splat or not is_video(path):
        return nullcontext()
    return run_in_background(partial(cache_video_cameras, path), runtime)


def load_subject(
    path: Path,
    arguments: Namespace,
    runtime: Runtime,
    check_person: Callable[[LocatedPerson], None] = lambda person: None,
) -> tuple[Subject, dict[str, object]]:
    """Return the subject of the capture at `path`, and report fields without directory names.

    `check_person` runs before the fit, and raises to prevent the fit.
    """
    if mannequin_settings := create_mannequin_settings(arguments):
        return load_mannequin(mannequin_settings, runtime)
    known = KnownMeasurements(**{name: getattr(arguments, name) for name in BODY_SETTINGS})
    supplied_splat = read_splat(arguments.splat, runtime) if arguments.splat else None
    capture = open_capture(path, ReadScope(), runtime, not (supplied_splat or arguments.refit))
    upper_masks, lower_masks = read_mask_options(arguments, capture.views)
    person, splat = locate_person(capture.views, runtime), supplied_splat or capture.splat
    check_person(person)
    backdrop_setting = FITTED_SPLAT_BACKDROP if supplied_splat is None else SUPPLIED_SPLAT_BACKDROP
    keeps_backdrop = (arguments.backdrop or backdrop_setting.default) == "keep"
    inputs = {
        "capture": capture.views.name,
        "splat": arguments.splat and arguments.splat.name,
        "fit": None if splat else vars(create_fit_settings(arguments)),
    }
    if not splat:
        splat = fit_person(person, create_fit_settings(arguments), runtime, keeps_backdrop)
        keeps_backdrop = True  # the fit has already omitted an unwanted backdrop
    subject = label_subject(
        person, splat, runtime, upper_masks, keeps_backdrop=keeps_backdrop, lower_masks=lower_masks
    )
    return measure_subject(subject, known, runtime), inputs


def read_mask_options(arguments: Namespace, views: Views) -> list[list[np.ndarray] | None]:
    """Return the upper and lower garment masks of `views`; None if absent from `arguments`."""
    directories = arguments.upper_masks, arguments.lower_masks
    return [directory and read_masks(directory, views) for directory in directories]


def create_fit_settings(arguments: Namespace) -> FitSettings:
    return FitSettings(steps=arguments.steps, max_gaussians=arguments.max_gaussians)


def create_preview_settings(arguments: Namespace) -> PreviewSettings:
    return PreviewSettings(
        create_still_settings(arguments),
        create_turntable_settings(arguments),
        create_fit_map_settings(arguments),
    )


def create_try_on_config(arguments: Namespace) -> TryOnConfig:
    config = TryOnConfig(
        keep_frame=arguments.keep_frame, previews=create_preview_settings(arguments)
    )
    if arguments.method == "drape":
        return replace(config, style=create_style(arguments), shading=arguments.shading)
    return replace(
        config,
        route=create_diffusion_settings(arguments),
        sources={
            repository.hub_id: source for repository, source in get_model_sources(arguments).items()
        },
        download=arguments.download,
    )
