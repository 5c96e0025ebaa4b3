"""The default accessory pipeline: wrist localization, texture extraction, warping, compositing."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from support.marked_watch import (
    BLUE,
    RED,
    STRAP,
    compute_angle_degrees,
    draw_marked_watch,
    find_colour_coords,
    measure_dial,
)

from gsvton_core.accessory.accessory_texture import extract_accessory_texture
from gsvton_core.accessory.compositing import composite_accessory
from gsvton_core.accessory.worn_rendering import warp_accessory
from gsvton_core.anchors.limb_contour import LimbContour
from gsvton_core.anchors.limb_seeds import create_seed_from_hand
from gsvton_core.anchors.settings import CompositeSettings, Placement
from gsvton_core.anchors.wrist_localization import (
    LocalizationHints,
    locate_wrist,
    locate_wrist_by_contour,
)
from gsvton_core.errors import TryOnError
from gsvton_core.imaging.masks import compute_iou
from gsvton_core.imaging.oriented_crop import build_rotation_2d
from gsvton_core.imaging.resample import make_pixel_grid
from gsvton_core.io.media.image_file import read_image
from gsvton_core.pipeline.accessory import AccessoryConfig, render_accessory_patch
from gsvton_core.sample.watches import draw_watch_photo
from gsvton_core.sample.wrists import build_worn_scene, draw_bare_arm


def measure_wrist(photo, ground_truth, runtime, hints=None, **placement):
    return locate_wrist_by_contour(
        photo,
        create_seed_from_hand(ground_truth.hand, []),
        Placement(**placement),
        hints or LocalizationHints(),
        runtime,
    )


@pytest.fixture(scope="module")
def load_wrist_photo(data_directory):
    return lambda name: read_image(next((data_directory / "wrists").glob(f"{name}.*")))[..., :3]


def draw_cluttered_background():
    cells = np.random.default_rng(0).integers(150, 255, (30, 30, 3), np.uint8)
    return Image.fromarray(cells).resize((900, 900), Image.Resampling.NEAREST)


@pytest.mark.parametrize("angle", [0, 35, -50, 90, -90])
@pytest.mark.parametrize("background_name", [None, "white", "black", "clutter"])
@pytest.mark.slow
def test_product_is_rectified_for_any_rotation_and_background(angle, background_name):
    background = (
        draw_cluttered_background()
        if background_name == "clutter"
        else background_name and Image.new("RGB", (9, 9), background_name)
    )
    texture = extract_accessory_texture(draw_marked_watch(angle, background), "watch", "watch")
    centre, diameters, twelve_direction, three_direction = measure_dial(texture.image)
    assert np.abs(centre - np.array(texture.image.shape[1::-1]) / 2).max() < 2.5
    assert (
        compute_angle_degrees(twelve_direction, (0, -1)) < 4
        and compute_angle_degrees(three_direction, (1, 0)) < 4
    )
    assert 2 * texture.half_width / diameters.mean() == pytest.approx(130 / 110, rel=0.05)
    assert min(texture.band_lengths) > 2.2 * texture.half_width


def test_foreshortened_dial_is_rectified_to_a_circle():
    _, diameters, _, _ = measure_dial(
        extract_accessory_texture(draw_marked_watch(40, y_scale=0.75), "watch", "watch").image
    )
    assert diameters.min() / diameters.max() > 0.96


def test_product_mask_is_accepted_in_either_polarity():
    photo, alpha = (
        draw_marked_watch(background=Image.new("RGB", (9, 9), STRAP)),
        draw_marked_watch()[..., 3] / 255,
    )
    for mask in alpha, 1 - alpha:
        assert min(extract_accessory_texture(photo, "watch", "watch", mask).band_lengths) > 250


def test_bracelet_loop_is_unrolled_and_centred_on_its_charm():
    image = Image.new("RGB", (700, 600), "white")
    painter = ImageDraw.Draw(image)
    painter.ellipse((100, 110, 600, 490), outline=(190, 150, 40), width=22)
    painter.ellipse((545, 255, 635, 345), RED)
    texture = extract_accessory_texture(np.asarray(image), "loop", "bracelet")
    assert texture.is_flat and sum(texture.band_lengths) > 1150
    assert (texture.image[..., 3] > 0.5).any(1).mean() > 0.99
    assert (
        np.abs(
            find_colour_coords(texture.image, RED).mean(0)
            - np.array(texture.image.shape[1::-1]) / 2
        ).max()
        < 15
    )


@pytest.mark.parametrize("seed", range(6))
def test_warp_preserves_dial_shape_and_scale_and_clips_strap_to_limb(seed):
    _, wrist = draw_bare_arm(seed)
    warped = warp_accessory(
        extract_accessory_texture(draw_marked_watch(), "watch", "watch"), wrist, 36
    ).to_full_image(wrist.shape)
    centre, diameters, twelve_direction, three_direction = measure_dial(warped)
    assert np.linalg.norm(centre - wrist.centre) < 1.5
    assert diameters == pytest.approx(36 * 110 / 130 * wrist.width / 60, rel=0.05)
    assert (
        compute_angle_degrees(
            three_direction, wrist.direction * (1 if wrist.side == "left" else -1)
        )
        < 4
    )
    assert compute_angle_degrees(twelve_direction, (three_direction[1], -three_direction[0])) < 4, (
        "mirrored or skewed"
    )
    lateral_coord = wrist.limb.to_limb_coords(make_pixel_grid(wrist.shape)[warped[..., 3] > 0.5])[1]
    assert (lateral_coord.min(), lateral_coord.max()) == pytest.approx((-1.03, 1.03), abs=0.04)


def test_synthetic_forearms_are_measured_within_tolerance(runtime):
    errors = []
    for seed in range(100, 116):
        photo, ground_truth = draw_bare_arm(seed)
        wrist = measure_wrist(photo, ground_truth, runtime)
        assert wrist.old_accessory_mask is None and wrist.sleeve_mask is None
        axial_coord, lateral_coord = ground_truth.limb.to_limb_coords(wrist.centre)
        width_ratio = wrist.width / ground_truth.limb.interpolate_width(axial_coord)
        errors.append(
            (
                abs(lateral_coord) / 2,
                abs(width_ratio - 1),
                compute_angle_degrees(wrist.direction, ground_truth.direction),
            )
        )
    assert (np.max(errors, axis=0) < (0.05, 0.08, 10)).all()


def test_arm_mask_localizes_wrist_without_colour_contrast(runtime):
    photo, ground_truth = draw_bare_arm(3)
    lateral_coord = ground_truth.limb.to_limb_coords(make_pixel_grid(ground_truth.shape))[1]
    wrist = measure_wrist(
        np.full_like(photo, 150),
        ground_truth,
        runtime,
        LocalizationHints(np.abs(lateral_coord) < 1),
    )
    assert compute_angle_degrees(wrist.direction, ground_truth.direction) < 3
    assert wrist.width == pytest.approx(ground_truth.width, rel=0.05)


@pytest.mark.parametrize("seed", [1, 2, 3, 6])
def test_old_watch_is_inpainted(runtime, seed):
    scene = build_worn_scene(seed)
    wrist = measure_wrist(scene.worn_image, scene.wrist, runtime)
    assert np.linalg.norm(wrist.centre - scene.wrist.centre) < 0.1 * wrist.width
    tiny_watch = warp_accessory(scene.texture, wrist, 2)
    old_watch_mask = (
        scene.watch_alpha.to_full_image(wrist.shape) > 0.5
    ) & ~ndimage.binary_dilation(tiny_watch.to_full_image(wrist.shape)[..., 3] > 0, iterations=4)

    def compute_error(**settings):
        result = composite_accessory(
            scene.worn_image, wrist, tiny_watch, CompositeSettings(**settings)
        ).paste_onto(scene.worn_image)
        return np.abs(result[old_watch_mask] - scene.bare_image[old_watch_mask].astype(int)).mean()

    assert compute_error() < 12 and compute_error() < 0.25 * compute_error(remove_old=False)


def draw_sleeved_arm(cuff_offset):
    photo, ground_truth = draw_bare_arm(2)
    axial_coord, lateral_coord = ground_truth.limb.to_limb_coords(
        make_pixel_grid(ground_truth.shape)
    )
    sleeve_mask = (axial_coord > cuff_offset * ground_truth.width) & (np.abs(lateral_coord) < 1.05)
    return (
        np.where(sleeve_mask[..., None], np.uint8([30, 40, 90]), photo),
        ground_truth,
        sleeve_mask,
    )


def test_cuff_occludes_watch(runtime):
    photo, ground_truth, sleeve_mask = draw_sleeved_arm(-0.15)
    wrist = measure_wrist(photo, ground_truth, runtime)
    texture = extract_accessory_texture(draw_watch_photo(0), "watch", "watch")
    assert (
        wrist.old_accessory_mask is None
        and ground_truth.limb.to_limb_coords(wrist.centre)[0] < -0.3 * ground_truth.width
    )
    changed_mask = (
        render_accessory_patch(photo, wrist, texture, AccessoryConfig(50), runtime).paste_onto(
            photo
        )
        != photo
    ).any(-1)
    assert changed_mask.sum() > 0.4 * ground_truth.width**2
    assert not changed_mask[ndimage.binary_erosion(sleeve_mask, iterations=3)].any()


def test_lighting_depends_on_background_and_not_on_skin_tone():
    _, wrist = draw_bare_arm(1)
    arm_mask = np.abs(wrist.limb.to_limb_coords(make_pixel_grid(wrist.shape))[1]) < 1
    warped = warp_accessory(extract_accessory_texture(draw_marked_watch(), "watch", "watch"), wrist)
    x, y = wrist.centre.astype(int)

    def render_dial_blue(skin, background, **settings):
        photo = np.where(arm_mask[..., None], np.uint8(skin), np.uint8(background))
        return int(
            composite_accessory(photo, wrist, warped, CompositeSettings(**settings)).paste_onto(
                photo
            )[y, x, 2]
        )

    light_skin_blue, dark_skin_blue = (
        render_dial_blue((235, 195, 170), 250),
        render_dial_blue((70, 45, 35), 250),
    )
    assert abs(light_skin_blue - dark_skin_blue) <= 4 and abs(light_skin_blue - BLUE[2]) < 10
    assert render_dial_blue((70, 45, 35), 70) < 0.8 * dark_skin_blue
    assert render_dial_blue((70, 45, 35), 70, light=0) == BLUE[2]


def test_shadow_is_confined_to_arm():
    photo, wrist = draw_bare_arm(1)
    warped = warp_accessory(extract_accessory_texture(draw_marked_watch(), "watch", "watch"), wrist)
    darkening = photo.sum(-1, int) - composite_accessory(
        photo, wrist, warped, CompositeSettings()
    ).paste_onto(photo).sum(-1, int)
    darkening[warped.to_full_image(wrist.shape)[..., 3] > 0] = 0
    lateral_coord = np.abs(wrist.limb.to_limb_coords(make_pixel_grid(wrist.shape))[1])
    assert (darkening > 30).sum() > wrist.width and darkening.min() == 0
    assert not darkening[lateral_coord > 1.06].any()


def test_measured_rule_outperforms_paper_rule_on_labelled_wrists(
    data_directory, load_wrist_photo, runtime_with_weights
):
    errors = {"measured": [], "paper": []}
    for name, band in json.loads((data_directory / "wrists/bands.json").read_text()).items():
        width = np.linalg.norm(band_vector := np.subtract(*band))
        for rule, rule_errors in errors.items():
            wrist = locate_wrist(
                load_wrist_photo(name[:-4]), name, Placement(rule=rule), runtime_with_weights
            )
            angle = abs(90 - compute_angle_degrees(wrist.direction, band_vector / width))
            rule_errors.append((np.linalg.norm(wrist.centre - np.mean(band, 0)) / width, angle))
    measured_errors, paper_errors = (np.array(rule_errors) for rule_errors in errors.values())
    assert measured_errors[:, 0].max() < 0.25 and np.median(measured_errors[:, 1]) < 10
    assert (np.median(paper_errors, axis=0) > (0.4, 18)).all()


def test_hand_side_and_old_accessory_are_detected_in_real_photos(
    load_wrist_photo, runtime_with_weights
):
    for name, side, visible_side, has_accessory in (
        ("back_bare_desk", "left", "back", False),
        ("back_bare_keyboard", "right", "back", False),
        ("palm_open_with_forearm", "left", "palm", False),
        ("back_wearing_smartwatch", "left", "back", True),
        ("back_wearing_thread_bracelet", "right", "back", True),
    ):
        wrist = locate_wrist(load_wrist_photo(name), name, Placement(), runtime_with_weights)
        assert (wrist.side, wrist.visible_hand_side, wrist.old_accessory_mask is not None) == (
            side,
            visible_side,
            has_accessory,
        ), name


def test_small_hands_are_selected_by_side_and_number(load_wrist_photo, runtime_with_weights):
    photo = load_wrist_photo("full_body_seated_outdoors")
    left, right, second = (
        locate_wrist(photo, "photo", placement, runtime_with_weights)
        for placement in (Placement(hand="left"), Placement(hand="right"), Placement(number=2))
    )
    assert right.centre[0] < 300 and left.centre[0] > 550 and left.direction[1] > 0.8
    assert min(np.linalg.norm(second.centre - other.centre) for other in (left, right)) == 0
    with pytest.raises(TryOnError, match="no left hand number 2"):
        locate_wrist(photo, "photo", Placement(hand="left", number=2), runtime_with_weights)


def test_ring_is_placed_on_selected_finger(load_wrist_photo, runtime_with_weights):
    photo = load_wrist_photo("back_white_background_wrist_cropped")
    centres = []
    for finger in "index", "middle", "ring", "little":
        wrist = locate_wrist(photo, "photo", Placement("ring", finger=finger), runtime_with_weights)
        centres.append(wrist.centre[0])
        for lateral_coord, is_white in (-0.8, False), (0.8, False), (-1.2, True), (1.2, True):
            x, y = wrist.limb.to_pixel_coords(-0.3 * wrist.width, lateral_coord).astype(int)
            assert (photo[y, x].min() > 240) == is_white, (finger, lateral_coord)
    assert centres == sorted(centres)
    with pytest.raises(TryOnError, match="bent out of sight"):
        locate_wrist(
            load_wrist_photo("thumb_up_teal_background"),
            "photo",
            Placement("ring"),
            runtime_with_weights,
        )


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("palm_open_12mp_wrist_at_edge", "watch"),
        ("back_wearing_metal_watch", "bracelet"),
        ("back_bare_on_lap", "ring"),
    ],
)
def test_only_pixels_inside_feathered_mask_change(
    data_directory, load_wrist_photo, runtime_with_weights, name, kind
):
    photo, product_path = (
        load_wrist_photo(name),
        sorted((data_directory / "accessories").glob(f"{kind}*"))[-1],
    )
    wrist = locate_wrist(photo, name, Placement(kind), runtime_with_weights)
    patch = render_accessory_patch(
        photo,
        wrist,
        extract_accessory_texture(read_image(product_path), "item", kind),
        AccessoryConfig(),
        runtime_with_weights,
    )
    result, mask = patch.paste_onto(photo), patch.to_full_image(photo.shape)[..., 3] > 0
    assert result.shape == photo.shape and np.array_equal(result[~mask], photo[~mask])
    assert (result[mask] != photo[mask]).any(-1).mean() > 0.7
    assert 0.1 < mask.sum() / wrist.width**2 < 2.5


def test_manual_points_replace_hand_detection(load_wrist_photo, runtime_with_weights):
    photo = load_wrist_photo("closeup_wearing_watch_suit_no_fingers")
    with pytest.raises(TryOnError, match=r"No hand was found in close\.png.*two points"):
        locate_wrist(photo, "close.png", Placement(), runtime_with_weights)
    for points in "440,195 315,535", "[[315, 535], [440, 195]]", "440 195; 315 535; 20 200":
        wrist = locate_wrist(photo, "close.png", Placement(points=points), runtime_with_weights)
        assert wrist.centre == pytest.approx((377.5, 365)) and wrist.direction[0] < -0.9
        assert wrist.old_accessory_mask is not None
    for points, expected_message in (
        ("1,2,3", "3 numbers"),
        ("5,5 6,6", "do not span"),
        ("900,5 999,6", "do not span"),
    ):
        with pytest.raises(TryOnError, match=expected_message):
            locate_wrist(photo, "close.png", Placement(points=points), runtime_with_weights)


def test_paper_rule_disc_is_intersected_with_arm_mask(load_wrist_photo, runtime_with_weights):
    photo, paper_placement = (
        load_wrist_photo("back_bare_small_long_forearm"),
        Placement(rule="paper"),
    )
    unclipped = locate_wrist(photo, "photo", paper_placement, runtime_with_weights)
    wrist_point, knuckle_midpoint = (
        unclipped.hand.pixel_coords[0],
        unclipped.hand.pixel_coords[[9, 13]].mean(0),
    )
    disc = np.linalg.norm(
        make_pixel_grid(unclipped.shape) - (2 * wrist_point - knuckle_midpoint), axis=-1
    ) < np.linalg.norm(wrist_point - knuckle_midpoint)
    assert compute_iou(unclipped.mask.to_full_image(unclipped.shape) > 0, disc) > 0.999

    limb = locate_wrist(photo, "photo", Placement(), runtime_with_weights).limb
    arm_mask = np.abs(limb.to_limb_coords(make_pixel_grid(unclipped.shape))[1]) < 1
    clipped = locate_wrist(
        photo, "photo", paper_placement, runtime_with_weights, LocalizationHints(use_sam=True)
    )
    assert compute_iou(clipped.mask.to_full_image(unclipped.shape) > 0, disc & arm_mask) > 0.8
    with pytest.raises(TryOnError, match="off its arm mask"):
        locate_wrist(
            photo,
            "photo",
            paper_placement,
            runtime_with_weights,
            LocalizationHints(np.zeros(unclipped.shape, bool)),
        )


@pytest.mark.parametrize("rule", ["paper", "measured"])
def test_arm_mask_gap_replaces_hand_detection(runtime_with_weights, rule):
    axis = np.array([0.6, 0.8])
    limb = LimbContour.from_constant_width(np.array([210.0, 190.0]), axis, 80)
    axial_coord, lateral_coord = limb.to_limb_coords(make_pixel_grid((400, 440)))
    arm_mask = (
        (np.abs(lateral_coord) < 1)
        & (np.abs(axial_coord) > 25)
        & (axial_coord > -130)
        & (axial_coord < 150)
    )
    photo = np.where(arm_mask[..., None], np.uint8([200, 150, 120]), np.uint8(90))
    wrist = locate_wrist(
        photo, "photo", Placement(rule=rule), runtime_with_weights, LocalizationHints(arm_mask)
    )
    assert np.linalg.norm(wrist.centre - limb.origin) < 10
    assert compute_angle_degrees(wrist.direction, -axis) < 4

    distant_strips = (
        np.abs(np.abs((make_pixel_grid((400, 440)) - 200) @ build_rotation_2d(axis)[0]) - 150) < 12
    )
    with pytest.raises(TryOnError, match="No hand"):
        locate_wrist(
            photo,
            "photo",
            Placement(rule=rule),
            runtime_with_weights,
            LocalizationHints(distant_strips & (np.abs(axial_coord) < 40)),
        )


def test_body_pose_localizes_wrist_when_hand_is_occluded(data_directory, runtime_with_weights):
    photo = read_image(sorted((data_directory / "captures/nathan/images").iterdir())[0])[
        ..., :3
    ].copy()
    unoccluded = locate_wrist(photo, "photo", Placement(hand="right"), runtime_with_weights)
    x, y = (unoccluded.centre + 2.4 * unoccluded.width * unoccluded.direction).astype(int).tolist()
    cv2.circle(photo, (x, y), round(1.5 * unoccluded.width), (200, 130, 105), -1)
    wrist = locate_wrist(photo, "photo", Placement(hand="right"), runtime_with_weights)
    assert (
        wrist.hand is None and np.linalg.norm(wrist.centre - unoccluded.centre) < unoccluded.width
    )


@pytest.mark.parametrize(
    "blank_image", [np.full((300, 300, 3), 255, np.uint8), np.zeros((300, 300, 4), np.uint8)]
)
def test_blank_product_photo_error_names_the_file(blank_image):
    with pytest.raises(TryOnError, match=r"No ring was found in blank\.png"):
        extract_accessory_texture(blank_image, "blank.png", "ring")


def test_wrist_outside_image_is_rejected(runtime):
    photo, wrist = draw_bare_arm(0)
    outside_wrist = replace(wrist, limb=replace(wrist.limb, origin=np.array([-300.0, -300.0])))
    with pytest.raises(TryOnError, match="off the photo"):
        render_accessory_patch(
            photo,
            outside_wrist,
            extract_accessory_texture(draw_marked_watch(), "watch", "watch"),
            AccessoryConfig(),
            runtime,
        )
