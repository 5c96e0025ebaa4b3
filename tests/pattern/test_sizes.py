"""Ready-made sizes: their patterns meet the chart, and are compared with the wearer."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.synthetic_specs import create_spec
from gsvton_core.body.body_model import load_body_model
from gsvton_core.body.posed_model import PosedModel
from gsvton_core.garment.flat_pattern import Cut
from gsvton_core.garment.garment_types import GARMENT_TYPES
from gsvton_core.garment.size_choice import SizeChoice
from gsvton_core.garment.style import Style
from gsvton_core.io.products.size_chart import ChartSeries, SizeChart
from gsvton_core.pattern.drafting import draft_pattern
from gsvton_core.pattern.dress_form import measure_dress_form
from gsvton_core.pattern.sewing_pattern import compute_arc_lengths
from gsvton_core.pattern.size_selection import SizeTooSmallError, select_size
from gsvton_core.pattern.sizing import Sizing
from gsvton_core.pattern.tape_lines import trace_tape_lines
from gsvton_core.sample.mannequin_body import solve_shape

BODIES = {
    "small": {"height_cm": 166, "chest_cm": 86, "waist_cm": 69, "hip_cm": 93},
    "large": {"height_cm": 172, "chest_cm": 105, "waist_cm": 88, "hip_cm": 111},
}
CHARTS = {
    "t-shirt": {"chest": (96, 106), "length": (66, 70)},
    "dress": {"chest": (92, 98), "waist": (76, 82), "hip": (104, 110), "length": (100, 103)},
    "trousers": {"waist": (78, 86), "hip": (98, 106), "inseam": (66, 68)},
    "skirt": {"waist": (76, 82), "hip": (98, 104), "length": (55, 58)},
    "jumpsuit": {"chest": (92, 98), "waist": (74, 80), "hip": (100, 106), "length": (130, 134)},
}


@cache
def build_body(body_name):
    model = load_body_model()
    return PosedModel(model, "female", solve_shape(model, "female", BODIES[body_name])).to_body()


@cache
def measure_form(body_name, has_legs):
    body = build_body(body_name)
    return measure_dress_form(body, np.full(len(body.vertices), 0.003), has_legs)


def select_for_body(type_name, size_name, chart=None, body_name="small", pattern=None, **style):
    garment_type = GARMENT_TYPES[type_name]
    spec = create_spec(Cut(type_name, (garment_type.sleeves or ["none"])[-1]))
    style = Style(size=SizeChoice(size_name, chart), **style)
    form = measure_form(body_name, garment_type.has_legs)
    return select_size(Sizing(replace(spec, pattern=pattern), form, style))


def create_chart(values, is_body=False):
    series = (ChartSeries(name, name, row, "cm", False, is_body) for name, row in values.items())
    return SizeChart("chart.csv", ("S", "M"), tuple(series))


@pytest.mark.parametrize("type_name", CHARTS)
def test_pattern_has_the_measurements_of_the_chart(type_name):
    fits = select_for_body(type_name, "S", create_chart(CHARTS[type_name])).fits
    for index, fit in enumerate(fits):
        lines = trace_tape_lines(draft_pattern(fit.sizing), fit.sizing)
        for name, expected in CHARTS[type_name].items():
            length = lines[name].measure_length(lambda _, points: compute_arc_lengths(points)[-1])
            assert length == pytest.approx(expected[index], abs=1), name


@pytest.mark.parametrize("type_name", GARMENT_TYPES)
def test_typical_sizes_grow_and_the_larger_body_gets_the_larger_size(type_name):
    small, large = (select_for_body(type_name, "recommended", body_name=name) for name in BODIES)
    for name in small.worn.girths:
        assert (np.diff([fit.girths[name] for fit in small.fits if name in fit.girths]) > 0).all()
    assert small.recommended_name in ("XS", "S")
    assert large.recommended_name in ("L", "XL", "XXL")
    girth_name = small.worn.sizing.primary_girth_name
    assert small.fits[2].girths[girth_name] == pytest.approx(
        large.fits[2].girths[girth_name], abs=2
    )


def test_body_chart_adds_ease_and_recommends_by_its_girths():
    selection = select_for_body("shirt", "S", create_chart({"chest": (80, 87)}, is_body=True))
    assert selection.recommended_name == "M"
    assert selection.worn.girths["chest"] > 80 + 8


def test_only_stretchy_fabric_closes_with_negative_ease():
    chart = create_chart({"chest": (80, 100), "length": (60, 62)})
    selection = select_for_body("t-shirt", "S", chart, fabric="jersey")
    assert selection.worn.eases["chest"] == pytest.approx(-6, abs=1)
    with pytest.raises(SizeTooSmallError, match=r"Size S .* chest is 80 cm .* size is M"):
        select_for_body("t-shirt", "S", chart, fabric="woven cotton")


@pytest.mark.parametrize(
    ("pattern", "points"), [("graphic", [-9 + 25j, 9 + 42j]), ("all-over", [-9 + 25j, 9 + 58j])]
)
def test_print_keeps_its_size_and_position_in_every_size(pattern, points):
    fits = select_for_body("t-shirt", "M", pattern=pattern).fits[1:]
    fronts = (next(iter(draft_pattern(fit.sizing).pieces.values())) for fit in fits)
    first, *others = (front.map_to_photo(np.array(points)) for front in fronts)
    np.testing.assert_allclose(others, [first] * len(others), atol=0.2)
