"""Decimates a splat by merging similar neighbours, in uniform regions before detailed ones."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..scene.splat import Splat

_NEIGHBOUR_COUNT = 6  # merge candidates per Gaussian
_MERGE_FRACTION = 0.12  # of the Gaussian count, per iteration
_DISTANCE_WEIGHT = 0.02  # of the squared relative distance, against the squared colour difference
_DISTANCE_OFFSET = 0.1  # added to the squared relative distance, so that no merge has zero cost
_MAX_SCALE_GROWTH = 1.2  # factor by which excess opacity may enlarge a merged Gaussian
_MAX_OPACITY = 0.995  # of a merged Gaussian
_LEAF_SIZE = 256  # points per leaf of the k-d tree that orders the Gaussians in memory


def iter_simplified_splats(splat: Splat, target_count: int) -> Iterator[Splat]:
    """Yield `splat` after each merge iteration, until at most `target_count` Gaussians remain.

    Iteration also stops at `_NEIGHBOUR_COUNT` Gaussians. Nothing is yielded if `splat` is already
    small enough.
    """
    while len(splat) > max(target_count, _NEIGHBOUR_COUNT):
        # Spatial ordering gives memory locality, so the time per Gaussian does not grow with N.
        splat = splat.select(
            KDTree(splat.positions.numpy(), _LEAF_SIZE, balanced_tree=False).indices.copy()
        )
        first, second = _select_merge_pairs(
            splat, min(len(splat) - target_count, int(_MERGE_FRACTION * len(splat)) + 1)
        )
        keep_mask = np.ones(len(splat), bool)
        keep_mask[first] = keep_mask[second] = False
        splat = splat.select(keep_mask).concatenate(
            _merge_pairs(splat.select(first), splat.select(second))
        )
        yield splat


def _compute_masses(splat: Splat) -> np.ndarray:
    """Return opacity times the two largest scales of `splat`, as positive float64 (N,)."""
    return (splat.scales.double().topk(2).values.prod(1) * splat.opacities).numpy() + 1e-30


def _select_merge_pairs(splat: Splat, max_pairs: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two index arrays into `splat`: at most `max_pairs` disjoint pairs of lowest cost."""
    positions, colours = splat.positions.numpy(), splat.base_colours.numpy()
    sizes, masses, indices = (
        splat.scales.numpy().max(1),
        _compute_masses(splat),
        np.arange(len(splat)),
    )
    distances, neighbours = KDTree(positions, balanced_tree=False).query(
        positions, _NEIGHBOUR_COUNT + 1, workers=-1
    )
    dissimilarity = np.square(colours[neighbours] - colours[:, None]).sum(-1)
    dissimilarity += _DISTANCE_WEIGHT * (
        _DISTANCE_OFFSET + (distances / (sizes[neighbours] + sizes[:, None] + 1e-20)) ** 2
    )
    costs = (
        dissimilarity
        * masses[neighbours]
        * masses[:, None]
        / (masses[neighbours] + masses[:, None])
    )
    costs[neighbours == indices[:, None]] = np.inf
    partner, partner_cost = neighbours[indices, costs.argmin(1)], costs.min(1)
    # A pair is selected if neither of its Gaussians belongs to a pair of lower cost.
    rank = np.argsort(np.argsort(partner_cost))
    best_rank = rank.copy()
    np.minimum.at(best_rank, partner, rank)
    first = np.flatnonzero(
        (best_rank == rank) & (best_rank[partner] == rank) & (rank <= len(rank) / 2)
    )
    first = first[np.argsort(partner_cost[first])[:max_pairs]]
    return first, partner[first]


def _merge_pairs(first: Splat, second: Splat) -> Splat:
    """Merge `first` and `second` row by row, with each pair's mass-weighted mean and covariance."""
    masses = _compute_masses(first), _compute_masses(second)
    second_weight = (masses[1] / (masses[0] + masses[1]))[:, None]
    offset = (second.positions - first.positions).double().numpy()
    covariance = (second_weight * (1 - second_weight) * offset)[:, :, None] * offset[:, None]
    for splat, weight in (first, 1 - second_weight), (second, second_weight):
        wxyz = splat.wxyz.numpy() + np.array([1e-12, 0, 0, 0])  # files may have zero quaternions
        axes = (
            Rotation.from_quat(wxyz, scalar_first=True).as_matrix() * splat.scales.numpy()[:, None]
        )
        covariance += weight[..., None] * axes @ axes.transpose(0, 2, 1)
    variances, axes = np.linalg.eigh(covariance)
    variances, axes = variances[:, ::-1], axes[..., ::-1]  # a surfel's third axis is its normal
    axes[..., 2] *= np.sign(np.linalg.det(axes))[:, None]
    scales = np.sqrt(variances.clip(1e-30))
    opacities = (masses[0] + masses[1]) / scales[:, :2].prod(1)
    # Opacity cannot exceed 1, so the excess enlarges the Gaussian; otherwise cloth develops holes.
    scales[:, :2] *= np.sqrt(opacities).clip(1, _MAX_SCALE_GROWTH)[:, None]
    return Splat.from_arrays(
        first.positions.numpy() + second_weight * offset,
        scales,
        Rotation.from_matrix(axes).as_quat(scalar_first=True),
        opacities.clip(0, _MAX_OPACITY),
        first.harmonics.numpy()
        + second_weight[..., None] * (second.harmonics - first.harmonics).numpy(),
    )
