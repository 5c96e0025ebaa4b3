"""Derives every size of a garment from its size chart, or from typical grading."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..garment.chart_interpretation import InterpretedChart, interpret_chart
from ..garment.garment_types import GARMENT_TYPES
from ..garment.standard_sizes import GRADINGS, STANDARD_SIZE_NAMES, count_size_steps
from ..io.products.size_chart import GIRTH_NAMES, SizeChart
from .bodice import add_yoke_allowance, remove_yoke_allowance
from .bottoms import choose_waist_level
from .garment_size import GarmentSize
from .sizing import Sizing

# A chart's length corrects the photo's scale by at most these factors. A larger difference means
# that the photo's length was misread, which says nothing about the size of its print.
_CHART_SCALE_RANGE = 0.8, 1.25
_MIN_HIP_EASE_RATIO = 0.45  # of the chest's ease; what a bodice keeps at the hips


def grade_sizes(sizing: Sizing, chart: SizeChart | None) -> tuple[list[Sizing], tuple[str, ...]]:
    """Return the made-to-measure `sizing` in each size of `chart`, and any notices.

    Without `chart`, the sizes are `STANDARD_SIZE_NAMES`.
    """
    type_name, names = sizing.spec.type_name, chart.size_names if chart else STANDARD_SIZE_NAMES
    grading, letter_steps = GRADINGS[type_name], list(map(count_size_steps, names))
    steps = np.array([step or 0 for step in letter_steps])
    if chart:
        values = interpret_chart(chart, type_name)
    else:
        body = {name: v + grading.girth_step * steps for name, v in grading.body_girths.items()}
        values = InterpretedChart({}, body)
    has_lengths = not values.garment.keys().isdisjoint(("length", "inseam"))
    style = replace(sizing.style, fit=0, length=1 if has_lengths else sizing.style.length)
    notices = [
        f"The {name} setting is ignored, because the size determines it."
        for name in ("fit", "length")
        if style.size and getattr(style, name) != getattr(sizing.style, name)
    ]
    sizing = replace(sizing, style=style)
    offsets = _compute_body_offsets(sizing, values)
    primary_offsets = offsets[sizing.primary_girth_name]
    if None in letter_steps:
        steps = (primary_offsets - np.median(primary_offsets)) / grading.girth_step
    base_index = int(np.abs(steps).argmin())
    girths = measure_wearer_girths(sizing)[sizing.primary_girth_name] + primary_offsets
    girths = values.garment.get(sizing.primary_girth_name, girths + sizing.design_ease)
    scale, lengths = _grade_lengths(sizing, values.garment, grading.length_step * steps, base_index)
    measurements = values.garment | {sizing.primary_girth_name: girths} | lengths
    graded_lengths = lengths.get("length", lengths.get("inseam", grading.length_step * steps))
    sizes = (
        GarmentSize(
            name,
            {key: float(series[index]) for key, series in measurements.items()},
            {key: float(series[index]) for key, series in offsets.items()},
            scale,
            float(graded_lengths[index] - graded_lengths[base_index]),
            float(girths[index] / girths[base_index]),
        )
        for index, name in enumerate(names)
    )
    return [_apply_size(sizing, size) for size in sizes], (*values.notices, *notices)


def list_girth_levels(sizing: Sizing) -> dict[str, float]:
    """Return the form's level of each girth. The waist of a lower garment is its waistband."""
    form = sizing.form
    waist_level = (
        choose_waist_level(sizing) if sizing.spec.category == "lower" else form.waist_level
    )
    return {"chest": form.chest_level, "waist": waist_level, "hip": form.hip_level}


def measure_wearer_girths(sizing: Sizing) -> dict[str, float]:
    """Return the bare girths at `list_girth_levels`. `sizing` must be made to measure."""
    form = sizing.form
    girths = {name: getattr(form.body.measurements, f"{name}_cm") for name in GIRTH_NAMES}
    levels = np.array([form.waist_level, list_girth_levels(sizing)["waist"]])
    girths["waist"] += float(np.diff(form.trunk.get_girths(levels))[0])
    return girths


def _compute_body_offsets(sizing: Sizing, values: InterpretedChart) -> dict[str, np.ndarray]:
    """Return `GarmentSize.body_offsets` with an array over the sizes for each girth name."""
    form, wearer_girths = sizing.form, measure_wearer_girths(sizing)
    is_lower, offsets = sizing.spec.category == "lower", dict[str, np.ndarray]()
    for name in GIRTH_NAMES:
        if name in values.body:
            offsets[name] = values.body[name] - getattr(form.body.measurements, f"{name}_cm")
        elif name in values.garment and name == sizing.primary_girth_name:
            offsets[name] = values.garment[name] - sizing.design_ease - wearer_girths[name]
    if "waist" in values.garment and GARMENT_TYPES[sizing.spec.type_name].has_legs | is_lower:
        # A waistband is drafted without ease.
        level = list_girth_levels(sizing)["waist"]
        offsets["waist"] = values.garment["waist"] - form.trunk.get_girths(level)
    known = offsets.get(sizing.primary_girth_name, offsets.get("waist"))
    assert known is not None  # `interpret_chart` requires one
    # A girth that the chart omits follows the others, but is never too small for the wearer.
    followers = known.clip(-_MIN_HIP_EASE_RATIO * max(sizing.design_ease, 0))
    return dict.fromkeys(GIRTH_NAMES, followers) | offsets


def _grade_lengths(
    sizing: Sizing, given: Mapping[str, np.ndarray], increments: np.ndarray, base_index: int
) -> tuple[float, dict[str, np.ndarray]]:
    """Return the scale that all sizes share, and their fixed lengths.

    `increments` are the typical differences from the base size's length.
    """
    spec, garment_type = sizing.spec, GARMENT_TYPES[sizing.spec.type_name]
    if garment_type.has_legs:  # unless the chart gives it, the wearer chooses a leg length
        return sizing.scale, {name: given[name] for name in ("length", "inseam") if name in given}
    stature, photo_length = GRADINGS[spec.type_name].stature, spec.measurements["length"]
    scale = sizing.compute_scale(stature)
    if sizing.construction.has_briefs:
        return scale, {}
    if "length" in given:
        length = given["length"][base_index]
        drop = remove_yoke_allowance(length) if garment_type.has_bodice else length
        ratio = np.clip(drop / (scale * photo_length), *_CHART_SCALE_RANGE)
        return scale * float(ratio), {"length": given["length"]}
    drop = max(scale * photo_length, sizing.construction.min_length * stature.torso_length)
    drop *= sizing.style.length
    length = add_yoke_allowance(drop) if garment_type.has_bodice else drop
    return scale, {"length": length + increments}


def _apply_size(sizing: Sizing, size: GarmentSize) -> Sizing:
    """Return `sizing` in `size`, with the form of the body for which that size is cut."""
    levels = list_girth_levels(sizing)
    offsets = [size.body_offsets[name] for name in levels]
    return replace(sizing, form=sizing.form.offset_girths([*levels.values()], offsets), size=size)
