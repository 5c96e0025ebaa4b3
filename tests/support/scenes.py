"""Small random scenes and a runtime that records progress, notices and device placements."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from gsvton_core.scene.camera import Camera
from gsvton_core.scene.similarity import normalize_vectors
from gsvton_core.scene.splat import Splat


def create_random_splat(count=120, degree=3, seed=0, spread=0.6, size=0.12):
    rng = np.random.default_rng(seed)
    return Splat.from_arrays(
        rng.normal(0, spread, (count, 3)),
        size * np.exp(rng.normal(0, 0.6, (count, 3))),
        normalize_vectors(rng.normal(size=(count, 4))),
        rng.uniform(0.05, 0.98, count),
        rng.normal(0, 0.5, (count, (degree + 1) ** 2, 3)),
    )


def create_asymmetric_camera(width=75, height=43):
    """Return a camera with an off-centre principal point, fx != fy and a non-tile-aligned size."""
    camera = Camera.from_look_at(np.zeros(3), np.array([0.7, -0.5, -2.6]), width, height, 60.0)
    return replace(camera, fy=66.0, cx=width * 0.46, cy=height * 0.55)


def clone_with_gradients(splat):
    return splat.map_tensors(lambda tensor: tensor.clone().requires_grad_())


class CancelledError(BaseException):
    pass


@dataclass
class RecordingRuntime:
    cache_directory: Path
    model_directories: list[Path]
    network_device: str = os.environ.get("GSVTON_TEST_DEVICE", "cpu")
    cancel_at: str | None = None
    cancel_after: int = 1
    reports: list[tuple[str, int]] = field(default_factory=list)
    stages: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    placements: list[list[str]] = field(default_factory=list)
    previews: int = 0
    is_offline: bool = False

    def report_progress(self, stage, done, total, preview=None):
        self.reports.append((stage, done))
        if stage not in self.stages:
            self.stages.append(stage)
        if preview is not None and not self.previews:
            assert preview().dtype == np.uint8
            self.previews += 1
        if stage == self.cancel_at and done >= self.cancel_after:
            raise CancelledError

    def notify(self, message):
        self.notices.append(message)

    def get_device(self, reserve_bytes=0):
        return torch.device(self.network_device)

    def move_to_device(self, networks, working_bytes):
        self.placements.append([type(network.module).__name__ for network in networks])
        for network in networks:
            network.module.to(self.get_device())
