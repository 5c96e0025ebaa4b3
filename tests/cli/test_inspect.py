"""The `inspect` command."""

import json
import shutil

import pytest
from PIL import Image
from support.synthetic_garments import draw_product_photo

from gsvton_core.cli.main import main

pytestmark = pytest.mark.usefixtures("runtime_with_weights")


def read_reports(directory):
    return {path.stem: json.loads(path.read_bytes()) for path in directory.glob("*.json")}


def test_each_photo_is_reported_past_one_that_cannot_be_read(data_directory, tmp_path, capsys):
    (shop := tmp_path / "shop").mkdir()
    (shop / "broken.jpg").write_bytes(b"not an image")
    shutil.copy(data_directory / "garments/tank_top_black.jpg", shop / "top.jpg")
    Image.fromarray(draw_product_photo("shorts")).save(shop / "top.png")
    watch = data_directory / "accessories/watch_steel_front_white_background.jpg"
    assert main(["inspect", str(shop), str(watch), "--out", str(tmp_path / "out")]) == 1
    assert "1 of 4 photos could not be read" in capsys.readouterr().err
    reports = read_reports(tmp_path / "out")
    assert {stem: (r["category"], r["type"], r["sleeve"]) for stem, r in reports.items()} == {
        "broken": ("none", "none", "none"),
        "top": ("upper", "tank", "none"),
        "top-2": ("lower", "shorts", "none"),
        watch.stem: ("none", "none", "none"),
    }
    assert "broken.jpg" in reports["broken"]["error"] and reports[watch.stem]["confidence"] > 0.9
    assert 30 < reports["top"]["measurements"]["chest_cm"] < 50
    previews = {path.name for path in (tmp_path / "out").glob("*.jpg")}
    assert previews == {f"{stem}.preview.jpg" for stem in reports.keys() - {"broken"}}


def test_a_type_is_applied_and_only_earlier_results_are_replaced(tmp_path, capsys):
    Image.fromarray(draw_product_photo("tee")).save(tmp_path / "a.png")
    arguments = ["inspect", str(tmp_path / "a.png"), "--out", str(tmp_path)]
    assert main(arguments) == 0 and main([*arguments, "--type", "polo"]) == 0
    assert read_reports(tmp_path)["a"]["type"] == "polo"
    (tmp_path / "a.json").write_text("mine")
    assert main(arguments) == 1 and "was modified" in capsys.readouterr().err
    assert (tmp_path / "a.json").read_text() == "mine"
