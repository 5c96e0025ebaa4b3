"""The options of `dress --method diffusion`."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from ..diffusion.settings import (
    DOWNLOAD,
    EDIT_SETTINGS,
    EDIT_STEPS_OVERRIDE,
    EDIT_VIEWS_OVERRIDE,
    LORA_STEPS_OVERRIDE,
    PRESET,
    PRESETS,
    SEED,
    TRY_ON_SETTINGS,
    DiffusionSettings,
    TryOnSettings,
    declare_model_source,
)
from ..models import repository as repositories
from ..optimize.settings import BAKE_SETTINGS, BakeSettings
from ..pipeline.defaults import GARMENT_CAPTION, KEY_VIEW_COUNT, KEY_VIEW_SIZE, KEY_VIEW_WIDTH
from .options import add_option

_SOURCES = {
    "try-on-model": repositories.TRY_ON,
    "dress-code-model": repositories.DRESS_CODE,
    "inpainter": repositories.INPAINTER,
    "controlnet": repositories.CONTROLNET,
    "vae": repositories.VAE,
    "captioner": repositories.CAPTIONER,
}


def add_diffusion_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("with --method diffusion")
    add_option(group, PRESET)
    # None, unlike an empty caption, requests the captioner.
    add_option(
        group,
        GARMENT_CAPTION,
        default=None,
        help=f"{GARMENT_CAPTION.help} Without it, the BLIP-2 model writes one.",
    )
    add_option(group, DOWNLOAD)
    add_option(group, SEED)
    add_option(group, EDIT_SETTINGS["start_from_drape"], "--from-drape")
    add_option(
        group,
        KEY_VIEW_WIDTH,
        "--size",
        nargs=2,
        default=KEY_VIEW_SIZE,
        metavar=("W", "H"),
        help="Sets the width and height of each key view, in pixels. The default is %(default)s.",
    )
    add_option(group, KEY_VIEW_COUNT, "--key-views")
    add_option(group, TRY_ON_SETTINGS["steps"], "--try-on-steps")
    add_option(group, LORA_STEPS_OVERRIDE, "--lora-steps")
    add_option(group, EDIT_VIEWS_OVERRIDE)
    add_option(group, EDIT_STEPS_OVERRIDE, "--edit-steps")
    add_option(group, EDIT_SETTINGS["rounds"])
    add_option(group, BAKE_SETTINGS["steps"], "--bake-steps")
    for name, repository in _SOURCES.items():
        add_option(group, declare_model_source(name, repository), metavar="ID_OR_DIR")
    group.add_argument(
        "--parser",
        metavar="ID_OR_DIR",
        help="Makes the masks of the key views with this clothes parsing model, such as "
        f"{repositories.PARSER.hub_id}.",
    )
    add_option(group, TRY_ON_SETTINGS["reference_attention"], "--no-reference-attention")
    add_option(group, EDIT_SETTINGS["persona_attention"], "--no-persona-attention")
    add_option(group, EDIT_SETTINGS["controlnet"], "--no-controlnet")


def get_model_sources(arguments: Namespace) -> dict[repositories.Repository, str]:
    sources = {
        repository: getattr(arguments, name.replace("-", "_"))
        for name, repository in _SOURCES.items()
    }
    sources[repositories.DENSEPOSE] = repositories.DENSEPOSE.hub_id
    if arguments.parser:
        sources[repositories.PARSER] = arguments.parser
    if arguments.caption is not None:
        del sources[repositories.CAPTIONER]
    if arguments.no_controlnet:
        del sources[repositories.CONTROLNET]
    if not arguments.vae:
        del sources[repositories.VAE]
    return sources


def create_diffusion_settings(arguments: Namespace) -> DiffusionSettings:
    preset, seed = PRESETS[arguments.preset], arguments.seed
    return DiffusionSettings(
        TryOnSettings(
            arguments.try_on_steps,
            reference_attention=not arguments.no_reference_attention,
            seed=seed,
        ),
        replace(preset.lora, steps=arguments.lora_steps or preset.lora.steps, seed=seed),
        replace(
            preset.edit,
            views=arguments.views or preset.edit.views,
            steps=arguments.edit_steps or preset.edit.steps,
            persona_attention=not arguments.no_persona_attention,
            controlnet=not arguments.no_controlnet,
            rounds=arguments.rounds,
            start_from_drape=arguments.from_drape,
            seed=seed,
        ),
        BakeSettings(arguments.bake_steps, seed=seed),
        arguments.key_views,
        tuple(arguments.size),
    )
