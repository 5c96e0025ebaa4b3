"""Converts a directory of worn and product photos into training pairs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..accessory.accessory_texture import extract_accessory_texture
from ..accessory.old_accessory_removal import segment_old_accessory
from ..anchors.settings import Placement
from ..anchors.wrist_localization import locate_wrist
from ..errors import TryOnError
from ..imaging.resample import resize_image
from ..io.media.image_file import IMAGE_SUFFIXES, read_image
from ..models.download import obtain_weights
from ..models.weights import HANDS, POSE
from ..runtime import Runtime, track_progress
from ..storage.read_scope import ReadScope
from .conditioning import compute_network_crop
from .dataset import TrainingPair, create_training_pair

_SUBDIRECTORIES = "worn", "product"
_THUMBNAIL_SIZE = 32  # pixels per side, for duplicate detection
# In 8-bit levels. Another watch on the same arm changes some thumbnail pixel by more than this.
_DUPLICATE_TOLERANCE = 16


def has_photo_pairs(directory: Path) -> bool:
    """Return whether `directory` has the subdirectories `worn` and `product`."""
    return all((directory / name).is_dir() for name in _SUBDIRECTORIES)


def iter_photo_pairs(
    directory: Path, kind: str, scope: ReadScope, runtime: Runtime
) -> Iterator[tuple[str, TrainingPair | str]]:
    """Yield each worn photo's path relative to `directory`/worn, with its pair or error text.

    `worn/NAME.jpg`, or any image in `worn/NAME/`, is paired with `product/NAME.png`.
    """
    if not has_photo_pairs(directory):
        raise TryOnError(
            f"{directory} needs two directories, worn and product, with matching file names."
        )
    worn_paths, product_paths = (_list_images(directory / name) for name in _SUBDIRECTORIES)
    product_paths_by_stem = {path.stem.casefold(): path for path in product_paths}
    # Download first; otherwise a failed download would be reported as an error of every photo.
    for weights in HANDS, POSE:
        obtain_weights(weights, runtime)
    accepted_names: list[str] = []
    thumbnails = np.empty((len(worn_paths), 3 * _THUMBNAIL_SIZE**2), np.int16)
    for path in track_progress(worn_paths, "Preparing pairs", runtime):
        relative_path = path.relative_to(directory / _SUBDIRECTORIES[0])
        name, stem = (
            relative_path.as_posix(),
            relative_path.parts[0] if relative_path.parent.name else path.stem,
        )
        try:
            if (product_path := product_paths_by_stem.get(stem.casefold())) is None:
                raise TryOnError(f"{name} has no product photo named {stem}.")
            photo = read_image(scope.check_path(path))[..., :3]
            thumbnail = (
                resize_image(photo, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE).astype(np.int16).ravel()
            )
            is_duplicate = (
                np.abs(thumbnails[: len(accepted_names)] - thumbnail).max(1) < _DUPLICATE_TOLERANCE
            )
            if is_duplicate.any():
                raise TryOnError(
                    f"{name} is a duplicate of {accepted_names[is_duplicate.argmax()]}."
                )
            pair = _create_pair_from_photo(
                photo, name, scope.check_path(product_path), kind, runtime
            )
            thumbnails[len(accepted_names)] = thumbnail
            accepted_names.append(name)
        except TryOnError as error:
            yield name, str(error)
        else:
            yield name, pair


def _list_images(directory: Path) -> list[Path]:
    paths = (path for path in directory.rglob("*") if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES)


def _create_pair_from_photo(
    photo: np.ndarray, name: str, product_path: Path, kind: str, runtime: Runtime
) -> TrainingPair:
    wrist = locate_wrist(photo, name, Placement(kind), runtime)
    if (
        wrist.old_accessory_mask is None
        or not (
            accessory_mask := segment_old_accessory(photo, wrist, wrist.old_accessory_mask)
        ).values.any()
    ):
        raise TryOnError(f"No {kind} was found on the hand in {name}.")
    accessory = extract_accessory_texture(
        read_image(product_path), product_path.name, kind, runtime=runtime
    )
    return create_training_pair(
        photo, wrist, accessory_mask, accessory, compute_network_crop(wrist)
    )
