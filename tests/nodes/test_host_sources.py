"""Video, standalone splat, compressed file and catalogue workflows in a real ComfyUI server."""

import shutil

import numpy as np
from support.capture_files import create_camera_ring, write_nerfstudio
from support.host_runs import (
    SMALL_PERSON,
    SMALL_RESULT,
    read_output_image,
    read_turntable_frames,
    run_in_canvas,
)
from support.scenes import create_random_splat

from gsvton_core.io.splat.ply import write_ply
from gsvton_core.io.splat.splat_file import read_splat
from gsvton_core.io.splat.spz import SPZ_AXIS_FLIP
from harness.server import create_node

BLUE_TEE = {"Garment photo": {"image": "pair_tee_team_front.png"}}


def compute_blue_fraction(frames):
    return (frames[..., 2] > frames[..., 0] + 100).mean((1, 2))


def test_video_workflow_replaces_garment_and_preserves_background(
    server, server_with_inputs, canvas, data_directory
):
    canvas.open(
        "dress a video",
        SolveCameras={"frames": 16},
        FitSplat=SMALL_PERSON["FitSplat"] | {"backdrop": "keep"},
        PrepareSubject=SMALL_PERSON["PrepareSubject"],
        **SMALL_RESULT | BLUE_TEE,
    )
    canvas.upload("LoadVideo", data_directory / "captures/man_olive_tshirt_arc.mp4")
    run = run_in_canvas(canvas, "dress a video", ["SolveCameras"])
    assert not run.outputs["Compare"]["gsvton_compare"][0]["loops"]
    frames = read_turntable_frames(server, run)
    assert compute_blue_fraction(frames).min() > 0.08
    face, wall = frames[:, 50:75, 115:140], frames[:, 120:260, 20:45]
    assert (face[..., 0] > face[..., 2] + 40).mean((1, 2)).min() > 0.3, (
        "the face must be visible in every frame"
    )
    assert (wall[..., 0] - wall[..., 2]).mean() > 10, "expected the warm-toned wall, not grey"


def test_splat_workflow_replaces_garment_and_respects_size_limit(
    server, server_with_inputs, canvas, data_directory, runtime
):
    overrides = {"PrepareSubject": {"mask_views": 2}, "SaveSplat": {"format": "spz", "max_mb": 1.5}}
    canvas.open("dress a splat", **overrides | SMALL_RESULT | BLUE_TEE)
    canvas.upload("LoadSplat", data_directory / "splats/person_biker.compressed.ply")
    run = run_in_canvas(canvas, "dress a splat", ["ViewsFromSplat", "SaveSplat"])
    frames = read_turntable_frames(server, run)
    assert (
        compute_blue_fraction(frames[:, :200]).min() > 0.04
        and compute_blue_fraction(frames[:, 230:]).max() == 0
    )
    saved_path = server.get_file_path(run.outputs["SaveSplat"]["files"][0])
    assert saved_path.suffix == ".spz" and 1.25e6 < saved_path.stat().st_size <= 1.5e6
    assert "PreviewGaussianSplat" in run.outputs


def test_host_reads_saved_spz_and_preview_of_each_format(server, runtime):
    splat = create_random_splat(degree=0)
    write_ply(server.base / "input/small.ply", splat)

    def round_trip_through_host(source, **nodes):
        nodes["back"] = create_node("File3DToSplat", model_3d=source)
        nodes["again"] = create_node("GSVTON_SaveSplat", splat=["back", 0], filename_prefix="again")
        run = server.run(nodes).assert_success()
        return read_splat(server.get_file_path(run.outputs["again"]["files"][0]), runtime), run

    for file_format in "compressed.ply", "spz":
        reloaded, run = round_trip_through_host(
            ["save", 0],
            load=create_node("GSVTON_LoadSplat", file="small.ply"),
            save=create_node(
                "GSVTON_SaveSplat", splat=["load", 0], filename_prefix="small", format=file_format
            ),
        )
        assert np.allclose(np.sort(reloaded.positions, 0), np.sort(splat.positions, 0), atol=0.005)
    (server.base / "input/3d").mkdir(exist_ok=True)
    shutil.copy(
        server.get_file_path(run.outputs["save"]["files"][0]), server.base / "input/3d/ours.spz"
    )
    size = {"viewport_state": "", "width": 64, "height": 64}
    reloaded, _ = round_trip_through_host(
        ["file", 0], file=create_node("Load3DAdvanced", model_file="3d/ours.spz", **size)
    )
    assert np.allclose(
        reloaded.apply_transform(SPZ_AXIS_FLIP).positions, splat.positions, atol=0.001
    )


def test_loader_returns_bundled_splat_or_reports_its_absence(server):
    directory = write_nerfstudio(server.base / "input/trained", create_camera_ring())
    prompt = {
        "load": create_node("GSVTON_MultiViewLoader", capture="trained", image_size=64),
        "save": create_node("GSVTON_SaveSplat", splat=["load", 2], filename_prefix="own"),
    }
    assert "came with no splat" in server.run(prompt).error
    write_ply(directory / "point_cloud/iteration_30000/point_cloud.ply", create_random_splat())
    assert "save" in server.run(prompt).assert_success().outputs


def test_image_batch_is_passed_to_camera_solver(server):
    prompt = {
        "blank": create_node("EmptyImage", width=64, height=64, batch_size=3, color=0),
        "solve": create_node("GSVTON_SolveCameras", frames=48, images=["blank", 0]),
        "show": create_node("PreviewAny", source=["solve", 1]),
    }
    assert "has only 3 image" in server.run(prompt).error


def test_catalogue_workflow_reports_failures_resumes_and_validates_name(
    server, server_with_inputs, canvas, data_directory, tmp_path
):
    (product_directory := tmp_path / "shop").mkdir()
    for name in "pair_tee_team_front.png", "polo_colourblock_short.jpg":
        shutil.copy(data_directory / "garments" / name, product_directory)
    (product_directory / "broken.png").write_text("oops")
    canvas.open("dress a catalogue", **SMALL_PERSON)
    canvas.upload("Catalogue", product_directory)
    run = run_in_canvas(canvas, "dress a catalogue", ["Catalogue"])
    contact_sheet = read_output_image(server, run, "SaveImage")
    assert (
        contact_sheet.shape == (384, 3 * 256, 3)
        and compute_blue_fraction(contact_sheet[None]) > 0.01
    )
    assert "1 failed" in run.outputs["PreviewAny"]["text"][0]
    assert "0 dressed, 2 already done" in canvas.press_run().outputs["PreviewAny"]["text"][0]
    canvas.set_widgets(Catalogue={"name": "../out"})
    assert "is not a valid directory name" in canvas.press_run().error


def test_evaluate_node_reports_psnr_only_with_references(server, mannequin_subject):
    prompt = {
        "sample": create_node("GSVTON_SampleScene", garment="team"),
        "garment": create_node("GSVTON_Garment", front=["sample", 2], category="upper"),
        "drape": create_node(
            "GSVTON_DrapeGarment", subject=["sample", 0], garment=["garment", 0], shading=1
        ),
        "score": create_node(
            "GSVTON_Evaluate",
            before=["sample", 0],
            after=["drape", 0],
            garment=["garment", 0],
        ),
        "scores": create_node("PreviewAny", source=["score", 0]),
    }
    scores = server.run(prompt).assert_success().outputs["scores"]["text"][0]
    assert "DINOv2" in scores and "PSNR" not in scores
    size = {"width": 32, "height": 48, "color": 0}
    prompt["black"] = create_node("EmptyImage", batch_size=len(mannequin_subject.views), **size)
    prompt["score"]["inputs"]["references"] = ["black", 0]
    assert "PSNR" in server.run(prompt).assert_success().outputs["scores"]["text"][0]
