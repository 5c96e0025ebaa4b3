"""One product's try-on job. Inputs and outputs are bytes, so it needs no shared file system."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..errors import TryOnError
from ..evaluate.scores import Scorer, score_intersections
from ..garment.garment import Garment
from ..garment.product_photo import GarmentReader
from ..io.media.image_file import write_image
from ..io.products.product_list import Product
from ..models.dino import Dino
from ..models.download import find_weights, get_weights_digest
from ..models.weights import DINO, POSE, SAM, SIGLIP
from ..pattern.size_selection import SizeTooSmallError
from ..pipeline.dress import TryOnResult, write_results
from ..pipeline.garment_files import read_garment
from ..pipeline.previews import render_poster
from ..pipeline.try_on_config import TryOnConfig
from ..runtime import Runtime
from ..scene.subject import Subject
from ..viewer.splat_delta import DELTA_NAME, write_delta
from .product_settings import get_cut_values, get_garment_hints

_THUMBNAIL_SIZE = 240, 320  # pixels
THUMBNAIL_NAMES = "product.jpg", "poster.jpg"


@dataclass(frozen=True, eq=False)
class Job:
    """The inputs for one product."""

    product: Product
    key: str  # a digest of every input that affects the result
    photos: dict[str, bytes]  # the contents of `product.files`
    inputs: dict[str, object]  # the subject's fields of the report's "inputs"


@dataclass(frozen=True, eq=False)
class JobResult:
    """A job's output files by name, or else its error message in `problem`."""

    product: Product
    files: dict[str, bytes] = field(default_factory=dict)
    problem: str = ""
    is_too_small: bool = False  # `problem` is that the size cannot close


@dataclass(frozen=True, eq=False)
class DressedProduct:
    """A job whose try-on is computed, and whose scores and files are not."""

    job: Job
    garment: Garment
    config: TryOnConfig  # with the product's own cut
    result: TryOnResult


class Worker:
    """Runs jobs in two stages, which may be on two threads, and holds the models between jobs."""

    def __init__(self, config: TryOnConfig, runtime: Runtime, try_on_runtime: Runtime) -> None:
        """`try_on_runtime` serves `dress_product`, and `runtime` serves the second stage."""
        self._config, self._runtime, self._try_on_runtime = config, runtime, try_on_runtime
        self._reader = GarmentReader(try_on_runtime)
        self._diffuse = config.create_try_on_function(try_on_runtime) if config.route else None
        self._dino = Dino(runtime) if config.is_scored else None
        self._last_reading: tuple[object, Garment] | None = None  # its inputs, and its result

    def dress_product(self, subject: Subject, job: Job) -> DressedProduct | JobResult:
        """Return the try-on of `job` on `subject`, or the job's result if that fails."""
        try:
            with TemporaryDirectory(prefix="gsvton-") as temp_directory:
                garment = self._read_garment(job, Path(temp_directory))
            style = replace(self._config.style, **get_cut_values(job.product))
            config = replace(self._config, style=style)
            try_on = self._diffuse or config.create_try_on_function(self._try_on_runtime)
            return DressedProduct(job, garment, config, try_on(subject, garment))
        except Exception as error:
            return _create_failed_result(job, error)

    def bind_subject(self, subject: Subject) -> Callable[[DressedProduct | JobResult], JobResult]:
        """Return the second stage for `subject`, which scores and encodes a `dress_product`."""
        scorer = None if self._dino is None else Scorer(subject, self._dino, self._runtime)
        return partial(self._finish_job, subject, scorer)

    def _finish_job(
        self, subject: Subject, scorer: Scorer | None, dressed: DressedProduct | JobResult
    ) -> JobResult:
        if isinstance(dressed, JobResult):
            return dressed
        try:
            with TemporaryDirectory(prefix="gsvton-") as temp_directory:
                self._write_result_files(
                    subject, scorer, dressed, directory := Path(temp_directory)
                )
                files = {path.name: path.read_bytes() for path in directory.iterdir()}
            return JobResult(dressed.job.product, files)
        except Exception as error:
            return _create_failed_result(dressed.job, error)

    def _read_garment(self, job: Job, directory: Path) -> Garment:
        """Return the garment of `job`. Consecutive sizes of a product share one reading."""
        product, hints, paths = job.product, get_garment_hints(job.product), {}
        reading_inputs = product.sku, job.photos, hints
        if (
            product.is_in_size_run
            and self._last_reading
            and self._last_reading[0] == reading_inputs
        ):
            return self._last_reading[1]
        for name, content in job.photos.items():
            paths[name] = directory / name / product.files[name].name
            paths[name].parent.mkdir()
            paths[name].write_bytes(content)
        garment = read_garment(
            self._reader, paths["front"], paths.get("back"), hints, paths.get("mask")
        )
        self._last_reading = reading_inputs, garment
        return garment

    def _write_result_files(
        self, subject: Subject, scorer: Scorer | None, dressed: DressedProduct, directory: Path
    ) -> None:
        job, garment, config, result = dressed.job, dressed.garment, dressed.config, dressed.result
        product = job.product
        inputs = job.inputs | {
            "sku": product.sku,
            "garment": product.files["front"].name,
            "back": product.back and product.back.name,
            "category": garment.category,
            "caption": product.caption,
        }
        scores = {}
        if scorer is not None:
            # An inner top has the product's label, and tucking in changes the product's outline.
            style = config.style
            compared = None if style.is_layered and garment.category == "upper" else garment
            scores = scorer(result.subject, garment.category, compared, style.wear != "tucked")
            scores |= score_intersections(result.report)
        report_fields = {
            # The next run recomputes a result that has no key.
            "key": None if garment.is_provisional else job.key,
            "scores": scores,
            "garment": garment.to_report(),
            "weights": self._weights_report,
        }
        if config.route is None:
            report_fields["settings"] = config.style_report
        write_results(
            directory,
            subject,
            result.extend_report(report_fields),
            inputs,
            self._runtime,
            config.keep_frame,
            config.splat_format,
            config.previews,
        )
        write_delta(directory / DELTA_NAME, subject, result.subject.splat, self._runtime)
        images = garment.render_product_image(*_THUMBNAIL_SIZE), render_poster(result.subject)
        for name, image in zip(THUMBNAIL_NAMES, images, strict=True):
            write_image(directory / name, np.asarray(image))

    @cached_property
    def _weights_report(self) -> dict[str, object]:
        """The licence and SHA-256 of each installed model that a drape may use."""
        directories = self._runtime.model_directories
        return {
            weights.path: {
                "licence": weights.licence,
                "sha256": get_weights_digest(weights, directories),
            }
            for weights in (POSE, SAM, SIGLIP, DINO)
            if find_weights(weights, directories)
        }


def _create_failed_result(job: Job, error: Exception) -> JobResult:
    """Return `error` as a result: even a bug that one photo triggers must not abort other jobs."""
    if not isinstance(error, TryOnError):
        return JobResult(job.product, problem=f"It failed unexpectedly ({error!r}).")
    is_too_small = isinstance(error, SizeTooSmallError)
    return JobResult(job.product, problem=str(error), is_too_small=is_too_small)
