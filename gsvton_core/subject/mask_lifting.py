"""Lifts 2D masks onto Gaussians: each pixel votes with each Gaussian's blending weight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..imaging.masks import erode_mask
from ..optimize.visibility import accumulate_contributions
from ..render import render_splat
from ..runtime import Runtime, track_progress
from ..scene.splat import Splat
from ..scene.subject import Label
from .masks import ViewMasks

_MIN_RELATIVE_AGREEMENT = 0.75  # fraction of the best view's agreement; below it is an outlier
_SILHOUETTE_EROSION = 2  # pixels at the silhouette's edge that do not vote


@dataclass(frozen=True, eq=False)
class Votes:
    """Blending weights summed per Gaussian, in units of pixels."""

    inside: np.ndarray  # (N,), over the pixels inside the mask
    total: np.ndarray  # (N,), over all pixels

    @property
    def inside_fraction(self) -> np.ndarray:
        """The fraction (N,) of each Gaussian's weight that is inside the mask; 0 if it has none."""
        return self.inside / np.maximum(self.total, 1e-9)


def lift_masks(splat: Splat, views: Sequence[ViewMasks], runtime: Runtime) -> dict[Label, Votes]:
    """Return the votes on `splat` for each label, summed over the `views` that are not outliers."""
    votes_by_label: dict[Label, list[Votes]] = {}
    for view in track_progress(views, "Lifting masks", runtime):
        # Masks are background at the silhouette's edge, which is no evidence against the garment.
        interior_mask = erode_mask(
            render_splat(splat, view.camera).alpha.cpu().numpy() > 0.5, _SILHOUETTE_EROSION
        )
        channels = np.dstack(
            [interior_mask, *(mask * interior_mask for mask in view.masks.values())]
        )
        sums = accumulate_contributions(splat, view.camera, channels)
        for column, label in enumerate(view.masks, start=1):
            votes_by_label.setdefault(label, []).append(Votes(sums[:, column], sums[:, 0]))
    return {
        label: _sum_votes(_reject_outlier_views(votes)) for label, votes in votes_by_label.items()
    }


def _sum_votes(view_votes: Sequence[Votes]) -> Votes:
    return Votes(
        np.sum([votes.inside for votes in view_votes], 0),
        np.sum([votes.total for votes in view_votes], 0),
    )


def _reject_outlier_views(view_votes: Sequence[Votes]) -> list[Votes]:
    """Return the elements of `view_votes` that agree with the majority.

    SAM's score does not identify failed masks. Views are removed one at a time, because an outlier
    also lowers the agreement of its neighbours.
    """
    inliers = list(view_votes)
    while len(inliers) > 2:
        pooled_votes = _sum_votes(inliers)
        agreements = [_compute_agreement(votes, pooled_votes) for votes in inliers]
        if min(agreements) >= _MIN_RELATIVE_AGREEMENT * max(agreements):
            break
        del inliers[int(np.argmin(agreements))]
    return inliers


def _compute_agreement(votes: Votes, pooled_votes: Votes) -> float:
    """Return the weighted IoU of one view's `votes` with the other views in `pooled_votes`.

    Gaussians that are visible only in that view count as agreeing.
    """
    other_votes = Votes(pooled_votes.inside - votes.inside, pooled_votes.total - votes.total)
    shared_weight = np.minimum(votes.total, other_votes.total)
    is_inside, is_inside_others = votes.inside_fraction > 0.5, other_votes.inside_fraction > 0.5
    inside_weight, missed_weight = (
        votes.total @ is_inside,
        shared_weight @ (is_inside_others & ~is_inside),
    )
    return float(
        (inside_weight - shared_weight @ (is_inside & ~is_inside_others))
        / (inside_weight + missed_weight + 1e-9)
    )
