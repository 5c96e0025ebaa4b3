"""Contacts with the collider and between layers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.synthetic_cloth import (
    CLEARANCE,
    build_plane,
    build_sheet,
    build_sphere,
    count_self_intersections,
    find_anchors,
    join_meshes,
    place_horizontally,
)
from gsvton_core.cloth.collider import NO_PART, Collider
from gsvton_core.cloth.fabric import FABRIC_PRESETS
from gsvton_core.cloth.solver import Pins, simulate_cloth

JERSEY = FABRIC_PRESETS["jersey"]
RADIUS = 0.12  # m
FLOOR = build_plane(np.eye(3))


def simulate(mesh, positions, collider, fabric=JERSEY, **options):
    anchors = find_anchors(positions, collider)
    return simulate_cloth(mesh, positions, fabric, collider, anchors, **options)


def drape_on_sphere(fabric, collider=None):
    mesh, points = build_sheet(0.6, 0.6)
    positions = place_horizontally(points, -RADIUS - CLEARANCE)
    return mesh, simulate(mesh, positions, collider or build_sphere(RADIUS), fabric)


def test_cloth_rests_on_a_coarse_sphere_without_facets():
    """The flat triangles of this sphere lie up to 2.5 mm inside it."""
    _, state = drape_on_sphere(JERSEY, build_sphere(RADIUS, 200))
    gaps = np.linalg.norm(state.positions, axis=1) - RADIUS - CLEARANCE
    is_on_top = state.positions[:, 1] < -0.95 * RADIUS
    assert state.is_at_rest
    assert gaps.min() > -0.001
    assert np.percentile(gaps[is_on_top], 75) < 0.0005
    assert state.positions[:, 1].max() > RADIUS


def test_silk_hangs_closer_than_denim_and_neither_intersects_itself():
    spreads = {}
    for name in ("silk", "denim"):
        mesh, state = drape_on_sphere(replace(FABRIC_PRESETS[name], friction=0.5))
        assert count_self_intersections(state.positions, mesh.faces) == 0
        spreads[name] = np.percentile(np.linalg.norm(state.positions[:, ::2], axis=1), 90)
    assert spreads["denim"] > 1.15 * spreads["silk"]


@pytest.mark.parametrize("friction", [0.3, 0.6])
@pytest.mark.parametrize(("slope_ratio", "should_slide"), [(0.9, False), (1.1, True)])
def test_cloth_slides_on_slopes_above_the_friction_angle(friction, slope_ratio, should_slide):
    rotation = Rotation.from_euler("z", np.arctan(slope_ratio * friction)).as_matrix()
    mesh, points = build_sheet(0.1, 0.1)
    positions = place_horizontally(points, -CLEARANCE) @ rotation.T
    state = simulate(mesh, positions, build_plane(rotation), replace(JERSEY, friction=friction))
    distance = np.linalg.norm((state.positions - positions).mean(axis=0))
    assert distance > 0.01 if should_slide else distance < 0.0005


@pytest.mark.parametrize("initial_scale", [0.5, 1.6])
def test_strained_cloth_inside_the_collider_recovers(initial_scale):
    mesh, points = build_sheet(0.15, 0.15)
    collider = replace(FLOOR, clearances=np.full_like(FLOOR.clearances, 0.02))
    state = simulate(mesh, initial_scale * place_horizontally(points, 0.03), collider)
    lengths, rest_lengths = (
        np.linalg.norm(np.diff(corners, axis=1), axis=2)
        for corners in (state.positions[mesh.faces], mesh.rest_corners)
    )
    assert state.is_at_rest
    np.testing.assert_allclose(lengths, rest_lengths, rtol=0.03)
    np.testing.assert_allclose(state.positions[:, 1], -0.02, atol=0.001)


def test_cloth_falls_through_vertices_without_a_part():
    mesh, points = build_sheet(0.05, 0.05)
    collider = replace(FLOOR, part_ids=np.full_like(FLOOR.part_ids, NO_PART))
    state = simulate(mesh, place_horizontally(points, -0.01), collider)
    assert state.positions[:, 1].min() > 0.3
    assert not state.is_at_rest


@pytest.mark.parametrize("is_pinned", [False, True])
def test_friction_or_pins_carry_cloth_with_a_moving_collider(is_pinned):
    rotations = Rotation.from_rotvec(np.linspace(0, 1, 6)[:, None] * [0.25, 1.5, 0]).as_matrix()
    translations = np.linspace(0, 1, 6)[:, None, None] * [2.0, -0.5, 1.0]
    collider = replace(FLOOR, keyframes=FLOOR.keyframes @ rotations.mT + translations)
    mesh, points = build_sheet(0.1, 0.1)
    positions = place_horizontally(points, -CLEARANCE)
    pins = Pins(np.arange(len(points)), np.full(len(points), 0.3)) if is_pinned else None
    start = positions - [0, 0.02, 0] if is_pinned else positions  # pins leave the height free
    state = simulate(
        mesh, start, collider, replace(JERSEY, friction=0 if is_pinned else 0.6), pins=pins
    )
    np.testing.assert_allclose(
        state.positions, positions @ rotations[-1].T + translations[-1], atol=0.002
    )


def add_moving_sphere(start, end, radius):
    """Return the floor and a second part: a sphere whose centre moves from `start` to `end`."""
    sphere, floor_count = build_sphere(radius, 400), len(FLOOR.part_ids)
    return Collider(
        np.stack([np.vstack([FLOOR.keyframes[0], sphere.keyframes[0] + c]) for c in (start, end)]),
        np.vstack([FLOOR.faces, sphere.faces + floor_count]),
        np.concatenate([FLOOR.clearances, sphere.clearances]),
        np.concatenate([FLOOR.part_ids, sphere.part_ids + 1]),
    )


def test_foreign_part_lifts_cloth_that_keeps_its_home_anchors():
    mesh, points = build_sheet(0.25, 0.25)
    positions = place_horizontally(points, -0.13)
    collider = add_moving_sphere([0, -0.06, 0], [0, -0.06, 0], 0.05)
    anchors = find_anchors(positions, FLOOR)
    state = simulate_cloth(mesh, positions, FABRIC_PRESETS["denim"], collider, anchors)
    assert np.linalg.norm(state.positions - [0, -0.06, 0], axis=1).min() > 0.05
    assert state.positions[:, 1].min() < -0.11
    assert (collider.part_ids[state.anchors] == 0).all()


def test_home_contact_wins_without_dragging_where_parts_intersect():
    mesh, points = build_sheet(0.3, 0.3)
    positions = place_horizontally(points, -CLEARANCE)
    collider = add_moving_sphere([-0.05, -0.1, 0], [0.05, -0.02, 0], 0.05)
    state = simulate(mesh, positions, collider)
    assert state.is_at_rest
    np.testing.assert_allclose(state.positions, positions, atol=0.001)


def build_two_layers(tilt, height):
    """Return a sheet on the floor, a smaller one above it, and the first one's vertex count."""
    (lower, lower_points), (upper, upper_points) = build_sheet(0.25, 0.25), build_sheet(0.13, 0.13)
    rotation = Rotation.from_rotvec([0, 0.4, tilt]).as_matrix()
    upper_positions = place_horizontally(upper_points, 0) @ rotation.T - [0, height, 0]
    positions = np.vstack([place_horizontally(lower_points, -0.03), upper_positions])
    return join_meshes(lower, upper), positions, len(lower_points)


def test_dropped_layer_rests_on_the_layer_below():
    mesh, positions, lower_count = build_two_layers(tilt=0.3, height=0.15)
    state = simulate(mesh, positions, FLOOR)
    heights = -state.positions[:, 1] - CLEARANCE
    assert state.is_at_rest
    assert heights[:lower_count].max() < 0.001
    assert 0.002 < heights[lower_count:].min() <= heights[lower_count:].max() < 0.006


def test_layers_that_start_intersecting_come_to_rest():
    mesh, positions, _ = build_two_layers(tilt=0.3, height=0.04)
    assert count_self_intersections(positions, mesh.faces) > 20
    state = simulate(mesh, positions, FLOOR)
    assert state.is_at_rest
    assert state.positions[:, 1].min() > positions[:, 1].min()
    assert np.median(state.positions[:, 1]) > -0.01


def test_cloth_rests_on_thin_triangles_whose_nearest_vertex_is_not_a_corner():
    mesh, points = build_sheet(0.5, 2.0, 0.03)
    vertices = place_horizontally(points, 0) * [2.0, 1.0, 0.15]  # 60 mm long and 4 mm wide
    vertices[:, 0] += 2.5 * vertices[:, 2]
    clearances, part_ids = np.full(len(points), 0.001), np.zeros(len(points), int)
    collider = Collider(vertices[None], mesh.faces, clearances, part_ids)
    mesh, points = build_sheet(0.15, 0.15)
    state = simulate(mesh, place_horizontally(points, -0.01), collider, FABRIC_PRESETS["silk"])
    np.testing.assert_allclose(state.positions[:, 1], -0.001, atol=0.0001)
