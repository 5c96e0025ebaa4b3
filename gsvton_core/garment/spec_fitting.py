"""From a garment's cut-outs and their recognition to its `GarmentSpec`."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..segmentation.cutout import Cutout
from .construction_details import choose_details
from .cut_selection import CutSelection, select_cut
from .fabric_choice import choose_fabric
from .garment_types import GARMENT_TYPES, SLEEVES
from .landmarks import Points
from .layout import Layout
from .neckline import guess_back_neckline
from .neckline_features import NeckCandidates
from .neckline_search import find_neckline
from .pattern_fit import PatternFit, fit_patterns
from .pattern_image import PatternImage
from .recognition import Recognition
from .spec import GarmentSpec


def fit_spec(
    front: Cutout,
    back: Cutout | None = None,
    recognition: Recognition | None = None,
    type_names: Collection[str] = tuple(GARMENT_TYPES),
    corrections: Points = (),
) -> GarmentSpec:
    """Return the spec of one of `type_names`. Without `recognition`, the silhouette decides."""

    def get_attribute(attribute: str) -> str | None:
        return recognition.get_best(attribute) if recognition else None

    selection = _select_corrected_cut(front.mask, recognition, type_names, corrections)
    fit = selection.fit
    layout, neckline_name = _create_layout(front, fit), None
    if fit.cut.garment_type.has_bodice:
        neckline_name = fit.cut.neckline
    if neckline_name and all(fit.cut.has_shoulders):
        is_worn = get_attribute("presentation") == "worn"
        neckline, neckline_name = find_neckline(
            NeckCandidates(layout.source, fit, selection.neckline_probabilities, is_worn)
        )
        layout = replace(layout, neckline=neckline)
    layout = layout.apply_corrections(corrections)
    back_layout = None
    if back:
        back_fit = fit_patterns(back.mask, {fit.cut: 0}, selection.width_factor)[0]
        back_layout = replace(
            _create_layout(back, back_fit),
            neckline=layout.neckline and guess_back_neckline(layout.neckline),
            has_hood=layout.has_hood,
        )

    return GarmentSpec(
        layout,
        back_layout,
        "hood" if layout.has_hood else "crew" if neckline_name == "hood" else neckline_name,
        get_attribute("front") if neckline_name else None,
        choose_fabric(fit.cut.type_name, recognition.probabilities["fabric"])
        if recognition
        else None,
        get_attribute("pattern"),
        get_attribute("presentation"),
        selection.width_factor,
        selection.confidence,
        choose_details(fit.cut, recognition),
    )


def _select_corrected_cut(
    mask: np.ndarray,
    recognition: Recognition | None,
    type_names: Collection[str],
    corrections: Points,
) -> CutSelection:
    """Return the best cut that has each part on which `corrections` put a point."""
    selection = select_cut(mask, recognition, type_names)
    cut, named = selection.fit.cut, {name for name, _, _ in corrections}
    legged_types = [
        name
        for name in type_names
        if GARMENT_TYPES[name].has_legs and not GARMENT_TYPES[name].has_bodice
    ]
    if "crotch" in named and cut.type_name == "skirt" and legged_types:
        return select_cut(mask, recognition, legged_types)
    lacks_sleeves = "cuff" in named and cut.garment_type.has_bodice and cut.sleeve == "none"
    lacks_neck = bool(named & {"collar", "neckline"}) and not all(cut.has_shoulders)
    if lacks_sleeves or lacks_neck:
        category = cut.garment_type.category
        type_names = [name for name in type_names if GARMENT_TYPES[name].category == category]
        sleeves = SLEEVES[1:] if lacks_sleeves else SLEEVES
        return select_cut(mask, recognition, type_names, sleeves, may_be_bare=not lacks_neck)
    return selection


def _create_layout(cutout: Cutout, fit: PatternFit) -> Layout:
    source = PatternImage(cutout, fit.placement)
    return Layout(
        source, fit.cut, fit.values, fit.values["length"], None, fit.cut.neckline == "hood"
    )
