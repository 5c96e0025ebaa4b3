"""The `convert` command, which saves a splat in another format or at a smaller size."""

from argparse import Namespace

from ..io.splat.splat_file import read_splat
from ..pipeline.export import export_splat
from ..runtime import Runtime
from .outputs import guard_output_splat


def run_convert(arguments: Namespace, runtime: Runtime) -> None:
    with guard_output_splat(arguments) as staged_path:
        splat = read_splat(arguments.source, runtime)
        report = export_splat(staged_path, splat, runtime, arguments.max_mb).report
    print(report)
