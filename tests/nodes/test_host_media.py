"""Colour profiles, Crop Video and workbook lists in a real ComfyUI."""

from urllib.parse import parse_qs, urlparse

import imagecodecs
import numpy as np
import pytest
import tifffile
from openpyxl import Workbook
from PIL import Image
from scipy import ndimage
from support.colour_formulas import decode_srgb
from support.video_files import encode_video, set_display_matrix

from gsvton_core.io.media.image_file import read_image
from gsvton_core.sample.garments import draw_garment_photo
from harness.server import create_node

# One colour in both spaces, by the conversion of CSS Color 4.
SRGB_COLOUR, DISPLAY_P3_COLOUR = (200, 40, 40), (184, 56, 49)


@pytest.fixture(scope="module")
def display_p3_profile():
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=(0.3127, 0.329, 1),
        primaries=(0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1),
        transferfunction=decode_srgb(np.linspace(0, 1, 1024)).astype(np.float32),
    )


@pytest.fixture(scope="module")
def image_loader_nodes(server, display_p3_profile):
    """Load Image nodes for files of one colour, each in a different encoding."""
    directory = server.base / "input"
    Image.new("RGB", (64, 64), SRGB_COLOUR).save(directory / "colour_srgb.png")
    Image.new("RGB", (64, 64), SRGB_COLOUR).save(directory / "colour_srgb.gif")
    Image.new("RGB", (64, 64), DISPLAY_P3_COLOUR).save(
        directory / "colour_p3.png", icc_profile=display_p3_profile
    )
    pixels = np.full((64, 64, 3), SRGB_COLOUR, np.float32)
    tifffile.imwrite(directory / "colour_float.tif", pixels, photometric="rgb")
    names = {"srgb": "srgb.png", "gif": "srgb.gif", "p3": "p3.png", "float": "float.tif"}
    return {key: create_node("LoadImage", image=f"colour_{name}") for key, name in names.items()}


def read_compared_colours(server, prompt, before, after):
    """Return the mean colour of every image that Compare shows for `before` and `after`."""
    compare = create_node(
        "GSVTON_Compare", before=[before, 0], after=[after, 0], framing="whole person", frames=2
    )
    (payload,) = (
        server.run(prompt | {"show": compare}).assert_success().outputs["show"]["gsvton_compare"]
    )
    entries = (parse_qs(urlparse(url).query) for url in np.ravel(payload["pairs"]))
    paths = (
        server.get_file_path({key: value for key, (value,) in entry.items()}) for entry in entries
    )
    return np.array([read_image(path)[..., :3].mean((0, 1)) for path in paths])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("p3", "srgb"),
        ("float", "gif"),
        ("srgb", "scaled"),
        ("srgb", "batch"),
        ("p3", "edited"),
        ("p3", "edited_srgb"),
    ],
)
def test_loaded_images_are_converted_to_srgb(server, image_loader_nodes, before, after):
    prompt = image_loader_nodes | {
        "scaled": create_node("ImageScaleBy", image=["p3", 0], upscale_method="area", scale_by=0.5),
        "batch": create_node(
            "BatchImagesNode", **{"images.image0": ["srgb", 0], "images.image1": ["scaled", 0]}
        ),
        "edited": create_node("ImageBlur", image=["p3", 0], blur_radius=1, sigma=1),
        "edited_srgb": create_node("ImageBlur", image=["srgb", 0], blur_radius=1, sigma=1),
    }
    assert np.abs(read_compared_colours(server, prompt, before, after) - SRGB_COLOUR).max() < 3


def test_garment_matches_cli_and_is_converted_once(server, display_p3_profile):
    path = server.base / "input/garment_p3.png"
    Image.fromarray(draw_garment_photo("team", True)).save(path, icc_profile=display_p3_profile)
    Image.fromarray(read_image(path)).save(path.with_name("garment_srgb.png"))
    prompt = {}
    for name in "p3", "srgb":
        prompt[f"load_{name}"] = create_node("LoadImage", image=f"garment_{name}.png")
        prompt[name] = create_node("GSVTON_Garment", front=[f"load_{name}", 0], category="upper")
        prompt[f"save_{name}"] = create_node("PreviewImage", images=[name, 1])
        prompt[f"cutout_{name}"] = create_node(
            "ImageFromBatch", image=[name, 1], batch_index=0, length=1
        )
    outputs = server.run(prompt).assert_success().outputs
    p3, srgb = (
        read_image(server.get_file_path(outputs[f"save_{n}"]["images"][0])) for n in ("p3", "srgb")
    )
    assert np.array_equal(p3, srgb)
    _, displayed_p3 = read_compared_colours(server, prompt, "load_p3", "cutout_p3")
    assert displayed_p3 == pytest.approx(srgb[..., :3].mean((0, 1)), abs=1)


def test_crop_and_trim_are_passed_to_solver(server):
    """Only one corner of the displayed video is static, and only in the trim window."""
    if not server.call("object_info/VideoCrop"):
        pytest.skip("this host has no Crop Video")
    noise = np.random.default_rng(0).normal(size=(30, 192, 128))
    frames = (128 + 600 * ndimage.gaussian_filter(noise, (0, 2, 2))).clip(0, 255).astype(np.uint8)
    frames[10:20, 8:56, 64:112] = frames[0, 8:56, 64:112]
    stored_frames = frames.swapaxes(1, 2)[..., None].repeat(3, 3)
    set_display_matrix(
        encode_video(server.base / "input/crop.mp4", stored_frames), ((0, 1), (1, 0))
    )
    rectangle = {"x": 64, "y": 8, "width": 48, "height": 48}
    window = {"start_time": 0.4, "duration": 0.4, "strict_duration": False}
    prompt = {
        "load": create_node("LoadVideo", file="crop.mp4"),
        "crop": create_node("VideoCrop", video=["load", 0], crop={"crop": rectangle}),
        "trim": create_node("Video Slice", video=["crop", 0], **window),
        "solve": create_node("GSVTON_SolveCameras", frames=48, video=["trim", 0]),
        "show": create_node("PreviewAny", source=["solve", 1]),
    }
    assert "camera stands still" in server.run(prompt).error


def test_catalogue_options_include_workbooks(server):
    Workbook().save(server.base / "input/products.xlsx")
    inputs = server.call("object_info/GSVTON_Catalogue")["GSVTON_Catalogue"]["input"]
    assert "products.xlsx" in inputs["required"]["garments"][1]["options"]
