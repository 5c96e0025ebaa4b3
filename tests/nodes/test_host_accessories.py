"""The accessory workflows inside a real ComfyUI."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from support.host_runs import (
    SMALL_CAPTURE,
    read_compare_image,
    read_output_image,
    read_turntable_frames,
    run_in_canvas,
)
from support.jewellery_photos import PENDANT_COLOUR, draw_necklace, find_colour_mask
from support.oracle_formula import load_generated_weights

from gsvton_core.cli.main import main
from gsvton_core.glamtry.alias import AliasGenerator

PHOTO_INPUTS = {"Hand photo": {"image": "hand.png"}, "Product photo": {"image": "teal.png"}}


@pytest.fixture(scope="module")
def hand_image(server_with_inputs, data_directory):
    input_directory = server_with_inputs.base / "input"
    Image.open(data_directory / "wrists/back_bare_keyboard.jpg").save(input_directory / "hand.png")
    Image.new("RGB", (400, 300), "grey").save(input_directory / "wall.png")
    shutil.copy(
        data_directory / "accessories/watch_steel_teal_horizontal_cutout.png",
        input_directory / "teal.png",
    )
    return np.asarray(Image.open(input_directory / "hand.png"))


def compute_teal_mask(images):
    return (images[..., 1].astype(int) - images[..., 0] > 35) & (images[..., 2] > images[..., 0])


def test_default_method_matches_cli_output(server, canvas, hand_image, tmp_path):
    canvas.open("accessory on a photo", **PHOTO_INPUTS)
    result = read_output_image(server, run_in_canvas(canvas, "accessory on a photo"), "SaveImage")
    assert 1500 < compute_teal_mask(result).sum() < 4000 and np.array_equal(
        result[:400], hand_image[:400]
    )
    photo, product = (str(server.base / "input" / name) for name in ("hand.png", "teal.png"))
    assert main(["accessory", photo, "--item", product, "--out", str(tmp_path / "o.png")]) == 0
    assert (
        np.abs(np.asarray(Image.open(tmp_path / "o.png")) - result.astype(int))[
            compute_teal_mask(result)
        ].mean()
        < 3
    )


def test_missing_hand_or_product_reports_an_error(server, canvas, hand_image):
    for title, expected_error in (
        ("Hand photo", "No hand was found"),
        ("Product photo", "No watch was found"),
    ):
        run = server.run(
            canvas.load_workflow_prompt(
                "accessory on a photo", **PHOTO_INPUTS | {title: {"image": "wall.png"}}
            )
        )
        assert expected_error in run.error


def test_trained_gmm_runs_in_glamtry_workflow(server, canvas, hand_image, tiny_model_directory):
    canvas.open("the GlamTry method", **PHOTO_INPUTS)
    assert "models/gsvton/accessory" in canvas.press_run().error

    canvas.open("train the GMM", TrainingPairs={"count": 8}, TrainGMM={"steps": 5, "width": 4})
    run_in_canvas(canvas, "train the GMM", ["TrainingPairs", "TrainGMM"])
    canvas.set_widgets(TrainGMM={"name": "../elsewhere"})
    assert "is not a valid directory name" in canvas.press_run().error

    (tiny_model_directory / "accessory").mkdir()
    torch.save(
        load_generated_weights(AliasGenerator(2), "").state_dict(),
        tiny_model_directory / "accessory/alias_final.pth",
    )
    canvas.open(
        "the GlamTry method",
        **PHOTO_INPUTS,
        GMMLoader={"file": "watches/gmm.safetensors [trained]"},
        HandLandmarkWatchMask={"use_sam": False},
    )
    run = run_in_canvas(canvas, "the GlamTry method")
    changed_mask = (read_output_image(server, run, "SaveImage") != hand_image).any(-1)
    assert changed_mask[550:].mean() > 0.5 and not changed_mask[:440].any()


def test_watch_is_visible_in_turntable(server, canvas, hand_image):
    large_orbit = {"OrbitCameras": {"frames": 4, "width": 640, "height": 960}}
    canvas.open(
        "watch on a capture",
        **SMALL_CAPTURE | large_orbit,
        **{"Product photo": {"image": "teal.png"}},
    )
    run = run_in_canvas(canvas, "watch on a capture")
    teal_counts = compute_teal_mask(read_turntable_frames(server, run)).sum((1, 2))
    assert teal_counts[1] > 80 and teal_counts[3] < 10

    # Compare opens on a frame that shows the dial, with none of it covered.
    (view,) = run.outputs["Compare"]["gsvton_compare"]
    first_index = view["first"]
    dial_mask = compute_teal_mask(read_compare_image(server, view["pairs"][first_index][1]))
    assert (
        dial_mask[:, round(view["splits"][first_index] * dial_mask.shape[1]) :].sum()
        > 0.9 * dial_mask.sum()
        > 100
    )


def test_jewellery_on_a_photo_follows_a_dragged_point(server, canvas, hand_image):
    Image.fromarray(draw_necklace()).save(server.base / "input/necklace.png")
    inputs = {"Portrait": {"image": "wall.png"}, "Product photo": {"image": "necklace.png"}}
    canvas.open("jewellery on a photo", **inputs)
    assert "No face was found" in canvas.press_run().error
    canvas.page.locator('.gsvton-points [aria-label="chest"]').press("ArrowRight")
    run = run_in_canvas(canvas, "jewellery on a photo")
    result = read_output_image(server, run, "SaveImage")
    assert find_colour_mask(result, PENDANT_COLOUR).sum() > 30 and (result[:140] == 128).all()


def test_necklace_is_visible_in_turntable(server, canvas, hand_image):
    Image.fromarray(draw_necklace()).save(server.base / "input/necklace.png")
    product = {"Product photo": {"image": "necklace.png"}, "JewelleryOnSplat": {"size_mm": 40}}
    canvas.open("jewellery on a capture", **SMALL_CAPTURE | product)
    frames = read_turntable_frames(server, run_in_canvas(canvas, "jewellery on a capture"))
    pendant_counts = find_colour_mask(frames, PENDANT_COLOUR).sum((1, 2))
    assert pendant_counts[0] > 20 and pendant_counts[2] == 0
