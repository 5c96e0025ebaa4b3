import inspect
from unittest import mock

import gsplat
import pytest
import torch
from gsplat.cuda import _torch_impl as gsplat_torch
from support.scenes import clone_with_gradients, create_asymmetric_camera, create_random_splat

from gsvton_core.render import cpu, cuda, get_render_device, render_splat


def test_calls_match_gsplat_signatures(monkeypatch):
    splat, camera, call_arguments = create_random_splat(), create_asymmetric_camera(), {}
    rasterize_signature, shade_signature = (
        inspect.signature(gsplat.rasterization),
        inspect.signature(gsplat.spherical_harmonics),
    )

    def mock_spherical_harmonics(*args, **kwargs):
        return gsplat_torch._spherical_harmonics(*shade_signature.bind(*args, **kwargs).args)

    def mock_rasterize(*args, **kwargs):
        call_arguments.update(rasterize_signature.bind(*args, **kwargs).arguments)
        return torch.zeros(1, 43, 75, 3), torch.zeros(1, 43, 75, 1), {}

    monkeypatch.setattr(gsplat, "spherical_harmonics", mock_spherical_harmonics)
    monkeypatch.setattr(gsplat, "rasterization", mock_rasterize)
    colours = cuda.compute_colours(splat, camera)
    image, alpha, _ = cuda.rasterize_splat(splat, camera, colours, [0.1, 0.2, 0.3], False)

    assert (image.shape, alpha.shape) == ((43, 75, 3), (43, 75))
    assert torch.allclose(
        render_splat(splat, camera, values=colours).image,
        render_splat(splat, camera).image,
        atol=1e-5,
    )
    shapes = [
        tuple(call_arguments[name].shape) for name in ("viewmats", "Ks", "backgrounds", "opacities")
    ]
    assert shapes == [(1, 4, 4), (1, 3, 3), (1, 3), (120,)]
    covariances, _ = gsplat_torch._quat_scale_to_covar_preci(
        call_arguments["quats"], call_arguments["scales"], True, False
    )
    camera_arguments = (call_arguments[name] for name in ("viewmats", "Ks", "width", "height"))
    centres = gsplat_torch._fully_fused_projection(
        call_arguments["means"], covariances, *camera_arguments
    )[1][0]
    assert torch.allclose(
        centres, torch.from_numpy(camera.project(splat.positions.numpy())[0]), atol=1e-3
    )


def list_pixel_gaussians(arguments):
    """Return what gsplat's kernel lists for the `arguments` of `rasterize_to_indices_in_range`."""
    means, conics, opacities = (arguments[name][0] for name in ("means2d", "conics", "opacities"))
    tile_size, width = arguments["tile_size"], arguments["image_width"]
    tile_lists = arguments["flatten_ids"].tensor_split(arguments["isect_offsets"].flatten()[1:])
    start, stop = (arguments[name] * tile_size**2 for name in ("range_start", "range_end"))
    columns = []
    for pixel, transmittance in enumerate(arguments["transmittances"].flatten()):
        y, x = divmod(pixel, width)
        tile = y // tile_size * arguments["isect_offsets"].shape[2] + x // tile_size
        indices = tile_lists[tile][start:stop]
        dx, dy = (means[indices] - torch.tensor([x + 0.5, y + 0.5])).T
        a, b, c = conics[indices].T
        falloff = torch.exp(-(a * dx * dx + c * dy * dy) / 2 - b * dx * dy)
        alpha = (opacities[indices] * falloff).clamp_max(0.999)
        indices, alpha = indices[alpha >= 1 / 255], alpha[alpha >= 1 / 255]
        indices = indices[transmittance * (1 - alpha).cumprod(0) > 1e-4]
        columns.append(torch.stack([indices, torch.full_like(indices, pixel), 0 * indices]))
    return torch.cat(columns, dim=1).unbind()


def test_median_from_gsplat_lists_matches_cpu_kernels(monkeypatch):
    splat, camera = create_random_splat(150, size=0.08), create_asymmetric_camera(24, 16)
    splat.opacities.mul_(0.3)
    footprints, depths = cpu.autograd.compute_footprints(splat, camera)
    colours, background = splat.base_colours, [0.0] * 3
    image, alpha, expected = cpu.rasterize_splat(splat, camera, colours, background, True)
    order = depths.argsort()
    order = order[footprints[order, 6] > 0]
    # Each of the 4 x 6 tiles lists every Gaussian, so that the search takes several calls.
    projection = {
        "means2d": footprints[None, :, :2],
        "conics": footprints[None, :, 2:5],
        "opacities": splat.opacities[None],
        "tile_size": 4,
        "isect_offsets": len(order) * torch.arange(24).view(1, 4, 6),
        "flatten_ids": order.repeat(24),
    }
    signature = inspect.signature(gsplat.rasterize_to_indices_in_range)
    list_gaussians = mock.Mock(
        side_effect=lambda *args: list_pixel_gaussians(signature.bind(*args).arguments)
    )
    monkeypatch.setattr(gsplat, "rasterize_to_indices_in_range", list_gaussians)
    result = image[None], alpha[None, ..., None], projection
    monkeypatch.setattr(gsplat, "rasterization", lambda **_: result)
    cuda.rasterize_splat(splat, camera, colours, background, False)
    list_gaussians.assert_not_called()
    assert torch.equal(cuda.rasterize_splat(splat, camera, colours, background, True)[2], expected)
    assert list_gaussians.call_count > 1 and 0.1 < (expected < 0).float().mean() < 0.9


@pytest.mark.gpu
@pytest.mark.parametrize("degree", [0, 1, 3])
def test_gsplat_matches_cpu_kernels(runtime, degree):
    runtime.network_device = "cuda"
    assert get_render_device(runtime).type == "cuda", runtime.notices
    results = []
    for device_name in "cpu", "cuda":
        splat = clone_with_gradients(create_random_splat(400, degree).to(device_name))
        rendering = render_splat(
            splat,
            create_asymmetric_camera(),
            background=(0.2, 0.5, 0.9),
            mean_depth=True,
            median_depth=True,
        )
        loss = rendering.image.square().sum() + rendering.alpha.sum()
        results.append(
            [
                *vars(rendering).values(),
                *torch.autograd.grad(loss, list(splat.get_tensors().values())),
            ]
        )
    for cpu_result, gpu_result in zip(*results, strict=True):
        assert (cpu_result - gpu_result.cpu()).norm() < 0.01 * cpu_result.norm()


@pytest.mark.gpu
@pytest.mark.parametrize("channel_count", [1, 2, 6, 40])
def test_gsplat_blends_any_channel_count(channel_count):
    splat, values = create_random_splat(), torch.rand(120, channel_count)
    gpu_image = render_splat(
        splat.to("cuda"), create_asymmetric_camera(), values=values.cuda()
    ).image.cpu()
    assert (
        gpu_image - render_splat(splat, create_asymmetric_camera(), values=values).image
    ).abs().mean() < 1e-4


@pytest.mark.gpu
@pytest.mark.parametrize("gaussian_count", [0, 5])
def test_gsplat_renders_background_with_zero_gradient_for_empty_frustum(gaussian_count):
    splat = create_random_splat(gaussian_count)
    splat.positions[:, 2] -= 100
    splat = clone_with_gradients(splat.to("cuda"))
    rendering = render_splat(
        splat, create_asymmetric_camera(), background=(0.25, 0.5, 1.0), median_depth=True
    )
    assert (rendering.image.cpu() == torch.tensor([0.25, 0.5, 1.0])).all()
    assert not rendering.alpha.any() and not rendering.median_depth.any()
    assert not torch.autograd.grad(rendering.image.sum(), splat.opacities)[0].any()
