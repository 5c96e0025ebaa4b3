"""Renders and writes the studio stills of a subject or of a bare splat."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..io.media.image_file import write_image
from ..render import get_render_device
from ..render.floor_shadow import FloorShadow
from ..render.still import compose_still, render_premultiplied
from ..runtime import Runtime, track_progress
from ..scene.coverage import Coverage
from ..scene.foreground import find_foreground
from ..scene.splat import Splat
from ..scene.studio_framing import StudioFraming
from ..scene.subject import Label, Subject
from .still_settings import StillSettings

STILL_PREFIX = "still-"  # of each file name
_YAW_TOLERANCE = 10.0  # degrees beyond the outermost camera, at which a fit still looks correct
_MIN_CLIPPED_ALPHA = 0.5  # at the image's left, right or top border


@dataclass(frozen=True, eq=False)
class StillScene:
    """An upright splat without background, its framing, and the angles that were captured."""

    splat: Splat
    framing: StudioFraming
    coverage: Coverage | None = None  # None if it is unknown

    @staticmethod
    def from_subject(subject: Subject, original: Subject | None = None) -> StillScene:
        """Return the scene of `subject`, framed for `original`, the person before any edit."""
        original = original or subject
        floor_y = float(original.body.vertices[:, 1].max()) if original.body else 0.0
        framing = StudioFraming.from_splat(_select_person(original), floor_y)
        return StillScene(_select_person(subject), framing, subject.coverage)

    @staticmethod
    def from_splat(splat: Splat) -> StillScene:
        """Return the scene of the upright `splat`, without its sky and walls."""
        if sphere := find_foreground(splat.positions.numpy()):
            splat = splat.select(sphere.contains_points(splat.positions.numpy()))
        return StillScene(splat, StudioFraming.from_splat(splat))


def list_still_names(settings: StillSettings) -> list[str]:
    """Return the names of the files that `write_stills` writes, in the order of the angles."""
    return [f"{STILL_PREFIX}{name}.{settings.format}" for name in settings.yaws]


def write_stills(
    output_directory: Path, scene: StillScene, settings: StillSettings, runtime: Runtime
) -> None:
    """Write one image of `scene` per angle of `settings` to `output_directory`."""
    images = render_stills(scene, settings, runtime)
    for name, image in zip(list_still_names(settings), images, strict=True):
        write_image(output_directory / name, image)


def render_stills(
    scene: StillScene, settings: StillSettings, runtime: Runtime
) -> Iterator[np.ndarray]:
    """Yield a uint8 image per angle: RGB, or RGBA if the background is transparent.

    Notifies `runtime` of angles that were not captured, and of stills that clip the garment.
    """
    if not settings.yaws:
        return
    if scene.coverage:
        _check_coverage(scene.coverage, settings.yaws, runtime)
    has_shadow = settings.shadow > 0 and scene.framing.crop_y is None
    shadow = FloorShadow.from_splat(scene.splat, scene.framing) if has_shadow else None
    splat, clipped_names = scene.splat.to(get_render_device(runtime)), []
    for name, yaw in track_progress([*settings.yaws.items()], "Rendering the stills", runtime):
        camera = scene.framing.create_camera(yaw, settings.width, settings.height)
        layer = render_premultiplied(splat, camera)
        if max(layer[3, 0].max(), layer[3, :, [0, -1]].max()) > _MIN_CLIPPED_ALPHA:
            clipped_names.append(name)
        shadow_alpha = settings.shadow * shadow.render(camera) if shadow else None
        image = compose_still(layer, shadow_alpha, settings.background_colour)
        del layer, shadow_alpha  # frees up to 340 MB before the next render
        yield image
    if clipped_names:
        runtime.notify(
            f"The outfit extends beyond the frame of these stills: {', '.join(clipped_names)}. "
            "Increase their width."
        )


def _select_person(subject: Subject) -> Splat:
    return subject.splat.select((subject.labels != Label.OTHER) | subject.accessory_mask)


def _check_coverage(coverage: Coverage, yaws: dict[str, int], runtime: Runtime) -> None:
    uncovered_names = [
        name
        for name, yaw in yaws.items()
        if abs((coverage.clamp_yaw(yaw) - yaw + 180) % 360 - 180) > _YAW_TOLERANCE
    ]
    if uncovered_names:
        runtime.notify(
            f"The capture covers {coverage}. These stills are outside that range, so the person "
            f"may be incomplete in them: {', '.join(uncovered_names)}."
        )
