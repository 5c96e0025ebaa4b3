"""Bakes each capture's redressed/ photos, scores the result, and times the paper's loss beside it.

A capture needs redressed/, and test/ with labels/ and redressed/. test/ is for scoring only.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.capture.edited_directory import read_edited_files
from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.edit.bake import bake_edited_views
from gsvton_core.models.lpips import Lpips
from gsvton_core.optimize.bake import LPIPS_WEIGHT, MAE_WEIGHT
from gsvton_core.optimize.settings import BakeSettings, FitSettings
from gsvton_core.optimize.trainable_splat import TrainableSplat
from gsvton_core.pipeline.previews import BACKGROUND
from gsvton_core.pipeline.subject_preparation import fit_person, label_subject, locate_person
from gsvton_core.render import render_image, render_splat
from gsvton_core.runtime import Runtime
from gsvton_core.scene.subject import Subject
from gsvton_core.scene.views import Views
from gsvton_core.storage.read_scope import ReadScope

from .common import print_columns
from .quality import TOP_LABEL

PAPER_STEPS, TIMED_STEPS = 4000, 20


def read_edited_views(capture: Path, subject: Subject) -> Views:
    """Return the views in `capture`/redressed, in the upright frame of `subject`."""
    views = read_capture(capture, ReadScope()).apply_transform(subject.to_upright)
    files = read_edited_files(capture / "redressed", views)
    return replace(
        views,
        views=tuple(replace(views.views[file.view_index], photo=file.photo) for file in files),
    )


def compute_garment_psnr(subject: Subject, test_directory: Path) -> float:
    """Return the PSNR in dB of `subject`'s top against the edited views in `test_directory`."""
    errors = []
    for view in read_edited_views(test_directory, subject):
        camera, photo = view.read_image(np.inf)
        labels = np.asarray(
            Image.open(test_directory / "labels" / Path(view.name).with_suffix(".png"))
        )
        difference = render_image(subject.splat, camera, BACKGROUND) / 255 - photo[..., :3] / 255
        errors.append(difference[labels == TOP_LABEL] ** 2)
    return -10 * float(np.log10(np.concatenate(errors).mean()))


def estimate_paper_seconds(subject: Subject, views: Views, runtime: Runtime) -> float:
    """Return the seconds that the paper's optimisation (Eq. 10) of `subject` on `views` takes.

    The time is extrapolated from a few full-frame steps with our renderer, after a warm-up.
    """
    lpips, gaussians, times = Lpips(runtime), TrainableSplat(subject.splat), []
    for view in views.sample_evenly(TIMED_STEPS + 1):
        camera, photo = view.read_image(np.inf)
        target_image, start_time = torch.tensor(photo[..., :3]) / 255, time.perf_counter()
        image = render_splat(gaussians.to_splat(), camera, background=BACKGROUND).image
        loss = MAE_WEIGHT * (image - target_image).abs().mean() + LPIPS_WEIGHT * lpips(
            image, target_image
        )
        loss.backward()
        gaussians.step(0)
        times.append(time.perf_counter() - start_time)
    return PAPER_STEPS * float(np.mean(times[1:]))


def benchmark_capture(capture: Path, runtime: Runtime) -> dict[str, str]:
    """Return the table column of `capture`: PSNR and time with all views and every fifth."""
    person = locate_person(read_capture(capture, ReadScope()), runtime)
    subject = label_subject(person, fit_person(person, FitSettings(), runtime), runtime)
    views = read_edited_views(capture, subject)
    baseline_seconds = estimate_paper_seconds(subject, views, runtime)
    results = {"Capture": capture.name, "4,000 full-frame steps": f"{baseline_seconds:,.0f} s"}
    for stride in 1, 5:
        view_subset, start_time = replace(views, views=views.views[::stride]), time.perf_counter()
        edited_subject = bake_edited_views(
            subject, view_subset, "upper", BakeSettings(), runtime
        ).apply_to_subject(subject)
        seconds, psnr = (
            time.perf_counter() - start_time,
            compute_garment_psnr(edited_subject, capture / "test"),
        )
        results[f"Garment PSNR, {len(view_subset)} views"] = f"{psnr:.1f} dB"
        results[f"Bake, {len(view_subset)} views"] = (
            f"{seconds:.0f} s, {baseline_seconds / seconds:.0f}x"
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path, nargs="+")
    print_columns(
        [benchmark_capture(path, TerminalRuntime()) for path in parser.parse_args().captures]
    )


if __name__ == "__main__":
    main()
