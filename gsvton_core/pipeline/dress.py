"""Runs a drape, and writes the files of a try-on result."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from .. import __version__
from ..drape.drape import Drape, compute_drape
from ..drape.garment_mesh import GARMENT_MESH_NAME, build_garment_mesh
from ..drape.size_report import build_size_report
from ..garment.garment import Garment
from ..garment.preview import render_garment_preview
from ..garment.settings import SHADING
from ..garment.style import Style
from ..io.media.image_file import write_image
from ..io.media.video_writer import write_video
from ..io.splat.splat_file import write_splat
from ..io.textured_mesh import write_mesh_glb
from ..render import get_render_device
from ..runtime import Runtime
from ..scene.body import Body
from ..scene.subject import RealScale, ScaleSource, Subject
from .defaults import FRAME_RATE
from .fit_map import write_fit_map
from .preview_settings import DEFAULT_PREVIEWS, PreviewSettings
from .previews import (
    BACKGROUND,
    create_subject_turntable,
    render_comparison,
    render_frames,
)
from .stills import StillScene, write_stills


@dataclass(frozen=True, eq=False)
class TryOnResult:
    """A dressed subject, its report fields, and a writer of the method's additional files."""

    subject: Subject
    category: str
    report: Mapping[str, object]
    write_extras: Callable[[Path], None] = lambda directory: None
    drape: Drape | None = None  # None for the diffusion method

    @property
    def size_report(self) -> dict[str, Any]:
        """The result of `build_size_report`. Only a drape has one."""
        return cast("dict[str, Any]", self.report["size"])

    def extend_report(self, fields: Mapping[str, object]) -> TryOnResult:
        """Return a copy whose report also contains `fields`."""
        return replace(self, report={**self.report, **fields})


def run_drape(
    subject: Subject,
    garment: Garment,
    runtime: Runtime,
    style: Style | None = None,
    shading: float = SHADING.default,
) -> TryOnResult:
    """Drape `garment` on `subject`; the result reports Gaussian counts, landmarks and duration."""
    start_time = time.perf_counter()
    drape = compute_drape(subject, garment, runtime, shading, style)
    report = {
        "method": "drape",
        "gaussians": {
            "kept": int((~drape.removed_mask).sum()),
            "removed": int(drape.removed_mask.sum()),
            "added": len(drape.added),
        },
        "cloth": drape.simulated.to_report(),
        "size": build_size_report(drape.simulated),
        "points": garment.format_landmarks(),
        "drape_seconds": round(time.perf_counter() - start_time, 2),
    }
    return TryOnResult(
        drape.apply_to(subject),
        garment.category,
        report,
        lambda directory: write_image(
            directory / "garment.jpg", render_garment_preview(garment, is_marked=True)
        ),
        drape,
    )


def _describe_body(body: Body, real_scale: RealScale) -> dict[str, object]:
    measurements = {name: round(value, 1) for name, value in vars(body.measurements).items()}
    return measurements | {
        "is_height_estimated": real_scale.source != ScaleSource.GIVEN_HEIGHT,
        "scale_source": str(real_scale.source),
    }


def write_results(
    output_directory: Path,
    subject: Subject,
    result: TryOnResult,
    inputs: dict[str, object],
    runtime: Runtime,
    keep_frame: bool = False,
    splat_format: str = "ply",
    previews: PreviewSettings = DEFAULT_PREVIEWS,
) -> None:
    """Write the splat, previews and report.json of `result` to the staging `output_directory`.

    `subject` is the person before the edit, and `inputs` goes into the report. With `keep_frame`
    the splat is in the capture's coordinates, and otherwise upright.
    """
    dressed = result.subject
    to_upright = subject.to_upright
    report = {
        "format_version": 1,
        "gsvton": __version__,
        "inputs": inputs,
        "renderer": get_render_device(runtime).type,
        "captured_degrees": round(subject.coverage.sweep),
        "frame": "capture" if keep_frame else "upright",
        "capture_to_upright": {
            "scale": to_upright.scale,
            "rotation": to_upright.rotation.tolist(),
            "translation": to_upright.translation.tolist(),
        },
        "real_scale": subject.real_scale.factor,
        "body": subject.body and _describe_body(subject.body, subject.real_scale),
        **result.report,
    }
    cameras = create_subject_turntable(dressed, previews.turntable.size)
    write_splat(
        output_directory / f"dressed.{splat_format}",
        dressed.get_splat_in_capture_frame() if keep_frame else dressed.splat,
    )
    write_image(
        output_directory / "before_after.jpg", render_comparison(subject, dressed, result.category)
    )
    result.write_extras(output_directory)
    if drape := result.drape:
        write_mesh_glb(output_directory / GARMENT_MESH_NAME, build_garment_mesh(drape.draped))
        report |= write_fit_map(
            output_directory, drape, previews.fit_map, runtime, previews.turntable.size
        )
    if previews.stills.yaws:
        scene = StillScene.from_subject(dressed, subject)
        write_stills(output_directory, scene, previews.stills, runtime)
    frames = render_frames(dressed.splat, cameras, BACKGROUND, runtime)
    write_video(output_directory / "turntable.mp4", frames, FRAME_RATE)
    (output_directory / "report.json").write_text(
        json.dumps(report, indent=2) + "\n", encoding="utf-8"
    )
