"""The `accessory`, `pairs` and `train-gmm` commands."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageCms
from support.jewellery_photos import PENDANT_COLOUR, draw_earrings, draw_necklace, find_colour_mask

from gsvton_core.cli.main import main
from gsvton_core.io.splat.splat_file import read_splat


@pytest.fixture
def run_accessory_command(data_directory, model_directories, tmp_path):
    def run_command(photo, *options, output_name="out.png"):
        item_path = data_directory / "accessories/watch_brown_leather_cutout.png"
        return main(
            [
                "accessory",
                *map(str, (photo, "--item", item_path, "--out", tmp_path / output_name, *options)),
            ]
        )

    return run_command


def test_exif_orientation_is_applied_and_icc_profile_is_preserved(
    data_directory, tmp_path, run_accessory_command
):
    upright, exif = Image.open(data_directory / "wrists/back_bare_desk.jpg"), Image.Exif()
    exif[0x0112] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    upright.rotate(90, expand=True).save(tmp_path / "IMG 1.PNG", exif=exif, icc_profile=profile)
    assert run_accessory_command(tmp_path / "IMG 1.PNG") == 0
    assert (
        run_accessory_command(data_directory / "wrists/back_bare_desk.jpg", output_name="plain.png")
        == 0
    )
    result = Image.open(tmp_path / "out.png")
    assert result.info["icc_profile"] == profile and result.mode == "RGB"
    assert np.array_equal(result, Image.open(tmp_path / "plain.png"))
    assert 0.01 < (np.asarray(result) != upright).any(-1).mean() < 0.08


def test_invalid_input_is_reported_and_modifies_no_file(
    data_directory, tmp_path, run_accessory_command, capsys
):
    Image.new("RGB", (300, 200), "grey").save(blank_path := tmp_path / "wall.png")
    hand_path = shutil.copy(
        data_directory / "wrists/closeup_wearing_watch_suit_no_fingers.png", tmp_path / "hand.png"
    )
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, output_name, expected_message in (
        ([blank_path], "out.png", "No hand was found in wall.png"),
        ([hand_path, "--item", blank_path], "out.png", "No watch was found in wall.png"),
        ([hand_path, "--gmm", tmp_path / "gmm.pth"], "out.png", "gmm.pth does not exist"),
        ([hand_path], "out.jpg", "must end in .png"),
        ([hand_path], "hand.png", "is an input of this job"),
    ):
        assert run_accessory_command(*arguments, output_name=output_name) == 1
        assert expected_message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_gmm_trained_on_synthetic_pairs_changes_accessory_output(
    data_directory, tmp_path, run_accessory_command, capsys
):
    dataset_directory, gmm_directory = str(tmp_path / "pairs"), tmp_path / "gmm"
    assert main(["pairs", "--synthetic", "8", "--out", dataset_directory]) == 0
    assert (
        main(
            [
                "train-gmm",
                dataset_directory,
                "--steps",
                "2",
                "--width",
                "4",
                "--out",
                str(gmm_directory),
            ]
        )
        == 0
    )
    assert "warp error on held-out pairs" in capsys.readouterr().out
    photo = data_directory / "wrists/back_bare_desk.jpg"
    assert (
        run_accessory_command(photo, "--gmm", gmm_directory / "gmm.safetensors")
        == run_accessory_command(photo, output_name="fitted.png")
        == 0
    )
    assert not np.array_equal(*(Image.open(tmp_path / name) for name in ("out.png", "fitted.png")))


def test_necklace_follows_given_points_without_a_face(tmp_path, model_directories):
    Image.new("RGB", (400, 400), "grey").save(photo := tmp_path / "photo.png")
    Image.fromarray(draw_necklace()).save(item := tmp_path / "item.png")
    options = ["--item", item, "--kind", "necklace", "--size-mm", 20, "--out", tmp_path / "o.png"]
    assert main(["accessory", *map(str, [photo, *options]), "--points", "142,50 258,50"]) == 0
    pendant_mask = find_colour_mask(np.array(Image.open(tmp_path / "o.png")), PENDANT_COLOUR)
    assert pendant_mask.any(0).sum() == pytest.approx(20, abs=2)


def test_old_item_mask_is_inpainted_and_must_match_the_photo(tmp_path, model_directories, capsys):
    photo, mask = np.full((200, 300, 3), 128, np.uint8), np.zeros((200, 300), np.uint8)
    photo[60:100, 70:80], mask[60:100, 70:80] = PENDANT_COLOUR[:3], 255
    images = {"photo": photo, "mask": mask, "small": mask[1:], "item": draw_earrings("blue")}
    for name, image in images.items():
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    arguments = [tmp_path / "photo.png", "--item", tmp_path / "item.png", "--kind", "earrings"]
    arguments += ["--points", "77,50 223,50", "--out", tmp_path / "o.png", "--old-item"]
    assert main(["accessory", *map(str, arguments), str(tmp_path / "small.png")]) == 1
    assert "the photo's size, 300 x 200" in capsys.readouterr().err
    assert main(["accessory", *map(str, arguments), str(tmp_path / "mask.png")]) == 0
    assert not find_colour_mask(np.array(Image.open(tmp_path / "o.png")), PENDANT_COLOUR).any()


def test_wear_writes_the_mannequin_with_earrings(tmp_path, mannequin_subject, monkeypatch, runtime):
    monkeypatch.setattr(
        "gsvton_core.cli.wear_command.load_subject", lambda *_: (mannequin_subject, {})
    )
    Image.fromarray(draw_earrings(PENDANT_COLOUR)).save(item := tmp_path / "item.png")
    options = ["--item", item, "--kind", "earrings", "--out", tmp_path / "o.ply"]
    assert main(["wear", "mannequin", *map(str, options)]) == 0
    colours = read_splat(tmp_path / "o.ply", runtime).base_colours[len(mannequin_subject.splat) :]
    assert len(colours) > 1000 and find_colour_mask(255 * colours.numpy(), PENDANT_COLOUR).all()
