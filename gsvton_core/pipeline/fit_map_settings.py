"""The settings of the fit map's files. Importable without torch."""

from dataclasses import dataclass

from ..setting import declare_field, get_settings

IMAGE_NAME, VIDEO_NAME = "fit-map.png", "fit-map.mp4"
_NAMES_BY_OUTPUT = {"none": [], "image": [IMAGE_NAME], "turntable": [IMAGE_NAME, VIDEO_NAME]}


@dataclass(frozen=True)
class FitMapSettings:
    output: str = declare_field(
        "none",
        "Shows a draped garment coloured by its strain and by its distance from the body. 'image' "
        "gives the front, the side and the back, and 'turntable' adds a video.",
        choices=tuple(_NAMES_BY_OUTPUT),
    )


FIT_MAP_OUTPUT = get_settings(FitMapSettings)["output"]


def list_fit_map_names(settings: FitMapSettings) -> list[str]:
    """Return the names of the files that `write_fit_map` writes."""
    return list(_NAMES_BY_OUTPUT[settings.output])
