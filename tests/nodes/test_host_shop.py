"""The size run and layered outfit workflows in a real ComfyUI server."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from support.host_runs import read_output_image, run_in_canvas, select_upstream_nodes

from harness.server import create_node

SMALL_STILL = {"angles": "front", "width": 256, "height": 384}
# The mannequin's chest is 94 cm, so XS cannot close. It is first, so every later index shifts.
SIZE_CHART = "Size,Chest girth (cm),Length (cm)\nXS,76,58\nS,98,62\nL,112,70\n"


@pytest.fixture
def chart_path(server, tmp_path):
    path = tmp_path / "tee_sizes.csv"
    path.write_text(SIZE_CHART)
    yield path
    (server.base / "input" / path.name).unlink()  # Dress Catalogue would list the upload


def compute_navy_mask(image):
    return image[..., 2] - image[..., 0] > 30


def read_viewer_sizes(path):
    """Return the byte count of the added Gaussians of each size, by product and size name."""
    page = path.read_text(encoding="utf-8")
    manifest = json.loads(re.search(r'id="manifest">(.*?)</script>', page)[1])
    byte_counts = list(map(int, re.findall(r' data-bytes="(\d+)">', page)))
    return {
        (product["name"], size["name"]): byte_counts[size["added"]]
        for product in manifest["products"]
        for size in product["sizes"]
    }


def read_glb_document(path):
    content = path.read_bytes()
    assert content[:4] == b"glTF"
    return json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")])


def test_size_run_skips_unclosable_size_and_names_the_others(server, canvas, chart_path):
    canvas.open("size run", GarmentSize={"sizes": "all"}, StudioStills=SMALL_STILL)
    canvas.upload("GarmentSize", chart_path)
    run = run_in_canvas(canvas, "size run")
    skip_notice, *_ = notices = run.texts["DrapeGarment"].splitlines()
    assert "XS" in skip_notice and "cannot close" in skip_notice
    eases = dict(re.findall(r"Size (\w+) has this ease: chest \+(\d+)", "\n".join(notices)))
    assert {name: int(ease) for name, ease in eases.items()} == pytest.approx(
        {"S": 4, "L": 18}, abs=1
    )
    assert len(run.outputs["DrapeGarment"]["images"]) == len(run.outputs["FitMap"]["images"]) == 2

    entries = run.outputs["SaveImage"]["images"]
    assert [entry["filename"].split("_")[1] for entry in entries] == ["S", "L"]
    stills = [np.asarray(Image.open(server.get_file_path(entry)), int) for entry in entries]
    assert stills[0].shape == (384, 256, 3) and (stills[0][0] == 255).all()
    small_pixels, large_pixels = (np.argwhere(compute_navy_mask(still)) for still in stills)
    assert (np.ptp(large_pixels, axis=0) > np.ptp(small_pixels, axis=0)).all()

    byte_counts = read_viewer_sizes(server.get_file_path(run.outputs["SaveViewer"]["files"][0]))
    assert list(byte_counts) == [("T-shirt", "S"), ("T-shirt", "L")]
    assert byte_counts["T-shirt", "L"] > 1.1 * byte_counts["T-shirt", "S"]

    # A skipped size also passes through a second drape, and the viewer reports an empty run.
    prompt = select_upstream_nodes(canvas.call("getPrompt"), "SaveViewer")
    prompt["GarmentSize"]["inputs"]["sizes"] = "XS"
    prompt["outer"] = create_node(
        "GSVTON_DrapeGarment", subject=["DrapeGarment", 0], garment=["Garment", 0], shading=1
    )
    prompt["SaveViewer"]["inputs"]["dressed"] = ["outer", 0]
    assert "no chosen size can close" in server.run(prompt).error


def test_layered_outfit_shows_both_tops_and_exports_the_outer_mesh(server, canvas):
    canvas.open("layered outfit", StudioStills=SMALL_STILL)
    run = run_in_canvas(canvas, "layered outfit")
    still = read_output_image(server, run, "SaveImage")
    assert still.shape == (384, 256, 4)
    alpha = still[..., 3]
    assert alpha[0].max() == 0 and alpha[150, 128] == 255
    assert ((alpha[-48:] > 10) & (alpha[-48:] < 150)).mean() > 0.05  # the floor shadow
    # Below the print, the inner top is navy and the outer one has cream and red stripes.
    is_navy = compute_navy_mask(still[160:178])
    assert is_navy[:, 124:132].mean() > 0.9
    assert not is_navy[:, 108:114].any() and not is_navy[:, 142:148].any()
    assert (alpha[160:178, 108:148] > 250).all()

    saved_path = server.get_file_path(run.outputs["SaveGarmentMesh"]["files"][0])
    previewed_path = server.base / "output" / run.outputs["Preview3D"]["result"][0]
    assert previewed_path.read_bytes() == saved_path.read_bytes()

    prompt = select_upstream_nodes(canvas.call("getPrompt"), "SaveGarmentMesh")
    prompt["save"] = create_node("SaveGLB", mesh=["SaveGarmentMesh", 1], filename_prefix="mesh")
    host_path = server.get_file_path(server.run(prompt).assert_success().outputs["save"]["3d"][0])
    bounds = []
    for document in map(read_glb_document, (saved_path, host_path)):
        attributes = document["meshes"][0]["primitives"][0]["attributes"]
        assert "TEXCOORD_0" in attributes and document["images"]
        accessor = document["accessors"][attributes["POSITION"]]
        bounds.append([accessor["min"], accessor["max"]])
    np.testing.assert_allclose(*bounds, atol=1e-5)
    assert 0.6 < np.ptp(bounds[0], axis=0)[1] < 0.9  # metres from the hem to the neck
