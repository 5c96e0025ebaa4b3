"""Checks of the solver's arguments. Its kernels do not check indices."""

import numpy as np

from .collider import NO_PART, Collider
from .mesh import ClothMesh
from .pins import Pins


def _check_values(
    name: str, array: np.ndarray, shape: tuple[int, ...], low: float = -np.inf, high: float = np.inf
) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    invalid = array[~(np.isfinite(array) & (array >= low) & (array <= high))]
    if invalid.size:
        raise ValueError(f"{name} must be finite and in [{low}, {high}], got {invalid[0]}")


def validate_arguments(
    mesh: ClothMesh, positions: np.ndarray, collider: Collider, anchors: np.ndarray, pins: Pins
) -> None:
    """Raise `ValueError` for an array with a wrong shape or with a value out of range."""
    vertex_count, face_count, body_count = len(positions), len(mesh.faces), len(collider.part_ids)
    _check_values("positions", positions, (vertex_count, 3))
    _check_values("anchors", anchors, (vertex_count,), 0, body_count - 1)
    _check_values("mesh.faces", mesh.faces, (face_count, 3), 0, vertex_count - 1)
    _check_values("mesh.rest_corners", mesh.rest_corners, (face_count, 3, 2))
    _check_values("mesh.bending_factors", mesh.bending_factors, (face_count,), 0)
    keyframe_count = max(len(collider.keyframes), 1)
    _check_values("collider.keyframes", collider.keyframes, (keyframe_count, body_count, 3))
    _check_values("collider.faces", collider.faces, (len(collider.faces), 3), 0, body_count - 1)
    _check_values("collider.clearances", collider.clearances, (body_count,))
    _check_values("collider.part_ids", collider.part_ids, (body_count,), NO_PART)
    _check_values("pins.indices", pins.indices, (len(pins.indices),), 0, vertex_count - 1)
    _check_values("pins.stiffness", pins.stiffness, (len(pins.indices),), 0, 1)
    if not len(mesh.remove_degenerate_faces().faces):
        raise ValueError("mesh.rest_corners must contain a triangle with a positive area")
