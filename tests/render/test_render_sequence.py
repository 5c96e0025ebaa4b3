"""The 8-bit frame kernels, against the differentiable renderer."""

import numpy as np
import pytest
from support.scenes import create_asymmetric_camera, create_random_splat

from gsvton_core.render import render_image, render_sequence

BACKGROUND = 0.2, 0.9, 0.5


@pytest.mark.parametrize(
    "splat_options",
    [
        {"degree": 0},
        {"degree": 1, "spread": 1.8, "size": 0.2},  # behind the camera and far outside the frame
        {"degree": 2, "count": 900, "size": 0.3},  # dense enough to make blocks opaque
        {"count": 401, "size": 0.01},  # smaller than a pixel, with a partial last packet
        {"count": 0},
    ],
)
def test_frames_match_single_images_in_order(splat_options):
    splat = create_random_splat(**splat_options)
    cameras = [create_asymmetric_camera(1 + 9 * index, 43 - 5 * index) for index in range(9)]
    for camera, frame in zip(cameras, render_sequence(splat, cameras, BACKGROUND), strict=True):
        expected = render_image(splat, camera, BACKGROUND)
        assert frame.shape == expected.shape and frame.dtype == np.uint8
        assert np.abs(frame.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("name", ["positions", "scales", "wxyz", "opacities"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_non_finite_gaussians_are_culled(name, value):
    splat, cameras = create_random_splat(), [create_asymmetric_camera()]
    (expected,) = render_sequence(splat.select(np.arange(20, 120)), cameras, BACKGROUND)
    getattr(splat, name)[:20] = value
    (frame,) = render_sequence(splat, cameras, BACKGROUND)
    assert np.array_equal(frame, expected)
