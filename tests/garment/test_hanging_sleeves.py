"""The fit of long sleeves that hang beside the body."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from gsvton_core.garment.flat_pattern import Cut
from gsvton_core.garment.pattern_fit import fit_patterns


@pytest.mark.parametrize("gap_width", [6, 12, 20])
def test_chest_excludes_sleeves_beside_a_narrow_gap(gap_width):
    inner_x = 100 + gap_width
    half_outline = [
        (0, 20), (45, 0), (120, 35), (inner_x + 40, 150), (inner_x + 50, 400), (inner_x + 5, 400),
        (inner_x, 200), (103, 150), (95, 240), (100, 350), (0, 355),
    ]  # fmt: skip
    image = Image.new("1", (2 * (inner_x + 50), 400))
    for sign in -1, 1:
        ImageDraw.Draw(image).polygon([(inner_x + 50 + sign * x, y) for x, y in half_outline], 1)
    fit = fit_patterns(np.array(image), {Cut("t-shirt", "long"): 0}, 0.9)[0]
    chest, waist = (fit.values[name] * fit.placement.pixels_per_cm for name in ("chest", "waist"))
    assert chest == pytest.approx(206, rel=0.1) and waist == pytest.approx(190, rel=0.05)
