"""Labels the Gaussians of a person that no mask claims: skin, further layers, shoes and objects."""

from collections.abc import Collection

import numpy as np
from scipy.spatial import KDTree

from ..scene.skeleton import BodyPart, Joint, Skeleton
from ..scene.subject import GARMENT_LABELS, Label
from ..scene.voxel_grid import VoxelGrid, find_components
from .body_zones import find_foot_points, find_hand_points, find_head_points, find_wrist_points

_VOXEL_SIZE = 0.012  # metres; points in adjacent voxels are connected
_FACE_RADIUS = 0.07  # metres around the nose; contains the eyes and lips
_CONTACT_DISTANCE = 0.02  # metres; a component this near a garment touches it
_MIN_CONTACT_FRACTION = 0.05  # of a component's Gaussians
_COLOUR_WEIGHT = 0.25  # metres per unit of RGB difference in the neighbour search
_MAX_MATCH_DISTANCE = 0.03  # in that search; a nearer Gaussian continues its neighbour
_MAX_COLOUR_DISTANCE = 0.08  # RGB, 0 to 1, from the nearest colour of the label that is extended
_MAX_DISTANCE_RATIO = 0.6  # colour distance to that label over that to the face
_COLOUR_SAMPLE_COUNT = 500  # colours; bounds the search
_COLOUR_RANK = 50  # of the nearest samples; a tenth of them may be mislabelled
_MIN_OBJECT_DISTANCE = 0.07  # metres outside the capsules, for most of a carried object
_MIN_OBJECT_COUNT = 30  # Gaussians; a smaller component is noise
_MIN_CUFF_BALANCE = 0.3  # of one wrist's unlabelled Gaussians at the other; cuffs come in pairs
_ARM_PARTS = BodyPart.UPPER_ARM, BodyPart.FOREARM
_MIN_LOWER_DROP = 1.1  # torso lengths below the shoulders


def complete_labels(
    labels: np.ndarray,
    positions: np.ndarray,
    colours: np.ndarray,
    is_skin: np.ndarray,
    skeleton: Skeleton,
    fixed_labels: Collection[Label],
) -> np.ndarray:
    """Return `labels` (N,) of a person's Gaussians, with each `Label.OTHER` replaced.

    `is_skin` (N,) marks the `colours` (N, 3) of skin. No Gaussian is added to `fixed_labels`.
    """
    labels = labels.copy()
    growing_labels = [label for label in GARMENT_LABELS if label not in fixed_labels]
    is_head = find_head_points(positions, skeleton)
    is_head &= labels == Label.OTHER
    nose_distances = np.linalg.norm(positions - skeleton.joints[Joint.NOSE], axis=1)
    is_face = is_skin | (nose_distances < _FACE_RADIUS)
    labels[is_head] = np.where(is_face[is_head], Label.FACE, Label.HAIR)
    _extend_by_colour(labels, positions, colours, Label.HAIR)
    labels[(labels == Label.OTHER) & find_foot_points(positions, skeleton)] = Label.SHOES
    labels[(labels == Label.OTHER) & is_skin] = Label.SKIN
    _extend_by_similarity(labels, positions, colours, [*growing_labels, Label.HAIR, Label.SHOES])
    _label_carried_objects(labels, positions, skeleton)
    for label in growing_labels:
        _extend_by_colour(labels, positions, colours, label)
    _label_wrist_objects(labels, positions, skeleton)
    is_hand = find_hand_points(positions, skeleton)
    _label_components(labels, positions, colours, is_hand, skeleton, growing_labels)
    labels[is_hand & (labels == Label.SKIN)] = Label.HANDS
    return labels


def _extend_by_similarity(
    labels: np.ndarray, positions: np.ndarray, colours: np.ndarray, donor_labels: list[Label]
) -> None:
    """Give each unlabelled Gaussian the label of a donor near in position and colour, in place."""
    features = np.hstack([positions, _COLOUR_WEIGHT * colours])
    donors, rows = (
        np.flatnonzero(np.isin(labels, donor_labels)),
        np.flatnonzero(labels == Label.OTHER),
    )
    distances, nearest = KDTree(features[donors]).query(
        features[rows], distance_upper_bound=_MAX_MATCH_DISTANCE, workers=-1
    )
    is_matched = np.isfinite(distances)
    labels[rows[is_matched]] = labels[donors[nearest[is_matched]]]


def _extend_by_colour(
    labels: np.ndarray, positions: np.ndarray, colours: np.ndarray, label: Label
) -> None:
    """Give `label` to unlabelled Gaussians that are connected to it in its colours, in place."""
    is_seed, is_candidate = labels == label, labels == Label.OTHER
    if not is_seed.any() or not is_candidate.any():
        return
    own_distance, face_distance = (
        _compute_colour_distance(colours[is_candidate], colours[labels == reference])
        for reference in (label, Label.FACE)
    )
    is_candidate[is_candidate] = own_distance < np.minimum(
        _MAX_COLOUR_DISTANCE, _MAX_DISTANCE_RATIO * face_distance
    )
    grid = VoxelGrid.from_points(positions, _VOXEL_SIZE, _VOXEL_SIZE)
    labels[grid.find_connected_points(positions, is_seed, is_candidate)] = label


def _compute_colour_distance(colours: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return the distance (N,) of each of `colours` from the nearest common one of `references`."""
    if not len(references):
        return np.full(len(colours), np.inf)
    samples = references[np.linspace(0, len(references) - 1, _COLOUR_SAMPLE_COUNT).astype(int)]
    return KDTree(samples).query(colours, [_COLOUR_RANK], workers=-1)[0][:, 0]


def _label_carried_objects(labels: np.ndarray, positions: np.ndarray, skeleton: Skeleton) -> None:
    """Label each unlabelled component that mostly stands away from the body, in place."""
    if not len(rows := np.flatnonzero(labels == Label.OTHER)):
        return
    components, _ = find_components(positions[rows], _VOXEL_SIZE)
    is_distant = skeleton.find_nearest_parts(positions[rows])[1] > _MIN_OBJECT_DISTANCE
    sizes, distant_counts = np.bincount(components), np.bincount(components, is_distant)
    is_object = (sizes >= _MIN_OBJECT_COUNT) & (distant_counts > sizes / 2)
    labels[rows[is_object[components]]] = Label.OBJECT


def _label_wrist_objects(labels: np.ndarray, positions: np.ndarray, skeleton: Skeleton) -> None:
    """Label what is around one wrist only as an object, in place: a watch or a bracelet."""
    wrist_masks = find_wrist_points(positions, skeleton) & (labels == Label.OTHER)
    counts = wrist_masks.sum(1)
    if counts.max() >= _MIN_OBJECT_COUNT and counts.min() < _MIN_CUFF_BALANCE * counts.max():
        labels[wrist_masks[counts.argmax()]] = Label.OBJECT


def _label_components(
    labels: np.ndarray,
    positions: np.ndarray,
    colours: np.ndarray,
    is_hand: np.ndarray,
    skeleton: Skeleton,
    growing_labels: list[Label],
) -> None:
    """Label each connected component of unlabelled Gaussians, in place.

    A component that touches a garment is another layer of it, one that rises from a shoe is a sock
    or a boot, and any other is skin.
    """
    rows = np.flatnonzero(labels == Label.OTHER)
    if not len(rows):
        return
    points = positions[rows]
    components, _ = find_components(points, _VOXEL_SIZE)
    sizes = np.bincount(components)

    def compute_fractions(point_mask: np.ndarray) -> np.ndarray:
        """Return, for each point, the fraction of its component that is in `point_mask`."""
        return (np.bincount(components, point_mask) / sizes.clip(1))[components]

    def find_touching(*touched_labels: Label) -> np.ndarray:
        tree = KDTree(positions[np.isin(labels, touched_labels)])
        distances = tree.query(points, distance_upper_bound=_CONTACT_DISTANCE, workers=-1)[0]
        return compute_fractions(np.isfinite(distances)) > _MIN_CONTACT_FRACTION

    parts = skeleton.find_nearest_parts(points)[0]
    neck, hips = skeleton.get_midpoint("SHOULDER"), skeleton.get_midpoint("HIP")
    drop = (points - neck) @ (hips - neck) / ((hips - neck) @ (hips - neck))
    is_leg = (parts == BodyPart.SHIN) | ((parts == BodyPart.THIGH) & (drop > _MIN_LOWER_DROP))
    upper_distance, lower_distance = (
        _compute_colour_distance(colours[rows], colours[labels == label])
        for label in GARMENT_LABELS
    )
    may_be_lower = find_touching(Label.LOWER) & ~np.isin(parts, _ARM_PARTS)
    has_lower_colours = compute_fractions(lower_distance < upper_distance) > 0.5
    # The first condition that holds gives the label.
    choices = [
        (compute_fractions(is_hand[rows]) > 0.5, Label.HANDS),
        (np.isin(parts, (BodyPart.SHIN, BodyPart.FOOT)) & find_touching(Label.SHOES), Label.SHOES),
        (is_leg & find_touching(*GARMENT_LABELS), Label.LOWER),
        (has_lower_colours & may_be_lower, Label.LOWER),
        (find_touching(Label.UPPER), Label.UPPER),
        (may_be_lower, Label.LOWER),
    ]
    labels[rows] = Label.SKIN
    for condition, label in reversed(choices):
        if label in growing_labels or label not in GARMENT_LABELS:
            labels[rows[condition]] = label
