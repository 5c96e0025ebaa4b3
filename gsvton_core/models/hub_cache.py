"""Looks models up in the Hugging Face cache, which other programs share. Makes no request."""

from pathlib import Path

from huggingface_hub import constants

from .weights import HubFile

# The documented layout: models--OWNER--NAME/snapshots/COMMIT/FILENAME, and refs/BRANCH.
_REPOSITORY_PREFIX, _SEPARATOR, _SNAPSHOTS = "models--", "--", "snapshots"


def get_cache_directory() -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser().resolve()


def get_repository_directory(hub_id: str) -> Path:
    return get_cache_directory() / (_REPOSITORY_PREFIX + hub_id.replace("/", _SEPARATOR))


def get_cached_path(file: HubFile) -> Path:
    """Return the path that `file` has in the hub cache, whether or not it exists."""
    return get_repository_directory(file.hub_id) / _SNAPSHOTS / file.revision / file.filename


def list_snapshots(hub_id: str) -> list[Path]:
    """Return the cached snapshots of `hub_id`, complete or not: main's, then newest first."""
    directory = get_repository_directory(hub_id)
    main_ref = directory / "refs" / "main"
    main_commit = main_ref.read_text().strip() if main_ref.is_file() else None
    return sorted(
        filter(Path.is_dir, directory.glob(f"{_SNAPSHOTS}/*")),
        key=lambda snapshot: (snapshot.name != main_commit, -snapshot.stat().st_mtime_ns),
    )


def get_model_name(directory: Path) -> str:
    """Return the name of `directory`, or for a snapshot the repository name without the owner."""
    repository_name = directory.parent.parent.name
    if directory.parent.name == _SNAPSHOTS and repository_name.startswith(_REPOSITORY_PREFIX):
        return repository_name.rpartition(_SEPARATOR)[2]
    return directory.name
