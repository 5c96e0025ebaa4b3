import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree
from support.capture_files import copy_subsampled_capture, create_camera_ring, write_nerfstudio
from support.scenes import create_random_splat

from gsvton_core.capture.capture_directory import read_capture
from gsvton_core.cli.main import main
from gsvton_core.diffusion.persona import read_persona
from gsvton_core.io.media.image_file import write_image
from gsvton_core.io.splat.ply import write_ply
from gsvton_core.io.splat.splat_file import read_splat
from gsvton_core.pipeline.subject_preparation import label_subject
from gsvton_core.render import render_image
from gsvton_core.sample.garments import draw_garment_photo
from gsvton_core.storage.read_scope import ReadScope

ROOT = Path(__file__).resolve().parents[2]
OUTPUT_NAMES = [
    ".gsvton",
    "before_after.jpg",
    "dressed.ply",
    "garment.glb",
    "garment.jpg",
    "report.json",
    "turntable.mp4",
    "viewer.html",
]


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch, short_turntable):
    monkeypatch.setenv("GSVTON_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.usefixtures("runtime_with_weights")
def test_fit_then_dress_preserves_capture_coordinates(
    data_directory, model_directories, runtime, capsys, monkeypatch
):
    capture = copy_subsampled_capture(data_directory / "captures/carla", Path("carla"), 3)
    fast_prepare = partial(label_subject, mask_views=2)
    monkeypatch.setattr("gsvton_core.cli.subject_loading.label_subject", fast_prepare)
    assert run_cli("fit", capture, "--steps", 150, "--max-gaussians", 30_000, "--out", "s.ply") == 0
    dress_arguments = (
        "dress",
        capture,
        "--splat",
        "s.ply",
        "--keep-frame",
        "--out",
        "out",
        "--garment",
    )
    assert run_cli(*dress_arguments, data_directory / "garments/top_floral_long.jpg") == 0
    assert "Finding the garment" in capsys.readouterr().err
    assert sorted(path.name for path in Path("out").iterdir()) == OUTPUT_NAMES
    report = json.loads(Path("out/report.json").read_text())
    counts, body = report["gaussians"], report["body"]
    assert body["is_height_estimated"] and 160 < body["height_cm"] < 178
    assert body["waist_cm"] < body["chest_cm"] < 100 and body["waist_cm"] < body["hip_cm"] < 105
    fitted_positions, dressed_positions = (
        read_splat(Path(name), runtime).positions.numpy() for name in ("s.ply", "out/dressed.ply")
    )
    assert len(dressed_positions) == counts["kept"] + counts["added"]
    assert KDTree(fitted_positions).query(dressed_positions[: counts["kept"]])[0].max() < 1e-5
    # The subject is 1.7 m tall with Y up, and the sleeves extend to the wrists.
    garment_positions = dressed_positions[counts["kept"] :]
    assert 0.75 < garment_positions[:, 1].min() < garment_positions[:, 1].max() < 1.63
    assert np.ptp(garment_positions[:, 0]) > 0.9

    assert (
        run_cli(
            *dress_arguments,
            data_directory / "garments/trousers_beige_plain.jpg",
            *("--colour", "red", "--height-cm", 160, "--inseam-cm", 75),
        )
        == 0
    )
    report = json.loads(Path("out/report.json").read_text())
    assert report["inputs"]["category"] == "lower" and "crotch" in report["points"]
    assert report["body"]["height_cm"] == 160 and not report["body"]["is_height_estimated"]
    assert report["body"]["inseam_cm"] == pytest.approx(75, abs=1)
    added_colours = read_splat(Path("out/dressed.ply"), runtime).base_colours[
        report["gaussians"]["kept"] :
    ]
    assert added_colours.median(0).values.tolist() == pytest.approx([0.9, 0, 0], abs=0.15)
    assert "Finding" not in capsys.readouterr().err


def test_render_names_each_image_after_its_photo(tmp_path):
    splat, cameras = create_random_splat(), create_camera_ring()
    write_ply(Path("s.ply"), splat)
    capture = write_nerfstudio(tmp_path / "capture", cameras)
    assert (
        run_cli("render", "s.ply", "--cameras", capture, "--background", 0.25, "--out", "out") == 0
    )
    for index, camera in enumerate(cameras):
        saved_image = np.asarray(Image.open(f"out/{index}.png"), int)
        assert np.abs(saved_image - render_image(splat, camera, (0.25,) * 3)).max() <= 1
    assert run_cli("render", "s.ply", "--out", "turn") == 0
    assert len(list(Path("turn").glob("*.png"))) == 2


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("fit empty --out out.ply", "No images were found"),
        ("fit wall --out out.ply", "No person was found"),
        ("fit nowhere --out out.ply", "nowhere does not exist"),
        ("fit wall --out out.txt", "must end in .ply"),
        ("dress square --garment tee.png --out out", "cameras do not match the photos"),
        ("dress wall --garment blank.png --out out", "No garment was found in blank.png"),
        ("dress wall --garment absent.png --out out", "absent.png does not exist"),
        ("dress wall --garment tee.png --splat cut.ply --out out", "cut.ply is truncated"),
        ("dress wall --garment tee.png --points knee=1,2 --out out", "point 'knee' is not"),
        ("dress wall --garment tee.png --height-cm 1.8 --out out", "height_cm is 1.8, but must"),
        ("render cut.ply --out out", "cut.ply is truncated"),
        ("render whole.ply --cameras wall --out wall/images", "is an input of this job"),
        ("dress wall --garment tee.png --lower-masks empty --out out", "holds no images"),
        ("dress wall --garment tee.png --upper-masks square/images --out out", "not the shape of"),
        ("bake wall --splat whole.ply --edited empty --out out.ply", "holds no images"),
        ("bake wall --splat whole.ply --edited . --out out.ply", "blank.png is named like none"),
        ("demo --out tee.png", "must be a directory"),
    ],
)
def test_invalid_input_prints_short_error_and_modifies_no_file(
    tmp_path, model_directories, capsys, arguments, expected_message
):
    write_nerfstudio(Path("wall"), create_camera_ring())
    write_nerfstudio(Path("square"), create_camera_ring(), np.zeros((64, 64, 3), np.uint8))
    shutil.rmtree(write_nerfstudio(Path("empty"), create_camera_ring()) / "images")
    write_image(Path("tee.png"), draw_garment_photo("team", True))
    write_image(Path("blank.png"), np.full((200, 200, 3), 255, np.uint8))
    write_ply(Path("whole.ply"), create_random_splat())
    Path("cut.ply").write_bytes(Path("whole.ply").read_bytes()[:5000])

    def snapshot_files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = snapshot_files()
    assert run_cli(*arguments.split()) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert expected_message in message
    assert len(message) < 250
    if "blank.png" in arguments:
        assert "not_found.png" in message and Path("cache/not_found.png").is_file()
        shutil.rmtree("cache")
    assert snapshot_files() == before


def test_doctor_reports_renderer_and_missing_weights(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GSVTON_MODELS", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert run_cli("doctor") == 0
    report = capsys.readouterr().out
    assert "missing  sam2.1-hiera-tiny/model.safetensors" in report
    assert "Numba on the CPU" in report or "gsplat on CUDA" in report


@pytest.mark.slow
def test_missing_library_fails_only_dependent_commands(tmp_path):
    capture, splat_path = (
        write_nerfstudio(tmp_path / "wall", create_camera_ring()),
        tmp_path / "s.ply",
    )
    write_ply(splat_path, create_random_splat())
    result = run_python(f"""
import sys
sys.modules.update(dict.fromkeys(["mediapipe", "cv2", "transformers", "pycolmap", "gsplat", "av"]))
from gsvton_core.cli.main import main
splat, capture, out = {str(splat_path)!r}, {str(capture)!r}, {str(tmp_path / "out")!r}
assert main(["render", splat, "--cameras", capture, "--out", out]) == 0
assert not {{"jinja2", "huggingface_hub", "gsvton_core.drape.drape"}} & set(sys.modules)
assert main(["fit", capture, "--out", out + ".ply"]) == 1
assert main(["doctor"]) == 1
""")
    assert result.returncode == 0, result.stderr
    assert "Finding the person needs mediapipe" in result.stderr
    assert "FAILED   transformers" in result.stdout


@pytest.mark.slow
def test_kernel_cache_is_reused_under_each_import_name(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    program = """
import importlib, importlib.util, sys, torch
spec = importlib.util.spec_from_file_location({name!r}, "gsvton_core/__init__.py")
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module(spec.name + ".render.device").verify_renderer(torch.device("cpu"))
print(len(sys.modules[spec.name + ".render.cpu.compositing"].blend_tiles.stats.cache_hits))
"""
    names = "gsvton_core", "/custom_nodes/a-pack"
    results = [run_python(program.format(name=name)) for name in names * 2]
    assert [result.stdout.strip() for result in results] == ["0", "0", "1", "1"], results


def test_bake_accepts_resized_and_reencoded_subset_of_photos(
    data_directory, nathan_file, runtime, monkeypatch
):
    monkeypatch.setenv("GSVTON_CACHE", str(nathan_file.parent))
    capture = data_directory / "captures/nathan"
    Path("edited").mkdir()
    Path("edited/.DS_Store").touch()
    for path in sorted((capture / "redressed").iterdir())[::5]:
        Image.open(path).resize((640, 960)).save(f"edited/{path.stem}.WEBP", quality=95)
    options = "--edited", "edited", "--steps", 150, "--out", "baked.ply"
    assert run_cli("bake", capture, "--splat", nathan_file, *options) == 0
    before, after = (read_splat(path, runtime) for path in (nathan_file, Path("baked.ply")))
    head_before, head_after = (
        splat.positions[splat.positions[:, 1] > 1.65] for splat in (before, after)
    )
    assert len(head_before) > 1000
    assert np.array_equal(head_before, head_after)
    for view in read_capture(capture / "test", ReadScope()):
        name = Path(view.name).stem
        is_top = np.asarray(Image.open(capture / f"test/labels/{name}.png")) == 2
        expected = np.asarray(Image.open(next(capture.glob(f"test/redressed/{name}.*")))) / 255
        error = render_image(after, view.camera, (0.78,) * 3) / 255 - expected
        assert -10 * np.log10(np.square(error[is_top]).mean()) > 19


@pytest.mark.usefixtures("runtime_with_weights")
def test_user_masks_on_exported_photos_select_both_garments(
    data_directory, nathan_file, runtime, monkeypatch
):
    monkeypatch.setenv("GSVTON_CACHE", str(nathan_file.parent))
    monkeypatch.setattr("gsvton_core.subject.view_embedding.Segmenter", None)
    capture = data_directory / "captures/nathan"
    assert run_cli("photos", capture, "--out", "frames") == 0
    for path in sorted(Path("frames").glob("*.jpg"))[::5]:
        assert path.read_bytes() == (capture / "images" / path.name).read_bytes()
        labels = np.asarray(Image.open(capture / f"labels/{path.stem}.png"))
        write_image(Path(f"top/{path.stem}.png"), np.uint8(255) * (labels == 2))
        white = np.full((*labels.shape, 3), 255, np.uint8)
        write_image(
            Path(f"jeans/{path.stem}.png"), np.dstack([white, white[..., 0] * (labels == 3)])
        )
    options = "--splat", nathan_file, "--upper-masks", "top", "--keep-frame", "--out", "out"
    dress_arguments = (
        "dress",
        capture,
        *options,
        "--garment",
        data_directory / "garments/trousers_beige_plain.jpg",
    )
    assert run_cli(*dress_arguments) == 1, "no lower garment is labelled"
    assert run_cli(*dress_arguments, "--lower-masks", "jeans") == 0
    kept_count = json.loads(Path("out/report.json").read_text())["gaussians"]["kept"]
    heights = read_splat(Path("out/dressed.ply"), runtime).positions[:kept_count, 1]
    assert ((heights > 0.3) & (heights < 0.65)).sum() < 0.02 * (heights > 1.1).sum()


def test_dress_by_diffusion_writes_outputs_and_edits_garment(
    data_directory, model_directories, tiny_model_directory, nathan_file, runtime, monkeypatch
):
    monkeypatch.setenv("GSVTON_CACHE", str(nathan_file.parent))
    Path("models").mkdir()
    for directory in {
        path.name: path
        for path in (*model_directories[0].iterdir(), *tiny_model_directory.iterdir())
    }.values():
        Path("models", directory.name).symlink_to(directory)
    monkeypatch.setenv("GSVTON_MODELS", "models")
    fast_options = (
        "--size 96 128 --key-views 2 --try-on-steps 2 --lora-steps 3 --views 4 --edit-steps 3 "
        "--bake-steps 10 --rounds 2 --from-drape --parser mattmdjaga/segformer_b2_clothes"
    )
    path_options = (
        "--garment",
        data_directory / "garments/jersey_number_95.jpg",
        "--splat",
        nathan_file,
        "--out",
        "out",
    )
    assert (
        run_cli(
            "dress",
            data_directory / "captures/nathan",
            "--method",
            "diffusion",
            *path_options,
            *fast_options.split(),
        )
        == 0
    )
    diffusion_outputs = "key_views.jpg", "lora_loss.png", "persona.safetensors"
    assert {path.name for path in Path("out").iterdir()} == {*OUTPUT_NAMES, *diffusion_outputs} - {
        "garment.glb",
        "garment.jpg",
    }
    report = json.loads(Path("out/report.json").read_text())
    assert (report["method"], report["settings"]["edit"]["rounds"]) == ("diffusion", 2)
    assert report["caption"] == read_persona(Path("out/persona.safetensors")).caption != "a top"
    before, after = np.split(np.asarray(Image.open("out/before_after.jpg"), int), 2)
    assert np.abs(before - after)[250:500, 230:330].mean() > 30
    assert np.abs(before - after)[:150].mean() < 1


@pytest.mark.usefixtures("runtime_with_weights")  # the garment's category selects the models
def test_all_missing_models_are_reported_before_processing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GSVTON_MODELS", str(tmp_path / "models"))
    write_nerfstudio(Path("wall"), create_camera_ring())
    write_image(Path("tee.png"), draw_garment_photo("team", True))
    command = "dress wall --garment tee.png --method diffusion --caption tee --out out"
    assert run_cli(*command.split()) == 1
    lines = capsys.readouterr().err.partition("gsvton: ")[2].splitlines()
    assert len(lines) == 5
    assert "yisol/IDM-VTON is not in" in lines[0]
    assert all("GB, licence: " in line for line in lines)
