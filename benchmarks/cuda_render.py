"""Times our CUDA renderer against a direct gsplat call, and compares CUDA with CPU output."""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import gsplat
import torch
from torch import Tensor

from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.io.splat.splat_file import read_splat
from gsvton_core.render import render_splat
from gsvton_core.scene.camera import Camera
from gsvton_core.scene.orbit import build_orbit_cameras, compute_orbit_angles
from gsvton_core.scene.splat import Splat

from .common import print_columns
from .cuda import measure_cuda_seconds, require_gpu
from .inputs import subdivide_splat
from .render import SIZE

type RenderFunction = Callable[[Splat], Tensor]
WARM_UP_COUNT, REPEAT_COUNT = 20, 301
COMPARED_VIEWS = 8
_HARMONICS_NOISE_STD = 0.05  # makes every coefficient non-zero


def render_with_core(camera: Camera, splat: Splat) -> Tensor:
    """Return the (H, W, 3) image of `splat` from `camera`, using this package's renderer."""
    return render_splat(splat, camera).image


def create_gsplat_renderer(camera: Camera, packed: bool) -> RenderFunction:
    """Return gsplat's fastest render function: `camera` already on the GPU, and no background."""
    pose, intrinsics = (
        torch.tensor(matrix[None], dtype=torch.float32).cuda()
        for matrix in (camera.world_to_camera, camera.intrinsics)
    )

    def render_image(splat: Splat) -> Tensor:
        gaussians = splat.positions, splat.wxyz, splat.scales, splat.opacities, splat.harmonics
        view = pose, intrinsics, camera.width, camera.height
        return gsplat.rasterization(*gaussians, *view, sh_degree=splat.degree, packed=packed)[0][0]

    return render_image


def clone_with_gradients(splat: Splat) -> Splat:
    """Return a copy of `splat` whose tensors require gradients."""
    return splat.map_tensors(lambda tensor: tensor.clone().requires_grad_())


def compute_gradients(
    render_image: RenderFunction, splat: Splat, upstream: Tensor
) -> tuple[Tensor, ...]:
    """Return the gradient of each tensor of `splat`, given the image gradient `upstream`."""
    return torch.autograd.grad(render_image(splat), list(splat.get_tensors().values()), upstream)


def measure_median_milliseconds(*functions: Callable[[], object]) -> list[float]:
    """Return the median time in ms of each of `functions`.

    The calls are interleaved, so that system load affects all functions equally.
    """
    rounds = [
        [measure_cuda_seconds(function) for function in functions]
        for _ in range(WARM_UP_COUNT + REPEAT_COUNT)
    ]
    return [1000 * statistics.median(times) for times in zip(*rounds[WARM_UP_COUNT:], strict=True)]


def benchmark_speed(splat: Splat) -> dict[str, str]:
    """Return table cells that compare forward and backward times on `splat` with gsplat's."""
    (camera,) = build_orbit_cameras(splat.positions.numpy(), [(0, 5)], *SIZE)
    device_splat, upstream = splat.to("cuda"), torch.rand(camera.height, camera.width, 3).cuda()
    renderers = (
        partial(render_with_core, camera),
        create_gsplat_renderer(camera, False),
        create_gsplat_renderer(camera, True),
    )
    passes: dict[str, list[Callable[[], object]]] = {
        "Forward": [partial(render_image, device_splat) for render_image in renderers],
        "Forward and backward": [
            partial(compute_gradients, renderer, clone_with_gradients(device_splat), upstream)
            for renderer in renderers
        ],
    }
    results = {}
    for name, functions in passes.items():
        our_ms, *gsplat_ms = measure_median_milliseconds(*functions)
        results[name] = (
            f"{our_ms:.2f} ms against {min(gsplat_ms):.2f} ms, {our_ms / min(gsplat_ms):.2f}x"
        )
    (depth_ms,) = measure_median_milliseconds(
        lambda: render_splat(device_splat, camera, median_depth=True)
    )
    return results | {"Forward with median depth": f"{depth_ms:.1f} ms"}


def compare_with_cpu(splat: Splat) -> dict[str, str]:
    """Return the worst PSNR and relative gradient error of CUDA against the CPU, on `splat`.

    The worst case is taken over several views and the five parameter tensors.
    """
    psnrs, errors = [], []
    for camera in build_orbit_cameras(
        splat.positions.numpy(), compute_orbit_angles(COMPARED_VIEWS), *SIZE
    ):
        render_image, upstream = (
            partial(render_with_core, camera),
            torch.rand(camera.height, camera.width, 3),
        )
        difference = render_image(splat) - render_image(splat.to("cuda")).cpu()
        psnrs.append(float(-10 * difference.square().mean().log10()))
        on_cpu, on_gpu = (
            compute_gradients(
                render_image, clone_with_gradients(splat.to(device)), upstream.to(device)
            )
            for device in ("cpu", "cuda")
        )
        pairs = zip(on_cpu, on_gpu, strict=True)
        errors += [float((cpu - gpu.cpu()).norm() / cpu.norm()) for cpu, gpu in pairs]
    return {
        "PSNR against the CPU": f"{min(psnrs):.1f} dB",
        "Gradients' error": f"{max(errors):.3%}",
    }


def add_random_harmonics(splat: Splat) -> Splat:
    """Return `splat` with random spherical harmonics of degree 3 added."""
    harmonics = splat.with_degree(3).harmonics
    return replace(splat, harmonics=harmonics + _HARMONICS_NOISE_STD * torch.randn_like(harmonics))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splat", type=Path, help="an upright person as PLY")
    path = parser.parse_args().splat
    require_gpu()
    torch.manual_seed(0)
    person = read_splat(path, TerminalRuntime())
    scenes = {
        "As given": person,
        "Harmonics of degree 3": add_random_harmonics(person),
        "Ten times finer": subdivide_splat(person),
    }
    print_columns(
        [
            {"": name} | benchmark_speed(splat) | compare_with_cpu(splat)
            for name, splat in scenes.items()
        ]
    )


if __name__ == "__main__":
    main()
