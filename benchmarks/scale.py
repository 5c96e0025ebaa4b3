"""Measures time and peak memory at 1x and 10x input size, with one process per job."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from PIL import Image

from gsvton_core.body.settings import KnownMeasurements
from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.drape.drape import drape_garment
from gsvton_core.io.media.video_writer import write_video
from gsvton_core.io.splat.splat_file import read_splat, write_splat
from gsvton_core.pipeline.capture import open_capture, render_splat_views
from gsvton_core.pipeline.export import export_splat
from gsvton_core.pipeline.previews import load_photo_batch
from gsvton_core.pipeline.subject_preparation import label_subject, locate_person, measure_subject
from gsvton_core.sample.sample_garment import build_sample_garment
from gsvton_core.scene.splat import Splat
from gsvton_core.storage.read_scope import ReadScope

from .common import get_peak_gigabytes

_FORMATS = "ply", "compressed.ply", "spz"


def write_inputs(directory: Path, video: Path, person: Splat, size_factor: int) -> None:
    """Write a video, a capture and splat files to `directory`, enlarged by `size_factor`."""
    with av.open(video) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    write_video(
        directory / "video.mp4", (frame for frame in frames for _ in range(size_factor)), 30
    )

    (photos := directory / "photos/images").mkdir(parents=True)
    noise = np.random.default_rng(0).normal(0, 3, (4000, 3000, 1))
    large_image = (noise + np.asarray(Image.fromarray(frames[0]).resize((3000, 4000)))).clip(0, 255)
    Image.fromarray(large_image.astype(np.uint8)).save(first_path := photos / "0.jpg", quality=92)
    for index in range(1, 30 * size_factor):
        shutil.copy(first_path, photos / f"{index}.jpg")
    camera_entries = [
        {"file_path": path.name, "transform_matrix": np.eye(4).tolist()}
        for path in photos.iterdir()
    ]
    document = {"camera_angle_x": 0.9, "k1": 0.01, "frames": camera_entries}
    (photos.parent / "transforms.json").write_text(json.dumps(document))

    arrays = {
        name: np.repeat(tensor.numpy(), size_factor, axis=0)
        for name, tensor in person.get_tensors().items()
    }
    jitter = np.random.default_rng(0).normal(size=arrays["positions"].shape) * (size_factor > 1)
    arrays["positions"] += jitter * np.median(arrays["scales"], axis=1, keepdims=True)
    arrays["scales"] /= size_factor**0.4
    for extension in _FORMATS:
        write_splat(directory / f"splat.{extension}", Splat.from_arrays(**arrays))


def create_jobs(directory: Path) -> dict[str, Callable[[], object]]:
    """Return the benchmark jobs on the inputs in `directory`, by table label."""
    runtime = TerminalRuntime()
    runtime.cache_directory = directory / "cache"

    def load_photos() -> object:
        views = read_capture(directory / "photos", ReadScope())
        return views.digest, load_photo_batch(views, 768, runtime)

    def prepare_and_drape() -> object:
        splat = read_splat(directory / "splat.ply", runtime)
        person = locate_person(render_splat_views(splat, "splat", runtime), runtime)
        subject = label_subject(person, splat, runtime, mask_views=2, keeps_backdrop=False)
        subject = measure_subject(subject, KnownMeasurements(), runtime)
        return drape_garment(subject, build_sample_garment("team", has_back=False), runtime)

    def create_conversion_job(
        source: str, target: str, megabytes: float = 0
    ) -> Callable[[], object]:
        return lambda: export_splat(
            directory / target, read_splat(directory / source, runtime), runtime, megabytes
        )

    return {
        "Load 12-megapixel photos (30, 300)": load_photos,
        "Choose and solve a video's frames (120, 1,200)": lambda: open_capture(
            directory / "video.mp4", ReadScope(), runtime
        ),
        "Compressed PLY to PLY": create_conversion_job("splat.compressed.ply", "out.ply"),
        "SPZ to compressed PLY": create_conversion_job("splat.spz", "out.compressed.ply"),
        "PLY to an SPZ of a tenth its size": create_conversion_job(
            "splat.ply", "out.spz", (directory / "splat.ply").stat().st_size / 1e7
        ),
        "Prepare and dress a lone splat, with 2 mask views": prepare_and_drape,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("splat", type=Path)
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        start_time = time.perf_counter()
        create_jobs(Path(arguments.job[0]))[arguments.job[1]]()
        print(f"{time.perf_counter() - start_time:.1f} s, {get_peak_gigabytes():.1f} GB")
        return
    with TemporaryDirectory() as base_directory, TemporaryDirectory() as large_directory:
        person = read_splat(arguments.splat, TerminalRuntime())
        for directory, size_factor in (base_directory, 1), (large_directory, 10):
            write_inputs(Path(directory), arguments.video, person, size_factor)
        for name in create_jobs(Path(base_directory)):
            command = [sys.executable, "-m", "benchmarks.scale", *sys.argv[1:], "--job"]
            runs = (
                subprocess.run(
                    [*command, directory, name], capture_output=True, text=True, check=True
                )
                for directory in (base_directory, large_directory)
            )
            print(
                "|",
                " | ".join([name, *(run.stdout.splitlines()[-1] for run in runs)]),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
