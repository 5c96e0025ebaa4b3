"""The bodies for which ready-made sizes are typically cut. Lengths are in centimetres.

Brands differ by about one size, and these are rounded middle values. Importable without torch.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ..io.products.size_chart import normalize_size_name

STANDARD_SIZE_NAMES = "XS", "S", "M", "L", "XL", "XXL", "3XL"
BASE_SIZE_NAME = "M"


@dataclass(frozen=True)
class Stature:
    torso_length: float  # from the base of the neck to the crotch
    leg_length: float  # from the waist to the ankle


@dataclass(frozen=True, eq=False)
class Grading:
    """The wearer of the base size, and the differences between consecutive sizes."""

    stature: Stature
    body_girths: Mapping[str, float]
    girth_step: float
    length_step: float  # of the garment


_UNISEX = Stature(68, 106), {"chest": 94, "waist": 82, "hip": 97}, 7.0  # about 178 cm tall
_WOMEN = Stature(62, 99), {"chest": 92, "waist": 75, "hip": 99}, 6.0  # about 167 cm tall

GRADINGS: Mapping[str, Grading] = {
    "t-shirt": Grading(*_UNISEX, 2.5),
    "shirt": Grading(*_UNISEX, 2.0),
    "polo": Grading(*_UNISEX, 2.5),
    "blouse": Grading(*_WOMEN, 1.5),
    "sweater": Grading(*_UNISEX, 2.0),
    "hoodie": Grading(*_UNISEX, 2.0),
    "tank": Grading(*_WOMEN, 1.5),
    "bodysuit": Grading(*_WOMEN, 1.5),
    "jacket": Grading(*_UNISEX, 2.0),
    "coat": Grading(*_UNISEX, 2.0),
    "dress": Grading(*_WOMEN, 2.0),
    "jumpsuit": Grading(*_WOMEN, 1.5),
    "trousers": Grading(*_UNISEX, 1.0),
    "shorts": Grading(*_UNISEX, 1.0),
    "skirt": Grading(*_WOMEN, 1.0),
}


def count_size_steps(size_name: str) -> int | None:
    """Return by how many sizes `size_name` exceeds the base size; None if it is no letter size."""
    key = normalize_size_name(size_name)
    if key.lstrip("x") in ("s", "l"):
        return len(key) * (1 if key.endswith("l") else -1)
    return 0 if key == "m" else None
