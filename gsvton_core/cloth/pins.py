"""Soft constraints that hold cloth vertices at their location on the collider's surface."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..render.cpu.jit import compile_kernel
from ..scene.similarity import normalize_vectors
from .motion import ColliderMotion
from .proximity import Fans


@dataclass(frozen=True, eq=False)
class Pins:
    """Vertices that follow their initial anchors tangentially, and are free along the normal."""

    indices: np.ndarray  # (P,) int, cloth vertices
    stiffness: np.ndarray  # (P,), from 0 for free to 1 for rigid


class PinTargets(NamedTuple):
    """The line that each pinned vertex is held to during one frame."""

    vertices: np.ndarray  # (P,) int32
    gains: np.ndarray  # (P,) float32, the fraction of the error that one substep removes
    start_lines: np.ndarray  # (P, 2, 3) float32, a point and a direction
    end_lines: np.ndarray


def compute_pin_lines(
    points: np.ndarray, anchors: np.ndarray, motion: ColliderMotion, fans: Fans
) -> np.ndarray:
    """Return the lines (K, P, 2, 3) along the normals of `anchors` that carry `points` (P, 3)."""
    origins = motion.surfaces[:, anchors, :3]
    normals = motion.normals[:, anchors, :3]
    edges = motion.surfaces[:, fans.corners[fans.starts[anchors], 0], :3] - origins
    tangents = normalize_vectors(np.cross(normals, edges))
    axes = np.stack([tangents, np.cross(normals, tangents)], axis=2)
    coordinates = np.einsum("pij,pj->pi", axes[0], points - origins[0])
    feet = origins + np.einsum("kpij,pi->kpj", axes, coordinates)
    return np.ascontiguousarray(np.stack([feet, normals], axis=2), np.float32)


@compile_kernel
def solve_pins(positions: np.ndarray, targets: PinTargets, fraction: float) -> None:
    """Move the pinned `positions` towards their lines at `fraction` of the frame."""
    vertices, gains, start, end = targets
    for pin, vertex in enumerate(vertices):
        x = start[pin, 0, 0] + fraction * (end[pin, 0, 0] - start[pin, 0, 0]) - positions[vertex, 0]
        y = start[pin, 0, 1] + fraction * (end[pin, 0, 1] - start[pin, 0, 1]) - positions[vertex, 1]
        z = start[pin, 0, 2] + fraction * (end[pin, 0, 2] - start[pin, 0, 2]) - positions[vertex, 2]
        nx, ny, nz = start[pin, 1, 0], start[pin, 1, 1], start[pin, 1, 2]
        height = (x * nx + y * ny + z * nz) / (nx * nx + ny * ny + nz * nz + 1e-12)
        positions[vertex, 0] += gains[pin] * (x - height * nx)
        positions[vertex, 1] += gains[pin] * (y - height * ny)
        positions[vertex, 2] += gains[pin] * (z - height * nz)
