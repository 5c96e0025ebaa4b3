"""Necklaces, earrings and rings on subjects."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from support.jewellery_photos import (
    CHAIN_COLOUR,
    PENDANT_COLOUR,
    draw_earrings,
    draw_necklace,
    find_colour_mask,
)
from support.marked_watch import draw_marked_watch

from gsvton_core.errors import TryOnError
from gsvton_core.io.media.image_file import read_image
from gsvton_core.pipeline.subject_accessory import WearSettings, extract_product, wear_product
from gsvton_core.scene.body import BONE_NAMES
from gsvton_core.scene.subject import Label


def wear_photo(subject, photo, kind, runtime, **settings):
    product = extract_product(photo, "product.png", kind, None, False, runtime)
    return wear_product(subject, product, WearSettings(**settings), runtime)


def get_accessory_points(subject):
    return subject.splat.positions.numpy()[subject.accessory_mask]


def test_necklace_rests_on_the_top_and_encircles_the_neck(mannequin_subject, runtime):
    result, preview = wear_photo(
        mannequin_subject, draw_necklace(), "necklace", runtime, length_mm=600
    )
    assert result.splat.select(~result.accessory_mask).digest == mannequin_subject.splat.digest
    points = get_accessory_points(result)
    assert (
        np.quantile(KDTree(mannequin_subject.splat.positions).query(points[::20])[0], 0.95) < 0.012
    )
    x, y, z = (points - result.body.joints[BONE_NAMES.index("NECK")]).T
    assert np.histogram(np.arctan2(x, z), 12)[0].all()
    assert 0.12 < y.max() < 0.25 and z[y.argmax()] < 0 and abs(x[y.argmax()]) < 0.02
    assert find_colour_mask(preview[:, : len(preview)], PENDANT_COLOUR).sum() > 100


def test_chain_that_cannot_close_names_a_length(mannequin_subject, runtime):
    with pytest.raises(TryOnError, match=r"'length_mm' to at least [34]\d\d"):
        wear_photo(mannequin_subject, draw_necklace(), "necklace", runtime, length_mm=200)


def test_earrings_replace_each_other_but_not_a_watch(mannequin_subject, runtime):
    pair = draw_earrings(CHAIN_COLOUR)
    first, _ = wear_photo(mannequin_subject, pair, "earrings", runtime, size_mm=40)
    points = get_accessory_points(first)
    for ear in first.skeleton.get_joint_pair("EAR"):
        offsets = (points - ear)[np.linalg.norm(points - ear, axis=1) < 0.09]
        assert np.ptp(offsets[:, 1]) == pytest.approx(0.04, abs=0.003)
        assert 0 < offsets[:, 1].min() < 0.035
    with_watch, _ = wear_photo(first, draw_marked_watch(), "watch", runtime)
    assert not first.find_added_gaussians(with_watch).any()
    second, _ = wear_photo(with_watch, pair, "earrings", runtime, size_mm=40)
    assert len(second.splat) == len(with_watch.splat)


def test_ear_under_hair_gets_no_earring(mannequin_subject, runtime):
    x, y, _ = mannequin_subject.splat.positions.numpy().T
    is_head = y < mannequin_subject.skeleton.get_midpoint("EAR")[1] + 0.08
    labels = np.where(is_head & (x > 0), np.uint8(Label.HAIR), mannequin_subject.labels)
    subject = replace(mannequin_subject, labels=labels)
    result, _ = wear_photo(subject, draw_earrings(CHAIN_COLOUR), "earrings", runtime)
    assert (get_accessory_points(result)[:, 0] < 0).all()


def test_ring_encircles_a_finger(mannequin_subject, data_directory, runtime_with_weights):
    photo = read_image(data_directory / "accessories/ring_sapphire_cutout.png")
    result, preview = wear_photo(
        mannequin_subject, photo, "ring", runtime_with_weights, side="right"
    )
    assert result.splat.select(~result.accessory_mask).digest == mannequin_subject.splat.digest
    points = get_accessory_points(result)
    assert 0.02 < np.ptp(points, axis=0).max() < 0.032
    assert (
        mannequin_subject.labels[KDTree(mannequin_subject.splat.positions).query(points.mean(0))[1]]
        == Label.HANDS
    )
    assert find_colour_mask(preview[:, : len(preview)], CHAIN_COLOUR).sum() > 50
