"""Compares each size of a garment with the wearer, and recommends one. Lengths are in cm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..errors import TryOnError
from ..garment.settings import WEAR
from ..garment.size_choice import RECOMMENDED_SIZE
from ..io.products.size_chart import GIRTH_NAMES
from .drafting import draft_pattern
from .grading import grade_sizes, measure_wearer_girths
from .sewing_pattern import compute_arc_lengths
from .sizing import Sizing
from .tape_lines import trace_tape_lines

# The strain at which a garment still closes. That of woven cloth is mostly the give of the flesh.
_MAX_STRAINS = {"jersey": 0.12, "knit": 0.15, "denim": 0.03}
_DEFAULT_MAX_STRAIN = 0.02
_EASE_TOLERANCE = 1.0  # less than the error of a fitted body's girths


class SizeTooSmallError(TryOnError):
    """The chosen size cannot close round the wearer."""


@dataclass(frozen=True, eq=False)
class SizeFit:
    """How a garment's unstrained girths compare with the wearer's bare ones."""

    sizing: Sizing
    girths: Mapping[str, float]  # those that the garment reaches
    wearer_girths: Mapping[str, float]

    @property
    def name(self) -> str | None:
        """None for a garment that is made to measure."""
        return self.sizing.size.name if self.sizing.size else None

    @property
    def eases(self) -> dict[str, float]:
        return {name: girth - self.wearer_girths[name] for name, girth in self.girths.items()}

    @property
    def unclosable_names(self) -> list[str]:
        """The girths that do not reach round the wearer, even stretched."""
        max_ratio = 1 + _MAX_STRAINS.get(self.sizing.fabric_name, _DEFAULT_MAX_STRAIN)
        return [
            name
            for name, girth in self.girths.items()
            if max_ratio * girth < self.wearer_girths[name]
        ]

    @property
    def is_tight(self) -> bool:
        """Whether the cloth is stretched anywhere by more than its cut intends."""
        return min(self.eases.values()) < min(self.sizing.design_ease, 0) - _EASE_TOLERANCE

    @property
    def mismatch(self) -> float:
        """The distance from the wearer's girths to those for which the size is cut."""
        assert self.sizing.size
        names = ("waist", "hip") if self.sizing.spec.category == "lower" else ("chest",)
        return sum(abs(self.sizing.size.body_offsets[name]) for name in names)

    def to_report(self) -> dict[str, object]:
        return {
            "name": self.name,
            "can_close": not self.unclosable_names,
            "ease_cm": {
                name: round(self.eases[name], 1) + 0.0 if name in self.girths else None
                for name in GIRTH_NAMES
            },
        }


@dataclass(frozen=True, eq=False)
class SizeSelection:
    worn: SizeFit
    recommended_name: str | None  # None if no size closes
    fits: Sequence[SizeFit]  # of every size
    notices: tuple[str, ...]  # assumptions about the chart, and ignored settings


def select_size(sizing: Sizing) -> SizeSelection:
    """Return the size that the style of the made-to-measure `sizing` chooses, among all sizes.

    Raises `SizeTooSmallError` if that size cannot close.
    """
    choice, wearer_girths = sizing.style.size, measure_wearer_girths(sizing)
    sizings, notices = grade_sizes(sizing, choice.chart if choice else None)
    fits = [_measure_fit(entry, wearer_girths) for entry in sizings]
    closable_fits = [fit for fit in fits if not fit.unclosable_names]
    recommended = min(closable_fits, key=_rank_fit, default=None)
    recommended_name = recommended.name if recommended else None
    if choice is None:
        return SizeSelection(_measure_fit(sizing, wearer_girths), recommended_name, fits, notices)
    if choice.name == RECOMMENDED_SIZE:
        worn = recommended or max(fits, key=lambda fit: sum(fit.girths.values()))
    else:
        worn = next(fit for fit in fits if fit.name == choice.name)
    if worn.unclosable_names:
        raise SizeTooSmallError(_describe_shortfall(worn, recommended_name))
    return SizeSelection(worn, recommended_name, fits, notices)


def _rank_fit(fit: SizeFit) -> tuple[bool, float]:
    """Return a sort key. Among tight sizes, the one with the most ease comes first."""
    return fit.is_tight, -min(fit.eases.values()) if fit.is_tight else fit.mismatch


def _measure_fit(sizing: Sizing, wearer_girths: Mapping[str, float]) -> SizeFit:
    drafted = sizing
    if sizing.style.wear == "tucked":  # the tuck gathers a hem that is really wider
        drafted = replace(sizing, style=replace(sizing.style, wear=WEAR.default))
    girths = {
        name: line.measure_length(lambda _, points: float(compute_arc_lengths(points)[-1]))
        for name, line in trace_tape_lines(draft_pattern(drafted), drafted).items()
        if name in GIRTH_NAMES
    }
    return SizeFit(sizing, girths, wearer_girths)


def _describe_shortfall(fit: SizeFit, recommended_name: str | None) -> str:
    shortfalls = ", and ".join(
        f"its {name} is {fit.girths[name]:.0f} cm round where the body's is "
        f"{fit.wearer_girths[name]:.0f} cm"
        for name in fit.unclosable_names
    )
    advice = f"The recommended size is {recommended_name}." if recommended_name else "No size can."
    return f"Size {fit.name} cannot close in {fit.sizing.fabric_name}: {shortfalls}. {advice}"
