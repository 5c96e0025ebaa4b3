"""Command-line options agree with the settings that they are derived from."""

import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

import pytest

import gsvton_core
from gsvton_core.anchors import settings as accessory_settings
from gsvton_core.cli.arguments import build_parser
from gsvton_core.cli.drape_options import create_style
from gsvton_core.cli.options import add_option
from gsvton_core.diffusion import settings as diffusion_settings
from gsvton_core.garment.settings import CUT_SETTINGS, FABRIC, SHADING, STYLE_SETTINGS, WEAR
from gsvton_core.optimize.settings import BAKE_SETTINGS, FIT_SETTINGS
from gsvton_core.pipeline import defaults
from gsvton_core.setting import Setting

REQUIRED_ARGUMENTS = {
    "accessory": "photo.jpg --item watch.jpg --out out.png",
    "bake": "capture --splat in.ply --edited edited --out out.ply",
    "convert": "in.ply out.spz",
    "dress": "capture --garment shirt.jpg --out out",
    "fit": "capture --out out.ply",
    "train-gmm": "pairs --out out",
}
# Each entry is a command, an option's destination and the setting that declares it.
OPTIONS = [
    (command, setting.name, setting)
    for command, settings in {
        "accessory": [
            *accessory_settings.PLACEMENT_SETTINGS.values(),
            accessory_settings.JEWELLERY_SIZE_MM,
        ],
        "bake": [BAKE_SETTINGS["steps"], BAKE_SETTINGS["seed"], defaults.EDIT_CATEGORY],
        "convert": [defaults.MAX_FILE_MB],
        "dress": [
            *CUT_SETTINGS,
            *STYLE_SETTINGS,
            FABRIC,
            WEAR,
            SHADING,
            defaults.GARMENT_CATEGORY,
            diffusion_settings.PRESET,
            diffusion_settings.SEED,
            diffusion_settings.EDIT_VIEWS_OVERRIDE,
        ],
        "fit": [
            FIT_SETTINGS["steps"],
            FIT_SETTINGS["max_gaussians"],
            defaults.FITTED_SPLAT_BACKDROP,
        ],
        "train-gmm": accessory_settings.GMM_TRAINING_SETTINGS.values(),
    }.items()
    for setting in settings
] + [
    ("dress", "key_views", defaults.KEY_VIEW_COUNT),
    ("dress", "try_on_steps", diffusion_settings.TRY_ON_SETTINGS["steps"]),
    ("dress", "lora_steps", diffusion_settings.LORA_STEPS_OVERRIDE),
    ("dress", "edit_steps", diffusion_settings.EDIT_STEPS_OVERRIDE),
    ("dress", "bake_steps", BAKE_SETTINGS["steps"]),
]


@pytest.mark.parametrize(
    ("command", "destination", "setting"),
    OPTIONS,
    ids=[f"{command}-{destination}" for command, destination, _ in OPTIONS],
)
def test_option_has_the_declared_default_and_range(command, destination, setting):
    parser, flag = build_parser(), "--" + destination.replace("_", "-")

    def parse_value(*options):
        arguments = parser.parse_args([command, *REQUIRED_ARGUMENTS[command].split(), *options])
        return vars(arguments)[destination]

    assert parse_value() == setting.default
    for value in setting.bounds or setting.choices:
        assert parse_value(f"{flag}={value}") == value
    invalid_values = ["unknown"] if setting.choices else []
    if setting.bounds:
        invalid_values = [setting.bounds[0] - 1, setting.bounds[1] + 1, "nan", "text"]
    for value in invalid_values:
        with pytest.raises(SystemExit):
            parse_value(f"{flag}={value}")


def test_float_step_allows_fractions_with_an_integer_default():
    add_option(parser := ArgumentParser(), Setting("scale", 1, "Scales by 100%.", (0, 2), 0.5))
    assert parser.parse_args(["--scale", "0.25"]).scale == 0.25
    assert "Scales by 100%. The default is 1." in parser.format_help()


def test_gmm_training_repr_matches_stored_checkpoints():
    assert (
        repr(accessory_settings.GmmTraining())
        == "GmmTraining(steps=20000, batch=4, learning_rate=0.0001, decay_every=10000, "
        "regularity=40.0, width=64, seed=0)"
    )


def test_parser_and_settings_do_not_import_torch():
    script = "import sys, gsvton_core.cli.arguments; sys.exit('torch' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(gsvton_core.__file__).parents[1], check=True
    )


def test_the_fabric_option_sets_the_style():
    options = *REQUIRED_ARGUMENTS["dress"].split(), "--fabric", "woven cotton"
    assert create_style(build_parser().parse_args(["dress", *options])).fabric == "woven cotton"
