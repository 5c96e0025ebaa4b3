"""Times the CPU renderer beside ComfyUI's RenderSplat, on a splat and on one ten times larger."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.imaging.masks import compute_iou
from gsvton_core.io.splat.splat_file import read_splat
from gsvton_core.render import render_splat
from gsvton_core.scene.camera import Camera
from gsvton_core.scene.orbit import build_orbit_cameras
from gsvton_core.scene.splat import Splat

from .common import create_host_renderer, measure_median_seconds
from .inputs import subdivide_splat

SIZE = 512, 768
_COPY_SPACING = 0.8  # fraction of the splat's width, so that neighbouring copies overlap


def replicate_splat(splat: Splat) -> Splat:
    """Return ten copies of `splat` in two staggered rows."""
    spacing = _COPY_SPACING * float(splat.positions[:, 0].max() - splat.positions[:, 0].min())
    offsets = torch.tensor([[index * spacing / 2, 0, index % 2 * spacing] for index in range(10)])
    copies = splat.map_tensors(lambda tensor: torch.cat([tensor] * 10))
    return replace(copies, positions=copies.positions + offsets.repeat_interleave(len(splat), 0))


def benchmark_scene(name: str, splat: Splat, camera: Camera) -> None:
    """Print row `name`: the render times of `splat` from `camera`, and the renderers' mask IoU."""
    trainable_splat = splat.map_tensors(lambda tensor: tensor.clone().requires_grad_())
    upstream = torch.rand(camera.height, camera.width, 3)

    def run_forward_backward() -> None:
        torch.autograd.grad(
            render_splat(trainable_splat, camera).image,
            list(trainable_splat.get_tensors().values()),
            upstream,
        )

    render_host_frame = create_host_renderer(splat, camera)
    mask_iou = compute_iou(
        render_host_frame().numpy() > 0.5, render_splat(splat, camera).alpha.numpy() > 0.5
    )
    host_seconds = measure_median_seconds(render_host_frame, 3, warm_up=False)
    forward_seconds, total_seconds = (
        measure_median_seconds(lambda: render_splat(splat, camera), 21),
        measure_median_seconds(run_forward_backward, 21),
    )
    print(
        f"| {name} | {len(splat):,} | {host_seconds * 1000:,.0f} ms "
        f"| {forward_seconds * 1000:.0f} ms, {host_seconds / forward_seconds:.0f}x "
        f"| {total_seconds * 1000:.0f} ms, {host_seconds / total_seconds:.0f}x | {mask_iou:.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splat", type=Path, help="an upright person as PLY")
    person = read_splat(parser.parse_args().splat, TerminalRuntime())
    print("| Scene | Gaussians | RenderSplat | Forward | Forward and backward | Outline IoU |")
    print("|---|---|---|---|---|---|")
    scenes = {
        "As given": person,
        "Ten times finer": subdivide_splat(person),
        "Ten copies": replicate_splat(person),
    }
    for name, splat in scenes.items():
        benchmark_scene(
            name, splat, build_orbit_cameras(splat.positions.numpy(), [(0, 5)], *SIZE)[0]
        )


if __name__ == "__main__":
    main()
