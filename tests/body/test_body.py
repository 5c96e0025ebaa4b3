"""The body model and its fit, on procedural people. `benchmarks/body.py` measures accuracy."""

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from support.scenes import CancelledError, RecordingRuntime, create_random_splat

from benchmarks.synthetic_clothes import Figure, dress_figure
from gsvton_core.body.body_fit import FIT_STAGE, fit_body
from gsvton_core.body.body_model import load_body_model
from gsvton_core.body.body_preview import render_body_preview
from gsvton_core.body.cloth_gap import ClothGaps, Zone
from gsvton_core.body.fit_checks import compute_signed_distances
from gsvton_core.body.hanging_hull import compute_hull_distances
from gsvton_core.body.least_squares import NormalEquations
from gsvton_core.body.posed_model import (
    LOG_SCALE,
    PARAMETER_COUNT,
    PELVIS_POSITION,
    ROTATIONS,
    PosedModel,
)
from gsvton_core.body.self_penetration import add_self_penetration, find_overlaps
from gsvton_core.body.settings import BODY_SETTINGS, KnownMeasurements
from gsvton_core.body.surface_statistics import estimate_statistics
from gsvton_core.body.surface_terms import Matches
from gsvton_core.errors import TryOnError
from gsvton_core.sample.mannequin_body import solve_shape
from gsvton_core.scene.body import BONE_NAMES, Body, BodyRegion
from gsvton_core.scene.coverage import Coverage
from gsvton_core.scene.orbit import build_orbit_cameras
from gsvton_core.scene.similarity import Similarity
from gsvton_core.scene.skeleton import Joint, Skeleton
from gsvton_core.scene.subject import Label

FULL_CIRCLE, FRONTAL_ARC = Coverage(0.0, 360.0, 3.0), Coverage(-35.0, 70.0, 3.0)
SEATED = {
    f"{side}_{bone}": (angle, 0, 0)
    for side in ("LEFT", "RIGHT")
    for bone, angle in (("THIGH", -1.4), ("SHIN", 1.4))
}
CROSSED_LIMBS = {
    "LEFT_UPPER_ARM": (-0.2, 1.0, 0.5),
    "LEFT_FOREARM": (-0.5, 0.45, 0),
    "RIGHT_UPPER_ARM": (-0.5, -1.1, -0.4),
    "RIGHT_FOREARM": (-0.5, -0.45, 0),
    "LEFT_THIGH": (-0.35, 0, 0.4),
    "RIGHT_THIGH": (0.05, 0, -0.2),
}


@pytest.fixture(scope="module")
def model():
    return load_body_model(RecordingRuntime(Path(), []))


@pytest.fixture(autouse=True)
def reuse_model(model, monkeypatch):
    monkeypatch.setattr("gsvton_core.body.body_fit.load_body_model", lambda runtime: model)


def create_person(model, sex="male", pose=(), scale=1.0, **measurements):
    """Return the posed model of `sex` with the most probable shape that has `measurements`."""
    parameters = solve_shape(model, sex, measurements)
    parameters[PELVIS_POSITION] = 0, -0.95, 0
    rotation_vectors = model.pose_prior.compute_mean_rotation_vectors()
    for name in pose:
        rotation_vectors[BONE_NAMES.index(name)] = pose[name]
    parameters[ROTATIONS] = rotation_vectors.ravel()
    parameters[LOG_SCALE] = np.log(scale)
    return PosedModel(model, sex, parameters)


def capture_person(posed, is_loose=False):
    """Return the splat, labels and noisy skeleton of `posed` in clothes."""
    generator, topology = np.random.default_rng(0), posed.model.topology
    count = topology.vertex_count
    figure = Figure(posed.rest_vertices, topology.faces, topology.regions, posed.transforms[:count])
    joints = posed.points[count:] + generator.normal(0, 0.015, (len(Joint), 3))
    skeleton = Skeleton(joints, np.ones(len(Joint), bool))
    return *dress_figure(figure, is_loose, generator, 20_000), skeleton


def get_girths(body):
    return np.array(astuple(body.measurements)[1:4])


def compute_vertex_errors(body, posed):
    return np.linalg.norm(body.vertices - posed.to_body().vertices, axis=1)


def test_the_mesh_is_closed_and_faces_outward(model):
    body = create_person(model).to_body()
    edges = np.column_stack([body.faces.ravel(), np.roll(body.faces, 1, axis=1).ravel()])
    assert {*map(tuple, edges.tolist())} == {*map(tuple, edges[:, ::-1].tolist())}
    inside, outside = compute_signed_distances(body, body.joints[3] + [(0, 0, 0), (0, 0, 0.5)])
    assert inside < -0.03 and 0.3 < outside < 0.5


def test_regions_end_at_their_joints(model):
    body = create_person(model).to_body()
    y, joint_y = (
        body.rest_vertices[:, 1],
        dict(zip(BONE_NAMES, body.rest_joints[:, 1], strict=True)),
    )
    assert set(body.regions) == set(BodyRegion)
    assert y.max() == 0
    for region, bone in (BodyRegion.FOOT, "LEFT_FOOT"), (BodyRegion.HAND, "LEFT_HAND"):
        assert y[body.regions == region].min() == pytest.approx(joint_y[bone], abs=0.04)


def test_the_jacobian_matches_finite_differences(model):
    generator = np.random.default_rng(0)
    parameters, change = generator.normal(0, 0.3, (2, PARAMETER_COUNT))
    indices = generator.integers(len(model.topology.point_weights), size=200)
    directions = generator.normal(size=(200, 3))
    before, after = (
        PosedModel(model, "female", parameters + step * change).points[indices]
        for step in (-1e-3, 1e-3)
    )
    jacobian = PosedModel(model, "female", parameters).compute_jacobian(indices, directions)
    expected = np.vecdot(after - before, directions) / 2e-3
    np.testing.assert_allclose(jacobian @ change, expected, atol=1e-3)


def test_a_transformed_and_stored_body_can_be_posed_again(model):
    original = create_person(model, pose=SEATED).to_body()
    transform = Similarity(Rotation.from_rotvec([0.2, 1, 0]).as_matrix(), np.ones(3), 1.1)
    body = Body.from_arrays(original.apply_transform(transform).to_arrays())
    np.testing.assert_allclose(body.vertices, transform.transform_points(original.vertices))
    reposed = body.apply_pose(body.bone_rotations, body.joints[0])
    np.testing.assert_allclose(reposed.vertices, body.vertices, atol=1e-5)
    rest = body.apply_pose(np.tile(np.eye(3), (len(BONE_NAMES), 1, 1)), body.rest_joints[0])
    np.testing.assert_allclose(rest.vertices, body.rest_vertices, atol=1e-5)
    remeasured = model.tape.measure_body(body.rest_vertices)
    assert astuple(body.measurements) == pytest.approx(astuple(remeasured))


def test_the_hull_spans_the_waist_only_at_a_small_taper(model):
    posed = create_person(model, chest_cm=105, waist_cm=75)
    vertices = posed.rest_vertices
    _, _, section = next(model.tape.cut_sections(vertices, vertices[model.tape.waist_indices, 1]))
    lateral_points = section[[section[:, 0].argmin(), section[:, 0].argmax()]]
    assert np.abs(compute_hull_distances(posed, lateral_points, 1.0).distances).max() < 0.005
    hull = compute_hull_distances(posed, lateral_points, 0.0)
    assert hull.distances.max() < -0.03 and hull.drops.min() > 0.1


@pytest.mark.parametrize("fold_depth", [0.0, 0.006])
def test_vertical_folds_are_distinguished_from_isotropic_noise(fold_depth):
    generator, count = np.random.default_rng(0), 2000
    points = generator.uniform(0, (1, 0.6, 0), (count, 3))
    noise = generator.normal(0, 0.004, count)
    residuals = noise + np.sqrt(2) * fold_depth * np.sin(35 * points[:, 0])
    jacobian, indices = np.zeros((count, PARAMETER_COUNT)), np.arange(count)
    statistics = estimate_statistics(
        Matches(np.full(count, Label.SKIN), points, indices, noise, jacobian),
        ClothGaps(np.full(count, Zone.BODICE), points, np.ones(count), residuals, jacobian),
    )
    assert statistics.fold_depths[Zone.BODICE] == pytest.approx(fold_depth, abs=0.0015)
    assert statistics.noise == pytest.approx(0.0035, abs=0.0005)


def test_the_self_penetration_term_separates_crossed_limbs_and_ignores_junctions(model):
    assert len(find_overlaps(create_person(model)).depths) == 0
    posed = create_person(model, pose=CROSSED_LIMBS)
    assert find_overlaps(posed).depths.max() > 0.02
    for _ in range(8):
        add_self_penetration(equations := NormalEquations(PARAMETER_COUNT), posed)
        step = equations.solve_step(np.full(PARAMETER_COUNT, 100.0), np.r_[ROTATIONS])
        posed = PosedModel(model, posed.sex, posed.parameters + step)
    assert find_overlaps(posed).depths.max(initial=0) < 0.005


def test_a_large_man_with_crossed_limbs_in_a_room(model, runtime):
    posed = create_person(model, "male", CROSSED_LIMBS, 0.9, height_cm=195, waist_cm=120)
    splat, labels, skeleton = capture_person(posed)
    room = create_random_splat(500, degree=0, spread=1.0)
    labels = np.append(labels, np.full(len(room), Label.OTHER, np.uint8))
    with torch.inference_mode():
        body = fit_body(
            splat.concatenate(room), labels, skeleton, FULL_CIRCLE, KnownMeasurements(), runtime
        )
    assert np.quantile(compute_vertex_errors(body, posed), 0.75) < 0.025
    np.testing.assert_allclose(get_girths(body), get_girths(posed.to_body()), atol=5)


def test_a_small_seated_woman_does_not_fill_loose_clothes(model, runtime):
    posed = create_person(model, "female", SEATED, 1.1, height_cm=148, waist_cm=64)
    known = KnownMeasurements(height_cm=148)
    splat, labels, skeleton = capture_person(posed, is_loose=True)
    body = fit_body(splat, labels, skeleton, FULL_CIRCLE, known, runtime)
    assert np.quantile(compute_vertex_errors(body, posed), 0.75) < 0.025
    truth = posed.to_body()
    (chest, waist, hip), (true_chest, true_waist, true_hip) = get_girths(body), get_girths(truth)
    assert (chest, hip) == pytest.approx((true_chest, true_hip), abs=6)
    # The top hides the waist, which must at least be nearer to the true one than to the top's.
    points = splat.positions.numpy()[labels == Label.UPPER]
    points = points[
        np.abs(points[:, 1] - truth.vertices[model.tape.waist_indices, 1].mean()) < 0.01
    ]
    torso_points = points[np.abs(points[:, 0]) < 0.2]
    top_girth = 100 * ConvexHull(torso_points[:, ::2]).area
    assert abs(waist - true_waist) < top_girth - waist


def test_a_slim_waist_does_not_grow_into_a_straight_top(model, runtime):
    posed = create_person(model, chest_cm=100, waist_cm=78)
    splat, labels, skeleton = capture_person(posed, is_loose=True)
    body = fit_body(splat, labels, skeleton, FULL_CIRCLE, KnownMeasurements(), runtime)
    assert get_girths(body)[1:] == pytest.approx(get_girths(posed.to_body())[1:], abs=6)


def test_a_bust_in_a_frontal_arc_gets_a_whole_body_deterministically(model, runtime):
    posed = create_person(model)
    splat, labels, skeleton = capture_person(posed)
    _, y, z = splat.positions.numpy().T
    crop_level = skeleton.get_midpoint("SHOULDER")[1] + 0.3
    is_kept = (y < crop_level) & (z < posed.joints[3, 2])
    is_seen = skeleton.joints[:, 1] < crop_level
    guesses = skeleton.joints + (skeleton.joints[:, 1:2] > -0.7) * np.array([0.3, 0, 0.4])
    inputs = splat.select(is_kept), labels[is_kept], Skeleton(guesses, is_seen), FRONTAL_ARC
    body, repeated = (fit_body(*inputs, KnownMeasurements(), runtime) for _ in range(2))
    np.testing.assert_array_equal(body.vertices, repeated.vertices)
    errors = compute_vertex_errors(body, posed)
    assert np.median(errors[body.vertices[:, 1] < crop_level]) < 0.02
    assert errors[body.regions == BodyRegion.FOOT].max() < 0.25
    assert body.measurements.chest_cm == pytest.approx(get_girths(posed.to_body())[0], abs=8)


def test_known_measurements_shape_the_mesh(model, runtime):
    posed = create_person(model, scale=1.1, height_cm=178, chest_cm=102, waist_cm=88, hip_cm=100)
    known = KnownMeasurements(178, 97, 80, 96, 81)
    body = fit_body(*capture_person(posed, is_loose=True), FULL_CIRCLE, known, runtime)
    rest_vertices = body.rest_vertices * known.height_cm / body.measurements.height_cm
    assert astuple(model.tape.measure_body(rest_vertices)) == pytest.approx(astuple(known), abs=1)
    assert runtime.notices == []


def test_a_measurement_that_the_clothes_cannot_hold_is_reported(model, runtime):
    posed = create_person(model, height_cm=175, waist_cm=78)
    fit_body(*capture_person(posed), FULL_CIRCLE, KnownMeasurements(175, waist_cm=120), runtime)
    assert any("waist_cm 120, the body protrudes" in notice for notice in runtime.notices)


def test_the_fit_can_be_cancelled(model, runtime):
    runtime.cancel_at = FIT_STAGE
    with pytest.raises(CancelledError):
        fit_body(*capture_person(create_person(model)), FULL_CIRCLE, KnownMeasurements(), runtime)
    assert runtime.reports[-1] == (FIT_STAGE, 1)


def test_a_splat_without_a_person_is_refused(model, runtime):
    splat, labels, skeleton = capture_person(create_person(model))
    with pytest.raises(TryOnError, match="labelled as a person"):
        fit_body(splat, labels * 0, skeleton, FULL_CIRCLE, KnownMeasurements(), runtime)


def test_a_missing_package_is_explained(runtime, monkeypatch):
    monkeypatch.setattr("gsvton_core.body.anny_files.find_spec", lambda name: None)
    with pytest.raises(TryOnError, match=r"anny.*requirements\.txt"):
        load_body_model(runtime)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"height_cm": 1.8}, "height_cm is 1.8, but must be from 120 to 230"),
        ({"height_cm": 70}, "height_cm is 70"),
        ({"waist_cm": -80}, "waist_cm is -80"),
        ({"chest_cm": float("nan")}, "chest_cm is nan"),
        ({"height_cm": 150, "inseam_cm": 100}, "inseam_cm is 100.*height_cm is 150"),
    ],
)
def test_implausible_measurements_are_refused(values, message):
    assert values.keys() <= BODY_SETTINGS.keys()
    with pytest.raises(TryOnError, match=message):
        KnownMeasurements(**values)


def test_the_preview_shows_the_body_and_the_faded_person(model):
    posed = create_person(model)
    body, (splat, _, _) = posed.to_body(), capture_person(posed)
    body = replace(body, vertices=body.vertices + np.array([0.8, 0, 0]))
    points = np.vstack([body.vertices, splat.positions.numpy()])
    camera = build_orbit_cameras(points, [(0, 0)], 96, 96)[0]
    image = render_body_preview(body, splat, camera)
    assert image.shape == (96, 96, 3) and image.dtype == np.uint8
    pixels = camera.project_to_indices(body.joints[2] + np.array([(0, 0, 0), (0.8, 0, 0)]))[0]
    person_colour, body_colour = image.reshape(-1, 3)[pixels].astype(int)
    assert body_colour[2] > body_colour[0] + 50
    assert 110 < person_colour.min() < 245
    assert (image[0, 0] == 255).all()
