"""Runs try-on for many garments in one ComfyUI process, and records its memory use."""

import argparse
import shutil
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from harness.canvas import open_canvas

from .common import print_columns
from .host import start_host


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("garments", type=Path, help="a directory of photos")
    arguments = parser.parse_args()
    seconds, gigabytes, rejected_count = [], [], 0
    with TemporaryDirectory() as base_directory:
        shutil.copytree(arguments.garments, Path(base_directory, "input"))
        shutil.copytree(arguments.capture, Path(base_directory, "input", "person"))
        with start_host(Path(base_directory)) as server:
            # The browser is closed again, so that it takes no time from the runs.
            with open_canvas(server) as canvas:
                prompt = canvas.load_workflow_prompt(
                    "dress a capture", MultiViewLoader={"capture": "person"}
                )
            for photo in sorted(arguments.garments.iterdir()):
                prompt["Garment photo"]["inputs"]["image"] = photo.name
                start_time = time.perf_counter()
                run = server.run(prompt)
                seconds.append(time.perf_counter() - start_time)
                gigabytes.append(psutil.Process(server.pid).memory_info().rss / 1e9)
                rejected_count += bool(run.error)
                print(f"{photo.name}: {seconds[-1]:.1f} s, {gigabytes[-1]:.2f} GB {run.error}")
    rows = {
        "Garments, and those refused": f"{len(seconds)}, {rejected_count}",
        "Median run": f"{statistics.median(seconds):.1f} s",
    }
    for start in range(0, len(seconds), 10):
        rows[f"Most memory after runs {start + 1} to {start + 10}"] = (
            f"{max(gigabytes[start : start + 10]):.2f} GB"
        )
    print_columns([rows])


if __name__ == "__main__":
    main()
