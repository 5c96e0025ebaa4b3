"""The text form of the named points of a product photo, with which users correct them."""

import re

from ..errors import TryOnError

NAMES = "collar", "neckline", "shoulder", "armpit", "cuff", "hem", "waist", "crotch", "hood"
type Points = tuple[tuple[str, float, float], ...]  # name, x and y, in percent of the cut-out

_NUMBER = r"(\d+(?:\.\d+)?)\s*%?"
_ENTRY = re.compile(rf"([a-z]+)[\s:=(]+{_NUMBER}[\s,]+{_NUMBER}\)?")
_SEPARATORS = " \t\r\n,;"


def parse_points(text: str) -> Points:
    """Return the points in `text`, or raise `TryOnError` for the first invalid one."""
    points = tuple((name, float(x), float(y)) for name, x, y in _ENTRY.findall(text.lower()))
    remainder = _ENTRY.sub("", text.lower()).strip(_SEPARATORS)
    invalid = remainder or next((n for n, x, y in points if n not in NAMES or max(x, y) > 100), "")
    if invalid:
        raise TryOnError(
            f"The point '{invalid[:40]}' is not understood. Write a name and x,y in percent of the "
            f"cut-out, such as: hem 50,80; neckline 50,12. The names are {', '.join(NAMES)}."
        )
    return points


def format_points(points: Points) -> str:
    """Return `points` as text that `parse_points` reads."""
    return "; ".join(f"{name} {x:.0f},{y:.0f}" for name, x, y in points)
