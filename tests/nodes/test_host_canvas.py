"""The templates and the pack's widgets, in the real frontend."""

import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.capture_files import create_camera_ring, write_nerfstudio
from support.host_runs import (
    SMALL_RESULT,
    WORKFLOWS,
    assert_valid_layout,
    read_output_image,
    save_screenshot,
)

from harness.server import PACK_DIRECTORY, PACK_NAME, create_node

VIEWER_NODES = "PreviewGaussianSplat", "Where the viewer starts", "SaveSplat"


@pytest.fixture(params=["classic", "Vue"])
def renderer(request, canvas):
    canvas.use_vue(request.param == "Vue")
    return request.param


def get_centre(locator):
    box = locator.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def drag_mouse(canvas, start, end):
    mouse = canvas.page.mouse
    mouse.move(*start)
    mouse.down()
    mouse.move(*end, steps=3)
    mouse.up()


def zoom_to_node(canvas, name):
    canvas.call("zoomToNodes", name)
    canvas.page.wait_for_timeout(500)


def get_node_box(canvas, name):
    return next(node["box"] for node in canvas.call("getLayout")["nodes"] if node["name"] == name)


def capture_pixels(locator):
    locator.evaluate("e => Promise.all([...e.querySelectorAll('img')].map(i => i.decode()))")
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB"), int)


def test_template_browser_lists_every_workflow_and_opens_one(canvas):
    page = canvas.page
    page.get_by_role("button", name="Templates").click()
    page.get_by_role("dialog").get_by_text(PACK_NAME, exact=True).first.click()
    for name in WORKFLOWS:
        card = page.get_by_test_id(f"template-workflow-{name}")
        card.scroll_into_view_if_needed()
        expect(card.locator("img").first).to_have_js_property("naturalWidth", 400, timeout=30_000)
    save_screenshot(canvas, "templates")
    page.get_by_test_id("template-workflow-quick start").click()
    page.wait_for_function("Object.values(harness.getNodeNames()).includes('SampleScene')")


@pytest.fixture
def laptop_window(canvas):
    previous_size = canvas.page.viewport_size
    canvas.page.set_viewport_size(
        {"width": 1366, "height": 650}
    )  # 768 minus the browser's toolbars
    yield
    canvas.page.set_viewport_size(previous_size)


def test_each_workflow_opens_with_legible_note_and_no_node_overlap(canvas, renderer, laptop_window):
    for name in WORKFLOWS:
        canvas.open(name)
        canvas.call("showLines", PACK_NAME, [["notice", "A long notice. " * 40]])
        canvas.call("waitForLayout")
        assert "Run" in canvas.call("getWidgetValue", "Note", "text")
        note = canvas.call("measureNote")
        assert note["isUncovered"] and note["clippedHeight"] <= 0, name
        assert round(note["fontSize"]) >= 10, name  # the host's text size at a zoom of 100%
        assert_valid_layout(canvas)


def test_saved_template_preserves_user_viewport(canvas):
    canvas.open("quick start")
    canvas.call("zoomToNodes", "Compare")
    get_view = "[app.canvas.ds.scale, ...app.canvas.ds.offset]"
    expected = canvas.page.evaluate(get_view)
    canvas.page.evaluate("app.loadGraphData(app.rootGraph.serialize()).then(() => {})")
    assert canvas.page.evaluate(get_view) == pytest.approx(expected)


def test_each_workflow_is_run_by_a_test():
    tests = "".join(path.read_text() for path in PACK_DIRECTORY.glob("tests/nodes/test_host*.py"))
    assert sorted(set(re.findall(r'run_in_canvas\(canvas, "(.+?)"', tests))) == WORKFLOWS


def test_host_loader_nodes_have_model_urls():
    nodes = json.loads((PACK_DIRECTORY / "workflows/native editor.json").read_text())["nodes"]
    loaders = [
        entry for entry in nodes if entry["type"] in ("UNETLoader", "CLIPLoader", "VAELoader")
    ]
    assert len(loaders) == 3
    for loader in loaders:
        (model,) = loader["properties"]["models"]
        assert model["url"].endswith(f"/{loader['widgets_values'][0]}")


def test_compare_drag_changes_split_and_frame(canvas, renderer):
    canvas.open("quick start", **SMALL_RESULT | {"SampleScene": {"garment": "sunset"}})
    canvas.call("removeNodes", *VIEWER_NODES)
    canvas.press_run().assert_success()
    zoom_to_node(canvas, "Compare")
    stage = canvas.page.locator(".gsvton-compare .gsvton-stage")
    expect(stage).to_be_visible()
    divider, width_vector = (
        stage.get_by_role("slider"),
        np.array([stage.bounding_box()["width"], 0]),
    )

    def measure_sun_fraction():
        pixels = capture_pixels(stage)
        return ((pixels[..., 0] - pixels[..., 2] > 150) & (pixels[..., 0] > 200)).mean()

    half_fraction, (_, _, _, height) = measure_sun_fraction(), get_node_box(canvas, "Compare")
    assert stage.evaluate("stage => stage.offsetHeight") > 0.7 * height, "it fills the node"
    save_screenshot(canvas, f"compare, {renderer}", "Compare")
    drag_mouse(canvas, get_centre(divider), get_centre(stage) + 0.45 * width_vector)
    assert measure_sun_fraction() == 0, "before"
    drag_mouse(canvas, get_centre(divider), get_centre(stage) - 0.45 * width_vector)
    assert (
        measure_sun_fraction() == pytest.approx(2 * half_fraction, rel=0.2)
        and half_fraction > 0.003
    ), "after"
    drag_mouse(
        canvas, get_centre(stage) + 0.25 * width_vector, get_centre(stage) - 0.25 * width_vector
    )
    assert measure_sun_fraction() < half_fraction / 2, "from behind"
    for _ in range(2):
        stage.press("ArrowRight")
    assert measure_sun_fraction() > 1.5 * half_fraction


def test_compare_initial_view_shows_small_changed_region(server, canvas, renderer):
    before = np.full((900, 500, 3), 120, np.uint8)
    after = before.copy()
    after[700:740, 60:100] = 255, 0, 0  # left of the centre, where the before image would be
    prompt = {}
    for name, image in ("before", before), ("after", after):
        Image.fromarray(image).save(server.base / "input" / f"{name}.png")
        prompt[name] = create_node("LoadImage", image=f"{name}.png")
    prompt["compare"] = create_node("GSVTON_Compare", before=["before", 0], after=["after", 0])
    canvas.call("openPrompt", prompt)
    stage = canvas.page.locator(".gsvton-compare .gsvton-stage")
    # The fraction of the photo's height that is shown: all of it, or the smallest close-up.
    for framing, shown_fraction in ("whole person", 1), ("what changed", 512 / 900):
        canvas.set_widgets(compare={"framing": framing})
        canvas.press_run().assert_success()
        zoom_to_node(canvas, "compare")
        pixels = capture_pixels(stage)
        expected_area = (40 / 900 / shown_fraction * len(pixels)) ** 2
        red_area = (pixels[..., 0] - pixels[..., 1] > 128).sum()
        assert red_area == pytest.approx(expected_area, rel=0.15), framing
    save_screenshot(canvas, f"compare a photo, {renderer}", "compare")


def test_dragged_hem_applies_only_to_current_garment(server, canvas, renderer):
    canvas.open("quick start", **SMALL_RESULT | {"SampleScene": {"garment": "sunset"}})
    canvas.call("removeNodes", *VIEWER_NODES)

    def count_navy_pixels():
        pixels = read_output_image(server, canvas.press_run().assert_success(), "DrapeGarment")[
            :, :560
        ]
        return (np.abs(pixels - (29, 47, 84)).max(-1) < 14).sum()

    full_length_count = count_navy_pixels()
    zoom_to_node(canvas, "Garment")
    editor = canvas.page.locator(".gsvton-points")
    hem, front = editor.get_by_label("hem").locator("circle"), editor.locator("image").last
    drag_mouse(
        canvas,
        get_centre(hem),
        get_centre(front) + np.array([0, 0.25 * front.bounding_box()["height"]]),
    )
    text = canvas.call("getWidgetValue", "Garment", "points")
    x, y = map(float, re.fullmatch(r"hem ([\d.]+),([\d.]+) \(photo \w+\)", text).groups())
    assert (x, y) == pytest.approx((50, 75), abs=1.5)
    assert count_navy_pixels() < 0.9 * full_length_count
    save_screenshot(canvas, f"garment points, {renderer}", "Garment", "DrapeGarment")
    if renderer == "Vue":
        expect(
            canvas.page.locator(".lg-node", has_text="Drape Garment").locator("img")
        ).to_have_count(1)

    canvas.set_widgets(SampleScene={"garment": "team"})
    run = canvas.press_run().assert_success()
    assert "another photo" in run.texts["Garment"]
    points = run.outputs["Garment"]["gsvton_points"][0]["points"]
    assert next(point["y"] for point in points if point["name"] == "hem") > 95
    editor.get_by_role("button", name="Reset").click()
    assert canvas.call("getWidgetValue", "Garment", "points") == ""


def test_manual_points_position_watch_when_hand_detection_fails(
    server, canvas, renderer, data_directory
):
    arm = np.full((600, 800, 3), 90, np.uint8)
    arm[:, 520:680] = 205, 160, 130
    Image.fromarray(arm).save(server.base / "input/arm.png")
    shutil.copy(
        data_directory / "accessories/watch_brown_leather_cutout.png", server.base / "input/w.png"
    )
    photos = {"Hand photo": {"image": "arm.png"}, "Product photo": {"image": "w.png"}}
    canvas.open("accessory on a photo", **photos)
    assert "No hand was found" in canvas.press_run().error
    canvas.page.keyboard.press("Escape")
    zoom_to_node(canvas, "HandLandmarkWatchMask")
    editor = canvas.page.locator(".gsvton-points")
    box = editor.locator("image").bounding_box()
    target_coords = np.array([[520, 400], [680, 400], [600, 200]]) * box["width"] / 800
    for handle, target in zip(editor.locator("circle").all(), target_coords, strict=True):
        drag_mouse(canvas, get_centre(handle), target + np.array([box["x"], box["y"]]))
    run = canvas.press_run().assert_success()
    changed_coords = np.argwhere(
        np.abs(read_output_image(server, run, "SaveImage") - arm).max(-1) > 30
    )
    assert changed_coords.mean(0) == pytest.approx((400, 600), abs=12)
    save_screenshot(canvas, f"wrist points, {renderer}", "HandLandmarkWatchMask", "Compare")


def test_same_name_directories_upload_as_separate_captures(server, canvas, renderer, tmp_path):
    canvas.open("dress a capture")
    for count in 4, 3:
        directory = write_nerfstudio(tmp_path / str(count) / "été 1", create_camera_ring()[:count])
        canvas.upload("MultiViewLoader", directory)
        capture = canvas.call("getWidgetValue", "MultiViewLoader", "capture")
        prompt = {
            "load": create_node("GSVTON_MultiViewLoader", capture=capture, image_size=64),
            "show": create_node("PreviewImage", images=["load", 1]),
        }
        assert len(server.run(prompt).assert_success().outputs["show"]["images"]) == count


def test_invalid_upload_reports_its_cause(canvas, tmp_path):
    (tmp_path / "notes.txt").write_text("no photos")
    with (oversized_path := tmp_path / "room.ply").open("wb") as file:
        file.truncate(101 << 20)
    for workflow, name, path, expected_error in (
        (
            "dress a splat",
            "LoadSplat",
            oversized_path,
            "room.ply is over ComfyUI's limit of 100 MB",
        ),
        ("dress a capture", "MultiViewLoader", tmp_path, "holds nothing that Multi-View Loader"),
    ):
        canvas.open(workflow)
        with pytest.raises(ValueError, match=expected_error):
            canvas.upload(name, path)
        oversized_path.unlink(missing_ok=True)


def test_compare_rejects_mismatched_inputs(server):
    def run_compare(before):
        inputs = {"before": before, "after": ["two", 0], "framing": "whole person", "frames": 2}
        prompt = {
            name: create_node("EmptyImage", width=64, height=32 * count, batch_size=count, color=0)
            for name, count in (("one", 1), ("two", 2), ("three", 3))
        }
        prompt["sample"] = create_node("GSVTON_SampleScene", garment="team")
        return server.run(prompt | {"compare": create_node("GSVTON_Compare", **inputs)})

    assert len(run_compare(["one", 0]).outputs["compare"]["gsvton_compare"][0]["pairs"]) == 2
    assert "'before' has 3 images and 'after' has 2" in run_compare(["three", 0]).error
    assert "not one of each" in run_compare(["sample", 0]).error
