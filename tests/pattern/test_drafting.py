"""Sewing patterns and their meshes, without a simulation."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from support.synthetic_garments import fit_tee_with_hem

from benchmarks.drape_checks import find_openings, list_half_edges
from benchmarks.synthetic_specs import create_spec, sample_spec
from gsvton_core.body.body_model import load_body_model
from gsvton_core.body.posed_model import PosedModel
from gsvton_core.garment.construction_details import ConstructionDetails
from gsvton_core.garment.flat_pattern import Cut
from gsvton_core.garment.garment_types import GARMENT_TYPES
from gsvton_core.garment.style import Style
from gsvton_core.pattern.drafting import draft_pattern
from gsvton_core.pattern.dress_form import measure_dress_form
from gsvton_core.pattern.sewing_pattern import PieceKind, compute_arc_lengths
from gsvton_core.pattern.sizing import Sizing
from gsvton_core.pattern.triangulation import sew_pattern
from gsvton_core.sample.mannequin_body import solve_shape

EDGE_LENGTH = 1.2  # cm
BODY_MEASUREMENTS = {
    "small": {"height_cm": 160, "chest_cm": 84, "waist_cm": 68, "hip_cm": 90},
    "tall": {"height_cm": 185, "chest_cm": 84, "waist_cm": 68, "hip_cm": 90},
    "wide": {"height_cm": 160, "chest_cm": 112, "waist_cm": 98, "hip_cm": 116},
}
CUTS = [
    Cut(type_name, sleeve)
    for type_name, garment_type in GARMENT_TYPES.items()
    for sleeve in garment_type.sleeves or ["none"]
]


@pytest.fixture(scope="module")
def draft():
    """A function from a spec, a key of `BODY_MEASUREMENTS` and style fields to the pattern."""
    model = load_body_model()

    @cache
    def measure_form(body_name, has_legs):
        parameters = solve_shape(model, "female", BODY_MEASUREMENTS[body_name])
        body = PosedModel(model, "female", parameters).to_body()
        return measure_dress_form(body, np.full(len(body.vertices), 0.003), has_legs)

    def draft_for_body(spec, body_name="small", **style_fields):
        form = measure_form(body_name, GARMENT_TYPES[spec.type_name].has_legs)
        return draft_pattern(Sizing(spec, form, Style(**style_fields)))

    return draft_for_body


def assert_valid_mesh(pattern, garment_type):
    """Assert that `pattern` sews into a sphere with one hole per opening of `garment_type`."""
    mesh = sew_pattern(pattern, EDGE_LENGTH)
    half_edges = list_half_edges(mesh.faces)
    assert len(np.unique(mesh.faces)) == mesh.vertex_count
    # A repeated directed edge is either non-manifold or between faces of opposite orientation.
    assert len(np.unique(half_edges, axis=0)) == len(half_edges)
    graph = sparse.coo_array((np.ones(len(half_edges)), tuple(half_edges.T)))
    assert sparse.csgraph.connected_components(graph, directed=False)[0] == 1
    openings = find_openings(mesh.faces)
    assert len(openings) == 2 + 2 * garment_type.has_bodice + garment_type.has_legs
    for opening in openings:
        assert (np.unique(opening, return_counts=True)[1] == 2).all(), "expected a simple loop"
    edge_count = (len(half_edges) + sum(map(len, openings))) // 2
    assert mesh.vertex_count - edge_count + len(mesh.faces) == 2 - len(openings)


def assert_matching_seams(pattern):
    """Assert that no seam eases in more than 5%, which cloth absorbs without gathers."""
    for seam in pattern.seams:
        first, second = (
            compute_arc_lengths(pattern.pieces[piece_id].edges[name])[-1] for piece_id, name in seam
        )
        assert first == pytest.approx(second, rel=0.05), seam


def measure_extent(pattern):
    """Return the sums of the widths and of the heights of the pieces of `pattern`."""
    outlines = [np.concatenate([*piece.edges.values()]) for piece in pattern.pieces.values()]
    return np.sum([(np.ptp(outline.real), np.ptp(outline.imag)) for outline in outlines], axis=0)


@pytest.mark.parametrize("cut", CUTS, ids=lambda cut: f"{cut.type_name}-{cut.sleeve}")
def test_each_cut_gives_an_oriented_manifold_with_matching_seams(draft, cut):
    pattern = draft(create_spec(cut))
    assert_valid_mesh(pattern, cut.garment_type)
    assert_matching_seams(pattern)


@pytest.mark.parametrize("seed", range(24))
def test_random_measurements_and_styles_give_an_oriented_manifold(draft, seed):
    generator = np.random.default_rng(seed)
    spec, body_name = sample_spec(generator), generator.choice(list(BODY_MEASUREMENTS))
    fit, length = generator.uniform((-1, 0.5), (1, 1.5))
    assert_valid_mesh(draft(spec, body_name, fit=fit, length=length), GARMENT_TYPES[spec.type_name])


@pytest.mark.parametrize("type_name", GARMENT_TYPES)
def test_a_larger_body_gets_a_larger_garment(draft, type_name):
    spec = create_spec(Cut(type_name, (GARMENT_TYPES[type_name].sleeves or ["none"])[-1]))
    small, tall, wide = (measure_extent(draft(spec, name)) for name in BODY_MEASUREMENTS)
    assert wide[0] > 1.1 * small[0] and tall[1] > 1.08 * small[1]


def add_details(spec, **fields):
    return replace(spec, details=ConstructionDetails(**fields))


def get_piece(pattern, kind):
    return next(piece for key, piece in pattern.pieces.items() if key.kind is kind)


@pytest.mark.parametrize("sleeve", ["short", "three-quarter", "long"])
@pytest.mark.parametrize("sleeve_shape", ["cap", "puff", "bell"])
def test_every_sleeve_shape_sews_into_a_valid_mesh(draft, sleeve, sleeve_shape):
    spec = create_spec(Cut("dress", sleeve), {"sleeve_length": -2.8})
    spec = add_details(spec, sleeve_shape=sleeve_shape, waist="gathered")
    assert_valid_mesh(draft(spec), GARMENT_TYPES["dress"])


def test_a_bell_sleeve_widens_and_a_puff_sleeve_is_gathered_into_its_cuff(draft):
    spec = create_spec(Cut("blouse", "long"))
    bell, puff = (
        get_piece(draft(add_details(spec, sleeve_shape=shape)), PieceKind.SLEEVE)
        for shape in ("bell", "puff")
    )
    bell_widths, puff_widths = (np.abs(piece.profile.ends) for piece in (bell, puff))
    assert bell_widths[-1] > 1.5 * bell_widths[0] and not bell.gathers
    assert puff_widths[-1] < 0.7 * puff_widths[len(puff_widths) // 2] and puff.gathers


def test_a_cap_sleeve_is_shorter_on_the_outside_than_under_the_arm(draft):
    spec = add_details(
        create_spec(Cut("t-shirt", "short"), {"sleeve_length": -2.5}), sleeve_shape="cap"
    )
    cuff = get_piece(draft(spec), PieceKind.SLEEVE).edges["cuff"]
    assert cuff[0].imag < cuff[-1].imag - 2


@pytest.mark.parametrize("type_name", ["dress", "skirt"])
def test_the_recognised_length_moves_the_hem(draft, type_name):
    kind = PieceKind.SKIRT if type_name == "skirt" else PieceKind.BODICE
    mini, midi = (
        get_piece(draft(add_details(create_spec(Cut(type_name)), hem_position=position)), kind)
        for position in (0.22, 0.75)
    )
    assert midi.profile.levels[-1] > mini.profile.levels[-1] + 15


def test_a_gathered_waist_adds_girth_below_its_seam_only(draft):
    spec = create_spec(Cut("dress"), {"hip": -0.5})
    plain, gathered = (
        get_piece(draft(add_details(spec, waist=waist)), PieceKind.BODICE)
        for waist in ("plain", "gathered")
    )
    levels = gathered.gathers.start + np.array([-2, 15])
    above, below = (
        gathered.profile.compute_edges(levels)[1] / plain.profile.compute_edges(levels)[1]
    )
    assert above <= 1.001 and below > 1.2


@pytest.mark.parametrize(
    ("hem", "expected_rises"),
    [
        ([(120, 440), (-120, 440)], (0, 0, 0)),
        ([(120, 385), (75, 430), (0, 450), (-75, 430), (-120, 385)], (1, 0, 1)),
        ([(120, 470), (-120, 410)], (1, 1, 0)),
    ],
    ids=["level", "shirt tail", "asymmetric"],
)
def test_the_hem_follows_the_photo(draft, hem, expected_rises):
    pattern = draft(fit_tee_with_hem(hem))
    assert_valid_mesh(pattern, GARMENT_TYPES["t-shirt"])
    edges = get_piece(pattern, PieceKind.BODICE).edges
    # The wearer's right is on the photo's left.
    levels = np.imag([edges["right hem"][-1], edges["left hem"][0], edges["left hem"][-1]])
    assert tuple(levels.max() - levels > 2) == expected_rises


def test_a_recognised_tight_cut_is_narrower_and_an_oversized_one_wider(draft):
    spec = create_spec(Cut("t-shirt", "short"), {"waist": -0.5})
    tight, regular, oversized = (
        next(iter(draft(replace(spec, details=details)).pieces.values())).edges["left side"].real
        for details in (ConstructionDetails(tightness=value) for value in (1, 0, -1))
    )
    assert abs(tight).min() < abs(regular).min() - 0.5
    assert abs(oversized).min() > abs(regular).min() + 1


@pytest.mark.parametrize(("length", "is_lengthened"), [(55, True), (40, False)])
def test_a_top_that_is_tucked_in_on_its_model_gets_its_usual_length(draft, length, is_lengthened):
    spec = create_spec(Cut("t-shirt", "short"), {"hem": -2, "hip": -1})
    layout = replace(spec.front, values={**spec.front.values, "length": length}, hem_level=length)
    flat, worn = (
        next(iter(draft(replace(spec, front=layout, presentation=name)).pieces.values()))
        .edges["left hem"]
        .imag.max()
        for name in ("flat", "worn")
    )
    assert (worn > flat + 5) == is_lengthened
