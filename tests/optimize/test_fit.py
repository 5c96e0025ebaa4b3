import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from support.scenes import CancelledError, create_random_splat

from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.imaging.masks import compute_iou, dilate_mask
from gsvton_core.imaging.resample import resize_image, to_uint8
from gsvton_core.optimize.densify import Densifier
from gsvton_core.optimize.fit import fit_splat
from gsvton_core.optimize.settings import FitSettings
from gsvton_core.optimize.sharpness import compute_view_weights
from gsvton_core.optimize.trainable_splat import TrainableSplat
from gsvton_core.optimize.training_target import Target
from gsvton_core.optimize.visual_hull import initialize_splat
from gsvton_core.pipeline.subject_preparation import fit_person, locate_person
from gsvton_core.render import render_splat
from gsvton_core.scene.harmonics import CONSTANT_BASIS
from gsvton_core.storage.read_scope import ReadScope
from gsvton_core.subject.fit_targets import build_person_targets
from gsvton_core.subject.person_masks import segment_person
from gsvton_core.subject.view_embedding import ViewEmbedder

TINY_FIT = FitSettings(steps=30, max_gaussians=5000, longest_side=192)


def build_targets(views, skeleton, longest_side, runtime):
    masks = segment_person(views.views, ViewEmbedder(views, skeleton, runtime, is_cached=False))
    masked_views = list(zip(views, masks, strict=True))
    return build_person_targets(masked_views, skeleton, views.sparse_points, longest_side, runtime)


def render_targets(splat, cameras):
    """Return exact targets of `splat` on a grey background."""
    targets = []
    for camera in cameras:
        rendering = render_splat(splat, camera, background=(0.5, 0.5, 0.5))
        photo, alpha = to_uint8(rendering.image.numpy()), to_uint8(rendering.alpha.numpy())
        background, no_pixels = np.full_like(photo, 128), np.zeros(alpha.shape, bool)
        targets.append(Target.from_person_crop(camera, photo, background, alpha, no_pixels))
    return targets


def test_small_fit_matches_held_out_views_and_excludes_background(data_directory, nathan):
    person, splat = nathan
    test_directory = data_directory / "captures/nathan/test"
    for view in read_capture(test_directory, ReadScope()).apply_transform(person.to_upright):
        camera, photo = view.read_image(768)
        is_person = (
            np.asarray(Image.open(test_directory / "labels" / view.name.replace("jpg", "png"))) > 0
        )
        rendering = render_splat(splat, camera, background=(0.78, 0.78, 0.78))
        error = (rendering.image.numpy() - photo[..., :3] / 255)[is_person]
        assert -10 * np.log10(np.mean(error**2)) > 28
        assert rendering.alpha.numpy()[~dilate_mask(is_person, 2)].sum() < 0.003 * is_person.sum()
        assert rendering.alpha.numpy()[is_person].mean() > 0.95


class ClutteredPhoto:
    """A photo whose plain background is replaced by random coloured tiles."""

    def __init__(self, photo, is_person):
        self.photo, self.is_person = photo, is_person

    def read(self, width, height):
        tiles = np.random.default_rng(0).uniform(
            (60, 120, 40, 255), (230, 230, 130, 255), (24, 16, 4)
        )
        foreground_alpha = resize_image(self.is_person, width, height)[..., None]
        background = resize_image(tiles, width, height)
        return (
            foreground_alpha * self.photo.read(width, height) + (1 - foreground_alpha) * background
        ).astype(np.uint8)


def test_person_is_segmented_from_cluttered_background(
    data_directory, nathan, runtime_with_weights
):
    person, _ = nathan
    views = []
    for view in person.views.sample_evenly(3):
        labels = Image.open(
            data_directory / "captures/nathan/labels" / view.name.replace("jpg", "png")
        )
        views.append(replace(view, photo=ClutteredPhoto(view.photo, np.asarray(labels) > 0)))
    targets = build_targets(
        replace(person.views, views=tuple(views)), person.skeleton, 2048, runtime_with_weights
    )
    for view, target in zip(views, targets, strict=True):
        left, top = (
            round(view.camera.cx - target.camera.cx),
            round(view.camera.cy - target.camera.cy),
        )
        actual = np.zeros((768, 512), bool)
        actual[top:, left:][: target.camera.height, : target.camera.width] = target.alpha > 127
        assert compute_iou(actual, view.photo.is_person) > 0.97


def test_only_sparse_points_on_person_initialize_gaussians(nathan, runtime_with_weights):
    person, _ = nathan
    cameras = [view.camera.limit_resolution(256) for view in person.views.sample_evenly(9)]
    targets = render_targets(nathan[1], cameras)
    chest = person.skeleton.get_midpoint("SHOULDER") + np.array([0, 0.2, 0])
    sparse_points = np.array([chest, chest + np.array([0.5, 0, 0.3]), chest + 40])
    unseeded, _ = initialize_splat(targets, person.skeleton, np.empty((0, 3)), runtime_with_weights)
    seeded, _ = initialize_splat(targets, person.skeleton, sparse_points, runtime_with_weights)
    assert len(seeded) == len(unseeded) + 1
    assert np.allclose(seeded.positions[-1], chest)


def test_fit_is_cancellable_runs_in_inference_mode_and_is_cached(nathan, runtime_with_weights):
    person = replace(
        nathan[0], views=replace(nathan[0].views, views=tuple(nathan[0].views.sample_evenly(4)))
    )
    runtime_with_weights.cancel_at = "Fitting"
    with pytest.raises(CancelledError):
        fit_person(person, TINY_FIT, runtime_with_weights)
    assert not list(runtime_with_weights.cache_directory.glob("*/fit-*"))
    runtime_with_weights.cancel_at = None
    with torch.inference_mode():
        splat = fit_person(person, TINY_FIT, runtime_with_weights)
    assert 1000 < len(splat) <= TINY_FIT.max_gaussians
    assert splat.opacities.std() > 0.001  # all start equal
    assert runtime_with_weights.previews
    runtime_with_weights.stages.clear()
    assert torch.equal(
        fit_person(person, TINY_FIT, runtime_with_weights).positions, splat.positions
    )
    assert runtime_with_weights.stages == []


def test_densifier_prunes_low_opacity_and_splits_high_gradient_gaussians():
    initial_splat = create_random_splat(30, size=0.004)
    initial_splat.opacities[0] = 0.001
    gaussians = TrainableSplat(initial_splat)
    split_weights = torch.ones(30)
    split_weights[9] = 0
    densifier = Densifier(gaussians, split_weights)
    gradient_weights = torch.ones(30, 1)
    gradient_weights[7], gradient_weights[9] = 1000, 10_000
    (gaussians.to_splat().positions * gradient_weights).sum().backward()
    densifier.accumulate_gradients()
    gaussians.step(0)
    before = gaussians.export_splat()
    parents = densifier.prune_and_split(29, valid_mask=torch.arange(30) != 1)
    assert parents.tolist() == [*range(2, 30), 7]
    children = gaussians.export_splat().select(parents == 7)
    assert torch.allclose(children.positions.mean(0), before.positions[7])
    assert children.positions.diff(dim=0).norm() > before.scales[7].max()
    assert (children.scales.prod(1) < before.scales[7].prod()).all()
    gaussians.to_splat().positions.sum().backward()
    gaussians.step(0.5)
    assert (gaussians.export_splat().positions[0] < before.positions[2]).all()


def create_modified_capture(data, directory, transform_photo, mutate_document):
    source = data / "captures/nathan"
    document = json.loads((source / "transforms.json").read_text())
    document["frames"] = document["frames"][::3]
    (directory / "images").mkdir(parents=True)
    for frame in document["frames"]:
        transform_photo(Image.open(source / frame["file_path"])).save(
            directory / frame["file_path"]
        )
    mutate_document(document)
    (directory / "transforms.json").write_text(json.dumps(document))
    return read_capture(directory, ReadScope())


def test_waist_up_fit_is_trimmed_at_crop_without_floaters(
    data_directory, nathan, runtime_with_weights, tmp_path
):
    views = create_modified_capture(
        data_directory,
        tmp_path,
        lambda photo: photo.crop((0, 0, 512, 340)),
        lambda d: d.update(h=340),
    )
    person = locate_person(views, runtime_with_weights)
    points = fit_person(person, TINY_FIT, runtime_with_weights).positions.numpy()
    assert (person.skeleton.find_nearest_parts(points)[1] > 0.12).mean() < 0.002
    assert -0.25 < points[:, 1].max() - person.skeleton.get_midpoint("HIP")[1] < 0.1


def test_occluder_mask_is_ignored_in_loss_and_not_used_as_alpha(
    data_directory, nathan, runtime_with_weights, tmp_path
):
    mask = np.full((768, 512), 255, np.uint8)
    mask[:300] = 0
    Image.fromarray(mask).save(tmp_path / "mask.png")
    views = create_modified_capture(
        data_directory,
        tmp_path,
        lambda photo: photo,
        lambda d: d["frames"][0].update(mask_path="mask.png"),
    )
    person = nathan[0]
    views = replace(views, views=views.views[:1]).apply_transform(person.to_upright)
    (target,) = build_targets(views, person.skeleton, 256, runtime_with_weights)
    assert (
        target.alpha > 127
    ).sum() < 0.25 * target.uncropped_camera.width * target.uncropped_camera.height
    assert target.ignore_mask[:20].all() and not target.ignore_mask[-20:].any()
    splat = nathan[1]
    modified_target = replace(
        target, photo=np.where(target.ignore_mask[..., None], 0, target.photo)
    )
    assert modified_target.compare_render(splat).loss == target.compare_render(splat).loss


def test_fit_absorbs_exposure_drift_and_sway(nathan, runtime):
    person, splat = nathan
    cameras = [view.camera.limit_resolution(320) for view in person.views.sample_evenly(12)]
    # Opposite views share a sign, so the motion and the gain have no static component.
    signs, targets = np.tile([1, -1], 6), []
    for camera, sign in zip(cameras, signs, strict=True):
        lean = sign * 0.012 * splat.positions[:, 1:2] * torch.tensor(camera.rotation[0]).float()
        harmonics = (splat.base_colours[:, None] * 1.2**sign - 0.5) / CONSTANT_BASIS
        swayed = replace(splat, positions=splat.positions + lean, harmonics=harmonics)
        targets += render_targets(swayed, [camera])
    settings = FitSettings(steps=240, max_gaussians=len(splat))
    fitted = fit_splat(
        splat, np.zeros((len(splat), 3)), targets, person.skeleton, settings, runtime
    )

    def measure_error(camera, photo):
        image = render_splat(fitted, camera, background=(0.5, 0.5, 0.5)).image.numpy()
        return np.abs(image - photo / 255).mean()

    still_error, swayed_error = (
        np.mean([measure_error(target.camera, target.photo) for target in candidates])
        for candidates in (render_targets(splat, cameras), targets)
    )
    assert still_error < 0.35 * swayed_error


def test_blurred_view_has_a_low_weight(nathan):
    person, splat = nathan
    targets = render_targets(splat, [view.camera for view in person.views.sample_evenly(12)])
    targets[3] = replace(targets[3], photo=ndimage.uniform_filter1d(targets[3].photo, 9, axis=1))
    targets[5] = replace(targets[5], photo=targets[5].photo // 2)
    weights = compute_view_weights(targets)
    assert weights[3] < 0.4 and np.delete(weights, 3).min() > 0.8
