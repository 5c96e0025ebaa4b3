"""Compares this checkout with another on the speed goals, in one run on one machine."""

import argparse
import json
import shutil
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.canvas import open_canvas
from harness.server import PACK_DIRECTORY

from .command_times import time_command
from .host import start_host

_GOALS = "video", "next-garment", "catalogue", "gaussians"
_MIN_GARMENT_COUNT = 3  # the first and the last product are outside the catalogue's steady state


def measure_video_seconds(checkout: Path, directory: Path, arguments: argparse.Namespace) -> float:
    """Return the seconds from a video to a dressed result with an empty cache."""
    with TemporaryDirectory(dir=directory) as empty_directory:
        command = ["dress", arguments.video, "--garment", arguments.garments[0], "--out=dressed"]
        stages = time_command(
            [*command, *_list_fit_options(arguments)], Path(empty_directory), checkout
        )
    _print_seconds(checkout, stages)
    return stages["Total"]


def measure_next_garment_seconds(
    checkout: Path, directory: Path, arguments: argparse.Namespace
) -> float:
    """Return the median seconds of 'dress a capture' for each garment after the first."""
    shutil.copytree(directory / "products", directory / "input")
    shutil.copytree(arguments.capture, directory / "input" / arguments.capture.name)
    (directory / "output" / "gsvton").mkdir(parents=True)
    (directory / "output" / "gsvton" / "cache").symlink_to(directory / "cache")
    changes = {
        "MultiViewLoader": {"capture": arguments.capture.name},
        "FitSplat": {"steps": arguments.steps} if arguments.steps else {},
    }
    seconds = []
    with start_host(directory, checkout) as server:
        with open_canvas(server) as canvas:  # closed again, so that it takes no time from the runs
            prompt = canvas.load_workflow_prompt("dress a capture", **changes)
        server.on_run = lambda: None
        for photo in sorted((directory / "products").iterdir()):
            prompt["Garment photo"]["inputs"]["image"] = photo.name
            start_time = time.perf_counter()
            run = server.run(prompt).assert_success()
            seconds.append(time.perf_counter() - start_time)
            _print_seconds(checkout, run.seconds | {"Total": seconds[-1]})
    return statistics.median(seconds[1:])


def measure_catalogue(
    checkout: Path, directory: Path, arguments: argparse.Namespace
) -> tuple[float, float]:
    """Return the seconds per product in the steady state, and a result's median Gaussian count."""
    command = ["catalogue", arguments.capture, "--garments=products", "--out=catalogue"]
    time_command([*command, *_list_fit_options(arguments)], directory, checkout)
    paths = list((directory / "catalogue").glob("*/report.json"))
    # No drape overlaps the last product, which would flatter the rate.
    finish_times = sorted(path.stat().st_mtime for path in paths)[:-1]
    counts = [json.loads(path.read_text(encoding="utf-8"))["gaussians"] for path in paths]
    return (
        (finish_times[-1] - finish_times[0]) / (len(finish_times) - 1),
        statistics.median(count["kept"] + count["added"] for count in counts),
    )


def _list_fit_options(arguments: argparse.Namespace) -> list[str]:
    return [f"--steps={arguments.steps}"] if arguments.steps else []


def _print_seconds(checkout: Path, seconds: dict[str, float]) -> None:
    parts = [f"{name} {value:.1f}" for name, value in seconds.items() if round(value, 1)]
    print(f"{checkout.name}: {'; '.join(parts)}", flush=True)


def _prepare_directory(directory: Path, cache_directory: Path, photos: Sequence[Path]) -> None:
    (directory / "products").mkdir()
    for index, photo in enumerate(photos):
        shutil.copy(photo, directory / "products" / f"product{index:03}{photo.suffix}")
    cache_directory.mkdir(parents=True, exist_ok=True)
    (directory / "cache").symlink_to(cache_directory)


def measure_checkout(checkout: Path, role: str, arguments: argparse.Namespace) -> dict[str, float]:
    """Return the selected figures of `checkout`, by row title. Lower is better in each."""
    figures, goals = {}, arguments.goals
    with TemporaryDirectory() as name:
        directory = Path(name)
        _prepare_directory(directory, (arguments.cache or directory) / role, arguments.garments)
        if "video" in goals:
            time_command(["demo", "--out=demo"], directory, checkout)  # compiles most kernels
            figures["Video to result (s)"] = measure_video_seconds(checkout, directory, arguments)
        if "catalogue" in goals or "gaussians" in goals:
            product_seconds, gaussian_count = measure_catalogue(checkout, directory, arguments)
            if "catalogue" in goals:
                print(f"{checkout.name}: {3600 / product_seconds:.0f} products an hour", flush=True)
                figures["A catalogue product (s)"] = product_seconds
            if "gaussians" in goals:
                figures["Gaussians in a result (thousands)"] = gaussian_count / 1000
        if "next-garment" in goals:
            figures["The next garment (s)"] = measure_next_garment_seconds(
                checkout, directory, arguments
            )
    return figures


def _resolve_path(text: str) -> Path:
    return Path(text).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=_resolve_path, help="the other checkout")
    parser.add_argument("--goals", nargs="+", choices=_GOALS, default=_GOALS)
    parser.add_argument("--garments", nargs="+", type=_resolve_path, required=True)
    parser.add_argument("--video", type=_resolve_path, help="for the goal 'video'")
    parser.add_argument("--capture", type=_resolve_path, help="a directory, for the other goals")
    parser.add_argument(
        "--cache", type=_resolve_path, help="keeps the fit of --capture for a rerun"
    )
    parser.add_argument("--steps", type=int, help="fewer fit steps, to test the benchmark")
    arguments = parser.parse_args()
    if not (arguments.baseline / "gsvton_core").is_dir():
        parser.error(f"{arguments.baseline} is not a checkout of this pack")
    if "video" in arguments.goals and not arguments.video:
        parser.error("the goal 'video' requires --video")
    if set(arguments.goals) - {"video"} and not (
        arguments.capture and len(arguments.garments) >= _MIN_GARMENT_COUNT
    ):
        parser.error(f"these goals require --capture and at least {_MIN_GARMENT_COUNT} --garments")
    baseline = measure_checkout(arguments.baseline, "baseline", arguments)
    current = measure_checkout(PACK_DIRECTORY, "current", arguments)
    print("| Measurement | Baseline | This checkout | Ratio |\n|---|---|---|---|")
    for title, value in current.items():
        print(f"| {title} | {baseline[title]:.1f} | {value:.1f} | {baseline[title] / value:.2f}x |")


if __name__ == "__main__":
    main()
