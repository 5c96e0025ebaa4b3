"""All-over prints beyond the photo: on the sides, the sleeves and a guessed back."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support.synthetic_garments import draw_product_photo

from gsvton_core.garment.print_completion import complete_print
from gsvton_core.garment.print_source import PrintSource
from gsvton_core.garment.spec_fitting import fit_spec
from gsvton_core.segmentation.cutout import extract_cutout

NAVY, WHITE, RED = (25, 40, 90), (255, 255, 255), (200, 60, 60)
PIXELS_PER_CM = 4


def complete_sides(mask):
    """Return the binary pattern `mask`, completed from its middle half."""
    is_known = np.abs(np.indices(mask.shape)[1] - mask.shape[1] / 2) < mask.shape[1] / 4
    image = np.dstack([mask & is_known] * 3).astype(np.float32)
    source = PrintSource(image, is_known, np.zeros_like(is_known), PIXELS_PER_CM)
    return complete_print(image, is_known, source, is_known)[..., 0]


def build_printed_sides(photo, pattern="all-over"):
    spec = fit_spec(extract_cutout(photo, "tee"), type_names=["t-shirt"])
    return replace(spec, pattern=pattern).top_sides


def test_a_check_continues_in_phase():
    rows, columns = np.indices((120, 240))
    check = (rows // 12 + columns // 12) % 2 == 1
    assert np.abs(complete_sides(check) - check).mean() < 0.02


def test_scattered_motifs_stay_whole():
    rng, is_centre = np.random.default_rng(0), np.zeros((240, 288), bool)
    centres = 36 * np.indices((6, 8)).reshape(2, -1) + rng.integers(10, 26, (2, 48))
    is_centre[*centres] = True
    discs = ndimage.distance_transform_edt(~is_centre) < 8
    labels, _ = ndimage.label(complete_sides(discs) > 0.5)
    inner_labels = np.setdiff1d(labels, [0, *labels[[0, -1]].flat, *labels[:, [0, -1]].flat])
    ratios = np.bincount(labels.ravel())[inner_labels] / (discs.sum() / is_centre.sum())
    assert len(ratios) > 30 and (np.abs(ratios - 1) < 0.1).mean() > 0.85


def test_vertical_stripes_run_unbroken_down_the_back():
    photo = draw_product_photo("tee", NAVY)
    rows, columns = np.indices(photo.shape[:2])
    photo[(columns + 3 * np.sin(rows / 60)) % 37 % 15 < 7, :3] = WHITE
    fabric = build_printed_sides(photo)[1].torso.fabric[..., 0]
    assert fabric.std(1).min() > 0.25 and fabric.std(0).mean() < 0.03


def test_a_plain_yoke_stays_plain_and_a_logo_stays_on_the_front():
    photo = draw_product_photo("tee", NAVY)
    rows, columns = np.indices(photo.shape[:2])
    photo[(rows > 190) & ((rows // 14 + columns // 14) % 2 == 0), :3] = WHITE
    photo[260:300, 230:270, :3] = RED
    front, back = build_printed_sides(photo)
    assert back.torso.image[: round(back.shoulder_row + 15 * back.pixels_per_cm)].max() < 0.45
    front_redness, back_redness = (side.torso.image @ (1, 0, -1) for side in (front, back))
    assert front_redness.max() > 0.4 and back_redness.max() < 0.1


@pytest.mark.parametrize("pattern", [None, "striped"])
def test_horizontal_stripes_stay_level_on_short_sleeves(pattern):
    photo = draw_product_photo("tee", NAVY)
    photo[np.arange(len(photo)) % 40 < 20, :, :3] = WHITE
    for sleeve in build_printed_sides(photo, pattern)[0].sleeves:
        red = sleeve.image[..., 0]
        assert red.std(0).min() > 0.25 and red.std(1).mean() < 0.05
