"""Runs a checkout's commands as new processes, and times the stages that they report."""

import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from harness.server import PACK_DIRECTORY

_BAR_PATTERN = re.compile(r"([^:]+): +\d+%\|")  # a progress bar, which begins with its stage
_MIN_GAP_SECONDS = 1.0  # shorter intervals between stages are summed in one row
PAIR_COUNT, TRAINING_STEPS = 40, 100
# `{run}` is 0 in the cold run and 1 in the warm run.
COMMANDS = {
    "doctor": "",
    "demo": "--out demo",
    "inspect": "products --out inspection{run}",
    "photos": "capture --out photos",
    "fit": "capture --out fit.ply {fit}",
    "dress": "capture --garment garment{run}.jpg --out dressed {fit}",
    "bake": "capture --splat fit.ply --edited edited --out baked.ply",
    "render": "person.ply --out frames",
    "convert": "person.ply person.spz",
    "catalogue": "capture --garments products --out catalogue{run} {fit}",
    "evaluate": "capture --result dressed --garment garment1.jpg --out scores.json {fit}",
    "accessory": "hand.jpg --item watch.png --out worn.png",
    "wear": "capture --item watch.png --out worn.ply {fit}",
    "pairs": f"--synthetic {PAIR_COUNT} --out pairs{{run}}",
    "train-gmm": f"pairs1 --steps {TRAINING_STEPS} --width 16 --out gmm{{run}}",
    "cache": "",
}
_PREREQUISITES = {"bake": "fit", "evaluate": "dress", "train-gmm": "pairs"}


def time_command(
    arguments: Sequence[object], directory: Path, checkout: Path = PACK_DIRECTORY
) -> dict[str, float]:
    """Run a command of `checkout` in `directory`, which also holds its cache.

    Return the seconds of each stage that shows a progress bar, of the gaps, and in "Total".
    """
    environment = os.environ | {
        "GSVTON_CACHE": str(directory / "cache"),
        "PYTHONPATH": str(checkout),
    }
    seconds: dict[str, float] = defaultdict(float)
    stage, lines, start_time = "", [], time.perf_counter()
    previous_time = start_time

    def record_interval(gap_name: str) -> None:
        nonlocal previous_time
        interval = time.perf_counter() - previous_time
        previous_time += interval
        seconds[stage or (gap_name if interval >= _MIN_GAP_SECONDS else "Short gaps")] += interval

    with subprocess.Popen(
        [sys.executable, "-m", "gsvton_core", *map(str, arguments)],
        cwd=directory,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        assert process.stderr is not None
        # A bar is drawn after a carriage return when it opens, and ends its line when it closes.
        while chunk := os.read(process.stderr.fileno(), 1 << 16):
            for text in re.split(r"\r|(\n)", chunk.decode(errors="replace")):
                if text and (match := _BAR_PATTERN.match(text)):
                    record_interval(f"(before: {match[1]})")
                    stage = match[1]
                elif text == "\n" and stage:
                    record_interval("")
                    stage = ""
                elif text and text.strip():
                    lines.append(text)
    if process.returncode:
        raise RuntimeError(f"'{arguments[0]}' of {checkout} failed:\n" + "\n".join(lines))
    record_interval("(after the last stage)")
    return {**seconds, "Total": previous_time - start_time}


def time_commands(
    directory: Path, names: Collection[str], fit_options: str
) -> dict[str, list[float]]:
    """Return the cold and warm seconds of each command in `names`, run in `directory`."""

    def run_command(name: str, run_index: int) -> float:
        options = COMMANDS[name].format(run=run_index, fit=fit_options).split()
        return time_command([name, *options], directory)["Total"]

    times = {}
    for name in filter(names.__contains__, COMMANDS):
        if name in _PREREQUISITES and _PREREQUISITES[name] not in names:
            run_command(_PREREQUISITES[name], 1)
        times[f"`{name}`"] = [run_command(name, run_index) for run_index in (0, 1)]
    return times
