"""Resolves a camera file's image names in a capture that was moved, downscaled or archived."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ..io.media.image_file import list_images, open_image
from ..storage.read_scope import ReadScope

_DOWNSCALE_SUFFIXES = "", "_2", "_4", "_8"  # as in images_2


class PhotoFinder:
    def __init__(self, directory: Path, scope: ReadScope) -> None:
        self._directory, self._scope = directory, scope
        self._directory_indices: dict[Path, dict[str, Path]] = {}

    def find_photo(self, name: str) -> Path:
        """Return the path of the photo `name`, or the expected path if the photo is missing.

        `name` may lack its suffix, or differ in case.
        """
        listed_path = PurePosixPath(name.replace("\\", "/"))
        candidate_paths = [
            candidate
            for candidate in self._iter_candidate_paths(listed_path)
            if self._scope.is_allowed(candidate)
        ]
        for candidate in candidate_paths:
            match = (
                candidate
                if candidate.is_file()
                else self._index_directory(candidate.parent).get(_fold_name(candidate.name))
            )
            if match:
                return self._scope.check_path(match)
        self._scope.check_path(self._directory / "images" / listed_path)
        return self._scope.check_path(self._directory / listed_path)

    def find_mask(self, photo_path: Path) -> Path | None:
        """Return the mask in masks/ for `photo_path`, a result of `find_photo`, or None.

        The mask is named NAME.jpg.png, as in COLMAP, or NAME with any image suffix. Subdirectories
        of masks/ mirror those of images/.
        """
        parts = (
            photo_path.parts[len(self._directory.parts) :]
            if photo_path.is_relative_to(self._directory)
            else ()
        )
        for downscale_suffix in _DOWNSCALE_SUFFIXES:
            directory = self._directory.joinpath(f"masks{downscale_suffix}", *parts[1:-1])
            # An image list may name photos inside masks/ itself.
            if directory.is_dir() and directory != photo_path.parent:
                paths_by_name = self._index_directory(self._scope.check_path(directory))
                for name in f"{photo_path.name}.png", f"{photo_path.stem}.png", photo_path.stem:
                    if mask_path := paths_by_name.get(_fold_name(name)):
                        return self._scope.check_path(mask_path)
        return None

    def read_image_size(self, name: str) -> tuple[int, int]:
        """Return the stored (width, height) of the photo `name`, in pixels."""
        with open_image(self.find_photo(name)) as image:
            return image.size

    def _iter_candidate_paths(self, listed_path: PurePosixPath) -> Iterator[Path]:
        for downscale_suffix in _DOWNSCALE_SUFFIXES:
            yield self._directory / f"images{downscale_suffix}" / listed_path
            if len(listed_path.parts) > 1 and not listed_path.is_absolute():
                yield self._directory.joinpath(
                    listed_path.parts[0] + downscale_suffix, *listed_path.parts[1:]
                )
        yield self._directory / listed_path
        if listed_path.is_absolute() or ":" in str(listed_path):  # another machine's path
            yield self._directory / listed_path.parent.name / listed_path.name

    def _index_directory(self, directory: Path) -> dict[str, Path]:
        if directory not in self._directory_indices:
            paths = list_images(directory) if directory.is_dir() else []
            self._directory_indices[directory] = {_fold_name(path.stem): path for path in paths} | {
                _fold_name(path.name): path for path in paths
            }
        return self._directory_indices[directory]


def _fold_name(name: str) -> str:
    """Return `name` case-folded and in NFC, since macOS stores names decomposed."""
    return unicodedata.normalize("NFC", name).casefold()
