"""Times the whole job by stage, and each node and command that needs no diffusion weights."""

import argparse
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.server import PACK_NAME, Server

from .command_times import COMMANDS, time_command, time_commands
from .common import print_columns
from .host import start_host
from .inputs import add_source_arguments, write_inputs
from .node_times import list_node_names, list_untimed_nodes, time_nodes

type Times = dict[str, list[float]]  # cold, then warm
_SIZES = "small", "large"
_GROUPS = {"job": ["job"], "nodes": list_node_names(), "commands": list(COMMANDS)}


def time_job(input_directory: Path, fit_options: str) -> Times:
    """Return the seconds of each stage from video to result, cold and with a second garment."""
    (directory := input_directory.with_name("job")).mkdir()
    command = ["dress", input_directory / "video.mp4", "--out=dressed", *fit_options.split()]
    runs = [
        time_command([*command, "--garment", input_directory / f"garment{index}.jpg"], directory)
        for index in (0, 1)
    ]
    stages = sorted(runs[0] | runs[1], key=lambda stage: stage == "Total")
    return {f"Job: {stage}": [run.get(stage, 0) for run in runs] for stage in stages}


def read_import_seconds(server: Server) -> str:
    """Return the pack's import time in seconds, as written in the log of `server`."""
    log = (server.base / "server.log").read_text()
    return re.findall(rf"([\d.]+) seconds: .*{PACK_NAME}", log)[0]


def iter_times(base_directory: Path, rows: Collection[str], steps: int | None) -> Iterator[Times]:
    """Yield the times of `rows`, one group at a time."""
    fit_options = f"--steps={steps}" if steps else ""
    if "job" in rows:
        yield time_job(base_directory / "input", fit_options)
    if any(name in rows for name in _GROUPS["nodes"]):
        with start_host(base_directory) as server:
            print(f"The pack loaded in {read_import_seconds(server)} s.")
            print("Nodes that need other weights:", ", ".join(list_untimed_nodes(server)))
            times = time_nodes(server, rows, {"steps": steps} if steps else {})
        yield times
    yield time_commands(base_directory / "input", rows, fit_options)


def _expand_groups(names: Collection[str]) -> set[str]:
    return {row for name in names for row in _GROUPS.get(name, [name])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_source_arguments(parser)
    names = sorted({*_GROUPS, *_expand_groups(_GROUPS)})
    parser.add_argument("--sizes", nargs="+", choices=_SIZES, default=_SIZES)
    for option, default in ("--only", list(_GROUPS)), ("--skip", []):
        parser.add_argument(
            option,
            nargs="+",
            choices=names,
            default=default,
            metavar="ROW",
            help="job, nodes, commands, or the name of a node or a command",
        )
    parser.add_argument("--steps", type=int, help="fewer fit steps, to test the benchmark")
    arguments, columns = parser.parse_args(), []
    rows = _expand_groups(arguments.only) - _expand_groups(arguments.skip)
    for size in arguments.sizes:
        size_columns: list[dict[str, str]] = [{}, {}]
        with TemporaryDirectory() as base_directory:
            write_inputs(Path(base_directory, "input"), arguments, size == "large")
            for times in iter_times(Path(base_directory), rows, arguments.steps):
                for name, seconds in times.items():
                    size_columns[0][name], size_columns[1][name] = (f"{s:.1f}" for s in seconds)
                    print(f"{size}, {name}: {seconds[0]:.1f} s, {seconds[1]:.1f} s", flush=True)
        columns += size_columns
    print_columns(columns)


if __name__ == "__main__":
    main()
