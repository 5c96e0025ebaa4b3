"""The options of a mannequin, which a command takes in place of a capture."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..body.settings import BODY_SETTINGS, KnownMeasurements
from ..errors import TryOnError
from ..runtime import Runtime
from ..sample.mannequin_settings import CAPTURE_NAME, MANNEQUIN_SETTINGS, MannequinSettings
from .options import add_option

if TYPE_CHECKING:
    from ..scene.subject import Subject

_CAPTURE_ONLY_OPTIONS = "splat", "refit", "upper_masks", "lower_masks"


def add_mannequin_options(parser: ArgumentParser) -> None:
    """Add the mannequin's options. `parser` must also have the options of `BODY_SETTINGS`."""
    group = parser.add_argument_group(
        f"with the word {CAPTURE_NAME} in place of a capture",
        "--height-cm, --chest-cm, --waist-cm, --hip-cm and --inseam-cm set its measurements.",
    )
    for setting in MANNEQUIN_SETTINGS:
        add_option(group, setting, _format_flag(f"mannequin_{setting.name}"))


def create_mannequin_settings(arguments: Namespace) -> MannequinSettings | None:
    """Return the settings if `arguments.capture` names the mannequin, and None for a capture.

    Raises `TryOnError` if an option of one is given with the other.
    """
    values = {
        setting.name: getattr(arguments, f"mannequin_{setting.name}")
        for setting in MANNEQUIN_SETTINGS
    }
    if arguments.capture != Path(CAPTURE_NAME):
        for setting in MANNEQUIN_SETTINGS:
            if values[setting.name] != setting.default:
                flag = _format_flag(f"mannequin_{setting.name}")
                raise TryOnError(f"{flag} needs the word {CAPTURE_NAME} in place of the capture.")
        return None
    for name in _CAPTURE_ONLY_OPTIONS:
        if getattr(arguments, name):
            raise TryOnError(f"{_format_flag(name)} needs a capture, not the mannequin.")
    measurements = KnownMeasurements(**{name: getattr(arguments, name) for name in BODY_SETTINGS})
    return MannequinSettings(**values, measurements=measurements)


def load_mannequin(
    settings: MannequinSettings, runtime: Runtime
) -> tuple[Subject, dict[str, object]]:
    """Return the mannequin and its report fields, as `load_subject` does for a capture."""
    # Imported late, since --help needs no torch.
    from ..sample.custom_mannequin import build_custom_mannequin, describe_mannequin

    if Path(CAPTURE_NAME).exists():
        runtime.notify(
            f"The built-in mannequin is used. To use {Path(CAPTURE_NAME).absolute()} as a capture, "
            "give its full path."
        )
    subject = build_custom_mannequin(settings, runtime)
    description = describe_mannequin(settings, subject)
    return subject, {"capture": CAPTURE_NAME, "splat": None, "fit": None, "mannequin": description}


def _format_flag(destination: str) -> str:
    return "--" + destination.replace("_", "-")
