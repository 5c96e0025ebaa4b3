"""Timing and memory helpers, and ComfyUI's renderer as a baseline."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from gsvton_core.scene.camera import Camera
from gsvton_core.scene.splat import Splat


def measure_median_seconds(
    function: Callable[[], object], repeats: int, warm_up: bool = True
) -> float:
    """Return the median wall time of `repeats` calls of `function`, in seconds."""
    if warm_up:
        function()
    times = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_time)
    return statistics.median(times)


def get_peak_gigabytes() -> float:
    """Return this process's peak RSS in GB, on Linux. `getrusage` would include the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def print_columns(columns: list[dict[str, str]]) -> None:
    """Print `columns` as Markdown table rows, one for each key."""
    for name in dict.fromkeys(name for column in columns for name in column):
        print("|", " | ".join([name, *(column.get(name, "") for column in columns)]), "|")


def create_host_renderer(splat: Splat, camera: Camera) -> Callable[[], torch.Tensor]:
    """Return a function that runs ComfyUI's RenderSplat on the CPU and returns its mask.

    The function renders one frame of `splat` from `camera`, at the node's default settings.
    """
    sys.path.insert(0, os.environ["GSVTON_TEST_HOST"])
    from comfy import cli_args

    cli_args.args.cpu = True
    from comfy_api.latest import Types
    from comfy_extras.nodes_gaussian_splat import RenderSplat

    def to_viewer_coords(point: np.ndarray) -> dict[str, float]:
        return {"x": point[0], "y": -point[1], "z": -point[2]}

    positions, scales, wxyz, opacities, harmonics = (t[None] for t in splat.get_tensors().values())
    batch = Types.SPLAT(positions, scales, wxyz, opacities[..., None], harmonics)
    camera_info = {
        "position": to_viewer_coords(camera.position),
        "target": to_viewer_coords(camera.position + camera.rotation[2]),
        "fov": np.degrees(2 * np.arctan(min(camera.width, camera.height) / 2 / camera.fx)),
    }

    @torch.inference_mode()
    def render_frame() -> torch.Tensor:
        return RenderSplat.execute(
            batch,
            camera.width,
            camera.height,
            frames=1,
            splat_scale=1.0,
            sharpen=2.0,
            headlight_shading=0.0,
            opacity_threshold=0.0,
            background="#000000",
            render_style="color",
            camera_info=camera_info,
        ).args[1][0]

    return render_frame
