"""Assigns one label to each Gaussian from multi-view votes."""

import numpy as np
from scipy.spatial import KDTree

from ..errors import TryOnError
from ..render import get_render_device
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.subject import Label
from .background_removal import find_person_gaussians
from .label_completion import complete_labels
from .mask_lifting import Votes, lift_masks
from .masks import ViewMasks, override_label, segment_garment_masks
from .skin_detection import build_skin_models, find_skin, smooth_colours
from .view_embedding import ViewEmbedder

_MIN_VOTE_FRACTION = 0.5  # of the votes, for a label to win over OTHER
_VOTE_NEIGHBOURS = 16  # visible Gaussians whose votes are pooled
_MIN_VOTE_WEIGHT = 0.5  # pixels of contribution, for a Gaussian to count as visible
_BOUNDARY_WIDTH = 0.012  # metres by which a mask's edge may be misplaced
_COLOUR_WEIGHT = 0.12  # metres per unit of RGB difference in the neighbour search
_COLOUR_NEIGHBOURS = 4  # reference Gaussians averaged per label
_MIN_REFERENCE_COUNT = 16  # Gaussians; a label with fewer gets no boundary Gaussians
# Favours UPPER, because a mixed-colour Gaussian left behind would show as a rim of the old top.
_UPPER_BIAS = 1.2
_MIN_UPPER_GAUSSIANS = 50  # with fewer, no top was found


def label_gaussians(
    splat: Splat,
    embedder: ViewEmbedder,
    user_masks: dict[Label, list[ViewMasks]],
    mask_view_count: int,
) -> np.ndarray:
    """Return a uint8 `Label` (N,) per Gaussian of the upright `splat`.

    `user_masks` replace SAM's for their labels. SAM runs, on at most `mask_view_count` views,
    unless they include the upper garment. Raise TryOnError if no top is found.
    """
    skeleton, runtime = embedder.skeleton, embedder.runtime
    is_person = find_person_gaussians(splat, skeleton)
    person = splat.select(is_person)
    positions, colours = person.positions.numpy(), smooth_colours(person)
    skin_models = build_skin_models(positions, colours, skeleton)
    is_skin = find_skin(positions, colours, skin_models, skeleton)
    device_splat = person.to(get_render_device(runtime))
    view_masks: list[ViewMasks] = []
    if Label.UPPER not in user_masks:
        view_masks = segment_garment_masks(device_splat, is_skin, embedder, mask_view_count)
    for label, overrides in user_masks.items():
        view_masks = override_label(view_masks, overrides, label)
    voted_labels = _vote_labels(person, skeleton, lift_masks(device_splat, view_masks, runtime))
    labels = np.full(len(splat), Label.OTHER, np.uint8)
    labels[is_person] = complete_labels(
        voted_labels, positions, colours, is_skin, skeleton, user_masks.keys()
    )
    return labels


def _vote_labels(splat: Splat, skeleton: Skeleton, votes: dict[Label, Votes]) -> np.ndarray:
    """Return the uint8 label (N,) that wins `votes` for each Gaussian, or `Label.OTHER`."""
    positions = splat.positions.numpy()
    fractions = np.zeros((len(Label), len(positions)))
    fractions[Label.OTHER] = _MIN_VOTE_FRACTION
    for label, label_votes in votes.items():
        fractions[label] = _smooth_vote_fractions(positions, label_votes)
    hips, neck = skeleton.get_midpoint("HIP"), skeleton.get_midpoint("SHOULDER")
    fractions[Label.LOWER, (positions - (hips + neck) / 2) @ (hips - neck) < 0] = 0
    voted_labels = fractions.argmax(0).astype(np.uint8)
    if (voted_labels == Label.UPPER).sum() < _MIN_UPPER_GAUSSIANS:
        raise TryOnError("No top was found on the person. Give masks of it yourself.")
    return _refine_labels_by_colour(
        splat, voted_labels, votes[Label.UPPER].total > _MIN_VOTE_WEIGHT
    )


def _smooth_vote_fractions(positions: np.ndarray, votes: Votes) -> np.ndarray:
    """Return the inside fraction (N,) of `votes`, averaged over visible neighbours in `positions`.

    This also labels hidden Gaussians, which have no votes but would show once the top is removed.
    """
    visible_indices = np.nonzero(votes.total > _MIN_VOTE_WEIGHT)[0]
    if len(visible_indices) < _VOTE_NEIGHBOURS:
        return np.zeros(len(positions))
    voters = visible_indices[
        KDTree(positions[visible_indices]).query(positions, _VOTE_NEIGHBOURS, workers=-1)[1]
    ]
    weights = np.sqrt(votes.total[voters])
    return (weights * votes.inside_fraction[voters]).sum(1) / weights.sum(1)


def _refine_labels_by_colour(
    splat: Splat, voted_labels: np.ndarray, is_visible: np.ndarray
) -> np.ndarray:
    """Return `voted_labels` with each boundary Gaussian reassigned by position and colour.

    This aligns a hem with the colour edge, and removes small isolated components.
    """
    positions = splat.positions.numpy()
    is_interior = np.zeros(len(voted_labels), bool)
    for label in np.unique(voted_labels):
        has_label, other_labels_tree = (
            voted_labels == label,
            KDTree(positions[(voted_labels != label) & is_visible]),
        )
        boundary_distances, _ = other_labels_tree.query(
            positions[has_label], distance_upper_bound=_BOUNDARY_WIDTH, workers=-1
        )
        is_interior[has_label] = np.isinf(boundary_distances)
    features = np.hstack([positions, _COLOUR_WEIGHT * splat.base_colours.numpy()])
    distances = np.full((len(Label), (~is_interior).sum()), np.inf)
    for label in np.unique(voted_labels):
        reference_features = features[is_interior & is_visible & (voted_labels == label)]
        if len(reference_features) >= _MIN_REFERENCE_COUNT:
            distances[label] = (
                KDTree(reference_features)
                .query(features[~is_interior], _COLOUR_NEIGHBOURS, workers=-1)[0]
                .mean(1)
            )
    if np.isinf(distances[Label.UPPER]).any():
        return voted_labels
    distances[Label.UPPER] /= _UPPER_BIAS
    refined_labels = voted_labels.copy()
    refined_labels[~is_interior] = distances.argmin(0)
    return refined_labels
