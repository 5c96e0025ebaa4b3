"""Necklaces and earrings on portraits."""

from dataclasses import replace

import numpy as np
import pytest
from support.jewellery_photos import (
    CHAIN_COLOUR,
    PENDANT_COLOUR,
    draw_earrings,
    draw_necklace,
    find_colour_mask,
    flatten_on_white,
)

from gsvton_core.accessory import jewellery_recognition
from gsvton_core.accessory.old_jewellery_removal import remove_old_jewellery
from gsvton_core.accessory.patch_inpainting import inpaint_from_patches
from gsvton_core.anchors.portrait import Portrait
from gsvton_core.anchors.portrait_localization import locate_portrait
from gsvton_core.errors import TryOnError
from gsvton_core.imaging.resample import make_pixel_grid
from gsvton_core.io.media.image_file import read_image
from gsvton_core.pipeline.jewellery import extract_jewellery, render_jewellery_patch
from gsvton_core.scene.views import compute_digest

SCORE_FUNCTION = "gsvton_core.accessory.old_jewellery_removal.score_worn_jewellery"
PHOTO = np.full((700, 500, 3), (150, 120, 110), np.uint8)
NECK = Portrait("necklace", np.array([[135.0, 50], [365, 50], [250, 250]]), 2.0, None, None)
LOBES = Portrait("earrings", np.array([[100.0, 200], [400, 230]]), 2.0, None, None)


def render_jewellery(product, portrait, runtime, size_mm=0.0, length_mm=0.0, photo=PHOTO):
    jewellery = extract_jewellery(product, "product.png", portrait.kind, None, runtime)
    return render_jewellery_patch(photo, portrait, jewellery, size_mm, length_mm).paste_onto(photo)


def find_bounds(image, colour):
    """Return the inclusive minimum and the exclusive maximum (x, y) of `colour` in `image`."""
    pixel_coords = np.argwhere(find_colour_mask(image, colour))[:, ::-1]
    return pixel_coords.min(0), pixel_coords.max(0) + 1


@pytest.mark.parametrize("is_loop", [False, True])
def test_pendant_has_its_size_and_hangs_lower_on_a_longer_chain(runtime, is_loop):
    product = flatten_on_white(draw_necklace(is_loop))
    short, long = (render_jewellery(product, NECK, runtime, 20, length) for length in (450, 600))
    start, stop = find_bounds(short, PENDANT_COLOUR)
    assert stop - start == pytest.approx([40, 40], abs=3)
    assert (start + stop)[0] / 2 == pytest.approx(250, abs=2)
    # Each side gains 75 mm, which is 150 pixels, and runs nearly straight down.
    assert 140 < find_bounds(long, PENDANT_COLOUR)[0][1] - start[1] < 175
    assert find_colour_mask(long, CHAIN_COLOUR)[60 : start[1] + 130].any(1).all()
    assert short.max(-1)[short.min(-1) > 160].size == 0  # no white backdrop


def test_size_is_the_chain_width_without_a_pendant(runtime):
    result = render_jewellery(draw_necklace(has_pendant=False), NECK, runtime, 6)
    assert find_colour_mask(result, CHAIN_COLOUR)[:, 250].sum() == pytest.approx(12, abs=2)


def test_pair_is_split_and_hangs_plumb(runtime):
    result = render_jewellery(draw_earrings(CHAIN_COLOUR, PENDANT_COLOUR), LOBES, runtime, 40)
    for colour, lobe in zip((CHAIN_COLOUR, PENDANT_COLOUR), LOBES.points, strict=True):
        start, stop = find_bounds(result, colour)
        assert (start + stop)[0] / 2 == pytest.approx(lobe[0], abs=1.5)
        assert start[1] < lobe[1] < start[1] + 10
        assert stop[1] - start[1] == pytest.approx(80, abs=2)


@pytest.mark.parametrize(
    ("product", "kind", "message"),
    [
        (draw_earrings(CHAIN_COLOUR), "necklace", "shows no chain"),
        (draw_earrings(*[CHAIN_COLOUR] * 3), "earrings", "shows 3 objects"),
        (PHOTO, "necklace", "No necklace was found"),
        (PHOTO, "earrings", "No earring was found"),
    ],
)
def test_unusable_product_names_the_cause(runtime, product, kind, message):
    with pytest.raises(TryOnError, match=message):
        extract_jewellery(product, "product.png", kind, None, runtime)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ("", "No face was found"),
        ("10,10", "must be an x,y point on each side"),
        ("10,10 900,10", "inside the photo"),
        ("100,90 200,90 150,20", "below the other two"),
    ],
)
def test_unusable_photo_or_points_name_the_cause(runtime_with_weights, points, message):
    with pytest.raises(TryOnError, match=message):
        locate_portrait(PHOTO, "wall.png", "necklace", points, runtime_with_weights)


def test_necklace_starts_at_the_neck_and_passes_behind_hair(data_directory, runtime_with_weights):
    photo = read_image(data_directory / "people/portrait_01861.jpg")[..., :3]
    portrait = locate_portrait(photo, "photo", "necklace", "", runtime_with_weights)
    assert portrait.points[:2] == pytest.approx(np.array([[342, 296], [456, 276]]), abs=12)
    jewellery = extract_jewellery(
        draw_necklace(), "product", "necklace", None, runtime_with_weights
    )
    patch = render_jewellery_patch(photo, portrait, jewellery)
    is_outside = patch.to_full_image(photo.shape)[..., 3] == 0
    assert np.array_equal(patch.paste_onto(photo)[is_outside], photo[is_outside])

    hair = np.zeros_like(portrait.masks.hair)
    hair[:, : hair.shape[1] // 2] = 1
    covered = replace(portrait, masks=replace(portrait.masks, hair=hair))
    result = render_jewellery_patch(photo, covered, jewellery).paste_onto(photo)
    assert find_bounds(result, CHAIN_COLOUR)[0][0] > portrait.masks.crop.centre[0] - 3


def test_averted_ear_gets_no_earring_and_a_bare_one_is_unchanged(
    data_directory, runtime_with_weights
):
    photo = read_image(data_directory / "garments/pair_hoodie_worn_front.jpg")[..., :3]
    portrait = locate_portrait(photo, "photo", "earrings", "", runtime_with_weights)
    assert portrait.points == pytest.approx(np.array([[693, 261]]), abs=8)
    assert remove_old_jewellery(photo, portrait, None, runtime_with_weights) == []


def test_old_hoops_are_removed_inside_the_mask(data_directory, runtime_with_weights, monkeypatch):
    scores = iter([5.0, -5.0])
    monkeypatch.setattr(SCORE_FUNCTION, lambda *_: next(scores))
    photo = read_image(data_directory / "people/portrait_02849.jpg")[..., :3]
    portrait = locate_portrait(photo, "photo", "earrings", "", runtime_with_weights)
    removals = remove_old_jewellery(photo, portrait, None, runtime_with_weights)
    earrings = extract_jewellery(
        draw_earrings(CHAIN_COLOUR), "bar", "earrings", None, runtime_with_weights
    )
    patch = render_jewellery_patch(photo, portrait, earrings, 8, removals=removals)
    result, is_outside = patch.paste_onto(photo), patch.to_full_image(photo.shape)[..., 3] == 0
    assert np.array_equal(result[is_outside], photo[is_outside])
    is_face = portrait.head.compute_signed_distances(make_pixel_grid((300, 600))) > 8
    assert is_outside[:300, :600][is_face].all()
    # Below each lobe, only the hoop is brighter than the hair.
    for (x, y), sign in zip(portrait.points.astype(int), (-1, 1), strict=True):
        box = slice(y + 10, y + 26), slice(x + 7 * sign - 5, x + 7 * sign + 5)
        assert photo[box][..., 1].max() > 160 and result[box][..., 1].max() < 120
    assert not runtime_with_weights.notices


def test_old_necklace_gets_a_notice_and_is_removed_by_a_mask(data_directory, runtime_with_weights):
    runtime = runtime_with_weights
    bare = read_image(data_directory / "people/portrait_01861.jpg")[..., :3]
    portrait = locate_portrait(bare, "photo", "necklace", "", runtime)
    product = read_image(data_directory / "accessories/necklace_pendant_cutout.png")
    worn = render_jewellery(product, portrait, runtime, photo=bare)
    assert remove_old_jewellery(worn, portrait, None, runtime) == []
    assert "wear a necklace already" in runtime.notices[-1]
    mask = np.abs(worn.astype(int) - bare).max(-1) > 8
    (removal,) = remove_old_jewellery(worn, portrait, mask, runtime)
    assert np.abs(removal.paste_onto(worn).astype(int) - bare)[mask].mean() < 8


@pytest.mark.parametrize("cell_size", [1, 3])
def test_inpainting_continues_stripes_through_a_hole(cell_size):
    y, x = np.indices((50 * cell_size, 61 * cell_size)) // cell_size
    image = np.dstack([(x // 4 % 2).astype(np.float32)] * 3)
    hole = np.hypot(x - 30, y - 25) < 7
    result = inpaint_from_patches(image * ~hole[..., None], hole, np.zeros(hole.shape), cell_size)
    assert np.abs(result - image).max() < 0.1


def test_stored_embeddings_match_the_prompts():
    with np.load(jewellery_recognition.EMBEDDINGS_PATH) as arrays:
        assert arrays["digest"] == compute_digest(jewellery_recognition.PROMPTS)
