"""Product photos as shops take them: three-quarter views, gaps, shadows and unusable views."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from support.marked_watch import (
    BLUE,
    RED,
    compute_angle_degrees,
    draw_marked_watch,
    measure_dial,
)
from support.product_views import (
    GOLD,
    LINING,
    draw_marked_ring,
    place_on_backdrop,
    render_loop_view,
)

import gsvton_core
from gsvton_core.accessory import accessory_mask
from gsvton_core.accessory.accessory_texture import extract_accessory_texture
from gsvton_core.accessory.dial_detection import detect_dial
from gsvton_core.errors import TryOnError
from gsvton_core.io.media.image_file import read_image

WHITE = 255, 255, 255
CONTRIB_MODULES = "ximgproc xphoto xfeatures2d optflow bgsegm saliency img_hash dnn_superres legacy"


def render_watch_view(*degrees):
    front = draw_marked_watch()[130:770:2, 290:610:2]
    return place_on_backdrop(render_loop_view(front, 68, 125, *degrees), WHITE)


def render_ring_view(*degrees, backdrop=WHITE):
    return place_on_backdrop(render_loop_view(draw_marked_ring(), 66, 150, *degrees), backdrop)


def compute_colour_fraction(texture, colour):
    """Return the fraction of the opaque pixels of `texture` that have the uint8 RGB `colour`."""
    colours = texture.image[texture.image[..., 3] > 0.5][:, :3] * 255
    return (np.abs(colours - colour).max(1) < 25).mean()


def test_no_contrib_module_of_opencv_is_used():
    pattern = re.compile(rf"(cv2|import_opencv\(\))\.({'|'.join(CONTRIB_MODULES.split())})\b")
    paths = sorted(Path(gsvton_core.__file__).parent.rglob("*.py"))
    assert paths and not [path.name for path in paths if pattern.search(path.read_text("utf-8"))]


@pytest.mark.parametrize("degrees", [(15, 0, 0), (-30, 8, 10), (45, -10, -15)])
def test_three_quarter_watch_is_rectified_without_its_far_side(degrees):
    texture = extract_accessory_texture(render_watch_view(*degrees), "watch", "watch")
    _, diameters, twelve_direction, three_direction = measure_dial(texture.image)
    assert diameters.min() / diameters.max() > 0.95
    assert compute_angle_degrees(twelve_direction, (0, -1)) < 6
    assert compute_angle_degrees(three_direction, (1, 0)) < 6
    assert compute_colour_fraction(texture, LINING) + compute_colour_fraction(texture, WHITE) < 0.01
    # On the palm side, the strap has its true width: half the case's.
    x, y = np.meshgrid(np.arange(-100, 100), np.array([-5, 5]) * texture.half_width)
    strap_widths = texture.sample_rgba(x, y, 1)[..., 3].sum(1)
    assert strap_widths == pytest.approx([texture.half_width] * 2, rel=0.2)


@pytest.mark.parametrize("degrees", [(22, 0, 90), (40, 30, 60), (-50, -20, -20)])
def test_three_quarter_ring_is_rectified_without_its_far_side(degrees):
    texture = extract_accessory_texture(render_ring_view(*degrees), "ring", "ring")
    centre, diameters, twelve_direction, three_direction = measure_dial(texture.image)
    assert diameters.min() / diameters.max() > 0.8
    assert np.abs(centre - np.divide(texture.image.shape[1::-1], 2)).max() < 0.12 * diameters.max()
    skew_degrees = compute_angle_degrees(twelve_direction, three_direction[::-1] * (1, -1))
    assert skew_degrees < 20, "mirrored or skewed"
    assert compute_colour_fraction(texture, LINING) + compute_colour_fraction(texture, WHITE) < 0.02
    assert compute_colour_fraction(texture, GOLD) > 0.15
    assert min(texture.band_lengths) > 1.8 * texture.half_width


@pytest.mark.parametrize(("yaw", "notice_count"), [(0, 0), (20, 1)])
def test_wide_ring_with_a_hidden_opening_gets_a_notice(runtime, yaw, notice_count):
    front = np.full((200, 60, 4), (*GOLD, 255), np.uint8)
    photo = place_on_backdrop(render_loop_view(front, 20, 70, yaw), WHITE)
    extract_accessory_texture(photo, "ring", "ring", None, runtime)
    assert sum("far side" in notice for notice in runtime.notices) == notice_count


def draw_styled_backdrop(side):
    """Draw crimson silk: folds that are too uneven for a studio backdrop."""
    y, x = np.mgrid[:side, :side]
    return np.multiply.outer(0.75 + 0.25 * np.sin(y / 9 + 2 * np.sin(x / 50)), (150, 30, 70))


@pytest.mark.parametrize("selection", ["filled loop", "opening"])
def test_styled_backdrop_is_removed_from_a_wrong_segmentation(monkeypatch, selection):
    view = render_loop_view(draw_marked_ring(), 66, 150, 45, 0, 90)
    mask = view[..., 3] > 0
    filled_mask = accessory_mask.fill_all_holes(mask)
    selected_mask = filled_mask if selection == "filled loop" else filled_mask & ~mask
    monkeypatch.setattr(accessory_mask, "select_product_mask", lambda *_: selected_mask)
    photo = place_on_backdrop(view, draw_styled_backdrop(len(view)))
    texture = extract_accessory_texture(photo, "ring", "ring")
    assert compute_colour_fraction(texture, (115, 23, 52)) < 0.005
    assert compute_colour_fraction(texture, BLUE) > 0.4


def test_backdrop_is_removed_from_strap_holes_but_a_white_dial_is_kept():
    photo = draw_marked_watch(background=Image.new("RGB", (9, 9), "white")).copy()
    photo[(photo == BLUE).all(-1)] = WHITE
    cv2.circle(photo, (450, 700), 14, WHITE, -1)
    texture = extract_accessory_texture(photo, "watch", "watch")
    dial, hole, strap = texture.sample_rgba(np.zeros(3), np.array([40, 250, 200]), 1)
    assert dial == pytest.approx((1, 1, 1, 1), abs=0.02) and hole[3] == 0 and strap[3] == 1


def test_rectangular_dial_is_detected_with_its_axes():
    image = Image.new("RGB", (400, 400), (90, 90, 90))
    ImageDraw.Draw(image).rounded_rectangle((120, 90, 280, 310), 25, RED)
    pixels = np.asarray(image.rotate(20, Image.Resampling.BICUBIC, fillcolor=(90, 90, 90)))
    dial = detect_dial(pixels / np.float32(255), np.ones((400, 400), bool))
    lengths = np.linalg.norm(dial.axes, axis=1)
    assert dial.exponent > 5 and dial.centre == pytest.approx((200, 200), abs=2)
    assert sorted(lengths) == pytest.approx([80, 110], abs=4)
    assert np.degrees(np.arctan(np.divide(*dial.axes[lengths.argmax()]))) == pytest.approx(
        20, abs=2
    )


@pytest.mark.parametrize(
    "name",
    [
        "black_background_angled.png",
        "digital_angled_white_background.jpg",
        "gold_flat_diagonal_grey_background.jpg",
    ],
)
def test_real_three_quarter_watch_becomes_symmetric(data_directory, name):
    photo = read_image(data_directory / f"accessories/watch_{name}")
    texture = extract_accessory_texture(photo, name, "watch")
    mask = texture.image[..., 3] > 0.5
    assert (mask & mask[:, ::-1]).sum() > 0.97 * mask.sum()
    assert min(texture.band_lengths) > 2 * texture.half_width


def draw_disc(*boxes):
    image = Image.new("RGB", (300, 300), "white")
    for box, colour in zip(boxes, (GOLD, BLUE), strict=False):
        ImageDraw.Draw(image).ellipse(box, colour)
    return np.asarray(image)


@pytest.mark.parametrize(
    ("kind", "draw_photo", "expected_message"),
    [
        ("watch", lambda: render_watch_view(72), "turned about|No dial was found"),
        ("watch", lambda: draw_disc((50, 50, 250, 250), (70, 70, 230, 230)), "has no strap"),
        (
            "ring",
            lambda: render_ring_view(80, 0, -90),
            r"profile: its stone is turned about [78]\d",
        ),
        ("ring", lambda: draw_disc((50, 50, 250, 250)), "No band was found"),
    ],
)
def test_unusable_photo_is_refused_with_its_cause(kind, draw_photo, expected_message):
    with pytest.raises(TryOnError, match=expected_message) as error:
        extract_accessory_texture(draw_photo(), "shop.jpg", kind)
    assert "shop.jpg" in str(error.value)
