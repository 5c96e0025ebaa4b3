"""Overwrite protection for the output files of every command and node.

A file is replaced only if the same kind of job wrote it, its content is unchanged since then, and
it is not an input. A manifest of checksums in the output directory records what was written.
"""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import Timeout

from ..errors import TryOnError
from ..scene.views import compute_digest
from .atomic_write import (
    create_provisional_directory,
    hold_lock,
    open_staging_directory,
    remove_abandoned_temp_paths,
    write_atomically,
)
from .file_digest import compute_file_digest

MANIFEST_DIRECTORY = ".gsvton"
REPORT_NAME = "report.json"
_MANIFEST_VERSION = 1
_CONFLICT_ADVICE = "Move it, or choose another output."
_NAME_DIGEST_LENGTH = 16  # hex digits; keeps lock and manifest names short


@dataclass(frozen=True)
class OutputGuard:
    """Checks and writes the files of one job in one directory. Use it under `lock_output`."""

    directory: Path
    job: str | None  # names the manifest; None for a job that never replaces a file
    inputs: Sequence[Path] = ()
    # Recognises this job's files in a result that predates manifests.
    is_legacy_output: Callable[[Path], bool] = lambda path: False

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise `TryOnError` unless each of `names` is unused or an unmodified output of `job`."""
        existing_paths = [path for name in names if os.path.lexists(path := self.directory / name)]
        if not existing_paths:
            return
        input_ids = {_get_file_id(path) for path in self.inputs if os.path.exists(path)}  # noqa: PTH110
        manifest = self._read_manifest()
        for path in existing_paths:
            if path.exists() and _get_file_id(path) in input_ids:
                raise TryOnError(f"{path} is an input of this job. Choose another output.")
            if self._is_own_output(path, manifest):
                continue
            if path.name in manifest:
                raise TryOnError(f"{path} was modified after this job wrote it. {_CONFLICT_ADVICE}")
            raise TryOnError(
                f"{path} exists and is not an earlier result of this job. {_CONFLICT_ADVICE}"
            )

    def rename_modified_files(self) -> list[Path]:
        """Rename the files of `job` whose checksum has changed, and return the new paths."""
        manifest, new_paths = self._read_manifest(), []
        input_paths = {os.path.realpath(path) for path in self.inputs}
        for path in self.directory.glob("*"):
            is_input = os.path.realpath(path) in input_paths
            if path.name in manifest and not is_input and not self._is_own_output(path, manifest):
                candidates = (path.with_name(f"modified-{n}-{path.name}") for n in count(1))
                new_paths.append(path.rename(next(p for p in candidates if not os.path.lexists(p))))
        return new_paths

    @contextmanager
    def stage_files(self, obsolete_names: Collection[str] = ()) -> Iterator[Path]:
        """Yield an empty staging directory, whose files move to `directory` on success.

        The staged names must pass `check_replaceable`. Files in `obsolete_names` are deleted at
        that point, if they are unmodified outputs of `job`.
        """
        with open_staging_directory(self.directory) as staging:
            yield staging
            # The report goes last, so that its presence means that the result is complete.
            names = sorted((path.name for path in staging.iterdir()), key=REPORT_NAME.__eq__)
            self.check_replaceable(names)
            for name in obsolete_names:
                if name not in names:
                    with suppress(TryOnError):
                        self.check_replaceable([name])
                        (self.directory / name).unlink(missing_ok=True)
            self._record_files(staging, names)
            if REPORT_NAME in names:
                (self.directory / REPORT_NAME).unlink(missing_ok=True)
            for name in names:
                (staging / name).replace(self.directory / name)

    def _is_own_output(self, path: Path, manifest: dict[str, list[str]]) -> bool:
        if not path.is_file():
            return False
        if path.name in manifest:
            return compute_file_digest(path) in manifest[path.name]
        return not (self.directory / MANIFEST_DIRECTORY).exists() and self.is_legacy_output(path)

    def _read_manifest(self) -> dict[str, list[str]]:
        """Return the accepted SHA-256 digests by file name, or {} if the manifest is corrupt."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            return dict(json.loads(self._manifest_path.read_bytes())["files"]) if self.job else {}
        return {}

    def _record_files(self, staging: Path, names: Sequence[str]) -> None:
        """Record in the manifest the digests of `names` in both `directory` and `staging`.

        An interrupted run may leave either the old or the new content.
        """
        if self.job is None:
            return
        manifest = self._read_manifest()
        for name in names:
            versions = (directory / name for directory in (self.directory, staging))
            manifest[name] = [compute_file_digest(path) for path in versions if path.exists()]
        document = {"format_version": _MANIFEST_VERSION, "files": manifest}
        with write_atomically(self._manifest_path) as temp_path:
            temp_path.write_text(json.dumps(document), encoding="utf-8")

    @property
    def _manifest_path(self) -> Path:
        return self.directory / MANIFEST_DIRECTORY / f"{self.job}.json"


@contextmanager
def lock_output(directory: Path, file_name: str = "") -> Iterator[None]:
    """Create `directory` and lock it, or only `file_name` in it, against a second run.

    Temporary files of killed runs are deleted. Directories created here are removed if left empty.
    """
    lock_path = directory / f"{MANIFEST_DIRECTORY}-{_get_name_digest(file_name)}.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(create_provisional_directory(directory))
            stack.enter_context(hold_lock(lock_path))
        except Timeout:
            raise TryOnError(
                f"Another run is writing {directory / file_name}. Wait for it to finish, or "
                "choose another output."
            ) from None
        except FileExistsError:
            raise TryOnError(f"{directory} must be a directory. Choose another output.") from None
        except OSError as error:
            raise TryOnError(
                f"{directory} cannot be written ({error.strerror}). Choose another output."
            ) from error
        remove_abandoned_temp_paths(directory)
        yield


@contextmanager
def guard_directory(
    guard: OutputGuard, names: Iterable[str] = (), obsolete_names: Collection[str] = ()
) -> Iterator[Path]:
    """Lock `guard.directory`, check `names` before any work, and yield a staging directory.

    `obsolete_names` are as in `OutputGuard.stage_files`.
    """
    with lock_output(guard.directory):
        guard.check_replaceable(names)
        with guard.stage_files(obsolete_names) as staging:
            yield staging


@contextmanager
def guard_file(path: Path, job: str | None, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Lock and check `path` before any work, and yield a staged path with the same name."""
    # One manifest per file, so that parallel jobs can share a directory.
    guard = OutputGuard(path.parent, job and f"{job}-{_get_name_digest(path.name)}", inputs)
    with lock_output(path.parent, path.name):
        guard.check_replaceable([path.name])
        with guard.stage_files() as staging:
            yield staging / path.name


def _get_name_digest(file_name: str) -> str:
    return compute_digest(file_name.casefold())[:_NAME_DIGEST_LENGTH]


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return (device, inode) of `path`, equal across links and case variants of one file."""
    file_stat = path.stat()
    return file_stat.st_dev, file_stat.st_ino
