"""The weight of narrow gaps in a silhouette, and their transfer from the fused surface."""

import numpy as np
import torch

from gsvton_core.optimize.narrow_gaps import replace_arm_gaps
from gsvton_core.optimize.outline_loss import OutlineLoss
from gsvton_core.optimize.training_target import Target
from gsvton_core.scene.orbit import build_orbit_cameras

IMAGE_SIDE = 400
ARM_GAP, HOLE = np.s_[150:250, 120:124], np.s_[190:194, 250:254]


def create_alpha(*gaps):
    alpha = np.zeros((IMAGE_SIDE, IMAGE_SIDE), np.uint8)
    alpha[50:350, 100:300] = 255
    for gap in gaps:
        alpha[gap] = 0
    return alpha


def create_target(alpha):
    camera = build_orbit_cameras(np.eye(3), [(0, 0)], IMAGE_SIDE, IMAGE_SIDE)[0]
    photo = np.full((*alpha.shape, 3), 200, np.uint8)
    return Target(camera, photo, photo // 2, alpha, np.zeros(alpha.shape, bool), camera)


def test_a_narrow_gap_outweighs_the_person_and_the_open_background():
    outline = OutlineLoss(create_target(create_alpha(ARM_GAP)), torch.device("cpu"))
    weights = outline.compute_pixel_weights(0.25)
    assert (weights[ARM_GAP] > weights[200, 200]).all()
    assert (weights[:, :100] == 0.25).all()


def test_a_target_adopts_the_gap_at_an_arm_but_not_a_hole_in_the_surface():
    arm_mask = np.zeros((IMAGE_SIDE, IMAGE_SIDE), bool)
    arm_mask[50:350, 100:120] = True
    unconfirmed_gap = np.s_[280:300, 120:124]
    target = replace_arm_gaps(
        create_target(create_alpha(unconfirmed_gap)), create_alpha(ARM_GAP, HOLE), arm_mask
    )
    assert (target.alpha[ARM_GAP] == 0).all() and (target.alpha[HOLE] == 255).all()
    assert target.unknown_mask[unconfirmed_gap].all() and not target.unknown_mask[ARM_GAP].any()
