"""The options of the `accessory`, `wear`, `pairs` and `train-gmm` commands."""

from argparse import ArgumentParser
from pathlib import Path

from ..anchors.settings import (
    ACCESSORY_KINDS,
    COMPOSITE_SETTINGS,
    FLIP,
    GMM_TRAINING_SETTINGS,
    HAND_CHOICES,
    JEWELLERY_SIZE_MM,
    LENGTH_MM,
    PLACEMENT_SETTINGS,
    PORTRAIT_KINDS,
    PORTRAIT_POINTS,
    SIZE_MM,
    SYNTHETIC_PAIR_COUNT,
    SYNTHETIC_PAIR_SEED,
    USE_SAM,
    WHOLE_PHOTO,
)
from .options import add_option


def add_accessory_options(parser: ArgumentParser) -> None:
    parser.add_argument("photo", type=Path, help="Give a photo that shows a hand, or a portrait.")
    _add_product_options(parser)
    for name in "limb_mm", "shift_mm":
        add_option(parser, PLACEMENT_SETTINGS[name], metavar="MM")
    for name in "hand", "number":
        add_option(parser, PLACEMENT_SETTINGS[name])
    points = PLACEMENT_SETTINGS["points"]
    help_text = f"{points.help} {PORTRAIT_POINTS.help.partition('. ')[2]}"
    add_option(parser, points, metavar='"X,Y X,Y"', help=help_text)
    add_option(parser, COMPOSITE_SETTINGS["remove_old"], "--keep-old")
    parser.add_argument(
        "--old-item",
        type=Path,
        metavar="FILE",
        help="Removes what is white in this mask of the photo, instead of a detected accessory.",
    )
    add_option(parser, USE_SAM, "--sam")

    group = parser.add_argument_group("the GlamTry paper's method")
    add_option(group, PLACEMENT_SETTINGS["rule"])
    group.add_argument(
        "--gmm",
        type=Path,
        metavar="FILE",
        help="Bends the product onto the wrist with the trained GMM network in this file.",
    )
    group.add_argument(
        "--alias",
        type=Path,
        metavar="FILE",
        help="Paints the final image with the ALIAS generator in this file.",
    )
    add_option(group, WHOLE_PHOTO)


def add_wear_options(parser: ArgumentParser) -> None:
    _add_product_options(parser)
    add_option(parser, PLACEMENT_SETTINGS["hand"], choices=HAND_CHOICES[1:], default="left")


def _add_product_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--item",
        type=Path,
        required=True,
        help="Give a photo of the product alone, with its face toward you.",
    )
    add_option(parser, PLACEMENT_SETTINGS["kind"], choices=ACCESSORY_KINDS + PORTRAIT_KINDS)
    help_text = (
        f"{SIZE_MM.help} For earrings it is their height, and for a necklace the width of its "
        "pendant, or else of its chain."
    )
    add_option(parser, JEWELLERY_SIZE_MM, metavar="MM", help=help_text)
    add_option(parser, LENGTH_MM, metavar="MM")
    add_option(parser, FLIP)
    add_option(parser, PLACEMENT_SETTINGS["finger"])


def add_pairs_options(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "folder",
        type=Path,
        nargs="?",
        help="Give a directory with photos of the products being worn in worn/, and of the "
        "products alone in product/.",
    )
    add_option(source, SYNTHETIC_PAIR_COUNT, "--synthetic", default=None)
    add_option(parser, PLACEMENT_SETTINGS["kind"])
    add_option(parser, SYNTHETIC_PAIR_SEED)


def add_training_options(parser: ArgumentParser) -> None:
    parser.add_argument("pairs", type=Path, help="Give a directory that `gsvton pairs` wrote.")
    for setting in GMM_TRAINING_SETTINGS.values():
        add_option(parser, setting)
