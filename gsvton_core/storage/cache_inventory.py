"""Lists and deletes the disk cache's entries, grouped by source."""

import re
import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..errors import TryOnError
from .atomic_write import TEMP_NAME_PATTERN
from .cache import SOURCE_ID_LENGTH, SOURCE_NAME_FILE, SOURCE_PREFIX

UNASSIGNED_ID = "unassigned"
FAILED_CUTOUT_FILE = "not_found.png"
_SOURCE_DIRECTORY = re.compile(rf"{SOURCE_PREFIX}([0-9a-f]{{{SOURCE_ID_LENGTH}}})")
_ENTRY = re.compile(r"([a-z]+)(?:-v\d+)?-[0-9a-f]{32}(?:\.npz)?")


@dataclass(frozen=True)
class CacheGroup:
    source_id: str
    name: str
    paths: list[Path]  # directly in the cache directory
    stages: list[str]
    byte_count: int
    modified_time: datetime

    def delete(self) -> None:
        for path in self.paths:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


def list_groups(cache_directory: Path) -> list[CacheGroup]:
    """Return one group per source in `cache_directory`, oldest first.

    Files that are not cache entries are ignored.
    """
    groups, unassigned_paths = [], []
    for path in sorted(cache_directory.glob("*")):
        if match := _SOURCE_DIRECTORY.fullmatch(path.name):
            name_path = path / SOURCE_NAME_FILE
            name = name_path.read_text("utf-8", errors="replace") if name_path.is_file() else ""
            groups.append(_measure_group(match[1], name, [path], list(path.glob("*"))))
        elif path.name == FAILED_CUTOUT_FILE or any(
            pattern.fullmatch(path.name) for pattern in (_ENTRY, TEMP_NAME_PATTERN)
        ):
            unassigned_paths.append(path)
    if unassigned_paths:
        name = "entries that do not record their source"
        groups.append(_measure_group(UNASSIGNED_ID, name, unassigned_paths, unassigned_paths))
    return sorted(groups, key=lambda group: group.modified_time)


def find_group(groups: list[CacheGroup], name_or_id: str) -> CacheGroup:
    """Return the only one of `groups` whose name or source ID is `name_or_id`.

    Raise `TryOnError` if no group or several groups match.
    """
    matches = [group for group in groups if name_or_id in (group.source_id, group.name)]
    if not matches:
        raise TryOnError(f"The cache holds nothing with the name or ID '{name_or_id}'.")
    if len(matches) > 1:
        source_ids = ", ".join(group.source_id for group in matches)
        raise TryOnError(
            f"{len(matches)} sources are named '{name_or_id}'. Give an ID: {source_ids}."
        )
    return matches[0]


def _measure_group(source_id: str, name: str, paths: list[Path], entries: list[Path]) -> CacheGroup:
    file_stats = [child.lstat() for path in paths for child in (path, *path.rglob("*"))]
    stages = sorted({match[1] for entry in entries if (match := _ENTRY.fullmatch(entry.name))})
    byte_count = sum(file_stat.st_size for file_stat in file_stats)
    modified = datetime.fromtimestamp(max(file_stat.st_mtime for file_stat in file_stats))
    return CacheGroup(source_id, name, paths, stages, byte_count, modified)
