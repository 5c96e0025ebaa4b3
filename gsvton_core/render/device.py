"""Selects the device on which splats are rendered."""

import logging

import numpy as np
import torch

from ..runtime import Runtime
from ..scene.camera import Camera
from ..scene.splat import Splat
from .renderer import render_splat

_TEST_MIN_INTENSITY = 0.8  # 0 to 1, at the centre of a white surfel of opacity 0.9
_MAX_REASON_LENGTH = 300  # characters of gsplat's exception that the notice quotes

_LOGGER = logging.getLogger(__name__)
_render_device_cache: dict[torch.device, torch.device] = {}


def get_render_device(runtime: Runtime) -> torch.device:
    """Return the CUDA device of `runtime` if gsplat passes a test render on it, else the CPU.

    The result is cached per device for the lifetime of the process.
    """
    device = runtime.get_device()
    if device.type != "cuda":
        return torch.device("cpu")
    if device not in _render_device_cache:
        _render_device_cache[device] = (
            device if _try_start_gsplat(device, runtime) else torch.device("cpu")
        )
    return _render_device_cache[device]


def _try_start_gsplat(device: torch.device, runtime: Runtime) -> bool:
    """Return whether gsplat renders on `device`. Only an unexpected failure causes a notice."""
    from .gsplat_build import BuildBlocker, find_build_blocker, guard_build

    try:
        if (blocker := find_build_blocker()) is None:
            with guard_build(runtime):
                verify_renderer(device)
            return True
    # A broken gsplat imports, and then raises almost any exception type.
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0][:_MAX_REASON_LENGTH]
        blocker = BuildBlocker(reason, is_unexpected=True)
    message = (
        f"gsplat cannot run here ({blocker.reason}), so splats are rendered on the CPU. Networks "
        "stay on the GPU."
    )
    (runtime.notify if blocker.is_unexpected else _LOGGER.info)(message)
    return False


def verify_renderer(device: torch.device) -> None:
    """Render one white surfel on `device`; raise RuntimeError if the result is incorrect."""
    z_axis = np.array([[0.0, 0.0, 1.0]])
    surfel = Splat.from_surfels(z_axis, z_axis, np.ones((1, 3)), 0.5, 0.9).to(device)
    camera = Camera.from_look_at(z_axis[0], np.zeros(3), 16, 16, 16.0)
    if not float(render_splat(surfel, camera).image[8, 8, 0]) > _TEST_MIN_INTENSITY:
        raise RuntimeError("the centre pixel of the test render is too dark")
