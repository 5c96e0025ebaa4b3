"""Studio stills: settings, framing, alpha and the floor shadow."""

import pickle
from argparse import ArgumentParser
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from gsvton_core.cli.still_options import (
    add_still_options,
    create_still_settings,
    create_turntable_settings,
)
from gsvton_core.errors import TryOnError
from gsvton_core.pipeline.previews import create_turntable_cameras
from gsvton_core.pipeline.still_settings import StillSettings, TurntableSettings
from gsvton_core.pipeline.stills import StillScene, list_still_names, render_stills, write_stills
from gsvton_core.render.floor_shadow import FloorShadow
from gsvton_core.render.renderer import render_splat
from gsvton_core.scene.coverage import Coverage
from gsvton_core.scene.splat import Splat
from gsvton_core.scene.studio_framing import StudioFraming
from gsvton_core.scene.subject import Label

RED, BLUE = (0.8, 0.2, 0.1), (0.1, 0.2, 0.8)
SMALL = StillSettings("front", 96, 144, "transparent", shadow=0)


def create_cylinder(radius=0.15, heights=(0, 1.8), colour=RED, x=0.0):
    """Return an upright cylinder of surfels that are 2 cm apart."""
    angles, levels = np.meshgrid(
        np.arange(0, 2 * np.pi, 0.02 / radius), np.arange(heights[0], heights[1] + 0.01, 0.02)
    )
    normals = np.stack([np.cos(angles), 0 * angles, np.sin(angles)], -1).reshape(-1, 3)
    points = radius * normals + np.outer(levels, (0, -1, 0)) + (x, 0, 0)
    return Splat.from_surfels(points, normals, np.tile(colour, (len(points), 1)), 0.014, 0.98)


def render_still(splat, runtime, **changes):
    return next(render_stills(StillScene.from_splat(splat), replace(SMALL, **changes), runtime))


def test_options_give_picklable_settings_and_the_listed_files(runtime, tmp_path):
    add_still_options(parser := ArgumentParser())
    assert list_still_names(create_still_settings(parser.parse_args([]))) == []
    options = "--stills Back,-30,back --still-width 65 --still-height 99 --still-format jpg"
    arguments = parser.parse_args([*options.split(), "--turntable-width", "128"])
    settings = pickle.loads(pickle.dumps(create_still_settings(arguments)))
    write_stills(tmp_path, StillScene.from_splat(create_cylinder()), settings, runtime)
    assert list_still_names(settings) == ["still-back.jpg", "still-330.jpg"]
    assert {path.name for path in tmp_path.glob("still*")} == {*list_still_names(settings)}
    with Image.open(tmp_path / "still-330.jpg") as image:
        assert (image.size, image.getpixel((0, 0))) == ((65, 99), (255, 255, 255))
    size = create_turntable_settings(arguments).size
    camera = create_turntable_cameras(create_cylinder().positions.numpy(), size)[0]
    assert (camera.width, camera.height) == (128, 960)


@pytest.mark.parametrize(
    ("settings_class", "values", "message"),
    [
        (StillSettings, {"angles": "front, ../top"}, "'../top' is not an angle"),
        (StillSettings, {"angles": "all 1 2 3 4 5 6 7 8 9"}, "17 angles"),
        (StillSettings, {"background": "#ffffff80"}, "not an opaque colour"),
        (StillSettings, {"background": "transparent", "format": "jpg"}, "Use png"),
        (TurntableSettings, {"width": 641}, "even width"),
    ],
)
def test_invalid_settings_raise(settings_class, values, message):
    with pytest.raises(TryOnError, match=message):
        settings_class(**values)


def test_left_shows_the_left_side_of_the_person(runtime):
    splat = create_cylinder().concatenate(create_cylinder(0.05, (0.8, 1.2), BLUE, x=0.25))
    left, right = (render_still(splat, runtime, angles=name)[66, 48] for name in ("left", "right"))
    assert left[:3] / 255 == pytest.approx(BLUE, abs=0.02)
    assert right[:3] / 255 == pytest.approx(RED, abs=0.02)


def test_alpha_is_straight_and_anti_aliased_without_a_fringe(runtime):
    image = render_still(create_cylinder(), runtime)
    alpha = image[..., 3]
    assert (alpha[72, 48], alpha[72, 0]) == (255, 0)
    assert ((alpha > 0) & (alpha < 255)).any(1)[20:120].all()
    is_near_outline = np.roll(alpha, 3, axis=1) > 0
    assert np.abs(image[(alpha > 0) | is_near_outline, :3] / 255 - RED).max() < 0.01


def test_a_colour_background_equals_the_composited_transparent_still(runtime):
    rgba, rgb = (
        render_still(create_cylinder(), runtime, background=background, shadow=0.6)
        for background in ("transparent", "#3080c0")
    )
    alpha = rgba[..., 3:] / 255
    assert np.abs(rgba[..., :3] * alpha + (1 - alpha) * (48, 128, 192) - rgb).max() < 1.5


def test_the_shadow_surrounds_the_base_and_ends_inside_the_frame(runtime):
    shadow_alpha = np.subtract(
        *(render_still(create_cylinder(), runtime, shadow=level)[..., 3] for level in (1, 0)),
        dtype=int,
    )
    assert shadow_alpha.max() > 50
    assert not shadow_alpha[:110].any()
    assert not shadow_alpha[-1].any() and not shadow_alpha[:, [0, -1]].any()


def test_the_shadow_under_a_disc_equals_its_form_factor():
    x, z = np.mgrid[-0.3:0.3:0.004, -0.3:0.3:0.004].reshape(2, -1)
    points = np.column_stack([x, np.full(len(x), -0.3), z])[np.hypot(x, z) < 0.3]
    disc = Splat.from_surfels(points, np.tile([0, 1.0, 0], (len(points), 1)), points, 0.004, 1)
    occlusion = FloorShadow.from_splat(disc, StudioFraming(0, 0, -1.8, 0, 0.55, None)).occlusion
    expected = np.sin(np.radians(45)) ** 2 / np.sin(np.radians(70)) ** 2
    assert occlusion[56, 56] == pytest.approx(expected, abs=0.08)


def test_a_person_without_feet_has_no_shadow_and_reaches_the_bottom_edge(runtime):
    cropped = create_cylinder(heights=(0.7, 1.8))
    image = render_still(cropped, runtime, shadow=1)
    assert (image == render_still(cropped, runtime)).all()
    assert image[-1, 48, 3] == 255


def test_a_wide_dress_fits_the_framing_of_the_undressed_subject(mannequin_subject):
    dress, room = create_cylinder(0.48, (0.02, 0.9)), create_cylinder(1.0, (0, 0.1))
    added = dress.concatenate(room)
    labels = np.repeat(np.uint8([Label.LOWER, Label.OTHER]), [len(dress), len(room)])
    dressed = mannequin_subject.replace_gaussians(
        mannequin_subject.labels == Label.LOWER, added, labels
    )
    scene = StillScene.from_subject(dressed, mannequin_subject)
    assert scene.framing == StillScene.from_subject(mannequin_subject).framing
    assert len(scene.splat) == len(dressed.splat) - len(room)
    for yaw, width, height in (0, 200, 600), (90, 600, 200):
        alpha = render_splat(scene.splat, scene.framing.create_camera(yaw, width, height)).alpha
        assert max(alpha[[0, -1]].max(), alpha[:, [0, -1]].max()) < 0.5


def test_uncaptured_angles_and_clipped_outfits_get_notices(runtime):
    scene = StillScene.from_splat(create_cylinder())
    scene = replace(scene, coverage=Coverage(-40, 80, 2))
    list(render_stills(scene, replace(SMALL, angles="315, back"), runtime))
    assert len(runtime.notices) == 1 and runtime.notices[0].endswith("in them: back.")
    list(render_stills(replace(scene, splat=create_cylinder(0.8, (0, 0.5))), SMALL, runtime))
    assert "beyond the frame of these stills: front" in runtime.notices[1]


def test_an_empty_splat_raises():
    with pytest.raises(TryOnError, match="no Gaussians"):
        StillScene.from_splat(create_cylinder().select(np.arange(0)))
