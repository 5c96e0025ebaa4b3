"""Runs a command after importing only the module that implements it."""

import gc
import sys
from argparse import Namespace
from importlib import import_module
from types import ModuleType

from ..errors import NothingFoundError, TryOnError
from ..runtime import Runtime
from .process_tuning import limit_busy_waiting, retain_freed_memory

# The module in this package and the function of each command that writes an output.
COMMANDS = {
    "demo": ("demo_command", "run_demo"),
    "dress": ("dress_command", "run_dress"),
    "inspect": ("inspect_command", "run_inspect"),
    "fit": ("capture_commands", "run_fit"),
    "bake": ("capture_commands", "run_bake"),
    "photos": ("capture_commands", "run_photos"),
    "render": ("render_command", "run_render"),
    "convert": ("convert_command", "run_convert"),
    "catalogue": ("catalogue_command", "run_catalogue_command"),
    "evaluate": ("evaluate_command", "run_evaluate"),
    "accessory": ("accessory_commands", "run_accessory"),
    "wear": ("wear_command", "run_wear"),
    "pairs": ("accessory_commands", "run_pairs"),
    "train-gmm": ("accessory_commands", "run_train_gmm"),
}


def run_command(arguments: Namespace, runtime: Runtime) -> None:
    module_name, function_name = COMMANDS[arguments.command]
    module = _import_command_module(module_name)
    try:
        getattr(module, function_name)(arguments, runtime)
    except NothingFoundError as error:
        from ..io.media.image_file import write_image
        from ..storage.cache_inventory import FAILED_CUTOUT_FILE

        write_image(preview_path := runtime.cache_directory / FAILED_CUTOUT_FILE, error.image)
        raise TryOnError(f"{error} See {preview_path}; backdrop is magenta.") from error


def _import_command_module(name: str) -> ModuleType:
    """Import the module `name` of this package, after tuning the process if that is new."""
    if "torch" in sys.modules:  # a caller owns the process, and freezing would leak its objects
        return import_module(f".{name}", __package__)
    limit_busy_waiting()
    retain_freed_memory()
    # Imports create long-lived objects, which the garbage collector would rescan.
    gc.disable()
    try:
        return import_module(f".{name}", __package__)
    finally:
        gc.freeze()
        gc.enable()
