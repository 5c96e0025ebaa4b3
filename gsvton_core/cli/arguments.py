"""The argument parser of every command."""

from argparse import ArgumentParser
from pathlib import Path

from .. import __version__
from ..body.settings import BODY_SETTINGS
from ..optimize.settings import BAKE_SETTINGS, FIT_SETTINGS
from ..pipeline.defaults import (
    BACKGROUND_LEVEL,
    CATALOGUE_SCORES,
    EDIT_CATEGORY,
    FITTED_SPLAT_BACKDROP,
    GARMENT_CATEGORY,
    GARMENT_POINTS,
    GARMENT_TYPE,
    MAX_FILE_MB,
    SAMPLE_GARMENT,
    SPLAT_FORMAT,
    SUPPLIED_SPLAT_BACKDROP,
)
from .accessory_options import (
    add_accessory_options,
    add_pairs_options,
    add_training_options,
    add_wear_options,
)
from .diffusion_options import add_diffusion_options
from .drape_options import add_drape_options
from .fit_map_options import add_fit_map_options
from .mannequin_options import add_mannequin_options
from .options import add_option
from .still_options import add_still_options

_CAPTURE_HELP = (
    "Give a capture of one person: a video, a splat, or a directory of photos with or without "
    "cameras."
)
_SPLAT_FILE_HELP = "Give a splat as a PLY, SPZ, SOG, GLB or .splat file."
_FRONT_PHOTO_HELP = "Give a photo of the garment alone, upright and seen from the front."
_RESULT_HELP = "This directory receives dressed.ply, its previews, a web viewer and report.json."


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("gsvton", description="Dress a 3D capture from a garment photo.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    demo = add_command("demo", "Dress the built-in mannequin, with no download.")
    _add_output_option(demo, "DIR", _RESULT_HELP)
    add_option(demo, SAMPLE_GARMENT)

    _add_dress_options(add_command("dress", "Put a garment on a captured person."))
    inspect = add_command("inspect", "Show how each garment photo is read, without dressing.")
    _add_output_option(
        inspect, "DIR", "This directory receives STEM.json and STEM.preview.jpg for each photo."
    )
    inspect.add_argument(
        "photos", type=Path, nargs="+", metavar="PHOTO", help="Give photos, or directories of them."
    )
    _add_garment_hint_options(inspect)

    _add_catalogue_options(add_command("catalogue", "Put each of many garments on one person."))
    _add_evaluate_options(
        add_command("evaluate", "Score a result, or one for each of many subjects.")
    )

    fit = add_command("fit", "Fit a splat of the person, in the capture's coordinates.")
    _add_output_option(fit, "S.ply", "The splat is written to this file.")
    fit.add_argument("capture", type=Path, help=_CAPTURE_HELP)
    add_option(fit, FITTED_SPLAT_BACKDROP)
    _add_fit_options(fit)

    _add_bake_options(add_command("bake", "Turn edited photos into an edited splat."))

    photos = add_command("photos", "Write a capture's photos, to paint masks or edits on.")
    _add_output_option(photos, "DIR", "This directory receives the photos.")
    photos.add_argument("capture", type=Path, help=_CAPTURE_HELP)

    render = add_command("render", "Render a splat to PNG files.")
    _add_output_option(render, "DIR", "This directory receives one PNG file for each camera.")
    render.add_argument("splat", type=Path, help=_SPLAT_FILE_HELP)
    render.add_argument(
        "--cameras",
        type=Path,
        metavar="CAPTURE",
        help="Renders from the cameras of this capture. Without it, the cameras circle the splat.",
    )
    add_option(render, BACKGROUND_LEVEL, metavar="GREY")
    add_still_options(render)

    convert = add_command("convert", "Convert a splat file, and report the quality lost.")
    convert.add_argument("source", type=Path, metavar="IN", help=_SPLAT_FILE_HELP)
    convert.add_argument(
        "out",
        type=Path,
        metavar="OUT",
        help="The splat is written to this file. Its ending selects the format: .ply, "
        ".compressed.ply, .spz, .sog or .glb.",
    )
    add_option(convert, MAX_FILE_MB, metavar="MB")

    accessory = add_command("accessory", "Put a watch or jewellery on a photo.")
    _add_output_option(
        accessory, "O.png", "The result is written to this PNG file, at the photo's own size."
    )
    add_accessory_options(accessory)

    wear = add_command("wear", "Put a watch or jewellery on a captured person, in 3D.")
    _add_output_option(wear, "S.ply", "The upright splat is written to this file.")
    wear.add_argument("capture", type=Path, help=_CAPTURE_HELP)
    add_wear_options(wear)
    _add_subject_options(wear)

    pairs = add_command("pairs", "Prepare pairs of photos for training the GMM warping network.")
    _add_output_option(
        pairs,
        "DIR",
        "This new directory receives the pairs, in the layout of the VITON-HD dataset.",
    )
    add_pairs_options(pairs)

    train_gmm = add_command(
        "train-gmm", "Train the GMM network, which bends a product onto a wrist."
    )
    _add_output_option(
        train_gmm,
        "DIR",
        "This directory receives gmm.safetensors and a TensorBoard log. If it holds an earlier "
        "training, that training continues.",
    )
    add_training_options(train_gmm)

    _add_cache_options(add_command("cache", "List or delete what is cached for each person."))
    add_command(
        "doctor", "Show what is installed, which renderer runs and which weights are missing."
    )
    return parser


def _add_output_option(parser: ArgumentParser, metavar: str, help_text: str) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar=metavar, help=help_text)


def _add_dress_options(parser: ArgumentParser) -> None:
    _add_output_option(parser, "DIR", _RESULT_HELP)
    parser.add_argument("capture", type=Path, help=_CAPTURE_HELP)
    parser.add_argument("--garment", type=Path, required=True, help=_FRONT_PHOTO_HELP)
    parser.add_argument(
        "--back",
        type=Path,
        help="Give a photo of the garment's back. Without one, the fabric of the front is "
        "continued around the body.",
    )
    parser.add_argument(
        "--garment-mask",
        type=Path,
        metavar="MASK",
        help="Uses your own mask of the garment in its front photo, instead of finding it.",
    )
    _add_garment_hint_options(parser)
    _add_try_on_options(parser)


def _add_garment_hint_options(parser: ArgumentParser) -> None:
    add_option(parser, GARMENT_CATEGORY)
    add_option(parser, GARMENT_TYPE)
    add_option(
        parser,
        GARMENT_POINTS,
        metavar='"hem 50,80"',
        help=f"{GARMENT_POINTS.help} The garment's preview shows the points that were found.",
    )


def _add_catalogue_options(parser: ArgumentParser) -> None:
    _add_output_option(
        parser,
        "DIR",
        "This directory receives a subdirectory for each product, the gallery index.html and "
        "results.csv.",
    )
    parser.add_argument("capture", type=Path, help=_CAPTURE_HELP)
    parser.add_argument(
        "--garments",
        type=Path,
        required=True,
        metavar="DIR_OR_CSV",
        help="Give a directory of product photos, or a CSV or .xlsx file that lists them.",
    )
    parser.add_argument(
        "--ray", metavar="ADDRESS", help="Runs the jobs on the Ray cluster at this address."
    )
    add_option(parser, SPLAT_FORMAT)
    add_option(parser, CATALOGUE_SCORES, "--no-scores")
    _add_try_on_options(parser)


def _add_evaluate_options(parser: ArgumentParser) -> None:
    _add_output_option(parser, "S.json", "The scores are written to this JSON file.")
    parser.add_argument(
        "capture",
        type=Path,
        help=f"{_CAPTURE_HELP} To score many people, give a directory of capture directories.",
    )
    parser.add_argument(
        "--result",
        type=Path,
        required=True,
        help="Give the dressed splat, or the directory that `gsvton dress` wrote.",
    )
    parser.add_argument("--garment", type=Path, help=_FRONT_PHOTO_HELP)
    parser.add_argument(
        "--reference",
        type=Path,
        metavar="DIR",
        help="Compares the result with these images of the person really wearing the garment. "
        "Name them like the capture's photos.",
    )
    add_option(parser, GARMENT_CATEGORY)
    _add_subject_options(parser)


def _add_bake_options(parser: ArgumentParser) -> None:
    _add_output_option(
        parser,
        "S2.ply",
        "The edited splat is written to this file, in the original splat's coordinates.",
    )
    parser.add_argument("capture", type=Path, help=_CAPTURE_HELP)
    parser.add_argument(
        "--splat", type=Path, required=True, help="Give a splat that was trained on this capture."
    )
    parser.add_argument(
        "--edited",
        type=Path,
        required=True,
        metavar="DIR",
        help="Give a directory of edited images, named like the capture's photos.",
    )
    add_option(parser, EDIT_CATEGORY)
    add_option(parser, BAKE_SETTINGS["steps"])
    add_option(parser, BAKE_SETTINGS["grow"], "--keep-cut")
    add_option(parser, BAKE_SETTINGS["seed"])
    _add_mask_options(parser)


def _add_cache_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--directory",
        type=Path,
        metavar="DIR",
        help="Uses the cache in this directory, such as ComfyUI's output/gsvton/cache.",
    )
    deletion = parser.add_mutually_exclusive_group()
    deletion.add_argument(
        "--delete",
        nargs="+",
        default=[],
        metavar="NAME_OR_ID",
        help="Deletes what is cached for these sources. Use the names or ids that the list shows.",
    )
    deletion.add_argument(
        "--delete-all", action="store_true", help="Deletes everything in the cache."
    )


def _add_try_on_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        choices=("drape", "diffusion"),
        default="drape",
        help="Selects how the garment is put on. 'drape', the default, uses the photo's own "
        "pixels and runs on any computer. 'diffusion' paints the garment, and needs a GPU and "
        "large models.",
    )
    parser.add_argument(
        "--keep-frame",
        action="store_true",
        help="Saves the splat in the capture's own coordinates, instead of standing it upright.",
    )
    _add_subject_options(parser)
    add_drape_options(parser)
    add_fit_map_options(parser)
    add_still_options(parser)
    add_diffusion_options(parser)


def _add_subject_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--splat",
        type=Path,
        help="Uses this splat, which must have been trained on the capture, instead of fitting a "
        "new one.",
    )
    parser.add_argument(
        "--refit",
        action="store_true",
        help="Fits a new splat even if the capture's directory already holds one.",
    )
    _add_mask_options(parser)
    # The default depends on --splat, so it is resolved after parsing.
    add_option(
        parser,
        FITTED_SPLAT_BACKDROP,
        default=None,
        help="Chooses whether the splat includes the room around the person. The default is "
        f"{FITTED_SPLAT_BACKDROP.default}, or {SUPPLIED_SPLAT_BACKDROP.default} with --splat.",
    )
    for setting in BODY_SETTINGS.values():
        add_option(parser, setting)
    _add_fit_options(parser)
    add_mannequin_options(parser)


def _add_mask_options(parser: ArgumentParser) -> None:
    for category, garment in ("upper", "the top"), ("lower", "the trousers or skirt"):
        parser.add_argument(
            f"--{category}-masks",
            type=Path,
            metavar="DIR",
            help=f"Uses your own masks, which are white on {garment}. Give two or more, each "
            "named like the photo that it belongs to.",
        )


def _add_fit_options(parser: ArgumentParser) -> None:
    add_option(parser, FIT_SETTINGS["steps"])
    add_option(parser, FIT_SETTINGS["max_gaussians"])
