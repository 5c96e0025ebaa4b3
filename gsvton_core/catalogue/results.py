"""The status of each product of a catalogue."""

from dataclasses import dataclass
from typing import Any

from ..evaluate.scores import Scores, compute_max_normalized_error
from ..io.products.product_list import Product

_REST_DOUBT = "The cloth did not come to rest."


@dataclass(frozen=True, eq=False)
class CatalogueEntry:
    """One product's report or error message. With neither, its job has not run."""

    product: Product
    report: dict[str, Any] | None = None
    problem: str = ""
    is_new: bool = False  # computed by this run
    is_too_small: bool = False  # `problem` is that its size cannot close, which is no failure

    @property
    def scores(self) -> Scores:
        return self.report["scores"] if self.report else {}

    @property
    def size_report(self) -> dict[str, Any]:
        """Empty unless the product was dressed in a ready-made size."""
        return self.report.get("size", {}) if self.report and self.product.size_name else {}

    @property
    def doubts(self) -> list[str]:
        """The reasons why the product's photos may have been misread, or its drape is wrong."""
        report = self.report or {}
        is_at_rest = report.get("cloth", {}).get("is_at_rest", True)
        return report.get("garment", {}).get("doubts", []) + ([] if is_at_rest else [_REST_DOUBT])

    @property
    def status(self) -> str:
        if self.is_too_small:
            return "too small"
        if self.report is None:
            return "failed" if self.problem else "waiting"
        is_doubtful = self.doubts or compute_max_normalized_error(self.scores) > 1
        return "doubtful" if is_doubtful else "good"

    @property
    def sort_key(self) -> tuple[int, float]:
        """Orders entries by status, failures first, then by descending normalized error."""
        return ("failed", "doubtful", "good", "too small", "waiting").index(
            self.status
        ), -compute_max_normalized_error(self.scores)
