from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.cuda import _torch_impl as gsplat_torch
from support.scenes import clone_with_gradients, create_asymmetric_camera, create_random_splat
from support.torch_renderer import render_reference

from gsvton_core.render import render_splat
from gsvton_core.render.cpu.autograd import compute_colours, compute_footprints
from gsvton_core.scene.camera import Camera
from gsvton_core.scene.splat import Splat


def compute_gradients(outputs, inputs):
    generator = torch.Generator().manual_seed(1)
    loss = sum((output * torch.rand(output.shape, generator=generator)).sum() for output in outputs)
    return torch.autograd.grad(loss, inputs, retain_graph=True)


def assert_near(actual, expected, tolerance):
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        assert expected_tensor.norm() > 0
        assert (actual_tensor - expected_tensor).norm() <= tolerance * expected_tensor.norm()


@pytest.mark.parametrize(
    ("channel_count", "splat_options"),
    [
        (1, {}),
        (3, {"spread": 1.8, "size": 0.2}),  # behind the camera and far outside the frame
        (3, {"count": 900, "size": 0.3}),  # dense enough to saturate entire tiles
        (9, {"size": 0.01, "count": 400}),  # smaller than a pixel; several passes
    ],
)
def test_images_and_gradients_match_reference_renderer(channel_count, splat_options):
    splat, camera = (
        clone_with_gradients(create_random_splat(**splat_options)),
        create_asymmetric_camera(),
    )
    values = torch.rand(len(splat), channel_count, generator=torch.Generator().manual_seed(0))
    values.requires_grad_()
    actual = render_splat(splat, camera, values=values, mean_depth=True, median_depth=True)
    actual = [actual.image, actual.alpha, actual.mean_depth, actual.median_depth]
    expected = render_reference(splat, camera, values)
    assert_near(actual, expected, 1e-3)
    inputs = [splat.positions, splat.scales, splat.wxyz, splat.opacities, values]
    assert_near(
        compute_gradients(actual[:2], inputs), compute_gradients(expected[:2], inputs), 2e-3
    )
    assert_near(
        compute_gradients(actual[2:], inputs[:4]), compute_gradients(expected[2:], inputs[:4]), 1e-2
    )


@pytest.mark.parametrize("name", ["positions", "scales", "wxyz", "opacities", "harmonics"])
def test_gradients_match_finite_differences(name):
    # The Gaussians are wider than the image, so no pixel is at the discontinuous alpha cut-off.
    splat, camera = create_random_splat(5, spread=0.4), create_asymmetric_camera(21, 14)
    splat = replace(splat, scales=splat.scales + 0.45, harmonics=splat.harmonics * 0.3)
    weights = torch.rand(14, 21, 3, generator=torch.Generator().manual_seed(0))

    def compute_loss(tensor):
        image = render_splat(
            replace(splat, **{name: tensor}), camera, background=(0.2, 0.9, 0.4)
        ).image
        return (image.double() * weights).sum()

    parameter = getattr(splat, name).clone().requires_grad_()
    (analytic,) = torch.autograd.grad(compute_loss(parameter), parameter)
    steps = 2e-3 * torch.eye(parameter.numel()).reshape(-1, *parameter.shape)
    with torch.no_grad():
        numeric = torch.stack(
            [
                (compute_loss(parameter + step) - compute_loss(parameter - step)) / 4e-3
                for step in steps
            ]
        )
    assert_near([analytic.flatten()], [numeric], 1e-2)


def test_projection_matches_gsplat():
    splat, camera = create_random_splat(500, spread=1.2, size=0.2), create_asymmetric_camera()
    splat = clone_with_gradients(replace(splat, wxyz=splat.wxyz * 1.7))
    footprints, depths = compute_footprints(splat, camera)
    covariances, _ = gsplat_torch._quat_scale_to_covar_preci(splat.wxyz, splat.scales, True, False)
    matrices = (torch.tensor(m).float()[None] for m in (camera.world_to_camera, camera.intrinsics))
    radii, centres, expected_depths, conics, _ = gsplat_torch._fully_fused_projection(
        splat.positions, covariances, *matrices, camera.width, camera.height
    )
    is_visible = footprints[:, 6] > 0
    assert 100 < is_visible.sum() < 500
    assert (radii[0, is_visible] > 0).all()
    actual, expected = (
        [footprints[is_visible, :2], footprints[is_visible, 2:5]],
        [centres[0, is_visible], conics[0, is_visible]],
    )
    assert_near([*actual, depths], [*expected, expected_depths[0]], 1e-4)
    inputs = [splat.positions, splat.scales, splat.wxyz]
    assert_near(compute_gradients(actual, inputs), compute_gradients(expected, inputs), 1e-3)


@pytest.mark.parametrize("degree", range(4))
def test_harmonics_match_gsplat(degree):
    splat, camera = (
        clone_with_gradients(create_random_splat(degree=degree)),
        create_asymmetric_camera(),
    )
    directions = splat.positions - torch.tensor(camera.position).float()
    expected = (gsplat_torch._spherical_harmonics(degree, directions, splat.harmonics) + 0.5).relu()
    actual = compute_colours(splat, camera)
    inputs = [splat.harmonics, splat.positions][: 2 if degree else 1]
    assert_near(
        [actual, *compute_gradients([actual], inputs)],
        [expected, *compute_gradients([expected], inputs)],
        1e-5,
    )


def test_on_axis_gaussian_is_centred_between_four_central_pixels():
    position = np.array([[0.0, 0.0, 2.0]])
    surfel = Splat.from_surfels(position, position / 2, np.ones((1, 3)), 0.1, 0.9)
    alpha = render_splat(surfel, Camera.from_look_at(position[0], np.zeros(3), 8, 8, 30.0)).alpha
    assert alpha[3, 3] > 0.7
    assert torch.allclose(alpha, alpha.flip(0, 1), atol=1e-5)


def test_empty_splat_renders_background():
    result = render_splat(
        create_random_splat(0),
        create_asymmetric_camera(),
        background=(0.25, 0.5, 1),
        median_depth=True,
    )
    assert (result.image == torch.tensor([0.25, 0.5, 1])).all()
    assert not result.alpha.any()
    assert not result.median_depth.any()


@pytest.mark.parametrize("name", ["positions", "scales", "wxyz", "opacities"])
def test_gaussians_with_nan_are_skipped(name):
    splat = create_random_splat()
    getattr(splat, name)[:5] = float("nan")
    finite_splat = splat.select(torch.arange(5, len(splat)))
    assert torch.equal(
        render_splat(splat, create_asymmetric_camera()).image,
        render_splat(finite_splat, create_asymmetric_camera()).image,
    )


def test_results_are_independent_of_thread_count():
    splat, results = clone_with_gradients(create_random_splat(40_000, size=0.01)), []
    original_thread_count = torch.get_num_threads()
    try:
        for thread_count in (1, 3):
            torch.set_num_threads(thread_count)
            image = render_splat(splat, create_asymmetric_camera(150, 110)).image
            results.append([image, *compute_gradients([image], list(splat.get_tensors().values()))])
    finally:
        torch.set_num_threads(original_thread_count)
    assert all(torch.equal(*pair) for pair in zip(*results, strict=True))
