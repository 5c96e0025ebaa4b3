import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.scenes import CancelledError
from support.synthetic_garments import draw_tee_photo

from gsvton_core.drape.drape import compute_drape, drape_garment
from gsvton_core.drape.person.wearer import Wearer
from gsvton_core.errors import TryOnError
from gsvton_core.garment.garment import Garment
from gsvton_core.garment.spec_fitting import fit_spec
from gsvton_core.render import render_image
from gsvton_core.scene.harmonics import CONSTANT_BASIS
from gsvton_core.scene.orbit import build_orbit_cameras
from gsvton_core.scene.skeleton import BodyPart, Joint
from gsvton_core.scene.subject import Label
from gsvton_core.segmentation.cutout import extract_cutout

NAVY, RED, GREEN, WHITE = (25, 40, 90), (220, 30, 30), (30, 200, 40), (255, 255, 255)
MEASURING_STAGE, SIMULATION_STAGE = "Measuring the person", "Simulating the cloth"


def create_garment(front, back=None):
    cutouts = [extract_cutout(photo, "tee") for photo in (front, back) if photo is not None]
    return Garment(fit_spec(*cutouts, type_names=["t-shirt"]))


def create_top_camera(subject, yaw, pitch=0):
    return build_orbit_cameras(
        subject.splat.positions.numpy()[subject.labels == Label.UPPER], [(yaw, pitch)], 400, 400
    )[0]


def find_colour_pixels(colour, subject, yaw):
    image = render_image(subject.splat, create_top_camera(subject, yaw), (0, 0, 0))
    return np.argwhere(np.abs(image.astype(int) - colour).max(-1) < 60)[:, ::-1]


@pytest.mark.slow
def test_kept_gaussians_are_bit_identical_and_come_first(mannequin_subject, runtime):
    before = mannequin_subject.splat.map_tensors(torch.clone)
    drape = compute_drape(mannequin_subject, create_garment(draw_tee_photo()), runtime)
    removed = drape.removed_mask
    kept = drape.apply_to(mannequin_subject).splat.select(np.arange((~removed).sum()))
    torch.testing.assert_close(
        kept.get_tensors(), before.select(~removed).get_tensors(), rtol=0, atol=0
    )
    torch.testing.assert_close(
        mannequin_subject.splat.get_tensors(), before.get_tensors(), rtol=0, atol=0
    )
    assert removed[mannequin_subject.labels == Label.UPPER].all()
    assert not removed[np.isin(mannequin_subject.labels, (Label.FACE, Label.HANDS))].any()
    parts, _ = mannequin_subject.skeleton.find_nearest_parts(
        mannequin_subject.splat.positions.numpy()
    )
    assert not removed[np.isin(parts, (BodyPart.HAND, BodyPart.SHIN, BodyPart.FOOT))].any()
    nose_y = mannequin_subject.skeleton.joints[Joint.NOSE, 1]
    assert not removed[mannequin_subject.splat.positions[:, 1] < nose_y].any()


def test_prints_keep_their_side_orientation_and_aspect_ratio(mannequin_subject, runtime):
    front, back = (
        draw_tee_photo(circles=[(205, 220, 30, RED)]),
        draw_tee_photo(circles=[(205, 220, 30, GREEN)]),
    )
    dressed = drape_garment(mannequin_subject, create_garment(front, back), runtime)
    for colour, other_colour, yaw in (RED, GREEN, 0), (GREEN, RED, 180):
        print_pixels = find_colour_pixels(colour, dressed, yaw)
        assert len(print_pixels) > 500
        assert print_pixels[:, 0].max() < 200
        assert np.ptp(print_pixels[:, 0]) / np.ptp(print_pixels[:, 1]) == pytest.approx(1, abs=0.1)
        assert len(find_colour_pixels(other_colour, dressed, yaw)) == 0


def test_without_a_back_photo_the_print_stays_in_front(mannequin_subject, runtime):
    dressed = drape_garment(
        mannequin_subject, create_garment(draw_tee_photo(circles=[(250, 220, 70, RED)])), runtime
    )
    assert len(find_colour_pixels(RED, dressed, 0)) > 3000
    assert len(find_colour_pixels(RED, dressed, 180)) == 0


def test_each_sleeve_samples_its_own_texture(mannequin_subject, runtime):
    photo = draw_tee_photo()
    photo[:, :125][(photo[:, :125] == NAVY).all(-1)] = RED
    dressed = drape_garment(mannequin_subject, create_garment(photo), runtime)
    assert find_colour_pixels(RED, dressed, 0)[:, 0].max() < 140
    assert find_colour_pixels(RED, dressed, 180)[:, 0].min() > 260


def recolour_top(subject, compute_colours):
    harmonics, is_top = (
        subject.splat.harmonics.clone(),
        torch.from_numpy(subject.labels == Label.UPPER),
    )
    harmonics[is_top, 0] = (compute_colours(subject.splat.positions[is_top]) - 0.5) / CONSTANT_BASIS
    return replace(subject, splat=replace(subject.splat, harmonics=harmonics))


@pytest.mark.slow
def test_new_cloth_is_lit_from_the_side_of_the_captured_light(mannequin_subject, runtime):
    def measure_left_to_right_ratio(gradient):
        subject = recolour_top(
            mannequin_subject, lambda points: 0.65 + gradient * points[:, :1].expand(-1, 3)
        )
        added = compute_drape(subject, create_garment(draw_tee_photo(RED)), runtime).added
        (x, _, z), (red, green, _) = added.positions.T, added.base_colours.T
        is_front = (red > 3 * green) & (z < 0)
        return red[is_front & (x > 0.08)].mean() / red[is_front & (x < -0.08)].mean()

    assert measure_left_to_right_ratio(0.6) > 1.1 and measure_left_to_right_ratio(-0.6) < 1 / 1.1


@pytest.mark.parametrize(("base_level", "pattern_level"), [(0.03, 0.9), (0.4, 0.75)])
@pytest.mark.slow
def test_an_old_pattern_does_not_affect_shading(
    mannequin_subject, runtime, base_level, pattern_level
):
    def render_chest(first_level, second_level):
        def compute_checkerboard_colours(points):
            is_pattern = (points[:, :2] / 0.04).floor().sum(1) % 2 == 0
            return torch.where(is_pattern, second_level, first_level)[:, None].expand(-1, 3)

        subject = recolour_top(mannequin_subject, compute_checkerboard_colours)
        dressed = drape_garment(subject, create_garment(draw_tee_photo(RED)), runtime)
        image = render_image(dressed.splat, create_top_camera(mannequin_subject, 0), (0, 0, 0))
        return image[130:300, 140:260, 0].astype(int)

    plain = render_chest(base_level, base_level)
    assert np.abs(render_chest(base_level, pattern_level) - plain).max() < 8


@pytest.mark.slow
@pytest.mark.usefixtures("unmemoized_stages")
def test_a_drape_after_a_cancelled_one_reuses_the_wearer_and_is_reproducible(
    mannequin_subject, runtime
):
    subject, garment = replace(mannequin_subject), create_garment(draw_tee_photo())
    for runtime.cancel_at in MEASURING_STAGE, SIMULATION_STAGE:
        with pytest.raises(CancelledError):
            drape_garment(subject, garment, runtime)
        assert runtime.reports[-1][0] == runtime.cancel_at
        assert runtime.reports[-1][1] <= 20, "cancellation must not wait for the end of the stage"
    assert runtime.stages == [MEASURING_STAGE, SIMULATION_STAGE]
    runtime.cancel_at = None
    runtime.stages.clear()
    first = drape_garment(subject, garment, runtime)
    assert runtime.stages == [SIMULATION_STAGE]
    second = drape_garment(replace(subject), garment, runtime)
    assert MEASURING_STAGE in runtime.stages and first.splat.digest == second.splat.digest


@pytest.mark.slow
def test_a_second_garment_reuses_the_wearer_which_is_neither_pickled_nor_copied(
    mannequin_subject, runtime, monkeypatch
):
    subject = replace(mannequin_subject)
    drape_garment(subject, create_garment(draw_tee_photo()), runtime)
    with monkeypatch.context() as patch:
        patch.delattr("gsvton_core.drape.drape.measure_wearer")
        drape_garment(subject, create_garment(draw_tee_photo(RED)), runtime)
    assert len(pickle.dumps(subject)) == len(pickle.dumps(replace(subject)))
    for copy in replace(subject), pickle.loads(pickle.dumps(subject)):
        assert copy.get_or_compute(Wearer, lambda: None) is None
    assert isinstance(subject.get_or_compute(Wearer, lambda: None), Wearer)


def test_a_subject_without_the_replaced_label_raises(mannequin_subject, runtime):
    with pytest.raises(TryOnError, match="no top to replace"):
        drape_garment(
            replace(mannequin_subject, labels=np.zeros_like(mannequin_subject.labels)),
            create_garment(draw_tee_photo()),
            runtime,
        )


@pytest.mark.slow
def test_top_adds_no_cloth_below_a_capture_cropped_at_the_thighs(mannequin_subject, runtime):
    crop_y = mannequin_subject.skeleton.get_midpoint("HIP")[1] + 0.2
    cropped = mannequin_subject.select_gaussians(
        mannequin_subject.splat.positions[:, 1].numpy() < crop_y
    )
    added = compute_drape(cropped, create_garment(draw_tee_photo()), runtime).added
    assert added.positions[:, 1].max() < crop_y
