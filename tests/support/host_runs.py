"""Helpers that run workflows in the frontend and read their outputs."""

import os
from itertools import combinations
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import av
import numpy as np
from PIL import Image

from harness.server import PACK_DIRECTORY

WORKFLOWS = sorted(path.stem for path in (PACK_DIRECTORY / "workflows").glob("*.json"))
SCREENSHOTS = Path(
    os.environ.get("GSVTON_TEST_SCREENSHOTS", PACK_DIRECTORY / ".testenv" / "screenshots")
)
SMALL_ORBIT = {"frames": 4, "width": 256, "height": 384}
SMALL_RESULT = {"OrbitCameras": SMALL_ORBIT, "Compare": {"frames": 4}}
SMALL_PERSON = {
    "MultiViewLoader": {"capture": "people/nathan"},
    "FitSplat": {"steps": 150, "max_gaussians": 30_000, "longest_side": 384},
    "PrepareSubject": {"mask_views": 2},
}
SMALL_CAPTURE = SMALL_PERSON | SMALL_RESULT


def run_in_canvas(canvas, title, nodes_to_cancel=()):
    """Run the workflow in `canvas` until success, interrupting each of `nodes_to_cancel` once."""
    canvas.server.call("test/cancel_once", [f"GSVTON_{name}" for name in nodes_to_cancel])
    cancelled_nodes = set()
    while (run := canvas.press_run()).status == "execution_interrupted":
        cancelled_nodes.add(run.last_node)
        assert not any(run.stages.values()), "a stage is still displayed"
        assert not list((canvas.server.base / "output").rglob(".partial*"))
    canvas.server.call("test/cancel_once", [])
    run.assert_success()
    assert cancelled_nodes == set(nodes_to_cancel)
    assert not any(run.stages.values()), "a stage is still displayed"
    save_screenshot(canvas, title)
    assert_valid_layout(canvas)
    return run


def select_upstream_nodes(prompt, name):
    """Return the part of `prompt` that holds node `name` and its transitive dependencies."""
    subgraph = {name: prompt[name]}
    for value in prompt[name]["inputs"].values():
        if isinstance(value, list):
            subgraph |= select_upstream_nodes(prompt, value[0])
    return subgraph


def save_screenshot(canvas, title, *names):
    canvas.call("zoomToNodes", *names)
    canvas.page.wait_for_timeout(400)
    canvas.page.screenshot(path=SCREENSHOTS / f"{title}.png")


def assert_valid_layout(canvas):
    layout = canvas.call("getLayout")
    assert [node["name"] for node in layout["nodes"] if not node["isKnown"]] == []
    corners = {node["name"]: _compute_corners(node["box"]) for node in layout["nodes"]}
    for (name, first), (other_name, second) in combinations(corners.items(), 2):
        overlap = np.minimum(first[1], second[1]) - np.maximum(first[0], second[0])
        assert overlap.min() <= 0, f"{name} overlaps {other_name}"
    groups = [_compute_corners(box) for box in layout["groups"]]
    for name, (low, high) in corners.items():
        assert any((start <= low).all() and (high <= end).all() for start, end in groups), name


def _compute_corners(box):
    return np.cumsum(np.reshape(box, (2, 2)), axis=0)


def read_turntable_frames(server, run):
    with av.open(server.get_file_path(run.outputs["SaveVideo"]["images"][0])) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    return np.array(frames, np.int16)


def read_output_image(server, run, name):
    return np.asarray(Image.open(server.get_file_path(run.outputs[name]["images"][0])), int)


def read_compare_image(server, url):
    query = dict(parse_qsl(urlsplit(url).query))
    return np.asarray(Image.open(server.get_file_path(query)), int)
