"""The neck opening on patterned cloth, and its band."""

import numpy as np
import pytest
from support.synthetic_garments import draw_product_photo

from gsvton_core.garment.spec_fitting import fit_spec
from gsvton_core.segmentation.cutout import extract_cutout

NAVY, WHITE, RED = (25, 40, 90), (255, 255, 255), (200, 60, 60)
ROWS, COLUMNS = np.indices(draw_product_photo("tee", NAVY).shape[:2])
NECK_RADII = np.hypot(COLUMNS - 250, ROWS - 60)  # pixels from the middle of a drawn tee's neck
OPENING_RADIUS = 48  # pixels


def fit_tee(photo):
    """Return the spec of `photo`, and the depth in cm of a neck of `OPENING_RADIUS`."""
    spec = fit_spec(extract_cutout(photo, "tee"), type_names=["t-shirt"])
    return spec, spec.front.source.placement.to_pattern(np.array(215 + 1j * OPENING_RADIUS)).imag


def test_a_lined_crew_neck_is_found_among_stripes():
    photo = draw_product_photo("tee", NAVY)
    photo[ROWS % 36 < 18, :3] = WHITE
    photo[NECK_RADII < OPENING_RADIUS, :3] = 90
    photo[62:100, 205:295, 3] = 255
    spec, expected_depth = fit_tee(photo)
    assert spec.neckline == "crew"
    assert spec.measurements["neck_depth"] == pytest.approx(expected_depth, abs=1)


def test_a_plain_band_on_a_print_is_on_both_sides():
    photo = draw_product_photo("tee", NAVY)
    photo[(ROWS // 14 + COLUMNS // 14) % 2 == 0, :3] = WHITE
    photo[NECK_RADII < OPENING_RADIUS + 14, :3] = RED
    photo[NECK_RADII < OPENING_RADIUS, 3] = 0
    for side in fit_tee(photo)[0].top_sides:
        rows = side.shoulder_row + (side.neckline.depth + np.array([0.3, 1])) * side.pixels_per_cm
        colours = 255 * side.torso.sample_colours(np.zeros(2), rows)
        assert colours == pytest.approx(np.array([RED, RED]), abs=20)
