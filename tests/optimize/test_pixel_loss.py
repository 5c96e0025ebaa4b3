"""The fused loss kernel against its torch reference, and targets at a reduced resolution."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.scenes import create_random_splat

from gsvton_core.imaging.resample import to_uint8
from gsvton_core.optimize.pixel_loss import (
    TargetTensors,
    compute_pixel_loss,
    compute_reference_loss,
)
from gsvton_core.optimize.training_target import Target
from gsvton_core.render import render_splat
from gsvton_core.scene.camera import Camera


@pytest.mark.parametrize("factor", [1.0, 0.3])
def test_fused_loss_and_gradients_equal_the_reference(factor):
    rng, shape = np.random.default_rng(0), (13, 21)
    images = [rng.integers(0, 256, size, np.uint8) for size in ((*shape, 3), (*shape, 3), shape)]
    target = TargetTensors(*map(torch.tensor, [*images, *(rng.random((2, *shape)) < 0.8)]))
    *inputs, weights = (
        torch.tensor(rng.random(size, np.float32)) for size in ((*shape, 3), shape, 3, shape)
    )
    inputs, results = [tensor.requires_grad_() for tensor in inputs], []
    for compute_loss in compute_pixel_loss, compute_reference_loss:
        loss = factor * compute_loss(*inputs, weights, target)
        results.append([loss, *torch.autograd.grad(loss, inputs)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def test_downscaled_target_stays_aligned_with_its_camera():
    splat = create_random_splat(40, size=0.1)
    centre = splat.positions.numpy().mean(0)
    camera = Camera.from_look_at(centre, centre - (0, 0, 3), 161, 123, 200)
    rendering = render_splat(splat, camera)
    photo, alpha = to_uint8(rendering.image.numpy()), to_uint8(rendering.alpha.numpy())
    ignore_mask = np.zeros(alpha.shape, bool)
    ignore_mask[60, 80] = True
    target = Target(camera, photo, 0 * photo, alpha, ignore_mask, camera, ignore_mask)
    small_target = target.downscale(0.5)
    assert small_target.photo.shape == (62, 80, 3) and small_target.ignore_mask[30, 40]
    loss = small_target.compare_render(splat).loss
    for left, top in (1, 0), (-1, 0), (0, 1), (0, -1):
        shifted_camera = small_target.camera.crop(left, top, left + 80, top + 62)
        assert replace(small_target, camera=shifted_camera).compare_render(splat).loss > 2 * loss
