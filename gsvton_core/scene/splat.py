"""A set of 3D Gaussians."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from .harmonics import COEFFICIENT_COUNTS, CONSTANT_BASIS, compute_harmonics_rotation
from .similarity import Similarity, normalize_vectors
from .views import compute_digest


@dataclass(frozen=True, eq=False)
class Splat:
    """Float32 tensors with one row per Gaussian."""

    positions: torch.Tensor  # (N, 3)
    scales: torch.Tensor  # (N, 3), standard deviations
    wxyz: torch.Tensor  # (N, 4), rotation quaternions; consumers normalise them
    opacities: torch.Tensor  # (N,), 0 to 1
    harmonics: torch.Tensor  # (N, 1 | 4 | 9 | 16, 3)

    def __post_init__(self) -> None:
        count, coefficient_count = len(self.positions), self.harmonics.shape[1]
        expected_shapes = [
            (count, 3),
            (count, 3),
            (count, 4),
            (count,),
            (count, coefficient_count, 3),
        ]
        for (name, tensor), shape in zip(self.get_tensors().items(), expected_shapes, strict=True):
            if tensor.shape != shape or tensor.dtype != torch.float32:
                raise ValueError(
                    f"{name} must be float32 {shape}, not {tensor.dtype} {tuple(tensor.shape)}"
                )
        if coefficient_count not in COEFFICIENT_COUNTS:
            raise ValueError(
                f"{coefficient_count} harmonic coefficients match no degree from 0 to 3"
            )

    @staticmethod
    def from_arrays(
        positions: np.ndarray,
        scales: np.ndarray,
        wxyz: np.ndarray,
        opacities: np.ndarray,
        harmonics: np.ndarray,
    ) -> Splat:
        """Return a splat of contiguous float32 copies of the arrays, on the CPU."""
        arrays = positions, scales, wxyz, opacities, harmonics
        return Splat(*(torch.from_numpy(np.array(a, np.float32, order="C")) for a in arrays))

    @staticmethod
    def from_surfels(
        positions: np.ndarray,
        normals: np.ndarray,
        colours: np.ndarray,
        radius: float | np.ndarray,
        opacity: float | np.ndarray,
        thickness_ratio: float = 0.2,
        x_axes: np.ndarray | None = None,
    ) -> Splat:
        """Return flat Gaussians of degree 0 that are perpendicular to the unit `normals` (N, 3).

        `colours` is RGB (N, 3) from 0 to 1. The standard deviation is `radius` in the tangent
        plane, and `radius * thickness_ratio` along the normal. With the unit tangents `x_axes`
        (N, 3), `radius` is (N, 2): along those axes, and across them.
        """
        count = len(positions)
        # Surfels are two-sided, so flip normals to +Z, where the halfway quaternion is stable.
        x, y, z = (normals * np.where(normals[:, 2:] < 0, -1, 1)).T
        wxyz = np.column_stack([1 + z, -y, x, np.zeros(count)])
        if x_axes is None:
            radii = np.broadcast_to(radius, count)[:, None].repeat(2, 1)
        else:
            # The inverse of that rotation brings each tangent into the XY plane.
            radii, lifts = np.asarray(radius), x_axes[:, 2] / (1 + z)
            halves = np.arctan2(x_axes[:, 1] - y * lifts, x_axes[:, 0] - x * lifts)[:, None] / 2
            half_turns = np.column_stack([np.zeros(count), x, y, 1 + z])
            wxyz = np.cos(halves) * wxyz + np.sin(halves) * half_turns
        return Splat.from_arrays(
            positions,
            np.column_stack([radii, thickness_ratio * radii.min(1)]),
            normalize_vectors(wxyz),
            np.broadcast_to(opacity, count),
            (colours[:, None] - 0.5) / CONSTANT_BASIS,
        )

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def degree(self) -> int:
        """The spherical harmonic degree, 0 to 3."""
        return COEFFICIENT_COUNTS.index(self.harmonics.shape[1])

    @property
    def base_colours(self) -> torch.Tensor:
        """Each Gaussian's view-independent RGB colour (N, 3), clamped to 0 to 1."""
        return (self.harmonics[:, 0] * CONSTANT_BASIS + 0.5).clamp(0, 1)

    @cached_property
    def digest(self) -> str:
        return compute_digest(*(tensor.numpy() for tensor in self.get_tensors().values()))

    def get_tensors(self) -> dict[str, torch.Tensor]:
        """Return the tensors by field name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map_tensors(self, function: Callable[[torch.Tensor], torch.Tensor]) -> Splat:
        """Return a splat with `function` applied to each tensor."""
        return Splat(**{name: function(tensor) for name, tensor in self.get_tensors().items()})

    def to(self, device: torch.device | str) -> Splat:
        return self.map_tensors(lambda tensor: tensor.to(device))

    def select(self, indices: torch.Tensor | np.ndarray) -> Splat:
        """Return the Gaussians at `indices`, which may also be a boolean mask (N,)."""
        return self.map_tensors(lambda tensor: tensor[torch.as_tensor(indices)])

    def with_degree(self, degree: int) -> Splat:
        """Return the splat with its harmonics truncated or zero-padded to `degree`."""
        padding = COEFFICIENT_COUNTS[degree] - self.harmonics.shape[1]
        return replace(self, harmonics=torch.nn.functional.pad(self.harmonics, (0, 0, 0, padding)))

    def concatenate(self, *others: Splat) -> Splat:
        """Return these Gaussians followed by those of `others`, at the highest degree of any."""
        degree = max(splat.degree for splat in (self, *others))
        tensor_dicts = [splat.with_degree(degree).get_tensors() for splat in (self, *others)]
        return Splat(
            **{
                name: torch.cat([tensors[name] for tensors in tensor_dicts])
                for name in tensor_dicts[0]
            }
        )

    def apply_transform(self, transform: Similarity) -> Splat:
        """Return the splat with `transform` applied, spherical harmonics included. CPU only."""
        w, x, y, z = Rotation.from_matrix(transform.rotation).as_quat(True, scalar_first=True)
        quaternion_matrix = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
        harmonics_rotation = compute_harmonics_rotation(transform.rotation, self.harmonics.shape[1])
        return Splat.from_arrays(
            transform.transform_points(self.positions.double().numpy()),
            self.scales.numpy() * transform.scale,
            self.wxyz.numpy() @ quaternion_matrix.T,
            self.opacities.numpy(),
            harmonics_rotation.astype(np.float32) @ self.harmonics.numpy(),
        )
