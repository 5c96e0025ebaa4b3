"""The path from the rest pose to poses in which a direct path would cross the body."""

import numpy as np
from scipy.spatial.transform import Rotation

from gsvton_core.body.pose_path import plan_pose_path
from gsvton_core.body.soft_contact import separate_limbs
from gsvton_core.scene.body import BONE_NAMES

WRIST_INDEX = BONE_NAMES.index("LEFT_HAND")


def plan_arm_path(body, upper_arm, forearm):
    """Return `body` with the left arm's rotation vectors applied, and the path to that pose."""
    vectors = np.zeros((len(BONE_NAMES), 3))
    vectors[[BONE_NAMES.index(f"LEFT_{name}") for name in ("UPPER_ARM", "FOREARM")]] = (
        upper_arm,
        forearm,
    )
    posed = body.apply_pose(Rotation.from_rotvec(vectors).as_matrix(), body.joints[0])
    rest = body.apply_pose(build_direct_path(posed)[0], body.rest_joints[0])
    return posed, plan_pose_path(rest, posed, 9)


def measure_wrist_shift(posed, path):
    separated = separate_limbs(posed, path, np.full(len(posed.vertices), 0.006))[-1]
    return np.linalg.norm((separated.joints - posed.joints)[WRIST_INDEX])


def build_direct_path(posed):
    vectors = Rotation.from_matrix(posed.bone_rotations).as_rotvec()
    return np.array([Rotation.from_rotvec(t * vectors).as_matrix() for t in np.linspace(0, 1, 9)])


def test_a_free_arm_takes_the_direct_path(mannequin_subject):
    posed, path = plan_arm_path(mannequin_subject.body, (0, 0, 0.3), (0, 0, 0))
    np.testing.assert_allclose(path, build_direct_path(posed), atol=1e-9)


def test_a_hand_goes_round_the_hips_to_reach_the_back(mannequin_subject):
    posed, path = plan_arm_path(mannequin_subject.body, (1.17, 1.06, 0.83), (-0.08, 0.08, -0.01))
    assert measure_wrist_shift(posed, build_direct_path(posed)) > 0.1
    assert measure_wrist_shift(posed, path) < 0.01


def test_a_hand_that_points_into_the_hip_bends_so_that_the_wrist_stays(mannequin_subject):
    posed, path = plan_arm_path(mannequin_subject.body, (1.21, 0.6, 0.13), (-0.73, 0.65, -0.08))
    assert measure_wrist_shift(posed, build_direct_path(posed)) > 0.05
    assert measure_wrist_shift(posed, path) < 0.03
