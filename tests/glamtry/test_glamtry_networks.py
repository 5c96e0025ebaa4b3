"""The GlamTry network pipeline: dataset creation, GMM training, warping and compositing."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support.oracle_formula import load_generated_weights
from support.scenes import RecordingRuntime
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gsvton_core.anchors.settings import GmmTraining
from gsvton_core.errors import TryOnError
from gsvton_core.glamtry.alias import AliasGenerator
from gsvton_core.glamtry.checkpoint import read_network
from gsvton_core.glamtry.conditioning import ConditioningImages
from gsvton_core.glamtry.dataset import DatasetSplit, write_dataset
from gsvton_core.glamtry.gmm import Gmm
from gsvton_core.glamtry.inference import (
    correct_colour_drift,
    generate_image_with_alias,
    warp_accessory_with_gmm,
)
from gsvton_core.glamtry.photo_pairs import iter_photo_pairs
from gsvton_core.glamtry.training import train_gmm
from gsvton_core.imaging.masks import compute_iou
from gsvton_core.runtime import LoadedModel
from gsvton_core.sample.wrists import build_worn_scene, generate_synthetic_pairs
from gsvton_core.storage.read_scope import ReadScope

UNRESTRICTED_SCOPE = ReadScope()
SHORT_TRAINING = GmmTraining(steps=6, width=4, decay_every=4)


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("synthetic") / "pairs"
    write_dataset(
        directory, generate_synthetic_pairs(64, 0, RecordingRuntime(directory.parent, []))
    )
    return directory


@pytest.mark.slow
def test_training_halves_warp_error_on_held_out_pairs(dataset_directory, tmp_path, runtime):
    trained = train_gmm(
        dataset_directory,
        tmp_path,
        GmmTraining(steps=350, width=8, learning_rate=3e-4),
        UNRESTRICTED_SCOPE,
        runtime,
    )
    initial_error, final_error = trained.held_out_errors
    assert final_error < initial_error / 2

    gmm, ious = read_network(Gmm, trained.weights_path), []
    for scene in map(build_worn_scene, range(4)):
        warped = warp_accessory_with_gmm(
            gmm,
            scene.texture,
            scene.wrist,
            ConditioningImages.from_photo(scene.bare_image, scene.wrist),
            runtime,
        )
        shape = scene.wrist.shape
        ious.append(
            compute_iou(
                warped.to_full_image(shape)[..., 3] > 0.5,
                scene.watch_alpha.to_full_image(shape) > 0.5,
            )
        )
    assert min(ious) > 0.7


@pytest.mark.slow
def test_resumed_training_matches_uninterrupted_training_and_is_logged(
    dataset_directory, tmp_path, runtime
):
    uninterrupted = train_gmm(
        dataset_directory, tmp_path / "whole", SHORT_TRAINING, UNRESTRICTED_SCOPE, runtime
    )
    train_gmm(
        dataset_directory,
        tmp_path / "parts",
        replace(SHORT_TRAINING, steps=3),
        UNRESTRICTED_SCOPE,
        runtime,
    )
    resumed = train_gmm(
        dataset_directory, tmp_path / "parts", SHORT_TRAINING, UNRESTRICTED_SCOPE, runtime
    )
    assert resumed.losses == uninterrupted.losses
    torch.testing.assert_close(
        load_file(resumed.weights_path), load_file(uninterrupted.weights_path), rtol=0, atol=0
    )

    log = EventAccumulator(str(tmp_path / "parts/tensorboard")).Reload()
    learning_rates, l1_losses, regularisers = (
        np.array([event.value for event in log.Scalars(tag)])
        for tag in ("learning_rate", "loss/l1", "loss/regulariser")
    )
    assert learning_rates == pytest.approx([1e-4] * 4 + [5e-5] * 2)
    assert l1_losses + regularisers == pytest.approx(uninterrupted.losses) and regularisers[-1] > 0


@pytest.mark.slow
def test_checkpoint_from_release_0_1_0_resumes(dataset_directory, tmp_path, runtime):
    """Training resumes from a 0.1.0 checkpoint, which has neither a checksum nor a manifest."""
    uninterrupted = train_gmm(
        dataset_directory, tmp_path / "whole", SHORT_TRAINING, UNRESTRICTED_SCOPE, runtime
    )
    train_gmm(
        dataset_directory,
        directory := tmp_path / "old",
        replace(SHORT_TRAINING, steps=1),
        UNRESTRICTED_SCOPE,
        runtime,
    )
    shutil.rmtree(directory / ".gsvton")
    with np.load(directory / "training.npz") as archive:
        arrays = {name: archive[name] for name in archive if name != "checksum"}
    np.savez(directory / "training.npz", **arrays)
    runtime.reports.clear()
    assert (
        train_gmm(dataset_directory, directory, SHORT_TRAINING, UNRESTRICTED_SCOPE, runtime).losses
        == uninterrupted.losses
    )
    assert runtime.reports[0] == ("Training", 1)


def test_different_settings_do_not_overwrite_trained_gmm(dataset_directory, tmp_path, runtime):
    saved_bytes = train_gmm(
        dataset_directory, tmp_path, SHORT_TRAINING, UNRESTRICTED_SCOPE, runtime
    ).weights_path.read_bytes()
    with pytest.raises(TryOnError, match="other pairs or settings"):
        train_gmm(
            dataset_directory,
            tmp_path,
            replace(SHORT_TRAINING, width=8),
            UNRESTRICTED_SCOPE,
            runtime,
        )
    assert (tmp_path / "gmm.safetensors").read_bytes() == saved_bytes


def test_pair_list_accepts_bom_and_crlf_and_rejects_missing_file(dataset_directory, tmp_path):
    dataset_copy = shutil.copytree(dataset_directory, tmp_path / "copy")
    list_path = dataset_copy / "test_pairs.txt"
    expected_files = DatasetSplit.from_directory(dataset_copy, "test", UNRESTRICTED_SCOPE).files
    list_path.write_bytes(b"\xef\xbb\xbf" + list_path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert (
        DatasetSplit.from_directory(dataset_copy, "test", UNRESTRICTED_SCOPE).files
        == expected_files
        and len(expected_files) == 8
    )
    expected_files[2]["pose"].unlink()
    with pytest.raises(TryOnError, match=expected_files[2]["pose"].name):
        DatasetSplit.from_directory(dataset_copy, "test", UNRESTRICTED_SCOPE)


def test_photo_pairs_are_written_and_dropped_photos_are_reported(
    data_directory, tmp_path, runtime_with_weights
):
    worn_directory, product_directory = tmp_path / "raw/worn/Montre été", tmp_path / "raw/product"
    for directory in worn_directory, product_directory:
        directory.mkdir(parents=True)
    shutil.copy(
        data_directory / "accessories/watch_brown_leather_cutout.png",
        product_directory / "montre été.PNG",
    )
    for name, source in (
        ("a", "back_wearing_smartwatch"),
        ("bare", "back_bare_desk"),
        ("../lone", "back_wearing_metal_watch"),
    ):
        shutil.copy(data_directory / f"wrists/{source}.jpg", worn_directory / f"{name}.jpg")
    Image.open(worn_directory / "a.jpg").resize((300, 400)).save(worn_directory / "b.webp")
    Image.new("RGB", (300, 300), "grey").save(worn_directory / "wall.png")
    (worn_directory / "cut.jpg").write_bytes(b"\xff\xd8")

    report = write_dataset(
        tmp_path / "out",
        iter_photo_pairs(tmp_path / "raw", "watch", UNRESTRICTED_SCOPE, runtime_with_weights),
    )
    assert report["kept"] == {"Montre été/a.jpg": "train/00000_00"}
    reasons = {name.rpartition("/")[2]: reason for name, reason in report["dropped"].items()}
    for name, expected_message in {
        "b.webp": "duplicate",
        "bare.jpg": "No watch",
        "wall.png": "No hand",
        "cut.jpg": "cannot be read",
        "lone.jpg": "no product",
    }.items():
        assert expected_message in reasons[name]
    images = {
        key: np.asarray(Image.open(path))
        for key, path in DatasetSplit.from_directory(tmp_path / "out", "train", UNRESTRICTED_SCOPE)
        .files[0]
        .items()
    }
    assert {image.shape[:2] for image in images.values()} == {(1024, 768)}
    watch_mask, mask = images["parse"] == 5, images["mask"] > 127
    assert np.median(images["image"][watch_mask]) < 40 and mask[watch_mask].mean() > 0.97
    assert np.median(images["agnostic"][mask]) == 128 and images["pose"].any()

    with pytest.raises(TryOnError, match="not empty"):
        write_dataset(tmp_path / "out", [])
    with pytest.raises(TryOnError, match="None of the photos"):
        write_dataset(tmp_path / "none", [("a", "why")])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "raw"]


@pytest.mark.parametrize("channels", [(7, 3), (22, 1), (22, 3)])
@pytest.mark.slow
def test_each_gmm_variant_warps_and_depends_on_pose(runtime, channels):
    scene, gmm = (
        build_worn_scene(1),
        LoadedModel(load_generated_weights(Gmm(*channels, width=4), "")),
    )
    shifted_wrist = replace(
        scene.wrist, hand=replace(scene.wrist.hand, points=scene.wrist.hand.points + 20)
    )
    first, second = (
        warp_accessory_with_gmm(
            gmm,
            scene.texture,
            wrist,
            ConditioningImages.from_photo(scene.bare_image, wrist, True),
            runtime,
        ).values
        for wrist in (scene.wrist, shifted_wrist)
    )
    assert 0.02 < first[..., 3].mean() < 0.6 and np.abs(first - second).max() > 0


@pytest.mark.slow
def test_alias_changes_only_masked_pixels(runtime):
    scene, alias = build_worn_scene(2), LoadedModel(load_generated_weights(AliasGenerator(2), ""))
    warped = replace(
        scene.watch_alpha,
        values=np.dstack([scene.worn_image[scene.watch_alpha.box] / 255, scene.watch_alpha.values]),
    )
    conditions = ConditioningImages.from_photo(scene.bare_image, scene.wrist)
    result = generate_image_with_alias(
        alias, scene.bare_image, scene.wrist, warped, conditions, 0, runtime
    ).paste_onto(scene.bare_image)
    mask = scene.wrist.mask.to_full_image(scene.wrist.shape) > 0
    assert np.array_equal(result[~mask], scene.bare_image[~mask])
    assert (result[mask] != scene.bare_image[mask]).any(-1).mean() > 0.8


def test_colour_drift_is_corrected():
    scene = build_worn_scene(0)
    mask, ground_truth = (
        scene.wrist.mask.to_full_image(scene.wrist.shape) > 0,
        scene.worn_image / 255,
    )
    faded = (
        0.55 * ground_truth
        + (0.4, 0.36, 0.42)
        + np.linspace(-0.04, 0.04, len(ground_truth))[:, None, None]
    )
    corrected = correct_colour_drift(faded, scene.bare_image / 255, mask, np.ones_like(mask))
    assert (
        np.abs(faded - ground_truth)[mask].mean() > 0.2
        and np.abs(corrected - ground_truth)[mask].mean() < 0.02
    )
