"""The settings of a custom mannequin. Importable without torch."""

from dataclasses import dataclass, field, replace

from ..body.settings import BODY_SETTINGS, KnownMeasurements
from ..errors import TryOnError
from ..setting import Setting

CAPTURE_NAME = "mannequin"
DEFAULT_HEIGHTS_CM = {"female": 172.0, "male": 183.0}
# RGB albedo, 0 to 1: three paints and six skin tones.
FINISH_COLOURS = {
    "white": (0.9, 0.89, 0.86),
    "grey": (0.5, 0.5, 0.51),
    "black": (0.2, 0.2, 0.21),
    "fair": (0.95, 0.81, 0.72),
    "light": (0.89, 0.72, 0.59),
    "olive": (0.79, 0.62, 0.46),
    "tan": (0.69, 0.49, 0.35),
    "brown": (0.52, 0.35, 0.25),
    "dark": (0.35, 0.23, 0.17),
}
_MIN_WEIGHT_KG, _MAX_WEIGHT_KG = 20.0, 250.0

SEX = Setting("sex", "female", "Selects the mannequin's sex.", choices=tuple(DEFAULT_HEIGHTS_CM))
WEIGHT = Setting(
    "weight_kg",
    0.0,
    "Sets the weight of a person with the mannequin's build, in kilograms. 0 derives it from the "
    "girths, or gives a slim build if there are none.",
    (0.0, _MAX_WEIGHT_KG),
    0.5,
)
POSE = Setting(
    "pose",
    "relaxed",
    "Selects the mannequin's pose. 'a-pose' holds the arms away from the body, and 'contrapposto' "
    "puts the weight on one leg.",
    choices=("relaxed", "a-pose", "contrapposto", "walking"),
)
FINISH = Setting(
    "finish",
    "white",
    "Selects the mannequin's colour: white, grey or black paint, or a skin tone from 'fair' to "
    "'dark'.",
    choices=tuple(FINISH_COLOURS),
)
MANNEQUIN_SETTINGS = SEX, WEIGHT, POSE, FINISH
MEASUREMENT_SETTINGS = tuple(
    replace(
        setting,
        help=setting.help.partition(". ")[0] + ". 0 selects a typical value for the mannequin.",
    )
    for setting in BODY_SETTINGS.values()
)


@dataclass(frozen=True)
class MannequinSettings:
    """Raises `TryOnError` if a value is invalid."""

    sex: str = SEX.default
    weight_kg: float = WEIGHT.default
    pose: str = POSE.default
    finish: str = FINISH.default
    measurements: KnownMeasurements = field(default_factory=KnownMeasurements)

    def __post_init__(self) -> None:
        for setting in SEX, POSE, FINISH:
            if (value := getattr(self, setting.name)) not in setting.choices:
                raise TryOnError(
                    f"{setting.name} is '{value}', but must be one of {', '.join(setting.choices)}."
                )
        if self.weight_kg and not _MIN_WEIGHT_KG <= self.weight_kg <= _MAX_WEIGHT_KG:
            raise TryOnError(
                f"weight_kg is {self.weight_kg:g}, but must be from {_MIN_WEIGHT_KG:g} to "
                f"{_MAX_WEIGHT_KG:g} kilograms, or 0 to derive it."
            )

    def get_given_values(self) -> dict[str, float]:
        """Return the measurements and the weight that are not 0, by name."""
        weight = {WEIGHT.name: self.weight_kg} if self.weight_kg else {}
        return self.measurements.get_given_values() | weight
