"""No command or node replaces a file that it did not write."""

import os
import re
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from support.capture_files import copy_subsampled_capture, create_camera_ring, write_nerfstudio
from support.file_trees import read_tree
from support.scenes import create_random_splat

from gsvton_core.cli.dispatch import COMMANDS
from gsvton_core.cli.main import main
from gsvton_core.io.media.image_file import write_image
from gsvton_core.io.splat.ply import write_ply
from gsvton_core.models import repository
from gsvton_core.pipeline.result_files import list_result_names
from gsvton_core.sample.garments import draw_garment_photo
from gsvton_core.storage.atomic_write import open_staging_directory
from gsvton_core.storage.output_guard import lock_output
from harness.server import PACK_DIRECTORY, create_node

STYLE_OPTIONS = "--swatch swatch.png --logo logo.png --upper-masks masks --splat splat.ply"
DRESS_COMMAND = f"dress capture --garment front.png --back back.png {STYLE_OPTIONS} --out out"
# Each command line, and the files that it writes. Every word that names a path is an input.
COMMAND_JOBS = {
    "demo": ("demo --out out", list_result_names("drape")),
    "dress": (DRESS_COMMAND, list_result_names("drape")),
    "dress --method diffusion": (
        f"{DRESS_COMMAND} --method diffusion",
        list_result_names("diffusion"),
    ),
    "catalogue": (
        f"catalogue person --garments list.csv --no-scores {STYLE_OPTIONS} --out out",
        ["index.html", "results.csv"],
    ),
    "evaluate": (
        "evaluate capture --result splat.ply --garment front.png --reference masks "
        "--out out/s.json",
        ["s.json"],
    ),
    "inspect": ("inspect front.png --out out", ["front.json", "front.preview.jpg"]),
    "fit": ("fit capture --out out/s.ply", ["s.ply"]),
    "bake": ("bake capture --splat splat.ply --edited masks --out out/s.ply", ["s.ply"]),
    "render": ("render splat.ply --cameras capture --out out", ["0.png"]),
    "photos": ("photos capture --out out", ["0.png"]),
    "convert": ("convert splat.ply out/s.ply", ["s.ply"]),
    "accessory": ("accessory front.png --item back.png --out out/o.png", ["o.png"]),
    "wear": ("wear capture --item back.png --splat splat.ply --out out/s.ply", ["s.ply"]),
    "pairs": ("pairs masks --out out", ["report.json"]),
    "train-gmm": (
        "train-gmm pairs --steps 1 --width 4 --out out",
        ["gmm.safetensors", "training.npz"],
    ),
}
SAMPLE_NODES = {"sample": create_node("GSVTON_SampleScene", garment="team")}
LOAD_SPLAT_NODES = {"load": create_node("GSVTON_LoadSplat", file="guard/splat.ply")}
TRAIN_LORA_NODES = SAMPLE_NODES | {
    "garment": create_node("GSVTON_Garment", front=["sample", 2], category="upper"),
    "image": create_node("EmptyImage", width=64, height=64, batch_size=1, color=0),
    "inpainter": create_node(
        "GSVTON_InpainterLoader",
        model=repository.INPAINTER.hub_id,
        controlnet="",
        vae="",
        download=False,
    ),
}
LORA_INPUTS = {
    **{"inpainter": ["inpainter", 0], "images": ["image", 0], "garment": ["garment", 0]},
    **{"preset": "fast", "steps": 1, "batch": 1, "rank": 1, "learning_rate": 1e-4, "seed": 0},
}
GMM_INPUTS = {"steps": 1, "batch": 4, "width": 4, "decay_every": 10, "regularity": 1, "seed": 0}
# Each node's prompt, its input files, the files that it would write under output/, and whether it
# refuses to run. The others choose an unused name.
NODE_JOBS = {
    "SaveSplat": (
        LOAD_SPLAT_NODES
        | {"job": create_node("GSVTON_SaveSplat", splat=["load", 0], filename_prefix="")},
        ["splat.ply"],
        ["._00001_.ply", "gsvton_00001_.ply"],
        False,
    ),
    "SaveViewer": (
        SAMPLE_NODES
        | {
            "job": create_node(
                "GSVTON_SaveViewer",
                subject=["sample", 0],
                dressed=["sample", 0],
                products="",
                sizes="",
                filename_prefix="guard/",
            )
        },
        [],
        ["guard_00001_.html"],
        False,
    ),
    "SaveGarmentMesh": (
        SAMPLE_NODES
        | {
            "garment": create_node("GSVTON_Garment", front=["sample", 2], category="upper"),
            "drape": create_node(
                "GSVTON_DrapeGarment", subject=["sample", 0], garment=["garment", 0], shading=1
            ),
            "job": create_node(
                "GSVTON_SaveGarmentMesh", cloth=["drape", 2], filename_prefix="guard/"
            ),
        },
        [],
        ["guard_00001_.glb"],
        False,
    ),
    "TrainLoRA": (
        TRAIN_LORA_NODES
        | {"job": create_node("GSVTON_TrainLoRA", filename_prefix="guard/", **LORA_INPUTS)},
        [],
        ["guard_00001_.safetensors"],
        False,
    ),
    "Catalogue": (
        SAMPLE_NODES
        | {
            "job": create_node(
                "GSVTON_Catalogue",
                subject=["sample", 0],
                garments="guard/list.csv",
                name="guard",
                format="ply",
                scores=False,
            )
        },
        ["list.csv", "front.png"],
        ["gsvton/catalogues/guard/index.html", "gsvton/catalogues/guard/results.csv"],
        True,
    ),
    "TrainGMM": (
        {
            "pairs": create_node(
                "GSVTON_TrainingPairs", source="guard/pairs", kind="watch", count=8, seed=0
            ),
            "job": create_node(
                "GSVTON_TrainGMM",
                pairs=["pairs", 0],
                name="guard",
                learning_rate=1e-4,
                **GMM_INPUTS,
            ),
        },
        ["pairs/train_pairs.txt"],
        ["gsvton/gmm/guard/gmm.safetensors", "gsvton/gmm/guard/training.npz"],
        True,
    ),
}
COMMAND_MARKS = {"catalogue": (pytest.mark.data, pytest.mark.network)}
NODE_MARKS = pytest.mark.xdist_group("server"), pytest.mark.host, pytest.mark.network
UNRELATED_FILE_NAME = "stranger.txt"


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_nerfstudio(directory / "capture", create_camera_ring())
    write_ply(directory / "splat.ply", create_random_splat())
    for name in "front.png", "back.png", "swatch.png", "logo.png":
        write_image(directory / name, draw_garment_photo("team", True)[::8, ::8])
    (directory / "list.csv").write_text("front\nfront.png\n")
    (directory / UNRELATED_FILE_NAME).write_text("someone else's work")
    assert main(["pairs", "--synthetic", "8", "--out", str(directory / "pairs")]) == 0
    return directory


@pytest.fixture
def workspace(input_directory, tmp_path, monkeypatch, short_turntable):
    monkeypatch.setenv("GSVTON_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(directory := shutil.copytree(input_directory, tmp_path / "work"))
    return directory


def run_command(command_line):
    return main(command_line.split())


def prepare_command_job(name, request):
    """Return the input files and output paths of job `name`, and a function to run and check it."""
    command_line, output_names = COMMAND_JOBS[name]
    capsys, photo = request.getfixturevalue("capsys"), Path("capture/images/0.png")
    if name == "catalogue":
        request.getfixturevalue("model_directories")
        copy_subsampled_capture(
            request.getfixturevalue("data_directory") / "captures/nathan", Path("person"), 3
        )
        photo = min(Path("person/images").iterdir())
    Path("masks").mkdir()
    shutil.copy(photo, "masks")
    inputs = [path for path in map(Path, command_line.split()[1:]) if path.exists()]

    def run_job():
        assert run_command(command_line) == 1
        message = capsys.readouterr().err.splitlines()[-1]
        assert message.startswith("gsvton: out") and re.search("[Cc]hoose (another|a new)", message)

    files = [
        min(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else path for path in inputs
    ]
    return (
        [*files, Path(UNRELATED_FILE_NAME)],
        [Path("out", name) for name in output_names],
        run_job,
    )


def prepare_node_job(name, request):
    prompt, input_names, output_names, is_refused = NODE_JOBS[name]
    server = request.getfixturevalue("server")
    directory = shutil.copytree(Path.cwd(), server.base / "input/guard")
    request.addfinalizer(lambda: shutil.rmtree(directory))
    run_count = 0

    def run_job():
        nonlocal run_count
        # An unknown input makes the host run the node again instead of using its cache.
        job = prompt["job"] | {
            "inputs": prompt["job"]["inputs"] | {"run": (run_count := run_count + 1)}
        }
        run = server.run(prompt | {"job": job})
        assert "job" not in run.cached
        assert "another" in run.error if is_refused else run.assert_success()

    outputs = [server.base / "output" / name for name in output_names]
    return [directory / name for name in (*input_names, UNRELATED_FILE_NAME)], outputs, run_job


@pytest.mark.parametrize(
    "job",
    [
        *(pytest.param(name, marks=COMMAND_MARKS.get(name, ())) for name in COMMAND_JOBS),
        *(pytest.param(name, marks=NODE_MARKS) for name in NODE_JOBS),
    ],
)
@pytest.mark.slow
def test_input_or_unrelated_file_at_an_output_path_is_not_overwritten(job, workspace, request):
    prepare_job = prepare_node_job if job in NODE_JOBS else prepare_command_job
    protected_paths, output_paths, run_job = prepare_job(job, request)
    for protected_path, output_path in product(protected_paths, output_paths):
        content = protected_path.read_bytes()
        output_path.parent.mkdir(parents=True, exist_ok=True)
        protected_path.replace(output_path)
        protected_path.symlink_to(output_path.absolute())
        try:
            run_job()
            assert protected_path.read_bytes() == content
        finally:
            output_path.replace(protected_path)


def test_every_command_and_saving_node_has_a_guard_case():
    assert {name.split()[0] for name in COMMAND_JOBS} == set(COMMANDS)
    sources = "".join(path.read_text() for path in PACK_DIRECTORY.glob("nodes/*.py"))
    classes = [text for text in sources.split("\nclass ") if "is_output_node=True" in text]
    preview_nodes = {"Compare", "FitMap"}  # they write only temporary files
    assert {text.partition("(")[0] for text in classes} - preview_nodes == set(NODE_JOBS)


def test_only_an_unmodified_result_of_the_same_command_is_replaced(workspace, capsys):
    def get_error_message(command_line):
        before = read_tree(workspace)
        assert run_command(command_line) == 1 and read_tree(workspace) == before
        return capsys.readouterr().err

    assert run_command("convert splat.ply a.ply") == 0
    write_ply(Path("splat.ply"), create_random_splat(50))
    assert run_command("convert splat.ply a.ply") == 0
    assert Path("a.ply").stat().st_size == Path("splat.ply").stat().st_size
    os.link("a.ply", "hard_link.ply")
    assert "is an input" in get_error_message("convert hard_link.ply capture/../a.ply")
    assert "not an earlier result" in get_error_message("fit capture --out a.ply")
    write_ply(Path("a.ply"), create_random_splat(60))
    assert "was modified" in get_error_message("convert splat.ply a.ply")

    shutil.rmtree(shutil.copytree("capture", "rendered") + "/images")
    assert run_command("render splat.ply --cameras capture --out rendered/images") == 0
    assert "is an input" in get_error_message(
        "render a.ply --cameras rendered --out rendered/images"
    )


@pytest.mark.slow
def test_a_result_without_a_manifest_is_recognised_by_its_report(workspace, capsys):
    assert run_command("demo --out out") == 0
    shutil.rmtree("out/.gsvton")
    modification_time = Path("out/report.json").stat().st_mtime + 60
    os.utime("out/garment.jpg", (modification_time, modification_time))
    assert run_command("demo --garment team --out out") == 1
    assert "garment.jpg exists" in capsys.readouterr().err
    Path("out/garment.jpg").unlink()
    assert run_command("demo --garment team --out out") == 0
    assert '"garment": "team"' in Path("out/report.json").read_text()


def test_concurrent_run_is_rejected_and_stale_staging_files_are_removed(workspace, capsys):
    program = """
from pathlib import Path
from gsvton_core.storage.output_guard import OutputGuard, guard_directory
with guard_directory(OutputGuard(Path("out"), "render")) as staging:
    (staging / "half.png").touch()
    print(flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"PYTHONPATH": str(PACK_DIRECTORY)}
    with subprocess.Popen([sys.executable, "-c", program], env=environment, **pipes) as first_run:
        first_run.stdout.readline()
        assert run_command("render splat.ply --out out") == 1
        assert "Another run is writing out" in capsys.readouterr().err
        assert run_command("convert splat.ply out/parallel.ply") == 0
        first_run.kill()
    assert len(list(Path("out").rglob("half.png"))) == 1
    Path("out/.partial-notes.txt").write_text("mine")
    assert run_command("render splat.ply --out out") == 0
    names = {path.name for path in Path("out").iterdir()}
    assert names == {".gsvton", ".partial-notes.txt", "000.png", "001.png", "parallel.ply"}


def test_an_interrupted_run_leaves_no_new_directory(tmp_path):
    directory = tmp_path / "new/nested"
    with (
        pytest.raises(KeyboardInterrupt),
        lock_output(directory),
        open_staging_directory(directory),
    ):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
