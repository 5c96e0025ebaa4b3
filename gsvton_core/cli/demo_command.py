"""The `demo` command, which dresses the built-in mannequin and downloads nothing."""

from argparse import Namespace

from ..pipeline.dress import run_drape, write_results
from ..runtime import Runtime
from ..sample.mannequin import build_mannequin
from ..sample.sample_garment import build_sample_garment
from ..viewer.page import VIEWER_NAME, ViewerResult, try_write_viewer
from .result_outputs import guard_output_result


def run_demo(arguments: Namespace, runtime: Runtime) -> None:
    with guard_output_result(arguments, "drape") as staging_directory:
        inputs = {"capture": "sample", "garment": arguments.garment}
        subject = build_mannequin()
        result = run_drape(subject, build_sample_garment(arguments.garment), runtime)
        results = [ViewerResult(arguments.garment, None, result.subject.splat)]
        try_write_viewer(
            staging_directory / VIEWER_NAME, subject, results, runtime, may_download=False
        )
        write_results(staging_directory, subject, result, inputs, runtime)
