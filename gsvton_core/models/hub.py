"""Finds a model's directory from a path or a hub id, and downloads it only with consent."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import TryOnError
from ..runtime import Runtime
from ..storage.read_scope import ReadScope
from .hub_cache import list_snapshots
from .hub_client import (
    Listing,
    RemoteFile,
    TransferError,
    download_hub_files,
    get_offline_reason,
    list_repository,
)
from .repository import Repository

# Without "--", which separates owner and name in the hub cache, so an id names one directory there.
_HUB_ID_PATTERN = re.compile(r"(?!.*--)\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_FILENAME_PATTERN = re.compile(r"\w[\w.-]*", re.ASCII)
_BYTES_PER_GIGABYTE = 10**9


class NotDownloadedError(TryOnError):
    """A model is absent locally, but its source is a hub id that could be downloaded."""


@dataclass(frozen=True, eq=False)
class ModelResolver:
    """Resolves model sources to directories. `download` is the user's consent to download.

    A `source` is a directory, a path under one of `directories`, or a hub id. A `consent_remedy`
    tells the user how to give consent in the caller's interface, as in "pass --download".
    """

    directories: Sequence[Path]  # searched in order, before the hub cache
    scope: ReadScope  # restricts paths; the hub cache is reachable only through a hub id
    download: bool = False

    def find_model(self, repository: Repository, source: str) -> Path:
        """Return the directory of a complete local copy of `source`, without network access."""
        source = _strip_source(source)
        if not source:
            raise TryOnError(
                f"No model is named for {repository.purpose}. Give {repository.hub_id}."
            )
        paths = [directory / source for directory in self.directories]
        if not all(map(self.scope.is_allowed, paths)):
            raise TryOnError(
                f"{source} is outside the model directories. Move it into {self.directories[0]}, "
                "or "
                "list its directory under gsvton in extra_model_paths.yaml."
            )
        if self.scope.directories is None:
            paths.insert(0, Path(source).expanduser())
        directories = list(filter(Path.is_dir, paths))
        is_hub_id = _HUB_ID_PATTERN.fullmatch(source)
        for directory in *directories, *(list_snapshots(source) if is_hub_id else ()):
            if _describe_missing_file(repository, directory) is None:
                return directory
        if directories:
            problem = _describe_missing_file(repository, directories[0])
        else:
            problem = (
                f"{source} is not in {self.directories[0]}{' or the hub cache' * bool(is_hub_id)}."
            )
        if is_hub_id:
            raise NotDownloadedError(problem)
        raise TryOnError(f"{problem} Give a complete copy of {repository.hub_id}, or that id.")

    def require_models(
        self, sources: Mapping[Repository, str], is_offline: bool, consent_remedy: str
    ) -> dict[Repository, Path]:
        """Return the directories of the local `sources`, if all the others may be downloaded.

        Otherwise raise one `TryOnError`, with one line for each unavailable model.
        """
        directories, problems = {}, []
        for repository, source in sources.items():
            try:
                try:
                    directories[repository] = self.find_model(repository, source)
                except NotDownloadedError as missing_error:
                    self._require_permission(
                        repository, _strip_source(source), missing_error, is_offline, consent_remedy
                    )
            except TryOnError as problem:
                problems.append(str(problem))
        if problems:
            raise TryOnError("\n".join(problems))
        return directories

    def obtain_models(
        self, sources: Mapping[Repository, str], runtime: Runtime, consent_remedy: str
    ) -> dict[Repository, Path]:
        """Return the directory of each of `sources`, downloading only if all are available."""
        local_directories = self.require_models(sources, runtime.is_offline, consent_remedy)
        return {
            repository: local_directories.get(repository)
            or self._download_model(repository, _strip_source(source), runtime)
            for repository, source in sources.items()
        }

    def obtain_model(
        self, repository: Repository, source: str, consent_remedy: str, runtime: Runtime
    ) -> Path:
        """Return the directory of `source`, downloading the model if necessary and permitted."""
        return self.obtain_models({repository: source}, runtime, consent_remedy)[repository]

    def _require_permission(
        self,
        repository: Repository,
        hub_id: str,
        missing_error: NotDownloadedError,
        is_offline: bool,
        consent_remedy: str,
    ) -> None:
        if offline_reason := get_offline_reason(is_offline):
            raise TryOnError(
                f"{missing_error} It cannot be downloaded, because {offline_reason}. Go online, "
                "or copy it from another machine."
            )
        if self.download:
            return
        # The size and licence of the default model are known without a request.
        listing = None if hub_id == repository.hub_id else self._fetch_listing(hub_id, is_offline)
        size_and_licence = _format_size_and_licence(repository, hub_id, listing)
        raise TryOnError(
            f"{missing_error} It is {size_and_licence}. To download it, {consent_remedy}."
        )

    def _fetch_listing(self, hub_id: str, is_offline: bool) -> Listing:
        try:
            return list_repository(hub_id, is_offline)
        except TransferError as error:
            raise TryOnError(
                f"{hub_id} is missing, and the hub did not list it ({error}). Check the id, or "
                f"save its files under {self.directories[0]}, in a directory named after the id."
            ) from error

    def _download_model(self, repository: Repository, hub_id: str, runtime: Runtime) -> Path:
        listing = self._fetch_listing(hub_id, runtime.is_offline)
        files = _select_files(repository, hub_id, listing)
        runtime.notify(
            f"Downloading {hub_id}: {_format_size_and_licence(repository, hub_id, listing)}."
        )
        # An incomplete copy in the model directory is completed there, and keeps its files.
        partial_copy = self.directories[0] / hub_id
        local_directory = partial_copy if any(partial_copy.glob("*")) else None
        files = {name: file for name, file in files.items() if not (partial_copy / name).is_file()}
        try:
            download_hub_files(hub_id, listing.revision, files, runtime, local_directory)
        except TransferError as error:
            raise TryOnError(
                f"{hub_id} could not be downloaded ({error}). Its finished files are kept, and "
                "the next run continues with the others."
            ) from error
        return self.find_model(repository, hub_id)


def list_model_files(repository: Repository, directory: Path) -> list[Path]:
    """Return the files of `directory` that a download of `repository` consists of."""
    return [
        directory / subdirectory / name
        for subdirectory, spec in repository.subdirectories.items()
        for name in spec.select_files(_list_filenames(directory / subdirectory))
    ]


def _list_filenames(directory: Path) -> list[str]:
    return [path.name for path in directory.glob("*") if path.is_file()]


def _strip_source(source: str) -> str:
    """Strip `source` of whitespace, and of the quotes that Windows adds around a copied path."""
    return source.strip().strip('"')


def _describe_missing_file(repository: Repository, directory: Path) -> str | None:
    for subdirectory, spec in repository.subdirectories.items():
        if missing := spec.find_missing_file(_list_filenames(directory / subdirectory)):
            return f"{directory / subdirectory} lacks {missing}."
    return None


def _select_files(repository: Repository, hub_id: str, listing: Listing) -> dict[str, RemoteFile]:
    """Return the files of `listing` that the loaders read."""
    filenames = []
    for subdirectory, spec in repository.subdirectories.items():
        prefix = f"{subdirectory}/" if subdirectory else ""
        names = [path.removeprefix(prefix) for path in listing.files if path.startswith(prefix)]
        names = list(filter(_FILENAME_PATTERN.fullmatch, names))
        if missing := spec.find_missing_file(names):
            raise TryOnError(
                f"{hub_id} is not laid out like {repository.hub_id}: /{prefix} lacks {missing}."
            )
        filenames += [prefix + name for name in spec.select_files(names)]
    return {filename: listing.files[filename] for filename in filenames}


def _format_size_and_licence(repository: Repository, hub_id: str, listing: Listing | None) -> str:
    """Return the size and licence of `hub_id` as text.

    `listing` may be None only if `hub_id` is `repository.hub_id`.
    """
    gigabytes, licence = 0.0, None
    if listing is not None:
        files = _select_files(repository, hub_id, listing).values()
        gigabytes, licence = sum(file.size for file in files) / _BYTES_PER_GIGABYTE, listing.licence
    if hub_id == repository.hub_id:
        gigabytes, licence = gigabytes or repository.gigabytes, repository.licence
    size = f"about {gigabytes:.2g} GB" if gigabytes else "of unknown size"
    return f"{size}, licence: {licence or 'not stated'}"
