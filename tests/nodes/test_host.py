"""Integration tests of the node pack in a real ComfyUI server."""

import resource

import numpy as np
import torch
from PIL import Image
from support.capture_files import create_camera_ring, edit_transforms, write_nerfstudio
from support.host_runs import (
    SMALL_CAPTURE,
    SMALL_RESULT,
    read_output_image,
    read_turntable_frames,
    run_in_canvas,
    select_upstream_nodes,
)
from support.scenes import create_random_splat

from gsvton_core.io.splat.ply import write_ply
from gsvton_core.io.splat.splat_file import read_splat
from harness.server import PACK_DIRECTORY, create_node

JERSEY_INPUT = {"Garment photo": {"image": "jersey_number_95.jpg"}}


def build_loader_prompt(capture):
    return {
        "load": create_node("GSVTON_MultiViewLoader", capture=capture, image_size=64),
        "show": create_node("PreviewImage", images=["load", 1]),
    }


def test_every_node_has_tooltips_and_a_help_page(server):
    pack_nodes = {
        name: info
        for name, info in server.call("object_info").items()
        if name.startswith("GSVTON_")
    }
    pages = PACK_DIRECTORY.glob("web/docs/*.md")
    assert {page.stem for page in pages} == set(pack_nodes)
    for info in pack_nodes.values():
        inputs = info["input"]["required"] | info["input"].get("optional", {})
        assert all(options.get("tooltip") for _, options in inputs.values())


def test_quick_start_renders_and_saves_a_draped_splat(server, canvas, runtime):
    canvas.open("quick start")
    run = run_in_canvas(canvas, "quick start", ["DrapeGarment", "SplatRender", "Compare"])
    frames = read_turntable_frames(server, run)
    assert frames.shape == (72, 960, 640, 3)
    is_sun = (frames[[0, 36], ..., 0] - frames[[0, 36], ..., 2] > 130).mean((1, 2))
    assert is_sun[0] > 0.004 > is_sun[1]
    assert (
        len(read_splat(server.get_file_path(run.outputs["SaveSplat"]["files"][0]), runtime))
        > 150_000
    )
    assert "PreviewGaussianSplat" in run.outputs


def test_quick_start_ignores_sample_back_for_a_user_front(server, server_with_inputs, canvas):
    prompt = canvas.load_workflow_prompt("quick start")
    prompt = select_upstream_nodes(prompt, "Garment") | {
        "photo": create_node("LoadImage", image="jersey_number_95.jpg"),
        "flipped": create_node(
            "ImageFlip", image=["SampleScene", 2], flip_method="y-axis: horizontally"
        ),
        "show": create_node("PreviewImage", images=["Garment", 1]),
    }

    def run_garment(**links):
        inputs = prompt["Garment"]["inputs"] | links
        garment = create_node(
            "GSVTON_Garment", **{k: v for k, v in inputs.items() if v is not None}
        )
        run = server.run(prompt | {"Garment": garment}).assert_success()
        return read_output_image(server, run, "show"), run.texts["Garment"]

    cutout, notices = run_garment(front=["photo", 0])
    assert np.array_equal(cutout, run_garment(front=["photo", 0], back=None)[0])
    assert "'back' is still connected to Sample Scene" in notices
    # An edited copy of the sample's front still belongs with the sample's back.
    cutout, notices = run_garment(front=["flipped", 0])
    assert not np.array_equal(cutout, run_garment(front=["flipped", 0], back=None)[0])
    assert not notices


def test_capture_workflow_reuses_cached_fit_for_a_second_garment(
    server, server_with_inputs, canvas
):
    # Force a fit: miss the host's cache and clear the disk cache, which this run repopulates.
    uncached = {"MultiViewLoader": SMALL_CAPTURE["MultiViewLoader"] | {"image_size": 64}}
    for cache_path in (server.base / "output").rglob("*-v*.npz"):
        cache_path.unlink()
    canvas.open("dress a capture", **SMALL_CAPTURE | uncached | JERSEY_INPUT)
    run = run_in_canvas(canvas, "dress a capture", ["FitSplat", "PrepareSubject"])
    front = read_turntable_frames(server, run)[0]
    chest, knees = front[100:170, 105:150], front[240:280, 100:156]
    assert (chest.min(-1) > 200).mean() > 0.1, "the white number"
    assert (np.abs(chest - (85, 45, 25)).max(-1) < 30).mean() > 0.25, "the brown cloth"
    assert (knees[..., 2] > knees[..., 0] + 10).mean() > 0.3, "the jeans"
    assert read_output_image(server, run, "PrepareSubject").shape == (2 * 640, 4 * 384, 3)

    canvas.set_widgets(**{"Garment photo": {"image": "pair_tee_team_front.png"}})
    second_run = canvas.press_run().assert_success()
    assert second_run.cached == {
        *("MultiViewLoader", "FitSplat", "PrepareSubject", "Where the viewer starts")
    }
    chest = read_turntable_frames(server, second_run)[0, 100:170, 105:150]
    assert (chest[..., 2] > chest[..., 0] + 80).mean() > 0.7, "the blue cloth"


def test_cancelled_fit_writes_no_cache_entry(server, server_with_inputs, canvas):
    long_fit = {"FitSplat": {"steps": 100_000}}
    prompt = canvas.load_workflow_prompt(
        "dress a capture", **SMALL_CAPTURE | long_fit | JERSEY_INPUT
    )
    previous_paths = set((server.base / "output").rglob("fit-*"))
    assert server.run(prompt, cancel_on_preview=True).status == "execution_interrupted"
    assert set((server.base / "output").rglob("fit-*")) == previous_paths
    assert not list((server.base / "output").rglob(".partial*"))


def test_host_renderer_shows_splat_upright_and_unmirrored(server, canvas):
    prompt = canvas.load_workflow_prompt(
        "quick start", SampleScene={"garment": "team"}, **SMALL_RESULT
    )
    prompt = {name: prompt[name] for name in prompt if not name.startswith(("Save", "Preview"))}
    view = {
        "mode": "orbit",
        "mode.yaw": 0,
        "mode.pitch": 5,
        "mode.distance": 4,
        "roll": 0,
        "fov": 18.5,
    }
    style = {"splat_scale": 1, "sharpen": 1, "headlight_shading": 0, "opacity_threshold": 0}
    prompt |= {
        "camera": create_node(
            "CreateCameraInfo",
            **view,
            target_x=0,
            target_y=0.89,
            target_z=0,
            zoom=1,
            camera_type="perspective",
        ),
        "host": create_node(
            "RenderSplat",
            splat=["DrapeGarment", 1],
            camera_info=["camera", 0],
            width=256,
            height=384,
            frames=1,
            render_style="color",
            background="#c7c7c7",
            **style,
        ),
        "theirs": create_node("PreviewImage", images=["host", 0]),
        "ours": create_node("PreviewImage", images=["SplatRender", 0]),
    }
    run = server.run(prompt).assert_success()
    host_image, pack_image = (
        read_output_image(server, run, name)[80:170, 100:156] for name in ("theirs", "ours")
    )
    assert (
        np.abs(host_image - pack_image).mean()
        < 0.6 * np.abs(host_image[:, ::-1] - pack_image).mean()
    )


def test_splat_render_computes_an_output_that_is_linked_later(server):
    write_ply(server.base / "input/3d/outputs.ply", create_random_splat())
    orbit = {"frames": 1, "width": 64, "height": 64, "pitch": 5, "start": 0, "sweep": 90, "zoom": 1}
    links = {"splat": ["load", 0], "cameras": ["orbit", 0]}
    prompt = {
        "load": create_node("GSVTON_LoadSplat", file="3d/outputs.ply"),
        "orbit": create_node("GSVTON_OrbitCameras", splat=["load", 0], **orbit),
        "render": create_node("GSVTON_SplatRender", **links, background="#c7c7c7", frame_rate=24),
        "frames": create_node("GetVideoComponents", video=["render", 3]),
        "video": create_node("PreviewImage", images=["frames", 0]),
    }
    video_frame = read_output_image(server, server.run(prompt).assert_success(), "video")
    assert "render" in server.run(prompt).assert_success().cached
    prompt["images"] = create_node("PreviewImage", images=["render", 0])
    image = read_output_image(server, server.run(prompt).assert_success(), "images")
    assert np.abs(image - video_frame).mean() < 0.25 * image.std()
    prompt["depth"] = create_node("PreviewImage", images=["render", 2])
    depth = read_output_image(server, server.run(prompt).assert_success(), "depth")
    assert depth.min() == 0 and depth.max() == 255


def test_splat_round_trips_through_host_file_nodes(server, runtime):
    splat = create_random_splat()
    write_ply(server.base / "input/3d/a b.PLY", splat)
    prompt = {
        "load": create_node("GSVTON_LoadSplat", file="3d/a b.PLY"),
        "file": create_node("SplatToFile3D", splat=["load", 0], format="ply"),
        "back": create_node("File3DToSplat", model_3d=["file", 0]),
        "save": create_node("GSVTON_SaveSplat", splat=["back", 0], filename_prefix="trip"),
    }
    saved_path = server.get_file_path(
        server.run(prompt).assert_success().outputs["save"]["files"][0]
    )
    torch.testing.assert_close(read_splat(saved_path, runtime).get_tensors(), splat.get_tensors())

    prompt["save"]["inputs"]["filename_prefix"] = "../escaped"
    assert server.run(prompt).status == "execution_error"
    assert not list(server.base.glob("escaped*"))

    (server.base / "input/3d/a b.PLY").write_bytes(saved_path.read_bytes()[:4000])
    assert "a b.PLY is truncated" in server.run(prompt).error


def test_failed_save_preserves_existing_files(server):
    write_ply(server.base / "input/roomy.ply", create_random_splat(40_000))
    load, directory = create_node("GSVTON_LoadSplat", file="roomy.ply"), server.base / "output/full"

    def run_save(file_format, **extra_inputs):
        inputs = {
            "splat": ["load", 0],
            "filename_prefix": "full/it",
            "format": file_format,
            **extra_inputs,
        }
        return server.run({"load": load, "save": create_node("GSVTON_SaveSplat", **inputs)})

    run_save("ply", max_mb=1000).assert_success()
    previous_contents = {path: path.read_bytes() for path in directory.iterdir()}
    # RLIMIT_FSIZE causes a partial write, as a full disk does, and needs no privileges.
    previous_limit = resource.prlimit(
        server.pid, resource.RLIMIT_FSIZE, (10**6, resource.RLIM_INFINITY)
    )
    try:
        errors = [run_save(file_format).error for file_format in ("spz", "compressed.ply", "ply")]
    finally:
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, previous_limit)
    assert all("could not be written" in error for error in errors), errors
    assert {path: path.read_bytes() for path in directory.iterdir()} == previous_contents
    run_save("spz").assert_success()


def test_modified_photo_invalidates_loader_cache(server):
    directory = write_nerfstudio(server.base / "input/changing", create_camera_ring())
    assert read_output_image(
        server, server.run(build_loader_prompt("changing")).assert_success(), "show"
    ).shape == (43, 64, 3)
    Image.new("RGB", (96, 64), "red").save(directory / "images/0.png")
    assert (
        read_output_image(
            server, server.run(build_loader_prompt("changing")).assert_success(), "show"
        )
        == (255, 0, 0)
    ).all()


def test_directory_in_extra_model_paths_is_readable(server):
    write_nerfstudio(server.base / "studio/anna", create_camera_ring())
    assert "show" in server.run(build_loader_prompt("anna [captures 1]")).assert_success().outputs


def test_workflow_cannot_read_outside_allowed_directories(server):
    private_directory = write_nerfstudio(server.base / "private", create_camera_ring())
    for name in str(private_directory), "../private":
        assert server.run(build_loader_prompt(name)).status == "refused"
    (server.base / "input/link").symlink_to(private_directory)
    traversal_directory = write_nerfstudio(server.base / "input/lure", create_camera_ring())
    edit_transforms(
        traversal_directory, lambda d: d["frames"][0].update(file_path="../../private/images/0.png")
    )
    for name in "link", "lure":
        assert "outside the directories" in server.run(build_loader_prompt(name)).error


def test_empty_cutout_reports_no_garment_error(server):
    prompt = {
        "blank": create_node("EmptyImage", width=256, height=256, batch_size=1, color=0xFFFFFF),
        "garment": create_node("GSVTON_Garment", front=["blank", 0], category="upper"),
        "show": create_node("PreviewImage", images=["garment", 1]),
    }
    run = server.run(prompt)
    assert "No garment was found in the front image" in run.error
    assert "magenta" in run.outputs["garment"]["gsvton_points"][0]["caption"]


def test_style_applies_when_optional_inputs_are_omitted(server, canvas):
    prompt = canvas.load_workflow_prompt("quick start", **SMALL_RESULT)
    drape_inputs = prompt["DrapeGarment"]["inputs"]
    assert drape_inputs.pop("fabric") == "auto"  # the workflow stores no value for it
    del drape_inputs["fit"], drape_inputs["length"], prompt["Garment"]["inputs"]["points"]
    prompt["style"] = create_node("GSVTON_GarmentStyle", colour="#00c000", logo=["SampleScene", 2])
    drape_inputs["style"] = ["style", 0]
    frames = read_turntable_frames(server, server.run(prompt).assert_success())
    assert (frames[..., 1] - frames[..., 0] > 90).mean((1, 2)).min() > 0.01
