"""Scores how far the cut of a worn garment is from its product's."""

import numpy as np

from ..garment.spec import GarmentSpec
from ..scene.subject import CATEGORY_LABELS, Label, Subject
from .cut_proportions import CutProportions, measure_product, measure_worn

_MISSING_GARMENT_ERROR = 100.0  # percent, reported if there is too little cloth to measure
_FLAT_PRESENTATIONS = "flat", "hanger"
# A flare that is spread out in the photo collapses into folds, to as little as this power of it.
_HANGING_FLARE_EXPONENT = 0.35
_CROP_DISTANCE = 0.03  # metres; a hem this near the person's lowest point may be cut off


def compute_cut_error(subject: Subject, spec: GarmentSpec) -> float:
    """Return the largest deviation, in percent, of the garment on `subject` from `spec`.

    `subject` must have a body. If the hem is hidden or cut off, only the sleeves are compared.
    """
    assert subject.body is not None
    positions = subject.splat.positions.cpu().numpy()
    points = positions[np.isin(subject.labels, CATEGORY_LABELS[spec.category])]
    if not (worn := measure_worn(points, subject.body, spec)):
        return _MISSING_GARMENT_ERROR
    lowest_y = positions[subject.labels != Label.OTHER, 1].max()
    is_hem_hidden = spec.type_name == "bodysuit" or points[:, 1].max() > lowest_y - _CROP_DISTANCE
    deviations = compare_proportions(worn[0], worn[1], spec)
    return 100 * (deviations["sleeve_extent"] if is_hem_hidden else max(deviations.values()))


def compare_proportions(
    front: CutProportions, flat: CutProportions, spec: GarmentSpec
) -> dict[str, float]:
    """Return the relative deviation of each worn proportion from that of `spec`, by field name.

    A garment in a photo is somewhere between filled and flat, so any value between `front` and
    `flat` matches. For a flat lay or a hanger, only the flatter half of that range does.
    """
    product, filled_aspect_ratio = measure_product(spec), front.aspect_ratio
    if spec.presentation in _FLAT_PRESENTATIONS:
        filled_aspect_ratio = (front.aspect_ratio + flat.aspect_ratio) / 2
    hanging_flare = min(product.flare, product.flare**_HANGING_FLARE_EXPONENT)
    return {
        "length": _compute_range_gap([front.length], [product.length]),
        "aspect_ratio": _compute_range_gap(
            [filled_aspect_ratio, flat.aspect_ratio], [product.aspect_ratio]
        ),
        "flare": _compute_range_gap([front.flare, flat.flare], [hanging_flare, product.flare]),
        "sleeve_extent": abs(front.sleeve_extent - product.sleeve_extent),
    }


def _compute_range_gap(first: list[float], second: list[float]) -> float:
    """Return the relative gap between the ranges of two lists of positive values; 0 on overlap."""
    return float(max(min(first) / max(second), min(second) / max(first), 1) - 1)
