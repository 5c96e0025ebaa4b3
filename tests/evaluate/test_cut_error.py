"""The cut error, on the mannequin's own T-shirt and trousers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support.synthetic_garments import create_synthetic_garment

from gsvton_core.evaluate.cut_error import compute_cut_error
from gsvton_core.evaluate.cut_proportions import measure_worn
from gsvton_core.evaluate.scores import SCORES
from gsvton_core.scene.body import BONE_NAMES
from gsvton_core.scene.subject import Label

THRESHOLD = SCORES["cut_error"].threshold


@pytest.fixture(scope="module")
def tee_spec():
    return create_synthetic_garment("tee").spec


def extend_top(subject, mask):
    return replace(subject, labels=np.where(mask, np.uint8(Label.UPPER), subject.labels))


def test_a_matching_cut_passes(mannequin_subject, tee_spec):
    assert compute_cut_error(mannequin_subject, tee_spec) < THRESHOLD


def test_a_t_shirt_that_is_worn_as_a_dress_is_doubtful(mannequin_subject, tee_spec):
    heights = -mannequin_subject.splat.positions[:, 1].numpy()
    is_thigh = (mannequin_subject.labels == Label.LOWER) & (heights > 0.55)
    assert compute_cut_error(extend_top(mannequin_subject, is_thigh), tee_spec) > THRESHOLD


def test_long_sleeves_on_a_t_shirt_are_doubtful(mannequin_subject, tee_spec):
    subject = extend_top(mannequin_subject, mannequin_subject.labels == Label.SKIN)
    assert compute_cut_error(subject, tee_spec) > THRESHOLD


def test_an_oversized_top_that_is_worn_slim_is_doubtful(mannequin_subject, tee_spec):
    layout = tee_spec.front
    widths = dict.fromkeys(("chest", "waist", "hip", "hem"), 70.0)  # cm; the worn top has about 53
    oversized = replace(tee_spec, front=replace(layout, values={**layout.values, **widths}))
    assert compute_cut_error(mannequin_subject, oversized) > THRESHOLD


def test_a_missing_garment_is_doubtful(mannequin_subject, tee_spec):
    subject = mannequin_subject.select_gaussians(mannequin_subject.labels != Label.UPPER)
    assert compute_cut_error(subject, tee_spec) > THRESHOLD


def test_proportions_do_not_depend_on_the_pose_of_the_arms(mannequin_subject, tee_spec):
    body = mannequin_subject.body
    points = mannequin_subject.splat.positions.numpy()[mannequin_subject.labels == Label.UPPER]
    rotations = body.bone_rotations.copy()
    for side, angle in ("LEFT", -0.6), ("RIGHT", 0.6):
        rotation = Rotation.from_rotvec([0, 0, angle])
        rotations[BONE_NAMES.index(f"{side}_UPPER_ARM")] = rotation.as_matrix()
    raised = body.apply_pose(rotations, body.joints[0])
    displacements = (raised.vertices - body.vertices)[KDTree(body.vertices).query(points)[1]]
    expected = measure_worn(points, body, tee_spec)[0]
    actual = measure_worn(points + displacements, raised, tee_spec)[0]
    assert vars(actual) == pytest.approx(vars(expected), rel=0.08)
