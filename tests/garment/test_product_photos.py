"""Reading real and drawn product photos with the pretrained models."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support.synthetic_garments import composite_on_tiles, draw_product_photo

from gsvton_core.drape.drape import compute_drape
from gsvton_core.errors import TryOnError
from gsvton_core.garment.garment_types import FABRICS, GARMENT_TYPES, NECKLINE_TYPES, SLEEVES
from gsvton_core.garment.photo_reading import NotAGarmentError, ProductPhoto
from gsvton_core.garment.product_photo import GarmentHints, GarmentReader
from gsvton_core.garment.prompts import EMBEDDINGS_PATH, NOT_A_GARMENT, build_prompts
from gsvton_core.io.media.image_file import read_image
from gsvton_core.scene.subject import Label
from gsvton_core.scene.views import compute_digest


@pytest.fixture
def read_photos(data_directory, runtime_with_weights):
    """A function from photos, each an image or a path in the test data, to their garment."""

    def read(*photos, mask=None, **hints):
        images = [read_image(data_directory / p) if isinstance(p, str) else p for p in photos]
        front, *back = (ProductPhoto(image, "photo", mask) for image in images)
        reader = GarmentReader(runtime_with_weights)
        return reader.read_garment(front, next(iter(back), None), GarmentHints(**hints))

    return read


def test_stored_prompt_embeddings_match_the_prompts_and_the_types():
    prompts = build_prompts()
    with np.load(EMBEDDINGS_PATH) as arrays:
        assert arrays["digest"] == compute_digest(prompts), "run build_prompt_embeddings.py"
    for attribute, names in [
        ("type", [*GARMENT_TYPES, NOT_A_GARMENT]),
        ("sleeve", SLEEVES),
        ("neckline", NECKLINE_TYPES),
        ("fabric", FABRICS),
    ]:
        assert {value for value, _ in prompts[attribute]} == set(names)


@pytest.mark.parametrize(
    ("name", "category", "sleeve", "is_patterned"),
    [
        ("cc0_sweater_stripes_on_bed.jpg", "upper", "long", False),
        ("cc0_tee_green_on_quilt.jpg", "upper", "short", False),
        ("cc0_top_print_on_hanger_cluttered.jpg", "upper", "long", True),
        ("shirt_pink_plain_long.jpg", "upper", "long", False),
        ("tank_top_black.jpg", "upper", "none", False),
        ("tee_black_text_worn_by_model.webp", "upper", "short", False),
        ("pair_hoodie_worn_front.jpg", "upper", "long", False),
        ("dress_blue_floral.jpg", "dress", "short", True),
        ("cc0_trousers_on_hanger.jpg", "lower", "none", False),
    ],
)
def test_real_photos_give_expected_category_sleeves_and_pattern(
    read_photos, name, category, sleeve, is_patterned
):
    garment = read_photos(f"garments/{name}")
    spec = garment.spec
    panel = spec.bottom_sides[0].panels[0] if category == "lower" else spec.top_sides[0].torso
    assert (spec.category, spec.sleeve, panel.is_patterned) == (category, sleeve, is_patterned)
    assert (spec.neckline == "hood") == ("hoodie" in name)
    assert (spec.presentation == "worn") == ("worn" in name) and not garment.doubts
    if "black_text" in name:
        assert (garment.front.image[garment.front.mask].max(1) < 0.25).mean() > 0.95


@pytest.mark.parametrize(
    ("name", "type_name", "sleeve", "bare_count"),
    [
        ("transparent_margin.png", "polo", "short", 0),
        ("skirt_trimmed_to_content.png", "skirt", "none", 0),
        ("sleeveless_a_line.png", "dress", "none", 0),
        ("strapless.png", "tank", "none", 2),
        ("one_shoulder.png", "tank", "none", 1),
        ("jumpsuit.png", "jumpsuit", "short", 0),
    ],
)
def test_unusual_cuts_are_read(read_photos, data_directory, name, type_name, sleeve, bare_count):
    photo = read_image(data_directory / "regressions/garments" / name)
    # As Load Image gives it: without alpha, and with a mask of what was transparent.
    spec = read_photos(photo[..., :3], mask=1 - photo[..., 3] / 255).spec
    assert (spec.type_name, spec.sleeve) == (type_name, sleeve)
    assert spec.has_shoulders.count(False) == bare_count


def test_a_worn_blazer_is_a_top_with_both_sleeves(read_photos):
    garment = read_photos("regressions/garments/worn_blazer.jpg")
    mask = garment.front.mask
    assert (garment.category, garment.spec.sleeve) == ("upper", "long")
    assert (mask & mask[:, ::-1]).sum() > 0.8 * mask.sum()
    assert (garment.front.image[mask].max(1) < 0.3).mean() > 0.97


def test_worn_trousers_have_no_skin(read_photos):
    garment = read_photos("regressions/garments/worn_white_trousers.jpg")
    colours = garment.front.image[garment.front.mask]
    assert garment.spec.type_name == "trousers"
    assert (colours[:, 0] - colours[:, 2] > 0.12).mean() < 0.001


@pytest.mark.parametrize("is_swapped", [False, True])
def test_front_and_back_in_one_image_are_both_used(read_photos, data_directory, is_swapped):
    halves = np.hsplit(read_image(data_directory / "regressions/garments/front_and_back.jpg"), 2)
    garment = read_photos(np.hstack(halves[::-1] if is_swapped else halves))
    front_ink, back_ink = ((c.image[c.interior_mask][:, 2] < 0.3).mean() for c in garment.cutouts)
    assert front_ink > 2 * back_ink


def test_two_different_garments_raise(read_photos):
    photo = np.hstack([draw_product_photo("tee"), draw_product_photo("trousers", (200, 60, 60))])
    with pytest.raises(TryOnError, match="There are 2 garments in photo"):
        read_photos(photo)


def test_the_halves_of_an_open_top_are_one_garment(read_photos):
    photo = draw_product_photo("long sleeves")
    photo[:, 240:260, 3] = 0
    garment = read_photos(photo)
    assert garment.spec.back is None and garment.spec.sleeve == "long"


def test_stripes_in_the_colour_of_the_backdrop_do_not_split_a_garment(read_photos):
    tee = draw_product_photo("tee")[:520]
    is_ink = (tee[..., 3] > 0) & (np.arange(520)[:, None] % 30 < 22)
    mask = read_photos(np.where(is_ink[..., None], tee[..., :3], np.uint8(255))).front.mask
    assert mask.sum() == pytest.approx((tee[..., 3] > 0).sum(), rel=0.08)


def test_two_garments_in_a_room_are_refused_or_doubted(read_photos, data_directory):
    names = "cc0_tee_green_on_quilt.jpg", "cc0_sweater_stripes_on_bed.jpg"
    photo = np.hstack([read_image(data_directory / "garments" / name)[:390] for name in names])
    try:
        message = " ".join(read_photos(photo).doubts)
    except TryOnError as error:
        message = str(error)
    assert "garments in photo" in message


def test_a_back_that_does_not_match_is_doubted(read_photos, runtime_with_weights):
    front = "garments/pair_tee_team_front.png"
    assert not read_photos(front, "garments/pair_tee_team_back.png").doubts
    (doubt,) = read_photos(front, "garments/shirt_pink_plain_long.jpg").doubts
    assert "colours differ" in doubt and runtime_with_weights.notices == [doubt]


def test_a_watch_is_refused_unless_a_type_is_given(read_photos):
    name = "accessories/watch_steel_front_white_background.jpg"
    with pytest.raises(NotAGarmentError, match="No garment was found in photo"):
        read_photos(name)
    assert read_photos(name, type_name="skirt").spec.type_name == "skirt"


def test_a_type_outside_the_category_raises():
    with pytest.raises(TryOnError, match="'skirt' is not in the category 'upper'"):
        GarmentHints("upper", "skirt").validate()


def test_garment_is_segmented_from_cluttered_background_and_hanger(read_photos):
    tee = draw_product_photo("tee", (60, 130, 70))[:520]
    hanger_photo = Image.fromarray(tee)
    draw = ImageDraw.Draw(hanger_photo)
    draw.polygon([(250, 35), (202, 60), (220, 92), (280, 92), (298, 60)], "white")
    draw.line([(250, 40), (250, 22), (262, 12), (250, 2), (240, 10)], "white", 4)
    front = read_photos(composite_on_tiles(np.asarray(hanger_photo))).front
    area = front.mask.sum() * (430 / front.mask.shape[1]) ** 2
    assert area == pytest.approx((tee[..., 3] > 0).sum(), rel=0.04)
    assert (front.image[front.interior_mask].argmax(1) == 1).mean() > 0.995


def test_background_without_garment_is_rejected(read_photos):
    with pytest.raises(TryOnError, match="No garment was found"):
        read_photos(composite_on_tiles(np.zeros((520, 500, 4), np.uint8)))


def test_without_models_a_reading_is_provisional_and_says_so(runtime):
    runtime.is_offline = True
    photo = ProductPhoto(composite_on_tiles(draw_product_photo("tee")[:520]), "photo")
    garment = GarmentReader(runtime).read_garment(photo)
    assert garment.spec.sleeve == "short" and garment.is_provisional
    assert "by its outline alone" in runtime.notices[0] and "colours alone" in runtime.notices[1]


@pytest.mark.slow
def test_a_drape_leaves_bare_shoulders_bare_and_gives_a_jumpsuit_legs(
    read_photos, mannequin_subject, runtime
):
    def find_cloth(name):
        garment = read_photos(f"regressions/garments/{name}")
        drape = compute_drape(mannequin_subject, garment, runtime)
        points = drape.added.positions.numpy()
        return [points[drape.added_labels == label] for label in (Label.UPPER, Label.LOWER)]

    shoulder_y, knee_y = (
        mannequin_subject.skeleton.get_midpoint(n)[1] for n in ("SHOULDER", "KNEE")
    )
    assert find_cloth("strapless.png")[0][:, 1].min() > shoulder_y
    x, y, _ = find_cloth("one_shoulder.png")[0].T
    assert y[x > 0.08].min() < shoulder_y - 0.03 < y[x < -0.08].min()
    top, legs = find_cloth("jumpsuit.png")
    shins = legs[legs[:, 1] > knee_y + 0.1, 0]
    assert top[:, 1].min() < shoulder_y and shins.min() < 0 < shins.max()
    assert np.abs(shins).min() > 0.01
