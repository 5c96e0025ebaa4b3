"""The estimate of a capture's light, and the shadows that it casts."""

from dataclasses import replace

import numpy as np
import pytest
from support.cloth_meshes import create_sheet, merge_sheets

from gsvton_core.drape.illumination import build_illumination
from gsvton_core.drape.lighting import Lighting, estimate_lighting
from gsvton_core.drape.person.mesh_refinement import refine_mesh
from gsvton_core.drape.trimming import trim_cloth
from gsvton_core.scene.body import BodyRegion, compute_vertex_normals
from gsvton_core.scene.orbit import compute_orbit_direction
from gsvton_core.scene.splat import Splat
from gsvton_core.scene.subject import Label

LIGHTING = Lighting(compute_orbit_direction(35, 35), 1.5, np.ones(3))
FRONT = np.array([0.0, 0.0, -1.0])
OPEN_POSITION = np.array([0.0, -1.2, -1.0])  # far in front of the body
SKIN_COLOUR = 0.7, 0.55, 0.45


@pytest.fixture(scope="module")
def estimate_from_colours(mannequin_subject):
    """A function that estimates the light of a body in a grey suit, times a function's factors."""
    body = mannequin_subject.body
    normals = compute_vertex_normals(body.vertices, body.faces)
    is_bare = np.isin(body.regions, [BodyRegion.HEAD, BodyRegion.HAND])[:, None] * 1.0
    points, normals, _, is_bare = refine_mesh(body.vertices, normals, body.faces, is_bare, 0.015)
    labels = np.where(is_bare[:, 0], Label.SKIN, Label.UPPER).astype(np.uint8)

    def estimate(compute_factors):
        colours = np.where(is_bare, SKIN_COLOUR, 0.7) * compute_factors(points, normals)
        splat = Splat.from_surfels(points, normals, colours, 0.007, 0.98)
        return estimate_lighting(replace(mannequin_subject, splat=splat, labels=labels))

    return estimate


@pytest.mark.parametrize(("yaw", "pitch"), [(55, 20), (-35, 42)])
def test_the_key_direction_is_recovered(estimate_from_colours, yaw, pitch):
    key = compute_orbit_direction(yaw, pitch)
    lighting = estimate_from_colours(
        lambda _, normals: 0.7 + 0.45 * (normals @ key).clip(0)[:, None]
    )
    assert lighting.key_direction @ key > np.cos(np.radians(12))
    assert lighting.key_ratio > 1.25 * estimate_from_colours(lambda *_: 1).key_ratio


def test_a_print_is_not_mistaken_for_light(estimate_from_colours):
    plain = estimate_from_colours(lambda points, _: 1)
    half_dark = estimate_from_colours(lambda points, _: np.where(points[:, :1] < 0, 0.55, 1))
    assert half_dark.key_direction @ plain.key_direction > np.cos(np.radians(10))
    assert half_dark.key_ratio == pytest.approx(plain.key_ratio, abs=0.1)


def test_the_cast_and_the_exposure_are_restrained(estimate_from_colours):
    assert estimate_from_colours(lambda *_: 1).colour == pytest.approx(1)
    red, _, blue = estimate_from_colours(lambda *_: np.array([1, 0.8, 0.5])).colour
    assert red == pytest.approx(1) and 0.93 < blue < 0.97
    assert 0.75 <= estimate_from_colours(lambda *_: 0.3).colour[0] < 0.85


def compute_front_light(body, cloth, points, **options):
    illumination = build_illumination(LIGHTING, body, cloth)
    return illumination.compute_light(points, np.tile(FRONT, (len(points), 1)), **options)[:, 0]


def test_convex_cloth_is_fully_lit_without_acne(mannequin_subject):
    cloth = create_sheet(OPEN_POSITION, lambda x, y: 3 * x**2)
    illumination = build_illumination(LIGHTING, mannequin_subject.body, cloth)
    light = illumination.compute_light(cloth.vertices, cloth.normals)
    assert light.dtype == np.float32 and light[len(light) // 2] == pytest.approx(1, abs=0.04)
    unshadowed = illumination.compute_light(cloth.vertices, cloth.normals, with_cloth=False)
    assert light == pytest.approx(unshadowed, abs=0.005)


def test_the_valley_of_a_fold_is_darker_than_its_ridge(mannequin_subject):
    cloth = create_sheet(OPEN_POSITION, lambda x, y: 0.01 * np.cos(2 * np.pi * x / 0.04))
    points = OPEN_POSITION + np.array([(0, 0, 0.01), (0.02, 0, -0.01)])
    valley, ridge = compute_front_light(mannequin_subject.body, cloth, points)
    assert 0.5 < valley < 0.85 * ridge


def test_a_collar_casts_a_smooth_shadow_unless_it_is_trimmed_away(mannequin_subject):
    collar = create_sheet(OPEN_POSITION + np.array([0, -0.05, -0.01]), size=0.1)
    trimmed_collar = replace(collar, edge_distances=-collar.edge_distances)
    points = OPEN_POSITION + np.outer(np.arange(80), (0, 0.001, 0))
    light, trimmed_light = (
        compute_front_light(
            mannequin_subject.body, merge_sheets(create_sheet(OPEN_POSITION), layer), points
        )
        for layer in (collar, trimmed_collar)
    )
    assert light[0] < 0.75 and light[-1] == pytest.approx(trimmed_light[0], abs=0.01)
    assert np.diff(light).min() > -0.002 and np.diff(light).max() < 0.05


def test_the_body_shadows_the_cloth_under_an_arm(mannequin_subject):
    illumination = build_illumination(LIGHTING, mannequin_subject.body, create_sheet(OPEN_POSITION))
    points, normals = np.array([(0.17, -1.27, 0.0), (0.6, -1.27, 0.0)]), np.tile([1, 0, 0], (2, 1))
    under_arm, beside_arm = illumination.compute_light(points, normals, with_cloth=False)[:, 0]
    assert under_arm < 0.8 * beside_arm


def test_trimming_cuts_faces_at_the_zero_level():
    sheet = create_sheet(np.zeros(3))
    distances = 0.1037 - np.linalg.norm(sheet.vertices, axis=1)
    vertices, faces = trim_cloth(replace(sheet, edge_distances=distances))
    first, second, third = vertices[faces.T]
    areas = np.cross(second - first, third - first) @ FRONT / 2
    assert areas.min() >= 0 and areas.sum() == pytest.approx(np.pi * 0.1037**2, rel=0.005)
