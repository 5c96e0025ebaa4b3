"""Construction that a photo's outline does not show reliably, from the photo's recognition."""

from dataclasses import dataclass

import numpy as np

from .flat_pattern import Cut
from .recognition import Recognition

_MIN_WAIST_PROBABILITY = 0.7  # most waists are plain, but zero-shot classes have equal priors
_SLEEVE_BASE_RATES = {"puff": 0.7, "bell": 0.7}  # relative to the other shapes, for that reason
# Where each length of skirt ends: 0 is the crotch and 1 the ankle.
_HEM_POSITIONS = {"mini": 0.22, "knee": 0.52, "midi": 0.75, "maxi": 0.98}
# Probabilities of a tight fit, and the tightness at each. A regular fit resembles both classes.
_TIGHT_PROBABILITIES, _TIGHTNESSES = (0.02, 0.25, 0.7, 0.92), (-1, 0, 0, 1)


@dataclass(frozen=True)
class ConstructionDetails:
    """The strings are attribute values from `prompts`."""

    sleeve_shape: str = "plain"
    waist: str = "plain"
    hem_position: float | None = None  # of a dress or a skirt, as in `_HEM_POSITIONS`
    tightness: float = 0.0  # of a bodice: -1 is oversized, 0 regular and 1 close to the body


def choose_details(cut: Cut, recognition: Recognition | None) -> ConstructionDetails:
    """Return the details in `recognition` that a garment of `cut` can have."""
    if not recognition:
        return ConstructionDetails()
    probabilities, waist = recognition.probabilities, recognition.get_best("waist")
    if cut.garment_type.has_legs or probabilities["waist"][waist] < _MIN_WAIST_PROBABILITY:
        waist = "plain"
    hem_position = sum(_HEM_POSITIONS[name] * p for name, p in probabilities["length"].items())
    shapes = probabilities["sleeve_shape"]
    shape = max(shapes, key=lambda name: shapes[name] * _SLEEVE_BASE_RATES.get(name, 1))
    return ConstructionDetails(
        "plain" if cut.sleeve == "none" else shape,
        waist,
        hem_position if cut.type_name in ("dress", "skirt") else None,
        float(np.interp(probabilities["fit"]["tight"], _TIGHT_PROBABILITIES, _TIGHTNESSES)),
    )
