"""The measurements that a user may give for a person. Importable without torch."""

from dataclasses import asdict, dataclass
from typing import Any

from ..errors import TryOnError
from ..setting import declare_field, get_settings

# Centimetres, from a small teenager to a very large adult. The minima exclude values in metres, and
# all usual values in inches.
_PLAUSIBLE_RANGES = {
    "height_cm": (120.0, 230.0),
    "chest_cm": (60.0, 180.0),
    "waist_cm": (48.0, 180.0),
    "hip_cm": (60.0, 190.0),
    "inseam_cm": (48.0, 115.0),
}
_INSEAM_FRACTION_RANGE = 0.35, 0.58  # of the height; adults average 0.46
_WIDGET_STEP = 0.5  # centimetres


def _declare_measurement(name: str, description: str) -> Any:
    help_text = f"{description} 0 estimates it from the capture."
    return declare_field(0.0, help_text, (0.0, _PLAUSIBLE_RANGES[name][1]), _WIDGET_STEP)


@dataclass(frozen=True)
class KnownMeasurements:
    """Measurements in centimetres. 0 means that a measurement is not given."""

    height_cm: float = _declare_measurement(
        "height_cm",
        "The person's height without shoes, in centimetres. It sets the scale of the capture, and "
        "so of every other measurement.",
    )
    chest_cm: float = _declare_measurement(
        "chest_cm", "The girth of the fullest part of the chest, in centimetres."
    )
    waist_cm: float = _declare_measurement(
        "waist_cm", "The girth of the waist, between the ribs and the hip bones, in centimetres."
    )
    hip_cm: float = _declare_measurement(
        "hip_cm", "The girth of the fullest part of the hips, in centimetres."
    )
    inseam_cm: float = _declare_measurement(
        "inseam_cm", "The height of the crotch above the floor, without shoes, in centimetres."
    )

    def __post_init__(self) -> None:
        for name, value in self.get_given_values().items():
            minimum, maximum = _PLAUSIBLE_RANGES[name]
            if not minimum <= value <= maximum:
                raise TryOnError(
                    f"{name} is {value:g}, but must be from {minimum:g} to {maximum:g} "
                    "centimetres, or 0 to estimate it."
                )
        minimum, maximum = (fraction * self.height_cm for fraction in _INSEAM_FRACTION_RANGE)
        if self.height_cm and self.inseam_cm and not minimum <= self.inseam_cm <= maximum:
            raise TryOnError(
                f"inseam_cm is {self.inseam_cm:g}, but must be from {minimum:.0f} to "
                f"{maximum:.0f} centimetres when height_cm is {self.height_cm:g}."
            )

    def get_given_values(self) -> dict[str, float]:
        """Return the measurements that are not 0, by field name."""
        return {name: value for name, value in asdict(self).items() if value != 0}


BODY_SETTINGS = get_settings(KnownMeasurements)
