"""Runs the jobs whose results are missing or stale, and saves each result as it arrives."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import TryOnError
from ..io.products.product_list import Product
from ..pipeline.result_files import list_result_names
from ..pipeline.try_on_config import TryOnConfig
from ..runtime import PreviewCallback, Runtime
from ..scene.subject import Subject
from ..scene.views import compute_digest
from ..storage.code_revision import compute_revision
from ..storage.file_digest import compute_file_digest
from ..viewer.page import VIEWER_NAME, ViewerResult, try_write_viewer
from ..viewer.splat_delta import DELTA_NAME
from .directory import CatalogueDirectory
from .gallery import write_gallery
from .job import THUMBNAIL_NAMES, Job, JobResult, Worker
from .prefetch import BackgroundRuntime
from .results import CatalogueEntry

# Consumes jobs lazily, as it has capacity, and yields their results in any order.
type JobExecutor = Callable[[Subject, Iterable[Job]], Iterator[JobResult]]
_STAGE = "Dressing the catalogue"


class AggregateProgressRuntime:
    """Wraps a runtime to report the whole catalogue's progress. A job can still be cancelled."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.job_counts: tuple[int, int] | None = None  # finished and total jobs, during a run

    def report_progress(
        self, stage: str, done: int, total: int, preview: PreviewCallback | None = None
    ) -> None:
        if self.job_counts:
            stage, (done, total) = _STAGE, self.job_counts
        self._runtime.report_progress(stage, done, total, preview)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)


def create_local_executor(config: TryOnConfig, runtime: AggregateProgressRuntime) -> JobExecutor:
    """Load the models of `config`; return an executor that runs jobs in order, in this process.

    A drape uses mostly one core, so it overlaps the previous job's scores and previews. Diffusion
    does not, because it needs the device's memory.
    """
    background_runtime = BackgroundRuntime(runtime)
    worker = Worker(config, runtime, runtime if config.route else background_runtime)

    def execute_jobs(subject: Subject, jobs: Iterable[Job]) -> Generator[JobResult]:
        dress_product = partial(worker.dress_product, subject)
        finish_job = worker.bind_subject(subject)
        if config.route:
            yield from map(finish_job, map(dress_product, jobs))
            return
        with closing(background_runtime.map_with_prefetch(dress_product, jobs, _STAGE)) as products:
            yield from map(finish_job, products)

    return execute_jobs


def run_catalogue(
    output_directory: Path,
    subject: Subject,
    products: Sequence[Product],
    config: TryOnConfig,
    executor: JobExecutor,
    runtime: AggregateProgressRuntime,
    inputs: dict[str, object],
    input_paths: Sequence[Path] = (),
) -> list[CatalogueEntry]:
    """Dress `subject` in each of `products` without a current result; return an entry per product.

    The caller must hold `lock_output(output_directory)`. The gallery is written even if the run
    fails. `inputs` goes into each report. `input_paths` and the products' photos are never
    overwritten.
    """
    photo_paths = [path for product in products for path in product.files.values()]
    directory = CatalogueDirectory(
        output_directory, subject.views, subject.to_nominal, [*input_paths, *photo_paths]
    )
    directory.check_gallery()
    shared_digest = compute_digest(
        compute_revision(__file__),
        *(subject.splat.digest, subject.labels, subject.skeleton.joints),
        subject.body and subject.body.measurements,
        config.digest,
    )
    categories = {product.category for product in products if not product.problem}
    model_digests = {name: config.get_model_digests(runtime, name) for name in categories}
    file_names = list_result_names(config.method_name, config.splat_format, config.previews)
    file_names += [*THUMBNAIL_NAMES, DELTA_NAME]
    entries = {
        index: CatalogueEntry(product, problem=product.problem)
        for index, product in enumerate(products)
    }
    indices, pending_keys, size_notices = {}, {}, set[str]()
    for index, product in enumerate(products):
        if not product.problem:
            file_digests = {name: compute_file_digest(path) for name, path in product.files.items()}
            product_inputs = product.category, product.caption, product.corrections, file_digests
            size_inputs = (product.size_name, product.size_chart) if product.size_name else ()
            key = compute_digest(
                shared_digest, model_digests[product.category], *product_inputs, *size_inputs
            )
            entries[index] = directory.find_finished_entry(product, key) or entries[index]
            if entries[index].report is None:
                indices[product], pending_keys[product] = index, key

    def iter_jobs() -> Iterator[Job]:
        for product, key in pending_keys.items():
            try:
                for path in directory.prepare_product_directory(product, file_names):
                    runtime.notify(f"{product.label}: a modified result was kept as {path.name}.")
                photos = {name: path.read_bytes() for name, path in product.files.items()}
            except (TryOnError, OSError) as error:
                runtime.notify(f"{product.label}: {error}")
                entries[indices[product]] = CatalogueEntry(product, problem=str(error))
            else:
                yield Job(product, key, photos, inputs)

    is_finished = False
    try:
        runtime.job_counts = 0, len(pending_keys)
        for done_count, result in enumerate(
            executor(subject, iter_jobs()) if pending_keys else (), start=1
        ):
            entry = entries[indices[result.product]] = directory.save_result(result)
            if entry.problem:
                runtime.notify(f"{entry.product.label}: {entry.problem}")
            for notice in entry.size_report.get("notices", []):
                if (message := f"{entry.product.sku}: {notice}") not in size_notices:
                    size_notices.add(message)
                    runtime.notify(message)
            runtime.job_counts = done_count, len(pending_keys)
            runtime.report_progress(_STAGE, done_count, len(pending_keys))
        is_finished = True
    finally:
        runtime.job_counts = None
        # An interrupted run keeps the earlier viewer, since writing one can be cancelled again.
        with directory.stage_gallery([VIEWER_NAME] if is_finished else []) as staging:
            has_viewer = (
                _write_viewer(staging, output_directory, subject, entries.values(), runtime)
                if is_finished
                else (output_directory / VIEWER_NAME).exists()
            )
            write_gallery(staging, subject.views.name, list(entries.values()), has_viewer)
    return list(entries.values())


def _write_viewer(
    staging_directory: Path,
    output_directory: Path,
    subject: Subject,
    entries: Iterable[CatalogueEntry],
    runtime: Runtime,
) -> bool:
    """Write the viewer of the `entries` that have a result, and return whether it was written."""
    results = [
        ViewerResult(
            entry.product.sku,
            entry.size_report.get("name"),
            output_directory / entry.product.directory_name / DELTA_NAME,
        )
        for entry in entries
        if entry.report
    ]
    path = staging_directory / VIEWER_NAME
    return bool(results) and try_write_viewer(path, subject, results, runtime)


def summarize_entries(entries: Sequence[CatalogueEntry]) -> str:
    """Return one sentence with the counts of new, reused, failed and doubtful `entries`."""
    new_count, statuses = (
        sum(entry.is_new for entry in entries),
        [entry.status for entry in entries],
    )
    reused_count = sum(entry.report is not None for entry in entries) - new_count
    too_small = f", {count} too small" if (count := statuses.count("too small")) else ""
    return (
        f"{new_count} dressed, {reused_count} already done{too_small}, "
        f"{statuses.count('failed')} failed; "
        f"{statuses.count('doubtful')} to look at."
    )
