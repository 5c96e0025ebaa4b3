"""Similarity transforms: rotation, uniform scale and translation, without reflection."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_ORTHOGONALITY_TOLERANCE = 1e-3  # per element; allows for matrices rounded in text files
_MIN_NORM = 1e-12  # avoids a division by zero


@dataclass(frozen=True, eq=False)
class Similarity:
    """Maps a point p to `scale * rotation @ p + translation`."""

    rotation: np.ndarray
    translation: np.ndarray
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not (is_rotation(self.rotation) and self.scale > 0):
            raise ValueError("A similarity needs a proper rotation and a positive scale.")

    @staticmethod
    def create_identity() -> Similarity:
        return Similarity(np.eye(3), np.zeros(3))

    @staticmethod
    def from_scale(scale: float) -> Similarity:
        """Return the scaling by `scale` about the origin."""
        return Similarity(np.eye(3), np.zeros(3), scale)

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Return the transformed (..., 3) `points`."""
        return self.scale * points @ self.rotation.T + self.translation

    def compose(self, first: Similarity) -> Similarity:
        """Return the transform that applies `first` and then this one."""
        rotation = self.rotation @ first.rotation
        return Similarity(
            rotation, self.transform_points(first.translation), self.scale * first.scale
        )

    def compute_inverse(self) -> Similarity:
        """Return the inverse transform."""
        inverse_rotation = self.rotation.T
        return Similarity(
            inverse_rotation, -inverse_rotation @ self.translation / self.scale, 1 / self.scale
        )


def is_rotation(matrix: np.ndarray) -> bool:
    """Return whether the 3 x 3 `matrix` is orthogonal with a positive determinant."""
    return bool(
        np.allclose(matrix @ matrix.T, np.eye(3), atol=_ORTHOGONALITY_TOLERANCE)
        and np.linalg.det(matrix) > 0
    )


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` scaled to unit length along the last axis. Zero vectors stay zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), _MIN_NORM)
