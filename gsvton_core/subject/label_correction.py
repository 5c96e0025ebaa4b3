"""Corrects hair and hand labels that the fitted body contradicts, since edits protect both."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..imaging.histogram import compute_bin_indices, compute_colour_histogram
from ..imaging.resample import to_uint8
from ..scene.body import BodyRegion
from ..scene.subject import GARMENT_LABELS, Label, Subject
from ..scene.voxel_grid import find_components

# Lengths are in metres.
_MAX_HAND_DISTANCE = 0.08  # from the body's hand; allows for fingers that the fit misses
_MAX_COLLAR_DISTANCE = 0.03  # from the top; hair further away is never in doubt
_VOXEL_SIZE, _MIN_LOCK_VOXEL_COUNT = 0.007, 40  # a smaller, detached piece is not a lock of hair
_MIN_FREQUENCY_RATIO = 4.0  # of a colour in one set of Gaussians over another


def correct_labels(subject: Subject) -> Subject:
    """Return `subject` with `Label.SKIN` for stray hand Gaussians and for collars labelled as hair.

    A drape removes such skin beside the garment that it replaces. `subject` must have a body.
    """
    assert subject.body
    labels, positions = subject.labels.copy(), subject.splat.positions.cpu().numpy()

    def find_near(mask: np.ndarray, points: np.ndarray, max_distance: float) -> np.ndarray:
        is_near = mask.copy()
        distances = KDTree(points).query(positions[mask], distance_upper_bound=max_distance)[0]
        is_near[mask] = np.isfinite(distances)
        return is_near

    is_hand, is_hair = labels == Label.HANDS, labels == Label.HAIR
    hand_vertices = subject.body.vertices[subject.body.regions == BodyRegion.HAND]
    is_stray = is_hand & ~find_near(is_hand, hand_vertices, _MAX_HAND_DISTANCE)
    is_doubtful = find_near(is_hair, positions[labels == Label.UPPER], _MAX_COLLAR_DISTANCE)
    is_worn = np.isin(labels, (Label.SKIN, *GARMENT_LABELS))
    is_collar = find_typical_colours(subject, is_worn, is_hair & ~is_doubtful)
    if is_hair.any():
        components, voxel_counts = find_components(positions[is_hair], _VOXEL_SIZE)
        is_collar[is_hair] |= voxel_counts[components] < _MIN_LOCK_VOXEL_COUNT
    labels[is_stray | (is_doubtful & is_collar)] = Label.SKIN
    return replace(subject, labels=labels)


def find_typical_colours(subject: Subject, mask: np.ndarray, other_mask: np.ndarray) -> np.ndarray:
    """Return a mask (N,) of the colours that are much commoner in `mask` than in `other_mask`."""
    if not other_mask.any():
        return np.zeros_like(mask)
    bins = compute_bin_indices(to_uint8(subject.splat.base_colours.cpu().numpy()))
    frequencies, other_frequencies = (
        compute_colour_histogram(bins[rows]) for rows in (mask, other_mask)
    )
    return (frequencies > _MIN_FREQUENCY_RATIO * other_frequencies)[bins]
