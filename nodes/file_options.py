"""Lists the captures, splats and other readable files as options for combo inputs."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import folder_paths

from ..gsvton_core.capture.capture_directory import is_capture
from ..gsvton_core.capture.colmap_solver import MIN_PHOTO_COUNT
from ..gsvton_core.errors import TryOnError
from ..gsvton_core.glamtry import checkpoint
from ..gsvton_core.glamtry.dataset import is_dataset
from ..gsvton_core.glamtry.photo_pairs import has_photo_pairs
from ..gsvton_core.io.media import image_file
from ..gsvton_core.io.products.spreadsheet import SPREADSHEET_SUFFIXES
from ..gsvton_core.io.splat import sog, splat_file
from ..gsvton_core.pipeline.capture import list_unposed_photos
from ..gsvton_core.scene.views import compute_digest
from . import host_paths

type PathOptions = dict[str, Path]
_MAX_DEPTH = 4


@dataclass(frozen=True)
class _Directory:
    path: Path
    relative_path: str  # POSIX, relative to the readable root
    tag: str
    files: list[str]

    @property
    def name(self) -> str:
        return self.relative_path + self.tag

    def satisfies(self, predicate: Callable[[Path], bool]) -> bool:
        with suppress(OSError):
            return predicate(self.path)
        return False

    def find_files(self, *suffixes: str) -> PathOptions:
        prefix = "" if self.relative_path == "." else f"{self.relative_path}/"
        matching_names = (file for file in self.files if file.lower().endswith(suffixes))
        return {prefix + file + self.tag: self.path / file for file in matching_names}


def list_captures() -> PathOptions:
    """Return capture directories, with or without cameras, excluding their subdirectories."""
    option_names: dict[Path, str] = {}
    for directory in _iter_readable_directories(include_catalogues=False):
        path = directory.path
        has_cameras = "sparse" not in path.parts[-2:] and directory.satisfies(is_capture)
        is_inside_capture = any(parent in option_names for parent in path.parents[:2])
        may_hold_unposed_photos = (
            not is_inside_capture
            and directory.tag != host_paths.OUTPUT_TAG
            and directory.relative_path != "."
        )
        if has_cameras or (may_hold_unposed_photos and directory.satisfies(_has_photos)):
            option_names[path] = directory.name
    return {name: path for path, name in option_names.items()}


def _has_photos(directory: Path) -> bool:
    return len(list_unposed_photos(directory)) >= MIN_PHOTO_COUNT


def list_splat_files() -> PathOptions:
    options: PathOptions = {}
    for directory in _iter_readable_directories():
        if sog.META_FILE in directory.files and directory.satisfies(splat_file.is_splat_file):
            options[directory.name] = directory.path
        options |= directory.find_files(*splat_file.SPLAT_SUFFIXES)
    return options


def list_lora_files() -> PathOptions:
    installed_options = {
        f"{name} [loras]": Path(folder_paths.get_full_path("loras", name))
        for name in folder_paths.get_filename_list("loras")
        if name.endswith(".safetensors")
    }
    return (
        _find_files(_iter_readable_directories(include_catalogues=False), ".safetensors")
        | installed_options
    )


def list_pair_directories() -> PathOptions:
    return {
        directory.name: directory.path
        for directory in _iter_readable_directories(include_catalogues=False)
        if directory.satisfies(has_photo_pairs) or directory.satisfies(is_dataset)
    }


def list_accessory_networks() -> PathOptions:
    tagged_roots = [
        ("", directory / "accessory") for directory in reversed(host_paths.get_model_directories())
    ]
    tagged_roots.append((" [trained]", host_paths.get_training_root()))
    scanned_directories = (
        directory for tag, root in tagged_roots for directory in _walk_directories(root, tag)
    )
    return _find_files(scanned_directories, *checkpoint.CHECKPOINT_SUFFIXES)


def list_product_sources() -> PathOptions:
    options: PathOptions = {}
    for directory in _iter_readable_directories(include_catalogues=False):
        if directory.tag != host_paths.OUTPUT_TAG:
            if any(file.lower().endswith(image_file.IMAGE_SUFFIXES) for file in directory.files):
                options[directory.name] = directory.path
            options |= directory.find_files(*SPREADSHEET_SUFFIXES)
    return options


def resolve_option(name: str, options: PathOptions) -> Path:
    """Return the path of the option `name`, or raise if it is not in `options` or unreadable.

    The host validates a combo's literal value, but not a linked one.
    """
    if name not in options:
        raise TryOnError(
            f"'{name}' is not in ComfyUI's input directory. Upload it, or select another."
        )
    return host_paths.get_read_scope().check_path(options[name])


def compute_fingerprint(path: Path | None) -> str:
    """Return the listing digest of `path`, or "" if it is None or outside the read scope."""
    if path is None or not host_paths.get_read_scope().is_allowed(path):
        return ""
    return compute_listing_digest(path)


def compute_listing_digest(path: Path) -> str:
    """Return a digest of the path, size and modification time of each file at or under `path`."""
    nested_files = (
        directory.path / file for directory in _walk_directories(path) for file in directory.files
    )
    files = [(file, file.stat()) for file in (path, *nested_files) if file.is_file()]
    return compute_digest([(str(file), stat.st_size, stat.st_mtime_ns) for file, stat in files])


def _find_files(scanned_directories: Iterator[_Directory], *suffixes: str) -> PathOptions:
    return {
        name: path
        for directory in scanned_directories
        for name, path in directory.find_files(*suffixes).items()
    }


def _iter_readable_directories(include_catalogues: bool = True) -> Iterator[_Directory]:
    """Yield the directories under every readable root.

    The host rebuilds every option list for each prompt, and a catalogue can have thousands of
    directories, so `include_catalogues` can exclude them.
    """
    for tag, root in host_paths.get_readable_roots().items():
        yield from _walk_directories(
            root, tag, None if include_catalogues else host_paths.get_catalogue_root()
        )


def _walk_directories(
    root: Path, tag: str = "", excluded_directory: Path | None = None
) -> Iterator[_Directory]:
    for path_text, subdirectories, files in os.walk(root, followlinks=True):
        relative_path = (path := Path(path_text)).relative_to(root)
        is_leaf = len(relative_path.parts) == _MAX_DEPTH or path == excluded_directory
        subdirectories[:] = [] if is_leaf else _sort_visible_names(subdirectories)
        yield _Directory(path, relative_path.as_posix(), tag, _sort_visible_names(files))


def _sort_visible_names(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))
