"""Parses the labels and the numbers of a size chart."""

import re
import unicodedata
from dataclasses import dataclass

_UNIT_PATTERNS = {
    "cm": r"(?<![a-z])(?:cms?|centimet(?:re|er)s?)\b",
    "mm": r"(?<![a-z])(?:mm|millimet(?:re|er)s?)\b",
    # "in" is a unit only where it cannot be a preposition.
    "inches": r"(?<![a-z])(?:inch(?:es)?\b|ins?\b\.?(?=\s*(?:$|[)\]/,])))"
    r"|(?:(?<=[\d(])|\s)\"(?!\w)",
}
# The first match names a label. A measurement that is not drafted has the name "other".
_LABEL_PATTERNS = {
    "other": r"sleeve|\barm\b|armhole|cuff|bicep|thigh|knee|calf|\brise\b|opening|zip|hood|pocket"
    r"|strap|placket|height|under ?(?:bust|chest)|waistband (?:depth|length)|position|\bdrop\b"
    r"|slope|relaxed|elastic|stretched|weight|\b(?:shoulder|hps|neck|waist) to (?:waist|hip|bust)"
    r"|^shoulder (?:length|seam)|high hip",
    "inseam": r"inseam|inside leg|inner leg|inleg",
    "length": r"length|outseam|outside leg|to hem",
    "chest": r"chest|bust|pit to pit|\bp2p\b|\bptp\b|^(?:(?:body|flat|half) )?width\b",
    "waist": r"waist",
    "hip": r"\bhips?\b|\bseat\b",
    "shoulder": r"shoulder",
}
_FLAT_PATTERN = r"1/2|half|width|flat|across|pit to pit|\bp2p\b|\bptp\b"
_GIRTH_PATTERN = r"girth|circ|round|doubled|\bfull\b"
_GARMENT_PATTERN = r"(?:garment|product|item)s? (?:measure|dimension)|finished|\bflat\b"
_BODY_PATTERN = r"to fit|\bfits\b|wearer|body (?:measure|size|dimension|chest|bust|waist|hip)"
_NUMBER = r"(?:(\d+)[ -])?(\d+)/(2|4|8|16)(?!\d)|(\d+(?:[.,]\d+)?(?:e\+\d\d)?)"
_TOLERANCE_PATTERN = r"\(?(?:\N{PLUS-MINUS SIGN}|\+/?-).*"
_PUNCTUATION = str.maketrans(
    dict.fromkeys("\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}\N{HYPHEN}~", "-")
    | dict.fromkeys("\N{RIGHT DOUBLE QUOTATION MARK}\N{DOUBLE PRIME}", '"')
    | {"\N{FRACTION SLASH}": "/", "_": " "}
    | {fraction: f" {fraction}" for fraction in "¼½¾⅛⅜⅝⅞"}
)


@dataclass(frozen=True)
class Quantity:
    value: float  # the midpoint of a range
    unit: str | None
    is_range: bool


def _normalize_text(text: str) -> str:
    # NFKC expands a vulgar fraction to digits and a fraction slash, which the second pass replaces.
    text = unicodedata.normalize("NFKC", text.translate(_PUNCTUATION)).translate(_PUNCTUATION)
    return " ".join(text.casefold().replace("''", '"').split())


def find_unit(text: str) -> str | None:
    """Return the unit that `text` names, or None if it names none or several."""
    text = re.sub(_TOLERANCE_PATTERN, "", _normalize_text(text))
    units = [unit for unit, pattern in _UNIT_PATTERNS.items() if re.search(pattern, text)]
    return units[0] if len(units) == 1 else None


def is_unit(text: str) -> bool:
    """Return whether `text` is only the name of a unit."""
    text = _normalize_text(text).strip("()[]")
    return any(re.fullmatch(pattern, text) for pattern in _UNIT_PATTERNS.values())


def find_measurement_name(label: str) -> str | None:
    """Return the key of `_LABEL_PATTERNS` for `label`, or None if it names no measurement."""
    # An instruction after the name, as in "Chest (1 in below armhole)", names other parts.
    label = _normalize_text(label).replace("-", " ")
    head = re.split(r"\(|\b(?:below|from|at|under(?= arm))\b", label)[0]
    for text in label if "relaxed" in label or "elastic" in label else head, label:
        for name, pattern in _LABEL_PATTERNS.items():
            if re.search(pattern, text):
                return name
    return None


def parse_is_flat(label: str) -> bool | None:
    """Return whether `label` names a flat width or a girth, or None if it does not say."""
    return _match_alternatives(label, _GIRTH_PATTERN, _FLAT_PATTERN)


def parse_is_body(text: str) -> bool | None:
    """Return whether `text` refers to the wearer or to the garment, or None if it does not say."""
    return _match_alternatives(
        text, rf"{_GARMENT_PATTERN}|garment (?:chest|bust|waist|hip)", rf"{_BODY_PATTERN}|\(body\b"
    )


def _match_alternatives(text: str, false_pattern: str, true_pattern: str) -> bool | None:
    text = _normalize_text(text).replace("-", " ")
    # "Body measurements, not garment measurements" states only the first.
    text = re.sub(r"\bnot (?:the |your )?\w+", "", text)
    if re.search(false_pattern, text):
        return False
    return True if re.search(true_pattern, text) else None


def parse_quantity(cell: str) -> Quantity | None:
    """Return the number or the range in `cell`, or None if it is neither.

    A tolerance is ignored, as is a conversion after a unit, such as "52 cm / 20.5 in".
    """
    text = re.sub(_TOLERANCE_PATTERN, "", _normalize_text(cell))
    text = re.sub(r'(?<=[a-z"])\s*[/(].*', "", text)
    unit = find_unit(text)
    if unit:
        text = re.sub(_UNIT_PATTERNS[unit], "", text)
    match = re.fullmatch(rf"(?:{_NUMBER})(?:\s*(?:-|to)\s*(?:{_NUMBER}))?", text.strip())
    if not match:
        return None
    groups = match.groups()
    values = [_evaluate_number(*part) for part in (groups[:4], groups[4:]) if any(part)]
    if values[0] > values[-1]:
        return None
    return Quantity(sum(values) / len(values), unit, len(values) > 1)


def _evaluate_number(integer: str | None, numerator: str, denominator: str, decimal: str) -> float:
    if decimal:
        return float(decimal.replace(",", "."))
    return int(integer or 0) + int(numerator) / int(denominator)
