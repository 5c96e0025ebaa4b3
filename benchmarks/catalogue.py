"""Measures catalogue throughput, memory from 10 to 100 products, and overhead over a drape."""

import argparse
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from gsvton_core.body.settings import KnownMeasurements
from gsvton_core.catalogue.job import Job, JobResult
from gsvton_core.catalogue.runner import (
    AggregateProgressRuntime,
    create_local_executor,
    run_catalogue,
)
from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.drape.drape import drape_garment
from gsvton_core.garment.product_photo import GarmentHints, GarmentReader
from gsvton_core.io.media.video_writer import write_video
from gsvton_core.io.products.product_list import Product, read_products
from gsvton_core.optimize.settings import FitSettings
from gsvton_core.pipeline.capture import open_capture
from gsvton_core.pipeline.defaults import FRAME_RATE
from gsvton_core.pipeline.garment_files import read_garment
from gsvton_core.pipeline.previews import (
    BACKGROUND,
    create_subject_turntable,
    render_frames,
)
from gsvton_core.pipeline.subject_preparation import (
    fit_person,
    label_subject,
    locate_person,
    measure_subject,
)
from gsvton_core.pipeline.try_on_config import TryOnConfig
from gsvton_core.scene.subject import Subject
from gsvton_core.storage.read_scope import ReadScope

from .common import get_peak_gigabytes, print_columns

_PRODUCT_COUNT, _EARLY_PRODUCT_COUNT = 100, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("photos", type=Path, help="a directory; its products are repeated")
    arguments, runtime = parser.parse_args(), AggregateProgressRuntime(TerminalRuntime())
    person = locate_person(open_capture(arguments.capture, ReadScope(), runtime).views, runtime)
    subject = label_subject(person, fit_person(person, FitSettings(), runtime), runtime)
    subject = measure_subject(subject, KnownMeasurements(), runtime)
    unique_products = read_products(arguments.photos, ReadScope(), runtime)
    products = [
        replace(product, sku=str(index))
        for index, product in enumerate(islice(cycle(unique_products), _PRODUCT_COUNT))
    ]
    executor, seconds, baseline_seconds, peaks = (
        create_local_executor(TryOnConfig(), runtime),
        [],
        [],
        [],
    )

    reader = GarmentReader(runtime)

    def time_baseline(product: Product) -> float:
        assert product.front is not None
        start_time = time.perf_counter()
        garment = read_garment(reader, product.front, product.back, GarmentHints(product.category))
        edited_subject = drape_garment(subject, garment, runtime)
        frames = render_frames(
            edited_subject.splat, create_subject_turntable(edited_subject), BACKGROUND, runtime
        )
        write_video(Path(output_directory, "alone.mp4"), frames, FRAME_RATE)
        return time.perf_counter() - start_time

    def execute_timed_jobs(subject: Subject, jobs: Iterable[Job]) -> Iterator[JobResult]:
        """Yield the result of each of `jobs`, and record the job's time, saving included.

        Some baseline runs are interleaved with `jobs`.
        """
        start_time = time.perf_counter()
        for result in executor(subject, jobs):
            yield result
            seconds.append(time.perf_counter() - start_time)
            peaks.append(get_peak_gigabytes())
            if 1 < len(seconds) <= 1 + len(unique_products):
                baseline_seconds.append(time_baseline(result.product))
            start_time = time.perf_counter()

    with TemporaryDirectory() as output_directory:
        entries = run_catalogue(
            Path(output_directory),
            subject,
            products,
            TryOnConfig(),
            execute_timed_jobs,
            runtime,
            {},
        )
    assert all(entry.is_new for entry in entries)
    product_seconds, baseline = (
        sum(seconds[1 : 1 + len(baseline_seconds)]) / len(baseline_seconds),
        sum(baseline_seconds) / len(baseline_seconds),
    )
    rows = {
        "Products an hour": f"{3600 * len(seconds) / sum(seconds):.0f}",
        f"Peak memory after {_EARLY_PRODUCT_COUNT}": f"{peaks[_EARLY_PRODUCT_COUNT - 1]:.2f} GB",
        f"Peak memory after {_PRODUCT_COUNT}": f"{peaks[-1]:.2f} GB",
        "A drape and its turntable": f"{baseline:.2f} s",
        "A product": f"{product_seconds:.2f} s, {product_seconds / baseline:.2f}x",
    }
    print_columns([rows])


if __name__ == "__main__":
    main()
