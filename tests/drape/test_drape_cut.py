"""A drape has the product's shape, on the mannequin and on two captured people."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from support.scenes import RecordingRuntime
from support.synthetic_garments import (
    HAIR_COLOUR,
    OLD_TOP_COLOUR,
    SKIN_COLOUR,
    build_occluded_subject,
    create_synthetic_garment,
    draw_product_photo,
    paint_labels,
)

from gsvton_core.drape.drape import compute_drape, drape_garment
from gsvton_core.garment.neckline import Neckline
from gsvton_core.garment.style import Style
from gsvton_core.imaging.masks import erode_mask, remove_small_components
from gsvton_core.imaging.resample import to_uint8
from gsvton_core.pattern.sewing_pattern import PieceId, PieceKind, Side
from gsvton_core.render import render_image, render_splat
from gsvton_core.scene.orbit import build_orbit_cameras, compute_orbit_angles
from gsvton_core.scene.subject import Label
from gsvton_core.subject.label_preview import render_label_mask

NAVY, RED, OFF_WHITE = (25, 40, 90), (200, 30, 35), (240, 236, 225)
GREEN, MAGENTA, BACKDROP = (20, 210, 30), (230, 20, 230), (0, 0, 1)
ANGLES = [*compute_orbit_angles(8, start=10), (20, 40), (200, 35), (60, -20), (190, -20)]

pytestmark = pytest.mark.xdist_group("nathan")  # requests the `people` fixture dynamically


@pytest.fixture
def person(request, mannequin_subject):
    return (
        mannequin_subject
        if request.param == "mannequin"
        else request.getfixturevalue("people")[request.param]
    )


parametrize_people = pytest.mark.parametrize(
    "person", ["mannequin", "nathan", "carla"], indirect=True
)


@pytest.fixture(scope="module")
def drape_green():
    """A cached function from a subject, a shape and style fields to the drape of green cloth."""

    @cache
    def compute_green_drape(subject, shape, **style_fields):
        garment, runtime = create_synthetic_garment(shape, GREEN), RecordingRuntime(None, [])
        return compute_drape(subject, garment, runtime, style=Style(**style_fields))

    yield compute_green_drape
    compute_green_drape.cache_clear()


@pytest.fixture(scope="module")
def dress_in_green(drape_green):
    """As `drape_green`, but the function returns the dressed subject."""
    return lambda subject, *args, **kwargs: drape_green(subject, *args, **kwargs).apply_to(subject)


@pytest.fixture(scope="module")
def occluded():
    return build_occluded_subject()


def select_green_points(drape):
    """Return the positions (N, 3) of the cloth's Gaussians, without the infill of `drape`."""
    is_green = match_colour(drape.added.base_colours.numpy() * 255, GREEN)
    return drape.added.positions.numpy()[is_green]


def create_camera(subject, yaw, pitch=0, lowest_joint="HIP"):
    span = np.array([subject.skeleton.get_midpoint(name) for name in ("EAR", lowest_joint)])
    return build_orbit_cameras(
        span + np.array([[0, 0, 0], [0, 0.12, 0]]), [(yaw, pitch)], 600, 600
    )[0]


def render_subject(subject, camera):
    return render_image(subject.splat, camera, BACKDROP).astype(int)


def render_body_mask(body, camera):
    """Return the silhouette (H, W) of the mesh of `body`."""
    mask = np.zeros((camera.height, camera.width), np.uint8)
    for triangle in camera.project(body.vertices)[0].astype(np.int32)[body.faces]:
        cv2.fillConvexPoly(mask, triangle, 1)
    return mask > 0


def match_colour(image, colour):
    """Return a mask of the pixels of `image` with `colour`'s hue, at any plausible brightness."""
    image, colour = image + 8.0, np.add(colour, 8.0)
    ratios = image / colour
    return (ratios.max(-1) < 1.45 * ratios.min(-1)) & (np.abs(np.log(ratios.mean(-1))) < 0.8)


def compute_limb_colour_fraction(subject, side, joints, span, colour):
    """Return the fraction of `span` of a limb's axis that shows `colour`, from front and back."""
    start, end = (subject.skeleton.get_joint_pair(name)[side] for name in joints)
    points = start + np.linspace(*span, 100)[:, None] * (end - start)
    pixels = []
    for yaw in 0, 180:
        camera = create_camera(subject, yaw, lowest_joint="ANKLE")
        indices, _, is_visible = camera.project_to_indices(points)
        assert is_visible.all()
        pixels.append(render_subject(subject, camera).reshape(-1, 3)[indices])
    return match_colour(np.array(pixels), colour).mean()


def create_letter_drawer(text, colour):
    return lambda draw: draw.text(
        (250, 240), text, colour, anchor="mm", font_size=190, stroke_width=6
    )


def normalize_mask(mask):
    rows, columns = np.nonzero(mask)
    box = mask[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    return cv2.resize(box.astype(np.float32), (40, 40), interpolation=cv2.INTER_AREA).ravel()


@parametrize_people
@pytest.mark.slow
def test_front_and_back_prints_are_on_their_sides_and_unmirrored(person, runtime):
    draw_functions = create_letter_drawer("F", GREEN), create_letter_drawer("B", MAGENTA)
    dressed = drape_garment(person, create_synthetic_garment("tee", NAVY, *draw_functions), runtime)
    for yaw, draw_function, colour, other_colour in (
        (0, draw_functions[0], GREEN, MAGENTA),
        (180, draw_functions[1], MAGENTA, GREEN),
    ):
        image = render_subject(dressed, create_camera(person, yaw))
        rendered_mask, expected_mask = (
            match_colour(image, colour),
            match_colour(draw_product_photo("tee", NAVY, draw_function)[..., :3], colour),
        )
        correlation, mirrored_correlation = (
            np.corrcoef(normalize_mask(rendered_mask), normalize_mask(m))[0, 1]
            for m in (expected_mask, expected_mask[:, ::-1])
        )
        assert correlation > 0.8 and correlation > mirrored_correlation + 0.15
        assert not match_colour(image, other_colour).any()


@parametrize_people
@pytest.mark.slow
def test_circles_stay_round_on_the_chest_and_the_abdomen(person, runtime):
    rows_by_colour = {GREEN: 190, MAGENTA: 300}

    def draw_circles(draw):
        for colour, row in rows_by_colour.items():
            draw.ellipse((205, row - 45, 295, row + 45), colour)

    dressed = drape_garment(person, create_synthetic_garment("tee", NAVY, draw_circles), runtime)
    image = render_subject(dressed, create_camera(person, 0))
    for colour, row in rows_by_colour.items():
        pixels = np.argwhere(match_colour(image, colour)).astype(np.float32)
        _, diameters, _ = cv2.fitEllipse(cv2.convexHull(pixels))
        assert min(diameters) > 0.9 * max(diameters), row


def compute_ciede2000(first, second):
    (l1, a1, b1), (l2, a2, b2) = cv2.cvtColor(
        np.float32([[first, second]]) / 255, cv2.COLOR_RGB2Lab
    )[0]

    def compute_chroma_weight(chroma):
        return np.sqrt(chroma**7 / (chroma**7 + 25.0**7))

    gain = 1.5 - compute_chroma_weight((np.hypot(a1, b1) + np.hypot(a2, b2)) / 2) / 2
    first_ab, second_ab = complex(gain * a1, b1), complex(gain * a2, b2)
    hue_difference, chroma, lightness = (
        np.angle(second_ab / first_ab),
        (abs(first_ab) + abs(second_ab)) / 2,
        (l1 + l2) / 2 - 50,
    )
    hue = np.degrees(np.angle(first_ab) + hue_difference / 2) % 360
    hue_terms = np.cos(np.radians(hue * np.arange(1, 5) + (-30, 0, 6, -63))) @ (
        -0.17,
        0.24,
        0.32,
        -0.2,
    )
    lightness_term = (l2 - l1) / (1 + 0.015 * lightness**2 / np.sqrt(20 + lightness**2))
    chroma_term = (abs(second_ab) - abs(first_ab)) / (1 + 0.045 * chroma)
    hue_term = (
        2
        * np.sqrt(abs(first_ab) * abs(second_ab))
        * np.sin(hue_difference / 2)
        / (1 + 0.015 * chroma * (1 + hue_terms))
    )
    rotation_term = (
        -2
        * compute_chroma_weight(chroma)
        * np.sin(np.radians(60) * np.exp(-(((hue - 275) / 25) ** 2)))
    )
    return np.sqrt(
        lightness_term**2 + chroma_term**2 + hue_term**2 + rotation_term * chroma_term * hue_term
    )


@pytest.mark.parametrize(
    ("person", "colour"),
    [
        *(("mannequin", colour) for colour in (NAVY, RED, OFF_WHITE)),
        *((name, OFF_WHITE) for name in ("nathan", "carla")),  # it shows the light's cast most
    ],
    indirect=["person"],
)
@pytest.mark.slow
def test_flat_colours_are_accurate_where_fully_lit(person, runtime, colour):
    """The garment's fully lit pixels, the brightest third in the front view, match `colour`."""
    dressed, camera = (
        drape_garment(person, create_synthetic_garment("tee", colour), runtime),
        create_camera(person, 0),
    )
    cloth_render = render_splat(
        dressed.splat, camera, values=torch.tensor(dressed.labels == Label.UPPER)[:, None]
    )
    pixels = render_subject(dressed, camera)[
        erode_mask(cloth_render.image[..., 0].numpy() > 0.99, 2)
    ]
    lit_pixels = pixels[pixels.sum(1) >= np.quantile(pixels.sum(1), 2 / 3)]
    assert (
        max(compute_ciede2000(np.quantile(lit_pixels, q, axis=0), colour) for q in (0.02, 0.98)) < 3
    )


def test_sleeve_coverage_follows_the_product_on_captured_subjects(people, dress_in_green):
    nathan = dress_in_green(people["nathan"], "long sleeves")
    carla = dress_in_green(people["carla"], "tee")
    face_mask = (
        people["carla"].splat.positions.sub(torch.tensor(carla.skeleton.joints[0])).norm(dim=1)
        < 0.05
    )
    skin_colour = people["carla"].splat.base_colours[face_mask].median(0).values.numpy() * 255
    for side in 0, 1:
        assert (
            compute_limb_colour_fraction(nathan, side, ("ELBOW", "WRIST"), (0.1, 0.85), GREEN)
            > 0.97
        )
        assert (
            compute_limb_colour_fraction(carla, side, ("SHOULDER", "ELBOW"), (0.05, 0.3), GREEN)
            > 0.8
        )
        assert (
            compute_limb_colour_fraction(carla, side, ("ELBOW", "WRIST"), (0.05, 0.8), skin_colour)
            > 0.95
        )


@parametrize_people
@pytest.mark.parametrize("shape", ["dress", "skirt"])
@pytest.mark.slow
def test_a_skirt_fills_the_gap_between_the_legs(person, dress_in_green, shape):
    dressed, camera = dress_in_green(person, shape), create_camera(person, 0, lowest_joint="ANKLE")
    knees, hips = person.skeleton.get_joint_pair("KNEE"), person.skeleton.get_joint_pair("HIP")
    gap_points = np.linspace(*(knees + 0.25 * (hips - knees)), 40)
    before, after = (
        render_subject(s, camera).reshape(-1, 3)[camera.project_to_indices(gap_points)[0]]
        for s in (person, dressed)
    )
    assert (before[:, 2] > 240).any() and match_colour(after, GREEN).all()


@parametrize_people
@pytest.mark.parametrize("shape", ["tee", "long sleeves", "tank", "dress", "trousers", "shorts"])
@pytest.mark.slow
def test_cloth_has_no_holes_and_hides_the_old_garment_from_every_angle(person, drape_green, shape):
    """Each pixel covered by the cloth-only render has the cloth's colour in the full render."""
    drape = drape_green(person, shape)
    category = drape.simulated.sizing.spec.category
    replaced_label = Label.LOWER if category == "lower" else Label.UPPER
    assert drape.removed_mask[person.labels == replaced_label].all()
    dressed = drape.apply_to(person)
    cloth = drape.added.select(match_colour(drape.added.base_colours.numpy() * 255, GREEN))
    label_values = torch.tensor(dressed.labels[:, None] == (Label.HANDS, Label.UPPER))
    depth_tolerance = (
        0.004 if shape == "tank" else 0.015
    )  # a bare arm is in contact with a tank top
    for angles in ANGLES:
        camera = create_camera(person, *angles, "HIP" if category == "upper" else "ANKLE")
        cloth_render, full_render = (
            render_splat(splat, camera, background=BACKDROP, median_depth=True)
            for splat in (cloth, dressed.splat)
        )
        label_coverage = render_splat(dressed.splat, camera, values=label_values).image.numpy()
        outline = cloth_render.alpha.numpy() > 0.5
        pinholes = ~outline & ~remove_small_components(~outline, 150)
        if category == "lower":
            # Hems that overlap in the image close off the gap between the legs.
            pinholes &= render_body_mask(person.body, camera)
        interior_mask = erode_mask(outline | pinholes, 3)
        # An arm, a hand or the neck may occlude the cloth; shoes and the top may occlude trousers.
        is_hidden = (
            (full_render.median_depth > 0)
            & (full_render.median_depth < cloth_render.median_depth - depth_tolerance)
        ).numpy()
        is_hidden |= label_coverage[..., 0] > 0.3
        if category == "lower":
            is_hidden |= label_coverage[..., 1] > 0.05
            is_hidden[
                int(
                    camera.project(person.skeleton.get_joint_pair("ANKLE") - (0, 0.05, 0))[0][
                        :, 1
                    ].min()
                ) :
            ] = True
        interior_mask &= ~ndimage.binary_dilation(is_hidden, iterations=5)
        interior_pixels = to_uint8(full_render.image.numpy()[interior_mask])
        assert (~match_colour(interior_pixels, GREEN)).mean() < 0.005, angles


@parametrize_people
@pytest.mark.parametrize(
    ("shape", "style_fields"), [("tank", {"length": 0.6}), ("shorts", {})], ids=["tank", "shorts"]
)
@pytest.mark.slow
def test_exposed_regions_are_opaque(person, dress_in_green, shape, style_fields):
    dressed = dress_in_green(person, shape, **style_fields)
    for yaw in 0, 25, 180:
        camera = create_camera(person, yaw, lowest_joint="ANKLE")
        before, after = (render_splat(s.splat, camera).alpha.numpy() for s in (person, dressed))
        on_body = erode_mask(before > 0.9, 12) & render_body_mask(person.body, camera)
        assert (after[on_body] < 0.9).mean() < 0.002


@pytest.mark.slow
def test_long_sleeves_follow_crossed_arms(occluded, dress_in_green):
    dressed = dress_in_green(occluded[0], "long sleeves")
    camera = create_camera(dressed, 0)
    image = render_subject(dressed, camera).reshape(-1, 3)
    is_hand = render_label_mask(occluded[0], Label.HANDS, camera).ravel() > 0.05
    for elbow, wrist, index in zip(
        *map(dressed.skeleton.get_joint_pair, ("ELBOW", "WRIST", "INDEX")), strict=True
    ):
        forearm, hand = (
            camera.project_to_indices(np.linspace(a, b, 20)[2:stop])[0]
            for a, b, stop in ((elbow, wrist, -4), (wrist, index, -3))
        )
        forearm = forearm[~is_hand[forearm]]  # the other hand lies on this arm
        assert len(forearm) > 7 and match_colour(image[forearm], GREEN).all()
        assert match_colour(image[hand[3:]], np.multiply(SKIN_COLOUR, 255)).all()


@pytest.mark.parametrize("shape", ["tee", "dress"])
@pytest.mark.slow
def test_crossed_arms_and_long_hair_stay_in_front(occluded, drape_green, shape):
    subject, hair, forearms = occluded
    drape = drape_green(subject, shape, fit=1)
    assert not drape.removed_mask[subject.labels == Label.HANDS].any()
    assert drape.removed_mask[hair].mean() < 0.02
    dressed = drape.apply_to(subject)
    # Skin in the cloth's shadow is replaced by a darker copy at the same position.
    skin = subject.splat.positions.numpy()[forearms]
    is_clear = KDTree(drape.simulated.state.positions).query(skin)[0] > 0.03
    assert is_clear.mean() > 0.5
    assert np.quantile(KDTree(dressed.splat.positions).query(skin[is_clear])[0], 0.995) < 0.001
    for yaw in 0, 35, -50:
        camera = create_camera(subject, yaw)
        before, after = render_subject(subject, camera), render_subject(dressed, camera)
        gaussian_masks = torch.tensor(np.column_stack([hair, forearms]))
        visible_masks = (
            render_splat(subject.splat, camera, values=gaussian_masks).image.numpy() > 0.98
        )
        # The loose tee's sleeve reaches the crook of the elbow.
        bounds = (HAIR_COLOUR, 0.98), (SKIN_COLOUR, 0.96 if shape == "tee" else 0.98)
        for index, (colour, min_fraction) in enumerate(bounds):
            assert (
                match_colour(
                    after[erode_mask(visible_masks[..., index], 1)], np.multiply(colour, 255)
                ).mean()
                > min_fraction
            )
        chest = erode_mask(match_colour(before, np.multiply(OLD_TOP_COLOUR, 255)), 2)
        chest[: camera.project_to_indices(np.array([[0, -1.36, -0.1]]))[0][0] // 600] = False
        assert match_colour(after[chest], GREEN).mean() > 0.93
        assert not match_colour(after, np.multiply(OLD_TOP_COLOUR, 255)).any()


def test_stripes_align_at_the_side_seams_and_continue_on_the_back(mannequin_subject, runtime):
    def draw_stripes(draw):
        for row in range(0, 500, 50):
            draw.rectangle((0, row, 500, row + 24), GREEN)

    dressed = drape_garment(
        mannequin_subject, create_synthetic_garment("tee", NAVY, draw_stripes), runtime
    )
    points, is_green = (
        dressed.splat.positions.numpy(),
        match_colour(dressed.splat.base_colours.numpy() * 255, GREEN),
    )
    band = (
        (dressed.labels == Label.UPPER)
        & (np.abs(points[:, 1] + 1.09) < 0.11)
        & (np.abs(points[:, 0]) < 0.2)
    )
    rows = ((points[band, 1] + 1.2) / 0.005).astype(int)
    profiles = [
        np.bincount(rows[part], is_green[band][part]) / np.bincount(rows[part]).clip(1)
        for part in (np.abs(points[band, 2] - z) < 0.02 for z in (-0.11, -0.02, 0.02, 0.11))
    ]
    correlations = np.corrcoef(profiles)
    assert correlations[1, 2] > 0.85 and correlations.min() > 0.7


@pytest.mark.slow
def test_draping_a_top_and_a_bottom_is_order_independent(mannequin_subject, runtime):
    garments = create_synthetic_garment("tee", GREEN), create_synthetic_garment("trousers", MAGENTA)
    camera = create_camera(mannequin_subject, 20, lowest_joint="ANKLE")
    first, second = (
        render_subject(
            drape_garment(drape_garment(mannequin_subject, a, runtime), b, runtime), camera
        )
        for a, b in (garments, garments[::-1])
    )
    for colour in GREEN, MAGENTA:
        first_mask, second_mask = match_colour(first, colour), match_colour(second, colour)
        assert (
            first_mask.sum() > 12_000
            and (first_mask & second_mask).sum() > 0.93 * (first_mask | second_mask).sum()
        )


@pytest.mark.slow
def test_cloth_is_clipped_to_an_upper_body_capture(mannequin_subject, runtime):
    upper_mask = mannequin_subject.splat.positions.numpy()[:, 1] < -1.0
    upper_body = replace(
        mannequin_subject,
        splat=mannequin_subject.splat.select(upper_mask),
        labels=mannequin_subject.labels[upper_mask],
    )
    added = compute_drape(upper_body, create_synthetic_garment("dress"), runtime).added
    assert added.positions[:, 1].max() == pytest.approx(-1.0, abs=0.03)


@pytest.mark.slow
def test_a_hood_protrudes_from_the_back_and_is_occluded_by_long_hair(
    mannequin_subject, occluded, drape_green, dress_in_green
):
    hooded, plain = (
        select_green_points(drape_green(mannequin_subject, shape))
        for shape in ("hoodie", "long sleeves")
    )

    def measure_hood_depth(height):
        max_depths = (
            points[np.abs(points[:, 1] + height) < 0.01, 2].max() for points in (hooded, plain)
        )
        return np.subtract(*max_depths)

    assert measure_hood_depth(1.38) > 0.02 and abs(measure_hood_depth(1.15)) < 0.015
    assert hooded[:, 1].min() < plain[:, 1].min() - 0.02

    subject, hair, _ = occluded
    camera = create_camera(subject, 0)
    hair_alpha = (
        render_splat(subject.splat, camera, values=torch.tensor(hair)[:, None])
        .image[..., 0]
        .numpy()
    )
    after = render_subject(dress_in_green(subject, "hoodie"), camera)
    assert (
        match_colour(after[erode_mask(hair_alpha > 0.98, 1)], np.multiply(HAIR_COLOUR, 255)).mean()
        > 0.95
    )


@pytest.mark.slow
def test_hem_height_follows_the_product_length(mannequin_subject, drape_green):
    def measure_hem_below_hips(shape):
        cloth = select_green_points(drape_green(mannequin_subject, shape))
        return cloth[:, 1].max() - mannequin_subject.skeleton.get_midpoint("HIP")[1]

    assert measure_hem_below_hips("cropped tank") < -0.07 < -0.03 < measure_hem_below_hips("tank")
    assert 0.2 < measure_hem_below_hips("short dress") < measure_hem_below_hips("dress") - 0.2


@pytest.mark.parametrize("name", ["nathan", "carla"])
def test_an_exposed_waistband_is_horizontal_and_evenly_lit(people, dress_in_green, name):
    dressed = dress_in_green(people[name], "tank", length=0.6)
    camera = create_camera(dressed, 180)
    is_lower = render_label_mask(dressed, Label.LOWER, camera) > 0.5
    centre_column = round(camera.project(dressed.skeleton.get_midpoint("HIP")[None])[0][0, 0])
    columns = slice(centre_column - 60, centre_column + 60)
    top_rows = is_lower[:, columns].argmax(0)
    band = render_subject(dressed, camera)[top_rows.max() + 3 :, columns][:25].mean(-1)
    assert np.ptp(top_rows) < 12 and band.min() > 0.6 * np.median(band)


@pytest.mark.slow
def test_fit_and_length_change_the_width_and_hem(mannequin_subject, drape_green):
    def measure_width_and_hem(**style_fields):
        points = select_green_points(drape_green(mannequin_subject, "tee", **style_fields))
        return np.ptp(points[np.abs(points[:, 1] + 1.15) < 0.01, 0]), points[:, 1].max()

    assert (
        measure_width_and_hem(fit=-1)[0] + 0.01
        < measure_width_and_hem()[0]
        < measure_width_and_hem(fit=1)[0] - 0.02
    )
    assert (
        measure_width_and_hem(length=0.7)[1] + 0.1
        < measure_width_and_hem()[1]
        < measure_width_and_hem(length=1.3)[1] - 0.1
    )


def draw_circle(draw):
    draw.ellipse((215, 185, 285, 255), GREEN)


def test_a_print_is_moved_and_scaled_on_a_new_colour(mannequin_subject, runtime):
    def render_styled(**controls):
        style = Style.from_controls(**controls)
        return render_subject(
            drape_garment(
                mannequin_subject,
                create_synthetic_garment("tee", NAVY, draw_circle),
                runtime,
                style=style,
            ),
            create_camera(mannequin_subject, 0),
        )

    plain, styled = (
        render_styled(),
        render_styled(colour="#c81e23", print_x_cm=5, print_y_cm=8, print_scale=0.5),
    )
    before, after = (np.argwhere(match_colour(image, GREEN)) for image in (plain, styled))
    assert len(after) / len(before) == pytest.approx(0.25, abs=0.04)
    pixels_per_cm = (
        create_camera(mannequin_subject, 0).fx
        / 100
        / create_camera(mannequin_subject, 0).project(np.array([[0, -1.25, -0.11]]))[1][0]
    )
    assert (after.mean(0) - before.mean(0)) / pixels_per_cm == pytest.approx((8, 5), abs=1.3)
    top_mask = erode_mask(match_colour(plain, NAVY) | match_colour(plain, GREEN), 2)
    top_mask[400:] = False
    assert (
        match_colour(styled, RED)
        | ndimage.binary_dilation(match_colour(styled, GREEN), iterations=3)
    )[top_mask].mean() > 0.995


def test_a_swatch_tiles_both_sides_and_a_logo_is_only_on_the_front(mannequin_subject, runtime):
    swatch = np.uint8([[RED] * 8 + [OFF_WHITE] * 8] * 16)
    logo = np.zeros((20, 40, 4), np.uint8)
    logo[:, :20] = *MAGENTA, 255
    style = Style.from_controls(swatch=swatch, logo=logo, swatch_cm=6, logo_cm=8, logo_y_cm=25)
    dressed = drape_garment(
        mannequin_subject, create_synthetic_garment("tee"), runtime, style=style
    )
    front, back = (
        render_subject(dressed, create_camera(mannequin_subject, yaw)) for yaw in (0, 180)
    )
    assert ndimage.label(match_colour(back[330], RED))[1] in range(6, 11)
    logo_pixels = np.argwhere(match_colour(front, MAGENTA))
    assert logo_pixels[:, 1].max() < 303 and np.ptp(logo_pixels[:, 0]) == pytest.approx(
        np.ptp(logo_pixels[:, 1]), rel=0.15
    )
    assert not match_colour(back, MAGENTA).any()


@pytest.mark.slow
def test_a_logo_is_on_the_front_of_trousers_unless_it_is_off_the_garment(
    mannequin_subject, runtime
):
    def render_with_logo(**offset):
        style = Style.from_controls(logo=np.full((20, 20, 3), MAGENTA, np.uint8), **offset)
        garment = create_synthetic_garment("trousers")
        dressed = drape_garment(mannequin_subject, garment, runtime, style=style)
        return [match_colour(render_subject(dressed, camera), MAGENTA) for camera in cameras]

    cameras = [create_camera(mannequin_subject, yaw, lowest_joint="ANKLE") for yaw in (0, 180)]
    front, back = render_with_logo(logo_cm=6, logo_x_cm=10, logo_y_cm=35)
    assert runtime.notices == [] and not back.any()
    thigh = np.array([mannequin_subject.skeleton.get_midpoint(name) for name in ("HIP", "KNEE")])
    (hip, knee), depths = cameras[0].project(thigh)
    rows, columns = np.nonzero(front)
    assert hip[1] < rows.min() and rows.max() < knee[1] and columns.min() > hip[0]
    assert len(rows) == pytest.approx((0.06 * cameras[0].fx / depths[0]) ** 2, rel=0.25)

    front, _ = render_with_logo(logo_cm=6, logo_x_cm=40, logo_y_cm=35)
    (notice,) = runtime.notices
    assert "logo" in notice and "off the garment" in notice and not front.any()


@pytest.mark.slow
def test_a_collar_stands_off_the_bodice(mannequin_subject, drape_green, runtime):
    def measure_max_distance(drape):
        """Return how far the cloth's Gaussians extend from the simulated surface."""
        tree = KDTree(drape.simulated.state.positions)
        return np.quantile(tree.query(select_green_points(drape))[0], 0.999)

    garment = create_synthetic_garment("tee", GREEN)
    with_collar = replace(garment, spec=replace(garment.spec, neckline="collar"))
    collared = compute_drape(mannequin_subject, with_collar, runtime)
    plain = drape_green(mannequin_subject, "tee")
    assert measure_max_distance(plain) < 0.012 and measure_max_distance(collared) > 0.018
    assert select_green_points(collared)[:, 1].min() < select_green_points(plain)[:, 1].min() - 0.01


@pytest.mark.slow
def test_an_unbuttoned_collar_ends_above_the_open_placket(mannequin_subject, runtime):
    garment = create_synthetic_garment("tee", GREEN)
    front = replace(garment.spec.front, neckline=Neckline(7, 15, 1.1))
    spec = replace(garment.spec, front=front, neckline="collar")
    draped = compute_drape(mannequin_subject, replace(garment, spec=spec), runtime).draped
    (collar,), bodice = draped.trims, draped.pieces[PieceId(PieceKind.BODICE, Side.FRONT)]
    neck_edge = bodice.vertices[bodice.flat.edges["neckline"]]
    tip = neck_edge[neck_edge[:, 1].argmax()]
    assert np.linalg.norm(collar.vertices - tip, axis=1).min() > 0.04


@parametrize_people
@pytest.mark.slow
def test_new_trousers_leave_the_top_unchanged(person, dress_in_green):
    dressed = dress_in_green(person, "trousers")
    for yaw in 0, 70, 180:
        camera = create_camera(person, yaw)
        before, top_mask = (
            render_subject(person, camera),
            render_label_mask(person, Label.UPPER, camera) > 0.9,
        )
        # A low-resolution fit labels part of the trousers as the top.
        top_mask &= (
            np.abs(np.log((before + 8) / (np.median(before[top_mask], axis=0) + 8))).max(-1) < 0.4
        )
        changed_mask = np.abs(render_subject(dressed, camera) - before).max(-1) > 40
        assert changed_mask[erode_mask(top_mask, 9)].mean() < 0.004


@pytest.fixture(scope="module")
def colour_coded(mannequin_subject):
    return paint_labels(mannequin_subject)


def classify_front(subject):
    """Return the masks of green cloth, of the old top and of the old trousers from the front."""
    (camera,) = build_orbit_cameras(subject.body.vertices, [(0, 0)], 400, 600)
    image = render_image(subject.splat, camera, BACKDROP).astype(int)
    red, green, blue = np.moveaxis(image, -1, 0)
    return (
        (green > red + 60) & (green > blue + 60),
        (np.minimum(green, blue) > red + 130) & (np.abs(green - blue) < 30),
        (np.ptp(image, axis=-1) < 12) & (green < 100),
    )


def test_an_open_top_shows_the_old_one_only_in_its_gap(dress_in_green, colour_coded):
    is_new, is_old, _ = classify_front(dress_in_green(colour_coded, "long sleeves", wear="open"))
    first_row, last_row = np.flatnonzero(is_new[:, 170:230].any(1))[[0, -1]]
    rows = slice((2 * first_row + last_row) // 3, last_row - 15)
    assert is_old[rows, 192:208].mean() > 0.98
    assert is_new[rows, 165:173].mean() > 0.98 and is_new[rows, 227:235].mean() > 0.98
    assert is_old[rows, :173].sum() + is_old[rows, 227:].sum() < 10


def test_a_top_over_another_keeps_its_longer_hem(dress_in_green, colour_coded):
    layered = dress_in_green(colour_coded, "cropped tank", wear="over")
    is_new, is_old, _ = classify_front(layered)
    new_rows = np.flatnonzero(is_new[:, 200])
    assert is_old[new_rows[-1] + 3 : new_rows[-1] + 12, 200].all()
    assert not is_old[new_rows[2] : new_rows[-2], 180:220].any()


def test_a_tucked_top_ends_at_the_waistband(dress_in_green, colour_coded):
    loose, tucked = (
        classify_front(dress_in_green(colour_coded, "tee", wear=wear))
        for wear in ("untucked", "tucked")
    )
    loose_row, tucked_row = (np.flatnonzero(masks[0][:, 190])[-1] for masks in (loose, tucked))
    assert tucked_row < loose_row - 10
    assert tucked[2][tucked_row + 3 : tucked_row + 10, 170:230].mean() > 0.95, "expected no skin"


def test_a_wear_setting_for_tops_is_reported_for_trousers(mannequin_subject, runtime):
    garment = create_synthetic_garment("trousers", GREEN)
    drape = compute_drape(mannequin_subject, garment, runtime, style=Style(wear="open"))
    assert "'open' does not apply to trousers" in runtime.notices[-1]
    assert drape.removed_mask[mannequin_subject.labels == Label.LOWER].all()
