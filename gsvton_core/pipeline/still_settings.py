"""The settings of studio stills and of the turntable's size. Importable without torch."""

from dataclasses import dataclass

from PIL import ImageColor

from ..errors import TryOnError
from ..setting import declare_field, get_settings
from .defaults import TURNTABLE_SIZE

TRANSPARENT = "transparent"
# The camera's yaw in degrees. Left and right are the person's.
NAMED_YAWS = {
    "front": 0,
    "three-quarter-left": 45,
    "left": 90,
    "back-left": 135,
    "back": 180,
    "back-right": -135,
    "right": -90,
    "three-quarter-right": -45,
}
_ALL_ANGLES = "all"
_MAX_ANGLE_COUNT = 16  # at the largest size, their float32 RGBA batch is 4.3 GB
_SIDE_BOUNDS = 64, 4096  # pixels


@dataclass(frozen=True)
class StillSettings:
    """Raises `TryOnError` if a value is invalid. Blank `angles` selects no stills."""

    angles: str = declare_field(
        "",
        f"Lists the angles of the stills, separated by commas: {', '.join(NAMED_YAWS)}, "
        f"'{_ALL_ANGLES}' for these eight, or whole degrees from the front towards the person's "
        "left.",
    )
    width: int = declare_field(1600, "Sets the width of each still, in pixels.", _SIDE_BOUNDS, 8)
    height: int = declare_field(2400, "Sets the height of each still, in pixels.", _SIDE_BOUNDS, 8)
    background: str = declare_field(
        "white",
        f"Sets the background of the stills: a colour such as white or #f2ede4, or {TRANSPARENT}.",
    )
    shadow: float = declare_field(
        0.6,
        "Sets the opacity of the floor shadow where it is darkest. 0 removes the shadow.",
        (0.0, 1.0),
        0.05,
    )
    format: str = declare_field(
        "png",
        "Selects the file format of the stills. 'jpg' has no transparency.",
        choices=("png", "jpg", "webp"),
    )

    def __post_init__(self) -> None:
        if len(self.yaws) > _MAX_ANGLE_COUNT:
            raise TryOnError(
                f"{len(self.yaws)} angles are listed, but the limit is {_MAX_ANGLE_COUNT}."
            )
        if self.background_colour is None and self.format == "jpg":
            raise TryOnError("The format jpg cannot store a transparent background. Use png.")

    @property
    def yaws(self) -> dict[str, int]:
        """The yaw in degrees of each distinct angle, by a name that is valid in a file name."""
        yaws: dict[str, int] = {}
        for word in self.angles.lower().replace(",", " ").split():
            yaws |= NAMED_YAWS if word == _ALL_ANGLES else _parse_angle(word)
        return yaws

    @property
    def background_colour(self) -> tuple[float, float, float] | None:
        """The background's RGB from 0 to 1, or None if it is transparent."""
        text = self.background.strip().lower()
        if text == TRANSPARENT:
            return None
        try:
            # A colour with alpha has four values, so unpacking it raises ValueError too.
            red, green, blue = list(ImageColor.getrgb(text))
        except ValueError as error:
            raise TryOnError(
                f"The background '{self.background[:40]}' is not an opaque colour. Write a name "
                f"such as white, a code such as #f2ede4, or {TRANSPARENT}."
            ) from error
        return red / 255, green / 255, blue / 255


@dataclass(frozen=True)
class TurntableSettings:
    """Raises `TryOnError` if a side is odd, which H.264 with 4:2:0 chroma cannot encode."""

    width: int = declare_field(
        TURNTABLE_SIZE[0], "Sets the width of the turntable, in pixels.", _SIDE_BOUNDS, 8
    )
    height: int = declare_field(
        TURNTABLE_SIZE[1], "Sets the height of the turntable, in pixels.", _SIDE_BOUNDS, 8
    )

    def __post_init__(self) -> None:
        if self.width % 2 or self.height % 2:
            raise TryOnError(
                f"The turntable is {self.width} x {self.height} pixels, but a video needs an even "
                "width and height."
            )

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


def _parse_angle(word: str) -> dict[str, int]:
    if word in NAMED_YAWS:
        return {word: NAMED_YAWS[word]}
    try:
        yaw = int(word) % 360
    except ValueError:
        raise TryOnError(
            f"'{word[:40]}' is not an angle. Write whole degrees, '{_ALL_ANGLES}', or one of "
            f"{', '.join(NAMED_YAWS)}."
        ) from None
    return {f"{yaw:03}": yaw}


STILL_SETTINGS = get_settings(StillSettings)
TURNTABLE_SETTINGS = get_settings(TurntableSettings)
