"""The separation of a posed body's limbs, checked with the independent library ipctk."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.drape_checks import count_body_overlaps
from gsvton_core.body.soft_contact import separate_limbs
from gsvton_core.scene.body import BONE_NAMES, BodyRegion

MARGIN = 0.006  # metres


def pose_and_separate(body, rotation_vectors):
    """Return `body` skinned with `rotation_vectors` by bone name, and with its limbs separated."""
    vectors = np.array([rotation_vectors.get(name, (0.0, 0.0, 0.0)) for name in BONE_NAMES])
    path = np.array([Rotation.from_rotvec(t * vectors).as_matrix() for t in np.linspace(0, 1, 9)])
    separated = separate_limbs(body, path, np.full(len(body.vertices), MARGIN))[-1]
    return body.apply_pose(path[-1], body.joints[0]), separated


def measure_shift(first, second, region):
    return np.linalg.norm(first.vertices - second.vertices, axis=1)[first.regions == region].max()


def test_overlapping_thighs_are_separated_and_the_head_does_not_move(mannequin_subject):
    pose = {"LEFT_THIGH": (0, 0, 0.23), "RIGHT_THIGH": (0, 0, -0.23)}
    skinned, separated = pose_and_separate(mannequin_subject.body, pose)
    # This pose also puts one foot inside the other, and feet do not collide with each other.
    faces = skinned.faces[(skinned.regions[skinned.faces] <= BodyRegion.THIGH).all(1)]
    assert count_body_overlaps(replace(skinned, faces=faces)) > 20
    assert count_body_overlaps(replace(separated, faces=faces)) == 0
    assert measure_shift(skinned, separated, BodyRegion.HEAD) < 1e-9


def test_the_creases_of_a_bent_hip_and_knee_are_opened(mannequin_subject):
    pose = {"LEFT_THIGH": (-1.4, 0, 0), "LEFT_SHIN": (1.4, 0, 0)}
    skinned, separated = pose_and_separate(mannequin_subject.body, pose)
    assert count_body_overlaps(skinned) > 20
    assert count_body_overlaps(separated) == 0
    assert measure_shift(skinned, separated, BodyRegion.HAND) < 1e-9


def test_a_hand_deep_in_the_thigh_moves_out_rigidly_with_its_wrist_joint(mannequin_subject):
    pose = {"LEFT_UPPER_ARM": (0.25, 0, 0.75), "LEFT_FOREARM": (0.4, 0.35, 0)}
    skinned, separated = pose_and_separate(mannequin_subject.body, pose)
    assert count_body_overlaps(skinned) > 100
    assert count_body_overlaps(separated) == 0
    is_hand = (skinned.regions == BodyRegion.HAND) & (skinned.rest_vertices[:, 0] > 0)
    shifts, wrist = (separated.vertices - skinned.vertices)[is_hand], BONE_NAMES.index("LEFT_HAND")
    assert np.linalg.norm(shifts[0]) > 0.01 and np.ptp(shifts, axis=0).max() < 1e-9
    np.testing.assert_allclose((separated.joints - skinned.joints)[wrist], shifts[0], atol=0.003)


def test_a_fold_of_the_rest_shape_is_removed(mannequin_subject):
    body = mannequin_subject.body
    waist_y, rest = body.rest_joints[BONE_NAMES.index("WAIST"), 1], body.rest_vertices.copy()
    is_back = (body.regions == BodyRegion.TORSO) & (rest[:, 2] > 0)
    vertex = np.where(is_back, np.hypot(rest[:, 0] - 0.05, rest[:, 1] - waist_y), np.inf).argmin()
    rest[vertex] += 0.03, 0.04, -0.002
    skinned, separated = pose_and_separate(replace(body, rest_vertices=rest), {})
    assert count_body_overlaps(skinned) > 0
    assert count_body_overlaps(separated) == 0
