"""Cut-outs from masks, transparency, studio backdrops and clutter."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from support.synthetic_garments import composite_on_tiles, draw_product_photo, draw_tee_photo

from gsvton_core.errors import NothingFoundError, TryOnError
from gsvton_core.imaging.masks import erode_mask
from gsvton_core.io.media.image_file import read_image
from gsvton_core.segmentation.cutout import extract_cutout
from gsvton_core.segmentation.hanger import remove_clip_hanger
from gsvton_core.segmentation.product_image import ProductSegmenter

NAVY, WHITE = (25, 40, 90), (255, 255, 255)
TEE_AREA = (draw_tee_photo() != WHITE).any(-1).sum()


@pytest.mark.parametrize(
    "photo",
    [
        draw_tee_photo(circles=[(250, 250, 50, WHITE)]),
        draw_tee_photo(cloth_colour=(243, 241, 236)),
        draw_tee_photo(cloth_colour=WHITE, backdrop=(0, 0, 0)),
        draw_tee_photo(cloth_colour=NAVY, backdrop=(*NAVY, 0)),
        np.where(
            (draw_tee_photo() == WHITE).all(-1, keepdims=True),
            np.random.default_rng(0).integers(120, 255, (500, 500, 3)),
            draw_tee_photo(),
        ).astype(np.uint8),
        draw_tee_photo()[58:453, 28:473],
        np.pad(draw_tee_photo(), ((6, 6), (0, 0), (0, 0))),
    ],
    ids=[
        "white print",
        "off-white",
        "black backdrop",
        "alpha",
        "busy backdrop",
        "tight crop",
        "frame",
    ],
)
def test_cutout_area_matches_the_garment(photo):
    assert extract_cutout(photo, "tee").mask.sum() == pytest.approx(TEE_AREA, rel=0.02)


def test_mask_of_either_polarity_gives_the_same_cutout():
    mask = (draw_tee_photo() != WHITE).any(-1).astype(np.float32)
    noise = np.random.default_rng(0).integers(256, size=(500, 500, 3), dtype=np.uint8)
    assert [extract_cutout(noise, "tee", m).mask.sum() for m in (mask, 1 - mask)] == [TEE_AREA] * 2


@pytest.mark.parametrize(
    "photo",
    [
        draw_tee_photo(cloth_colour=WHITE),
        np.zeros((300, 300, 4), np.uint8),
        np.zeros((1, 1, 3), np.uint8),
    ],
)
def test_an_empty_cutout_raises(photo):
    with pytest.raises(TryOnError, match=r"No garment was found in blank\.png"):
        extract_cutout(photo, "blank.png")


def test_mask_polarity_is_found_for_a_photo_trimmed_to_its_content():
    mask = np.ones((300, 200), np.float32)
    rows, columns = np.indices(mask.shape)
    mask[np.minimum(columns, 199 - columns) < 30 - rows / 3] = 0
    photo = np.full((300, 200, 3), 90, np.uint8)
    assert [extract_cutout(photo, "skirt", m).mask.sum() for m in (mask, 1 - mask)] == [
        mask.sum()
    ] * 2


@pytest.mark.parametrize("level", [0, 1])
def test_a_blank_mask_is_ignored(level):
    cutout = extract_cutout(draw_tee_photo(), "tee", np.full((64, 64), level, np.float32))
    assert cutout.mask.sum() == pytest.approx(TEE_AREA, rel=0.02)


@pytest.mark.parametrize("has_mask", [False, True])
def test_a_transparent_margin_around_an_opaque_photo_is_not_the_garment(has_mask):
    photo = np.pad(draw_tee_photo(backdrop=(*WHITE, 255)), ((20, 20), (90, 90), (0, 0)))
    arguments = (photo[..., :3], "tee", 1 - photo[..., 3] / 255) if has_mask else (photo, "tee")
    assert extract_cutout(*arguments).mask.sum() == pytest.approx(TEE_AREA, rel=0.02)


def test_nothing_found_error_includes_diagnostic_image():
    photo = np.full((300, 200, 3), 250, np.uint8)
    photo[100:110, 50:60] = 0
    with pytest.raises(NothingFoundError) as exc_info:
        extract_cutout(photo, "speck")
    left, right = np.hsplit(exc_info.value.image, 2)
    assert np.array_equal(left, photo) and right[0, 0].tolist() == [255, 0, 255]


def test_a_clip_hanger_is_removed_from_the_waist():
    trousers = draw_product_photo("trousers")[..., 3] > 0
    hung = trousers.copy()
    hung[30:42, 130:370] = hung[30:70, 160:176] = hung[30:70, 324:340] = True
    assert (remove_clip_hanger(hung) ^ trousers).sum() < 0.03 * (hung ^ trousers).sum()


def test_thin_straps_are_kept_and_a_shadow_is_not(runtime_with_weights):
    photo = Image.new("RGB", (500, 600), WHITE)
    ImageDraw.Draw(photo).ellipse((110, 480, 390, 530), (215, 215, 215))
    draw = ImageDraw.Draw(photo := photo.filter(ImageFilter.GaussianBlur(10)))
    draw.polygon([(150, 200), (350, 200), (365, 500), (135, 500)], NAVY)
    for x in 185, 315:
        draw.line((x, 200, x, 60), NAVY, 3)
    cutout = extract_cutout(
        np.asarray(photo), "top", segmenter=ProductSegmenter(runtime_with_weights)
    )
    assert cutout.mask.shape == pytest.approx((441, 231), abs=3)
    assert (cutout.image[cutout.mask].max(1) < 0.5).mean() > 0.995


@pytest.mark.parametrize("name", ["ootd_07764_00.jpg", "ootd_04825_00.jpg"])
def test_a_white_garment_on_white_is_cut_out_whole(data_directory, runtime_with_weights, name):
    photo = read_image(data_directory / "garment_sets/studio" / name)
    mask = extract_cutout(photo, name, segmenter=ProductSegmenter(runtime_with_weights)).mask
    # A tear lengthens the outline, and breaks the symmetry.
    outline_length = (mask & ~erode_mask(np.pad(mask, 1), 1)[1:-1, 1:-1]).sum()
    assert outline_length < 2.4 * sum(mask.shape)
    assert (mask & mask[:, ::-1]).sum() > 0.93 * mask.sum()


def test_an_accessory_is_segmented_from_clutter(runtime_with_weights):
    photo = Image.new("RGBA", (500, 520))
    ImageDraw.Draw(photo).rectangle((210, 50, 290, 470), NAVY)
    ImageDraw.Draw(photo).circle((250, 260), 90, NAVY)
    segmenter = ProductSegmenter(runtime_with_weights)
    cutout = extract_cutout(composite_on_tiles(np.asarray(photo)), "a", None, "watch", segmenter)
    assert cutout.mask.sum() == pytest.approx((np.asarray(photo)[..., 3] > 0).sum(), rel=0.03)


def test_highlights_of_a_print_are_not_holes(data_directory, runtime_with_weights):
    photo = read_image(data_directory / "garment_sets" / "studio" / "ootd_03032_00.jpg")
    mask = extract_cutout(photo, "tee", segmenter=ProductSegmenter(runtime_with_weights)).mask
    height, width = mask.shape
    assert mask[height // 4 : 3 * height // 4, width // 3 : 2 * width // 3].all()
