"""The person under a new garment, on the mannequin, with cloth that is an offset of the body."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from support.scenes import RecordingRuntime

from gsvton_core.drape.person.layering import place_under_top
from gsvton_core.drape.person.mesh_refinement import refine_mesh
from gsvton_core.drape.person.redressing import redress_person
from gsvton_core.drape.person.wearer import MIN_CLEARANCE, measure_wearer
from gsvton_core.drape.worn_cloth import WornCloth
from gsvton_core.render import render_splat
from gsvton_core.scene.body import ARM_REGIONS, BodyRegion, compute_vertex_normals
from gsvton_core.scene.orbit import build_orbit_cameras
from gsvton_core.scene.similarity import normalize_vectors
from gsvton_core.scene.splat import Splat
from gsvton_core.scene.subject import Label
from gsvton_core.subject.label_correction import correct_labels

UPPER, LOWER = (Label.UPPER,), (Label.LOWER,)
CLOTH_COLOUR = 0.0, 1.0, 0.0
# Heights above the natural waist, in metres, of each garment's lower and upper edges.
CROP_TOP, LONG_TOP, SHORTS = (0.08, 0.2), (-0.24, 0.2), (-0.4, -0.04)


@pytest.fixture(scope="module")
def wearer(mannequin_subject, tmp_path_factory):
    return measure_wearer(mannequin_subject, RecordingRuntime(tmp_path_factory.mktemp("cache"), []))


def compute_uniform_light(points, normals, with_cloth):
    return np.ones((len(points), 3))


def build_cloth(subject, wearer, heights, replaced_labels, ease):
    """Return sleeveless cloth `ease` outside the wearer's clearances, between the two `heights`."""
    body, count = subject.body, len(subject.body.vertices)
    normals = compute_vertex_normals(body.vertices, body.faces)
    vertices = (
        body.vertices + (wearer.compute_clearances(replaced_labels) + ease)[:, None] * normals
    )
    is_used = ~np.isin(body.regions, ARM_REGIONS)
    vertices, _, faces, values = refine_mesh(
        vertices,
        normals,
        body.faces[is_used[body.faces].all(1)],
        np.column_stack([wearer.surface.waist_heights[:count], body.vertices]),
        0.012,
    )
    distances = np.minimum(values[:, 0] - heights[0], heights[1] - values[:, 0])
    used, faces = np.unique(faces[(distances[faces] > 0).any(1)], return_inverse=True)
    indices = KDTree(body.vertices).query(values[used, 1:])[1]
    vertices = place_under_top(wearer, vertices[used], indices, replaced_labels)
    return WornCloth(vertices, faces, distances[used], indices)


def dress_subject(
    subject, wearer, heights, replaced_labels, compute_light=compute_uniform_light, ease=0.0
):
    """Return `subject` in cloth of `CLOTH_COLOUR`, and the mask of its removed Gaussians."""
    cloth = build_cloth(subject, wearer, heights, replaced_labels, ease)
    removed_mask, added, labels = redress_person(
        subject, wearer, cloth, replaced_labels, compute_light
    )
    points, normals, _, distances = refine_mesh(
        cloth.vertices, cloth.normals, cloth.faces, cloth.edge_distances[:, None], 0.006
    )
    colours = np.tile(CLOTH_COLOUR, (len(points), 1))
    splat = Splat.from_surfels(points, normals, colours, 0.003, 1.0).select(distances[:, 0] > 0)
    labels = np.append(labels, np.full(len(splat), replaced_labels[0], np.uint8))
    return subject.replace_gaussians(removed_mask, added.concatenate(splat), labels), removed_mask


def sample_views(subject, wearer, vertex_mask):
    """Return the colours (P, 3) and alphas (P,) at the vertices, from the front and the back."""
    surface, colours, alphas = wearer.surface, [], []
    for camera in build_orbit_cameras(surface.vertices, [(0, 0), (180, 0)], 500, 800):
        cosines = np.vecdot(surface.normals, normalize_vectors(camera.position - surface.vertices))
        pixels = camera.project_to_indices(surface.vertices[vertex_mask & (cosines > 0.7)])[0]
        rendering = render_splat(subject.splat, camera)
        colours.append(rendering.image.numpy().reshape(-1, 3)[pixels])
        alphas.append(rendering.alpha.numpy().ravel()[pixels])
    assert sum(map(len, alphas)) > 20
    return np.concatenate(colours), np.concatenate(alphas)


def select_band(wearer, low, high):
    surface = wearer.surface
    is_in_band = (surface.waist_heights > low) & (surface.waist_heights < high)
    return is_in_band & ~surface.select_regions(*ARM_REGIONS)


def compute_label_colour(subject, label):
    return np.median(subject.splat.base_colours.numpy()[subject.labels == label], axis=0)


def has_hue(colours, expected):
    return np.abs(normalize_vectors(colours) - normalize_vectors(np.array(expected))).max(1) < 0.06


@pytest.fixture(scope="module")
def cropped(mannequin_subject, wearer):
    return dress_subject(mannequin_subject, wearer, CROP_TOP, UPPER)


def test_refinement_bounds_the_edges_and_keeps_the_mesh_closed():
    vertices = np.vstack([np.eye(3), -np.eye(3)])
    faces = np.array([[0, 1, 2], [1, 3, 2], [3, 4, 2], [4, 0, 2]])
    faces = np.vstack([faces, np.where(faces == 2, 5, faces)[:, ::-1]])
    points, _, faces, _ = refine_mesh(vertices * (1, 1, 3), vertices, faces, vertices, 0.4)
    edges = np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2)
    assert np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1).max() <= 0.4
    assert sorted(edges.tolist()) == sorted(edges[:, ::-1].tolist())


def test_clearances_include_trousers_only_if_they_are_kept(wearer):
    is_hip = select_band(wearer, -0.3, -0.2)[: wearer.body_vertex_count]
    is_chest = select_band(wearer, 0.15, 0.25)[: wearer.body_vertex_count]
    under_top, under_trousers = map(wearer.compute_clearances, (UPPER, LOWER))
    assert under_top[is_hip].min() > 0.01
    assert under_top[is_chest] == pytest.approx(MIN_CLEARANCE, abs=0.001)
    assert under_trousers[is_hip] == pytest.approx(MIN_CLEARANCE, abs=0.001)


def test_an_upper_body_capture_ends_at_its_crop(mannequin_subject, wearer, runtime):
    bust = mannequin_subject.select_gaussians(mannequin_subject.splat.positions.numpy()[:, 1] < -1)
    y, is_captured = bust.body.vertices[:, 1], measure_wearer(bust, runtime).is_captured
    assert wearer.is_captured.all()
    assert is_captured[y < -1.02].all() and not is_captured[y > -0.98].any()


def test_the_old_top_is_removed_and_the_face_and_hands_are_not(mannequin_subject, cropped):
    labels, removed_mask = mannequin_subject.labels, cropped[1]
    assert removed_mask[labels == Label.UPPER].all()
    assert not removed_mask[np.isin(labels, (Label.FACE, Label.HANDS, Label.SHOES))].any()


def test_uncovered_skin_is_opaque_and_has_the_persons_tone(mannequin_subject, wearer, cropped):
    is_bare = select_band(wearer, -0.06, 0.05) | wearer.surface.select_regions(BodyRegion.UPPER_ARM)
    colours, alphas = sample_views(cropped[0], wearer, is_bare)
    expected = compute_label_colour(mannequin_subject, Label.SKIN)
    assert alphas.min() > 0.97 and has_hue(colours, expected).all()
    assert np.median(colours, axis=0) == pytest.approx(expected, abs=0.08)


def test_trousers_continue_to_a_waistband(mannequin_subject, wearer, cropped):
    colours, alphas = sample_views(cropped[0], wearer, select_band(wearer, -0.2, -0.11))
    assert alphas.min() > 0.97
    assert has_hue(colours, compute_label_colour(mannequin_subject, Label.LOWER)).all()


def test_nothing_shows_through_a_long_top_whose_hem_casts_a_shadow(mannequin_subject, wearer):
    def compute_light(points, normals, with_cloth):
        return np.full((len(points), 3), 0.7 if with_cloth else 1.0)

    dressed, _ = dress_subject(mannequin_subject, wearer, LONG_TOP, UPPER, compute_light)
    colours, _ = sample_views(dressed, wearer, select_band(wearer, -0.22, 0.18))
    assert colours[:, [0, 2]].max() < 0.02
    for band, expected_ratio in ((-0.28, -0.26), 0.7), ((-0.6, -0.45), 1):
        before, after = (
            sample_views(subject, wearer, select_band(wearer, *band))[0]
            for subject in (mannequin_subject, dressed)
        )
        assert np.median(after / before) == pytest.approx(expected_ratio, abs=0.03)


def test_shorts_go_under_the_top_and_uncover_the_legs(mannequin_subject, wearer):
    dressed, _ = dress_subject(mannequin_subject, wearer, SHORTS, LOWER, ease=0.025)
    for band, label in ((-0.1, 0), Label.UPPER), ((-0.85, -0.45), Label.SKIN):
        colours, _ = sample_views(dressed, wearer, select_band(wearer, *band))
        assert has_hue(colours, compute_label_colour(mannequin_subject, label)).all()


def test_the_pelvis_is_not_bare_under_a_garment_that_ends_above_it(mannequin_subject, wearer):
    dressed, _ = dress_subject(mannequin_subject, wearer, CROP_TOP, UPPER + LOWER)
    crotch_height = wearer.surface.crotch_height
    colours, _ = sample_views(
        dressed, wearer, select_band(wearer, crotch_height, crotch_height + 0.09)
    )
    assert colours.max() < 0.2


@pytest.mark.parametrize("label", [Label.OTHER, Label.OBJECT, Label.SKIN, Label.LOWER, Label.HANDS])
def test_mislabelled_parts_of_the_old_top_are_removed(mannequin_subject, wearer, label):
    positions = mannequin_subject.splat.positions
    top_rows = np.flatnonzero(mannequin_subject.labels == Label.UPPER)
    highest = positions[top_rows[positions[top_rows, 1].argmin()]]
    is_patch = (torch.linalg.norm(positions - highest, dim=1) < 0.015).numpy()
    is_patch &= mannequin_subject.labels == Label.UPPER
    labels = np.where(is_patch, np.uint8(label), mannequin_subject.labels)
    subject = correct_labels(replace(mannequin_subject, labels=labels))
    assert dress_subject(subject, wearer, CROP_TOP, UPPER)[1][is_patch].all()
    assert (subject.labels == labels)[~is_patch].all()
