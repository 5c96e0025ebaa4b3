"""Changes a person's own Gaussians to suit a new garment: removal, infill and contact shadows."""

import numpy as np

from ...scene.splat import Splat
from ...scene.subject import Label, Subject
from ..worn_cloth import WornCloth
from .body_surface import MAX_GEODESIC_DISTANCE
from .cloth_cover import ClothIndex
from .exposure import Exposure, LightFunction, compute_exposure
from .garment_infill import KeptGarment, build_garment_infill, find_kept_garment
from .kept_gaussians import find_covered_objects, update_covered_layer
from .layering import find_tucked_vertices
from .old_garment import find_old_garment
from .skin_infill import build_skin
from .surface_samples import LAYER_LABELS
from .wearer import Wearer


def redress_person(
    subject: Subject,
    wearer: Wearer,
    cloth: WornCloth,
    replaced_labels: tuple[Label, ...],
    compute_light: LightFunction,
) -> tuple[np.ndarray, Splat, np.ndarray]:
    """Return the mask (N,) of Gaussians to remove, the splat to add and its uint8 labels.

    `cloth` replaces the garments with `replaced_labels`, or covers the top if there is none. Its
    own Gaussians are not included. Its vertices must be a result of `place_under_top`.
    `wearer` is the measurement of `subject`. The face, hair and hands are never in the mask.
    """
    cloth_index = ClothIndex(cloth, wearer.surface)
    exposure = compute_exposure(wearer, cloth_index, replaced_labels, compute_light)
    removed_mask, parts = find_covered_objects(subject, exposure), []
    if replaced_labels:
        kept_garment = find_kept_garment(exposure)
        removed_mask |= find_old_garment(subject, exposure, kept_garment)
        parts = _build_infill(exposure, kept_garment)
    is_covered_layer = (subject.labels != Label.UPPER) | (not replaced_labels)
    if Label.UPPER not in replaced_labels:
        is_covered_layer |= find_tucked_vertices(wearer)[wearer.anchors]
    for label in LAYER_LABELS:
        if label in replaced_labels:
            continue
        layer_mask = (subject.labels == label) & is_covered_layer & ~removed_mask
        update = update_covered_layer(subject, exposure, label, layer_mask)
        removed_mask |= update.removed_mask
        parts.append((update.copies, label))
    added_labels = np.concatenate([np.full(len(splat), label, np.uint8) for splat, label in parts])
    return removed_mask, Splat.concatenate(*(splat for splat, _ in parts)), added_labels


def _build_infill(
    exposure: Exposure, kept_garment: KeptGarment | None
) -> list[tuple[Splat, Label]]:
    """Return the skin and the part of `kept_garment` that the old garment hid, with labels."""
    if kept_garment is None:
        uncovered_depths = np.full(len(exposure.wearer.labels), -MAX_GEODESIC_DISTANCE)
        return [(build_skin(exposure, uncovered_depths), Label.SKIN)]
    return [
        (build_skin(exposure, kept_garment.depths), Label.SKIN),
        (build_garment_infill(exposure, kept_garment), kept_garment.label),
    ]
