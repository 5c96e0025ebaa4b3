"""Combines the recognised fabric with how often each type of garment is made of it."""

from collections.abc import Mapping

from .garment_types import FABRICS

# Estimated percentages of each type's products. An unlisted fabric has `_RARE_PERCENTAGE`.
_PERCENTAGES_BY_TYPE: Mapping[str, Mapping[str, float]] = {
    "t-shirt": {"jersey": 90, "knit": 4, "woven cotton": 3, "silk": 2},
    "shirt": {"woven cotton": 65, "silk": 15, "denim": 10, "jersey": 8},
    "polo": {"jersey": 82, "knit": 14, "woven cotton": 3},
    "blouse": {"silk": 35, "woven cotton": 32, "jersey": 26, "knit": 5},
    "sweater": {"knit": 68, "jersey": 30},
    "hoodie": {"jersey": 50, "knit": 46, "padded": 2},
    "tank": {"jersey": 65, "silk": 14, "woven cotton": 10, "knit": 9},
    "bodysuit": {"jersey": 85, "knit": 8, "silk": 5},
    "jacket": {"woven cotton": 35, "padded": 20, "denim": 18, "leather": 15, "knit": 6},
    "coat": {"woven cotton": 55, "padded": 30, "leather": 7, "knit": 5},
    "dress": {"woven cotton": 36, "silk": 26, "jersey": 24, "knit": 9, "denim": 3},
    "jumpsuit": {"woven cotton": 42, "jersey": 24, "silk": 20, "denim": 10},
    "trousers": {"woven cotton": 40, "denim": 32, "jersey": 14, "silk": 5, "knit": 5, "leather": 3},
    "shorts": {"woven cotton": 48, "denim": 28, "jersey": 18, "silk": 3},
    "skirt": {"woven cotton": 40, "silk": 20, "denim": 14, "jersey": 12, "knit": 7, "leather": 6},
}
_RARE_PERCENTAGE = 0.5  # above zero, so that a near-certain recognition can still select it


def choose_fabric(type_name: str, probabilities: Mapping[str, float]) -> str:
    """Return the entry of `FABRICS` with the highest posterior for a garment of `type_name`.

    `probabilities` are the zero-shot scores, which are used as the likelihood.
    """
    percentages = _PERCENTAGES_BY_TYPE[type_name]
    return max(
        FABRICS, key=lambda name: probabilities[name] * percentages.get(name, _RARE_PERCENTAGE)
    )
