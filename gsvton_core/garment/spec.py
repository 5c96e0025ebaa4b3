"""What a garment is, how large it is, and what its cloth looks like."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .bottom import BottomSide, build_bottom_side
from .construction_details import ConstructionDetails
from .garment_types import GARMENT_TYPES
from .hem_shape import HEM_FRACTIONS, measure_hem_rises
from .layout import Layout
from .panel_building import ClothHints
from .ties import Tie, find_ties
from .top import TopSide, build_top_sides

# Measurements across the body, which a photo of a filled garment shows foreshortened.
_FLAT_WIDTHS = "chest", "waist", "hip", "hem", "sleeve_width", "cuff", "knee", "leg_opening"
_RELIEF_FABRICS = "knit", "padded"


@dataclass(frozen=True, eq=False)
class GarmentSpec:
    """The textures are computed on first use, since only a drape needs them."""

    front: Layout
    back: Layout | None  # None if the back is to be guessed
    neckline: str | None  # a key of `NECKLINE_TYPES`; None for a lower garment
    # The next four are attribute values from `prompts`, or None without a recognition.
    front_opening: str | None
    fabric: str | None
    pattern: str | None
    presentation: str | None
    width_factor: float  # the photo's widths over flat widths
    confidence: float  # 0 to 1
    details: ConstructionDetails = ConstructionDetails()  # noqa: RUF009 (it is frozen)

    @property
    def type_name(self) -> str:
        return self.front.cut.type_name

    @property
    def category(self) -> str:
        return GARMENT_TYPES[self.type_name].category

    @property
    def sleeve(self) -> str:
        return self.front.cut.sleeve

    @property
    def has_shoulders(self) -> tuple[bool, bool]:
        """Whether the shoulder on the photo's left, and on its right, is covered."""
        return self.front.cut.has_shoulders

    @property
    def measurements(self) -> Mapping[str, float]:
        """In centimetres, with the garment laid flat. The scale is that of the type's priors."""
        return {
            name: value / (self.width_factor if name in _FLAT_WIDTHS else 1)
            for name, value in self.front.measurements.items()
        }

    @cached_property
    def hem_rises(self) -> np.ndarray:
        """The centimetres by which a bodice's hem is above its lowest point at `HEM_FRACTIONS`."""
        # A hanger, a wearer or a tie distorts a hem, and one that the user has moved is level.
        is_measurable = self.presentation not in ("hanger", "worn") and self.details.waist != "tied"
        is_measurable &= self.front.hem_level == self.front.values["length"]
        return measure_hem_rises(self.front) if is_measurable else np.zeros_like(HEM_FRACTIONS)

    @property
    def ties(self) -> list[Tie]:
        """The ends of a wrap or a belt that hang beside or below a bodice."""
        return find_ties(self.front) if self.details.waist == "tied" and self.neckline else []

    @property
    def _cloth_hints(self) -> ClothHints:
        has_drapery = self.presentation == "ghost mannequin" and (
            self.details.waist != "plain" or self.fabric == "silk"
        )
        has_drapery |= self.presentation == "worn"  # its folds are those of hanging cloth
        has_drapery |= self.fabric == "denim" and self.category == "lower"  # whiskers and fading
        return ClothHints(
            self.pattern,
            self.fabric in _RELIEF_FABRICS,
            self.fabric == "denim",
            has_drapery,
            self.presentation in ("flat", "hanger"),
            is_on_form=self.presentation == "ghost mannequin",
        )

    @cached_property
    def top_sides(self) -> tuple[TopSide, TopSide]:
        """The front and the back of the bodice."""
        has_placket = self.front_opening in ("fastened", "open") or self.neckline == "collar"
        return build_top_sides(self.front, self.back, self._cloth_hints, has_placket)

    @cached_property
    def bottom_sides(self) -> tuple[BottomSide, BottomSide]:
        """The front and the back of the legs or the skirt."""
        front = build_bottom_side(self.front, self._cloth_hints)
        return front, build_bottom_side(
            self.back, self._cloth_hints
        ) if self.back else front.guess_back()

    def build_textures(self) -> None:
        """Compute and cache `top_sides` and `bottom_sides`, as far as the garment has them."""
        if self.category != "lower":
            _ = self.top_sides
        if self.category == "lower" or GARMENT_TYPES[self.type_name].has_legs:
            _ = self.bottom_sides

    def to_report(self) -> dict[str, object]:
        """Return the attributes and the measurements as JSON values."""
        return {
            "category": self.category,
            "type": self.type_name,
            "sleeve": self.sleeve,
            "sleeve_shape": self.details.sleeve_shape,
            "waist": self.details.waist,
            "neckline": self.neckline,
            "bare_shoulders": self.has_shoulders.count(False),
            "front_opening": self.front_opening,
            "fabric": self.fabric,
            "pattern": self.pattern,
            "presentation": self.presentation,
            "measurements": {f"{name}_cm": round(v, 1) for name, v in self.measurements.items()},
            "confidence": round(self.confidence, 2),
        }
