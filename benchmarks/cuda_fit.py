"""Fits and bakes a capture on a GPU, and scores both as the CPU's benchmarks do.

The capture is laid out as for `bake`. The files in labels/ replace Segment Anything's masks.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.edit.bake import bake_edited_views
from gsvton_core.io.media.image_file import write_image
from gsvton_core.optimize.settings import BakeSettings, FitSettings
from gsvton_core.pipeline.previews import render_comparison
from gsvton_core.pipeline.subject_preparation import fit_person, label_subject, locate_person
from gsvton_core.render import get_render_device
from gsvton_core.runtime import Runtime
from gsvton_core.storage.read_scope import ReadScope

from .bake import compute_garment_psnr, read_edited_views
from .cuda import require_gpu, run_and_report
from .quality import TOP_LABEL, compute_scores


def benchmark_capture(capture: Path, runtime: Runtime) -> np.ndarray:
    """Print the times and scores of `capture`; return a uint8 RGB image, fit above bake."""
    views = read_capture(capture, ReadScope())
    person = run_and_report("Skeleton", lambda: locate_person(views, runtime))
    splat = run_and_report("Fit", lambda: fit_person(person, FitSettings(), runtime))
    labels = (capture / "labels" / Path(view.name).with_suffix(".png") for view in views)
    masks = [np.asarray(Image.open(path)) == TOP_LABEL for path in labels]
    subject = label_subject(person, splat, runtime, masks)
    print(f"| Person PSNR | {compute_scores(subject, capture / 'test')['Person PSNR']} |")
    edited_views = read_edited_views(capture, subject)
    bake_result = run_and_report(
        "Bake", lambda: bake_edited_views(subject, edited_views, "upper", BakeSettings(), runtime)
    )
    edited_subject = bake_result.apply_to_subject(subject)
    print(f"| Garment PSNR | {compute_garment_psnr(edited_subject, capture / 'test'):.1f} dB |")
    return render_comparison(subject, edited_subject, "upper")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--picture", type=Path, help="where to write the fit above the bake")
    arguments, runtime = parser.parse_args(), TerminalRuntime()
    require_gpu()
    if get_render_device(runtime).type != "cuda":
        raise SystemExit("This benchmark needs gsplat.")
    with tempfile.TemporaryDirectory() as temp_directory:
        runtime.cache_directory = Path(temp_directory)
        image = benchmark_capture(arguments.capture, runtime)
    if arguments.picture:
        write_image(arguments.picture, image)


if __name__ == "__main__":
    main()
