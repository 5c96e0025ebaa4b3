"""An accessory's solid model turns with the hand, and a ring sits between its adjacent fingers."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.marked_watch import BLUE, STRAP, draw_marked_watch, measure_dial
from support.product_views import draw_marked_ring

from gsvton_core.accessory.accessory_texture import extract_accessory_texture
from gsvton_core.accessory.compositing import composite_accessory
from gsvton_core.accessory.worn_rendering import warp_accessory
from gsvton_core.anchors.limb_contour import LimbContour
from gsvton_core.anchors.settings import CompositeSettings
from gsvton_core.anchors.wrist import Wrist, compute_band_mask
from gsvton_core.imaging.resample import make_pixel_grid
from gsvton_core.models.hands import Hand

SHAPE, CENTRE, LIMB_WIDTH = (400, 400), np.array([200.0, 200.0]), 120


def create_limb(kind, roll_degrees=0, finger_spacing=LIMB_WIDTH):
    """Return a vertical limb of a left hand. A positive roll turns its back to the right."""
    points = np.zeros((21, 3))
    points[0, 1] = 600
    for finger_index in range(5):  # the ring finger is at the centre
        joints = slice(1 + 4 * finger_index, 5 + 4 * finger_index)
        points[joints, 0] = (3 - finger_index) * finger_spacing
        points[joints, 1] = 150 - 250 * np.arange(4)
    points = Rotation.from_euler("y", -roll_degrees, degrees=True).apply(points) + np.append(
        CENTRE, 0
    )
    limb = LimbContour.from_constant_width(CENTRE, np.array([0.0, 1.0]), LIMB_WIDTH)
    mask, width_mm = compute_band_mask(limb, kind, SHAPE, None), 18 if kind == "ring" else 60
    return Wrist(kind, SHAPE, limb, width_mm, mask, "left", Hand(points, "left"))


@pytest.fixture(scope="module")
def watch():
    return extract_accessory_texture(draw_marked_watch(), "watch", "watch")


@pytest.fixture(scope="module")
def ring():
    return extract_accessory_texture(draw_marked_ring(), "ring", "ring")


@pytest.mark.parametrize("roll_degrees", [-60, 45])
def test_dial_is_foreshortened_and_displaced_by_the_roll(watch, roll_degrees):
    wrist = create_limb("watch", roll_degrees)
    centre, diameters, _, _ = measure_dial(warp_accessory(watch, wrist).to_full_image(SHAPE))
    assert diameters.min() / diameters.max() == pytest.approx(
        np.cos(np.radians(roll_degrees)), abs=0.1
    )
    # The dial is about half a wrist's width from the limb's axis.
    expected_offset = 0.55 * LIMB_WIDTH * np.sin(np.radians(roll_degrees))
    assert centre - CENTRE == pytest.approx((expected_offset, 0), abs=0.08 * LIMB_WIDTH)


def test_palm_side_shows_an_unbroken_strap_and_no_dial(watch):
    warped = warp_accessory(watch, create_limb("watch", 180)).to_full_image(SHAPE)
    is_opaque = warped[..., 3] > 0.5
    assert not (np.abs(warped[is_opaque][:, :3] * 255 - BLUE).max(1) < 70).any()
    assert np.median(warped[is_opaque][:, :3] * 255, axis=0) == pytest.approx(STRAP, abs=5)
    assert is_opaque[:, 145:255].sum(0) == pytest.approx(20 * LIMB_WIDTH / 60, abs=4)


def test_ring_is_hidden_where_it_passes_behind_adjacent_fingers(ring):
    spread, closed, overlapping = (
        (
            warp_accessory(ring, create_limb("ring", 0, spacing * LIMB_WIDTH)).to_full_image(SHAPE)[
                ..., 3
            ]
            > 0.5
        )
        .any(0)
        .sum()
        for spacing in (1.6, 1.0, 0.85)
    )
    assert spread > 1.06 * LIMB_WIDTH and spread - 3 > closed > overlapping > 0.8 * LIMB_WIDTH


def test_ring_casts_a_contact_shadow_on_touching_fingers_only(ring):
    photo = np.full((*SHAPE, 3), (220, 170, 140), np.uint8)
    is_beside_finger = np.abs(make_pixel_grid(SHAPE)[..., 0] - CENTRE[0]) > 0.52 * LIMB_WIDTH

    def count_shadow_pixels(finger_spacing):
        finger = create_limb("ring", 0, finger_spacing)
        warped = warp_accessory(ring, finger)
        result = composite_accessory(photo, finger, warped, CompositeSettings()).paste_onto(photo)
        is_shadow = (result[..., 1] < 160) & (warped.to_full_image(SHAPE)[..., 3] == 0)
        return (is_shadow & ~is_beside_finger).sum(), (is_shadow & is_beside_finger).sum()

    (own_count, spread_count), (_, closed_count) = map(count_shadow_pixels, (300, LIMB_WIDTH))
    assert own_count > 1000 and spread_count == 0 and closed_count > 50
