"""Neck openings, shading removal and the guessed back."""

from dataclasses import replace

import numpy as np
import pytest
from support.synthetic_garments import create_synthetic_garment, draw_product_photo

from gsvton_core.garment.motifs import find_intrusions
from gsvton_core.garment.spec_fitting import fit_spec
from gsvton_core.imaging.quilting import quilt_texture
from gsvton_core.segmentation.cutout import extract_cutout

GREY, NAVY, WHITE, RED = (120, 120, 120), (25, 40, 90), (255, 255, 255), (200, 60, 60)


def fit_tee(photo):
    return fit_spec(extract_cutout(photo, "tee"), type_names=["t-shirt"])


def sample_photo_pixels(spec, side, x, y):
    """Return the colours of the torso of `side` at the pixels `x`, `y` of a drawn tee."""
    points = spec.front.source.placement.to_pattern(np.add(x, -35) + 1j * np.add(y, -60))
    points = np.atleast_1d(points) * side.pixels_per_cm
    return side.torso.sample_colours(points.real, points.imag + side.shoulder_row)


@pytest.mark.parametrize(("tip_y", "centre_x"), [(125, 250), (150, 246), (175, 254)])
def test_banded_v_neck_is_cut_at_inner_edge_and_band_continues_on_back(tip_y, centre_x):
    def draw_v_neck(painter):
        painter.polygon([(centre_x - 60, 58), (centre_x + 60, 58), (centre_x, tip_y + 26)], WHITE)
        painter.polygon(
            [(centre_x - 46, 58), (centre_x + 46, 58), (centre_x, tip_y)], (130, 35, 35)
        )

    photo = draw_product_photo("tee", RED, draw_v_neck)
    photo[62:100, 205:295, 3] = 255
    spec = fit_tee(photo)
    tip = spec.front.source.placement.to_pattern(np.array(centre_x - 35 + 1j * (tip_y - 60)))
    assert spec.neckline == "v" and spec.measurements["neck_depth"] == pytest.approx(
        tip.imag, abs=1.5
    )
    back = spec.top_sides[1]
    rows = back.shoulder_row + (back.neckline.depth + np.array([1, 5])) * back.pixels_per_cm
    band_colour, fabric_colour = back.torso.sample_colours(np.zeros(2), rows)
    assert band_colour.min() > 0.9 and fabric_colour.min() < 0.3


def test_the_label_inside_the_back_is_on_neither_side():
    def draw_inside(painter):
        painter.ellipse((202, 10, 298, 112), (140, 40, 40))
        painter.rectangle((236, 68, 264, 88), WHITE)

    photo = draw_product_photo("tee", RED, draw_inside)
    photo[62:100, 205:295, 3] = 255
    for side in fit_tee(photo).top_sides:
        assert side.torso.image[..., 1].max() < 0.4


def test_a_printed_label_is_not_worn_although_the_v_neck_below_it_is_faint():
    def draw_neck(painter):
        painter.polygon([(200, 58), (300, 58), (250, 165)], (226, 226, 228), (208, 208, 210))
        painter.text((236, 80), "SIZE M\nCOTTON", (90, 90, 90), font_size=8)

    photo = draw_product_photo("tee", (232, 232, 234), draw_neck)
    photo[62:100, 205:295] = np.maximum(photo[62:100, 205:295], (0, 0, 0, 255))
    spec = fit_tee(photo)
    assert spec.measurements["neck_depth"] > 12
    assert spec.top_sides[0].torso.image.min() > 0.6


def test_thin_grey_letters_are_kept_on_grey_cloth():
    def draw_letters(painter):
        for x in 200, 250, 300:
            painter.line([(x, 200), (x, 270)], (62, 62, 66), 7)

    spec = fit_tee(draw_product_photo("tee", GREY, draw_letters))
    strokes = sample_photo_pixels(spec, spec.top_sides[0], (200, 250, 300), 235)
    assert strokes.max() < 0.3


def test_shading_and_creases_are_removed_and_a_print_is_kept():
    def draw_prints(painter):
        painter.ellipse((215, 160, 285, 230), (140, 140, 140))
        painter.rectangle((215, 250, 285, 280), WHITE)

    photo = draw_product_photo("tee", GREY, draw_prints)
    rows, columns = np.indices(photo.shape[:2])
    crease = 0.2 * np.exp(-(((rows - 0.5 * columns - 230) / 7) ** 2))
    photo[..., :3] = photo[..., :3] * (np.interp(columns, (130, 370), (0.8, 1)) - crease)[..., None]
    spec = fit_tee(photo)
    x, y = np.meshgrid(np.arange(150, 350), np.arange(300, 420))
    ground = sample_photo_pixels(spec, spec.top_sides[0], x, y)[..., 0]
    assert np.ptp(ground) < 0.25 * np.ptp(photo[y, x, 0] / 255)
    tonal, white = sample_photo_pixels(spec, spec.top_sides[0], (250, 250), (195, 265))[:, 0]
    assert tonal / ground.mean() == pytest.approx(140 / 120, abs=0.05) and white > 0.9


def test_guessed_back_has_the_weave_and_no_buttons():
    def draw_weave(painter):
        for x, y in np.random.default_rng(0).integers((0, 0), (500, 860), (150_000, 2)).tolist():
            painter.point((x, y), (135, 135, 135))
        for y in range(200, 420, 50):
            painter.ellipse((243, y, 257, y + 14), WHITE)

    spec = create_synthetic_garment("tee", GREY, draw_weave).spec
    x, y = np.meshgrid(np.arange(160, 340), np.arange(200, 410))
    front, back = (sample_photo_pixels(spec, side, x, y) for side in spec.top_sides)
    assert back.std() == pytest.approx(front[:, :70].std(), rel=0.3)
    assert back.max() < 0.62 < 0.9 < front.max()


def test_lettering_from_seam_to_seam_does_not_stripe_the_back():
    def draw_lettering(painter):
        for y in 230, 300:
            painter.text((250, y), "HIMMELHEIM", WHITE, anchor="mm", font_size=44, stroke_width=2)

    front, back = create_synthetic_garment("tee", NAVY, draw_lettering).spec.top_sides
    assert front.torso.image.max() > 0.9 and back.torso.image.max() < 0.4


def test_rips_do_not_stripe_the_back_of_trousers():
    def draw_rips(painter):
        for y in range(420, 480, 12):
            for left in 140, 290:
                painter.line((left, y, left + 70, y), WHITE, 6)

    front, back = create_synthetic_garment("trousers", NAVY, draw_rips).spec.bottom_sides
    assert all(panel.image.max() > 0.9 for panel in front.panels)
    assert all(panel.image.max() < 0.4 for panel in back.panels)


def test_a_hem_band_continues_on_the_back_and_a_pocket_does_not():
    def draw_details(painter):
        painter.rectangle((0, 410, 500, 450), RED)
        painter.rectangle((275, 170, 335, 230), None, (90, 90, 90), 3)

    spec = create_synthetic_garment("tee", GREY, draw_details).spec
    x, y = np.meshgrid(np.arange(150, 350), np.arange(160, 240))
    front, back = (sample_photo_pixels(spec, side, x, y) for side in spec.top_sides)
    assert np.ptp(front) > 0.08 and np.ptp(back) < 0.01
    band = sample_photo_pixels(spec, spec.top_sides[1], (110, 250, 390), 425)
    assert band == pytest.approx(np.tile(RED, (3, 1)) / 255, abs=0.03)


def test_sagging_stripes_are_levelled_and_their_bow_is_not_repeated():
    photo = draw_product_photo("tee", NAVY)
    rows, columns = np.indices(photo.shape[:2])
    photo[(rows - ((columns - 250) / 30) ** 2) % 30 < 14, :3] = WHITE
    photo[130:165, 215:285, :3] = RED
    spec = replace(fit_tee(photo), pattern="striped")
    x, y = np.meshgrid(np.arange(150, 350), np.arange(130, 400))
    back = sample_photo_pixels(spec, spec.top_sides[1], x, y)
    assert back[..., 1].std(0).min() > 0.3 and (back[..., 0] - back[..., 2]).max() < 0.1
    front = sample_photo_pixels(spec, spec.top_sides[0], x, y)
    assert np.corrcoef(front[60:, :, 1].ravel(), back[60:, :, 1].ravel())[0, 1] > 0.85


def test_quilting_keeps_known_pixels_and_continues_a_check():
    rows, columns = np.indices((120, 200))
    check = ((rows // 10 + columns // 10) % 2)[..., None].astype(np.float32)
    is_known = np.abs(columns - 100) < 60
    result = quilt_texture(check * is_known[..., None], is_known, is_known, 36)
    assert np.array_equal(result[is_known], check[is_known])
    assert np.abs(result - check)[~is_known].mean() < 0.15


def test_deep_folds_become_soft_tone_on_both_sides():
    photo = draw_product_photo("tee", RED)
    rows, columns = np.indices(photo.shape[:2])
    for centre_x, slope in (200, 0.1), (290, -0.2):
        offsets = columns - centre_x - slope * (rows - 300)
        fold = np.exp(-((offsets / np.where(offsets > 0, 3, 9)) ** 2) - ((rows - 300) / 90) ** 2)
        photo[..., :3] = photo[..., :3] * (1 - 0.55 * fold[..., None])
    spec = fit_tee(photo)
    x, y = np.meshgrid(np.arange(150, 350), np.arange(200, 400))
    for side in spec.top_sides:
        red = sample_photo_pixels(spec, side, x, y)[..., 0]
        assert 0.01 < np.ptp(red) < 0.08 and np.abs(np.diff(red)).max() < 0.02


def test_a_room_shadow_is_removed_and_a_patch_of_its_colour_is_kept():
    photo = draw_product_photo("tee", (60, 70, 190))
    rows, columns = np.indices(photo.shape[:2])
    alpha = 1 / (1 + np.exp((640 - rows - columns) / 14))[..., None]
    photo[..., :3] = photo[..., :3] * (1 - alpha) + alpha * np.array([30, 28, 32])
    photo[170:215, 180:225, :3] = 30, 28, 32
    spec = replace(fit_tee(photo), pattern="plain", presentation="flat")
    lit, shaded, patch = sample_photo_pixels(
        spec, spec.top_sides[0], (200, 330, 202), (300, 400, 192)
    )
    assert shaded == pytest.approx(lit, abs=0.08) and patch.max() < 0.25


def test_fine_lettering_near_the_armhole_is_kept_on_the_front_only():
    def draw_lettering(painter):
        for y in 160, 172:
            painter.text((318, y), "since nineteen ten", (190, 190, 190), anchor="mm", font_size=10)

    spec = create_synthetic_garment("tee", GREY, draw_lettering).spec
    x, y = np.meshgrid(np.arange(280, 350), np.arange(154, 178))
    front, back = (sample_photo_pixels(spec, side, x, y) for side in spec.top_sides)
    assert front.std() > 0.03 and back.std() < 0.008


def test_a_waist_seam_is_kept_and_continues_on_the_back():
    def draw_seam(painter):
        painter.line((0, 330, 500, 330), (95, 95, 95), 2)

    spec = create_synthetic_garment("tee", GREY, draw_seam).spec
    x, y = np.meshgrid((150, 250, 350), np.arange(310, 350))
    for side in spec.top_sides:
        assert np.ptp(sample_photo_pixels(spec, side, x, y), axis=0).min() > 0.03


def test_a_diagonal_colour_block_continues_past_the_side_and_meets_the_back():
    def draw_block(painter):
        painter.polygon([(500, 240), (500, 860), (150, 860), (250, 400)], RED)

    spec = create_synthetic_garment("tee", NAVY, draw_block).spec
    front, back = (sample_photo_pixels(spec, side, (100, 400), 380) for side in spec.top_sides)
    assert front == pytest.approx(np.divide([NAVY, RED], 255), abs=0.04)
    assert back == pytest.approx(front[::-1], abs=0.04)


def test_a_lace_border_continues_on_the_back():
    def draw_lace(painter):
        for x, y in np.random.default_rng(0).integers((100, 385), (400, 440), (450, 2)).tolist():
            painter.ellipse((x, y, x + 5, y + 5), WHITE)

    spec = create_synthetic_garment("tee", NAVY, draw_lace).spec
    x, y = np.meshgrid(np.arange(90, 410), np.arange(400, 430))
    lace = sample_photo_pixels(spec, spec.top_sides[1], x, y)[..., 0]
    assert lace.std(1).min() > 0.15


def test_a_soft_scene_continues_round_the_sides_without_steps():
    photo = draw_product_photo("tee", (235, 225, 205))
    rows, columns = np.indices(photo.shape[:2])
    horizon = 300 + 35 * np.sin(columns / 37)
    alpha = 1 / (1 + np.exp((horizon - rows) / 14))[..., None]
    photo[..., :3] = photo[..., :3] * (1 - alpha) + alpha * np.array([90, 110, 170])
    spec = replace(fit_tee(photo), pattern="all-over")
    assert spec.top_sides[0].torso.is_patterned
    x, y = np.meshgrid(np.arange(80, 420), np.arange(250, 350))
    for side in spec.top_sides:
        red = sample_photo_pixels(spec, side, x, y)[..., 0]
        assert (red[0] - red[-1]).min() > 0.25 and np.abs(np.diff(red)).max() < 0.03


def test_zigzag_stripes_continue_on_the_back():
    photo = draw_product_photo("trousers", NAVY)
    rows, columns = np.indices(photo.shape[:2])
    photo[(rows + np.abs(columns % 40 - 20)) % 24 < 12, :3] = WHITE
    spec = replace(fit_spec(extract_cutout(photo, "a"), type_names=["trousers"]), pattern="striped")
    for panel in spec.bottom_sides[1].panels:
        assert panel.image[..., 0].std(1).min() > 0.15


def test_contrasting_sleeves_leave_no_streak_on_the_torso():
    def draw_sleeves(painter):
        painter.rectangle((0, 0, 142, 215), RED)
        painter.rectangle((358, 0, 500, 215), RED)
        painter.rectangle((0, 0, 129, 500), RED)
        painter.rectangle((371, 0, 500, 500), RED)

    front = create_synthetic_garment("tee", NAVY, draw_sleeves).spec.top_sides[0]
    assert front.torso.image[..., 0].max() < 0.25
    assert all(sleeve.image[..., 0].min() > 0.65 for sleeve in front.sleeves)


def test_the_body_leaves_no_patch_on_a_contrasting_sleeve():
    image, is_cloth = np.tile(np.float32(NAVY) / 255, (60, 40, 1)), np.ones((60, 40), bool)
    image[5:25, :14] = image[40:46] = image[30:34, 18:24] = np.float32(RED) / 255
    is_intrusion = find_intrusions(image, np.float32(RED) / 255, is_cloth)
    assert is_intrusion[5:25, :14].all() and not is_intrusion[30:].any()


def test_a_hood_has_its_own_colour_and_not_that_of_its_lining():
    def draw_hood(painter):
        painter.rectangle((0, 0, 500, 135), RED)
        painter.ellipse((205, 15, 295, 160), WHITE)

    colour = create_synthetic_garment("hoodie", GREY, draw_hood).spec.top_sides[0].neckwear_colour
    assert colour == pytest.approx(np.divide(RED, 255), abs=0.03)


def test_the_inside_of_a_longer_back_is_not_printed_on_the_front():
    photo = draw_product_photo("tee", GREY)
    rows, columns = np.indices(photo.shape[:2])
    tail = 1 - ((columns - 250) / 120) ** 2
    photo[(rows >= 440) & (rows < 440 + 45 * tail)] = *GREY, 255
    is_inside = rows > 440
    photo[is_inside, :3] = 95
    photo[is_inside & (np.abs(columns - 250) < 12) & (np.abs(rows - 462) < 8), :3] = WHITE
    torso = fit_tee(photo).top_sides[0].torso.image
    assert np.ptp(torso[len(torso) // 2 :]) < 0.05


def test_a_slit_in_the_back_does_not_hide_a_faint_v_neck():
    def draw_inside(painter):
        painter.polygon([(200, 58), (300, 58), (250, 175)], (180, 52, 52))
        painter.rectangle((247, 70, 253, 150), WHITE)

    photo = draw_product_photo("tee", RED, draw_inside)
    photo[62:100, 205:295, 3] = 255
    spec = fit_tee(photo)
    assert spec.neckline == "v" and spec.top_sides[0].torso.image[..., 1].max() < 0.4


def test_denim_keeps_more_of_its_faded_areas_than_other_fabrics():
    photo = draw_product_photo("trousers", (70, 90, 130))
    rows, columns = np.indices(photo.shape[:2])
    fading = np.exp(-(((np.abs(columns - 250) - 72) / 25) ** 2) - ((rows - 380) / 90) ** 2)
    photo[..., :3] = photo[..., :3] * (1 + 0.3 * fading[..., None])
    spec = fit_spec(extract_cutout(photo, "jeans"), type_names=["trousers"])
    denim, cotton = (
        np.ptp(replace(spec, fabric=fabric).bottom_sides[0].panels[0].image[..., 2])
        for fabric in ("denim", "woven cotton")
    )
    assert denim > 1.8 * cotton


def test_a_dark_neck_band_is_kept_although_the_inside_of_the_back_is_as_dark():
    photo = draw_product_photo("tee", WHITE, lambda p: p.ellipse((190, 0, 310, 128), NAVY))
    photo[62:100, 205:295] = *NAVY, 255
    spec = fit_tee(photo)
    for side in spec.top_sides:
        rows = side.shoulder_row + (side.neckline.depth + np.array([1, 5])) * side.pixels_per_cm
        colours = side.torso.sample_colours(np.zeros(2), rows)
        assert 255 * colours == pytest.approx(np.array([NAVY, WHITE]), abs=30)


def test_a_hole_in_the_mask_of_a_print_keeps_its_ink():
    photo = draw_product_photo("tee", NAVY, lambda p: p.ellipse((210, 180, 290, 260), WHITE))
    cutout = extract_cutout(photo, "tee")
    mask = cutout.mask.copy()
    mask[145:175, 200:230] = False
    spec = replace(fit_spec(replace(cutout, mask=mask), type_names=["t-shirt"]), pattern="graphic")
    assert sample_photo_pixels(spec, spec.top_sides[0], 250, 220).min() > 0.85


def test_the_widest_line_of_a_print_is_not_continued_as_a_band():
    spec = fit_tee(
        draw_product_photo("tee", GREY, lambda p: p.rectangle((150, 300, 350, 310), WHITE))
    )
    assert sample_photo_pixels(spec, spec.top_sides[0], 250, 305).min() > 0.85
    assert spec.top_sides[1].torso.image.max() < 0.6
