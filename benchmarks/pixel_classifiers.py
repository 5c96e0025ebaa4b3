"""Scores the ink classifier on synthetic prints, and trains either classifier with --train.

classifier_photos.csv lists CC0 photos, model-labelled as plain or patterned cloth. Those for the
test are plain too, and artwork is cut up for multicoloured prints. After training the neck
opening's classifier, fit the weights of `benchmarks.neckline_model` again.
"""

import argparse
import csv
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.garment.fabric_analysis import compute_log_ratios
from gsvton_core.garment.motifs import find_motifs
from gsvton_core.garment.panel_grid import make_axis
from gsvton_core.garment.photo_reading import PhotoReader, ProductPhoto
from gsvton_core.garment.pixel_classifier import PixelClass, get_weights_path
from gsvton_core.garment.spec_fitting import fit_spec
from gsvton_core.imaging.colour import find_dominant_colour
from gsvton_core.imaging.masks import dilate_mask, erode_mask
from gsvton_core.imaging.resample import to_float32
from gsvton_core.io.media.image_file import read_image
from gsvton_core.models.pixel_unet import PixelUNet

from .synthetic_necks import sample_neck_example
from .synthetic_prints import PIXELS_PER_CM, ClothPhoto, PrintExample, Random, sample_print_example
from .unet_training import train_unet

_PHOTOS_PATH = Path(__file__).with_name("classifier_photos.csv")
_TRAINING_COUNTS, _TEST_COUNT = {"ink": 9000, "neck_opening": 6000}, 600  # examples
_STEP_COUNT, _BATCH_SIZE, _WEIGHT_DECAY = 3200, 12, 0.02
_INK_WEIGHT = 2.0  # a lost letter is worse than a crease that is kept
_OUTLINE_MARGIN = 4  # pixels of a cut-out that may show the backdrop
_MIN_MOTIF_AREA, _MIN_KEPT_FRACTION = 9, 0.9  # analysed pixels; of those, for it to be whole
_MOTIF_MARGIN = 4  # analysed pixels beside ink, which belong to its motif


def read_cloth(path: Path, reader: PhotoReader) -> ClothPhoto:
    found = reader.find_garments(ProductPhoto(read_image(path), path.name), None)[0]
    source = fit_spec(found.cutout, recognition=found.recognition).front.source
    points = make_axis(-60, 60, PIXELS_PER_CM) + 1j * make_axis(0, 110, PIXELS_PER_CM)[:, None]
    image, mask = source.sample(points, PIXELS_PER_CM)
    mask = erode_mask(mask, _OUTLINE_MARGIN)
    colour = find_dominant_colour(image[mask])
    return ClothPhoto(compute_log_ratios(image, colour).astype(np.float32), mask, colour)


def train_classifier(pixel_class: PixelClass, sample: Callable[[Random], np.ndarray]) -> None:
    """Train a classifier from random weights, and replace the packaged one.

    `sample` returns an example's input channels, followed by its label and the label's weight.
    """
    random, is_ink = np.random.default_rng(0), pixel_class == "ink"
    examples = [
        torch.from_numpy(sample(random)).half() for _ in range(_TRAINING_COUNTS[pixel_class])
    ]
    torch.manual_seed(0)
    network = PixelUNet(examples[0].shape[-1] - 2)
    positive_weight = torch.tensor(_INK_WEIGHT if is_ink else 1.0)

    def compute_loss(_: int) -> torch.Tensor:
        indices = random.integers(len(examples), size=_BATCH_SIZE)
        batch = torch.stack([examples[index] for index in indices]).float()
        batch = batch.flip(2) if random.random() < 0.5 else batch
        batch = batch.transpose(1, 2) if is_ink and random.random() < 0.3 else batch
        log_odds = network(batch[..., :-2].contiguous().permute(0, 3, 1, 2))[:, 0]
        return functional.binary_cross_entropy_with_logits(
            log_odds, batch[..., -2], batch[..., -1], pos_weight=positive_weight
        )

    train_unet(network, compute_loss, _STEP_COUNT, _WEIGHT_DECAY, get_weights_path(pixel_class))


def score_motifs(examples: Sequence[PrintExample]) -> tuple[float, float]:
    """Return the fraction of the motifs that are kept whole, and of plain cloth taken for one."""
    is_whole, is_false = [], []
    for example in examples:
        is_motif = find_motifs(example.log_ratios, example.ground, example.is_cloth)
        labels = ndimage.label(example.is_ink)[0].ravel()
        areas, kept_areas = np.bincount(labels)[1:], np.bincount(labels, is_motif.ravel())[1:]
        is_whole.append((kept_areas > _MIN_KEPT_FRACTION * areas)[areas >= _MIN_MOTIF_AREA])
        is_near = ndimage.binary_fill_holes(dilate_mask(example.is_ink, _MOTIF_MARGIN))
        is_false.append(is_motif[example.is_labelled & ~is_near])
    return float(np.concatenate(is_whole).mean()), float(np.concatenate(is_false).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the photos that classifier_photos.csv names")
    parser.add_argument(
        "--train", choices=("ink", "neck_opening"), help="takes about 20 CPU minutes"
    )
    arguments, reader = parser.parse_args(), PhotoReader(TerminalRuntime())
    paths: dict[str, list[Path]] = {}
    with _PHOTOS_PATH.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            paths.setdefault(row["use"], []).append(arguments.data / row["photo"])
    artworks = [to_float32(read_image(path)[..., :3]) for path in paths["artwork"]]

    def read_cloths(use: str) -> list[ClothPhoto]:
        return [read_cloth(path, reader) for path in paths[use]]

    if arguments.train == "ink":
        plain = read_cloths("plain")
        train_classifier(
            "ink", lambda random: sample_print_example(plain, artworks, random).training_channels
        )
    elif arguments.train:
        plain, patterned = read_cloths("plain"), read_cloths("patterned")
        train_classifier(
            "neck_opening",
            lambda random: sample_neck_example(plain, patterned, artworks, random)[1],
        )
    cloths, random = read_cloths("test"), np.random.default_rng(1)
    examples = [sample_print_example(cloths, artworks, random) for _ in range(_TEST_COUNT)]
    whole_fraction, false_fraction = score_motifs(examples)
    print(f"| Motifs kept whole | {whole_fraction:.1%} |")
    print(f"| Plain cloth taken for a motif | {false_fraction:.1%} |")


if __name__ == "__main__":
    main()
