"""Types, measurements and landmarks from a silhouette alone, and corrections to them."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from support.synthetic_garments import HALF_OUTLINES, TYPES_BY_SHAPE, draw_product_photo

from gsvton_core.drape.drape import compute_drape
from gsvton_core.errors import NothingFoundError, TryOnError
from gsvton_core.garment.flat_pattern import Cut, build_outline
from gsvton_core.garment.garment import Garment
from gsvton_core.garment.garment_types import GARMENT_TYPES
from gsvton_core.garment.landmarks import NAMES, parse_points
from gsvton_core.garment.pattern_fit import fit_patterns
from gsvton_core.garment.preview import render_garment_preview
from gsvton_core.garment.spec_fitting import fit_spec
from gsvton_core.segmentation.cutout import extract_cutout


def fit_photo(photo, points="", type_name=None):
    type_names = [type_name] if type_name else list(GARMENT_TYPES)
    return fit_spec(extract_cutout(photo, "photo"), None, None, type_names, parse_points(points))


def get_landmark_pixels(spec, name):
    size = np.array(spec.front.source.cutout.mask.shape[::-1]) - 1
    return np.array([point[1:] for point in spec.front.points if point[0] == name]) / 100 * size


@pytest.mark.parametrize("shape", HALF_OUTLINES)
def test_silhouette_gives_category_sleeves_and_hood(shape):
    spec = fit_photo(draw_product_photo(shape))
    sleeves = dict.fromkeys(("tee", "dress", "short dress", "jumpsuit"), "short")
    sleeves |= dict.fromkeys(("long sleeves", "hoodie"), "long")
    assert spec.category == GARMENT_TYPES[TYPES_BY_SHAPE[shape]].category
    assert spec.sleeve == sleeves.get(shape, "none")
    assert (spec.neckline == "hood") == (shape == "hoodie")
    assert any(spec.has_shoulders) == (shape != "strapless")


def test_landmarks_match_drawn_coordinates():
    tee, shorts = (fit_photo(draw_product_photo(shape)) for shape in ("tee", "shorts"))
    for spec, name, expected in [
        (tee, "collar", [(167, 0), (263, 0)]),
        (tee, "neckline", (215, 35)),
        (tee, "shoulder", [(95, 24), (335, 24)]),
        (tee, "armpit", [(95, 135), (335, 135)]),
        (tee, "cuff", [(0, 130), (430, 130)]),
        (shorts, "waist", [(30, 0), (280, 0)]),
        (shorts, "crotch", (155, 180)),
    ]:
        assert np.abs(get_landmark_pixels(spec, name) - expected).max() < 14, name


@pytest.mark.parametrize(
    "cut", [Cut("t-shirt", "short"), Cut("sweater", "long"), Cut("trousers"), Cut("skirt")], ids=str
)
def test_proportions_of_a_rotated_pattern_are_recovered(cut):
    rng, values = np.random.default_rng(0), {}
    for name, prior in cut.measurement_priors.items():
        deviation = np.exp(0.7 * prior.log_deviation * rng.uniform(-1, 1))
        values[name] = np.array(prior.median * values.get(prior.reference, 1) * deviation)
    values |= {name: np.array(float(prior.mean)) for name, prior in cut.pose_priors.items()}
    photo = Image.new("RGBA", (900, 900))
    for polygon in build_outline(cut, values).polygons:
        pixels = 450 + 100j + 5 * np.exp(0.1j) * polygon
        ImageDraw.Draw(photo).polygon(list(zip(pixels.real, pixels.imag, strict=True)), "red")
    fit = fit_patterns(extract_cutout(np.asarray(photo), "photo").mask, {cut: 0})[0]
    assert np.angle(fit.placement.x_axis) == pytest.approx(0.1, abs=0.03)
    for name in {"length", "hip", "sleeve_length"} & values.keys():
        assert fit.values[name] * fit.placement.pixels_per_cm / 5 == pytest.approx(
            values[name], 0.06
        )


def test_a_shape_that_is_no_garment_keeps_possible_measurements_and_low_confidence():
    photo = Image.new("RGBA", (900, 500))
    ImageDraw.Draw(photo).line([(20, 450), (250, 50), (450, 450), (880, 60)], "red", 60)
    spec = fit_photo(np.asarray(photo), type_name="t-shirt")
    assert spec.confidence < 0.3
    assert 30 < spec.measurements["chest"] < 75 and 35 < spec.measurements["length"] < 80


@pytest.mark.parametrize(
    ("shape", "points", "expected_names"),
    [
        ("long sleeves", "Hem: 50, 70%", {"length"}),
        ("long sleeves", "cuff 12,40", {"sleeve_length"}),
        ("long sleeves", "neckline (50 25)", {"neck_depth"}),
        ("long sleeves", "collar 30,0", {"neck_width"}),
        ("long sleeves", "shoulder 28,8", {"shoulder"}),
        ("long sleeves", "armpit 30,45", {"chest", "armhole_depth"}),
        ("trousers", "crotch 50,40", {"rise"}),
        ("trousers", "hem 50,60", {"length"}),
    ],
)
def test_a_point_changes_only_what_it_names(shape, points, expected_names):
    before, after = (
        fit_photo(draw_product_photo(shape), text, TYPES_BY_SHAPE[shape]) for text in ("", points)
    )
    changed_names = {
        n for n, value in after.measurements.items() if value != before.measurements[n]
    }
    assert changed_names == expected_names
    assert parse_points(points)[0] == pytest.approx(
        next(point for point in after.front.points if point[0] == parse_points(points)[0][0])
    )


def test_a_raised_hem_shortens_the_drape_and_leaves_its_sleeves(mannequin_subject, runtime):
    def measure_hem_and_cuff(points):
        garment = Garment(fit_photo(draw_product_photo("tee", (20, 210, 30)), points, "t-shirt"))
        added = compute_drape(mannequin_subject, garment, runtime).added
        x, y, _ = added.positions.numpy()[added.base_colours.numpy().argmax(1) == 1].T
        return y[np.abs(x) < 0.05].max(), y[np.abs(x) > 0.22].max()

    (hem, cuff), (raised_hem, same_cuff) = map(measure_hem_and_cuff, ("", "hem 50,75"))
    assert hem - raised_hem == pytest.approx(0.14, abs=0.03)
    assert same_cuff == pytest.approx(cuff, abs=0.003)


def test_points_add_and_remove_parts():
    assert fit_photo(draw_product_photo("long sleeves"), "hood 30,15").neckline == "hood"
    assert fit_photo(draw_product_photo("hoodie"), "hood 48,20").neckline != "hood"
    assert fit_photo(draw_product_photo("skirt"), "crotch 50,70").type_name == "shorts"
    assert fit_photo(draw_product_photo("tank"), "cuff 0,35").sleeve == "short"
    assert all(fit_photo(draw_product_photo("strapless"), "neckline 50,30").has_shoulders)


@pytest.mark.parametrize("text", ["knee 1,2", "hem 50", "hem 50,300"])
def test_invalid_points_raise(text):
    with pytest.raises(TryOnError, match="is not understood"):
        parse_points(text)


def has_large_component(mask):
    """Return whether the largest component covers 1% of `mask` and spans 30 pixels on each axis.

    Both bounds exceed the minimum garment size (0.4% and 24 pixels), so such a mask is readable.
    """
    labels, _ = ndimage.label(mask)
    component = labels == 1 + np.bincount(labels[mask])[1:].argmax()
    return component.mean() >= 0.01 and np.ptp(np.argwhere(component), axis=0).min() >= 30


@pytest.mark.parametrize("seed", range(len(GARMENT_TYPES)))
@pytest.mark.slow
def test_random_outline_is_draped_unless_too_small(mannequin_subject, runtime, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(40, 400, 2)
    photo = Image.new("RGBA", size.tolist())
    ImageDraw.Draw(photo).polygon(
        (rng.random((rng.integers(3, 12), 2)) * size).ravel().tolist(), "red"
    )
    points = " ".join(
        f"{name} {rng.integers(101)},{rng.integers(101)}" for name in rng.choice(NAMES, seed % 4)
    )
    image, type_name = np.asarray(photo), list(GARMENT_TYPES)[seed]
    try:
        garment = Garment(fit_photo(image, points, type_name))
    except NothingFoundError:
        assert not has_large_component(image[..., 3] > 0), "a readable outline was rejected"
        return
    assert garment.spec.type_name == type_name
    assert np.median(garment.front.image[garment.front.mask], axis=0) == pytest.approx(
        (1, 0, 0), abs=0.02
    )
    render_garment_preview(garment, is_marked=True)
    added_splat = compute_drape(mannequin_subject, garment, runtime).added
    assert len(added_splat) > 0
    assert all(tensor.isfinite().all() for tensor in added_splat.get_tensors().values())
