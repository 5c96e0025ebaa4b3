"""Finds the Gaussians of a replaced garment, including those that have another label."""

import numpy as np
from scipy.spatial import KDTree

from ...imaging.skin import to_log_opponent
from ...scene.body import BodyRegion
from ...scene.subject import GARMENT_LABELS, Label, Subject
from ...scene.voxel_grid import find_components
from ...subject.label_correction import find_typical_colours
from .exposure import SEAM_MARGIN, Exposure
from .garment_infill import KeptGarment
from .skin_infill import find_unseen_skin

# Lengths are in metres.
_FOG_THICKNESS = 0.03  # a surface's Gaussians lie up to this far outside its median depth
_MAX_HEM_DISTANCE = 0.04  # a kept top's or a shoe's Gaussians lie this far beyond its visible edge
_MAX_SKIN_HEIGHT = 0.02  # above the skin; higher Gaussians near the old garment are part of it
_MAX_REMNANT_DISTANCE = 0.06  # from the old garment; Gaussians further away are not part of it
_MIN_BACKGROUND_FRACTION = 0.01  # of the Gaussians; with fewer far from the body, there is no room
_MAX_FLOATER_DISTANCE = 0.1  # along the body from the old garment
_COMPONENT_VOXEL_SIZE = 0.01  # Gaussians in adjacent voxels are connected
_MIN_OBJECT_VOXEL_COUNT = 40  # a watch has about 60; a smaller component is a floater
_MIN_DETACHED_VOXEL_COUNT = 300  # likewise off the body, where a bag on a lost strap is larger
_MIN_SOLID_OPACITY = 0.1  # fainter Gaussians have arbitrary colours

# Skin is compared with the median colour of the old garment's nearest Gaussians.
_COLOUR_NEIGHBOUR_COUNT = 5
_MAX_REFERENCE_COUNT = 10_000  # bounds the cost of the search
_COLOUR_WEIGHTS = np.array([0.25, 1, 1])  # log-opponent; shading changes mostly the luminance
_MIN_SKIN_DISTANCE = 0.15  # in that space; a nearer colour is skin, whatever the garment's colour


def find_old_garment(
    subject: Subject, exposure: Exposure, kept_garment: KeptGarment | None
) -> np.ndarray:
    """Return a mask (N,) of the replaced garment, its remnants and the fog that it hid."""
    wearer, labels, anchors = exposure.wearer, subject.labels, exposure.wearer.anchors
    heights = wearer.surface.compute_heights(subject.splat.positions.cpu().numpy(), anchors)
    old_offsets = np.max([wearer.layer_offsets[label] for label in exposure.replaced_labels], 0)
    old_distances = exposure.old_distances[anchors]
    is_old, is_near = np.isin(labels, exposure.replaced_labels), old_distances < SEAM_MARGIN
    is_in_fog = is_near & (heights < old_offsets[anchors] + _FOG_THICKNESS)

    is_remnant = (labels == Label.SKIN) & is_near
    is_remnant |= _find_unworn_remnants(subject, exposure, is_in_fog, heights)
    for label in Label.SHOES, *GARMENT_LABELS:
        is_layer = (labels == label) & ~is_old
        is_boundary = is_layer & (old_distances < _MAX_HEM_DISTANCE)
        is_remnant |= is_boundary & find_typical_colours(subject, is_old, is_layer & ~is_boundary)
        # A layer's Gaussians can be outside the old garment's surface only near its own edge.
        max_distances = np.where(heights < old_offsets[anchors], SEAM_MARGIN, _MAX_HEM_DISTANCE)
        is_stray = wearer.layer_distances[label][anchors] > max_distances
        is_remnant |= is_layer & is_in_fog & is_stray
    if kept_garment is not None and kept_garment.label == Label.LOWER:
        is_outside = (kept_garment.depths[anchors] < 0) & (old_distances < _MAX_REMNANT_DISTANCE)
        is_remnant |= (labels == Label.LOWER) & (is_near | is_outside)
    elif kept_garment is not None:
        is_remnant |= wearer.samples.is_behind_lower
        is_remnant |= _find_floaters(subject, (labels == Label.UPPER) & ~is_remnant) & is_near
    is_candidate = (labels == Label.SKIN) & (anchors >= 0) & ~is_remnant
    is_remnant |= _find_stained_skin(subject, exposure, is_old, is_candidate, heights)
    return is_old | (is_remnant & (anchors >= 0) & ~subject.accessory_mask)


def _find_unworn_remnants(
    subject: Subject, exposure: Exposure, fog_mask: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    """Return a mask (N,) of the background and object Gaussians that belong to the old garment.

    `fog_mask` (N,) selects those within that garment, and `heights` (N,) are above the body.
    """
    surface, anchors = exposure.wearer.surface, exposure.wearer.anchors
    is_other, is_object = (
        (subject.labels == label) & (anchors >= 0) for label in (Label.OTHER, Label.OBJECT)
    )
    is_floater = _find_floaters(subject, is_object, heights < _FOG_THICKNESS)
    if (anchors < 0).mean() < _MIN_BACKGROUND_FRACTION:
        is_floater |= is_other
    is_affected = (exposure.old_distances < _MAX_FLOATER_DISTANCE) | (exposure.cover.depths > 0)
    is_sleeve = surface.select_regions(BodyRegion.UPPER_ARM, BodyRegion.FOREARM)
    is_sleeve &= exposure.wearer.layer_distances[Label.SKIN] > SEAM_MARGIN
    return is_floater & is_affected[anchors] | fog_mask & (
        is_other | is_object & is_sleeve[anchors]
    )


def _find_floaters(
    subject: Subject, candidate_mask: np.ndarray, contact_mask: np.ndarray | None = None
) -> np.ndarray:
    """Return a mask (N,) of the Gaussians in `candidate_mask` that form only small components.

    A component may be larger if `contact_mask` (N,), which selects the Gaussians that touch the
    person, is given and has none of it.
    """
    is_floater = np.zeros_like(candidate_mask)
    if candidate_mask.any():
        points = subject.splat.positions.cpu().numpy()[candidate_mask]
        components, voxel_counts = find_components(points, _COMPONENT_VOXEL_SIZE)
        is_small = voxel_counts < _MIN_OBJECT_VOXEL_COUNT
        if contact_mask is not None:
            is_detached = np.bincount(components, contact_mask[candidate_mask]) == 0
            is_small |= is_detached & (voxel_counts < _MIN_DETACHED_VOXEL_COUNT)
        is_floater[candidate_mask] = is_small[components]
    return is_floater


def _find_stained_skin(
    subject: Subject,
    exposure: Exposure,
    old_mask: np.ndarray,
    candidate_mask: np.ndarray,
    heights: np.ndarray,
) -> np.ndarray:
    """Return a mask (N,) of the candidates beside the old garment that are not like skin.

    They have the colour of `old_mask` nearby, their `heights` (N,) are well above the skin, or
    no view shows them and they have another colour than skin.
    """
    splat, wearer = subject.splat.to("cpu"), exposure.wearer
    positions, colours = splat.positions.numpy(), splat.base_colours.numpy()
    is_stained = np.zeros_like(old_mask)
    references = np.flatnonzero(old_mask & (splat.opacities.numpy() > _MIN_SOLID_OPACITY))
    references = references[:: 1 + len(references) // _MAX_REFERENCE_COUNT]
    rows = np.flatnonzero(candidate_mask)
    distances, nearest = KDTree(positions[references]).query(
        positions[rows], _COLOUR_NEIGHBOUR_COUNT, distance_upper_bound=_MAX_REMNANT_DISTANCE
    )
    is_near = np.isfinite(distances[:, -1])
    rows, anchors = rows[is_near], wearer.anchors[rows[is_near]]
    own_colours = to_log_opponent(colours[rows])
    old_distances, skin_distances = (
        np.linalg.norm((own_colours - to_log_opponent(reference)) * _COLOUR_WEIGHTS, axis=1)
        for reference in (
            np.median(colours[references[nearest[is_near]]], axis=1),
            exposure.layer_colours[Label.SKIN].colours[anchors],
        )
    )
    is_stained[rows] = skin_distances > np.maximum(old_distances, _MIN_SKIN_DISTANCE)
    is_stained[rows] |= find_unseen_skin(exposure)[anchors] & (skin_distances > _MIN_SKIN_DISTANCE)
    is_stained[rows] |= heights[rows] > wearer.layer_offsets[Label.SKIN][anchors] + _MAX_SKIN_HEIGHT
    return is_stained
