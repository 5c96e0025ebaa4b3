"""Chooses the size of a garment for a body. Lengths are in centimetres.

A photo gives proportions but no size, and a garment photographed on a form hides much of its
girth. The lengths are therefore scaled to the wearer, and the girth is the wearer's plus the larger
of the type's usual ease and the ease that the photo shows. A ready-made `GarmentSize`
replaces those estimates.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..garment.settings import FABRIC
from ..garment.spec import GarmentSpec
from ..garment.standard_sizes import Stature
from ..garment.style import Style
from .dress_form import WAIST_FRACTION, DressForm
from .garment_size import GarmentSize


@dataclass(frozen=True)
class Construction:
    """How a type of garment is usually made."""

    fabric: str
    # The girth over the body's, at the chest or the hips. A negative ease stretches the cloth.
    straight_ease: float
    fitted_ease: float = 3.0
    hem_band: float = 2.0  # width of the hem
    cuff_band: float = 2.0  # of a long sleeve
    has_ribbing: bool = False  # the hem and long cuffs grip the body
    has_placket: bool = False  # if its front is fastened
    is_clinging: bool = False  # it is fitted unless its photo widens below the chest
    has_briefs: bool = False  # it is always tucked in
    min_length: float = 0.0  # over the distance from the neck to the crotch


CONSTRUCTIONS: Mapping[str, Construction] = {
    "t-shirt": Construction("jersey", 13),
    "shirt": Construction("woven cotton", 17, 8, 0.8, 6, has_placket=True),
    "polo": Construction("jersey", 11),
    "blouse": Construction("silk", 11, 3, 0.8, 2.5),
    "sweater": Construction("knit", 12, 5, 5, 5, has_ribbing=True),
    "hoodie": Construction("knit", 16, 9, 5, 5, has_ribbing=True),
    "tank": Construction("jersey", 8, -1, 1.2, is_clinging=True),
    "bodysuit": Construction("jersey", 0, -3, is_clinging=True, has_briefs=True),
    "jacket": Construction("denim", 16, 10, 3, 4, has_placket=True),
    "coat": Construction("denim", 20, 13, 3, 4, has_placket=True),
    "dress": Construction("woven cotton", 9, 3, 1.5, min_length=1.17),
    "jumpsuit": Construction("woven cotton", 10, 5),
    "trousers": Construction("woven cotton", 4),
    "shorts": Construction("woven cotton", 6),
    "skirt": Construction("woven cotton", 4),
}
_WOVEN_FABRICS = "silk", "woven cotton"  # they cannot cling, so such a bodysuit is cut as a blouse
MIN_EASE = 1.0
USUAL_WAISTBAND_RISE = 17.0  # of mid-rise trousers
# The body that the types' measurement priors describe.
_REFERENCE_TORSO_LENGTH, _REFERENCE_LEG_LENGTH = 68.0, 98.0  # neck to crotch; waist to ankle
_REFERENCE_CHEST, _REFERENCE_HIP = 79.0, 88.0
# `width_factor` on a form and laid flat, and the widest that a dress's chest looks in each.
_MAX_DRESS_CHESTS = (0.92, 0.99), (33.5, 46.0)
_FITTED_SHORTENING = 0.08  # a waisted top is shorter than the type's prior, which mixes all cuts
# The recognised length of a dress or a skirt is a second estimate of its scale: the weight of that
# estimate, and the range of its effect.
_HEM_POSITION_WEIGHT, _SCALE_RATIO_RANGE = 0.7, (0.8, 1.25)
_LOOSE_EASE = 18.0  # added at `fit` 1
_OVERSIZED_EASE = 8.0  # added to the type's straight cut; one size up
_MIN_STRETCH_TIGHTNESS, _STRETCH_EASE = 0.8, -1.0  # of a top that clings
_MIN_WORN_FITTED_FRACTION = 0.5  # a shop dresses its model in a size that fits closely
_MIN_TUCKED_LENGTH, _UNTUCKED_LENGTH = 48.0, 65.0  # to a high waistband; of a usual top
_INNER_LAYER_GIRTH = 8.0  # that a covered top adds to the form, and so takes from the ease
_MAX_EASE = 50.0
# The waist over the mean of chest and hips, or over narrower hips: in a fitted and a straight cut.
_WAIST_RATIOS = 0.88, 0.97
_CLINGING_WAIST_RATIOS = 0.96, 1.03  # the same over the chest alone
_CHEST_PER_TORSO_LENGTH = 1.4  # of a standard size
_STRIDE_DROP = 25.0  # from the hips to where the legs part


@dataclass(frozen=True, eq=False)
class Sizing:
    spec: GarmentSpec
    form: DressForm  # with `size`, it has the girths for which that size is cut
    style: Style
    waistband_rise: float = USUAL_WAISTBAND_RISE  # of the kept trousers, above the crotch
    size: GarmentSize | None = None  # None for a garment that is made to measure

    @property
    def construction(self) -> Construction:
        construction = CONSTRUCTIONS[self.spec.type_name]
        if construction.has_briefs and self.spec.fabric in _WOVEN_FABRICS:
            return replace(CONSTRUCTIONS["blouse"], has_briefs=True)
        return construction

    @property
    def is_stretchy(self) -> bool:
        """Whether a tight top has no fastening, so that only stretch cloth could be put on."""
        construction = self.construction
        return (
            self.spec.category == "upper"
            and self.spec.details.tightness > _MIN_STRETCH_TIGHTNESS
            and not (construction.has_placket or construction.has_ribbing)
        )

    @property
    def fabric_name(self) -> str:
        """The style's fabric, or else the photo's, or else the type's usual one."""
        if self.style.fabric != FABRIC.default:
            return self.style.fabric
        fabric = self.spec.fabric or self.construction.fabric
        return "jersey" if self.is_stretchy and fabric in _WOVEN_FABRICS else fabric

    @property
    def photo_length(self) -> float:
        """The length in `spec`, with the part that a wearer in the photo has tucked in."""
        widths, construction = self.spec.measurements, self.construction
        is_tucked = (
            self.spec.presentation == "worn"
            and self.spec.category == "upper"
            and not construction.has_ribbing
            and widths["hem"] < widths["waist"]
            and widths["length"] > _MIN_TUCKED_LENGTH
        )
        return max(widths["length"], _UNTUCKED_LENGTH) if is_tucked else widths["length"]

    @property
    def tuck_level(self) -> float | None:
        """The level of the waistband in which a top ends, or None if its hem hangs free."""
        level = self.form.crotch_level - self.waistband_rise
        hem_level = self.form.neck.imag + self.style.length * self.scale * self.photo_length
        hem_level += self.size.length_offset if self.size else 0
        is_tucked = (
            self.style.wear == "tucked" and self.spec.category == "upper" and hem_level > level
        )
        return level if is_tucked or self.construction.has_briefs else None

    @property
    def fixed_measurements(self) -> Mapping[str, float]:
        """`GarmentSize.measurements`; empty for a garment that is made to measure."""
        return self.size.measurements if self.size else {}

    @property
    def primary_girth_name(self) -> str:
        """The girth to which `ease` refers."""
        return "hip" if self.spec.category == "lower" else "chest"

    @property
    def is_print_repeating(self) -> bool:
        """Whether a size shows more or less of the fabric, since stretching it would be visible."""
        has_repeats = self.spec.pattern in ("all-over", "striped")
        return self.size is not None and has_repeats and not self.construction.has_ribbing

    @cached_property
    def scale(self) -> float:
        """Centimetres on the wearer per centimetre of `spec`."""
        return self.size.scale if self.size else self.compute_scale(self.form.stature)

    def compute_scale(self, stature: Stature) -> float:
        """Return the `scale` of a garment that is made for `stature`."""
        position, scale = self.spec.details.hem_position, self._compute_prior_scale(stature)
        if position is None:
            return scale
        rise = (1 - WAIST_FRACTION) * stature.torso_length
        length = rise if self.spec.category == "lower" else stature.torso_length
        length += position * (stature.leg_length - rise)
        ratio = length / (scale * self.spec.front.values["length"])
        return scale * float(np.clip(ratio**_HEM_POSITION_WEIGHT, *_SCALE_RATIO_RANGE))

    def _compute_prior_scale(self, stature: Stature) -> float:
        """Return the scale according to the type's measurement priors alone."""
        if self.spec.category == "lower":
            return stature.leg_length / _REFERENCE_LEG_LENGTH
        scale = stature.torso_length / _REFERENCE_TORSO_LENGTH
        if self.spec.category == "upper" and not self.construction.is_clinging:
            return scale * (1 - _FITTED_SHORTENING * self.fitted_fraction)
        if self.spec.type_name != "dress":
            return scale
        # A dress may have any length, so only the width of its chest tells its scale.
        max_chest = np.interp(self.spec.width_factor, *_MAX_DRESS_CHESTS)
        return scale * min(1, float(max_chest / self.spec.front.values["chest"]))

    @property
    def base_width(self) -> float:
        """The flat width in `spec` to which its other widths are compared."""
        widths = self.spec.measurements
        if self.spec.category == "lower":
            return widths["hip"]
        # A sleeve hides the armpit, so a chest that is wider than all below it is overestimated.
        return min(widths["chest"], max(widths["waist"], widths["hip"]))

    @property
    def fitted_fraction(self) -> float:
        """1 for a bodice that follows the body's shape, and 0 for one that hangs straight."""
        widths, details = self.spec.measurements, self.spec.details
        is_waisted = widths["waist"] < widths["chest"]
        if details.waist != "plain" and is_waisted:
            return 1.0
        if self.construction.is_clinging:
            fraction = np.interp(widths["waist"] / widths["chest"], _CLINGING_WAIST_RATIOS, (1, 0))
        else:
            lower = max(widths["hip"], widths.get("hem", 0))
            reference = min(lower, (widths["chest"] + lower) / 2)
            fraction = np.interp(widths["waist"] / reference, _WAIST_RATIOS, (1, 0))
        if self.spec.presentation == "worn":
            fraction = np.maximum(fraction, _MIN_WORN_FITTED_FRACTION)
        tight_fraction = 1 if is_waisted else fraction
        return float(np.interp(details.tightness, (-1, 0, 1), (0, fraction, tight_fraction)))

    @property
    def design_ease(self) -> float:
        """The `ease` that the cut has on a body of standard proportions."""
        return self._compute_cut_ease(0)

    def _compute_cut_ease(self, extra_straight_ease: float) -> float:
        construction = self.construction
        if self.spec.category == "lower":
            ease = max(2 * self.base_width - _REFERENCE_HIP, construction.straight_ease)
        else:
            photo_ease = self.base_width + self.spec.measurements["chest"] - _REFERENCE_CHEST
            straight_ease = construction.straight_ease + extra_straight_ease
            straight_ease += _OVERSIZED_EASE * max(-self.spec.details.tightness, 0)
            fitted_ease = construction.fitted_ease
            if self.is_stretchy:
                fitted_ease = min(fitted_ease, _STRETCH_EASE)
            ease = straight_ease + self.fitted_fraction * (fitted_ease - straight_ease)
            # The width of a worn garment is mostly its wearer's.
            if not construction.is_clinging and self.spec.presentation != "worn":
                # The photo has no scale, so a garment that looks tight is not wide but short.
                ease = max(ease, photo_ease * min(1 - self.spec.details.tightness, 1))
        return min(ease, _MAX_EASE)

    @property
    def ease(self) -> float:
        """The garment's girth over the form's, at the chest or the hips."""
        form = self.form
        if self.size:
            hip_girth = form.trunk.get_max_girth(form.hip_level, form.crotch_level)
            form_girth = hip_girth if self.spec.category == "lower" else form.chest_girth
            return self.size.measurements[self.primary_girth_name] - form_girth
        # Sizes are graded by height too, so a tall, thin person wears a straight cut loosely.
        surplus = _CHEST_PER_TORSO_LENGTH * form.torso_length - form.chest_girth
        ease = self._compute_cut_ease(max(surplus, 0) / 2)
        if self.style.is_layered:
            ease = max(ease - _INNER_LAYER_GIRTH, min(ease, MIN_EASE))
        return self.apply_fit(ease, min(ease, MIN_EASE), _LOOSE_EASE)

    @property
    def worn_ease(self) -> float:
        """`ease` over the wearer, who may differ from the body for which a size is cut."""
        return self.ease + (self.size.body_offsets[self.primary_girth_name] if self.size else 0)

    def apply_fixed_girths(
        self, levels: np.ndarray, girths: np.ndarray, stations: Sequence[tuple[str, float]]
    ) -> np.ndarray:
        """Return `girths` at `levels`, offset to meet the size at each (name, level) of `stations`.

        The levels of `stations` must increase.
        """
        fixed = self.fixed_measurements
        offsets = [
            fixed[name] - np.interp(level, levels, girths) if name in fixed else 0
            for name, level in stations
        ]
        station_levels = [level for _, level in stations]
        # A skirt that narrow hips take in must still have room for the stride.
        station_levels.append(station_levels[-1] + _STRIDE_DROP)
        return girths + np.interp(levels, station_levels, [*offsets, max(offsets[-1], 0)])

    def apply_fit(self, ease: float, min_ease: float, loose_ease: float) -> float:
        """Return `ease`, which the style's `fit` lowers to `min_ease` or raises by `loose_ease`."""
        return float(np.interp(self.style.fit, (-1, 0, 1), (min_ease, ease, ease + loose_ease)))
