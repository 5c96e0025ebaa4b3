"""Which sizes of a garment the user asks for."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import TryOnError
from ..io.products.size_chart import SizeChart, normalize_size_name
from .standard_sizes import STANDARD_SIZE_NAMES

ALL_SIZES, RECOMMENDED_SIZE = "all", "recommended"


@dataclass(frozen=True)
class SizeChoice:
    name: str  # as `chart` spells it, or `RECOMMENDED_SIZE`
    chart: SizeChart | None = None  # None for typical grading


@dataclass(frozen=True)
class SizeRequest:
    """Size names as typed. With none, a chart selects its recommended size."""

    names: tuple[str, ...] = ()
    chart: SizeChart | None = None

    @property
    def is_size_run(self) -> bool:
        """Whether each size has its own output."""
        return len(self.names) > 1 or ALL_SIZES in map(str.casefold, self.names)

    def list_choices(self) -> list[SizeChoice]:
        """Return each requested size once. The list is empty for a garment made to measure."""
        available_names = self.chart.size_names if self.chart else STANDARD_SIZE_NAMES
        matches: dict[str, tuple[str, ...]] = {
            normalize_size_name(name): (name,) for name in (RECOMMENDED_SIZE, *available_names)
        }
        matches[ALL_SIZES] = available_names
        names: list[str] = []
        for name in self.names or ([RECOMMENDED_SIZE] if self.chart else []):
            if (key := normalize_size_name(name)) not in matches:
                raise TryOnError(
                    f"{self.chart.file_name if self.chart else 'The typical grading'} has no size "
                    f"'{name[:40]}'. Choose from {', '.join(available_names)}, or write "
                    f"{ALL_SIZES} or {RECOMMENDED_SIZE}."
                )
            names += matches[key]
        return [SizeChoice(name, self.chart) for name in dict.fromkeys(names)]


def split_size_names(texts: Iterable[str]) -> tuple[str, ...]:
    """Return the names in `texts`, each of which may hold several that commas separate."""
    return tuple(name for text in texts for name in map(str.strip, text.split(",")) if name)
