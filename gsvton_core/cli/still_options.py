"""The options of studio stills and of the turntable's size."""

from argparse import ArgumentParser, Namespace

from ..pipeline.still_settings import (
    STILL_SETTINGS,
    TURNTABLE_SETTINGS,
    StillSettings,
    TurntableSettings,
)
from .options import add_option


def add_still_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("stills and turntable")
    add_option(group, STILL_SETTINGS["angles"], "--stills", dest="still_angles", metavar="ANGLES")
    for name, setting in STILL_SETTINGS.items():
        if name != "angles":
            add_option(group, setting, f"--still-{name}")
    for name, setting in TURNTABLE_SETTINGS.items():
        add_option(group, setting, f"--turntable-{name}")


def create_still_settings(arguments: Namespace) -> StillSettings:
    return StillSettings(**{name: getattr(arguments, f"still_{name}") for name in STILL_SETTINGS})


def create_turntable_settings(arguments: Namespace) -> TurntableSettings:
    return TurntableSettings(arguments.turntable_width, arguments.turntable_height)
