"""Pairs of a worn accessory and its product photo, stored in VITON-HD's directory layout."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..accessory.accessory_texture import AccessoryTexture
from ..anchors.wrist import Wrist
from ..errors import TryOnError
from ..imaging.image_patch import Patch
from ..imaging.oriented_crop import OrientedCrop
from ..imaging.resample import to_float32, to_uint8
from ..io.media.image_file import open_image, read_image, write_image
from ..storage.atomic_write import open_staging_directory
from ..storage.output_guard import lock_output
from ..storage.read_scope import ReadScope
from .conditioning import (
    ConditioningImages,
    composite_on_white,
    render_product_image,
    stack_normalized_channels,
)
from .gmm import INPUT_SIZE
from .inference import create_gmm_person_input, create_parse_map

SPLITS = "train", "test"
_HELD_OUT_INTERVAL = 8  # one pair in this many goes to the test split
_PATH_TEMPLATES = {
    "image": "image/{}.jpg",
    "cloth": "cloth/{}.jpg",
    "cloth_mask": "cloth-mask/{}.jpg",
    "agnostic": "agnostic-v3.2/{}.jpg",
    "mask": "agnostic-mask/{}_mask.png",
    "pose": "openpose_img/{}_rendered.png",
    "parse": "image-parse-v3/{}.png",
}
# VITON-HD's label for each `ParseLabel`. The accessory takes 5, the label of upper clothes.
_STORED_LABELS = np.array([0, 0, 5, 0, 14, 15, 0], np.uint8)
_ACCESSORY_LABEL = 5

type TrainingPair = dict[str, np.ndarray]  # a uint8 image for each key of `_PATH_TEMPLATES`


def create_training_pair(
    photo: np.ndarray,
    wrist: Wrist,
    worn_mask: Patch,
    accessory: AccessoryTexture,
    crop: OrientedCrop,
) -> TrainingPair:
    """Return the images of one training pair, each of `crop.size`.

    `worn_mask` segments the accessory in `photo`.
    """
    mask, pose, agnostic = ConditioningImages.from_photo(photo, wrist).extract_crops(crop, wrist)
    product = render_product_image(accessory, crop.size)
    accessory_mask = (
        crop.extract(worn_mask.to_full_image(wrist.shape)) > 0.5
    ) & crop.compute_valid_mask(wrist.shape)
    images = crop.extract(photo)[..., :3], product[..., :3], product[..., 3], agnostic, mask, pose
    labels = _STORED_LABELS[create_parse_map(crop, wrist, accessory_mask)]
    return dict(zip(_PATH_TEMPLATES, [*map(to_uint8, images), labels], strict=True))


def write_dataset(
    directory: Path, pairs: Iterable[tuple[str, TrainingPair | str]]
) -> dict[str, dict[str, str]]:
    """Write `pairs` atomically to `directory`, and return a report of kept and dropped sources.

    `pairs` holds (source name, pair); a string instead of a pair is the reason for dropping that
    source.
    """
    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise TryOnError(
            f"{directory} exists and is not empty. Choose a new directory for the pairs."
        )
    directory = directory.resolve()
    report: dict[str, dict[str, str]] = {"kept": {}, "dropped": {}}
    with (
        lock_output(directory.parent, directory.name),
        open_staging_directory(directory.parent) as staging,
    ):
        temp_directory, pair_lists = staging / "pairs", dict.fromkeys(SPLITS, "")
        for source, pair in pairs:
            if isinstance(pair, str):
                report["dropped"][source] = pair
                continue
            # Files are named by index, because the pair lists cannot hold a name with a space.
            index = len(report["kept"])
            name, split = f"{index:05}_00", SPLITS[(index + 1) % _HELD_OUT_INTERVAL == 0]
            for key, image in pair.items():
                write_image(temp_directory / split / _PATH_TEMPLATES[key].format(name), image)
            pair_lists[split] += f"{name}.jpg {name}.jpg\n"
            report["kept"][source] = f"{split}/{name}"
        if not report["kept"]:
            first_reason = next(iter(report["dropped"].values()), "There were no photos.")
            raise TryOnError(f"None of the photos makes a pair. {first_reason}")
        for split, text in pair_lists.items():
            (temp_directory / f"{split}_pairs.txt").write_text(text)
        (temp_directory / "report.json").write_text(json.dumps(report, indent=2))
        if directory.exists():
            directory.rmdir()
        temp_directory.rename(directory)
    return report


def is_dataset(directory: Path) -> bool:
    """Return whether `directory` has a training pair list."""
    return (directory / "train_pairs.txt").is_file()


@dataclass(frozen=True, eq=False)
class DatasetSplit:
    """The file paths of the train or test split. Images are loaded lazily."""

    files: list[dict[str, Path]]

    @staticmethod
    def from_directory(directory: Path, split: str, scope: ReadScope) -> DatasetSplit:
        """Return the pairs in `{split}_pairs.txt`, or an empty split if that file is missing."""
        if not is_dataset(directory):
            raise TryOnError(
                f"{directory} has no train_pairs.txt. Prepare its photos as pairs first."
            )
        list_path, files = scope.check_path(directory / f"{split}_pairs.txt"), []
        text = list_path.read_text("utf-8-sig", errors="replace") if list_path.is_file() else ""
        for names in filter(None, map(str.split, text.splitlines())):
            worn_stem, product_stem = (Path(name).stem for name in (names[0], names[-1]))
            pair = {
                key: directory
                / split
                / template.format(product_stem if "cloth" in key else worn_stem)
                for key, template in _PATH_TEMPLATES.items()
            }
            if missing_paths := [
                path for path in pair.values() if not scope.check_path(path).is_file()
            ]:
                raise TryOnError(
                    f"{list_path} needs {missing_paths[0]}, which is missing. "
                    "Restore it or drop the pair."
                )
            files.append(pair)
        return DatasetSplit(files)

    def __len__(self) -> int:
        return len(self.files)

    def load_tensor(self, index: int) -> Tensor:
        """Return the pair at `index` as (15, 256, 192) float32.

        The channels are the GMM's 7 person inputs, the product's RGBA and the worn accessory's
        RGBA. All are in [-1, 1], except the first, a mask in [0, 1].
        """
        images = {
            key: _read_at_gmm_size(path, key == "parse") for key, path in self.files[index].items()
        }
        worn = composite_on_white(
            images["image"], (images["parse"] == _ACCESSORY_LABEL).astype(np.float32)
        )
        person = create_gmm_person_input(
            images["mask"][..., 0].round(), images["pose"], images["agnostic"]
        )
        accessory_channels = stack_normalized_channels(
            images["cloth"], images["cloth_mask"][..., 0], worn
        )
        return torch.cat([person, accessory_channels], dim=1)[0]


def _read_at_gmm_size(path: Path, is_label_map: bool) -> np.ndarray:
    if is_label_map:
        with open_image(path) as image:
            return np.asarray(image.getchannel(0).resize(INPUT_SIZE, Image.Resampling.NEAREST))
    image = Image.fromarray(read_image(path)[..., :3]).resize(INPUT_SIZE, Image.Resampling.NEAREST)
    return to_float32(np.asarray(image))
