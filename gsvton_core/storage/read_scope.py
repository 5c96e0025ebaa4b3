"""Restricts the paths that a job may read, since workflows and camera files are untrusted."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..errors import TryOnError


@dataclass(frozen=True)
class ReadScope:
    directories: tuple[Path, ...] | None = None  # None allows everything, as on the command line

    def is_allowed(self, path: Path) -> bool:
        """Return whether `path` is in an allowed directory, before and after resolving links."""
        if self.directories is None:
            return True
        resolved_directories = [directory.resolve() for directory in self.directories]
        # Lexical check first: on Windows, merely resolving a network path contacts its server.
        normalized_path = Path(os.path.normpath(path.absolute()))
        if not any(
            normalized_path.is_relative_to(directory)
            for directory in (*self.directories, *resolved_directories)
        ):
            return False
        return any(path.resolve().is_relative_to(directory) for directory in resolved_directories)

    def check_path(self, path: Path) -> Path:
        """Return `path` unchanged, or raise `TryOnError` if it is outside the scope."""
        if not self.is_allowed(path):
            raise TryOnError(
                f"{path} leads outside the directories that a workflow may read. Copy it into the "
                "input directory, or list its directory under gsvton_captures in "
                "extra_model_paths.yaml."
            )
        return path
