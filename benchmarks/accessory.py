"""Accessories: placement, paired scores, time against one ALIAS pass, and a short training.

Usage: python -m benchmarks.accessory WRISTS PRODUCT

WRISTS is a directory of photos, whose bands.json gives two points on the wrist's edges for some.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from kornia.metrics import ssim

from gsvton_core.accessory.accessory_texture import (
    AccessoryTexture,
    extract_accessory_texture,
    measure_texture,
)
from gsvton_core.accessory.old_accessory_removal import inpaint_old_accessory, segment_old_accessory
from gsvton_core.anchors.limb_seeds import create_seed_from_hand
from gsvton_core.anchors.settings import PLACEMENT_RULES, CompositeSettings, GmmTraining, Placement
from gsvton_core.anchors.wrist import Wrist
from gsvton_core.anchors.wrist_localization import (
    LocalizationHints,
    locate_wrist,
    locate_wrist_by_contour,
    locate_wrist_by_glamtry_rule,
)
from gsvton_core.cli.terminal import TerminalRuntime, suppress_native_logs
from gsvton_core.errors import TryOnError
from gsvton_core.glamtry.alias import AliasGenerator, ParseLabel
from gsvton_core.glamtry.checkpoint import read_network
from gsvton_core.glamtry.conditioning import NETWORK_SIZE, compute_network_crop
from gsvton_core.glamtry.dataset import SPLITS, DatasetSplit, write_dataset
from gsvton_core.glamtry.gmm import Gmm
from gsvton_core.glamtry.training import compute_warp_error, train_gmm
from gsvton_core.imaging.oriented_crop import OrientedCrop
from gsvton_core.imaging.resample import to_float32, to_uint8
from gsvton_core.io.media.image_file import IMAGE_SUFFIXES, read_image
from gsvton_core.models.lpips import Lpips
from gsvton_core.pipeline.accessory import AccessoryConfig, render_accessory_patch
from gsvton_core.sample.wrists import build_worn_scene, generate_synthetic_pairs
from gsvton_core.storage.read_scope import ReadScope

from .common import measure_median_seconds, print_columns

RUNTIME = TerminalRuntime()
SYNTHETIC_SEEDS = range(1000, 1024)
_CROP_WRIST_WIDTHS = 3  # the scored crop's side, which includes the skin around the watch
_CROP_SIDE = 256  # pixels
_SSIM_WINDOW = 11  # pixels; the standard window
_MIN_WATCH_AREA = 0.4  # squared wrist widths; a smaller accessory is taken to be a bracelet


def benchmark_placement(photos: dict[str, np.ndarray], bands: dict[str, list[list[int]]]) -> None:
    """Print each rule's position and angle error on `photos`, against the annotated `bands`."""
    columns = []
    for rule in PLACEMENT_RULES:
        column = {"Placement": rule}
        for name, band in bands.items():
            wrist = locate_wrist(photos[name], name, Placement(rule=rule), RUNTIME)
            width = np.linalg.norm(band_vector := np.subtract(band[0], band[1]))
            relative_distance = np.linalg.norm(wrist.centre - np.mean(band, axis=0)) / width
            angle = np.degrees(np.arcsin(abs(wrist.direction @ band_vector) / width))
            column[name] = f"{relative_distance:.2f} widths, {angle:.0f} degrees"
        columns.append(column)
    print_columns(columns)


def compute_scores(
    worn_image: np.ndarray,
    bare_image: np.ndarray,
    true_wrist: Wrist,
    wrists: list[Wrist],
    texture: AccessoryTexture,
    size_mm: float,
    lpips: Lpips,
) -> list[list[float]]:
    """Return [SSIM, LPIPS] against `worn_image` for each of `wrists`, then for `bare_image`.

    The scores are computed on a crop of three wrist widths around `true_wrist`.
    """
    crop = OrientedCrop(
        true_wrist.centre,
        true_wrist.limb.axis,
        _CROP_WRIST_WIDTHS * true_wrist.width / _CROP_SIDE,
        (_CROP_SIDE, _CROP_SIDE),
    )
    config, results = (
        AccessoryConfig(size_mm, CompositeSettings(remove_old=False, light=float(not size_mm))),
        [],
    )
    for image in (
        *(
            render_accessory_patch(bare_image, wrist, texture, config, RUNTIME).paste_onto(
                bare_image
            )
            for wrist in wrists
        ),
        bare_image,
    ):
        pair = [
            torch.from_numpy(
                crop.extract(image) * crop.compute_valid_mask(worn_image.shape)[..., None]
            )
            for image in (image, worn_image)
        ]
        first, second = (image.permute(2, 0, 1)[None] for image in pair)
        results.append([ssim(first, second, _SSIM_WINDOW).mean().item(), lpips(*pair).item()])
    return results


def benchmark_paired_scores(photos: dict[str, np.ndarray]) -> None:
    """Print each placement rule's mean SSIM and LPIPS on `photos`, for real and synthetic pairs."""
    lpips, real, synthetic = Lpips(RUNTIME), [], []
    for name, photo in photos.items():
        wrists = [
            locate_wrist(photo, name, Placement(rule=rule), RUNTIME) for rule in PLACEMENT_RULES
        ]
        if (accessory_extent := wrists[0].old_accessory_mask) is None:
            continue
        true_wrist, full_box = wrists[0], (slice(0, len(photo)), slice(0, photo.shape[1]))
        accessory_mask = segment_old_accessory(photo, true_wrist, accessory_extent).to_full_image(
            photo.shape
        )
        if accessory_mask.sum() < _MIN_WATCH_AREA * true_wrist.width**2:  # a bracelet
            continue
        crop = compute_network_crop(true_wrist)
        # The crop is already upright and centred. As a product photo, it would be refused.
        alpha = crop.extract(accessory_mask) * crop.compute_valid_mask(photo.shape)
        texture = measure_texture("watch", np.dstack([crop.extract(photo), alpha]))
        size_mm = 2 * texture.half_width * crop.scale * true_wrist.width_mm / true_wrist.width
        bare_image = to_uint8(
            inpaint_old_accessory(to_float32(photo), full_box, true_wrist, accessory_extent)
        )
        real.append(compute_scores(photo, bare_image, true_wrist, wrists, texture, size_mm, lpips))
    for seed in SYNTHETIC_SEEDS:
        scene = build_worn_scene(seed)
        assert scene.wrist.hand is not None
        limb_seed = create_seed_from_hand(scene.wrist.hand, [])
        wrists = [
            locate_wrist_by_contour(
                scene.bare_image, limb_seed, Placement(), LocalizationHints(), RUNTIME
            ),
            locate_wrist_by_glamtry_rule(scene.bare_image.shape, limb_seed, Placement(), None),
        ]
        synthetic.append(
            compute_scores(
                scene.worn_image, scene.bare_image, scene.wrist, wrists, scene.texture, 0, lpips
            )
        )
    mean_scores = {
        f"{len(real)} real": np.mean(real, 0),
        f"{len(synthetic)} synthetic": np.mean(synthetic, 0),
    }
    print_columns(
        [
            {"SSIM, LPIPS": rule}
            | {name: "{:.3f}, {:.3f}".format(*means[index]) for name, means in mean_scores.items()}
            for index, rule in enumerate([*PLACEMENT_RULES, "left bare"])
        ]
    )


@torch.no_grad()
def benchmark_speed(photos: dict[str, np.ndarray], product: np.ndarray) -> None:
    """Print the try-on time of `product` per photo, relative to one ALIAS forward pass."""

    def run_try_on(photo: np.ndarray) -> np.ndarray:
        wrist = locate_wrist(photo, "photo", Placement(), RUNTIME)
        texture = extract_accessory_texture(product, "product", "watch")
        return render_accessory_patch(photo, wrist, texture, AccessoryConfig(), RUNTIME).paste_onto(
            photo
        )

    alias = AliasGenerator().eval()
    for weight in alias.parameters():
        weight.normal_(0, 0.02)
    inputs = (torch.rand(1, channels, *NETWORK_SIZE[::-1]) for channels in (9, len(ParseLabel), 1))
    reference = measure_median_seconds(partial(alias, *inputs, torch.randn), 3)
    times = {
        name: measure_median_seconds(partial(run_try_on, photo), 3)
        for name, photo in photos.items()
    }
    largest = max(photos, key=lambda name: photos[name].size)
    rows = {
        "Median photo": np.median(list(times.values())),
        "Slowest": max(times.values()),
        f"Largest, {photos[largest].size / 3e6:.0f} megapixels": times[largest],
    }
    print(f"| One ALIAS pass | {reference:.1f} s |")
    print_columns(
        [{name: f"{seconds:.2f} s, {reference / seconds:.0f}x" for name, seconds in rows.items()}]
    )


def benchmark_training() -> None:
    """Train a small GMM on synthetic pairs; print the training time and the mean warp's error."""
    with TemporaryDirectory() as temp_directory:
        pairs, start_time = Path(temp_directory, "pairs"), time.perf_counter()
        write_dataset(pairs, generate_synthetic_pairs(320, 0, RUNTIME))
        generated_time, settings = time.perf_counter(), GmmTraining(steps=1500, width=16)
        trained = train_gmm(pairs, Path(temp_directory, "gmm"), settings, ReadScope(), RUNTIME)
        print(
            f"Pairs {generated_time - start_time:.0f} s, "
            f"training {time.perf_counter() - generated_time:.0f} s:",
            trained.format_summary(),
        )
        gmm, test_split = (
            read_network(Gmm, trained.weights_path).module,
            DatasetSplit.from_directory(pairs, SPLITS[1], ReadScope()),
        )
        assert isinstance(gmm, Gmm)
        held_out = torch.stack([test_split.load_tensor(index) for index in range(len(test_split))])
        mean_warp = gmm(held_out[:, :7], held_out[:, 7:10]).mean(0).expand(len(test_split), -1)
        print(
            "Its mean warp, the same for every pair: "
            f"{compute_warp_error(gmm, held_out, mean_warp)[0]:.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("wrists", type=Path)
    parser.add_argument("product", type=Path)
    arguments, photos = parser.parse_args(), {}
    for path in sorted(p for p in arguments.wrists.iterdir() if p.suffix in IMAGE_SUFFIXES):
        photo = np.ascontiguousarray(read_image(path)[..., :3])
        try:
            locate_wrist(photo, path.name, Placement(), RUNTIME)
            photos[path.name] = photo
        except TryOnError as error:
            print(error)
    benchmark_placement(photos, json.loads((arguments.wrists / "bands.json").read_bytes()))
    benchmark_paired_scores(photos)
    benchmark_speed(photos, read_image(arguments.product))
    benchmark_training()


if __name__ == "__main__":
    with suppress_native_logs():
        main()
