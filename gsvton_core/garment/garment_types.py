"""The garment types and the priors of their measurements. Importable without torch.

Lengths are in centimetres, for an adult's middle size. Widths are those of the garment laid flat.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Prior:
    """A log-normal distribution of a length, or of its ratio to the `reference` measurement."""

    median: float
    log_deviation: float
    reference: str = ""
    lower_log_deviation: float | None = None  # below the median, if that tail is longer


type Priors = Mapping[str, Prior]


@dataclass(frozen=True, eq=False)
class GarmentType:
    category: str  # "upper", "lower" or "dress"
    silhouette: str  # types that share one differ in details, not in outline
    priors: Priors
    sleeves: tuple[str, ...] = ()  # the possible keys of `SLEEVE_PRIORS`
    has_legs: bool = False
    has_pockets: bool = False  # on the front, where they must not be copied to a guessed back

    @property
    def has_bodice(self) -> bool:
        return self.category != "lower"


_TOP: Priors = {
    "chest": Prior(48, 0.14),
    "length": Prior(65, 0.07, lower_log_deviation=0.2),  # from the highest point of the shoulder
    "waist": Prior(0.97, 0.1, "chest"),
    "hip": Prior(1.02, 0.07, "waist"),
    "hem": Prior(1.0, 0.09, "hip"),
    "shoulder": Prior(0.92, 0.1, "chest"),
    "neck_width": Prior(19, 0.2),
    "armhole_depth": Prior(0.52, 0.13, "chest"),  # from the highest point of the shoulder
}
_OUTERWEAR: Priors = {
    **_TOP,
    "chest": Prior(54, 0.12),
    "length": Prior(66, 0.1, lower_log_deviation=0.18),
}
_FITTED: Priors = {**_TOP, "chest": Prior(41, 0.12), "armhole_depth": Prior(22, 0.17)}
_LEGS: Priors = {"knee": Prior(0.42, 0.22, "hip"), "leg_opening": Prior(0.86, 0.25, "knee")}
_BOTTOM: Priors = {"waist": Prior(38, 0.14), "hip": Prior(1.27, 0.13, "waist")}

SLEEVE_PRIORS: Mapping[str, Priors] = {
    "none": {"shoulder": Prior(0.82, 0.09, "chest", 0.28)},
    "short": {
        "sleeve_length": Prior(21, 0.19, lower_log_deviation=0.35),
        "sleeve_width": Prior(0.35, 0.25, "chest"),
        "cuff": Prior(0.92, 0.12, "sleeve_width"),
    },
    "three-quarter": {
        "sleeve_length": Prior(44, 0.06),
        "sleeve_width": Prior(0.3, 0.25, "chest"),
        "cuff": Prior(0.8, 0.25, "sleeve_width"),
    },
    "long": {
        "sleeve_length": Prior(60, 0.06),
        "sleeve_width": Prior(0.29, 0.25, "chest"),
        "cuff": Prior(0.68, 0.28, "sleeve_width"),
    },
}
BARE_SHOULDER_SLEEVE_WIDTH = Prior(0.42, 0.35, "chest")  # such a sleeve is often a puff or a frill
SLEEVES = tuple(SLEEVE_PRIORS)
_SET_IN_SLEEVES = SLEEVES[1:]

GARMENT_TYPES: Mapping[str, GarmentType] = {
    "t-shirt": GarmentType("upper", "top", _TOP, SLEEVES),
    "shirt": GarmentType(
        "upper",
        "top",
        {**_TOP, "length": Prior(72, 0.07, lower_log_deviation=0.18)},
        SLEEVES,
        has_pockets=True,
    ),
    "polo": GarmentType("upper", "top", _TOP, SLEEVES, has_pockets=True),
    "blouse": GarmentType(
        "upper",
        "top",
        {
            **_TOP,
            "length": Prior(62, 0.08, lower_log_deviation=0.2),
            "waist": Prior(1.0, 0.14, "chest"),
        },
        SLEEVES,
        has_pockets=True,
    ),
    "sweater": GarmentType("upper", "top", {**_TOP, "chest": Prior(51, 0.14)}, SLEEVES),
    "hoodie": GarmentType("upper", "top", _OUTERWEAR, SLEEVES, has_pockets=True),
    "tank": GarmentType(
        "upper",
        "tank",
        {**_FITTED, "length": Prior(58, 0.1, lower_log_deviation=0.36)},
        SLEEVES[:2],
    ),
    "bodysuit": GarmentType(
        "upper",
        "bodysuit",
        {
            **_FITTED,
            "length": Prior(72, 0.1),
            "hip": Prior(0.9, 0.15, "waist"),
            "hem": Prior(0.22, 0.3, "hip"),
        },
        SLEEVES,
    ),
    "jacket": GarmentType("upper", "top", _OUTERWEAR, SLEEVES, has_pockets=True),
    "coat": GarmentType(
        "upper",
        "coat",
        {**_OUTERWEAR, "length": Prior(92, 0.16)},
        _SET_IN_SLEEVES,
        has_pockets=True,
    ),
    "dress": GarmentType(
        "dress",
        "dress",
        {
            **_FITTED,
            "length": Prior(100, 0.22, lower_log_deviation=0.11),
            "waist": Prior(0.9, 0.14, "chest"),
            "hip": Prior(1.35, 0.25, "waist"),
            "hem": Prior(1.1, 0.22, "hip"),
        },
        SLEEVES,
    ),
    "jumpsuit": GarmentType(
        "dress",
        "jumpsuit",
        {
            **_FITTED,
            "length": Prior(135, 0.2),
            "waist": Prior(0.88, 0.12, "chest"),
            "hip": Prior(1.25, 0.13, "waist"),
            "rise": Prior(31, 0.12),  # from the waist to the crotch
            **_LEGS,
        },
        SLEEVES,
        has_legs=True,
    ),
    "trousers": GarmentType(
        "lower",
        "trousers",
        {
            **_BOTTOM,
            "length": Prior(101, 0.05, lower_log_deviation=0.08),
            "rise": Prior(27, 0.16),
            **_LEGS,
        },
        has_legs=True,
        has_pockets=True,
    ),
    "shorts": GarmentType(
        "lower",
        "shorts",
        {
            **_BOTTOM,
            "length": Prior(44, 0.2),
            "rise": Prior(0.64, 0.15, "length"),
            "knee": Prior(0.52, 0.15, "hip"),  # halfway down the leg
            "leg_opening": Prior(0.95, 0.1, "knee"),
        },
        has_legs=True,
        has_pockets=True,
    ),
    "skirt": GarmentType(
        "lower",
        "skirt",
        {
            "waist": Prior(35, 0.1),
            "hip": Prior(1.33, 0.24, "waist", 0.1),
            "length": Prior(56, 0.3),
            "hem": Prior(1.15, 0.28, "hip", 0.14),
        },
    ),
}
FABRICS = "jersey", "knit", "woven cotton", "denim", "silk", "leather", "padded"


@dataclass(frozen=True)
class NecklineType:
    """The front opening is the superellipse |x| ** exponent + |y| ** exponent = 1."""

    width: Prior
    depth: Prior  # below the highest point of the shoulder
    exponents: tuple[float, ...]  # 1 is a V, 2 an ellipse, and more is squarer
    collar_height: float = 0.0  # typical height above the shoulder, in the photo


NECKLINE_TYPES: Mapping[str, NecklineType] = {
    "crew": NecklineType(Prior(19, 0.18), Prior(6.5, 0.3), (2.0, 2.4)),
    "scoop": NecklineType(Prior(24, 0.18), Prior(13, 0.3), (2.0, 2.6)),
    "v": NecklineType(Prior(20, 0.2), Prior(16, 0.28), (1.0, 1.25)),
    "square": NecklineType(Prior(24, 0.18), Prior(14, 0.3), (2.6, 4.5)),
    "high": NecklineType(Prior(16, 0.15), Prior(1.5, 0.35), (2.0,), 4),
    "collar": NecklineType(Prior(17, 0.15), Prior(5.5, 0.4), (1.0, 1.4), 4),
    "hood": NecklineType(Prior(24, 0.18), Prior(7, 0.25), (1.4, 2.0), 14),
    "off-shoulder": NecklineType(Prior(26, 0.2), Prior(13, 0.3), (2.0, 2.6)),
}
