"""The separation of a weave and of motifs from creases."""

import numpy as np
import pytest

from gsvton_core.garment.fabric_analysis import ANALYSIS_PIXELS_PER_CM
from gsvton_core.garment.motifs import find_side_folds
from gsvton_core.garment.weave import estimate_weave_tint, filter_creases

SIDE, PIXELS_PER_CM = 40, 6  # cm
X, Y = np.meshgrid(*[np.arange(SIDE * PIXELS_PER_CM, dtype=np.float32) / PIXELS_PER_CM] * 2)
IS_GROUND = np.ones((round(SIDE * ANALYSIS_PIXELS_PER_CM),) * 2, bool)


def draw_creases():
    """Return the shading of 150 ridges, which cover the whole cloth."""
    random, shading = np.random.default_rng(0), np.zeros_like(X)
    for _ in range(150):
        offsets = X + 1j * Y - complex(*random.uniform(0, SIDE, 2))
        offsets *= np.exp(1j * random.normal(0, 0.4))
        across = offsets.real / random.uniform(0.3, 0.8)
        shading += 0.3 * across * np.exp(-(across**2) - (offsets.imag / 5) ** 2)
    return shading


@pytest.mark.parametrize(
    "weave",
    [
        0.05 * (np.sin(2 * np.pi * X / 0.55) + np.sin(2 * np.pi * Y / 0.55)),
        0.05 * np.random.default_rng(1).standard_normal(X.shape, np.float32),
    ],
    ids=["check", "marl"],
)
def test_creases_are_removed_and_the_weave_is_kept(weave):
    creases = draw_creases()
    filtered = filter_creases(weave + creases, IS_GROUND)
    weave_gain, crease_gain = (
        np.vdot(filtered, part) / np.vdot(part, part) for part in (weave, creases)
    )
    assert weave_gain > 0.7 and crease_gain < 0.15


def test_a_red_and_white_check_varies_least_in_red():
    weave = 0.1 * np.sin(2 * np.pi * X)
    red, green, blue = estimate_weave_tint(weave[..., None] * (0.3, 1.3, 1.3), weave)
    assert red == pytest.approx(0.3, abs=0.05) and green == blue == pytest.approx(1.3, abs=0.05)


@pytest.mark.parametrize(
    ("rows", "columns", "log_ratio", "is_expected"),
    [
        (slice(40, 80), slice(0, 8), (-0.4, -0.6, -0.6), True),
        (slice(40, 80), slice(0, 8), (0.6, -0.4, -0.4), False),
        (slice(40, 80), slice(10, 20), (-0.6, -0.6, -0.6), False),
        (slice(40, 80), slice(0, 30), (-0.6, -0.6, -0.6), False),
        (slice(0, 150), slice(0, 8), (-0.6, -0.6, -0.6), False),
    ],
    ids=["shadow", "red badge", "logo", "band", "side stripe"],
)
def test_only_a_shadow_along_a_sleeve_is_a_side_fold(rows, columns, log_ratio, is_expected):
    log_ratios = np.zeros((160, 30, 3))
    log_ratios[rows, columns] = log_ratio
    is_motif = log_ratios.any(-1)
    is_fold = find_side_folds(log_ratios, is_motif, np.ones_like(is_motif))
    assert np.array_equal(is_fold, is_motif & is_expected)
