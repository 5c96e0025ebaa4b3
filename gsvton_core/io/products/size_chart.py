"""A shop's size chart as a value, and the names of sizes."""

from __future__ import annotations

import re
from dataclasses import dataclass

GIRTH_NAMES = "chest", "waist", "hip"
CENTIMETRES_PER_UNIT = {"cm": 1.0, "mm": 0.1, "inches": 2.54}
_SIZE_WORDS = {"extra": "x", "small": "s", "medium": "m", "large": "l"}


@dataclass(frozen=True)
class ChartSeries:
    """One measurement of every size: a row or a column of a chart."""

    name: str  # one of `GIRTH_NAMES`, "length", "inseam" or "shoulder"
    label: str  # as written
    values: tuple[float, ...]  # one per size; the midpoint of a range
    unit: str | None  # a key of `CENTIMETRES_PER_UNIT`, or None if the chart states none
    is_flat: bool | None  # whether a girth is given as half of it; None if the label does not say
    is_body: bool | None  # whether it measures the wearer; None if the chart does not say


@dataclass(frozen=True)
class SizeChart:
    file_name: str
    size_names: tuple[str, ...]
    series: tuple[ChartSeries, ...]


def normalize_size_name(name: str) -> str:
    """Return a key that is equal for spellings of one size, such as "XX-Large" and "2xl"."""
    key = re.sub(r"[\s_]|(?<!\d)-", "", name.casefold())
    key = re.sub("|".join(_SIZE_WORDS), lambda match: _SIZE_WORDS[match[0]], key)
    return re.sub(r"^([1-9])x(?=[sl]$)", lambda match: "x" * int(match[1]), key)
