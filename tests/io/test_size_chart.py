"""Size charts as shops save them give the same centimetres, or an error that names the cause."""

import numpy as np
import pytest
from openpyxl import Workbook

from gsvton_core.errors import TryOnError
from gsvton_core.garment.chart_interpretation import interpret_chart
from gsvton_core.garment.size_choice import SizeRequest, split_size_names
from gsvton_core.io.products.size_chart_reader import read_size_chart

CHESTS, LENGTHS = [96.5, 104.1], [68.6, 72.4]  # cm; 38 and 41 inches, and 27 and 28.5 inches
EQUIVALENT_CHARTS = {
    "girths": "Size,Chest (cm),Length (cm)\nS,96.5,68.6\nM,104.1,72.4",
    "flat widths": "Size,1/2 Chest (cm),Body length (cm)\nS,48.25,68.6\nM,52.05,72.4",
    "millimetres": "Size,Chest girth mm,Length mm\nS,965,686\nM,1041,724",
    "decimal commas": "Tee, men; cm\nSize;Chest;Length\nS;96,5;68,6\nM;104,1;72,4",
    "fractions": "Size,Width (in),Length (in)\nS,19,27\nM,20 1/2,28½",
    "units in cells": 'Size\tPit to pit\tLength\nS\t19"\t27 in\nM\t20-1/2”\t72.4cm',
    "sizes in columns": "Classic tee\nAll in inches\n,S,M,Tol +/-\nWidth,19,20.5,1\n"
    "Sleeve length,8,9,0.5\nLength,27,28.5,1",
    "unit column": "Code,Measurement,Unit,S,M\nA,Chest (1 in below armhole),cm,96.5,104.1\n"
    "B,Length from shoulder,cm,68.6,72.4",
    "unit row": "Size,Chest,,Length,\n,in,cm,in,cm\nS,38,96.5,27,68.6\nM,41,104.1,28.5,72.4",
    "footer": "Size,Chest,Length\nS,38,27\nM,41,28.5\n\nGarment measurements in inches",
    "conversions": "Size,Chest,Length\nS,96.5 cm / 38 in,68.6 cm ±1\nM,104.1 cm (41 in),72.4 cm",
    "two tables": "Inches\nSize,Chest,Length\nS,38,27\nM,41,28.5\n"
    "Centimetres\nSize,Chest,Length\nS,96.5,68.6\nM,104.1,72.4",
    "subtitles": "cm,S,M\nBody measurements\nChest,87,94\nGarment measurements\n"
    "Chest,96.5,104.1\nLength,68.6,72.4",
    "body and garment": "Body measurements (cm)\n,S,M\nChest,84-90,91-97\n"
    "Garment measurements (cm)\n,S,M\nChest,96.5,104.1\nLength,68.6,72.4",
}


@pytest.fixture
def interpret_text(tmp_path):
    def interpret(text, type_name="t-shirt"):
        (path := tmp_path / "chart.csv").write_text(text, encoding="utf-8")
        return interpret_chart(read_size_chart(path), type_name)

    return interpret


@pytest.mark.parametrize("text", EQUIVALENT_CHARTS.values(), ids=EQUIVALENT_CHARTS)
def test_equivalent_charts_give_the_same_centimetres_without_a_notice(interpret_text, text):
    chart = interpret_text(text)
    assert chart.garment.keys() == {"chest", "length"}
    np.testing.assert_allclose([*chart.garment.values()], [CHESTS, LENGTHS], atol=0.05)
    assert chart.notices == ()


def test_workbook_with_a_title_and_numeric_sizes_in_columns(tmp_path):
    workbook = Workbook()
    for row in ["Dress (cm)"], [], ["Size", 36, 38], ["Bust", 88, 92.5], ["Length", 100, 102]:
        workbook.active.append(row)
    workbook.save(path := tmp_path / "chart.xlsx")
    chart = read_size_chart(path)
    assert chart.size_names == ("36", "38")
    assert interpret_chart(chart, "dress").garment["chest"].tolist() == [88, 92.5]


@pytest.mark.parametrize(
    "text",
    [
        "Size,To fit chest (cm)\nS,92\nM,98.5",
        "Size,Chest (cm)\nS,90-94\nM,96\N{EN DASH}101",
        "Body measurements in cm\nSize,Chest\nS,92\nM,98.5",
        "Size,Height (cm),Chest (cm)\nS,170,92\nM,176,98.5",
    ],
)
def test_body_measurements_are_not_taken_for_the_garment(interpret_text, text):
    chart = interpret_text(text)
    assert chart.garment == {}
    assert chart.body["chest"].tolist() == [92, 98.5]
    assert "measuring the wearer" in chart.notices[0]


@pytest.mark.parametrize(
    ("text", "type_name", "name", "expected", "notice"),
    [
        ("Size,Chest (cm),Length (cm)\nM,52,70", "t-shirt", "chest", 104, "read as a flat width"),
        ("Size,Chest,Length\nM,40,28", "t-shirt", "chest", 101.6, "inches are assumed"),
        ("Size,Chest (cm)\nM,104", "t-shirt", "chest", 104, "lists only girths"),
        ("Waist (in),Length (in)\n32,30", "trousers", "inseam", 76.2, "read as the inseam"),
    ],
)
def test_each_assumption_has_a_notice(interpret_text, text, type_name, name, expected, notice):
    chart = interpret_text(text, type_name)
    assert chart.garment[name] == pytest.approx([expected])
    assert notice in " ".join(chart.notices)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sku,front\na,a.png", "is no size chart"),
        ("Size,Chest\nM,50", "states no unit for 'Chest'"),
        ("Size,Waist (cm)\nM,80", "gives no chest"),
        ("Size,Chest (cm),Length (cm)\nS,96,68\nM,,70", "line 3 .* size M is empty"),
        ("Size,Chest (cm)\nS,96\nM,tbc\nL,112", "line 3 .* 'tbc'"),
        ("Size,Chest (cm),Length (cm)\nS,96,5,68", "Line 2 .* decimal comma"),
        ("Size,Chest (cm)\nS,96\nSmall,98", "size 'S' twice"),
        ("Size,Chest (cm)\nS,96\nM,1040", "size M is 1040 cm"),
        ("Size,Chest width (cm)\nM,104", "chest girth of 208 cm"),
        ("Men\nSize,Chest (cm)\nM,104\nWomen\nSize,Chest (cm)\nM,94", "chest twice"),
    ],
)
def test_unreadable_chart_names_the_cause(interpret_text, text, cause):
    with pytest.raises(TryOnError, match=cause):
        interpret_text(text)


def test_size_names_match_in_any_spelling():
    request = SizeRequest(split_size_names(["small, 2xl", "X-Large", "s"]))
    assert [choice.name for choice in request.list_choices()] == ["S", "XXL", "XL"]
    assert request.is_size_run
    assert SizeRequest().list_choices() == []
    with pytest.raises(TryOnError, match=r"no size '42'\. Choose from XS, S"):
        SizeRequest(("42",)).list_choices()
