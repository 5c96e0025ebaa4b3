"""The cross-view check of person masks, their refinement, and the verdict on a capture."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from gsvton_core.errors import TryOnError
from gsvton_core.imaging.masks import compute_iou
from gsvton_core.imaging.matting import estimate_matte, refine_log_odds
from gsvton_core.imaging.resample import make_pixel_grid, to_uint8
from gsvton_core.render import render_splat
from gsvton_core.scene.camera import Camera
from gsvton_core.scene.splat import Splat
from gsvton_core.subject.background_reprojection import BackgroundReference, match_background
from gsvton_core.subject.capture_checks import check_photos, find_consistent_views
from gsvton_core.subject.limb_gaps import find_limb_gaps
from gsvton_core.subject.mask_consensus import MaskEstimate, compute_consensus
from gsvton_core.subject.person_masks import apply_consensus, pack_masks, unpack_masks
from gsvton_core.subject.view_embedding import CROP_MARGIN

BAG_CENTRE = np.array([0.42, -0.9, 0.0])


@pytest.fixture(scope="module")
def views(mannequin_subject):
    return mannequin_subject.views.sample_evenly(16)


@pytest.fixture(scope="module")
def cameras(mannequin_subject, views):
    joints = mannequin_subject.skeleton.joints
    return [
        view.camera.crop(*view.camera.compute_bounding_box(joints, CROP_MARGIN)).limit_resolution(
            150
        )
        for view in views
    ]


def render_mask(splat, camera):
    return render_splat(splat, camera).alpha.numpy() > 0.5


def draw_ball(camera, centre, radius):
    pixel_coords, depth = camera.project(centre[None])
    distances = np.linalg.norm(
        make_pixel_grid((camera.height, camera.width)) - pixel_coords, axis=-1
    )
    return distances < radius * camera.fx / depth


def check_masks(masks, cameras, skeleton, runtime):
    estimates = [
        MaskEstimate(camera, np.where(mask, 6.0, -6.0), mask)
        for camera, mask in zip(cameras, masks, strict=True)
    ]
    return list(map(apply_consensus, estimates, compute_consensus(estimates, skeleton, runtime)))


def test_other_views_remove_a_wall_patch_and_restore_an_omitted_object(
    mannequin_subject, views, cameras, runtime
):
    people = [render_mask(mannequin_subject.splat, camera) for camera in cameras]
    bags = [draw_ball(camera, BAG_CENTRE, 0.1) for camera in cameras]
    masks = [
        person | (bag & bool(index % 3))
        for index, (person, bag) in enumerate(zip(people, bags, strict=True))
    ]
    wall_patch = draw_ball(cameras[1], np.array([-0.35, -1.6, 0]), 0.1)
    masks[1] |= wall_patch
    checked = check_masks(masks, cameras, mannequin_subject.skeleton, runtime)
    checked = unpack_masks(pack_masks(checked), views)
    assert (checked[1].resample(cameras[1])[wall_patch] < 0).all()
    assert (checked[0].log_odds[bags[0] & ~people[0]] >= 0).mean() > 0.8
    assert compute_iou(checked[4].log_odds > 0, masks[4]) > 0.97
    assert all(find_consistent_views("it", checked))


def test_person_who_moves_is_refused(mannequin_subject, cameras, runtime):
    splat, rng = mannequin_subject.splat, np.random.default_rng(0)
    masks = [
        render_mask(
            replace(splat, positions=splat.positions + splat.positions.new_tensor(step)), camera
        )
        for camera, step in zip(cameras, rng.normal(0, (0.07, 0, 0.07), (16, 3)), strict=True)
    ]
    checked = check_masks(masks, cameras, mannequin_subject.skeleton, runtime)
    with pytest.raises(TryOnError, match=r"The person in it moved: in \d+ of 16 photos"):
        find_consistent_views("it", checked)


class GradedPhoto:
    def __init__(self, photo, gain, offset):
        self.photo, self.gain, self.offset = photo, gain, offset

    def read(self, width, height):
        return to_uint8(self.photo.read(width, height) / 255 * self.gain + self.offset)


@pytest.mark.parametrize(
    ("longest_side", "gain", "offset", "expected_message"),
    [(100, 1, 0, "too small"), (400, 0.07, 0, "too dark"), (400, 1, 0.8, "overexposed")],
)
def test_unusable_photos_are_refused_with_the_cause(
    mannequin_subject, views, longest_side, gain, offset, expected_message
):
    check_photos("it", views[:2], mannequin_subject.skeleton)
    degraded_views = [
        replace(
            view,
            camera=view.camera.limit_resolution(longest_side),
            photo=GradedPhoto(view.photo, gain, offset),
        )
        for view in views[:2]
    ]
    with pytest.raises(TryOnError, match=expected_message):
        check_photos("it", degraded_views, mannequin_subject.skeleton)


def test_refinement_opens_a_gap_and_gives_soft_edges():
    true_alpha = np.zeros((120, 120), np.float32)
    true_alpha[20:100, 20:100], true_alpha[70:100, 58:64], true_alpha[20:100, 100] = 1, 0, 0.5
    noise = np.random.default_rng(0).normal(0, 0.01, (120, 120, 3))
    colours = np.array([0.7, 0.7, 0.65]) + true_alpha[..., None] * (-0.4, -0.5, -0.3) + noise
    image = colours.astype(np.float32)
    coarse_log_odds = 12 * ndimage.gaussian_filter(true_alpha, 6) - 5
    assert (coarse_log_odds[78:90, 58:64] > 0).all()
    matte = estimate_matte(image, refine_log_odds(image, coarse_log_odds, 4) > 0)
    assert matte.alpha[78:90, 59:63].max() < 0.1 and matte.alpha[30:90, 22:56].min() > 0.9
    assert matte.alpha[30:90, 100].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("gap_gain", "is_valley", "wall_noise", "is_gap_expected"),
    [(0.8, True, 0, True), (0.4, True, 0, False), (0.8, False, 0, False), (0.8, True, 0.1, False)],
    ids=["shadowed wall", "dark crease", "cloth of the wall's colour", "textured wall"],
)
def test_gap_beside_an_arm_is_found(
    mannequin_subject, gap_gain, is_valley, wall_noise, is_gap_expected
):
    skeleton, wall_colour = mannequin_subject.skeleton, np.array([0.8, 0.78, 0.76])
    elbow = skeleton.get_joint_pair("ELBOW")[0]
    camera = Camera.from_look_at(elbow, elbow - np.array([0, 0, 2.0]), 96, 96, 500)
    photo = np.random.default_rng(0).normal(wall_colour, wall_noise, (96, 96, 3))
    photo[:, 20:46], photo[:, 52:70] = (0.3, 0.6, 0.5), (0.6, 0.4, 0.3)
    photo[:, 46:52] = gap_gain * wall_colour
    log_odds = np.full((96, 96), -6.0)
    log_odds[:, 20:70] = 6
    log_odds[:, 44:54] = 2 if is_valley else 6
    is_gap = find_limb_gaps(camera, photo.astype(np.float32), log_odds, 4, skeleton)
    assert (is_gap[44:52, 46:52] == is_gap_expected).all()
    assert not is_gap[:, :46].any() and not is_gap[:, 52:].any()


def test_gap_between_fingers_is_found_despite_mixed_chroma(mannequin_subject):
    skeleton = mannequin_subject.skeleton
    knuckle = skeleton.get_joint_pair("INDEX")[0]
    camera = Camera.from_look_at(knuckle, knuckle - np.array([0, 0, 2.0]), 64, 64, 500)
    photo, log_odds = np.full((64, 64, 3), 0.8, np.float32), np.full((64, 64), -6.0)
    photo[16:48, 16:48], log_odds[16:48, 16:48] = (0.5, 0.3, 0.2), 6
    photo[29:35, 31:34] = 0.82, 0.72, 0.68
    is_gap = find_limb_gaps(camera, photo, log_odds, 4, skeleton)
    assert is_gap[29:35, 31:34].all() and is_gap.sum() == 18


def test_wall_is_matched_across_views_despite_an_exposure_change():
    rng = np.random.default_rng(0)
    wall_points = np.column_stack(
        [make_pixel_grid((80, 80)).reshape(-1, 2) / 20 - 2, np.ones(6400)]
    )
    wall_colours = ndimage.gaussian_filter(rng.random((80, 80, 3)), (3, 3, 0)).reshape(-1, 3)
    wall = Splat.from_surfels(wall_points, np.tile([0, 0, 1], (6400, 1)), wall_colours, 0.04, 1.0)
    camera, other_camera = (
        Camera.from_look_at(np.zeros(3), np.array([x, 0, -2.0]), 96, 96, 140) for x in (0, 0.4)
    )
    photo, other_photo = (render_splat(wall, c).image.numpy() for c in (camera, other_camera))
    photo[30:60, 30:60] = 0.9, 0.3, 0.2
    reference = BackgroundReference(other_camera, np.dstack([0.8 * other_photo, np.ones((96, 96))]))
    match = match_background(camera, photo, wall_points, [reference])
    assert match[35:55, 35:55].max() < 0.01 and match[70:90, 10:86].mean() > 0.95
