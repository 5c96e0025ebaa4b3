"""The options of a drape."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import TryOnError
from ..garment.settings import (
    COLOUR,
    CUT_SETTINGS,
    FABRIC,
    GARMENT_SIZE,
    SHADING,
    STYLE_SETTINGS,
    WEAR,
)
from .options import add_option

if TYPE_CHECKING:
    from ..garment.size_choice import SizeRequest
    from ..garment.style import Style


def add_drape_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("with --method drape")
    group.add_argument(
        "--size-chart",
        type=Path,
        metavar="FILE",
        help="Takes the garment's measurements from this CSV or .xlsx size chart. Without "
        "--garment-size, its recommended size is worn.",
    )
    add_option(
        group,
        GARMENT_SIZE,
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help=f"{GARMENT_SIZE.help} Without --size-chart, the sizes are a typical XS to 3XL.",
    )
    add_option(group, COLOUR)
    group.add_argument(
        "--swatch",
        type=Path,
        metavar="FILE",
        help="Repeats this image of a fabric over the garment, in place of the garment's own "
        "fabric.",
    )
    group.add_argument(
        "--logo",
        type=Path,
        metavar="FILE",
        help="Puts this image on the front of a top, dress or skirt.",
    )
    for setting in SHADING, *CUT_SETTINGS, FABRIC, WEAR, *STYLE_SETTINGS:
        add_option(group, setting)


def create_size_request(arguments: Namespace) -> SizeRequest:
    from ..garment.size_choice import SizeRequest, split_size_names
    from ..io.products.size_chart_reader import read_size_chart

    if arguments.method != "drape" and (arguments.size_chart or arguments.garment_size):
        raise TryOnError("--size-chart and --garment-size need --method drape.")
    chart = read_size_chart(arguments.size_chart) if arguments.size_chart else None
    return SizeRequest(split_size_names(arguments.garment_size), chart)


def create_style(arguments: Namespace) -> Style:
    # Imported late, since --help needs no torch.
    from ..garment.style import Style
    from ..io.media.image_file import read_image

    swatch, logo = (path and read_image(path) for path in (arguments.swatch, arguments.logo))
    style_values = {setting.name: getattr(arguments, setting.name) for setting in STYLE_SETTINGS}
    style = Style.from_controls(arguments.colour, swatch, logo, **style_values)
    return replace(
        style,
        fit=arguments.fit,
        length=arguments.length,
        fabric=arguments.fabric,
        wear=arguments.wear,
    )
