"""A catalogue's output directory, with one subject's results in a subdirectory per product."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TryOnError
from ..io.products.product_list import Product
from ..pipeline.defaults import SPLAT_FORMATS
from ..pipeline.result_files import list_optional_names, read_report
from ..scene.similarity import Similarity
from ..scene.views import Views
from ..storage.atomic_write import remove_abandoned_temp_paths
from ..storage.output_guard import MANIFEST_DIRECTORY, REPORT_NAME, OutputGuard
from ..viewer.page import VIEWER_NAME
from .job import JobResult
from .results import CatalogueEntry

# Text near the start of each gallery file, which identifies one that has no manifest.
_GALLERY_SIGNATURES = {
    "index.html": b"<title>Catalogue on ",
    "results.csv": b"SKU,Status,Folder,Caption,Problem",
    VIEWER_NAME: b'content="GS-VTON viewer"',
}
_SIGNATURE_SEARCH_BYTES = 512
# Relative, and in metres: far above the noise of a repeated skeleton, far below another person's.
_TRANSFORM_TOLERANCE = 0.005


@dataclass(frozen=True, eq=False)
class CatalogueDirectory:
    """Reads and writes a catalogue's files. The caller must hold `lock_output(path)`."""

    path: Path
    views: Views
    to_upright: Similarity  # without the real scale, which depends on the given height
    inputs: Sequence[Path]  # never overwritten

    def check_gallery(self) -> None:
        """Raise `TryOnError` if a gallery file exists that this catalogue did not write."""
        try:
            self._create_guard(self.path).check_replaceable(_GALLERY_SIGNATURES)
        except TryOnError:
            job_names = self._list_manifest_job_names()
            if self._job_name not in job_names and (job_names or self._contains_other_capture()):
                raise TryOnError(
                    f"{self.path} holds the catalogue of a capture other than {self.views.name}. "
                    "Choose another output."
                ) from None
            raise

    @contextmanager
    def stage_gallery(self, obsolete_names: Sequence[str] = ()) -> Iterator[Path]:
        """Yield a staging directory, whose files replace the gallery's on success."""
        with self._create_guard(self.path).stage_files(obsolete_names) as staging:
            yield staging

    def find_finished_entry(self, product: Product, key: str) -> CatalogueEntry | None:
        """Return `product`'s entry if its report has `key` and its files are intact, or None."""
        directory = self.path / product.directory_name
        remove_abandoned_temp_paths(directory)
        with suppress(OSError, KeyError, TypeError, AttributeError):
            if (report := read_report(directory)) and report["key"] == key:
                sizes = report["files"].items()
                if all((directory / name).stat().st_size == size for name, size in sizes):
                    return CatalogueEntry(product, report)
        return None

    def prepare_product_directory(self, product: Product, file_names: Sequence[str]) -> list[Path]:
        """Check that `file_names` can be written to the directory of `product`.

        Rename the results that the user modified, and return the new paths.
        """
        if (directory := self.path / product.directory_name).exists() and not directory.is_dir():
            raise TryOnError(f"{directory} exists and is not a directory. Move it.")
        guard = self._create_guard(directory)
        renamed_paths = guard.rename_modified_files()
        guard.check_replaceable(file_names)
        return renamed_paths

    def save_result(self, result: JobResult) -> CatalogueEntry:
        """Write the files of `result` and return its entry. A failure keeps the previous files."""
        if result.problem:
            return CatalogueEntry(
                result.product, problem=result.problem, is_too_small=result.is_too_small
            )
        guard, files = (
            self._create_guard(self.path / result.product.directory_name),
            {**result.files},
        )
        report = json.loads(files.pop(REPORT_NAME))
        report["files"] = {name: len(content) for name, content in sorted(files.items())}
        files[REPORT_NAME] = (json.dumps(report, indent=2) + "\n").encode()
        obsolete_names = [f"dressed.{suffix}" for suffix in SPLAT_FORMATS]
        try:
            with guard.stage_files(
                obsolete_names + list_optional_names(guard.directory)
            ) as staging:
                for name, content in files.items():
                    (staging / name).write_bytes(content)
        except TryOnError as error:
            return CatalogueEntry(result.product, problem=str(error))
        return CatalogueEntry(result.product, report, is_new=True)

    @property
    def _job_name(self) -> str:
        return f"catalogue-{self.views.source_digest}"

    def _list_manifest_job_names(self) -> set[str]:
        return {path.stem for path in (self.path / MANIFEST_DIRECTORY).glob("catalogue-*.json")}

    def _create_guard(self, directory: Path) -> OutputGuard:
        return OutputGuard(directory, self._job_name, self.inputs, self._is_legacy_output)

    def _is_legacy_output(self, path: Path) -> bool:
        if path.parent == self.path:
            with path.open("rb") as file:
                has_signature = _GALLERY_SIGNATURES[path.name] in file.read(_SIGNATURE_SEARCH_BYTES)
            return has_signature and not self._contains_other_capture()
        report = read_report(path.parent)
        if report is None or "files" not in report or not self._is_same_capture(report):
            return False
        return path.name == REPORT_NAME or report["files"].get(path.name) == path.stat().st_size

    def _contains_other_capture(self) -> bool:
        reports = (read_report(path.parent) for path in self.path.glob(f"*/{REPORT_NAME}"))
        return any(
            report and "key" in report and not self._is_same_capture(report) for report in reports
        )

    def _is_same_capture(self, report: dict[str, Any]) -> bool:
        """Return whether the upright transform in `report` matches `self.to_upright`.

        Unlike a name, the transform is unique to a capture. Solving cameras again reproduces only
        its scale, so that and the name decide if no manifest names another capture.
        """
        real_scale, transform = report.get("real_scale", 1.0), report["capture_to_upright"]
        stored = transform | {
            name: np.divide(transform[name], real_scale) for name in ("scale", "translation")
        }
        has_solved_cameras = self.views.origin_digest and len(self.views.sparse_points)
        if (
            has_solved_cameras
            and report["inputs"].get("capture") == self.views.name
            and self._list_manifest_job_names() <= {self._job_name}
        ):
            return bool(np.isclose(stored["scale"], self.to_upright.scale, _TRANSFORM_TOLERANCE))
        return all(
            np.allclose(stored[name], value, _TRANSFORM_TOLERANCE, _TRANSFORM_TOLERANCE)
            for name, value in vars(self.to_upright).items()
        )
