"""A regulariser under which Gaussians form a smooth, opaque surface.

A few photos can also be reproduced by a translucent volume of unrelated Gaussians, which has a
fuzzy outline from any other viewpoint. The geometric terms are the co-circularity and co-normality
potentials of oriented particles (Szeliski and Tonnesen, 1992).
"""

import math
from dataclasses import dataclass

import torch
from scipy.spatial import KDTree

from ..scene.harmonics import CONSTANT_BASIS
from ..scene.splat import Splat

_NEIGHBOUR_COUNT = 16  # about two rings of a surface
_SEARCH_TOLERANCE = 0.5  # relative error of the approximate neighbour search
_PLANE_TOLERANCE = 1e-3  # metres; the distance to a neighbour's plane is penalised linearly above
_COLOUR_TOLERANCE = 0.03  # RGB, 0 to 1; linear above, so that the edges of a print stay sharp
_MAX_LOG_THICKNESS = math.log(0.3)  # of the scale along the normal over the tangential scale
_MAX_LOG_ASPECT = math.log(2)  # of the two tangential scales; longer Gaussians show as spikes
_SHAPE_WEIGHT = 0.01  # per unit of log scale beyond those two limits
_MIN_SCALE_WEIGHT = 0.3  # per unit of log scale below `min_scale`; exceeds a silhouette's gradient
_VIEW_COLOUR_WEIGHT = 0.01  # per squared coefficient; limits extrapolation beyond the cameras


@dataclass(frozen=True)
class PriorWeights:
    """Weights per Gaussian, relative to a loss that sums the colour error over pixels."""

    plane: float  # per metre from a neighbour's tangent plane
    normal: float  # per squared difference from a neighbour's unit normal
    colour: float  # per RGB distance from a neighbour's base colour
    opacity: float  # per unit of transparency; a negative value fades redundant Gaussians


class SurfacePrior:
    """The regulariser for Gaussians near `positions` (N, 3), whose third axes are their normals.

    Tangential scales below `min_scale`, in metres, are penalised. `smoothness` (N,) multiplies the
    terms that compare each Gaussian with its neighbours.
    """

    def __init__(
        self,
        positions: torch.Tensor,
        weights: PriorWeights,
        min_scale: float,
        smoothness: torch.Tensor,
    ) -> None:
        points = positions.detach().cpu().numpy()
        ranks = range(2, _NEIGHBOUR_COUNT + 2)  # rank 1 is the point itself
        indices = KDTree(points).query(points, ranks, _SEARCH_TOLERANCE, workers=-1)[1]
        # A missing neighbour has the index N.
        self._neighbours = torch.tensor(indices.T % len(points), device=positions.device)
        self._weights, self._min_log_scale = weights, math.log(min_scale)
        self._smoothness = smoothness

    def compute_loss(self, splat: Splat, iteration: int) -> torch.Tensor:
        """Return the scalar loss of `splat`, against one neighbour that `iteration` selects."""
        neighbours, weights = self._neighbours[iteration % _NEIGHBOUR_COUNT], self._weights
        normals, colours = compute_normals(splat), splat.harmonics[:, 0] * CONSTANT_BASIS
        other_positions, other_normals, other_colours = (
            values.detach().index_select(0, neighbours)
            for values in (splat.positions, normals, colours)
        )
        other_normals *= (normals.detach() * other_normals).sum(1, keepdim=True).sign()
        # With the mean normal, the distance is zero for any two points on a sphere.
        plane_distances = ((splat.positions - other_positions) * (normals + other_normals)).sum(1)
        colour_errors = (colours - other_colours).square().sum(1)
        roughness = (
            weights.plane * (plane_distances.square() / 4 + _PLANE_TOLERANCE**2).sqrt()
            + weights.normal * (normals - other_normals).square().sum(1)
            + weights.colour * (colour_errors + _COLOUR_TOLERANCE**2).sqrt()
        )
        return (
            roughness @ self._smoothness
            + weights.opacity * (1 - splat.opacities).sum()
            + _VIEW_COLOUR_WEIGHT * splat.harmonics[:, 1:].square().sum()
            + self._compute_scale_loss(splat.scales)
        )

    def _compute_scale_loss(self, scales: torch.Tensor) -> torch.Tensor:
        log_width, log_height, log_thickness = scales.log().unbind(1)
        excess_thickness = log_thickness - (log_width + log_height).detach() / 2
        shape_errors = (excess_thickness - _MAX_LOG_THICKNESS).relu() + (
            (log_width - log_height).abs() - _MAX_LOG_ASPECT
        ).relu()
        size_errors = (self._min_log_scale - torch.minimum(log_width, log_height)).relu()
        return _SHAPE_WEIGHT * shape_errors.sum() + _MIN_SCALE_WEIGHT * size_errors.sum()


def compute_normals(splat: Splat) -> torch.Tensor:
    """Return the unit third axes (N, 3) of `splat`, whose quaternions need not be normalised."""
    w, x, y, z = splat.wxyz.unbind(1)
    factor = 2 / splat.wxyz.square().sum(1)
    return torch.stack(
        [factor * (x * z + w * y), factor * (y * z - w * x), 1 - factor * (x * x + y * y)], dim=1
    )
