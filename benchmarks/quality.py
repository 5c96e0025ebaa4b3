"""Fits, prepares and drapes captures with an empty cache, and scores them on held-out views.

Each capture needs test/ (a capture of other cameras) with test/labels/: one PNG per photo, holding
0 for the background and 2 for the top. Labels are read only to score.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from gsvton_core.body.settings import KnownMeasurements
from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.drape.drape import drape_garment
from gsvton_core.garment.product_photo import GarmentHints, GarmentReader
from gsvton_core.imaging.masks import compute_iou, erode_mask
from gsvton_core.optimize.settings import FitSettings
from gsvton_core.pipeline.garment_files import read_garment
from gsvton_core.pipeline.previews import BACKGROUND
from gsvton_core.pipeline.subject_preparation import (
    fit_person,
    label_subject,
    locate_person,
    measure_subject,
)
from gsvton_core.render import render_image, render_splat
from gsvton_core.runtime import Runtime
from gsvton_core.scene.subject import Label, Subject
from gsvton_core.storage.read_scope import ReadScope
from gsvton_core.subject.label_preview import render_label_mask

from .common import create_host_renderer, measure_median_seconds, print_columns

TOP_LABEL = 2
_OUTLINE_MARGIN = 2  # pixels inside the outline that the second PSNR omits


def compute_scores(subject: Subject, test_directory: Path) -> dict[str, str]:
    """Return the PSNRs and IoUs of `subject` on the held-out views in `test_directory`."""
    views = read_capture(test_directory, ReadScope()).apply_transform(subject.to_upright)
    photos = np.array([view.read_image(np.inf)[1][..., :3] for view in views]) / 255
    label_paths = (test_directory / "labels" / Path(v.name).with_suffix(".png") for v in views)
    labels = np.array([Image.open(path) for path in label_paths])
    renders = np.array([render_image(subject.splat, v.camera, BACKGROUND) for v in views]) / 255
    alphas = np.array([render_splat(subject.splat, v.camera).alpha.numpy() for v in views])
    tops = np.array([render_label_mask(subject, Label.UPPER, view.camera) for view in views])
    is_person = labels > 0
    is_inside = np.array([erode_mask(mask, _OUTLINE_MARGIN) for mask in is_person])
    inside_renders, inside_photos = renders[is_inside], photos[is_inside]
    gain = (inside_renders * inside_photos).sum(0) / np.square(inside_renders).sum(0)

    def format_psnr(errors: np.ndarray) -> str:
        return f"{-10 * np.log10(np.square(errors).mean()):.2f} dB"

    return {
        "Person PSNR": format_psnr((renders - photos)[is_person]),
        "PSNR inside, after one gain": format_psnr(gain * inside_renders - inside_photos),
        "Outline IoU": f"{compute_iou(alphas > 0.5, is_person):.3f}",
        "Top IoU": f"{compute_iou(tops > 0.5, labels == TOP_LABEL):.3f}",
    }


def benchmark_capture(
    capture: Path, test_directory: Path, garments: list[Path], runtime: Runtime
) -> dict[str, str]:
    """Return the table column of `capture`: its scores and the time of each stage."""
    start_time = time.perf_counter()
    person = locate_person(read_capture(capture, ReadScope()), runtime)
    splat = fit_person(person, FitSettings(), runtime)
    fit_end_time = time.perf_counter()
    subject = label_subject(person, splat, runtime)
    label_end_time = time.perf_counter()
    subject = measure_subject(subject, KnownMeasurements(), runtime)
    body_end_time = time.perf_counter()

    def run_drape(garment: Path) -> None:
        drape_garment(
            subject,
            read_garment(GarmentReader(runtime), garment, hints=GarmentHints("upper")),
            runtime,
        )

    first_seconds = measure_median_seconds(partial(run_drape, garments[0]), 1, warm_up=False)
    warm_seconds = {
        f"Then {path.name}": measure_median_seconds(partial(run_drape, path), 3)
        for path in garments
    }
    host_seconds = measure_median_seconds(
        create_host_renderer(splat, person.views.views[0].camera), 1
    )
    times = {
        "Fit": fit_end_time - start_time,
        "Labels": label_end_time - fit_end_time,
        "Body": body_end_time - label_end_time,
        "First garment": first_seconds,
        **warm_seconds,
        "One RenderSplat frame": host_seconds,
    }
    timings = {name: f"{seconds:.1f} s" for name, seconds in times.items()}
    return {"Capture": capture.name, **compute_scores(subject, test_directory), **timings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path, nargs="+")
    parser.add_argument("--garment", type=Path, nargs="+", required=True)
    parser.add_argument("--test", type=Path, help="for captures without a test/ directory")
    arguments, runtime = parser.parse_args(), TerminalRuntime()
    with tempfile.TemporaryDirectory() as temp_directory:
        runtime.cache_directory = Path(temp_directory)
        results = [
            benchmark_capture(
                capture,
                capture / "test" if (capture / "test").is_dir() else arguments.test,
                arguments.garment,
                runtime,
            )
            for capture in arguments.captures
        ]
    print_columns(results)


if __name__ == "__main__":
    main()
