"""The solver's stretch and bending against closed-form answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.synthetic_cloth import build_plane, build_sheet, find_anchors
from gsvton_core.cloth.fabric import FABRIC_PRESETS, GRAVITY
from gsvton_core.cloth.solver import Pins, Schedule, simulate_cloth

JERSEY = FABRIC_PRESETS["jersey"]


def simulate_clamped(mesh, positions, fabric, is_clamped, quality=1.0):
    """Return the final positions, with x and y of the clamped vertices pinned to a distant wall."""
    wall = build_plane(Rotation.from_euler("x", 90, degrees=True).as_matrix(), (0, 0, 1))
    pins = Pins(np.flatnonzero(is_clamped), np.ones(is_clamped.sum()))
    anchors = find_anchors(positions, wall)
    state = simulate_cloth(mesh, positions, fabric, wall, anchors, pins, Schedule(quality=quality))
    assert state.is_at_rest
    return state.positions


def measure_elongation(fabric, length, quality=1.0):
    mesh, points = build_sheet(0.1, length)
    positions = np.pad(points, ((0, 0), (0, 1)))
    final = simulate_clamped(mesh, positions, fabric, points[:, 1] == 0, quality)
    return np.mean((final - positions)[points[:, 1] == points[:, 1].max(), 1])


@pytest.mark.parametrize("stiffness", [5.0, 10.0])
def test_hanging_strip_stretches_by_hookes_law(stiffness):
    fabric, length = replace(JERSEY, stretch_stiffness=stiffness), 0.3
    expected = fabric.areal_density * GRAVITY * length**2 / (2 * stiffness)
    elongation = measure_elongation(fabric, length, quality=3)
    assert elongation == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("name", FABRIC_PRESETS)
def test_hanging_metre_stretches_by_less_than_one_percent(name):
    assert 0 < measure_elongation(FABRIC_PRESETS[name], 1.0) < 0.01


@pytest.mark.parametrize(
    ("name", "bending_factor"),
    [("jersey", 1), ("jersey", 8), ("denim", 1), ("leather", 1), ("padded", 1)],
)
def test_cantilever_droops_by_peirces_angle(name, bending_factor):
    """An overhang of twice the bending length has a chord 42.9 degrees below the horizontal."""
    fabric = FABRIC_PRESETS[name]
    overhang = 2 * fabric.bending_length * bending_factor ** (1 / 3)
    row_spacing = overhang / 9.5  # the clamp acts half a row behind its last row
    mesh, points = build_sheet(24 * row_spacing, 12 * row_spacing, row_spacing * 2 / np.sqrt(3))
    mesh = replace(mesh, bending_factors=bending_factor * mesh.bending_factors)
    distances = points[:, 1] - 2.5 * row_spacing
    positions = np.column_stack([distances, np.zeros(len(points)), points[:, 0]])
    final = simulate_clamped(mesh, positions, fabric, distances < 0.6 * row_spacing, quality=2)
    x, y, _ = final[distances == distances.max()].mean(axis=0)
    assert np.degrees(np.arctan2(y, x)) == pytest.approx(42.9, abs=3)


def test_mirrored_rest_shapes_give_the_same_result():
    mesh, points = build_sheet(0.1, 0.1)
    positions = np.column_stack([points[:, 1], np.zeros(len(points)), points[:, 0]])
    mirrored_corners = mesh.rest_corners.copy()
    mirrored_corners[::2, :, 0] *= -1
    first, second = (
        simulate_clamped(
            replace(mesh, rest_corners=corners), positions, JERSEY, points[:, 1] < 0.02
        )
        for corners in (mesh.rest_corners, mirrored_corners)
    )
    np.testing.assert_allclose(first, second, atol=1e-4)
