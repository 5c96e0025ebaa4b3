"""Key views and baking, on the mannequin with edits that have a known ground truth."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree
from support.memoization import memoize
from support.scenes import RecordingRuntime

from gsvton_core.drape.drape import drape_garment
from gsvton_core.edit.bake import bake_edited_views
from gsvton_core.edit.baked_labels import label_baked_gaussians
from gsvton_core.edit.change_detection import mark_unchanged_background
from gsvton_core.edit.edited_images import register_edited_key_views
from gsvton_core.edit.key_views import build_key_views
from gsvton_core.edit.parsed_mask import build_try_on_mask
from gsvton_core.errors import TryOnError
from gsvton_core.imaging.masks import compute_iou
from gsvton_core.models.lpips import Lpips
from gsvton_core.optimize.bake import bake_cloth
from gsvton_core.optimize.settings import BakeSettings
from gsvton_core.optimize.training_target import Target
from gsvton_core.render import render_image, render_splat
from gsvton_core.scene.camera import Camera
from gsvton_core.scene.harmonics import CONSTANT_BASIS
from gsvton_core.scene.orbit import build_orbit_cameras
from gsvton_core.scene.skeleton import BodyPart, Joint
from gsvton_core.scene.splat import Splat
from gsvton_core.scene.subject import CATEGORY_LABELS, Label
from gsvton_core.subject.label_preview import render_label_mask
from gsvton_core.subject.person_masks import PersonMask

GREY, RED = (0.5, 0.5, 0.5), (0.8, 0.1, 0.1)
FAST_SETTINGS = BakeSettings(steps=120, max_gaussians=50_000)


@pytest.fixture(scope="module", autouse=True)
def shared_lpips():
    """Build the perceptual loss's network once for all bakes."""
    with mock.patch("gsvton_core.edit.bake.Lpips", memoize(Lpips, 1, lambda _runtime: ())):
        yield


@pytest.fixture
def colour_key_masks(monkeypatch):
    """Replace SAM's person masks with the pixels that differ from the uniform background."""

    def compute_mask(view):
        camera, image = view.read_image(512)
        is_person = np.abs(image.astype(int) - image[0, 0]).max(-1) > 4
        return PersonMask(camera, np.where(is_person, 8.0, -8.0))

    monkeypatch.setattr(
        "gsvton_core.edit.bake.segment_person", lambda views, _: list(map(compute_mask, views))
    )


@pytest.fixture(scope="module")
def views(mannequin_subject):
    return build_key_views(mannequin_subject, "upper", 6, (256, 320), RecordingRuntime(None, []))


@pytest.fixture(scope="module")
def body_parts(mannequin_subject):
    return mannequin_subject.skeleton.find_nearest_parts(mannequin_subject.splat.positions.numpy())[
        0
    ]


def recolour_gaussians(splat, gaussian_mask, colours):
    harmonics = splat.harmonics.clone()
    harmonics[gaussian_mask, 0] = (
        torch.as_tensor(colours, dtype=torch.float32) - 0.5
    ) / CONSTANT_BASIS
    return replace(splat, harmonics=harmonics)


def render_key_views(splat, views):
    return np.stack([render_image(splat, camera, GREY) for camera in views.cameras])


def run_bake(subject, views, images, runtime, settings=FAST_SETTINGS):
    with torch.inference_mode():
        edited_images = register_edited_key_views(subject, views, images)
        return bake_edited_views(subject, edited_images, views.category, settings, runtime)


def run_repeatable_bake(subject, views, images, runtime, settings=FAST_SETTINGS):
    """Return a bake's cloth, and a function from setting overrides to the cloth of another.

    The function repeats only the optimisation, on the same targets and initial Gaussians.
    """
    with mock.patch("gsvton_core.edit.bake.bake_cloth", wraps=bake_cloth) as recorded_bake:
        cloth = run_bake(subject, views, images, runtime, settings).cloth

    @torch.inference_mode()
    def repeat_bake(**overrides):
        *inputs, _, _ = recorded_bake.call_args.args
        return bake_cloth(*inputs, replace(settings, **overrides), runtime)

    return cloth, repeat_bake


def render_novel_views(splat, subject):
    cameras = build_orbit_cameras(
        subject.sample_person_points(), [(22, 10), (160, -5), (300, 12)], 300, 450
    )
    return np.stack([render_image(splat, camera, GREY) for camera in cameras]) / 255


def compute_red_mask(images):
    return images[..., 0] > images[..., 1] + 0.4


def render_coverage(subject, gaussian_mask, camera):
    values = torch.from_numpy(gaussian_mask)[:, None]
    return render_splat(subject.splat, camera, values=values).image.numpy()[..., 0]


def test_key_views_start_frontal_and_cover_orbit_with_square_pixels(mannequin_subject, runtime):
    views = build_key_views(mannequin_subject, "upper", 4, (200, 320), runtime)
    yaws = [np.degrees(np.arctan2(c.position[0], -c.position[2])) % 360 for c in views.cameras]
    assert np.allclose(np.cos(np.radians(yaws)), [1, -1, 0, 0], atol=0.05)
    assert views.images.shape == (4, 320, 200, 3)
    assert all(abs(camera.fx / camera.fy - 1) < 0.005 for camera in views.cameras)
    assert (
        np.abs(views.images - render_key_views(mannequin_subject.splat, views).astype(int)).mean()
        < 1
    )
    assert len(build_key_views(mannequin_subject, "upper", 99, (64, 64), runtime).cameras) == len(
        mannequin_subject.views
    )


def test_rotated_photos_give_upright_key_views(mannequin_subject, views, runtime):
    def rotate_view(view):
        rotation_90, original = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]), view.camera
        intrinsics = (
            original.height,
            original.width,
            original.fy,
            original.fx,
            original.cy,
            original.cx,
        )
        camera = Camera(
            *intrinsics, rotation_90 @ original.rotation, rotation_90 @ original.translation
        )
        return replace(view, camera=camera, photo=replace(view.photo, camera=camera))

    rotated_subject = replace(
        mannequin_subject,
        views=replace(
            mannequin_subject.views, views=tuple(map(rotate_view, mannequin_subject.views))
        ),
    )
    (image,) = build_key_views(rotated_subject, "upper", 1, (256, 320), runtime).images
    assert np.abs(image.astype(int) - views.images[0]).mean() < 1


def test_dress_mask_covers_gap_between_legs(mannequin_subject, runtime):
    views = build_key_views(mannequin_subject, "dress", 1, (256, 320), runtime)
    x, y = views.cameras[0].project(np.array([[0, -0.3, 0.0]]))[0][0].astype(int)
    assert views.masks[0, y, x]


def test_masks_include_garment_arms_and_neck_and_exclude_face_and_hands(
    mannequin_subject, views, body_parts
):
    height = -mannequin_subject.splat.positions.numpy()[:, 1]
    included = (mannequin_subject.labels == Label.UPPER) | (
        (body_parts == BodyPart.FOREARM) & (height > 0.96)
    )
    neck = (mannequin_subject.labels == Label.SKIN) & (height > 1.45) & (height < 1.52)
    excluded = (height > 1.62) | (mannequin_subject.labels == Label.HANDS)
    for camera, mask in zip(views.cameras, views.masks, strict=True):
        assert (
            mask[render_coverage(mannequin_subject, included | neck, camera) > 0.9].mean() > 0.995
        )
        assert not mask[render_coverage(mannequin_subject, excluded, camera) > 0.5].any()
        assert mask.mean() < 0.45


def test_long_hair_is_excluded_from_mask(mannequin_subject, runtime):
    x, y, z = mannequin_subject.splat.positions.numpy().T
    hair_mask = (y < -1.72) | ((z > 0.02) & (np.abs(x) < 0.06) & (y < -1.3))
    labels = np.where(hair_mask, Label.HAIR, mannequin_subject.labels).astype(np.uint8)
    subject = replace(
        mannequin_subject,
        splat=recolour_gaussians(mannequin_subject.splat, hair_mask, (0.15, 0.1, 0.05)),
        labels=labels,
    )
    views = build_key_views(subject, "upper", 2, (256, 320), runtime)
    assert (
        views.masks[1][render_coverage(mannequin_subject, hair_mask, views.cameras[1]) > 0.9].mean()
        < 0.02
    )


def test_key_views_of_edited_subject_render_the_edit(mannequin_subject, garment, runtime):
    edited_subject = drape_garment(mannequin_subject, garment, runtime)
    views = build_key_views(edited_subject, "lower", 1, (128, 192), runtime)
    image = views.images[0].astype(int)
    is_teal = image[..., 1] > image[..., 0] + 60
    assert is_teal.mean() > 0.03
    assert views.masks[0][is_teal].mean() < 0.15
    assert views.masks[0][
        render_coverage(edited_subject, edited_subject.labels == Label.LOWER, views.cameras[0])
        > 0.9
    ].all()


def test_parsed_mask_excludes_face_hair_hands_and_trousers(mannequin_subject, views, body_parts):
    camera, height = views.cameras[0], -mannequin_subject.splat.positions.numpy()[:, 1]
    is_unlabelled = mannequin_subject.garment_labels == Label.OTHER
    is_arm = is_unlabelled & np.isin(
        body_parts, (BodyPart.UPPER_ARM, BodyPart.FOREARM, BodyPart.HAND)
    )
    classes = {
        "upper": mannequin_subject.labels == Label.UPPER,
        "lower": mannequin_subject.labels == Label.LOWER,
        "arms": is_arm,
        "face": is_unlabelled & ~is_arm & (height > 1.4) & (height < 1.72),
        "untouchable": height >= 1.72,
        **dict.fromkeys(("dress", "neck", "legs"), np.zeros_like(is_unlabelled)),
    }
    class_masks = {
        name: render_coverage(mannequin_subject, gaussian_mask, camera) > 0.5
        for name, gaussian_mask in classes.items()
    }
    mask = build_try_on_mask(
        class_masks, camera.project(mannequin_subject.skeleton.joints)[0], "upper"
    )
    for gaussian_mask in (
        classes["upper"],
        is_arm & (height > 0.96),
        classes["face"] & (height < 1.52),
    ):
        assert mask[render_coverage(mannequin_subject, gaussian_mask, camera) > 0.9].all()
    for gaussian_mask in height > 1.58, is_arm & (height < 0.89), classes["lower"]:
        assert not mask[render_coverage(mannequin_subject, gaussian_mask, camera) > 0.9].any()


def test_lpips_uses_trained_weights(runtime_with_weights, views):
    lpips, image = Lpips(runtime_with_weights), torch.from_numpy(views.images[0]) / 255
    blurred = torch.from_numpy(ndimage.gaussian_filter(image.numpy(), (4, 4, 0)))
    assert lpips(image, image) == 0
    # With random weights, the distance of every pair is below 0.07.
    assert lpips(image, torch.rand(image.shape)) > 0.6 > lpips(image, blurred) > 0.1


def test_bake_extends_short_sleeve_to_long_loose_sleeve(
    mannequin_subject, views, body_parts, runtime_with_weights
):
    points = mannequin_subject.splat.positions.numpy().copy()
    sleeve_mask = np.zeros(len(points), bool)
    for bone in mannequin_subject.skeleton.build_bones():
        if bone.part in (BodyPart.UPPER_ARM, BodyPart.FOREARM):
            axial_coord, distance = bone.project_points(points)
            bone_mask = (
                (body_parts == bone.part)
                & (distance < 0.06)
                & (mannequin_subject.garment_labels == Label.OTHER)
                & ~sleeve_mask
            )
            bone_mask &= -points[:, 1] > 0.96
            axis = bone.start + axial_coord[bone_mask, None] * (bone.end - bone.start)
            points[bone_mask] = axis + (points[bone_mask] - axis) * (
                0.05 / distance[bone_mask, None]
            )
            sleeve_mask |= bone_mask
    scales = (
        mannequin_subject.splat.scales * torch.from_numpy(1 + 0.6 * sleeve_mask).float()[:, None]
    )
    loose_splat = replace(
        mannequin_subject.splat, positions=torch.from_numpy(points), scales=scales
    )
    ground_truth = recolour_gaussians(
        loose_splat, sleeve_mask | (mannequin_subject.labels == Label.UPPER), RED
    )
    expected = compute_red_mask(render_novel_views(ground_truth, mannequin_subject))

    result = run_bake(
        mannequin_subject, views, render_key_views(ground_truth, views), runtime_with_weights
    )
    edited_subject = result.apply_to_subject(mannequin_subject)
    assert (
        compute_iou(
            compute_red_mask(render_novel_views(edited_subject.splat, mannequin_subject)), expected
        )
        > 0.94
    )
    assert result.replaced_mask[sleeve_mask].mean() > 0.97
    assert not result.replaced_mask[(body_parts == BodyPart.HAND) | (-points[:, 1] > 1.58)].any()
    for name, tensor in mannequin_subject.splat.get_tensors().items():
        unedited = tensor[~result.replaced_mask]
        assert torch.equal(edited_subject.splat.get_tensors()[name][: len(unedited)], unedited)

    result_without_growth = run_bake(
        mannequin_subject,
        views,
        render_key_views(ground_truth, views),
        runtime_with_weights,
        replace(FAST_SETTINGS, grow=False, steps=10),
    )
    assert np.array_equal(
        result_without_growth.replaced_mask, mannequin_subject.labels == Label.UPPER
    )


def test_bake_extends_hem_over_trousers(mannequin_subject, views, runtime_with_weights):
    angle, height = np.meshgrid(np.linspace(0, 2 * np.pi, 400), np.linspace(0.74, 0.97, 80))
    flare = 1 + 0.9 * (0.97 - height)
    normals = np.stack([np.cos(angle), 0 * angle, np.sin(angle)], -1).reshape(-1, 3)
    ring = np.stack([0.19 * flare * np.cos(angle), -height, 0.125 * flare * np.sin(angle)], -1)
    tunic = Splat.from_surfels(
        ring.reshape(-1, 3), normals, np.tile(RED, (len(normals), 1)), 0.003, 0.98
    )
    ground_truth = recolour_gaussians(
        mannequin_subject.splat, mannequin_subject.labels == Label.UPPER, RED
    ).concatenate(tunic)
    edited_subject = run_bake(
        mannequin_subject, views, render_key_views(ground_truth, views), runtime_with_weights
    ).apply_to_subject(mannequin_subject)
    actual, expected = (
        compute_red_mask(render_novel_views(splat, mannequin_subject))
        for splat in (edited_subject.splat, ground_truth)
    )
    assert compute_iou(actual, expected) > 0.92


def test_bake_ignores_changes_to_face_and_background(
    mannequin_subject, views, runtime_with_weights
):
    upper_mask, head_mask = (
        mannequin_subject.labels == Label.UPPER,
        mannequin_subject.splat.positions.numpy()[:, 1] < -1.58,
    )
    ground_truth = recolour_gaussians(mannequin_subject.splat, upper_mask, RED)
    images = render_key_views(recolour_gaussians(ground_truth, head_mask, (0.7, 0.75, 0.5)), views)
    images[(images == 128).all(-1)] = 120, 150, 170
    images[1, 120:170, 20:75] = 0, 0, 0
    result = run_bake(mannequin_subject, views, images, runtime_with_weights)
    points = mannequin_subject.splat.positions.numpy()
    assert KDTree(points[upper_mask]).query(points[result.replaced_mask])[0].max() < 0.05
    error = np.abs(
        render_novel_views(result.apply_to_subject(mannequin_subject).splat, mannequin_subject)
        - render_novel_views(ground_truth, mannequin_subject)
    )
    assert (error.max(-1) > 0.15).mean() < 0.003


@pytest.mark.usefixtures("colour_key_masks")
def test_lpips_loss_affects_bake_in_patch_and_full_modes(
    mannequin_subject, runtime_with_weights, monkeypatch
):
    views = build_key_views(mannequin_subject, "upper", 2, (128, 160), runtime_with_weights)
    images = render_key_views(
        recolour_gaussians(mannequin_subject.splat, mannequin_subject.labels == Label.UPPER, RED),
        views,
    )
    settings = BakeSettings(steps=6, max_gaussians=5000, grow=False)
    cloth, repeat_bake = run_repeatable_bake(
        mannequin_subject, views, images, runtime_with_weights, settings
    )
    patch_result, full_result = cloth.harmonics, repeat_bake(full_lpips=True).harmonics
    assert torch.equal(patch_result, repeat_bake().harmonics)
    monkeypatch.setattr("gsvton_core.optimize.bake.LPIPS_WEIGHT", 0.0)
    no_lpips_result = repeat_bake().harmonics
    assert torch.equal(no_lpips_result, repeat_bake(full_lpips=True).harmonics)
    assert not torch.equal(patch_result, no_lpips_result)
    assert not torch.equal(full_result, patch_result)
    assert not torch.equal(full_result, no_lpips_result)


@pytest.mark.parametrize("category", ["lower", "dress"])
@pytest.mark.usefixtures("colour_key_masks")
def test_lower_and_dress_bakes_replace_garments_and_preserve_labels(
    mannequin_subject, runtime_with_weights, category
):
    views = build_key_views(mannequin_subject, category, 4, (192, 320), runtime_with_weights)
    old_garment_mask = np.isin(mannequin_subject.labels, CATEGORY_LABELS[category])
    ground_truth = recolour_gaussians(mannequin_subject.splat, old_garment_mask, RED)
    result = run_bake(
        mannequin_subject,
        views,
        render_key_views(ground_truth, views),
        runtime_with_weights,
        replace(FAST_SETTINGS, steps=40),
    )
    edited_subject = result.apply_to_subject(mannequin_subject)
    assert result.replaced_mask[old_garment_mask].all()
    assert (
        compute_iou(
            *(
                compute_red_mask(render_novel_views(s, mannequin_subject))
                for s in (edited_subject.splat, ground_truth)
            )
        )
        > 0.9
    )
    for label in Label.UPPER, Label.LOWER:
        actual, expected = (
            render_label_mask(s, label, views.cameras[0])
            for s in (edited_subject, mannequin_subject)
        )
        assert compute_iou(actual > 0.5, expected > 0.5) > 0.85


def test_unchanged_background_is_excluded_from_target_alpha(mannequin_subject, views):
    camera, photo = views.cameras[0], views.images[0]
    opaque_alpha = np.full(photo.shape[:2], 255, np.uint8)
    edited = photo.copy()
    edited[150:170, :20] = 255, 0, 0
    opaque_target = Target(camera, edited, photo * 0, opaque_alpha, opaque_alpha == 0, camera)
    alpha = mark_unchanged_background(
        opaque_target, mannequin_subject.splat, mannequin_subject.views
    ).alpha
    assert alpha[150:170, :20].all()
    assert (
        compute_iou(
            alpha[:, 22:] > 0,
            render_splat(mannequin_subject.splat, camera).alpha.numpy()[:, 22:] > 0.1,
        )
        > 0.99
    )


@pytest.mark.usefixtures("colour_key_masks")
def test_target_alignment_reduces_blur_from_inconsistent_views(
    mannequin_subject, runtime_with_weights, monkeypatch
):
    views = build_key_views(mannequin_subject, "upper", 12, (256, 320), runtime_with_weights)
    upper_mask = mannequin_subject.labels == Label.UPPER
    x, y, _ = mannequin_subject.splat.positions.numpy()[upper_mask].T
    checkerboard = np.where(
        (np.sin(110 * x) * np.sin(110 * y) > 0)[:, None], RED, (0.95, 0.95, 0.9)
    )
    rng, images = (
        np.random.default_rng(0),
        render_key_views(
            recolour_gaussians(mannequin_subject.splat, upper_mask, checkerboard), views
        ),
    )
    for image in images:
        shifted = np.roll(image, rng.integers(-2, 3, 2), (0, 1)) * rng.normal(1, 0.02, 3)
        image[:] = shifted.clip(0, 255)

    def compute_blurred_fraction(cloth):
        green = render_novel_views(cloth, mannequin_subject)[..., 1]
        is_blurred = (green > 0.25) & (green < 0.8) & (np.abs(green - 0.5) > 0.01)
        return is_blurred.sum() / (np.abs(green - 0.5) > 0.01).sum()

    aligned, repeat_bake = run_repeatable_bake(
        mannequin_subject, views, images, runtime_with_weights
    )
    monkeypatch.setattr("gsvton_core.optimize.bake.align_targets", lambda targets, *_: targets)
    assert compute_blurred_fraction(aligned) < 0.9 * compute_blurred_fraction(repeat_bake())


@pytest.mark.parametrize("resize_mode", ["stretched", "cropped", "padded"])
@pytest.mark.slow
def test_resized_edited_image_is_registered_to_its_camera(mannequin_subject, views, resize_mode):
    def resize_to_square(image):
        square_by_mode = {
            "stretched": image,
            "cropped": image[32:288],
            "padded": np.pad(image, ((0, 0), (32, 32), (0, 0))),
        }
        return np.asarray(Image.fromarray(square_by_mode[resize_mode]).resize((500, 500)))

    edited_views = register_edited_key_views(
        mannequin_subject, views, np.stack(list(map(resize_to_square, views.images)))
    )
    for view, camera in zip(edited_views, views.cameras, strict=True):
        nose = camera.project(mannequin_subject.skeleton.joints[[Joint.NOSE]])[0][0]
        expected = {
            "stretched": nose / (256, 320),
            "cropped": (nose - (0, 32)) / 256,
            "padded": (nose + np.array([32, 0])) / 320,
        }
        actual = view.camera.project(mannequin_subject.skeleton.joints[[Joint.NOSE]])[0][0]
        assert np.allclose(actual, 500 * expected[resize_mode], atol=1)


def test_mismatched_edited_images_are_rejected(mannequin_subject, views):
    with pytest.raises(TryOnError, match="5 edited images for 6 key views"):
        register_edited_key_views(mannequin_subject, views, views.images[:5])
    with pytest.raises(TryOnError, match="do not show the person where"):
        register_edited_key_views(mannequin_subject, views, views.images[:, ::-1].copy())


def test_bake_labels_uncovered_skin_as_skin(mannequin_subject, body_parts):
    top_mask = mannequin_subject.labels == Label.UPPER
    top = mannequin_subject.splat.select(top_mask)
    skin_colour = mannequin_subject.splat.base_colours[
        mannequin_subject.labels == Label.HANDS
    ].mean(0)
    is_arm = body_parts[top_mask] == BodyPart.UPPER_ARM
    labels = label_baked_gaussians(
        recolour_gaussians(top, is_arm, skin_colour), mannequin_subject, "upper"
    )
    assert (labels[is_arm] == Label.SKIN).mean() > 0.9 and (
        labels[~is_arm] == Label.UPPER
    ).mean() > 0.97
    beige_top = recolour_gaussians(top, np.ones(len(top), bool), skin_colour)
    assert (label_baked_gaussians(beige_top, mannequin_subject, "upper") == Label.UPPER).all()
