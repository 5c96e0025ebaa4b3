"""Size runs of `dress` and `catalogue`, on the sample mannequin."""

import csv
import json

import pytest
from PIL import Image

from gsvton_core.catalogue import job
from gsvton_core.cli import catalogue_command, dress_command
from gsvton_core.cli.main import main
from gsvton_core.sample.sample_garment import build_sample_garment

CHART = "Size,Chest girth (cm),Length (cm)\nXS,70,62\nM,110,68\n"


@pytest.fixture(autouse=True)
def sample_inputs(tmp_path, monkeypatch, mannequin_subject, short_turntable):
    """Work in a directory with a chart, and replace the slow readers with the built-in samples."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GSVTON_CACHE", str(tmp_path / "cache"))
    (tmp_path / "chart.csv").write_text(CHART)
    Image.new("RGB", (8, 8)).save("tee.png")
    garment = build_sample_garment("team")
    for module in dress_command, job:
        monkeypatch.setattr(module, "read_garment", lambda *_: garment)
    for module in dress_command, catalogue_command:
        monkeypatch.setattr(module, "load_subject", lambda *_: (mannequin_subject, {}))


def test_dress_simulates_the_chart_and_reports_a_size_that_cannot_close(tmp_path, capsys):
    options = "--size-chart chart.csv --garment-size all --out out"
    assert main(f"dress person --garment tee.png {options}".split()) == 0
    assert "Size XS cannot close" in capsys.readouterr().err
    report = json.loads((tmp_path / "out/M/report.json").read_text())
    size = report["size"]
    assert (size["name"], size["recommended"]) == ("M", "M")
    assert size["simulated_cm"]["chest"] == pytest.approx(110, abs=2)
    assert size["simulated_cm"]["length"] == pytest.approx(68, abs=2)
    assert size["ease_cm"]["chest"] == pytest.approx(110 - report["body"]["chest_cm"], abs=0.2)
    summary = json.loads((tmp_path / "out/sizes.json").read_text())
    assert [(entry["name"], entry["is_too_small"]) for entry in summary["omitted"]] == [
        ("XS", True)
    ]
    assert not (tmp_path / "out/XS").exists()


def test_catalogue_uses_the_chart_of_each_product(tmp_path):
    (tmp_path / "tiny.csv").write_text(CHART.replace("110", "72"))
    (tmp_path / "list.csv").write_text("sku,front,size chart\na,tee.png,tiny.csv\n")
    options = "--size-chart chart.csv --garment-size xs,m --no-scores --out out"
    assert main(f"catalogue person --garments list.csv {options}".split()) == 0
    with (tmp_path / "out/results.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["SKU"], row["Size"], row["Status"]) for row in csv.DictReader(file)]
    assert rows == [("a", "XS", "too small"), ("a", "M", "too small")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--size-chart chart.csv --garment-size L", "no size 'L'. Choose from XS, M"),
        ("--size-chart chart.csv --garment-size XS", "Size XS cannot close"),
        ("--size-chart absent.csv", "does not exist"),
        ("--garment-size M --method diffusion", "need --method drape"),
    ],
)
def test_invalid_size_prints_its_cause_and_writes_nothing(tmp_path, capsys, options, cause):
    assert main(f"dress person --garment tee.png {options} --out out".split()) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
