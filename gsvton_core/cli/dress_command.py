"""The `dress` command: one result, or one for each size of a size run."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..drape.size_report import summarize_size_report
from ..errors import TryOnError
from ..garment.chart_interpretation import interpret_chart
from ..garment.garment import Garment
from ..garment.product_photo import GarmentHints, GarmentReader
from ..garment.size_choice import SizeChoice
from ..io.products.product_list import create_directory_name
from ..io.products.size_chart import SizeChart
from ..pipeline.dress import TryOnResult, write_results
from ..pipeline.garment_files import read_garment
from ..pipeline.result_files import list_optional_names, list_result_names
from ..pipeline.size_run import SIZE_RUN_FILE_NAMES, drape_sizes, write_size_summary
from ..pipeline.try_on_config import TryOnConfig, TryOnFunction
from ..runtime import Runtime
from ..scene.subject import Subject
from ..storage.output_guard import guard_directory
from ..viewer.page import VIEWER_NAME, ViewerResult, try_write_viewer
from .drape_options import create_size_request
from .result_outputs import create_result_guard, guard_output_result
from .subject_loading import (
    create_preview_settings,
    create_try_on_config,
    load_subject,
    prefetch_capture,
)


@dataclass(frozen=True, eq=False)
class _DressInputs:
    subject: Subject
    garment: Garment
    config: TryOnConfig
    try_on_function: TryOnFunction
    report_inputs: dict[str, object]


def run_dress(arguments: Namespace, runtime: Runtime) -> None:
    request = create_size_request(arguments)
    choices = request.list_choices()
    if request.is_size_run:
        _dress_size_run(arguments, choices, runtime)
        return
    previews = create_preview_settings(arguments)
    with guard_output_result(arguments, arguments.method, previews) as staging_directory:
        inputs = _load_inputs(arguments, choices[0] if choices else None, runtime)
        result = inputs.try_on_function(inputs.subject, inputs.garment)
        if choices:
            _notify_sizes([result], runtime)
        size_name = result.size_report["name"] if choices else None
        _write_viewer(staging_directory, arguments, inputs.subject, [(size_name, result)], runtime)
        _write_result(staging_directory, inputs, result, runtime)


def _dress_size_run(arguments: Namespace, choices: Sequence[SizeChoice], runtime: Runtime) -> None:
    """Write each size to its own subdirectory. A size that cannot close is only reported."""
    guards = {
        choice.name: create_result_guard(arguments, create_directory_name(choice.name))
        for choice in choices
    }
    result_names = list_result_names("drape", previews=create_preview_settings(arguments))
    names = *SIZE_RUN_FILE_NAMES, VIEWER_NAME
    with guard_directory(create_result_guard(arguments), names, [VIEWER_NAME]) as staging_directory:
        for guard in guards.values():
            if guard.directory.is_file():
                raise TryOnError(f"{guard.directory} exists and is not a directory. Move it.")
            guard.check_replaceable(result_names)
        inputs = _load_inputs(arguments, choices[0], runtime)
        run = drape_sizes(inputs.subject, inputs.garment, inputs.config, choices, runtime)
        for message in dict.fromkeys(map(str, run.errors.values())):
            runtime.notify(message)
        if not run.results:
            raise TryOnError("No requested size could be dressed. See the messages above.")
        _notify_sizes(run.results.values(), runtime)
        for name, result in run.results.items():
            obsolete_names = list_optional_names(guards[name].directory)
            with guard_directory(guards[name], (), obsolete_names) as size_directory:
                _write_result(size_directory, inputs, result, runtime)
        write_size_summary(staging_directory, run)
        results = [(result.size_report["name"], result) for result in run.results.values()]
        _write_viewer(staging_directory, arguments, inputs.subject, results, runtime)
    if run.failed_names:
        raise TryOnError(
            f"These sizes failed: {', '.join(run.failed_names)}. The others are in {arguments.out}."
        )


def _load_inputs(arguments: Namespace, size: SizeChoice | None, runtime: Runtime) -> _DressInputs:
    """Read the garment and check the models and the chart, before the slow fit of the subject."""
    with prefetch_capture(arguments.capture, arguments, runtime):
        garment = _read_garment(arguments, size.chart if size else None, runtime)
        config = create_try_on_config(arguments)
        config = replace(config, style=replace(config.style, size=size))
        try_on_function = config.create_try_on_function(runtime, [garment.category])
    subject, report_inputs = load_subject(arguments.capture, arguments, runtime)
    report_inputs |= {
        "garment": arguments.garment.name,
        "back": arguments.back and arguments.back.name,
        "category": garment.category,
    }
    return _DressInputs(subject, garment, config, try_on_function, report_inputs)


def _read_garment(arguments: Namespace, chart: SizeChart | None, runtime: Runtime) -> Garment:
    hints = GarmentHints(
        arguments.category, arguments.type, arguments.points, arguments.caption or ""
    )
    garment = read_garment(
        GarmentReader(runtime), arguments.garment, arguments.back, hints, arguments.garment_mask
    )
    if chart:
        interpret_chart(chart, garment.spec.type_name)
    return garment


def _notify_sizes(results: Collection[TryOnResult], runtime: Runtime) -> None:
    reports = [result.size_report for result in results]
    notices = dict.fromkeys(notice for report in reports for notice in report["notices"])
    for message in *notices, *map(summarize_size_report, reports):
        runtime.notify(message)


def _write_result(
    staging_directory: Path, inputs: _DressInputs, result: TryOnResult, runtime: Runtime
) -> None:
    result = result.extend_report({"garment": inputs.garment.to_report()})
    if inputs.config.route is None:
        result = result.extend_report({"settings": inputs.config.style_report})
    write_results(
        staging_directory,
        inputs.subject,
        result,
        inputs.report_inputs,
        runtime,
        inputs.config.keep_frame,
        previews=inputs.config.previews,
    )


def _write_viewer(
    staging_directory: Path,
    arguments: Namespace,
    subject: Subject,
    results: Sequence[tuple[str | None, TryOnResult]],
    runtime: Runtime,
) -> None:
    """Write the viewer of `results`, each of which has the name of its size or None."""
    viewer_results = [
        ViewerResult(arguments.garment.stem, size_name, result.subject.splat)
        for size_name, result in results
    ]
    try_write_viewer(staging_directory / VIEWER_NAME, subject, viewer_results, runtime)
