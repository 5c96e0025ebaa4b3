"""The rendering interface, which dispatches to the CPU or CUDA backend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import torch

from ..errors import require_library
from ..scene.camera import Camera
from ..scene.splat import Splat
from . import cuda

_MIN_DEPTH_ALPHA = 1e-6  # lower bound of the mean depth's divisor, for empty pixels

type Colour = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Rendering:
    """Differentiable float32 images. Depths are along the camera's z axis, and 0 where empty."""

    image: torch.Tensor  # (H, W, C)
    alpha: torch.Tensor  # (H, W)
    mean_depth: torch.Tensor | None = None  # (H, W)
    median_depth: torch.Tensor | None = None  # (H, W), where alpha first reaches 0.5


def render_splat(
    splat: Splat,
    camera: Camera,
    *,
    values: torch.Tensor | None = None,
    background: Colour | None = None,
    mean_depth: bool = False,
    median_depth: bool = False,
) -> Rendering:
    """Render the colours of `splat`, or per-Gaussian `values` (N, C), from `camera`.

    Rendering runs on the device of `splat`. `background` is RGB from 0 to 1 and defaults to zeros.
    Each depth map is None unless requested.
    """
    if values is not None and (values.ndim != 2 or len(values) != len(splat)):
        raise ValueError(f"values must be ({len(splat)}, C), not {tuple(values.shape)}")
    channels = compute_colours(splat, camera) if values is None else values.float()
    channel_count = channels.shape[1]
    if background is not None and channel_count != 3:
        raise ValueError(f"background requires values with 3 channels, not {channel_count}")
    background_values = list(background or [0.0] * channel_count)
    if mean_depth:
        channels = torch.cat([channels, _compute_depths(splat, camera)[:, None]], dim=1)
        background_values.append(0.0)
    image, alpha, median_indices = _get_backend(splat).rasterize_splat(
        splat, camera, channels, background_values, median_depth
    )
    mean_depth_map = median_depth_map = None
    if mean_depth:
        image, mean_depth_map = (
            image[..., :channel_count],
            image[..., channel_count] / alpha.clamp_min(_MIN_DEPTH_ALPHA),
        )
    if median_depth:
        # Pixels whose alpha stays below 0.5 have index -1, which selects the appended zero.
        median_depth_map = torch.nn.functional.pad(_compute_depths(splat, camera), (0, 1))[
            median_indices
        ]
    return Rendering(image, alpha, mean_depth_map, median_depth_map)


def render_image(splat: Splat, camera: Camera, background: Colour) -> np.ndarray:
    """Return `splat` rendered from `camera` over `background`, as uint8 RGB (H, W, 3)."""
    with torch.no_grad():
        image = render_splat(splat, camera, background=background).image
    # In place and on the device, so that a quarter of the bytes are copied from a GPU.
    return image.clamp_(0, 1).mul_(255).add_(0.5).to(torch.uint8).cpu().numpy()


def render_sequence(
    splat: Splat, cameras: Sequence[Camera], background: Colour
) -> Iterator[np.ndarray]:
    """Yield `render_image`'s result for each of `cameras`, to within one level on the CPU.

    On the CPU this is several times faster, and renders ahead while the caller uses a frame.
    """
    if splat.positions.is_cuda:
        return (render_image(splat, camera, background) for camera in cameras)
    with require_library("numba", "Rendering"):
        from .sequence import iter_frames
    return iter_frames(splat, cameras, background)


def render_depth(splat: Splat, camera: Camera) -> np.ndarray:
    """Return the float32 median depth (H, W) of `splat` from `camera`, in world units.

    The depth is 0 where alpha is below 0.5.
    """
    depth = render_splat(splat, camera, median_depth=True).median_depth
    assert depth is not None
    return depth.cpu().numpy()


def compute_colours(splat: Splat, camera: Camera) -> torch.Tensor:
    """Return the non-negative RGB colours (N, 3) of `splat` as viewed from `camera`."""
    return _get_backend(splat).compute_colours(splat, camera)


def _get_backend(splat: Splat) -> ModuleType:
    if splat.positions.is_cuda:
        return cuda
    with require_library("numba", "Rendering"):
        from . import cpu
    return cpu


def _compute_depths(splat: Splat, camera: Camera) -> torch.Tensor:
    forward_axis = splat.positions.new_tensor(camera.rotation[2])
    return splat.positions @ forward_axis + float(camera.translation[2])
