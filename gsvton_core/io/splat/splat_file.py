"""Reads and writes splat files, dispatching on the suffix. Splats in memory have PLY's axes."""

from pathlib import Path

import numpy as np

from ...errors import TryOnError, is_out_of_memory
from ...runtime import Runtime
from ...scene.splat import Splat
from ...storage.read_scope import ReadScope
from .dot_splat import read_stored_dot_splat
from .glb import read_stored_glb
from .glb_writer import write_glb
from .ply import read_stored_ply, write_compressed_ply, write_ply
from .sog import META_FILE, read_stored_sog
from .sog_writer import write_sog
from .spz import read_stored_spz, write_spz
from .stored_splat import StoredSplat, UnsupportedFormatError

SPLAT_SUFFIXES = ".ply", ".spz", ".sog", ".splat", ".glb"
_WRITERS = {
    "compressed.ply": write_compressed_ply,
    "ply": write_ply,
    "spz": write_spz,
    "sog": write_sog,
    "glb": write_glb,
}


def is_splat_file(path: Path) -> bool:
    """Return whether `path` has a splat suffix or is a SOG directory."""
    if path.is_dir():
        return (path / META_FILE).is_file() and any(path.glob("means_l.*"))
    return path.suffix.lower() in SPLAT_SUFFIXES


def read_splat(path: Path, runtime: Runtime, scope: ReadScope | None = None) -> Splat:
    """Return the splat at `path`, in PLY's axes. Non-finite Gaussians are dropped with a notice."""
    scope, file_name = scope or ReadScope(), path.name
    path = scope.check_path(path / META_FILE if scope.check_path(path).is_dir() else path)
    if not path.is_file():
        raise TryOnError(f"{path} does not exist. Check the name.")
    try:
        # Non-finite values are expected here; `to_splat` clamps or drops them.
        with np.errstate(all="ignore"):
            parts = [part.truncate_harmonics() for part in _read_parts(path, scope)]
            first_part, *other_parts = (part.to_splat() for part in parts)
        splat = first_part.concatenate(*other_parts) if other_parts else first_part
    except TryOnError:
        raise
    except UnsupportedFormatError as error:
        raise TryOnError(
            f"{file_name} is not supported: it has {error}. Export it as PLY instead."
        ) from error
    # zlib, zstd, zip, WebP and gsply share no exception type.
    except Exception as error:
        if is_out_of_memory(error):
            raise TryOnError(
                f"There is not enough free memory to read {file_name}. Close other programs, "
                "or use a splat with fewer Gaussians."
            ) from error
        cause = str(error).replace(f": {path}", "") or type(error).__name__
        cause = f"it has no {cause}" if isinstance(error, KeyError) else cause
        raise TryOnError(
            f"{file_name} cannot be read as a splat ({cause}). Export it again."
        ) from error
    if len(splat) == 0:
        raise TryOnError(f"{file_name} holds no usable Gaussians. Export it again.")
    if dropped_count := sum(len(part.positions) for part in parts) - len(splat):
        runtime.notify(
            f"{file_name}: left out {dropped_count:,} Gaussians that hold NaN or lie at infinity."
        )
    for notice in dict.fromkeys(notice for part in parts for notice in part.notices):
        runtime.notify(f"{file_name}: {notice}")
    return splat


def _read_parts(path: Path, scope: ReadScope) -> list[StoredSplat]:
    match ".sog" if path.name == META_FILE else path.suffix.lower():
        case ".ply":
            return [read_stored_ply(path)]
        case ".spz":
            return [read_stored_spz(path)]
        case ".sog":
            return [read_stored_sog(path, scope)]
        case ".splat":
            return [read_stored_dot_splat(path)]
        case ".glb":
            return read_stored_glb(path)
    raise TryOnError(
        f"{path.name} is not in a supported splat format. Export it as PLY, SPZ, SOG, GLB or "
        ".splat."
    )


def get_output_format(path: Path) -> str:
    """Return the format that the suffix of `path` selects, such as "compressed.ply" or "spz"."""
    for format_name in _WRITERS:
        if path.name.lower().endswith(f".{format_name}"):
            return format_name
    raise TryOnError(f"{path} must end in .ply, .compressed.ply, .spz, .sog or .glb.")


def write_splat(path: Path, splat: Splat) -> None:
    """Write `splat` atomically, in the format that the suffix of `path` selects."""
    try:
        _WRITERS[get_output_format(path)](path, splat)
    except ValueError as error:
        raise TryOnError(f"This splat cannot be {path.name} ({error}). Save it as PLY.") from error
