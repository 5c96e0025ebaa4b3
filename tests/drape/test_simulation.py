"""The shape in which sewn garments hang on the mannequin's body."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from support.scenes import RecordingRuntime

from benchmarks.drape_checks import find_intersections, find_openings, is_on_body
from benchmarks.synthetic_specs import create_spec
from gsvton_core.cloth import solver
from gsvton_core.drape.dressing_body import DressingBody
from gsvton_core.drape.intersections import MAX_BODY_INTERSECTIONS, MAX_SELF_INTERSECTIONS
from gsvton_core.drape.simulation import simulate_garment
from gsvton_core.garment.flat_pattern import Cut
from gsvton_core.garment.style import Style
from gsvton_core.scene.body import BONE_NAMES, BodyRegion
from gsvton_core.scene.similarity import Similarity

pytestmark = pytest.mark.slow

FLARED_SKIRT = create_spec(Cut("skirt"), {"hip": 0.5, "hem": 1.2})


def simulate(spec, body, **style_fields):
    clearances = np.full(len(body.vertices), 0.003)
    return simulate_garment(
        spec, Style(**style_fields), DressingBody(body, clearances), RecordingRuntime(None, [])
    )


def get_joint(body, name):
    return body.joints[BONE_NAMES.index(name)]


def measure_girth(points, y):
    """Return the perimeter in metres of the convex hull of the `points` (N, 3) at height `y`."""
    return ConvexHull(points[np.abs(points[:, 1] - y) < 0.012, ::2]).area


def find_waist_and_hem(skirt):
    """Return the vertices (N, 3) of the upper and of the lower opening of `skirt`."""
    loops = [skirt.state.positions[np.unique(edges)] for edges in find_openings(skirt.mesh.faces)]
    return sorted(loops, key=lambda loop: loop[:, 1].mean())


def test_wide_trousers_are_wider_than_slim_ones(mannequin_subject):
    def measure_shin_girth(score):
        spec = create_spec(Cut("trousers"), {"knee": score, "leg_opening": score})
        points = simulate(spec, body).state.positions
        return measure_girth(points[points[:, 0] > 0], get_joint(body, "LEFT_SHIN")[1] + 0.2)

    body = mannequin_subject.body
    assert measure_shin_girth(1.3) > 1.3 * measure_shin_girth(-1.3)


def test_an_oversized_top_is_wider_than_a_fitted_one(mannequin_subject):
    def measure_waist_girth(**scores):
        state = simulate(create_spec(Cut("t-shirt", "short"), scores), body).state
        is_on_torso = body.regions[state.anchors] == BodyRegion.TORSO
        return measure_girth(state.positions[is_on_torso], get_joint(body, "WAIST")[1])

    body = mannequin_subject.body
    assert measure_waist_girth(chest=2) > measure_waist_girth(chest=-1, waist=-1.2) + 0.1


def test_a_skirt_hangs_plumb_on_a_leaning_person(mannequin_subject):
    """The person leans forwards by 12 degrees, so the legs do not support the skirt's front."""

    def find_front_centre(loop):
        return loop[(np.abs(loop[:, 0]) < 0.1) & (loop[:, 2] < loop[:, 2].mean())].mean(0)

    rotation = Rotation.from_euler("x", 12, degrees=True).as_matrix()
    body = mannequin_subject.body.apply_transform(Similarity(rotation, np.zeros(3), 1.0))
    waist, hem = find_waist_and_hem(simulate(FLARED_SKIRT, body, fabric="silk"))
    _, y, z = find_front_centre(hem) - find_front_centre(waist)
    assert abs(np.degrees(np.arctan2(z, y))) < 4


def test_silk_hangs_narrower_than_denim(mannequin_subject):
    def measure_hem_area(fabric):
        hem = find_waist_and_hem(simulate(FLARED_SKIRT, mannequin_subject.body, fabric=fabric))[1]
        return ConvexHull(hem[:, ::2]).volume

    assert measure_hem_area("denim") > 1.15 * measure_hem_area("silk")


def test_a_skirt_rests_on_the_body_and_a_displaced_one_fails_the_checks(mannequin_subject):
    def count_intersections(skirt):
        return find_intersections(skirt.state.positions, skirt.mesh.faces, skirt.body).counts

    def displace_hem(offset):
        positions = skirt.state.positions
        weights = (positions[:, 1:2] - positions[:, 1].min()) / np.ptp(positions[:, 1])
        state = replace(skirt.state, positions=positions + weights**2 * offset)
        return replace(skirt, state=state)

    skirt = simulate(FLARED_SKIRT, mannequin_subject.body, fabric="denim")
    body_count, self_count = count_intersections(skirt)
    assert skirt.state.is_at_rest and is_on_body(skirt)
    assert body_count <= MAX_BODY_INTERSECTIONS and self_count <= MAX_SELF_INTERSECTIONS
    displaced = displace_hem((0, 0, 0.5))
    assert not is_on_body(displaced) and count_intersections(displaced)[0] > MAX_BODY_INTERSECTIONS


def test_cloth_that_does_not_come_to_rest_is_simulated_again(mannequin_subject):
    expected = simulate(FLARED_SKIRT, mannequin_subject.body, fabric="denim").state
    states = [replace(expected, is_at_rest=False), expected]
    with mock.patch.object(solver, "simulate_cloth", side_effect=states) as simulate_cloth:
        assert simulate(FLARED_SKIRT, mannequin_subject.body, fabric="denim").state is expected
    first, second = simulate_cloth.call_args_list
    assert first.args[6].quality < second.args[6].quality
