"""The stills, fit map, mesh and viewer of `dress`, `catalogue` and `render`."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support.memoization import memoize

from gsvton_core.catalogue import job
from gsvton_core.cli import catalogue_command, dress_command
from gsvton_core.cli.main import main
from gsvton_core.sample import custom_mannequin
from gsvton_core.sample.sample_garment import build_sample_garment

pytestmark = pytest.mark.usefixtures("runtime_with_weights", "short_turntable")
STILL_OPTIONS = "--still-width 128 --still-height 192 --still-background transparent"
build_mannequin_once = memoize(
    custom_mannequin.build_custom_mannequin, 1, lambda settings, _: settings
)


@pytest.fixture(autouse=True)
def sample_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GSVTON_CACHE", str(tmp_path / "cache"))
    Image.new("RGB", (8, 8)).save("tee.png")
    garment = build_sample_garment("team")
    for module in dress_command, job:
        monkeypatch.setattr(module, "read_garment", lambda *_: garment)


def run_command(command):
    return main(command.split())


def read_alpha(path):
    return np.asarray(Image.open(path).getchannel("A"))


def test_dress_writes_the_requested_files_and_deletes_only_its_obsolete_ones(monkeypatch):
    monkeypatch.setattr(custom_mannequin, "build_custom_mannequin", build_mannequin_once)
    command = "dress mannequin --height-cm 165 --garment tee.png --out out"
    options = "--stills front,left --fit-map image --turntable-width 96 --turntable-height 128"
    assert run_command(f"{command} {options} {STILL_OPTIONS}") == 0
    report = json.loads(Path("out/report.json").read_text())
    assert report["body"]["height_cm"] == 165 and report["fit_map"]["median_distance_cm"] > 0
    front, side = (read_alpha(f"out/still-{name}.png") for name in ("front", "left"))
    assert front.shape == (192, 128) and (front == 255).sum() > 1.2 * (side == 255).sum() > 0
    with av.open("out/turntable.mp4") as video:
        assert next(video.decode(video=0)).to_ndarray(format="rgb24").shape == (128, 96, 3)
    assert Path("out/garment.glb").read_bytes().startswith(b"glTF")
    assert 2e6 < Path("out/viewer.html").stat().st_size < 6e6

    assert run_command(f"render out/dressed.ply --stills front {STILL_OPTIONS} --out stills") == 0
    assert ((read_alpha("stills/still-front.png") > 127) == (front > 127)).mean() > 0.95

    Path("out/still-left.png").write_bytes(b"retouched")
    assert run_command(command) == 0
    assert not Path("out/still-front.png").exists() and not Path("out/fit-map.png").exists()
    assert Path("out/still-left.png").read_bytes() == b"retouched"


def test_catalogue_viewer_includes_the_products_of_an_earlier_run(mannequin_subject, monkeypatch):
    monkeypatch.setattr(catalogue_command, "load_subject", lambda *_: (mannequin_subject, {}))
    command = f"catalogue person --garments list.csv --no-scores --stills back {STILL_OPTIONS}"
    for rows in "first-tee,tee.png", "first-tee,tee.png\nsecond-tee,tee.png":
        Path("list.csv").write_text(f"sku,front\n{rows}\n")
        assert run_command(f"{command} --out out") == 0
    page, gallery = (Path("out", name).read_text("utf-8") for name in ("viewer.html", "index.html"))
    assert '"first-tee"' in page and '"second-tee"' in page
    assert 'href="viewer.html"' in gallery and 'href="second-tee/still-back.png"' in gallery
    assert read_alpha("out/second-tee/still-back.png").any()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("dress mannequin --garment tee.png --stills sideways", "'sideways' is not an angle"),
        ("dress mannequin --garment tee.png --fit-map image --method diffusion", "--method drape"),
        ("render tee.ply --stills front --cameras capture", "--stills and --cameras"),
    ],
)
def test_invalid_option_prints_its_cause_and_writes_nothing(capsys, command, cause):
    assert run_command(f"{command} --out out") == 1
    assert cause in capsys.readouterr().err and not Path("out").exists()
