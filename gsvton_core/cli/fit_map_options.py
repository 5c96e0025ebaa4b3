"""The option that selects the fit map's files."""

from argparse import ArgumentParser, Namespace

from ..errors import TryOnError
from ..pipeline.fit_map_settings import FIT_MAP_OUTPUT, FitMapSettings
from .options import add_option


def add_fit_map_options(parser: ArgumentParser) -> None:
    add_option(parser, FIT_MAP_OUTPUT, "--fit-map")


def create_fit_map_settings(arguments: Namespace) -> FitMapSettings:
    """Return the settings, or raise `TryOnError` if `arguments.method` simulates no cloth."""
    if arguments.fit_map != FIT_MAP_OUTPUT.default and arguments.method != "drape":
        raise TryOnError("--fit-map needs --method drape, which simulates the cloth.")
    return FitMapSettings(arguments.fit_map)
