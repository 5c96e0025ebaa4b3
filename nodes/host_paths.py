"""The directories that a workflow may read and write."""

import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import folder_paths

from ..gsvton_core.errors import TryOnError
from ..gsvton_core.models.hub import ModelResolver
from ..gsvton_core.storage.read_scope import ReadScope

OUTPUT_TAG = " [output]"
_DEFAULT_STEM = "gsvton"
_MODELS_KEY, _CAPTURES_KEY = "gsvton", "gsvton_captures"


def register_directories() -> None:
    folder_paths.add_model_folder_path(_MODELS_KEY, str(Path(folder_paths.models_dir, _MODELS_KEY)))


def get_model_directories() -> list[Path]:
    return [Path(directory) for directory in folder_paths.get_folder_paths(_MODELS_KEY)]


def get_cache_directory() -> Path:
    # Not the temp directory, which the host empties at every start.
    return Path(folder_paths.get_output_directory(), "gsvton", "cache")


def get_read_scope() -> ReadScope:
    lora_directories = map(Path, folder_paths.get_folder_paths("loras"))
    return ReadScope((*get_readable_roots().values(), *lora_directories))


def create_model_resolver(download: bool = False) -> ModelResolver:
    search_directories = [
        *get_model_directories(),
        *map(Path, folder_paths.get_folder_paths("diffusers")),
    ]
    return ModelResolver(search_directories, ReadScope(tuple(search_directories)), download)


def iter_output_paths(prefix: str, suffix: str) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yield unused numbered output paths for `prefix` and `suffix`, each with its `ui` entry."""
    # The host refuses a prefix that resolves outside the output directory.
    directory, stem, first_counter, subdirectory, _ = folder_paths.get_save_image_path(
        prefix, folder_paths.get_output_directory()
    )
    stem = stem.lstrip(". ") or _DEFAULT_STEM  # a leading dot would hide the file
    for counter in count(first_counter):
        name = f"{stem}_{counter:05}_{suffix}"
        # The host's counter misses existing files if the prefix is empty or ends in a separator.
        if not os.path.lexists(path := Path(directory, name)):
            yield path, {"filename": name, "subfolder": subdirectory, "type": "output"}


def describe_output(path: Path) -> str:
    """Return `path` as the string `output/` followed by its path within that directory."""
    return f"output/{path.relative_to(folder_paths.get_output_directory()).as_posix()}"


def get_training_directory(name: str) -> Path:
    return get_training_root() / _validate_directory_name(name)


def get_catalogue_directory(name: str) -> Path:
    return get_catalogue_root() / _validate_directory_name(name)


def _validate_directory_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w -]{0,99}", name := name.strip()):
        raise TryOnError(
            f"'{name}' is not a valid directory name. Use letters, digits, spaces and hyphens."
        )
    return name


def get_catalogue_root() -> Path:
    return Path(folder_paths.get_output_directory(), "gsvton", "catalogues")


def get_training_root() -> Path:
    return Path(folder_paths.get_output_directory(), "gsvton", "gmm")


def get_readable_roots() -> dict[str, Path]:
    """Return each readable directory, keyed by the tag that suffixes its combo options."""
    roots = {
        "": Path(folder_paths.get_input_directory()),
        OUTPUT_TAG: Path(folder_paths.get_output_directory()),
    }
    if _CAPTURES_KEY in folder_paths.folder_names_and_paths:
        for ordinal, directory in enumerate(folder_paths.get_folder_paths(_CAPTURES_KEY), start=1):
            roots[f" [captures {ordinal}]"] = Path(directory)
    return roots
