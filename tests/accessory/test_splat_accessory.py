"""A watch on the sample mannequin's wrist."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.marked_watch import compute_angle_degrees, draw_marked_watch, measure_dial

from gsvton_core.accessory.accessory_texture import extract_accessory_texture
from gsvton_core.accessory.splat_accessory import add_accessory_to_subject
from gsvton_core.drape.drape import compute_drape, drape_garment
from gsvton_core.errors import TryOnError
from gsvton_core.render import render_image
from gsvton_core.scene.skeleton import Joint, Skeleton


@pytest.fixture(scope="module")
def watch_texture():
    return extract_accessory_texture(draw_marked_watch(), "watch", "watch")


def render_wrist(subject, forearm, degrees):
    camera = forearm.create_camera(np.radians(degrees), 400, 0.1, forearm.axial_offset)
    wrist_mask = (subject.splat.positions - torch.tensor(forearm.origin)).norm(dim=1) < 0.07
    image = render_image(subject.splat.select(wrist_mask), camera, (1, 1, 1)) / 255
    return np.dstack([image, np.ones((400, 400))])


@pytest.mark.parametrize(("side", "sign"), [("left", 1), ("right", -1)])
def test_the_dial_is_circular_and_unmirrored_and_the_strap_encircles_the_wrist(
    mannequin_subject, watch_texture, side, sign
):
    with_watch, forearm = add_accessory_to_subject(mannequin_subject, watch_texture, side, 38)
    for name, tensor in mannequin_subject.splat.get_tensors().items():
        assert torch.equal(with_watch.splat.get_tensors()[name][: len(tensor)], tensor)
    assert (
        np.linalg.norm(
            forearm.origin - mannequin_subject.skeleton.joints[Joint[f"{side.upper()}_WRIST"]]
        )
        < 0.01
    )
    assert forearm.axes[2, 0] * sign > 0.5, "the dial must face away from the body"
    _, diameters, twelve_direction, three_direction = measure_dial(
        render_wrist(with_watch, forearm, 0)
    )
    magnification = 0.6 / (
        0.6 - 0.033
    )  # the dial is offset from the limb's axis, toward the camera
    assert diameters == pytest.approx(4 * 38 * 110 / 130 * magnification, rel=0.04)
    assert (
        compute_angle_degrees(three_direction, (sign, 0)) < 4
        and compute_angle_degrees(twelve_direction, (0, -sign)) < 4
    )
    for degrees in 90, 135, 180, 225, 270:
        assert render_wrist(with_watch, forearm, degrees)[170:230, 185:215, :3].max() < 0.3, degrees


@pytest.mark.slow
def test_turn_degrees_rotates_the_dial_and_a_drape_keeps_the_watch(
    mannequin_subject, watch_texture, garment, runtime
):
    _, default_forearm = add_accessory_to_subject(mannequin_subject, watch_texture, "left")
    with_watch, _ = add_accessory_to_subject(
        mannequin_subject, watch_texture, "left", turn_degrees=180
    )
    dressed = drape_garment(with_watch, garment, runtime)
    assert measure_dial(render_wrist(dressed, default_forearm, 180))[1].min() > 120


def test_a_second_watch_replaces_the_first(mannequin_subject, watch_texture):
    first, forearm = add_accessory_to_subject(mannequin_subject, watch_texture, "left", 46)
    second, _ = add_accessory_to_subject(first, watch_texture, "left", 24, 180)
    assert len(second.splat) == len(
        add_accessory_to_subject(mannequin_subject, watch_texture, "left", 24, 180)[0].splat
    )
    assert (
        len(add_accessory_to_subject(first, watch_texture, "right")[0].splat)
        > len(first.splat) + 10_000
    )
    wrist_image = render_wrist(second, forearm, 0)
    assert not (wrist_image[..., 2] > wrist_image[..., 0] + 0.3).any()


@pytest.mark.slow
def test_edits_record_added_and_accessory_gaussians(
    mannequin_subject, watch_texture, garment, runtime
):
    with_watch, _ = add_accessory_to_subject(mannequin_subject, watch_texture, "left")
    watch = with_watch.splat.select(with_watch.accessory_mask)
    assert len(watch) == len(with_watch.splat) - len(mannequin_subject.splat)
    assert with_watch.is_edited and not mannequin_subject.is_edited

    drape = compute_drape(with_watch, garment, runtime)
    cloth, dressed = drape.added, drape.apply_to(with_watch)
    assert dressed.splat.select(dressed.accessory_mask).digest == watch.digest
    added_mask = dressed.find_added_gaussians(with_watch)
    assert torch.equal(dressed.splat.positions[added_mask], cloth.positions)
    assert np.array_equal(
        dressed.find_added_gaussians(mannequin_subject), added_mask | dressed.accessory_mask
    )

    second, _ = add_accessory_to_subject(dressed, watch_texture, "left", 24)
    assert np.array_equal(second.find_added_gaussians(dressed), second.accessory_mask)
    assert (
        second.find_added_gaussians(mannequin_subject).sum()
        == len(cloth) + second.accessory_mask.sum()
    )


def test_sibling_edits_are_distinguished(mannequin_subject, watch_texture):
    left, right = (
        add_accessory_to_subject(mannequin_subject, watch_texture, side)[0]
        for side in ("left", "right")
    )
    assert np.array_equal(left.find_added_gaussians(right), left.accessory_mask)
    assert not mannequin_subject.find_added_gaussians(left).any()


def test_captured_gaussians_with_an_accessorys_scales_are_kept(mannequin_subject, watch_texture):
    with_watch, _ = add_accessory_to_subject(mannequin_subject, watch_texture, "left")
    scales = mannequin_subject.splat.scales.clone()
    scales[::10] = with_watch.splat.scales[-1]
    subject = replace(mannequin_subject, splat=replace(mannequin_subject.splat, scales=scales))
    result, _ = add_accessory_to_subject(subject, watch_texture, "left")
    assert (~result.accessory_mask).sum() == len(mannequin_subject.splat)


def test_an_undetected_wrist_is_named_in_the_error(mannequin_subject, watch_texture):
    skeleton = Skeleton(
        mannequin_subject.skeleton.joints, np.arange(len(Joint)) != Joint.LEFT_WRIST
    )
    with pytest.raises(TryOnError, match="does not show the left wrist"):
        add_accessory_to_subject(
            replace(mannequin_subject, skeleton=skeleton), watch_texture, "left"
        )
